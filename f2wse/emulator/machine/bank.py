"""The memories of all PEs that run the same code, and their DSD operations, done for many PEs at once.

A PE checks and times an operation on memory when its code reaches it, but leaves the arithmetic in its
backlog until something else is about to use one of the operands' arrays. By then the PEs beside it have
mostly come to the same operations, so one call of NumPy serves them all. No result depends on when that
happens, since a backlog touches only its own PE's memory.
"""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from f2wse.emulator.machine.memory import Views
from f2wse.emulator.machine.plans import Plan

if TYPE_CHECKING:
    from f2wse.emulator.machine.datapath import Datapath

_BATCH_ELEMENTS = 12_000  # of one operand over all PEs; more would no longer stay in the host's cache
_MAX_BATCHES = 64  # whose views are kept
_count = attrgetter("count")


class Bank:
    """Each PE's memory is one row."""

    def __init__(self, initial: bytearray, rows: int) -> None:
        self._rows = rows
        self._pitch = len(initial)
        self._memory = memoryview(initial * rows)
        self._pes: list[Datapath] = []
        self._batches: dict[tuple[int, int], Views] = {}

    @property
    def is_shared(self) -> bool:
        return self._rows > 1

    def join(self, pe: Datapath) -> tuple[int, memoryview]:
        """Gives the PE its row and its memory."""
        row = len(self._pes)
        self._pes.append(pe)
        return row, self._memory[row * self._pitch : (row + 1) * self._pitch]

    def work_off(self, row: int, length: int) -> None:
        """Does the first operations of a backlog, also for adjacent PEs whose backlogs begin alike."""
        pes = self._pes
        plans = pes[row].backlog[:length]
        most = _BATCH_ELEMENTS // (max(map(_count, plans)) + 1) + 1
        first, end = row, row + 1
        lowest = row - row % most  # the same batches come again, and so do their views
        highest = min(lowest + most, len(pes))
        while first > lowest and pes[first - 1].backlog[:length] == plans:
            first -= 1
        while end < highest and pes[end].backlog[:length] == plans:
            end += 1
        batch = pes[first:end]
        if len(batch) == 1:
            views = pes[row].views
            for plan, scalar in zip(plans, pes[row].backlog_scalars, strict=False):
                plan.execute(views, scalar)
        else:
            _execute_together(plans, batch, self._views(first, end))
        for pe in batch:
            del pe.backlog[:length], pe.backlog_scalars[:length]
            if not pe.backlog:
                pe.backlog_objects = 0

    def _views(self, first: int, end: int) -> Views:
        views = self._batches.get((first, end))
        if views is None:
            if len(self._batches) > _MAX_BATCHES:
                self._batches.clear()
            memory = self._memory[first * self._pitch : end * self._pitch]
            views = self._batches[first, end] = Views(memory, end - first)
        return views


def _execute_together(plans: Sequence[Plan], pes: Sequence[Datapath], views: Views) -> None:
    for plan, scalars in zip(plans, zip(*[pe.backlog_scalars for pe in pes], strict=False), strict=False):
        if len(pes) >= plan.least_batch and (scalars[0] is None or _have_same_bits(scalars)):
            plan.execute(views, scalars[0])
        else:
            for pe, scalar in zip(pes, scalars, strict=True):
                plan.execute(pe.views, scalar)


def _have_same_bits(scalars: Sequence[Any]) -> bool:
    """Equal values have them, except that 0.0 equals -0.0."""
    first, count = scalars[0], len(scalars)
    return scalars.count(first) == count and (bool(first) or b"".join(scalars) == first.tobytes() * count)
