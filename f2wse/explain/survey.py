"""Translates without writing, and gathers what there is to explain."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

from f2wse.analysis.call_graph import CallGraph
from f2wse.analysis.effects import EffectTable
from f2wse.codes import Code
from f2wse.driver.inputs import Inputs
from f2wse.driver.original import time_original
from f2wse.driver.pipeline import Compiled, Product
from f2wse.explain.costs import may_share, report
from f2wse.explain.model import Explanation, HostLoops, Loop, Request
from f2wse.explain.verdict import verdict
from f2wse.folder.options import Options
from f2wse.fortran import tree
from f2wse.fortran.grammar import Memory, remembering
from f2wse.fortran.operations import constant
from f2wse.fortran.program import read_program
from f2wse.fortran.source import BOM
from f2wse.ir.nodes import Source
from f2wse.recursion import deep_recursion

Nest = tuple[tree.Do | tree.While, ...]  # loops on the host, innermost first

_SYSTEMS = {"wse2": "CS-2", "wse3": "CS-3"}


def survey(
    inputs: Inputs, product: Product, options: Options, memory: Memory, request: Request
) -> Explanation:
    texts = {str(path): _lines(path) for path in inputs.paths if path.suffix != ".mod"}
    with deep_recursion(), remembering(memory):
        around = _host_loops(inputs, product, options)
        regions = tuple(report(c, options.settings, around[c.region.name]) for c in product.regions)
    loops = sorted(_loops(product), key=lambda loop: (loop.source.file, loop.source.line))
    listed = {(loop.source, loop.code) for loop in loops if loop.code != Code.CALL_OUT}
    notes = tuple(
        note
        for note in product.notes
        if note.code != Code.NOMINAL_SIZES and (note.source, note.code) not in listed
    )
    whole = None
    if budgets := [region.budget for region in regions]:
        measured = time_original(product.front, options, request.arguments) if request.time_cpu else None
        shared = may_share(product.regions)
        whole = verdict(budgets, request.steps, measured, _SYSTEMS[options.settings.arch], shared)
    return Explanation(tuple(loops), regions, notes, texts, whole)


def _lines(path: Path) -> tuple[str, ...]:
    data = path.read_bytes().removeprefix(BOM).replace(b"\r", b"")
    try:
        text = data.decode()
    except UnicodeDecodeError:
        text = data.decode("latin-1")
    return tuple(text.removesuffix("\n").split("\n"))


def _loops(product: Product) -> Iterator[Loop]:
    for compiled in product.regions:
        region, count = compiled.region, len(compiled.statements)
        text = f"as {region.name}, {count} statement{'s' * (count != 1)}"
        yield Loop(region.source, "offloaded", text, Code.OFFLOADED, region.source)
    for found in product.front.declined:
        text = found.text if found.is_call_out else found.cause
        yield Loop(found.source, "declined", text, found.code, found.deciding or found.source)
    for found in product.front.skipped:
        yield Loop(found.source, "skipped", found.text, found.code, found.deciding or found.source)


def _host_loops(inputs: Inputs, product: Product, options: Options) -> dict[str, HostLoops]:
    """For each region by name."""
    if not product.regions:
        return {}
    program = read_program(inputs.sources, options.include_dirs, options.defines, options.dialect)
    graph = CallGraph(program, EffectTable(program))
    offloaded = {compiled.region.source for compiled in product.regions}
    offloaded.update(source for compiled in product.regions for source in compiled.statements)
    nests = {c.region.name: list(_nests(graph, c.region.source, offloaded)) for c in product.regions}
    compiled = {c.region.name: c for c in product.regions}
    return {name: _around(name, nests, compiled) for name in nests}


def _nests(graph: CallGraph, source: Source, offloaded: set[Source]) -> Iterator[Nest]:
    """One for each way of reaching a statement, through calls too."""
    first = [statement for statement in graph.positions if _source(statement) == source][:1]
    pending: list[tuple[tree.Statement, Nest]] = [(statement, ()) for statement in first]
    seen = set(first)
    while pending:
        statement, nest = pending.pop()
        loops = (outer for outer in graph.enclosing(statement) if isinstance(outer, tree.Do | tree.While))
        nest += tuple(loop for loop in loops if _source(loop) not in offloaded)
        yield nest
        callers = [caller for caller, _ in graph.callers.get(statement.scope.unit, ()) if caller not in seen]
        seen.update(callers)
        pending += [(caller, nest) for caller in callers]


def _around(name: str, nests: Mapping[str, list[Nest]], compiled: Mapping[str, Compiled]) -> HostLoops:
    deepest = max(nests[name], key=len, default=())
    if not deepest:
        return HostLoops()
    rivals = None
    for loop in (loop for nest in nests[name] for loop in nest):
        others = tuple(n for n, theirs in nests.items() if n != name and any(loop in nest for nest in theirs))
        if others and not rivals and not may_share([compiled[n] for n in (name, *others)]):
            rivals = _source(loop), others
    *inner, outermost = deepest
    return HostLoops(
        _source(outermost), _passes(outermost), math.prod(_passes(x) or 1 for x in inner), rivals
    )


def _passes(loop: tree.Do | tree.While) -> int | None:
    if isinstance(loop, tree.While):
        return None
    first, last, step = map(constant, (loop.counter.first, loop.counter.last, loop.counter.step))
    return None if first is None or last is None or not step else max((last - first + step) // step, 0)


def _source(statement: tree.Statement) -> Source:
    return Source(statement.line.file, statement.line.first)
