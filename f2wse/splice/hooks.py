"""The hooks of `f2wse check`: the original statements show the launcher what the device should have got.

f2wse/host/check/lockstep.py is the other side.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from f2wse.analysis.lifted import Lifted, Pause
from f2wse.analysis.plain import Frame, Storage
from f2wse.analysis.pointers import NULL
from f2wse.analysis.routes import is_in_records
from f2wse.fortran import tree
from f2wse.fortran.goto_loops import is_goto_loop
from f2wse.fortran.source import Line
from f2wse.ir.nodes import Intent, Swap
from f2wse.ir.walk import statements
from f2wse.passes.steps import time_loop
from f2wse.splice.edits import Code, indented, quoted, when
from f2wse.splice.names import Names
from f2wse.splice.project import USES, Project

FOLLOWING = -2  # what f2wse_run gives under a check


def _in(frame: Frame, code: Code) -> Code:
    """Outside the site, the modules are not in use."""
    return ["block", *indented([*USES, *code]), "end block"] if frame.caller else code


def _ends_loop(line: Line, scope: tree.Scope, inside: Sequence[tree.Statement]) -> bool:
    """Whether the line's label ends a loop other than those in these statements."""
    own = set(tree.walk(inside))
    loops = (s for s in tree.walk(scope.unit.body) if isinstance(s, tree.Do | tree.While) and s not in own)
    return any(loop.lines[-1] is line for loop in loops)


class Hooks:
    def __init__(
        self, lifted: Lifted, project: Project, names: Names, text: Callable[[Storage], str]
    ) -> None:
        """`text` spells a variable that passes between host and device."""
        self.lifted = lifted
        self.project = project
        self.names = names
        self.text = text
        self.region = quoted(lifted.region.name)
        self.flags = {storage: name for name, storage in lifted.variables.items() if not storage.path}
        # A statement that is inlined twice is two call-outs.
        self.sites: dict[tree.Block, list[Pause]] = defaultdict(list)
        for pause in lifted.pauses:
            self.sites[pause.host.statements].append(pause)

    def obstacle(self) -> str | None:
        """Why the region cannot be checked, if it cannot."""
        hosted = [statement for block in self.sites for statement in block]
        if len(set(hosted)) < len(hosted):
            return "its call-outs overlap"
        calls = [(f.call,) for pause in self.lifted.pauses for f in pause.host.origin.frame.chain() if f.call]
        jumps = [jump for pause in self.lifted.pauses for jump, _ in pause.host.jumps]
        jumps += (jump for _, jump in self.lifted.ways_out)
        for block in (*self.sites, *calls, *((jump,) for jump in jumps)):
            attachments, first = self.project.attachments[block[0].scope.file], block[0].line
            if first.included or block[-1].lines[-1].included:
                return f"the statement at {first.file}:{first.first} stands in an included file"
            last = attachments.whole(block[-1].lines[-1])
            if _ends_loop(last, block[0].scope, block) and (
                block[-1].lines[1:] or attachments.is_jumped_to(last)
            ):
                return f"the label at line {last.first} has two uses; end the loop with END DO"
        moved = self._moved_in_calls()
        for name in (
            name for pause in self.lifted.pauses for name in self._far(pause, pause.reads + pause.writes)
        ):
            if name in moved or is_in_records(self.lifted.variables[name]):
                return f"{name} has no fixed place in memory during the call-outs in procedures"
        return None

    def attach(self, status: str) -> Code:
        """Gives what must follow the original statements."""
        for block, pauses in self.sites.items():
            self._call_out(block, pauses)
        for _, jump in self.lifted.ways_out:
            self._attach([jump], before=self._ending(status, jump))
        first = self.lifted.statements[0]
        if time_loop(self.lifted.region) and isinstance(first, tree.Do | tree.While):
            hook = when(f"f2wse_step({self.region})", self._results(None))
            before, after = (hook, []) if is_goto_loop(first) else ([], hook)
            self.project.attachments[first.scope.file].attach(first.line, before, after, ends_loop=False)
        return self._ending(status, None)

    def _attach(self, block: Sequence[tree.Statement], before: Code, after: Code | None = None) -> None:
        scope = block[0].scope
        attachments = self.project.attachments[scope.file]
        first, last = block[0].line, block[-1].lines[-1]
        attachments.attach(first, before, [], _ends_loop(attachments.whole(first), scope, block))
        attachments.attach(last, [], after or [], _ends_loop(attachments.whole(last), scope, block))

    def _ending(self, status: str, taken: tree.Jump | None) -> Code:
        meeting = when(f"f2wse_meet({self.region}, '0', '')", self._results(taken))
        return when(f"{status} == {FOLLOWING}", [*meeting, "call f2wse_close()"])

    def _results(self, taken: tree.Jump | None) -> Code:
        region = self.lifted.region
        intents = {
            item.name: item.intent
            for items in (region.scalars, region.tables, region.fields)
            for item in items
        }
        outputs = (name for name in self.lifted.variables if intents.get(name) in (Intent.OUT, Intent.INOUT))
        return [
            *self._puts(outputs),
            *self._flags(((jump, flag) for flag, jump in self.lifted.ways_out), taken),
        ]

    def _flags(self, jumps: Iterable[tuple[tree.Jump, Storage]], taken: tree.Jump | None) -> Code:
        return [
            f"call f2wse_put('{self.flags[flag]}', .{str(jump is taken).lower()}.)" for jump, flag in jumps
        ]

    def _puts(self, names: Iterable[str]) -> Code:
        code: Code = []
        for name in dict.fromkeys(names):
            storage = self.lifted.variables[name]
            if storage.is_tag:
                code += self._tag(name, storage)
            elif storage.path:
                code.append(f"call f2wse_put('{name}', {self.text(storage)})")
        return code

    def _tag(self, name: str, tag: Storage) -> Code:
        """The number of the pointer's target, if the site can see the pointer."""
        assert tag.parent
        if self.lifted.routes[tag.parent].is_pointer:
            return []
        pointer, number = self.names.storage(tag.parent), self.text(tag)
        tests = (
            f"if (associated({pointer}, {self.names.storage(target)})) {number} = {n}"
            for n, target in enumerate(self.lifted.targets[tag])
        )
        code: Code = [
            "intrinsic :: associated",
            f"{number} = {NULL}",
            *tests,
            f"call f2wse_put('{name}', {number})",
        ]
        return ["block", *indented(code), "end block"]

    # Call-outs

    def _own(self, frame: Frame, names: Iterable[str]) -> Iterator[str]:
        for name in names:
            storage = self.lifted.variables[name]
            if storage.path and (storage.owner is frame if storage.owner else not frame.caller):
                yield name

    def _far(self, pause: Pause, names: Sequence[str]) -> list[str]:
        """Those that only the callers of the call-out's procedure can name."""
        callers = list(pause.host.origin.frame.chain())[1:]
        return [
            n for frame in callers for n in self._own(frame, names) if not self.lifted.variables[n].is_tag
        ]

    def _moved_in_calls(self) -> set[str]:
        own = {(line.file, line.first) for statement in self.lifted.statements for line in statement.lines}
        swaps = (s for s in statements(self.lifted.region.body) if isinstance(s, Swap))
        return {
            name for s in swaps if (s.source.file, s.source.line) not in own for name in (s.first, s.second)
        }

    def _call_out(self, block: tree.Block, pauses: list[Pause]) -> None:
        frame = pauses[0].host.origin.frame

        def hook(function: str, part: Callable[[Pause], Sequence[str]], more: Code) -> Code:
            far = dict.fromkeys(name for pause in pauses for name in self._far(pause, part(pause)))
            near = (name for pause in pauses for name in self._own(pause.host.origin.frame, part(pause)))
            return _in(frame, when(f"{function}, {quoted(' '.join(far))})", [*self._puts(near), *more]))

        def resume(taken: tree.Jump | None) -> Code:
            flags = self._flags((pair for pause in pauses for pair in pause.host.jumps), taken)
            return hook(f"f2wse_resume({self.region}", lambda pause: pause.writes, flags)

        numbers = quoted(" ".join(str(pause.number) for pause in pauses))
        self._attach(
            block, hook(f"f2wse_meet({self.region}, {numbers}", lambda pause: pause.reads, []), resume(None)
        )
        for jump in dict.fromkeys(jump for pause in pauses for jump, _ in pause.host.jumps):
            self._attach([jump], before=resume(jump))
        for pause in pauses:
            far = self._far(pause, pause.reads + pause.writes)
            for inner in pause.host.origin.frame.chain():
                if inner.call and inner.caller and (puts := self._puts(self._own(inner.caller, far))):
                    self._attach([inner.call], _in(inner.caller, when(f"f2wse_locate({self.region})", puts)))
