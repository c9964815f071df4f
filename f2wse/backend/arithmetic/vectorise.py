"""Turns one local formula into DSD operations, routines of vectors.csl, and `@map` for the rest."""

import math
from collections.abc import Callable
from dataclasses import replace

from f2wse.backend.arithmetic.pairs import STRIP_FUNCTIONS, is_paired, needs_strips, paired, with_truths
from f2wse.backend.plan import Builtin, Fold, Mapped, Operation, Paired, Plan, kernels_of, vectors
from f2wse.ir.nodes import Const, Expr, Op, Read, Reduction, Type
from f2wse.ir.operators import const, op
from f2wse.ir.walk import subexpressions
from f2wse.passes.cells import varies

BUILTINS = {"add": "fadds", "sub": "fsubs", "mul": "fmuls", "neg": "fnegs", "abs": "fabss"}

MOST_MAPPED_VECTORS = 4  # each takes a descriptor register, and the vendor does not say how many there are

# The shortest vector for which each routine is quicker than @map.
SHORTEST = {
    "div": 8,
    "quotient": 8,
    "estimate": 8,
    "sqrt": 8,
    "max": 16,
    "min": 16,
    "sign": 16,
    "select": 48,
    "fold": 16,
}
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
ZERO = const(0.0)
ROUTINE_VECTORS = 3  # that vectors.csl works in


def vectorise(
    target: Read | Reduction, value: Expr, scratch: Callable[[Type], Read], length: int
) -> list[Operation]:
    """Only the last operation writes the target. `scratch` makes a new vector for intermediate results.

    With a `length` of 0 no routine is called.
    """
    value = with_truths(value)
    builder = _Builder(value, length)
    if value.type is Type.DOUBLE and (needs_strips(value) or not isinstance(target, Read)):
        builder.in_pairs(target, value)
        return _share_scratch(builder.operations, builder.values, scratch)
    result = builder.operand(ZERO if isinstance(value, Const) and value.type is Type.DOUBLE else value)
    if isinstance(target, Read) and builder.operations:
        last = builder.operations.pop()
        assert isinstance(last, Builtin | Mapped | Paired)
        builder.operations.append(replace(last, target=target))
    elif isinstance(target, Read):
        builder.operations.append(Builtin(_move(value.type), target, (result,)))
    else:
        halves = value.type is Type.REAL and length >= SHORTEST["fold"]
        builder.operations.append(Fold(target, builder.vector(value), halves))
    return _share_scratch(builder.operations, builder.values, scratch)


def is_routine(operation: Operation) -> bool:
    if isinstance(operation, Fold):
        return operation.halves
    return isinstance(operation, Builtin) and operation.name.startswith("vectors.")


def longest_routine(plan: Plan) -> int:
    """The longest vector that vectors.csl is given, or 0."""
    return max((k.length for k in kernels_of(plan) if any(map(is_routine, k.operations))), default=0)


def has_routines(plan: Plan) -> bool:
    """Whether it would be another plan with a `length` of 0."""
    formulas = (o for kernel in kernels_of(plan) for o in kernel.operations if isinstance(o, Paired))
    return longest_routine(plan) > 0 or any(
        i.name in STRIP_FUNCTIONS for f in formulas for i in f.instructions
    )


def routine_words(plan: Plan) -> int:
    return ROUTINE_VECTORS * 2 * math.ceil(longest_routine(plan) / 2)


def _move(kind: Type) -> str:
    return "fmovs" if kind.is_real else "mov32"


def has_builtin(expr: Expr) -> bool:
    match expr:
        case Op("rounded", (inner,), Type.REAL):
            return not isinstance(inner, Op) or has_builtin(inner)
    return isinstance(expr, Op) and expr.type is Type.REAL and expr.name in BUILTINS


def _scaled(expr: Expr) -> tuple[Expr, Expr] | None:
    """As a scalar and a vector, if it is their product."""
    match expr:
        case Op("mul", (a, b)) if varies(a) != varies(b):
            return (b, a) if varies(a) else (a, b)
    return None


def _threshold(condition: Expr) -> Op | None:
    """As a comparison of a real vector with a scalar, in that order, if it is one."""
    match condition:
        case Op(name, (a, b)) if name in _MIRRORED and a.type is Type.REAL and varies(a) != varies(b):
            return condition if varies(a) else Op(_MIRRORED[name], (b, a), Type.BOOL)
    return None


class _Builder:
    def __init__(self, formula: Expr, length: int) -> None:
        self.length = length
        self.formula = formula
        self.operations: list[Operation] = []
        self.values: set[Read] = set()  # intermediate results, each written once
        self.known: dict[Expr, Expr] = {}

    def new_value(self, kind: Type) -> Read:
        value = Read(f"%{len(self.values)}", (), kind)
        self.values.add(value)
        return value

    def builtin(self, name: str, kind: Type, *sources: Expr) -> Read:
        target = self.new_value(kind)
        self.operations.append(Builtin(name, target, sources))
        return target

    def operand(self, expr: Expr) -> Expr:
        if not isinstance(expr, Op) or not varies(expr):
            return expr
        if expr.name == "rounded" and has_builtin(expr):
            return self.operand(expr.args[0])
        if expr not in self.known and is_paired(expr):
            self.known[expr] = target = self.new_value(expr.type)
            self.in_pairs(target, expr)
        elif expr not in self.known:
            lower = (
                self.arithmetic if has_builtin(expr) else self.call if self.has_routine(expr) else self.mapped
            )
            self.known[expr] = lower(expr)
        return self.known[expr]

    def in_pairs(self, target: Read | Reduction, formula: Expr) -> None:
        operation = paired(target, formula, lambda part: self.vector(with_truths(part)), self.length)
        self.operations.append(operation)

    def vector(self, expr: Expr) -> Read:
        operand = self.operand(expr)
        return operand if isinstance(operand, Read) else self.builtin(_move(expr.type), expr.type, operand)

    def has_routine(self, expr: Op) -> bool:
        if expr.type is not Type.REAL or self.length < SHORTEST.get(expr.name, math.inf):
            return False
        if expr.name == "select":
            return isinstance(expr.args[0], Read) or _threshold(expr.args[0]) is not None
        # Of two zeros, max and min give a constant that comes first, which @fmaxs might not.
        return expr.name not in ("max", "min") or expr.args[0] != const(-0.0)

    def call(self, expr: Op) -> Read:
        match expr:
            case Op("div", (a, b)) if varies(b):
                return self.routine(
                    "divide", self.vector(a), self.operand(b), self.operand(op("estimate", b))
                )
            case Op("div", (a, b)):
                return self.routine("divide_by", self.operand(a), b, op("reciprocal", b))
            case Op("quotient", (a, b, estimate)):
                return self.routine("divide", self.vector(a), self.operand(b), self.operand(estimate))
            case Op("select", (condition, a, b)):
                arms = self.operand(a), self.operand(b), const(a == ZERO)
                if test := _threshold(condition):
                    return self.routine(f"select_{test.name}", *map(self.operand, test.args), *arms)
                return self.routine("select", condition, *arms)
            case Op("max" | "min", (zero, x)) if zero == ZERO:
                return self.parts(zero, x, expr)
            case Op("max" | "min", (Op() as inner, c)) | Op("max" | "min", (c, Op() as inner)) if (
                self.is_chain(expr, inner)
            ):
                return self.routine(f"{expr.name}_of_three", *map(self.operand, (*inner.args, c)))
        return self.routine(expr.name, *map(self.operand, expr.args))

    def is_chain(self, outer: Op, inner: Op) -> bool:
        """Whether one test for NaN can serve both."""
        is_alike = inner.name == outer.name and varies(inner) and inner not in self.known
        return is_alike and self.has_routine(inner) and inner.args[0] != ZERO

    def routine(self, name: str, *sources: Expr) -> Read:
        return self.builtin(f"vectors.{name}", Type.REAL, *sources)

    def parts(self, zero: Expr, x: Expr, wanted: Op) -> Read:
        """max(0, x) and min(0, x), as upwind fluxes have them. The second comes cheaply after the first."""
        vector, lower = self.operand(x), op("min", zero, x)
        self.known[op("max", zero, x)] = result = self.routine("positive_part", vector)
        if lower in subexpressions(self.formula):
            self.known[lower] = negative = self.routine("negative_part", vector, result)
            return negative if wanted == lower else result
        return result

    def arithmetic(self, expr: Op) -> Read:
        if expr.name in ("add", "sub"):
            orders = [expr.args, expr.args[::-1]] if expr.name == "add" else [expr.args]
            for base, product in orders:
                if varies(base) and product not in self.known and (parts := _scaled(product)):
                    factor = parts[0] if expr.name == "add" else op("neg", parts[0])
                    sources = self.operand(base), self.operand(parts[1]), factor
                    return self.builtin("fmacs", expr.type, *sources)
        if (parts := _scaled(expr)) and parts[0] == const(2.0):  # a sum is the quicker
            return self.builtin("fadds", expr.type, self.operand(parts[1]), self.operand(parts[1]))
        return self.builtin(BUILTINS[expr.name], expr.type, *(self.operand(arg) for arg in expr.args))

    def mapped(self, formula: Op) -> Read:
        parts = self.inputs(formula, is_shallow=False)
        if sum(map(varies, parts)) > MOST_MAPPED_VECTORS:
            parts = self.inputs(formula, is_shallow=True)
        inputs = {part: self.operand(part) for part in parts}
        target = self.new_value(formula.type)
        self.operations.append(Mapped(target, formula, tuple(inputs.items())))
        return target

    def inputs(self, formula: Op, is_shallow: bool) -> dict[Expr, None]:
        """What to compute ahead of a mapped formula and pass to it."""
        if formula.name == "rounded" and isinstance(division := formula.args[0], Op):
            formula = division
        found: dict[Expr, None] = {}
        for arg in formula.args:
            if (
                isinstance(arg, Op)
                and varies(arg)
                and not (is_shallow or has_builtin(arg) or self.has_routine(arg) or is_paired(arg))
            ):
                found |= self.inputs(arg, is_shallow)
            elif not isinstance(arg, Const):
                found[arg] = None
        return found


def _share_scratch(
    operations: list[Operation], values: set[Read], scratch: Callable[[Type], Read]
) -> list[Operation]:
    """A result may overwrite an operand that dies in the same operation."""
    last_use = {value: index for index, operation in enumerate(operations) for value in vectors(operation)}
    held: dict[Expr | int | str, Read] = {}
    free: list[Read] = []
    result: list[Operation] = []

    def stored(value: Read) -> Read:
        if value in values and value not in held:
            spare = next((vector for vector in free if vector.type is value.type), None)
            held[value] = free.pop(free.index(spare)) if spare else scratch(value.type)
        return held.get(value, value)

    for index, operation in enumerate(operations):
        free += [held[v] for v in dict.fromkeys(vectors(operation)) if v in held and last_use[v] == index]
        match operation:
            case Builtin(name, target, sources):
                result.append(Builtin(name, stored(target), tuple(held.get(s, s) for s in sources)))
            case Mapped(target, formula, inputs):
                result.append(Mapped(stored(target), formula, tuple((e, held.get(s, s)) for e, s in inputs)))
            case Fold(operator, source, halves):
                result.append(Fold(operator, stored(source), halves))
            case Paired(place, instructions, slots):
                placed = (
                    replace(i, operands=tuple(held.get(o, o) for o in i.operands)) for i in instructions
                )
                result.append(
                    Paired(stored(place) if isinstance(place, Read) else place, tuple(placed), slots)
                )
    return result
