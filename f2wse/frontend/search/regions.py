"""Looks through a program for its regions: time loops first, and then runs of nests outside them.

When it ends, every loop that stays on the host has a verdict, or stands in one whose verdict covers it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from f2wse.analysis.reachability import procedures_run_by
from f2wse.analysis.splicing import why_not_spliced
from f2wse.codes import Code
from f2wse.diagnostics import Diagnostic, InputError, describe_bug
from f2wse.fortran import tree
from f2wse.fortran.tree import Block, Scope, Statement
from f2wse.frontend.build import callouts
from f2wse.frontend.context import Context
from f2wse.frontend.linalg import Idioms
from f2wse.frontend.pipeline import culprit, lift
from f2wse.frontend.search.compiler_flags import FlagRules
from f2wse.frontend.search.filling import only_fills
from f2wse.frontend.search.missed_loops import MissedLoops, leave_idle, leave_without_stencil, loops_of_jumps
from f2wse.frontend.search.prefilter import (
    is_nest,
    may_be_time_loop,
    may_read_neighbour,
    reads_array,
    runs_over_grid,
)
from f2wse.frontend.search.spellings import with_spellings
from f2wse.frontend.search.stencils import has_time_loop, marches, repeats_stencil, runs_stencil
from f2wse.frontend.search.verdicts import LOOPS, Findings, Verdicts
from f2wse.frontend.stages import AlongGrid
from f2wse.frontend.to_stencil.candidate import Candidate
from f2wse.frontend.to_stencil.lifted_region import Lifted
from f2wse.ir.nodes import Region
from f2wse.ir.refusal import Refusal
from f2wse.loopir.nodes import Declined, source_of

FINAL = (Code.PRECISION, Code.DOES_NOT_FIT, Code.DIRECTIVE)  # the nests inside would fare no better
_BY_TILES = (Code.SUBSCRIPT, Code.SHAPE, Code.BOUNDS, Code.ALLOCATION)  # what stops a loop over them
_ALGEBRA = "the linear algebra in it is offloaded on its own"
_BESIDE_ITERATION = "it is one product beside an iteration, and not worth a load of the wafer"


@dataclass(frozen=True, slots=True)
class _Place:
    """What stands around a block, through calls too."""

    repeats: bool = False
    over_grid: bool = False


def find_regions(context: Context, vet: Callable[[Region], None]) -> Findings:
    """`vet` raises Refusal for a region that the backend cannot take. Raises InputError."""
    if (main := context.program.main) and has_time_loop(main, context.effects):
        context.find_entry_points(is_whole=True)
    search = _Search(context, vet)
    search.run()
    found = search.verdicts.findings()
    found.notes += context.given.doubts(context.program)
    return found


class _Search:
    def __init__(self, context: Context, vet: Callable[[Region], None]) -> None:
        self.context = context
        self.vet = vet
        self.flag_rules = FlagRules(context.graph)
        self.verdicts = Verdicts(context)
        self.idioms = Idioms(context, why_not_spliced)
        self.settled: set[Statement] = set()  # nothing inside these is looked at any more
        self.time_loops: set[Statement] = set()  # those that became regions
        self._seen: set[tuple[Scope, _Place]] = set()
        self._repeated: set[Scope] = set()
        self._tile_counts: set[tree.Expr] = set()  # the variables that hold a number of tiles or levels
        self._unrolled: set[Statement] = set()  # the loops over tiles or levels in regions
        self._main_loops: set[Statement] = set()  # the time loops that the main program leads to
        self._ahead: set[Statement] = set()  # those of them that the search has yet to pass
        self._fillers: dict[Statement, Lifted] = {}  # these wait until the time loops are known

    def run(self) -> None:
        main = self.context.program.main
        from_main = {main, *procedures_run_by(main.body if main else ())}
        self.idioms.search()
        self.settled.update(statement for lifted in self.idioms.regions for statement in lifted.statements)
        for step in (self._time_loops, self._runs):
            self._leave_tile_loops()
            self._seen, self._repeated = set(), self._repeated_on_host()
            self._main_loops = {loop for loop in self.time_loops if loop.scope.unit in from_main}
            self._ahead = set(self._main_loops)
            for unit in self.context.entry_points:
                self._enter(unit, _Place(repeats=unit is not main), step)
        for loop in self._fillers:
            self.verdicts.leave(loop, "it runs once, and only fills arrays", Code.SET_UP, noted=True)
        self._accept_idioms()
        self._check_directives()
        MissedLoops(self.verdicts, self.settled, self._lift).judge({unit for unit, _ in self._seen})

    # The walk

    def _enter(self, unit: Scope, place: _Place, step: Callable[[Block, _Place], None]) -> None:
        if (unit, place) not in self._seen:
            self._seen.add((unit, place))
            repeats = place.repeats or unit in self._repeated or bool(loops_of_jumps(unit.body))
            step(unit.body, replace(place, repeats=repeats))

    def _is_over_tiles(self, loop: Statement) -> bool:
        """Whether it counts as far as a loop over tiles does in a region. It then repeats nothing."""
        limits = (loop.counter.first, loop.counter.last) if isinstance(loop, tree.Do) else ()
        return loop in self._unrolled or not self._tile_counts.isdisjoint(limits)

    def _leave_tile_loops(self) -> None:
        """Those of the set-up were tried as time loops, and what stopped them would only mislead."""
        for loop in filter(self._is_over_tiles, self.context.graph.positions if self._unrolled else ()):
            if self.verdicts.code_of(loop) in _BY_TILES and loop not in self._call_outs():
                self.verdicts.forget(loop)
                self.verdicts.leave(loop, "it runs over tiles or levels, and not over steps", Code.NO_STENCIL)

    def _call_outs(self) -> set[Statement]:
        return {
            s for lifted in self.verdicts.regions for pause in lifted.pauses for s in pause.host.statements
        }

    def _in_time_loops(self) -> set[Statement]:
        inlined = (statement for unit in procedures_run_by(self.time_loops) for statement in unit.body)
        return set(tree.walk([*self.time_loops, *inlined]))

    def _loops_on_host(self) -> Iterator[Statement]:
        inside = self._in_time_loops()
        loops = (s for s in self.context.graph.positions if isinstance(s, LOOPS) and s not in inside)
        return (loop for loop in loops if not self._is_over_tiles(loop))

    def _repeated_on_host(self) -> set[Scope]:
        """What a loop outside the regions calls is no set-up, wherever else it is called."""
        inside = self._in_time_loops()
        statements = (s for loop in self._loops_on_host() for s in tree.walk([loop]) if s not in inside)
        calls = (call for statement in statements for call in tree.invocations(statement))
        direct = {call.procedure for call in calls if call.procedure}
        return {*direct, *procedures_run_by(statement for unit in direct for statement in unit.body)}

    def _look_inside(
        self, statement: Statement, place: _Place, step: Callable[[Block, _Place], None]
    ) -> None:
        self._ahead.discard(statement)
        if statement in self.settled or isinstance(statement, tree.Where | tree.Concurrent):
            return
        for call in tree.invocations(statement):
            if call.procedure:
                self._enter(call.procedure, place, step)
        if isinstance(statement, tree.Do | tree.While) and not self._is_over_tiles(statement):
            place = _Place(True, place.over_grid or runs_over_grid(statement))
        for block in tree.blocks(statement):
            step(block, place)

    def _time_loops(self, block: Block, place: _Place) -> None:
        for statement in block:
            if statement in self.settled:
                continue
            if self.context.directives.get(statement) == "host":
                self._decline((statement,), Declined(Code.DIRECTIVE, "`!$f2wse host` keeps it there"))
            elif not self.verdicts.is_declined(statement) and may_be_time_loop(
                statement, self.context.effects
            ):
                self._time_loop(statement, place)
            if not self._is_forced((statement,)):  # that one moves whole, or it is an error
                self._look_inside(statement, place, self._time_loops)

    def _time_loop(self, loop: Statement, place: _Place, may_join: bool = True) -> None:
        try:
            candidate = self._lift((loop,), as_time_loop=True, may_join=may_join)
        except Declined as problem:
            if problem.code in callouts.EXPECTED and not may_read_neighbour([loop]):
                leave_without_stencil(self.verdicts, loop, problem.reason, problem.code)
            else:
                self._decline((loop,), problem)
            return
        if isinstance(candidate, AlongGrid):
            return
        lifted, forced = candidate.lifted, self._is_forced((loop,))
        if not forced and self.idioms.hold_up(lifted):
            self.verdicts.leave(loop, _ALGEBRA, Code.LINEAR_ALGEBRA, noted=runs_stencil([loop]))
            return
        if not candidate.reads_neighbour and not forced:
            arrays = {item.name for item in lifted.region.fields}
            busy = [pause.host for pause in lifted.pauses if arrays & set(pause.writes)]
            if busy and (cause := callouts.gravest(busy)).code not in callouts.EXPECTED:
                self._decline((loop,), cause)
                return
            if busy or not candidate.computes:
                leave_idle(self.verdicts, loop, candidate)
                return
        if not forced and place.over_grid and lifted.region.rank == 1:
            return
        if not forced and only_fills(lifted.region):
            self._fillers[loop] = lifted
            self.settled.add(loop)
        elif self._accept(lifted):
            self.time_loops.add(loop)
            unrolled = [key[0][0] for key in candidate.decisions.tiles if isinstance(key, tuple)]
            self._unrolled.update(unrolled)
            counters = (s.counter for s in unrolled if isinstance(s, tree.Do))
            limits = (limit for counter in counters for limit in (counter.first, counter.last))
            parts = (part for limit in limits for part in tree.subexpressions(limit))
            self._tile_counts.update(part for part in parts if isinstance(part, tree.Designator))
        elif candidate.decisions.has_products and not forced:  # its products may still go one by one
            self.verdicts.forget(loop)
            self.settled.discard(loop)
            self._time_loop(loop, place, may_join=False)

    def _runs(self, block: Block, place: _Place) -> None:
        for loop in (statement for statement in block if statement in self._fillers):
            if place.repeats or not self._is_beside_time_loop((loop,)):
                self.settled.discard(loop)
                self.time_loops.update([loop] * self._accept(self._fillers.pop(loop)))
        for run in self._candidates(block):
            forced = self._is_forced(run)
            if is_nest(run[0]) or forced:
                if not place.repeats and not forced and (self._ahead or self._is_beside_time_loop(run)):
                    self._set_up(run, place)
                elif forced or may_read_neighbour(run):
                    self._run(run, place)
                else:
                    for statement in run:
                        leave_without_stencil(self.verdicts, statement)
                    self._settle(run)
            for statement in run:
                self._look_inside(statement, place, self._runs)

    def _is_beside_time_loop(self, run: Block) -> bool:
        """Whether a run of the program that comes to it may also come to a time loop."""
        may_follow = self.context.graph.may_follow
        return any(may_follow((loop,), run) or may_follow(run, (loop,)) for loop in self._main_loops)

    def _set_up(self, run: Block, place: _Place) -> None:
        """One visit to each point is not worth its copies, let alone room in the time loop's program."""
        for statement in run:
            if any(map(marches, tree.walk([statement]))):  # a time loop that keeps all its levels
                self._run((statement,), place)
                continue
            self._settle((statement,))
            when = "before" if self._ahead else "after"
            text = f"it runs once, {when} the time loop"
            if self._has_several_callers(statement):
                text = f"it first runs {when} the time loop, and no loop on the host repeats it"
            if not runs_stencil([statement]):
                leave_without_stencil(self.verdicts, statement, text, Code.SET_UP)
            elif not any(map(repeats_stencil, tree.walk([statement]))):  # that has a reason of its own
                self.verdicts.leave(statement, text, Code.SET_UP, noted=True)

    def _has_several_callers(self, statement: Statement) -> bool:
        graph = self.context.graph
        return any(len(graph.callers.get(runner.scope.unit, ())) > 1 for runner in graph.runners([statement]))

    def _candidates(self, block: Block) -> Iterator[Block]:
        """Every statement once: nests that follow each other together, and the others alone."""
        run: list[Statement] = []
        for statement in block:
            is_open = statement not in self.settled and not self.verdicts.is_declined(statement)
            joins = is_open and is_nest(statement) and not self._is_forced((statement,))
            if joins and (run or reads_array(statement)):
                run.append(statement)
                continue
            if run:
                yield tuple(run)
                run = []
            if is_open:
                yield (statement,)
            else:
                self._look_inside(statement, _Place(repeats=True), self._runs)
        if run:
            yield tuple(run)

    def _run(self, run: Block, place: _Place) -> None:
        """As much of the run as goes together, from its first nest that a stencil needs to its last."""
        while run[1:] and not self._matters(run[-1], run[:-1], later=True):
            run = run[:-1]
        while run[1:] and not self._matters(run[0], run[1:], later=False):
            run = run[1:]
        try:
            candidate = self._lift(run, as_time_loop=False)
            assert isinstance(candidate, Candidate)
            if candidate.lifted.pauses:
                raise callouts.gravest([pause.host for pause in candidate.lifted.pauses])
        except Declined as problem:
            position = run.index(culprit(problem, run))
            if may_read_neighbour([run[position]]) or self._is_forced(run):
                self._decline((run[position],), problem)
            for part in (run[:position], run[position + 1 :]):
                if may_read_neighbour(part):
                    self._run(part, place)
            return
        worth = candidate.reads_neighbour and candidate.computes
        if self._is_forced(run) or (worth and (not place.over_grid or candidate.lifted.region.rank > 1)):
            self._accept(candidate.lifted)
        else:
            for loop in (statement for statement in run if isinstance(statement, LOOPS)):
                leave_idle(self.verdicts, loop, candidate)
            self._settle(run)

    def _matters(self, statement: Statement, others: Block, later: bool) -> bool:
        effects = self.context.effects
        if may_read_neighbour([statement]):
            return True
        first, second = (others, [statement]) if later else ([statement], others)
        arrays = [path for path in effects.of_block(first).writes if path[-1].shape]
        return any(map(effects.of_block(second).may_read, arrays))

    # Verdicts

    def _is_forced(self, run: Block) -> bool:
        return self.context.directives.get(run[0]) == "offload"

    def _lift(self, run: Block, as_time_loop: bool, may_join: bool = True) -> Candidate | AlongGrid:
        try:
            candidate = lift(self.context, run, as_time_loop, may_join)
        except Declined:
            raise
        except Exception as error:  # the original loop is still a right answer
            raise Declined(Code.INTERNAL_ERROR, describe_bug(error)) from error
        if isinstance(candidate, Candidate) and (reason := why_not_spliced(run)):
            raise Declined(Code.SPLICE, reason)
        return candidate

    def _accept(self, lifted: Lifted) -> bool:
        lifted = with_spellings(lifted)
        lifted = replace(lifted, region=self.context.given.applied_to(lifted.region, lifted.values))
        try:
            self.flag_rules.vet(lifted)
            self.vet(lifted.region)
        except Refusal as refusal:
            self._report(lifted.statements, refusal)
            return False
        self.verdicts.offload(lifted)
        self.settled.update(lifted.statements)
        return True

    def _accept_idioms(self) -> None:
        """Those that no stencil region has taken in. A near miss knows best why it stays."""
        self.idioms.search({statement for lifted in self.verdicts.regions for statement in lifted.statements})
        beside = self.idioms.beside_iterations(self.verdicts.regions, self._loops_on_host())
        for lifted in self.idioms.regions:
            if lifted.statements in beside and not self._is_forced(lifted.statements):
                for statement in tree.walk(lifted.statements):
                    self.verdicts.leave(statement, _BESIDE_ITERATION, Code.SET_UP)
            else:
                self._accept(lifted)
        for statement, problem in self.idioms.near_misses.items():
            if self.verdicts.on_device.isdisjoint(source_of(inner.line) for inner in tree.walk([statement])):
                for inner in tree.walk([statement]):
                    self.verdicts.forget(inner)
                self._report((statement,), problem)

    def _decline(self, run: Block, problem: Declined) -> None:
        if problem.code != Code.DIRECTIVE and not self._is_forced(run) and self.idioms.run_in(run):
            self.verdicts.leave(run[0], _ALGEBRA, Code.LINEAR_ALGEBRA, noted=runs_stencil(run))
        else:
            self._report(run, problem)

    def _report(self, run: Block, problem: Declined | Refusal) -> None:
        code = problem.code
        self.verdicts.decline(run[0], problem)
        for loop in (s for s in run[1:] if isinstance(s, LOOPS)):  # they were to be one region
            self.verdicts.decline(loop, problem, source_of(run[0].line))
        is_plain_nest = is_nest(run[0]) and not may_be_time_loop(run[0], self.context.effects)
        if code in FINAL or self._is_forced(run) or (is_plain_nest and code not in callouts.EXPECTED):
            self.settled.update(run)

    def _settle(self, run: Block) -> None:
        for statement in run:
            inside = tree.walk([statement])
            if not any(inner in self.time_loops or self.context.directives.get(inner) for inner in inside):
                self.settled.add(statement)

    def _check_directives(self) -> None:
        on_device = self.verdicts.on_device
        for file in self.context.program.files:
            for directive, statement in self.context.directed(file):
                failure = None
                if directive.text not in ("host", "offload") or statement is None:
                    text = "a directive is `!$f2wse host` or `!$f2wse offload`, and stands before a statement"
                elif directive.text == "offload" and source_of(statement.line) not in on_device:
                    around = (
                        self.verdicts.failure(s)
                        for s in (statement, *self.context.graph.enclosing(statement))
                    )
                    failure = next(filter(None, around), None)
                    text = "offloading is required, but " + (
                        failure.text if failure else "this stays on the host"
                    )
                else:
                    continue
                error = Diagnostic(str(file.path), directive.line, "error", text, Code.DIRECTIVE)
                raise InputError(error) from (InputError(failure) if failure else None)
