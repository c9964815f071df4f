"""Tells the arrays that lie on the grid from tables and series, and so the grid's loops from the others."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

from f2wse.fortran.operations import constant
from f2wse.fortran.tree import Expr, Operation
from f2wse.frontend.assumptions import Assumptions
from f2wse.frontend.build.builder import LONGEST_UNROLLED
from f2wse.frontend.build.storage import ONE, is_picked
from f2wse.frontend.union_find import Classes
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import affine, count
from f2wse.loopir.matrices import leaf_of
from f2wse.loopir.nodes import Block, Index, Load, Loop, Storage, Store
from f2wse.loopir.scaled import changes_spacing
from f2wse.loopir.sequences import offset_of

Dim = tuple[Storage, int]
LARGEST_TABLE = 1024  # elements, or for a series, elements per step
LARGEST_BESIDE_MATRICES = 4096  # elements; GMRES keeps a small matrix on every PE
FEW_ITERATIONS = 8


@dataclass(frozen=True, slots=True)
class Use:
    """One access to an array."""

    statement: loopir.Statement
    access: Load
    is_store: bool
    loops: tuple[Loop, ...]  # around it

    @property
    def storage(self) -> Storage:
        return self.access.storage

    def dims(self) -> Iterator[tuple[Dim, Expr]]:
        """Without a group's selector."""
        pairs = list(enumerate(self.access.subscripts))
        return (((self.storage, dim), item) for dim, item in pairs[bool(self.storage.members) :])


def uses(block: Block, loops: tuple[Loop, ...] = ()) -> Iterator[Use]:
    for statement in block:
        for position, access in enumerate(loopir.accesses(*loopir.expressions(statement))):
            if access.subscripts:
                yield Use(statement, access, not position and isinstance(statement, Store), loops)
        for inner in loopir.blocks(statement):
            yield from uses(inner, (*loops, statement) if isinstance(statement, Loop) else loops)


def running(subscript: Expr) -> list[Index]:
    """The counters that move the subscript itself, and do not only pick an element or a case in it."""
    if isinstance(subscript, Operation):
        args = subscript.args[1:] if subscript.name == "select" else subscript.args
        if subscript.name in ("mod", "modulo") and 0 < (constant(args[1]) or 0) <= 4:
            return []
        return list(dict.fromkeys(index for arg in args for index in running(arg)))
    return [subscript] if isinstance(subscript, Index) else []


class Shapes:
    def __init__(self, block: Block, assumptions: Assumptions, is_time_loop: bool) -> None:
        self.assumptions = assumptions
        self.uses = list(uses(block))
        self.loops = {s.index: s for s in loopir.walk(block) if isinstance(s, Loop)}
        self.root = {s.index for s in block if isinstance(s, Loop) and is_time_loop}
        self.by_storage: dict[Storage, list[Use]] = {}
        self.classes: Classes[Dim] = Classes()  # dimensions along which one counter runs
        self.counters: dict[Dim, set[Index]] = {}
        self.exchanges = [(s.first, s.second) for s in loopir.walk(block) if isinstance(s, loopir.Swap)]
        self.stepping = set(self._stepping())
        self._survey()
        vectors, along = self._along_products()
        windows = ((storage, self._window(storage)) for storage in self.by_storage if storage not in vectors)
        self.series = {storage: dim for storage, dim in windows if dim is not None}
        self.fields, self.grid_loops = (vectors, along) if vectors else self._grid()
        self.largest_table = LARGEST_BESIDE_MATRICES if vectors else LARGEST_TABLE

    def _survey(self) -> None:
        first: dict[tuple[loopir.Statement, Index], Dim] = {}
        moving = self._moving()
        for use in self.uses:
            self.by_storage.setdefault(use.storage, []).append(use)
            for dim, subscript in use.dims():
                along = [index for index in running(subscript) if dim not in moving or index not in self.root]
                self.counters.setdefault(dim, set()).update(along)
                for index in along:
                    self.classes.join(first.setdefault((use.statement, index), dim), dim)
        for first_array, second_array in self.exchanges:
            for number in range(first_array.rank):
                self.classes.join((first_array, number), (second_array, number))
        if self.assumptions.has_levels:
            self._join_single_points()

    def _join_single_points(self) -> None:
        """As a scalar, `g(n)%u(1)` would part from the level that a run shows `g(n)` to be."""
        kinds: dict[object, list[Storage]] = {}
        for storage in (s for s in self.by_storage if s.path and s.role == "host"):
            kinds.setdefault((storage.path, storage.rank), []).append(storage)
        for levels in kinds.values():
            grid = next((s for s in levels if self.looped(s)), None)
            if grid and any(is_picked(s) or constant(offset_of(s)) is None for s in levels):
                for point, dim in product((s for s in levels if not self.looped(s)), self.looped(grid)):
                    self.classes.join((grid, dim), (point, dim))

    def _moving(self) -> set[Dim]:
        """The dimensions of the grid along which the step only moves a source or a receiver."""
        if not self.root & self.stepping:
            return set()
        counters: dict[tuple[Dim, loopir.Statement], set[Index]] = {}
        for use in self.uses:
            for dim, subscript in use.dims():
                counters.setdefault((dim, use.statement), set()).update(running(subscript))
        looped = {dim for (dim, _), own in counters.items() if own - self.root}
        return looped - {dim for (dim, _), own in counters.items() if own - self.root and own & self.root}

    def _stepping(self) -> Iterator[Index]:
        """Loops that do their work again and again on the same elements."""
        for use in self.uses:
            own = {index for _, subscript in use.dims() for index in running(subscript)}
            inner = [depth for depth, loop in enumerate(use.loops) if loop.index in own]
            if use.is_store and inner:
                yield from (loop.index for loop in use.loops[: inner[-1]] if loop.index not in own)
        for loop in self.loops.values():
            if any(isinstance(s, loopir.CallOut | loopir.Swap) for s in loopir.walk(loop.body)):
                yield loop.index

    def looped(self, storage: Storage) -> list[int]:
        return [dim for dim in range(storage.rank) if self.counters.get((storage, dim))]

    def extent(self, dim: Dim) -> int | None:
        """If the source gives it."""
        return self.assumptions.known(count(*dim[0].bounds[dim[1]], ONE))

    def likely_size(self, storage: Storage, without: int | None = None) -> int:
        counts = (count(*ends, ONE) for dim, ends in enumerate(storage.bounds) if dim != without)
        return prod(self.assumptions.likely(number) or 1 for number in counts)

    def least_size(self, storage: Storage, without: int | None = None) -> int:
        """From the extents that the source gives."""
        return prod(self.extent((storage, dim)) or 1 for dim in range(storage.rank) if dim != without)

    def is_smaller(self, storage: Storage, elements: int) -> bool:
        """Only if the source gives its size."""
        extents = [self.extent((storage, dim)) for dim in range(storage.rank)]
        return None not in extents and prod(extent or 0 for extent in extents) < elements

    def trips(self, index: Index) -> int | None:
        """If the loop could be unrolled."""
        loop = self.loops[index]
        number = self.assumptions.known(count(loop.first, loop.last, loop.step))
        return (
            number if number is not None and number <= LONGEST_UNROLLED and index not in self.root else None
        )

    def has_neighbours(self, dim: Dim) -> bool:
        subscripts = [use.access.subscripts[dim[1]] for use in self.by_storage.get(dim[0], ())]
        is_scaled = self.assumptions.has_levels and any(map(changes_spacing, subscripts))
        return is_scaled or len({affine(item).constant for item in subscripts if running(item)}) > 1

    def _window(self, storage: Storage) -> int | None:
        """The dimension that follows the steps, if the array is a series."""
        looped = self.looped(storage)
        for dim in range(storage.rank if not storage.members else 0):
            subscripts = [use.access.subscripts[dim] for use in self.by_storage[storage]]
            counters = self.counters[storage, dim]
            others = [other for other in looped if other != dim]
            if not counters <= self.stepping or all(map(loopir.is_invariant, subscripts)):
                continue
            if not counters and not self._is_alone((storage, dim)):
                continue
            if len(others) > 1 or any(self.has_neighbours((storage, other)) for other in others):
                continue
            if counters and self._runs_in_a_field(counters, storage):
                continue
            small = self.extent((storage, dim))
            is_long = small is None or small > LONGEST_UNROLLED
            if counters & self.root or (is_long and self._counts_up(subscripts)):
                return dim
        return None

    def _is_alone(self, dim: Dim) -> bool:
        return not any(c and self.classes.find(d) == self.classes.find(dim) for d, c in self.counters.items())

    def _counts_up(self, subscripts: list[Expr]) -> bool:
        """A subscript that is an element of an array is more likely a look-up than a step."""
        return not any(access.subscripts for access in loopir.accesses(*subscripts))

    def _runs_in_a_field(self, counters: set[Index], series: Storage) -> bool:
        """Whether the loop is rather the outermost one of a nest."""
        for storage in self.by_storage:
            dims = self.looped(storage)
            others = [dim for dim in dims if not self.counters[storage, dim] & counters]
            if (storage is not series and len(others) < len(dims)) and (
                len(others) > 1 or any(self.has_neighbours((storage, dim)) for dim in others)
            ):
                return True
        return False

    def _along_products(self) -> tuple[set[Storage], set[Index]]:
        """With matrix products, the grid is the line of their vectors, and all other loops are sequential.

        So a basis of vectors is a field with planes, and the Hessenberg matrix beside it is a table.
        """
        own = (use for use in self.uses if isinstance(use.statement, Store) and leaf_of(use.statement))
        if not (dims := {dim for use in own for dim, _ in use.dims()}):
            return set(), set()
        long = (s for s in self.by_storage if s.rank == 1 and self.least_size(s) > LARGEST_BESIDE_MATRICES)
        dims |= {(s, 0) for s in long if not self.counters[s, 0] & self.stepping}
        while True:
            loops = {index for dim in dims for index in self.counters.get(dim, ())}
            keys = set(map(self.classes.find, dims))
            more = {d for d, own in self.counters.items() if own & loops or self.classes.find(d) in keys}
            if more <= dims:
                break
            dims |= more
        fields = {storage for storage, _ in dims}
        return fields.union(*(pair for pair in self.exchanges if fields & set(pair))), loops

    def _grid(self) -> tuple[set[Storage], set[Index]]:
        """Spreads from the arrays that are clearly grids, through the counters that they share."""
        arrays = [s for s in self.by_storage if self.looped(s) and s not in self.series]
        arrays = [s for s in arrays if not self._is_read_at_each_point(s)]
        wide = [s for s in arrays if len(self.looped(s)) > 1 and not self.is_smaller(s, LONGEST_UNROLLED + 1)]
        shifted = [s for s in arrays if any(self.has_neighbours((s, dim)) for dim in self.looped(s))]
        large = [s for s in arrays if self.likely_size(s) > LARGEST_TABLE]
        fields = {*(wide or shifted), *large}
        if not fields and arrays:
            fields = {max(arrays, key=lambda s: (len(self.looped(s)), self.likely_size(s)))}
        counters = {s: {i for dim in self.looped(s) for i in self.counters[s, dim]} for s in arrays}
        loops: set[Index] = set()
        fields |= self._other_levels(fields)
        while (more := {index for s in fields for index in counters.get(s, ())}) != loops:
            loops = more
            fields |= {s for s in arrays if counters[s] & loops}
            fields |= self._other_levels(fields)
        for first, second in self.exchanges * len(self.exchanges):
            fields |= {first, second} if fields & {first, second} else set()
        return fields, loops

    @cached_property
    def _full_nests(self) -> set[frozenset[Index]]:
        """The counters of each store that runs along three dimensions, which leaves no axis for others."""
        stores = ([running(item) for _, item in use.dims()] for use in self.uses if use.is_store)
        return {frozenset(i for own in dims for i in own) for dims in stores if sum(map(bool, dims)) == 3}

    def _is_read_at_each_point(self, storage: Storage) -> bool:
        """Whether every point goes through all of it, as through the basis functions of a finite element."""
        counters = {index for dim in self.looped(storage) for index in self.counters[storage, dim]}
        return (
            storage.invariant
            and len(self.looped(storage)) > 1
            and all(counters.isdisjoint(nest) for nest in self._full_nests)
            and any(
                nest <= {loop.index for loop in use.loops}
                for use in self.by_storage[storage]
                for nest in self._full_nests
            )
        )

    def _other_levels(self, fields: set[Storage]) -> set[Storage]:
        """However small they are or little they are used, since one of the fields may be the same array."""
        kinds = {(s.path, s.rank) for s in fields if s.path and self.assumptions.has_levels}
        return {s for s in self.by_storage if (s.path, s.rank) in kinds and s not in self.series}

    def _is_window(self, index: Index) -> bool:
        """Whether the loop visits the few neighbours of another loop's point, as from `i` to `i + 1`."""
        loop = self.loops[index]
        return (
            bool(loopir.indices(loop.first)) and (self.trips(index) or FEW_ITERATIONS + 1) <= FEW_ITERATIONS
        )

    def _is_transfer(self, use: Use) -> bool:
        """Whether it leads to a grid of another spacing, and picks no component as `q(2*c, i)` does."""
        roots = {self.classes.find(dim) for dim, subscript in use.dims() if changes_spacing(subscript)}
        return not roots.isdisjoint(self._long_classes) if roots else False

    @cached_property
    def _long_classes(self) -> set[Dim]:
        long = (dim for dim in self.counters if (self.extent(dim) or FEW_ITERATIONS + 1) > FEW_ITERATIONS)
        return set(map(self.classes.find, long))

    def short_loops(self) -> Iterator[Index]:
        """Those that must be unrolled for each subscript to follow one counter, one element at a time."""
        for use in self.uses:
            if use.storage not in self.fields:
                continue
            seen: list[Index] = []
            is_transfer = self._is_transfer(use)
            for _, subscript in use.dims():
                direct = running(subscript)
                loaded = loopir.indices(*(a for a in loopir.loads(subscript) if a.subscripts))
                factors = affine(subscript).terms
                odd = [i for i in direct if (factors.get(i, 1) != 1 and not is_transfer) or i in seen]
                if len(direct) > 1:  # in `2*i + d`, it is `d` that picks a neighbour
                    odd = [i for i in direct if factors.get(i, 1) in (1, -1) and self.trips(i)] or direct
                elif direct and not loaded & set(direct):
                    odd += loaded
                yield from filter(self._is_window, direct)
                lengths = {i: n for i in odd if (n := self.trips(i)) is not None}
                if lengths and (odd != direct or direct[1:] or min(lengths.values()) <= FEW_ITERATIONS):
                    yield min(lengths, key=lambda index: (lengths[index], -index.number))
                seen += direct
