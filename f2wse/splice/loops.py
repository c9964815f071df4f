"""Writes a region's statements as Fortran, for the host to run where no original loop exists."""

from collections.abc import Iterable, Iterator

from f2wse.codes import Code
from f2wse.ir import nodes as ir
from f2wse.ir.nodes import Expr, Type
from f2wse.ir.operators import single
from f2wse.ir.refusal import Refusal
from f2wse.passes.cells import scaled_position

TYPES = {
    Type.REAL: "real(c_float)",
    Type.DOUBLE: "real(c_double)",
    Type.INT: "integer(c_int32_t)",
    Type.BOOL: "logical(4)",
}
ONE = "f2wse_one"  # a variable, so that the compiler leaves to run time what has no finite value

_INFIX = {"add": "+", "sub": "-", "mul": "*", "div": "/", "pow": "**", "powi": "**", "and": ".and."}
_INFIX |= {"or": ".or.", "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "/="}
_TEMPLATES = {
    **{name: f"({{0}} {sign} {{1}})" for name, sign in _INFIX.items()},
    "neg": "(-{0})",
    "not": "(.not. {0})",
    "select": "merge({1}, {2}, {0})",
    "rounded": "{0}",
    "real": "real({0}, c_float)",
    "double": "real({0}, c_double)",
    "ifloor": "floor({0})",
    "iceil": "ceiling({0})",
    "floor": "(aint({0}) - merge(1, 0, aint({0}) > {0}))",
    "ceil": "(-(aint(-{0}) - merge(1, 0, aint({0}) < {0})))",
}

# The IR's max and min skip a NaN, where Fortran's may give it.
_EXTREMES = [
    (name, sign, kind) for name, sign in (("max", ">"), ("min", "<")) for kind in Type if kind.is_real
]
FUNCTIONS = [
    line
    for name, sign, kind in _EXTREMES
    for line in (
        f"elemental {TYPES[kind]} function f2wse_{name}_{kind}(a, b) result(extreme)",
        f"  {TYPES[kind]}, intent(in) :: a, b",
        f"  extreme = merge(b, a, b {sign} a .or. a /= a)",
        "end function",
    )
]


def variable(name: str) -> str:
    """The mark keeps it apart from Fortran's intrinsics."""
    return f"{name}_"


def counter(axis: int) -> str:
    return f"i{axis}"


def indented(lines: Iterable[str]) -> Iterator[str]:
    return (f"  {line}" for line in lines)


class Loops:
    """Raises Refusal for what only the device or the user's own Fortran can do."""

    def __init__(self, region: ir.Region, arrays: dict[str, ir.Field | ir.Temp]) -> None:
        self.source = region.source
        self.arrays = arrays
        self.loops = 0
        self.labels: dict[str, str] = {}

    def block(self, body: ir.Block) -> Iterator[str]:
        for statement in body:
            self.source = statement.source
            yield from self.statement(statement)

    def statement(self, statement: ir.Statement) -> Iterator[str]:
        match statement:
            case ir.Temp():
                pass
            case ir.Apply(field, box, value):
                element = f"{variable(field)}({', '.join(map(counter, self.arrays[field].axes))})"
                ranges = ", ".join(f"{i} = {low}:{high}" for i, low, high in self.ranges(box))
                yield f"forall ({ranges}) {element} = {self.expr(value)}"
            case ir.Reduce(scalar, operator, box, value):
                folded = ir.Op(operator, (ir.Var(scalar, value.type), value), value.type)
                lines = [f"{variable(scalar)} = {self.expr(folded)}"]
                for i, low, high in self.ranges(box):
                    lines = [f"do {i} = {low}, {high}", *indented(lines), "end do"]
                yield from lines
            case ir.Assign(target, value):
                yield f"{self.expr(target)} = {self.expr(value)}"
            case ir.Swap(first, second):
                one, other = variable(first), variable(second)
                yield f"associate (held => ({one}))"
                yield from indented([f"{one} = {other}", f"{other} = held"])
                yield "end associate"
            case ir.Loop(label, name, first, last, step, body):
                limits = ", ".join(map(self.expr, (first, last, step)))
                yield from self.construct(label, f"do {variable(name)} = {limits}", body)
            case ir.While(label, condition, body):
                yield from self.construct(label, f"do while ({self.expr(condition)})", body)
            case ir.Exit(label):
                yield f"exit {self.labels[label]}"
            case ir.If(condition, then, otherwise):
                yield f"if ({self.expr(condition)}) then"
                yield from indented(self.block(then))
                yield from ["else", *indented(self.block(otherwise))] if otherwise else []
                yield "end if"
            case ir.Check(condition, _, source):
                yield f"if (.not. {self.expr(condition)}) error stop 'the_check_at_line_{source.line}_fails'"
            case _:
                what = "a call-out" if isinstance(statement, ir.CallOut) else "this statement"
                raise Refusal(Code.NO_PROCEDURE, f"{what} needs the Fortran that it came from", self.source)

    def construct(self, label: str, head: str, body: ir.Block) -> Iterator[str]:
        """The IR may use a label again after its loop, and Fortran may not."""
        self.loops += 1
        name = self.labels[label] = f"loop{self.loops}"
        yield from (f"{name}: {head}", *indented(self.block(body)), f"end do {name}")

    def ranges(self, box: ir.Box) -> list[tuple[str, str, str]]:
        return [(counter(a), self.expr(span.low), self.expr(span.high)) for a, span in enumerate(box) if span]

    def expr(self, expr: Expr) -> str:
        match expr:
            case ir.Const():
                return _literal(expr)
            case ir.Var(name):
                return variable(name)
            case ir.Coord(axis):
                return counter(axis)
            case ir.Read(name, subscripts):
                return (
                    f"{variable(name)}({', '.join(map(self.subscript, self.arrays[name].axes, subscripts))})"
                )
            case ir.Element(name, indices):
                return f"{variable(name)}({', '.join(map(self.expr, indices))})"
        return self.operation(expr)

    def subscript(self, axis: int, subscript: ir.Subscript) -> str:
        match subscript:
            case ir.At(position):
                return self.expr(position)
            case ir.Near(offset):
                return (
                    counter(axis)
                    if offset == ir.Const(0, Type.INT)
                    else f"{counter(axis)} + {self.expr(offset)}"
                )
        return self.expr(scaled_position(subscript, ir.Coord(axis)))

    def operation(self, expr: ir.Op) -> str:
        name, operands, last = expr.name, list(map(self.expr, expr.args)), expr.args[-1]
        is_division = name in ("div", "mod", "modulo")
        if all(isinstance(each, ir.Const) for each in expr.args) or (
            is_division and last == ir.Const(0, last.type)
        ):
            operands[-1] = operands[-1] if last.type is Type.BOOL else f"({ONE} * {operands[-1]})"
        if is_division and last.type is Type.INT and not (isinstance(last, ir.Const) and last.value):
            operands[1] = f"merge({operands[1]}, 1, {operands[1]} /= 0)"  # the IR's division never traps
        if name in ("max", "min") and expr.type.is_real:
            name = f"f2wse_{name}_{expr.type}"
        if name in ("eq", "ne") and last.type is Type.BOOL:
            return f"({operands[0]} {'.eqv.' if name == 'eq' else '.neqv.'} {operands[1]})"
        return _TEMPLATES[name].format(*operands) if name in _TEMPLATES else f"{name}({', '.join(operands)})"


def _literal(constant: ir.Const) -> str:
    value = single(constant)
    if constant.type is Type.BOOL:
        return ".true._4" if value else ".false._4"
    if value == -(2**31) and constant.type is Type.INT:
        return "(-huge(0) - 1)"
    text = repr(value) + {Type.REAL: "_c_float", Type.DOUBLE: "_c_double", Type.INT: ""}[constant.type]
    return f"({text})" if text.startswith("-") else text
