"""A row buffer of which only every second element is used is numbered by the loop that fills it.

do i = 2, m                          do i = 2, m
  x(2*i - 1) = u(2*i - 1, j)   ->      x(i) = u(2*i - 1, j)
"""

from collections.abc import Callable, Mapping

from f2wse.fortran.tree import Expr
from f2wse.frontend.assumptions import Assumptions
from f2wse.frontend.classify.privatise import is_covered
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import affine, plus
from f2wse.loopir.nodes import Block, Load, Storage, load
from f2wse.loopir.scaled import floor_quotient, scaled


def with_dense_buffers(block: Block, is_needed: Callable[[Storage], bool], assumptions: Assumptions) -> Block:
    """`is_needed` says whether the host may use an array's values."""
    uses: dict[Storage, list[Load]] = {}
    for access in loopir.all_accesses(block):
        uses.setdefault(access.storage, []).append(access)
    written = loopir.written(block)
    new: dict[Expr, Expr] = {}
    for storage, own in uses.items():
        is_plain = storage.rank == 1 and not (storage.overlay or storage.parent or storage.members)
        if not is_plain or storage not in written or is_needed(storage) or not (dense := _renumbered(own)):
            continue
        if storage.role != "host" or is_covered(_with(block, dense), dense[own[0]].storage, assumptions):
            new |= dense.items()
    return _with(block, new) if new else block


def _with(block: Block, new: Mapping[Expr, Expr]) -> Block:
    return loopir.rewrite_block(block, lambda node: new.get(node, node) if isinstance(node, Load) else node)


def _renumbered(accesses: list[Load]) -> dict[Expr, Load] | None:
    forms = [form for a in accesses if a.subscripts and (form := scaled(a.subscripts[0], loopir.indices(a)))]
    if len(forms) < len(accesses) or (factor := forms[0].factor) == 1:
        return None
    gaps = [(form.offset - forms[0].offset).value for form in forms]
    if any((form.factor, form.divisor) != (factor, 1) for form in forms):
        return None
    if any(gap is None or gap % factor for gap in gaps):
        return None
    storage = accesses[0].storage
    low, high = (floor_quotient(affine(end) - forms[0].offset, factor) for end in storage.bounds[0])
    dense = Storage(storage.name, storage.type, ((low, high),), loops=storage.loops)
    triples = zip(accesses, forms, gaps, strict=True)
    return {access: load(dense, plus(form.index, (gap or 0) // factor)) for access, form, gap in triples}
