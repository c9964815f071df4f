"""Where a statement's iterations lie in the array that it stores into, whose coordinates its box is in."""

from collections.abc import Callable
from dataclasses import dataclass
from math import gcd

from f2wse.fortran.tree import Expr
from f2wse.ir import nodes as ir
from f2wse.ir.operators import const, op
from f2wse.loopir.affine import Affine, affine
from f2wse.loopir.scaled import NO_OFFSET, Scaled, floor_quotient

Size = Callable[[Expr], ir.Expr]  # lowers an expression that is compiled in


@dataclass(frozen=True, slots=True)
class Run:
    """The iteration `i` of one counter lies at `stride*i + offset` along the axis."""

    axis: int
    offset: Affine = NO_OFFSET
    stride: int = 1

    def position(self, counter: Expr) -> Expr:
        return (affine(counter) * self.stride + self.offset).expr

    def counter(self, size: Size) -> ir.Expr:
        return (
            op("div", self._distance(size), const(self.stride)) if self.stride > 1 else self._distance(size)
        )

    def is_visited(self, size: Size) -> ir.Expr:
        """Whether an iteration lies at the current point."""
        return op("eq", op("modulo", self._distance(size), const(self.stride)), const(0))

    def _distance(self, size: Size) -> ir.Expr:
        return op("sub", ir.Coord(self.axis), size(self.offset.expr))

    def subscript(self, form: Scaled, size: Size) -> ir.Subscript:
        """Of a read. Its division rounds down, so the dividend must not be negative."""
        offset = (form.offset + form.shift * form.divisor) * self.stride - self.offset * form.factor
        common = gcd(form.factor, form.divisor * self.stride)
        factor, divisor = form.factor // common, form.divisor * self.stride // common
        lowered = size(floor_quotient(offset, common))
        return ir.Near(lowered) if factor == divisor else ir.Scaled(const(factor), lowered, const(divisor))
