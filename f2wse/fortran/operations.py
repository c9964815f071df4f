"""Elemental operations with Fortran's typing, folded in the precision of their kind."""

import math
import operator
from array import array
from collections.abc import Callable
from typing import Any

from f2wse.fortran.tree import INTEGER, LOGICAL, Expr, Literal, Operation, Type, Value


def divide(a: Any, b: Any) -> Any:
    if isinstance(a, float):
        return a / b
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _power(a: Any, b: Any) -> Any:
    if isinstance(a, float):
        return math.pow(a, b)
    if abs(a) > 1 and b > 64:
        raise OverflowError
    return a**b if b >= 0 else divide(1, a) ** -b


def _nearest(a: float) -> int:
    whole = math.trunc(a)
    return whole + (int(math.copysign(1, a)) if abs(a - whole) >= 0.5 else 0)


COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}  # the same test with its sides exchanged
REAL_FUNCTIONS = (
    *("sqrt", "exp", "log", "log10", "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh"),
    *("tanh", "asinh", "acosh", "atanh", "erf", "erfc", "gamma", "hypot"),
)
_FOLDS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", *COMPARISONS)},
    **{name: getattr(math, name) for name in REAL_FUNCTIONS},
    "div": divide,
    "pow": _power,
    "mod": lambda a, b: math.fmod(a, b) if isinstance(a, float) else a - divide(a, b) * b,
    "modulo": operator.mod,
    "min": min,
    "max": max,
    "abs": abs,
    "sign": lambda a, b: math.copysign(a, b) if isinstance(a, float) else abs(a) * (-1 if b < 0 else 1),
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.not_,
    "iand": operator.and_,
    "ior": operator.or_,
    "ieor": operator.xor,
    "select": lambda condition, a, b: a if condition else b,
    "convert": lambda a: a,
    **dict.fromkeys(("ichar", "iachar"), lambda a: ord(a) if len(a) == 1 else math.nan),
    "floor": math.floor,
    "ceiling": math.ceil,
    "nint": _nearest,
    "aint": lambda a: math.copysign(math.trunc(a), a),
    "anint": lambda a: math.copysign(_nearest(a), a),
}
TRUE, FALSE = Literal(True, LOGICAL), Literal(False, LOGICAL)


def integer(value: int) -> Literal:
    return Literal(value, INTEGER)


def constant(expr: Expr | None) -> int | None:
    """The value of an integer literal."""
    return int(expr.value) if isinstance(expr, Literal) and expr.type.base == "integer" else None


def literal(value: Value, type: Type) -> Literal | None:
    """The value rounded to the type, or None if it does not fit."""
    if type.base == "real":
        number = array("f", [float(value)])[0] if type.kind == 4 else float(value)
        return Literal(number, type) if math.isfinite(number) and type.kind <= 8 else None
    if type.base == "integer":
        return Literal(int(value), type) if abs(int(value)) < 2 ** (8 * type.kind - 1) else None
    return Literal(value, type)


def convert(expr: Expr, type: Type) -> Expr:
    return expr if expr.type == type else make("convert", (expr,), type)


def common_type(*args: Expr) -> Type:
    return max((arg.type for arg in args), key=lambda type: (type.base == "real", type.kind))


def apply(name: str, *args: Expr) -> Expr:
    """The operation on operands of intrinsic type, which are converted as Fortran would."""
    if name == "select":
        return make(name, args, args[1].type)
    if name == "pow" and args[1].type.base == "integer" and args[0].type.base == "real":
        return make(name, args, args[0].type)
    type = common_type(*args)
    return make(name, tuple(convert(arg, type) for arg in args), LOGICAL if name in COMPARISONS else type)


def make(name: str, args: tuple[Expr, ...], type: Type) -> Expr:
    """The operation on operands that need no conversion, folded where possible."""
    rank = max(arg.rank for arg in args)
    values = [arg.value for arg in args if isinstance(arg, Literal)]
    if len(values) == len(args) and name in _FOLDS:
        if name in COMPARISONS and isinstance(values[0], str):
            width = max(len(str(value)) for value in values)
            values = [str(value).ljust(width) for value in values]
        try:
            if folded := literal(_FOLDS[name](*values), type):
                return folded
        except (ArithmeticError, ValueError):
            pass
    simpler = _identity(name, args, type)
    return simpler if simpler and simpler.rank == rank else Operation(name, args, type, rank)


def _identity(name: str, args: tuple[Expr, ...], type: Type) -> Expr | None:
    match name, args:
        case "select", (Literal(condition), a, b):
            return a if condition else b
        case "select", (_, a, b) if a == b:
            return a
        case "select", (condition, Literal(True), b) if type.base == "logical":
            return make("or", (condition, b), type)
        case "select", (condition, a, Literal(False)) if type.base == "logical":
            return make("and", (condition, a), type)
        case ("and" | "or", (Literal() as known, x)) | ("and" | "or", (x, Literal() as known)):
            return x if known.value == (name == "and") else known
        case "min" | "max", (Literal(float(start)), x) if math.isnan(start):
            return x
        case "not", (Operation("not", (x,)),):
            return x
        case ("add" | "sub", (x, Literal(0))) | ("add", (Literal(0), x)) if type.base == "integer":
            return x
        case ("mul" | "div", (x, Literal(1))) | ("mul", (Literal(1), x)) if type.base == "integer":
            return x
    return None


def both(*conditions: Expr) -> Expr:
    result: Expr = TRUE
    for condition in conditions:
        result = apply("and", result, condition)
    return result


def conjuncts(condition: Expr) -> list[Expr]:
    match condition:
        case Operation("and", (a, b)):
            return conjuncts(a) + conjuncts(b)
        case Operation("not", (Operation("or", (a, b)),)):
            return conjuncts(negation(a)) + conjuncts(negation(b))
        case Literal(True):
            return []
    return [condition]


_OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


def negation(condition: Expr) -> Expr:
    """Only comparisons of integers are turned round, since a real may be NaN."""
    match condition:
        case Operation(name=name, args=args) if name in _OPPOSITES and args[0].type.base == "integer":
            return make(_OPPOSITES[name], args, condition.type)
    return apply("not", condition)
