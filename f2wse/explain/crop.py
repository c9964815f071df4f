"""Cuts the middle out of a grid, so that a few PEs with the same tiles can stand for a whole wafer."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from f2wse.ir import nodes as ir
from f2wse.ir.operators import const
from f2wse.ir.walk import map_blocks, map_expressions, rewrite
from f2wse.passes.cells import declarations, integer


@dataclass(frozen=True, slots=True)
class Cut:
    """Takes out `count` cells from `start` on."""

    start: int
    count: int

    def position(self, expr: ir.Expr) -> ir.Expr:
        if not isinstance(expr, ir.Const):  # a point source may be anywhere
            return const(self.start)
        at = integer(expr)
        return const(at if at < self.start else max(self.start, at - self.count))

    def span(self, extent: ir.Range) -> ir.Range:
        return ir.Range(self.position(extent.low), self.position(extent.high))

    def subscript(self, subscript: ir.Subscript) -> ir.Subscript:
        if isinstance(subscript, ir.At):
            return ir.At(self.position(subscript.position))
        offset = integer(subscript.offset)
        if abs(offset) <= self.count + 4:  # a neighbour, and not the other side of the grid
            return subscript
        return ir.Near(const(offset - self.count if offset > 0 else offset + self.count))


def cropped(region: ir.Region, cuts: Mapping[int, Cut]) -> ir.Region:
    """Of a specialised region. Its results mean nothing; only its work on each PE is the same."""
    declared = declarations(region)

    def read(expr: ir.Expr) -> ir.Expr:
        if not isinstance(expr, ir.Read):
            return expr
        pairs = zip(declared[expr.field].axes, expr.subscripts, strict=True)
        return replace(expr, subscripts=tuple(cuts[a].subscript(s) if a in cuts else s for a, s in pairs))

    def statement(old: ir.Statement) -> ir.Statement:
        new = map_blocks(map_expressions(old, lambda expr: rewrite(expr, read)), block)
        if not isinstance(new, ir.Apply | ir.Reduce):
            return new
        return replace(
            new, box=tuple(cuts[a].span(e) if e and a in cuts else e for a, e in enumerate(new.box))
        )

    def block(body: ir.Block) -> ir.Block:
        return tuple(statement(old) for old in body if not isinstance(old, ir.Check))

    def field(old: ir.Field) -> ir.Field:
        pairs = zip(old.axes, old.bounds, strict=True)
        return replace(
            old, bounds=tuple(cuts[a].span(extent) if a in cuts else extent for a, extent in pairs)
        )

    return replace(region, fields=tuple(map(field, region.fields)), body=block(region.body))
