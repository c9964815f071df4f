"""What every PE does, step by step: the form between the IR and CSL. Here all reads are local."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from f2wse.backend.target import Role
from f2wse.ir.nodes import (
    Assign,
    Bind,
    CallOut,
    Check,
    Clock,
    Const,
    Exit,
    Expr,
    If,
    Loop,
    Multiply,
    Read,
    Reduction,
    Source,
    Swap,
    Type,
    While,
)
from f2wse.ir.walk import subexpressions
from f2wse.passes.cells import Cells, Span


def width(kind: Type) -> int:
    """In words."""
    return 2 if kind is Type.DOUBLE else 1


@dataclass(frozen=True, slots=True)
class Array:
    """An array on every PE. One of pairs has all its high words first, and then the low ones."""

    type: Type
    axes: tuple[int, ...]
    cells: Cells  # those of the tile that it holds, by axis; a ghost cell lies below 0 or past the tile
    length: int = 0  # of a vector, which has no axes and holds an intermediate result of a kernel
    is_chunk: bool = False  # it holds one chunk of the column after another, all in the cells of the first
    slowest: int | None = None  # an axis that comes before the placement's order

    @property
    def is_vector(self) -> bool:
        return self.length > 0

    @property
    def plane(self) -> int:
        """Its cells, and so the distance from a pair's high word to the low one."""
        return self.length or math.prod(last - first + 1 for first, last in self.cells.values())

    @property
    def words(self) -> int:
        return width(self.type) * self.plane


@dataclass(frozen=True, slots=True)
class Builtin:
    """A DSD operation, or a routine such as "vectors.divide". A source that is not a Read is a scalar."""

    name: str
    target: Read
    sources: tuple[Expr, ...]


@dataclass(frozen=True, slots=True)
class Mapped:
    """`@map` of a formula that the builtins cannot do. `inputs` has an operand for each part cut from it."""

    target: Read
    formula: Expr
    inputs: tuple[tuple[Expr, Expr], ...]


@dataclass(frozen=True, slots=True)
class Fold:
    """Folds a vector into the PE's partial result."""

    operator: Reduction
    source: Read
    halves: bool = False  # by a routine of vectors.csl, and not by @map


@dataclass(frozen=True, slots=True)
class Store:
    """Scalar code for one point. Without a target it folds the value into the PE's partial result."""

    target: Read | Reduction
    value: Expr


@dataclass(frozen=True, slots=True)
class Instruction:
    """A routine of strip.csl. A number among its operands is a slot, and a text is a function of scalars."""

    name: str
    operands: tuple[Expr | int | str, ...] = ()


@dataclass(frozen=True, slots=True)
class Paired:
    """A whole formula in double precision. Its instructions leave the value in the accumulator."""

    target: Read | Reduction
    instructions: tuple[Instruction, ...]
    slots: int

    @property
    def ending(self) -> Instruction:
        if not isinstance(self.target, Read):
            return Instruction(f"fold_{self.target}")
        return Instruction("store" if self.target.type is Type.DOUBLE else "store_words", (self.target,))

    @property
    def sources(self) -> list[Expr]:
        operands = (operand for each in self.instructions for operand in each.operands)
        return [operand for operand in operands if not isinstance(operand, int | str)]


Operation = Builtin | Mapped | Fold | Store | Paired


@dataclass(frozen=True, slots=True)
class Extent:
    """A kernel's share of one axis on a PE: the cells of its tile that lie from `low` to `high`."""

    axis: int
    low: Expr
    high: Expr
    most: int  # cells on any PE
    cells: Span | None  # of the tile, if they are the same on every PE that has any

    @property
    def is_constant(self) -> bool:
        """Otherwise it is a plane at a run-time position."""
        return isinstance(self.low, Const) and isinstance(self.high, Const)


@dataclass(frozen=True, slots=True)
class Colour:
    """The points that a kernel visits if the condition holds: those with these parities along `axes`."""

    condition: Expr
    axes: tuple[int, ...]
    parities: tuple[tuple[int, ...], ...]


@dataclass(frozen=True, slots=True)
class Kernel:
    """Operations over a box. Each takes one vector, along all the axes of `run`; the other axes are loops."""

    extents: tuple[Extent, ...]  # slowest first
    run: tuple[int, ...]  # fastest first
    operations: tuple[Operation, ...]
    label: str
    source: Source
    colours: tuple[Colour, ...] = ()  # if there are any, it visits only their points
    strip: int = 1  # the most cells that its operations on pairs take at a time

    @property
    def shape(self) -> list[int]:
        """The most cells that one of its vectors has along each axis, slowest first."""
        halved = self.colours[0].axes if self.colours else ()
        return [(e.most + 1) // 2 if e.axis in halved else e.most for e in self.extents if e.axis in self.run]

    @property
    def length(self) -> int:
        return math.prod(self.shape)

    @property
    def cuts(self) -> list[int]:
        """Into how many pieces strips cut the slowest axes. All but the last of those fall into planes."""
        shape = self.shape
        axis = next(n for n in range(len(shape)) if math.prod(shape[n + 1 :]) <= self.strip)
        return [*shape[:axis], math.ceil(shape[axis] / (self.strip // math.prod(shape[axis + 1 :])))]

    @property
    def strip_length(self) -> int:
        pieces = zip_longest(self.shape, self.cuts, fillvalue=1)
        return math.prod(math.ceil(cells / count) for cells, count in pieces)


@dataclass(frozen=True, slots=True)
class Window:
    """The same cells of an array's tile on every PE."""

    array: str
    cells: Cells

    @property
    def words(self) -> int:
        return math.prod(last - first + 1 for first, last in self.cells.values())


@dataclass(frozen=True, slots=True)
class Combine:
    """What the destination does with the words as they arrive, if it does not just store them."""

    operator: Literal["add", "subtract", "subtract_from"]  # the last is the arrival less `own`
    own: Window


@dataclass(frozen=True, slots=True)
class Message:
    """Brings each destination the source of the PE `reach` away, plus the terms of those between."""

    axis: int
    reach: int  # towards higher coordinates if positive
    destinations: Mapping[int, Span]  # PEs, by axis; all of an axis that is left out
    source: Window
    target: Window
    terms: tuple[tuple[int, Window], ...] = ()  # by distance from the destination
    combine: Combine | None = None
    wraps: bool = False  # it joins the two ends of the axis, and goes round the back in one hop
    weights: tuple[tuple[int, Expr], ...] = ()  # scalar factors of the source and the terms, by distance

    @property
    def comes_from_higher(self) -> bool:
        """Whether it uses the queues of messages from the east or the south."""
        return (self.reach > 0) != self.wraps

    @property
    def hops(self) -> int:
        return 1 if self.wraps else abs(self.reach)

    @property
    def turns(self) -> int:
        """If it is relayed, only destinations that lie further apart than its hops are served together."""
        first, last = self.destinations[self.axis]
        return min(self.hops, last - first) + 1

    @property
    def sent(self) -> list[Window]:
        return [self.source, *(window for _, window in self.terms)]

    @property
    def windows(self) -> list[Window]:
        return [*self.sent, self.target, *([self.combine.own] if self.combine else [])]

    @property
    def senders(self) -> Mapping[int, Span]:
        return self.at(1, self.hops)

    @property
    def receivers(self) -> Mapping[int, Span]:
        return self.at(0, self.hops - 1)

    def at(self, nearest: int, farthest: int) -> Mapping[int, Span]:
        """The PEs that lie so many hops from a destination."""
        first, last = self.destinations[self.axis]
        low, high = sorted(hops * self.reach // self.hops for hops in (nearest, farthest))
        return {**self.destinations, self.axis: (first + low, last + high)}


@dataclass(frozen=True, slots=True)
class Exchange:
    """Each PE takes its messages in this order. Unless they are relayed, all may be under way at once."""

    messages: tuple[Message, ...]
    labels: tuple[str, ...]  # the arrays that it moves

    @property
    def is_relayed(self) -> bool:
        return any(message.hops > 1 for message in self.messages)

    @property
    def turns(self) -> int:
        return max(message.turns for message in self.messages) if self.is_relayed else 1


@dataclass(frozen=True, slots=True)
class Copy:
    """The part of a shift that stays within a PE."""

    destinations: Mapping[int, Span]
    source: Window
    target: Window


@dataclass(frozen=True, slots=True)
class Regroup:
    """Copies whole tiles to an array that has the axis `new`, with other tiles, where the source has `old`.

    Those axes are the slowest. If the new one is gathered, only the first PE of each line gets them.
    """

    old: int
    new: int
    source: str
    target: str


@dataclass(frozen=True, slots=True)
class Broadcast:
    """Copies an array along an axis, from the PE that owns `position`."""

    array: str
    axis: int
    position: Expr


@dataclass(frozen=True, slots=True)
class LineReduce:
    """Gives each element of an array of reals its sum or extreme over all the PEs along an axis."""

    array: str
    axis: int
    operator: Reduction  # "min" only for pairs
    # No builtin combines pairs. So they arrive in an array of their own, and a kernel folds that in.
    arrived: str | None = None
    kernel: Kernel | None = None


@dataclass(frozen=True, slots=True)
class Slot:
    """Where a PE's partial result waits for its trip: some words of one vector of partials.csl."""

    vector: str
    first: int
    words: int
    type: Type


@dataclass(frozen=True, slots=True)
class Partial:
    """Runs a kernel that folds the PE's share of a reduction.

    The result goes to the slot, or straight into the scalar if no other PE has a share.
    """

    scalar: str
    type: Type
    operator: Reduction
    kernel: Kernel
    folded: Type  # of the kernel's values, which are reals for a count
    slot: Slot | None


@dataclass(frozen=True, slots=True)
class AllReduce:
    """Combines the PEs' partial results in one trip along `axes`, and folds them into their scalars."""

    axes: tuple[int, ...]
    partials: tuple[Partial, ...]


@dataclass(frozen=True, slots=True)
class Page:
    """Pauses for the host to move a series' window, unless it holds `index`."""

    table: str
    index: Expr


@dataclass(frozen=True, slots=True)
class Declare:
    """From here a temporary holds its values, across the iterations of any later loop."""

    array: str


@dataclass(frozen=True, slots=True)
class Chunks:
    """Runs a block that is written for the first chunk of a column once for each, `size` cells further on."""

    axis: int
    size: int
    count: int
    source: Source


@dataclass(frozen=True, slots=True)
class Wave:
    """Runs a block of walks, kernels and handovers, in which PEs wait for each other one by one."""

    label: str
    source: Source


@dataclass(frozen=True, slots=True)
class Walk:
    """In a wave, a loop over the PE's own planes of an extent. Its kernels stand on the current one."""

    extent: Extent
    direction: int
    is_known: bool  # whether each PE knows its share at compile time
    counter: str | None = None  # none if the planes do not depend on each other
    offset: int = 0  # of the plane from the counter


@dataclass(frozen=True, slots=True)
class Handover:
    """In a wave, sends to the next PE of a line or receives from the one before, if there is such a PE.

    The window leaves out the axes of the walks around it, and lies on their current planes.
    """

    window: Window
    axis: int
    direction: int  # in which the words travel
    is_send: bool


@dataclass(frozen=True, slots=True)
class Nested:
    """A statement of the IR with steps in place of its own blocks, or a loop that lowering has made."""

    head: Loop | While | If | Bind | Chunks | Wave | Walk
    blocks: tuple[Steps, ...]


Step = (
    Kernel
    | Exchange
    | Copy
    | Regroup
    | Handover
    | Broadcast
    | LineReduce
    | Partial
    | AllReduce
    | Page
    | Declare
    | Nested
    | Assign
    | Swap
    | Exit
    | Check
    | CallOut
    | Clock
    | Multiply
)
Steps = tuple[Step, ...]


@dataclass(frozen=True, slots=True)
class Plan:
    steps: Steps
    arrays: Mapping[str, Array]
    coordinates: Mapping[str, int]  # the arrays that hold each cell's position, with their axes
    known: Mapping[Role, frozenset[int]]  # by role, the PEs that know their coordinate at compile time


def all_steps(steps: Steps) -> Iterator[Step]:
    for step in steps:
        yield step
        if isinstance(step, Nested):
            for block in step.blocks:
                yield from all_steps(block)


def kernels_of(plan: Plan) -> Iterator[Kernel]:
    steps = (
        step.kernel if isinstance(step, Partial | LineReduce) else step for step in all_steps(plan.steps)
    )
    return (kernel for kernel in steps if isinstance(kernel, Kernel))


def vectors(operation: Operation) -> list[Read]:
    """The arrays that the operation reads or writes."""
    match operation:
        case Builtin() | Paired():
            operands: list[object] = [operation.target, *operation.sources]
        case Mapped():
            operands = [operation.target, *(operand for _, operand in operation.inputs)]
        case Fold():
            operands = [operation.source]
        case Store():
            operands = [operation.target, *subexpressions(operation.value)]
    return [operand for operand in operands if isinstance(operand, Read)]


def arrays_in(step: Step) -> list[str]:
    """The arrays that the step itself uses, not those of its inner blocks."""
    match step:
        case (Kernel() as kernel) | Partial(kernel=kernel) | LineReduce(kernel=Kernel() as kernel):
            return [read.field for operation in kernel.operations for read in vectors(operation)]
        case Exchange():
            return [window.array for message in step.messages for window in message.windows]
        case Copy():
            return [step.source.array, step.target.array]
        case Regroup():
            return [step.source, step.target]
        case Handover():
            return [step.window.array]
        case Broadcast() | LineReduce() | Declare():
            return [step.array]
        case Multiply():
            return [step.operand, step.total]
    return []
