"""Makes every read local: one of another PE's cells becomes one of a shifted or broadcast array."""

from dataclasses import replace

from f2wse.backend.plan import Broadcast, Place
from f2wse.backend.transfers import shift
from f2wse.backend.workspace import Workspace
from f2wse.ir.nodes import At, Box, Const, Coord, Expr, Near, Op, Range, Read, Type
from f2wse.ir.operators import const, op
from f2wse.ir.walk import names_in, subexpressions
from f2wse.passes.cells import (
    Cells,
    box_of,
    integer,
    span_of,
)

MOST_COPIES_HELD = 4  # shifted copies that a partial result may wait on; one exchange brings four


class Fetcher:
    def __init__(self, work: Workspace) -> None:
        self.work = work

    def localised(self, expr: Expr, box: Box) -> Expr:
        match expr:
            case Coord(axis):
                return self.coordinate(axis)
            case Read():
                return self.local_read(expr, box)
            case Op(name, (left, right), Type.REAL) if left.type is Type.REAL and self.is_remote(right):
                remote = self.is_remote(left)
                left = self.localised(left, box)
                if remote and len(names_in(left) & self.work.inputs.keys()) >= MOST_COPIES_HELD:
                    axes = tuple(axis for axis, extent in enumerate(box) if extent)
                    left = self.work.stored(left, box, axes, "so_far")
                return op(name, left, self.localised(right, box))
            case Op(name, args):
                return op(name, *(self.localised(arg, box) for arg in args))
        return expr

    def is_remote(self, expr: Expr) -> bool:
        offsets = (self.work.offsets(node) for node in subexpressions(expr) if isinstance(node, Read))
        return any(
            d and not self.work.placement.axes[axis].is_local for each in offsets for axis, d in each.items()
        )

    def coordinate(self, axis: int) -> Read:
        if axis not in self.work.coordinates.values():
            read = self.work.temporary(f"position_{self.work.placement.axes[axis].role}", Type.INT, (axis,))
            self.work.coordinates[read.field] = axis
            self.work.inputs[read.field] = frozenset()
        return self.work.at_point(
            next(name for name, known in self.work.coordinates.items() if known == axis)
        )

    def local_read(self, read: Read, box: Box) -> Read:
        axes = self.work.arrays[read.field].axes
        for axis in self.work.placement.ordered(axes):
            subscript = read.subscripts[axes.index(axis)]
            if self.work.placement.axes[axis].is_local or subscript == Near(const(0)):
                continue
            if isinstance(subscript, At):
                rest = tuple(s for a, s in zip(axes, read.subscripts, strict=True) if a != axis)
                plane = self.broadcast(read.field, axis, subscript.position)
                return self.local_read(replace(plane, subscripts=rest), box)
            centred = self.work.centred(read, axis)
            copy = self.shifted(read.field, axis, integer(subscript.offset), self.needed(centred, box))
            return self.local_read(replace(centred, field=copy.field), box)
        return read

    def needed(self, read: Read, box: Box) -> Cells:
        """The cells that the read touches. Most of an axis counts as all, so that other reads can share."""
        cells = {}
        offsets = self.work.offsets(read)
        for number in self.work.arrays[read.field].axes:
            axis, extent = self.work.placement.axes[number], box[number]
            span = span_of(extent) if extent and number in offsets else None
            if span and 2 * (span[1] - span[0]) < axis.high - axis.low:
                cells[number] = span[0] + offsets[number], span[1] + offsets[number]
            else:
                cells[number] = axis.low, axis.high
        return cells

    def shifted(self, field: str, number: int, distance: int, cells: Cells) -> Read:
        axis, array = self.work.placement.axes[number], self.work.arrays[field]
        low, high = cells[number]
        cells = {**cells, number: (max(low, axis.low - distance), min(high, axis.high - distance))}

        def make() -> Read:
            side = {"x": ("west", "east"), "y": ("north", "south")}[axis.role][distance > 0]
            copy = self.work.temporary(f"{field}_{side}", array.type, array.axes)
            self.work.scopes.steps.extend(
                shift(copy.field, Place(field, 0), number, distance, cells, self.work.placement, field)
            )
            return copy

        return self.work.derived((field, number, distance), {field}, cells, make)

    def broadcast(self, field: str, number: int, position: Expr) -> Read:
        def make() -> Read:
            axes = tuple(axis for axis in self.work.arrays[field].axes if axis != number)
            whole = {
                axis: (self.work.placement.axes[axis].low, self.work.placement.axes[axis].high)
                for axis in axes
            }
            box = tuple(
                Range(position, position) if a == number else e
                for a, e in enumerate(box_of(whole, self.work.rank))
            )
            plane = self.work.stored(self.work.at_point(field), box, axes, f"{field}_plane")
            self.work.scopes.steps.append(Broadcast(plane.field, number, position))
            return plane

        if not isinstance(position, Const):
            return make()  # it has to follow the check of its position
        return self.work.derived((field, number, At(position)), {field}, {}, make)
