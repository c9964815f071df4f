"""Chooses the rectangle of PEs, and how much of each matrix a PE has room for."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from f2wse.backend.allocate.layout import BANK_PERIOD
from f2wse.backend.allocate.memory import PAIR_SUMS_VECTORS, SUMS_IN_A_STRIP, WORD, Registers
from f2wse.backend.linalg.demands import Demand
from f2wse.backend.plan import width as words_of
from f2wse.backend.target import Target
from f2wse.ir.nodes import Type

Pes = tuple[int, int]

FEWEST_LINES = 8  # rows or columns that are worth a line of PEs
FEWEST_TERMS = 32  # multiply-adds that are worth a PE
SPARE_ENTRIES = 16
USUAL_IMBALANCE = 1.06  # of the fullest PE over the mean, when PEs are nearly full
PAIR_SUMS_WORDS = PAIR_SUMS_VECTORS * SUMS_IN_A_STRIP + Registers(SUMS_IN_A_STRIP, 0).words
STEP_WORDS = 5  # as in products.csl
TIGHT_NOTE = (
    "the arrays as declared could hold more than these PEs; a matrix that does not fit runs on the host"
)
ITEM_BYTES = {"f32": 4, "i32": 4, "i16": 2}


@dataclass(frozen=True, slots=True)
class Array:
    name: str
    type: str
    length: int


@dataclass(frozen=True, slots=True)
class Stage:
    """What one PE has room for, of one library call."""

    demand: Demand
    rows: int
    columns: int
    entries: int
    steps: int
    width: int  # vectors in one launch; of a sample, the depth of a slice

    @property
    def pitch(self) -> int:
        return BANK_PERIOD * math.ceil(self.rows / BANK_PERIOD)

    @property
    def sums(self) -> int:
        """Their words."""
        cells = self.entries if self.demand.kind == "sample" else self.rows * self.width
        return words_of(self.demand.type) * cells

    def arrays(self, number: int) -> Iterator[Array]:
        kind, finish = self.demand.kind, self.demand.finish
        words, cells = words_of(self.demand.type), self.sums
        if kind == "sample":
            yield Array(f"counts_{number}", "i16", 3)
            yield Array(f"left_{number}", "f32", words * self.rows * self.width)
            yield Array(f"right_{number}", "f32", words * self.columns * self.width)
        else:
            yield Array(f"steps_{number}", "i16", 1 + STEP_WORDS * self.steps)
            yield Array(f"x_{number}", "f32", 1 + words * self.columns * self.width)
            values = 1 + self.columns * self.pitch if kind == "dense" else self.entries
            yield Array(f"values_{number}", "f32", words * values)
        if kind != "dense":
            yield from (Array(f"{name}_{number}", "i16", self.entries) for name in ("rows", "columns"))
        yield Array(f"sums_{number}", "f32", cells)
        yield from (Array(f"result_{number}_{n}", "f32", cells) for n in range(1, len(finish.values)))
        yield from (Array(f"each_{number}_{n}", "f32", cells) for n in range(len(finish.each)))
        if finish.alike:
            yield Array(f"all_{number}", "f32", words * len(finish.alike))


@dataclass(frozen=True, slots=True)
class Layout:
    pes: Pes
    stages: tuple[Stage, ...]
    is_tight: bool = False  # the declared arrays could hold a larger matrix than the PEs can

    @property
    def turns(self) -> bool:
        return _turns([stage.demand for stage in self.stages])

    @property
    def in_pairs(self) -> bool:
        return self.stages[0].demand.type is Type.DOUBLE

    @property
    def arrived_words(self) -> int:
        """As in products.csl."""
        return max(stage.sums * (stage.demand.kind != "sample") for stage in self.stages) * self.in_pairs

    @property
    def pe_bytes(self) -> int:
        arrays = (array for stage in self.stages for array in stage.arrays(0))
        spare = self.arrived_words + PAIR_SUMS_WORDS * self.in_pairs
        return WORD * spare + sum(ITEM_BYTES[array.type] * array.length for array in arrays)


def plan_layout(demands: Sequence[Demand], target: Target, room: int) -> Layout:
    """The result exceeds `room` only if no pattern could fit."""
    most_vectors = max(demand.vectors for demand in demands)
    for pes in _rectangles(demands, target):
        for width in _widths(most_vectors):
            if _filled(demands, pes, width, slack=0.0).pe_bytes <= room:
                return _shrunk(demands, pes, width, room)
    # Arrays are often declared far larger than their use, so the data decide.
    bare = [replace(d, entries=1) if d.kind != "dense" else d for d in demands]
    width = next((w for w in _widths(most_vectors) if _filled(bare, pes, w, 0.0).pe_bytes <= room // 2), 1)
    return replace(_shrunk(demands, pes, width, room), is_tight=True)


def _turns(demands: Sequence[Demand]) -> bool:
    return any(demand.kind == "solve" or demand.follows for demand in demands)


def _rounded(count: int) -> int:
    """Up to one of four values in each doubling, so that similar matrices share a program."""
    unit = 1 << max(0, count.bit_length() - 3)
    return unit * math.ceil(count / unit)


def _rectangles(demands: Sequence[Demand], target: Target) -> Iterator[Pes]:
    """First the one that the work is worth, then larger ones for their memory."""
    columns = max(_rounded(min(d.columns, d.entries)) for d in demands)
    rows = max(_rounded(d.rows) for d in demands)
    worth = math.ceil(max(_rounded(d.entries) * d.vectors for d in demands) / FEWEST_TERMS)
    widest, tallest = math.ceil(columns / FEWEST_LINES), math.ceil(rows / FEWEST_LINES)
    side = math.ceil(math.sqrt(worth))
    width, height = min(widest, max(side, worth // tallest)), min(tallest, max(side, worth // widest))
    limit, preferred = target.limit, target.preferred or target.limit
    if _turns(demands):
        width = height = max(width, height)
        limit, preferred = (min(limit),) * 2, (min(preferred),) * 2
    else:
        limit = min(limit[0], columns), min(limit[1], rows)
    pes = min(width, limit[0], preferred[0]), min(height, limit[1], preferred[1])
    yield pes
    while pes != limit:
        pes = min(math.ceil(1.25 * pes[0]), limit[0]), min(math.ceil(1.25 * pes[1]), limit[1])
        yield pes


def _widths(vectors: int) -> Iterator[int]:
    """All at once, then in more and more launches."""
    launches = 1
    while launches < vectors:
        yield math.ceil(vectors / launches)
        launches = math.ceil(1.5 * launches)
    yield 1


def _filled(demands: Sequence[Demand], pes: Pes, width: int, slack: float, share: float = 1.0) -> Layout:
    """With all `slack`, there is room for the worst that dealing does. `share` cuts what is only a bound."""
    stages: list[Stage] = []
    for demand in demands:
        kind, exact = demand.kind, demand.kind == "dense"
        rows = math.ceil((demand.rows if exact else _rounded(demand.rows)) / pes[1])
        columns = math.ceil(
            (demand.columns if exact else _rounded(min(demand.columns, demand.entries))) / pes[0]
        )
        columns = columns if exact else math.ceil(share * columns)
        steps = 1
        if kind == "sample":
            rows = math.ceil(share * rows)
        elif kind == "solve":
            # Elements that the solve reads and does not set are usually a few boundary values.
            given = min(max(demand.columns - demand.rows, 0), demand.rows // 4 + SPARE_ENTRIES)
            columns = rows + math.ceil(_rounded(given) / pes[0])
            steps = math.ceil(share * min(2, pes[0]) * rows) + 1
        elif demand.follows:
            columns = max(columns, stages[-1].rows)
        even = (_rounded(demand.entries) if slack else USUAL_IMBALANCE * demand.entries) / (pes[0] * pes[1])
        # One full row and one full column, and chance.
        entries = math.ceil(share * even + slack * (rows + columns + even / 4)) + SPARE_ENTRIES
        entries = entries if kind == "sample" else min(entries, rows * columns)
        stages.append(Stage(demand, rows, columns, entries, steps, min(width, demand.vectors)))
    return Layout(pes, tuple(stages))


def _shrunk(demands: Sequence[Demand], pes: Pes, width: int, room: int) -> Layout:
    """Entries give way first, and the other bounds only when they would leave too little for entries."""
    share = 1.0
    while share > 1e-6 and _with_entries(_filled(demands, pes, width, 0.0, share), 0.0).pe_bytes > 0.9 * room:
        if _filled(demands, pes, width, 0.0, share).pe_bytes <= room:
            break
        share /= 2
    full = _filled(demands, pes, width, 1.0, share)
    least = _with_entries(full, 0.0).pe_bytes
    if full.pe_bytes <= room or full.pe_bytes == least:
        return full
    return _with_entries(full, max(room - least, 0) / (full.pe_bytes - least))


def _with_entries(layout: Layout, part: float) -> Layout:
    stages = (replace(stage, entries=1 + int(part * (stage.entries - 1))) for stage in layout.stages)
    return replace(layout, stages=tuple(stages))
