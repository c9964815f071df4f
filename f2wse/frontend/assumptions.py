"""Facts about sizes that cannot be proved, but are likely and can be checked when the region starts."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from f2wse.analysis.estimates import Estimate, Estimates, combined
from f2wse.codes import Code
from f2wse.fortran.operations import FALSE, TRUE, apply, constant, integer
from f2wse.fortran.tree import Expr, Literal, Operation
from f2wse.ir.spelling import setting_name
from f2wse.loopir.affine import Affine, affine, count
from f2wse.loopir.nodes import (
    Block,
    Bound,
    Declined,
    IsOfType,
    Load,
    Loop,
    Origin,
    Status,
    When,
    is_invariant,
    show,
    walk,
)

MOST_PAIRS = 400_000  # some seconds of work


@dataclass(frozen=True, slots=True)
class Assumption:
    condition: Expr
    reason: str  # what is wrong if it does not hold
    origin: Origin
    when: When = ()  # it matters only if these hold
    is_derived: bool = False  # it serves to simplify or to order statements, and not one statement itself


def _has_formula(expr: Expr) -> bool:
    return isinstance(expr, Load) and expr.storage.formula is not None


def _is_of_a_level(expr: Expr) -> bool:
    """Whether it is an integer from a list, or from one of many records."""
    if not isinstance(expr, Load | Bound) or expr.type.base != "integer":
        return False
    if isinstance(expr, Load) and expr.subscripts:
        return True
    is_low = isinstance(expr, Bound) and (not expr.upper or expr.is_unknown)
    return not is_low and any(symbol.shape for symbol in expr.storage.path[:-1])


class Assumptions:
    def __init__(self, estimates: Estimates, grown: Estimates) -> None:
        self.estimates = estimates
        self.grown = grown  # the same with far larger nominal extents
        self.needed: dict[object, Assumption] = {}
        self.when: When = ()  # while the builder is inside arms that settings decide
        self.has_levels = False  # the region seems to work on grids of different spacing
        self.level_tests: set[Expr] = set()  # the conditions of the arms that say which levels there are
        self._formulas: dict[tuple[Expr, Estimates], Estimate | None] = {}
        self._floors: dict[object, int] = {}
        self._ceilings: set[object] = set()  # the terms of amounts that shrink as a loop gets longer
        self._allowed = True
        self._is_hopeful = False
        self._pairs = 0

    def expect_loops(self, block: Block) -> None:
        """No guess at a loop's length is a reason to assume that the loop is short."""
        for loop in (statement for statement in walk(block) if isinstance(statement, Loop)):
            sign = 1 if (self.likely(loop.step) or 1) > 0 else -1
            length = affine(count(loop.first, loop.last, integer(sign)))
            if self.known(length.expr) is None:
                self._ceilings.add(frozenset((length * -1).terms.items()))

    def spend(self, pairs: int) -> None:
        """Counts the pairs of accesses that are tested for a dependence. Raises Declined."""
        self._pairs += pairs
        if self.is_spent:
            raise Declined(Code.LIMIT, f"ordering its statements needs over {MOST_PAIRS:,} dependence tests")

    @property
    def is_spent(self) -> bool:
        return self._pairs > MOST_PAIRS

    def estimate(self, expr: Expr, estimates: Estimates | None = None) -> Estimate | None:
        estimates = estimates or self.estimates
        if isinstance(expr, Load) and (formula := expr.storage.formula):
            if (expr, estimates) not in self._formulas:
                self._formulas[expr, estimates] = self.estimate(formula, estimates)
            return self._formulas[expr, estimates]
        is_named = estimates.given and isinstance(expr, Load | Bound) and expr.type.base == "integer"
        if is_named and (given := estimates.given.get(setting_name(show(expr)))):
            return Estimate(Literal(given.value.value, expr.type), given.known)
        estimate = self._estimate(expr, estimates)
        if self.has_levels and _is_of_a_level(expr) and not (estimate and estimate.known):
            return estimates.nominal("", expr.type)  # the source sets it in a loop, for some level or other
        return estimate

    def _estimate(self, expr: Expr, estimates: Estimates) -> Estimate | None:
        match expr:
            case Literal():
                return Estimate(expr, known=True)
            case Operation():
                return combined(expr.name, [self.estimate(arg, estimates) for arg in expr.args], expr.type)
            case Load(storage=storage, subscripts=()) if storage.path and not storage.is_slice:
                return estimates.value(storage.path[-1])
            case Load(storage=storage, subscripts=()):
                return estimates.nominal(storage.name, storage.type)
            case Load(storage=storage) if storage.type.is_number:
                return estimates.element(
                    storage.path[-1].name if storage.path else storage.name, expr.subscripts, expr.type
                )
            case Bound(storage=storage):
                return None if expr.is_unknown else estimates.bounds(storage.path[-1])[expr.dim][expr.upper]
            case Status() | IsOfType():
                return Estimate(TRUE, known=False)
        return None

    def likely(self, expr: Expr) -> int | None:
        estimate = self.estimate(expr)
        return constant(estimate.value) if estimate else None

    def known(self, expr: Expr) -> int | None:
        """The value that the source gives to an invariant expression. `require` it before relying on it."""
        estimate = self.estimate(expr) if is_invariant(expr) else None
        return constant(estimate.value) if estimate and estimate.known else None

    def settled(self, expr: Expr) -> int | None:
        """The value of an integer, if the way in which the source sets its sizes leaves it no other."""
        estimate, other = self.estimate(expr), self.estimate(expr, self.estimates.scattered)
        return constant(estimate.value) if estimate and other and estimate.value == other.value else None

    def require(self, condition: Expr, reason: str, origin: Origin, code: Code = Code.SHAPE) -> None:
        if condition == FALSE or not is_invariant(condition):
            raise Declined(code, reason, origin)
        if condition != TRUE:
            when = self.when or self.level_of(origin.when)
            self.needed.setdefault((when, condition), Assumption(condition, reason, origin, when))

    def level_of(self, when: When) -> When:
        """As many of the tests as say whether the level exists. Nothing need hold of one that does not."""
        depths = (depth for depth, test in enumerate(when, 1) if test in self.level_tests)
        return when[: max(depths, default=0)] if self.level_tests else ()

    def require_for(self, condition: Expr, reason: str, origin: Origin) -> None:
        """After the builder has left the statement's arms. It matters only if those are taken."""
        self.needed.setdefault((origin.when, condition), Assumption(condition, reason, origin, origin.when))

    def require_equal(self, a: Expr, b: Expr, reason: str, origin: Origin) -> None:
        gap = affine(a) - affine(b)
        self.require(apply("eq", a, b) if gap.terms else Literal(not gap.constant, TRUE.type), reason, origin)

    def is_likely(self, amount: Affine) -> bool:
        """Whether the amount is probably not negative, at any size that the program may be run with."""
        if not amount.terms:
            return amount.constant >= 0
        if not is_invariant(amount.expr) or frozenset(amount.terms.items()) in self._ceilings:
            return False
        if self._is_hopeful and {factor > 0 for factor in amount.terms.values()} == {True, False}:
            return True
        estimates = [self.estimate(amount.expr, estimates) for estimates in (self.estimates, self.grown)]
        if self.has_levels and any(
            isinstance(term, Operation) or _has_formula(term) for term in amount.terms
        ):
            estimates = [estimates[1] or estimates[0]]  # a nominal extent is soon halved to nothing
        return all(estimate and int(estimate.value.value) >= 0 for estimate in estimates)

    def follows(self, amount: Affine) -> bool:
        """Whether the way in which the source sets its sizes keeps the amount from being negative.

        That is more than likely, and enough for a choice that the launcher would refuse if it were wrong.
        """
        if not self.is_likely(amount):
            return False
        return not amount.terms or self.estimate(amount.expr) == self.estimate(
            amount.expr, self.estimates.scattered
        )

    def assume(self, amount: Affine, origin: Origin, reason: str = "") -> bool:
        """Whether the amount may be taken not to be negative. If so, the region will check it."""
        if not amount.terms or not self._allowed:
            return not amount.terms and amount.constant >= 0
        if not self.is_likely(amount):
            return False
        key = (origin.when, frozenset(amount.terms.items()))
        if key not in self._floors or self._floors[key] < -amount.constant:
            self._floors[key] = -amount.constant
            condition = apply("ge", Affine(amount.terms).expr, integer(-amount.constant))
            reason = reason or "the grid is too small for the order of these loops"
            self.needed[key] = Assumption(condition, reason, origin, origin.when, is_derived=True)
        return True

    @contextmanager
    def proved_only(self) -> Iterator[None]:
        before, self._allowed = self._allowed, False
        try:
            yield
        finally:
            self._allowed = before

    @contextmanager
    def hopefully(self) -> Iterator[None]:
        """Any size may be assumed to reach any other, as that of a level does twice that of the next."""
        before, self._is_hopeful = self._is_hopeful, True
        try:
            yield
        finally:
            self._is_hopeful = before

    @contextmanager
    def tentatively(self) -> Iterator[Callable[[], None]]:
        """What is assumed meanwhile is forgotten, unless the function that this gives is called."""
        before = [(dict(self.needed), dict(self._floors))]
        try:
            yield before.clear
        finally:
            if before:
                self.needed, self._floors = before[0]

    def at_most(self, a: Expr, b: Expr, origin: Origin, gap: int = 0) -> bool:
        """Whether `a + gap <= b` may be assumed."""
        return self.assume(affine(b) - affine(a) - gap, origin)

    def larger(self, a: Expr, b: Expr, origin: Origin) -> Expr:
        gap = affine(a) - affine(b)
        return a if self.assume(gap, origin) else b if self.assume(gap * -1, origin) else apply("max", a, b)

    def smaller(self, a: Expr, b: Expr, origin: Origin) -> Expr:
        gap = affine(a) - affine(b)
        return b if self.assume(gap, origin) else a if self.assume(gap * -1, origin) else apply("min", a, b)
