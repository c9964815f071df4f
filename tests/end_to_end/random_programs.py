"""A Hypothesis strategy for random stencil programs, and the check that gfortran and both devices agree.

Every program is valid, in bounds and well conditioned by construction: values stay within [-1, 1], and a
condition either is exact or compares with a threshold that nothing is likely to round across. Not every
program can be offloaded: some update in place against the direction of a dependence.
"""

import json
from dataclasses import dataclass
from pathlib import Path

import support
from hypothesis import strategies as st

import f2wse

FIELDS = ("a", "b", "c", "d")
INDICES = "ijk"
FABRICS = (None, None, (1, 1), (2, 3), (3, 2), (5, 1), (1, 4), (4, 4))


@dataclass(frozen=True)
class Program:
    text: str
    arch: str
    fabric: tuple[int, int] | None
    seed: int  # of the emulator's scheduler

    def __repr__(self) -> str:
        return f"! --arch {self.arch}, fabric {self.fabric}, F2WSE_EMULATOR_SEED={self.seed}\n{self.text}"


def shifted(name: str, offset: int) -> str:
    return f"{name}{offset:+}" if offset else name


class Writer:
    """The grid runs from l1 to n1 and so on. A field may have a border beyond that, which is only printed."""

    def __init__(self, draw) -> None:
        self.draw = draw
        self.rank = self.pick(2, 3, 1, 3, 2)
        self.axes = range(self.rank)
        self.radius = self.pick(1, 1, 2, 3)
        self.extents = [2 * self.radius + self.integer(3, 16 if self.rank == 1 else 6) for _ in self.axes]
        self.lows = [self.pick(1, 1, 0, -3, 4) for _ in self.axes]
        self.padded = {name for name in FIELDS if self.chance(5)}
        self.sections = False  # whether reads are array sections, not elements
        self.margins: list[list[int]] = []  # for each axis, the cells left out at each end

    def integer(self, low: int, high: int) -> int:
        return self.draw(st.integers(low, high))

    def pick(self, *choices):
        return choices[self.integer(0, len(choices) - 1)]

    def chance(self, one_in: int) -> bool:
        return self.integer(1, one_in) == one_in

    # Expressions

    def new_box(self) -> None:
        self.margins = [
            [self.pick(self.radius, self.radius, self.integer(0, self.radius + 1)) for _ in "lh"]
            for _ in self.axes
        ]

    def ends(self, axis: int, offset: int = 0) -> tuple[str, str]:
        low, high = self.margins[axis]
        return shifted(f"l{axis + 1}", low + offset), shifted(f"n{axis + 1}", offset - high)

    def subscript(self, axis: int, offset: int = 0) -> str:
        return ":".join(self.ends(axis, offset)) if self.sections else shifted(INDICES[axis], offset)

    def at(self, name: str, offsets=None) -> str:
        return f"{name}({', '.join(self.subscript(a, offsets[a] if offsets else 0) for a in self.axes)})"

    def offsets(self) -> list[int]:
        moving = self.axes if self.chance(3) else [self.pick(*self.axes)]
        return [
            self.integer(-self.margins[a][0], self.margins[a][1]) if a in moving else 0 for a in self.axes
        ]

    def read(self, written: tuple[str, ...]) -> str:
        """`written` are the fields that this loop sets. It seldom reads their neighbours."""
        name = self.pick(*FIELDS, "q")
        return self.at(name, self.offsets() if name not in written or self.chance(8) else None)

    def coefficient(self) -> str:
        choices = [
            "0.75",
            "(-0.5)",
            "alpha",
            "beta",
            f"w({self.integer(1, 3)})",
            "series(step)",
            "(1.0 / step)",
        ]
        if not self.sections:
            axis = self.pick(*self.axes)
            choices += [
                f"r{axis + 1}({self.subscript(axis, self.offsets()[axis])})",
                f"({INDICES[axis]} / 32.0)",
            ]
        return self.pick(*choices)

    def condition(self, written: tuple[str, ...]) -> str:
        choices = [
            lambda: f"{self.read(written)} > 0.13719",
            lambda: self.at("wet", self.offsets()),
            lambda: f"{self.at('class', self.offsets())} /= 1",
            lambda: f"({self.condition(written)}) .and. .not. ({self.condition(written)})",
        ]
        if not self.sections:
            choices += [
                lambda: f"mod({' + '.join(INDICES[: self.rank])} + step, 2) == 0",
                lambda: f"i <= l1 + 2 .or. {INDICES[self.rank - 1]} == n{self.rank} - 2",
            ]
        return self.pick(*choices)()

    def value(self, written: tuple[str, ...], depth: int = 2) -> str:
        def inner() -> str:
            return self.value(written, depth - 1)

        def weighted_sum() -> str:
            terms = [
                self.pick("", f"{self.coefficient()} * ") + self.read(written)
                for _ in range(self.integer(2, 6))
            ]
            rest = "".join(self.pick(" + ", " - ") + term for term in terms[1:])
            return f"(({terms[0]}{rest}) / {len(terms)}.0)"

        if depth == 0:
            return self.read(written)
        return self.pick(
            weighted_sum,
            weighted_sum,
            lambda: f"(0.5 * ({inner()} {self.pick('+', '-')} {inner()}))",
            lambda: f"({inner()} * {inner()})",
            lambda: f"({self.coefficient()} * {inner()})",
            lambda: f"({inner()} / (2.5 + {inner()}))",
            lambda: f"{self.pick('min', 'max')}({inner()}, {inner()})",
            lambda: f"merge({inner()}, {inner()}, {self.condition(written)})",
            lambda: self.pick(
                "abs({})", "(-{})", "({})**2", "sin({})", "tanh({})", "exp({} - 1)", "sqrt(0.6 + 0.4 * {})"
            ).format(inner()),
            lambda: f"sign({inner()}, {self.at('q', self.offsets())})",
        )()

    # Statements

    def loops(self, body: list[str], sweep: int | None = None, backwards: bool = False) -> list[str]:
        for axis in self.draw(st.permutations(self.axes)):
            low, high = self.ends(axis)
            step = (-1 if backwards else 1) if axis == sweep else self.pick(1, 1, 1, 1, 1, 1, -1, 2)
            limits = f"{high}, {low}, -1" if step < 0 else f"{low}, {high}" + ", 2" * (step == 2)
            body = [f"do {INDICES[axis]} = {limits}", *indented(body), "end do"]
        return body

    def nest(self) -> list[str]:
        written = tuple(self.pick(*FIELDS) for _ in range(self.pick(1, 1, 2)))
        body = []
        for name in written:
            target = self.at(name, self.offsets() if self.chance(8) else None)
            value = self.value(written)
            match self.pick("plain", "plain", "plain", "temporary", "if", "else", "cycle"):
                case "plain":
                    body += [f"{target} = {value}"]
                case "temporary":
                    body += [f"t = {value}", f"{target} = 0.5 * t * (t + {self.read(written)})"]
                case "if":
                    body += [f"if ({self.condition(written)}) {target} = {value}"]
                case "else":
                    body += [f"if ({self.condition(written)}) then", f"  {target} = {value}", "else"]
                    body += [f"  {target} = {self.value(written, 1)}", "end if"]
                case "cycle":
                    body += [f"if ({self.condition(written)}) cycle", f"{target} = {value}"]
        return self.loops(body)

    def array_statement(self) -> list[str]:
        name = self.pick(*FIELDS)
        form = self.pick("section", "where", "forall")
        self.sections = form != "forall"
        assignment = f"{self.at(name)} = {self.value(())}"
        if form == "forall":
            ranges = ", ".join(f"{INDICES[axis]} = {':'.join(self.ends(axis))}" for axis in self.axes)
            return [f"forall ({ranges}) {assignment}"]
        if form == "section":
            return [assignment]
        otherwise = ["elsewhere", f"  {self.at(name)} = {self.value((), 1)}"] if self.chance(2) else []
        return [f"where ({self.condition(())})", f"  {assignment}", *otherwise, "end where"]

    def whole(self, name: str) -> str:
        return (
            f"{name}({', '.join(f'l{a + 1}:n{a + 1}' for a in self.axes)})" if name in self.padded else name
        )

    def copy(self) -> list[str]:
        first, second, third = (self.whole(name) for name in self.draw(st.permutations(FIELDS))[:3])
        shift = f"{self.pick(1, -1, 2)}, dim={self.pick(*self.axes) + 1}"
        return self.pick(
            [f"{first} = {second}"],
            [f"{first} = {second}", f"{second} = {third}"],
            [f"{third} = {first}", f"{first} = {second}", f"{second} = {third}"],
            [f"{first} = 0.5 * ({first} - cshift({second}, {shift}))"],
            [f"{first} = 0.5 * ({second} + eoshift({second}, {shift}))"],
        )

    def boundary(self) -> list[str]:
        self.sections = True
        name = self.pick(*FIELDS)
        lines = []
        for _ in range(self.integer(1, 3)):
            fixed = (
                {self.pick(*self.axes), self.pick(*self.axes)} if self.chance(4) else {self.pick(*self.axes)}
            )
            pairs = (("l{}", "l{}+1"), ("n{}", "n{}-1"), ("l{}", "n{}-1"), ("n{}", "l{}+1"))
            planes = {axis: [end.format(axis + 1) for end in self.pick(*pairs)] for axis in sorted(fixed)}
            sides = zip(*(planes.get(axis, [self.subscript(axis)] * 2) for axis in self.axes), strict=True)
            target, source = (f"{name}({', '.join(side)})" for side in sides)
            lines.append(f"{target} = {self.pick(source, source, f'-{source}', '0.25', 'series(step)')}")
        return lines

    def point(self) -> str:
        parts = (shifted(f"l{a + 1}", self.integer(0, self.extents[a] - 1)) for a in self.axes)
        first, *rest = parts
        return f"{self.pick(*FIELDS)}({', '.join([self.pick(first, 'source', 'l1 + step'), *rest])})"

    def source_or_probe(self) -> list[str]:
        point = self.point()
        return [
            self.pick(
                f"{point} = 0.5 * ({point} + series(step))", f"trace(step) = {point}", f"beta = {point}"
            )
        ]

    def reduction(self) -> list[str]:
        if self.chance(2):
            self.sections = True
            value = self.value((), 1)
            return [
                self.pick(
                    f"beta = maxval({value})", f"beta = minval({value})", f"beta = sum({value}) / size(q)"
                )
            ]
        value = self.value((), 1)
        update, result = self.pick(
            (f"total + {value}", "total / size(q)"), (f"max(total, abs({value}))", "total")
        )
        return ["total = 0", *self.loops([f"total = {update}"]), f"beta = {result}"]

    def sweep(self) -> list[str]:
        name, axis, backwards = self.pick(*FIELDS), self.pick(*self.axes), self.chance(2)
        if self.rank < 3 and not self.chance(4):  # there it is always a horizontal recurrence
            return self.nest()
        self.margins[axis][backwards] = max(self.margins[axis][backwards], 1)
        previous = self.at(name, [(1 if backwards else -1) * (a == axis) for a in self.axes])
        return self.loops(
            [f"{self.at(name)} = 0.5 * ({previous} + {self.value((name,), 1)})"], axis, backwards
        )

    def control(self) -> list[str]:
        return self.pick(
            lambda: [f"if (mod(step, 2) == 0) print *, step, 1.0, beta, {self.point()}"],
            lambda: [f"if (step == {self.integer(2, 3)} .and. beta > -0.21937) exit"],
            lambda: ["if (mod(step, 2) == 1) then", *indented(self.nest()), "end if"],
            lambda: ["do stage = 1, 2", *indented(self.nest()), "end do"],
            lambda: ["alpha = 0.9 * alpha"],
        )()

    def statement(self, first: bool) -> list[str]:
        self.sections = False
        self.new_box()
        kinds = [self.nest, self.nest, self.array_statement]
        if not first:
            kinds += [
                self.copy,
                self.copy,
                self.boundary,
                self.source_or_probe,
                self.reduction,
                self.sweep,
                self.control,
            ]
        return self.pick(*kinds)()

    # The program

    def bounds(self, name: str) -> str:
        pad = name in self.padded
        return ", ".join(f"{shifted(f'l{a + 1}', -pad)}:{shifted(f'n{a + 1}', 2 * pad)}" for a in self.axes)

    def declarations(self) -> list[str]:
        arrays = [("real", name, self.bounds(name)) for name in (*FIELDS, "q")]
        arrays += [("logical", "wet", self.bounds("wet")), ("integer", "class", self.bounds("class"))]
        arrays += [("real", f"r{a + 1}", f"l{a + 1}:n{a + 1}") for a in self.axes]
        highs = {f"n{a + 1}": self.lows[a] + self.extents[a] - 1 for a in self.axes}
        lines = [
            f"integer, parameter :: {', '.join(f'l{a + 1} = {self.lows[a]}' for a in self.axes)}",
            "real :: alpha, beta, t, total, w(3), series(4), trace(4)",
            "integer :: i, j, k, step, steps, stage, source",
        ]
        if not self.chance(3):
            lines += [f"integer, parameter :: {name} = {value}" for name, value in highs.items()]
            return lines + [f"{kind} :: {name}({bounds})" for kind, name, bounds in arrays]
        lines += [f"integer :: {', '.join(highs)}"]
        lines += [
            f"{kind}, allocatable :: {name}({', '.join(':' * self.rank if name[0] != 'r' else ':')})"
            for kind, name, _ in arrays
        ]
        lines += [f"{name} = {value} + command_argument_count()" for name, value in highs.items()]
        return lines + [f"allocate ({name}({bounds}))" for _, name, bounds in arrays]

    def program(self) -> str:
        reals = [*FIELDS, "q", *(f"r{a + 1}" for a in self.axes), "w", "series"]
        lines = self.declarations()
        lines += [
            f"{name} = reshape(noise({n}, size({name})), shape({name}))" for n, name in enumerate(reals)
        ]
        lines += [
            "wet = reshape(noise(20, size(wet)), shape(wet)) > -0.4",
            "class = reshape(nint(2 * noise(21, size(class))), shape(class))",
            "alpha = 0.8; beta = -0.3; trace = 0; source = l1 + 2",
            f"steps = {self.pick(3, 4, 2, 3, 1, 4, 3, 0)} + command_argument_count()",
        ]
        body = [line for n in range(self.integer(1, 5)) for line in self.statement(first=n == 0)]
        lines += ["do step = 1, steps", *indented(body), "end do"]
        # The 1.0 gives the comparison a scale, even where a field has cancelled to nothing.
        lines += ["print *, step, 1.0, alpha, beta, trace", *(f"print *, 1.0, {name}" for name in FIELDS)]
        text = [
            "program random",
            "  implicit none",
            *indented(lines),
            "contains",
            *indented(NOISE),
            "end program random",
        ]
        return "".join(f"{piece}\n" for line in text for piece in wrapped(line))


NOISE = [
    "function noise(seed, count)",
    "  integer, intent(in) :: seed, count",
    "  real :: noise(count)",
    "  integer :: n",
    "  noise = [(sin(real(mod(37 * n * n + 101 * seed * n + seed, 997)) + 0.5), n = 1, count)]",
    "end function noise",
]


def indented(lines: list[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def wrapped(line: str) -> list[str]:
    if len(line) <= 120:
        return [line]
    cut = line.rindex(" ", 0, 118)
    return [f"{line[:cut]} &", *wrapped(f"       {line[cut:]}")]


@st.composite
def programs(draw) -> Program:
    writer = Writer(draw)
    return Program(
        writer.program(), writer.pick("wse3", "wse2"), writer.pick(*FABRICS), writer.integer(0, 999)
    )


@dataclass(frozen=True)
class Outcome:
    whole: bool  # the time loop ran on the device
    part: bool  # some region did
    reasons: tuple[str, ...]  # the codes of what was declined


def check(program: Program, folder: Path) -> Outcome:
    """Raises AssertionError on a mismatch. Reusing the folder saves compiling the Fortran runtime again."""
    source, out = support.write(folder, program.text), folder / "out"
    expected = support.gfortran_output([source], folder)
    translation = f2wse.translate(source, out, arch=program.arch, fabric=program.fabric)
    reasons = tuple(diagnostic.code for diagnostic in translation.declined)
    assert "internal-error" not in reasons, "\n".join(map(str, translation.declined))
    (out / "run.json").unlink(missing_ok=True)
    support.succeed(["make"], out)
    for device in ("numpy", "emulator"):
        done = support.succeed(
            [out / "app"], folder, F2WSE_DEVICE=device, F2WSE_EMULATOR_SEED=str(program.seed)
        )
        try:
            support.assert_same_output(expected, done.stdout)
        except AssertionError as mismatch:
            raise AssertionError(f"on {device}: {mismatch}") from None
    if not (out / "run.json").exists():
        return Outcome(False, False, reasons)
    ran = support.Run([source], out, "", "").launches
    lines = [
        region["line"]
        for region in json.loads((out / "report.json").read_text())["regions"]
        if region["name"] in ran
    ]
    time_loop = program.text.split("\n").index("  do step = 1, steps") + 1
    return Outcome(time_loop in lines, bool(lines), reasons)
