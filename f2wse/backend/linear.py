"""Real expressions as sums of scaled terms, which is how constants fold and multiplications are shared.

Reassociation is kept on a short lead, since a long run magnifies what it changes:

- Whole-number factors stay apart from other factors, so `c * (a - 2 * b + d)` still gives zero for a
  uniform field, however c rounds.
- A bracketed sum is opened only if all its terms read one field, and so are of one magnitude.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from f2wse.ir.nodes import Const, Expr, Op, Read, Type
from f2wse.ir.operators import const, op, single
from f2wse.passes.cells import varies

LARGEST_MULTIPLE = 1024
SAFE_FACTORS = (1e-25, 1e25)  # a folded factor outside these might overflow where the source's steps do not
MILD_FACTORS = (1e-6, 1e6)  # those that may join a factor of any size

Key = TypeVar("Key", bound=Hashable)


@dataclass(frozen=True, slots=True)
class Scale:
    """A positive constant times some scalars, divided by others."""

    factor: float = 1.0
    times: tuple[Expr, ...] = ()
    over: tuple[Expr, ...] = ()

    def rounded(self) -> "Scale":
        return replace(self, factor=single(const(self.factor)))

    def expression(self, multiple: int = 1) -> Expr:
        result: Expr = const(self.factor * multiple)
        for scalar in self.times:
            result = op("mul", result, scalar)
        for scalar in self.over:
            result = op("div", result, scalar)
        return result


ONE = Scale()


@dataclass(frozen=True, slots=True)
class Term:
    scale: Scale
    multiple: int
    atom: Expr

    @property
    def field(self) -> str | None:
        return self.atom.field if isinstance(self.atom, Read) else None


def terms_of(expr: Expr) -> list[Term]:
    """An expression that is no sum and has no scalar factor is its own only term."""
    merged: dict[tuple[Scale, Expr, bool], int] = {}
    for term in _terms(expr):
        # Terms that cancel stay apart: `(x + big) - big` is written for its rounding.
        key = term.scale.rounded(), term.atom, term.multiple > 0
        merged[key] = merged.get(key, 0) + term.multiple
    return [Term(scale, multiple, atom) for (scale, atom, _), multiple in merged.items()]


def _terms(expr: Expr) -> list[Term]:
    found = None
    if expr.type is Type.REAL and varies(expr):
        match expr:
            case Op("add" | "sub" as name, (left, right)):
                found = _terms(left) + _times(_bracketed(right), 1 if name == "add" else -1)
            case Op("neg", (inner,)):
                found = _times(_terms(inner), -1)
            case Op("mul", (scalar, inner)) if not varies(scalar):
                found = _scaled(_terms(inner), scalar, divide=False)
            case Op("mul" | "div" as name, (inner, scalar)) if not varies(scalar):
                found = _scaled(_terms(inner), scalar, divide=name == "div")
            case Op("mul", (left, right)):
                found = _product(_terms(left), _terms(right))
    return found or [Term(ONE, 1, expr)]


def _bracketed(expr: Expr) -> list[Term]:
    terms = _terms(expr)
    if terms[0].field and all(term.field == terms[0].field for term in terms):
        return terms
    return [_as_one(terms)]


def _as_one(terms: list[Term]) -> Term:
    if len(terms) == 1:
        return terms[0]
    if all(term.scale == terms[0].scale for term in terms):
        return Term(terms[0].scale, 1, assemble([replace(term, scale=ONE) for term in terms]))
    return Term(ONE, 1, assemble(terms))


def _product(left: list[Term], right: list[Term]) -> list[Term] | None:
    """Brings the scalar factors of both sides out, where they merge and may fuse with an addition."""
    a, b = _as_one(left), _as_one(right)
    scale = Scale(a.scale.factor * b.scale.factor, a.scale.times + b.scale.times, a.scale.over + b.scale.over)
    # Two factors of 1e20 may each have a small one beside them to keep their product finite.
    if not all(MILD_FACTORS[0] < s.factor < MILD_FACTORS[1] for s in (a.scale, b.scale)):
        return None
    return _checked([Term(scale, a.multiple * b.multiple, op("mul", a.atom, b.atom))])


def _times(terms: list[Term], multiple: int) -> list[Term]:
    return [replace(term, multiple=term.multiple * multiple) for term in terms]


def _scaled(terms: list[Term], scalar: Expr, divide: bool) -> list[Term] | None:
    if not isinstance(scalar, Const):
        times, over = ((), (scalar,)) if divide else ((scalar,), ())
        scales = [Scale(t.scale.factor, t.scale.times + times, t.scale.over + over) for t in terms]
        merged = _checked([replace(term, scale=scale) for term, scale in zip(terms, scales, strict=True)])
        return merged or [Term(Scale(1.0, times, over), 1, assemble(terms))]
    value = float(single(scalar))
    if value == 0:
        return None
    if not divide and value.is_integer() and all(abs(value * t.multiple) <= LARGEST_MULTIPLE for t in terms):
        return _times(terms, int(value))
    factor = 1 / abs(value) if divide else abs(value)
    scaled = [replace(term, scale=replace(term.scale, factor=term.scale.factor * factor)) for term in terms]
    return _checked(_times(scaled, 1 if value > 0 else -1))


def _checked(terms: list[Term]) -> list[Term] | None:
    return terms if all(_is_safe(term.scale) for term in terms) else None


def _is_safe(scale: Scale) -> bool:
    """A scalar's size is not known here, and the product of two such as 1e-19 would be zero."""
    scalars = len(scale.times + scale.over)
    low, high = MILD_FACTORS if scalars else SAFE_FACTORS
    return scalars <= 1 and low < scale.factor < high


def grouped(terms: Iterable[Term], key: Callable[[Term], Key]) -> dict[Key, list[Term]]:
    groups: dict[Key, list[Term]] = {}
    for term in terms:
        groups.setdefault(key(term), []).append(term)
    return groups


def separate_sums(reads: Iterable[Term]) -> list[list[Term]]:
    """Groups whose terms may be scaled one by one and added in any order.

    A difference such as `c * (p(i+1) - p(i))` is a group of its own: it has to cancel before it is scaled.
    """
    groups: dict[Hashable, list[Term]] = {}
    for (field, scale), alike in grouped(reads, lambda term: (term.field, term.scale)).items():
        cancels = sum(term.multiple for term in alike) == 0
        groups.setdefault((field, scale if cancels else None), []).extend(alike)
    return list(groups.values())


def assemble(terms: Sequence[Term]) -> Expr:
    """The sum with one multiplication for each scale, in the order that the terms first appear."""
    parts: list[Term] = []
    for scale, alike in grouped(terms, lambda term: term.scale).items():
        by_field = grouped(alike, lambda term: term.field or term)
        inner = [_factored(ONE, group) for group in by_field.values()]
        parts += inner if scale == ONE else [_factored(scale, inner)]
    return _sum(parts)


def _factored(scale: Scale, terms: list[Term]) -> Term:
    """One term for the sum of these, whose own scales are ignored."""
    common = math.gcd(*(term.multiple for term in terms))
    if all(term.multiple != common for term in terms) and any(term.multiple == -common for term in terms):
        common = -common
    return Term(scale, common, _sum([Term(ONE, term.multiple // common, term.atom) for term in terms]))


def _sum(terms: list[Term]) -> Expr:
    def plain(term: Term, multiple: int) -> bool:
        return term.scale == ONE and term.multiple == multiple

    def value(term: Term) -> Expr:
        return op("mul", term.scale.expression(term.multiple), term.atom)

    if len(terms) > 1 and plain(terms[0], -1) and not plain(terms[1], -1):
        terms = [terms[1], terms[0], *terms[2:]]  # b - a needs no negation
    total = op("neg", terms[0].atom) if plain(terms[0], -1) else value(terms[0])
    for term in terms[1:]:
        total = op("sub", total, term.atom) if plain(term, -1) else op("add", total, value(term))
    return total
