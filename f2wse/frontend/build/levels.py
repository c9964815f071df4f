"""Loops over the levels of a multigrid. Each level's arrays are fields of their own, so these are unrolled.

    do l = 1, n                   if (n > 0) then
      call relax(grid(l))   ->      call relax(grid(1))
                                    if (n > 1) then
                                      call relax(grid(2))       and so on, up to a bound

The tests become switches, so the launcher keeps as many levels as a run has.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from f2wse.analysis.multigrid import has_transfer
from f2wse.analysis.reachability import procedures_run_by
from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.operations import FALSE, TRUE, apply, constant, convert, integer, negation
from f2wse.fortran.tree import Designator, Expr, Literal, Operation
from f2wse.frontend.build.builder import BeyondLevels
from f2wse.frontend.build.counters import Counters
from f2wse.frontend.build.long_steps import LONG_STEP
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import count, plus
from f2wse.loopir.nodes import Declined, Index, Load, is_invariant, load

MOST_LEVELS = 12  # which halve 4,096 points down to two
USUAL_LEVELS = 6
_GROWING = ("pow", "ishft", "shiftl", "shiftr", "lshift", "rshift")


class Levels(Counters):
    # Finding the loops

    def unroll_levels(self, exprs: Iterable[Expr]) -> None:
        if not self.has_levels or not (exprs := self._sources(exprs)):
            return
        counters, variables = loopir.indices(*exprs), [a.storage for a in loopir.accesses(*exprs)]
        for index in reversed(self.loops[1:]):
            loop = self._statement_of(index)
            if loop is None or not self._may_count_levels(loop):
                continue
            changes = self.changes[index]
            if index in counters or any(
                s.path and not s.rank and changes.may_write(s.path) for s in variables
            ):
                self.unroll([index], over_tiles=True)

    def _sources(self, exprs: Iterable[Expr]) -> list[Expr]:
        """Those that vary, with what their captured parts stand for."""
        found = [expr for expr in exprs if not is_invariant(expr)]
        for expr in found:
            found += (self.captured[a.storage] for a in loopir.loads(expr) if a.storage in self.captured)
        return found

    def unroll_for_extent(self, end: Expr) -> None:
        """A level's size is looked up, a power or handed on. The end of a triangle or a window is not."""
        if self.has_levels and any(
            (isinstance(node, Load) and not is_invariant(node) and node.storage not in self.captured)
            or (isinstance(node, Operation) and node.name in _GROWING and not is_invariant(node))
            for source in self._sources([end])
            for node in loopir.nodes(source)
        ):
            self.unroll_levels([end])

    def _statement_of(self, index: Index) -> tree.Do | tree.While | None:
        key = index.key[0]
        statement = key[0] if isinstance(key, tuple) else None
        return statement if isinstance(statement, tree.Do | tree.While) and index in self.changes else None

    def _may_count_levels(self, loop: tree.Do | tree.While) -> bool:
        """Not if it runs along the grid, as one over rows of unequal length does."""
        if isinstance(loop, tree.While):
            return True
        symbol = loop.counter.symbol
        for array in _designators(loop):
            subscripts = array.parts[-1].subscripts or ()
            if array.type.base == "real" and len(subscripts) > 1:
                along = [_uses(s, symbol) for s in subscripts if not isinstance(s, tree.Triplet)]
                is_last = not isinstance(subscripts[-1], tree.Triplet) and along[-1]
                if any(along) and (not is_last or self._is_axis(array.last, loop)):
                    return False
        return True

    def _is_axis(self, array: tree.Symbol, loop: tree.Do) -> bool:
        """Whether its last dimension is rather an axis of the grid than a list of levels."""
        low, high = self.context.estimates.bounds(array)[-1]
        if low.known and high.known:
            return int(high.value.value) - int(low.value.value) >= 2 * MOST_LEVELS
        return len(array.shape) == 2 and not has_transfer([loop]) and not procedures_run_by([loop])

    # Unrolling them

    def _loop(
        self, statement: tree.Do | tree.Concurrent, loop: loopir.Loop, body: Callable[[], None]
    ) -> None:
        if not self._is_over_levels(loop.index):
            self.unroll_for_extent(loop.last if (constant(loop.step) or 1) > 0 else loop.first)
            super()._loop(statement, loop, body)
            return
        self.unroll_levels(loopir.expressions(loop))
        if not all(map(is_invariant, loopir.expressions(loop))) or not isinstance(statement, tree.Do):
            raise Declined(Code.BOUNDS, f"the number of levels that {loop.index.name} counts varies")
        most, counter = self._most_levels(statement), loop.counter
        assert counter
        trips = count(loop.first, loop.last, loop.step)

        def value(number: Expr) -> Expr:
            return convert(plus(loop.first, apply("mul", number, loop.step)), counter.type)

        def end() -> None:
            self.store(load(counter), value(apply("max", trips, integer(0))))

        with self._landing(("exit", statement.line), statement.body):
            if self._ends_alike(statement, loop):
                self._towards_the_end(loop, most, body)
            else:
                tests = (apply("gt", trips, integer(number)) for number in range(most + 1))
                turns = [partial(self._turn, counter, value(integer(n)), body) for n in range(most)]
                self._nested(statement, partial(next, tests), turns)
            self._unless_jumped(statement.body, end)

    def _while(self, statement: tree.While) -> None:
        if not self._is_over_levels(self.index("while")):
            super()._while(statement)
            return

        def turn() -> None:
            with self._landing(("cycle", statement.line), statement.body):
                self.block(statement.body)

        with self._landing(("exit", statement.line), statement.body):
            self._nested(statement, partial(self._test, statement.condition), [turn] * MOST_LEVELS)

    def _is_over_levels(self, index: Index) -> bool:
        is_chosen = index.key in self.decisions.tiles and index.key in self.unrolled
        return self.has_levels and is_chosen and self.origin.outer is not None

    def _most_levels(self, loop: tree.Do) -> int:
        """No more than a list that the counter indexes has entries."""
        lengths = [MOST_LEVELS]
        for part in (part for array in _designators(loop) for part in array.parts):
            if part.symbol.shape and (part.subscripts or ())[-1:] == (tree.whole(loop.counter.symbol),):
                low, high = self.context.estimates.bounds(part.symbol)[-1]
                length = int(high.value.value) - int(low.value.value) + 1
                lengths += [length] if low.known and high.known and length > 1 else []
        return min(lengths)

    def _ends_alike(self, statement: tree.Do, loop: loopir.Loop) -> bool:
        """Whether the copies can be counted from the end, where that gives their counters constant values."""
        effects = self.context.effects.of_block(statement.body)
        hands_on = any(
            p[-1].type.base == "integer" and not p[-1].shape for p in effects.reads & effects.writes
        )
        is_fixed = constant(loop.last) is not None and constant(loop.first) is None
        return is_fixed and constant(loop.step) in (1, -1) and not hands_on and not effects.escapes

    def _towards_the_end(self, loop: loopir.Loop, most: int, body: Callable[[], None]) -> None:
        counter, trips = loop.counter, count(loop.first, loop.last, loop.step)
        assert counter
        self._level(apply("gt", trips, integer(most)), partial(self.beyond, most))
        for number in reversed(range(most)):
            value = convert(plus(loop.last, -number * (constant(loop.step) or 1)), counter.type)
            before = dict(self.known)
            self._level(apply("gt", trips, integer(number)), partial(self._turn, counter, value, body))
            self.known = {s: own for s, own in before.items() if self.known.get(s) == own}

    def _nested(
        self, loop: tree.Do | tree.While, test: Callable[[], Expr], turns: Sequence[Callable[[], None]]
    ) -> None:
        """Each copy stands inside the one before, so that it knows the sizes which that one hands on."""
        depth = len(self.arms)

        def copy(number: int) -> None:
            if number == len(turns):
                if len(self.arms) == depth:
                    raise Declined(Code.BOUNDS, "this loop changes the size of a grid, and no size ends it")
                self.beyond(number)
            turns[number]()
            self._unless_jumped(loop.body, partial(turn, number + 1))

        def turn(number: int) -> None:
            self._level(test(), partial(copy, number))

        with self.in_levels():
            turn(0)

    def _level(self, test: Expr, build: Callable[[], None]) -> None:
        def needed() -> None:
            if not isinstance(test, Literal):
                self.arms[-1].is_needed = True
            build()

        if not is_invariant(test):
            raise Declined(Code.BOUNDS, "this loop changes the size of a grid, and no size ends it")
        with self.in_levels():
            self.branch(test := self._foregone(test), needed)

    def beyond(self, levels: int) -> None:
        raise BeyondLevels(f"it is translated for up to {levels} levels, and --set can give their number")

    @contextmanager
    def in_levels(self) -> Iterator[None]:
        """The tests that are met meanwhile decide which levels there are."""
        before, self.is_in_levels = self.is_in_levels, True
        try:
            yield
        finally:
            self.is_in_levels = before

    def _decided(self, condition: Expr, branches: Sequence[tree.Branch]) -> Expr:
        condition = self._foregone(condition) if self.is_in_levels else condition
        if self._is_spared(condition, branches[0].body):
            self.assume(negation(condition), "its many levels are translated without timers and tracing")
            return FALSE
        return super()._decided(condition, branches)

    def _is_spared(self, condition: Expr, body: tree.Block) -> bool:
        """A long step on many levels would need hundreds of call-outs for an arm that only reports."""
        if not self.decisions.tiles and not self.is_in_levels:
            return False
        if not self.has_levels or self.length * USUAL_LEVELS < LONG_STEP or not is_invariant(condition):
            return False
        estimate, effects = self.assumptions.estimate(condition), self.context.effects.of_block(body)
        changed = (symbol for path in effects.writes | effects.lent for symbol in path if symbol.shape)
        if self.doubts or effects.escapes or any(s.has("dummy") or s.shape[1:] for s in changed):
            return False
        if isinstance(condition, Literal) or (estimate and estimate.known):
            return False
        inside = list(tree.walk([*body, *(s for unit in procedures_run_by(body) for s in unit.body)]))
        calls = [call for statement in inside for call in tree.invocations(statement)]
        if any(not call.procedure for call in calls):
            return not any(access.storage.name in self.context.given for access in loopir.loads(condition))
        return self.usual(condition) != TRUE and any(isinstance(s, tree.HostOnly) for s in inside)

    def _foregone(self, test: Expr) -> Expr:
        """Its value under a guard, if the source gives the sizes that it tests."""
        loads = loopir.loads(test)
        is_of_sizes = is_invariant(test) and all(access.type.base == "integer" for access in loads)
        estimate = self.assumptions.estimate(test) if is_of_sizes else None
        if not estimate or not estimate.known:
            return test
        held = test if estimate.value.value else apply("not", test)
        self.assumptions.require(held, "it has other levels than the source seems to give it", self.origin)
        return estimate.value


def _designators(loop: tree.Statement) -> Iterator[Designator]:
    exprs = (expr for statement in tree.walk([loop]) for expr in tree.expressions(statement))
    return (node for expr in exprs for node in tree.subexpressions(expr) if isinstance(node, Designator))


def _uses(expr: Expr, symbol: tree.Symbol) -> bool:
    """Not only to look something up."""
    if isinstance(expr, Operation):
        return expr.name not in _GROWING and any(_uses(arg, symbol) for arg in expr.args)
    return isinstance(expr, Designator) and expr.root is symbol
