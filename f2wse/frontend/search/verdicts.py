"""What the search has decided about each loop, and the messages that come of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from operator import itemgetter

from f2wse.codes import Code
from f2wse.diagnostics import Diagnostic, Level
from f2wse.fortran import tree
from f2wse.fortran.tree import Statement
from f2wse.frontend.build import callouts
from f2wse.frontend.context import Context
from f2wse.frontend.history import History
from f2wse.frontend.search.stencils import runs_along_grid, runs_stencil
from f2wse.frontend.to_stencil.lifted_region import Lifted
from f2wse.ir.nodes import Source
from f2wse.ir.refusal import Refusal
from f2wse.loopir.nodes import CallOut, Declined, source_of

LOOPS = tree.Do | tree.While | tree.Concurrent
MOST_LISTED = 3  # call-outs of a region that get a note each, and causes that one note for more names
MOST_LINES = 15  # that a note lists


@dataclass(slots=True)
class Findings:
    regions: list[Lifted] = field(default_factory=list)
    declined: list[Diagnostic] = field(default_factory=list)  # something is in their way
    notes: list[Diagnostic] = field(default_factory=list)
    skipped: list[Diagnostic] = field(default_factory=list)  # loops that there is no reason to offload
    histories: list[History] = field(default_factory=list)  # of the regions and of the declined loops


@dataclass(frozen=True, slots=True)
class _Obstacle:
    code: Code
    reason: str
    where: Source
    is_call_out: bool = False
    hint: str = ""
    lead: str = ""  # of a call-out's message


class Verdicts:
    """A statement has one verdict. The device outranks an obstacle, and that a reason to leave it alone."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.regions: list[Lifted] = []
        self.on_device: set[Source] = set()
        self._obstacles: dict[Statement, _Obstacle] = {}
        self._left: dict[Statement, Diagnostic] = {}
        self._noted: set[Statement] = set()  # left alone, although their author may expect them to move
        self._notes: list[Diagnostic] = []

    def offload(self, lifted: Lifted) -> None:
        self.regions.append(lifted)
        self.on_device.update(lifted.carried_out)
        for statement in tree.walk(lifted.statements):
            self.forget(statement)
        for caution in lifted.cautions:
            where = caution.source or lifted.region.source
            self._notes.append(Diagnostic(where.file, where.line, "warning", caution.reason, caution.code))
        here = lifted.region.source
        self._notes += _proviso_notes(here, lifted.provisos)
        hosts = [pause.host for pause in lifted.pauses]
        unusual = [host for host in hosts if host.origin.is_unusual or host.origin.is_host_version]
        self._notes += _unusual_notes(here, unusual)
        ordinary: dict[str, dict[Statement, Declined]] = {_PAUSES: {}, _LOGS: {}, _REPEATS: {}}
        for plan in (plan for plan in lifted.pauses if plan.host not in unusual):
            host = plan.host
            lead = _REPEATS if host.is_repeat else _LOGS if plan.logged else _PAUSES
            for statement, problem in zip(host.statements, host.reasons, strict=True):
                is_usual = problem.code in callouts.EXPECTED or plan.logged
                if host.is_repeat or (is_usual and not runs_stencil([statement])):
                    ordinary[lead][statement] = problem
                else:
                    self.decline(statement, problem, is_call_out=True, lead=lead)
        for lead, problems in ordinary.items():
            self._notes += _call_out_notes(lifted.region.source, lead, problems)

    def decline(
        self,
        statement: Statement,
        problem: Declined | Refusal,
        where: Source | None = None,
        is_call_out: bool = False,
        lead: str = "",
    ) -> None:
        """`where` decided it, unless the problem has a position of its own."""
        where = problem.source or where or source_of(statement.line)
        hint = problem.hint if isinstance(problem, Declined) else ""
        self._obstacles[statement] = _Obstacle(problem.code, problem.reason, where, is_call_out, hint, lead)

    def leave(
        self, loop: Statement, reason: str, code: Code, noted: bool = False, deciding: Source | None = None
    ) -> None:
        """`explain` gives the reason, and if it is `noted`, the other commands do too."""
        if isinstance(loop, LOOPS) and loop not in self._left:
            here = source_of(loop.line)
            self._left[loop] = Diagnostic(
                here.file, here.line, "note", reason, code, reason, deciding or here
            )
            self._noted.update([loop] * noted)

    def forget(self, statement: Statement) -> None:
        self._obstacles.pop(statement, None)
        self._left.pop(statement, None)

    def is_declined(self, statement: Statement) -> bool:
        return statement in self._obstacles

    def code_of(self, statement: Statement) -> Code | None:
        verdict = self._obstacles.get(statement) or self._left.get(statement)
        return verdict.code if verdict else None

    def is_judged(self, loop: Statement) -> bool:
        return bool(self.code_of(loop)) or source_of(loop.line) in self.on_device

    def failure(self, statement: Statement) -> Diagnostic | None:
        obstacle = self._obstacles.get(statement)
        if obstacle is None:
            return None
        what = "loop" if isinstance(statement, LOOPS) else "statement"
        lead = obstacle.lead.format("this") or f"this {what} stays on the host"
        is_news = obstacle.code != Code.DIRECTIVE and not self._is_told(statement)
        return _at(statement, "warning" if is_news else "note", lead, obstacle)

    def head_of_nest(self, loop: Statement) -> Statement:
        """The outermost of the loops over the grid that it belongs with. That one speaks for the nest."""
        for outer in self.context.graph.enclosing(loop):
            if isinstance(outer, LOOPS):
                if not runs_along_grid(outer):
                    break
                loop = outer
        return loop

    def findings(self) -> Findings:
        order = {str(file.path): position for position, file in enumerate(self.context.program.files)}

        def in_order(messages: Iterable[Diagnostic | None]) -> list[Diagnostic]:
            return sorted(dict.fromkeys(filter(None, messages)), key=lambda d: (order.get(d.file, 0), d.line))

        left = [loop for loop in self._left if not self._is_outranked(loop)]
        noted = [self._left[loop] for loop in left if loop in self._noted]
        return Findings(
            sorted(self.regions, key=lambda x: (order.get(x.region.source.file, 0), x.region.source.line)),
            in_order(self.failure(s) for s in self._obstacles if not self._is_spoken_for(s)),
            in_order([*self._notes, *map(_staying, noted)]),
            in_order(self._left[loop] for loop in left),
            sorted(self._histories(), key=lambda x: (order.get(x.source.file, 0), x.source.line)),
        )

    def _histories(self) -> Iterator[History]:
        yield from (History(x.region.source, x.region.name, x.stages) for x in self.regions)
        for statement in (s for s in self._obstacles if not self._is_spoken_for(s)):
            if (snapshots := self.context.snapshots.get(statement)) is not None:
                yield History(source_of(statement.line), None, snapshots)

    def _is_told(self, statement: Statement) -> bool:
        """Whether a loop around it has the same obstacle."""
        return self._obstacles[statement] in map(self._obstacles.get, self.context.graph.enclosing(statement))

    def _is_spoken_for(self, statement: Statement) -> bool:
        """An inner loop of a nest was also tried alone, and what stopped it then would only mislead."""
        obstacle = self._obstacles[statement]
        if obstacle.is_call_out or obstacle.code == Code.DIRECTIVE:
            return False
        if not isinstance(statement, LOOPS):
            return self._is_told(statement)
        head = self.head_of_nest(statement)
        return head is not statement and (head in self._obstacles or source_of(head.line) in self.on_device)

    def _is_outranked(self, loop: Statement) -> bool:
        head = self.head_of_nest(loop)
        has_more = loop in self._obstacles or source_of(loop.line) in self.on_device
        is_told = head in self._obstacles or head in self._noted or loop not in self._noted
        return has_more or (head is not loop and bool(self.code_of(head)) and is_told)


_PAUSES = "the device pauses while the host runs {}"
_LOGS = "the device does not wait, and the host runs {} from its log"
_REPEATS = "the device pauses only if the host has to repeat {}"


def _at(statement: Statement, level: Level, lead: str, obstacle: _Obstacle) -> Diagnostic:
    here, reason, where = source_of(statement.line), obstacle.reason, obstacle.where
    parts = Diagnostic(
        here.file, here.line, level, "", obstacle.code, reason, where, obstacle.is_call_out, obstacle.hint
    )
    return replace(parts, text=f"{lead}: {parts.cause}")


def _staying(left: Diagnostic) -> Diagnostic:
    return replace(left, text=f"this loop stays on the host: {left.text}")


def _call_out_notes(region: Source, lead: str, problems: dict[Statement, Declined]) -> Iterator[Diagnostic]:
    if len(problems) <= MOST_LISTED:
        for statement, problem in problems.items():
            where = problem.source or source_of(statement.line)
            obstacle = _Obstacle(Code.CALL_OUT, problem.reason, where, is_call_out=True)
            yield _at(statement, "note", lead.format("this"), obstacle)
        return
    causes = list(dict.fromkeys(problem.reason.removeprefix("this ") for problem in problems.values()))
    why = "; ".join(causes[:MOST_LISTED]) + "; and more" * (len(causes) > MOST_LISTED)
    lines = _lines([source_of(statement.line) for statement in problems], region.file)
    text = f"{lead.format(f'{len(problems)} statements')}, at {lines}: {why}"
    yield Diagnostic(region.file, region.line, "note", text, Code.CALL_OUT, why, region, is_call_out=True)


def _proviso_notes(region: Source, provisos: Mapping[str, str]) -> Iterator[Diagnostic]:
    for reason in dict.fromkeys(provisos.values()):
        conditions = [condition for condition, own in provisos.items() if own == reason]
        listed = " and ".join(conditions[:MOST_LISTED]) + " and more" * (len(conditions) > MOST_LISTED)
        text = f"the device runs this only if {listed}: {reason}"
        yield Diagnostic(region.file, region.line, "note", text, Code.GUARD)


def _unusual_notes(region: Source, hosts: Sequence[CallOut]) -> Iterator[Diagnostic]:
    """One for all the call-outs that most runs drop."""
    if hosts:
        lines = _lines([source_of(s.line) for host in hosts for s in host.statements], region.file)
        why = callouts.gravest(hosts).reason
        text = f"with other settings, the host would run {lines}: {why}"
        yield Diagnostic(region.file, region.line, "note", text, Code.CALL_OUT, why, region, is_call_out=True)


def _lines(sources: Sequence[Source], home: str) -> str:
    """Such as `lines 3, 7 and io.f90:12, 20`."""
    files = sorted({source.file for source in sources}, key=lambda file: (file != home, file))
    places = [(file, line) for file in files for line in sorted({s.line for s in sources if s.file == file})]
    numbers = {file: [line for _, line in own] for file, own in groupby(places[:MOST_LINES], itemgetter(0))}
    parts = [
        (f"line{'s' * (len(own) > 1)} " if file == home else f"{file}:") + ", ".join(map(str, own))
        for file, own in numbers.items()
    ]
    return " and ".join(parts + [f"{len(places) - MOST_LINES} more"] * (len(places) > MOST_LINES))
