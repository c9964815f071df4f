"""Function calls: executed at comptime, or specialised and compiled for run time."""

from __future__ import annotations

from collections.abc import Sequence

from f2wse.csl import comptime, conversions, expressions, lowering
from f2wse.csl import syntax as s
from f2wse.csl import types as t
from f2wse.csl.errors import CslError, not_emulated
from f2wse.csl.scopes import Function, Scope
from f2wse.csl.typed import Call, Const, Expr, IndirectCall, Routine, Target, Var, Variable

_MAX_DEPTH = 200


def _is_generic(tree: s.Function) -> bool:
    return any(
        parameter.comptime
        or (isinstance(parameter.type, s.Name) and parameter.type.name in ("anytype", "type"))
        for parameter in tree.parameters
    )


def signature(function: Function) -> t.Signature:
    """The types of a generic function depend on its arguments, so they are all `anytype` here."""
    tree = function.tree
    if _is_generic(tree):
        return t.Signature((t.ANYTYPE,) * len(tree.parameters), t.ANYTYPE, tree.is_task)
    scope = Scope(function.module, True)
    parameters = tuple(expressions.type_value(parameter.type, scope) for parameter in tree.parameters)
    return t.Signature(parameters, expressions.type_value(tree.result, scope), tree.is_task)


def function_pointer(function: Const) -> Const:
    assert isinstance(function.type, t.Signature)
    if function.type.is_task or function.type.result is t.ANYTYPE:
        raise CslError("a task or a generic function has no address")
    return Const(t.Pointer(function.type, const=True), function.value)


def call(node: s.Call, scope: Scope) -> Expr:
    callee = expressions.value(node.callee, scope)
    if isinstance(callee, Target) and isinstance(callee.type, t.Signature):
        callee = callee.pointer
    type_ = callee.type.target if isinstance(callee.type, t.Pointer) else callee.type
    if not isinstance(type_, t.Signature):
        raise CslError(f"a value of type '{callee.type}' cannot be called")
    if type_.is_task:
        raise CslError("a task cannot be called; activate it")
    if len(node.arguments) != len(type_.parameters):
        raise CslError(
            f"function requires {len(type_.parameters)} argument(s), {len(node.arguments)} provided"
        )
    if not isinstance(callee, Const):
        pairs = zip(node.arguments, type_.parameters, strict=True)
        return IndirectCall(type_.result, callee, tuple(expressions.value(a, scope, p) for a, p in pairs))
    function: Function = callee.value
    yields_comptime_value = type_.result is not t.ANYTYPE and type_.result.comptime_only
    arguments = [
        expressions.value(
            argument, scope.at_comptime() if parameter.comptime or yields_comptime_value else scope
        )
        for argument, parameter in zip(node.arguments, function.tree.parameters, strict=True)
    ]
    try:
        return _call_known(function, arguments, scope.comptime or yields_comptime_value)
    except CslError as error:
        if error.at:
            error.notes.append((node.at, f"in this call of '{function.tree.name}'"))
        raise


def _call_known(function: Function, arguments: list[Expr], at_comptime: bool) -> Expr:
    if not at_comptime and _is_generic(function.tree) and all(isinstance(a, Const) for a in arguments):
        # A generic function may take or give comptime-only values, and then has to run now.
        scope = _bind_constants(function, arguments)
        at_comptime = expressions.type_value(function.tree.result, scope).comptime_only
    if at_comptime:
        return _execute(function, arguments)
    routine, passed = specialise(function, arguments)
    return Call(routine.result, routine, passed)


def _bind_constants(function: Function, arguments: Sequence[Expr]) -> Scope:
    scope = Scope(function.module, True)
    for parameter, argument in zip(function.tree.parameters, arguments, strict=True):
        if not isinstance(argument, Const):
            raise CslError(f"argument '{parameter.name}' of a comptime call is a run-time value")
        type_ = expressions.type_value(parameter.type, scope)
        scope.bind(parameter.name, conversions.coerce_constant(argument, type_), parameter.at)
    return scope


def _body(function: Function) -> s.Block:
    if function.tree.body is None:
        raise not_emulated(f"the extern function '{function.tree.name}'", function.tree.at)
    return function.tree.body


def _execute(function: Function, arguments: Sequence[Expr]) -> Const:
    scope = _bind_constants(function, arguments)
    unit = scope.unit
    if unit.depth >= _MAX_DEPTH:
        raise CslError(f"comptime calls are nested more than {_MAX_DEPTH} deep")
    result = expressions.type_value(function.tree.result, scope)
    unit.depth += 1
    try:
        return conversions.coerce_constant(comptime.run_block(_body(function), scope), result)
    finally:
        unit.depth -= 1


def specialise(function: Function, arguments: Sequence[Expr]) -> tuple[Routine, tuple[Expr, ...]]:
    """The routine for these argument types and comptime arguments, and the arguments left to pass."""
    tree = function.tree
    scope = Scope(function.module, False)
    key: list[object] = [function]
    parameters, passed = [], []
    for parameter, given in zip(tree.parameters, arguments, strict=True):
        declared = expressions.type_value(parameter.type, scope)
        argument = conversions.coerce(given, declared)
        type_ = argument.type
        implied = type_.comptime_only and (declared in (t.ANYTYPE, t.TYPE) or tree.inline)
        if parameter.comptime or implied:
            if not isinstance(argument, Const):
                raise CslError(f"argument '{parameter.name}' must be known at comptime")
            scope.bind(parameter.name, argument, parameter.at)
            key.append(argument)
        elif type_.comptime_only:
            raise CslError(f"function parameter type is not valid at runtime: '{type_}'", parameter.at)
        else:
            parameters.append(scope.declare(Variable(parameter.name, type_, parameter.at, False)))
            passed.append(argument)
            key.append(type_)
    routines = scope.unit.routines
    routine = routines.get(tuple(key))
    if routine is None:
        result = expressions.type_value(tree.result, scope)
        if result.comptime_only:
            raise CslError(f"function return type is not valid at runtime: '{result}'", tree.at)
        routine = routines[tuple(key)] = Routine(tree.name, tree.at, tuple(parameters), result)
        routine.body = lowering.lower_body(_body(function), scope, routine)
    return routine, tuple(passed)


def routine_of(function: Function) -> Routine:
    """The routine of a function that is not generic, such as a task or an exported function."""
    types = signature(function).parameters
    if _is_generic(function.tree):
        raise CslError(f"'{function.tree.name}' is generic and cannot be used here", function.tree.at)
    return specialise(function, [placeholder(type_, function) for type_ in types])[0]


def placeholder(type_: t.Type, function: Function) -> Expr:
    """Stands for a run-time argument that the machine supplies."""
    return Var(type_, Variable("argument", type_, function.tree.at, False))
