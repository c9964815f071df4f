"""Brings an array to the PEs of a coarser grid that is not aligned with it, and back. See regroup.csl.

The cells keep their positions, and only their tiles change, along one axis after another. On the way they are
packed into arrays in which that axis is the slowest.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from f2wse.backend.lower.workspace import Workspace
from f2wse.backend.plan import Broadcast, Copy, Regroup, Window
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
    if not moves:
        return field
    renamed, axes = dict(moves), work.placement.axes

    def make() -> Read:
        array = work.arrays[field]
        copy = work.temporary(f"{field}_regrouped", array.type, tuple(renamed.get(a, a) for a in array.axes))
        _move(field, copy.field, moves, work)
        return copy

    copy = work.derived((field, moves), {field}, {}, make).field
    later = ([(renamed.get(axis, axis), d) for axis, d in offsets] for offsets in work.uses.get(field, ()))
    uses = Counter(tuple((axis, d) for axis, d in offsets if not axes[axis].is_local) for offsets in later)
    work.uses = {**work.uses, copy: uses}
    return copy


def bring_back(copy: str, field: str, moves: Moves, work: Workspace) -> None:
    _move(copy, field, [(new, old) for old, new in reversed(moves)], work)


def _move(source: str, target: str, moves: Iterable[tuple[int, int]], work: Workspace) -> None:
    axes, steps, kind = work.placement.axes, work.scopes.steps, work.arrays[source].type

    def packed(own: tuple[int, ...], slowest: int) -> str:
        name = work.temporary("packed", kind, own).field
        work.arrays[name] = replace(work.arrays[name], slowest=slowest)
        return name

    def copy(first: str, second: str) -> Copy:
        cells = {axis: (0, axes[axis].tile - 1) for axis in work.arrays[first].axes}
        pes = {axis: (0, axes[axis].pes - 1) for axis in cells if not axes[axis].is_local}
        return Copy(pes, Window(first, cells), Window(second, cells))

    for old, new in moves:
        before = work.arrays[source].axes
        leaving, arrived = packed(before, old), packed(tuple(new if a == old else a for a in before), new)
        steps += [copy(source, leaving), Regroup(old, new, leaving, arrived)]
        if axes[new].is_local and not axes[old].is_local:
            steps.append(Broadcast(arrived, old, const(axes[old].low)))
        source = arrived
    steps.append(copy(source, target))
