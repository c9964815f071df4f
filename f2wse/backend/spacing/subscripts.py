"""Scaled subscripts once each spacing has an axis of its own, so that they lead from one axis to another."""

from dataclasses import dataclass

from f2wse.ir.nodes import Expr, Read, Scaled, Subscript
from f2wse.ir.walk import subexpressions
from f2wse.passes.cells import scale_of


@dataclass(frozen=True, slots=True)
class Following(Scaled):
    """Scales the coordinate of the axis `along`, and not that of the array's own."""

    along: int


@dataclass(frozen=True, slots=True)
class Strided(Following):
    """Counts cells from the first of both axes, and divides by 1. So it is the same within each tile."""

    def nearest(self) -> tuple[int, int]:
        """The nearest of the cells that a point stands for, and how far the subscript lies from it."""
        factor, offset, _ = scale_of(self)
        cell = min(max(offset, 0), factor - 1)
        return cell, offset - cell


def followed(subscript: Subscript, axis: int) -> int:
    """The axis of the box that a subscript of the array's `axis` moves with."""
    return subscript.along if isinstance(subscript, Following) else axis


def scaled_subscripts(expr: Expr) -> list[Scaled]:
    reads = (node for node in subexpressions(expr) if isinstance(node, Read))
    return [subscript for read in reads for subscript in read.subscripts if isinstance(subscript, Scaled)]
