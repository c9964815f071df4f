"""Looks ahead at how the region reads each field's neighbours, so that one fetch can serve all the reads."""

from collections import Counter
from collections.abc import Mapping

from f2wse.backend.placement import Placement
from f2wse.ir.nodes import Apply, Box, Expr, Near, Read, Reduce, Region
from f2wse.ir.walk import blocks, operands, statements, subexpressions, writes
from f2wse.passes.cells import declarations, integer, span_of

Offsets = tuple[tuple[int, int], ...]  # an axis across the PEs and the distance along it, if that is not 0
Uses = Counter[Offsets]  # how many different formulas have a read at these offsets as an operand


def neighbour_uses(region: Region, placement: Placement) -> dict[int, Mapping[str, Uses]]:
    """For the `id` of each statement, the uses of each field between its last write and its next."""
    declared = declarations(region)
    found: dict[int, Mapping[str, Uses]] = {}
    current: dict[str, Uses] = {}
    seen: dict[str, set[tuple[Expr | None, Read]]] = {}
    for statement in statements(region.body):
        if isinstance(statement, Apply | Reduce):
            pairs = [
                (parent, part) for parent in subexpressions(statement.value) for part in operands(parent)
            ]
            for parent, read in [(None, statement.value), *pairs]:
                if isinstance(read, Read) and (offsets := across(read, declared[read.field].axes, placement)):
                    if any(is_far_from_plane(each, statement.box, placement) for each in offsets):
                        continue
                    known = seen.setdefault(read.field, set())
                    current.setdefault(read.field, Counter())[offsets] += (parent, read) not in known
                    known.add((parent, read))
            found[id(statement)] = dict(current)
        for name in () if blocks(statement) else writes([statement]):
            current.pop(name, None)
            seen.pop(name, None)
    return found


def is_far_from_plane(offset: tuple[int, int], box: Box, placement: Placement) -> bool:
    """Whether one plane reads another past the next PE, as at a periodic edge. That wants no ghosts."""
    (axis, distance), extent = offset, box[offset[0]]
    span = span_of(extent) if extent else None
    return bool(span and span[0] == span[1]) and abs(distance) > placement.axes[axis].tile > 1


def across(read: Read, axes: tuple[int, ...], placement: Placement) -> Offsets:
    return tuple(
        (axis, distance)
        for axis, subscript in zip(axes, read.subscripts, strict=True)
        if isinstance(subscript, Near)
        and not placement.axes[axis].is_local
        and (distance := integer(subscript.offset))
    )
