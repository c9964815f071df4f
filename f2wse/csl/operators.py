"""Unary and binary operators: their type rules, and their results on constants."""

import math
import operator
from collections.abc import Callable
from typing import Any

from f2wse.csl import conversions
from f2wse.csl import types as t
from f2wse.csl.errors import CslError, not_emulated
from f2wse.csl.typed import Binary, Const, Expr, Unary

_HUGE = 1 << t.MAX_INTEGER_BITS


def _too_large() -> CslError:
    return not_emulated(f"an integer of more than {t.MAX_INTEGER_BITS} bits")


def _quotient(left: Any, right: Any) -> Any:
    """Integer division rounds towards zero."""
    if right == 0:
        raise CslError("division by zero")
    if isinstance(left, float):
        return left / right
    return left // right if (left < 0) == (right < 0) else -(-left // right)


def _remainder(left: Any, right: Any) -> Any:
    return left - right * _quotient(left, right)


COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": _quotient,
    "%": _remainder,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}


def unary(op: str, operand: Expr) -> Expr:
    type_ = operand.type
    if op == "!":
        conversions.coerce(operand, t.BOOL)
    elif not (t.is_integer(type_) or (op == "-" and t.is_float(type_))):
        raise CslError(f"operator '{op}' cannot be applied to '{type_}'")
    if not isinstance(operand, Const):
        _check_has_run_time_type(type_)
        return Unary(type_, op, operand)
    if op == "!":
        return Const(type_, not operand.value)
    if op == "~":
        return Const(type_, type_.wrap(~operand.value) if isinstance(type_, t.Int) else ~operand.value)
    return conversions.checked_integer(-operand.value, type_)


def binary(op: str, left: Expr, right: Expr) -> Expr:
    if op in ("<<", ">>"):
        return _shift(op, left, right)
    type_ = conversions.common_type(left.type, right.type)
    left, right = conversions.coerce(left, type_), conversions.coerce(right, type_)
    if op in ("==", "!="):
        valid = not t.is_aggregate(type_) and type_ not in t.VECTORS
    else:
        valid = t.is_integer(type_) or (t.is_float(type_) and op not in "%&|^")
    if not valid:
        raise CslError(f"operator '{op}' cannot be applied to '{type_}'")
    if not (isinstance(left, Const) and isinstance(right, Const)):
        _check_has_run_time_type(type_)
        if op in "/%" and isinstance(right, Const) and t.is_integer(type_) and right.value == 0:
            raise CslError("division by zero")
        return Binary(t.BOOL if op in COMPARISONS else type_, op, left, right)
    if op in COMPARISONS:
        return Const(t.BOOL, COMPARISONS[op](left.value, right.value))
    result = _ARITHMETIC[op](left.value, right.value)
    if t.is_float(type_):
        if math.isnan(result):
            raise CslError("the result of this comptime operation is NaN")
        return conversions.checked_float(result, type_)
    if not -_HUGE < result < _HUGE:
        raise _too_large()
    if isinstance(type_, t.Int) and not type_.low <= result <= type_.high:
        raise CslError(f"integer overflow: {result} does not fit in '{type_}'")
    return Const(type_, result)


def _shift(op: str, left: Expr, right: Expr) -> Expr:
    type_ = left.type
    if not (t.is_integer(type_) and t.is_integer(right.type)):
        raise CslError(f"operator '{op}' cannot be applied to '{type_}' and '{right.type}'")
    negative = isinstance(right, Const) and right.value < 0
    if negative or (isinstance(right.type, t.Int) and right.type.signed):
        raise CslError("expected unsigned value for shift amount")
    if not (isinstance(left, Const) and isinstance(right, Const)):
        _check_has_run_time_type(type_)
        return Binary(type_, op, left, right)
    if op == "<<" and (right.value > t.MAX_INTEGER_BITS or not -_HUGE < left.value << right.value < _HUGE):
        raise _too_large()
    result = left.value << right.value if op == "<<" else left.value >> right.value
    return Const(type_, type_.wrap(result) if isinstance(type_, t.Int) else result)


def _check_has_run_time_type(type_: t.Type) -> None:
    if type_.comptime_only:
        raise CslError(f"a value of type '{type_}' cannot depend on run-time values; give it a type with @as")
