"""Hooks in a region's original statements. They do nothing unless the launcher has asked for them.

- `f2wse_skip` stands round each call-out, so that a replay does not run it again (f2wse/host/journal.py).
- `f2wse_enter` and `f2wse_leave` stand round the calls that lead there, and `f2wse_locate` before a
  MOVE_ALLOC in those and where an argument may arrive as a copy. They tell where the original stands, and
  where its variables lie (f2wse/host/trail.py).
- `f2wse_meet`, `f2wse_resume` and `f2wse_step` serve `f2wse check` (f2wse/host/check/lockstep.py).
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from f2wse.analysis.reachability import procedures_run_by
from f2wse.fortran import tree
from f2wse.fortran.text import outline, split, without_blanks
from f2wse.frontend.build.copy_in import Copy
from f2wse.frontend.to_stencil.lifted_region import CallOutPlan
from f2wse.loopir.nodes import Frame
from f2wse.passes.steps import time_loop
from f2wse.splice.edits import Code, Labelled, indented, quoted, users, when
from f2wse.splice.variables import Variables

ON_HOST, FOLLOWING, REWINDING = -1, -2, -3  # what f2wse_run gives; see f2wse/host/protocol.py


class Hooks:
    def __init__(self, variables: Variables, status: str, results: Sequence[str], checked: bool) -> None:
        """`status` holds what f2wse_run gave last. `checked` adds the hooks of `f2wse check`."""
        self.variables = variables
        self.lifted = variables.lifted
        self.project = variables.project
        self.status = status
        self.results = results
        self.checked = checked
        self.region = quoted(self.lifted.region.name)
        self.copies = {(c.call, c.dummy): c for p in self.lifted.pauses for c in p.copies}.values()
        self.calls: dict[tree.Call, list[tuple[Frame, CallOutPlan]]] = defaultdict(
            list
        )  # with the calling frame
        for pause in self.lifted.pauses:
            for frame in pause.host.origin.frame.chain():
                if frame.call and frame.caller:
                    self.calls[frame.call].append((frame.caller, pause))

    def attach(self) -> Code:
        """Gives what must follow the original statements. A later hook stands outside an earlier one."""
        if not self.lifted.pauses and not self.checked:
            return []
        for _, jump in self.lifted.ways_out:
            self.project.attach([jump], self._ending(jump), [])
        for number, (call, leads) in enumerate(self.calls.items()):
            self._call(call, number, leads)
        for move in dict.fromkeys(move for pause in self.lifted.pauses for move in pause.moves):
            self._move(move)
        for dummy in dict.fromkeys(copy.dummy for copy in self.copies):
            self._arrival(dummy)
        for run, pauses in _runs(self.lifted.pauses):
            self._call_out(run, pauses)
        first = self.lifted.statements[0]
        if self.checked and time_loop(self.lifted.region) and isinstance(first, tree.Do | tree.While):
            self.project.each_pass(first, when(f"f2wse_step({self.region})", self._results(None)))
        return self._ending(None)

    # The end of the region

    def _ending(self, taken: tree.Jump | None) -> Code:
        meeting = when(f"f2wse_meet({self.region}, '')", self._results(taken)) if self.checked else []
        return when(f"{self.status} < {ON_HOST}", [*meeting, "call f2wse_close()"])

    def _results(self, taken: tree.Jump | None) -> Code:
        flags = [(jump, self.variables.named[flag]) for flag, jump in self.lifted.ways_out]
        return [*self._puts(self.results), *_flags(flags, taken)]

    def _puts(self, names: Iterable[str]) -> Code:
        code: Code = []
        for name in dict.fromkeys(names):
            storage = self.variables.storages[name]
            if storage.path:
                code += self.variables.put_tag(name) if storage.is_tag else self.variables.puts([name])
        return code

    # On the way to a call-out

    def _call(self, call: tree.Call, number: int, leads: Sequence[tuple[Frame, CallOutPlan]]) -> None:
        variables = self.variables
        owned = (
            name
            for caller, pause in leads
            for name in variables.owned_by(caller, (*self._compared(pause), *variables.written_by(pause)))
        )
        code: Code = [*variables.locate(n for n in dict.fromkeys(owned) if not variables.storages[n].is_tag)]
        code += (line for copy in self.copies if copy.call is call for line in self._departure(copy))
        if kept := dict.fromkeys(x for caller, pause in leads for x in variables.recall(caller, pause.kept)):
            code += when("f2wse_replaying()", [*kept])
        before = when(f"f2wse_enter({self.region}, '{number}')", code)
        self.project.attach([call], before, [f"call f2wse_leave({self.region})"])

    def _departure(self, copy: Copy) -> Code:
        call, procedure = copy.call, copy.dummy.scope
        dummies = [name for name in procedure.dummies if name != call.invocation.passed]
        actual = users(_arguments(call, dummies)[copy.dummy.name])
        code: Code = [f"call f2wse_put({quoted(f'({_qualified(copy.dummy)}')}, {actual})"]
        if copy.actual.root.has("optional"):
            root = actual.partition("(")[0].partition("%")[0]
            code = when(f"{self.project.intrinsic(call.scope, 'present')}({root})", code)
        elif copy.actual.last.has("pointer") and copy.actual.parts[-1].subscripts is None:
            code = when(f"{self.project.intrinsic(call.scope, 'associated')}({actual})", code)
        return code

    def _arrival(self, dummy: tree.Symbol) -> None:
        """A copy is contiguous, so its first element tells all."""
        name = users(dummy.spelling)

        def inquiry(intrinsic: str, *rest: int) -> str:
            return f"{self.project.intrinsic(dummy.scope, intrinsic)}({', '.join([name, *map(str, rest)])})"

        first = ", ".join(inquiry("lbound", dim + 1) for dim in range(len(dummy.shape)))
        code: Code = [f"call f2wse_put({quoted(f'){_qualified(dummy)}')}, {name}({first}))"]
        if not dummy.shape[-1].assumed_size:
            code = when(f"{inquiry('size')} > 0", code)
        if dummy.has("optional"):
            code = when(inquiry("present"), code)
        self.project.on_entry(dummy.scope, when(f"f2wse_locate({self.region})", code))

    def _move(self, move: tree.Call) -> None:
        arguments = _arguments(move, ("from", "to"))
        source, target = users(arguments["from"]), users(arguments["to"])
        (array, _) = move.invocation.args
        assert array

        def corner(end: str) -> str:
            inquiry = self.project.intrinsic(move.scope, end)
            return f"{source}({', '.join(f'{inquiry}({source}, {dim + 1})' for dim in range(array.rank))})"

        first, last = corner("lbound"), corner("ubound")
        code: Code = [
            f"call f2wse_put('<', {last})",
            f"call f2wse_put({quoted(f'>{source} {target}'.lower())}, {first})",
        ]
        self.project.attach([move], when(f"f2wse_locate({self.region})", code), [])

    # Call-outs

    def _listed(self, pauses: Iterable[CallOutPlan]) -> str:
        """Each one's number, behind the path of calls on which these statements are that call-out."""
        numbers = {call: str(number) for number, call in enumerate(self.calls)}
        paths = {p.number: [numbers[f.call] for f in p.host.origin.frame.chain() if f.call] for p in pauses}
        return " ".join(f"{'.'.join(reversed(path))}={number}" for number, path in paths.items())

    def _compared(self, pause: CallOutPlan) -> list[str]:
        """What a check compares before a call-out. A local that the call-out may set can be undefined."""
        reads = pause.reads if self.checked else ()
        owners = {name: self.variables.storages[name].owner for name in reads}
        return [
            name
            for name, owner in owners.items()
            # A hook cannot tell which of a recursive procedure's calls a local belongs to.
            if not (owner and (name in pause.writes or owner.unit in procedures_run_by(owner.unit.body)))
        ]

    def _near(self, pauses: Sequence[CallOutPlan], are_read: bool) -> list[str]:
        """The variables that the call-out's own procedure passes."""
        variables = self.variables
        found = (
            variables.owned_by(
                p.host.origin.frame, self._compared(p) if are_read else variables.written_by(p)
            )
            for p in pauses
        )
        return list(dict.fromkeys(name for names in found for name in names))

    def _call_out(self, run: tree.Block, pauses: Sequence[CallOutPlan]) -> None:
        variables = self.variables
        firsts = self._listed(pause for pause in pauses if pause.host.statements[0] is run[0])
        ending = [pause for pause in pauses if pause.host.statements[-1] is run[-1]]
        lasts = self._listed(ending)
        flags = [(jump, variables.named[flag]) for pause in ending for jump, flag in pause.host.jumps]
        jumps = dict.fromkeys(jump for jump, _ in flags)
        written = self._near(pauses, are_read=False)

        def resume(taken: tree.Jump | None) -> Code:
            code = [*self._puts(written), *_flags(flags, taken)]
            return when(f"f2wse_resume({self.region}, {quoted(lasts)})", code) if lasts else []

        if self.checked:
            for jump in jumps:
                self.project.attach([jump], resume(jump), [])
            shown = [*self._puts(self._near(pauses, True)), *self._operands(run[0], pauses)]
            meet = when(f"f2wse_meet({self.region}, {quoted(firsts)})", shown)
            self.project.attach(run, meet if firsts else [], resume(None))
        kept = (line for pause in pauses for line in variables.recall(pause.host.origin.frame, pause.kept))
        replayed: Code = [*variables.gets(written), *dict.fromkeys(kept)]
        for jump in jumps:
            replayed += self._jump_again(jump, [name for own, name in flags if own is jump], run[0].scope)
        end = self.project.new_label(run[0].scope)
        skip = when(f"f2wse_skip({self.region}, {quoted(f'{firsts};{lasts}')})", [*replayed, f"go to {end}"])
        self.project.attach(run, indented(skip), [Labelled(end, "continue")])

    def _operands(self, first: tree.Statement, pauses: Sequence[CallOutPlan]) -> Iterator[str]:
        """The scalar items that the device has worked out for a call-out's first statement."""
        for operand in (operand for pause in pauses for operand in pause.host.operands):
            if operand.statement is first and not operand.item.value.rank:
                text = users(first.line.text)[operand.item.start : operand.item.end]
                yield f"call f2wse_put('{self.variables.named[operand.storages[0]]}', {text})"

    def _jump_again(self, jump: tree.Jump, flags: Sequence[str], scope: tree.Scope) -> Code:
        taken = self.project.local(scope, "jump", tree.LOGICAL)
        leaves = any(jump is way_out for _, way_out in self.lifted.ways_out)
        return [
            f"{taken} = .false.",
            *(f"call f2wse_get('{flag}', {taken})" for flag in flags),
            *when(taken, [*["call f2wse_close()"] * leaves, users(jump.line.text)]),
        ]


def _flags(flags: Iterable[tuple[tree.Jump, str]], taken: tree.Jump | None) -> Code:
    return [f"call f2wse_put('{name}', .{str(jump is taken).lower()}.)" for jump, name in flags]


def _qualified(dummy: tree.Symbol) -> str:
    return f"{dummy.scope.name}.{dummy.name}"


def _arguments(call: tree.Call, dummies: Sequence[str]) -> dict[str, str]:
    """As they are written, since the procedure may have other names for its variables than their modules."""
    shape = outline(call.line.text)
    listed = split(call.line.text[shape.rfind("(") + 1 : shape.rfind(")")])
    arguments = {}
    for dummy, text in zip(dummies, map(without_blanks, listed), strict=False):
        named = re.match(r"([\w$]+)=(?!=)", text)
        arguments[named[1].lower() if named else dummy] = text[named.end() if named else 0 :]
    return arguments


def _runs(pauses: Sequence[CallOutPlan]) -> Iterator[tuple[tree.Block, list[CallOutPlan]]]:
    """The statements of all call-outs, in runs that stand together and belong to the same call-outs.

    A procedure that is inlined twice may give each of its call-outs other statements, as constants decide.
    """
    owners: dict[tree.Statement, list[CallOutPlan]] = defaultdict(list)
    for pause in pauses:
        for statement in pause.host.statements:
            owners[statement].append(pause)
    for unit in dict.fromkeys(statement.scope.unit for statement in owners):
        for block in (unit.body, *(b for s in tree.walk(unit.body) for b in tree.blocks(s))):
            run: list[tree.Statement] = []
            for statement in block:
                if run and not (statement in owners and _continues(run[-1], statement, owners)):
                    yield tuple(run), owners[run[0]]
                    run = []
                run += [statement] * (statement in owners)
            if run:
                yield tuple(run), owners[run[0]]


def _continues(
    last: tree.Statement, statement: tree.Statement, owners: dict[tree.Statement, list[CallOutPlan]]
) -> bool:
    if statement.line.label or [p.number for p in owners[last]] != [p.number for p in owners[statement]]:
        return False
    return all(
        pause.host.statements.index(statement) == pause.host.statements.index(last) + 1
        for pause in owners[last]
    )
