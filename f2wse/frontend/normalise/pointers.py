"""Points-to analysis by unification. Pointers that trade targets become a group, which their tags index.

new(i) = old(i - 1)              group[new_target](i) = group[old_target](i - 1)
old => new               ->      old_target = new_target
"""

from dataclasses import dataclass, replace

from f2wse.codes import Code
from f2wse.fortran.operations import integer
from f2wse.fortran.tree import INTEGER, Expr
from f2wse.frontend.assumptions import Assumptions
from f2wse.frontend.build.storage import whole_view
from f2wse.frontend.normalise.liveness import Liveness
from f2wse.frontend.union_find import Classes
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import Address, Block, Bound, Declined, Load, Origin, Storage, Store, View, load
from f2wse.loopir.sequences import offset_of

UNMOVED, NULL = -1, -2  # what a tag holds when it is no position


@dataclass(frozen=True, slots=True)
class Pointers:
    block: Block
    targets: dict[Storage, tuple[Storage, ...]]  # by tag
    bounds: dict[Expr, Expr]  # what stands for a bound that cannot be asked for when the region starts


def group_pointers(whole: Block, block: Block, assumptions: Assumptions, origin: Origin) -> Pointers:
    """`block` is `whole` without its dead stores, which still show which pointers belong together."""
    classes: Classes[Storage] = Classes()
    stores = [s for s in loopir.walk(whole) if isinstance(s, Store) and not s.target.subscripts]
    tags = [storage for storage in loopir.used(whole) if storage.is_tag]
    if not tags:
        return Pointers(block, {}, {})
    for store in stores:
        if isinstance(store.value, Load) and (store.target.storage.is_tag or store.value.storage.is_tag):
            classes.join(store.target.storage, store.value.storage)
    members: dict[Storage, list[Storage]] = {classes.find(tag): [] for tag in tags}
    inherited = Liveness(block, (), with_host=False).at_start
    starts = []
    for tag in tags:
        assert tag.parent
        own = members[classes.find(tag)]
        if tag in inherited and tag.role == "host":
            own.append(replace(tag.parent, ends=tag.parent.bounds, moves=False, is_handle=True))
        starts.append(Store(origin, load(tag), integer(len(own) - 1 if tag in inherited else UNMOVED)))
    numbers: dict[Store, Expr] = {}
    for statement in loopir.walk(block):
        if isinstance(statement, Store) and isinstance(statement.value, Address):
            own = members[classes.find(statement.target.storage)]
            numbers[statement] = integer(_position(statement.value.view, own, statement.origin))

    groups = {key: group_of(own, assumptions, origin) for key, own in members.items() if own}
    bounds: dict[Expr, Expr] = {}
    for tag in tags:
        if (group := groups.get(classes.find(tag))) and tag.parent:
            bounds |= _bounds_like(tag.parent, group, tag in inherited, assumptions, origin)
    positions = {m.original: (group, n) for group in groups.values() for n, m in enumerate(group.members)}

    def numbered(body: Block) -> Block:
        return tuple(
            replace(s, value=numbers[s])
            if isinstance(s, Store) and s in numbers
            else loopir.map_blocks(s, numbered)
            for s in body
        )

    def change(node: Expr) -> Expr:
        if isinstance(node, Load) and node.storage.tag:
            if classes.find(node.storage.tag) not in groups:
                raise Declined(Code.ALIAS, f"{node.storage.name} is used while it has no target", origin)
            return load(groups[classes.find(node.storage.tag)], *node.subscripts)
        if isinstance(node, Load) and node.storage in positions:
            group, number = positions[node.storage]
            return load(group, integer(number), *node.subscripts)
        return bounds.get(node, node) if isinstance(node, Bound) else node

    targets = {tag: tuple(members[classes.find(tag)]) for tag in tags}
    return Pointers((*starts, *loopir.rewrite_block(numbered(block), change)), targets, bounds)


def _position(view: View | None, members: list[Storage], origin: Origin) -> int:
    if view is None:
        return NULL
    whole = whole_view(view.storage)
    if (
        view.storage.role != "host"
        or view.storage.tag
        or not loopir.is_invariant(offset_of(view.storage))
        or (view.items, view.lows) != (whole.items, whole.lows)
    ):
        reason = (
            f"a pointer that moves from step to step points to part of {view.storage.name}, or to a local"
        )
        raise Declined(Code.ALIAS, reason, origin)
    if view.storage not in members:
        members.append(view.storage)
    return members.index(view.storage)


def group_of(members: list[Storage], assumptions: Assumptions, origin: Origin) -> Storage:
    first = members[0]
    alike = tuple(with_bounds_of(first, member, assumptions, origin) for member in members)
    bounds = ((integer(0), integer(len(members) - 1)), *first.bounds)
    return Storage(first.name, first.type, bounds, first.role, members=alike, loops=first.loops)


def with_swaps_alike(block: Block, assumptions: Assumptions) -> Block:
    """Arrays that swap their contents get the same bounds, as the members of a group have."""
    now: dict[Storage, Storage] = {}
    for swap in (statement for statement in loopir.walk(block) if isinstance(statement, loopir.Swap)):
        model, other = (now.get(storage, storage) for storage in (swap.first, swap.second))
        now[swap.second] = with_bounds_of(model, other, assumptions, swap.origin)
    for statement in loopir.walk(block) if now and assumptions.level_tests else ():
        for storage in loopir.used([loopir.map_blocks(statement, lambda _: ())]):
            if storage in now:  # the swap itself may belong to a level that does not exist
                with_bounds_of(now[storage], storage, assumptions, statement.origin)
    return loopir.with_storages(block, {old: new for old, new in now.items() if old is not new})


def with_bounds_of(model: Storage, other: Storage, assumptions: Assumptions, origin: Origin) -> Storage:
    """The host checks that the bounds are the same."""
    reason = f"{model.name} and {other.name} take each other's place but have different bounds"
    for own, others in zip(model.bounds, other.bounds, strict=True):
        for a, b in zip(own, others, strict=True):
            assumptions.require_equal(a, b, reason, origin)
    return other.with_bounds(model.bounds)


def _bounds_like(
    pointer: Storage, group: Storage, inherited: bool, assumptions: Assumptions, origin: Origin
) -> dict[Expr, Expr]:
    """The region was expanded with the pointer's own bounds, which must be those of all its targets."""
    found: dict[Expr, Expr] = {}
    for dim, ends in enumerate(group.bounds[1:]):
        for upper, end in enumerate(ends):
            own = pointer.bounds[dim][upper]
            if own == Bound(INTEGER, pointer, dim, bool(upper)) and not inherited:
                found[own] = end
            else:
                assumptions.require_equal(
                    own, end, f"the targets of {pointer.name} have different bounds", origin
                )
    return found
