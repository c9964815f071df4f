"""Finds out from its operands what one call of an invoke is: its spaces, stencil depths and layers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from f2wse.host.values import overlap
from f2wse.psyclone.invokes.code import Form, Setting
from f2wse.psyclone.invokes.description import Invoke, Loop
from f2wse.psyclone.invokes.kernels import DATA, Kernel
from f2wse.psyclone.invokes.meshes import (
    Placement,
    Space,
    Unsuitable,
    place_cells,
    place_dofs,
    place_operator,
    stencil_depth,
)
from f2wse.psyclone.invokes.operands import Passed, Table, Tables
from f2wse.psyclone.kernel.arguments import Role, is_on_dofs

Result = TypeVar("Result")


class Findings:
    """What has been worked out from the infrastructure's tables, by their values."""

    def __init__(self) -> None:
        self.known: dict[tuple[Any, ...], Any] = {}

    def of(self, work: Callable[..., Result], *operands: Any) -> Result:
        key = work, *(each.key if isinstance(each, Table) else each for each in operands)
        if key not in self.known:
            try:
                self.known[key] = work(
                    *(each.values if isinstance(each, Table) else each for each in operands)
                )
            except Unsuitable as problem:
                self.known[key] = problem
        result: Result = self.known[key]
        if isinstance(result, Unsuitable):
            raise Unsuitable(str(result))
        return result


@dataclass(frozen=True, slots=True)
class _Dofs:
    """One function space of the program's."""

    space: Space
    placement: Placement
    dofmap: Table


class Call:
    """Raises Unsuitable."""

    def __init__(
        self,
        invoke: Invoke,
        rows: Sequence[Passed | None],
        tables: Tables,
        findings: Findings,
        kernel: Callable[[str], Kernel],
    ) -> None:
        self.invoke, self.tables, self.findings = invoke, tables, findings
        self.passed: list[Passed | None] = []  # by operand
        self.placements: dict[int, Placement] = {}  # of the fields and operators
        self._dofs: dict[int, list[_Dofs]] = {}
        left = iter(rows)
        for position, operand in enumerate(invoke.operands):
            self.passed.append(next(left))
            self._dofs[position] = [self._space(left) for _ in operand.spaces]
        forms = tuple(self._form(n) if operand.spaces else None for n, operand in enumerate(invoke.operands))
        scalars = {n for loop in invoke.loops for formula in loop.formulas for n in formula.operands}
        dtypes = tuple(self._dtype(n) if n in scalars and not form else "" for n, form in enumerate(forms))
        depths = (self._depth(loop, kernel(loop.kernel) if loop.kernel else None) for loop in invoke.loops)
        self.setting = Setting(forms, dtypes, tuple(depths))

    def operand(self, position: int | None) -> Passed:
        assert position is not None
        if not (passed := self.passed[position]):
            raise Unsuitable(f"{self.invoke.operands[position].text} does not lie in one piece of memory")
        return passed

    def _dtype(self, position: int) -> str:
        return self.operand(position).layout.dtype.str[1:]

    def _table(self, position: int | None) -> Table:
        return self.tables.read(self.operand(position))

    def _space(self, rows: Iterator[Passed | None]) -> _Dofs:
        """In the order of `f2wse_pass_space`."""
        nlayers, owned, undf, dofmap, cell_next = (next(rows) for _ in range(5))
        if not (nlayers and owned and undf and dofmap and cell_next):
            raise Unsuitable("a dofmap does not lie in one piece of memory")
        if owned.scalar != undf.scalar:
            raise Unsuitable("the mesh is one of several partitions, and its fields have halos")
        mesh, table = self.findings.of(place_cells, self.tables.read(cell_next)), self.tables.read(dofmap)
        return _Dofs(*self.findings.of(place_dofs, mesh, table, int(undf.scalar), int(nlayers.scalar)), table)

    def _form(self, position: int) -> Form:
        layout, dofs = self.operand(position).layout, self._dofs[position]
        placement, spaces, matrices = dofs[0].placement, tuple(each.space for each in dofs), 0
        shape: tuple[int, ...] = (placement.size,)
        if dofs[1:]:
            shape = (layout.shape[0], *(space.layout.ndf for space in spaces))
            placement = self.findings.of(place_operator, placement.mesh, shape)
            matrices = shape[0] // placement.mesh.cells.size
        if layout.shape != shape:
            raise Unsuitable(
                f"{self.invoke.operands[position].text} does not have the size of its function space"
            )
        self.placements[position] = placement
        first = next(n for n in self.placements if overlap(self.operand(n).layout, layout))
        if self.operand(first).layout != layout or self.placements[first] is not placement:
            raise Unsuitable("two of its fields overlap in memory")
        return Form(self._dtype(position), spaces, first, matrices)

    def _depth(self, loop: Loop, kernel: Kernel | None) -> int:
        """Of its stencils, if all else that the loop is given is what its code assumes."""
        operands = loop.actuals or [n for formula in loop.formulas for n in formula.operands]
        placements = [self.placements[n] for n in self.invoke.fields(operands)]
        on_dofs = not kernel or is_on_dofs(kernel.metadata)
        if len({each if on_dofs else each.mesh for each in placements}) > 1:
            raise Unsuitable(f"the fields of one loop are on different {'spaces' if on_dofs else 'meshes'}")
        ends = [int(self.operand(end).scalar) for end in (loop.first, loop.last)]
        if ends != [1, placements[0].size if on_dofs else placements[0].mesh.cells.size]:
            raise Unsuitable(f"a loop does not cover all the {'dofs' if on_dofs else 'cells'}")
        depths = set(self._stencil_depths(loop, kernel)) if kernel and not on_dofs else set()
        if len(depths) > 1:
            raise Unsuitable("the stencils of one kernel differ in depth")
        return max(depths, default=0)

    def _stencil_depths(self, loop: Loop, kernel: Kernel) -> Iterator[int]:
        pairs = list(zip(kernel.arguments, loop.actuals, strict=True))
        data = [(argument, self._dofs[n]) for argument, n in pairs if argument.role in DATA and n is not None]
        for argument, position in pairs:
            dofs = [own[0] for each, own in data if each.role is Role.FIELD and each.space == argument.space]
            if argument.role in (Role.NLAYERS, Role.FIXED):
                assumed = argument.value or data[0][1][0].space.nlayers
                if self.operand(position).scalar != assumed:
                    raise Unsuitable(
                        f"{kernel.metadata.procedure} is not given {assumed} for {argument.name}"
                    )
            elif argument.role is Role.MAP:
                if any(own.dofmap.key != self._table(position).key for own in dofs):
                    raise Unsuitable(
                        f"the fields that share the dofmap {argument.name} are on different spaces"
                    )
            elif argument.role is Role.STENCIL_SIZE:
                sizes = self._table(position)
            elif argument.role is Role.STENCIL_MAP:
                mesh, dofmap = dofs[0].placement.mesh, dofs[0].dofmap
                yield self.findings.of(
                    stencil_depth, mesh, argument.stencil, dofmap, sizes, self._table(position)
                )
