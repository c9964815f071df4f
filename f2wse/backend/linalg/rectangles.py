"""Chooses the rectangle of PEs for a region that has fields and matrices, and the room for the matrices."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from f2wse.backend.allocate.layout import BANK_PERIOD
from f2wse.backend.allocate.memory import WORD
from f2wse.backend.linalg.capacities import SPARE_ENTRIES, Pes
from f2wse.backend.placement import COMFORTABLE_SIDE
from f2wse.backend.target import Target

LEVEL_WORDS = 6  # as in matrices.csl
USUAL_IMBALANCE = 1.5  # of the fullest PE over the mean; the columns keep their order, so it is not small
USUAL_ROOM = 30_000  # bytes that the code of a solver leaves
COMFORTABLE_ENTRIES = 1_000  # on a PE of the emulator, whose time goes into PEs
MOST_COMFORTABLE = 8  # PEs along x, unless memory needs more
NEARLY = 1.05

# Modelled cycles, on WSE-3.
SPARSE_ENTRY, DENSE_ENTRY, DENSE_COLUMN, PLACED, WORD_ON_LINE, PE_ON_LINE, POINT = 11, 1, 40, 8, 2.5, 6, 2


@dataclass(frozen=True, slots=True)
class Room:
    """The lengths of the two arrays into which the host packs a PE's blocks."""

    reals: int
    indices: int

    @property
    def bytes(self) -> int:
        return WORD * self.reals + 2 * self.indices

    def within(self, limit: int) -> "Room":
        share = min(1.0, max(limit, 0) / self.bytes)
        return Room(max(1, int(share * self.reals)), max(1, int(share * self.indices)))


@dataclass(frozen=True, slots=True)
class MatrixSize:
    entries: int  # at most, unless it is dense
    rows: int
    is_dense: bool
    is_solve: bool
    products: int  # statements that use it
    words: int  # of a real

    @property
    def usual_levels(self) -> int:
        """As many as the matrix of a square grid has."""
        return 2 * math.isqrt(self.rows) + 1 if self.is_solve else 1


@dataclass(frozen=True, slots=True)
class Work:
    length: int  # of the grid along the vectors
    point_bytes: int  # of the fields, for each point along that axis
    statements: int  # over the fields
    reductions: int
    matrices: Sequence[MatrixSize]

    def tile(self, pes: Pes) -> int:
        return math.ceil(self.length / pes[0])

    def room(self, pes: Pes, is_worst: bool) -> Room:
        """For the usual matrix, or for any that the arrays could hold."""
        tile = self.tile(pes)
        placed = math.ceil(tile / pes[1])
        sums = pes[0] * placed
        reals = sums * max(matrix.words for matrix in self.matrices)
        indices = len(self.matrices)
        for matrix in self.matrices:
            levels = matrix.rows + 1 if is_worst and matrix.is_solve else matrix.usual_levels
            indices += 2 + LEVEL_WORDS * levels + placed + tile * matrix.is_solve
            if matrix.is_dense:
                reals += BANK_PERIOD + tile * (matrix.words * sums + BANK_PERIOD)
                continue
            even = math.ceil(USUAL_IMBALANCE * matrix.entries / math.prod(pes)) + SPARE_ENTRIES
            entries = matrix.entries if is_worst else min(even, matrix.entries)
            reals, indices = reals + matrix.words * entries, indices + 2 * entries
        return Room(reals, indices)

    def bytes(self, pes: Pes) -> int:
        return self.point_bytes * self.tile(pes) + self.room(pes, is_worst=False).bytes

    def cycles(self, pes: Pes) -> float:
        tile = self.tile(pes)
        total: float = POINT * self.statements * tile + PE_ON_LINE * self.reductions * pes[0]
        for matrix in self.matrices:
            each = DENSE_ENTRY if matrix.is_dense else SPARSE_ENTRY
            once = each * matrix.entries / math.prod(pes) + DENSE_COLUMN * tile * matrix.is_dense
            once += (WORD_ON_LINE * pes[0] + PLACED) * math.ceil(tile / pes[1])
            level = (WORD_ON_LINE + POINT * (1 + 4 * matrix.is_solve)) * tile + PE_ON_LINE * sum(pes)
            total += matrix.products * (once + matrix.usual_levels * level)
        return total


def rectangles(work: Work, target: Target) -> Iterator[Pes]:
    """First the best that is likely to fit, then some that need ever less memory."""
    if target.roles:
        yield target.limit
        return
    widths = {
        math.ceil(work.length / work.tile((width, 1))) for width in _counts(target.limit[0], work.length)
    }
    options = [
        pes
        for pes in product(sorted(widths), _counts(target.limit[1], work.length))
        if pes[1] <= work.tile(pes)
    ]
    limit = min(USUAL_ROOM, target.array_bytes)
    least = min(options, key=work.bytes)
    while suitable := [pes for pes in options if work.bytes(pes) <= limit]:
        best = _comfortable(work, suitable) if target.preferred else _fastest(work, suitable)
        yield best
        if best == least:
            return
        limit = work.bytes(best) * 2 // 3
    yield least


def _counts(most: int, length: int) -> list[int]:
    counts = [1]
    while counts[-1] < min(most, length):
        counts.append(min(math.ceil(1.2 * counts[-1]), most, length))
    return counts


def _fastest(work: Work, options: Sequence[Pes]) -> Pes:
    best = min(map(work.cycles, options))
    return min((pes for pes in options if work.cycles(pes) <= NEARLY * best), key=math.prod)


def _comfortable(work: Work, options: Sequence[Pes]) -> Pes:
    width = min(max(work.length // COMFORTABLE_SIDE[1], 1), MOST_COMFORTABLE)
    entries = sum(matrix.entries for matrix in work.matrices)
    height = min(math.ceil(entries / (COMFORTABLE_ENTRIES * width)), width)
    return min(options, key=lambda pes: (pes[0] < width, pes[1] < height, math.prod(pes)))
