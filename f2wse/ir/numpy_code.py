"""Expressions as NumPy code, for the modules that `reference` writes. `s` holds the region's names."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from keyword import iskeyword

from f2wse.ir import nodes as ir
from f2wse.ir.nodes import Type
from f2wse.ir.walk import parts_of, subexpressions

KINDS = {Type.REAL: "f32", Type.DOUBLE: "f64", Type.INT: "i32", Type.BOOL: "boolean"}

# Python's precedence, loosest first.
_CHOICE, _OR, _AND, _NOT, _COMPARE, _BIT_OR, _BIT_AND, _SUM, _PRODUCT, _SIGN, ATOM = range(11)

_INFIX = {
    "add": ("+", _SUM),
    "sub": ("-", _SUM),
    "mul": ("*", _PRODUCT),
    "div": ("/", _PRODUCT),
    "lt": ("<", _COMPARE),
    "le": ("<=", _COMPARE),
    "gt": (">", _COMPARE),
    "ge": (">=", _COMPARE),
    "eq": ("==", _COMPARE),
    "ne": ("!=", _COMPARE),
    "and": ("&", _BIT_AND),
    "or": ("|", _BIT_OR),
}
_FUNCTIONS = {
    "mod": "np.fmod",
    "modulo": "np.mod",
    "min": "smaller",
    "max": "larger",
    "sign": "np.copysign",
    "powi": "power",
    "not": "np.logical_not",
    "select": "np.where",
    "abs": "abs",
    "int": "truncated",
    **{name: name for name in ("ifloor", "iceil", "nint")},
    **{name: f"np.{name}" for name in ("sqrt", "floor", "ceil")},
}
_INTEGER_FUNCTIONS = {"div": "divide", "sign": "sign", "powi": "power"}
_IN_DOUBLE = {
    **{name: name for name in ("exp", "log", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh", "hypot")},
    **{"pow": "power", "asin": "arcsin", "acos": "arccos", "atan2": "arctan2"},
}


def indented(lines: Iterable[str]) -> Iterator[str]:
    return (line and f"    {line}" for line in lines)


def variable(name: str) -> str:
    """As `reference_support.attribute`, which is not imported because it would bring NumPy with it."""
    return f"s.{name.capitalize() if iskeyword(name) else name}"


@dataclass(frozen=True, slots=True)
class NumpyCode:
    scalars_vary: bool = False  # in a library call, a counter stands for all its values at once

    def exprs(self, exprs: Iterable[ir.Expr]) -> str:
        return ", ".join(map(self.expr, exprs))

    def typed(self, expr: ir.Expr, context: int = _CHOICE) -> str:
        """For places where no other operand makes a Python integer an i32."""
        if isinstance(expr, ir.Const) and expr.type is Type.INT:
            return f"i32({expr.value})"
        return self.expr(expr, context)

    def expr(self, expr: ir.Expr, context: int = _CHOICE) -> str:
        match expr:
            case ir.Const(value, Type.INT):
                return str(value)
            case ir.Const(value, kind):
                return f"{KINDS[kind]}({value!r})"
            case ir.Var(name):
                return variable(name)
            case ir.Coord(axis):
                return f"box.coordinate({axis})"
            case ir.Element(table, indices):
                return f"{variable(table)}[{self.exprs(indices)}]"
            case ir.Read(field, subscripts):
                return f"{variable(field)}[box, {', '.join(map(self._subscript, subscripts))}]"
            case ir.Op():
                text, precedence = self._operation(expr)
                return f"({text})" if precedence < context else text

    def _subscript(self, subscript: ir.Subscript) -> str:
        parts = self.exprs(parts_of(subscript))
        return parts if isinstance(subscript, ir.Near) else f"{type(subscript).__name__}({parts})"

    def _is_uniform(self, expr: ir.Expr) -> bool:
        return not self.scalars_vary and not any(
            isinstance(e, ir.Coord | ir.Read) for e in subexpressions(expr)
        )

    def _operation(self, expr: ir.Op) -> tuple[str, int]:
        name, args = expr.name, expr.args
        write = (
            self.typed if name == "select" or all(isinstance(arg, ir.Const) for arg in args) else self.expr
        )
        if name == "select" and self._is_uniform(args[0]):
            return f"{write(args[1], _OR)} if {write(args[0], _OR)} else {write(args[2], _OR)}", _CHOICE
        if name in ("and", "or") and self._is_uniform(expr):
            precedence = _AND if name == "and" else _OR
            return f"{write(args[0], precedence)} {name} {write(args[1], precedence + 1)}", precedence
        if name == "neg":
            return f"-{write(args[0], _SIGN)}", _SIGN
        if name in ("real", "double", "rounded"):
            return f"convert({write(args[0])}, {KINDS[expr.type]})", ATOM
        if name in _IN_DOUBLE:
            return f"in_double(np.{_IN_DOUBLE[name]}, {self.exprs(args)})", ATOM
        if expr.type is Type.INT and name in _INTEGER_FUNCTIONS:
            return f"{_INTEGER_FUNCTIONS[name]}({', '.join(map(self.typed, args))})", ATOM
        if name in _INFIX:
            symbol, precedence = _INFIX[name]
            left = write(args[0], precedence + (precedence == _COMPARE))
            return f"{left} {symbol} {write(args[1], precedence + 1)}", precedence
        return f"{_FUNCTIONS[name]}({', '.join(map(write, args))})", ATOM
