"""What the routines of strip.csl and pair.csl do, in the terms that cost.py has prices for."""

from typing import NamedTuple

from f2wse.backend.arithmetic.pairs import split
from f2wse.backend.plan import Instruction
from f2wse.ir.nodes import Const


class Work(NamedTuple):
    """For each cell, but for the first two."""

    operations: float  # on DSDs
    changes: float = 0  # of DSDs
    copies: float = 0
    adds: float = 0
    others: float = 0  # cycles


def _mapped(cycles: float) -> Work:
    return Work(2.3, others=cycles)  # an @map takes as long to start as so many operations


def _sum(*parts: Work) -> Work:
    return Work(*map(sum, zip(*parts, strict=True)))


_MOVE = Work(1.5, 1, copies=2)
_CHECK = Work(25, 8, adds=1, others=0.5)
_COMPARE = _sum(Work(6, adds=6), _CHECK)
_WATCH = Work(5, adds=2, others=1)  # for underflow
_DIVISION = _sum(Work(36, 2, copies=1, adds=22, others=13), _WATCH)
_EXTREMUM = _sum(_COMPARE, _mapped(7), _mapped(7), Work(2, adds=2))
_VECTOR = {
    **dict.fromkeys(("load", "fetch", "fetch_negated", "load_slot", "fetch_slot", "save"), _MOVE),
    **dict.fromkeys(("load_scalar", "fetch_scalar"), Work(2, copies=2)),
    **dict.fromkeys(("shift", "neg"), Work(1, copies=2)),
    **dict.fromkeys(("store", "store_words"), _sum(_MOVE, _CHECK)),
    **dict.fromkeys(("min", "max"), _EXTREMUM),
    **dict.fromkeys(("ge", "eq"), _sum(_COMPARE, Work(2, copies=2), _mapped(5))),
    **dict.fromkeys(("load_words", "from_f32"), Work(1, 0.5, copies=1)),
    "from_i32": _sum(_mapped(6), _mapped(6), Work(3, adds=3)),
    "from_bool": _sum(Work(1, copies=1), _mapped(4)),
    "add": Work(20, adds=20),
    "quick_add": Work(11, adds=11),
    "mul": _sum(Work(25, copies=2, adds=15, others=8), _WATCH),
    "times": _sum(Work(16, copies=1, adds=7, others=7), _WATCH),
    "square": _sum(Work(18, copies=1, adds=11, others=6), _WATCH),
    "scale": Work(3, adds=2, others=2),
    "scale_safely": Work(1, others=2),
    "exp": Work(320, 25, copies=45, adds=200, others=130),
    "log": Work(380, 25, copies=50, adds=240, others=150),
    "pow": Work(720, 55, copies=100, adds=450, others=300),
    **dict.fromkeys(("sin", "cos"), Work(520, 40, copies=75, adds=340, others=190)),
    "div": _sum(_DIVISION, Work(14, adds=7, others=7)),
    "over": _sum(_DIVISION, Work(11, copies=3)),
    "over_short": _sum(Work(12, copies=1, adds=7, others=5), _WATCH),
    "sqrt": Work(62, 4, copies=2, adds=32, others=29),
    "abs": Work(4, 1, adds=4),
    "sign": Work(7, 1, adds=7),
    "gt": _sum(_COMPARE, Work(2, copies=2)),
    "negate_test": _mapped(5),
    "select": _sum(_mapped(7), _mapped(7), Work(1, 2, adds=1)),
}

# Cycles of scalar code, by operator.
_SCALAR = {
    **dict.fromkeys(("neg", "real", "rounded", "select"), 6),
    **dict.fromkeys(("abs", "double", "sign"), 20),
    **dict.fromkeys(("lt", "le", "gt", "ge", "eq", "ne", "min", "max"), 45),
    **dict.fromkeys(("add", "sub", "mul", "floor", "ceil"), 80),
    **dict.fromkeys(("int", "ifloor", "iceil", "nint", "sqrt"), 250),
    **dict.fromkeys(("div", "mod", "modulo", "powi", "hypot"), 450),
    **dict.fromkeys(("exp", "sin", "cos"), 1500),
    "quick_add": 55,
    "pow": 4500,
}
_OTHER_FUNCTION = 2500
_EACH = 30  # cycles for the loop that calls one for each cell
_RESIZE = 16  # changes of DSDs
FEWEST_HALVED = 8  # cells


def scalar_cycles(operator: str) -> float:
    return _SCALAR.get(operator, _OTHER_FUNCTION)


def work_of(instruction: Instruction, cells: int) -> Work:
    name, operands = instruction.name, instruction.operands
    if name.startswith("fold_"):
        operator = "quick_add" if name == "fold_add" else "max"
        levels = max(0, (cells - 1).bit_length() - FEWEST_HALVED.bit_length() + 1)
        level, halved = _sum(_VECTOR[operator], Work(3, 3 + _RESIZE, copies=3)), 1 - 0.5**levels
        rest = (scalar_cycles(operator) + _EACH) * 0.5**levels
        fixed = level.operations * levels, level.changes * levels + _RESIZE * (levels > 0)
        return Work(*fixed, level.copies * halved, level.adds * halved, level.others * halved + rest)
    match operands:
        case (str() as function,):
            return Work(1, others=scalar_cycles(function) + _EACH)
        case (Const(factor),) if name == "times" and not split(factor)[1]:
            short = Work(13, copies=1, adds=6, others=4 if factor == round(factor) else 6)
            return _sum(short, _WATCH) if abs(factor) < 1 else short
        case (Const(factor),) if name.startswith("scale") and abs(factor) < 1:
            return _sum(_VECTOR[name], _WATCH)
    return _VECTOR[name]
