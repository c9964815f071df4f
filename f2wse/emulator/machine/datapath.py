"""The half of a PE that works on memory: scalar accesses, DSD operations and `@map`, with their checks."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from f2wse.emulator.cycles import Timing
from f2wse.emulator.machine.descriptors import FabricIn, FabricOut, Fixed, Key, SeriesKey, Site
from f2wse.emulator.machine.faults import Fault
from f2wse.emulator.machine.image import Image
from f2wse.emulator.machine.memory import UNSET_BYTES, UNSET_WORD, Access, Views, word_mask
from f2wse.emulator.machine.plans import Plan

if TYPE_CHECKING:
    from f2wse.emulator.machine.transfers import Transfer

_MAX_BACKLOG = 8192


class Datapath:
    # Python looks attributes up slowly once an object has more than 30, unless they are slots.
    __slots__ = (
        *("_microthreads_until", "_ramp_in_until", "_ramp_out_until", "_vector_until", "clock", "flying"),
        *("image", "memory", "plans", "scalar_cycles", "scalar_ops", "timing", "vector_ops", "views"),
        *("_defers", "_row", "backlog", "backlog_objects", "backlog_scalars", "wavelets_sent"),
    )

    def __init__(self, image: Image, timing: Timing) -> None:
        self.image = image
        self.timing = timing
        self.plans = image.plans
        self._row, self.memory = image.bank.join(self)
        self.views = Views(self.memory)
        self._defers = image.bank.is_shared
        self.backlog: list[Plan] = []  # operations whose arithmetic is still to do; see bank.py
        self.backlog_scalars: list[Any] = []
        self.backlog_objects = 0  # a bit for each array or variable that they use
        self.flying: list[Transfer] = []
        self.clock = 0.0  # of the main thread
        self.vector_ops = 0
        self.scalar_ops = 0
        self.scalar_cycles = 0.0  # the time in tasks, less that in their DSD operations
        self.wavelets_sent = 0
        self._microthreads_until = 0.0  # when the datapath has done the work that they gave it
        self._ramp_in_until = self._ramp_out_until = 0.0
        self._vector_until = 0.0  # when the main thread's latest DSD operation ends

    # Scalar accesses

    def load_bytes(self, address: int, size: int) -> bytes:
        return self.memory[address : address + size].tobytes()

    def store_bytes(self, address: int, data: bytes) -> int:
        if self.backlog_objects & self.image.map.bits[address >> 1]:
            self.catch_up()
        self.memory[address : address + len(data)] = data
        return address

    def mark_unset(self, address: int, size: int) -> None:
        self.store_bytes(address, UNSET_BYTES * (size // 2))

    def check_set(self, address: int, size: int) -> int:
        if size > 1 and self.memory[address : address + size] == UNSET_BYTES * (size // 2):
            owner = self.image.map.owner(address)
            if owner.starts_unset:
                raise Fault(f"'{owner.name}' is read before it is set")
        return address

    def touch(self, address: int, size: int, writing: bool) -> int:
        if self.backlog and self.backlog_objects & self.image.map.bits[address >> 1]:
            self.catch_up()
        for transfer in self.flying:
            written, read = transfer.plan.footprint
            for access in (written, *read) if writing else (written,):
                near = access and access.owner.start <= address < access.owner.end
                if access and near and access.words & word_mask(address, size):
                    self._report_race(access.owner.name, transfer)
        return address

    def _report_race(self, name: str, transfer: Transfer, at: str | None = None) -> None:
        """If the operation happens to be past its last element, the result is still the intended one."""
        site = transfer.plan.site
        race = Fault(f"'{name}' is used while the @{site.name} at {site.at} is still in flight on it", at)
        if transfer.left:
            raise race
        self.image.hazards.report("race", race)

    # DSD operations

    def catch_up(self) -> None:
        """Must come before any other use of an object in `backlog_objects`."""
        if self.backlog:
            self.image.bank.work_off(self._row, len(self.backlog))

    def check(self, plan: Plan) -> None:
        for transfer in self.flying:
            other = transfer.plan
            if other not in plan.safe_beside:
                if shared := plan.footprint.conflict(other.footprint):
                    self._report_race(shared.name, transfer, plan.site.at)
                else:
                    plan.safe_beside.add(other)
        for access in plan.unset_sources:
            self.catch_up()
            size = access.dtype.itemsize
            pattern = UNSET_WORD if size == 2 else UNSET_WORD * 0x10001
            if (self.views[access].view(f"u{size}") == pattern).any():
                raise Fault(f"'{access.owner.name}' is read before it is set")

    def run(self, key: Key, scalar: Any) -> None:
        """A synchronous operation on memory."""
        plan = self.plans[key]
        if self.flying or plan.may_read_unset:
            self.check(plan)
        if self._defers:
            self.backlog.append(plan)
            self.backlog_scalars.append(scalar)
            self.backlog_objects |= plan.objects
            if len(self.backlog) > _MAX_BACKLOG:  # the other PEs may not be quite so far
                self.image.bank.work_off(self._row, _MAX_BACKLOG // 2)
        else:
            plan.execute(self.views, scalar)
        self.vector_ops += plan.count
        clock, busy = self.clock, self._microthreads_until
        self.clock = self._vector_until = end = (busy if busy > clock else clock) + plan.cycles
        self.scalar_cycles -= end - clock

    def run_series(self, key: SeriesKey, scalars: tuple[Any, ...]) -> None:
        """Does what `run` would for each operation. Once they have passed its checks, that is quicker."""
        series = self.plans.series.get(key)
        if series is None or self.flying or series.may_read_unset:
            self.run_singly(key, scalars)
            return
        if self._defers:
            self.backlog += series.plans
            self.backlog_scalars += scalars
            self.backlog_objects |= series.objects
            if len(self.backlog) > _MAX_BACKLOG:
                self.image.bank.work_off(self._row, _MAX_BACKLOG // 2)
        else:
            views = self.views
            for plan, scalar in zip(series.plans, scalars):  # noqa: B905 (`strict` is slow)
                plan.execute(views, scalar)
        self.vector_ops += series.count
        clock, busy = self.clock, self._microthreads_until
        end = busy if busy > clock else clock
        for cycles in series.cycles:
            end += cycles
        self.clock = self._vector_until = end
        self.scalar_cycles -= end - clock

    def run_singly(self, key: SeriesKey, scalars: tuple[Any, ...]) -> None:
        keys = key[0](*key[1:])
        for each, scalar in zip(keys, scalars, strict=True):
            try:
                self.run(each, scalar)
            except Fault as fault:  # the generated code has one line for the whole series
                fault.at = fault.at or (each.key if isinstance(each, Fixed) else each)[0].at
                raise
        if key not in self.plans.series:
            self.plans.remember(key, [self.plans[each] for each in keys])

    def book(self, plan: Plan, count: int, first: float, last: float) -> float:
        """Books elements of a fabric operation, whose inputs come between two times. Gives when they end.

        Microthreads take turns on the datapath, and take their cycles from the main thread. Each ramp
        carries one word a cycle for all of them.
        """
        work = count * plan.rate
        self.vector_ops += count
        if first < self._vector_until:
            self.clock += work
            self._vector_until += work
        busy = self._microthreads_until
        end = self._microthreads_until = (busy if busy > first else first) + work
        if plan.receives:
            busy = self._ramp_in_until
            busy = self._ramp_in_until = (busy if busy > first else first) + count
            if busy > end:
                end = busy
        if plan.sends:
            self.wavelets_sent += count
            busy = self._ramp_out_until
            busy = self._ramp_out_until = (busy if busy > first else first) + count
            if busy > end:
                end = busy
        last += 1.0
        return end if end > last else last

    # @map

    def map_at_once(
        self, key: Key, function: Callable[..., Any], reads: tuple[int, ...], cycles: float, operations: int
    ) -> bool:
        """Applies a vectorised callback. False if the elements have to be taken one at a time instead."""
        plan = self.plans[key]
        written, read = plan.footprint
        if written is None or plan.in_order or written.owner.start in reads:
            return False
        self.check(plan)
        self.catch_up()
        views = self.views
        try:
            views[written][...] = function(*[views[access] for access in read])
        except Fault:  # perhaps in an arm that no element takes
            return False
        self.clock += plan.count * cycles
        self.scalar_ops += plan.count * operations
        return True

    def map_steps(self, key: Key, operations: int) -> Iterable[tuple[Any, ...]]:
        """For each element and operand, its index in memory, or the key that moves one word of it."""
        plan = self.plans[key]
        self.check(plan)
        self.catch_up()
        vectors = sum(operand is not None for operand in plan.operands)
        self.clock += plan.count * vectors * self.timing.scalar
        self.scalar_ops += plan.count * operations
        columns: list[Iterable[Any]] = []
        for operand, name in zip(plan.operands, plan.site.types, strict=True):
            if isinstance(operand, Access):
                columns.append((operand.addresses[: plan.count] // operand.dtype.itemsize).tolist())
            elif isinstance(operand, FabricIn | FabricOut):
                site, word = _word_site(plan.site, name), operand._replace(extent=1)
                step = (site, None, word) if isinstance(operand, FabricIn) else (site, word, None)
                columns.append(itertools.repeat(step, plan.count))
            else:
                columns.append(itertools.repeat(None, plan.count))
        return zip(*columns, strict=True)


_WORD_SITES: dict[tuple[str, str], Site] = {}


def _word_site(site: Site, type_name: str) -> Site:
    name = "mov32" if type_name.endswith("32") else "mov16"
    return _WORD_SITES.setdefault((site.at, type_name), Site(name, site.at, (type_name, type_name)))
