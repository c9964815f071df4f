"""Lays LFRic's cells out on a plane, and a field's dofs out as arrays over that, each dof once.

Nothing is taken on trust: the dofmaps and stencils of every cell are held against the layout.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import count

import numpy as np

from f2wse.host.protocol import Array
from f2wse.psyclone.kernel.function_spaces import SPACES, Layout, layout_of
from f2wse.psyclone.kernel.stencils import DIRECTIONS, branches

IRREGULAR = "the cells do not form a rectangle on a plane"

# One array of a field: the entry of the dofmap at which its columns start, and 0.
# One of an operator: the row and the column of the local matrix.
Key = tuple[int, int]
Shape = tuple[int, ...]  # levels, and points to the east and the north


class Unsuitable(Exception):
    """The text says what is wrong with the mesh or a field."""


@dataclass(frozen=True, slots=True)
class Plane:
    extents: tuple[int, int]
    wraps: tuple[bool, bool]
    is_regular: bool  # or the cells stand in any order, which serves kernels that keep to their column


@dataclass(frozen=True, slots=True)
class Space:
    name: str  # the first that has its layout
    plane: Plane
    nlayers: int
    lengths: tuple[int, ...]  # of the columns that a cell owns

    @property
    def layout(self) -> Layout:
        return known_layout(self.name)

    @property
    def shapes(self) -> dict[Key, Shape]:
        owners = zip(self.layout.owners, self.lengths, strict=True)
        return {(owner, 0): (length, *_extents(self.layout, owner, self.plane)) for owner, length in owners}


def known_layout(name: str) -> Layout:
    layout = layout_of(name)
    assert layout
    return layout


def natural_space(name: str, plane: Plane, nlayers: int) -> Space:
    """With one value at each dof."""
    layout = known_layout(name)
    lengths = (nlayers + max(h for column, h in layout.dofs if column == owner) for owner in layout.owners)
    return Space(next(n for n in SPACES if layout_of(n) == layout), plane, nlayers, tuple(lengths))


def _extents(layout: Layout, owner: int, plane: Plane) -> tuple[int, int]:
    """A closed edge to the east or north has dofs whose owner would lie beyond it."""
    offsets = [offset for first, offset in map(layout.owner, layout.columns) if first == owner]
    nx, ny = (
        extent + (not wraps and any(offset[axis] for offset in offsets))
        for axis, (extent, wraps) in enumerate(zip(plane.extents, plane.wraps, strict=True))
    )
    return nx, ny


@dataclass(frozen=True, eq=False)
class Mesh:
    plane: Plane
    cells: Array  # the number of each, from 0, by its place

    @cached_property
    def order(self) -> Array:
        """Each cell's number from 1, inside a ring with those of its periodic images, or 0."""
        order = np.pad(self.cells.astype(np.int32) + 1, 1, "wrap")
        order[[0, -1], :] *= self.plane.wraps[0]
        order[:, [0, -1]] *= self.plane.wraps[1]
        return order


def place_cells(cell_next: Array) -> Mesh:
    """`cell_next` gives the neighbours to the west, south, east and north, from 1, by cell."""
    total = cell_next.shape[1]
    links = np.where((cell_next >= 1) & (cell_next <= total), cell_next - 1, -1)

    def walk(start: int, direction: int) -> list[int]:
        """To the last cell before the edge, or before the way closes."""
        way = [start]
        while links[direction, way[-1]] not in (-1, start) and len(way) < total:
            way.append(int(links[direction, way[-1]]))
        return way

    row = walk(walk(walk(0, 0)[-1], 1)[-1], 2)
    rows = [np.array(row)]
    for _ in range(total // len(row) - 1):
        rows.append(links[3, rows[-1]])
    cells = np.stack(rows, axis=1)
    wraps = bool(links[0, row[0]] >= 0), bool(links[1, row[0]] >= 0)
    mesh = Mesh(Plane((len(row), len(rows)), wraps, is_regular=True), cells)
    if np.array_equal(np.sort(cells, axis=None), np.arange(total)) and all(
        np.array_equal(links[side, cells], _neighbours(mesh, offset))
        for side, offset in enumerate(DIRECTIONS)
    ):
        return mesh
    ny = next(n for n in range(math.isqrt(total), 0, -1) if total % n == 0)
    return Mesh(Plane((total // ny, ny), (False, False), is_regular=False), np.arange(total).reshape(-1, ny))


def _neighbours(mesh: Mesh, offset: tuple[int, int]) -> Array:
    """The cell at this offset from each, or -1."""
    cells = mesh.cells
    for axis, (step, extent, wraps) in enumerate(zip(offset, cells.shape, mesh.plane.wraps, strict=True)):
        places = np.arange(extent) + step
        exists = np.expand_dims(wraps | ((places >= 0) & (places < extent)), 1 - axis)
        cells = np.where(exists, cells.take(places, axis, mode="wrap"), -1)
    return cells


@dataclass(frozen=True, eq=False)
class Placement:
    """Where the elements of a field or an operator lie in the arrays that the device has for it."""

    mesh: Mesh
    places: Mapping[Key, Array]  # for each array, the position of each of its elements in the host's
    size: int


def place_dofs(mesh: Mesh, dofmap: Array, undf: int, nlayers: int) -> tuple[Space, Placement]:
    """Finds the function space from its dofmap. Raises Unsuitable."""
    fitting = {known_layout(name): name for name in reversed(SPACES) if known_layout(name).ndf == len(dofmap)}
    for layout, name in sorted(fitting.items(), key=lambda item: item[0].shared):
        if layout.shared and not mesh.plane.is_regular:
            raise Unsuitable(f"cells share the dofs of a field, and {IRREGULAR}")
        starts = _starts(mesh, layout, dofmap) if dofmap.shape[1] >= mesh.cells.size else None
        if starts and (lengths := _lengths(starts, undf)):
            levels = (np.arange(length)[:, None, None] for length in lengths)
            places = {(owner, 0): starts[owner] + k for owner, k in zip(layout.owners, levels, strict=True)}
            return Space(name, mesh.plane, nlayers, lengths), Placement(mesh, places, undf)
    raise Unsuitable(f"a field with {len(dofmap)} dofs in a cell is on no function space of lowest order")


def _starts(mesh: Mesh, layout: Layout, dofmap: Array) -> dict[int, Array] | None:
    """The first dof of each column, from 0. None unless all the cells that have the column agree."""
    starts = {owner: np.full(_extents(layout, owner, mesh.plane), -1) for owner in layout.owners}
    for is_test in (False, True):
        for entry, (column, height) in zip(dofmap, layout.dofs, strict=True):
            owner, offset = layout.owner(column)
            axes = zip(mesh.cells.shape, offset, starts[owner].shape, strict=True)
            places = np.ix_(*((np.arange(cells) + step) % points for cells, step, points in axes))
            if not is_test:
                starts[owner][places] = entry[mesh.cells] - height - 1
            elif not np.array_equal(starts[owner][places], entry[mesh.cells] - height - 1):
                return None
    return starts


def _lengths(starts: Mapping[int, Array], undf: int) -> tuple[int, ...] | None:
    """A column ends where the next starts. None unless those of one array are alike, and fill the field."""
    ends = np.append(np.sort(np.concatenate([own.ravel() for own in starts.values()])), undf)
    if ends[0] != 0 or (np.diff(ends) <= 0).any():
        return None
    lengths = [np.unique(ends[np.searchsorted(ends, own) + 1] - own) for own in starts.values()]
    return tuple(int(own[0]) for own in lengths) if all(own.size == 1 for own in lengths) else None


def place_operator(mesh: Mesh, shape: Shape) -> Placement:
    """Its array has the local matrices of the first cell, of the second, and so on. Raises Unsuitable."""
    matrices, rows, columns = shape
    levels, rest = divmod(matrices, mesh.cells.size)
    if rest or not levels:
        raise Unsuitable("an operator does not have the same number of local matrices for each cell")
    first = mesh.cells * levels + np.arange(levels)[:, None, None]
    keys = ((row, column) for column in range(1, columns + 1) for row in range(1, rows + 1))
    return Placement(mesh, {key: first + n * matrices for n, key in enumerate(keys)}, math.prod(shape))


def stencil_depth(mesh: Mesh, shape: str, dofmap: Array, sizes: Array, stencil: Array) -> int:
    """Of a stencil's dofmap, whose lists have these `sizes`. Raises Unsuitable."""
    if not mesh.plane.is_regular:
        raise Unsuitable(f"a kernel has a stencil, and {IRREGULAR}")
    depth = next(depth for depth in count(1) if len(branches(shape, depth)[0]) >= stencil.shape[1])
    if min(mesh.plane.extents) <= 2 * depth:
        raise Unsuitable("the mesh is narrower than the stencil")
    lists = branches(shape, depth)
    stencil = stencil.reshape(*stencil.shape[:2], len(lists), -1)
    sizes = sizes.reshape(len(lists), -1)
    holds = stencil.shape[:2] == (len(dofmap), len(lists[0]))
    holds &= min(stencil.shape[3], sizes.shape[1]) >= mesh.cells.size
    for branch, offsets in enumerate(lists if holds else ()):
        found = np.zeros_like(mesh.cells)  # LFRic drops the cells that do not exist, and closes the list up
        for cells in (_neighbours(mesh, offset) for offset in offsets):
            there = cells >= 0
            holds &= np.array_equal(
                stencil[:, found[there], branch, mesh.cells[there]], dofmap[:, cells[there]]
            )
            found += there
        holds &= np.array_equal(sizes[branch, mesh.cells], found)
    if not holds:
        raise Unsuitable(f"the cells of a {shape.upper()} stencil are not in the order that was assumed")
    return depth
