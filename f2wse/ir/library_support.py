"""What the NumPy module of a library region holds beyond `reference_support`, whose rules apply here too.

The text from the first comment on is copied. A call is worked out in two parts: its *pattern*, which says
which elements meet and is checked, and then its arithmetic. On a wafer, wafer.py replaces the second.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from f2wse.ir.reference_support import Array, Device, attribute, f32, f64, i32

# Library calls

FEWEST_POINTS_REFUSED = 1 << 22
POINTS_PER_ELEMENT = 16  # of the largest array; more suggests that a loop's bounds are garbage
WIDE_ROUNDING = 2.0**-50  # the relative error of a few operations in double precision
INEXACT_QUOTIENT = "a quotient that is exact in the source would be rounded"


class Obstacle(Exception):
    """The data rule a call out."""


class Place(NamedTuple):
    """Elements of one array, by their positions in NumPy's order."""

    array: str
    addresses: Any


class Lookup:
    """A table whose subscripts may be arrays."""

    def __init__(self, table: Array) -> None:
        self.table = table

    def __getitem__(self, indices: Any) -> Any:
        place = self.place(*(indices if isinstance(indices, tuple) else (indices,)))
        return self.table.data.take(place.addresses)

    def place(self, *indices: Any) -> Place:
        table, addresses = self.table, np.int64(0)
        for dimension, index in enumerate(indices):
            low, extent = table.lows[dimension], table.data.shape[dimension]
            offset = np.asarray(index, np.int64) - low
            outside = (offset < 0) | (offset >= extent)
            if outside.any():
                raise Obstacle(
                    f"subscript {dimension + 1} of {table.name} is {offset[outside][0] + low}, "
                    f"outside its bounds {low}:{low + extent - 1}"
                )
            addresses = addresses * extent + offset
        return Place(table.name, addresses)


class Counter(NamedTuple):
    name: str
    ends: Any  # this and all that follow are functions of a namespace, as `Points.of` makes it
    step: int = 1
    until: Any = None


class Points:
    """Many points of a loop nest at once: each counter is an array that broadcasts to `shape`."""

    def __init__(self, counters: dict[str, Any], shape: tuple[int, ...]) -> None:
        self.counters, self.shape = counters, shape

    def scope(self, state: Any) -> Any:
        names = {name: Lookup(v) if isinstance(v, Array) else v for name, v in vars(state).items()}
        names.update((attribute(name), values) for name, values in self.counters.items())
        return SimpleNamespace(**names)

    def of(self, function: Any, state: Any) -> Any:
        return np.broadcast_to(function(self.scope(state)), self.shape)

    def place(self, function: Any, state: Any) -> Place:
        array, addresses = function(self.scope(state))
        return Place(array, np.broadcast_to(addresses, self.shape))

    def chosen(self, which: Any) -> Points:
        counters = {name: values[which] for name, values in self.counters.items()}
        return Points(counters, np.broadcast_to(0, self.shape)[which].shape)

    def crossed(self, other: Points) -> Points:
        """Every pair of a point of these and one of the others, as a matrix."""
        counters = {name: values[:, None] for name, values in self.counters.items()}
        counters.update((name, values[None, :]) for name, values in other.counters.items())
        return Points(counters, self.shape + other.shape)

    def looped(self, counter: Counter, state: Any) -> Points:
        first, last = (
            np.broadcast_to(end, self.shape).astype(np.int64) for end in counter.ends(self.scope(state))
        )
        trips = np.maximum((last - first + counter.step) // counter.step, 0)
        largest = max(value.data.size for value in vars(state).values() if isinstance(value, Array))
        if trips.sum() > max(FEWEST_POINTS_REFUSED, POINTS_PER_ELEMENT * largest):
            raise Obstacle(
                f"the loop over {counter.name} has {trips.sum():,} iterations, far more than its arrays"
            )
        parents = np.repeat(np.arange(len(trips)), trips)
        starts = (np.cumsum(trips) - trips)[parents]
        inner = self.chosen(parents)
        inner.counters[counter.name] = (
            first[parents] + (np.arange(len(parents)) - starts) * counter.step
        ).astype(i32)
        if not counter.until or not len(parents):
            return inner
        exits = np.append(0, np.cumsum(inner.of(counter.until, state)))
        return inner.chosen(exits[1:] == exits[starts])


def points_of(domain: Any, state: Any) -> Points:
    """In the order in which the loops reach them. Nothing is evaluated where no point gets to."""
    points = Points({}, (1,))
    for clause in domain:
        if isinstance(clause, Counter):
            points = points.looped(clause, state) if points.shape[0] else points
            points.counters.setdefault(clause.name, np.zeros(0, i32))
        elif points.shape[0]:
            points = points.chosen(points.of(clause, state))
    return points


def fetch(place: Place, state: Any) -> Any:
    return getattr(state, attribute(place.array)).data.take(place.addresses)


def vectors(operand: Any, points: Points, along: Points, state: Any) -> tuple[Any, Place]:
    """For each point the number of the vector that it reads, and each such vector's elements."""
    starts = points.crossed(along.chosen(slice(1))).place(operand, state).addresses[:, 0]
    _, examples, numbers = np.unique(starts, return_index=True, return_inverse=True)
    return numbers, points.chosen(examples).crossed(along).place(operand, state)


def producers(operands: Place, results: Place, state: Any) -> Any:
    """For each vector the row of `results` that it is: -1 if it shares no element with them, else -2."""
    if operands.array != results.array or not operands.addresses.size:
        return np.full(len(operands.addresses), -1)
    owner = np.full(getattr(state, attribute(results.array)).data.size, -1)
    owner[results.addresses] = np.arange(len(results.addresses))[:, None]
    owners = owner[operands.addresses]
    rows = np.where((owners >= 0).any(axis=1), -2, -1)
    if operands.addresses.shape[1] == results.addresses.shape[1] and len(results.addresses):
        same = (results.addresses[owners[:, 0]] == operands.addresses).all(axis=1)
        rows[same] = owners[same, 0]
    return rows


class Terms(NamedTuple):
    domain: Any
    row: Any
    factor: Any
    operand: Any


class Pick(NamedTuple):
    scalar: str
    domain: Any
    row: Any
    value: Any


class Call(SimpleNamespace):
    """Its attributes are those that f2wse writes, below. `shaped_by` names all that the pattern depends on.

    It computes in reals of the type `kind`, whatever those of its arrays are.

    In a pattern, entry e joins row `row[e]` and column `column[e]`. `cells` are where results go.
    """

    def pattern(self, state: Any) -> Any:
        """None if there is nothing to store."""
        raise NotImplementedError

    def compute(self, pattern: Any, state: Any) -> None:
        raise NotImplementedError

    def places(self, cells: Points, state: Any) -> list[Place]:
        places = [cells.place(target, state) for target in self.targets]
        for array, addresses in places:
            if np.bincount(addresses.ravel()).max() > 1:
                raise Obstacle(f"an element of {array} is stored more than once")
        return places

    def supplies(self, pattern: Any, state: Any) -> tuple[list[Any], list[Any]]:
        """What the results need besides the total: for each cell, and for all alike."""
        cells = pattern.cells
        picked = {}
        for pick, points, rows in pattern.picks:
            values = points.of(pick.value, state) if len(rows) else np.zeros(0, f32)
            if pick.scalar not in picked:
                picked[pick.scalar] = np.zeros((cells.shape[0], 1), values.dtype)
            picked[pick.scalar][rows, 0] = values
        cells = Points({**cells.counters, **picked}, cells.shape)
        each = [cells.of(function, state) for function in self.each]
        return each, [self.kind(function(cells.scope(state))) for function in self.alike]

    def finished(self, total: Any, each: list[Any], alike: list[Any]) -> list[Any]:
        names = {f"each_{number}": values for number, values in enumerate(each)}
        names.update((f"all_{number}", value) for number, value in enumerate(alike))
        scope = SimpleNamespace(total=total, **names)
        return [np.broadcast_to(function(scope), total.shape) for function in self.finish]

    def store(self, pattern: Any, results: list[Any], state: Any) -> None:
        for number, place in enumerate(pattern.targets):
            getattr(state, attribute(place.array)).data.put(place.addresses, results[number])


class Product(Call):
    def pattern(self, state: Any) -> Any:
        rows, batch = (points_of([counter] if counter else [], state) for counter in (self.rows, self.batch))
        if not batch.shape[0]:
            return None
        parts = [(terms, points_of(terms.domain, state)) for terms in self.terms]
        parts = [(terms, points) for terms, points in parts if points.shape[0]]
        none = np.zeros(0, np.int64)
        row = np.concatenate([none, *(self.numbers(points.of(t.row, state), rows) for t, points in parts)])
        if not rows.shape[0]:
            return None
        array, column, addresses = "", none, np.zeros((0, batch.shape[0]), np.int64)
        for terms, points in parts:
            numbers, (array, more) = vectors(terms.operand, points, batch, state)
            column, addresses = np.append(column, len(addresses) + numbers), np.vstack([addresses, more])
        if len(parts) > 1:
            addresses, numbers = np.unique(addresses, axis=0, return_inverse=True)
            column = numbers.ravel()[column]
        cells = rows.crossed(batch)
        pattern = SimpleNamespace(
            cells=cells, targets=self.places(cells, state), parts=parts, row=row, column=column
        )
        pattern.operands, pattern.picks = Place(array, addresses), self.picked(rows, state)
        pattern.producer, pattern.level = np.full(len(addresses), -1), np.zeros(rows.shape, np.int64)
        if self.solve:
            self.order(pattern, rows.counters[self.rows.name], state)
        return pattern

    def numbers(self, values: Any, rows: Points) -> Any:
        """Of the rows at which the counter has these values, from 0."""
        labels = rows.counters[self.rows.name]
        distances = values.astype(np.int64) - (labels[0] if len(labels) else 0)
        numbers, rest = np.divmod(distances, self.rows.step)
        outside = (numbers < 0) | (numbers >= len(labels)) | (rest != 0)
        if outside.any():
            span = f"{labels.min()} to {labels.max()}" if len(labels) else "none"
            raise Obstacle(f"an entry is in row {values[outside][0]}, and the rows are {span}")
        return numbers

    def picked(self, rows: Points, state: Any) -> list[Any]:
        picks = []
        served = {pick.scalar: np.zeros(rows.shape, bool) for pick in self.picks}
        for pick in self.picks:
            points = points_of(pick.domain, state)
            if points.shape[0]:
                numbers, last = np.unique(
                    self.numbers(points.of(pick.row, state), rows)[::-1], return_index=True
                )
                picks.append((pick, points.chosen(points.shape[0] - 1 - last), numbers))
                served[pick.scalar][numbers] = True
        for name, mask in served.items():
            if not mask.all():
                raise Obstacle(f"row {rows.counters[self.rows.name][~mask][0]} does not set {name}")
        return picks

    def order(self, pattern: Any, labels: Any, state: Any) -> None:
        """A row's level is one more than the highest of the rows that it needs."""
        pattern.producer = producers(pattern.operands, pattern.targets[0], state)
        if (pattern.producer == -2).any():
            raise Obstacle("one right-hand side of the solve reads the result of another")
        needed = pattern.producer[pattern.column]
        early = needed >= pattern.row
        if early.any():
            row, other = labels[pattern.row[early][0]], labels[needed[early][0]]
            raise Obstacle(
                f"the matrix is not triangular: row {row} needs row {other}, which is not yet solved"
            )
        links = np.stack([pattern.row, needed], axis=1)[needed >= 0]
        level = [0] * len(labels)
        for row, other in links[np.argsort(links[:, 0], kind="stable")].tolist():
            if level[row] <= level[other]:
                level[row] = level[other] + 1
        pattern.level = np.array(level)

    def factors(self, pattern: Any, state: Any) -> Any:
        own = (points.of(terms.factor, state) for terms, points in pattern.parts)
        return np.concatenate([np.zeros(0, self.kind), *own])

    def wide_factors(self, pattern: Any, state: Any) -> Any:
        wide = f64 if self.kind is f32 else np.longdouble
        return self.factors(pattern, SimpleNamespace(**{k: widened(v, wide) for k, v in vars(state).items()}))

    def scaled_factors(self, pattern: Any, state: Any) -> tuple[Any, Any]:
        """Each entry's factor, and for each column the number by which to divide the operand.

        Where a rounded factor would spoil an exact sum of quotients, the operand is scaled to one.
        """
        factors, scales = self.factors_in_range(pattern, state)
        if self.solve or not len(columns := self.spoiled_columns(pattern, state)):
            return factors, scales
        operands = fetch(pattern.operands, state).astype(np.float64)
        if operands.shape[1] > 1:
            raise Obstacle(INEXACT_QUOTIENT)
        scales[columns] = operands[columns]
        terms = self.wide_factors(pattern, state) * operands[pattern.column, 0]
        terms = np.where(is_short(terms), terms.astype(f32), terms).astype(self.kind)
        return np.where(np.isin(pattern.column, columns), terms, factors), scales

    def spoiled_columns(self, pattern: Any, state: Any) -> Any:
        """Those whose factor is rounded in a row where every term is exact: `41 * (1 / 41)` is not 1."""
        if not self.divides or not len(pattern.row):
            return np.zeros(0, np.int64)
        factors, wide = self.factors(pattern, state)[:, None], self.wide_factors(pattern, state)[:, None]
        operands = fetch(pattern.operands, state)[pattern.column]
        terms = wide * operands
        inexact = np.zeros(pattern.cells.shape, bool)
        np.logical_or.at(inexact, pattern.row, ~is_short(terms))
        # Beside other terms a product is fused, and so it is not enough that it would round to the quotient.
        is_alone = (np.bincount(pattern.row)[pattern.row, None] == 1) & (self.kind is f32)
        is_right = (factors == wide) | (terms == 0) | (is_alone & (factors * operands == terms.astype(f32)))
        return np.unique(pattern.column[(~inexact[pattern.row] & ~is_right).any(axis=1)])

    def factors_in_range(self, pattern: Any, state: Any) -> tuple[Any, Any]:
        """As `scaled_factors`, with scales that are powers of two.

        `(c * x) * a` has the factor `c * a`, which may leave the range of a real where the source does
        not. Such a column's factors are worked out in double precision and scaled to about one.
        """
        factors, scales = self.factors(pattern, state), np.ones((len(pattern.producer), 1))
        tiny = np.finfo(self.kind).tiny
        doubtful = ~np.isfinite(factors) | (abs(factors) < tiny)
        if not doubtful.any():
            return factors, scales
        wide = self.wide_factors(pattern, state)
        was_zero = (factors == 0) & (abs(wide) >= tiny)  # by cancelling
        lost = doubtful & np.isfinite(wide) & (wide != factors) & ~was_zero
        wide = np.where(lost, wide, factors)
        largest = np.zeros(len(scales), wide.dtype)
        np.maximum.at(largest, pattern.column, np.where(np.isfinite(wide), abs(wide), 0))
        columns = np.unique(pattern.column[lost])
        if len(columns) and (self.solve or self.kind is f64):
            raise Obstacle("a product of the matrix's entries and their factors is out of range")
        scales[columns, 0] = np.ldexp(2.0, -np.frexp(largest[columns])[1])
        return (wide * scales[pattern.column, 0]).astype(self.kind), scales

    def store(self, pattern: Any, results: list[Any], state: Any) -> None:
        super().store(pattern, results, state)
        if self.solve and len(self.spoiled_columns(pattern, state)):  # only now are its operands known
            raise Obstacle(INEXACT_QUOTIENT)

    def compute(self, pattern: Any, state: Any) -> None:
        (factors, scales), (each, alike) = self.scaled_factors(pattern, state), self.supplies(pattern, state)
        operands = np.zeros((0, pattern.cells.shape[1]), self.kind)
        if len(factors):
            operands = (fetch(pattern.operands, state) / scales).astype(self.kind)
        totals = np.zeros(pattern.cells.shape, self.kind)
        results = [np.zeros_like(totals) for _ in self.finish]
        consumer = np.full(len(totals), -1)
        consumer[pattern.producer[pattern.producer >= 0]] = np.flatnonzero(pattern.producer >= 0)
        count = pattern.level.max() + 1
        entries_by_level = groups(pattern.level[pattern.row], count)
        for level, rows in enumerate(groups(pattern.level, count)):
            entries = entries_by_level[level]
            for vector in range(totals.shape[1]):
                terms = factors[entries] * operands[pattern.column[entries], vector]
                np.add.at(totals[:, vector], pattern.row[entries], terms)
            for number, values in enumerate(self.finished(totals[rows], [e[rows] for e in each], alike)):
                results[number][rows] = values
            wanted = rows[consumer[rows] >= 0]
            operands[consumer[wanted]] = results[0][wanted]
        self.store(pattern, results, state)


def widened(value: Any, wide: Any) -> Any:
    """A real scalar or array in this type."""
    if isinstance(value, Array):
        return Array(value.name, widened(value.data, wide), value.lows)
    return (
        value.astype(wide)
        if isinstance(value, (np.generic, np.ndarray)) and value.dtype.kind == "f"
        else value
    )


def is_short(values: Any) -> Any:
    """Whether, but for rounding, an f32 would hold them. Only such quotients are exact in pairs too."""
    return abs(values - values.astype(f32)) <= WIDE_ROUNDING * abs(values)


def groups(keys: Any, count: int) -> list[Any]:
    """For each key from 0, the positions that hold it."""
    return np.split(np.argsort(keys, kind="stable"), np.cumsum(np.bincount(keys, minlength=count))[:-1])


class Sample(Call):
    def pattern(self, state: Any) -> Any:
        points, inner = points_of(self.domain, state), points_of([self.inner], state)
        if not points.shape[0]:
            return None
        cells = points.crossed(Points({}, (1,)))
        pattern = SimpleNamespace(
            cells=cells, targets=self.places(cells, state), picks=[], depth=inner.shape[0]
        )
        if pattern.depth:
            pattern.row, pattern.left = vectors(self.left, points, inner, state)
            pattern.column, pattern.right = vectors(self.right, points, inner, state)
        return pattern

    def sides(self, pattern: Any, state: Any) -> tuple[Any, Any]:
        """A common factor is applied to the total, and so cannot keep the products in range."""
        left, right = (fetch(side, state).astype(self.kind) for side in (pattern.left, pattern.right))
        rows, columns = (np.log2(abs(side).max(axis=1)) for side in (left, right))
        powers, limits = rows[pattern.row] + columns[pattern.column], np.finfo(self.kind)
        powers = powers[np.isfinite(powers)]
        if ((powers < limits.minexp) | (powers + np.log2(pattern.depth) >= limits.maxexp)).any():
            raise Obstacle("a dot product may leave the range of a real before it is scaled")
        return left, right

    def compute(self, pattern: Any, state: Any) -> None:
        totals = np.zeros(pattern.cells.shape, self.kind)
        if pattern.depth:
            left, right = self.sides(pattern, state)
            for k in range(pattern.depth):
                totals[:, 0] += left[pattern.row, k] * right[pattern.column, k]
        self.store(pattern, self.finished(totals, *self.supplies(pattern, state)), state)


class Library(Device):
    """The device of a library region."""

    calls: tuple[Any, ...] = ()

    def __init__(self, keeps_fields: bool = False) -> None:
        super().__init__(keeps_fields)
        self.patterns: dict[int, tuple[list[Any], Any]] = {}  # each with the inputs that it was made from

    def perform(self) -> None:
        for number, call in enumerate(self.calls):
            pattern = self.pattern(number)
            if pattern:
                with self.working_on(number):
                    call.compute(pattern, self.state)

    @contextmanager
    def working_on(self, number: int) -> Iterator[None]:
        self.where = self.calls[number].where
        try:
            yield
        except Obstacle as obstacle:
            raise self.fault(str(obstacle)) from None

    def pattern(self, number: int) -> Any:
        """The same object as last time, unless what it depends on has changed."""
        call, names = self.calls[number], vars(self.state)
        arrays = [value for value in names.values() if isinstance(value, Array)]
        inputs = [np.array([*array.lows, *array.data.shape]) for array in arrays]
        inputs += [np.array(self.get(name)) for name in call.shaped_by]
        known = self.patterns.get(number)
        if not known or not all(map(np.array_equal, inputs, known[0])):
            with self.working_on(number):
                known = self.patterns[number] = inputs, call.pattern(self.state)
        return known[1]
