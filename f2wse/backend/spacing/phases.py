"""Splits a statement that joins grids of different spacing into phases, which divide no subscript.

    apply fine over [1:9] = select(modulo($0, 2) == 0, coarse[$0/2] + coarse[($0+2)/2], fine[$0])

has one phase that stores anything. It runs over the cells 1:4 of the coarse axis, and stores to every
second cell of the fine one. All that a phase scales is `Strided`.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

from f2wse.backend.spacing.subscripts import Following, Strided, followed, scaled_subscripts
from f2wse.backend.spacing.tiles import Spacing
from f2wse.ir.nodes import Apply, At, Box, Const, Coord, Expr, Near, Op, Read, Subscript, Type
from f2wse.ir.operators import LARGEST_INT, const, op
from f2wse.ir.walk import rewrite, subexpressions
from f2wse.passes.cells import Cells, here, integer, plus, range_of, scale_of, span_of

Linear = tuple[dict[int, int], int]  # the factor of each coordinate, and a constant


@dataclass(frozen=True, slots=True)
class Phase:
    box: Box
    target: Read
    value: Expr

    @property
    def reads(self) -> list[Read]:
        return list(dict.fromkeys(node for node in subexpressions(self.value) if isinstance(node, Read)))


@dataclass(frozen=True, slots=True)
class _Lattice:
    """Every so many cells of an axis, as the cells of a coarser one."""

    axis: int
    step: int
    first: int  # the position that the coarser axis's first cell stands for


def unstrided(read: Read) -> Read:
    """As a read from the nearest cells that the points stand for."""
    subscripts = (Near(const(s.nearest()[1])) if isinstance(s, Strided) else s for s in read.subscripts)
    return replace(read, subscripts=tuple(subscripts))


class Phases:
    def __init__(self, spacings: Sequence[Spacing], lows: Sequence[int], axes: Mapping[str, tuple[int, ...]]):
        self.spacings = spacings
        self.lows = lows  # the first position of each axis
        self.axes = axes  # of each array

    def of(self, store: Apply) -> Iterator[Phase]:
        """Those that change anything."""
        own = here(store.field, self.axes[store.field], store.value)
        spans = {axis: span for axis, extent in enumerate(store.box) if extent and (span := span_of(extent))}
        for chosen in product(*(self.lattices(store, axis) for axis in spans)):
            lattices = dict(zip(spans, chosen, strict=True))
            cells = {each.axis: self.cells(each, *spans[axis]) for axis, each in lattices.items()}
            if all(low <= high for low, high in cells.values()):
                box = tuple(
                    range_of(cells[axis]) if axis in cells else None if axis in spans else extent
                    for axis, extent in enumerate(store.box)
                )
                target = self.read(own, lattices)
                if (value := self.formula(store.value, lattices, cells)) != target:
                    yield Phase(box, target, value)

    def lattices(self, store: Apply, axis: int) -> list[_Lattice]:
        """A mask's period counts too, if that has an axis."""
        spacing, step = self.spacings[axis], period(store, axis)
        if isinstance(store.value, Op) and store.value.name == "select":
            for (factors, _), modulus in filter(None, map(_remainder, subexpressions(store.value.args[0]))):
                longer = math.lcm(step, modulus)
                if factors.keys() == {axis} and Spacing(spacing.axis, spacing.size * longer) in self.spacings:
                    step = longer
        coarser = self.spacings.index(Spacing(spacing.axis, spacing.size * step))
        return [_Lattice(coarser, step, self.lows[axis] + phase) for phase in range(step)]

    def cells(self, lattice: _Lattice, low: int, high: int) -> tuple[int, int]:
        start = self.lows[lattice.axis]
        return start - (lattice.first - low) // lattice.step, start + (high - lattice.first) // lattice.step

    def formula(self, value: Expr, lattices: Mapping[int, _Lattice], cells: Cells) -> Expr:
        def change(node: Expr) -> Expr:
            if isinstance(node, Read):
                return self.read(node, lattices)
            if isinstance(node, Coord) and (lattice := lattices.get(node.axis)):
                stretched = op("mul", const(lattice.step), Coord(lattice.axis))
                return plus(stretched, lattice.first - lattice.step * self.lows[lattice.axis])
            return _folded_remainder(node, cells)

        return rewrite(value, change)

    def read(self, read: Read, lattices: Mapping[int, _Lattice]) -> Read:
        def changed(axis: int, subscript: Subscript) -> Subscript:
            if isinstance(subscript, At) or not (lattice := lattices.get(followed(subscript, axis))):
                return subscript
            factor, offset, divisor = scale_of(subscript)
            first = const((factor * lattice.first + offset) // divisor - self.lows[axis])
            if axis == lattice.axis:
                return Near(first)
            return Strided(const(factor * lattice.step // divisor), first, const(1), lattice.axis)

        return replace(read, subscripts=tuple(map(changed, self.axes[read.field], read.subscripts)))


def period(store: Apply, axis: int) -> int:
    """After so many points along the axis, each subscript has moved on by a whole number of cells."""
    subscripts = (s for s in scaled_subscripts(store.value) if isinstance(s, Following) and s.along == axis)
    return math.lcm(*(integer(subscript.divisor) for subscript in subscripts))


def _linear(expr: Expr) -> Linear | None:
    match expr:
        case Const():
            return {}, integer(expr)
        case Coord(axis):
            return {axis: 1}, 0
        case Op("mul", (Const() as factor, inner)) | Op("mul", (inner, Const() as factor)):
            form, n = _linear(inner), integer(factor)
            return form and ({axis: n * own for axis, own in form[0].items()}, n * form[1])
        case Op("add" | "sub" as name, (left, right)) if (a := _linear(left)) and (b := _linear(right)):
            sign = 1 if name == "add" else -1
            factors = {axis: a[0].get(axis, 0) + sign * b[0].get(axis, 0) for axis in {*a[0], *b[0]}}
            return factors, a[1] + sign * b[1]
    return None


def _remainder(expr: Expr) -> tuple[Linear, int] | None:
    """The dividend and the modulus, if it is a remainder of coordinates."""
    match expr:
        case Op("mod" | "modulo", (dividend, Const() as modulus), Type.INT) if integer(modulus) > 0:
            return (form, integer(modulus)) if (form := _linear(dividend)) else None
    return None


def _folded_remainder(expr: Expr, cells: Cells) -> Expr:
    """A constant, if it is a remainder that is the same on all the cells."""
    if not (isinstance(expr, Op) and (parts := _remainder(expr))):
        return expr
    (factors, constant), modulus = parts
    if any(factor % modulus or axis not in cells for axis, factor in factors.items()):
        return expr
    ends = [sorted(factor * end for end in cells[axis]) for axis, factor in factors.items()]
    least, most = (constant + sum(pair[side] for pair in ends) for side in (0, 1))
    rest = constant % modulus
    if max(-least, most) > LARGEST_INT:
        return expr
    if expr.name == "modulo" or rest == 0 or least >= 0:
        return const(rest)
    return const(rest - modulus) if most <= 0 else expr
