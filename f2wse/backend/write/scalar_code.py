"""CSL text for scalar expressions. Names from the Fortran get a prefix, so none can clash with CSL's."""

import math
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import NamedTuple

from f2wse.backend.allocate.code_size import OPERATOR_BYTES, CodeSize
from f2wse.backend.arithmetic.magnitudes import Magnitudes
from f2wse.backend.arithmetic.pairs import TO_INTEGER, split
from f2wse.backend.arithmetic.quotients import is_power_of_two, reciprocal
from f2wse.backend.plan import width
from f2wse.ir.nodes import Const, Element, Expr, Op, Reduction, Region, Source, Type, Var
from f2wse.ir.operators import const, op, single
from f2wse.ir.walk import names_in, subexpressions, writes
from f2wse.passes.cells import plus, split_constant, varies

INFIX = {
    **{"add": "+", "sub": "-", "mul": "*", "and": "and", "or": "or"},
    **{"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="},
}
WRAPPING = frozenset({"add", "sub", "mul", "neg"})

# The operators on pairs that pair.csl has. The others are in elementary.csl.
_BASIC = frozenset(
    {"add", "quick_add", "sub", "mul", "div", "sqrt", "neg", "abs", "sign", "min", "max", "floor", "ceil"}
)

Leaves = Callable[[Expr], str | None]


class Cell(NamedTuple):
    """An element of an array or a table."""

    type: Type
    storage: str
    address: str  # of the whole
    at: str
    plane: int  # the distance from a pair's high word to its low one


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" if line else line for line in lines]


def braced(head: str, lines: Iterable[str]) -> list[str]:
    return [f"{head} {{", *indented(lines), "}"]


def module(name: str, file: str, **arguments: object) -> list[str]:
    given = [f".{key} = {value}," for key, value in arguments.items()]
    return [f'const {name} = @import_module("{file}.csl", .{{', *indented(given), "});"]


def where(source: Source) -> str:
    """For a comment, in which a file name must not be able to end the line."""
    name = source.file.replace("\\", "/").rpartition("/")[2]
    return "".join(c if c.isascii() and c.isprintable() else "?" for c in f"{name}:{source.line}")


def bare(code: str) -> str:
    """Without the brackets that enclose all of it."""
    depth = 0
    for index, character in enumerate(code):
        depth += {"(": 1, ")": -1}.get(character, 0)
        if depth == 0:
            return code[1:-1] if 0 < index == len(code) - 1 else code
    return code


def literal(constant: Const) -> str:
    """A real is the shortest decimal that rounds to it, without an exponent: no vendor example has one."""
    value = single(constant)
    if constant.type is Type.BOOL:
        return "true" if value else "false"
    if constant.type is Type.REAL and value == 0 and math.copysign(1, value) < 0:
        return "@bitcast(f32, @as(u32, 0x80000000))"  # the docs do not say that a literal keeps this sign
    text = str(abs(value))
    if constant.type is Type.REAL:
        candidates = (f"{abs(value):.{digits}e}" for digits in range(17))
        text = format(Decimal(next(c for c in candidates if single(const(float(c))) == abs(value))), "f")
        text += "" if "." in text else ".0"
    return f"(-{text})" if math.copysign(1, value) < 0 else text


def as_stored(code: str, kind: Type) -> str:
    return f"if ({bare(code)}) @as(i32, 1) else @as(i32, 0)" if kind is Type.BOOL else bare(code)


def from_stored(code: str, kind: Type) -> str:
    return f"({code} != 0)" if kind is Type.BOOL else code


def stored_type(kind: Type) -> str:
    """Of the words in an array."""
    return "f32" if kind.is_real else "i32"


def value_type(kind: Type) -> str:
    return "pair.Pair" if kind is Type.DOUBLE else str(kind)


def zero(kind: Type) -> str:
    return {Type.REAL: "0.0", Type.DOUBLE: "pair.ZERO", Type.INT: "0", Type.BOOL: "false"}[kind]


def pair_library(operator: str) -> str:
    return "pair" if operator in _BASIC | TO_INTEGER else "elementary"


class ScalarCode:
    def __init__(self, region: Region, table_shapes: Mapping[str, tuple[int, ...]]) -> None:
        self.tables = {table.name: table for table in region.tables}
        self.shapes = table_shapes
        self.changing = writes(region.body)
        self.magnitudes = Magnitudes(region)
        self.size = CodeSize()
        self.coefficients: dict[Expr, str] = {}  # computed once, when the region starts

    def __call__(self, expr: Expr, leaves: Leaves = lambda _: None) -> str:
        """`leaves` may supply the text for any part."""
        if (text := leaves(expr)) is not None:
            return text
        match expr:
            case Const(value, Type.DOUBLE):
                return self.call("pair", "of", [self.word(word) for word in split(value)])
            case Const():
                return literal(expr)
            case Var(name):
                return f"s_{name}"
            case Element():
                return self.load(self.element(expr))
            case Op():
                return self.operation(expr, [self(arg, leaves) for arg in expr.args])
        raise AssertionError(f"{expr} is not a scalar")

    def word(self, value: float) -> str:
        if math.isinf(value):
            return "-" * (value < 0) + self.size.use("math", "POSITIVE_INF_f32")
        return literal(const(value))

    def load(self, cell: Cell) -> str:
        if cell.type is Type.DOUBLE:
            return self.call("pair", "read", [cell.address, cell.at, str(cell.plane)])
        return from_stored(f"{cell.storage}[{cell.at}]", cell.type)

    def store(self, cell: Cell, value: str) -> str:
        if cell.type is Type.DOUBLE:
            return f"{self.call('pair', 'write', [cell.address, cell.at, str(cell.plane), value])};"
        return f"{cell.storage}[{cell.at}] = {as_stored(value, cell.type)};"

    def typed(self, expr: Expr) -> str:
        """For the operand of a builtin, which cannot tell a literal's type from its context."""
        code = as_stored(self(expr), expr.type)
        return f"@as({expr.type}, {code})" if isinstance(expr, Const) and expr.type is Type.INT else code

    def coefficient(self, expr: Expr) -> str | None:
        """A variable that holds the expression, if it is real arithmetic on the region's inputs."""
        if not isinstance(expr, Op) or varies(expr) or names_in(expr) & self.changing:
            return None
        for node in subexpressions(expr):
            indexed = isinstance(node, Element) and (self.tables[node.table].window is not None)
            indexed = indexed or (isinstance(node, Element) and any(map(names_in, node.indices)))
            if indexed or (isinstance(node, Op) and not node.type.is_real):
                return None
        return self.coefficients.setdefault(expr, f"coefficient_{len(self.coefficients)}")

    def operation(self, expr: Op, args: list[str]) -> str:
        name, kind = expr.name, expr.args[0].type
        if name == "rounded":
            return args[0]
        self.size.add(OPERATOR_BYTES * max(1, len(args) - 1))
        if name != "select" and Type.DOUBLE in (kind, expr.type):
            return self.on_pairs(expr, args)
        if name in WRAPPING and kind is Type.INT and self.magnitudes.may_overflow(expr):
            return self.call("arithmetic", f"{name}_i32", args)
        match expr:
            case Op("div", (Const(0), Const(0)), Type.REAL):
                return self.size.use("math", "NaN_f32")
            case Op("div", (_, Const() as by), Type.REAL) if is_power_of_two(by) and (
                factor := reciprocal(by)
            ):
                return self.operation(
                    Op("mul", (expr.args[0], factor), Type.REAL), [args[0], literal(factor)]
                )
        self.size.divides |= name == "div"
        if all(isinstance(arg, Const) for arg in expr.args):
            args[0] = self.call("arithmetic", f"at_run_time_{kind}", args[:1])
        if name in INFIX or (name == "div" and kind is Type.REAL):
            if kind is Type.BOOL and name in ("eq", "ne"):
                args = [f"({as_stored(arg, kind)})" for arg in args]
            return f"({args[0]} {INFIX.get(name, '/')} {args[1]})"
        if name == "modulo" and expr.args[1] == const(2):
            return f"({args[0]} & 1)"
        if name in ("neg", "not"):
            return f"({'-' if name == 'neg' else '!'}{args[0]})"
        if name == "select":
            pairs = zip(expr.args[1:], args[1:], strict=True)
            a, b = (
                f"@as({expr.type}, {bare(text)})"
                if isinstance(arg, Const) and arg.type is not Type.DOUBLE
                else text
                for arg, text in pairs
            )
            return f"(if ({bare(args[0])}) {a} else {b})"
        if name == "real":
            return f"@as(f32, {bare(args[0])})"
        module = "math" if name == "abs" and kind is Type.REAL else "arithmetic"
        return self.call(module, f"{name}_{kind}", args)

    def on_pairs(self, expr: Op, args: list[str]) -> str:
        name = expr.name
        if name == "double":
            return self.call("pair", f"from_{expr.args[0].type}", args)
        if expr.type is Type.BOOL:
            return f"({self.call('pair', 'order', args)} {INFIX[name]} 0.0)"
        if expr.type is not Type.DOUBLE:
            return self.call("pair", name, [self.call("pair", "checked", args)])
        if name == "powi":
            args[1] = self.call("pair", "from_i32", args[1:])
        return self.call(pair_library(name), name, args)

    def fold(self, operator: Reduction, kind: Type, total: str, value: str) -> str:
        """`total` is a variable."""
        if kind is Type.DOUBLE:
            return self.call("pair", operator, [total, value])
        return self.call("arithmetic", f"fold_{operator}_{kind}", [value, f"&{total}"])

    def call(self, module: str, function: str, arguments: list[str]) -> str:
        self.size.add(OPERATOR_BYTES * len(arguments))
        return f"{self.size.use(module, function)}({', '.join(map(bare, arguments))})"

    def from_first(self, table: str, dimension: int, index: Expr) -> Expr:
        """The index counted from zero."""
        base, constant = split_constant(self.tables[table].bounds[dimension].low)
        return plus(index, -constant) if base is None else plus(op("sub", index, base), -constant)

    def element(self, element: Element) -> Cell:
        """In a table of pairs, each low word follows its high one."""
        start = Var(f"{element.table}.window", Type.INT)
        offset: Expr = const(0)
        for dimension, index in enumerate(element.indices):
            index = self.from_first(element.table, dimension, index)
            if dimension == self.tables[element.table].window:
                index = op("sub", index, start)
            offset = op("add", op("mul", offset, const(self.shapes[element.table][dimension])), index)
        offset = op("mul", offset, const(width(element.type)))
        code = bare(self(offset, lambda expr: f"window_{element.table}" if expr == start else None))
        table = f"t_{element.table}"
        return Cell(
            element.type, table, f"&{table}", code if isinstance(offset, Const) else f"@as(i16, {code})", 1
        )
