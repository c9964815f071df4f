"""LFRic's function spaces at lowest order."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from itertools import product

from f2wse.psyclone.kernel.stencils import Offset

Dof = tuple[int, int]  # the dofmap entry, from 1, at which its column starts, and its height in that column
Spot = tuple[float, float]  # east and north of a cell's south-west corner, in cells

REFINEMENT = 2  # fine cells along each side of a coarse one
FINE_CELLS = REFINEMENT**2


@dataclass(frozen=True, slots=True)
class Layout:
    """Cells share the columns that stand on the same spot. The cell to the north-east of it is the owner."""

    dofs: tuple[Dof, ...]
    spots: tuple[Spot, ...] = ()  # of each entry, unless the space is discontinuous
    flexible: bool = False  # it may have only the first of its dofs
    base: "Layout | None" = None  # for the fine cells of a coarse one taken together: the layout of each

    @property
    def shared(self) -> bool:
        return bool(self.spots)

    @property
    def ndf(self) -> int:
        return len((self.base or self).dofs)

    @property
    def columns(self) -> list[int]:
        return [entry for entry, (column, _) in enumerate(self.dofs, 1) if column == entry]

    @property
    def owners(self) -> list[int]:
        """The columns that a cell owns."""
        return [column for column in self.columns if self.owner(column)[0] == column]

    def is_shared(self, column: int) -> bool:
        return self.shared and any(along in (0, 1) for along in self.spots[column - 1])

    def owner(self, column: int) -> tuple[int, Offset]:
        """The entry by which the owner knows this column, and where that cell lies."""
        if not self.shared:
            return column, (0, 0)
        x, y = self.spots[column - 1]
        return self.spots.index((x % 1, y % 1)) + 1, (int(x), int(y))


Layouts = Mapping[str, Layout]  # by the name that the metadata gives the space


def _separate(count: int) -> tuple[Dof, ...]:
    return tuple((column, 0) for column in range(1, count + 1))


_TOPS = tuple((column, 1) for column in range(1, 5))
_SIDES = ((0, 0.5), (0.5, 0), (1, 0.5), (0.5, 1))  # west, south, east, north
_CORNERS = ((0, 0), (1, 0), (1, 1), (0, 1))
_LEVELS = Layout(((1, 0), (1, 1)))
_LAYOUTS = {
    "w0": Layout(_separate(4) + _TOPS, _CORNERS * 2),
    "w1": Layout(_separate(8) + _TOPS, _SIDES + _CORNERS + _SIDES),
    **dict.fromkeys(("w2", "w2trace"), Layout((*_separate(5), (5, 1)), (*_SIDES, (0.5, 0.5), (0.5, 0.5)))),
    **dict.fromkeys(("w2h", "w2htrace"), Layout(_separate(4), _SIDES)),
    **dict.fromkeys(("wtheta", "w2v", "w2vtrace"), _LEVELS),
    "w2broken": Layout(_separate(6)),
    "w2hbroken": Layout(_separate(4)),
    "w3": Layout(_separate(1)),
    "wchi": Layout(_separate(8)),  # for coordinates of first order
}
SPACES = tuple(_LAYOUTS)
_VECTOR_SPACES = ("w1", "w2", "w2h", "w2v", "w2broken", "w2hbroken")


def may_be_continuous(space: str) -> bool:
    return space.startswith("any_space_")


def is_unnamed(space: str) -> bool:
    return space.startswith("any_discontinuous_space_") or may_be_continuous(space) or space == "any_w2"


def layout_of(space: str) -> Layout | None:
    """A space that is still unnamed is taken for one column, like W3 or Wtheta. A run checks that."""
    return Layout(_LEVELS.dofs, flexible=True) if is_unnamed(space) else _LAYOUTS.get(space)


def components(space: str, differential: bool) -> int:
    """Of each basis function. A divergence has one, and a gradient or a curl has three."""
    if differential:
        return 1 if space in _VECTOR_SPACES and space != "w1" else 3
    return 3 if space in _VECTOR_SPACES else 1


def fine_entry(df: int, fine_cell: int) -> int:
    """In a refined layout. Fine cells are counted from 0 in the order of the cell map."""
    return (df - 1) * FINE_CELLS + fine_cell + 1


@cache
def refined(base: Layout) -> Layout:
    """The dofs of all the fine cells in a coarse cell. The cell map runs east, and then south."""
    dofs, spots = [], []
    for (column, height), cell in product(base.dofs, range(FINE_CELLS)):
        first = fine_entry(column, cell)
        if base.shared:
            (x, y), (row, place) = base.spots[column - 1], divmod(cell, REFINEMENT)
            spots.append(((place + x) / REFINEMENT, (REFINEMENT - 1 - row + y) / REFINEMENT))
            first = spots.index(spots[-1]) + 1
        dofs.append((first, height))
    return Layout(tuple(dofs), tuple(spots), base.flexible, base)
