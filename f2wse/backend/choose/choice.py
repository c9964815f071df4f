"""Chooses a placement by its modelled cost: which axis is z, the tile's shape, and how many PEs to use."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from f2wse.backend.allocate.memory import allocate, field_bytes
from f2wse.backend.choose.cost import Cost, step_cost
from f2wse.backend.lower.to_plan import lower
from f2wse.backend.lower.workspace import Style
from f2wse.backend.placement import Grid, Placement, placements, tiled
from f2wse.backend.plan import Handover, LineReduce, all_steps
from f2wse.backend.target import Target
from f2wse.ir.nodes import Region

# More PEs take longer to load and to emulate, so they are used only where they gain more than this.
WORTHWHILE = 1.05
# Another axis is tried as z if a PE then has at most so many times the points. A grid that already has one
# column on each PE keeps its travelling sums unless it would spread much wider.
_SIMILAR, _MUCH_FEWER = 1.1, 2 / 3


class _Priced(NamedTuple):
    placement: Placement
    cost: Cost


def cheapest(region: Region, style: Style, grid: Grid, target: Target) -> Placement | None:
    """None if no plan in this style has room for its arrays."""

    finest = list(_finest(grid, target))

    def priced(placement: Placement) -> _Priced | None:
        if field_bytes(region, placement) > target.array_bytes:
            return None
        plan = lower(region, placement, style)
        if allocate(region, plan, placement).array_bytes > target.array_bytes:
            return None
        # A sweep across PEs keeps one row of them busy at a time, unless it is a wave or a mere sum.
        overlaps = any(isinstance(step, Handover | LineReduce) for step in all_steps(plan.steps))
        if grid.sweeps_across(placement) > grid.sweeps_across(finest[0]) and not overlaps:
            return None
        return _Priced(placement, step_cost(region, plan, placement, target.arch))

    found: list[_Priced] = []
    for current in map(priced, finest):
        while current:
            found.append(current)
            # Coarser tiles have about half as many elements again, and can save no more than the distance.
            least = current.cost.starts + 1.3 * current.cost.elements
            if least > WORTHWHILE * min(each.cost.total for each in found):
                break
            coarser = filter(None, map(priced, _coarser(grid, current.placement)))
            current = min(coarser, key=lambda each: each.cost.total, default=None)
    if not found:
        return None
    best = min(each.cost.total for each in found)
    good = (each.placement for each in found if each.cost.total <= WORTHWHILE * best)
    return min(good, key=lambda placement: math.prod(placement.pes))


def _finest(grid: Grid, target: Target) -> Iterator[Placement]:
    """The smallest tiles for each choice of z that is worth pricing. The one that rules prefer is first."""
    first, *others = placements(grid, target)
    is_column = all(axis.tile == 1 for axis in first.finest if axis.role != "z")
    most = first.cells * (_MUCH_FEWER if is_column else _SIMILAR)
    yield first
    seen = {first.column}
    for other in others:
        if other.column not in seen and other.cells <= most:
            seen.add(other.column)
            yield other


def _coarser(grid: Grid, placement: Placement) -> Iterator[Placement]:
    """With at least a third fewer PEs along one axis."""
    roles, (width, height) = tuple(axis.role for axis in placement.finest), placement.pes
    for axis in placement.finest:
        if not axis.is_local:
            fewer = 2 * axis.pes // 3
            yield tiled(grid, roles, (fewer, height) if axis.role == "x" else (width, fewer))
