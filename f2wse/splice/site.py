"""The code that stands before a region's statements. They stay, for when the device cannot run them."""

import platform
import sys
from functools import partial

from f2wse.fortran.source import Line
from f2wse.fortran.tree import INTEGER, LOGICAL, Type
from f2wse.frontend.to_stencil.access_paths import lineage
from f2wse.frontend.to_stencil.lifted_region import CallOutPlan, Lifted
from f2wse.ir.nodes import Field, Intent, Scalar, Table
from f2wse.loopir.nodes import Frame
from f2wse.splice.copies import copied
from f2wse.splice.edits import Code, Labelled, escapable, indented, quoted, users, when
from f2wse.splice.guards import GuardCode
from f2wse.splice.hooks import ON_HOST, REWINDING, Hooks
from f2wse.splice.names import visit
from f2wse.splice.project import Project
from f2wse.splice.variables import Variables

# runtime/fortran/f2wse_clocks.f90 makes the system calls of these.
HAS_CLOCKS = sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64")


def splice(lifted: Lifted, project: Project, checked: bool, settings: Code) -> None:
    """`checked` adds the hooks of `f2wse check`. `settings` tells the launcher of later regions' sizes."""
    opening, closing = _Site(lifted, project).code(checked, settings)
    project.attach(lifted.statements, indented(opening), indented(closing))


class _Site:
    def __init__(self, lifted: Lifted, project: Project) -> None:
        self.lifted = lifted
        self.project = project
        self.variables = Variables(lifted, project)
        self.names = self.variables.names
        self.status = self.names.local("status", INTEGER)
        # Whether each array was allocated for the device. The original loop is to find it as it was.
        self.fresh = {s: project.local(self.names.site, "fresh", LOGICAL) for s in lifted.allocations}
        region = lifted.region
        items: list[Scalar | Table | Field] = [*region.scalars, *region.tables, *region.fields]
        self.intents = {item.name: item.intent for item in items if item.name in lifted.variables}
        self.results = [name for name, intent in self.intents.items() if intent in (Intent.OUT, Intent.INOUT)]
        # What the call-outs may change in the program, and so what it must take back before it starts again.
        passed = [
            name for pause in lifted.pauses for name in (*pause.reads, *self.variables.written_by(pause))
        ]
        self.touched = [
            name for name in dict.fromkeys(passed) if self.variables.storages[name].role == "host"
        ]

    def code(self, checked: bool, settings: Code) -> tuple[Code, Code]:
        """What goes before the original statements, and what after them."""
        variables, status = self.variables, self.status
        self._set_pointers(overlays=False)
        bounds = variables.put_bounds()
        end = self.project.new_label(self.names.site)  # a jump, so the original stands in no new construct
        start = self._start(bounds)
        ending = Hooks(variables, status, self.results, checked).attach()
        jumps: Code = [
            f"if ({variables.text(flag)}) {users(jump.line.text)}" for flag, jump in self.lifted.ways_out
        ]
        code: Code = [
            "! f2wse: the device runs this, unless a guard leaves it to the original.",
            f"call f2wse_open({quoted(self.lifted.region.name)})",
            *(f"{flag} = .false." for flag in self.fresh.values()),
            *settings,
            *start,
            *self._run(bounds),
            *when(f"{status} == 0", variables.gets(self.results)),
            *(when(f"{status} == {REWINDING}", self._rewind()) if self.touched else []),
            f"if ({status} >= {ON_HOST}) call f2wse_close()",
            *(
                f"if ({status} == {ON_HOST} .and. {flag}) deallocate ({self.names.storage(storage)})"
                for storage, flag in self.fresh.items()
            ),
            *(when(f"{status} == 0", jumps) if jumps else []),
            f"if ({status} >= 0) go to {end}",
        ]
        return code, [*ending, Labelled(end, "continue")]

    def _start(self, bounds: Code) -> Code:
        names, label = self.names, self.project.name("start")
        code: Code = [f"if (.not. f2wse_wanted()) exit {label}"]
        code += GuardCode(self.variables, label, self.fresh).code()
        self._set_pointers(overlays=True)
        inputs = [name for name, intent in self.intents.items() if intent in (Intent.IN, Intent.INOUT)]
        first = [name for name in self.touched if not self.variables.storages[name].is_tag]
        steps = self.variables.puts(dict.fromkeys([*inputs, *first]))
        if HAS_CLOCKS and any(pause.timed for pause in self.lifted.pauses):
            steps.append(f"call {self._clocks('start')}()")
        return escapable(label, code + names.prelude() + steps + bounds)

    def _set_pointers(self, overlays: bool) -> None:
        """Spells all that later code needs, so that the pointers to it are set at the start.

        Those to overlays can be set only once the guards hold.
        """
        targets = (storage for own in self.lifted.targets.values() for storage in own)
        for storage in (*self.variables.storages.values(), *targets):
            is_overlay = lineage(storage)[0].overlay is not None
            is_reached = storage in self.lifted.access_paths or storage.is_slice or is_overlay
            if storage.role == "host" and not storage.is_tag and is_reached and is_overlay == overlays:
                self.names.storage(storage)

    def _run(self, bounds: Code) -> Code:
        run: Code = [f"{self.status} = f2wse_run()"]
        if not self.lifted.pauses:
            return run
        run.append(f"select case ({self.status})")
        for pause in self.lifted.pauses:
            run += [f"case ({pause.number})", *indented(self._pause(pause))]
        return ["do", *indented([*run, "case default", "  exit", "end select", *bounds]), "end do"]

    def _rewind(self) -> Code:
        storages = {name: self.variables.storages[name] for name in self.touched}
        aims = (line for s in storages.values() if s.is_tag for line in self.variables.aim_as_at_first(s))
        return [*aims, *self.variables.gets(name for name, s in storages.items() if not s.is_tag)]

    # Call-outs

    def _pause(self, pause: CallOutPlan) -> Code:
        host, project = pause.host, self.project
        frame, scope, label = host.origin.frame, host.statements[0].scope, project.name("pause")
        flags = {flag: project.local(scope, "jump", LOGICAL) for _, flag in host.jumps}
        jumps = {jump: [f"{flags[flag]} = .true.", f"exit {label}"] for jump, flag in host.jumps}
        gets, texts = self._operands(pause)
        code = copied(host.statements, jumps, partial(project.new_label, scope), str(project.number()), texts)
        code = [*gets, *code]
        if flags:
            code = [
                *(f"{name} = .false." for name in flags.values()),
                *escapable(label, code),
                *(f"call f2wse_put('{self.variables.named[flag]}', {name})" for flag, name in flags.items()),
            ]
        code = visit(project, frame, code, partial(self._exchange, pause))
        if not (pause.timed and HAS_CLOCKS):
            return code
        time = self.names.local("nanoseconds", Type("integer", 8))
        setting = [f"call f2wse_get('@', {time})", f"call {self._clocks('set')}({time})"]  # see host/visit.py
        return [*setting, *code, f"call {self._clocks('release')}()"]

    def _clocks(self, verb: str) -> str:
        self.project.has_clocks = True
        return self.project.borrow(self.names.site, "f2wse_clocks", f"f2wse_{verb}_clocks")

    def _operands(self, pause: CallOutPlan) -> tuple[Code, dict[Line, str]]:
        """What gets the items that the device has worked out, and their statements' new text."""
        gets: Code = []
        texts: dict[Line, str] = {}
        for operand in reversed(pause.host.operands):
            line, scope, item = operand.statement.line, operand.statement.scope, operand.item
            own = {
                self.variables.named[s]: self.project.local(scope, "item", s.type) for s in operand.storages
            }
            gets += (f"call f2wse_get('{name}', {local})" for name, local in own.items())
            text = texts.get(line, users(line.text))
            texts[line] = text[: item.start] + ", ".join(own.values()) + text[item.end :]
        return gets, texts

    def _exchange(self, pause: CallOutPlan, frame: Frame, code: Code) -> Code:
        variables = self.variables
        return [
            *variables.gets(variables.owned_by(frame, pause.reads)),
            *variables.recall(frame, pause.kept),
            *code,
            *(() if frame.caller else variables.aim_overlays_again(pause)),
            *variables.puts(variables.owned_by(frame, variables.written_by(pause))),
            *variables.keep(frame, pause.kept),
        ]
