"""Adds a linear stencil up on its way through the fabric, along the axes that have one cell on each PE."""

from collections.abc import Sequence
from dataclasses import replace

from f2wse.backend.arithmetic.reassociate import (
    MINUS_ONE,
    ONE,
    Term,
    assemble,
    cancels,
    grouped,
    is_centred,
    is_second_difference,
    nearly_cancels,
    opened,
    stencils,
)
from f2wse.backend.exchange.fetching import Fetcher
from f2wse.backend.exchange.neighbours import across
from f2wse.backend.exchange.transfers import generous, owners, travelling_sum
from f2wse.backend.exchange.wraps import on_grid, with_wraps
from f2wse.backend.lower.workspace import Workspace
from f2wse.backend.plan import Exchange
from f2wse.ir.nodes import Box, Expr, Near, Read, Type
from f2wse.ir.walk import names_in
from f2wse.passes.cells import (
    Cells,
    box_of,
    cells_of,
    hull,
    moved,
)

LONGEST_SUM = 15  # hops over which a sum may travel


class TravellingSums:
    def __init__(self, work: Workspace, fetcher: Fetcher) -> None:
        self.work = work
        self.fetcher = fetcher
        self.rings: set[Expr] = set()  # the weights of the brackets that have been opened in the run at hand

    def replacing(self, terms: list[Term], box: Box) -> list[Term]:
        """The terms, with each group of neighbours replaced by a read of their sum."""
        whole = cells_of(box)
        if whole is None:
            return terms
        result: list[Term] = []
        for run in stencils(terms, self.may_join_sum):
            inner, self.rings = opened(run), set()
            # Added last, the point's own value often cancels the rest even if the weights are rounded.
            is_exact = cancels(inner) or (run[-1].is_centre and nearly_cancels(inner))
            if len(run) > 1 and any(map(self.comes_far, inner)) and is_centred(inner) and not is_exact:
                run, self.rings = (
                    inner,
                    {term.weight for term in run if not isinstance(term.atom, Read)} - {ONE},
                )
            for group in stencils(run, self.may_join_sum, brackets=False):
                result += self.with_sum(group, whole)
        return result

    def with_sum(self, group: list[Term], whole: Cells) -> list[Term]:
        field, group = group[0].field, self.with_copies(group, whole)
        remote = [term for term in group if self.travels(term)]
        is_pair = len(group) == 2 and len(remote) == 1 and group[0].weight != group[1].weight
        if not remote or is_pair:  # for that, a shifted copy is quicker
            return group
        # The point's own value is far larger than the rest, or cancels all of it, and so is added last.
        # In a second difference it cancels exactly in any order.
        weights = {term.weight for term in group if not term.is_centre or term.field != field}
        centres = (
            [] if is_second_difference(group) else [t for t in group if t.is_centre and t.field == field]
        )
        last = [term for term in centres if term.weight not in weights]
        inner = tuple(term for term in group if term not in last)
        if len(inner) < 2:
            return group
        assert field
        return [Term(ONE, self.sum_of(field, inner, whole)), *last]

    def with_copies(self, group: list[Term], whole: Cells) -> list[Term]:
        """A sum of the next PEs takes those that other formulas need too from their copies."""
        reads = [term.atom for term in group if isinstance(term.atom, Read) and self.travels(term)]
        offsets = [across(read, self.work.arrays[read.field].axes, self.work.placement) for read in reads]
        if len(group) < 3 or any(len(each) > 1 or abs(each[0][1]) > 1 for each in offsets):
            return group
        box = box_of(whole, self.work.rank)
        copies: dict[Expr, Expr] = {
            read: self.fetcher.localised(read, box)
            for read, own in zip(reads, offsets, strict=True)
            if self.fetcher.is_shared(read, offsets.count(own))
        }
        return [replace(term, atom=copies.get(term.atom, term.atom)) for term in group]

    def comes_far(self, term: Term) -> bool:
        """Whether it has to pass another PE, which only a travelling sum does cheaply."""
        assert isinstance(term.atom, Read)
        return any(abs(d) > 1 and self.is_streamed(axis) for axis, d in self.work.offsets(term.atom).items())

    def travels(self, term: Term) -> bool:
        offsets = self.work.offsets(term.atom) if isinstance(term.atom, Read) else {}
        return any(offset and self.is_streamed(axis) for axis, offset in offsets.items())

    def is_streamed(self, axis: int) -> bool:
        along = self.work.placement.axes[axis]
        return not along.is_local and along.tile == 1

    def may_join_sum(self, term: Term) -> bool:
        if not isinstance(term.atom, Read) or not all(isinstance(s, Near) for s in term.atom.subscripts):
            return False
        offsets = self.work.offsets(term.atom).items()
        # Destinations cannot take turns on a ring, so a sum that wraps reaches only the next PEs.
        periodic = self.work.periodic.get(term.atom.field, ())
        streamed = ((axis, offset) for axis, offset in offsets if self.is_streamed(axis))
        return all(abs(offset) <= (1 if axis in periodic else LONGEST_SUM) for axis, offset in streamed)

    def sum_of(self, field: str, terms: tuple[Term, ...], whole: Cells) -> Read:
        cells = {axis: whole[axis] for axis in self.work.arrays[field].axes}
        axes = [
            axis for axis in reversed(self.work.placement.ordered(tuple(cells))) if self.is_streamed(axis)
        ]
        return self.work.derived(
            terms,
            names_in(assemble(terms)),
            cells,
            lambda: self.summed(field, self.with_products(field, terms, cells), cells, axes)[0],
        )

    def with_products(self, field: str, terms: Sequence[Term], cells: Cells) -> list[Term]:
        """Multiplies the field once by a lone neighbour's weight, if that must be rounded or is shared.

        Any other weight is applied by the operation that passes the sum on, or that receives it.
        """

        def reads(term: Term) -> Read:
            assert isinstance(term.atom, Read)
            return term.atom

        def owner(term: Term) -> tuple[int, ...]:
            return tuple(d for axis, d in self.work.offsets(reads(term)).items() if self.is_streamed(axis))

        lone = [group[0] for group in grouped(terms, owner).values() if len(group) == 1]
        weights = {term.weight for term in lone if self.travels(term)} - {ONE}
        result: list[Term] = []
        for weight, group in grouped(terms, lambda term: term.weight).items():
            local = [term for term in group if term.field == field and not self.travels(term)]
            is_shared = len(local) > 1 and weight not in self.rings and weight != MINUS_ONE
            if weight in weights and (is_shared or not all(term.fuses for term in group)):
                result += [term for term in group if term.field != field]
                group = [term for term in group if term.field == field]
                needed: Cells = {}
                for term in group:
                    offsets = self.work.offsets(reads(term))
                    needed = hull(needed, {a: moved(cells, a, offsets[a])[a] for a in cells})
                needed = on_grid(needed, self.work.placement)
                value = assemble([Term(weight, self.work.at_point(field))])
                product = self.work.stored(
                    value, box_of(needed, self.work.rank), self.work.arrays[field].axes, f"scaled_{field}"
                )
                group = [Term(ONE, replace(reads(term), field=product.field)) for term in group]
            result += group
        return result

    def closed(self, terms: Sequence[Term]) -> list[Term]:
        """With what is left on this PE of each opened bracket inside one again."""
        result = []
        for weight, group in grouped(
            terms, lambda term: term.weight if term.weight in self.rings else None
        ).items():
            bracket = assemble([Term(ONE, term.atom) for term in group])
            result += [Term(weight, bracket, all(term.fuses for term in group))] if weight else group
        return result

    def summed(self, field: str, terms: Sequence[Term], cells: Cells, axes: list[int]) -> tuple[Read, bool]:
        """The sum as a local read, and whether its array is a new one that nothing else uses."""
        own_axes = self.work.arrays[field].axes
        if not axes:
            box = box_of(cells, self.work.rank)
            value = self.fetcher.localised(assemble(self.closed(terms)), box)
            if isinstance(value, Read):
                return value, False
            return self.work.stored(value, box, own_axes, f"sum_{field}"), True
        axis, *inner = axes
        rows: dict[int, tuple[Term, ...]] = {}
        for term in terms:
            assert isinstance(term.atom, Read)
            distance = self.work.offsets(term.atom)[axis]
            rows[distance] = (*rows.get(distance, ()), replace(term, atom=self.work.centred(term.atom, axis)))
        if set(rows) == {0}:
            return self.summed(field, terms, cells, inner)
        weights = {
            distance: row[0].weight
            for distance, row in rows.items()
            if distance and len(row) == 1 and row[0].fuses and row[0].weight != ONE
        }
        rows |= {distance: (replace(rows[distance][0], weight=ONE),) for distance in weights}
        needed: dict[tuple[Term, ...], Cells] = {}
        for distance, row in rows.items():
            needed[row] = on_grid(
                hull(needed.get(row, {}), moved(cells, axis, distance)), self.work.placement
            )
        sums = {row: self.summed(field, row, where, inner) for row, where in needed.items()}
        in_place = 0 in rows and sums[rows[0]][1] and list(rows.values()).count(rows[0]) == 1
        total = sums[rows[0]][0] if in_place else self.work.temporary(f"sum_{field}", Type.REAL, own_axes)
        parts = {distance: self.work.window(sums[row][0], cells) for distance, row in rows.items()}
        destinations = owners(cells, self.work.placement)
        messages = travelling_sum(self.work.window(total, cells), parts, weights, axis, destinations)
        exchange = Exchange(tuple(generous(message, self.work.placement) for message in messages), (field,))
        self.work.scopes.steps.append(with_wraps(exchange, self.work.placement))
        return total, True
