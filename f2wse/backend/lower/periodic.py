"""Joins the statements that treat the edges of a periodic grid to the one that treats its inside.

`cshift`, a subscript with `mod`, and edges that are written out by hand all reach the backend as several
statements, whose formulas differ only in reading the far side of the grid. Joined, they are one formula
whose reads leave the grid, and such a read **wraps**: it comes back in at the other end.
"""

from collections.abc import Mapping
from dataclasses import replace

from f2wse.backend.spacing.separation import joins_grids
from f2wse.ir.nodes import Apply, Block, Box, Expr, Near, Read, Region, Statement, Temp
from f2wse.ir.operators import const
from f2wse.ir.walk import map_blocks, names_in, reads, rewrite, statements, subexpressions, writes
from f2wse.passes.cells import Cells, declarations, integer, range_of, span_of
from f2wse.passes.forward_substitution import substitute_temporaries

FARTHEST = 8  # cells by which a read may leave the grid
LONGEST_SEARCH = 64  # statements between two that are joined


def join_periodic_edges(region: Region, rings: Cells) -> Region:
    """`rings` has the grid's span along each axis that may wrap. No read leaves the grid before this."""
    joiner = _Joiner(region, rings)
    if not any(isinstance(s, Apply) and joiner.nearest(s) != s.value for s in statements(region.body)):
        return region
    # No read of a statement that joins grids may wrap, so those take no part.
    joining = [statement for statement in statements(region.body) if joins_grids(statement)]
    kept = reads(joining) | writes(joining)
    # A diagonal neighbour is a shift of a shift, whose parts are alike only once the inner one is inlined.
    while (body := joiner.block(region.body)) != region.body:
        region = substitute_temporaries(replace(region, body=body), kept)
    return region


class _Joiner:
    def __init__(self, region: Region, rings: Cells) -> None:
        self.axes: Mapping[str, tuple[int, ...]] = {n: item.axes for n, item in declarations(region).items()}
        self.lengths = {axis: high - low + 1 for axis, (low, high) in rings.items()}

    def block(self, body: Block) -> Block:
        result: list[Statement] = []
        for statement in body:
            statement = map_blocks(statement, self.block)
            if not (isinstance(statement, Apply) and self.join(result, statement)):
                result.append(statement)
        return tuple(result)

    def join(self, before: list[Statement], later: Apply) -> bool:
        """Widens an earlier statement to do the work of this one too, if there is one that can."""
        if not self.is_pointwise(later) or joins_grids(later):
            return False
        for index in reversed(range(max(0, len(before) - LONGEST_SEARCH), len(before))):
            earlier = before[index]
            if isinstance(earlier, Temp) and earlier.name not in {later.field, *names_in(later.value)}:
                continue
            if not isinstance(earlier, Apply):
                return False
            if earlier.field != later.field:
                if later.field in reads([earlier]) or earlier.field in names_in(later.value):
                    return False
            elif not (self.is_pointwise(earlier) and _are_apart(earlier.box, later.box)):
                return False
            elif (box := self.union(earlier.box, later.box)) and self.nearest(earlier) == self.nearest(later):
                before[index] = replace(earlier, box=box, value=self.nearest(earlier))
                return True
        return False

    def is_pointwise(self, statement: Apply) -> bool:
        """Whether it reads its own target only at the point that it writes."""
        own = (
            n for n in subexpressions(statement.value) if isinstance(n, Read) and n.field == statement.field
        )
        return all(subscript == Near(const(0)) for read in own for subscript in read.subscripts)

    def union(self, first: Box, second: Box) -> Box | None:
        """Of two boxes that lie end to end along a ring."""
        match [axis for axis, (a, b) in enumerate(zip(first, second, strict=True)) if a != b]:
            case [axis] if axis in self.lengths and (a := first[axis]) and (b := second[axis]):
                spans = sorted(filter(None, (span_of(a), span_of(b))))
                if len(spans) == 2 and spans[0][1] + 1 == spans[1][0]:
                    return (*first[:axis], range_of((spans[0][0], spans[1][1])), *first[axis + 1 :])
        return None

    def nearest(self, statement: Apply) -> Expr:
        """The formula, with each read going the short way round."""
        fixed = {axis for axis, extent in enumerate(statement.box) if extent and span_of(extent)}

        def shortened(axis: int, offset: int) -> int:
            if axis not in fixed or axis not in self.lengths:
                return offset
            half = self.lengths[axis] // 2
            short = (offset + half) % self.lengths[axis] - half
            return short if abs(short) <= FARTHEST else offset

        def change(node: Expr) -> Expr:
            if not isinstance(node, Read):
                return node
            subscripts = (
                Near(const(shortened(axis, integer(s.offset)))) if isinstance(s, Near) else s
                for axis, s in zip(self.axes[node.field], node.subscripts, strict=True)
            )
            return replace(node, subscripts=tuple(subscripts))

        return rewrite(statement.value, change)


def _are_apart(first: Box, second: Box) -> bool:
    spans = ((span_of(a), span_of(b)) for a, b in zip(first, second, strict=True) if a and b)
    return any(a and b and (a[1] < b[0] or b[1] < a[0]) for a, b in spans)
