"""Small planar meshes with dofmaps as LFRic builds them, for checks.

Stencils are found by walking from cell to cell, as LFRic does, and not from the offsets that ports assume.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from f2wse.psyclone.kernel.function_spaces import Layout

Integers = NDArray[np.int32]

UNDEFINED = -(10**6)  # in the unused part of a stencil's dofmap, so that using it fails the bounds check
_STEPS = ((-1, 0), (0, -1), (1, 0), (0, 1))
_DIRECTIONS = {"cross2d": [[0], [1], [2], [3]], "x1d": [[0, 2]], "y1d": [[1, 3]]}  # of each list
_CORNERS = ((-1, -1), (1, -1), (1, 1), (-1, 1))


@dataclass(frozen=True, slots=True, eq=False)
class Mesh:
    """Cells are numbered from 1 in a shuffled order, the halo last."""

    places: tuple[tuple[int, int], ...]
    ncells: int  # without the halo
    period: tuple[int, int]  # 0 along an axis that does not wrap
    cell_next: Integers  # by direction and cell; 0 where there is none


def planar_mesh(nx: int, ny: int, periodic: tuple[bool, bool], halo: int = 0) -> Mesh:
    """A halo makes it one partition of a larger mesh."""
    every = [(x, y) for y in range(-halo, ny + halo) for x in range(-halo, nx + halo)]
    shuffled = [every[n] for n in np.random.default_rng(0).permutation(len(every))]
    places = sorted(shuffled, key=lambda place: not (0 <= place[0] < nx and 0 <= place[1] < ny))
    period = nx * periodic[0], ny * periodic[1]
    return Mesh(tuple(places), nx * ny, period, _neighbours(places, period))


def _neighbours(places: list[tuple[int, int]], period: tuple[int, int]) -> Integers:
    numbers = {place: number for number, place in enumerate(places, 1)}
    table = [[numbers.get(_wrapped(x + dx, y + dy, period), 0) for x, y in places] for dx, dy in _STEPS]
    return np.array(table, np.int32)


def _wrapped(x: int, y: int, period: tuple[int, int]) -> tuple[int, int]:
    return x % period[0] if period[0] else x, y % period[1] if period[1] else y


def dofmap(mesh: Mesh, layout: Layout, ndf: int, lengths: Mapping[int, int]) -> tuple[Integers, int]:
    """With the total number of dofs. `lengths` are those of the columns."""
    # Where each column stands, in half cells from the centre. Cells share those that coincide.
    spots = _CORNERS if len(layout.dofs) == 8 else (*_STEPS, *(_CORNERS if ndf > 6 else [(0, 0)]))
    starts: dict[object, int] = {}
    rows, total = [], 0
    for x, y in mesh.places:
        row = []
        for column, height in layout.dofs[:ndf]:
            key: object = (x, y, column)
            if layout.shared:
                dx, dy = spots[column - 1]
                key = _wrapped(2 * x + dx, 2 * y + dy, (2 * mesh.period[0], 2 * mesh.period[1]))
            if key not in starts:
                starts[key], total = total + 1, total + lengths[column]
            row.append(starts[key] + height)
        rows.append(row)
    return np.array(rows, np.int32).T, total


def refined_mesh(mesh: Mesh) -> tuple[Mesh, Integers]:
    """With the cell map, in which a coarse cell lists its fine ones from the north-west, row by row."""
    places = [(2 * x + east, 2 * y + north) for north in (0, 1) for east in (1, 0) for x, y in mesh.places]
    period = 2 * mesh.period[0], 2 * mesh.period[1]
    cell_map = [
        [[places.index((2 * x + east, 2 * y + north)) + 1 for x, y in mesh.places] for north in (1, 0)]
        for east in (0, 1)
    ]
    return Mesh(tuple(places), len(places), period, _neighbours(places, period)), np.array(cell_map, np.int32)


def adjacent_faces(mesh: Mesh) -> Integers:
    """By face and cell, the face of the next cell that leads back."""
    faces = np.empty_like(mesh.cell_next)
    for (face, cell), other in np.ndenumerate(mesh.cell_next):
        back = np.flatnonzero(mesh.cell_next[:, other - 1] == cell + 1)
        faces[face, cell] = back[-1] + 1 if other else (face + 3) % 4
    return faces


def _walk(mesh: Mesh, origin: int, directions: list[int], depth: int, turns: bool) -> list[int]:
    cells = [origin]
    for direction in directions:
        cell = origin
        for _ in range(depth):
            aside = cell = cell and int(mesh.cell_next[direction, cell - 1])
            for _ in range(depth + 1 if turns else 1):
                if aside and aside not in cells:
                    cells.append(aside)
                aside = aside and int(mesh.cell_next[(direction + 1) % 4, aside - 1])
    return cells


def stencil_dofmap(mesh: Mesh, cells_map: Integers, shape: str, depth: int) -> tuple[Integers, Integers]:
    """The sizes and the dofmap, shaped as the PSy layer has them."""
    lists = _DIRECTIONS.get(shape, [[0, 1, 2, 3]])
    longest = 1 + len(lists[0]) * depth * (depth + 1 if shape == "region" else 1)
    sizes = np.zeros((len(lists), len(mesh.places)), np.int32)
    table = np.full((len(cells_map), longest, *sizes.shape), UNDEFINED, np.int32)
    for (branch, cell), _ in np.ndenumerate(sizes):
        cells = np.array(_walk(mesh, cell + 1, lists[branch], depth, turns=shape == "region"))
        sizes[branch, cell] = len(cells)
        table[:, : len(cells), branch, cell] = cells_map[:, cells - 1]
    return (sizes, table) if shape == "cross2d" else (sizes[0], table[:, :, 0])
