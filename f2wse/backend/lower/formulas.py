"""Lowers one formula: arranges its arithmetic, fetches what other PEs hold, and stores the result."""

from dataclasses import replace
from functools import partial, reduce

from f2wse.backend.arithmetic.quotients import DISCONTINUOUS, Divisions, is_power_of_two, reciprocal
from f2wse.backend.arithmetic.reassociate import assemble, is_difference_of_twins, terms_of
from f2wse.backend.arithmetic.vectorise import BUILTINS, SHORTEST, has_builtin
from f2wse.backend.exchange.fetching import Fetcher
from f2wse.backend.exchange.sums import TravellingSums
from f2wse.backend.lower.workspace import Workspace
from f2wse.ir.nodes import At, Box, Const, Expr, Op, Read, Region, Type
from f2wse.ir.operators import number, op
from f2wse.ir.walk import names_in, subexpressions
from f2wse.passes.cells import (
    box_of,
    cells_of,
    varies,
)

HIGHEST_EXPANDED_POWER = 32
_DIVISIONS = frozenset({"div", "mod", "modulo"})


class Formulas:
    def __init__(self, work: Workspace, region: Region) -> None:
        self.work = work
        self.divisions = Divisions(region)
        self.fetcher = Fetcher(work)
        self.sums = TravellingSums(work, self.fetcher)

    def store(self, field: str, box: Box, value: Expr) -> None:
        target = self.work.at_point(field)
        value = self.lowered(value, box)
        if value == target:
            return
        self.work.write(target, box, value)

    def lowered(self, value: Expr, box: Box) -> Expr:
        return self.fetcher.localised(self.arranged(value, box, self.work.style.exact), box)

    def arranged(self, expr: Expr, box: Box, exact: bool) -> Expr:
        """An equal formula that costs less. An `exact` one rounds as the source does, too."""
        if not isinstance(expr, Op) or not varies(expr):
            return expr
        if has_builtin(expr) and self.is_worth_keeping(expr, box):
            return self.kept(expr, box, exact)
        match expr:
            case Op("select", (condition, Op() as a, Op() as b), Type.REAL | Type.DOUBLE) if (
                shared := _factored(condition, a, b)
            ):
                return self.arranged(shared, box, exact)
            case Op("powi", (base, Const(power)), kind) if (
                kind.is_real and 0 < abs(power) <= HIGHEST_EXPANDED_POWER
            ):
                return _power(self.arranged(base, box, exact), int(power))
            case Op("add" | "sub" | "neg", _, Type.REAL) if not exact and not is_difference_of_twins(expr):
                terms = self.sums.replacing(terms_of(expr), box)
                return assemble([replace(term, atom=self.arranged(term.atom, box, exact)) for term in terms])
            case Op("div", (dividend, Const() as constant), kind) if kind.is_real and (
                factor := reciprocal(constant)
            ):
                # Only the reciprocal of a power of two is exact, and so may be fused or decide a test.
                if is_power_of_two(constant):
                    return op("mul", self.arranged(dividend, box, exact), factor)
                if not self.is_true_division(expr):
                    return op("rounded", op("mul", self.arranged(dividend, box, exact), factor))
        if self.is_worth_keeping(expr, box):
            return self.kept(expr, box, exact)
        match expr:
            case Op("div", (dividend, divisor), Type.REAL) if self.keeps_estimate(expr, box):
                kept = self.kept(divisor, box, exact) if isinstance(divisor, Op) else divisor
                estimate = self.kept(op("estimate", kept), box, exact=False)
                return op("quotient", self.arranged(dividend, box, exact), kept, estimate)
        return self.arranged_arguments(expr, box, exact)

    def is_true_division(self, division: Op) -> bool:
        return self.work.style.exact or self.divisions.decides(division)

    def keeps_estimate(self, division: Op, box: Box) -> bool:
        """Whether the divisor's reciprocal is of use to another statement, or to a loop's next iteration."""
        divisor, style = division.args[1], self.work.style
        if style.frugal or style.mapped or self.is_true_division(division):
            return False
        return self.can_be_kept(divisor, box) and (
            self.divisions.is_shared(divisor) or self.is_invariant(divisor)
        )

    def arranged_arguments(self, expr: Op, box: Box, exact: bool) -> Expr:
        inside = exact or expr.name in DISCONTINUOUS or is_difference_of_twins(expr)
        result = op(expr.name, *(self.arranged(arg, box, inside) for arg in expr.args))
        if expr.type is Type.DOUBLE:
            return op("rounded", result) if expr.name == "div" and self.divisions.decides(expr) else result
        rounds = (expr.name == "mul" and exact) or (expr.name == "div" and self.is_true_division(expr))
        return op("rounded", result) if rounds and expr.type is Type.REAL else result

    def is_worth_keeping(self, expr: Expr, box: Box) -> bool:
        """Whether this is slow work that gives the same values on every iteration of a loop."""
        if not isinstance(expr, Op):
            return False
        if has_builtin(expr) or (expr.type is Type.DOUBLE and expr.name in (*BUILTINS, "double")):
            # A scalar factor or a sign alone is nearly free, as part of the addition that follows.
            is_free = (
                (expr.name == "neg" or (expr.name, expr.type) == ("mul", Type.REAL))
                and all(isinstance(a, Read) or not varies(a) for a in expr.args)
                and sum(map(varies, expr.args)) == 1
            )
            return (
                self.work.style.lavish
                and not is_free
                and self.is_invariant(expr)
                and self.can_be_kept(expr, box)
            )
        operators = [node.name for node in subexpressions(expr) if isinstance(node, Op)]
        # A selection by a stored logical is quicker than one by a test, unless its vector is short.
        is_short = (
            self.work.placement.words(tuple(a for a, extent in enumerate(box) if extent)) < SHORTEST["select"]
        )
        is_cheap = len(operators) < 3 and _DIVISIONS.isdisjoint(operators)
        if is_cheap and (expr.type is Type.INT or (expr.type is Type.BOOL and is_short)):
            return False
        return self.can_be_kept(expr, box) and self.is_invariant(expr)

    def is_invariant(self, expr: Expr) -> bool:
        return self.work.scopes.is_invariant(self.work.origins(names_in(expr)))

    def can_be_kept(self, expr: Expr, box: Box) -> bool:
        is_safe = not any(map(_needs_its_guards, subexpressions(expr)))
        return is_safe and cells_of(box) is not None and bool(self.work.axes_of(expr))

    def kept(self, expr: Expr, box: Box, exact: bool) -> Read:
        assert isinstance(expr, Op)
        axes = self.work.axes_of(expr)
        cells = {axis: span for axis, span in (cells_of(box) or {}).items() if axis in axes}
        part = box_of(cells, self.work.rank)

        def make() -> Read:
            arrange = self.arranged_arguments if self.is_worth_keeping(expr, part) else self.arranged
            value = self.fetcher.localised(arrange(expr, part, exact), part)
            # One level of a column needs no room for the others.
            held = tuple(
                a for a in axes if cells[a][0] < cells[a][1] or not self.work.placement.axes[a].is_local
            )
            return self.work.stored(value, part, held or axes, "kept")

        return self.work.derived((expr, exact), names_in(expr), cells, make)


def _factored(condition: Expr, a: Op, b: Op) -> Expr | None:
    """`x + select(c, y, z)` for `select(c, x + y, x + z)`, and the like for the other operators."""
    if a.name != b.name or a.name not in ("add", "sub", "mul") or not varies(condition):
        return None
    match [x == y for x, y in zip(a.args, b.args, strict=True)]:
        case [True, False]:
            return op(a.name, a.args[0], op("select", condition, a.args[1], b.args[1]))
        case [False, True]:
            return op(a.name, op("select", condition, a.args[0], b.args[0]), a.args[1])
    return None


def _needs_its_guards(expr: Expr) -> bool:
    """Whether reading this ahead of the checks around it could go wrong."""
    return isinstance(expr, Read) and any(
        isinstance(s, At) and not isinstance(s.position, Const) for s in expr.subscripts
    )


def _power(base: Expr, exponent: int) -> Expr:
    """The products are gfortran's, in its order."""
    squares = [base]
    while 2 ** len(squares) <= abs(exponent):
        squares.append(op("mul", squares[-1], squares[-1]))
    result = reduce(partial(op, "mul"), (s for bit, s in enumerate(squares) if abs(exponent) >> bit & 1))
    return op("div", number(1, base.type), result) if exponent < 0 else result
