"""The plans that the backend tries for a region, from the fastest down to the one that needs least memory."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from f2wse.backend.allocate.memory import SHORTEST_STRIP, WORD, Registers, allocate, field_bytes
from f2wse.backend.arithmetic.vectorise import has_routines
from f2wse.backend.choose.choice import cheapest
from f2wse.backend.lower.to_plan import lower
from f2wse.backend.lower.workspace import Style
from f2wse.backend.placement import Grid, Placement, placements
from f2wse.backend.plan import Plan
from f2wse.backend.target import PE_BYTES, Target
from f2wse.backend.write.flow_code import TooManyArrangements
from f2wse.backend.write.program_code import Written, program_files
from f2wse.ir.nodes import Region
from f2wse.passes.log import with_log
from f2wse.passes.pipeline import Pass, final
from f2wse.passes.scalar_copies import propagate_copies
from f2wse.passes.view_expansion import expand_views

SMALLEST_CHUNK = 16  # cells; a shorter one spends most of its time starting operations
SHORT_STRIP = 64  # cells; likewise for pairs, unless the plan is frugal
QUICKER_IN_BYTECODE = 256  # cells of a tile, from which an instruction takes less time than a loop over them
# No rung of the same kind takes a fifth off the code, beside giving up the routines of vectors.csl.
HOPELESS, ROUTINES_BYTES = 1.25, 24_000


@dataclass(frozen=True, slots=True)
class Attempt:
    placement: Placement
    plan: Plan
    style: Style
    passes: Mapping[Pass, Region]
    written: Written
    needed: int  # bytes of arrays
    chunk_bytes: int  # of those, in buffers that shrink with the chunks
    registers: Registers
    room: int
    log: Mapping[str, object] | None  # what log.json says, if the program keeps a log

    @property
    def fits(self) -> bool:
        return self.needed <= self.room


def with_longer_log(attempt: Attempt, sizes: Mapping[str, int], target: Target) -> Attempt:
    """A plan is chosen with the shortest log. Half of the room that it leaves goes to save pauses."""
    if not attempt.log:
        return attempt
    words = (attempt.room - attempt.needed) // WORD // 2
    others = _written(attempt.passes, sizes, target, attempt.placement, attempt.style, words)
    return next((other for other in others if other.fits), attempt)


def unhoisted(passes: Mapping[Pass, Region]) -> dict[Pass, Region]:
    """Hoisting costs memory, so it is the first thing that a program which does not fit gives up."""
    return {name: region for name, region in passes.items() if name is not Pass.HOIST}


def attempts(
    passes: Mapping[Pass, Region], sizes: Mapping[str, int], target: Target, grid: Grid
) -> Iterator[Attempt]:
    """Best first. If the fields alone rule all out, the nearest miss is still worked out, for the message."""
    plain: Mapping[Pass, Region] = unhoisted(passes)
    region = final(plain)

    def possible(candidates: Iterator[Placement]) -> list[Placement]:
        options = list(candidates)
        fitting = [placement for placement in options if field_bytes(region, placement) <= target.array_bytes]
        return fitting or [min(options, key=partial(field_bytes, region))]

    if final(passes) == region:
        plain = passes
    usual = Style(exact=not target.optimise, frugal=not target.optimise, mapped=not target.optimise)
    lavish = [replace(usual, lavish=True)] * target.optimise
    is_free = not (target.preferred or target.roles)
    if is_free and (chosen := cheapest(final(passes), usual, grid, target)):
        for style in (*lavish, usual):
            for attempt in _in_strips_that_fit(passes, sizes, target, chosen, style):
                yield attempt
        # The code for several spacings takes most of a PE, and tiles as small as can be are slow for them.
        narrower = replace(target, array_bytes=attempt.room)
        if grid.spacings and (chosen := cheapest(region, usual, grid, narrower)):
            yield from _in_strips_that_fit(plain, sizes, target, chosen, usual)
    fast = [(passes, style) for style in lavish]
    fast += [(passes, usual)] * (plain is not passes) + [(plain, usual)] * target.optimise
    savings = list(product(sorted({usual.mapped, True}), (True, False)))
    fast += [(plain, replace(usual, frugal=True, mapped=m, has_ghosts=g)) for m, g in savings]
    # Without travelling sums, statements can share their shifted copies, and so need fewer exchanges.
    compact = Style(exact=True, compact=True)
    small = [(plain, compact), *((plain, replace(compact, frugal=True, has_ghosts=g)) for g in (True, False))]
    bytecode = Style(exact=True, bytecode=True, mapped=usual.mapped)
    styles = [bytecode, replace(bytecode, mapped=True)]
    styles += [replace(bytecode, frugal=True, mapped=m, has_ghosts=g) for m, g in savings]
    interpreted = [(plain, style) for style in dict.fromkeys(styles)]

    straight, with_vectors = possible(placements(grid, target)), possible(placements(grid, target, True))
    slow = [(small, straight), (interpreted, with_vectors)]
    if straight[0].cells >= QUICKER_IN_BYTECODE:
        slow.reverse()
    for ways, options in [(fast, straight), *slow]:
        yield from _down(ways, options, sizes, target, grid)


def _down(
    ways: Sequence[tuple[Mapping[Pass, Region], Style]],
    options: Sequence[Placement],
    sizes: Mapping[str, int],
    target: Target,
    grid: Grid,
) -> Iterator[Attempt]:
    """Each way with each placement, but for those that earlier attempts rule out."""
    too_long: set[tuple[bool, ...]] = set()  # the kinds of tile whose code leaves no hope
    for placement in options:
        # With several spacings, most of the code is for the coarse grids, whatever tiles the finest has.
        kind = () if placement.spacings else tuple(axis.tile == 1 for axis in placement.axes)
        has_tiles = any(axis.tile > 1 and not axis.is_local for axis in placement.axes)
        has_ghosts = has_tiles or grid.sweeps_across(placement) > 0
        uses_routines = False  # to give up what a plan does not use would change nothing
        for used, style in ways:
            is_new = (has_ghosts or style.has_ghosts) and (uses_routines or style.mapped <= ways[0][1].mapped)
            if is_new and kind not in too_long:
                for attempt in _in_chunks_if_need_be(used, sizes, target, placement, style):
                    uses_routines |= has_routines(attempt.plan)
                    yield attempt
                if attempt.written.code_bytes > HOPELESS * PE_BYTES + ROUTINES_BYTES * (
                    not style.mapped and uses_routines
                ):
                    too_long.add(kind)


def _in_chunks_if_need_be(
    passes: Mapping[Pass, Region],
    sizes: Mapping[str, int],
    target: Target,
    placement: Placement,
    style: Style,
) -> Iterator[Attempt]:
    """A frugal plan that does not fit is tried with half columns, then with chunks that have room."""
    column = next((axis.tile for axis in placement.axes if axis.role == "z"), 1)
    while True:
        for last in _in_strips_that_fit(passes, sizes, target, placement, style):
            yield last
        size = math.ceil(column / 2)
        if style.chunk:
            spare = last.room - (last.needed - last.chunk_bytes)
            size = min(style.chunk * spare // max(1, last.chunk_bytes), style.chunk * 3 // 4)
        fields = field_bytes(final(passes), placement)
        if not style.frugal or size < SMALLEST_CHUNK or fields > last.room:
            return
        style = replace(style, chunk=size)


def _in_strips_that_fit(
    passes: Mapping[Pass, Region],
    sizes: Mapping[str, int],
    target: Target,
    placement: Placement,
    style: Style,
) -> Iterator[Attempt]:
    """A plan is tried again with shorter registers for pairs, if that could make it fit."""
    least = SHORTEST_STRIP if style.frugal or style.bytecode else SHORT_STRIP
    while True:
        strip = 0
        for attempt in _written(passes, sizes, target, placement, style):
            yield attempt
            capacity, held = attempt.registers.capacity, WORD * attempt.registers.words
            strip = max(strip, capacity * (held + attempt.room - attempt.needed) // max(1, held) // 4 * 4)
        if not least <= strip < style.strip:
            return
        style = replace(style, strip=strip)


def _written(
    passes: Mapping[Pass, Region],
    sizes: Mapping[str, int],
    target: Target,
    placement: Placement,
    style: Style,
    log_words: int = 0,
) -> Iterator[Attempt]:
    """With code for each way in which views and swapped buffers can fall, and then with pointers to them."""
    with_views, log = with_log(final(passes), log_words)
    with_views = propagate_copies(with_views) if style.bytecode else with_views
    expanded = with_views if style.frugal or style.bytecode else expand_views(with_views)
    for region in [expanded] * (expanded != with_views) + [with_views]:
        plan = lower(region, placement, style)
        memory = allocate(region, plan, placement)
        may_follow = memory.swapped and not style.bytecode and memory.array_bytes <= target.array_bytes
        for follows_swaps in (True, False) if may_follow else (False,):
            with suppress(TooManyArrangements):
                written = program_files(
                    region, plan, placement, memory, target.arch, sizes, follows_swaps, style.bytecode
                )
                room = target.room_beside(written.code_bytes)
                needed, chunk_bytes = memory.array_bytes + written.slot_bytes, memory.chunk_bytes
                yield Attempt(
                    placement, plan, style, passes, written, needed, chunk_bytes, memory.registers, room, log
                )
