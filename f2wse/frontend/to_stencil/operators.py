"""Fortran's operations in the IR's operators, and what the device cannot compute."""

import math
import re
import sys
from collections.abc import Callable, Iterator

from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.operations import COMPARISONS, apply, constant, integer, make
from f2wse.ir import nodes as ir
from f2wse.ir.operators import LARGEST_INT, LARGEST_REAL, OPERATORS, SMALLEST_REAL, const, number, op
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import Declined, Load, is_invariant

TYPES = {"real": ir.Type.REAL, "integer": ir.Type.INT, "logical": ir.Type.BOOL}


def ir_type(type: tree.Type) -> ir.Type:
    """Of a type that has passed `obstacles`. A real wider than 64 bits is only ever an invariant."""
    return ir.Type.DOUBLE if type.base == "real" and type.kind > 4 else TYPES[type.base]


def _whole(x: ir.Expr) -> ir.Expr:
    return op("sign", op("floor", op("abs", x)), x)


def _nearest(x: ir.Expr) -> ir.Expr:
    """Adding a half first would round the number just below it up."""
    size = op("floor", op("abs", x))
    up = op("ge", op("sub", op("abs", x), size), number(0.5, x.type))
    return op("sign", op("select", up, op("add", size, number(1, x.type)), size), x)


_DERIVED: dict[str, Callable[..., ir.Expr]] = {
    "floor": lambda x: op("ifloor", x),
    "ceiling": lambda x: op("iceil", x),
    "aint": _whole,
    "anint": _nearest,
    "atan": lambda x: op("atan2", x, number(1, x.type)),
}
_CONVERSIONS = {ir.Type.REAL: "real", ir.Type.DOUBLE: "double", ir.Type.INT: "int"}
_COPYING = (*COMPARISONS, "min", "max", "select")
_GROWING = ("add", "sub", "mul", "neg", "abs", "sign", "pow", "convert", "floor", "ceiling", "nint")


def _runs(mask: int) -> Iterator[tuple[int, int]]:
    """For each run of ones, its lowest bit and the bit above it."""
    return (found.span() for found in re.finditer("1+", f"{mask:b}"[::-1]))


def _low_bits(x: ir.Expr, count: int) -> ir.Expr:
    return op("modulo", x, const(2**count)) if count else const(0)


def operation(node: tree.Operation, args: list[ir.Expr]) -> ir.Expr:
    """Of a node that has passed `obstacles`."""
    result = _in_32_bits(node, args)
    if node.type.base != "integer" or node.type.kind >= 4 or node.name not in _GROWING:
        return result
    half = 2 ** (8 * node.type.kind - 1)  # a short integer wraps at its own width
    return op("sub", op("modulo", op("add", result, const(half)), const(2 * half)), const(half))


def _in_32_bits(node: tree.Operation, args: list[ir.Expr]) -> ir.Expr:
    match node.name, args:
        case "convert", [x]:
            wanted = ir_type(node.type)
            return x if x.type is wanted else op(_CONVERSIONS[wanted], x)
        case "pow", [x, ir.Const(n, kind)] if kind.is_real and n in (-1, 0, 1, 2, 3, 4):
            return op("powi", x, const(int(n)))
        case "min" | "max", [x, ir.Const(0) as zero] if zero.type.is_real:
            return op(node.name, zero, x)  # of two zeros, gfortran mostly gives the constant
        case "pow", [x, n]:
            return op("powi" if n.type is ir.Type.INT else "pow", x, n)
        case "iand", [x, ir.Const(mask)]:
            total: ir.Expr = const(0)
            for low, high in _runs(int(mask)):
                total = op("add", total, op("sub", _low_bits(x, high), _low_bits(x, low)))
            return total
    return _DERIVED[node.name](*args) if node.name in _DERIVED else op(node.name, *args)


def literal(node: tree.Literal) -> ir.Expr:
    if node.type.base == "real":
        value, kind = float(node.value), ir_type(node.type)
        if math.isnan(value):
            return op("div", number(0, kind), number(0, kind))
        if math.isinf(value) and node.type.kind <= 8:
            return op("div", number(math.copysign(1, value), kind), number(0, kind))
        largest = LARGEST_REAL if kind is ir.Type.REAL else sys.float_info.max
        return number(math.copysign(min(abs(value), largest), value), kind)
    return const(int(node.value) if node.type.base == "integer" else bool(node.value))


def is_supported(node: tree.Operation) -> bool:
    if any(item.type.base not in TYPES for item in (node, *node.args)):
        return False
    if node.name == "iand":
        mask = constant(node.args[1])
        return mask is not None and 0 <= mask < 2**30
    return node.name == "convert" or node.name in _DERIVED or node.name in OPERATORS


def is_for_the_device(expr: tree.Expr) -> bool:
    """Whether an invariant expression holds something that the host's compiler rejects, as `1.0/0.0`."""
    operations = [node for node in loopir.nodes(expr) if isinstance(node, tree.Operation)]
    return (
        isinstance(expr, tree.Operation)
        and is_supported(expr)
        and any(_is_undefined(node) for node in operations if is_supported(node))
    )


def _is_undefined(node: tree.Operation) -> bool:
    """An operation on constants is left unfolded only if it has no finite value. NaN has no literal."""
    values = [
        arg.value if isinstance(arg, tree.Literal) and arg.type.kind <= 8 else None for arg in node.args
    ]
    if any(value != value for value in values):
        return True
    return (None not in values and node.type.kind <= 8) or (node.name in ("mod", "modulo") and values[1] == 0)


def without_traps(expr: tree.Expr) -> tree.Expr:
    """The host evaluates an invariant expression even if it stands in an arm that is never taken."""

    def change(node: tree.Expr) -> tree.Expr:
        match node:
            case tree.Operation("div" | "mod" | "modulo" as name, (a, b), type) if type.base == "integer":
                divisor = apply("select", apply("eq", b, integer(0)), tree.Literal(1, b.type), b)
                return make(name, (a, divisor), type)
        return node

    return loopir.rewrite(expr, change)


def obstacles(statement: loopir.Statement, takes_doubles: bool) -> Iterator[Declined]:
    """The host evaluates what is invariant, so only its type matters."""
    pending = [(expr, isinstance(statement, loopir.Store)) for expr in loopir.expressions(statement)]
    while pending:
        node, is_limit = pending.pop()
        if found := _obstacle(node, is_limit, takes_doubles):
            wide = (access for access in loopir.loads(node) if access.type == node.type)
            named = next(wide, node) if found[0] == "precision" else node
            what = named.storage.name if isinstance(named, Load) else f"`{loopir.show(node)[:60]}`"
            yield Declined(found[0], f"{what} {found[1]}", statement.origin)
            return
        if not is_invariant(node):
            compares = isinstance(node, tree.Operation) and node.name in _COPYING
            inner = node.args if isinstance(node, tree.Operation) else getattr(node, "subscripts", ())
            pending += [(arg, compares) for arg in inner]


def _obstacle(node: tree.Expr, is_limit: bool, takes_doubles: bool) -> tuple[Code, str] | None:
    """`is_limit`: a number here is only copied or compared, so the launcher can give it a stand-in."""
    type = node.type
    if type.base not in TYPES or (type.kind > 8 and not is_invariant(node)):
        return Code.TYPE, f"is of type {type}, which the device cannot hold"
    if type.base == "real" and type.kind > 4 and not takes_doubles:
        return Code.PRECISION, f"is {type}, which --precision host keeps there"
    if isinstance(node, tree.Literal) and type.is_number:
        size = abs(float(node.value))
        too_large = size > (LARGEST_INT + (float(node.value) < 0) if type.base == "integer" else LARGEST_REAL)
        if too_large and not (type.base == "real" and is_limit):
            return Code.OVERFLOW, "does not fit 32 bits"
    if isinstance(node, tree.Operation) and not is_invariant(node):
        if not is_supported(node):
            return Code.UNSUPPORTED, f"needs {node.name.upper()}, which the device does not have"
        factors = (a.value for a in node.args if isinstance(a, tree.Literal) and a.type.kind > 4)
        if node.name in ("mul", "div") and any(0 < abs(float(factor)) < SMALLEST_REAL for factor in factors):
            return Code.OVERFLOW, "has a factor that is too small for 32 bits"
        steps = node.name in ("add", "sub") and any(abs(constant(arg) or 99) <= 8 for arg in node.args)
        grows = node.name in ("add", "sub", "mul", "pow") or node.args[0].type.base == "real"
        if type.base == "integer" and type.kind > 4 and grows and not steps:
            return Code.OVERFLOW, "is computed in 64 bits, and the device's integers have 32"
    return None
