"""The inverse trigonometric functions, which CSL's <math> lacks, from operations that it has."""

import math

from f2wse.analysis.builder import Builder
from f2wse.analysis.plain import load
from f2wse.fortran.operations import apply, convert, make
from f2wse.fortran.tree import Expr, Literal, Type

NAMES = ("atan", "atan2", "asin", "acos")
_TERMS = 8  # of the Taylor series: below tan(pi/8), the next is under 5e-8 of the sum


def angle(builder: Builder, name: str, type: Type, *args: Expr) -> Expr:
    def number(value: float) -> Expr:
        return convert(Literal(value, Type("real", 8)), type)

    def held(value: Expr) -> Expr:
        copy = load(builder.temporary(name, type))
        builder.store(copy, value)
        return copy

    def other_side(x: Expr) -> Expr:
        return make("sqrt", (apply("mul", apply("sub", one, x), apply("add", one, x)),), type)

    one, first = number(1), held(args[0])
    if name in ("asin", "acos"):
        y, x = (first, held(other_side(first)))[:: 1 if name == "asin" else -1]
    else:
        y, x = first, held(args[1]) if name == "atan2" else one

    rise, run = apply("abs", y), apply("abs", x)
    steep = apply("gt", rise, run)
    small, large = held(apply("min", rise, run)), held(apply("max", rise, run))
    far = apply("gt", small, apply("mul", number(math.tan(math.pi / 8)), large))
    above = apply("select", far, apply("sub", small, large), small)
    below = apply(
        "select", far, apply("add", small, large), apply("select", apply("gt", large, number(0)), large, one)
    )
    slope = held(apply("div", above, below))
    square, series = held(apply("mul", slope, slope)), number(0)
    for term in reversed(range(_TERMS)):
        series = apply("sub", number(1 / (2 * term + 1)), apply("mul", square, series))
    octant = held(
        apply("add", apply("mul", slope, series), apply("select", far, number(math.pi / 4), number(0)))
    )
    quadrant = held(apply("select", steep, apply("sub", number(math.pi / 2), octant), octant))
    is_left = apply("lt", apply("sign", one, x), number(0))
    size = apply("select", is_left, apply("sub", number(math.pi), quadrant), quadrant)
    unless_nan = apply(
        "select", apply("eq", apply("add", rise, run), apply("add", rise, run)), size, apply("add", x, y)
    )
    return apply("sign", unless_nan, y)
