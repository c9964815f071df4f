"""Which procedures may ever run. In doubt, one may."""

import re
from collections.abc import Iterable, Iterator

from f2wse.analysis.dispatch import Dispatch
from f2wse.fortran import tree
from f2wse.fortran.program import Program
from f2wse.fortran.source import Line
from f2wse.fortran.tree import DerivedType, Generic, Scope, Statement, Symbol


def procedures_run_by(statements: Iterable[Statement]) -> list[Scope]:
    """Those that the statements call, at any depth."""
    found: dict[Scope, None] = {}
    pending = [tuple(statements)]
    while pending:
        for statement in tree.walk(pending.pop()):
            for call in tree.invocations(statement):
                if call.procedure and call.procedure not in found:
                    found[call.procedure] = None
                    pending.append(call.procedure.body)
    return list(found)


def entry_points(
    program: Program, dispatch: Dispatch, required: Iterable[Scope], is_whole: bool
) -> list[Scope]:
    """The main program, and then what may be called in a way that cannot be followed.

    Without a main program the files are a library, and anything may be called from outside. The
    `required` procedures count as called. If the program `is_whole`, the code that was not given is taken
    for libraries, which use none of its modules.
    """
    units = [unit for unit in program.units if unit.body]
    live = _may_run(program, dispatch, [program.main, *required], is_whole) if program.main else set(units)
    called = set(procedures_run_by(s for unit in live for s in unit.body))
    entries = [unit for unit in units if unit in live and unit not in called]
    reached = {*entries, *procedures_run_by(s for unit in entries for s in unit.body)}
    entries += [unit for unit in units if unit in live and unit not in reached]  # these call each other
    return sorted(entries, key=lambda unit: unit is not program.main)


def _may_run(program: Program, dispatch: Dispatch, roots: Iterable[Scope], is_whole: bool) -> set[Scope]:
    def may_be_called_back(unit: Scope) -> bool:
        return unit.parent is None or "bind" in unit.attributes if is_whole else is_visible_outside(unit)

    def named_in(lines: Iterable[Line]) -> list[Scope]:
        words = {word for line in lines for word in re.findall(r"[a-z]\w*", line.text.lower())}
        return [unit for unit in program.units if unit.name in words]

    read = {line for unit in program.units for statement in unit.body for line in statement.lines}
    unread = (line for file in program.files for line in file.lines if line not in read)
    pending = [*roots, *filter(dispatch.is_final, program.units)]
    pending += named_in(line for line in unread if re.search(r"\bcall\b", line.text.lower()))
    found: set[Scope] = set()
    while pending:
        if (unit := pending.pop()) in found:
            continue
        found.add(unit)
        pending += (f for f in unit.names.values() if isinstance(f, Scope) and "statement" in f.attributes)
        for statement in tree.walk(unit.body):
            for call in (call for call in tree.invocations(statement) if not call.is_intrinsic):
                pending += [call.procedure] if call.procedure else dispatch.candidates(call.name)
                if not call.name:  # the statement is not understood, so it may call whatever it names
                    pending += named_in(statement.lines) + dispatch.candidates("operator()")
                    pending += dispatch.candidates("assignment(=)")
                elif not call.procedure and _leaves_the_files(call, statement.scope, dispatch):
                    pending += filter(may_be_called_back, program.units)
    return found


def _leaves_the_files(call: tree.Invocation, scope: Scope, dispatch: Dispatch) -> bool:
    """Whether it runs code that we were not given, which in turn may call ours."""
    entity = scope.lookup(call.name)
    if isinstance(entity, DerivedType) or (isinstance(entity, Symbol) and entity.has("dummy", "pointer")):
        return False
    own = [unit for unit in dispatch.candidates(call.name) if "handed out" not in unit.attributes]
    return not own and not call.name.startswith("ieee_")


def is_visible_outside(unit: Scope) -> bool:
    module = unit.parent
    if module is None or "bind" in unit.attributes:
        return True
    return module.kind == "module" and (module.exports(unit.name) or unit.name in set(_specifics(module)))


def _specifics(module: Scope) -> Iterator[str]:
    """A private procedure may still be reached through a generic name or a binding."""
    for entity in module.names.values():
        if isinstance(entity, Generic):
            yield from (specific for _, specific in entity.specifics)
        elif isinstance(entity, DerivedType):
            yield from (binding.procedure for binding in entity.bindings.values())
