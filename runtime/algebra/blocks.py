"""Cuts the matrices of a region with fields into a block for each PE, in the form that matrices.csl reads.

This file runs under `cs_python`, so it uses only the standard library and NumPy.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from f2wse.runtime.algebra.packing import as_words, queued, require
else:
    from packing import as_words, queued, require

LEVEL_WORDS = 6  # as in matrices.csl
BANK_PERIOD = 4


def rounded_up(words: Any) -> Any:
    return -(-words // BANK_PERIOD) * BANK_PERIOD


class Pool:
    """An array of the same length on every PE, which each fills from its start."""

    def __init__(self, pes: int, room: int, kind: Any, what: str) -> None:
        self.room, self.kind, self.what = room, kind, what
        self.used = np.zeros(pes, np.int64)
        self.parts: list[tuple[Any, Any, Any]] = []

    def take(self, counts: Any) -> Any:
        """Where so many more words start, on each PE."""
        first, self.used = self.used, self.used + counts
        return first

    def put(self, pe: Any, place: Any, values: Any) -> None:
        self.parts.append((pe, place, values))

    def words(self) -> Any:
        """A row for each PE."""
        require(self.what, self.used.max(), self.room)
        words = np.zeros((len(self.used), self.used.max()), self.kind)
        for pe, place, values in self.parts:
            words[pe, place] = values
        return words


class Blocks:
    """`matrices` has each `Listed` with its form. That and the vectors' `axis` are from region.json."""

    def __init__(self, matrices: list[Any], axis: Any, pes: tuple[int, int], room: dict[str, int]) -> None:
        self.low, self.tile, (self.width, self.height) = axis["low"], axis["tile"], pes
        self.pes = np.arange(self.width * self.height)
        self.reals = Pool(len(self.pes), room["reals"], np.float32, "reals")
        self.indices = Pool(len(self.pes), room["indices"], np.int16, "indices")
        self.indices.take(len(matrices))
        widest = max(1 + form["in_pairs"] for _, form in matrices)
        self.reals.take(widest * self.width * -(-self.tile // self.height))
        for number, (listed, form) in enumerate(matrices):
            first = self.indices.take(1 + LEVEL_WORDS * len(listed.levels))
            self.indices.put(self.pes, number, first)
            self.indices.put(self.pes, first, len(listed.levels))
            for level, chosen in enumerate(listed.levels):
                row = listed.row[chosen] + listed.rows[0] - self.low
                column = listed.column[chosen] + listed.columns[0] - self.low
                value = as_words(listed.value[chosen, None], form["in_pairs"])
                for n, words in enumerate(self.level(row, column, value, form["is_dense"], level)):
                    self.indices.put(self.pes, first + 1 + LEVEL_WORDS * level + n, words)

    def level(self, row: Any, column: Any, value: Any, is_dense: bool, level: int) -> list[Any]:
        """Gives the level's words. Rows and columns count from the first cell of the grid.

        `value` has a row of words for each entry.
        """
        size = value.shape[1]
        rows, own, weights = np.unique(row, return_inverse=True, return_counts=True)
        x, line = rows // self.tile, self.dealt(rows, weights, level)
        sums, placed = queued(line, self.height, x), queued(line * self.width + x, len(self.pes))
        before = placed.counts.reshape(self.height, self.width)
        pe, cell = line[own] * self.width + column // self.tile, column % self.tile
        slot, words = size * sums.place[own], size * np.repeat(sums.counts, self.width)
        cells = self.indices.take(placed.counts)
        self.indices.put(placed.line, cells[placed.line] + placed.place, rows % self.tile)
        values, entries = (
            self.dense(pe, slot, cell, value, words) if is_dense else self.sparse(pe, slot, cell, value)
        )
        return [
            values,
            cells,
            entries,
            words,
            size * (np.cumsum(before, axis=1) - before).ravel(),
            placed.counts,
        ]

    def dealt(self, rows: Any, weights: Any, level: int) -> Any:
        """The rows of each tile go round the rows of PEs, heaviest first, so a band fills them all."""
        x = rows // self.tile
        chance = np.random.default_rng(len(rows)).random(len(rows))
        turns, line = np.divmod(queued(x, self.width, chance, -weights).place, self.height)
        return (np.where(turns % 2, self.height - 1 - line, line) + x + level) % self.height

    def put_values(self, pe: Any, place: Any, value: Any) -> None:
        self.reals.put(pe[:, None], place[:, None] + np.arange(value.shape[1]), value)

    def sparse(self, pe: Any, slot: Any, cell: Any, value: Any) -> tuple[Any, Any]:
        entries = queued(pe, len(self.pes))
        values, first = (
            self.reals.take(value.shape[1] * entries.counts),
            self.indices.take(2 * entries.counts),
        )
        self.put_values(pe, values[pe] + value.shape[1] * entries.place, value)
        self.indices.put(pe, first[pe] + entries.place, slot)
        self.indices.put(pe, (first + entries.counts)[pe] + entries.place, cell)
        return values, entries.counts

    def dense(self, pe: Any, slot: Any, cell: Any, value: Any, words: Any) -> tuple[Any, Any]:
        first, last = np.full(len(self.pes), self.tile), np.full(len(self.pes), -1)
        np.minimum.at(first, pe, cell)
        np.maximum.at(last, pe, cell)
        columns, pitch = np.maximum(last - first + 1, 0), rounded_up(words)
        self.reals.take((1 - self.reals.used) % BANK_PERIOD)
        values = self.reals.take(columns * pitch)
        self.put_values(pe, values[pe] + (cell - first[pe]) * pitch[pe] + slot, value)
        self.indices.put(self.pes, self.indices.take(1), first)
        return values, columns
