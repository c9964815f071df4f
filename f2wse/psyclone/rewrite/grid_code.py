"""Writes a rewritten kernel as a subroutine of ordinary loops, which is what the front end translates."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from f2wse.fortran.free_form import comment, continued, indented, source_text
from f2wse.fortran.operations import TRUE, integer
from f2wse.fortran.tree import INTEGER, LOGICAL, Expr, Literal, Operation, Type
from f2wse.ir.nodes import Source
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import minus, plus
from f2wse.loopir.nodes import Block, Branch, Load, Loop, Storage, Store
from f2wse.psyclone.names import Names
from f2wse.psyclone.rewrite.grid import EAST, NORTH, ONE, Grid, Nest, halo_of
from f2wse.psyclone.rewrite.partial_evaluation import is_private

GAVE_UP = "gave_up"
RAN = "ran"  # the last dummy, which the host copy clears if the device does not run the loops


@dataclass(frozen=True, slots=True)
class Row:
    """A statement of the loops, before it is broken into lines."""

    text: str
    source: Source | None = None  # of the kernel's statement that it comes from

    def __str__(self) -> str:
        place = self.source and comment(f"{os.path.basename(self.source.file)}:{self.source.line}")
        return f"{self.text}  {place}" if place else self.text


@dataclass(frozen=True, slots=True)
class GridRoutine:
    name: str
    grid: Grid
    dummies: dict[Storage, str]  # in their order
    halos: dict[Storage, int]  # of the arrays of fields
    flat: frozenset[Storage]  # those of them whose only level is the lowest
    written: frozenset[Storage]
    declarations: tuple[str, ...]
    loops: tuple[Row, ...]  # one BLOCK construct, which is to become the region

    @property
    def halo(self) -> int:
        accesses = self.grid.accesses()
        return max(int(bool(self.grid.owned)), *(halo_of(accesses[array]) for array in self.halos))


@dataclass(frozen=True, slots=True)
class GridModule:
    """A file in `rewritten/`, with its line table."""

    text: str
    loops: str  # the part of the text that is to become the region
    sources: dict[int, Source]  # by line of the text, in order

    def source_of(self, line: int) -> Source | None:
        """A line that stands for nothing in the kernel, such as a loop over cells, counts as the next one."""
        return next((source for number, source in self.sources.items() if number >= line), None)

    def host_copy(self, spliced: str) -> str:
        """The translator's copy, but where the device declines, the original kernel runs and not these loops.

        It may decline because a subscript leaves its column. Only the original then reads the right element.
        """
        before, after = spliced.split(self.loops)
        return f"{before}    {RAN} = .false.\n{after}"


def grid_routine(name: str, grid: Grid, bodies: Sequence[Block] = ()) -> GridRoutine:
    """With `bodies` in place of those of the nests, the routine still has the same dummies."""
    accesses, written = grid.accesses(), loopir.written(grid.statements)
    arrays = {array: columns for columns, array in grid.arrays.items() if array in accesses}
    halos = {array: halo_of(accesses[array]) if array.rank == 3 else 0 for array in arrays}
    ringed = (*grid.owned, *grid.parts, *filter(None, [grid.order]))
    halos |= {array: 1 for array in ringed if array in accesses}
    flat = {a for a in arrays if a.rank == 3 and all(x.subscripts[0] == integer(0) for x in accesses[a])}
    flat -= grid.owned
    if ring := grid.case.ring:
        halos, flat = dict.fromkeys(halos, ring), set()
    bounds = {storage: storage.bounds for storage in accesses if storage.rank}
    for array, halo in halos.items():
        plane = tuple((minus(low, integer(halo)), plus(high, halo)) for low, high in array.bounds[-2:])
        bounds[array] = (() if array in flat else array.bounds[:-2]) + plane
    if grid.give_up in written:
        bounds[grid.give_up] = ((ONE, grid.size("nx")), (ONE, grid.size("ny")))

    exprs = [end for pairs in bounds.values() for pair in pairs for end in pair]
    exprs += (expr for nest in grid.nests for expr in (nest.condition, *nest.east, *nest.north))
    used = dict.fromkeys([*(access.storage for access in loopir.loads(*exprs)), *accesses])
    passed = (s for s in used if (s.role == "host" and s not in grid.parts) or s is grid.give_up)
    dummies = sorted(passed, key=lambda s: s in bounds)
    constants = [storage for storage in used if storage.elements]
    names = Names([name, "i", "j", GAVE_UP, RAN])
    names.given |= {EAST: "i", NORTH: "j", grid.give_up: GAVE_UP}
    for storage in [*(s for s in grid.sizes.values() if s in used), *dummies, *constants, *grid.parts]:
        names.of(storage, storage.name)

    lines = []
    for storage in dummies:
        type = INTEGER if storage is grid.give_up else storage.type
        intent = "inout" if storage in written else "in"
        lines.append(
            f"{_type(type)}, intent({intent}) :: {_declarator(storage, bounds.get(storage, ()), names)}"
        )
    lines.append(f"logical, intent(inout) :: {RAN}")
    lines += (_constant(storage, names) for storage in constants)
    lines.append("integer :: i, j")
    others = [replace(nest, body=body) for nest, body in zip(grid.nests, bodies, strict=False)]
    nests = [row for nest in others or grid.nests for row in _nest(nest, grid, flat, names)]
    spelt = {storage: names.given[storage] for storage in dummies}
    parts = [Row(f"{_type(part.type)} :: {_declarator(part, bounds[part], names)}") for part in grid.parts]
    loops = tuple(_construct(Row("block"), [*parts, *nests], "end block"))
    halos = {array: halo for array, halo in halos.items() if array in dummies}
    return GridRoutine(name, grid, spelt, halos, frozenset(flat), frozenset(written), tuple(lines), loops)


def module_of(routine: GridRoutine, header: str, *uses: str) -> GridModule:
    opening = [
        f"subroutine {routine.name}({', '.join(routine.dummies.values())}, {RAN})",
        *indented([*routine.declarations, "", "!$f2wse offload"]),
    ]
    before = source_text(
        [
            comment(header),
            f"module {routine.name}_mod",
            *indented([*(f"use {module}" for module in uses), "implicit none"]),
            "contains",
            *indented(opening),
        ]
    )
    first = before.count("\n") + 1
    lines = [(line, row.source) for row in routine.loops for line in continued(f"    {row}")]
    loops = "".join(f"{line}\n" for line, _ in lines)
    after = source_text([f"  end subroutine {routine.name}", "end module"])
    sources = {number: source for number, (_, source) in enumerate(lines, first) if source}
    return GridModule(before + loops + after, loops, sources)


def fingerprint(body: Block, grid: Grid) -> str:
    """Equal for bodies that do the same."""
    names = Names()
    for storage in (
        *grid.arrays.values(),
        *grid.scalars.values(),
        *grid.variables.values(),
        *grid.tables.values(),
    ):
        names.given[storage] = f"@{id(storage)}"
    return "\n".join(map(str, _column(body, grid, set(), names)))


def _type(type: Type) -> str:
    return "logical" if type.base == "logical" else "integer" if type == INTEGER else str(type)


def _declarator(storage: Storage, bounds: tuple[tuple[Expr, Expr], ...], names: Names) -> str:
    shape = ", ".join(("" if a == ONE else f"{names.expr(a)}:") + names.expr(b) for a, b in bounds)
    return names.of(storage, storage.name) + (shape and f"({shape})")


def _constant(storage: Storage, names: Names) -> str:
    assert storage.elements
    value = f"[{', '.join(map(names.expr, storage.elements.items))}]"
    if storage.rank > 1:
        value = f"reshape({value}, {list(storage.elements.shape)})"
    return f"{_type(storage.type)}, parameter :: {_declarator(storage, storage.bounds, names)} = {value}"


def _construct(opening: Row, body: Iterable[Row], closing: str) -> list[Row]:
    return [opening, *_indented(body), Row(closing)]


def _indented(rows: Iterable[Row]) -> list[Row]:
    return [Row(f"  {row.text}", row.source) for row in rows]


def _nest(nest: Nest, grid: Grid, flat: set[Storage], names: Names) -> list[Row]:
    rows = _construct(Row("block"), _column(nest.body, grid, flat, names.inner()), "end block")
    for counter, (first, last) in (("i", nest.east), ("j", nest.north)):
        rows = _construct(Row(f"do {counter} = {names.expr(first)}, {names.expr(last)}"), rows, "end do")
    if nest.condition == TRUE:
        return rows
    return _construct(Row(f"if ({names.expr(nest.condition)}) then"), rows, "end if")


def _column(body: Block, grid: Grid, flat: set[Storage], names: Names) -> list[Row]:
    def as_declared(node: Expr) -> Expr:
        """Here a flat array has no levels, and every logical is of the default kind."""
        match node:
            case Load() if node.storage in flat:
                return replace(node, subscripts=node.subscripts[1:])
            case Literal() if node.type.base == "logical":
                return replace(node, type=LOGICAL)
            case Operation("convert", (operand,)) if node.type.base == "logical":
                return operand
        return node

    counters: dict[str, None] = {}
    statements = list(_statements(loopir.rewrite_block(body, as_declared), grid, names, counters, {}))
    declared: dict[str, list[str]] = {"integer": list(counters)}
    for storage in loopir.used(body):
        if is_private(storage) and storage is not grid.give_up:
            declared.setdefault(_type(storage.type), []).append(_declarator(storage, storage.bounds, names))
    return [*(Row(f"{type} :: {', '.join(items)}") for type, items in declared.items() if items), *statements]


def _statements(
    body: Block, grid: Grid, names: Names, counters: dict[str, None], depths: dict[str, int]
) -> Iterator[Row]:
    """`depths` counts the enclosing loops by the name of their counter, so that others can use it again."""
    for statement in body:
        source = statement.origin.source
        match statement:
            case Store(target=target) if target.storage is grid.give_up:
                yield Row(f"{GAVE_UP}(i, j) = 1", source)
            case Store(target=target, value=value):
                yield Row(f"{names.expr(target)} = {names.expr(value)}", source)
            case Loop(index=index, first=first, last=last, step=step):
                depth = depths.get(index.name, 0)
                counter = names.given[index] = names.of((index.name, depth), index.name)
                counters[counter] = None
                limits = ", ".join(map(names.expr, (first, last) if step == ONE else (first, last, step)))
                inner = _statements(statement.body, grid, names, counters, {**depths, index.name: depth + 1})
                yield from _construct(Row(f"do {counter} = {limits}", source), inner, "end do")
            case Branch():
                yield Row(f"if ({names.expr(statement.condition)}) then", source)
                yield from _indented(_statements(statement.then, grid, names, counters, depths))
                if statement.otherwise:
                    yield Row("else")
                    yield from _indented(_statements(statement.otherwise, grid, names, counters, depths))
                yield Row("end if")
