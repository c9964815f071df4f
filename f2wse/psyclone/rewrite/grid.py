"""A kernel as loops over a grid: what its rewriting gives, and what the host must pass to it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from f2wse.codes import Code
from f2wse.fortran.operations import constant, integer
from f2wse.fortran.source import Line
from f2wse.fortran.tree import INTEGER, Constructor, Expr, Literal, Type
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import plus
from f2wse.loopir.nodes import Block, Bound, Declined, Storage, load, new_index
from f2wse.psyclone.kernel.arguments import Argument, Extent, Role
from f2wse.psyclone.kernel.function_spaces import Layouts, components

EAST, NORTH = new_index("i"), new_index("j")
ONE = integer(1)

ROWS = "rows"  # in place of a space: the first subscript of an operator


@dataclass(frozen=True, slots=True)
class Case:
    """What a kernel is rewritten for."""

    spaces: Mapping[str, str] = field(default_factory=dict)  # the actual ones. Others are like W3 or Wtheta
    depth: int | None = None  # of the stencils; by default the least at which the body reads a neighbour
    closed_edges: bool = True
    # For fields that stay on the device between kernels. With a ring, all arrays have that many cells around
    # them, and the shared dofs of every field are found with their owners.
    ring: int = 0


@dataclass(frozen=True, slots=True)
class Columns:
    """The part of a field that starts at one entry of a dofmap, for all cells."""

    field: Argument
    space: str = ""  # of the dofmap, which need not be the field's own
    entry: int = 1
    source: int = 0  # of an operator, whose element `(entry, source)` this is in every local matrix


@dataclass(frozen=True, slots=True)
class Nest:
    condition: Expr
    east: tuple[Expr, Expr]
    north: tuple[Expr, Expr]
    body: Block
    trace: Block  # the body with marks for the statements that were folded away; empty in a gather


@dataclass(slots=True)
class Grid:
    """Its inputs are filled in as the kernel's body turns out to need them."""

    give_up: Storage
    nests: list[Nest] = field(default_factory=list)
    case: Case = Case()
    layouts: Layouts = field(default_factory=dict)
    depth: int = 0  # of the stencils
    closed_edges: bool = False  # whether there are nests for them
    sizes: dict[str, Storage] = field(default_factory=dict)  # that the host works out
    scalars: dict[Argument, Storage] = field(default_factory=dict)
    arrays: dict[Columns, Storage] = field(default_factory=dict)
    variables: dict[Storage, Storage] = field(default_factory=dict)  # of modules: the analysis's, and ours
    tables: dict[Argument, Storage] = field(default_factory=dict)  # those whose shapes PSyclone fixes
    rows: dict[Argument, int] = field(default_factory=dict)  # of an operator in each cell, beyond nlayers
    owned: set[Storage] = field(default_factory=set)  # the written arrays whose dofs cells share
    compared: set[str] = field(
        default_factory=set
    )  # spaces whose dofs it has taken to be shared as on a plane
    parts: list[Storage] = field(default_factory=list)  # what cells have for those, until it is gathered
    order: Storage | None = None  # each cell's place in the loop, since the last to set a shared dof wins
    constants: dict[Storage, Storage] = field(default_factory=dict)
    lacks_dofs: bool = False  # the body names a dof that its space does not have
    left_out: tuple[Line, ...] = ()  # assignments that only a call which stays on the host can reach

    def size(self, name: str) -> Expr:
        return load(self.sizes.setdefault(name, _input(name, INTEGER)))

    def length(self, space: str, entry: int) -> Expr:
        return self.size(length_name(space, entry))

    def scalar(self, argument: Argument) -> Expr:
        return load(self.scalars.setdefault(argument, _input(argument.name, argument.type)))

    def ndf(self, space: str) -> Expr:
        layout = self.layouts[space]
        return self.size(ndf_name(space)) if layout.flexible else integer(layout.ndf)

    def extents(self, table: Argument, arguments: Iterable[Argument]) -> list[Expr]:
        counts = {argument.label: argument for argument in arguments if argument.label}
        actual = self.case.spaces.get(table.space, table.space)

        def value(extent: Extent) -> Expr:
            if isinstance(extent, int):
                return integer(extent)
            if not extent:
                return integer(components(actual, table.role is Role.DIFF_BASIS))
            return self.scalar(counts[extent]) if extent in counts else self.ndf(extent)

        return list(map(value, table.extents))

    def table(self, table: Argument, arguments: Iterable[Argument]) -> Storage:
        if table not in self.tables:
            bounds = tuple((ONE, extent) for extent in self.extents(table, arguments))
            self.tables[table] = _input(table.name, table.type, bounds)
        return self.tables[table]

    def plane(self, name: str, type: Type, *levels: tuple[Expr, Expr]) -> Storage:
        return _input(name, type, (*levels, (ONE, self.size("nx")), (ONE, self.size("ny"))))

    def array(self, columns: Columns, length: Expr | None = None) -> Storage:
        """By default the columns are as long as the host finds them. GOcean's arrays have no levels."""
        if columns not in self.arrays:
            field, numbers = columns.field, (columns.entry, columns.source)
            name = field.name + "".join(f"_{n}" for n in numbers if n > 1 or columns.source)
            length = None if field.rank == 2 else length or self.length(columns.space, columns.entry)
            levels = [(integer(0), plus(length, -1))] if length else []
            self.arrays[columns] = self.plane(name, field.type, *levels)
        return self.arrays[columns]

    def constant(self, storage: Storage, elements: Constructor) -> Storage:
        return self.constants.setdefault(storage, replace(storage, role="constant", elements=elements))

    def variable(self, storage: Storage) -> Storage:
        """Of a variable that outlives the call. Raises Declined."""
        root = storage.path[0]
        if root.has("parameter") and root.scope.kind != "module":
            raise Declined(Code.UNSUPPORTED, f"the value of {storage.name} is not known")
        reachable = root.scope.kind == "module" or root.has("dummy")
        if not reachable or storage.selection or any(s.shape for s in storage.path[:-1]):
            raise Declined(Code.UNSUPPORTED, f"the PSy layer cannot reach {storage.name}")
        if storage not in self.variables:
            bounds = tuple(
                (self._bound(storage, dim, low, False), self._bound(storage, dim, high, True))
                for dim, (low, high) in enumerate(storage.bounds)
            )
            self.variables[storage] = _input(storage.name, storage.type, bounds)
        return self.variables[storage]

    def _bound(self, storage: Storage, dim: int, end: Expr, upper: bool) -> Expr:
        """A constant is kept only if the declaration gives it. Otherwise it is a guess."""
        declared = isinstance(end, Literal) and not storage.path[-1].has("allocatable", "pointer")
        return end if declared else load(_input(f"{storage.name}_{'last' if upper else 'first'}", INTEGER))

    def bound(self, bound: Bound) -> Expr:
        return self.variable(bound.storage).bounds[bound.dim][bound.upper]

    # What the nests use

    @property
    def statements(self) -> Block:
        return tuple(statement for nest in self.nests for statement in nest.body)

    def accesses(self) -> dict[Storage, list[loopir.Load]]:
        found: dict[Storage, list[loopir.Load]] = {}
        exprs = [e for statement in loopir.walk(self.statements) for e in loopir.expressions(statement)]
        for access in loopir.loads(*exprs):
            found.setdefault(access.storage, []).append(access)
        return found


def halo_of(accesses: list[loopir.Load]) -> int:
    """How far from its own cell a kernel reads an array. What it works out at run time counts as nothing."""
    offsets = (
        constant(loopir.substitute(item, axis, integer(0))) or 0
        for access in accesses
        for item, axis in zip(access.subscripts[-2:], (EAST, NORTH), strict=True)
    )
    return max(map(abs, offsets), default=0)


def length_name(space: str, entry: int) -> str:
    return f"length_{short_name(space)}" + (f"_{entry}" if entry > 1 else "")


def ndf_name(space: str) -> str:
    return f"ndf_{short_name(space)}"


def short_name(space: str) -> str:
    return space.replace("any_discontinuous_space_", "any") or "column"


def _input(name: str, type: Type, bounds: tuple[tuple[Expr, Expr], ...] = ()) -> Storage:
    return Storage(name, type, bounds, "host", invariant=True)
