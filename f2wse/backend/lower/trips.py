"""Lowers reductions. Those that do not depend on each other cross the fabric together, in one trip."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from f2wse.backend.placement import Placement
from f2wse.backend.plan import AllReduce, Kernel, Partial, Slot
from f2wse.ir.nodes import Apply, Assign, Block, Const, Expr, If, Op, Reduce, Statement, Temp, Type
from f2wse.ir.operators import const, op
from f2wse.ir.walk import reads, statements, writes

MOST_PER_TRIP = 16
EXACT_BITS = 24  # of a whole number in a real


@dataclass(frozen=True, slots=True)
class Trip:
    """Marks the end of a group of reductions, of which each PE has so far done only its own share."""

    axes: tuple[int, ...]


def limb_bits(placement: Placement) -> int:
    """The width of the pieces of an integer whose sum over all PEs is exact in a real."""
    return EXACT_BITS - (math.prod(placement.pes) - 1).bit_length()


class Trips:
    def __init__(self, placement: Placement) -> None:
        self.placement = placement
        self.waiting: list[Partial] = []

    def grouped(self, body: Block) -> Iterator[Statement | Trip]:
        """The block with its trips. Scalar statements that use early results move down behind the trip."""
        index = 0
        while index < len(body):
            first = body[index]
            if isinstance(first, Reduce) and (axes := self.axes(first)):
                before, after = self.group(body[index:], axes)
                yield from (*before, Trip(axes), *after)
                index += len(before) + len(after)
            else:
                yield first
                index += 1

    def group(self, body: Block, axes: tuple[int, ...]) -> tuple[Block, Block]:
        """What goes before and after the first trip. Together they are a start of the block."""
        before: list[Statement] = []
        after: list[Statement] = []
        late_reads: set[str] = set()  # of the trip and of what follows it
        late_writes: set[str] = set()
        best: tuple[Block, Block] = (), ()
        for statement in body:
            used, changed = reads([statement]), writes([statement])
            is_free = not (used & late_writes or changed & (late_writes | late_reads))
            is_scalar = all(isinstance(inner, Assign | If) for inner in statements([statement]))
            if is_free and isinstance(statement, Reduce) and self.axes(statement) == axes:
                before.append(statement)
                late_writes |= changed
                best = tuple(before), tuple(after)
                if sum(isinstance(other, Reduce) for other in before) == MOST_PER_TRIP:
                    break
            elif is_free and (is_scalar or isinstance(statement, Apply | Temp)):
                before.append(statement)
            elif is_scalar:
                after.append(statement)
                late_reads |= used
                late_writes |= changed
            else:
                break
        return best

    def axes(self, reduction: Reduce) -> tuple[int, ...]:
        """Those along which other PEs have a share."""
        used = (number for number, extent in enumerate(reduction.box) if extent)
        return tuple(number for number in used if not self.placement.axes[number].is_local)

    def as_real(self, value: Expr) -> Expr:
        """A count or a flag in reals, which vector builtins fold, if that is exact within a PE."""
        cells = self.placement.words(tuple(range(len(self.placement.axes))))
        match value:
            case Op("select", (condition, Const(a), Const(b)), Type.INT):
                if cells * max(abs(a), abs(b)) <= 2**EXACT_BITS:
                    return op("select", condition, const(float(a)), const(float(b)))
        return value

    def partial(self, reduction: Reduce, kernel: Kernel, folded: Type) -> Partial:
        scalar, kind, operator = reduction.scalar, reduction.value.type, reduction.operator
        if not self.axes(reduction):
            return Partial(scalar, kind, operator, kernel, folded, None)
        sent: Type
        if kind is Type.DOUBLE:
            vector, words, sent = "pairs", 2, kind
        elif operator == "add":
            limbs = math.ceil(32 / limb_bits(self.placement))
            vector, words, sent = "sums", 1 if kind is Type.REAL else limbs, kind
        else:
            vector, words, sent = ("peaks", 2, folded) if folded is Type.REAL else ("integers", 1, folded)
        first = sum(other.slot.words for other in self.waiting if other.slot and other.slot.vector == vector)
        self.waiting.append(Partial(scalar, kind, operator, kernel, folded, Slot(vector, first, words, sent)))
        return self.waiting[-1]

    def all_reduce(self, trip: Trip) -> AllReduce:
        partials, self.waiting = tuple(self.waiting), []
        return AllReduce(trip.axes, partials)
