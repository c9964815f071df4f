"""The modelled cycles of one step of a plan, counted without running it.

Placement compares plans by this, and `explain` takes from it what grows with the fabric. It counts the work
of a PE that has a share in everything, and is rough where that does not depend on the placement.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from f2wse.backend.arithmetic.vectorise import is_routine
from f2wse.backend.choose.pair_cost import scalar_cycles, work_of
from f2wse.backend.choose.wave_cost import WavePrices, can_overlap, wave_time
from f2wse.backend.lower.sweeps import is_stepped
from f2wse.backend.placement import Placement
from f2wse.backend.plan import (
    AllReduce,
    Array,
    Broadcast,
    Builtin,
    Chunks,
    Copy,
    Exchange,
    Fold,
    Kernel,
    LineReduce,
    Mapped,
    Nested,
    Paired,
    Partial,
    Plan,
    Regroup,
    Steps,
    Store,
    Wave,
    Window,
    vectors,
    width,
)
from f2wse.backend.target import Arch
from f2wse.ir.nodes import CallOut, Const, Exit, Expr, If, Loop, Op, Read, Region, Type, Var
from f2wse.ir.walk import subexpressions
from f2wse.passes.steps import time_loop


class Prices(NamedTuple):
    """In cycles. They are those of docs/cycle-model.md, and a test holds them to the emulator's."""

    copy: float
    add: float
    fabric_word: float
    hop: float
    ramp: float
    other: float = 1
    operation_start: float = 6
    loop_start: float = 1
    descriptor_change: float = 16
    map_start: float = 14
    scalar: float = 1
    scalar_float: float = 2
    branch: float = 4.5
    loop: float = 10
    division: float = 50
    math_function: float = 75

    @property
    def relay(self) -> float:
        """From one core, through the next, to its ramp."""
        return 2 * self.ramp + self.hop + 1


PRICES: dict[Arch, Prices] = {
    "wse2": Prices(copy=0.5, add=1, fabric_word=1, hop=1, ramp=2),
    "wse3": Prices(copy=0.25, add=0.5, fabric_word=0.75, hop=2, ramp=3),
}

# Cycles that the libraries of runtime/csl take, whatever the sizes.
_ROUND, _MESSAGE, _TRIP, _FURTHER_VECTOR, _LINE = 20, 22, 40, 35, 70
_REGROUP, _HANDING_ON = 250, 38  # to start, and for each PE whose words join the stream
_INTEGER_RELAY = 22  # more for each PE of a line, since scalar code combines integers
_PAIR_RELAY = 90  # likewise for each reduction of pairs
_STRIP = 40  # to go round the loop over the strips
# For the routines of vectors.csl on WSE-3: the cycles to start, and those of an element.
_ROUTINES = {
    **{"estimate": (50, 5.5), "divide": (130, 7.5), "divide_by": (20, 2), "sqrt": (290, 23)},
    **{"negative_part": (15, 0.5), "sign": (65, 1.75), "select": (75, 3.5), "add": (70, 0.75)},
    **dict.fromkeys(("select_lt", "select_gt", "select_le", "select_ge"), (100, 5.5)),
}
_EXTREMUM = (100, 2.25)
_SLOW = frozenset({"pow", "sqrt", "exp", "log", "log10", "sin", "cos", "tan", "tanh", "atan2", "mod"})
_UNKNOWN_TRIPS = 8


@dataclass(frozen=True, slots=True)
class Cost:
    starts: float = 0  # of operations, rounds and control flow, which no tile changes much
    elements: float = 0  # which grow with the tile
    distance: float = 0  # of what passes other PEs: reductions, broadcasts, periodic edges, far reads

    @property
    def total(self) -> float:
        return self.starts + self.elements + self.distance

    def __add__(self, other: "Cost") -> "Cost":
        return Cost(
            self.starts + other.starts, self.elements + other.elements, self.distance + other.distance
        )

    def __mul__(self, times: float) -> "Cost":
        return Cost(self.starts * times, self.elements * times, self.distance * times)


def step_cost(region: Region, plan: Plan, placement: Placement, arch: Arch) -> Cost:
    """A step is the whole region if that has no time loop."""
    steps = plan.steps
    if loop := time_loop(region):
        loops = (s for s in steps if isinstance(s, Nested) and getattr(s.head, "label", None) == loop.label)
        steps = next((nested.blocks[0] for nested in loops), steps)
    return _Count(region, plan.arrays, placement, PRICES[arch]).body(loop, steps)


def cycles_of(region: Region, arrays: Mapping[str, Array], placement: Placement, steps: Steps) -> float:
    """For lowering to choose among forms. Both chips get the same plan."""
    return _Count(region, arrays, placement, PRICES["wse3"]).block(steps).total


class _Count:
    def __init__(
        self, region: Region, arrays: Mapping[str, Array], placement: Placement, prices: Prices
    ) -> None:
        self.arrays = arrays
        self.placement, self.axes = placement, placement.axes
        self.is_stepped = False  # inside a sweep on DSRs, whose operations start in one cycle
        self.prices = prices
        self.examples = {scalar.name: scalar.example for scalar in region.scalars if scalar.example}

    def block(self, steps: Steps, overlapping: float = 1) -> Cost:
        prices, total = self.prices, Cost()
        for step in steps:
            match step:
                case Kernel():
                    total += self.kernel(step)
                case Partial():
                    total += self.kernel(step.kernel)
                case Exchange():
                    total += self.exchange(step)
                case Copy():
                    total += Cost(prices.operation_start, self.words(step.source) * prices.copy)
                case Regroup():
                    total += self.regroup(step)
                case AllReduce():
                    total += self.all_reduce(step)
                case Broadcast() | LineReduce():
                    reach = self.placement.line(step.axis) // 2
                    words = self.arrays[step.array].words
                    total += Cost(_LINE, 2 * words, reach * (prices.relay + prices.hop))
                    if isinstance(step, LineReduce) and step.kernel:  # each PE receives, combines and sends
                        total += Cost(distance=reach * (self.kernel(step.kernel).total + 2 * words))
                case Nested(Wave(), (body,)):
                    total += self.wave(body, overlapping)
                case Nested():
                    total += self.nested(step)
                case _:
                    total += Cost(prices.branch)
        return total

    def words(self, window: Window) -> int:
        return width(self.arrays[window.array].type) * window.words

    def wave(self, steps: Steps, overlapping: float) -> Cost:
        """Of so many that overlap, only the first has to fill the pipeline."""
        prices = self.prices
        own = WavePrices(
            lambda kernel: self.kernel(kernel).total + sum(len(vectors(o)) for o in kernel.operations),
            prices.operation_start + 3 * prices.scalar,
            prices.descriptor_change,
            prices.fabric_word,
            prices.relay,
            prices.branch,
            prices.loop,
        )
        busy, fill, lag = wave_time(steps, self.placement, own)
        return Cost(0, busy + lag, (fill - lag) / overlapping)

    def body(self, head: object, steps: Steps) -> Cost:
        overlapping = self.trips(head) if isinstance(head, Loop) and can_overlap(steps) else 1
        return self.block(steps, max(overlapping, 1))

    def nested(self, nested: Nested) -> Cost:
        head = nested.head
        if isinstance(head, Loop) and is_stepped(nested, self.arrays, self.placement):
            self.is_stepped = True
            level = self.block(nested.blocks[0])
            self.is_stepped = False
            return level * self.trips(head)
        costs = [self.body(head, block) for block in nested.blocks]
        test = Cost(self.prices.branch)
        if isinstance(head, Chunks):
            return (costs[0] + Cost(_ROUND)) * head.count
        if isinstance(head, Loop):
            return (costs[0] + Cost(self.prices.loop)) * self.trips(head)
        if isinstance(head, If) and (share := self.share(head, nested.blocks[0])) is not None:
            return sum(costs[1:], test + costs[0] * share)
        return test + max(costs, key=lambda cost: cost.total)

    def number(self, expr: Expr) -> float | None:
        """A scalar has the value that the source suggests, as in the runs of `explain`."""
        if isinstance(expr, Const):
            return expr.value
        return self.examples.get(expr.name) if isinstance(expr, Var) else None

    def trips(self, loop: Loop) -> float:
        first, last, step = map(self.number, (loop.first, loop.last, loop.step))
        if first is None or last is None or not step:
            return _UNKNOWN_TRIPS
        return max((last - first + step) // step, 0)

    def share(self, test: If, then: Steps) -> float | None:
        """How often the first arm runs, if it is for every so many steps, for output or for the end."""
        match test.condition:
            case Op("eq", (Op("mod" | "modulo", (_, period)), _)) if every := self.number(period):
                return 1 / abs(every)
        return 0 if any(isinstance(step, CallOut | Exit) for step in then) else None

    def kernel(self, kernel: Kernel) -> Cost:
        prices = self.prices
        counts = [extent.most for extent in kernel.extents if extent.axis in kernel.run]
        passes = math.prod(extent.most for extent in kernel.extents if extent.axis not in kernel.run)
        operands = {read for operation in kernel.operations for read in vectors(operation)}
        total, length = Cost(), kernel.length
        if kernel.colours:  # a stride of two halves the rate
            passes, length = passes * len(kernel.colours[0].parities), 2 * length
        if self.is_stepped:
            return Cost(len(kernel.operations), len(kernel.operations) * length * prices.other) * passes
        for operation in kernel.operations:
            if isinstance(operation, Paired):
                total += self.paired(operation, kernel.strip_length) * math.prod(kernel.cuts)
            else:
                total += self.operation(operation, length, sum(count > 1 for count in counts))
        if counts and not all(extent.is_constant for extent in kernel.extents):
            total += Cost(prices.descriptor_change * len(operands))
        return (
            total * passes if passes == 1 or kernel.colours else Cost(0, (total.total + prices.loop) * passes)
        )

    def paired(self, operation: Paired, cells: int) -> Cost:
        """Of one strip."""
        prices, total = self.prices, Cost(_STRIP)
        for work in (work_of(each, cells) for each in (*operation.instructions, operation.ending)):
            starts = work.operations * prices.operation_start + work.changes * prices.descriptor_change
            total += Cost(starts, cells * (work.copies * prices.copy + work.adds * prices.add + work.others))
        return total

    def operation(self, operation: Builtin | Mapped | Fold | Store, length: int, loops: int) -> Cost:
        prices = self.prices
        if isinstance(operation, Store):
            return Cost(0, self.formula(operation.value) + prices.scalar)
        if is_routine(operation):
            name = operation.name if isinstance(operation, Builtin) else getattr(operation, "operator", "")
            start, rate = _ROUTINES.get(name.removeprefix("vectors."), _EXTREMUM)
            return Cost(start, length * rate)
        if isinstance(operation, Mapped):
            each = self.formula(operation.formula) + prices.scalar
            return Cost(prices.map_start, length * each)
        if isinstance(operation, Fold):
            return Cost(prices.map_start, length * (prices.scalar_float + 2 * prices.scalar))
        rate = prices.other
        if operation.name in ("fmovs", "mov32", "fnegs", "fabss"):
            rate = prices.copy * width(operation.target.type)
        elif operation.name in ("fadds", "fsubs"):
            rate = prices.add
        nests = sum(not self.arrays[read.field].is_vector for read in vectors(operation)) * (loops > 1)
        return Cost(prices.operation_start + prices.loop_start * loops * nests, length * rate)

    def formula(self, formula: Expr) -> float:
        prices, total = self.prices, 0.0
        for node in subexpressions(formula):
            if isinstance(node, Op) and Type.DOUBLE in (node.type, node.args[0].type):
                total += scalar_cycles(node.name)
            elif isinstance(node, Op) and node.name in _SLOW:
                total += prices.math_function
            elif isinstance(node, Op):
                total += prices.division if node.name in ("div", "quotient") else prices.scalar_float
            elif isinstance(node, Read):
                total += prices.scalar * width(node.type) ** 2
        return total

    def exchange(self, exchange: Exchange) -> Cost:
        """A round lasts until its slowest message is in. One that wraps stands in for an ordinary one."""
        prices, messages = self.prices, exchange.messages
        if exchange.is_relayed:  # in each turn of each message, a PE has one operation
            work = (Cost(_MESSAGE, self.words(m.target)) * m.turns for m in messages)
            return sum(work, Cost(distance=sum(m.hops + m.turns - 2 for m in messages) * prices.relay))
        ordinary = [message for message in messages if not message.wraps] or messages
        words = sum(self.words(message.target) for message in ordinary)
        busy = Cost(_ROUND + _MESSAGE * len(ordinary), 2 * words * prices.fabric_word)
        # The core is busy with other messages for about a third of the round while one goes round the back.
        way = max(abs(message.reach) - 1 for message in messages) * prices.hop
        return busy + Cost(distance=max(way - busy.total / 3, 0))

    def regroup(self, step: Regroup) -> Cost:
        """The words stream past the PE on which the array ends when it has the larger tiles."""
        old, new, source = self.axes[step.old], self.axes[step.new], self.arrays[step.source]
        small, large = sorted((old.tile, new.tile))
        passing = 0 if old.is_local else (old.high - old.low + 1) * (1 - small / large)
        halves = width(source.type)
        way = passing * (source.words / old.tile * self.prices.other + halves * _HANDING_ON / small)
        return Cost(halves * _REGROUP, source.words * self.prices.copy, way)

    def all_reduce(self, trip: AllReduce) -> Cost:
        """Along each axis, every core combines the words on the way in. Routers multicast them back."""
        prices = self.prices
        kinds = {partial.slot.vector for partial in trip.partials if partial.slot}
        each = prices.relay + prices.hop + _INTEGER_RELAY * ("integers" in kinds)
        each += _PAIR_RELAY * sum(partial.type is Type.DOUBLE for partial in trip.partials)
        starts = (_TRIP + _FURTHER_VECTOR * (len(kinds) - 1)) * len(trip.axes)
        return Cost(starts, 0, each * sum(self.placement.line(axis) // 2 for axis in trip.axes))
