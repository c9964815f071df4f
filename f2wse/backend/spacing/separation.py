"""Gives each spacing of each axis of the grid an axis number of its own.

    apply coarse over [1:8] = fine[2*$0]    ->    apply coarse over [_, 1:8] = fine[2*$1]

The finest spacings keep their numbers. A statement on one grid is then an ordinary one, which leaves the
axes of the other grids unused, so the backend needs to know of spacings only where a subscript is scaled.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from f2wse.backend.placement import Grid, survey
from f2wse.backend.spacing.inference import anchor, reads_in, spacings_of
from f2wse.backend.spacing.phases import Phases, period
from f2wse.backend.spacing.subscripts import Following, Strided, followed, scaled_subscripts
from f2wse.backend.spacing.tiles import Spacing
from f2wse.ir.nodes import (
    Apply,
    At,
    Block,
    Const,
    Coord,
    Expr,
    Intent,
    Loop,
    Near,
    Range,
    Read,
    Reduce,
    Region,
    Scalar,
    Scaled,
    Statement,
    Subscript,
    Temp,
    Type,
    Var,
)
from f2wse.ir.operators import const
from f2wse.ir.walk import map_blocks, rewrite, statements
from f2wse.passes.cells import (
    Names,
    Span,
    declarations,
    here,
    integer,
    range_of,
    scale_of,
    scaled_position,
    span_of,
    touched,
)

MOST_PHASES = 64  # of a statement, since each needs code of its own

Item = TypeVar("Item")


def separate(region: Region) -> tuple[Region, Grid]:
    """Of a specialised region. One without scaled subscripts stays as it is."""
    names = Names(region)
    region = _changed(region, lambda statement: _in_two(statement, names))
    if not _joining(region):
        return region, survey(region)
    numbering = _Numbering(region)
    region, spacings = numbering.region(), numbering.spacings
    region = _changed(region, lambda statement: _in_two(statement, names))  # numbering scales some planes
    grid = survey(region)
    region = _PlaneCopies(region, spacings, names).region()
    for store in _joining(region):
        for axis in (axis for axis, extent in enumerate(store.box) if extent):
            _add(spacings, Spacing(spacings[axis].axis, spacings[axis].size * period(store, axis)))
    spans = [grid.cells.get(axis, (1, 1)) for axis in range(len(spacings))]
    _make_room(_with_rank(region, len(spacings)), spacings, spans)

    def by_grid_axis(counts: Counter[int]) -> Counter[int]:
        return Counter(spacings[axis].axis for axis in counts.elements())

    swept, fixed = by_grid_axis(grid.swept), by_grid_axis(grid.fixed)
    return _with_rank(region, len(spacings)), Grid(dict(enumerate(spans)), swept, fixed, tuple(spacings))


def joins_grids(statement: Statement) -> bool:
    return isinstance(statement, Apply) and bool(scaled_subscripts(statement.value))


def _joining(region: Region) -> list[Apply]:
    return [s for s in statements(region.body) if isinstance(s, Apply) and joins_grids(s)]


def _changed(region: Region, change: Callable[[Statement], Iterable[Statement]]) -> Region:
    def block(body: Block) -> Block:
        return tuple(new for statement in body for new in change(map_blocks(statement, block)))

    return replace(region, body=block(region.body))


def _add(spacings: list[Spacing], spacing: Spacing) -> None:
    if spacing not in spacings:
        spacings.append(spacing)


def _with_rank(region: Region, rank: int) -> Region:
    def padded(statement: Statement) -> Iterator[Statement]:
        if isinstance(statement, Apply | Reduce):
            statement = replace(statement, box=statement.box + (None,) * (rank - len(statement.box)))
        yield statement

    return replace(_changed(region, padded), rank=rank)


def _in_two(statement: Statement, names: Names) -> Iterator[Statement]:
    """A reduction with scaled subscripts stores its values first."""
    if isinstance(statement, Reduce) and scaled_subscripts(statement.value):
        axes = tuple(axis for axis, extent in enumerate(statement.box) if extent)
        values = Temp(
            names.fresh(f"terms_of_{statement.scalar}"), statement.value.type, axes, statement.source
        )
        yield from (values, Apply(values.name, statement.box, statement.value, statement.source))
        statement = replace(statement, value=here(values.name, axes, values))
    yield statement


def _make_room(region: Region, spacings: list[Spacing], spans: list[Span]) -> None:
    """Lengthens the axes until each phase has its points on all that it uses, and adds the regrouped axes."""
    axes = {name: item.axes for name, item in declarations(region).items()}
    phases = Phases(tuple(spacings), [low for low, _ in spans], axes)

    def hold(axis: int, cell: int) -> None:
        spans[axis] = spans[axis][0], max(spans[axis][1], spans[axis][0] + cell)

    for phase in (phase for store in _joining(region) for phase in phases.of(store)):
        for read in (phase.target, *phase.reads):
            for axis, subscript in zip(axes[read.field], read.subscripts, strict=True):
                if isinstance(subscript, Strided):
                    coarser, factor = subscript.along, integer(subscript.factor)
                    extent = phase.box[coarser]
                    assert extent
                    last = integer(extent.high) - spans[coarser][0]
                    hold(axis, factor * last + subscript.nearest()[0])
                    hold(coarser, last)
                    _add(spacings, spacings[coarser]._replace(regroups=axis))
    spans += [spans[spacing.regroups or 0] for spacing in spacings[len(spans) :]]


class _Numbering:
    def __init__(self, region: Region) -> None:
        self.old = region
        self.declared = declarations(region)
        found = {(name, axis): Spacing(axis, size) for (name, axis), size in spacings_of(region).items()}
        used = sorted(set(found.values()))
        finest = [next((s for s in used if s.axis == axis), Spacing(axis, 1)) for axis in range(region.rank)]
        self.spacings = finest + [spacing for spacing in used if spacing not in finest]
        self.numbers = {dimension: self.spacings.index(spacing) for dimension, spacing in found.items()}

    def axes(self, name: str) -> tuple[int, ...]:
        return tuple(self.numbers[name, axis] for axis in self.declared[name].axes)

    def region(self) -> Region:
        fields = tuple(replace(field, axes=self.axes(field.name)) for field in self.old.fields)
        return replace(_changed(self.old, self.statement), rank=len(self.spacings), fields=fields)

    def statement(self, statement: Statement) -> Iterator[Statement]:
        if isinstance(statement, Temp):
            statement = replace(statement, axes=self.axes(statement.name))
        elif isinstance(statement, Apply | Reduce):
            statement = self.store(statement)
        yield statement

    def store(self, store: Apply | Reduce) -> Apply | Reduce:
        anchors = [anchor(store, axis, self.declared) for axis in range(self.old.rank)]
        numbers = [self.numbers[name, axis] if name else axis for axis, name in enumerate(anchors)]

        def change(node: Expr) -> Expr:
            if isinstance(node, Coord):
                return Coord(numbers[node.axis])
            if not isinstance(node, Read):
                return node
            subscripts = (
                self.subscript(subscript, self.numbers[node.field, axis], numbers[axis], store.box[axis])
                for axis, subscript in zip(self.declared[node.field].axes, node.subscripts, strict=True)
            )
            return replace(node, subscripts=tuple(subscripts))

        extents = dict(zip(numbers, store.box, strict=True))
        box = tuple(map(extents.get, range(len(self.spacings))))
        return replace(store, box=box, value=rewrite(store.value, change))

    def subscript(self, subscript: Subscript, own: int, along: int, extent: Range | None) -> Subscript:
        """`own` is the array's axis, and `along` that of the box."""
        if isinstance(subscript, At) or (isinstance(subscript, Near) and own == along):
            return subscript
        assert extent
        if extent.low != extent.high:
            assert isinstance(subscript, Scaled), "arrays that are read side by side have one spacing"
            return Following(subscript.factor, subscript.offset, subscript.divisor, along)
        position = touched(subscript, extent).low
        factor, rest = divmod(self.spacings[along].size, self.spacings[own].size)
        if factor > 1 and not rest and isinstance(position, Const) and isinstance(extent.low, Const):
            offset = integer(position) - factor * integer(extent.low)
            if abs(offset) <= 2 * factor:  # the same PE or the next has it, so it needs no broadcast
                return Following(const(factor), const(offset), const(1), along)
        return At(position)


class _PlaneCopies:
    """Where the spacings do not fit a scaled subscript, a loop copies what it reads, plane by plane."""

    def __init__(self, region: Region, spacings: list[Spacing], names: Names) -> None:
        self.old = region
        self.spacings = spacings
        self.names = names
        self.axes = {name: item.axes for name, item in declarations(region).items()}
        self.counters: list[Scalar] = []

    def region(self) -> Region:
        region = _changed(self.old, self.statement)
        return replace(region, scalars=region.scalars + tuple(self.counters))

    def statement(self, statement: Statement) -> Iterator[Statement]:
        while isinstance(statement, Apply) and (misfit := self.misfit(statement)):
            copy, loop, statement = self.copied(statement, *misfit)
            yield from (copy, loop)
        yield statement

    def misfit(self, store: Apply) -> tuple[Read, int] | None:
        """A read and its dimension."""
        scaled = [
            (subscript, read, dimension)
            for read in reads_in(store)
            for dimension, subscript in enumerate(read.subscripts)
            if isinstance(subscript, Following)
        ]
        for subscript, read, dimension in scaled:
            own, (factor, _, divisor) = self.axes[read.field][dimension], scale_of(subscript)
            if self.spacings[own].size * factor != self.spacings[subscript.along].size * divisor:
                return read, dimension
        if scaled and math.prod(period(store, axis) for axis in range(len(store.box))) > MOST_PHASES:
            return max(scaled, key=lambda each: integer(each[0].divisor))[1:]
        return None

    def copied(self, store: Apply, read: Read, dimension: int) -> tuple[Temp, Loop, Apply]:
        """One copy serves all the reads that differ from this one only in cells known before the run."""
        axes, subscript, source = self.axes[read.field], read.subscripts[dimension], store.source
        assert isinstance(subscript, Following)
        counter = Var(self.names.fresh("plane"), Type.INT)
        own = _replaced(axes, dimension, subscript.along)
        copy = Temp(self.names.fresh(f"resampled_{read.field}"), read.type, own, source)
        self.axes[copy.name] = own
        self.counters.append(Scalar(counter.name, Type.INT, Intent.LOCAL))

        def ranges(each: Read) -> list[Range]:
            return [touched(s, store.box[followed(s, a)]) for a, s in zip(axes, each.subscripts, strict=True)]

        served = [
            other
            for other in reads_in(store)
            if other.field == read.field
            and other.subscripts[dimension] == subscript
            and all(
                a == b or (span_of(a) and span_of(b))
                for a, b in zip(ranges(read), ranges(other), strict=True)
            )
        ]
        extents = dict(zip(own, map(_hull, zip(*map(ranges, served), strict=True)), strict=True))
        extents[subscript.along] = Range(counter, counter)
        plane = _replaced(
            here(read.field, axes, read).subscripts, dimension, At(scaled_position(subscript, counter))
        )
        box = tuple(map(extents.get, range(len(store.box))))
        body = (Apply(copy.name, box, replace(read, subscripts=plane), source),)
        points = store.box[subscript.along]
        assert points
        new: Mapping[Expr, Expr] = {
            old: Read(copy.name, _replaced(old.subscripts, dimension, Near(const(0))), old.type)
            for old in served
        }
        value = rewrite(store.value, lambda node: new.get(node, node) if isinstance(node, Read) else node)
        loop = Loop(counter.name, counter.name, points.low, points.high, const(1), body, source)
        return copy, loop, replace(store, value=value)


def _replaced(items: tuple[Item, ...], index: int, item: Item) -> tuple[Item, ...]:
    return (*items[:index], item, *items[index + 1 :])


def _hull(ranges: tuple[Range, ...]) -> Range:
    """They are all known before the run, or all the same."""
    ends = [end for extent in ranges for end in span_of(extent) or ()]
    return range_of((min(ends), max(ends))) if ends else ranges[0]
