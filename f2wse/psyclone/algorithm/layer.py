"""Adds the calls to the device to a PSy layer. Its loops stay, for when the device cannot run them."""

import re
from collections.abc import Callable, Iterator, Sequence

from f2wse.fortran.free_form import indented, source_text
from f2wse.fortran.parse import Classified
from f2wse.psyclone.algorithm.loops import Launch, Site
from f2wse.psyclone.invokes.description import Operand

_OPENS_LOOP = re.compile(r"\s*!\$omp\s+(parallel\s+)?do\b", re.I)
_CLOSES_LOOP = re.compile(r"\s*!\$omp\s+end\s*(parallel\s+)?do\b", re.I)
_COMMENT = re.compile(r"\s*(!|$)")
_FOLDS = {"sum": "{} + {}", "minval": "min({}, {})", "maxval": "max({}, {})"}


class Layer:
    def __init__(self, text: str, passing_variable: Callable[[str], Sequence[str] | None]) -> None:
        """`passing_variable` gives the code that passes an operand, if that is a module's variable."""
        self.rows = text.split("\n")
        self.passing_variable = passing_variable
        self.added: dict[int, list[str]] = {}  # after each row, counted from 1

    def add(self, header: Classified, launches: Sequence[tuple[str, Launch]]) -> None:
        """To the subroutine with this first statement."""
        self._insert(header.line.last, header, indented(["use f2wse_invoke"]))
        for name, launch in launches:
            count = sum(len(site.reduced) for site in launch.sites)
            passes = [line for operand in launch.operands for line in self._passing(operand)]
            start = [
                "! f2wse: the device runs these loops, unless it leaves them to the host.",
                "if (f2wse_begin()) then",
                *indented([*passes, f"call f2wse_launch('{name}', {count})"]),
                "end if",
            ]
            numbers = iter(range(1, count + 1))
            for site in launch.sites:
                self._insert(self._row_before(site), site.opening, [*start, *_guard(site, numbers)])
                self._insert(self._last_row(site), site.opening, ["end if"])
                start = []

    def text(self) -> str:
        pieces = ("".join([f"{row}\n", *self.added.get(n, ())]) for n, row in enumerate(self.rows, 1))
        return "".join(pieces).removesuffix("\n")

    def _passing(self, operand: Operand) -> Iterator[str]:
        yield from self.passing_variable(operand.text) or [f"call f2wse_pass({operand.text})"]
        yield from (f"call f2wse_pass_space({space})" for space in operand.spaces)

    def _insert(self, row: int, like: Classified, lines: Sequence[str]) -> None:
        model = self.rows[like.line.first - 1]
        margin = " " * (len(model) - len(model.lstrip()))
        self.added.setdefault(row, []).append(source_text(margin + line for line in lines))

    def _row_before(self, site: Site) -> int:
        """Nothing may stand between an OpenMP directive and its loop."""
        row = site.opening.line.first - 1
        for above in range(row, 0, -1):
            if _OPENS_LOOP.match(self.rows[above - 1]):
                return above - 1
            if not _COMMENT.match(self.rows[above - 1]):
                break
        return row

    def _last_row(self, site: Site) -> int:
        row = site.closing.line.last
        for below in range(row + 1, len(self.rows)):
            if _CLOSES_LOOP.match(self.rows[below - 1]):
                return below
            if not _COMMENT.match(self.rows[below - 1]):
                break
        return row


def _guard(site: Site, numbers: Iterator[int]) -> list[str]:
    if not site.reduced:
        return ["if (.not. f2wse_ran()) then"]
    folds = (
        f"{variable} = " + _FOLDS[reduction].format(variable, f"f2wse_result({next(numbers)}, {variable})")
        for variable, reduction in site.reduced
    )
    return ["if (f2wse_ran()) then", *indented(folds), "else"]
