"""Finds the overlays that are one array under two spellings of its place or its bounds."""

from collections.abc import Sequence
from dataclasses import replace

from f2wse.fortran.operations import apply, constant
from f2wse.fortran.tree import Expr
from f2wse.frontend.assumptions import Assumptions
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import minus, plus
from f2wse.loopir.nodes import Address, Block, Load, Origin, Span, Storage, is_invariant, load
from f2wse.loopir.polynomials import divided, expanded, expression
from f2wse.loopir.sequences import base_of, extents, offset_of, size, subscripts_at

EDGE = 4  # lines at the end of a grid that a stencil may leave alone


def arrays_of(block: Block, with_targets: bool = False) -> dict[Storage, Origin]:
    """The arrays that the device uses, each with the first statement that does so."""
    found: dict[Storage, Origin] = {}
    for statement in loopir.walk(block):
        own = loopir.used([loopir.map_blocks(statement, lambda _: ())])
        if with_targets and isinstance(statement, loopir.Store) and isinstance(statement.value, Address):
            own += [statement.value.view.storage] if statement.value.view else []
        for storage in own:
            if storage.rank:
                found.setdefault(storage, statement.origin)
    return found


class Places:
    """One storage for each array, of those that it has been shown."""

    def __init__(self, assumptions: Assumptions) -> None:
        self.assumptions = assumptions
        self._known: list[Storage] = []

    def merged(self, block: Block) -> Block:
        arrays = arrays_of(block, with_targets=True)
        overlays = [storage for storage in arrays if storage.overlay]
        self._known += dict.fromkeys(base_of(s) for s in overlays if base_of(s).rank > 1)
        overlays.sort(key=lambda storage: -(self.assumptions.likely(size(storage.bounds)) or 0))
        new = {storage: self.find(storage, arrays[storage]) for storage in overlays}
        for statement in loopir.walk(block) if self.assumptions.level_tests else ():
            for storage in loopir.used([loopir.map_blocks(statement, lambda _: ())]):
                if new.get(storage, storage) is not storage:  # each level that uses it needs the guards
                    self._require_same(storage, new[storage], statement.origin)

        planes = {s: found for s, own in new.items() if (found := self._plane(own, arrays))}

        def change(node: Expr) -> Expr:
            if isinstance(node, Load) and node.subscripts and node.storage in planes:
                base = base_of(node.storage)
                return load(base, *shifted(node.subscripts, node.storage, base), *planes[node.storage])
            if isinstance(node, Load) and node.subscripts and node.storage in new:
                return load(new[node.storage], *shifted(node.subscripts, node.storage, new[node.storage]))
            if isinstance(node, Address) and (view := node.view) and view.storage in new:
                firsts = [item.first if isinstance(item, Span) else item for item in view.items]
                pairs = zip(view.items, shifted(firsts, view.storage, new[view.storage]), strict=True)
                items = tuple(replace(old, first=x) if isinstance(old, Span) else x for old, x in pairs)
                return replace(node, view=replace(view, storage=new[view.storage], items=items))
            return node

        return loopir.rewrite_block(block, change)

    def _plane(self, storage: Storage, origins: dict[Storage, Origin]) -> list[Expr] | None:
        """If it is one plane of its base, the subscripts that pick that."""
        base, rank, offset = base_of(storage), storage.rank, offset_of(storage)
        pairs = list(zip(extents(storage.bounds), extents(base.bounds), strict=False))
        if not 1 < rank < base.rank or any(self.assumptions.settled(minus(*pair)) != 0 for pair in pairs):
            return None
        number, rest = divided(expanded(offset), expanded(size(base.bounds[:rank])))
        if rest or not is_invariant(offset):
            return None
        for pair in pairs:
            self.assumptions.require_equal(
                *pair, f"an array in {base.name} is not a plane of it", origins[storage]
            )
        return subscripts_at(base.bounds[rank:], expression(number))

    def find(self, storage: Storage, origin: Origin) -> Storage:
        """One that starts at the same element, has the same leading extents and is at least as long."""
        for other in (other for other in self._known if self._is_part_of(storage, other)):
            self._require_same(storage, other, origin)
            return other
        self._known.append(storage)
        return storage

    def _require_same(self, storage: Storage, other: Storage, origin: Origin) -> None:
        reason = f"two arrays in {base_of(storage).name} are not the one array that they seem to be"
        self.assumptions.require_equal(offset_of(storage), offset_of(other), reason, origin)
        require_room(storage, other, reason, self.assumptions, origin)

    def _is_part_of(self, storage: Storage, other: Storage) -> bool:
        if base_of(storage) is not base_of(other) or storage.rank != other.rank:
            return False
        gap = minus(offset_of(storage), offset_of(other))
        if not is_invariant(gap) or self.assumptions.settled(gap) != 0:
            return False
        if self.assumptions.level_tests and constant(gap) is None:  # one of the levels may not exist
            return False
        pairs = zip(extents(storage.bounds), extents(other.bounds), strict=True)
        *leading, last = (self.assumptions.likely(minus(a, b)) for a, b in pairs)
        return all(gap == 0 for gap in leading) and (not other.overlay or (last is not None and last <= 0))


def require_room(
    storage: Storage, other: Storage, reason: str, assumptions: Assumptions, origin: Origin
) -> None:
    """The other has the same leading extents, and is no shorter. A base is never too short."""
    (*own, length), (*others, room) = extents(storage.bounds), extents(other.bounds)
    for pair in zip(own, others, strict=True):
        assumptions.require_equal(*pair, reason, origin)
    if other.overlay and length != room:
        assumptions.require(apply("le", length, room), reason, origin)


def shifted(subscripts: Sequence[Expr], old: Storage, new: Storage) -> list[Expr]:
    """Of the same element, under the other lower bounds."""
    triples = zip(subscripts, old.bounds, new.bounds, strict=False)
    return [plus(subscript, minus(low, own)) for subscript, (own, _), (low, _) in triples]
