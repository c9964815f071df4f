"""Reads the operations on numbers, inside a `stencil.apply` or outside one.

An array's dimensions are declared in reverse, since the last of a memref varies fastest and the first of a
Fortran array.
"""

import math
import re

from xdsl.dialects import arith, builtin, scf, stencil
from xdsl.ir import Attribute, Block, Operation, SSAValue

from f2wse.ir import nodes as ir
from f2wse.ir.nodes import Expr, Intent, Type
from f2wse.ir.operators import LARGEST_INT, const, op
from f2wse.mlir import arithmetic
from f2wse.mlir.axes import Axes
from f2wse.mlir.document import Document
from f2wse.passes.cells import varies

TYPES: dict[Attribute, Type] = {
    builtin.f32: Type.REAL,
    builtin.f64: Type.DOUBLE,
    builtin.i32: Type.INT,
    builtin.i1: Type.BOOL,
}
# The device has 32-bit integers. These types are taken where the values are sure to fit those.
WIDE = (builtin.i64, builtin.IndexType())
MOST_CHARACTERS = 40  # of a name, so that Fortran has room for it


def identifier(hint: str | None, otherwise: str) -> str:
    """A name that suits both the IR and Fortran."""
    name = re.sub(r"[^a-z0-9_]", "_", (hint or "").lower()).strip("_")[:MOST_CHARACTERS]
    return name if name[:1].isalpha() else "_".join(filter(None, (otherwise, name)))


class ScalarReader:
    """Turns each value that is a number into an expression."""

    def __init__(self, document: Document, axes: dict[SSAValue, Axes]) -> None:
        self.document = document
        self.axes = axes
        self.rank = max(map(len, axes.values()))
        self.names = {"true", "false"}
        self.scalars: list[ir.Scalar] = []
        self.statements: list[ir.Statement] = []  # of the block at hand
        self.values: dict[SSAValue, Expr] = {}
        self.magnitudes: dict[SSAValue, float] = {}  # bounds on the values of wide integers
        self.arrays: dict[SSAValue, str] = {}  # the field or temporary that holds each `stencil.temp`
        self.box: ir.Box = ()  # of the `stencil.apply` at hand
        self.box_axes: Axes = ()

    def name(self, hint: str | None, otherwise: str) -> str:
        name = stem = identifier(hint, otherwise)
        number = 1
        while name in self.names:
            number += 1
            name = f"{stem}_{number}"
        self.names.add(name)
        return name

    def type_of(self, kind: Attribute, operation: Operation) -> Type:
        if isinstance(kind, stencil.ResultType):
            kind = kind.elem
        if kind not in TYPES and kind not in WIDE:
            raise self.document.refusal(operation, f"has the type {kind}, which the device lacks")
        return TYPES.get(kind, Type.INT)

    def element(self, value: SSAValue, operation: Operation) -> Type:
        assert isinstance(value.type, stencil.StencilType)
        kind = value.type.element_type
        if kind in WIDE:
            raise self.document.refusal(operation, f"is not supported for a field of {kind}; use i32")
        return self.type_of(kind, operation)

    def scalar(self, hint: str | None, kind: Type, intent: Intent = Intent.LOCAL) -> ir.Var:
        self.scalars.append(ir.Scalar(self.name(hint, "value"), kind, intent))
        return ir.Var(self.scalars[-1].name, kind)

    def assign(self, target: ir.Var, value: Expr, operation: Operation) -> ir.Var:
        self.statements.append(ir.Assign(target, value, self.document.source(operation)))
        return target

    def temporary(self, hint: str | None, kind: Type, axes: Axes, operation: Operation) -> str:
        name = self.name(hint, "temp")
        self.statements.append(ir.Temp(name, kind, axes[::-1], self.document.source(operation)))
        return name

    def value(self, value: SSAValue, user: Operation) -> Expr:
        if value not in self.values:
            raise self.document.refusal(user, f"cannot take this {value.type} as a number")
        return self.values[value]

    def computed(self, expr: Expr, hint: str | None, operation: Operation) -> Expr:
        """The IR's expressions are trees, so a value that is used twice must be stored."""
        if not isinstance(expr, ir.Op):
            return expr
        if not varies(expr):
            return self.assign(self.scalar(hint, expr.type), expr, operation)
        name = self.temporary(hint, expr.type, self.box_axes, operation)
        self.statements.append(ir.Apply(name, self.box, expr, self.document.source(operation)))
        return ir.Read(name, (ir.Near(const(0)),) * len(self.box_axes), expr.type)

    def define(self, value: SSAValue, expr: Expr, operation: Operation, magnitude: float = math.inf) -> None:
        if value.type in WIDE:
            self.magnitudes[value] = abs(expr.value) if isinstance(expr, ir.Const) else magnitude
            if self.magnitudes[value] > LARGEST_INT:
                reason = f"gives an {value.type} that may need more than the device's 32 bits; use i32"
                raise self.document.refusal(operation, reason)
        is_shared = value.has_more_than_one_use()
        self.values[value] = self.computed(expr, value.name_hint, operation) if is_shared else expr

    def magnitude(self, value: SSAValue) -> float:
        expr = self.values[value]
        if isinstance(expr, ir.Const) or expr.type is not Type.INT:
            return (
                abs(expr.value) if isinstance(expr, ir.Const) else 1 if expr.type is Type.BOOL else math.inf
            )
        return self.magnitudes.get(value, LARGEST_INT)

    def pure_block(self, block: Block) -> tuple[SSAValue, ...]:
        """Gives what the block yields."""
        *operations, last = block.ops
        for operation in operations:
            self.pure(operation)
        return tuple(last.operands)

    def pure(self, operation: Operation) -> None:
        if isinstance(operation, scf.IfOp):
            self._selection(operation)
            return
        try:
            expr = self._expression(operation)
        except TypeError:
            types = ", ".join(str(operand.type) for operand in operation.operands)
            raise self.document.refusal(operation, f"is not supported for ({types})") from None
        self.define(operation.results[0], expr, operation, self._largest(operation))

    def _selection(self, operation: scf.IfOp) -> None:
        """Both arms are computed, since no operator traps."""
        regions = [region for region in operation.regions if region.blocks]
        arms = [self.pure_block(region.block) for region in regions]
        for result, *choices in zip(operation.results, *arms, strict=True):
            operands = (self.value(each, operation) for each in (operation.cond, *choices))
            self.define(result, op("select", *operands), operation, max(map(self.magnitude, choices)))

    def _expression(self, operation: Operation) -> Expr:
        name = operation.name

        def operands() -> list[Expr]:
            self.type_of(operation.results[0].type, operation)
            return [self.value(operand, operation) for operand in operation.operands]

        def leaves() -> list[Expr]:
            return [self.computed(expr, None, operation) for expr in operands()]

        match operation:
            case arith.ConstantOp(value=builtin.IntegerAttr() | builtin.FloatAttr() as value):
                return arithmetic.constant(value.value.data, self.type_of(value.type, operation))
            case stencil.AccessOp():
                return self.read(operation.temp, list(operation.offset), operation)
            case stencil.IndexOp():
                dimension = operation.dim.value.data
                if not 0 <= dimension < min(len(self.box_axes), len(operation.offset)):
                    raise self.document.refusal(operation, f"has no dimension {dimension}")
                return op("add", ir.Coord(self.box_axes[dimension]), const(list(operation.offset)[dimension]))
            case stencil.StoreResultOp() if not operation.arg:
                raise self.document.refusal(operation, "is not supported without a value")
            case stencil.StoreResultOp():
                return operands()[0]
            case arith.CmpfOp():
                predicate = arith.CMPF_COMPARISON_OPERATIONS[operation.predicate.value.data]
                is_plain = predicate in arithmetic.OF_REALS
                return arithmetic.compared(predicate, *(operands() if is_plain else leaves()))
            case arith.CmpiOp():
                predicate = arith.CMPI_COMPARISON_OPERATIONS[operation.predicate.value.data]
                if predicate not in arithmetic.OF_INTEGERS:
                    raise self.document.refusal(operation, f"is not supported with the unsigned {predicate}")
                return op(arithmetic.OF_INTEGERS[predicate], *operands())
            case _ if name == "arith.xori" and operation.results[0].type != builtin.i1:
                raise TypeError(name)
            case _ if name in arithmetic.CONVERSIONS:
                kind = self.type_of(operation.results[0].type, operation)
                return arithmetic.converted(name, operands()[0], kind)
            case _ if name in arithmetic.FORMULAS:
                return arithmetic.FORMULAS[name](*operands())
            case _ if name in arithmetic.REPEATING:
                return arithmetic.REPEATING[name](*leaves())
        raise self.document.refusal(operation, "is not supported" + " in a stencil.apply" * bool(self.box))

    def array(self, value: SSAValue, user: Operation) -> str:
        if value not in self.arrays:
            raise self.document.refusal(user, "needs a stencil.temp that a load or an apply has just given")
        return self.arrays[value]

    def read(self, value: SSAValue, offsets: list[int], user: Operation) -> ir.Read:
        subscripts = tuple(ir.Near(const(offset)) for offset in reversed(offsets))
        return ir.Read(self.array(value, user), subscripts, self.element(value, user))

    def _largest(self, operation: Operation) -> float:
        """A bound on an integer result."""
        if isinstance(operation, stencil.IndexOp):
            ends = (end for span in self.box if span for end in (span.low, span.high))
            reach = max(abs(end.value) for end in ends if isinstance(end, ir.Const))
            return reach + max(map(abs, operation.offset))
        sizes = [self.magnitude(operand) for operand in operation.operands if operand in self.values]
        if operation.name in ("arith.addi", "arith.subi"):
            return sum(sizes)
        if operation.name == "arith.muli":
            return math.prod(sizes)
        return math.inf if operation.name == "math.ipowi" else max(sizes, default=math.inf)
