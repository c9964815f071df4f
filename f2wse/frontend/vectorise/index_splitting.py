"""Index set splitting, for a subscript that is clamped at an edge, wrapped round or chosen by a test.

u(min(i + 1, n))         ->      u(i + 1) for i < n, and u(n) for the rest
"""

from collections.abc import Iterator

from f2wse.fortran.operations import apply, both, integer, negation
from f2wse.fortran.tree import Expr, Operation
from f2wse.frontend.assumptions import Assumptions
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import Affine, affine
from f2wse.loopir.guarded_stores import Level, interval_of
from f2wse.loopir.nodes import Origin, is_invariant
from f2wse.loopir.scaled import changes_spacing

Piece = tuple[Expr, Expr]  # a condition, and the subscript where it holds


def pieces(
    subscript: Expr, levels: tuple[Level, ...], assumptions: Assumptions, origin: Origin
) -> list[Piece]:
    """The cases of its first term that has any. Their conditions leave no gap."""
    if changes_spacing(subscript):  # its offset is compiled in, whatever chooses it
        return []
    form = affine(subscript)
    for term, factor in form.terms.items():
        if isinstance(term, Operation) and (cases := list(_cases(term, levels, assumptions, origin))):
            return [(test, (form.without(term) + affine(value) * factor).expr) for test, value in cases]
    return []


def _cases(
    term: Operation, levels: tuple[Level, ...], assumptions: Assumptions, origin: Origin
) -> Iterator[Piece]:
    match term.name, term.args:
        case "select", (test, _, _) if inner := _choice_in(test):  # as after two IFs that wrap a subscript
            own, *arms = inner.args
            for condition, arm in zip((own, negation(own)), arms, strict=True):
                yield condition, loopir.substitute(term, inner, arm)
        case "select", (test, a, b):
            yield from ((test, a), (negation(test), b))
        case "min" | "max", (a, b):
            test = apply("le" if term.name == "min" else "ge", a, b)
            yield from ((test, a), (negation(test), b))
        case "mod" | "modulo", (value, period) if is_invariant(period):
            yield from _turns(term.name, affine(value), affine(period), levels, assumptions, origin)


def _choice_in(test: Expr) -> Operation | None:
    choices = (node for node in loopir.nodes(test) if isinstance(node, Operation) and node.name == "select")
    return next((choice for choice in choices if cuts_a_range(choice.args[0])), None)


def _turns(
    name: str,
    value: Affine,
    period: Affine,
    levels: tuple[Level, ...],
    assumptions: Assumptions,
    origin: Origin,
) -> Iterator[Piece]:
    level = next((level for level in levels if value.terms.get(level.index) == 1), None)
    if not level or not level.on_grid or not is_invariant(value.without(level.index).expr):
        return
    reach = interval_of(level) + value.without(level.index)
    low, high = reach.lows[0], reach.highs[0]

    def holds(amount: Affine) -> bool:
        with assumptions.proved_only():
            proved = assumptions.assume(amount, origin)
        return proved or assumptions.assume(amount, origin, "a periodic subscript wraps more than once")

    # MOD keeps the sign, so it wraps only upwards.
    first = next((n for n in (1, 0, -1)[: 2 if name == "mod" else 3] if holds(low - period * n)), None)
    last = next((n for n in (0, 1, 2) if holds(period * (n + 1) - high - 1)), None)
    if first is None or last is None or not holds(period - 1):
        return
    for turn in range(first, max(first, last) + 1):
        inside = (value - period * turn).expr
        tests = [apply("ge", inside, integer(0))] * (turn > first) + [apply("lt", inside, period.expr)] * (
            turn < last
        )
        yield both(*tests), inside


def cuts_a_range(test: Expr) -> bool:
    """Whether it depends on one counter and nothing else that varies."""
    return len(loopir.indices(test)) == 1 and not loopir.accesses(test)
