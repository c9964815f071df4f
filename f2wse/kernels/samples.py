"""Makes up the inputs of a kernel.

Nothing says what a kernel's arguments mean, so many samples are drawn. `check` keeps those on which the
original kernel runs within its bounds and gives finite, stable results.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from f2wse.analysis.plain import Load, Storage
from f2wse.fortran.operations import constant
from f2wse.fortran.tree import Type
from f2wse.kernels.arguments import Argument, Role
from f2wse.kernels.extents import TABLE_LENGTH, Lengths, natural_lengths, reached_lengths
from f2wse.kernels.grid import Grid
from f2wse.kernels.meshes import Mesh, dofmap, planar_mesh, stencil_dofmap
from f2wse.kernels.psy_code import BOX, Signature
from f2wse.kernels.spaces import Layout, layout_of

Array = NDArray[Any]
Key = str | Argument | Storage  # a bound of the loop, an argument, or a variable of a module

NLAYERS = 9
NDOFS = 331
PLANE, INSIDE = (21, 13), (3, 19, 3, 11)  # of a GOcean grid
LONGEST_COLUMN = 600
ROUNDING = 2.0**-23

_STYLES = ("positive", "signed", "rising", "falling", "wide", "whole", "patchy")


@dataclass(frozen=True, slots=True)
class Sample:
    values: dict[Key, Array]  # in the order in which the driver reads them
    traits: frozenset[tuple[object, ...]]  # what it exercises


@cache
def mesh_of(kind: str, depth: int) -> Mesh:
    nx, ny = (2 * depth + 3, 2 * depth + 2) if depth else (7, 2)
    return planar_mesh(nx, ny, (kind == "periodic",) * 2)


def perturbed(sample: Sample) -> Sample:
    """By the rounding error of 32 bits, and away from zero, so that whole numbers still truncate alike."""
    random = np.random.default_rng(0)

    def moved(value: Array) -> Array:
        return np.asarray(value * (1 + ROUNDING * random.uniform(0, 1.5, value.shape)), value.dtype)

    return replace(
        sample, values={k: moved(v) if v.dtype.kind == "f" else v for k, v in sample.values.items()}
    )


class Sampler:
    """`variables` gives the values that each may take, or none if any will do."""

    def __init__(
        self, signature: Signature, grid: Grid, variables: Mapping[Storage, tuple[int, ...]]
    ) -> None:
        self.signature, self.grid, self.variables = signature, grid, variables
        self.random = np.random.default_rng(0)
        self.style = ""
        self.traits: set[tuple[object, ...]] = set()

    def draw(self, number: int, mesh: Mesh | None = None) -> Iterator[Sample]:
        """The same sample with longer and longer columns."""
        self.random, self.traits = np.random.default_rng(number), set()
        self.style = _STYLES[number // 2] if number < 8 else ""  # the same for all fields at first
        if self.grid.depth and not mesh:
            kind = "closed" if number % 2 and self.grid.closed_edges else "periodic"
            self.traits.add(("mesh", kind))
            mesh = mesh_of(kind, self.grid.depth)
        scalars: dict[Key, Array] = {
            a: self._scalar(a, a.type) for a in self.signature.passed if a.role is Role.SCALAR
        }
        for table in (a for a in self.signature.passed if a.role is Role.TABLE):
            scalars[table] = self._numbers(table.type, (TABLE_LENGTH,) * table.rank)
        variables: dict[Key, Array] = {storage: self._variable(storage) for storage in self.variables}
        for others in self._arrays({**scalars, **variables}, mesh or mesh_of("closed", 0)):
            known = {**scalars, **others}
            keys: list[Key] = [*self.signature.leading, *self.signature.passed]
            yield Sample({key: known[key] for key in keys} | variables, frozenset(self.traits))

    def _scalar(self, key: Key, type: Type, choices: tuple[int, ...] = ()) -> Array:
        if type.base == "real":
            return self._numbers(type, (), self.style if self.style == "positive" else "scalar")
        if type.base == "logical" or choices:
            value = self.random.choice(choices or (0, 1))
            self.traits.add(("switch", key, int(value)))
        else:
            value = self.random.choice((1, 2, 2, 2, 3, 3, 4, 5, NLAYERS - 2, NLAYERS))
        return np.array(value, f"i{type.kind}")

    def _variable(self, storage: Storage) -> Array:
        if not storage.rank:
            return self._scalar(storage, storage.type, self.variables[storage])
        ends = self.grid.variables[storage].bounds
        shape = [
            TABLE_LENGTH if isinstance(b, Load) else (constant(b) or 0) - (constant(a) or 0) + 1
            for a, b in ends
        ]
        return self._numbers(storage.type, tuple(shape))

    def _numbers(
        self, type: Type, shape: tuple[int, ...], style: str = "", levels: Array | None = None
    ) -> Array:
        random = self.random
        if type.base != "real":
            ranges = [(0, 1), (-1, 1), (1, NLAYERS - 2), (1, 2)]
            low, high = ranges[random.integers(len(ranges)) if type.base == "integer" else 0]
            return random.integers(low, high + 1, shape).astype(f"i{type.kind}")
        style = style or self.style or str(random.choice(_STYLES))
        values: Array = random.uniform(0.5, 1.5, shape)
        levels = np.arange(shape[0]) if levels is None and len(shape) == 1 and shape[0] < NDOFS else levels
        if style == "signed":
            self.traits.add(("signed",))
            values = (values - 0.4) * random.choice((-1, 1), shape) * 1.4
        elif style in ("rising", "falling") and levels is not None:
            values = 0.3 * (values + 2 * (levels if style == "rising" else levels.max() - levels))
        elif style == "wide":
            values *= 10.0 ** (random.integers(-3, 6) + random.uniform(-1, 1, shape))
        elif style == "whole":
            values = random.integers(0, 4, shape) + 0.0
        elif style == "patchy":
            values *= random.integers(0, 2, shape) / 4
        elif style == "scalar":
            values *= random.choice((1, 1, 1, 0.1, 3))
        return np.asarray(values, np.float32).astype(f"f{type.kind}")

    def _arrays(self, scalars: Mapping[Key, Array], mesh: Mesh) -> Iterator[dict[Key, Array]]:
        fields = [argument for argument in self.signature.passed if argument.role is Role.FIELD]
        if self.signature.kind != "column":
            point = self.signature.kind == "point"
            bounds = zip(BOX, INSIDE, strict=True) if point else [("ndofs", NDOFS)]
            values: dict[Key, Array] = {name: np.array(value, np.int32) for name, value in bounds}
            yield values | {
                field: self._numbers(field.type, PLANE if point else (NDOFS + 5,)) for field in fields
            }
            return
        layouts = {field.space: layout for field in fields if (layout := layout_of(field.space))}
        common = int(self.random.integers(3))  # 0 lets the spaces differ
        ndfs: dict[str, int] = {}
        natural: Lengths = {}
        for space, layout in layouts.items():
            ndfs[space] = (common or int(self.random.integers(1, 3))) if layout.flexible else len(layout.dofs)
            natural |= natural_lengths(space, ndfs[space], NLAYERS)
        self.traits.update(("ndf", ndfs[space]) for space, layout in layouts.items() if layout.flexible)
        integers = self._integers(scalars, ndfs)
        reached = reached_lengths(self.grid, integers, natural)
        longer = (
            {key: max(length, times * (NLAYERS + 1)) for key, length in reached.items()}
            for times in (1, 4, 16)
        )
        tried = []
        for lengths in (natural, reached, *longer):
            if lengths not in tried and max(lengths.values()) <= LONGEST_COLUMN:
                tried.append(lengths)
                yield self._columns(mesh, layouts, ndfs, lengths)

    def _integers(self, scalars: Mapping[Key, Array], ndfs: Mapping[str, int]) -> dict[Storage, int]:
        inputs: dict[Key, Storage] = {}
        inputs |= (*self.grid.scalars.items(), *self.grid.variables.items())
        values = {
            inputs[k]: int(v)
            for k, v in scalars.items()
            if k in inputs and v.dtype.kind == "i" and not v.ndim
        }
        for argument, storage in self.grid.scalars.items():
            if argument.role is not Role.SCALAR:
                values[storage] = ndfs.get(argument.space, NLAYERS)
        return {storage: value for storage, value in values.items() if storage.type.base == "integer"}

    def _columns(
        self, mesh: Mesh, layouts: Mapping[str, Layout], ndfs: Mapping[str, int], lengths: Lengths
    ) -> dict[Key, Array]:
        maps = {
            space: dofmap(mesh, layout, ndfs[space], {c: lengths[space, c] for c in layout.columns})
            for space, layout in layouts.items()
        }
        values: dict[Key, Array] = {"ncells": np.array(mesh.ncells, np.int32), "cell_next": mesh.cell_next}
        for argument in (a for a in self.signature.passed if a.role not in (Role.SCALAR, Role.TABLE)):
            table, undf = maps.get(argument.space, (mesh.cell_next, 0))
            if argument.role is Role.FIELD:
                starts = np.unique(table[[column - 1 for column in layouts[argument.space].columns]]) - 1
                levels = np.arange(undf) - np.repeat(starts, np.diff(starts, append=undf))
                values[argument] = self._numbers(argument.type, (undf,), levels=levels)
                continue
            counts = {
                Role.NLAYERS: NLAYERS,
                Role.NDF: len(table),
                Role.UNDF: undf,
                Role.MAX_LENGTH: self.grid.depth + 1,
            }
            value = counts.get(argument.role, table)
            if argument.role in (Role.STENCIL_SIZE, Role.STENCIL_MAP):
                value = stencil_dofmap(mesh, table, argument.stencil, self.grid.depth)[
                    argument.role is Role.STENCIL_MAP
                ]
            values[argument] = np.asarray(value, f"i{argument.type.kind}")
        return values
