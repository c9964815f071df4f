"""Jump elimination: a jump out of a loop becomes `Leave`, and any other sets a flag that skips statements.

if (x < 0) cycle              skip = .false.
y = sqrt(x)           ->      if (x < 0) skip = .true.
                              if (.not. skip) y = sqrt(x)
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from f2wse.analysis.effects import Escape
from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.operations import FALSE, TRUE, both, negation
from f2wse.fortran.source import Line
from f2wse.fortran.tree import LOGICAL, Scope
from f2wse.frontend.build.inline import Inliner
from f2wse.frontend.context import Context
from f2wse.frontend.restarts import Decisions
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import Declined, Index, Origin, Storage, load


@dataclass(slots=True)
class _Landing:
    """Where a jump goes. A loop is left directly; otherwise a flag makes the statements on the way skip."""

    escape: Escape
    frame: loopir.Frame
    depth: int  # how many loops are around it
    flag: Storage | None
    loop: Index | None = None


class Jumps(Inliner):
    def __init__(self, context: Context, decisions: Decisions, statements: tree.Block) -> None:
        super().__init__(context, decisions, statements)
        self.statements = statements
        self.carried_out: dict[Line, None] = {}
        self.dead: dict[Line, None] = {}  # in arms that constants rule out
        self.ways_out: list[tuple[Storage, tree.Jump]] = []  # out of the region, for the host to take
        self._landings: list[_Landing] = []
        self._outer: Origin | None = None

    @abstractmethod
    def _statement(self, statement: tree.Statement, moves: Sequence[tree.Call] = ()) -> None:
        """`moves` are the MOVE_ALLOC calls that begin with this statement."""

    def _region(self) -> None:
        escapes = self.context.effects.of_block(self.statements).escapes
        jumps = {(s.kind, s.construct): s for s in tree.walk(self.statements) if isinstance(s, tree.Jump)}
        for escape, jump in jumps.items():
            if escape in escapes:
                flag = self._flag(f"{jump.kind}s")
                self._landings.append(_Landing(escape, self.site, 0, flag))
                self.ways_out.append((flag, jump))
        self.block(self.statements)

    @contextmanager
    def _at(self, statement: tree.Statement) -> Iterator[None]:
        previous, outer = self.origin, self._outer
        here = self.origin = self._outer = Origin(statement, self.frame, outer, self.arms)
        try:
            yield
        except Declined as problem:
            problem.origin = problem.origin or here
            raise
        finally:
            self.origin, self._outer = previous, outer

    def _flag(self, name: str) -> Storage:
        flag = self.temporary(name, LOGICAL)
        self.store(load(flag), FALSE)
        return flag

    @contextmanager
    def _landing(
        self, escape: Escape, body: Sequence[tree.Statement], loop: Index | None = None
    ) -> Iterator[None]:
        needed = any(escape in self.context.effects.of(statement).escapes for statement in body)
        flag = self._flag("skip") if needed and not loop else None
        self._landings.append(_Landing(escape, self.frame, len(self.loops), flag, loop))
        try:
            yield
        finally:
            self._landings.pop()

    def _flags_set_by(self, statements: Sequence[tree.Statement]) -> list[Storage]:
        escapes = {
            escape for statement in statements for escape in self.context.effects.of(statement).escapes
        }
        return [x.flag for x in self._landings if x.flag and x.frame is self.frame and x.escape in escapes]

    def block(self, statements: Sequence[tree.Statement]) -> None:
        """The last statement that a GO TO skips to splits the block in two."""
        for position in reversed(range(1, len(statements))):
            escape = ("skip", statements[position].line)
            before = statements[:position]
            if statements[position].line.label and any(
                escape in self.context.effects.of(s).escapes for s in before
            ):
                with self._landing(escape, before):
                    self.block(before)
                self._unless_jumped(before, lambda: self._sequence(statements[position:]))  # noqa: B023
                return
        self._sequence(statements)

    def _unless_jumped(self, before: Sequence[tree.Statement], rest: Callable[[], None]) -> None:
        self.branch(both(*(negation(self.read(flag)) for flag in self._flags_set_by(before))), rest)

    def _sequence(self, statements: Sequence[tree.Statement]) -> None:
        position = 0
        while position < len(statements):
            taken = self._take(statements[position:])
            position += len(taken)
            if isinstance(taken[0], tree.Jump):
                return
            if self._flags_set_by(taken) and position < len(statements):
                self._unless_jumped(taken, partial(self._sequence, statements[position:]))
                return

    def _take(self, statements: Sequence[tree.Statement]) -> Sequence[tree.Statement]:
        """Builds the first statement, with any that belong to it, and gives those."""
        moves = _leading_moves(statements)
        self._statement(statements[0], moves)
        return statements[: max(len(moves), 1)]

    def _jump(self, jump: tree.Jump) -> None:
        escape = (jump.kind, jump.construct)
        landing = next(
            (x for x in reversed(self._landings) if x.frame is self.frame and x.escape == escape), None
        )
        if landing is None:
            raise Declined(Code.JUMP, "this GO TO lands inside another construct")
        if landing.flag:
            self.store(load(landing.flag), TRUE)
        if left := landing.loop or next(iter(self.loops[landing.depth :]), None):
            self._leave(left)

    def _leave(self, loop: Index) -> None:
        self.emit(loopir.Leave(self.origin, loop))

    def procedure_body(self, procedure: Scope) -> None:
        with self._landing(("return", None), procedure.body):
            self.block(procedure.body)


def _leading_moves(statements: Sequence[tree.Statement]) -> list[tree.Call]:
    moves: list[tree.Call] = []
    for statement in statements:
        call = statement.invocation if isinstance(statement, tree.Call) else None
        if not (
            isinstance(statement, tree.Call) and call and call.is_intrinsic and call.name == "move_alloc"
        ):
            break
        moves.append(statement)
    return moves
