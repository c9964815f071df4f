"""Brings an array to the PEs of a coarser grid that is not aligned with it, and back. See regroup.csl.

The cells keep their positions, and only their tiles change. The copy has axes of its own, one after another.
"""

from collections import Counter

from f2wse.backend.lower.workspace import Workspace
from f2wse.backend.plan import Broadcast, Regroup, Window
from f2wse.backend.spacing.subscripts import Strided
from f2wse.ir.nodes import Read
from f2wse.ir.operators import const

Moves = tuple[tuple[int, int], ...]  # the axes of an array that are regrouped, each with its new axis


def moves_for(read: Read, work: Workspace) -> Moves:
    """What aligns the array with the axes that its subscripts follow."""
    pairs = zip(work.arrays[read.field].axes, read.subscripts, strict=True)
    aligned = ((axis, work.placement.aligned(axis, s.along)) for axis, s in pairs if isinstance(s, Strided))
    return tuple((axis, new) for axis, new in aligned if new != axis)


def regrouped(field: str, moves: Moves, work: Workspace) -> str:
    """The name of the copy, of which later reads need the same neighbours as of the array."""

    def make() -> Read:
        copy = field
        for old, new in moves:
            copy = _move(copy, _like(copy, old, new, field, work), old, new, work)
        return work.at_point(copy)

    if not moves:
        return field
    copy = work.derived((field, moves), {field}, {}, make).field
    renamed, axes = dict(moves), work.placement.axes
    later = ([(renamed.get(axis, axis), d) for axis, d in offsets] for offsets in work.uses.get(field, ()))
    uses = Counter(tuple((axis, d) for axis, d in offsets if not axes[axis].is_local) for offsets in later)
    work.uses = {**work.uses, copy: uses}
    return copy


def bring_back(copy: str, field: str, moves: Moves, work: Workspace) -> None:
    for old, new in reversed(moves):
        target = field if old == moves[0][0] else _like(copy, new, old, field, work)
        copy = _move(copy, target, new, old, work)


def _like(name: str, old: int, new: int, field: str, work: Workspace) -> str:
    array = work.arrays[name]
    axes = tuple(new if axis == old else axis for axis in array.axes)
    return work.temporary(f"{field}_regrouped", array.type, axes).field


def _move(source: str, target: str, old: int, new: int, work: Workspace) -> str:
    axes = work.placement.axes
    ends = (Window(n, {a: (0, axes[a].tile - 1) for a in work.arrays[n].axes}) for n in (source, target))
    work.scopes.steps.append(Regroup(old, new, *ends))
    if axes[new].is_local and not axes[old].is_local:
        work.scopes.steps.append(Broadcast(target, old, const(axes[old].low)))
    return target
