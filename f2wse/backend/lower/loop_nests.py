"""Chooses how a PE walks its share of a box: which axes make one vector, and which are loops."""

from collections.abc import Callable, Collection
from dataclasses import replace

from f2wse.backend.arithmetic.pairs import needs_strips
from f2wse.backend.arithmetic.vectorise import vectorise
from f2wse.backend.placement import Placement
from f2wse.backend.plan import Colour, Extent, Kernel, Store
from f2wse.backend.spacing.subscripts import scaled_subscripts
from f2wse.ir.nodes import Box, Element, Expr, Op, Range, Read, Reduction, Source, Type
from f2wse.ir.operators import const
from f2wse.ir.walk import subexpressions
from f2wse.passes.cells import integer, span_of

MOST_KNOWN = 6  # PEs of an axis that get a program of their own, with those at its ends


class KnownPes:
    """The PEs whose programs know their coordinate, and so the part of each box that they hold.

    A vector of several axes needs its extents at compile time. They differ only on the PEs in which a box
    begins or ends, and those are nearly always the first and the last.
    """

    def __init__(self, placement: Placement) -> None:
        self.axes = placement.axes
        self.pes = {axis.role: frozenset({0, axis.pes - 1}) for axis in placement.finest if not axis.is_local}
        # A coarse grid that lies on fewer PEs brings another end.
        lengths = {(axis.role, axis.pes) for axis in self.axes if axis.tile > 1 and not axis.is_local}
        self.most = {role: MOST_KNOWN + sum(own == role for own, _ in lengths) - 1 for role in self.pes}

    def admit(self, extent: Extent) -> bool:
        """Whether the extent is, or can be made, a constant on every PE."""
        if extent.cells:
            return True
        axis = self.axes[extent.axis]
        edges = (integer(extent.low) - axis.low, integer(extent.high) - axis.low + 1)
        wanted = self.pes[axis.role] | {edge // axis.tile for edge in edges if edge % axis.tile}
        if has_room := len(wanted) <= self.most[axis.role]:
            self.pes[axis.role] = wanted
        return has_room


def plan_kernel(
    target: Read | Reduction,
    box: Box,
    value: Expr,
    source: Source,
    placement: Placement,
    known: KnownPes,
    scratch: Callable[[Type, int], Read],
    compact: bool,
    mapped: bool,
    strip: int,
    colours: tuple[Colour, ...],
    folded: Collection[int],
) -> Kernel:
    """`value` reads only what the PE holds.

    A `compact` kernel is a loop over single cells, which is slow but needs no descriptors and no scratch.
    The axes in `folded` are loops too: the target lacks them, and takes one plane after another.
    """
    # Real arithmetic on the padding of the last tile harms nothing, and keeps a whole tile contiguous.
    has_strips = needs_strips(value) or (value.type is Type.DOUBLE and not isinstance(target, Read))
    pad = isinstance(target, Read) and not (has_strips or any(map(_minds_its_values, subexpressions(value))))
    pad = pad and not (isinstance(target, Read) and scaled_subscripts(target))  # a finer grid may go on there
    used = {axis: extent for axis, extent in enumerate(box) if extent}
    order = placement.ordered(tuple(used))
    extents = tuple(extent_of(axis, used[axis], placement, pad and axis not in folded) for axis in order)
    wide = [extent for extent in reversed(extents) if extent.most > 1 and extent.axis not in folded]
    run = [] if compact else [extent for extent in wide if known.admit(extent)]
    label = target.field if isinstance(target, Read) else target
    kernel = Kernel(extents, tuple(e.axis for e in run), (Store(target, value),), label, source, colours)
    if not run:
        return kernel
    words = kernel.length
    operations = vectorise(target, value, lambda kind: scratch(kind, words), 0 if mapped else words)
    return replace(kernel, operations=tuple(operations), strip=strip)


def _minds_its_values(node: Expr) -> bool:
    """An integer may overflow or index a table, and a division is slower where it meets a zero."""
    is_division = isinstance(node, Op) and node.name in ("div", "quotient", "estimate")
    return is_division or isinstance(node, Element) or (isinstance(node, Op) and node.type is Type.INT)


def extent_of(number: int, extent: Range, placement: Placement, pad: bool) -> Extent:
    axis, span = placement.axes[number], span_of(extent)
    if span is None:
        return Extent(number, extent.low, extent.high, 1, (0, 0) if axis.tile == 1 else None)
    low, high = span
    if pad and high == axis.high and axis.owners(span)[0] < axis.pes - 1:
        high = axis.low + axis.pes * axis.tile - 1
    first, last = axis.owners((low, high))
    whole_tiles = (low - axis.low) % axis.tile == 0 and (high - axis.low + 1) % axis.tile == 0
    cells = axis.cells((low, high))
    uniform = first == last or whole_tiles
    return Extent(number, const(low), const(high), cells[1] - cells[0] + 1, cells if uniform else None)
