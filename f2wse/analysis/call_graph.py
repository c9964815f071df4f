"""Where each statement stands, who calls what, and whether a value is used later."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from f2wse.analysis.effects import Effects, EffectTable, Path, Paths, is_indirect
from f2wse.fortran import tree
from f2wse.fortran.program import Program
from f2wse.fortran.tree import Block, Designator, Invocation, Scope, Statement, Symbol


@dataclass(frozen=True, slots=True)
class Position:
    block: Block
    index: int
    parent: Statement | None


class CallGraph:
    def __init__(self, program: Program, effects: EffectTable) -> None:
        self.program = program
        self.effects = effects
        self.positions: dict[Statement, Position] = {}
        self.callers: dict[Scope, list[tuple[Statement, Invocation]]] = {}
        self.calls_unknown = False  # if so, any procedure may have callers that are not seen
        self._indirect: dict[Scope, list[Statement]] = {}  # the statements that may call it by another name
        self._arguments: dict[Symbol, set[Path]] = {}
        for unit in program.units:
            self._index(unit.body, None)
            for function in unit.names.values():
                if isinstance(function, Scope) and "statement" in function.attributes:
                    self._index(function.body, None)

    def _index(self, block: Block, parent: Statement | None) -> None:
        for index, statement in enumerate(block):
            self.positions[statement] = Position(block, index, parent)
            for call in tree.invocations(statement):
                if call.procedure:
                    self.callers.setdefault(call.procedure, []).append((statement, call))
                elif not call.is_intrinsic:
                    self.calls_unknown |= not call.name.startswith("ieee_")
                    for procedure in self.effects.dispatch.candidates(call.name):
                        self._indirect.setdefault(procedure, []).append(statement)
            for inner in tree.blocks(statement):
                self._index(inner, statement)

    def may_be_called_unseen(self, unit: Scope) -> bool:
        """Through a pointer or a generic name, to finalise a record, or from code that is not given."""
        if unit.kind == "program" or unit in self._indirect or self.effects.dispatch.is_final(unit):
            return unit.kind != "program"
        is_internal = unit.parent is not None and unit.parent.kind != "module"
        return not self.program.main or (self.calls_unknown and not is_internal)

    def may_run(self, statement: Statement) -> bool:
        units = {runner.scope.unit for runner in self.runners([statement])}
        return any(unit.kind == "program" or self.may_be_called_unseen(unit) for unit in units)

    def enclosing(self, statement: Statement) -> Iterator[Statement]:
        while parent := self.positions[statement].parent:
            yield parent
            statement = parent

    def is_used_after(self, statements: Block, path: Path, by_name: bool = False) -> bool:
        """Whether anything may read the value that the variable has when these statements end.

        `by_name` asks about a pointer itself, which no other pointer can reach.
        """
        reads = Effects.may_name if by_name else Effects.may_read
        dispatch = self.effects.dispatch
        if dispatch.finalisers(path[0].type) or any(
            reads(self.effects.summary(p), path) for p in dispatch.finals
        ):
            return True  # no statement stands where a FINAL procedure runs
        return _Search(self, path, lambda effects: reads(effects, path), by_name=by_name).after(statements)

    def runners(self, statements: Iterable[Statement]) -> set[Statement]:
        """These, and the statements in the course of which they may run."""
        found: set[Statement] = set()
        pending = list(statements)
        while pending:
            if (statement := pending.pop()) not in found:
                found.add(statement)
                unit = statement.scope.unit
                pending += [*self.enclosing(statement), *self._indirect.get(unit, ())]
                pending += (caller for caller, _ in self.callers.get(unit, ()))
        return found

    def may_follow(self, first: Block, later: Block) -> bool:
        """Whether the later statements may run at some time after the first have ended."""
        goals = self.runners(later)
        units = {statement.scope.unit for statement in goals}
        if any(map(self.may_be_called_unseen, units - self.callers.keys())):
            return True  # nothing tells when it is called
        return _Search(self, (), lambda effects: False, goals).after(first)

    def with_aliases(self, effects: Effects, unit: Scope) -> Effects:
        """Also under their second name, where a module's or a COMMON variable is passed to the unit.

        The standard forbids changing a variable that has two such names, but older programs often do.
        """
        dummies = (s for scope in unit.outwards() for s in scope.symbols() if s.has("dummy"))
        pairs: list[tuple[Path, Path]] = [
            ((s,), path) for s in dummies if not s.has("value") for path in self._passed(s)
        ]
        pairs = [(own, path) for own, path in pairs if path[0].is_static]
        pairs += [(path, own) for own, path in pairs]

        def widened(paths: Paths) -> Paths:
            meeting = ((p, a, b) for p in paths for a, b in pairs if p[: len(a)] == a[: len(p)])
            return paths.union(b + p[len(a) :] for p, a, b in meeting)

        return replace(effects, reads=widened(effects.reads), writes=widened(effects.writes))

    def _passed(self, dummy: Symbol) -> set[Path]:
        """The variables that are passed to the dummy, through other dummies too."""
        if dummy not in self._arguments:
            found = self._arguments[dummy] = set[Path]()
            for _, call in self.callers.get(dummy.scope, ()):
                actual = call.args[dummy.scope.dummies.index(dummy.name)]
                if isinstance(actual, Designator):
                    path = self.effects.path(actual)
                    outer = self._passed(path[0]) if path[0].has("dummy") else ()
                    found |= {path, *(start + path[1:] for start in outer)}
        return self._arguments[dummy]


class _Search:
    """Walks forwards through the program until every way has met a use, a goal or an overwrite.

    `path` is the variable whose value is followed. It is empty in a search for goals.
    """

    def __init__(
        self,
        graph: CallGraph,
        path: Path,
        uses: Callable[[Effects], bool],
        goals: Iterable[Statement] = (),
        by_name: bool = False,
    ) -> None:
        self.may_outlive = is_indirect(path) and not (by_name and len(path) == 1)  # its procedure's call
        self.graph = graph
        self.path = path
        self.uses = uses
        self.goals = set(goals)
        self.pending: list[tuple[Statement | Scope, str]] = []

    def after(self, statements: Block) -> bool:
        self.pending.append((statements[-1], "after"))
        for statement in statements:
            self.follow_jumps(statement)
        seen = set()
        while self.pending:
            step = self.pending.pop()
            if step not in seen:
                seen.add(step)
                place, when = step
                if isinstance(place, Scope):
                    if self._returns(place):
                        return True
                elif self._before(place) if when == "before" else self._after(place):
                    return True
        return False

    def _before(self, statement: Statement) -> bool:
        effects = self.graph.effects.of(statement)
        self.follow_jumps(statement)
        if self.path not in effects.kills and not (isinstance(statement, tree.HostOnly) and statement.stops):
            self.pending.append((statement, "after"))
        return statement in self.goals or self.uses(effects)

    def follow_jumps(self, statement: Statement) -> None:
        escapes = self.graph.effects.of(statement).escapes
        if not escapes:
            return
        unit = statement.scope.unit
        self.pending.append((unit, "return"))
        for outer in self.graph.enclosing(statement):
            self.pending += [(block[-1], "after") for block in tree.blocks(outer) if block]
        if any(kind in ("skip", "branch") for kind, _ in escapes):
            for other in tree.walk(unit.body):
                if other.line.label:
                    self.pending.append((other, "before"))
                if other.lines[-1].label and other.lines[1:]:
                    self.pending += [(block[-1], "after") for block in tree.blocks(other) if block]

    def _after(self, statement: Statement) -> bool:
        position = self.graph.positions[statement]
        parent = position.parent
        if position.index + 1 < len(position.block):
            self.pending.append((position.block[position.index + 1], "before"))
        elif parent is None:
            self.pending.append((statement.scope.unit, "return"))
        else:
            self.pending.append((parent, "after"))
            if not isinstance(parent, tree.If | tree.Construct):
                self.pending.append((position.block[0], "before"))
                values = tree.expressions(parent)
                return parent in self.goals or self.uses(self.graph.effects.of_values(values))
        return False

    def _returns(self, unit: Scope) -> bool:
        if unit.kind == "program":
            return False
        if self.path and (root := self.path[0]).scope.unit is unit and not root.is_static:
            return root.has("dummy", "result") or self.may_outlive
        calls = self.graph.callers.get(unit)
        if not calls or self.graph.may_be_called_unseen(unit):
            return True
        for statement, call in calls:
            direct = isinstance(statement, tree.Call) and statement.invocation is call
            self.pending.append((statement, "after"))
            if not direct:  # the rest of that statement has yet to run
                inner = tree.walk([statement])
                values = (value for other in inner for value in tree.expressions(other))
                if statement in self.goals or self.uses(self.graph.effects.of_values(values)):
                    return True
        return False
