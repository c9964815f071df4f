"""The one builtin behind the functions of `<math>`."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from f2wse.csl import conversions
from f2wse.csl import types as t
from f2wse.csl.builtins.registry import Arguments, builtin
from f2wse.csl.errors import CslError
from f2wse.csl.typed import Const, Expr, Intrinsic

_ALSO_FOR_INTEGERS = ("abs", "max", "min", "sign")
_PREDICATES: dict[str, Callable[..., Any]] = {
    "isNaN": math.isnan,
    "isInf": math.isinf,
    "isFinite": math.isfinite,
    "signbit": lambda x: math.copysign(1, x) < 0,
}
# The SDK has the other functions at run time only.
_AT_COMPTIME: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "max": max,
    "min": min,
    "sign": lambda x: (x > 0) - (x < 0),
    "ceil": lambda x: math.ceil(x) if math.isfinite(x) else x,
    "floor": lambda x: math.floor(x) if math.isfinite(x) else x,
    "fscale": lambda x, exponent: x * 2.0 ** min(exponent, 1000),
    "tanh": math.tanh,
    "sig": lambda x: (1 + math.tanh(x / 2)) / 2,
    **_PREDICATES,
}


@builtin("math", 2, 3, private=True)
def _math(args: Arguments) -> Expr:
    name = args.string(0)
    operands = tuple(map(args.value, range(1, len(args))))
    type_ = operands[0].type
    if not (t.is_float(type_) or (t.is_integer(type_) and name in _ALSO_FOR_INTEGERS)):
        raise CslError(f"'{name}' of <math> cannot be applied to '{type_}'")
    result = t.BOOL if name in _PREDICATES else type_
    if not args.scope.comptime:
        return Intrinsic(result, f"math_{name}", operands)
    if name not in _AT_COMPTIME:
        raise CslError(f"'{name}' of <math> is not available at comptime")
    value = _AT_COMPTIME[name](*(operand.value for operand in operands if isinstance(operand, Const)))
    return conversions.checked_float(float(value), result) if t.is_float(result) else Const(result, value)
