"""Staggers arrays in memory, since a multiply-add runs at half speed if its sources share a bank."""

from collections.abc import Collection, Iterator, Mapping

from f2wse.backend.allocate.layout import BANK_PERIOD, origin, strides
from f2wse.backend.placement import Placement
from f2wse.backend.plan import Array, Broadcast, Builtin, Kernel, Plan, all_steps, kernels_of
from f2wse.backend.spacing.subscripts import followed
from f2wse.ir.nodes import At, Read
from f2wse.passes.cells import scale_of


def staggers(plan: Plan, placement: Placement, groups: Collection[set[str]]) -> dict[str, int]:
    """How many words into its buffer each array starts, where that is not 0. A group moves as one."""
    leader = {name: name for name in plan.arrays} | {name: min(group) for group in groups for name in group}
    rivals: dict[str, list[tuple[str, int]]] = {}  # the other source, and how far ahead of this one it starts
    for kernel in kernels_of(plan):
        for a, b in _pairs(kernel):
            lead = first_word(b, kernel, plan.arrays, placement) - first_word(
                a, kernel, plan.arrays, placement
            )
            rivals.setdefault(leader[a.field], []).append((leader[b.field], lead))
            rivals.setdefault(leader[b.field], []).append((leader[a.field], -lead))
    # The libraries for whole lines of PEs take a buffer from its start.
    pinned = {step.array for step in all_steps(plan.steps) if isinstance(step, Broadcast)}
    chosen: dict[str, int] = {}
    for name in [*rivals, *rivals]:  # the second time, each knows where all its rivals are
        clashes = [
            (chosen.get(other, 0) + lead) % BANK_PERIOD for other, lead in rivals[name] if other != name
        ]
        if name not in pinned:
            chosen[name] = min(range(BANK_PERIOD), key=clashes.count)
    return {name: chosen[first] for name, first in leader.items() if chosen.get(first)}


def pacemaker(kernel: Kernel, arrays: Mapping[str, Array]) -> Read | None:
    """The operand that the kernel's vectors keep in step with, if the PEs enter it at different cells."""
    if all(extent.cells for extent in kernel.extents if extent.axis in kernel.run):
        return None
    mixed = (pair for pair in _pairs(kernel) if sum(arrays[read.field].is_vector for read in pair) == 1)
    return next((read for pair in mixed for read in pair if not arrays[read.field].is_vector), None)


def _pairs(kernel: Kernel) -> Iterator[tuple[Read, Read]]:
    for operation in kernel.operations:
        match operation:
            case Builtin("fmacs", _, (Read() as a, Read() as b, _)):
                yield a, b


def first_word(read: Read, kernel: Kernel, arrays: Mapping[str, Array], placement: Placement) -> int:
    """On a PE whose tile the kernel enters at its first cell, if the PEs differ."""
    array = arrays[read.field]
    steps = strides(array, placement)
    starts = {extent.axis: extent.cells[0] for extent in kernel.extents if extent.cells}
    return origin(array, placement) + sum(
        (starts.get(followed(subscript, axis), 0) * factor + offset) * steps[axis]
        for axis, subscript in zip(array.axes, read.subscripts, strict=True)
        if not isinstance(subscript, At)
        for factor, offset, _ in [scale_of(subscript)]
    )
