"""Makes up sizes that suit a region, for the translation that precedes any run.

The front end guesses each size on its own, so a loop may overrun an array that it never would in a run.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from f2wse.ir import nodes as ir
from f2wse.ir.operators import const, op
from f2wse.ir.walk import blocks, expressions, names_in, rewrite, subexpressions
from f2wse.passes.cells import declarations, here, touched

MOST_MOVES = 200
SMALL = 4

Sizes = Mapping[str, int]


@dataclass(frozen=True, slots=True)
class _Margin:
    """A sum that must not be negative."""

    terms: frozenset[tuple[ir.Expr, int]]
    constant: int

    @property
    def names(self) -> list[str]:
        return sorted({name for term, _ in self.terms for name in names_in(term)})

    def shortfall(self, sizes: Sizes) -> int:
        total = self.constant
        for term, factor in self.terms:
            value = _with_values(term, sizes)
            if not isinstance(value, ir.Const):  # it overflows, or divides by zero
                return 1
            total += factor * int(value.value)
        return max(-total, 0)


class Constraints:
    """What the region's subscripts ask of its nominal sizes."""

    def __init__(self, region: ir.Region) -> None:
        self.region = region
        self.known = {size.name: size.value for size in region.sizes if size.known or size.is_switch}
        self.guessed = {size.name: size.value for size in region.sizes if size.name not in self.known}
        self.arrays = {**declarations(region), **{table.name: table for table in region.tables}}
        self.needed: dict[_Margin, None] = {}  # for subscripts to stay in bounds
        self.wanted: dict[_Margin, None] = {}  # for loops not to be empty
        self.always_overruns = False  # whatever the nominal sizes are
        self._block(region.body, {}, is_certain=True)

    def solved(self, small: bool) -> ir.Region | None:
        """The region with nominal sizes close to the guessed ones, or with `small`, to the least useful."""
        start = {name: min(value, SMALL) if small else value for name, value in self.guessed.items()}
        found = _search(start, [*self.needed, *self.wanted]) or _search(start, list(self.needed))
        if found is None:
            return None
        sizes = (replace(size, value=found.get(size.name, size.value)) for size in self.region.sizes)
        return replace(self.region, sizes=tuple(sizes))

    def _block(self, block: ir.Block, counters: Mapping[str, ir.Range], is_certain: bool) -> None:
        """`is_certain` says that no nominal size decides whether the block runs."""
        for statement in block:
            if isinstance(statement, ir.Apply | ir.Reduce):
                lengths = [self._margin(extent.low, extent.high) for extent in statement.box if extent]
                if any(length and not length.terms and length.constant < 0 for length in lengths):
                    continue
                self.wanted.update((length, None) for length in lengths if length and length.terms)
            for reached, bounds in self._subscripts(statement):
                lows = {name: passes.low for name, passes in counters.items()}
                highs = {name: passes.high for name, passes in counters.items()}
                for ends in (lows, highs):
                    self._need(self._margin(bounds.low, _with_names(reached.low, ends)), is_certain)
                    self._need(self._margin(_with_names(reached.high, ends), bounds.high), is_certain)
            inner, arms, is_sure = counters, blocks(statement), is_certain
            if isinstance(statement, ir.Loop):
                inner = {**counters, statement.counter: ir.Range(statement.first, statement.last)}
            elif isinstance(statement, ir.If):
                is_sure &= names_in(statement.condition).isdisjoint(self.guessed)
                if isinstance(test := _with_values(statement.condition, self.known), ir.Const):
                    arms = (statement.then if test.value else statement.otherwise,)
            for body in arms:
                self._block(body, inner, is_sure)

    def _need(self, margin: _Margin | None, is_certain: bool) -> None:
        if margin and margin.terms:
            self.needed[margin] = None
        elif margin and margin.constant < 0 and is_certain:
            self.always_overruns = True

    def _subscripts(self, statement: ir.Statement) -> Iterator[tuple[ir.Range, ir.Range]]:
        """What each subscript runs over, and the bounds that it has."""
        roots = expressions(statement)
        if isinstance(statement, ir.Assign):
            roots.append(statement.target)
        elif isinstance(statement, ir.Apply) and isinstance(field := self.arrays[statement.field], ir.Field):
            roots.append(here(statement.field, field.axes, field))
        for node in (node for root in roots for node in subexpressions(root)):
            if isinstance(node, ir.Element) and isinstance(table := self.arrays[node.table], ir.Table):
                yield from zip((ir.Range(index, index) for index in node.indices), table.bounds, strict=True)
            elif isinstance(node, ir.Read) and isinstance(field := self.arrays[node.field], ir.Field):
                assert isinstance(statement, ir.Apply | ir.Reduce)
                for axis, subscript, bounds in zip(field.axes, node.subscripts, field.bounds, strict=True):
                    if isinstance(subscript, ir.At):
                        yield ir.Range(subscript.position, subscript.position), bounds
                    elif isinstance(subscript, ir.Scaled):
                        yield touched(subscript, statement.box[axis]), bounds
                    elif extent := statement.box[axis]:
                        low, high = (op("add", end, subscript.offset) for end in (extent.low, extent.high))
                        yield ir.Range(low, high), bounds

    def _margin(self, low: ir.Expr, high: ir.Expr) -> _Margin | None:
        """From `low` up to `high`, if the sizes decide that."""
        terms: Counter[ir.Expr] = Counter()
        constant = 0
        pending = [(_with_values(high, self.known), 1), (_with_values(low, self.known), -1)]
        while pending:
            match pending.pop():
                case ir.Const(value), factor:
                    constant += factor * int(value)
                case ir.Op("add" | "sub" as name, (a, b)), factor:
                    pending += [(a, factor), (b, factor if name == "add" else -factor)]
                case ir.Op("neg", (a,)), factor:
                    pending.append((a, -factor))
                case term, factor:
                    terms[term] += factor
        margin = _Margin(frozenset(item for item in terms.items() if item[1]), constant)
        return margin if self.guessed.keys() >= set(margin.names) else None


def _with_names(expr: ir.Expr, values: Mapping[str, ir.Expr]) -> ir.Expr:
    return rewrite(expr, lambda node: values.get(node.name, node) if isinstance(node, ir.Var) else node)


def _with_values(expr: ir.Expr, sizes: Sizes) -> ir.Expr:
    return rewrite(expr, lambda e: const(sizes[e.name]) if isinstance(e, ir.Var) and e.name in sizes else e)


def _search(start: Sizes, margins: list[_Margin]) -> Sizes | None:
    """Mends one margin at a time by moving one size. A margin that breaks again counts for more."""
    users: dict[str, list[_Margin]] = {name: [] for name in start}
    for margin in margins:
        for name in margin.names:
            users[name].append(margin)
    sizes, weights = dict(start), Counter(margins)

    def harm(move: tuple[str, int]) -> tuple[int, int]:
        moved = {**sizes, move[0]: move[1]}
        change = sum(weights[m] * (m.shortfall(moved) - m.shortfall(sizes)) for m in users[move[0]])
        return change, abs(move[1] - start[move[0]]) + (move[1] < 1)

    for _ in range(MOST_MOVES + len(margins)):
        broken = min((m for m in margins if m.shortfall(sizes)), key=weights.__getitem__, default=None)
        if broken is None:
            return sizes
        weights[broken] += 1
        gap = broken.shortfall(sizes)
        steps = [sign * step for step in (gap, (gap + 1) // 2, 2 * gap) for sign in (1, -1)]
        name, value = min(((name, sizes[name] + step) for name in broken.names for step in steps), key=harm)
        sizes[name] = value
    return None
