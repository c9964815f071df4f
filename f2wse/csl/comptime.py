"""Executes statements at comptime: layout blocks, comptime blocks, and functions called from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from f2wse.csl import conversions, expressions, operators, places, sweeps
from f2wse.csl import syntax as s
from f2wse.csl import types as t
from f2wse.csl.errors import CslError
from f2wse.csl.scopes import Scope
from f2wse.csl.typed import NOTHING, Const, Place, items_of

# More than any loop over a wafer needs; stops a loop that would never end.
_MAX_ITERATIONS = 2_000_000


class Exit(NamedTuple):
    """Why a statement ended early."""

    kind: str  # break, continue or return
    label: str | None = None
    value: Const = NOTHING


def run_block(block: s.Block, scope: Scope) -> Const:
    """Runs the body of a function or a top-level block, and gives what it returns."""
    exit_ = execute(block, scope)
    if exit_ and exit_.kind != "return":
        raise CslError(f"'{exit_.kind}' has no matching loop", block.at)
    return exit_.value if exit_ else NOTHING


def execute(node: s.Node, scope: Scope) -> Exit | None:
    try:
        return _HANDLERS[type(node)](node, scope)
    except CslError as error:
        error.locate(node.at)
        raise


def _block(node: s.Block, scope: Scope) -> Exit | None:
    inner = scope.nested()
    for statement in node.statements:
        if exit_ := execute(statement, inner):
            leaves_this_block = exit_.kind == "break" and node.label and exit_.label == node.label
            return None if leaves_this_block else exit_
    return None


def _variable(node: s.Variable, scope: Scope) -> None:
    check_local(node)
    type_ = expressions.type_value(node.type, scope) if node.type else None
    if node.value:
        value = expressions.constant(node.value, scope, type_)
    else:
        assert type_ is not None
        value = Const(type_, places.zero(type_) if t.is_aggregate(type_) else None)
    variable = scope.bind(node.name, value, node.at, mutable=node.kind == "var")
    if scope.unit.sweep:
        scope.unit.sweep.locals.add(variable)


def check_local(node: s.Variable) -> None:
    if node.kind == "param" or node.linkage:
        raise CslError(f"'{node.linkage or node.kind}' is allowed only at file level")
    if not node.value and (node.kind != "var" or not node.type):
        raise CslError(f"only 'var' and 'extern const' variables may be uninitialized: '{node.name}'")


def assigned_place(node: s.Assign, scope: Scope) -> Place:
    place = expressions.reference(node.target, scope)
    if not isinstance(place, Place) or not places.is_mutable(place):
        raise CslError("cannot assign to a constant")
    return place


def is_discard(node: s.Assign) -> bool:
    return isinstance(node.target, s.Name) and node.target.name == "_"


def _assign(node: s.Assign, scope: Scope) -> None:
    value = expressions.constant(node.value, scope)
    if is_discard(node):
        return
    place = assigned_place(node, scope)
    address = places.static_address(place)
    if address is None or not address.variable.known:
        raise CslError("cannot assign to a run-time variable at comptime")
    if scope.unit.sweep and address.variable not in scope.unit.sweep.locals:
        raise sweeps.Sequential
    if node.op:
        result = operators.binary(node.op, places.read(place), value)
        assert isinstance(result, Const)
        value = result
    places.write(address, conversions.coerce_constant(value, place.type).value)


def _evaluate(node: s.Evaluate, scope: Scope) -> None:
    if not isinstance(expressions.value(node.value, scope), Const):
        raise CslError("this cannot be done at comptime")


def _return(node: s.Return, scope: Scope) -> Exit:
    return Exit("return", value=expressions.constant(node.value, scope) if node.value else NOTHING)


def _if(node: s.If, scope: Scope) -> Exit | None:
    taken = node.then if expressions.constant(node.condition, scope, t.BOOL).value else node.otherwise
    return execute(taken, scope) if taken else None


def _switch(node: s.Switch, scope: Scope) -> Exit | None:
    return execute(expressions.taken_arm(expressions.constant(node.subject, scope), node.arms, scope), scope)


def _is_for(exit_: Exit, loop: s.While | s.For) -> bool:
    return exit_.kind != "return" and exit_.label in (None, loop.label)


def _swept_iteration(loop: s.While | s.For, scope: Scope) -> None:
    exit_ = execute(loop.body, scope)
    if exit_ and not (exit_.kind == "continue" and _is_for(exit_, loop)):
        raise sweeps.Sequential


def _sweep_while(node: s.While, scope: Scope) -> bool:
    """Takes a loop of the form `while (i < limit) : (i += 1)`."""
    test, step = node.condition, node.step
    if not (
        isinstance(test, s.Binary)
        and test.op == "<"
        and isinstance(test.left, s.Name)
        and isinstance(test.right, s.Name | s.Literal)
        and isinstance(step, s.Assign)
        and isinstance(step.target, s.Name)
        and isinstance(step.value, s.Literal)
        and (step.target.name, step.op, step.value.value) == (test.left.name, "+", 1)
    ):
        return False
    counter = scope.find(test.left.name)
    if not (counter and counter.mutable and t.is_integer(counter.type)):
        return False
    if not expressions.constant(test, scope, t.BOOL).value:
        return False
    start, stop = counter.value, expressions.constant(test.right, scope, counter.type).value

    def body(value: Any) -> None:
        counter.value = value
        _swept_iteration(node, scope)

    done = stop - start <= _MAX_ITERATIONS and sweeps.run(scope.unit, range(start, stop), body)
    counter.value = stop if done else start
    return done


def _while(node: s.While, scope: Scope) -> Exit | None:
    if scope.unit.in_layout_block and not scope.unit.sweep and _sweep_while(node, scope):
        return None
    for _ in range(_MAX_ITERATIONS):
        if not expressions.constant(node.condition, scope, t.BOOL).value:
            return None
        exit_ = execute(node.body, scope)
        if exit_ and not (exit_.kind == "continue" and _is_for(exit_, node)):
            return None if _is_for(exit_, node) else exit_
        if node.step:
            execute(node.step, scope)
    raise CslError(f"this comptime loop did not end within {_MAX_ITERATIONS} iterations")


def elements(sequence: Const) -> Sequence[Const]:
    if sequence.type is t.RANGE:
        start, stop, step = sequence.value
        values = range(start.value, stop.value, step.value)
        if values[_MAX_ITERATIONS:]:
            raise CslError(f"this comptime loop has more than {_MAX_ITERATIONS} iterations")
        return [Const(start.type, value) for value in values]
    items = items_of(sequence)
    if items is None:
        raise CslError(f"'for' needs an array or a range, got: '{sequence.type}'")
    return [item for item in items if isinstance(item, Const)]


def iteration_scope(node: s.For, scope: Scope, item: Const, index: int) -> Scope:
    inner = scope.nested()
    inner.bind(node.name, item, node.at)
    if node.index_name:
        inner.bind(node.index_name, Const(t.COMPTIME_INT, index), node.at)
    return inner


def _for(node: s.For, scope: Scope) -> Exit | None:
    sequence = expressions.constant(node.sequence, scope)
    items = elements(sequence)

    def body(value: Any) -> None:
        _swept_iteration(node, iteration_scope(node, scope, Const(items[0].type, value), 0))

    counted = sequence.type is t.RANGE and not node.index_name
    if counted and sweeps.run(scope.unit, [item.value for item in items], body):
        return None
    for index, item in enumerate(items):
        exit_ = execute(node.body, iteration_scope(node, scope, item, index))
        if exit_ and not (exit_.kind == "continue" and _is_for(exit_, node)):
            return None if _is_for(exit_, node) else exit_
    return None


_HANDLERS: dict[type, Callable[[Any, Scope], Exit | None]] = {
    s.Block: _block,
    s.ComptimeBlock: lambda node, scope: _block(node.body, scope),
    s.Variable: _variable,
    s.Assign: _assign,
    s.Evaluate: _evaluate,
    s.Return: _return,
    s.Jump: lambda node, scope: Exit(node.kind, node.label),
    s.If: _if,
    s.Switch: _switch,
    s.While: _while,
    s.For: _for,
}
