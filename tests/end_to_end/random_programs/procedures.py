"""Calls from the time loop: COMMON, optional arguments, and call-outs that reallocate."""

from dataclasses import dataclass, field
from random import Random

from end_to_end.random_programs.grid import FIELDS, indented
from end_to_end.random_programs.statements import Statements, tagged

LOCALS = [
    "real :: t, total, since, until, spent",
    "integer :: i, j, k, stage, status",
    "character(12) :: note",
]
REALLOCATION = "call-outs that reallocate"

# A member of a COMMON block: its declaration, and a statement that gives it a value.
_MEMBERS = {
    "kappa": ("real :: kappa", "kappa = 0.625"),
    "table": ("real :: table(3)", "table = [0.25, -0.875, 0.5]"),
    "calls": ("integer :: calls", "calls = 1"),
    "scheme": ("character(6) :: scheme", "scheme = 'upwind'"),
    "flag": ("logical(1) :: flag", "flag = .true."),
    "wide": ("real(8) :: wide", "wide = 1d0"),
    "tag": ("character(3) :: tag", "tag = 'abc'"),
}
# How an argument comes to be absent or present: its declaration, and the statement that makes it present.
_SCALARS = (
    ("real, allocatable :: {}", "{} = 0.375"),
    ("real, pointer :: {} => null()", "allocate ({}, source=0.375)"),
)
_ARRAYS = (
    ("real, allocatable :: {}(:)", "{} = w"),
    ("real, pointer :: {}(:) => null()", "allocate ({}(3), source=w)"),
)


@dataclass
class Procedure:
    heading: str  # after SUBROUTINE
    declarations: list[str]
    body: list[str]
    is_external: bool = False
    is_recursive: bool = False


@dataclass
class Surroundings:
    """What the calls need of the main program."""

    procedures: list[Procedure] = field(default_factory=list)
    units: list[str] = field(default_factory=list)  # the lines of modules and submodules
    modules: list[str] = field(default_factory=list)  # those that the main program uses
    declarations: list[str] = field(default_factory=list)
    before: list[str] = field(default_factory=list)
    after: list[str] = field(default_factory=list)


class Procedures(Statements):
    def __init__(self, dice: Random, nudge: float) -> None:
        super().__init__(dice, nudge)
        self.home = self.pick("program", "program", "module", "common")  # of the variables
        self.around = Surroundings()
        self.loop_forms: set[str] = set()  # these count as offloaded if the time loop is
        self._names = 0

    def fresh(self, stem: str) -> str:
        self._names += 1
        return f"{stem}{self._names}"

    def weighted(self, coefficients: list[str], form: str) -> list[str]:
        """A stencil that may use the coefficients, and a statement that surely uses one."""
        self.coefficients = coefficients
        lines, whole = self.stencil(), self.whole(self.pick(*FIELDS))
        self.coefficients = []
        return [*lines, tagged(f"{whole} = {self.pick(*coefficients)} * {whole}", {form})]

    def is_external(self) -> bool:
        return self.home != "program" and self.chance(2)

    def plain_call(self) -> list[str]:
        name = self.fresh("part")
        self.around.procedures.append(Procedure(name, LOCALS, self.statement(), self.is_external()))
        return [f"call {name}()"]

    def call_with_common(self) -> list[str]:
        """The main program does not declare the block."""
        name = self.fresh("scheme")
        members = self.shuffled(
            ["kappa", "calls", *(m for m in list(_MEMBERS)[1:] if m != "calls" and self.chance(2))]
        )
        block = [*(_MEMBERS[member][0] for member in members), f"common /of_{name}/ {', '.join(members)}"]
        uses = {
            "kappa": "kappa",
            "calls": "(1.0 / calls)",
            "table": f"table({self.integer(1, 3)})",
            "scheme": f"merge(0.25, 0.75, scheme == '{self.pick('upwind', 'upwind', 'u', 'upward')}')",
            "tag": "merge(0.5, -0.5, tag /= 'abc')",
            "flag": "merge(0.875, 0.125, flag)",
        }
        body = self.weighted([uses[m] for m in members if m in uses], "COMMON that only a callee declares")
        body += self.pick([], ["calls = calls + 1"], ["calls = calls + 1", "kappa = 0.75 * kappa"])
        output = ["print *, 'integers', calls", "print reals, 'scalars', kappa"]
        self.around.procedures += [
            Procedure(name, [*LOCALS, *block], body, self.is_external()),
            Procedure(f"start_{name}", block, [_MEMBERS[m][1] for m in members], self.is_external()),
            Procedure(f"show_{name}", block, output, self.is_external()),
        ]
        self.around.before.append(f"call start_{name}()")
        self.around.after.append(f"call show_{name}()")
        return [f"call {name}()"]

    def call_with_optional(self) -> list[str]:
        name, is_array = self.fresh("damp"), self.chance(3)
        dummy = f"real, intent(in), optional :: extra{'(:)' * is_array}"
        actual, form = self.pick("", "w" if is_array else "0.375"), "optionals"
        if not self.chance(3):
            actual, (declaration, definition) = (
                self.fresh("given"),
                self.pick(*(_ARRAYS if is_array else _SCALARS)),
            )
            self.around.declarations.append(declaration.format(actual))
            if self.chance(3):
                self.around.before.append(definition.format(actual))
            else:
                form = "optionals absent by status"
        value = self.pick("0.25", "0.25", "extra(2)" if is_array else "extra")
        body = ["weight = 0.75", f"if (present(extra)) weight = {value}"]
        body += self.weighted(["weight", "merge(0.5, -1.0, present(extra))"], form)
        self.around.procedures.append(Procedure(f"{name}(extra)", [dummy, "real :: weight", *LOCALS], body))
        if self.chance(3):
            self.around.procedures.append(Procedure(f"via_{name}(extra)", [dummy], [f"call {name}(extra)"]))
            name = f"via_{name}"
        return [f"call {name}({actual})"]

    def reallocation(self) -> list[str]:
        self.loop_forms.add(REALLOCATION)
        name, item = self.fresh("history"), self.probe()
        self.forms.clear()
        if self.chance(3):
            self.around.declarations += [f"type {name}_t", "  real, allocatable :: items(:)", "end type"]
            self.around.declarations.append(f"type({name}_t) :: {name}")
            name += "%items"
        else:
            self.around.declarations.append(f"real, allocatable :: {name}(:)")
        self.around.before.append(f"{name} = [0.5]")
        self.around.after += [f"print *, 'integers', size({name})", f"print reals, 'scalars', {name}"]
        growth = self.pick(
            lambda: f"{name} = [{name}, {item}]",
            lambda: f"{name} = [{item}, {name}]",
            lambda: f"{name} = [0.25, pack(r1, r1 > series(step))]",
            lambda: f"call {self.appender()}({name}, {item})",
        )()
        use = self.pick(
            lambda: [],
            lambda: [f"alpha = 1.0 / size({name})"],
            lambda: [f"tally = tally + ubound({name}, 1)"],
            lambda: [f"beta = {name}({self.pick('1', f'size({name})')})"],
            lambda: self.weighted([f"(1.0 / size({name}))", f"{name}(1)"], REALLOCATION),
        )()
        return [self.pick("", "", "if (step > 1) ") + growth, *use]

    def appender(self) -> str:
        name = self.fresh("append")
        declarations = ["real, allocatable :: list(:), longer(:)", "real, intent(in) :: item"]
        body = self.pick(
            ["list = [list, item]"],
            [
                "allocate (longer(size(list) + 1))",
                "longer(:) = [list, item]",
                "call move_alloc(longer, list)",
            ],
        )
        self.around.procedures.append(Procedure(f"{name}(list, item)", declarations, body))
        return name

    def calls(self) -> list:
        return [self.call_with_common, self.call_with_optional, self.reallocation] * 2

    def time_loop(self) -> list[str]:
        def leave() -> list[str]:
            return [f"if (step == {self.integer(2, 3)} .and. beta > {self.threshold(-0.21937)}) exit"]

        kinds = [*[self.statement] * 16, *self.calls(), self.plain_call, leave]
        body = self.stencil()
        for _ in range(self.integer(0, 4)):
            body += self.pick(*kinds)()
        forms = self.loop_forms | ({"COMMON"} if self.home == "common" else set())
        return [tagged("do step = 1, steps", forms | {"time loop"}), *indented(body), "end do"]
