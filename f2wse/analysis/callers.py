"""Where each statement stands, who calls what, and whether a value is used later."""

from collections.abc import Iterator
from dataclasses import dataclass

from f2wse.analysis.effects import Effects, EffectTable, Path, is_indirect
from f2wse.fortran import tree
from f2wse.fortran.program import Program
from f2wse.fortran.tree import Block, Invocation, Scope, Statement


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
                    self.calls_unknown = True
            for inner in tree.blocks(statement):
                self._index(inner, statement)

    def enclosing(self, statement: Statement) -> Iterator[Statement]:
        while parent := self.positions[statement].parent:
            yield parent
            statement = parent

    def is_used_after(self, statements: Block, path: Path, by_name: bool = False) -> bool:
        """Whether anything may read the value that the variable has when these statements end.

        `by_name` asks about a pointer itself, which no other pointer can reach.
        """
        search = _Search(self, path, by_name)
        search.pending.append((statements[-1], "after"))
        for statement in statements:
            search.follow_jumps(statement)
        return search.run()


class _Search:
    """Walks forwards through the program until every way has met a use or an overwrite."""

    def __init__(self, graph: CallGraph, path: Path, by_name: bool) -> None:
        self.graph = graph
        self.path = path
        self.reads = Effects.may_name if by_name else Effects.may_read
        self.pending: list[tuple[Statement | Scope, str]] = []

    def run(self) -> bool:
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
        return self.reads(effects, self.path)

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
                return self.reads(self.graph.effects.of_values(tree.expressions(parent)), self.path)
        return False

    def _returns(self, unit: Scope) -> bool:
        root = self.path[0]
        if unit.kind == "program":
            return False
        if root.scope.unit is unit and not root.is_static:
            return root.has("dummy", "result") or is_indirect(self.path)
        calls = self.graph.callers.get(unit)
        if not calls or not self.graph.program.main or self.graph.calls_unknown:
            return True
        for statement, call in calls:
            direct = isinstance(statement, tree.Call) and statement.invocation is call
            self.pending.append((statement, "after"))
            if not direct:  # the rest of that statement has yet to run
                inner = tree.walk([statement])
                values = (value for other in inner for value in tree.expressions(other))
                if self.reads(self.graph.effects.of_values(values), self.path):
                    return True
        return False
