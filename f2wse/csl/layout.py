"""What the layout block declares: the rectangle, each PE's program and routes, and the exported names."""

from __future__ import annotations

from array import array
from collections.abc import Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

from f2wse.csl import types as t
from f2wse.csl.errors import CslError, Position
from f2wse.csl.routes import ColorConfig
from f2wse.csl.typed import Const

Item = TypeVar("Item", bound=Hashable)


class TileCode(NamedTuple):
    path: Path
    arguments: tuple[tuple[str, Const], ...]


class ExportedName(NamedTuple):
    type: t.Type
    mutable: bool
    at: Position


class Grid(Generic[Item]):
    """At most one item for each PE. A wafer has few distinct items, so cells hold their numbers, from 1."""

    def __init__(self, count: int) -> None:
        self.cells = array("I", bytes(4 * count))
        self.numbers: dict[Item, int] = {}
        self.positions: list[Position] = []  # where each item was first set

    def put(self, cells: list[int], item: Item, at: Position) -> int | None:
        """Gives a cell that was taken already, if there is one."""
        number = self.numbers.setdefault(item, len(self.numbers) + 1)
        if number > len(self.positions):
            self.positions.append(at)
        grid = self.cells
        for cell in cells:
            if grid[cell]:
                return cell
            grid[cell] = number
        return None


@dataclass(eq=False)
class Layout:
    width: int = 0
    height: int = 0
    at: Position | None = None  # of @set_rectangle
    tiles: Grid[TileCode] = field(default_factory=lambda: Grid(0))
    colors: dict[int, Grid[ColorConfig]] = field(default_factory=dict)
    names: dict[str, ExportedName] = field(default_factory=dict)

    def set_rectangle(self, width: int, height: int, at: Position) -> None:
        if self.at:
            raise CslError("@set_rectangle must be called exactly once")
        if width < 1 or height < 1 or width * height > 1 << 22:
            raise CslError(f"invalid rectangle: {width} x {height}")
        self.width, self.height, self.at = width, height, at
        self.tiles = Grid(width * height)

    def cells(self, xs: list[int], ys: list[int]) -> list[int]:
        if not self.at:
            raise CslError("@set_rectangle must be called first")
        width, height = self.width, self.height
        if min(xs) < 0 or max(xs) >= width or min(ys) < 0 or max(ys) >= height:
            x, y = next(
                (x, y) for x, y in zip(xs, ys, strict=True) if not (0 <= x < width and 0 <= y < height)
            )
            raise CslError(f"coordinates ({x}, {y}) are outside the {width} x {height} rectangle")
        return [y * width + x for x, y in zip(xs, ys, strict=True)]

    def coordinates(self, cell: int) -> str:
        return f"({cell % self.width}, {cell // self.width})"

    def set_tile(self, cells: list[int], code: TileCode, at: Position) -> None:
        taken = self.tiles.put(cells, code, at)
        if taken is not None:
            raise CslError(f"@set_tile_code called twice for coordinates {self.coordinates(taken)}", at)

    def set_color(self, cells: list[int], color: int, config: ColorConfig, at: Position) -> None:
        if color not in self.colors:
            self.colors[color] = Grid(self.width * self.height)
        taken = self.colors[color].put(cells, config, at)
        if taken is not None:
            where = self.coordinates(taken)
            raise CslError(f"config for this color has already been set: color {color} of PE {where}", at)
