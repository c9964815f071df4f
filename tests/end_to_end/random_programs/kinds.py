"""Programs are written in real(4). This gives some of them other kinds."""

import re
from typing import NamedTuple

_LITERAL = re.compile(r"(?<![\w.])(\d+\.\d*|\d+(?=e))(?:e([+-]?\d+))?(?![\w.])")
_NARROW = re.compile(r"real(, allocatable)? :: r\d\b")  # these are only ever factors


class Kinds(NamedTuple):
    name: str
    precision: str
    tolerance: float  # of a field's scale

    def applied_to(self, line: str) -> str:
        """The noise stays a real(4), whose large multiples have the same sine on the device."""
        if self is SINGLE or "noise = [" in line or (self is MIXED and _NARROW.search(line)):
            return line
        line = re.sub(r"\breal(?=,| ::)", "real(8)", line).replace("es16.8", "es25.16e3")
        line = re.sub(r"\breal\((?!8\))", "dble(", line)
        line = _LITERAL.sub(lambda found: f"{found[1]}d{found[2] or 0}", line)
        if self is NARROWED:  # the differences of `level` are exact only if narrowing does not round it
            line = re.sub(r"\blevel = (reshape.*)", r"level = real(\1)", line)
        if self is MIXED:
            line = line.replace("0.75d0 *", "0.7 *").replace("series(step)", "real(series(step))")
            line = line.replace("real(series(step)) =", "series(step) =")
            line = line.replace("[0.25d0, pack(r", "[0.25, pack(r")
        return line


SINGLE = Kinds("real(4)", "double", 2e-5)  # some hundred roundings
DOUBLE = Kinds("real(8)", "double", 2e-9)  # the programs magnify a rounding up to 100,000 times
MIXED = Kinds("mixed kinds", "double", 2e-5)
NARROWED = Kinds("real(8) in single precision", "single", 2e-5)
CHOICES = (SINGLE, DOUBLE, SINGLE, MIXED, SINGLE, DOUBLE, SINGLE, NARROWED)
