"""Assembles the Python module of one PE program, and what the machine needs to know about it.

The module has `IMAGE`, the initial content of memory, and `build(pe)`. Each PE calls `build` once: the
routines are closures over that PE's scalar globals, so all PEs of a program share one compiled code.
"""

from __future__ import annotations

from collections.abc import Sequence

from f2wse.csl import places
from f2wse.csl import typed as ir
from f2wse.csl import types as t
from f2wse.csl.compiler import Code, Program
from f2wse.csl.resources import Resources
from f2wse.csl.scopes import Function
from f2wse.emulator.artifact import ProgramInfo
from f2wse.emulator.codegen.context import Context, storage_code
from f2wse.emulator.codegen.statements import Line, RoutineWriter
from f2wse.emulator.environment import Arithmetic


def generate(programs: Sequence[Program], arithmetic: Arithmetic) -> list[tuple[ProgramInfo, str]]:
    modules = {
        code: _module(code, arithmetic) for code in dict.fromkeys(program.code for program in programs)
    }
    return [(_with_resources(modules[p.code][0], p.resources), modules[p.code][1]) for p in programs]


def _module(program: Code, arithmetic: Arithmetic) -> tuple[ProgramInfo, str]:
    context = Context(program, arithmetic)
    bodies = {routine: RoutineWriter(context, routine).write() for routine in context.routines}
    used = {*context.called, *program.entries.values(), *program.reachable.pointed_at.values()}
    routines = [line for routine, lines in bodies.items() if routine in used for line in lines]
    variables = [
        f"    {context.names[variable]} = {_initial_value(variable, context)}"
        for variable in program.reachable.variables
        if (variable.is_global or variable.known) and variable not in context.addresses
    ]
    image = [
        f"    ({address}, {context.constant_bytes(variable.type, variable.value)}),"
        for variable, address in context.addresses.items()
        if variable.value is not None
    ]
    table = ["null_function", *(context.routines[r] for r in program.reachable.pointed_at.values())]
    tail = [f"    functions = ({', '.join(table)},)", f"    return {_entries(program, context)}"]
    head = [
        *(f"{name} = {code}" for code, name in context.constants.items()),
        *("IMAGE = [", *image, "]"),
        "def build(pe):",
        "    run, start, locate = pe.run, pe.start, pe.image.map.locate",
        "    flying, backlog, memory = pe.flying, pe.backlog, pe.memory",
        *(f"    mem{code} = cells(memory, {code!r})" for code in sorted(context.views)),
        *variables,
    ]
    lines = [
        *(Line(text, program.at) for text in head),
        *routines,
        *(Line(text, program.at) for text in tail),
    ]
    return _info(program, context, lines), "".join(f"{line.text}\n" for line in lines)


def _initial_value(variable: ir.Variable, context: Context) -> str:
    """A global with no value lies in .bss, and so reads as zero."""
    value = places.zero(variable.type) if variable.value is None else variable.value
    if value is None:
        return "None" if variable.type in t.DSDS else "0"
    return context.constant(variable.type, value)


def _entry(kind: str, function: Function, program: Code, context: Context) -> str:
    routine = program.entries[function]
    codes = "".join(storage_code(parameter.type) for parameter in routine.parameters)
    name, waits = context.routines[routine], routine in context.waiting
    return f"Entry({kind!r}, {routine.name!r}, {str(routine.at)!r}, {name}, {codes!r}, {waits})"


def _entries(program: Code, context: Context) -> str:
    resources = program.resources
    tasks = [f"{slot}: {_entry(b.kind, b.function, program, context)}" for slot, b in resources.tasks.items()]
    handlers = [f"{key!r}: {_entry(key[0], f, program, context)}" for key, f in resources.handlers.items()]
    functions, symbols = [], []
    for name, (variable, at) in resources.exports.items():
        if isinstance(variable.type, t.Signature):
            functions.append(f"{name!r}: {_entry('function', variable.value, program, context)}")
            continue
        address = context.addresses.get(variable)
        if not isinstance(variable.type, t.Pointer):
            target = str(address)
        elif address is None:
            target = context.names[variable]
        else:
            target = f"{context.view(variable.type)}[{address // 2}]"
        symbols.append(f"{name!r}: Symbol({str(at)!r}, lambda: {target})")
    tables = (f"{{{', '.join(items)}}}" for items in (tasks, handlers, functions, symbols))
    return f"Entries({', '.join(tables)})"


def _info(program: Code, context: Context, lines: list[Line]) -> ProgramInfo:
    nodes = (node for nodes in program.reachable.routines.values() for node in nodes)
    return ProgramInfo(
        at=str(program.at),
        lines=[str(line.at) for line in lines],
        objects=context.objects,
        memory_bytes=context.memory_bytes,
        data_bytes=program.reachable.data_bytes,
        reconfigures=any(isinstance(node, ir.Intrinsic) and node.name.startswith("route_") for node in nodes),
        arithmetic=context.arithmetic,
    )


def _with_resources(info: ProgramInfo, resources: Resources) -> ProgramInfo:
    return info._replace(
        activated=sorted(resources.activated),
        blocked=sorted(resources.blocked.items()),
        input_queues=[(n, q.color) for n, q in resources.input_queues.items() if q.color is not None],
        output_queues=[(n, q.color) for n, q in resources.output_queues.items() if q.color is not None],
        host_inputs=sorted(resources.host_inputs),
        host_outputs=sorted(resources.host_outputs),
    )
