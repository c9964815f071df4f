"""Which real(8) variables the program uses in a way that shows even their smallest values.

Beside values near 1, it makes no difference to a sum whether an element is 1e-50 or zero. It does to
`log(u)`, `a/u` and `u > 0`, and to output with exponents. The search goes by names alone, whatever the order
of the statements.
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


def magnified_by(statement: Statement) -> Iterable[Expr | None]:
    return (_magnified(node) for root in tree.expressions(statement) for node in tree.subexpressions(root))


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
