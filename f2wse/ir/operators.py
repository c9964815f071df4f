"""The IR's operators: their types, their meaning on constants, and a constructor that folds.

All have Fortran's meaning. Integer `div` and `mod` truncate towards zero, `modulo` follows the
divisor's sign, `sign(a, b)` is |a| with b's sign bit, and `powi` takes an integer exponent. `floor` and
`ceil` give reals; `int`, `ifloor`, `iceil` and `nint` give integers. Integers wrap. `min` and `max` skip
a NaN, and of two zeros give the first if it is a constant, or else either. No operator traps, so both
arms of `select(condition, a, b)` may be computed.
`rounded(x)` is x, as a product that must not be fused with the addition that follows, or as a
quotient that must be correctly rounded.
Whatever takes f32 takes f64 too, but never both at once. `real` converts to f32, and `double` to f64.
"""

import math
import operator
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from f2wse.ir.nodes import Const, Expr, Number, Op, Type

REAL, DOUBLE, INT, BOOL = Type.REAL, Type.DOUBLE, Type.INT, Type.BOOL
LARGEST_REAL = 3.4028234663852886e38
SMALLEST_REAL = 2.0**-126  # that has all its digits
TINY_REAL = 2 * SMALLEST_REAL  # stands on the device for every smaller real(8) but zero
LARGEST_INT = 2**31 - 1


@dataclass(frozen=True, slots=True)
class Operator:
    results: dict[tuple[Type, ...], Type]  # by argument types
    fold: Callable[..., Any]


def _divide(a: Any, b: Any) -> Any:
    if isinstance(a, float):
        return a / b
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _mod(a: Any, b: Any) -> Any:
    return math.fmod(a, b) if isinstance(a, float) else a - _divide(a, b) * b


def _powi(a: Any, n: int) -> Any:
    if isinstance(a, float) or 0 <= n < 64:
        return a**n
    if abs(a) > 1 and n > 0:
        raise OverflowError
    return _divide(1, a) ** (2 + n % 2) if n < 0 else a ** (2 + n % 2)


def _nearest(a: float) -> int:
    return int(a + math.copysign(math.nextafter(0.5, 0), a))


_Results = dict[tuple[Type, ...], Type]
_FUNCTION: _Results = {(REAL,): REAL, (DOUBLE,): DOUBLE}
_FUNCTION_OF_TWO: _Results = {(REAL, REAL): REAL, (DOUBLE, DOUBLE): DOUBLE}
_TO_INTEGER: _Results = dict.fromkeys(_FUNCTION, INT)
_UNARY: _Results = {**_FUNCTION, (INT,): INT}
_BINARY: _Results = {**_FUNCTION_OF_TWO, (INT, INT): INT}
_ORDER: _Results = dict.fromkeys(_BINARY, BOOL)
_EQUALITY: _Results = {**_ORDER, (BOOL, BOOL): BOOL}

OPERATORS: dict[str, Operator] = {
    "add": Operator(_BINARY, operator.add),
    "sub": Operator(_BINARY, operator.sub),
    "mul": Operator(_BINARY, operator.mul),
    "div": Operator(_BINARY, _divide),
    "mod": Operator(_BINARY, _mod),
    "modulo": Operator(_BINARY, operator.mod),
    "min": Operator(_BINARY, min),
    "max": Operator(_BINARY, max),
    "sign": Operator(_BINARY, math.copysign),
    "neg": Operator(_UNARY, operator.neg),
    "abs": Operator(_UNARY, abs),
    "pow": Operator(_FUNCTION_OF_TWO, math.pow),
    "powi": Operator({(kind, INT): kind for kind in (REAL, DOUBLE, INT)}, _powi),
    **{
        name: Operator(_FUNCTION, getattr(math, name))
        for name in (
            "sqrt",
            "exp",
            "log",
            "log10",
            "sin",
            "cos",
            "tan",
            "asin",
            "acos",
            "sinh",
            "cosh",
            "tanh",
        )
    },
    **{name: Operator(_FUNCTION_OF_TWO, getattr(math, name)) for name in ("atan2", "hypot")},
    "floor": Operator(_FUNCTION, lambda a: math.copysign(math.floor(a), a)),
    "ceil": Operator(_FUNCTION, lambda a: math.copysign(math.ceil(a), a)),
    "rounded": Operator(_FUNCTION, float),
    "real": Operator({(INT,): REAL, (DOUBLE,): REAL}, float),
    "double": Operator({(INT,): DOUBLE, (REAL,): DOUBLE}, float),
    "int": Operator(_TO_INTEGER, int),
    "ifloor": Operator(_TO_INTEGER, math.floor),
    "iceil": Operator(_TO_INTEGER, math.ceil),
    "nint": Operator(_TO_INTEGER, _nearest),
    **{name: Operator(_ORDER, getattr(operator, name)) for name in ("lt", "le", "gt", "ge")},
    "eq": Operator(_EQUALITY, operator.eq),
    "ne": Operator(_EQUALITY, operator.ne),
    "and": Operator({(BOOL, BOOL): BOOL}, operator.and_),
    "or": Operator({(BOOL, BOOL): BOOL}, operator.or_),
    "not": Operator({(BOOL,): BOOL}, operator.not_),
    "select": Operator({(BOOL, t, t): t for t in Type}, lambda condition, a, b: a if condition else b),
}

# The backend's own, which no region holds. `estimate(b)` is near 1 / b, as runtime/csl/vectors.csl needs it
# for `quotient(a, b, estimate(b))`. `reciprocal(b)` is 1 / b if multiplying by it will do, and otherwise 0.
_LOWERED: dict[str, _Results] = {
    "estimate": {(REAL,): REAL},
    "reciprocal": {(REAL,): REAL},
    "quotient": {(REAL, REAL, REAL): REAL},
    "quick_add": {(DOUBLE, DOUBLE): DOUBLE},  # its error is relative to the larger operand
    "truth": {(BOOL,): REAL},  # positive where a test of pairs holds
}


def const(value: Number) -> Const:
    return Const(value, BOOL if isinstance(value, bool) else INT if isinstance(value, int) else REAL)


def number(value: float, kind: Type) -> Const:
    """A constant of an integer or real type, such as the zero that goes with some operand."""
    return Const(float(value) if kind.is_real else int(value), kind)


def op(name: str, *args: Expr) -> Expr:
    """`name(args)` with its type, folded where that is exact. Raises TypeError for a wrong operand."""
    if name in _LOWERED:
        return Op(name, args, _LOWERED[name][tuple(arg.type for arg in args)])
    result = OPERATORS[name].results.get(tuple(arg.type for arg in args))
    if result is None:
        raise TypeError(f"{name} does not take ({', '.join(arg.type for arg in args)})")
    return _folded(name, args, result) or _identity(name, args) or Op(name, args, result)


def _folded(name: str, args: tuple[Expr, ...], result: Type) -> Const | None:
    """Each step rounds to its type. What overflows or is undefined is left to run time."""
    values = [single(arg) for arg in args if isinstance(arg, Const)]
    if len(values) < len(args):
        return None
    try:
        value = OPERATORS[name].fold(*values)
    except (ArithmeticError, ValueError):
        return None
    if result is BOOL:
        return Const(bool(value), BOOL)
    return Const(single(Const(value, result)), result) if fits(value, result) else None


def fits(value: float, kind: Type) -> bool:
    """Whether a number is a finite one of this integer or real type."""
    if kind is INT:
        return -LARGEST_INT - 1 <= value <= LARGEST_INT
    # Up to half a unit in the last place above the largest f32 still rounds to it.
    return abs(value) < (LARGEST_REAL * (1 + 2**-25) if kind is REAL else math.inf)


def single(constant: Const) -> Number:
    """The constant, rounded to its type."""
    if constant.type is DOUBLE:
        return float(constant.value)
    if constant.type is not REAL:
        return int(constant.value) if constant.type is INT else bool(constant.value)
    return array("f", [constant.value])[0]


def _identity(name: str, args: tuple[Expr, ...]) -> Expr | None:
    match name, args:
        case ("add" | "sub", (x, Const(0, Type.INT))) | ("add", (Const(0, Type.INT), x)):
            return x
        case "add", (zero, x) if x.type.is_real and zero == Const(-0.0, x.type):
            return x
        case ("mul" | "div" | "powi", (x, Const(1))) | ("mul", (Const(1), x)):
            return x
        case "real", (Op("double", (x,)),):
            return x if x.type is REAL else op("real", x)
        case ("neg", (Op("neg", (x,)),)) | ("not", (Op("not", (x,)),)):
            return x
        case "select", (Const(condition), a, b):
            return a if condition else b
        case ("and" | "or", (Const() as known, x)) | ("and" | "or", (x, Const() as known)):
            return x if known.value == (name == "and") else known
    return None
