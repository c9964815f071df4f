"""Chooses a tile for each spacing of one axis of the grid. All lie on one line of PEs, from its first on.

A coarser grid whose tile is smaller by just the ratio of their spacings is **aligned** with the finer one:
like places share a PE. Where tiles cannot go on shrinking, the coarser grid lies on fewer PEs. The coarsest
are **gathered**, so that each PE of the line has all of them. With 129 cells on up to 40 PEs:

    spacing    1    2    4    8   16   32
    tile       4    2    4    2    9    5
    PEs       33   33    9    9  all  all
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

# What a V-cycle spends on one grid, in units of the work on one of its points.
_EXCHANGES = 30  # with its neighbours
_REGROUPING = 70  # to the PEs of a coarser grid and back, beside the next two
_HOP = 5  # for each PE on the way
_WORD = 0.2  # for each cell that passes the busiest PE


class Spacing(NamedTuple):
    """What an axis of the backend stands for."""

    axis: int  # of the grid
    size: int
    regroups: int | None = None  # a finer axis, whose cells this one holds aligned with this spacing


class Level(NamedTuple):
    spacing: int
    cells: int


@dataclass(frozen=True, slots=True)
class Line:
    """The grids along one axis, and the PEs that they may have."""

    levels: tuple[Level, ...]  # the finest first
    most: int  # PEs
    least: int  # cells in a tile
    dimensions: int  # of the grid that lie across the PEs
    column: int  # cells along z on the finest grid

    def smallest_tile(self, level: Level) -> int:
        return min(level.cells, max(self.least, math.ceil(level.cells / self.most)))


def tiles(line: Line, tight: bool) -> tuple[int, ...]:
    """The quickest by a rough estimate or, if `tight`, those that need least memory."""

    @cache
    def best(index: int, finer: int) -> tuple[float, tuple[int, ...]]:
        if index == len(line.levels):
            return 0, ()
        prices = (
            ((tile if tight else estimate(line, index, tile, finer)) + rest, (tile, *others))
            for tile in _options(line, index, finer)
            for rest, others in [best(index + 1, tile)]
        )
        return min(prices)

    return best(0, 0)[1]


def _options(line: Line, index: int, finer: int) -> set[int]:
    """The least that has room, and the next few from which the tiles can go on shrinking."""
    level, least = line.levels[index], line.smallest_tile(line.levels[index])
    if index and finer >= line.levels[index - 1].cells:
        return {level.cells}
    if index:
        least = max(least, math.ceil(finer * line.levels[index - 1].spacing / level.spacing))
    options = {min(unit * math.ceil(least / unit), level.cells) for unit in _units(line.levels[index:])}
    # The finest grid keeps about as many PEs as it is offered.
    return options | {level.cells} if index else {tile for tile in options if tile <= 2 * least}


def _units(levels: Sequence[Level]) -> Iterator[int]:
    return (math.lcm(levels[0].spacing, level.spacing) // levels[0].spacing for level in levels)


def estimate(line: Line, index: int, tile: int, finer: int) -> float:
    """For one grid, with the way from the one before. It takes the other axes to be like this one."""

    def plane(level: Level, side: float) -> float:
        height = max(1.0, line.column * line.levels[0].spacing / level.spacing)
        return float(side ** (line.dimensions - 1) * height)

    level = line.levels[index]
    total = tile * plane(level, tile) + _EXCHANGES * (tile < level.cells)
    if not index or finer >= (before := line.levels[index - 1]).cells:
        return total
    wider = tile * level.spacing / before.spacing
    if wider == finer and tile < level.cells:
        return total
    moved = before.cells * (1 - finer / wider) * plane(before, wider)
    return total + _REGROUPING + _HOP * before.cells / finer + _WORD * moved
