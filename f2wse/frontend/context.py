"""What is known of the whole program."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping

from f2wse.analysis.call_graph import CallGraph
from f2wse.analysis.default_effects import DefaultEffects
from f2wse.analysis.defaults import Defaults
from f2wse.analysis.effects import EffectTable
from f2wse.analysis.estimates import Definitions, Estimates
from f2wse.analysis.reachability import entry_points
from f2wse.analysis.sealing import seal
from f2wse.fortran.program import Program
from f2wse.fortran.source import Directive, SourceFile
from f2wse.fortran.tree import Block, Scope, Statement
from f2wse.frontend.given_sizes import GivenSizes
from f2wse.frontend.history import Snapshot

GROWTH = 1000


class Context:
    def __init__(
        self,
        program: Program,
        takes_doubles: bool,
        sizes: Mapping[str, int],
        nominal: Mapping[str, int] | None = None,
    ) -> None:
        self.program = program
        self.takes_doubles = takes_doubles
        self.seeks_linear_algebra = True
        self.splits_host_arrays = (
            True  # into planes, where it pays. Those that stay on the device must be whole
        )
        self.effects = EffectTable(program)
        seal(self.effects)
        self.graph = CallGraph(program, self.effects)
        definitions = Definitions(self.effects)
        self.given = GivenSizes(definitions, sizes, nominal or {})
        self.estimates = Estimates(definitions, self.given)
        self.grown = Estimates(definitions, self.given, GROWTH)
        self.defaults = Defaults(definitions, self.given)
        self.needs = dict(program.needs)  # with the modules that spliced code will use
        self.snapshots: dict[Statement, tuple[Snapshot, ...]] = {}  # of the last attempt at each statement
        self._default_effects: dict[Block, DefaultEffects] = {}
        self._regions: dict[str, Statement] = {}
        self.directives = {s: d.text for file in program.files for d, s in self.directed(file) if s}
        self.entry_points: list[Scope] = []
        self.find_entry_points(is_whole=False)

    def find_entry_points(self, is_whole: bool) -> None:
        """They only say where to look for regions, so a wrong guess of `is_whole` changes no result."""
        required = (s.scope.unit for s, text in self.directives.items() if text == "offload")
        self.entry_points = entry_points(self.program, self.effects.dispatch, required, is_whole)

    def default_effects(self, region: Block) -> DefaultEffects:
        if region not in self._default_effects:
            self._default_effects[region] = DefaultEffects(self.effects, self.defaults, region)
        return self._default_effects[region]

    def region_name(self, first: Statement) -> str:
        """After the procedure and the line, so that it stays the same while other regions come and go."""
        name = re.sub(r"[^a-z0-9_]", "_", f"{first.scope.unit.name}_{first.line.first}")
        while self._regions.setdefault(name, first) is not first:
            name += "_"
        return name

    def directed(self, file: SourceFile) -> Iterator[tuple[Directive, Statement | None]]:
        """Each `!$f2wse` line, with the statement that follows it."""
        if directives := [directive for directive in file.directives if directive.family == "f2wse"]:
            own = (s for s in self.graph.positions if s.scope.file is file and not s.line.included)
            statements = sorted(own, key=lambda statement: statement.line.first)
            for directive in directives:
                position = bisect_right(statements, directive.line, key=lambda s: s.line.first)
                yield directive, next(iter(statements[position : position + 1]), None)
