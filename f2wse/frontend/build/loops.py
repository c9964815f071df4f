"""DO, DO WHILE, DO CONCURRENT and FORALL in loop IR, with loop unrolling where a restart has asked for it.

do c = 1, 2
  u(c, i) = 0            ->      u(1, i) = 0
end do                           u(2, i) = 0
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.operations import TRUE, apply, both, convert, integer, negation
from f2wse.fortran.tree import LOGICAL, Expr
from f2wse.frontend.build.assignments import Assignments
from f2wse.frontend.build.storage import whole_view
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import count, plus
from f2wse.loopir.nodes import Declined, Index, Storage, load


class Loops(Assignments):
    def _test(self, condition: Expr) -> Expr:
        value = self.scalar(condition)
        if value.type.base != "logical":
            raise Declined(Code.TYPE, "this condition is not logical")
        return value

    def _forget_changes(self, statement: tree.Statement, loop: Index) -> None:
        if self.has_levels:
            self.changes[loop] = self.translated(self.context.effects.of(statement))
        self.forget(self.context.effects.of(statement))
        for flag in self._flags_set_by([statement]):
            self.known.pop(flag, None)

    def _do(
        self, statement: tree.Do | tree.Concurrent, counters: Sequence[tree.Counter], body: Callable[[], None]
    ) -> None:
        if not counters:
            with self._landing(("cycle", statement.line), statement.body):
                body()
            return
        counter = counters[-1]
        if counter.symbol.type.base != "integer":
            raise Declined(Code.TYPE, f"the DO variable {counter.symbol.name} is not an integer")
        if isinstance(statement, tree.Concurrent):
            self.bindings[counter.symbol] = whole_view(self.local(counter.symbol, ()))
        variable = self.view(tree.whole(counter.symbol))
        if variable.storage.rank:
            raise Declined(
                Code.UNSUPPORTED, f"the DO variable {counter.symbol.name} is an element of an array"
            )
        storage = variable.storage
        first, last, step = (self.integer(limit) for limit in (counter.first, counter.last, counter.step))
        index = self.index(counter.symbol.name, counter.symbol)
        copies = self.trips(index, count(first, last, step))
        inner = partial(self._do, statement, counters[:-1], body)
        if copies is not None:
            first = self.foreseen(first) if self.has_levels else first
            first, step = self.capture(first, storage.name), self.capture(step, storage.name)
            with self._landing(("exit", statement.line), statement.body):
                for number in range(copies + 1):
                    value = convert(plus(first, apply("mul", integer(number), step)), storage.type)
                    turn = partial(self._turn, storage, value, inner if number < copies else None)
                    self._unless_jumped(statement.body if number else (), turn)
            return
        self._loop(statement, loopir.Loop(self.origin, index, storage, first, last, step, ()), inner)

    def _loop(
        self, statement: tree.Do | tree.Concurrent, loop: loopir.Loop, body: Callable[[], None]
    ) -> None:
        """Emits a loop that is not unrolled. `loop` still lacks its body."""
        with self._landing(("exit", statement.line), (), loop.index):
            self.emit(replace(loop, body=self._iteration(statement, loop, body)))

    def _iteration(
        self, statement: tree.Do | tree.Concurrent, loop: loopir.Loop, body: Callable[[], None]
    ) -> loopir.Block:
        assert loop.counter
        self._forget_changes(statement, loop.index)
        before = dict(self.known)
        with self.collecting(loop.index) as block:
            self.known[loop.counter] = convert(loop.index, loop.counter.type)
            body()
        self.known = {s: value for s, value in before.items() if self.known.get(s) == value}
        return tuple(block)

    def _turn(self, counter: Storage, value: Expr, body: Callable[[], None] | None) -> None:
        self.store(load(counter), value)
        if body:
            body()

    def _while(self, statement: tree.While) -> None:
        index = self.index("while")
        self._forget_changes(statement, index)
        before = dict(self.known)
        with self._landing(("exit", statement.line), (), index), self.collecting(index) as block:
            condition = self._test(statement.condition)
            if block or any(access.subscripts for access in loopir.accesses(condition)):
                self.branch(negation(condition), lambda: self.emit(loopir.Leave(self.origin, index)))
                condition = TRUE
            with self._landing(("cycle", statement.line), statement.body):
                self.block(statement.body)
        self.known = {s: value for s, value in before.items() if self.known.get(s) == value}
        self.emit(loopir.Repeat(self.origin, index, condition, tuple(block)))

    def _concurrent(self, statement: tree.Concurrent) -> None:
        if statement.is_forall:
            self._forall(statement, (), None)
            return

        def body() -> None:
            self.branch(
                self._test(statement.mask) if statement.mask else TRUE, partial(self.block, statement.body)
            )

        self._do(statement, statement.counters, body)

    def _forall(
        self, statement: tree.Concurrent, outer: tuple[tree.Counter, ...], allowed: Callable[[], Expr] | None
    ) -> None:
        """Each assignment gets loops of its own. The mask is evaluated before any of them."""
        counters = (*statement.counters, *outer)
        effects = self.context.effects
        limits = effects.of_values(e for c in statement.counters for e in (c.first, c.last, c.step))
        changes = effects.of_block(statement.body)
        several = sum(1 for _ in tree.walk(statement.body)) > 1
        if any(changes.may_write(path) for path in limits.reads):
            raise Declined(Code.UNSUPPORTED, "this FORALL changes its own bounds")

        def test() -> Expr:
            return both(
                allowed() if allowed else TRUE, self._test(statement.mask) if statement.mask else TRUE
            )

        if several and any(changes.may_write(path) for path in effects.of_values([statement.mask]).reads):
            limits_now = [tuple(self.integer(e) for e in (c.first, c.last)) for c in counters]
            saved = self.temporary("mask", LOGICAL, tuple((low, high) for low, high in limits_now))

            def element() -> loopir.Load:
                return load(saved, *(self.integer(tree.whole(counter.symbol)) for counter in counters))

            evaluated = test
            self._forall_loops(statement, counters, lambda _: self.store(element(), evaluated()))
            test = element
        for inner in statement.body:
            with self._at(inner):
                self.carried_out[inner.line] = None
                if isinstance(inner, tree.Concurrent):
                    self._forall(inner, counters, test)
                elif isinstance(inner, tree.Assignment):
                    self._forall_loops(statement, counters, partial(self._masked, inner, test))
                else:
                    raise Declined(Code.UNSUPPORTED, "this FORALL holds more than assignments")

    def _masked(self, statement: tree.Assignment, test: Callable[[], Expr], loops: tuple[Index, ...]) -> None:
        self.branch(test(), partial(self._assignment, statement, None, loops))

    def _forall_loops(
        self,
        statement: tree.Concurrent,
        counters: Sequence[tree.Counter],
        body: Callable[[tuple[Index, ...]], None],
    ) -> None:
        depth, unrolled = len(self.loops), self.unrolled
        self.unrolled = frozenset()  # copies would run one after the other
        try:
            self._do(statement, counters, lambda: body(self.loops[depth:]))
        finally:
            self.unrolled = unrolled
