"""Recognises the sweeps that can run as waves: a pipeline along one axis, or a wavefront along several.

In a wave each PE runs only the iterations whose planes it owns. That needs a nest of loops with fixed limits,
in which each counter picks the planes of one axis, and whatever the nest stores is read at fixed distances.

    loop j = 1, 7 {
      loop i = 1, 9 {                                     along axis 1, upwards
        apply u over [i, j] = u[i - 1, j] + f[i, j]  ->     along axis 0, upwards
      }                                                       u = u[$0-1, $1] + f[$0, $1]
    }
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from f2wse.backend.exchange.ghosts import DEEPEST
from f2wse.backend.exchange.wraps import wrapping_axes
from f2wse.backend.lower.sweeps import level_offset, levels_of
from f2wse.backend.placement import Placement
from f2wse.backend.spacing.separation import joins_grids
from f2wse.ir.nodes import (
    Apply,
    At,
    Block,
    Box,
    Element,
    Expr,
    If,
    Loop,
    Near,
    Range,
    Read,
    Region,
    Statement,
    Subscript,
    Temp,
    Type,
    Var,
)
from f2wse.ir.operators import const
from f2wse.ir.walk import expressions, names_in, statements, subexpressions, writes
from f2wse.passes.cells import Span, declarations, integer, plus, range_of, split_constant
from f2wse.passes.code_motion import private_counters


@dataclass(frozen=True, slots=True, eq=False)
class Point:
    """A statement whose box has a plane for each loop around it."""

    statement: Apply
    hull: Box  # all the points that it visits
    reads: Mapping[Read, Read]  # each of the statement's, with its planes as distances from the point


@dataclass(frozen=True, slots=True, eq=False)
class Choice:
    test: If
    arms: tuple[tuple[Part, ...], ...]


@dataclass(frozen=True, slots=True, eq=False)
class Sweep:
    loop: Loop
    axis: int
    offset: int  # of the plane from the counter
    body: tuple[Part, ...]

    @property
    def direction(self) -> int:
        return integer(self.loop.step)

    @property
    def plane(self) -> Expr:
        return plus(Var(self.loop.counter, Type.INT), self.offset)

    @property
    def span(self) -> Span:
        low, high = sorted(integer(end) + self.offset for end in (self.loop.first, self.loop.last))
        return low, high


Part = Point | Choice | Sweep | Temp


def parts(body: tuple[Part, ...], around: tuple[Sweep, ...] = ()) -> Iterator[tuple[Part, tuple[Sweep, ...]]]:
    """Every part at any depth, in order and parents first, with the sweeps around it."""
    for part in body:
        yield part, around
        if isinstance(part, Sweep):
            yield from parts(part.body, (*around, part))
        elif isinstance(part, Choice):
            for arm in part.arms:
                yield from parts(arm, around)


class _Irregular(Exception):
    """The nest is no wave. It still runs, with all PEs going through every iteration."""


class Waves:
    def __init__(self, region: Region, placement: Placement, has_room: bool) -> None:
        self.has_room = has_room  # for ghost cells around single columns, which a line solve can do without
        self.placement = placement
        self.declared = declarations(region)
        self.series = {table.name: table.window for table in region.tables if table.window is not None}
        self.private = private_counters(region)
        self.changed: set[str] = set()  # by the nest at hand

    def of(self, loop: Loop) -> Sweep | None:
        """None also for a single sweep within the PEs, which needs no wave."""
        inside = list(statements(loop.body))
        inner = {s.counter for s in inside if isinstance(s, Loop)}
        if not all(isinstance(s, Apply | Temp | Loop | If) for s in inside) or not inner <= self.private:
            return None
        self.changed = writes([loop])
        if not self.has_one_step_of_each_series(inside):
            return None
        try:
            sweep = self.sweep(loop, ())
        except _Irregular:
            return None
        axis = self.placement.axes[sweep.axis]
        return sweep if inner or not (axis.is_local or (axis.tile == 1 and not self.has_room)) else None

    def has_one_step_of_each_series(self, inside: list[Statement]) -> bool:
        """Their windows can then be moved ahead of the wave."""
        nodes = (node for s in inside for expr in expressions(s) for node in subexpressions(expr))
        elements = (node for node in nodes if isinstance(node, Element) and node.table in self.series)
        steps = {(element.table, element.indices[self.series[element.table]]) for element in elements}
        return len(dict(steps)) == len(steps) and not any(names_in(step) & self.changed for _, step in steps)

    def sweep(self, loop: Loop, around: tuple[Sweep, ...]) -> Sweep:
        found = next(self.planes(loop), None) if levels_of(loop) else None
        if found is None or any(outer.axis == found[0] for outer in around):
            raise _Irregular
        head = Sweep(loop, *found, ())
        return replace(head, body=self.block(loop.body, (*around, head)))

    def planes(self, loop: Loop) -> Iterator[tuple[int, int]]:
        """The axes and offsets of the planes that follow the counter, with those of the stores first."""
        stores = [s for s in statements(loop.body) if isinstance(s, Apply)]
        planes = [(axis, extent.low) for s in stores for axis, extent in enumerate(s.box) if extent]
        for read in (node for s in stores for node in subexpressions(s.value) if isinstance(node, Read)):
            pairs = zip(self.declared[read.field].axes, read.subscripts, strict=True)
            planes += [(axis, subscript.position) for axis, subscript in pairs if isinstance(subscript, At)]
        for axis, position in planes:
            if (offset := level_offset(position, loop)) is not None:
                yield axis, offset

    def block(self, body: Block, around: tuple[Sweep, ...]) -> tuple[Part, ...]:
        return tuple(self.part(statement, around) for statement in body)

    def part(self, statement: Statement, around: tuple[Sweep, ...]) -> Part:
        match statement:
            case Loop():
                return self.sweep(statement, around)
            case If(_, then, otherwise):
                return Choice(statement, (self.block(then, around), self.block(otherwise, around)))
            case Apply():
                return self.point(statement, {sweep.axis: sweep for sweep in around})
        assert isinstance(statement, Temp)
        return statement

    def point(self, store: Apply, swept: Mapping[int, Sweep]) -> Point:
        if joins_grids(store):
            raise _Irregular
        for axis, extent in enumerate(store.box):
            if extent and axis in swept:
                is_regular = _distance(extent.low, swept[axis].plane) == 0
            else:
                is_regular = not extent or (
                    axis in self.declared[store.field].axes and not names_in(extent.low) & self.changed
                )
            if not is_regular:
                raise _Irregular
        box = tuple(
            Range(swept[axis].plane, swept[axis].plane) if axis in swept else extent
            for axis, extent in enumerate(store.box)
        )
        hull = tuple(range_of(swept[axis].span) if axis in swept else e for axis, e in enumerate(store.box))
        reads = (node for node in subexpressions(store.value) if isinstance(node, Read))
        return Point(replace(store, box=box), hull, {read: self.read(read, box) for read in reads})

    def read(self, read: Read, box: Box) -> Read:
        axes, is_stored = self.declared[read.field].axes, read.field in self.changed
        subscripts: list[Subscript] = []
        for axis, subscript in zip(axes, read.subscripts, strict=True):
            if isinstance(subscript, At) and (is_stored or names_in(subscript.position) & self.changed):
                extent = box[axis]
                is_plane = extent and extent.low == extent.high
                distance = _distance(subscript.position, extent.low) if extent and is_plane else None
                if distance is None:
                    raise _Irregular
                subscript = Near(const(distance))
            is_far = isinstance(subscript, Near) and abs(integer(subscript.offset)) > DEEPEST
            if is_stored and is_far and not self.placement.axes[axis].is_local:
                raise _Irregular
            subscripts.append(subscript)
        near = replace(read, subscripts=tuple(subscripts))
        if is_stored and wrapping_axes(near, axes, box, self.placement):
            raise _Irregular
        return near


def _distance(position: Expr, origin: Expr) -> int | None:
    (base, offset), (other, start) = split_constant(position), split_constant(origin)
    return offset - start if base == other else None
