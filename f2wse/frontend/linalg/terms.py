"""Tells the matrix from the vector in a term, and finds the loop over several vectors, if there is one."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from f2wse.codes import Code
from f2wse.fortran.tree import Expr
from f2wse.frontend.linalg.sums import divided, factors, is_indirect, is_separable, is_shifted
from f2wse.frontend.linalg.updates import Update
from f2wse.loopir.matrices import Domain, Level, domain_expressions, levels
from f2wse.loopir.nodes import Declined, Index, Load, Storage, indices, loads


@dataclass(frozen=True, slots=True)
class Term:
    add: Update
    factor: Expr
    operand: Load
    batch: Level | None

    @property
    def domain(self) -> Domain:
        return tuple(clause for clause in self.add.domain if clause is not self.batch)


def free_levels(add: Update) -> list[Level]:
    """The loops that could as well be innermost or outermost."""
    steering = indices(*domain_expressions(add.domain))
    return [level for level in levels(add.domain) if level.is_invariant and level.index not in steering]


def terms_of(adds: Sequence[Update], arrays: Collection[Storage], batches: Collection[Index]) -> list[Term]:
    """Their operands are of one array. A tie goes to `arrays`, then to `batches`. Raises Declined."""
    for add in adds:
        if set(add.indices) - indices(add.target, add.value, *domain_expressions(add.domain)):
            raise Declined(Code.UNSUPPORTED, "a loop around this sum only repeats it", add.origin)

    def merit(term: Term) -> tuple[bool, ...]:
        operand, batch = term.operand, term.batch and term.batch.index
        return bool(batch), is_indirect(*operand.subscripts), operand.storage in arrays, batch in batches

    readings = [sorted(_readings(add), key=merit, reverse=True) for add in adds]
    best = max(
        (term for options in readings for term in options if _is_reused(term)), key=merit, default=None
    )
    chosen: list[Term] = []
    for add, options in zip(adds, readings, strict=True):
        alike = [
            t
            for t in options
            if best and (t.operand.storage, not t.batch) == (best.operand.storage, not best.batch)
        ]
        if not alike:
            raise Declined(Code.UNSUPPORTED, "this sum is not that of a matrix times a vector", add.origin)
        chosen.append(best if best in alike else alike[0])
    return chosen


def _readings(add: Update) -> Iterator[Term]:
    for operand in factors(add.value):
        factor = divided(add.value, operand)
        batches: list[Level | None] = [
            level
            for level in free_levels(add)
            if level.index in indices(operand) & indices(add.target) - indices(factor)
            and is_separable(operand, level.index)
            and is_separable(add.target, level.index)
        ]
        # Without a row this is one row of some larger product, and not worth a launch.
        for batch in batches or [None]:
            others = set(add.indices) - {batch.index if batch else None}
            if indices(add.target) & others and indices(operand) & others:
                yield Term(add, factor, operand, batch)


def _is_reused(term: Term) -> bool:
    """Whether many entries of a matrix meet each element of the operand, as they do not in a sum of rows."""
    own = indices(term.operand) - {term.batch.index if term.batch else None}
    if is_indirect(*term.operand.subscripts):
        return True
    if is_indirect(*term.add.target.subscripts):
        return levels(term.domain)[-1].index not in own
    matrix = {access for access in loads(term.factor) if access.type.base == "real" and indices(access)}
    # An array that is read in two places, or at a sum of counters, is a stencil's field.
    is_field = len({access.storage for access in matrix}) < len(matrix) or any(map(is_shifted, matrix))
    return own < indices(*matrix) and not is_field and not any(is_indirect(*a.subscripts) for a in matrix)
