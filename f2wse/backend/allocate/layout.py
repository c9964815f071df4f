"""Where an array's cells lie in a PE's memory, and which cells each step uses."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from f2wse.backend.placement import Placement
from f2wse.backend.plan import (
    Array,
    Copy,
    Declare,
    Exchange,
    Handover,
    Kernel,
    Partial,
    Plan,
    Step,
    Steps,
    Window,
    all_steps,
    arrays_in,
    vectors,
)
from f2wse.backend.spacing.subscripts import followed
from f2wse.ir.nodes import At, Bind, Read, Region, Swap
from f2wse.ir.walk import statements
from f2wse.passes.cells import Cells, hull, scale_of

BANK_PERIOD = 4  # words after which two operands meet in the same banks; every buffer is aligned to it


def strides(array: Array, placement: Placement) -> dict[int, int]:
    """In words, by axis."""
    order = sorted(placement.ordered(array.axes), key=lambda axis: axis != array.slowest)
    sizes = [array.cells[axis][1] - array.cells[axis][0] + 1 for axis in order]
    return {axis: math.prod(sizes[index + 1 :]) for index, axis in enumerate(order)}


def origin(array: Array, placement: Placement) -> int:
    """How many words into the array the tile's first cell lies."""
    return -sum(array.cells[axis][0] * stride for axis, stride in strides(array, placement).items())


def kernel_window(read: Read, kernel: Kernel, array: Array, placement: Placement) -> Window:
    """The cells that a kernel can reach through this operand, on any PE."""
    extents = {extent.axis: extent for extent in kernel.extents}
    cells = {}
    for axis, subscript in zip(array.axes, read.subscripts, strict=True):
        along = placement.axes[axis]
        cells[axis] = (0, along.tile - 1)
        # A plane at a run-time position reads only cells of the grid, which a local axis has all of.
        if not isinstance(subscript, At):
            extent, (factor, offset, _) = extents[followed(subscript, axis)], scale_of(subscript)
            if extent.is_constant or not along.is_local:
                first, last = extent.cells or (0, placement.axes[extent.axis].tile - 1)
                cells[axis] = factor * first + offset, factor * last + offset
    return Window(read.field, cells)


def windows(step: Step, arrays: Mapping[str, Array], placement: Placement) -> Iterator[Window]:
    """All that the step itself reads or writes."""
    match step:
        case Kernel() | Partial():
            kernel = step if isinstance(step, Kernel) else step.kernel
            for read in {read for operation in kernel.operations for read in vectors(operation)}:
                yield kernel_window(read, kernel, arrays[read.field], placement)
        case Copy():
            yield from (step.source, step.target)
        case Handover():
            yield step.window
        case Exchange():
            yield from (window for message in step.messages for window in message.windows)


def with_ghost_cells(
    region: Region, steps: Steps, arrays: Mapping[str, Array], placement: Placement
) -> dict[str, Array]:
    """Grows each array to hold all the cells that the steps use."""
    cells: dict[str, Cells] = {name: array.cells for name, array in arrays.items()}
    for step in all_steps(steps):
        for window in windows(step, arrays, placement):
            cells[window.array] = hull(cells[window.array], window.cells)
    for group in interchangeable(region):
        shared: Cells = {}
        for name in group:
            shared = hull(shared, cells[name])
        cells.update(dict.fromkeys(group, shared))
    return {name: replace(array, cells=_padded(cells[name], placement)) for name, array in arrays.items()}


def trimmed(region: Region, plan: Plan, placement: Placement) -> Plan:
    """Along an axis that lies within the PEs, each temporary holds only the cells that the steps use."""
    whole = {field.name for field in region.fields}.union(plan.coordinates, *interchangeable(region))
    used: dict[str, Cells] = {}
    for step in all_steps(plan.steps):
        if not isinstance(step, Kernel | Partial | Copy | Exchange | Declare):
            whole.update(arrays_in(step))
        for window in windows(step, plan.arrays, placement):
            local = {axis: span for axis, span in window.cells.items() if placement.axes[axis].is_local}
            used[window.array] = hull(used.get(window.array, {}), local)
    arrays = dict(plan.arrays)
    for name in used.keys() - whole:
        arrays[name] = replace(arrays[name], cells={**arrays[name].cells, **used[name]})
    return replace(plan, arrays=arrays)


def _padded(cells: Cells, placement: Placement) -> Cells:
    """A row with ghost cells gets one more if the cells above and below would otherwise share their banks."""
    wide = [axis for axis in placement.ordered(tuple(cells)) if cells[axis][0] < cells[axis][1]]
    if len(wide) < 2 or placement.axes[wide[-1]].is_local:
        return cells
    first, last = cells[wide[-1]]
    has_ghosts = last - first >= placement.axes[wide[-1]].tile
    return (
        {**cells, wide[-1]: (first, last + 1)}
        if has_ghosts and (last - first + 1) % BANK_PERIOD == 0
        else cells
    )


def interchangeable(region: Region) -> list[set[str]]:
    """The sets of arrays that can take each other's place, by a swap or in a view, and so need one layout."""
    groups: list[set[str]] = []
    for statement in statements(region.body):
        new = [{view.name, *view.choices} for view in statement.views] if isinstance(statement, Bind) else []
        for names in [{statement.first, statement.second}] if isinstance(statement, Swap) else new:
            joined = names.union(*(group for group in groups if group & names))
            groups = [*(group for group in groups if not group & names), joined]
    return groups
