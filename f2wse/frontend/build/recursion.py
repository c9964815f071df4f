"""A recursive cycle is inlined level by level, until its sizes end it or up to a bound.

subroutine cycle(u, n)               if (n > 3) then
  if (n > 3) then            ->        ...
    ...                                if ((n + 1)/2 > 3) then
    call cycle(e, (n + 1)/2)             ...                        a guard rules out the deepest test
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

from f2wse.analysis.multigrid import has_transfer
from f2wse.analysis.reachability import procedures_run_by
from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.operations import apply, integer
from f2wse.fortran.tree import Scope
from f2wse.frontend.build import callouts
from f2wse.frontend.build.levels import MOST_LEVELS, Levels
from f2wse.frontend.build.storage import ONE
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import CallOut, Declined, is_invariant

SPARE_LEVELS = 8  # beyond the bound, for a cycle whose depth the source gives
MOST_COPIES = 64  # of a cycle's coarsest level, where each level makes several calls that are not alike


class _Endless(Exception):
    """Unwinds to the first call, since a deeper one would fare no better."""


class Recursion(Levels):
    _entries: tuple[tuple[Scope, int], ...] = ()  # the cycles under way, with the number of arms around each

    def may_recur(self, procedure: Scope) -> bool:
        return self.has_levels and procedure is not self.site.unit and has_transfer(procedure.body)

    def procedure_body(self, procedure: Scope) -> None:
        if not self.has_levels or not _is_recursive(procedure) or not self.may_recur(procedure):
            super().procedure_body(procedure)
            return
        outer = self._entries
        arms = [number for own, number in outer if own is procedure]
        if arms and arms[-1] < len(self.arms) and len(arms) >= (most := self._deepest(procedure)):
            self.beyond(most)
        if len(arms) > MOST_LEVELS + SPARE_LEVELS:
            raise _Endless
        self._entries += ((procedure, len(self.arms)),)
        try:
            with self.in_levels():
                super().procedure_body(procedure)
        except _Endless:
            if arms:
                raise
            raise Declined(Code.CALL, f"{procedure.name} is recursive, and no size ends it") from None
        finally:
            self._entries = outer

    def _deepest(self, procedure: Scope) -> int:
        calls = [s for s in tree.walk(procedure.body) if _leads_to(s, procedure)]
        blocks = [procedure.body, *(b for s in tree.walk(procedure.body) for b in tree.blocks(s))]
        repeats = sum(self._is_again(*pair) for block in blocks for pair in pairwise(block))
        ways = len(calls) - repeats
        return next(n for n in range(MOST_LEVELS, 0, -1) if ways ** (n - 1) <= MOST_COPIES)

    # A W-cycle makes the same call twice. As a loop, that does not double the code with each level.

    def _take(self, statements: Sequence[tree.Statement]) -> Sequence[tree.Statement]:
        if not (self._entries and statements[1:] and self._is_again(*statements[:2])):
            return super()._take(statements)
        self._twice(*statements[:2])
        return statements[:2]

    def _is_again(self, first: tree.Statement, second: tree.Statement) -> bool:
        """Whether the second repeats a recursive call that needs no host, perhaps under a test."""
        if not isinstance(first, tree.Call) or not _leads_to(first, first.scope.unit):
            return False
        effects, tests = self.context.effects, tree.expressions(second)
        if isinstance(second, tree.If) and len(second.branches) == len(second.branches[0].body) == 1:
            reading = effects.of_values(tests)
            if tree.invocations(second) or any(map(effects.of(first).may_write, reading.reads)):
                return False
            second = second.branches[0].body[0]
        if not isinstance(second, tree.Call) or second.invocation != first.invocation:
            return False
        inside = tree.walk(s for unit in procedures_run_by([first]) for s in unit.body)
        is_directed = first in self.context.directives or second in self.context.directives
        return not (
            effects.of(first).unknown or is_directed or any(isinstance(s, tree.HostOnly) for s in inside)
        )

    def _twice(self, first: tree.Statement, second: tree.Statement) -> None:
        times: tree.Expr = integer(2)
        with self._at(second):
            if isinstance(second, tree.If) and (condition := second.branches[0].condition):
                times = apply("select", self._test(condition), times, ONE)
            self.carried_out.update((statement.line, None) for statement in tree.walk([second]))
            index, origin = self.index("visit"), self.origin
            times = times if is_invariant(times) else self.capture(times, "visits")
        self._forget_changes(first, index)
        before = dict(self.known)
        with self.collecting(index) as body:
            self._statement(first)
        self.known = {s: value for s, value in before.items() if self.known.get(s) == value}
        if hosts := [statement for statement in loopir.walk(body) if isinstance(statement, CallOut)]:
            problem = callouts.gravest(hosts)  # the hooks know the two calls apart
            raise Declined(problem.code, problem.reason, problem.origin)
        self.emit(loopir.Loop(origin, index, None, ONE, times, ONE, tuple(body)))


def _leads_to(statement: tree.Statement, procedure: Scope) -> bool:
    """Whether the statement itself calls the procedure, or one that does."""
    called = [call.procedure for call in tree.invocations(statement) if call.procedure]
    return procedure in called or procedure in procedures_run_by(s for unit in called for s in unit.body)


@lru_cache(maxsize=1024)
def _is_recursive(procedure: Scope) -> bool:
    return procedure in procedures_run_by(procedure.body)
