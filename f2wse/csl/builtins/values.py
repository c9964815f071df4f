"""Builtins on values and types, and imports."""

from __future__ import annotations

from f2wse.csl import conversions, expressions, modules, places, sweeps
from f2wse.csl import types as t
from f2wse.csl.builtins.registry import Arguments, Fields, builtin
from f2wse.csl.errors import CslError, not_emulated
from f2wse.csl.scopes import Scope
from f2wse.csl.typed import NOTHING, Aggregate, Const, Convert, Expr, Intrinsic

_MAX_STRING = 1 << 20
_IDS = (t.COLOR, t.INPUT_QUEUE, t.OUTPUT_QUEUE, t.UT_ID, t.LOCAL_TASK, t.DATA_TASK, t.CONTROL_TASK, *t.DSRS)


@builtin("as", 2)
def _as(args: Arguments) -> Expr:
    return conversions.cast(args.value(1), args.type(0))


@builtin("bitcast", 2)
def _bitcast(args: Arguments) -> Expr:
    return conversions.bitcast(args.value(1), args.type(0))


@builtin("ptrcast", 2)
def _ptrcast(args: Arguments) -> Expr:
    target, pointer = args.type(0), args.value(1)
    if not isinstance(target, t.Pointer) or not isinstance(pointer.type, t.Pointer):
        raise CslError(f"@ptrcast needs two pointer types, got: '{pointer.type}' and '{target}'")
    if args.scope.comptime:
        raise CslError("comptime pointer cast is not supported")
    return Convert(target, pointer)


@builtin("get_int", 1)
def _get_int(args: Arguments) -> Expr:
    value = args.value(0)
    if isinstance(value.type, t.Enum):
        result: t.Type = value.type.base
    elif value.type in _IDS:
        result = t.U16
    elif t.is_integer(value.type):
        return value
    else:
        raise CslError(f"@get_int cannot be applied to '{value.type}'")
    return Const(result, value.value) if isinstance(value, Const) else Convert(result, value, bitwise=True)


def _array_type(args: Arguments) -> t.Array:
    type_ = args.type(0)
    if not isinstance(type_, t.Array):
        raise CslError(f"@{args.name} needs an array type, got: '{type_}'")
    return type_


@builtin("zeros", 1)
def _zeros(args: Arguments) -> Expr:
    type_ = _array_type(args)
    return Const(type_, places.zero(type_))


@builtin("constants", 2)
def _constants(args: Arguments) -> Expr:
    type_ = _array_type(args)
    return Const(type_, (args.constant(1, type_.element).value,) * type_.count)


@builtin("range", 2, 4)
def _range(args: Arguments) -> Expr:
    type_ = args.type(0)
    if not t.is_integer(type_):
        raise CslError(f"@range needs an integer type, got: '{type_}'")
    bounds = tuple(args.value(number, type_) for number in range(1, len(args)))
    if len(bounds) == 1:
        bounds = (Const(type_, 0), bounds[0], Const(type_, 1))
    if isinstance(bounds[2], Const) and bounds[2].value == 0:
        raise CslError("the step of @range must not be zero")
    known = all(isinstance(bound, Const) for bound in bounds)
    return Const(t.RANGE, bounds) if known else Aggregate(t.RANGE, bounds)


@builtin("range_start range_stop range_step", 1)
def _range_part(args: Arguments) -> Expr:
    bound: Const = args.constant(0, t.RANGE).value[
        ("range_start", "range_stop", "range_step").index(args.name)
    ]
    return bound


@builtin("type_of", 1)
def _type_of(args: Arguments) -> Expr:
    # The operand is checked but never run, so it may be run-time code.
    scope = Scope(args.scope.module, args.scope.unit.resources is None, args.scope)
    return Const(t.TYPE, expressions.reference(args.nodes[0], scope).type)


@builtin("is_same_type", 2)
def _is_same_type(args: Arguments) -> Expr:
    return Const(t.BOOL, args.type(0) == args.type(1))


@builtin("element_type element_count rank dimensions", 1)
def _array_property(args: Arguments) -> Expr:
    subject = expressions.reference(args.nodes[0], args.scope).type
    type_ = _array_type(args) if subject is t.TYPE else subject
    if not isinstance(type_, t.Array):
        raise CslError(f"@{args.name} needs an array, got: '{type_}'")
    return {
        "element_type": Const(t.TYPE, type_.element),
        "element_count": Const(t.U32, type_.count),
        "rank": Const(t.U16, len(type_.shape)),
        "dimensions": Const(t.Array((len(type_.shape),), t.U32), type_.shape),
    }[args.name]


@builtin("has_field", 2)
def _has_field(args: Arguments) -> Expr:
    value = args.value(0)
    type_ = value.value if isinstance(value, Const) and value.type is t.TYPE else value.type
    if not isinstance(type_, t.Struct):
        raise CslError(f"@has_field needs a struct, got: '{type_}'")
    return Const(t.BOOL, args.string(1) in type_.names)


@builtin("fp16", 0)
def _fp16(args: Arguments) -> Expr:
    return Const(t.TYPE, t.F16)


@builtin("is_arch", 1)
def _is_arch(args: Arguments) -> Expr:
    name = args.string(0)
    if name not in ("wse2", "wse3"):
        raise CslError(f"unknown architecture '{name}'")
    return Const(t.BOOL, name == args.chip.name)


@builtin("is_comptime", 0)
def _is_comptime(args: Arguments) -> Expr:
    return Const(t.BOOL, args.scope.comptime)


@builtin("strlen", 1)
def _strlen(args: Arguments) -> Expr:
    return Const(t.COMPTIME_INT, len(args.string(0)))


@builtin("strcat")
def _strcat(args: Arguments) -> Expr:
    text = "".join(args.string(number) for number in range(len(args)))
    if len(text) > _MAX_STRING:
        raise not_emulated(f"a string of more than {_MAX_STRING} characters")
    return Const(t.STRING, text)


@builtin("comptime_assert", 1, 2)
def _comptime_assert(args: Arguments) -> Expr:
    if not args.constant(0, t.BOOL).value:
        raise CslError("comptime_assert failed" + (f": {args.string(1)}" if len(args) == 2 else ""))
    return NOTHING


@builtin("assert", 1)
def _assert(args: Arguments) -> Expr:
    if args.scope.comptime:
        return _comptime_assert(args)
    return Intrinsic(t.VOID, "check_assertion", (args.value(0, t.BOOL),))


@builtin("comptime_print")
def _comptime_print(args: Arguments) -> Expr:
    sweeps.require_sequence(args.scope.unit)
    print(*(args.constant(number).value for number in range(len(args))))
    return NOTHING


@builtin("import_module", 1, 2)
def _import_module(args: Arguments) -> Expr:
    if not args.scope.comptime:
        raise CslError("@import_module is allowed only at file level")
    sweeps.require_sequence(args.scope.unit)
    path = args.settings.sources.find(args.string(0), args.scope.module.path)
    arguments = Fields(args.constant(1), "import parameters").constants() if len(args) == 2 else {}
    return Const(t.MODULE, modules.instantiate(args.scope.unit, path, arguments, args.at))


@builtin("native", private=True)
def _native(args: Arguments) -> Expr:
    """`@native("name", ResultType, arguments...)` calls the emulator."""
    if args.scope.comptime:
        raise CslError("this library function is not available at comptime")
    values = tuple(map(args.value, range(2, len(args))))
    for value in values:
        if value.type.comptime_only and value.type not in (t.STRING, t.COMPTIME_INT, t.COMPTIME_FLOAT):
            raise CslError(f"this library function cannot take a value of type '{value.type}'")
    return Intrinsic(args.type(1), args.string(0), values)
