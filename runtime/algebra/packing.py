"""Deals a matrix's rows and columns to the PEs, and packs each PE's block and its list of steps.

This file runs under `cs_python`, so it uses only the standard library and NumPy.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

# As in products.csl and dense.csl.
FROM_HOST, FROM_WEST, HANDS_ON = 1, 2, 4
STEP_WORDS = 5
FIRST = 1  # word of x and of a dense block
PAIR_RANGE = 2.0**-80, 2.0**127  # in which a pair of f32 has all its digits
BEYOND_PAIRS = "a real(8) value leaves the range in which the device keeps its digits"


class Misfit(Exception):
    """A PE would get more than the compiled program has room for."""


def is_beyond_pairs(values: Any) -> Any:
    sizes = np.abs(values)
    return np.isfinite(sizes) & (sizes > 0) & ((sizes < PAIR_RANGE[0]) | (sizes >= PAIR_RANGE[1]))


def as_words(values: Any, in_pairs: bool) -> Any:
    """Along the last axis, each low word follows its high one.

    What is beyond the range becomes a lost pair, as in pair.csl, so that it shows in all that is made of it.
    """
    high = np.asarray(values).astype(np.float32)
    if not in_pairs:
        return high
    is_finite = np.isfinite(values)
    low = np.where(is_finite, values - high, 0).astype(np.float32)
    nearest = np.where(low == 0, high, high + low)  # a low word that was rounded up to a tie may change it
    words = np.stack([nearest, np.where(is_finite, (high - nearest) + low, 0)], axis=-1)
    words[is_beyond_pairs(values)] = np.nan
    return words.reshape(*high.shape[:-1], 2 * high.shape[-1])


def as_reals(words: Any, in_pairs: bool) -> Any:
    """Undoes `as_words`. A lost pair gives NaN."""
    if not in_pairs:
        return words
    high, low = words[..., 0::2].astype(np.float64), words[..., 1::2]
    return np.where(low == 0, high, np.where(np.isfinite(low), high + low, np.nan))


class Shares(NamedTuple):
    """Item n is number `place[n]` on line `line[n]`, a row or a column of PEs."""

    line: Any
    place: Any
    counts: Any  # for each line

    def spread(self, values: Any) -> Any:
        """One row of words for each line, from one row of `values` for each item."""
        words = np.zeros((len(self.counts), self.counts.max(), values.shape[1]), np.float32)
        words[self.line, self.place] = values
        return words.reshape(len(self.counts), words[0].size)

    def collected(self, words: Any, width: int) -> Any:
        return words.reshape(len(self.counts), -1, width)[self.line, self.place]


def deal(weights: Any, lines: int, levels: Any = None) -> Shares:
    """Balances the weights, and gives all lines the same number of items to within one.

    In each round every line gets an item, the heaviest going to the lightest line. Chance breaks the ties:
    in index order, a banded matrix would fill only a few diagonals of PEs. Lower levels come first.
    """
    count = len(weights)
    chance = np.random.default_rng([count, lines, int(levels is None)])
    order = np.lexsort((chance.random(count), -weights, np.zeros(count) if levels is None else levels))
    line, place, loads = np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(lines)
    for turn, start in enumerate(range(0, count, lines)):
        items = order[start : start + lines]
        items = items[np.argsort(-weights[items], kind="stable")]
        takers = np.argsort(loads + chance.random(lines))[: len(items)]
        line[items], place[items] = takers, turn
        loads[takers] += weights[items]
    return Shares(line, place, np.bincount(line, minlength=lines))


def require(what: str, needed: int, room: int) -> None:
    if needed > room:
        raise Misfit(f"the matrix does not fit: a PE would get {needed:,} {what}, and has room for {room:,}")


def queued(pe: Any, pes: int, *keys: Any) -> Shares:
    """Puts each PE's items in the order of `keys`, of which the last counts most."""
    order = np.lexsort((*keys, pe))
    counts = np.bincount(pe, minlength=pes)
    place = np.empty(len(pe), np.int64)
    place[order] = np.arange(len(pe)) - np.repeat(np.cumsum(counts) - counts, counts)
    return Shares(pe, place, counts)


def indices(slots: Shares, offsets: Any) -> Any:
    words = np.zeros((len(slots.counts), slots.counts.max()), np.int16)
    words[slots.line, slots.place] = offsets
    return words


class ProductLayout:
    """`stage` has the capacities, from region.json. `given` places the columns, if they are on the wafer."""

    def __init__(
        self, pattern: Any, stage: Any, pes: tuple[int, int], in_pairs: bool, given: Shares | None = None
    ) -> None:
        self.pes, self.in_pairs = pes, in_pairs
        self.vectors, self.width = stage["width"], stage["width"] * (1 + in_pairs)  # the second in words
        self.pattern, self.given = pattern, given
        columns = len(pattern.producer)
        # Repeated entries share a slot.
        pairs, self.entry = np.unique(pattern.row * columns + pattern.column, return_inverse=True)
        row, column = np.divmod(pairs, max(columns, 1))
        self.rows = deal(np.bincount(row, minlength=len(pattern.level)), pes[1], pattern.level)
        self.fed = np.flatnonzero(pattern.producer < 0)  # the columns that no earlier level gives
        self.first_x = given or deal(np.bincount(column, minlength=columns)[self.fed], pes[0])
        x, x_place = self._column_places()
        x, y, level = x[column], self.rows.line[row], pattern.level[row]
        require("rows", self.rows.counts.max(), stage["rows"])
        solved = self.rows.counts if pattern.level.any() else 0
        require("columns", (self.first_x.counts + solved).max(), stage["columns"])
        self.arrays = {}
        if stage["kind"] == "dense":
            place = FIRST + x_place[column] * stage["pitch"] + self.rows.place[row]
            words = FIRST + self.first_x.counts.max() * stage["pitch"]
            self.slots = Shares(y * pes[0] + x, place, np.full(pes[0] * pes[1], words))
            entries = [np.where(count, self.first_x.counts, 0)[None] for count in self.rows.counts]
        else:
            self.slots = queued(y * pes[0] + x, pes[0] * pes[1], self.rows.place[row])
            require("entries", self.slots.counts.max(), stage["entries"])
            self.arrays["rows"] = indices(self.slots, self.rows.place[row] * self.width)
            self.arrays["columns"] = indices(self.slots, FIRST + x_place[column] * self.width)
            entries = [self._by_level(level[y == line], x[y == line], pes[0]) for line in range(pes[1])]
        self._steps = self._listed(entries)
        require("levels", self._steps[:, 0].max(), stage["steps"])

    def _column_places(self) -> tuple[Any, Any]:
        """A solved column lies on the column of PEs whose number is that of its row's, after the fed ones."""
        producer = self.pattern.producer
        line, place = self.rows.line[producer], self.rows.place[producer]
        solved = producer >= 0
        place[solved] += self.first_x.counts[line[solved]]
        line[self.fed], place[self.fed] = self.first_x.line, self.first_x.place
        return line, place

    def _by_level(self, level: Any, line: Any, lines: int) -> Any:
        """How many items there are, by level and line."""
        levels = self.pattern.level.max() + 1
        return np.bincount(level * lines + line, minlength=levels * lines).reshape(levels, lines)

    def _listed(self, entries: list[Any]) -> Any:
        width, height = self.pes
        rows = self._by_level(self.pattern.level, self.rows.line, height)
        first_row = np.cumsum(rows, axis=0) - rows
        arriving = np.vstack([self.first_x.counts, *rows[:-1]])
        flags = np.full(len(rows), HANDS_ON)
        flags[-1] = 0
        flags[0] |= 0 if self.given else FROM_HOST
        lists = []
        for y in range(height):
            from_west = np.cumsum(entries[y], axis=1) > entries[y]
            for x in range(width):
                adds = (entries[y][:, x] > 0) | from_west[:, x] | (x == width - 1)
                sums = rows[:, y] * adds
                fields = [arriving[:, x] * self.width, entries[y][:, x], first_row[:, y] * self.width]
                steps = np.stack([*fields, sums * self.width, flags | FROM_WEST * from_west[:, x]], axis=1)
                lists.append(steps[(arriving[:, x] > 0) | (sums > 0)])
        words = np.zeros((len(lists), 1 + STEP_WORDS * max(map(len, lists))), np.int16)
        for pe, steps in enumerate(lists):
            words[pe, : 1 + steps.size] = [len(steps), *steps.ravel()]
        return words

    def steps(self, hands_on: bool) -> Any:
        """A product has one step at most, so its flags are the last word."""
        words = self._steps.copy()
        words[:, -1] |= HANDS_ON * hands_on
        return words

    def values(self, factors: Any) -> Any:
        merged = np.bincount(self.entry, factors, len(self.slots.line))
        return self.slots.spread(as_words(merged[:, None], self.in_pairs))


class SampleLayout:
    def __init__(self, pattern: Any, stage: Any, pes: tuple[int, int], in_pairs: bool) -> None:
        self.pattern, depth = pattern, stage["width"] * (1 + in_pairs)
        self.rows = deal(np.bincount(pattern.row), pes[1], np.zeros(pattern.row.max() + 1))
        self.columns = deal(np.bincount(pattern.column), pes[0])
        pe = self.rows.line[pattern.row] * pes[0] + self.columns.line[pattern.column]
        self.slots = queued(pe, pes[0] * pes[1])
        require("rows", self.rows.counts.max(), stage["rows"])
        require("columns", self.columns.counts.max(), stage["columns"])
        require("entries", self.slots.counts.max(), stage["entries"])
        words = np.repeat(self.rows.counts * depth, pes[0]), np.tile(self.columns.counts * depth, pes[1])
        self.arrays = {
            "counts": np.stack([self.slots.counts, *words], axis=1).astype(np.int16),
            "rows": indices(self.slots, self.rows.place[pattern.row] * depth),
            "columns": indices(self.slots, self.columns.place[pattern.column] * depth),
        }
