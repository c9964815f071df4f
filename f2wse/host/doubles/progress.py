"""Hands over an iteration whose test is the host's, once it has come to the device's last digit.

The device watches the tests that it computes (precision/stalls.py). Of a test in a loop around a region, or
in a call-out, the launcher sees only the arrays and norms that pass. It watches whether those still improve.
"""

import math
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from f2wse.host.protocol import Array
from f2wse.ir import nodes as ir
from f2wse.ir.walk import statements
from f2wse.precision.flow import Flow, operand_names, reached
from f2wse.precision.formats import Format
from f2wse.precision.stalls import LONG_PATIENCE, PATIENCE

MOST_SERIES = 64


@dataclass(slots=True)
class _Series:
    """The successive values of one array, or of one norm."""

    value: Array
    peak: float = 1.0  # of a norm
    has_moved: bool = False  # by more than noise. Otherwise it may be a constant, but for rounding
    steps: int = 0  # since it last did, that made progress
    last: float = math.inf
    lowest: float = math.inf
    turns: int = 0  # steps since the lowest measure that were no better than the one before

    def measure(self, value: Array) -> float:
        """A norm against its peak, or an array's change against the largest element that has changed."""
        before, self.value = self.value, value
        if not value.ndim:
            self.peak = max(self.peak, abs(float(before)))
            return abs(float(value)) / self.peak
        changed = (value != before) & np.isfinite(value) & np.isfinite(before)
        new, old = value[changed], before[changed]
        with np.errstate(all="ignore"):
            return float(np.abs(new - old).max() / np.abs([new, old]).max()) if new.size else 0.0

    def has_stalled(self, value: Array, format: Format, is_at_rest: bool) -> bool:
        """`is_at_rest` says that nothing which passes with it has changed."""
        size = self.measure(value)
        if size > format.noise:
            self.has_moved, self.steps, self.last, self.lowest, self.turns = True, 0, size, size, 0
        elif not size:
            self.turns += is_at_rest and self.steps > 0
        elif self.has_moved and value.ndim and format.is_paired and size < 2.0 ** (2 - format.bits):
            return True  # luck may end the loop, but not when real(8) does. A norm may be a square
        elif size < self.lowest:
            self.steps, self.last, self.lowest, self.turns = self.steps + 1, size, size, 0
        else:
            self.last, self.turns = size, self.turns + (size >= self.last)
        return self.turns > (PATIENCE if self.has_moved else LONG_PATIENCE) + self.steps // 2


class Progress:
    def __init__(self, format: Format) -> None:
        self.format = format
        self.series: dict[Hashable, _Series] = {}  # the most recently seen last
        self.has_stalled = False

    def note(self, values: Mapping[Hashable, Array]) -> None:
        """Takes the real(8) arrays and norms that pass together. A key stands for one variable."""
        known = {key: self.series.pop(key) for key in values if key in self.series}
        is_at_rest = all(
            key in known and np.array_equal(known[key].value, value, equal_nan=True)
            for key, value in values.items()
        )
        for key, value in values.items():
            self.series[key] = known.get(key) or _Series(value)
            self.has_stalled |= key in known and known[key].has_stalled(value, self.format, is_at_rest)
        for key in list(self.series)[: -max(MOST_SERIES, len(values))]:
            del self.series[key]


def judging_call_outs(flow: Flow) -> set[int]:
    """The numbers of those that stand in a loop whose end a call-out may decide."""
    found = set()
    for loop in (s for s in statements(flow.region.body) if isinstance(s, ir.Loop | ir.While)):
        inside = list(statements(loop.body))
        pauses = [s for s in inside if isinstance(s, ir.CallOut) and not s.logged]
        conditions = [loop.condition] if isinstance(loop, ir.While) else []
        for branch in (s for s in inside if isinstance(s, ir.If)):
            if any(isinstance(s, ir.Exit) and s.label == loop.label for s in statements([branch])):
                conditions.append(branch.condition)
        parts = [
            names for condition in conditions for names in map(operand_names, _parts(condition)) if names
        ]
        counts = flow.accumulated | ({loop.counter} if isinstance(loop, ir.Loop) else set())
        deciding = reached(
            flow.assigned_from, (name for names in parts if not names & counts for name in names)
        )
        is_endless = isinstance(loop, ir.While) and not parts
        if is_endless or any(deciding.intersection(pause.writes) for pause in pauses):
            found |= {pause.number for pause in pauses}
    return found


def _parts(condition: ir.Expr) -> Iterator[ir.Expr]:
    if isinstance(condition, ir.Op) and condition.name in ("and", "or", "not"):
        for argument in condition.args:
            yield from _parts(argument)
    else:
        yield condition
