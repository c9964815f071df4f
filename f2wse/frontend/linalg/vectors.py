"""Writes the loops around a product in a time loop: one that fills its operand, and one for the product."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from f2wse.fortran.operations import apply, constant, integer
from f2wse.fortran.tree import Expr, Type
from f2wse.frontend.linalg.entries import POSITION, direct_span, no_product
from f2wse.frontend.linalg.sums import renamed
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import affine, minus
from f2wse.loopir.matrices import Domain, Entries, Level, Matrix, Prepared
from f2wse.loopir.nodes import Block, Bound, Index, Load, Loop, Origin, Storage, Store, load, new_index

Span = tuple[Expr, Expr]
Uses = dict[tuple[Storage, int], list[Expr]]  # for each dimension, the last subscripts of its plain loops


def uses_of(block: Block, around: Domain = ()) -> Iterator[tuple[tuple[Storage, int], Expr]]:
    for statement in block:
        for access in loopir.accesses(*loopir.expressions(statement)):
            for dim, subscript in enumerate(access.subscripts):
                if span := direct_span(subscript, around):
                    yield (access.storage, dim), span[1]
        inner = around
        if isinstance(statement, Loop) and (step := constant(statement.step)):
            inner = (*around, Level(statement.index, statement.first, statement.last, step))
        for body in loopir.blocks(statement):
            yield from uses_of(body, inner)


def _extreme(name: str, ends: Sequence[Expr]) -> Expr:
    """Of those that differ by a constant, only one is kept."""
    forms = sorted(map(affine, ends), key=lambda form: form.constant, reverse=name == "min")
    kept = {frozenset(form.terms.items()): form.expr for form in forms}
    return reduce(lambda a, b: apply(name, a, b), kept.values())


def hull(spans: Sequence[Span]) -> Span:
    return _extreme("min", [low for low, _ in spans]), _extreme("max", [high for _, high in spans])


@dataclass(frozen=True, slots=True)
class Vectors:
    origin: Origin
    loops: tuple[Index, ...]  # around the product
    uses: Uses

    def span(self, formula: Expr, places: Sequence[tuple[Expr, Domain]]) -> Span:
        """The positions that the places can have, given that the formula is evaluated at each."""
        direct = [direct_span(place, domain) for place, domain in places]
        if None not in direct:
            return hull(list(filter(None, direct)))
        spans = [
            self._extent(access.storage, dim, minus(subscript, POSITION))
            for access in loopir.loads(formula)
            for dim, subscript in enumerate(access.subscripts)
            if POSITION in affine(subscript).terms
        ]
        if not spans:
            raise no_product()
        return _extreme("max", [low for low, _ in spans]), _extreme("min", [high for _, high in spans])

    def _extent(self, array: Storage, dim: int, shift: Expr) -> Span:
        """An array of a fixed or assumed size is often far longer than the part that the loops use."""
        low, high = array.bounds[dim]
        used = self.uses.get((array, dim), [])
        is_open = isinstance(high, Bound) and high.is_unknown
        if used and (is_open or (constant(high) is not None and all(constant(x) is None for x in used))):
            high = _extreme("max", used)
        elif is_open or not loopir.is_invariant(low) or not loopir.is_invariant(high):
            raise no_product()
        return minus(low, shift), minus(high, shift)

    def new(self, name: str, kind: Type, span: Span) -> Storage:
        return Storage(name, kind, (span,), loops=self.loops)

    def loop(self, span: Span, body: Callable[[Index], Block]) -> Loop:
        index = new_index("i", (self.origin.key, "vector"))
        return Loop(self.origin, index, None, *span, integer(1), body(index))

    def fill(self, target: Expr, formula: Expr, span: Span) -> Loop:
        """Both are formulas of `POSITION`."""

        def body(index: Index) -> Block:
            place, value = (renamed(expr, {POSITION: index}) for expr in (target, formula))
            assert isinstance(place, Load)
            return (Store(self.origin, place, value),)

        return self.loop(span, body)

    def filled(self, name: str, formula: Expr, span: Span) -> tuple[Storage, Loop]:
        vector = self.new(name, formula.type, span)
        return vector, self.fill(load(vector, POSITION), formula, span)

    def product(self, matrix: Matrix, operand: Storage, rows: Span) -> tuple[Storage, Loop]:
        return self.filled("product", apply("mul", matrix, load(operand, POSITION)), rows)

    def prepared(self, name: str, entries: Sequence[Entries], rows: Span) -> tuple[Storage, Loop]:
        return self.filled(name, Prepared(entries[0].value.type, tuple(entries)), rows)

    def later_levels(self, matrix: Matrix, work: Storage, total: Storage, solved: Loop) -> loopir.Repeat:
        """`solved` works out every element of `work` from `total`. Each level makes more of them right."""
        assert matrix.solve
        index = new_index("levels", (self.origin.key, "levels"))
        inner, (rows,) = replace(self, loops=(*self.loops, index)), total.bounds
        part, product = inner.product(replace(matrix, resumes=True), work, rows)
        both = apply("add", load(total, POSITION), load(part, POSITION))
        body = solved, product, self.fill(load(total, POSITION), both, rows)
        return loopir.Repeat(self.origin, index, matrix.solve, body)
