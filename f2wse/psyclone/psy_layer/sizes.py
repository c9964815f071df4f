"""How long a kernel's columns must be. LFRic's metadata does not say how many values a field has at a dof."""

from collections.abc import Mapping

from f2wse.fortran.operations import constant, integer
from f2wse.fortran.tree import INTEGER, Expr
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import Block, Index, Load, Loop, Storage
from f2wse.psyclone.kernel.arguments import Role
from f2wse.psyclone.kernel.function_spaces import Layout
from f2wse.psyclone.psy_layer.replacement import DOFS_IN_A_COLUMN
from f2wse.psyclone.rewrite.gathers import WRAPS
from f2wse.psyclone.rewrite.grid import Grid, length_name
from f2wse.psyclone.rewrite.grid_code import GridRoutine

TABLE_LENGTH = 40  # of an allocatable array in a module
_NOMINAL_BOX = {"nx": 20, "ny": 20, "xstart": 3, "xstop": 18, "ystart": 3, "ystop": 18}
_NOMINAL_CELLS, _NOMINAL_INTEGER = 8, 2
NOMINAL_LAYERS = 70  # as in the Met Office's global model
_NOMINAL_COUNTS = {"np_xy": 9, "np_z": 3, "np_xyz": 9, "nfaces": 4, "nedges": 4}  # three points each way

Lengths = dict[tuple[str, int], int]  # by space, and the entry of its dofmap at which the column starts


def natural_lengths(space: str, layout: Layout, ndf: int, nlayers: int) -> Lengths:
    """With one value at each dof."""
    dofs = layout.dofs[: ndf * len(layout.dofs) // layout.ndf]
    return {(space, column): nlayers + height for column, height in dofs}


def reached_lengths(grid: Grid, values: Mapping[Storage, int], least: Lengths) -> Lengths:
    """Subscripts are tried at the ends of the loops around them, which finds the highest in practice."""
    lengths = dict(least)
    columns = {array: (c.space, c.entry) for c, array in grid.arrays.items() if (c.space, c.entry) in least}
    known: dict[object, int] = {grid.sizes.get(length_name(*key)): length for key, length in least.items()}
    known |= values.items()

    def value(expr: Expr) -> int | None:
        def leaf(node: Expr) -> Expr:
            key = node.storage if isinstance(node, Load) else node
            return integer(known[key]) if isinstance(node, Load | Index) and key in known else node

        return constant(loopir.rewrite(expr, leaf))

    def visit(body: Block) -> None:
        for statement in body:
            for access in loopir.loads(*loopir.expressions(statement)):
                if (key := columns.get(access.storage)) and (level := value(access.subscripts[0])):
                    lengths[key] = max(lengths[key], level + 1)
            if isinstance(statement, Loop):
                for end in {value(statement.first), value(statement.last)}:
                    known[statement.index] = end or 0
                    visit(statement.body)
            else:
                for inner in loopir.blocks(statement):
                    visit(inner)

    visit(grid.statements)
    return lengths


def nominal_sizes(routine: GridRoutine, given: Mapping[str, int]) -> dict[str, int]:
    """For the CSL that is written before any run, by the names of the routine's dummies."""
    grid = routine.grid
    # The edges are closed, or the analysis would rely on their loops being empty.
    mesh = dict.fromkeys(("west", "south", "east", "north"), grid.depth)
    mesh |= dict.fromkeys(("nx", "ny"), max(_NOMINAL_CELLS, 2 * grid.depth + 2))
    mesh |= dict.fromkeys(WRAPS, 1)
    defaults = _NOMINAL_BOX if "xstart" in grid.sizes else {**mesh, length_name("", 1): DOFS_IN_A_COLUMN}
    values = {s: _NOMINAL_INTEGER for s in routine.dummies if s.type == INTEGER and not s.rank}
    settings = values.keys() - {
        *grid.sizes.values(),
        *(s for a, s in grid.scalars.items() if a.role is not Role.SCALAR),
    }
    for loop in (statement for statement in loopir.walk(grid.statements) if isinstance(statement, Loop)):
        low, high = (loop.first, loop.last)[:: -1 if (constant(loop.step) or 1) < 0 else 1]
        lows, highs = ({a.storage for a in loopir.loads(end)} & settings for end in (low, high))
        if lows and highs and lows.isdisjoint(highs):  # or the analysis would rely on a single pass
            values |= dict.fromkeys(highs, NOMINAL_LAYERS // 2)
    values |= {grid.sizes[name]: value for name, value in defaults.items() if name in grid.sizes}
    nlayers = given.get("nlayers", NOMINAL_LAYERS)
    longest = max(TABLE_LENGTH, nlayers + 2)  # a table may have an entry for each level
    for low, high in (pair for variable in grid.variables.values() for pair in variable.bounds):
        values |= {end.storage: n for end, n in ((low, 1), (high, longest)) if isinstance(end, Load)}
    values |= {
        storage: nlayers for argument, storage in grid.scalars.items() if argument.role is Role.NLAYERS
    }
    values |= {s: _NOMINAL_COUNTS[a.label.split()[0]] for a, s in grid.scalars.items() if a.label}
    chosen = {storage: given[name] for storage, name in routine.dummies.items() if name in given}
    values |= chosen
    least: Lengths = {}
    for space, layout in grid.layouts.items():
        least |= natural_lengths(space, layout, layout.ndf, nlayers)
    for key, length in reached_lengths(grid, values, least).items():
        if size := grid.sizes.get(length_name(*key)):
            values[size] = chosen.get(size, length)
    return {
        routine.dummies[storage]: value for storage, value in values.items() if storage in routine.dummies
    }
