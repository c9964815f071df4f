"""Adds a linear stencil up as it arrives and, with one cell on each PE, on its way through the fabric."""

from collections.abc import Sequence
from dataclasses import replace

from f2wse.backend.fetching import Fetcher
from f2wse.backend.linear import ONE, Term, assemble, grouped, separate_sums
from f2wse.backend.transfers import added_shifts, shift, travelling_sum
from f2wse.backend.workspace import Workspace
from f2wse.ir.nodes import At, Box, Read, Type
from f2wse.ir.walk import names_in
from f2wse.passes.cells import (
    Cells,
    box_of,
    cells_of,
    hull,
    moved,
)

LONGEST_SUM = 15  # hops over which a lane can add terms


class TravellingSums:
    def __init__(self, work: Workspace, fetcher: Fetcher) -> None:
        self.work = work
        self.fetcher = fetcher

    def replacing(self, terms: list[Term], box: Box) -> list[Term]:
        """The terms, with each group of neighbours replaced by a read of their sum."""
        whole = cells_of(box)
        if whole is None:
            return terms
        for group in separate_sums(filter(self.may_join_sum, terms)):
            field = group[0].field
            remote = [term for term in group if self.travels(term)]
            is_difference = len(group) == 2 and len(remote) == 1 and group[0].multiple != group[1].multiple
            if not remote or is_difference or field is None:  # for that, a shifted copy is quicker
                continue
            if all(term.scale == remote[0].scale for term in remote):
                group = [term for term in group if term.scale == remote[0].scale]
                scale, sign = remote[0].scale, 1 if any(term.multiple > 0 for term in remote) else -1
                inner = tuple(Term(ONE, term.multiple * sign, term.atom) for term in group)
            else:
                # The field's own value, unscaled, is usually far larger than the rest: it is added last.
                group = [term for term in group if term.scale != ONE or self.travels(term)]
                scale, sign, inner = ONE, 1, tuple(group)
            if len(group) > 1:
                total = Term(scale, sign, self.sum_of(field, inner, whole))
                terms = [total if term is group[0] else term for term in terms if term not in group[1:]]
        return terms

    def travels(self, term: Term) -> bool:
        offsets = self.work.offsets(term.atom) if isinstance(term.atom, Read) else {}
        return any(offset and self.is_streamed(axis) for axis, offset in offsets.items())

    def is_streamed(self, axis: int) -> bool:
        along = self.work.placement.axes[axis]
        return not along.is_local and (along.tile == 1 or along.role == "x")

    def may_join_sum(self, term: Term) -> bool:
        if not isinstance(term.atom, Read) or any(isinstance(s, At) for s in term.atom.subscripts):
            return False
        offsets = self.work.offsets(term.atom).items()
        return all(abs(offset) <= LONGEST_SUM for axis, offset in offsets if self.is_streamed(axis))

    def sum_of(self, field: str, terms: tuple[Term, ...], whole: Cells) -> Read:
        cells = {axis: whole[axis] for axis in self.work.arrays[field].axes}
        axes = [
            axis for axis in reversed(self.work.placement.ordered(tuple(cells))) if self.is_streamed(axis)
        ]
        return self.work.derived(
            frozenset(terms),
            names_in(assemble(terms)),
            cells,
            lambda: self.summed(field, self.with_products(field, terms, cells), cells, axes)[0],
        )

    def with_products(self, field: str, terms: Sequence[Term], cells: Cells) -> list[Term]:
        """Multiplies the field once by each weight that a lone neighbour has, for all the terms with it."""

        def reads(term: Term) -> Read:
            assert isinstance(term.atom, Read)
            return term.atom

        def owner(term: Term) -> tuple[int, ...]:
            return tuple(d for axis, d in self.work.offsets(reads(term)).items() if self.is_streamed(axis))

        lone = [group[0] for group in grouped(terms, owner).values() if len(group) == 1]
        weights = {(term.scale, term.multiple) for term in lone if self.travels(term)} - {(ONE, 1)}
        result: list[Term] = []
        for (scale, multiple), group in grouped(terms, lambda term: (term.scale, term.multiple)).items():
            if (scale, multiple) in weights:
                needed: Cells = {}
                for term in group:
                    offsets = self.work.offsets(reads(term))
                    needed = hull(needed, {a: moved(cells, a, offsets[a])[a] for a in cells})
                value = assemble([Term(scale, multiple, self.work.at_point(field))])
                product = self.work.stored(
                    value, box_of(needed, self.work.rank), self.work.arrays[field].axes, f"scaled_{field}"
                )
                group = [Term(ONE, 1, replace(reads(term), field=product.field)) for term in group]
            result += group
        return result

    def summed(self, field: str, terms: Sequence[Term], cells: Cells, axes: list[int]) -> tuple[Read, bool]:
        """The sum as a local read, and whether its array is a new one that nothing else uses."""
        own_axes = self.work.arrays[field].axes
        if not axes:
            box = box_of(cells, self.work.rank)
            value = self.fetcher.localised(assemble(terms), box)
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
        needed: dict[tuple[Term, ...], Cells] = {}
        for distance, row in rows.items():
            needed[row] = hull(needed.get(row, {}), moved(cells, axis, distance))
        sums = {row: self.summed(field, row, where, inner) for row, where in needed.items()}
        in_place = 0 in rows and sums[rows[0]][1] and list(rows.values()).count(rows[0]) == 1
        total = sums[rows[0]][0] if in_place else self.work.temporary(f"sum_{field}", Type.REAL, own_axes)
        places = {distance: self.work.place(sums[row][0]) for distance, row in rows.items()}
        steps, where = self.work.scopes.steps, (cells, self.work.placement, field)
        if self.work.placement.axes[axis].tile == 1:
            steps.append(travelling_sum(total.field, places, axis, *where))
            return total, True
        nearest = min(places, key=abs)
        first = places.pop(nearest)
        if not in_place:
            steps += shift(total.field, first, axis, nearest, *where)
        steps += added_shifts(total.field, places, axis, *where)
        return total, True
