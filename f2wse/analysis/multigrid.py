"""Which statements look like a restriction or a prolongation.

Nothing here has to be right. It says where levels are worth looking for, and guards do the rest.
"""

from collections.abc import Collection, Iterable
from functools import lru_cache

from f2wse.analysis.reachability import procedures_run_by
from f2wse.fortran import tree
from f2wse.fortran.operations import constant
from f2wse.fortran.tree import Designator, Expr, Operation, Scope, Statement, Symbol, Triplet

RATIOS = (2, 3, 4)


def has_transfer(statements: Iterable[Statement]) -> bool:
    """Themselves, or through calls."""
    statements = tuple(statements)
    called = (statement for unit in procedures_run_by(statements) for statement in unit.body)
    return any(map(_is_transfer, tree.walk([*statements, *called])))


def _is_transfer(statement: Statement) -> bool:
    """Whether its subscripts move at two speeds."""
    if not isinstance(statement, tree.Assignment) or statement.target.type.base == "logical":
        return False
    counters, scaled = positions(statement.scope.unit)
    nodes = (node for expr in tree.expressions(statement) for node in tree.subexpressions(expr))
    subscripts = [
        s for node in nodes if isinstance(node, Designator) for s in node.parts[-1].subscripts or ()
    ]
    if any(isinstance(s, Triplet) and abs(constant(s.step) or 1) in RATIOS for s in subscripts):
        return True
    ends = (e for s in subscripts for e in ((s.low, s.high) if isinstance(s, Triplet) else (s,)) if e)
    return any(_is_scaled(end, counters, scaled) for end in ends)


@lru_cache(maxsize=256)
def positions(unit: Scope) -> tuple[frozenset[Symbol], frozenset[Symbol]]:
    """The counters of its loops, and the integers that move faster or slower than such a counter."""
    inside = list(tree.walk(unit.body))
    loops = [s.counter for s in inside if isinstance(s, tree.Do)]
    loops += (counter for s in inside if isinstance(s, tree.Concurrent) for counter in s.counters)
    counters = frozenset(counter.symbol for counter in loops)
    scaled = {counter.symbol for counter in loops if _is_scaled(counter.first, counters, ())}
    for statement in inside:
        if isinstance(statement, tree.Assignment) and _is_scaled(statement.value, counters, ()):
            scaled.update([statement.target.root] if _is_integer(statement.target) else [])
        if isinstance(statement, tree.Do):
            step = abs(constant(statement.counter.step) or 1)
            stores = (s for s in statement.body if isinstance(s, tree.Assignment))
            counted = ((s.target.root, abs(n)) for s in stores if (n := increment(s)))
            scaled.update(symbol for symbol, own in counted if own != step and max(own, step) in RATIOS)
    return counters, frozenset(scaled)


def increment(statement: Statement) -> int | None:
    """The constant, if the statement adds one to an integer variable."""
    if not isinstance(statement, tree.Assignment) or not _is_integer(statement.target):
        return None
    match statement.value:
        case Operation("add", (a, b)) if statement.target in (a, b):
            return constant(b if a == statement.target else a)
        case Operation("sub", (a, b)) if a == statement.target and (amount := constant(b)):
            return -amount
    return None


def _is_integer(variable: Designator) -> bool:
    return variable.type.base == "integer" and not variable.root.shape and not variable.parts[1:]


def _is_scaled(expr: Expr, counters: Collection[Symbol], scaled: Collection[Symbol]) -> bool:
    for node in tree.subexpressions(expr):
        if isinstance(node, Designator) and node.root in scaled:
            return True
        is_ratio = isinstance(node, Operation) and node.name in ("mul", "div") and node.type.base == "integer"
        is_ratio = is_ratio and any(constant(operand) in RATIOS for operand in tree.operands(node))
        if is_ratio and any(
            isinstance(e, Designator) and e.root in counters for e in tree.subexpressions(node)
        ):
            return True
    return False
