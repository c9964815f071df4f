"""Gives every array a buffer, shared among temporaries that are never alive together, and counts bytes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from f2wse.backend.allocate.banks import pacemaker, staggers
from f2wse.backend.allocate.layout import BANK_PERIOD, interchangeable
from f2wse.backend.arithmetic.vectorise import routine_words
from f2wse.backend.placement import Placement
from f2wse.backend.plan import (
    Nested,
    Paired,
    Plan,
    Steps,
    all_steps,
    arrays_in,
    kernels_of,
    width,
)
from f2wse.ir.nodes import Bind, Multiply, Region, Swap, Table, Type
from f2wse.ir.walk import statements
from f2wse.passes.cells import Span, integer

WORD = 4
SERIES_WORDS = 1024  # for the windows of all series together
SMALLEST_WINDOW = 32
REGISTER_VECTORS = 8  # that strip.csl has beside its slots
SHORTEST_STRIP = 16  # cells
SUMS_IN_A_STRIP, PAIR_SUMS_VECTORS = 32, 4  # the cells and the number of the vectors in pair_sums.csl


@dataclass(frozen=True, slots=True)
class Buffer:
    name: str
    type: Type  # a logical is stored as an integer
    words: int


class Registers(NamedTuple):
    """Those of strip.csl."""

    capacity: int  # cells
    slots: int

    @property
    def words(self) -> int:
        return (REGISTER_VECTORS + 2 * self.slots) * self.capacity + BANK_PERIOD * bool(self.capacity)


@dataclass(frozen=True, slots=True)
class Memory:
    buffers: tuple[Buffer, ...]
    home: Mapping[str, Buffer]  # of each array but the views; of a swapped one, at the start
    starts: Mapping[str, int]  # of the arrays that do not start at their buffer's first word
    swapped: tuple[str, ...]
    table_shapes: Mapping[str, tuple[int, ...]]
    array_bytes: int
    chunk_bytes: int  # of those, in buffers that shrink with the chunks
    choices: Mapping[str, tuple[str, ...]]  # of each view
    registers: Registers

    def buffer_like(self, array: str) -> Buffer:
        """One of those that the array can be in."""
        return self.home[self.choices.get(array, (array,))[0]]


def allocate(region: Region, plan: Plan, placement: Placement) -> Memory:
    everything = list(statements(region.body))
    swapped = tuple(dict.fromkeys(n for s in everything if isinstance(s, Swap) for n in (s.first, s.second)))
    views = [view for s in everything if isinstance(s, Bind) for view in s.views]
    chosen = [name for view in views for name in view.choices]
    aliases = {view.name for view in views}
    own = dict.fromkeys([*(field.name for field in region.fields), *swapped, *chosen, *plan.coordinates])
    starts = staggers(plan, placement, interchangeable(region))
    sizes = {name: starts.get(name, 0) + array.words for name, array in plan.arrays.items()}
    paced = {name for k in kernels_of(plan) if pacemaker(k, plan.arrays) for name in arrays_in(k)}
    sizes |= {name: sizes[name] + BANK_PERIOD - 1 for name in paced if plan.arrays[name].is_vector}
    home = {
        name: Buffer(
            f"{'b' if name in swapped else 'f'}_{name}", _stored(plan.arrays[name].type), sizes[name]
        )
        for name in own
        if name not in aliases
    }
    lives = {name: life for name, life in _lives(plan).items() if name not in own and name not in aliases}
    home |= _shared(lives, plan, sizes)
    buffers = tuple(dict.fromkeys(home.values()))
    shapes = table_shapes(region)
    words = sum(buffer.words for buffer in buffers) + sum(table_words(region).values())
    registers = _registers(plan)
    words += routine_words(plan) + registers.words + _matrix_words(plan)
    whole = {home[name] for name in home if not (plan.arrays[name].is_chunk or plan.arrays[name].is_vector)}
    chunk_words = routine_words(plan) + sum(buffer.words for buffer in buffers if buffer not in whole)
    choices = {view.name: view.choices for view in views}
    return Memory(
        buffers, home, starts, swapped, shapes, WORD * words, WORD * chunk_words, choices, registers
    )


def _registers(plan: Plan) -> Registers:
    uses = [
        (k.strip_length, o.slots) for k in kernels_of(plan) for o in k.operations if isinstance(o, Paired)
    ]
    uses += [(SUMS_IN_A_STRIP, 0)] * _multiplies_pairs(plan)
    has_pairs = any(array.type is Type.DOUBLE for array in plan.arrays.values())  # bytecode copies in strips
    cells, slots = map(max, zip((0, 0), (SHORTEST_STRIP * has_pairs, 0), *uses, strict=True))
    return Registers(math.ceil(cells / BANK_PERIOD) * BANK_PERIOD, slots)


def _multiplies_pairs(plan: Plan) -> bool:
    products = (step for step in all_steps(plan.steps) if isinstance(step, Multiply))
    return any(plan.arrays[step.total].type is Type.DOUBLE for step in products)


def _matrix_words(plan: Plan) -> int:
    packed = next((step.packed for step in all_steps(plan.steps) if isinstance(step, Multiply)), None)
    if packed is None:
        return 0
    spare = PAIR_SUMS_VECTORS + 2  # with the piece of matrix_pairs.csl
    return packed.reals + math.ceil(packed.indices / 2) + spare * SUMS_IN_A_STRIP * _multiplies_pairs(plan)


def field_words(region: Region, placement: Placement) -> dict[str, int]:
    """Of each tile, without ghost cells."""
    return {field.name: width(field.type) * placement.words(field.axes) for field in region.fields}


def field_bytes(region: Region, placement: Placement) -> int:
    return WORD * sum(field_words(region, placement).values())


def table_words(region: Region) -> dict[str, int]:
    shapes = table_shapes(region)
    return {table.name: width(table.type) * math.prod(shapes[table.name]) for table in region.tables}


def table_shapes(region: Region) -> dict[str, tuple[int, ...]]:
    share = SERIES_WORDS // max(1, sum(table.window is not None for table in region.tables))

    def shape(table: Table) -> tuple[int, ...]:
        fixed = {d: r for d, r in enumerate(table.bounds) if d != table.window}
        extents = {d: max(1, integer(r.high) - integer(r.low) + 1) for d, r in fixed.items()}
        window = max(SMALLEST_WINDOW, share // (width(table.type) * math.prod(extents.values())))
        return tuple(extents.get(d, window) for d in range(len(table.bounds)))

    return {table.name: shape(table) for table in region.tables}


def _stored(kind: Type) -> Type:
    return Type.REAL if kind.is_real else Type.INT


def _lives(plan: Plan) -> dict[str, list[Span]]:
    """From an array's first step to its last, or to the end of a nested step that it entered alive.

    A vector lives only during each kernel that uses it.
    """
    lives: dict[str, Span] = {}
    moments: dict[str, list[Span]] = {}
    clock = 0

    def visit(block: Steps) -> None:
        nonlocal clock
        for step in block:
            clock += 1
            for name in dict.fromkeys(arrays_in(step)):
                lives[name] = lives.get(name, (clock, clock))[0], clock
                if plan.arrays[name].is_vector:
                    moments.setdefault(name, []).append((clock, clock))
            if isinstance(step, Nested):
                entered = clock
                for inner in step.blocks:
                    visit(inner)
                lives.update(
                    {n: (first, clock) for n, (first, last) in lives.items() if first < entered < last}
                )

    visit(plan.steps)
    return {name: moments.get(name, [life]) for name, life in lives.items()}


def _shared(lives: Mapping[str, list[Span]], plan: Plan, words: Mapping[str, int]) -> dict[str, Buffer]:
    """Largest first, so that small arrays fill the gaps in the buffers that large ones need anyway."""
    tenants: dict[Buffer, list[Span]] = {}
    home = {}
    for name in sorted(lives, key=lambda name: -words[name]):
        life, array = lives[name], plan.arrays[name]
        vacant = (
            buffer
            for buffer, taken in tenants.items()
            if buffer.type is _stored(array.type)
            and all(last < start or end < first for start, end in taken for first, last in life)
        )
        home[name] = next(vacant, Buffer(f"scratch_{len(tenants)}", _stored(array.type), words[name]))
        tenants.setdefault(home[name], []).extend(life)
    return home
