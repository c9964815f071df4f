"""The sums of a nest as entries of matrices, each with the formula of the vector that it multiplies.

What the host can work out before the loop starts is *known*. A term is a known factor times an *operand*,
which depends on the entry's column alone:

    w(k) * (rank(from(k)) / links(from(k)))     ->    factor w(k), column from(k), operand rank(c) / links(c)
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from f2wse.codes import Code
from f2wse.fortran.operations import apply, both, convert, integer, make
from f2wse.fortran.tree import Expr, Literal, Operation
from f2wse.frontend.linalg.sums import in_order, is_indirect
from f2wse.frontend.linalg.updates import Update
from f2wse.ir.operators import LARGEST_REAL, SMALLEST_REAL
from f2wse.loopir.affine import affine
from f2wse.loopir.matrices import Domain, Entries, domain_expressions, levels
from f2wse.loopir.nodes import Declined, Index, Load, indices, load, loads, new_index

POSITION = new_index("position")  # stands for the row or column, in a formula of one element of a vector

Checks = tuple[tuple[Expr, str], ...]


@dataclass(frozen=True, slots=True)
class Split:
    """One term. `operand` is a formula of `POSITION`, unless the whole row of the source shares it."""

    entries: Entries
    operand: Expr


def no_product(update: Update | None = None) -> Declined:
    return Declined(
        Code.UNSUPPORTED, "this is no product with a fixed matrix", update.origin if update else None
    )


def is_known(counters: Collection[Index], *exprs: Expr) -> bool:
    return all(access.storage.invariant for access in loads(*exprs)) and indices(*exprs) <= set(counters)


def is_matrix(entries: Entries) -> bool:
    """Whether index arrays place the entries, or the factor is a dense matrix. A stencil is neither."""
    assert entries.column
    if is_indirect(entries.row, entries.column, *domain_expressions(entries.domain)):
        return True
    row, column = indices(entries.row), indices(entries.column)
    return bool(row and column and not row & column) and any(
        row | column <= indices(access) for access in loads(entries.value)
    )


def is_finite(value: Expr) -> Expr:
    return apply("le", apply("abs", value), Literal(LARGEST_REAL, value.type))


def at_position(expr: Expr, place: Expr, counters: Collection[Index]) -> Expr | None:
    """The expression as a formula of `POSITION`, if the counters enter it only through `place`."""
    own = set(counters)
    if not indices(expr) & own:
        return expr
    if isinstance(expr, Operation):
        args = [at_position(arg, place, own) for arg in expr.args]
        return None if None in args else make(expr.name, tuple(filter(None, args)), expr.type)
    if not isinstance(expr, Load) or sum(bool(indices(s) & own) for s in expr.subscripts) > 1:
        return None
    subscripts = []
    for subscript in expr.subscripts:
        if indices(subscript) & own:
            gap = affine(subscript) - affine(place)
            if not is_known((), gap.expr):
                return None
            subscript = in_order((gap + affine(POSITION)).expr)
        subscripts.append(subscript)
    return load(expr.storage, *subscripts)


def varying_places(expr: Expr, counters: Collection[Index]) -> Iterator[Expr]:
    """The subscripts that these counters move, in the arrays that are not known."""
    for access in (access for access in loads(expr) if not access.storage.invariant):
        yield from (subscript for subscript in access.subscripts if indices(subscript) & set(counters))


def split(add: Update, row: Expr, shared: tuple[Index, Expr] | None = None) -> Split:
    """`shared` has the counter and the column, if all terms of one iteration have one operand."""
    domain, own = add.domain, add.indices
    column = shared[1] if shared else next(varying_places(add.value, own), row)
    if not is_known(own, row, column, *domain_expressions(domain)):
        raise no_product(add)

    def parts(term: Expr) -> tuple[Expr | None, Expr, Checks]:
        """The factor, if there is one, and the operand."""
        if is_known(own, term):
            return term, convert(integer(1), term.type), ()
        if shared and not indices(term) & set(own) - {shared[0]}:
            return None, term, ()
        if not shared and (operand := at_position(term, column, own)):
            return None, operand, ()
        match term:
            case Operation("neg", (inner,)):
                factor, operand, checks = parts(inner)
                return factor and apply("neg", factor), operand, checks
            case Operation("mul", (a, b)) if is_known(own, a) or is_known(own, b):
                known, other = (a, b) if is_known(own, a) else (b, a)
                factor, operand, checks = parts(other)
                if factor is None:
                    return known, operand, checks
                return apply("mul", known, factor), operand, (*checks, _stays_in_range(known, factor))
        raise no_product(add)

    factor, operand, checks = parts(add.value)
    return Split(Entries(domain, row, column, factor or convert(integer(1), operand.type), checks), operand)


def _stays_in_range(a: Expr, b: Expr) -> tuple[Expr, str]:
    """The source multiplies the operand by one and then the other, which their product must be good for."""
    product, zero = apply("mul", a, b), Literal(0.0, a.type)
    is_normal = both(is_finite(product), apply("ge", apply("abs", product), Literal(SMALLEST_REAL, a.type)))
    holds = apply("or", is_normal, apply("or", apply("eq", a, zero), apply("eq", b, zero)))
    return holds, "a product of the matrix's entries and their factors is out of range"


def direct_span(place: Expr, domain: Domain) -> tuple[Expr, Expr] | None:
    """What the place runs over, if it is the counter of a loop with fixed ends, plus something fixed."""
    form = affine(place)
    for level in (level.upwards for level in levels(domain)):
        rest = form.without(level.index)
        is_plain = form.terms.get(level.index) == 1 and level.is_invariant and level.step == 1
        if is_plain and is_known((), rest.expr):
            return (affine(level.first) + rest).expr, (affine(level.last) + rest).expr
    return None


def may_meet(a: Load, b: Load, moving: Collection[Index]) -> bool:
    """`v(i, j + 1)` and `v(k, j)` do not, while only the counters that are `moving` change."""
    pairs = zip(a.subscripts, b.subscripts, strict=False)
    return a.storage is b.storage and not any(
        (affine(own) - affine(other)).value
        for own, other in pairs
        if not indices(own, other) & set(moving) and all(x.storage.invariant for x in loads(own, other))
    )
