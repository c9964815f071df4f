"""Makes every read local: another PE's cell is found in a ghost cell, or in a copy of the array."""

from dataclasses import replace
from functools import partial

from f2wse.backend.exchange.ghosts import Ghosts
from f2wse.backend.exchange.neighbours import across, is_far_from_plane
from f2wse.backend.exchange.regrouping import moves_for, regrouped
from f2wse.backend.exchange.transfers import generous, owners
from f2wse.backend.exchange.wraps import circular_shift, last_cells, on_grid, with_wraps, wrapping_axes
from f2wse.backend.lower.workspace import Workspace
from f2wse.backend.plan import Broadcast, Combine, Exchange, Message, width
from f2wse.backend.spacing.phases import unstrided
from f2wse.backend.spacing.subscripts import Strided, scaled_subscripts
from f2wse.ir.nodes import At, Box, Const, Coord, Expr, Near, Op, Range, Read, Type
from f2wse.ir.operators import const, op
from f2wse.ir.walk import names_in, subexpressions
from f2wse.passes.cells import Cells, box_of, cells_of, hull, integer, moved, range_of, span_of, varies

MOST_COPIES_HELD = 4  # shifted copies that a partial result may wait on; one exchange brings four
LONGEST_CHAIN = 4  # up to this many PEs away, a copy is passed on from the copy that is one PE nearer
SHORTEST_SPLIT = 64  # words in a tile that make it worth cutting a kernel in two, to save one operation


class Fetcher:
    def __init__(self, work: Workspace) -> None:
        self.work = work
        self.ghosts = Ghosts(work)

    def localised(self, expr: Expr, box: Box) -> Expr:
        if isinstance(expr, Op) and (result := self.combined_on_arrival(expr, box)):
            return result
        match expr:
            case Coord(axis):
                return self.coordinate(axis)
            case Read():
                return self.strided_read(expr, box) if scaled_subscripts(expr) else self.local_read(expr, box)
            case Op(name, (left, right), kind) if (
                kind.is_real and left.type is kind and self.is_remote(right)
            ):
                remote = self.is_remote(left)
                left = self.localised(left, box)
                most = MOST_COPIES_HELD // (width(kind) if self.work.style.frugal else 1)
                if remote and len(names_in(left) & self.work.inputs.keys()) >= most:
                    axes = tuple(axis for axis, extent in enumerate(box) if extent)
                    left = self.work.stored(left, box, axes, "so_far")
                return op(name, left, self.localised(right, box))
            case Op(name, args):
                return op(name, *(self.localised(arg, box) for arg in args))
        return expr

    def combined_on_arrival(self, expr: Op, box: Box) -> Read | None:
        """A sum or difference with a neighbour that nothing else needs is done by the receive itself."""
        work, cells = self.work, cells_of(box)
        if expr.name not in ("add", "sub") or expr.type is not Type.REAL or cells is None:
            return None
        axes = tuple(cells)
        side = next((side for side in (1, 0) if self.is_lone_neighbour(expr.args[side], axes)), None)
        if side is None:
            return None
        remote, other = expr.args[side], expr.args[1 - side]
        assert isinstance(remote, Read)
        if not varies(other) or not (
            self.is_plain(other, axes) or work.placement.words(axes) >= SHORTEST_SPLIT
        ):
            return None
        ((axis, distance),) = across(remote, axes, work.placement)

        def make() -> Read:
            own = self.localised(other, box)
            if isinstance(own, Read) and self.is_plain(own, axes):
                result = work.temporary(f"with_{remote.field}", Type.REAL, axes)
            else:
                result = own = work.stored(own, box, axes, f"with_{remote.field}")
            operator = "add" if expr.name == "add" else "subtract" if side else "subtract_from"
            ends = work.window(work.centred(remote, axis), cells), work.window(result, cells)
            combine = Combine(operator, work.window(own, cells))  # type: ignore[arg-type]
            message = Message(axis, distance, owners(cells, work.placement), *ends, combine=combine)
            work.scopes.steps.append(
                with_wraps(Exchange((generous(message, work.placement),), (remote.field,)), work.placement)
            )
            return result

        return work.derived(expr, names_in(expr), cells, make)

    def is_plain(self, expr: Expr, axes: tuple[int, ...]) -> bool:
        """Whether it is a read that moves with the point along all these axes."""
        return (
            isinstance(expr, Read)
            and tuple(self.work.offsets(expr)) == self.work.arrays[expr.field].axes == axes
        )

    def is_lone_neighbour(self, expr: Expr, axes: tuple[int, ...]) -> bool:
        """Whether it reads the next PE's column, which each iteration changes and nothing else here uses."""
        if not (isinstance(expr, Read) and self.is_plain(expr, axes)):
            return False
        match across(expr, axes, self.work.placement):
            case ((axis, 1 | -1),) if self.work.placement.axes[axis].tile == 1 and not self.is_shared(expr):
                return not self.work.scopes.is_invariant(self.work.origins({expr.field}))
        return False

    def is_shared(self, read: Read, own_uses: int = 1) -> bool:
        """Whether other formulas need this neighbour too."""
        offsets = across(read, self.work.arrays[read.field].axes, self.work.placement)
        uses = self.work.uses.get(read.field)
        return bool(uses and uses[offsets] > own_uses)

    def is_remote(self, expr: Expr) -> bool:
        offsets = (self.work.offsets(node) for node in subexpressions(expr) if isinstance(node, Read))
        return any(
            d and not self.work.placement.axes[axis].is_local for each in offsets for axis, d in each.items()
        )

    def coordinate(self, axis: int) -> Read:
        if axis not in self.work.coordinates.values():
            chunk, self.work.chunk = self.work.chunk, {}  # it is filled once, for the whole column
            read = self.work.temporary(f"position_{self.work.placement.name(axis)}", Type.INT, (axis,))
            self.work.chunk = chunk
            self.work.coordinates[read.field] = axis
            self.work.inputs[read.field] = frozenset()
        return self.work.at_point(
            next(name for name, known in self.work.coordinates.items() if known == axis)
        )

    def strided_read(self, read: Read, box: Box) -> Read:
        """It needs the same neighbours as a read from the finer grid's cells that the points stand for."""
        work, axes, moves = self.work, self.work.placement.axes, moves_for(read, self.work)
        copy, points = regrouped(read.field, moves, work), list(box)
        pairs = zip(work.arrays[copy].axes, read.subscripts, strict=True)
        strided = {axis: subscript for axis, subscript in pairs if isinstance(subscript, Strided)}
        for axis, subscript in strided.items():
            extent, factor = box[subscript.along], integer(subscript.factor)
            assert extent
            first = axes[axis].low + subscript.nearest()[0] - factor * axes[subscript.along].low
            low, high = (first + factor * integer(end) for end in (extent.low, extent.high))
            points[subscript.along], points[axis] = None, range_of((low, high))
        local = self.local_read(replace(unstrided(read), field=copy), tuple(points))
        offsets = work.offsets(local)
        subscripts = (
            replace(own, offset=const(own.nearest()[0] + offsets[axis])) if (own := strided.get(axis)) else s
            for axis, s in zip(work.arrays[local.field].axes, local.subscripts, strict=True)
        )
        return replace(local, subscripts=tuple(subscripts))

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
            distance = integer(subscript.offset)
            wraps = axis in wrapping_axes(read, axes, box, self.work.placement)
            from_one_pe = abs(distance) <= last_cells(self.work.placement.axes[axis])
            is_far = is_far_from_plane((axis, distance), box, self.work.placement)
            if self.ghosts.can_hold(axis, distance) and (from_one_pe or not wraps) and not is_far:
                continue
            centred = self.work.centred(read, axis)
            copy = self.shifted(read.field, axis, distance, self.needed(centred, box), wraps)
            return self.local_read(replace(centred, field=copy.field), box)
        if self.is_remote(read):
            self.ghosts.fill(read, box, self.needed(read, box))
        return read

    def needed(self, read: Read, box: Box) -> Cells:
        """The cells that the read touches. Most of an axis counts as all, so that other reads can share."""
        cells = {}
        offsets = self.work.offsets(read)
        for number in self.work.arrays[read.field].axes:
            axis, extent = self.work.placement.axes[number], box[number]
            span = span_of(extent) if extent and number in offsets else None
            if span and (number in self.work.chunk or 2 * (span[1] - span[0]) < axis.high - axis.low):
                cells[number] = span[0] + offsets[number], span[1] + offsets[number]
            else:
                cells[number] = axis.low, axis.high
        return on_grid(cells, self.work.placement)

    def shifted(self, field: str, number: int, distance: int, cells: Cells, wraps: bool) -> Read:
        placement = self.work.placement
        axis, array = placement.axes[number], self.work.arrays[field]
        low, high = cells[number]
        if not wraps:
            cells = {**cells, number: (max(low, axis.low - distance), min(high, axis.high - distance))}

        def thin(stem: str) -> str:
            """A new array that holds only the cells asked for. It grows if a step uses more."""
            name = self.work.temporary(stem, array.type, array.axes).field
            new = self.work.arrays[name]
            self.work.arrays[name] = replace(new, cells={**new.cells, number: axis.cells(cells[number])})
            return name

        def make() -> Read:
            side = {"x": ("west", "east"), "y": ("north", "south")}[axis.role][distance > 0]
            source, rest, step = field, distance, 1 if distance > 0 else -1
            if axis.tile == 1 and 1 < abs(distance) <= LONGEST_CHAIN:
                nearer = hull({**cells, number: (low, high)}, moved(cells, number, step))
                nearer = on_grid(nearer, placement) if wraps else nearer
                source, rest = self.shifted(field, number, distance - step, nearer, wraps).field, step
            copy, spare = thin(f"{field}_{side}"), partial(thin, f"{field}_on_the_way")
            self.work.scopes.steps.extend(circular_shift(copy, source, number, rest, cells, placement, spare))
            return self.work.at_point(copy)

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
