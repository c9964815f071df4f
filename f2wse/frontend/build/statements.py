"""Tree statements to loop IR. What the device cannot do becomes a call-out to the host."""

from collections.abc import Sequence
from functools import partial

from f2wse.analysis.effects import Path
from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.operations import TRUE, both, negation
from f2wse.fortran.tree import LOGICAL, Designator, Expr
from f2wse.frontend.build import callouts, events, operands, reallocation
from f2wse.frontend.build.builder import Unroll
from f2wse.frontend.build.recursion import Recursion
from f2wse.frontend.build.selectors import type_tests
from f2wse.frontend.build.storage import whole_view
from f2wse.frontend.context import Context
from f2wse.frontend.restarts import Decisions, GiveUp, Stop
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import Declined, Storage, load


class Expander(Recursion):
    def __init__(self, context: Context, decisions: Decisions, statements: tree.Block) -> None:
        super().__init__(context, decisions, statements)
        self._from_host: set[Path] = set()  # what the call-outs so far have written
        self._same_shapes: dict[loopir.CallOut, Expr] = {}
        self.presence, self.left_out = {}, {}
        self._in_nest = False
        self._event: Storage | None = None  # the flag of the nest that is being built, if it has events

    def run(self) -> loopir.Block | Stop:
        try:
            self._region()
            block = reallocation.settled(self, tuple(self.out), self._same_shapes)
        except Unroll as request:
            return request.restart
        except Declined as problem:  # whatever the host could take over has become a call-out by now
            return GiveUp(problem, self.decisions)
        return block if isinstance(block, Stop) else callouts.joined(block)

    def _statement(self, statement: tree.Statement, moves: Sequence[tree.Call] = ()) -> None:
        with self._at(statement):
            if not self._is_left_out():
                self._in_versions(statement, partial(self._expand, statement, moves))

    def _expand(self, statement: tree.Statement, moves: Sequence[tree.Call]) -> None:
        key = self.origin.key
        while key not in self.decisions.hosted and (problem := self._attempt(statement, moves)):
            self.left_out[key].clear()
            if arms := self.decisions.avoidable(problem, self.origin):
                self.decisions = self.decisions.with_avoided(arms)
            elif self.origin.outer is None:
                raise problem
            else:
                self.decisions = self.decisions.with_hosted({key: problem})
        if key in self.decisions.hosted:
            for each in (statement, *moves[1:]):
                self._call_out(each, self.decisions.hosted[key])

    def _attempt(self, statement: tree.Statement, moves: Sequence[tree.Call]) -> Declined | None:
        """Expands it for the device, or leaves all as it was and says why not."""
        here, start, known, lines = self.origin, len(self.out), dict(self.known), len(self.carried_out)
        try:
            with self.assumptions.tentatively() as keep:
                if self._event and events.is_event(statement):
                    self.store(load(self._event), TRUE)
                    keep()
                    return None
                self._refuse_host_work(statement)
                self._refuse_unusual(statement)
                self.carried_out.update((each.line, None) for each in moves)
                if moves:
                    self._moves(moves)
                else:
                    self._carry_out(statement)
                    if statement not in self.decisions.opened:
                        callouts.refuse_idle(here, self.out[start:])
                keep()
        except Declined as problem:
            self.unroll(problem.loops, problem.over_tiles)
            del self.out[start:]
            self.origin, self.known = here, known
            while len(self.carried_out) > lines:
                self.carried_out.popitem()
            problem.origin = problem.origin or here
            return problem
        return None

    def _refuse_host_work(self, statement: tree.Statement) -> None:
        if self.context.directives.get(statement) == "host":
            raise Declined(Code.DIRECTIVE, "`!$f2wse host` keeps it there")
        if isinstance(statement, tree.HostOnly) and not isinstance(statement, tree.SelectType):
            raise Declined(Code.HOST_STATEMENT, f"{statement.what} runs only on the host")
        if (
            isinstance(statement, tree.Assignment)
            and statement.target.type.kind > 4
            and not statement.target.rank
        ):
            # Such as the difference of two clock readings, of which 32 bits would leave nothing.
            reads = self.storages.translate(self.context.effects.of(statement), self.frame).reads
            wide = [path for path in reads & self._from_host if path[-1].type.kind > 4]
            if wide and not any(symbol.shape for path in reads for symbol in path):
                raise Declined(
                    Code.HOST_STATEMENT, f"it uses {wide[0][-1].name}, which the host has computed"
                )

    def _call_out(self, statement: tree.Statement, reason: Declined, is_repeat: bool = False) -> None:
        if not callouts.is_possible(self.context, self.origin, self.statements[0].scope):
            raise reason
        given, own = operands.evaluated(self, statement) or ((), self.context.effects.of(statement))
        jumps = [
            s
            for s in tree.walk([statement])
            if isinstance(s, tree.Jump) and (s.kind, s.construct) in own.escapes
        ]
        flags = tuple((jump, self.temporary(jump.kind, LOGICAL)) for jump in jumps)
        effects = self.translated(own)
        self._from_host.update(() if is_repeat or self.origin.is_host_version else effects.writes)
        effects = callouts.visiting(self.context, self.storages, self.frame).then(effects)
        host = loopir.CallOut(
            self.origin, (statement,), effects, (reason,), flags, given, is_repeat=is_repeat
        )
        if condition := reallocation.same_shape(self, statement):
            self._same_shapes[host] = condition
        self.forget(own)
        self.emit(host)
        for jump, flag in flags:
            self.branch(load(flag), partial(self._jump, jump))

    def _carry_out(self, statement: tree.Statement) -> None:
        if not isinstance(statement, tree.Continue):
            self.carried_out[statement.line] = None
        match statement:
            case tree.Assignment():
                self._assignment(statement)
            case tree.PointerAssignment():
                self._pointer_assignment(statement)
            case tree.Call():
                self.subroutine(statement)
            case tree.If(branches=branches):
                with self._landing(("exit", statement.line), [s for branch in branches for s in branch.body]):
                    is_inner = self.loops[1:] and not any(branch.line in self.decided for branch in branches)
                    self._if(self._without_certain_errors(branches) if is_inner else branches)
            case tree.Where():
                self._where(statement, None)
            case tree.Do() if not self._in_nest and events.is_grid_loop(statement):
                self._nest(statement)
            case tree.Do():
                self._do(statement, [statement.counter], partial(self.block, statement.body))
            case tree.While():
                self._while(statement)
            case tree.Concurrent():
                self._concurrent(statement)
            case tree.Construct():
                self._construct(statement)
            case tree.SelectType():
                self._select_type(statement)
            case tree.Jump():
                self._jump(statement)
            case tree.Allocate():
                self._allocate(statement)

    def _nest(self, nest: tree.Do) -> None:
        def build(flag: Storage | None) -> None:
            self._in_nest, self._event = True, flag
            try:
                self._do(nest, [nest.counter], partial(self.block, nest.body))
            finally:
                self._in_nest, self._event = False, None

        if self.loops and events.has_only_events(nest):
            reason = Declined(Code.HOST_STATEMENT, "it may print or stop at some of its points", self.origin)
            events.flagged(self, nest, build, partial(self._call_out, nest, reason, is_repeat=True))
        else:
            build(None)

    def _without_certain_errors(self, branches: Sequence[tree.Branch]) -> Sequence[tree.Branch]:
        """An arm that stops the program for a bad setting becomes a guard. A nest could not pause for it."""
        effects, kept = self.context.effects, []
        untaken: Expr = TRUE
        if not any(map(_stops, branches)) or effects.of_values(b.condition for b in branches).writes:
            return branches
        for branch in branches:
            with self.collecting() as work:
                test = self._test(branch.condition) if branch.condition else TRUE
            if work or not loopir.is_invariant(test):
                return branches
            if not _stops(branch):
                kept.append(branch)
            elif (reached := both(untaken, test)) == TRUE:
                return branches
            else:
                self.assumptions.require(negation(reached), "the loop may stop the program", self.origin)
            untaken = both(untaken, negation(test))
        return kept

    def _if(self, branches: Sequence[tree.Branch]) -> None:
        if not branches:
            return
        first = branches[0]
        condition = self._decided(self._test(first.condition), branches) if first.condition else TRUE
        self.carried_out[first.line] = None
        if isinstance(condition, tree.Literal):
            dead = [s for branch in branches[1:] for s in branch.body] if condition.value else first.body
            self.dead.update((s.line, None) for s in tree.walk(dead) if not isinstance(s, tree.Continue))
        then = partial(self.block, first.body)
        if self._event and events.is_reported(first.body):
            then = partial(self.store, load(self._event), TRUE)
        self.branch(condition, then, partial(self._if, branches[1:]))

    def _select_type(self, statement: tree.SelectType) -> None:
        """A type that the source does not fix is a switch, since the loop leaves it as it is."""
        if not statement.guards:
            return
        name = statement.guards[0].name
        assert isinstance(name.value, Designator)
        view = self.held(self.view(name.value), name.name)

        def choose(arms: Sequence[tuple[Expr, tree.Symbol, tree.Block]]) -> None:
            def body() -> None:
                self.bindings[arms[0][1]] = view
                self.block(arms[0][2])

            if arms:
                self.branch(arms[0][0], body, partial(choose, arms[1:]))

        with self._landing(("exit", statement.line), [s for body in statement.bodies for s in body]):
            choose(type_tests(statement, view, self.storages))

    def _construct(self, statement: tree.Construct) -> None:
        for symbol in statement.inner.symbols():
            if symbol.has("associate") and symbol.value and not symbol.has("alias"):
                if isinstance(symbol.value, Designator):
                    view = self.held(self.view(symbol.value), symbol.name)
                elif (value := self.value(symbol.value)).spans:
                    view = self.materialise(value, symbol.name)
                else:
                    view = whole_view(self.temporary(symbol.name, value.type))
                    self.store(load(view.storage), value.at(()))
                self.bindings[symbol] = view
        self.storages.scopes[self.frame].add(statement.inner)
        self.declare(statement.inner)
        with self._landing(("exit", statement.line), statement.body):
            self.block(statement.body)


def _stops(branch: tree.Branch) -> bool:
    return any(isinstance(last, tree.HostOnly) and last.stops for last in branch.body[-1:])
