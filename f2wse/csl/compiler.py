"""Checks a whole CSL program: the layout, and then each distinct PE program once."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from f2wse.csl import calls, chips, comptime, modules, twins
from f2wse.csl import syntax as s
from f2wse.csl import types as t
from f2wse.csl.errors import CslError, Position
from f2wse.csl.layout import Layout, TileCode
from f2wse.csl.reachability import Reachable
from f2wse.csl.resources import Resources
from f2wse.csl.scopes import Function, Scope, Settings, Unit
from f2wse.csl.typed import Const, Routine

_CANDIDATES = 8  # earlier programs whose code a new one may share


@dataclass(frozen=True, eq=False)
class Code:
    """The functions and data of a PE program. Programs that differ only in their routes share it."""

    at: Position
    resources: Resources  # of the first such program; all have the same tasks, handlers and exports
    entries: Mapping[Function, Routine]  # for those
    reachable: Reachable
    dependencies: twins.Dependencies


@dataclass(frozen=True)
class Program:
    """One distinct PE program."""

    resources: Resources
    code: Code

    @property
    def reachable(self) -> Reachable:
        return self.code.reachable


@dataclass(frozen=True)
class Compilation:
    layout: Layout
    programs: tuple[Program, ...]  # in the order of the layout's tile numbers


def compile_file(path: Path, arguments: Mapping[str, Const], settings: Settings) -> Compilation:
    layout = _evaluate_layout(path, arguments, settings)
    tiles = zip(layout.tiles.numbers, layout.tiles.positions, strict=True)
    recent: deque[Code] = deque(maxlen=_CANDIDATES)
    programs = tuple(_check_program(tile, at, layout, settings, recent) for tile, at in tiles)
    _merge_local_colors(layout, programs)
    _check_colors(layout, programs)
    for name, declared in layout.names.items():
        if not any(name in program.resources.exports for program in programs):
            raise CslError(f"no symbol was exported with name '{name}'", declared.at)
    return Compilation(layout, programs)


def _evaluate_layout(path: Path, arguments: Mapping[str, Const], settings: Settings) -> Layout:
    unit = Unit(settings, Layout(), None)
    start = Position(str(path), 1)
    root = modules.instantiate(unit, path, dict(arguments), start)
    blocks = [item for item in root.tree.items if isinstance(item, s.LayoutBlock)]
    if len(blocks) != 1:
        raise CslError("the top-level file needs exactly one layout block", blocks[1].at if blocks else start)
    unit.in_layout_block = True
    comptime.run_block(blocks[0].body, Scope(root, True))
    unit.in_layout_block = False
    layout = unit.layout
    if not layout.at:
        raise CslError("@set_rectangle must be called exactly once", blocks[0].at)
    if 0 in layout.tiles.cells:
        where = layout.coordinates(layout.tiles.cells.index(0))
        raise CslError(f"no @set_tile_code called for coordinates {where}", blocks[0].at)
    if all(code.path != path for code in layout.tiles.numbers):  # else its comptime blocks are PE code
        modules.finish(unit)
    return layout


def _check_program(
    tile: TileCode, at: Position, layout: Layout, settings: Settings, recent: deque[Code]
) -> Program:
    resources = Resources(settings)
    unit = Unit(settings, layout, resources)
    try:
        root = modules.instantiate(unit, tile.path, dict(tile.arguments), at)
        modules.finish(unit)
        _check_exports(resources, layout)
        candidate = twins.Candidate(unit)
        alike = (code for code in recent if code.at == root.tree.at and candidate.meets(code.dependencies))
        code = next(alike, None)
        if code is None:
            code = _check_code(unit, resources, root.tree.at)
            recent.appendleft(code)
    except CslError as error:
        error.locate(at)
        raise
    _check_memory(code, resources)
    _check_task_table(resources)
    return Program(resources, code)


def _check_code(unit: Unit, resources: Resources, at: Position) -> Code:
    symbols = [export.symbol for export in resources.exports.values()]
    functions = [binding.function for binding in resources.tasks.values()]
    functions += resources.handlers.values()
    functions += [symbol.value for symbol in symbols if isinstance(symbol.value, Function)]
    unit.reads.clear()
    entries = {function: calls.routine_of(function) for function in functions}
    reachable = Reachable(entries.values(), (s for s in symbols if not isinstance(s.type, t.Signature)))
    return Code(at, resources, entries, reachable, twins.dependencies(unit, unit.reads))


def _check_memory(program: Code, resources: Resources) -> None:
    reachable = program.reachable
    data = reachable.data_bytes
    code = reachable.code_bytes + resources.uses_memcpy * resources.settings.chip.memcpy_bytes
    if data + code <= chips.PE_BYTES:
        return
    largest = sorted(reachable.variables, key=lambda variable: -(variable.type.size or 0))[:4]
    raise CslError(
        f"ran out of PE memory for data (section .bss): {data} bytes of data and about {code} of code exceed "
        f"{chips.PE_BYTES}; the largest are {', '.join(f'{v.name} ({v.type.size})' for v in largest)}",
        largest[0].at if largest else program.at,
    )


def _check_task_table(resources: Resources) -> None:
    settings = resources.settings
    for number, queue in resources.input_queues.items():
        binding = resources.tasks.get(-1 if queue.color is None else queue.color)
        if binding and binding.kind == "local" and not settings.chip.is_wse3:
            settings.hazard(
                binding.at, f"on 'wse2' this task shares its ID with the color of input queue {number}"
            )
    for task_id, binding in resources.tasks.items():
        if binding.kind == "data" and settings.chip.is_wse3 and task_id not in resources.input_queues:
            settings.hazard(binding.at, f"input queue {task_id} is not initialized, so this task never runs")


def _check_exports(resources: Resources, layout: Layout) -> None:
    for name, (symbol, at) in resources.exports.items():
        declared = layout.names.get(name)
        if declared is None:
            raise CslError(f"name '{name}' was not declared during layout evaluation", at)
        if symbol.type != declared.type:
            raise CslError(
                f"exported symbol type mismatch: expected '{declared.type}', got: '{symbol.type}'", at
            )
        if not isinstance(symbol.type, t.Signature) and symbol.mutable != declared.mutable:
            raise CslError(f"exported symbol mutability mismatch: '{name}'", at)


def _merge_local_colors(layout: Layout, programs: tuple[Program, ...]) -> None:
    if not any(program.resources.colors for program in programs):
        return
    cells: list[list[int]] = [[] for _ in programs]
    for cell, number in enumerate(layout.tiles.cells):
        cells[number - 1].append(cell)
    for program, own in zip(programs, cells, strict=True):
        for color, (config, at) in program.resources.colors.items():
            layout.set_color(own, color, config, at)


def _check_colors(layout: Layout, programs: tuple[Program, ...]) -> None:
    uses_memcpy = any(program.resources.uses_memcpy for program in programs)
    filters: Counter[int] = Counter()
    for color, grid in layout.colors.items():
        if uses_memcpy and color in chips.MEMCPY_COLORS:
            message = f"config for this color has already been set: memcpy uses color {color}"
            raise CslError(message, grid.positions[0])
        if uses_memcpy and color in chips.CONTESTED_COLORS:
            programs[0].resources.settings.contested(grid.positions[0], f"color {color}")
        filtered = {number for config, number in grid.numbers.items() if config.filter}
        for cell, number in enumerate(grid.cells if filtered else ()):
            filters[cell] += number in filtered
            if filters[cell] > chips.FILTERS:
                message = f"PE {layout.coordinates(cell)} has more than {chips.FILTERS} filters"
                raise CslError(message, grid.positions[number - 1])
