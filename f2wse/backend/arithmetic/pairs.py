"""Turns a formula in double precision into instructions for the two registers of strip.csl.

    a*(b + c) - d   ->   load b; fetch c; add; fetch a; mul; fetch_negated d; quick_add

Tests of pairs run there too, so that a selection can drop whatever went wrong in the arm that it leaves.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count, islice

from f2wse.backend.arithmetic.quotients import is_power_of_two, odd_part, reciprocal
from f2wse.backend.plan import Instruction, Paired
from f2wse.ir.nodes import Const, Expr, Op, Read, Reduction, Type
from f2wse.ir.operators import SMALLEST_REAL, TINY_REAL, const, fits, number, op, single
from f2wse.ir.walk import subexpressions
from f2wse.passes.cells import varies

SHORT_DIVISOR = 2**12  # one with no more digits than this has exact products with both halves of an f32
STAND_IN, STAND_INS = 2.0**128, 2**24  # a value beyond the range travels as one of so many multiples of it
TO_INTEGER = frozenset({"int", "ifloor", "iceil", "nint"})
_ROUTINES = frozenset({"add", "quick_add", "mul", "min", "max", "sign", "neg", "abs", "gt", "ge", "eq"})
# The functions of strip_functions.csl, with the slots that each works in.
STRIP_FUNCTIONS = {"exp": 2, "log": 3, "sin": 3, "cos": 3, "pow": 4}
SHORTEST_FUNCTION = 4  # cells; scalar code is quicker for fewer
_COMMUTING = frozenset({"add", "quick_add", "mul", "eq"})
_ARITHMETIC = frozenset({"add", "sub", "mul", "div"})
_PASSING = frozenset({"neg", "abs", "min", "max", "sign", "floor", "ceil"})  # these never round


def split(value: float) -> tuple[float, float]:
    """The high and the low word, as the launcher and runtime/wafer.py make them."""
    if not fits(value, Type.REAL):
        multiple = max(1, round(min(abs(value) / STAND_IN, STAND_INS - 1)))
        return math.copysign(math.inf, value), math.copysign(STAND_INS - multiple, -value)
    if 0 < abs(value) < TINY_REAL:
        return math.copysign(TINY_REAL, value), 0.0
    high = _nearest(value)
    value = high + _nearest(value - high) if value else value
    high = _nearest(value)
    return high, value - high if abs(value - high) >= SMALLEST_REAL else 0.0


def _nearest(value: float) -> float:
    return single(const(float(value)))


def is_paired(expr: Expr) -> bool:
    """Whether this is an operation on vectors that takes or gives pairs."""
    if not isinstance(expr, Op):
        return False
    takes_pairs = expr.name == "truth" or any(arg.type is Type.DOUBLE for arg in expr.args)
    return (takes_pairs or expr.type is Type.DOUBLE) and varies(expr)


def needs_strips(formula: Expr) -> bool:
    """Otherwise it only copies pairs or clears them, if it has any."""
    if formula.type is Type.DOUBLE:
        return not isinstance(formula, Read) and formula != number(0, Type.DOUBLE)
    return any(map(is_paired, subexpressions(formula)))


def with_quick_sums(expr: Expr, is_operand: bool = False) -> Expr:
    """The quicker addition errs by as much as its terms do, if they have ever been rounded.

    So the slower is kept only for a sum that is all the arithmetic between its terms and its use.
    """
    if not isinstance(expr, Op) or not varies(expr):
        return expr
    args = tuple(with_quick_sums(arg, expr.name in _ARITHMETIC) for arg in expr.args)
    is_sum = expr.type is Type.DOUBLE and expr.name in ("add", "sub")
    if is_sum and (is_operand or not all(map(_is_exact, args))):
        return op("quick_add", args[0], args[1] if expr.name == "add" else op("neg", args[1]))
    return replace(expr, args=args)


def _is_exact(expr: Expr) -> bool:
    match expr:
        case Op("mul", (Const() as factor, x)) | Op("mul", (x, Const() as factor)):
            return is_power_of_two(factor) and _is_exact(x)
        case Op(name, args) if name != "double" and varies(expr):
            return (name in _PASSING or name == "select") and all(map(_is_exact, args[-2:]))
    return True


def _is_test(expr: Expr) -> bool:
    if not isinstance(expr, Op) or expr.type is not Type.BOOL:
        return False
    return any(map(_is_test, expr.args)) if expr.name in ("and", "or", "not") else is_paired(expr)


def with_truths(expr: Expr) -> Expr:
    """A formula as single precision sees it: a test of pairs is a real that is positive where it holds."""
    if _is_test(expr):
        return op("gt", op("truth", expr), const(0.0))
    if isinstance(expr, Op) and not is_paired(expr):
        return replace(expr, args=tuple(map(with_truths, expr.args)))
    return expr


def paired(target: Read | Reduction, formula: Expr, vector: Callable[[Expr], Read], length: int) -> Paired:
    """`vector` computes beforehand a part that is no pair. A `length` of 0 makes functions scalar code."""
    conversion = formula.name if isinstance(formula, Op) and formula.type is not Type.DOUBLE else None
    root = _reduced(formula.args[0] if isinstance(formula, Op) and conversion else formula)
    machine = _Machine(root, vector, STRIP_FUNCTIONS if length >= SHORTEST_FUNCTION else {})
    machine.evaluate(root)
    if conversion in TO_INTEGER:
        machine.emit("to_integers", str(conversion))
    return Paired(target, tuple(machine.instructions), machine.slots)


def _reduced(expr: Expr) -> Expr:
    """In fewer operators. Each part that is no pair and no test of pairs stands in a conversion."""
    if not varies(expr) and expr.type is Type.BOOL:
        return op("select", expr, number(1, Type.DOUBLE), number(0, Type.DOUBLE))
    if not varies(expr):
        return expr if expr.type is Type.DOUBLE else op("double", expr)
    if expr.type is not Type.DOUBLE and not _is_test(expr):
        return Op("double", (expr,), Type.DOUBLE)

    def made(name: str, *args: Expr) -> Op:
        return Op(name, tuple(map(_reduced, args)), Type.DOUBLE)

    match expr:
        case Op("sub", (a, b)):
            return made("add", a, op("neg", b))
        case Op("lt" | "le" as name, (a, b)):
            return made("gt" if name == "lt" else "ge", b, a)
        case Op("ne", (a, b)):
            return Op("not", (made("eq", a, b),), Type.DOUBLE)
        case Op("and", (a, b)):
            return made("select", a, b, const(False))
        case Op("or", (a, b)):
            return made("select", a, const(True), b)
        case Op("rounded", (Op("div", (a, b)),)):
            return made("exact_div", a, b)
        case Op("rounded", (inner,)):
            return _reduced(inner)
        case Op(name, args) if name != "double":
            return made(name, *args)
    return expr


def _parts(expr: Expr) -> tuple[Expr, ...]:
    """The operands that the machine itself computes."""
    return expr.args if isinstance(expr, Op) and expr.name != "double" and varies(expr) else ()


class _Machine:
    def __init__(self, root: Expr, vector: Callable[[Expr], Read], functions: Mapping[str, int]) -> None:
        self.vector = vector
        self.workspaces = {"div": 1, "sqrt": 1, **functions}  # the slots that these routines need
        self.instructions: list[Instruction] = []
        self.slots = 0
        self.saved: dict[Expr, int] = {}  # the slots that are in use
        self.uses: Counter[Expr] = Counter()  # that are still to come
        pending = [root]
        while pending:
            self.uses[node := pending.pop()] += 1
            pending += _parts(node) if self.uses[node] == 1 else ()

    def emit(self, name: str, *operands: Expr | int | str) -> None:
        self.instructions.append(Instruction(name, operands))

    def free_slots(self, wanted: int) -> list[int]:
        slots = list(islice((number for number in count() if number not in self.saved.values()), wanted))
        self.slots = max(self.slots, slots[-1] + 1)
        return slots

    def park(self, expr: Expr) -> None:
        """Leaves the value in a slot until its last use. If it is new, it is in the accumulator too."""
        if expr not in self.saved:
            self.compute(expr)
            (self.saved[expr],) = self.free_slots(1)
            self.emit("save", self.saved[expr])

    def used(self, expr: Expr) -> None:
        self.uses[expr] -= 1
        if not self.uses[expr]:
            self.saved.pop(expr, None)

    def is_ready(self, expr: Expr) -> bool:
        """Whether it can be put in either register without spoiling the other."""
        match expr:
            case Read() | Op("neg", (Read(),)):
                return True
        return expr in self.saved or not varies(expr)

    def evaluate(self, expr: Expr, uses: int = 1) -> None:
        """Into the accumulator."""
        if expr in self.saved:
            self.emit("load_slot", self.saved[expr])
        elif self.uses[expr] > uses and not self.is_ready(expr):
            self.park(expr)
        else:
            self.compute(expr)
        for _ in range(uses):
            self.used(expr)

    def fetch(self, expr: Expr) -> None:
        """Into the operand."""
        if expr in self.saved:
            self.emit("fetch_slot", self.saved[expr])
        elif not varies(expr):
            self.emit("fetch_scalar", expr)
        elif isinstance(expr, Op):
            self.emit("fetch_negated", *expr.args)
        else:
            self.emit("fetch", expr)
        self.used(expr)

    def both(self, a: Expr, b: Expr, commutes: bool = False) -> None:
        """The longer is computed first, so that few slots are in use at a time."""
        if a == b:
            self.evaluate(a, uses=2)
            self.emit("shift")
            return
        if not self.is_ready(a) and not self.is_ready(b):
            self.park(max(b, a, key=lambda side: sum(1 for _ in subexpressions(side))))
        if self.is_ready(b) or commutes:
            first, second = (a, b) if self.is_ready(b) else (b, a)
            self.evaluate(first)
            self.fetch(second)
        else:
            self.evaluate(b)
            self.emit("shift")
            self.evaluate(a)

    def compute(self, expr: Expr) -> None:
        match expr:
            case _ if not varies(expr):
                self.emit("load_scalar", expr)
            case Op("double", (inner,)):
                self.emit("load_words", self.vector(inner))
                self.emit(f"from_{inner.type}")
            case Op("select", (test, a, b)):
                self.park(test)
                self.both(a, b)
                self.emit("select", self.saved[test])
                self.used(test)
            case Op("mul", (a, b)) if varies(a) != varies(b):
                self.times(*((a, b) if varies(a) else (b, a)))
            case Op("mul", (a, b)) if a == b:
                self.evaluate(a, uses=2)
                self.emit("square")
            case Op("div", (a, b)) if not varies(b):
                self.evaluate(a)
                self.over(b)
            case Op(name, (a, b)):
                self.both(a, b, name in _COMMUTING)
                self.apply(name, "each_with_operand")
            case Op(name, (a,)):
                self.evaluate(a)
                self.apply(name, "each")
            case _:
                self.emit("load", expr)

    def apply(self, name: str, loop: str) -> None:
        """What has no routine for vectors is done by a loop of scalar code."""
        if name in self.workspaces:
            self.emit(name, *self.free_slots(self.workspaces[name]))
        elif name in _ROUTINES or name == "not":
            self.emit("negate_test" if name == "not" else name)
        else:
            self.emit(loop, name.removeprefix("exact_"))

    def times(self, vector: Expr, factor: Expr) -> None:
        self.evaluate(vector)
        if (short := _as_single(factor)) and is_power_of_two(short):
            is_computed = isinstance(vector, Op) and vector.name in (*_ARITHMETIC, "quick_add")
            self.emit("scale_safely" if is_computed and abs(short.value) < 1 else "scale", short)
        else:
            self.emit("times", factor)

    def over(self, divisor: Expr) -> None:
        short = _as_single(divisor)
        if short and odd_part(short) < SHORT_DIVISOR and (factor := reciprocal(short)):
            self.emit("over_short", short, factor)
        else:
            self.emit("over", divisor, *self.free_slots(1))


def _as_single(expr: Expr) -> Const | None:
    """The constant as an f32, if that holds it exactly."""
    if isinstance(expr, Const) and abs(expr.value) >= SMALLEST_REAL and split(expr.value) == (expr.value, 0):
        return const(float(expr.value))
    return None
