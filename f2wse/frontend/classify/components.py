"""Array splitting, along dimensions that are not the grid's: components, time levels and single planes.

q(1, i, j) = q(2, i - 1, j)      ->      q1(i, j) = q2(i - 1, j)
"""

from dataclasses import replace
from functools import cached_property
from itertools import product

from f2wse.codes import Code
from f2wse.fortran.operations import TRUE, apply, both, constant, integer
from f2wse.fortran.tree import Expr
from f2wse.frontend.build.builder import LONGEST_UNROLLED
from f2wse.frontend.classify.arrays import Dim, Shapes, running
from f2wse.frontend.normalise.pointers import group_of
from f2wse.frontend.restarts import Decisions, Restart
from f2wse.ir.spelling import subscripted
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import minus, plus
from f2wse.loopir.nodes import Block, Bound, Declined, Load, Origin, Storage, Swap, is_invariant, load
from f2wse.loopir.scaled import changes_spacing

FEW = 4  # elements along a dimension, which are better as so many fields than as an axis
MOST_AXES = 3


def split_components(
    block: Block, shapes: Shapes, decisions: Decisions, splits_host_arrays: bool
) -> Block | Restart:
    """The loops that run along such dimensions must be unrolled first."""
    choice = _Choice(shapes)
    over_levels = (
        i for key in choice.levels for dim in choice.members[key] for i in shapes.counters.get(dim, ())
    )
    if restart := decisions.unroll((i for i in over_levels if i not in shapes.root), over_tiles=True):
        return restart
    chosen = choice.dims(decisions.narrow_grid, splits_host_arrays)
    counters = (index for dim in chosen for index in shapes.counters.get(dim, ()))
    if restart := decisions.unroll(index for index in counters if shapes.trips(index) is not None):
        return restart
    if not chosen:
        return block
    splitter = _Splitter(shapes, chosen)
    return splitter.exchanges(loopir.rewrite_block(block, splitter.access))


class _Choice:
    def __init__(self, shapes: Shapes) -> None:
        self.shapes = shapes
        self.members: dict[Dim, list[Dim]] = {}
        self._lengths: dict[Dim, int | None] = {}
        self.exchanged = {storage for pair in shapes.exchanges for storage in pair}
        for storage in dict.fromkeys([*shapes.by_storage, *(s for pair in shapes.exchanges for s in pair)]):
            for dim in self.own(storage):
                self.members.setdefault(shapes.classes.find(dim), []).append(dim)

    @cached_property
    def levels(self) -> set[Dim]:
        """The classes of dimensions that count levels, as the last does in `u(i, 2) = u(2*i, 1)`."""
        uses = self.shapes.uses if self.shapes.assumptions.has_levels else []
        transfers = {use.statement for use in uses if any(map(changes_spacing, use.access.subscripts))}
        planes: dict[object, dict[Expr, list[Dim]]] = {}
        for use in (use for use in uses if use.statement in transfers):
            for dim, subscript in use.dims():
                if is_invariant(subscript) and 0 < dim[1] == use.storage.rank - 1:
                    planes.setdefault((use.statement, dim[1]), {}).setdefault(subscript, []).append(dim)
        found = (dim for own in planes.values() if len(own) > 1 for dims in own.values() for dim in dims)
        keys = set(map(self.shapes.classes.find, found))
        return {key for key in keys if not self.has_neighbours(key) and self._may_be_short(key)}

    def _may_be_short(self, key: Dim) -> bool:
        return all((self.shapes.extent(dim) or 0) <= LONGEST_UNROLLED for dim in self.members[key])

    def own(self, storage: Storage) -> list[Dim]:
        return [(storage, number) for number in range(bool(storage.members), storage.rank)]

    def subscripts(self, dims: list[Dim]) -> list[Expr]:
        return [use.access.subscripts[n] for s, n in dims for use in self.shapes.by_storage.get(s, ())]

    def length(self, key: Dim) -> int | None:
        """If the class is short enough to split."""
        if key not in self._lengths:
            extents = [self.shapes.extent(dim) for dim in self.members[key]]
            longest = max(LONGEST_UNROLLED + 1 if extent is None else extent for extent in extents)
            self._lengths[key] = longest if longest <= LONGEST_UNROLLED else None
        return self._lengths[key]

    def has_neighbours(self, key: Dim) -> bool:
        return any(map(self.shapes.has_neighbours, self.members[key]))

    def is_looped(self, key: Dim) -> bool:
        return any(self.shapes.counters.get(dim) for dim in self.members[key])

    def dims(self, narrow_grid: bool, splits_host_arrays: bool) -> list[Dim]:
        find = self.shapes.classes.find
        fields = [s for s in self.shapes.by_storage if s in self.shapes.fields]
        keys = {find(dim): None for storage in fields for dim in self.own(storage)}
        has_long = any(self.is_looped(key) and (self.length(key) or FEW + 1) > FEW for key in keys)
        chosen = {key for key in keys if self.is_component(key, has_long and not narrow_grid)}
        for storage in fields:
            axes = [key for dim in self.own(storage) if (key := find(dim)) not in chosen]
            short = sorted(
                (k for k in axes if self.length(k)), key=lambda k: (self.has_neighbours(k), self.length(k))
            )
            chosen.update(short[: max(len(axes) - MOST_AXES, 0)])
        chosen.update(find(dim) for s in self.shapes.by_storage if self.is_private(s) for dim in self.own(s))
        if not splits_host_arrays:
            chosen -= {find(dim) for s in fields if s.role == "host" for dim in self.own(s)}
        return [dim for key, dims in self.members.items() if key in chosen for dim in dims]

    def is_component(self, key: Dim, has_long: bool) -> bool:
        dims, length = self.members[key], self.length(key)
        subscripts = self.subscripts(dims)
        if not self.is_looped(key):
            lone_host = all(s.role == "host" and not s.members and s not in self.exchanged for s, _ in dims)
            constants = all(constant(s) is not None for s in subscripts) and not self.exchanged & {
                s for s, _ in dims
            }
            return length is not None or constants or (lone_host and all(map(is_invariant, subscripts)))
        if length is None or not has_long:
            return False
        named = {constant(subscript) for subscript in subscripts} - {None}
        counters = {index for subscript in subscripts for index in running(subscript)}
        if not all(self.shapes.trips(index) is not None for index in counters):
            return False
        return length <= FEW or (2 * len(named) > length and not self.has_neighbours(key))

    def is_private(self, storage: Storage) -> bool:
        """A few values that each point computes for itself, such as the fluxes of its components."""
        if storage in self.shapes.fields or storage in self.shapes.series:
            return False
        own = self.shapes.by_storage[storage]
        inside = any(u.is_store and any(x.index in self.shapes.grid_loops for x in u.loops) for u in own)
        return inside and all(self.length(self.shapes.classes.find(dim)) for dim in self.own(storage))


class _Splitter:
    def __init__(self, shapes: Shapes, chosen: list[Dim]) -> None:
        self.shapes = shapes
        self.assumptions = shapes.assumptions
        self.dims: dict[Storage, list[int]] = {}
        for storage, number in sorted(chosen, key=lambda dim: dim[1]):
            self.dims.setdefault(storage, []).append(number)
        self.slices: dict[tuple[Storage, tuple[Expr | None, ...]], Storage] = {}
        self.groups: dict[object, Storage] = {}
        self.origins = {storage: own[0].statement.origin for storage, own in shapes.by_storage.items()}
        self.picked = {storage: self._picked(storage) for storage in self.dims}

    def _picked(self, storage: Storage) -> list[int]:
        """The dimensions whose subscripts are known only on the device."""
        own = [use.access.subscripts for use in self.shapes.by_storage.get(storage, ())]
        swapped = any(storage in pair for pair in self.shapes.exchanges)
        # The launcher sees whether two slices of a host array are the same one; nothing else does.
        on_host = storage.role == "host" and not swapped and len(self.dims[storage]) < storage.rank
        on_host = on_host and not storage.members

        def is_settled(dim: int) -> bool:
            subscripts = {items[dim] for items in own}
            if all(constant(subscript) is not None for subscript in subscripts):
                return True
            is_looked_up = any(access.subscripts for access in loopir.loads(*subscripts))
            must_repeat = len(subscripts) > (self.shapes.extent((storage, dim)) or len(subscripts))
            return on_host and all(map(is_invariant, subscripts)) and not (is_looked_up and must_repeat)

        return [dim for dim in self.dims[storage] if not is_settled(dim)]

    def access(self, node: Expr) -> Expr:
        if not isinstance(node, Load) or node.storage not in self.dims or is_invariant(node):
            return node
        storage, dims, picked = node.storage, self.dims[node.storage], self.picked[node.storage]
        rest = [item for dim, item in enumerate(node.subscripts) if dim not in dims]
        selection = {dim: node.subscripts[dim] for dim in dims if dim not in picked}
        if not picked:
            return load(self.slice(storage, selection, self.origins[storage]), *rest)
        if storage.members:
            reason = f"{storage.name} is a pointer that moves, and a subscript picks its component as well"
            raise Declined(Code.SUBSCRIPT, reason, self.origins[storage])
        if not rest:
            return node  # a table after all
        values = [self.values(storage, dim, self.origins[storage]) for dim in picked]
        key = (storage, tuple(selection.items()))
        if key not in self.groups:
            choices = ({**selection, **dict(zip(picked, choice, strict=True))} for choice in product(*values))
            members = [self.slice(storage, choice, self.origins[storage]) for choice in choices]
            group = group_of(members, self.assumptions, self.origins[storage])
            self.groups[key] = replace(group, name=storage.name)
        selector: Expr = integer(0)
        for dim, options in zip(picked, values, strict=True):
            selector = plus(
                apply("mul", selector, integer(len(options))), minus(node.subscripts[dim], options[0])
            )
        return load(self.groups[key], selector, *rest)

    def values(self, storage: Storage, dim: int, origin: Origin) -> list[Expr]:
        reason = f"dimension {dim + 1} of {storage.name} does not have the bounds that it was split for"
        low, high = (self.assumptions.known(end) for end in storage.bounds[dim])
        if low is None or high is None or not 0 <= high - low < LONGEST_UNROLLED:
            raise Declined(
                Code.RANK, f"the bounds of dimension {dim + 1} of {storage.name} are not known", origin
            )
        for end, value in zip(storage.bounds[dim], (low, high), strict=True):
            self.assumptions.require_equal(end, integer(value), reason, origin)
        return [integer(value) for value in range(low, high + 1)]

    def slice(self, storage: Storage, selection: dict[int, Expr], origin: Origin) -> Storage:
        key = (storage, tuple(selection.get(dim) for dim in range(storage.rank)))
        if key in self.slices:
            return self.slices[key]
        if storage.members:
            inner = {dim - 1: item for dim, item in selection.items()}
            found = group_of(
                [self.slice(member, inner, origin) for member in storage.members], self.assumptions, origin
            )
        else:
            for dim, item in selection.items():
                low, high = storage.bounds[dim]
                if storage.role == "host":
                    is_open = isinstance(high, Bound) and high.is_unknown
                    inside = both(apply("le", low, item), TRUE if is_open else apply("le", item, high))
                    self.assumptions.require(
                        inside, f"a subscript of {storage.name} is outside its bounds", origin
                    )
            name = subscripted(storage.name, [":" if item is None else loopir.show(item) for item in key[1]])
            bounds = tuple(ends for dim, ends in enumerate(storage.bounds) if dim not in selection)
            found = replace(storage, name=name, ends=bounds, is_slice=True, is_handle=False, stands_for=None)
            found = replace(found, parent=storage.original, selection=key[1], overlay=None)
        self.slices[key] = found
        return found

    def exchanges(self, block: Block) -> Block:
        result: list[loopir.Statement] = []
        for statement in block:
            if not isinstance(statement, Swap) or statement.first not in self.dims:
                result.append(loopir.map_blocks(statement, self.exchanges))
                continue
            origin, dims = statement.origin, self.dims[statement.first]
            for choice in product(*(self.values(statement.first, dim, origin) for dim in dims)):
                selection = dict(zip(dims, choice, strict=True))
                pair = (
                    self.slice(storage, selection, origin) for storage in (statement.first, statement.second)
                )
                result.append(Swap(origin, *pair))
        return tuple(result)
