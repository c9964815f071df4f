"""Makes up the inputs of a kernel.

Nothing says what a kernel's arguments mean, so many samples are drawn. `check` keeps those on which the
original kernel runs within its bounds and gives finite, stable results.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from f2wse.fortran.operations import constant
from f2wse.fortran.tree import Type
from f2wse.loopir.nodes import Load, Storage
from f2wse.psyclone.check.distributions import AIMED_STYLES, STYLES, Array, integers_around, reals, usable
from f2wse.psyclone.check.influences import Constants, Influences
from f2wse.psyclone.check.meshes import (
    Mesh,
    adjacent_faces,
    dofmap,
    planar_mesh,
    refined_mesh,
    stencil_dofmap,
)
from f2wse.psyclone.kernel.arguments import Argument, Extent, Role
from f2wse.psyclone.kernel.function_spaces import FINE_CELLS, Layout, components, fine_entry
from f2wse.psyclone.psy_layer.replacement import BOX, FIRST_CELL, Signature
from f2wse.psyclone.psy_layer.sizes import TABLE_LENGTH, Lengths, natural_lengths, reached_lengths
from f2wse.psyclone.rewrite.grid import Grid, ndf_name

Key = str | Argument | Storage  # a bound of the loop, the mesh, an argument, or a variable of a module

NLAYERS = 9
NDOFS = 331
PLANE, INSIDE = (21, 13), (3, 19, 3, 11)  # of a GOcean grid
LONGEST_COLUMN = 600
COUNTS = {"np_xy": 3, "np_z": 2, "np_xyz": 2, "nfaces": 6, "nedges": 4}

MOST_LAYERS = 100
ALIKE_DRAWS = 8  # the first ones, in which all inputs have the same style


@dataclass(frozen=True, slots=True)
class Seed:
    """What one input is drawn from. Each has its own, so that a sample can be varied in part."""

    number: int
    aimed: bool  # at the constants that the input meets


@dataclass(frozen=True, slots=True)
class Sample:
    values: dict[Key, Array]  # in the order in which the driver reads them
    traits: frozenset[tuple[object, ...]]  # what it exercises
    seeds: Mapping[Key, Seed] = field(default_factory=dict)
    exact: tuple[float, ...] = ()  # constants of the body, which a test for equality may ask for

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(
            int(value) for value in self.values.values() if value.dtype.kind == "i" and not value.ndim
        )

    @property
    def is_aimed(self) -> bool:
        return any(seed.aimed for seed in self.seeds.values())


@cache
def mesh_of(kind: str, depth: int, has_neighbours: bool = False) -> Mesh:
    nx, ny = (2 * depth + 2, 2 * depth + 1) if depth else (4, 3) if has_neighbours else (3, 2)
    return planar_mesh(nx, ny, (kind == "periodic",) * 2)


def perturbed(sample: Sample, rounding: float) -> Sample:
    """By the device's rounding error, and away from zero, so that whole numbers still truncate alike."""
    random = np.random.default_rng(0)

    def moved(value: Array) -> Array:
        errors = rounding * random.uniform(0, 1.5, value.shape) * ~np.isin(value, sample.exact)
        return np.asarray(value * (1 + errors), value.dtype)

    return replace(
        sample, values={k: moved(v) if v.dtype.kind == "f" else v for k, v in sample.values.items()}
    )


class Sampler:
    """`variables` gives the values that each may take, or none if any will do."""

    def __init__(
        self,
        signature: Signature,
        grid: Grid,
        variables: Mapping[Storage, tuple[int, ...]],
        influences: Influences,
    ) -> None:
        self.signature, self.grid, self.variables = signature, grid, variables
        self.keys: dict[Storage, Key] = {array: columns.field for columns, array in grid.arrays.items()}
        self.keys |= {storage: a for a, storage in (*grid.scalars.items(), *grid.tables.items())}
        self.keys |= {
            grid.sizes[name]: "spaces" for name in map(ndf_name, grid.layouts) if name in grid.sizes
        }
        tables = {a.name: a for a in signature.passed if a.role is Role.TABLE}
        for theirs, ours in grid.variables.items():
            self.keys[ours] = tables[theirs.path[0].name] if theirs.path[0].has("dummy") else theirs
        self.constants: dict[Key, Constants] = {}
        for storage, key in self.keys.items():
            own = usable(influences.constants[storage], storage.type.base)
            self.constants[key] = self.constants.get(key, Constants()) | own
        self.order: list[Key] = ["mesh", "spaces", *signature.passed, *variables]
        self.has_islands = False  # whether masks are 1, as in open water, except in small patches
        self._reached: dict[object, Lengths] = {}
        self.seed = Seed(0, aimed=False)  # this and the rest belong to the sample that is being drawn
        self.seeds: dict[Key, Seed] = {}
        self.traits: set[tuple[object, ...]] = set()
        self.exact: set[float] = set()

    def keys_of(self, inputs: Iterable[Storage]) -> list[Key]:
        wanted = {"mesh" if self.grid.closed_edges else "", *(self.keys.get(storage) for storage in inputs)}
        return [key for key in self.order if key in wanted]

    def draw(
        self,
        number: int,
        mesh: Mesh | None = None,
        *,
        aimed: bool = False,
        kept: Mapping[Key, Seed] | None = None,
    ) -> Iterator[Sample]:
        """The same sample with longer and longer columns. `kept` holds inputs of an earlier one."""
        self.seed, self.seeds, self.traits, self.exact = Seed(number, aimed), dict(kept or {}), set(), set()
        if (self.grid.depth or self.grid.owned or self.grid.compared) and not mesh:
            is_odd = self.seeds.setdefault("mesh", Seed(number, aimed=False)).number % 2
            kind = "closed" if is_odd and (self.grid.closed_edges or not self.grid.depth) else "periodic"
            self.traits.add(("mesh", kind))
            mesh = mesh_of(kind, self.grid.depth, has_neighbours=True)
        if not mesh and any(argument.role is Role.ADJACENT_FACES for argument in self.signature.passed):
            mesh = mesh_of(
                "periodic", 0, has_neighbours=True
            )  # without a stencil, a port knows of no closed edge
        scalars: dict[Key, Array] = {
            a: self._scalar(a, a.type) for a in self.signature.passed if a.role is Role.SCALAR
        }
        for table in (a for a in self.signature.passed if a.role is Role.TABLE and not a.extents):
            scalars[table] = self._numbers(table, table.type, (TABLE_LENGTH,) * table.rank)
        variables: dict[Key, Array] = {storage: self._variable(storage) for storage in self.variables}
        for others in self._arrays({**scalars, **variables}, mesh or mesh_of("closed", 0)):
            known = {**scalars, **others}
            keys: list[Key] = [*self.signature.leading, *self.signature.passed]
            values = {key: known[key] for key in keys} | variables
            yield Sample(values, frozenset(self.traits), dict(self.seeds), tuple(self.exact))

    def _random(self, key: Key) -> tuple[Generator, bool]:
        """With whether to aim. Some inputs of an aimed sample stay ordinary, or few would be valid."""
        seed = self.seeds.setdefault(key, self.seed)
        random = np.random.default_rng([seed.number, self.order.index(key)])
        return random, seed.aimed and random.random() < 0.75

    def _scalar(self, key: Key, type: Type, choices: tuple[int, ...] = ()) -> Array:
        if type.base == "real":
            return self._numbers(key, type, ())
        random, aims = self._random(key)
        if type.base == "logical" or choices:
            value = random.choice(choices or (0, 1))
            self.traits.add(("switch", key, int(value)))
        elif aims:
            value = integers_around(random, self.constants.get(key) or Constants([0, NLAYERS]), ())
        else:
            value = random.choice((1, 2, 2, 2, 3, 3, 4, 5, NLAYERS - 2, NLAYERS))
        return np.asarray(value).astype(f"i{type.kind}")

    def _variable(self, storage: Storage) -> Array:
        if not storage.rank:
            return self._scalar(storage, storage.type, self.variables[storage])
        ends = self.grid.variables[storage].bounds
        shape = [
            TABLE_LENGTH if isinstance(b, Load) else (constant(b) or 0) - (constant(a) or 0) + 1
            for a, b in ends
        ]
        return self._numbers(storage, storage.type, tuple(shape))

    def _numbers(self, key: Key, type: Type, shape: tuple[int, ...], levels: Array | None = None) -> Array:
        random, aims = self._random(key)
        constants = self.constants.get(key, Constants())
        if type.base == "integer" and self.has_islands and shape == PLANE:
            is_island = (np.indices(shape) % 4 < 2).all(axis=0)
            return np.where(is_island, random.integers(-1, 2, shape), 1).astype(f"i{type.kind}")
        if type.base == "integer" and aims and constants:
            return integers_around(random, constants, shape).astype(f"i{type.kind}")
        if type.base != "real":
            ranges = [(0, 1), (-1, 1), (1, NLAYERS - 2), (1, 2)]
            low, high = ranges[random.integers(len(ranges)) if type.base == "integer" else 0]
            return random.integers(low, high + 1, shape).astype(f"i{type.kind}")
        number = self.seeds[key].number
        style = STYLES[number // 2] if number < ALIKE_DRAWS else str(random.choice(STYLES))
        if aims:
            style = str(random.choice(AIMED_STYLES))
        elif not shape and number > 1:
            style = "scalar"
        self.traits.update([("signed",)] if style == "signed" else [])
        self.exact.update(constants if style == "across" else ())
        levels = np.arange(shape[0]) if levels is None and len(shape) == 1 and shape[0] < NDOFS else levels
        return reals(random, style, shape, levels, constants).astype(f"f{type.kind}")

    def _layers(self) -> int:
        key = next(argument for argument in self.signature.passed if argument.role is Role.NLAYERS)
        random, aims = self._random(key)
        constants = self.constants.get(key, Constants())
        near = [int(value) + 2 for value in sorted(constants) if 0 < value < MOST_LAYERS]
        return int(random.choice([1, 2, NLAYERS, NLAYERS, *near])) if aims else NLAYERS

    def _arrays(self, scalars: Mapping[Key, Array], mesh: Mesh) -> Iterator[dict[Key, Array]]:
        fields = [argument for argument in self.signature.passed if argument.role is Role.FIELD]
        if self.signature.kind != "column":
            point = self.signature.kind == "point"
            bounds = zip(BOX, INSIDE, strict=True) if point else [("ndofs", NDOFS)]
            values: dict[Key, Array] = {name: np.array(value, np.int32) for name, value in bounds}
            yield values | {f: self._numbers(f, f.type, PLANE if point else (NDOFS + 5,)) for f in fields}
            return
        layouts = self.grid.layouts
        nlayers, (random, _) = self._layers(), self._random("spaces")
        common = int(random.integers(3))  # 0 lets the spaces differ
        ndfs: dict[str, int] = {}
        natural: Lengths = {}
        for space, layout in layouts.items():
            ndfs[space] = (common or int(random.integers(1, 3))) if layout.flexible else layout.ndf
            natural |= natural_lengths(space, layout, ndfs[space], nlayers)
        self.traits.update(("ndf", ndfs[space]) for space, layout in layouts.items() if layout.flexible)
        integers = self._integers(scalars, ndfs, nlayers)
        if (case := (*integers.items(), *natural.items())) not in self._reached:
            self._reached[case] = reached_lengths(self.grid, integers, natural)
        reached = self._reached[case]
        longer = (
            {key: max(length, times * (nlayers + 1)) for key, length in reached.items()}
            for times in (1, 4, 16)
        )
        tried = []
        for lengths in (natural, reached, *longer):
            if lengths not in tried and max(lengths.values()) <= LONGEST_COLUMN:
                tried.append(lengths)
                yield self._columns(mesh, ndfs, nlayers, lengths)

    def _integers(
        self, scalars: Mapping[Key, Array], ndfs: Mapping[str, int], nlayers: int
    ) -> dict[Storage, int]:
        inputs: dict[Key, Storage] = {}
        inputs |= (*self.grid.scalars.items(), *self.grid.variables.items())
        values = {
            inputs[k]: int(v)
            for k, v in scalars.items()
            if k in inputs and v.dtype.kind == "i" and not v.ndim
        }
        for argument, storage in self.grid.scalars.items():
            if argument.role is not Role.SCALAR:
                values[storage] = _count(argument.label) if argument.label else nlayers
        sizes = self.grid.sizes
        values |= {sizes[ndf_name(space)]: ndf for space, ndf in ndfs.items() if ndf_name(space) in sizes}
        return {storage: value for storage, value in values.items() if storage.type.base == "integer"}

    def _columns(
        self, mesh: Mesh, ndfs: Mapping[str, int], nlayers: int, lengths: Lengths
    ) -> dict[Key, Array]:
        passed, grid = self.signature.passed, self.grid
        spaces = {
            space: _space(mesh, layout, ndfs[space], tuple(lengths[space, c] for c in layout.columns))
            for space, layout in grid.layouts.items()
        }
        values: dict[Key, Array] = {"ncells": np.array(mesh.ncells, np.int32), "cell_next": mesh.cell_next}
        values[FIRST_CELL] = np.array(1 if grid.owned else mesh.ncells // 3 + 1, np.int32)

        def rows(operator: Argument) -> int:
            return len(mesh.places) * max(nlayers + grid.rows.get(operator, 0), 0)

        def extent(table: Argument, extent: Extent) -> int:
            if extent == "":
                return components(
                    grid.case.spaces.get(table.space, table.space), table.role is Role.DIFF_BASIS
                )
            return extent if isinstance(extent, int) else ndfs.get(extent) or _count(extent)

        def integers(argument: Argument) -> int | Array:
            match argument.role:
                case Role.NLAYERS:
                    return nlayers
                case Role.NDF:
                    return ndfs[argument.space]
                case Role.UNDF:
                    return len(spaces[argument.space].levels)
                case Role.MAX_LENGTH:
                    return grid.depth + 1
                case Role.FIXED:
                    return argument.value
                case Role.COUNT:
                    return _count(argument.label)
                case Role.NCELL_3D:
                    return rows(passed[passed.index(argument) + 1])
                case Role.ADJACENT_FACES:
                    return adjacent_faces(mesh)
                case Role.CELL_MAP | Role.NCELL_FINE:
                    fine, cell_map = refined_mesh(mesh)
                    return cell_map if argument.rank else fine.ncells
            table = spaces[argument.space].dofmap
            if argument.stencil:
                return stencil_dofmap(mesh, table, argument.stencil, grid.depth)[
                    argument.role is Role.STENCIL_MAP
                ]
            return table

        for argument in passed:
            if argument.role is Role.FIELD:
                levels = spaces[argument.space].levels
                values[argument] = self._numbers(argument, argument.type, levels.shape, levels)
            elif argument.role is Role.OPERATOR:
                shape = (rows(argument), ndfs[argument.space], ndfs[argument.from_space])
                values[argument] = self._numbers(argument, argument.type, shape)
            elif argument.extents:
                extents = tuple(extent(argument, each) for each in argument.extents)
                values[argument] = self._numbers(argument, argument.type, extents)
            elif argument.role not in (Role.SCALAR, Role.TABLE):
                values[argument] = np.asarray(integers(argument), f"i{argument.type.kind}")
        return values


def _count(label: str) -> int:
    return COUNTS[label.split(maxsplit=1)[0]]


class _Space(NamedTuple):
    dofmap: Array
    levels: Array  # the height of each dof in its column


@lru_cache(maxsize=256)
def _space(mesh: Mesh, layout: Layout, ndf: int, lengths: tuple[int, ...]) -> _Space:
    """`lengths` are those of the layout's columns."""
    own, by_column = layout.base or layout, dict(zip(layout.columns, lengths, strict=True))
    if layout.base:
        mesh, by_column = (
            refined_mesh(mesh)[0],
            {
                column: max(
                    by_column[layout.dofs[fine_entry(column, cell) - 1][0]] for cell in range(FINE_CELLS)
                )
                for column in own.columns
            },
        )
    table, undf = dofmap(mesh, own, ndf, by_column)
    starts = np.unique(table[[column - 1 for column in own.columns]]) - 1
    return _Space(table, np.arange(undf) - np.repeat(starts, np.diff(starts, append=undf)))
