"""Which fields the launcher may make one, if a run shows them to be the same array.

The statements of one nest are ordered as if different names were different arrays. Nests keep their order.
"""

from collections.abc import Collection
from dataclasses import replace

from f2wse.analysis.effects import Path
from f2wse.frontend.to_stencil.access_paths import lineage
from f2wse.frontend.to_stencil.interface import Interface
from f2wse.ir import nodes as ir
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import difference
from f2wse.loopir.nodes import Block, Nest, Storage, Swap
from f2wse.loopir.sequences import offset_of


def with_aliases(
    fields: Collection[ir.Field], block: Block, paths: Collection[Path], interface: Interface
) -> tuple[ir.Field, ...]:
    """`block` is vectorised, and the arrays of these `paths` may be aliases."""
    if not paths:
        return tuple(fields)
    chosen = {member for access in loopir.all_accesses(block) for member in access.storage.members}
    arrays = [s for s in interface.names if s.role == "host" and s.rank and s.path in paths]
    arrays = [storage for storage in arrays if storage not in chosen and not storage.is_handle]
    apart: dict[Storage, dict[Storage, None]] = {
        storage: {} for storage in arrays if any(_may_be_one(storage, other) for other in arrays)
    }
    for nest in (s for s in loopir.walk(block) if isinstance(s, Nest | Swap)):
        own = [storage for storage in loopir.used([nest]) if storage in apart]
        for storage in loopir.written([nest]).intersection(own):
            apart[storage].update((other, None) for other in own if other is not storage)
    names = {interface.names[s]: tuple(interface.names[other] for other in own) for s, own in apart.items()}
    return tuple(replace(field, apart=names.get(field.name)) for field in fields)


def _may_be_one(first: Storage, second: Storage) -> bool:
    """Not if their subscripts or places differ by a constant."""
    if first is second or (first.path, first.rank) != (second.path, second.rank):
        return False
    places = (
        [place for part in lineage(storage) for place in (*part.selection, offset_of(part)) if place]
        for storage in (first, second)
    )
    return not any(difference(*pair) for pair in zip(*places, strict=False))
