"""The operations of the dialects `arith` and `math`, in terms of the IR's operators."""

import math
from collections.abc import Callable
from functools import partial

from f2wse.ir.nodes import Const, Expr, Type
from f2wse.ir.operators import const, number, op

Formula = Callable[..., Expr]

_FUNCTIONS = "sqrt exp log log10 sin cos tan asin acos sinh cosh tanh atan2 floor ceil"

# Operations that mean just what one operator means, for reals and for integers.
ON_REALS = {
    **{f"arith.{name}f": name for name in ("add", "sub", "mul", "div", "neg")},
    **{f"math.{name}": name for name in _FUNCTIONS.split()},
    "arith.minnumf": "min",
    "arith.maxnumf": "max",
    "math.absf": "abs",
    "math.copysign": "sign",
    "math.powf": "pow",
    "math.fpowi": "powi",
}
ON_INTEGERS = {
    **{f"arith.{name}i": name for name in ("add", "sub", "mul")},
    **{f"arith.{name}si": name for name in ("div", "min", "max")},
    "arith.remsi": "mod",
    "math.absi": "abs",
    "math.ipowi": "powi",
}
ON_LOGICALS = {"arith.andi": "and", "arith.ori": "or", "arith.xori": "ne"}

# Comparisons by their predicates. All but `une` are false for a NaN, as in Fortran.
OF_REALS = {"oeq": "eq", "une": "ne", "olt": "lt", "ole": "le", "ogt": "gt", "oge": "ge"}
OF_INTEGERS = {"eq": "eq", "ne": "ne", "slt": "lt", "sle": "le", "sgt": "gt", "sge": "ge"}

CONVERSIONS = {f"arith.{name}" for name in ("sitofp", "fptosi", "extf", "truncf")}
CONVERSIONS |= {f"arith.{name}" for name in ("index_cast", "extsi", "trunci", "extui", "uitofp")}


def _unordered(a: Expr, b: Expr) -> Expr:
    return op("or", op("ne", a, a), op("ne", b, b))


def _keeping_nan(name: str, a: Expr, b: Expr) -> Expr:
    return op("select", _unordered(a, b), op("add", a, b), op(name, a, b))


def _truncated(x: Expr) -> Expr:
    return op("sign", op("floor", op("abs", x)), x)


def _rounded(x: Expr) -> Expr:
    """The fraction is exact, where x + 0.5 would not be."""
    whole = op("floor", op("abs", x))
    goes_up = op("ge", op("sub", op("abs", x), whole), number(0.5, x.type))
    return op("sign", op("select", goes_up, op("add", whole, number(1, x.type)), whole), x)


# These use their operands once.
FORMULAS: dict[str, Formula] = {
    **{name: partial(op, operator) for name, operator in (ON_REALS | ON_INTEGERS | ON_LOGICALS).items()},
    "arith.select": partial(op, "select"),
    "math.atan": lambda x: op("atan2", x, number(1, x.type)),
    "math.exp2": lambda x: op("pow", number(2, x.type), x),
    "math.fma": lambda a, b, c: op("add", op("mul", a, b), c),
    "math.log2": lambda x: op("div", op("log", x), number(math.log(2), x.type)),
    "math.rsqrt": lambda x: op("div", number(1, x.type), op("sqrt", x)),
}
# These repeat their operands, which should therefore have been computed already.
REPEATING: dict[str, Formula] = {
    "arith.minimumf": partial(_keeping_nan, "min"),
    "arith.maximumf": partial(_keeping_nan, "max"),
    "arith.floordivsi": lambda a, b: op("div", op("sub", a, op("modulo", a, b)), b),
    "math.round": _rounded,
    "math.trunc": _truncated,
}

_OPPOSITES = {"ult": "oge", "ule": "ogt", "ugt": "ole", "uge": "olt", "ueq": "one", "ord": "uno"}


def compared(predicate: str, a: Expr, b: Expr) -> Expr:
    """Any predicate of `arith.cmpf`."""
    if predicate in _OPPOSITES:
        return op("not", compared(_OPPOSITES[predicate], a, b))
    if predicate == "one":
        return op("or", op("lt", a, b), op("gt", a, b))
    if predicate == "uno":
        return _unordered(a, b)
    return op(OF_REALS[predicate], a, b) if predicate in OF_REALS else const(predicate == "true")


def converted(name: str, x: Expr, kind: Type) -> Expr:
    """Raises TypeError for a conversion that the IR lacks."""
    is_unsigned = name in ("arith.extui", "arith.uitofp")
    if x.type is Type.BOOL:
        return op("select", x, number(1 if is_unsigned else -1, kind), number(0, kind))
    if is_unsigned or kind is Type.BOOL:
        raise TypeError(name)
    return x if x.type is kind else op({Type.REAL: "real", Type.DOUBLE: "double", Type.INT: "int"}[kind], x)


def constant(value: float, kind: Type) -> Expr:
    """The IR's own constants are finite."""
    if kind is Type.BOOL:
        return Const(bool(value), kind)
    if math.isfinite(value):
        return number(value, kind)
    return op("div", number(0 if math.isnan(value) else math.copysign(1, value), kind), number(0, kind))
