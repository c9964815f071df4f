"""What is known of the whole program, and what earlier attempts at one region have decided."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from f2wse.analysis.callers import CallGraph
from f2wse.analysis.effects import EffectTable, Path
from f2wse.analysis.guesses import Definitions, Guesses
from f2wse.analysis.plain import Declined, Key
from f2wse.fortran.program import Program
from f2wse.fortran.tree import Statement

GROWTH = 1000


class Context:
    def __init__(self, program: Program, single_precision: bool, sizes: Mapping[str, int]) -> None:
        self.program = program
        self.single_precision = single_precision
        self.effects = EffectTable(program)
        self.graph = CallGraph(program, self.effects)
        definitions = Definitions(self.effects)
        given = {name.lower(): value for name, value in sizes.items()}
        self.guesses = Guesses(definitions, given)
        self.grown = Guesses(definitions, given, GROWTH)
        self.directives = {s: word for file in program.files for s, word in self._directives(file)}

    def _directives(self, file: object) -> list[tuple[Statement, str]]:
        """Each `!$f2wse` line applies to the statement that follows it."""
        found = []
        statements = [s for s in self.graph.positions if s.scope.file is file and not s.line.included]
        for source in self.program.files:
            for directive in source.directives if source is file else ():
                later = (s for s in statements if s.line.first > directive.line)
                if directive.family == "f2wse" and (statement := min(later, key=lambda s: s.line.first, default=None)):
                    found.append((statement, directive.text))
        return found


@dataclass(slots=True)
class Decisions:
    hosted: dict[Key, Declined] = field(default_factory=dict)  # statements left to the host, and why
    unrolled: set[object] = field(default_factory=set)
    varying: set[Path] = field(default_factory=set)  # integers that an unknown procedure is taken to change
