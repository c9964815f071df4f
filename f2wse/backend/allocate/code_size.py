"""How much of a PE's memory to leave for code and stack. The writers of code count it as they go.

No output of `cslc` has been measured, so these are estimates; docs/sdk.md gives what each rests on. The
linker notices too much code, but nothing notices a stack that grows into the arrays.
"""

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

MEMCPY_BYTES = 4_600  # the smallest program on WSE-3, with its task table
STACK_BYTES = 4_096
STATEMENT_BYTES = 8  # or a variable, or a constant DSD
OPERATOR_BYTES = 4  # one instruction, beyond a statement's
DSD_OPERATION_BYTES = 32  # likewise
DSD_CHANGE_BYTES = 16  # to build or move a DSD at run time
ARM_BYTES = 8  # of a `switch`: a comparison and a jump
LOOPS_BYTES = 8  # more for each use of a mem4d_dsd, which loads further registers
ROUTINE_BYTES = 1_024  # for each function of <math> that takes more than a few instructions
DIVISION_BYTES = 1_024  # the routines for reals and integers together
MARGIN = 1.125


class Call(NamedTuple):
    """Of a library's function. A generic one is compiled once for each variant."""

    module: str
    function: str
    variant: Hashable = None


class Tally(NamedTuple):
    code: int = 0  # bytes
    routines: frozenset[str] = frozenset()  # of <math>
    divides: bool = False
    constants: int = 0  # bytes of constant arrays, which need no margin

    def plus(self, other: "Tally") -> "Tally":
        routines, divides = self.routines | other.routines, self.divides or other.divides
        return Tally(self.code + other.code, routines, divides, self.constants + other.constants)

    @property
    def allowance(self) -> int:
        """For all of a program but its arrays."""
        linked = ROUTINE_BYTES * len(self.routines) + DIVISION_BYTES * self.divides
        return MEMCPY_BYTES + STACK_BYTES + linked + self.constants + math.ceil(MARGIN * self.code)


class CodeSize:
    """Counts the generated code, and notes what it calls in the libraries."""

    def __init__(self) -> None:
        self.kept = 0
        self.draft = 0  # for the function that is being written, which may turn out to exist already
        self.constants = 0
        self.divides = False
        self.calls: set[Call] = set()

    def add(self, count: int) -> None:
        self.draft += count

    def keep(self, lines: Iterable[str] = ()) -> None:
        """Keeps the draft. Each of the lines that is more than a closing brace is a statement."""
        self.kept += self.draft + STATEMENT_BYTES * sum(line.strip() != "}" for line in lines)
        self.draft = 0

    def drop(self) -> None:
        self.draft = 0

    def use(self, module: str, name: str, variant: Hashable = None) -> str:
        """How the generated code names this part of a library."""
        self.calls.add(Call(module, name, variant))
        return f"{module}.{name}"

    def uses(self, module: str) -> bool:
        return any(call.module == module for call in self.calls)

    @property
    def tally(self) -> Tally:
        return Tally(self.kept + self.draft, divides=self.divides, constants=self.constants)
