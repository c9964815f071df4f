"""Boxes once the sizes are known: sets of grid cells, and the cells that a statement touches."""

import math
from collections.abc import Iterator, Mapping

from f2wse.ir.nodes import (
    At,
    Bind,
    Box,
    Const,
    Coord,
    Expr,
    Field,
    Near,
    Op,
    Range,
    Read,
    Region,
    Scaled,
    Subscript,
    Temp,
)
from f2wse.ir.operators import const, op
from f2wse.ir.walk import statements, subexpressions

Span = tuple[int, int]  # inclusive
Cells = Mapping[int, Span]  # by axis


def integer(expr: Expr) -> int:
    """The value of a size expression that has been folded."""
    assert isinstance(expr, Const), expr
    return int(expr.value)


def span_of(extent: Range) -> Span | None:
    """None for a plane at a run-time position."""
    if isinstance(extent.low, Const) and isinstance(extent.high, Const):
        return integer(extent.low), integer(extent.high)
    return None


def range_of(span: Span) -> Range:
    return Range(const(span[0]), const(span[1]))


def cells_of(box: Box) -> Cells | None:
    """None if the box has a plane at a run-time position."""
    spans = {axis: span_of(extent) for axis, extent in enumerate(box) if extent}
    known = {axis: span for axis, span in spans.items() if span}
    return known if len(known) == len(spans) else None


def box_of(cells: Cells, rank: int) -> Box:
    return tuple(range_of(cells[axis]) if axis in cells else None for axis in range(rank))


def bounds_of(field: Field) -> Cells:
    return {a: (integer(b.low), integer(b.high)) for a, b in zip(field.axes, field.bounds, strict=True)}


def volume(cells: Cells) -> int:
    return math.prod(max(0, high - low + 1) for low, high in cells.values())


def within(inner: Span, outer: Span) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def contains(outer: Cells, inner: Cells) -> bool:
    return all(axis in outer and within(span, outer[axis]) for axis, span in inner.items())


def hull(first: Cells, second: Cells) -> Cells:
    both = {**first, **second}
    for axis in first.keys() & second.keys():
        both[axis] = min(first[axis][0], second[axis][0]), max(first[axis][1], second[axis][1])
    return both


def moved(cells: Cells, axis: int, distance: int) -> Cells:
    return {**cells, axis: (cells[axis][0] + distance, cells[axis][1] + distance)}


def border(outer: Cells, inner: Cells) -> Iterator[Cells]:
    """Disjoint boxes that cover what `outer` has beyond `inner`."""
    rest = dict(outer)
    for axis, (low, high) in outer.items():
        if axis not in inner:
            continue
        first, last = inner[axis]
        below, above = (low, min(first - 1, high)), (max(last + 1, first, low), high)
        yield from (piece for span in (below, above) if volume(piece := {**rest, axis: span}))
        rest[axis] = max(low, first), min(high, last)


def split_constant(expr: Expr) -> tuple[Expr | None, int]:
    """An integer expression as `rest + constant`."""
    match expr:
        case Const():
            return None, integer(expr)
        case Op("add", (rest, Const() as step)) | Op("add", (Const() as step, rest)):
            base, constant = split_constant(rest)
            return base, constant + integer(step)
        case Op("sub", (rest, Const() as step)):
            base, constant = split_constant(rest)
            return base, constant - integer(step)
    return expr, 0


def plus(expr: Expr, distance: int) -> Expr:
    base, constant = split_constant(expr)
    constant += distance
    if base is None:
        return const(constant)
    return op("add" if constant >= 0 else "sub", base, const(abs(constant)))


def touched(subscript: Subscript, extent: Range | None) -> Range:
    """The positions that a subscript takes while the box runs over `extent`."""
    if isinstance(subscript, At):
        return Range(subscript.position, subscript.position)
    assert extent is not None
    if isinstance(subscript, Scaled):
        return Range(scaled_position(subscript, extent.low), scaled_position(subscript, extent.high))
    distance = integer(subscript.offset)
    return Range(plus(extent.low, distance), plus(extent.high, distance))


def scaled_position(subscript: Scaled, point: Expr) -> Expr:
    """The element that is read from a point. The IR's own quotient would round towards zero."""
    dividend = op("add", op("mul", subscript.factor, point), subscript.offset)
    if subscript.divisor == const(1):
        return dividend
    return op("div", op("sub", dividend, op("modulo", dividend, subscript.divisor)), subscript.divisor)


def scale_of(subscript: Near | Scaled) -> tuple[int, int, int]:
    """Its factor, offset and divisor, once the sizes are known."""
    if isinstance(subscript, Near):
        return 1, integer(subscript.offset), 1
    return integer(subscript.factor), integer(subscript.offset), integer(subscript.divisor)


def scaled(factor: int, offset: int, divisor: int = 1) -> Near | Scaled:
    """The one spelling of a subscript that moves with the point."""
    common = math.gcd(factor, divisor)
    if factor == divisor:
        return Near(const(offset // common))
    return Scaled(const(factor // common), const(offset // common), const(divisor // common))


def points_reading(subscript: Near | Scaled, span: Span) -> Span:
    """The points from which the subscript lands in the span."""
    factor, offset, divisor = scale_of(subscript)
    return -((offset - span[0] * divisor) // factor), ((span[1] + 1) * divisor - 1 - offset) // factor


def here(field: str, axes: tuple[int, ...], like: Expr | Field | Temp) -> Read:
    """A read of the field at the current point."""
    return Read(field, (Near(const(0)),) * len(axes), like.type)


def varies(expr: Expr) -> bool:
    """Whether this is a point expression rather than a scalar one."""
    return any(isinstance(node, Read | Coord) for node in subexpressions(expr))


def declarations(region: Region) -> dict[str, Field | Temp]:
    """What gives each field, temporary and view its type, axes and bounds."""
    found: dict[str, Field | Temp] = {field.name: field for field in region.fields}
    for statement in statements(region.body):
        if isinstance(statement, Temp):
            found[statement.name] = statement
        elif isinstance(statement, Bind):
            found.update((view.name, found[view.choices[0]]) for view in statement.views)
    return found


class Names:
    """Hands out names that the region does not use yet."""

    def __init__(self, region: Region) -> None:
        self.taken = set(declarations(region))
        self.taken.update(
            item.name for items in (region.sizes, region.scalars, region.tables) for item in items
        )
        self.original = frozenset(self.taken)
        self.counts: dict[str, int] = {}

    def fresh(self, stem: str) -> str:
        name = stem
        while name in self.taken:
            self.counts[stem] = self.counts.get(stem, 1) + 1
            name = f"{stem}_{self.counts[stem]}"
        self.taken.add(name)
        return name
