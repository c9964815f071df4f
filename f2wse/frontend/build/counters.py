"""Loops that walk over two grids at once: a second counter, and a counter that subscripts divide.

do i = 1, n, 2                       do i = 1, n, 2
  k = k + 1                  ->        coarse(k0 + (i - 1)/2 + 1) = fine(i)
  coarse(k) = fine(i)

do i = 1, n                          do t = 0, (n - 1)/2
  c(i/2) = c(i/2) + f(i)     ->        c((2*t + 1)/2) = c((2*t + 1)/2) + f(2*t + 1)
                                       if (2*t + 2 <= n) the same for 2*t + 2
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from f2wse.analysis.multigrid import increment
from f2wse.fortran import tree
from f2wse.fortran.operations import TRUE, apply, constant, convert, integer
from f2wse.fortran.tree import Expr
from f2wse.frontend.build.builder import may_be_lent
from f2wse.frontend.build.storage import ONE
from f2wse.frontend.build.tiles import Tiles
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import count, minus, plus
from f2wse.loopir.nodes import Storage, is_invariant, load


class Counters(Tiles):
    def _loop(
        self, statement: tree.Do | tree.Concurrent, loop: loopir.Loop, body: Callable[[], None]
    ) -> None:
        if isinstance(statement, tree.Do) and self.has_levels and self.loops:
            starts = list(self._second_counters(statement, loop))
            body = partial(self._counting, loop, starts, body) if starts else body
        phases = self.decisions.phases.get(loop.index.key)
        is_forall = isinstance(statement, tree.Concurrent) and statement.is_forall
        leaves = any(self.context.effects.of_block(statement.body).escapes - {("cycle", statement.line)})
        is_plain = (constant(loop.step) or 0) > 0 and all(map(is_invariant, loopir.expressions(loop)))
        if phases and is_plain and not (is_forall or leaves):
            self._in_phases(statement, loop, body, phases)
        else:
            super()._loop(statement, loop, body)

    def _second_counters(self, statement: tree.Do, loop: loopir.Loop) -> Iterator[tuple[Storage, Expr, int]]:
        """The integers to which each iteration adds a constant, with their first values and that constant."""
        table = self.context.effects
        if (
            not constant(loop.step)
            or not self.is_steady(loop.first)
            or table.of_block(statement.body).escapes
        ):
            return
        for own in statement.body:
            if not (amount := increment(own)):
                continue
            assert isinstance(own, tree.Assignment)
            storage = self.view(own.target).storage
            others = self.translated(table.of_block(s for s in statement.body if s is not own))
            start = None if storage.rank or not storage.path else self.known.get(storage)
            if start and not others.may_write(storage.path) and not may_be_lent(storage, others):
                yield storage, start, amount

    def _counting(
        self, loop: loopir.Loop, starts: list[tuple[Storage, Expr, int]], body: Callable[[], None]
    ) -> None:
        assert loop.counter
        done = apply("div", minus(self.read(loop.counter), loop.first), loop.step)
        for storage, start, amount in starts:
            self.known[storage] = convert(plus(start, apply("mul", integer(amount), done)), storage.type)
        body()

    def _in_phases(
        self, statement: tree.Do | tree.Concurrent, loop: loopir.Loop, body: Callable[[], None], phases: int
    ) -> None:
        """Each iteration does the work of several, in their order. The loop's step is a positive constant."""
        counter, step = loop.counter, constant(loop.step)
        assert counter and step
        stride = phases * step
        start = (constant(loop.first) or 0) // stride

        def last(phase: int) -> Expr:
            return plus(count(plus(loop.first, phase * step), loop.last, integer(stride)), start - 1)

        def copies() -> None:
            for phase in range(phases):
                first = plus(loop.first, phase * step - start * stride)
                value = plus(first, apply("mul", integer(stride), loop.index))
                is_inside = apply("le", loop.index, last(phase)) if last(phase) != last(0) else TRUE
                before = dict(self.known)
                self.branch(is_inside, partial(self._turn, counter, convert(value, counter.type), body))
                self.known = {s: own for s, own in before.items() if self.known.get(s) == own}

        new = replace(loop, first=integer(start), last=last(0), step=ONE)
        self.emit(replace(new, counter=None, body=self._iteration(statement, new, copies)))
        trips = apply("max", count(loop.first, loop.last, loop.step), integer(0))
        self.store(load(counter), convert(plus(loop.first, apply("mul", trips, loop.step)), counter.type))
