"""How larger programs are put together: submodules, classes, pointers, error handlers and several loops."""

from functools import partial

from end_to_end.random_programs.grid import FIELDS, indented
from end_to_end.random_programs.procedures import LOCALS, Procedure
from end_to_end.random_programs.statements import tagged
from end_to_end.random_programs.storage import Storage

LONG_STEP = 120  # statements, whose straight code is too much for a PE


class Structure(Storage):
    def calls(self) -> list:
        own = (self.submodule, self.select_type, self.remapped, self.allocated_test, self.handler)
        return [*super().calls(), *(partial(self.afresh, kind) for kind in own)]

    def time_loop(self) -> list[str]:
        lines = super().time_loop()
        if self.chance(100):
            lines[1:1] = indented(self.afresh(self.long_step))
        if self.chance(8):  # between the two, the host may change what the device holds
            change = self.pick([], [f"{self.point(self.pick(*FIELDS))} = 0"], ["print *, 'integers', tally"])
            loop = tagged("do step = 1, 2", {"a second time loop"})
            lines += [*change, loop, *indented([*self.stencil(), *self.statement()]), "end do"]
        return lines

    def long_step(self) -> list[str]:
        self.sections = True
        first, second = self.fresh("first"), self.fresh("second")
        self.around.declarations.append(
            f"real, allocatable, dimension({self.deferred()}) :: {first}, {second}"
        )
        self.around.before.append(f"{first} = q; {second} = q")
        self.around.after.append(f"print reals, 'scalars', {first}, {second}")
        lines = []
        for number in range(LONG_STEP):
            new, old = (first, second)[:: 1 if number % 2 else -1]
            change = f"0.0{100 + number} * ({self.near(old)} * {self.at('q')} - {self.at(new)})"
            change += f" / (1 + abs({self.near(old)} - {self.near(old)}))"
            lines.append(
                tagged(f"{self.at(new)} = {self.at(new)} + {change} - 0.01 * {self.at(old)}", {"long steps"})
            )
        return lines

    def submodule(self) -> list[str]:
        name, field = self.fresh("library"), self.pick(*FIELDS)
        dummies = [f"real, intent(inout) :: u({self.deferred()})"]
        shift = f"cshift(u, {self.pick(1, -1)}, dim={self.pick(*self.axes) + 1})"
        body = [tagged(f"u = weight * (u - {shift})", {"submodules"}), "weight = 0.9 * weight"]
        heading, end = f"module subroutine in_{name}(u)", "end subroutine"
        definition = self.pick(
            [heading, *indented(dummies + body), end],
            [f"module procedure in_{name}", *indented(body), "end procedure"],
        )
        self.around.units += [
            f"module {name}",
            *indented(["interface", *indented([heading, *indented(dummies), end]), "end interface"]),
            "end module",
            f"submodule ({name}) of_{name}",
            "  real :: weight = 0.5",
            "contains",
            *indented(definition),
            "end submodule",
        ]
        self.around.modules.append(name)
        return [f"call in_{name}({field})"]

    def select_type(self) -> list[str]:
        name = self.fresh("model")
        self.around.declarations += [
            f"type {name}_t",
            "  real :: rate = 0.625",
            "end type",
            f"type, extends({name}_t) :: rich_{name}_t",
            "  real :: extra = -0.375",
            "end type",
            f"class({name}_t), allocatable :: {name}",
        ]
        self.around.before.append(f"allocate ({self.pick('', 'rich_')}{name}_t :: {name})")
        return [
            f"select type ({name})",
            f"{self.pick('type', 'class')} is (rich_{name}_t)",
            *indented(self.weighted([f"{name}%rate", f"{name}%extra"], "SELECT TYPE")),
            "class default",
            *indented(self.weighted([f"{name}%rate"], "SELECT TYPE")),
            "end select",
        ]

    def remapped(self) -> list[str]:
        """The pointers are aimed before the loop, or anew in each step."""
        pool, old, new = (self.fresh(stem) for stem in ("heap", "old", "new"))
        self.around.declarations += [
            f"real, allocatable, target :: {pool}(:)",
            f"real, pointer :: {old}({self.deferred()}), {new}({self.deferred()})",
        ]
        aims = [
            f"{old}({self.bounds('q')}) => {pool}(2:)",
            f"{new}({self.bounds('q')}) => {pool}(size(q) + {self.integer(2, 4)}:)",
        ]
        is_early = self.chance(2)
        self.around.before += [f"{pool} = noise(80, 2 * size(q) + 3)", *aims * is_early]
        self.around.after.append(f"print reals, 'scalars', {pool}")
        there, back = (self.smoothing(*x, False, "remapped pointers") for x in ((old, new), (new, old)))
        return [*aims * (not is_early), *there, *back]

    def allocated_test(self) -> list[str]:
        name = self.fresh("sponge")
        attribute, test = self.pick(("allocatable", "allocated"), ("pointer", "associated"))
        null = " => null()" * (attribute == "pointer")
        self.around.declarations.append(f"real, {attribute} :: {name}({self.deferred()}){null}")
        self.around.before.append(f"if (iargc() == {self.pick(0, 1)}) allocate ({name}, source=q)")
        whole = self.whole(self.pick(*FIELDS))
        return [tagged(f"if ({test}({name})) {whole} = {name} * {whole}", {"tests of allocation"})]

    def handler(self) -> list[str]:
        """A procedure without source, behind a test of the number of ranks, of a value or of the step."""
        name, ranks = self.fresh("notify"), self.fresh("ranks")
        outside = ["subroutine outside(code) bind(c, name='srand')", "  integer, value :: code"]
        interface = ["interface", *indented([*outside, "end subroutine"]), "end interface"]
        self.around.procedures.append(Procedure(name, [*LOCALS, *interface], ["call outside(step)"]))
        self.around.declarations.append(f"integer :: {ranks}")
        self.around.before.append(f"{ranks} = {self.pick(1, 1, 2)} + iargc()")
        self.loop_forms.add("calls without source")
        test = self.pick(f"{ranks} > 1", f"{ranks} > 1", "abs(beta) > 1e6", "step == 2")
        return [f"if ({test}) call {name}()"]
