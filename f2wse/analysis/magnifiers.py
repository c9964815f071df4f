"""Which real(8) variables the program uses in a way that shows even their smallest values.

Beside values near 1, it makes no difference to a sum whether an element is 1e-50 or zero. It does to
`log(u)`, `a/u`, `u/exp(-x)` and `u > 0`, and to output with exponents. The search goes by names alone,
whatever the order of the statements.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from f2wse.fortran import tree
from f2wse.fortran.tree import Designator, Expr, Intrinsic, Literal, Operation, Statement, Symbol

NEGLIGIBLE = 1e-25  # a constant under this does not hide a value that has underflowed

_MOVING = ("minval", "cshift", "eoshift", "reshape", "transpose", "pack", "spread")
# An output statement whose own format has only F, I, A and X descriptors.
_FIXED_POINT = re.compile(r"""(print|write *\([^,]+,( *fmt *=)?) *(['"])\([fiax\d.,/:*() ]*\)\3""", re.I)


def _is_negligible(expr: Expr) -> bool:
    return isinstance(expr, Literal) and expr.type.is_number and abs(float(expr.value)) < NEGLIGIBLE


def _carriers(expr: Expr | None) -> set[Symbol]:
    """The variables with which the expression falls towards zero."""
    match expr:
        case Designator() if expr.type == tree.DOUBLE:
            return {expr.last}
        case Operation("neg" | "abs" | "convert" | "sqrt" | "div" | "pow", args) | Intrinsic(_, args) if (
            isinstance(expr, Operation) or expr.name in _MOVING
        ):
            return _carriers(args[0])
        case Operation("mul" | "select" | "min", args):
            return set().union(*map(_carriers, args))
        case Operation("add" | "sub" | "max" | "hypot", args):
            terms = [_carriers(arg) for arg in args if not _is_negligible(arg)]
            return set.intersection(*terms) if terms else set()
    return set()


def _magnified(node: Expr) -> Expr | None:
    """A test for a negative value is no such use, since it guards against something else."""
    match node:
        case Operation("log" | "log10", (operand,)) | Operation("div", (_, operand)):
            return operand
        case Operation("pow", (base, Literal(exponent))) if float(exponent) < 0.25 and exponent:
            return base
        case Operation("gt" | "le" | "eq" | "ne", (side, limit)) if _is_negligible(limit):
            return side
        case Operation("lt" | "ge" | "eq" | "ne", (limit, side)) if _is_negligible(limit):
            return side
        case Operation("lt" | "ge", (side, Literal(value) as limit)) if value and _is_negligible(limit):
            return side
    return None


def _exponents(expr: Expr) -> Iterator[Expr]:
    """The arguments of the factors that are exponentials."""
    match expr:
        case Operation("exp", (argument,)):
            yield argument
        case Operation("mul" | "div" | "neg" | "abs" | "convert" | "sqrt", args):
            for arg in args[: 1 if expr.name == "div" else None]:
                yield from _exponents(arg)


def _has_minus(expr: Expr) -> bool:
    if isinstance(expr, Operation) and expr.name in ("mul", "div", "convert"):
        return any(map(_has_minus, expr.args))
    if isinstance(expr, Literal):
        return expr.type.is_number and float(expr.value) < 0
    return isinstance(expr, Operation) and expr.name == "neg"


def _terms(expr: Expr) -> list[Expr]:
    if isinstance(expr, Operation) and expr.name in ("add", "hypot", "sqrt"):
        return [term for arg in expr.args for term in _terms(arg)]
    return [] if _is_negligible(expr) else [expr]


def _scaled_up(node: Expr, steep: set[Symbol]) -> Iterable[Expr]:
    """What is measured against something as small, as in `f/maxwellian`, `a/(a + b)` and `atan2(a, b)`."""
    match node:
        case Operation("div", (above, below)):
            parts = [part for part in tree.subexpressions(above) if isinstance(part, Designator)]
            if any(_exponents(below)) or _carriers(below) & steep:
                return parts
            arrays = [{symbol for symbol in _carriers(term) if symbol.shape} for term in _terms(below)]
            if all(arrays) and any(part.last in own for part in parts for own in arrays):
                return _terms(below)
        case Operation("atan2", args):
            return args
        case Operation("mul", args) if not all(map(_has_minus, _exponents(node))):
            return args
    return ()


def _links(statement: Statement) -> Iterator[tuple[Symbol, set[Symbol]]]:
    """If the first is magnified, so are the others."""
    if isinstance(statement, tree.Assignment | tree.PointerAssignment):
        yield statement.target.last, _carriers(statement.value)
    for call in tree.invocations(statement):
        for name, actual in zip(call.procedure.dummies if call.procedure else (), call.args, strict=False):
            if call.procedure and isinstance(dummy := call.procedure.names.get(name), Symbol):
                yield dummy, _carriers(actual)
                if isinstance(actual, Designator):
                    yield actual.last, {dummy}


def exponentials(statements: Iterable[Statement]) -> set[Symbol]:
    """The variables that hold an exponential, and so may span any number of decades."""
    found = set()
    links: list[tuple[Symbol, set[Symbol]]] = []
    for statement in statements:
        links += _links(statement)
        if isinstance(statement, tree.Assignment) and any(_exponents(statement.value)):
            found.add(statement.target.last)
    while more := {symbol for symbol, others in links if others & found} - found:
        found |= more
    return found


def magnified_by(statement: Statement, steep: set[Symbol]) -> Iterator[Expr | None]:
    """`steep` are the program's `exponentials`."""
    for node in (node for root in tree.expressions(statement) for node in tree.subexpressions(root)):
        yield _magnified(node)
        yield from _scaled_up(node, steep)


def printed_by(statement: Statement) -> Iterable[Expr]:
    """What it may write out with each value's own digits."""
    if isinstance(statement, tree.HostOnly) and statement.verb in ("print", "write"):
        return () if _FIXED_POINT.search(statement.line.text) else statement.reads
    return ()


def shown(
    statements: Iterable[Statement], shown_by: Callable[[Statement], Iterable[Expr | None]]
) -> dict[Symbol, Statement]:
    """For each variable whose smallest values may be shown, a statement that does it."""
    found: dict[Symbol, Statement] = {}
    links: dict[Symbol, set[Symbol]] = defaultdict(set)
    for statement in statements:
        for symbol, others in _links(statement):
            links[symbol] |= others
        for expr in shown_by(statement):
            for symbol in _carriers(expr):
                found.setdefault(symbol, statement)
    pending = list(found)
    while pending:
        for other in links[symbol := pending.pop()] - found.keys():
            found[other] = found[symbol]
            pending.append(other)
    return found
