"""Subscripts that lead from one grid to another of different spacing, such as `2*i - 1` and `(i + 1)/2`."""

from collections.abc import Collection
from dataclasses import dataclass

from f2wse.fortran.operations import apply, constant, integer
from f2wse.fortran.tree import Expr, Operation
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import Affine, affine
from f2wse.loopir.nodes import Index, is_invariant

WIDEST_RATIO = 16  # of the spacings of two grids
NO_OFFSET = Affine({})


@dataclass(frozen=True, slots=True)
class Scaled:
    """`(factor*index + offset)/divisor + shift`, with Fortran's division. Without one there is no shift."""

    index: Index
    factor: int
    offset: Affine
    divisor: int = 1
    shift: Affine = NO_OFFSET

    @property
    def is_plain(self) -> bool:
        """Whether it is the counter plus an offset."""
        return self.factor == self.divisor == 1

    def dividend(self, value: Expr) -> Affine:
        """Where the counter has this value."""
        return affine(value) * self.factor + self.offset

    def at(self, value: Expr) -> Affine:
        if self.divisor == 1:
            return self.dividend(value)
        return affine(apply("div", self.dividend(value).expr, integer(self.divisor))) + self.shift


def scaled(subscript: Expr, counters: Collection[Index]) -> Scaled | None:
    """Its form, if it rises with one of these counters and nothing else in it varies."""
    form = affine(subscript)
    varying = [term for term in form.terms if not is_invariant(term)]
    if len(varying) != 1:
        return None
    term, factor = varying[0], form.terms[varying[0]]
    if isinstance(term, Index):
        is_near = term in counters and 0 < factor <= WIDEST_RATIO
        return Scaled(term, factor, form.without(term)) if is_near else None
    if factor != 1 or not isinstance(term, Operation) or not (divisor := divisor_of(term)):
        return None
    inner = scaled(term.args[0], counters)
    if inner is None or inner.divisor > 1:
        return None
    return Scaled(inner.index, inner.factor, inner.offset, divisor, form.without(term))


def divisor_of(node: Expr, names: Collection[str] = ("div",)) -> int | None:
    """Of such an operation on integers, if it is a constant that can be the ratio of two spacings."""
    if not isinstance(node, Operation) or node.name not in names or node.type.base != "integer":
        return None
    divisor = constant(node.args[1])
    return divisor if divisor and 1 < divisor <= WIDEST_RATIO else None


def changes_spacing(subscript: Expr) -> bool:
    form = scaled(subscript, loopir.indices(subscript))
    return form is not None and not form.is_plain


def exact_quotient(amount: Affine, divisor: int) -> Affine | None:
    """The amount over the divisor, rounded down, if only its constant leaves a remainder."""
    if any(factor % divisor for factor in amount.terms.values()):
        return None
    return Affine({term: n // divisor for term, n in amount.terms.items()}, amount.constant // divisor)


def floor_quotient(amount: Affine, divisor: int) -> Expr:
    if exact := exact_quotient(amount, divisor):
        return exact.expr
    whole = apply("sub", amount.expr, apply("modulo", amount.expr, integer(divisor)))
    return apply("div", whole, integer(divisor))
