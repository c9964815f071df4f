"""A whole program: declarations, first values, the time loop and the output."""

import re
from dataclasses import dataclass
from random import Random

from end_to_end.random_programs.grid import EXACT, FIELDS, indented
from end_to_end.random_programs.kinds import CHOICES, Kinds
from end_to_end.random_programs.levels import Levels
from end_to_end.random_programs.matrices import Iteration
from end_to_end.random_programs.procedures import LOCALS, Procedure
from end_to_end.random_programs.structure import Structure
from end_to_end.random_programs.switches import Switches

FABRICS = (None, None, (1, 1), (2, 3), (3, 2), (5, 1), (1, 4), (4, 4))

_SCALARS = {
    "alpha": "0.8",
    "beta": "-0.3",
    "best": "0",
    "nought": "0",
    "minus": "-1",
    "gain": "50",
    "datum": "1000",
}
_NOISE = [
    "function noise(seed, count)",
    "  integer, intent(in) :: seed, count",
    "  real :: noise(count)",
    "  integer :: n",
    "  noise = [(sin(real(mod(37 * n * n + 101 * seed * n + seed, 997)) + 0.5), n = 1, count)]",
    "end function noise",
    "function among(seed, count, choices)",
    "  integer, intent(in) :: seed, count",
    "  real, intent(in) :: choices(:)",
    "  real :: among(count)",
    "  among = choices(1 + mod(int(1000 * abs(noise(seed, count))), size(choices)))",
    "end function among",
]
_POWERS = "0.0, -nought, 0.0, -nought, 1.0, -1.0, 2.0, -2.0, 0.5, -0.5"


@dataclass(frozen=True)
class Program:
    seed: int
    number: int
    text: str
    arch: str
    fabric: tuple[int, int] | None
    schedule: int  # the seed of the emulator's scheduler
    scales: dict[str, float]  # of the lines of output that may differ by rounding, by their first word
    kinds: Kinds

    @property
    def forms(self) -> dict[int, list[str]]:
        """By line, as the comments there name them."""
        comments = ((n, line.partition("  ! ")[2]) for n, line in enumerate(self.text.split("\n"), 1))
        return {number: comment.split(", ") for number, comment in comments if comment}


def draw(seed: int, number: int, nudge: float = 0.0) -> Program:
    """The same arguments always give the same program. `nudge` only moves its thresholds."""
    writer = Writer(Random(f"{seed} {number}"), nudge)
    arch, fabric, schedule = writer.pick("wse3", "wse2"), writer.pick(*FABRICS), writer.integer(0, 999)
    options = f"--arch {arch}" + (f" --fabric {fabric[0]}x{fabric[1]}" if fabric else "")
    kinds = CHOICES[(number - 1) % len(CHOICES)]
    options += f" --precision {kinds.precision}"
    heading = f"! Program {number} of seed {seed}: F2WSE_EMULATOR_SEED={schedule} f2wse run {options}"
    dice = Random(f"matrices {seed} {number}")
    iteration = Iteration(dice).subroutine("iterate") if dice.randint(1, 6) == 1 else []
    writer.around.after += ["call iterate()"] * bool(iteration)
    lines = [heading, *map(kinds.applied_to, [*writer.program(), *iteration])]
    text = "".join(f"{row}\n" for line in lines for row in _wrapped(line))
    scales = {name: 10.0 ** writer.exponents[name] for name in FIELDS} | {"scalars": 1.0, "best": 0.0}
    return Program(seed, number, text, arch, fabric, schedule, scales, kinds)


class Writer(Structure, Levels, Switches):
    def program(self) -> list[str]:
        loop, around = self.time_loop(), self.around
        words = set(re.findall(r"\w+", " ".join([*loop, *(x for p in around.procedures for x in p.body)])))
        arrays = self.arrays(words)
        declarations, allocations = self.declarations(arrays)
        module = ["module state", "  implicit none", *indented(declarations), "end module state"]
        shared = ["use state", "implicit none"] if self.home == "module" else ["implicit none", *declarations]
        scalars = _SCALARS | {name: f"1e{exponent}" for name, exponent in self.factors.items()}
        start = [
            *(f"{name} = {value}" for name, value in scalars.items()),
            *allocations,
            "trace = 0; tally = 0; source = l1 + 2",
            f"steps = {self.pick(3, 4, 2, 3, 1, 4, 3, 4, 2, 3, 4, 0)} + command_argument_count()",
            f"width = {self.pick(41, 47, 55, 61)}",
            *(f"{name} = {value}" for name, value in arrays.items()),
        ]
        output = ["print *, 'integers', step, tally", "print reals, 'scalars', alpha, beta, trace"]
        output += [
            f"print reals, '{name}', {name}"
            for name in ("best", *FIELDS, *EXACT)
            if name in {*arrays, "best"}
        ]
        main = [*(f"use {name}" for name in around.modules), *shared, *LOCALS, *around.declarations]
        main += [*start, *around.before, *loop, *output, *around.after]
        internal = [line for p in around.procedures if not p.is_external for line in _subroutine(p, [])]
        return [
            *around.units,
            *(module if self.home == "module" else []),
            *(
                "program random",
                *indented(main),
                "contains",
                *indented(internal + _NOISE),
                "end program random",
            ),
            *(line for p in around.procedures if p.is_external for line in _subroutine(p, shared)),
        ]

    def arrays(self, words: set[str]) -> dict[str, str]:
        """The first values of the arrays that the program needs, in an order in which they can be set."""
        nan, infinity = "nought / nought", "1 / nought"
        special = f"[{_POWERS}, 3.0, {nan}, {nan}, {infinity}, -{infinity}]"
        spoilt = f" * among(@, [{nan}, spread(1.0, 1, 36)])" * self.has_nan
        flat = {name: f"1e{self.exponents[name]} * noise(@){spoilt}" for name in FIELDS}
        flat |= dict.fromkeys(("q", "w", "series", *(f"r{a + 1}" for a in self.axes)), "noise(@)")
        flat |= dict.fromkeys((*EXACT, "holes"), f"among(@, {special})")
        multiple = "among(@, [1.0, 2.0, 3.0, 4.0])"
        flat |= {
            "wet": "noise(@) > -0.4",
            "class": "nint(2 * noise(@))",
            "z": f"among(@, [{_POWERS}])",
            "level": "1000 + 0.01 * noise(@)",
            "rest": "300.17 + 0 * noise(@)",
            "base": f"scale(among(@, [41.0, 47.0, 55.0, 61.0, 3.0]), {self.pick(0, 0, 100, -100, -140)})",
            "parts": f"[base] * {multiple}",
            "bins": f"width * {multiple}",
        }
        needed = words | {*FIELDS, "q", "w", "series"} | ({"base"} if "parts" in words else set())
        return {
            name: f"reshape({value.replace('@', f'{seed}, size({name})')}, shape({name}))"
            for seed, (name, value) in enumerate(flat.items())
            if name in needed
        }

    def declarations(self, arrays: dict[str, str]) -> tuple[list[str], list[str]]:
        """Also gives the statements that allocate the arrays, if their sizes are not constants."""
        bounds = {name: self.bounds(name) for name in arrays if name not in ("w", "series")}
        bounds |= {name: f"l{name[1]}:n{name[1]}" for name in bounds if re.fullmatch(r"r\d", name)}
        types = {name: {"wet": "logical", "class": "integer"}.get(name, "real") for name in bounds}
        highs = {f"n{a + 1}": self.lows[a] + self.extents[a] - 1 for a in self.axes}
        reals, integers = [*_SCALARS, "width", *self.factors], ["step", "steps", "source", "tally"]
        lines = [
            "character(*), parameter :: reals = '(a, *(es16.8))'",
            f"integer, parameter :: {', '.join(f'l{a + 1} = {self.lows[a]}' for a in self.axes)}",
            f"real :: w(3), series(4), trace(4), {', '.join(reals)}",
            f"integer :: {', '.join(integers)}",
        ]
        if self.home != "common" and self.chance(3):
            lines.append(f"integer :: {', '.join(highs)}")
            lines += [f"{types[n]}, allocatable :: {n}({re.sub('[^,]+', ':', b)})" for n, b in bounds.items()]
            sizes = [f"{name} = {value} + command_argument_count()" for name, value in highs.items()]
            return lines, sizes + [f"allocate ({name}({ends}))" for name, ends in bounds.items()]
        lines += [f"integer, parameter :: {name} = {value}" for name, value in highs.items()]
        lines += [f"{types[name]} :: {name}({ends})" for name, ends in bounds.items()]
        if self.home == "common":
            members = self.shuffled([*bounds, "w", "series", "trace", *reals, *integers])
            lines += [f"common {', '.join(members[::2])}", f"common /more/ {', '.join(members[1::2])}"]
        return lines, []


def _subroutine(procedure: Procedure, shared: list[str]) -> list[str]:
    inside = [*shared, *procedure.declarations, *procedure.body]
    heading = f"{'recursive ' * procedure.is_recursive}subroutine {procedure.heading}"
    return [heading, *indented(inside), "end subroutine"]


def _wrapped(line: str) -> list[str]:
    """The comment stays on the first row, by whose number a statement is known."""
    code, mark, comment = line.partition("  ! ")
    if len(code) <= 120:
        return [line]
    cut = code.rindex(" ", 0, 118)
    return [f"{code[:cut]} &{mark}{comment}", *_wrapped(f"       {code[cut:]}")]
