"""What the NumPy module of a region with matrices holds beyond `library_support`, whose rules apply here too.

The text from the first comment on is copied. On a wafer, wafer.py packs the `Listed` entries for the PEs.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from f2wse.ir.library_support import Obstacle, groups, points_of
from f2wse.ir.reference_support import Device, i32

# Matrices among fields


class Entries(NamedTuple):
    domain: Any
    row: Any
    column: Any
    value: Any
    checks: Any  # pairs of a condition and what is wrong if it fails


class Listed(NamedTuple):
    """The entries in the source's order. Rows and columns count from the start of their ranges."""

    rows: tuple[int, int]
    columns: tuple[int, int]
    row: Any
    column: Any
    value: Any
    levels: list[Any]  # the entries of each

    @property
    def height(self) -> int:
        return max(self.rows[1] - self.rows[0] + 1, 0)


class Matrix(NamedTuple):
    where: str
    rows: Any
    columns: Any  # None for the values of a prepared field
    order: int
    entries: list[Entries]

    def listed(self, state: Any) -> Listed:
        rows, columns = (
            (int(ends(state)[0]), int(ends(state)[1])) for ends in (self.rows, self.columns or self.rows)
        )
        parts = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int8))]
        for entries in self.entries:
            points = points_of(entries.domain, state)
            if not points.shape[0]:
                continue
            row = within(points.of(entries.row, state), rows, "row")
            column = within(points.of(entries.column, state), columns, "column") if self.columns else row
            for condition, reason in entries.checks:
                holds = points.of(condition, state)
                if not holds.all():
                    raise Obstacle(f"{reason}, in row {row[~holds][0] + rows[0]}")
            parts.append((row, column, points.of(entries.value, state)))
        row, column, value = (np.concatenate([part[n] for part in parts]) for n in range(3))
        level = levels_of(self.order * (row + rows[0]), self.order * (column + columns[0]))
        return Listed(rows, columns, row, column, value, groups(level, level.max(initial=0) + 1))


def within(indices: Any, span: tuple[int, int], what: str) -> Any:
    outside = (indices < span[0]) | (indices > span[1])
    if outside.any():
        raise Obstacle(
            f"an entry is in {what} {indices[outside][0]}, and the {what}s are {span[0]} to {span[1]}"
        )
    return indices.astype(np.int64) - span[0]


def levels_of(row: Any, column: Any) -> Any:
    """For each entry 0, or if its column comes before its row, one more than the levels of all such."""
    waits = column < row
    by_row: dict[int, int] = {}
    for own, other in np.stack([row, column], axis=1)[waits][np.argsort(row[waits])].tolist():
        by_row[own] = max(by_row.get(own, 0), by_row.get(other, 0) + 1)
    level = np.zeros(len(row), np.int64)
    level[waits] = [by_row[own] for own in row[waits].tolist()]
    return level


def prepared_values(listed: Listed) -> Any:
    """The last entry of each row."""
    rows, last = np.unique(listed.row[::-1], return_index=True)
    if len(rows) < listed.height:
        missing = np.setdiff1d(np.arange(listed.height), rows)[0]
        raise Obstacle(f"row {missing + listed.rows[0]} lacks an entry that the loop looks for")
    return listed.value[::-1][last]


class Matrices(Device):
    """The device of a region that has fields and matrices."""

    matrices: Mapping[str, Matrix]

    def run(self) -> int:
        if self.paused is None:
            self.lists: dict[str, Listed] = {}
        return super().run()

    @contextmanager
    def listing(self, name: str) -> Iterator[Listed]:
        self.where = self.matrices[name].where
        try:
            if name not in self.lists:
                self.lists[name] = self.matrices[name].listed(self.state)
            yield self.lists[name]
        except Obstacle as obstacle:
            raise self.fault(str(obstacle)) from None

    def multiply(self, name: str, total: Any, operand: Any, level: int = 0) -> Any:
        """Gives the next level."""
        with self.listing(name) as listed:
            chosen = listed.levels[level]
            sums = np.full(listed.height, -0.0, total.data.dtype)
            if len(chosen):
                factors = listed.value[chosen].astype(sums.dtype)
                terms = factors * operand.part([listed.columns])[listed.column[chosen]]
                np.add.at(sums, listed.row[chosen], terms)
            if listed.height:
                total.part([listed.rows])[...] = sums
            return i32((level + 1) % len(listed.levels))

    def prepare(self, name: str, field: Any) -> None:
        with self.listing(name) as listed:
            if listed.height:
                field.part([listed.rows])[...] = prepared_values(listed)
