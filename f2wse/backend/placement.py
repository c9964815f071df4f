"""Who owns what: which grid axis runs where, and the tile of cells on each PE."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import permutations, product

from f2wse.backend.spacing.subscripts import followed
from f2wse.backend.spacing.tiles import Level, Line, Spacing, tiles
from f2wse.backend.target import Role, Target
from f2wse.ir.nodes import Apply, At, Block, Field, Loop, Multiply, Near, Read, Reduce, Region, Temp
from f2wse.ir.walk import blocks, names_in, subexpressions
from f2wse.passes.bounds import counter_span, reach
from f2wse.passes.cells import Cells, Span, bounds_of, declarations, here, hull, integer, span_of, touched

# The least side of a tile for a preferred rectangle, by the grid's rank. Smaller ones make the emulator slow.
COMFORTABLE_SIDE = {1: 32, 2: 8, 3: 1}
VECTOR_SIDES = (32, 8, 6, 4, 3, 2)  # the same, where a single cell will not do
# A column this tall hides the start of its transfers, and a taller one only leaves PEs idle.
COMFORTABLE_COLUMN = 256


@dataclass(frozen=True, slots=True)
class Axis:
    """PE p owns the `tile` cells from `low + p * tile`. The last tile may reach past `high`."""

    role: Role
    low: int
    high: int
    tile: int

    @property
    def pes(self) -> int:
        return math.ceil((self.high - self.low + 1) / self.tile)

    @property
    def is_local(self) -> bool:
        return self.pes == 1

    def owners(self, span: Span) -> Span:
        return (span[0] - self.low) // self.tile, (span[1] - self.low) // self.tile

    def cells(self, span: Span) -> Span:
        """The cells of a tile that the span can cover, on any PE."""
        first, last = self.owners(span)
        if first < last:
            return 0, self.tile - 1
        return (span[0] - self.low) % self.tile, (span[1] - self.low) % self.tile


@dataclass(frozen=True, slots=True)
class Placement:
    """Every field has the same tile along the axes that it has, stored x first and z fastest.

    Grids of different spacing have axes of their own. Those of the finest come first, and span the PEs.
    """

    axes: tuple[Axis, ...]  # by the IR's axis number
    is_levelled: bool = False  # z is slowest instead, so that a sweep finds each level in one piece
    spacings: tuple[Spacing, ...] = ()  # of each axis, if the region has several

    @property
    def finest(self) -> tuple[Axis, ...]:
        return self.axes[: len({axis.role for axis in self.axes})]

    @property
    def cells(self) -> int:
        """Of a tile of the finest grid."""
        return math.prod(axis.tile for axis in self.finest)

    @property
    def pes(self) -> tuple[int, int]:
        counts = {axis.role: axis.pes for axis in self.finest}
        return counts.get("x", 1), counts.get("y", 1)

    def line(self, number: int) -> int:
        """The PEs of the row or column on which an axis lies. A coarse grid may leave the last ones out."""
        return next(axis.pes for axis in self.finest if axis.role == self.axes[number].role)

    def name(self, number: int) -> str:
        """The role, and the spacing unless it is the finest."""
        role = self.axes[number].role
        if number < len(self.finest):
            return role
        _, size, regroups = self.spacings[number]
        return f"{role}{size}" if regroups is None else f"{self.name(regroups)}on{size}"

    def aligned(self, number: int, coarser: int) -> int:
        """The axis that has the cells of one on the same PEs as the like places of a coarser one."""
        if self.spacings[number].regroups is not None:
            return number
        other = self.spacings.index(self.spacings[coarser]._replace(regroups=number))
        old, new = self.axes[number], self.axes[other]
        is_same = old.is_local == new.is_local and (old.is_local or old.tile == new.tile)
        return number if is_same else other

    @property
    def column(self) -> int | None:
        """The axis that is z."""
        return next((number for number, axis in enumerate(self.axes) if axis.role == "z"), None)

    def ordered(self, axes: tuple[int, ...]) -> list[int]:
        """Slowest first."""
        order = "zxy" if self.is_levelled else "xyz"
        return sorted(axes, key=lambda number: order.index(self.axes[number].role))

    def strides(self, axes: tuple[int, ...]) -> dict[int, int]:
        order = self.ordered(axes)
        return {number: self.words(tuple(order[i + 1 :])) for i, number in enumerate(order)}

    def words(self, axes: tuple[int, ...]) -> int:
        return math.prod(self.axes[number].tile for number in axes)


@dataclass(frozen=True, slots=True)
class Grid:
    cells: Cells  # all that the region touches, which may be less than its arrays
    swept: Counter[int]  # statements that walk along the axis one plane at a time
    fixed: Counter[int]  # reads of one plane of the axis, which are free only if it is z
    spacings: tuple[Spacing, ...] = ()  # of each axis of `cells`, if the region has several

    @property
    def rank(self) -> int:
        return len({spacing.axis for spacing in self.spacings} or self.cells)

    def sweeps_across(self, placement: Placement) -> int:
        return sum(count for number, count in self.swept.items() if number != placement.column)


def survey(region: Region) -> Grid:
    declared = declarations(region)
    cells: Cells = {}
    swept: Counter[int] = Counter()
    fixed: Counter[int] = Counter()

    def visit(body: Block, spans: Mapping[str, Span], counters: frozenset[str]) -> None:
        nonlocal cells
        for statement in body:
            if isinstance(statement, Apply | Reduce):
                for axis, span in _spans(statement, declared, spans):
                    cells = hull(cells, {axis: span})
                swept.update(a for a, e in enumerate(statement.box) if e and names_in(e.low) & counters)
                for read in _reads(statement, declared):
                    pairs = zip(declared[read.field].axes, read.subscripts, strict=True)
                    planes = [(axis, s.position) for axis, s in pairs if isinstance(s, At)]
                    fixed.update(axis for axis, _ in planes)
                    swept.update(axis for axis, position in planes if names_in(position) & counters)
            elif isinstance(statement, Multiply):
                for ends in filter(None, map(span_of, (statement.rows, statement.columns))):
                    cells = hull(
                        cells, {declared[statement.total].axes[0]: ends} if ends[0] <= ends[1] else {}
                    )
            elif isinstance(statement, Loop):
                known = counter_span(statement)
                inner = {**spans, statement.counter: known} if known else spans
                visit(statement.body, inner, counters | {statement.counter})
            else:
                for block in blocks(statement):
                    visit(block, spans, counters)

    visit(region.body, {}, frozenset())
    return Grid({axis: cells.get(axis, (1, 1)) for axis in range(region.rank)}, swept, fixed)


def _reads(statement: Apply | Reduce, declared: Mapping[str, Field | Temp]) -> list[Read]:
    """With the store as one more."""
    found = [node for node in subexpressions(statement.value) if isinstance(node, Read)]
    if isinstance(statement, Apply):
        found.append(here(statement.field, declared[statement.field].axes, statement.value))
    return found


def _spans(
    statement: Apply | Reduce, declared: Mapping[str, Field | Temp], counters: Mapping[str, Span]
) -> Iterator[tuple[int, Span]]:
    for axis, extent in enumerate(statement.box):
        if extent and (span := reach(extent, counters)) and span[0] <= span[1]:
            yield axis, span
    for read in _reads(statement, declared):
        field = declared[read.field]
        for axis, subscript in zip(field.axes, read.subscripts, strict=True):
            span = reach(touched(subscript, statement.box[followed(subscript, axis)]), counters)
            if span is None and isinstance(field, Field):
                # Anywhere in the array, and so is the point that reads it, less the offset.
                span = bounds_of(field)[axis]
                offset = integer(subscript.offset) if isinstance(subscript, Near) else 0
                yield axis, (span[0] - offset, span[1] - offset)
            if span and span[0] <= span[1]:
                yield axis, span


def placements(grid: Grid, target: Target, needs_vectors: bool = False) -> Iterator[Placement]:
    """From the most wanted to the one with the smallest tiles, by rules of thumb. choice.py prices them."""
    seen = set()
    choices = [target.roles] if target.roles else list(_roles(grid))
    sides = [COMFORTABLE_SIDE[grid.rank], 1] if target.preferred else [1]
    if needs_vectors and grid.rank < 3:  # a column is one already
        sides = [side for side in VECTOR_SIDES if side <= max(sides[0], 2)]

    def ranked(limit: tuple[int, int], side: int, tight: bool = False) -> list[Placement]:
        options = (tiled(grid, roles, limit, side, sides[-1], tight) for roles in choices)
        return sorted(options, key=lambda option: _rank(grid, option))

    def candidates() -> Iterator[Placement]:
        first, *wider = limits = list(_limits(target, bool(grid.spacings)))
        if not grid.spacings:
            # A side of 1 gives the least tiles that are allowed, even if the last PE then gets fewer cells.
            pairs = product(limits, dict.fromkeys([*sides, 1]))
            yield from (each for pair in pairs for each in ranked(*pair))
            return
        # Several spacings make a long plan, so few are tried. Only a lack of memory calls for more PEs.
        for side in dict.fromkeys(sides):
            yield from ranked(first, side)[: 1 if wider else None]
        yield from (ranked(limit, sides[-1], tight=True)[0] for limit in wider or [first])

    for placement in candidates():
        if placement not in seen:
            seen.add(placement)
            yield placement


def _limits(target: Target, in_turn: bool) -> Iterator[tuple[int, int]]:
    """Tiles that must halve have few sizes to choose from, so for those the two sides grow in turn."""
    width, height = target.preferred or target.limit
    while width < target.limit[0] or height < target.limit[1]:
        yield min(width, target.limit[0]), min(height, target.limit[1])
        if in_turn:
            yield min(width, target.limit[0]), min(math.ceil(height * 1.4), target.limit[1])
        width, height = math.ceil(width * 1.4), math.ceil(height * 1.4)
    yield target.limit


def _roles(grid: Grid) -> Iterator[tuple[Role, ...]]:
    """A sweep along x or y would work, but with one row of PEs at a time."""
    rank = grid.rank
    everything: tuple[Role, ...] = ("x", "y", "z")
    if not grid.swept or rank == 1:
        yield from permutations(everything[:rank])
        return
    column = grid.swept.most_common(1)[0][0]
    yield from (roles for roles in permutations(everything, rank) if roles[column] == "z")
    yield from (roles for roles in permutations(everything[:rank]) if roles[column] != "z")


def tiled(
    grid: Grid,
    roles: tuple[Role, ...],
    limit: tuple[int, int],
    side: int = 1,
    least: int = 1,
    tight: bool = False,
) -> Placement:
    """`side` is the least for the tiles of the finest grid, and `least` for the others. See tiles.py."""
    most = {"x": limit[0], "y": limit[1], "z": 1}
    lengths = [high - low + 1 for low, high in grid.cells.values()]
    column = lengths[roles.index("z")] if "z" in roles else 1
    spacings = grid.spacings or tuple(Spacing(number, 1) for number in grid.cells)
    axes: dict[int, Axis] = {}
    for along, role in enumerate(roles):
        own = sorted((s.size, n) for n, s in enumerate(spacings) if s.axis == along and s.regroups is None)
        levels = tuple(Level(size, lengths[number]) for size, number in own)
        pes = max(1, min(most[role], lengths[along] // side))
        chosen = tiles(Line(levels, pes, least, len(roles) - ("z" in roles), column), tight)
        axes |= {n: Axis(role, *grid.cells[n], tile) for (_, n), tile in zip(own, chosen, strict=True)}
    for number, (along, size, finer) in enumerate(spacings):
        if finer is not None:
            coarser = axes[spacings.index(Spacing(along, size))]
            axes[number] = _aligned(axes[finer], coarser, size // spacings[finer].size)
    for along, role in enumerate(roles):
        axes[along] = _on(axes[along], max(axis.pes for axis in axes.values() if axis.role == role))
    is_levelled = "z" in roles and grid.swept[roles.index("z")] > 0
    return Placement(tuple(axes[number] for number in grid.cells), is_levelled, grid.spacings)


def _aligned(fine: Axis, coarse: Axis, ratio: int) -> Axis:
    if coarse.is_local:
        return replace(fine, tile=fine.high - fine.low + 1)
    return _on(replace(fine, tile=ratio * coarse.tile), 2)


def _on(axis: Axis, pes: int) -> Axis:
    """Long enough to reach so many PEs."""
    return replace(axis, high=max(axis.high, axis.low + (pes - 1) * axis.tile))


def _rank(grid: Grid, placement: Placement) -> tuple[int, ...]:
    across = [number for number, axis in enumerate(placement.finest) if axis.role != "z"]
    column = tuple(number for number in range(grid.rank) if number not in across)
    return (
        grid.sweeps_across(placement),
        placement.words(tuple(across)),
        sum(grid.fixed[number] for number in across),
        -min(placement.words(column), COMFORTABLE_COLUMN),
        placement.words(column),
        sum(placement.axes[number].tile for number in across),  # a square tile has the shortest edge
    )
