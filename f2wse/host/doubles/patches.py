"""Small pieces of the grid that stand for all of it: around each field's extremes, and some at random."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from f2wse.host.exposure import Span
from f2wse.host.protocol import Array
from f2wse.ir import nodes as ir

SIDE = 5
RANDOM, MOST_EXTREMES = 6, 40

_Extreme = tuple[float, dict[int, int]]  # its rank, and the corner of its patch along each axis of the field


def sizes_of(values: Array) -> Array:
    """The magnitudes, with zero for what is not finite."""
    return np.abs(np.where(np.isfinite(values), values, 0.0))


def least_of(values: Array) -> float:
    """The smallest magnitude but zero, or infinity."""
    sizes = sizes_of(values)
    return float(sizes.min(initial=np.inf, where=sizes > 0))


def magnitude_of(values: Array) -> float:
    """The largest magnitude, unless that is a fill value far above the rest."""
    sizes = sizes_of(values)
    top = float(sizes.max(initial=0.0))
    rest = float(sizes.max(initial=0.0, where=sizes < top))
    return rest if 0 < rest < top * 2.0**-20 else top


@dataclass(frozen=True, slots=True)
class Patches:
    """Arrays over them have one dimension for the patch, and then one for each axis of the grid."""

    corners: Array  # for each patch, its lowest coordinate along each axis

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.corners), *[SIDE] * self.corners.shape[1])

    def coordinates(self, axis: int) -> Array:
        rank = self.corners.shape[1]
        along = np.arange(SIDE).reshape([SIDE if other == axis else 1 for other in range(rank)])
        return np.asarray(self.corners[:, axis].reshape(-1, *[1] * rank) + along, np.int32)

    def of(self, field: ir.Field, bounds: tuple[Span, ...], values: Array) -> Array:
        """Beyond its bounds, a field repeats its edge."""
        if not values.size:
            return np.zeros([1] * len(self.shape), values.dtype)
        spans = zip(field.axes, bounds, strict=True)
        indices = tuple(np.clip(self.coordinates(a), low, high) - low for a, (low, high) in spans)
        return np.asarray(values[indices])

    def repeated(self, times: int) -> "Patches":
        return Patches(np.tile(self.corners, (times, 1)))


def _extremes(field: ir.Field, bounds: tuple[Span, ...], sizes: Array) -> Iterator[_Extreme]:
    """The least, the largest, the largest beside a fill value, and a zero, whose logarithm may be taken."""
    if not sizes.any():
        return
    data = np.where(sizes <= magnitude_of(sizes), sizes, 0.0)
    for flat in {np.where(sizes > 0, sizes, np.inf).argmin(), sizes.argmax(), data.argmax(), sizes.argmin()}:
        corner = {}
        for axis, (low, high), at in zip(
            field.axes, bounds, np.unravel_index(flat, sizes.shape), strict=True
        ):
            corner[axis] = max(low, min(low + int(at) - SIDE // 2, high - SIDE + 1))
        yield -abs(math.log2(sizes.flat[flat] or 1.0)), corner


def patches_for(
    region: ir.Region, bounds: Mapping[str, tuple[Span, ...]], state: Mapping[str, Array]
) -> Patches:
    """The first lies in the middle of the grid, and the second in its corner."""
    ends = np.zeros((2, region.rank), int)
    ranked: list[_Extreme] = []
    for field in region.fields:
        for axis, span in zip(field.axes, bounds[field.name], strict=True):
            ends[:, axis] = max(span, tuple(ends[:, axis]), key=lambda span: span[1] - span[0])
        if field.type is ir.Type.DOUBLE and field.name in state:
            ranked += _extremes(field, bounds[field.name], sizes_of(state[field.name]))
    low, high = ends[0], np.maximum(ends[0], ends[1] - SIDE + 1)
    middle = (low + high) // 2
    extremes = [
        [own.get(a, middle[a]) for a in range(region.rank)] for _, own in sorted(ranked, key=lambda r: r[0])
    ]
    drawn = np.random.default_rng(0).integers(low, high + 1, (RANDOM, region.rank))
    corners = dict.fromkeys(map(tuple, [middle, low, high, *drawn, *extremes[:MOST_EXTREMES]]))
    return Patches(np.array(list(corners), int).reshape(len(corners), region.rank))
