"""Writes the routine that replaces the PSy layer's loop over one kernel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from f2wse.fortran.free_form import indented
from f2wse.fortran.tree import INTEGER, Symbol
from f2wse.loopir.nodes import Load, Storage
from f2wse.psyclone.kernel.arguments import Argument, Role
from f2wse.psyclone.kernel.function_spaces import FINE_CELLS, Layout
from f2wse.psyclone.kernel.stencils import branches
from f2wse.psyclone.names import Names
from f2wse.psyclone.rewrite.gathers import WRAPS
from f2wse.psyclone.rewrite.grid import ROWS, Columns, length_name, ndf_name, short_name
from f2wse.psyclone.rewrite.grid_code import GAVE_UP, RAN, GridRoutine

DOFS_IN_A_COLUMN = 64  # for a kernel on dofs, whose columns are ours to choose
BOX = ("xstart", "xstop", "ystart", "ystop")
FIRST_CELL = "first_cell"

_PER_CELL = (Role.MAP, Role.STENCIL_MAP, Role.STENCIL_SIZE, Role.CELL_MAP, Role.ADJACENT_FACES)
_OWN_NAMES = ("layout", "warned", "cell", "df", "i", "j", "at", "dof", "device", "column", "own", "suits")


@dataclass(frozen=True, slots=True)
class Signature:
    """The replacement takes what the PSy layer holds: the loop's bounds, then the kernel's arguments."""

    arguments: tuple[Argument, ...]
    skips_owned_cells: bool = False  # with distributed memory, the loop starts at the first halo cell

    @property
    def kind(self) -> str:
        roles = {argument.role for argument in self.arguments}
        return "point" if Role.POINT in roles else "column" if Role.NLAYERS in roles else "dof"

    @property
    def leading(self) -> dict[str, int]:
        """The integers that come first, with their ranks."""
        if self.kind == "point":
            return dict.fromkeys(BOX, 0)
        if self.kind == "dof":
            return {"ndofs": 0}
        bounds = dict.fromkeys([FIRST_CELL, "ncells"] if self.skips_owned_cells else ["ncells"], 0)
        return bounds | ({"cell_next": 2} if any(a.stencil for a in self.arguments) else {})

    @property
    def first(self) -> str:
        return FIRST_CELL if self.skips_owned_cells else "1"

    @property
    def passed(self) -> list[Argument]:
        return [argument for argument in self.arguments if argument.role not in (Role.POINT, Role.CELL)]

    def rank(self, argument: Argument) -> int:
        return argument.rank + (
            argument.role in _PER_CELL or (self.kind == "dof" and argument.role is Role.FIELD)
        )

    def dummies(self, names: Names) -> list[str]:
        return [*self.leading, *(names.of(argument, argument.name) for argument in self.passed)]

    def original_loop(self, kernel: str, names: Names) -> list[str]:
        """As PSyclone writes it."""
        actuals = ["i", "j"] if self.kind == "point" else ["cell"] * (self.arguments[0].role is Role.CELL)
        counter, last = ("df", "ndofs") if self.kind == "dof" else ("cell", "ncells")
        for argument in self.passed:
            sliced = f"({':, ' * argument.rank}{counter})" if self.rank(argument) > argument.rank else ""
            actuals.append(names.of(argument, argument.name) + sliced)
        lines = [f"call {kernel}({', '.join(actuals)})"]
        box = ["i = xstart, xstop", "j = ystart, ystop"]
        for limits in box if self.kind == "point" else [f"{counter} = {self.first}, {last}"]:
            lines = [f"do {limits}", *indented(lines), "end do"]
        return lines


def assumed_shape(rank: int) -> str:
    return f"({', '.join(':' * rank)})" if rank else ""


def accessor_name(symbol: Symbol) -> str:
    return f"f2wse_{symbol.name}"[:63]


def inquiry_for(symbol: Symbol) -> str:
    """The intrinsic that tells whether it has storage, if it may have none."""
    return "allocated" if symbol.has("allocatable") else "associated" if symbol.has("pointer") else ""


def is_hidden(symbol: Symbol) -> bool:
    return not symbol.scope.exports(symbol.name)


def replacement(
    name: str, kernel: str, signature: Signature, routines: Sequence[GridRoutine], assumed: Sequence[Symbol]
) -> list[str]:
    """There is a routine for each case of spaces and depth. Without any, it only holds the original loop.

    `assumed` are the constants that were taken from stand-ins for the infrastructure's modules.
    """
    own = [name, kernel, *_OWN_NAMES, GAVE_UP, RAN, *signature.leading]
    labels = [f"case_{number}" for number in range(1, len(routines) + 1)] if routines[1:] else ["device"]
    own += [*labels, *(routine.name for routine in routines)]
    names = Names(own)
    dummies = signature.dummies(names)
    declarations = [
        f"integer, intent(in) :: {n}{assumed_shape(rank)}" for n, rank in signature.leading.items()
    ]
    for argument in signature.passed:
        declarator = names.of(argument, argument.name) + assumed_shape(signature.rank(argument))
        intent = "inout" if argument.written else "in"
        declarations.append(f"{argument.type}, intent({intent}) :: {declarator}")
    declarations.append(f"integer :: {({'point': 'i, j', 'column': 'cell', 'dof': 'df'})[signature.kind]}")
    attempts = [
        _Attempt(signature, r, label, names, assumed) for r, label in zip(routines, labels, strict=False)
    ]
    body = signature.original_loop(kernel, names)
    if attempts:
        declarations += [
            "type(f2wse_layout) :: layout",
            "logical, save :: warned = .false.",
            "logical :: suits",
        ]
        blocks = _in_turn(attempts)
        is_empty = {"column": f"ncells < {signature.first}", "dof": "ndofs < 1"}.get(signature.kind)
        start = [f"if ({is_empty}) return"] if is_empty else []
        body = [*start, *blocks, "", f"call f2wse_fall_back(layout, '{kernel}', warned)", *body]
    uses = dict.fromkeys(use for attempt in attempts for use in attempt.uses)
    lines = [*uses, *declarations, "", *body]
    return [f"subroutine {name}({', '.join(dummies)})", *indented(lines), f"end subroutine {name}"]


def listed(depths: Sequence[int]) -> str:
    *others, last = map(str, depths)
    return f"{', '.join(others)} or {last}" if others else last


def _in_turn(attempts: Sequence["_Attempt"]) -> list[str]:
    """The invoke chooses spaces and depths at run time. The first case that suits the dofmaps runs."""
    lines = ["suits = .false."]
    if depths := sorted({attempt.grid.depth for attempt in attempts} - {0}):
        lines.append(_require(".false.", f"it was ported only for a stencil depth of {listed(depths)}"))
    for attempt in attempts:
        tests = [".not. suits"] * (attempt is not attempts[0]) + attempt.has_its_depth()
        block = attempt.block()
        lines += [f"if ({' .and. '.join(tests)}) then", *indented(block), "end if"] if tests else block
    return lines


class _Attempt:
    """Checks the mesh, copies the fields to the grid and back. The caller's fields change only at the end."""

    def __init__(
        self, signature: Signature, routine: GridRoutine, label: str, names: Names, assumed: Sequence[Symbol]
    ) -> None:
        self.assumed = assumed
        self.signature, self.routine, self.grid, self.names = signature, routine, routine.grid, names
        self.arrays = {
            columns: array for columns, array in self.grid.arrays.items() if array in routine.dummies
        }
        self.uses: dict[str, None] = {}
        self.declarations: list[str] = []
        self.sizes = {"nx": "layout%nx", "ny": "layout%ny"}
        self.actuals: dict[Storage, str] = {}
        self.label = label
        self.leave = f"if (layout%problem /= '') exit {self.label}"

    def _name(self, argument: Argument) -> str:
        return self.names.of(argument, argument.name)

    def _with_role(self, *roles: Role) -> list[Argument]:
        return [argument for argument in self.signature.arguments if argument.role in roles]

    def has_its_depth(self) -> list[str]:
        maps = self._with_role(Role.STENCIL_MAP)
        return [f"size({self._name(a)}, 2) == {len(branches(a.stencil, self.grid.depth)[0])}" for a in maps]

    def block(self) -> list[str]:
        statements = self._statements()
        inside = indented([*dict.fromkeys(self.declarations), "", *statements])
        return [f"{self.label}: block", *inside, f"end block {self.label}"]

    def _statements(self) -> list[str]:
        prepare = {"point": self._points, "dof": self._dofs, "column": self._cells}[self.signature.kind]
        lines = [*prepare(), *self._constants(), self.leave, "suits = .true.", *self._variables(), ""]
        copies = [self._copies(columns, array) for columns, array in self.arrays.items()]
        lines += (there for there, _ in copies if there)
        for argument, storage in self.grid.scalars.items():
            self.actuals[storage] = _plain_logical(self._name(argument), storage)
        self.actuals |= {storage: self._name(table) for table, storage in self.grid.tables.items()}
        if self.grid.order:
            self.actuals[self.grid.order] = "f2wse_order(layout)"
        self.actuals |= {
            s: self.sizes[size] for size, s in self.grid.sizes.items() if s in self.routine.dummies
        }
        may_give_up = self.grid.give_up in self.routine.dummies
        if may_give_up:
            self.actuals[self.grid.give_up] = "gave_up"
            self.declarations.append("integer, allocatable :: gave_up(:, :)")
            lines.append("allocate(gave_up(layout%nx, layout%ny), source=0)")
        self.declarations.append(f"logical :: {RAN}")
        actuals = ", ".join([*(self.actuals[storage] for storage in self.routine.dummies), RAN])
        lines += [
            f"{RAN} = .true.",
            f"call {self.routine.name}({actuals})",
            f"if (.not. {RAN}) exit {self.label}",
        ]
        if may_give_up:
            problem = "the kernel logs a message, stops, or reads outside its column or stencil"
            lines += [_require("all(gave_up == 0)", problem), self.leave]
        return [*lines, *(back for _, back in copies if back), "return"]

    def _fields(self) -> list[str]:
        return list(dict.fromkeys(self._name(columns.field) for columns in self.arrays))

    def _points(self) -> Iterator[str]:
        first, *others = self._fields()
        self.sizes |= {name: name for name in BOX}
        yield f"layout%nx = size({first}, 1)"
        yield f"layout%ny = size({first}, 2)"
        for other in others:
            yield _require(f"all(shape({other}) == shape({first}))", "the fields differ in shape")

    def _dofs(self) -> Iterator[str]:
        self.declarations += ["integer :: column, dof", "integer, allocatable :: at(:)"]
        self.sizes[length_name("", 1)] = "column"
        yield f"column = min(ndofs, {DOFS_IN_A_COLUMN})"
        yield "call f2wse_deal_cells(layout, 1, (ndofs + column - 1) / column)"
        yield "at = [(min(dof, ndofs), dof = 1, column * layout%nx * layout%ny)]"

    def _cells(self) -> Iterator[str]:
        cells, grid = f"{self.signature.first}, ncells", self.grid
        dofmaps = {a.space: self._name(a) for a in self._with_role(Role.MAP)}
        for argument in self._with_role(Role.FINE_MAP):
            (cell_map,) = map(self._name, self._with_role(Role.CELL_MAP))
            dofmaps[argument.space] = joined = self.names.of(("joined", argument), f"joined_{argument.name}")
            self.declarations.append(f"integer, allocatable :: {joined}(:, :)")
            yield f"{joined} = f2wse_fine_dofmap({self._name(argument)}, {cell_map})"
        self.sizes |= {name: f"layout%wraps({axis})" for axis, name in enumerate(WRAPS, 1)}
        self.sizes |= {
            side: f"layout%rim({n})" for n, side in enumerate(("west", "south", "east", "north"), 1)
        }
        if grid.depth:
            yield f"call f2wse_walk_cells(layout, cell_next, {cells}, {grid.depth})"
            if not grid.closed_edges:
                yield _require("all(layout%rim == 0)", "the mesh has closed edges")
        elif space := min(
            [*grid.compared, *(c.space for c, a in self.arrays.items() if a in grid.owned)], default=None
        ):
            neighbours = (
                f"f2wse_neighbours({dofmaps[space]}, ncells, {_meeting_entries(grid.layouts[space])})"
            )
            yield f"call f2wse_walk_cells(layout, {neighbours}, {cells}, 0)"
        else:
            yield f"call f2wse_deal_cells(layout, {cells})"
        if grid.owned and self.signature.skips_owned_cells:
            yield _require(f"{FIRST_CELL} == 1", "it writes dofs that halo cells share with others")
        for space, layout in grid.layouts.items():
            yield from self._space(space, layout, dofmaps.get(space))
        yield from self._assumptions()

    def _dofs_of(self, space: str, what: str = "dofs") -> str:
        return self.names.of((what, space), f"{what}_{short_name(space)}")

    def _space(self, space: str, layout: Layout, dofmap: str | None) -> Iterator[str]:
        """Even a space that no subscript uses is checked, since its ndf and its stencils were folded in."""
        same = [argument for argument in self.signature.arguments if argument.space == space]
        own = self._name(next(a for a in same if a.role in (Role.NDF, Role.MAP)))
        ndf = own if any(a.role is Role.NDF for a in same) else f"size({own}, 1)"
        self.sizes[ndf_name(space)] = ndf
        if not dofmap:  # only operators are on it
            yield _require(f"{ndf} == {layout.ndf}", "a function space is not the one that was assumed")
            return
        dofs, entries = self._dofs_of(space), f"{FINE_CELLS} * {ndf}" if layout.base else ndf
        columns, heights = (str(list(row)) for row in zip(*layout.dofs, strict=True))
        if layout.flexible:
            numbers = list(range(1, len(layout.dofs) + 1))
            columns, heights = (f"pack({row}, {numbers} <= {entries})" for row in (columns, heights))
        self.declarations.append(f"integer, allocatable :: {dofs}(:, :, :)")
        yield f"call f2wse_place_dofs(layout, {dofs}, {dofmap}, {entries}, {columns}, {heights})"
        yield from self._stencils(same, dofs)
        used = {columns: array for columns, array in self.arrays.items() if columns.space == space}
        lengths, shared = self._dofs_of(space, "lengths"), list(filter(layout.is_shared, layout.columns))
        if space in self.grid.compared or not self.grid.owned.isdisjoint(used.values()):
            owners = (layout.owner(e) if e in shared else (0, (0, 0)) for e in range(1, len(layout.dofs) + 1))
            owned = self._dofs_of(space, "owned")
            self.declarations.append(f"integer, allocatable :: {owned}(:, :, :)")
            numbers = [number for entry, offset in owners for number in (entry, *offset)]
            yield f"call f2wse_place_owners(layout, {owned}, {dofs}, {numbers})"
        if not used:
            return
        self.declarations.append(f"integer :: {lengths}({len(layout.dofs)})")
        for entry in layout.columns:
            alike = [other for other in layout.columns if layout.owner(other)[0] == layout.owner(entry)[0]]
            length = f"minval({lengths}({alike}))" if alike[1:] else f"{lengths}({entry})"
            self.sizes[length_name(space, entry)] = length
        sizes = ", ".join(dict.fromkeys(f"size({self._name(each.field)})" for each in used))
        written = ".false." if self.routine.written.isdisjoint(used.values()) else ".true."
        actuals = f"{lengths}, {dofs}, {columns}, {heights}, {shared or '[integer ::]'}, minval([{sizes}])"
        yield f"call f2wse_measure(layout, {actuals}, {written})"

    def _assumptions(self) -> Iterator[str]:
        """About the arguments that are not dofmaps."""
        arguments, grid = self.signature.arguments, self.grid
        spelling = self.names.inner()
        spelling.given |= {storage: self._name(argument) for argument, storage in grid.scalars.items()}
        spelling.given |= {
            storage: self.sizes[name] for name, storage in grid.sizes.items() if name in self.sizes
        }
        for argument in self._with_role(Role.FIXED):
            name = self._name(argument)
            yield _require(f"{name} == {argument.value}", f"{argument.name[:50]} is not {argument.value}")
        for argument in self._with_role(Role.ADJACENT_FACES):
            yield f"call f2wse_check_faces(layout, {self._name(argument)})"
        for table, storage in grid.tables.items():
            shape = ", ".join(spelling.expr(high) for _, high in storage.bounds)
            yield _require(
                f"all(shape({self._name(table)}) == [{shape}])", f"{table.name[:50]} has another shape"
            )
        for operator in grid.rows:
            rows, first = self._name(arguments[arguments.index(operator) - 1]), next(iter(grid.rows))
            name, ndfs = (
                self._name(operator),
                (grid.layouts[s].ndf for s in (operator.space, operator.from_space)),
            )
            tests = [
                f"all(shape({name}) == [{rows}, {', '.join(map(str, ndfs))}])",
                f"{rows} >= ncells * {self._rows(operator)}",
            ]
            if operator != first:  # the kernel may declare one with the count of another
                cells = (f"size({self._name(o)}, 1) / max({self._rows(o)}, 1)" for o in (operator, first))
                tests.append(" == ".join(cells))
            yield _require(" .and. ".join(tests), f"{operator.name[:50]} has another shape")

    def _rows(self, operator: Argument) -> str:
        """In each cell."""
        (nlayers,), extra = self._with_role(Role.NLAYERS), self.grid.rows[operator]
        return f"({self._name(nlayers)} {extra:+})" if extra else self._name(nlayers)

    def _stencils(self, arguments: Sequence[Argument], dofs: str) -> Iterator[str]:
        other = "a stencil does not have the depth that was assumed"
        for argument in arguments:
            if argument.role is Role.STENCIL_SIZE:
                sizes = self._name(argument)
            elif argument.role is Role.MAX_LENGTH:
                yield _require(f"{self._name(argument)} == {self.grid.depth + 1}", other)
            elif argument.role is Role.STENCIL_MAP:
                dofmap, lists = self._name(argument), branches(argument.stencil, self.grid.depth)
                for number, cells in enumerate(lists, 1):
                    actuals = (
                        f"{sizes}({number}, :), {dofmap}(:, :, {number}, :)"
                        if lists[1:]
                        else f"{sizes}, {dofmap}"
                    )
                    offsets = [step for cell in cells for step in cell]
                    yield f"call f2wse_place_stencil(layout, {dofs}, {actuals}, {offsets})"

    def _copies(self, columns: Columns, array: Storage) -> tuple[str, str]:
        """To the grid, and back."""
        field, written = self._name(columns.field), array in self.routine.written
        if self.signature.kind == "point" and not (written and self.grid.give_up in self.routine.dummies):
            self.actuals[array] = field
            return "", ""
        copy = self.actuals[array] = self.names.of(array, f"grid_{array.name}")
        self.declarations.append(
            f"{array.type}, allocatable :: {copy}{assumed_shape(2 if self.signature.kind == 'point' else 1)}"
        )
        if self.signature.kind == "point":
            return f"{copy} = {field}", f"{field} = {copy}"
        if self.signature.kind == "dof":
            return f"{copy} = {field}(at)", f"{field}(:ndofs) = {copy}(:ndofs)" if written else ""
        halo, chosen, element = self.routine.halos[array], "layout%in_loop", ""
        plane = ", ".join(
            f"{1 - halo}:layout%{extent}" + (f" + {halo}" if halo else "") for extent in ("nx", "ny")
        )
        if columns.space == ROWS:
            length, element = self._rows(columns.field), f", {columns.entry}, {columns.source}"
            starts = f"(layout%cells - 1) * {length} + 1"
        else:
            length = self.sizes[length_name(columns.space, columns.entry)]
            table = self._dofs_of(columns.space, "owned" if array in self.grid.owned else "dofs")
            starts = f"{table}({columns.entry}, {plane})"
            chosen = f"{starts} > 0" if array in self.grid.owned else chosen
        length = "1" if array in self.routine.flat else length
        there = f"at = f2wse_addresses({starts}, {length})"
        self.declarations.append("integer, allocatable :: at(:), own(:)")
        back = f"{there}; own = f2wse_own_dofs({chosen}, {length}); {field}(at(own){element}) = {copy}(own)"
        return f"{there}; {copy} = {field}(at{element})", back if written else ""

    def _reached(self, symbol: Symbol) -> str:
        if symbol.has("dummy"):
            return self._name(next(a for a in self.signature.arguments if a.name == symbol.name))
        remote = accessor_name(symbol) if is_hidden(symbol) else symbol.name
        local = self.names.of(symbol, remote)
        self.uses[f"use {symbol.scope.name}, only: {local}" + f" => {remote}" * (local != remote)] = None
        return f"{local}()" if is_hidden(symbol) else local

    def _variables(self) -> Iterator[str]:
        for theirs, ours in self.grid.variables.items():
            ends = [
                (d, e, end)
                for d, pair in enumerate(ours.bounds, 1)
                for e, end in zip("lu", pair, strict=True)
            ]
            bounds = {end.storage: (side, dim) for dim, side, end in ends if isinstance(end, Load)}
            if self.routine.dummies.keys().isdisjoint([ours, *bounds]):
                continue
            root, *components = theirs.path
            text = "%".join([self._reached(root), *(symbol.name for symbol in components)])
            self.actuals[ours] = _plain_logical(text, ours)
            self.actuals |= {
                storage: f"{side}bound({text}, {dim})" for storage, (side, dim) in bounds.items()
            }
            for count, symbol in enumerate(theirs.path, 1):
                if inquiry := inquiry_for(symbol):
                    owner = "%".join(text.split("%")[:count])
                    yield _require(f"{inquiry}({owner})", f"{symbol.name[:50]} is not {inquiry}")
                    yield self.leave

    def _constants(self) -> Iterator[str]:
        """The port holds the stand-ins' values, and the program's own modules may have others."""
        for symbol in self.assumed:
            assert symbol.value
            same = f"{self._reached(symbol)} == {self.names.expr(symbol.value)}"
            yield _require(same, f"{symbol.name} is not as assumed; port it with {symbol.scope.name}")


def _meeting_entries(layout: Layout) -> list[int]:
    """For the cell to the east, and then to the north: an entry that it shares, and its own for that."""
    owners = {layout.owner(column)[1]: (column, layout.owner(column)[0]) for column in layout.columns}
    return [*owners[1, 0], *owners[0, 1]]


def _plain_logical(text: str, storage: Storage) -> str:
    return (
        f"logical({text})" if storage.type.base == "logical" and storage.type.kind != INTEGER.kind else text
    )


def _require(condition: str, problem: str) -> str:
    return f"call f2wse_require(layout, {condition}, '{problem}')"
