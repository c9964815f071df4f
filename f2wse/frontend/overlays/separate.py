"""Leaves each element of an array with overlays under one name, since all later stages rely on that.

Overlays of the same place and shape become one. The host checks that the others do not meet.

    a(i, j) at pool(1), b(0:, 0:) at pool(1)     ->      a(i, j), and a(i + 1, j + 1) for b(i, j)
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import reduce
from itertools import combinations

from f2wse.codes import Code
from f2wse.fortran.operations import apply, constant
from f2wse.fortran.tree import Expr
from f2wse.frontend.assumptions import Assumptions
from f2wse.frontend.build import callouts
from f2wse.frontend.build.storage import Storages
from f2wse.frontend.overlays.flat import with_flat_accesses_folded
from f2wse.frontend.overlays.moving import with_groups
from f2wse.frontend.overlays.places import Places, arrays_of
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import affine, minus, plus
from f2wse.loopir.extremes import extreme
from f2wse.loopir.guarded_stores import Level
from f2wse.loopir.nodes import Block, Bound, CallOut, Declined, Load, Origin, Storage, is_invariant, load
from f2wse.loopir.sequences import base_of, end_of, offset_of, place_of, size, subscripts_at


def separated(block: Block, storages: Storages, assumptions: Assumptions) -> Block:
    """Raises Declined for the statement whose access has no place among the others."""
    block = _closed(loopir.rewrite_block(block, _from_base), assumptions)
    block = with_flat_accesses_folded(Places(assumptions).merged(block), storages, assumptions)
    block = with_groups(block, assumptions)
    arrays, written = arrays_of(block), loopir.written(block)
    pools = _pools_of_levels(arrays) if assumptions.has_levels else set()
    storages.aliased.update(pool.path for pool in pools)
    for first, second in combinations(arrays, 2):
        if base_of(first) is base_of(second) not in pools and written & {first, second}:
            _keep_apart(first, second, arrays, assumptions)
    hosts = [statement for statement in loopir.walk(block) if isinstance(statement, CallOut)]
    for storage in (storage for storage in arrays if storage.overlay and storage.role != "host"):
        if any(callouts.may_read(host, storage) or callouts.may_write(host, storage) for host in hosts):
            reason = f"{base_of(storage).name} is a local that host and device see in different shapes"
            raise Declined(Code.SHAPE, reason, arrays[storage])
    return block


def _pools_of_levels(arrays: Collection[Storage]) -> set[Storage]:
    """Those in which only a run tells which overlays are one level. The launcher sees that no others meet."""
    placed = (storage for storage in arrays if constant(offset_of(storage)) is None)
    return {base for base in map(base_of, placed) if base.role == "host" and base not in arrays}


def _from_base(node: Expr) -> Expr:
    """What the host evaluates needs no overlay."""
    if isinstance(node, Load) and node.subscripts and node.storage.overlay and is_invariant(node):
        base = node.storage.overlay.base
        return load(base, *subscripts_at(base.bounds, place_of(node)))
    return node


def _closed(block: Block, assumptions: Assumptions) -> Block:
    """An assumed size ends where its accesses end, and at the latest with its base."""
    closed = {}
    for storage, origin in arrays_of(block).items():
        if not storage.overlay or storage.ends[-1][1]:
            continue
        low, base = storage.bounds[-1][0], storage.overlay.base
        highs, ends = list(_reach(block, storage)), []
        if highs and all(highs):
            forms = sorted((affine(high) for high in highs if high), key=lambda form: form.constant)
            furthest = {frozenset(form.terms.items()): form.expr for form in forms}
            ends.append(reduce(lambda a, b: assumptions.larger(a, b, origin), furthest.values()))
        last = base.bounds[-1][1]
        if is_invariant(offset_of(storage)) and not (isinstance(last, Bound) and last.is_unknown):
            room = apply("div", minus(size(base.bounds), offset_of(storage)), size(storage.bounds[:-1]))
            ends.append(plus(plus(low, room), -1))
        if not ends:
            reason = f"{storage.name} is seen with an assumed size; declare the last bound"
            raise Declined(Code.BOUNDS, reason, origin)
        is_inside = not ends[1:] or (assumptions.likely(minus(ends[1], ends[0])) or 0) >= 0
        closed[storage] = replace(
            storage, ends=(*storage.ends[:-1], (low, ends[0] if is_inside else apply("min", *ends)))
        )
    return loopir.with_storages(block, closed)


def _reach(block: Block, storage: Storage, levels: tuple[Level, ...] = ()) -> Iterator[Expr | None]:
    """For each access, what its last subscript never passes."""
    for s in block:
        own = (access for access in loopir.accesses(*loopir.expressions(s)) if access.storage is storage)
        yield from (extreme(access.subscripts[-1], True, levels) for access in own)
        loop = [Level(s.origin, s.index, s.first, s.last, s.step, True)] if isinstance(s, loopir.Loop) else []
        for inner in loopir.blocks(s):
            yield from _reach(inner, storage, (*levels, *loop))


def _keep_apart(
    first: Storage, second: Storage, origins: dict[Storage, Origin], assumptions: Assumptions
) -> None:
    first, second = sorted((first, second), key=lambda storage: -storage.rank)
    reason = f"two arrays of different shape or place share elements of {base_of(first).name}"
    if not first.overlay or not second.overlay:
        raise Declined(Code.ALIAS, reason, origins[second])
    apart = apply(
        "or", *(apply("le", end_of(a), offset_of(b)) for a, b in ((first, second), (second, first)))
    )
    estimate = assumptions.estimate(apart)
    is_tied = assumptions.settled(minus(offset_of(first), offset_of(second))) is not None
    if is_tied and estimate and not estimate.value.value and (estimate.known or _is_within(first, second)):
        raise Declined(Code.ALIAS, reason, origins[second])
    assumptions.require(apart, reason, _anywhere(origins[second]), Code.ALIAS)


def _anywhere(origin: Origin) -> Origin:
    """For a guard that also concerns the levels of other statements."""
    return replace(origin, arms=())


def _is_within(first: Storage, second: Storage) -> bool:
    """Whether they start so close together that no size would part them."""
    gap = affine(minus(offset_of(first), offset_of(second))).value
    return gap is not None and abs(gap) <= 2
