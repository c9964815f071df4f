"""Which statements may run in a loop that goes on until their results have converged."""

from collections.abc import Iterable, Iterator

from f2wse.analysis.call_graph import CallGraph
from f2wse.analysis.reachability import procedures_run_by
from f2wse.fortran import tree
from f2wse.fortran.tree import Block, Designator, Expr, Literal, Operation, Statement, Symbol


def is_iterated(graph: CallGraph, statements: Block, loops_of_jumps: Iterable[Block]) -> bool:
    """Whether a loop around them, through calls too, may wait for something other than a count or a time."""
    around = graph.runners(statements)
    loops = [
        tuple(tree.walk([loop]))
        for loop in around.difference(statements)
        if isinstance(loop, tree.Do | tree.While)
    ]
    loops += [loop for loop in loops_of_jumps if not around.isdisjoint(loop)]
    return any(_waits(graph, loop) for loop in loops)


def _waits(graph: CallGraph, loop: Block) -> bool:
    """`loop` has all the statements of a loop, at any depth."""
    first, inside = loop[0], set(loop)
    conditions = [first.condition] if isinstance(first, tree.While) else []
    for statement in (statement for statement in loop if _may_leave(statement, first)):
        tests = (s for s in graph.enclosing(statement) if s in inside and isinstance(s, tree.If))
        conditions += (condition for test in tests for condition in tree.expressions(test))
        conditions += statement.reads if isinstance(statement, tree.HostOnly) and not statement.stops else ()
    parts = [part for condition in conditions for part in _parts(condition)]
    if not parts:  # only a STOP in a procedure can end it, unless it is counted
        return not isinstance(first, tree.Do)
    clocks = _clocks([*loop, *(s for unit in procedures_run_by(loop) for s in tree.walk(unit.body))])
    clocks |= {first.counter.symbol} if isinstance(first, tree.Do) else set()
    return any(not _is_about(part, clocks) for part in parts)


def _may_leave(statement: Statement, loop: Statement) -> bool:
    if isinstance(statement, tree.Jump):
        return statement.kind != "cycle" and (statement.kind != "exit" or statement.construct == loop.line)
    return isinstance(statement, tree.HostOnly) and (statement.stops or statement.labels != ())


def _parts(condition: Expr) -> Iterator[Expr]:
    if isinstance(condition, Operation) and condition.name in ("and", "or", "not"):
        for argument in condition.args:
            yield from _parts(argument)
    elif not isinstance(condition, Literal):
        yield condition


def _is_about(expr: Expr, symbols: set[Symbol]) -> bool:
    """Whether its arithmetic takes one of them, other than as a subscript or an argument."""
    if isinstance(expr, Operation):
        return any(_is_about(argument, symbols) for argument in expr.args)
    return isinstance(expr, Designator) and expr.last in symbols


def _clocks(statements: Block | list[Statement]) -> set[Symbol]:
    """The scalars that these statements only ever move on."""
    moved: set[Symbol] = set()
    reset: set[Symbol] = set()
    for store in (s for s in statements if isinstance(s, tree.Assignment) and not s.target.last.shape):
        value = store.value
        is_step = isinstance(value, Operation) and value.name == "add" and store.target in value.args
        (moved if is_step else reset).add(store.target.last)
    return moved - reset
