"""Infers the spacing of each array along each axis from the subscripts by which arrays read each other.

    apply coarse over [1:8] = fine[2*$0] + other[$0-1]    ->    fine: 1, coarse: 2, other: 2

Arrays that are read side by side always get one spacing. A scaled subscript that contradicts the others
decides nothing, as when one work array serves two grids.
"""

import math
from collections.abc import Iterator, Mapping
from enum import IntEnum
from fractions import Fraction

from f2wse.backend.allocate.layout import interchangeable
from f2wse.ir.nodes import Apply, At, Field, Near, Read, Reduce, Region, Temp
from f2wse.ir.walk import statements, subexpressions
from f2wse.passes.cells import declarations, scale_of

Dimension = tuple[str, int]  # an array and one of its axes


class _Evidence(IntEnum):
    """The strongest first."""

    SIDE_BY_SIDE = 0
    SCALED = 1
    ON_A_PLANE = 2  # one plane of a coarse grid lies at some fixed distance from any plane of a fine one


_Link = tuple[_Evidence, Dimension, Dimension, Fraction]  # the second's spacing over the first's


def spacings_of(region: Region) -> dict[Dimension, int]:
    """Arrays that are linked have whole numbers without a common factor."""
    declared = declarations(region)
    groups = {(name, axis): {(name, axis): Fraction(1)} for name in declared for axis in declared[name].axes}
    for _, first, second, ratio in sorted(_links(region, declared), key=lambda link: link[0]):
        kept, joining = groups[first], groups[second]
        if kept is not joining:
            factor = kept[first] * ratio / joining[second]
            kept.update((dimension, spacing * factor) for dimension, spacing in joining.items())
            groups.update(dict.fromkeys(joining, kept))
    return {dimension: int(group[dimension] / _unit(group)) for dimension, group in groups.items()}


def _unit(group: Mapping[Dimension, Fraction]) -> Fraction:
    spacings = set(group.values())
    return Fraction(math.gcd(*(s.numerator for s in spacings)), math.lcm(*(s.denominator for s in spacings)))


def anchor(statement: Apply | Reduce, axis: int, declared: Mapping[str, Field | Temp]) -> str | None:
    """The array whose spacing the statement's box has along the axis. A reduction has no scaled reads."""
    if isinstance(statement, Apply) and axis in declared[statement.field].axes:
        return statement.field
    for read in reads_in(statement):
        if isinstance(dict(zip(declared[read.field].axes, read.subscripts, strict=True)).get(axis), Near):
            return read.field
    return None


def reads_in(statement: Apply | Reduce) -> list[Read]:
    return list(dict.fromkeys(node for node in subexpressions(statement.value) if isinstance(node, Read)))


def _links(region: Region, declared: Mapping[str, Field | Temp]) -> Iterator[_Link]:
    for first, *others in map(sorted, interchangeable(region)):
        for axis in declared[first].axes:
            yield from ((_Evidence.SIDE_BY_SIDE, (first, axis), (name, axis), Fraction(1)) for name in others)
    for statement in (s for s in statements(region.body) if isinstance(s, Apply | Reduce)):
        anchors = [anchor(statement, axis, declared) for axis in range(region.rank)]
        for read in reads_in(statement):
            for axis, subscript in zip(declared[read.field].axes, read.subscripts, strict=True):
                extent, own = statement.box[axis], anchors[axis]
                if isinstance(subscript, At) or not (extent and own):
                    continue
                factor, _, divisor = scale_of(subscript)
                on_line = _Evidence.SIDE_BY_SIDE if extent.low != extent.high else _Evidence.ON_A_PLANE
                evidence = on_line if factor == divisor else _Evidence.SCALED
                yield evidence, (own, axis), (read.field, axis), Fraction(divisor, factor)
