"""Who owns what: which grid axis runs where, and the tile of cells on each PE."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations

from f2wse.backend.target import Role, Target
from f2wse.ir.nodes import Apply, At, Block, Field, Loop, Read, Reduce, Region, Temp
from f2wse.ir.walk import blocks, names_in, subexpressions
from f2wse.passes.bounds import counter_span, reach
from f2wse.passes.cells import Cells, Span, bounds_of, declarations, here, hull, integer, touched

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
    """Every field has the same tile along the axes that it has, stored x first and z fastest."""

    axes: tuple[Axis, ...]  # by the IR's axis number
    is_levelled: bool = False  # z is slowest instead, so that a sweep finds each level in one piece

    @property
    def pes(self) -> tuple[int, int]:
        counts = {axis.role: axis.pes for axis in self.axes}
        return counts.get("x", 1), counts.get("y", 1)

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
            span = reach(touched(subscript, statement.box[axis]), counters)
            if span is None and isinstance(field, Field):
                # Anywhere in the array, and so is the point that reads it, less the offset.
                span = bounds_of(field)[axis]
                offset = 0 if isinstance(subscript, At) else integer(subscript.offset)
                yield axis, (span[0] - offset, span[1] - offset)
            if span and span[0] <= span[1]:
                yield axis, span


def placements(grid: Grid, target: Target, needs_vectors: bool = False) -> Iterator[Placement]:
    """From the most wanted to the one with the smallest tiles, by rules of thumb. choice.py prices them."""
    seen = set()
    choices = [target.roles] if target.roles else list(_roles(grid))
    sides = [COMFORTABLE_SIDE[len(grid.cells)], 1] if target.preferred else [1]
    if needs_vectors and len(grid.cells) < 3:  # a column is one already
        sides = [side for side in VECTOR_SIDES if side <= max(sides[0], 2)]
    for limit in _limits(target):
        for side in dict.fromkeys(sides):
            options = [_tiled(grid, roles, limit, side) for roles in choices]
            for placement in sorted(options, key=lambda option: _rank(grid, option)):
                if placement not in seen:
                    seen.add(placement)
                    yield placement


def _limits(target: Target) -> Iterator[tuple[int, int]]:
    width, height = target.preferred or target.limit
    while width < target.limit[0] or height < target.limit[1]:
        yield min(width, target.limit[0]), min(height, target.limit[1])
        width, height = math.ceil(width * 1.4), math.ceil(height * 1.4)
    yield target.limit


def _roles(grid: Grid) -> Iterator[tuple[Role, ...]]:
    """A sweep along x or y would work, but with one row of PEs at a time."""
    rank = len(grid.cells)
    everything: tuple[Role, ...] = ("x", "y", "z")
    if not grid.swept or rank == 1:
        yield from permutations(everything[:rank])
        return
    column = grid.swept.most_common(1)[0][0]
    yield from (roles for roles in permutations(everything, rank) if roles[column] == "z")
    yield from (roles for roles in permutations(everything[:rank]) if roles[column] != "z")


def _tiled(grid: Grid, roles: tuple[Role, ...], limit: tuple[int, int], side: int) -> Placement:
    most = {"x": limit[0], "y": limit[1], "z": 1}
    axes = []
    for number, role in enumerate(roles):
        low, high = grid.cells[number]
        pes = max(1, min(most[role], (high - low + 1) // side))
        axes.append(Axis(role, low, high, math.ceil((high - low + 1) / pes)))
    return Placement(tuple(axes), "z" in roles and grid.swept[roles.index("z")] > 0)


def _rank(grid: Grid, placement: Placement) -> tuple[int, ...]:
    across = [number for number, axis in enumerate(placement.axes) if axis.role != "z"]
    column = tuple(number for number in range(len(placement.axes)) if number not in across)
    return (
        grid.sweeps_across(placement),
        placement.words(tuple(across)),
        sum(grid.fixed[number] for number in across),
        -min(placement.words(column), COMFORTABLE_COLUMN),
        placement.words(column),
        sum(placement.axes[number].tile for number in across),  # a square tile has the shortest edge
    )
