"""Periodic edges: the messages that go round the back of a row or column of PEs. See routes.csl.

A read that leaves the grid wraps, and comes back in at the other end; lower/periodic.py makes such reads.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import pairwise

from f2wse.backend.exchange.transfers import shift
from f2wse.backend.placement import Axis, Placement
from f2wse.backend.plan import Copy, Exchange, Message, Window
from f2wse.ir.nodes import Apply, Box, Near, Read, Reduce, Region
from f2wse.ir.walk import statements, subexpressions
from f2wse.passes.cells import Cells, declarations, integer, span_of, within

RELAY_CYCLES = 7  # that a PE takes longer to pass a word on than its router does
ROUND_CYCLES = 40  # beyond the words of a message


def rings(placement: Placement) -> Cells:
    """The grid along each axis that may wrap. Within a PE, the separate statements are as quick."""
    axes = enumerate(placement.axes)
    return {n: (axis.low, axis.high) for n, axis in axes if 1 < axis.pes == placement.line(n)}


def wrapping_axes(read: Read, axes: tuple[int, ...], box: Box, placement: Placement) -> set[int]:
    """The axes along which the read leaves the grid. One from a plane at a run-time position never does."""
    found, grid = set(), rings(placement)
    for axis, subscript in zip(axes, read.subscripts, strict=True):
        extent = box[axis]
        if axis in grid and isinstance(subscript, Near) and extent and (span := span_of(extent)):
            distance = integer(subscript.offset)
            if not within((span[0] + distance, span[1] + distance), grid[axis]):
                found.add(axis)
    return found


def periodic_fields(region: Region, placement: Placement) -> dict[str, set[int]]:
    """For each field, the axes along which some read of it wraps."""
    declared = declarations(region)
    found: dict[str, set[int]] = {}
    for statement in (s for s in statements(region.body) if isinstance(s, Apply | Reduce)):
        for read in (node for node in subexpressions(statement.value) if isinstance(node, Read)):
            axes = wrapping_axes(read, declared[read.field].axes, statement.box, placement)
            found.setdefault(read.field, set()).update(axes)
    return found


def on_grid(cells: Cells, placement: Placement) -> Cells:
    """Cells that wrap lie at both ends of their axis, and count as all of it."""
    left = {axis: ring for axis, ring in rings(placement).items() if not within(cells.get(axis, ring), ring)}
    return {**cells, **left}


def last_cells(axis: Axis) -> int:
    """How many cells of the grid the last PE holds."""
    return (axis.high - axis.low) % axis.tile + 1


def into_ghosts(
    field: str, axis: int, depth: int, pes: Cells, cells: Cells, placement: Placement
) -> Exchange:
    """Fills the cells past one end of the grid. On the last PE they are padding, if its tile has any."""
    along = placement.axes[axis]
    end, last = last_cells(along), along.pes - 1
    count = min(abs(depth), end)
    if depth > 0:
        source, target, destination, reach = (0, count - 1), (end, end + count - 1), last, -last
    else:
        source, target, destination, reach = (end - count, end - 1), (-count, -1), 0, last
    ends = Window(field, {**cells, axis: source}), Window(field, {**cells, axis: target})
    return Exchange((Message(axis, reach, {**pes, axis: (destination,) * 2}, *ends, wraps=True),), (field,))


def with_wraps(exchange: Exchange, placement: Placement) -> Exchange:
    """Gives a message of its own to a destination at the edge whose source is the next PE round the back."""
    messages = []
    for message in exchange.messages:
        axis, (first, last) = message.axis, message.destinations[message.axis]
        end = placement.axes[axis].pes - 1
        if first + message.reach >= 0 and last + message.reach <= end:
            messages.append(message)
            continue
        assert abs(message.reach) == 1, "only a copy wraps from further away"
        edge, rest = ((end, end), (first, end - 1)) if message.reach > 0 else ((0, 0), (1, last))
        if rest[0] <= rest[1]:
            messages.append(replace(message, destinations={**message.destinations, axis: rest}))
        destinations = {**message.destinations, axis: edge}
        messages.append(replace(message, reach=-message.reach * end, destinations=destinations, wraps=True))
    return replace(exchange, messages=tuple(messages))


def circular_shift(
    target: str,
    source: str,
    axis: int,
    distance: int,
    cells: Cells,
    placement: Placement,
    spare: Callable[[], str],
) -> Iterator[Copy | Exchange]:
    """As `shift`, but `p + distance` may wrap, and far messages go round the back where that is quicker.

    `spare` makes an array like the target, for them to stop in on the way.
    """
    along, (low, high) = placement.axes[axis], cells[axis]
    length = along.high - along.low + 1
    parts = [(distance, max(low, along.low - distance), min(high, along.high - distance))]
    if distance > 0:
        around, low = distance - length, max(low, along.high - distance + 1)
    else:
        around, high = distance + length, min(high, along.low - distance - 1)
    # A shift may write more than it is asked to, unless it is for one PE. So these come last, PE by PE.
    first, last = along.owners((low, high))
    for start in (along.low + pe * along.tile for pe in range(first, last + 1)):
        parts.append((around, max(low, start), min(high, start + along.tile - 1)))
    for offset, first, last in (part for part in parts if part[1] <= part[2]):
        for step in shift(target, source, axis, offset, {**cells, axis: (first, last)}, placement):
            yield from _quickest(step, placement, spare) if isinstance(step, Exchange) else [step]


def _quickest(exchange: Exchange, placement: Placement, spare: Callable[[], str]) -> Iterator[Exchange]:
    """A far message as it is, or in legs: to the end of its line, round the back, and on from there."""
    (message,) = exchange.messages
    axis, (first, last) = message.axis, message.destinations[message.axis]
    end = placement.line(axis) - 1
    beyond = end - abs(message.reach)  # hops of the first and the last leg
    legs = 2 * (last - first + 1) * (message.target.words + ROUND_CYCLES) if beyond else 0
    if end == 1 or legs >= RELAY_CYCLES * (abs(message.reach) - beyond):
        yield exchange
        return
    stop = Window(spare(), message.target.cells) if beyond else message.target
    for destination in range(first, last + 1):
        ends = (end, 0) if message.reach > 0 else (0, end)
        route = list(dict.fromkeys((destination + message.reach, *ends, destination)))
        windows = [message.source, *[stop] * (len(route) - 2), message.target]
        for leg, (start, finish) in enumerate(pairwise(route)):
            pes = {**message.destinations, axis: (finish, finish)}
            wraps = (start, finish) == ends
            part = Message(axis, start - finish, pes, windows[leg], windows[leg + 1], wraps=wraps)
            yield replace(exchange, messages=(part,))
