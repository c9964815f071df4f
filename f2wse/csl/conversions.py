"""Implicit coercions, `@as` and `@bitcast`."""

import math
import struct
from typing import Any

from f2wse.csl import calls
from f2wse.csl import types as t
from f2wse.csl.errors import CslError, not_emulated
from f2wse.csl.typed import Address, Const, Convert, Expr, Select, aggregate, items_of


def mismatch(expected: object, got: object) -> CslError:
    return CslError(f"expected type '{expected}', got: '{got}'")


def widens(source: t.Type, target: t.Type) -> bool:
    if isinstance(source, t.Int) and isinstance(target, t.Int):
        return target.low <= source.low and source.high <= target.high
    return source is t.F16 and target is t.F32


def coerce(value: Expr, target: t.Type) -> Expr:
    source = value.type
    if source is target or target is t.ANYTYPE or source == target:
        return value
    if isinstance(value, Const):
        if t.is_integer(source) and t.is_integer(target):
            return checked_integer(value.value, target)
        if t.is_float(source) and t.is_float(target) and (source, target) != (t.F32, t.F16):
            return checked_float(value.value, target)
        if isinstance(source, t.Signature) and isinstance(target, t.Pointer):
            return coerce(calls.function_pointer(value), target)
    elif isinstance(value, Select) and source.comptime_only:
        return Select(target, value.condition, coerce(value.then, target), coerce(value.otherwise, target))
    elif widens(source, target):
        return Convert(target, value)
    if isinstance(source, t.Pointer) and isinstance(target, t.Pointer):
        return _coerce_pointer(value, source, target)
    if isinstance(source, t.Struct) and source.tag is None and isinstance(target, t.Struct):
        return fill_struct(target, source.names, _parts(value, target))
    if isinstance(source, t.Array) and isinstance(target, t.Array) and source.shape == target.shape:
        return aggregate(target, tuple(coerce(item, target.element) for item in _parts(value, target)))
    raise mismatch(target, source)


def coerce_constant(value: Const, target: t.Type) -> Const:
    result = coerce(value, target)
    assert isinstance(result, Const)
    return result


def _parts(value: Expr, target: t.Type) -> tuple[Expr, ...]:
    items = items_of(value)
    if items is None:
        raise mismatch(target, value.type)
    return items


def _coerce_pointer(value: Expr, source: t.Pointer, target: t.Pointer) -> Expr:
    array = source.target
    decays = target.many and not source.many and isinstance(array, t.Array) and array.element == target.target
    same = source.many == target.many and source.target == target.target
    if (source.const and not target.const) or not (decays or same or target.target is t.ANYOPAQUE):
        raise mismatch(target, source)
    if not isinstance(value, Const):
        return Convert(target, value)
    if decays:
        return Const(target, Address(value.value.variable, (*value.value.path, 0)))
    return Const(target, value.value)


def fill_struct(target: t.Struct, names: tuple[str, ...], items: tuple[Expr, ...]) -> Expr:
    if not target.names and not names and len(items) == len(target.types):
        return aggregate(target, tuple(map(coerce, items, target.types)))
    if len(names) != len(items):
        raise CslError(f"expected named fields for '{target}'")
    given = dict(zip(names, items, strict=True))
    for name in names:
        if name not in target.names:
            raise CslError(f"'{target}' has no field '{name}'")
    fields = []
    for number, (name, type_) in enumerate(zip(target.names, target.types, strict=True)):
        item = given.get(name) or (target.defaults[number] if target.defaults else None)
        if item is None:
            raise CslError(f"missing field '{name}' of '{target}'")
        fields.append(coerce(item, type_))
    return aggregate(target, tuple(fields))


def checked_integer(value: int, type_: t.Type) -> Const:
    if isinstance(type_, t.Int) and not type_.low <= value <= type_.high:
        raise CslError(f"integer value {value} cannot be coerced to type '{type_}'")
    return Const(type_, value)


def checked_float(value: float, type_: t.Type) -> Const:
    return Const(type_, type_.round(value) if isinstance(type_, t.Float) else value)


def common_type(left: t.Type, right: t.Type) -> t.Type:
    """The type in which two operands, or the two arms of an `if`, meet."""
    if left is right or left == right:
        return left
    for narrow, wide in ((left, right), (right, left)):
        if (
            (narrow is t.COMPTIME_INT and isinstance(wide, t.Int))
            or (narrow is t.COMPTIME_FLOAT and isinstance(wide, t.Float))
            or widens(narrow, wide)
        ):
            return wide
    raise mismatch(left, right)


def cast(value: Expr, target: t.Type) -> Expr:
    """`@as`"""
    source = value.type
    for type_ in (source, target):
        if not (t.is_integer(type_) or t.is_float(type_) or type_ is t.BOOL or isinstance(type_, t.Enum)):
            return coerce(value, target)
    if isinstance(value, Select) and source.comptime_only:
        return Select(target, value.condition, cast(value.then, target), cast(value.otherwise, target))
    if not isinstance(value, Const):
        if target.comptime_only:
            raise CslError(f"cannot convert a run-time value to '{target}'")
        return value if source is target else Convert(target, value)
    number = value.value
    if target is t.BOOL:
        return Const(target, number != 0)
    if t.is_float(target):
        try:
            return checked_float(float(number), target)
        except OverflowError:
            raise CslError(f"this integer is too large for '{target}'") from None
    if t.is_float(source) and not math.isfinite(number):
        raise CslError(f"cannot convert {number} to '{target}'")
    if not t.is_integer(source):
        number = int(number)
    if isinstance(target, t.Enum):
        if number not in target.values:
            raise CslError(f"{number} is not a value of '{target}'")
        return Const(target, number)
    if isinstance(source, t.Int) and isinstance(target, t.Int):
        return Const(target, target.wrap(number))
    return checked_integer(number, target)


def _width(type_: t.Type) -> int | None:
    if isinstance(type_, t.Int):
        return type_.bits
    if isinstance(type_, t.Enum):
        return type_.base.bits
    plain = isinstance(type_, t.Float | t.Pointer) or type_ in (t.COLOR, t.LOCAL_TASK, t.DATA_TASK)
    return 8 * t.size_of(type_) if plain else None


def bitcast(value: Expr, target: t.Type) -> Expr:
    source = value.type
    width = _width(source)
    if width is None or width != _width(target):
        raise CslError(f"@bitcast needs two types of the same width, got: '{source}' and '{target}'")
    if isinstance(value, Const) and isinstance(source, t.Int) and isinstance(target, t.Pointer):
        raise not_emulated("a pointer to a fixed address, such as a configuration register,")
    if not isinstance(value, Const) or isinstance(source, t.Pointer) or isinstance(target, t.Pointer):
        return Convert(target, value, bitwise=True)
    bits: Any = value.value
    if isinstance(source, t.Float):
        bits = int.from_bytes(struct.pack(f"<{source.code}", bits), "little")
    bits %= 1 << width
    if isinstance(target, t.Float):
        return Const(target, struct.unpack(f"<{target.code}", bits.to_bytes(width // 8, "little"))[0])
    return Const(target, target.wrap(bits) if isinstance(target, t.Int) else bits)
