"""A group of updates as chosen entries of a dense product."""

from dataclasses import dataclass, replace

from f2wse.codes import Code
from f2wse.fortran.operations import convert
from f2wse.fortran.tree import Expr
from f2wse.frontend.assumptions import Assumptions
from f2wse.frontend.linalg.cells import Cells, Result, same_range
from f2wse.frontend.linalg.groups import Group, shared_indices
from f2wse.frontend.linalg.sums import divided, factors, is_indirect, is_separable, renamed
from f2wse.frontend.linalg.terms import free_levels
from f2wse.frontend.linalg.updates import Update
from f2wse.loopir.matrices import Domain, Level, domain_expressions, levels
from f2wse.loopir.nodes import Declined, Load, Origin, indices, substitute


@dataclass(frozen=True, slots=True)
class Sample:
    """As the IR's, in loop IR."""

    domain: Domain
    inner: Level
    total: Load
    left: Load
    right: Load
    results: tuple[Result, ...]
    origin: Origin


def sample_of(group: Group, assumptions: Assumptions) -> Sample | None:
    """None if the terms are not those of dot products at scattered places. Raises Declined."""
    add = group.adds[0]
    for inner in free_levels(add) if len(group.adds) == 1 else ():
        sides = [access for access in factors(add.value) if inner.index in indices(access)]
        if len(sides) != 2 or inner.index in indices(add.target):
            continue
        left, right = sides
        scale = divided(divided(add.value, left), right)
        domain = tuple(clause for clause in add.domain if clause is not inner)
        is_full = all(isinstance(clause, Level) and clause.is_invariant for clause in domain)
        is_scattered = not is_full or is_indirect(*left.subscripts, *right.subscripts)
        vary = all(indices(side) - {inner.index} and is_separable(side, inner.index) for side in sides)
        if is_scattered and vary and inner.index not in indices(scale) and _is_one_each(add, domain):
            cells = Cells(group, [level.index for level in levels(domain)], add.target, assumptions)
            cells.require_unchanged(
                [left, right, scale, *add.target.subscripts, *domain_expressions(domain)], add.origin
            )
            for update in group.before:
                _store(update, domain, cells, assumptions)
            # The total takes a side's place, so that a divisor still divides.
            cells.add(substitute(divided(add.value, right), left, convert(cells.total, left.type)))
            for update in group.after:
                _store(update, domain, cells, assumptions)
            results = cells.results(set(), None)
            return (
                Sample(domain, inner.upwards, cells.total, left, right, results, add.origin)
                if results
                else None
            )
    return None


def _is_one_each(add: Update, domain: Domain) -> bool:
    """Whether each point may well have an element of its own: `c(k)` does, for k within row i."""
    loops = levels(domain)
    steering = indices(
        *(e for level in loops if level.index in indices(add.target) for e in level.expressions)
    )
    return all(level.index in indices(add.target) | steering for level in loops)


def _store(update: Update, domain: Domain, cells: Cells, assumptions: Assumptions) -> None:
    """Its loops and conditions are those of the cells, or copies of them, and more conditions may follow."""
    problem = Declined(
        Code.UNSUPPORTED, "this statement covers other elements than the product", update.origin
    )
    own, conditions = update.domain[: len(domain)], update.domain[len(domain) :]
    shared = shared_indices(update, cells.group.adds[0])
    if (
        update.kind != "set"
        or len(own) < len(domain)
        or levels(conditions)
        or set(shared) - set(cells.counters)
    ):
        raise problem
    for clause, model in zip(own, domain, strict=True):
        if isinstance(clause, Level) and isinstance(model, Level):
            if cells.names.setdefault(clause.index, model.index) != model.index:
                raise problem
            first, last, *until = (renamed(expr, cells.names) for expr in clause.expressions)
            if not same_range(
                replace(clause, first=first, last=last, until=next(iter(until), None)),
                model,
                assumptions,
                update.origin,
            ):
                raise problem
        elif isinstance(clause, Level) or renamed(clause, cells.names) != model:
            raise problem
    tests: list[Expr] = [clause for clause in conditions if not isinstance(clause, Level)]
    cells.store(update, tests)
