"""The declarations of a lowered region: which names are inputs and results, and the bounds of its arrays."""

from collections.abc import Collection
from functools import reduce

from f2wse.codes import Code
from f2wse.fortran.operations import apply
from f2wse.fortran.tree import Expr
from f2wse.frontend.to_stencil.operators import ir_type
from f2wse.frontend.to_stencil.statements import Lowering
from f2wse.ir import nodes as ir
from f2wse.ir.nodes import Intent
from f2wse.loopir.affine import affine
from f2wse.loopir.nodes import Bound, Declined, Storage, is_invariant, load


def declare(
    lowering: Lowering,
    storages: Collection[Storage],
    inputs: Collection[Storage],
    results: Collection[Storage],
    pinned: Collection[Storage],
) -> tuple[list[ir.Scalar], list[ir.Table], list[ir.Field]]:
    """The `pinned` storages pass whatever the switches are, since the host aims pointers at them."""
    interface = lowering.interface
    scalars, tables, fields = [], [], []
    first, shared = interface.origin, lowering.pauses.shared()
    for storage in storages:
        interface.origin = lowering.users.get(storage, first)
        is_input = (
            storage.role in ("host", "constant")
            and not storage.is_tag
            and (storage.rank or storage in inputs)
        )
        intent = Intent.INOUT if storage in results else Intent.IN if is_input else Intent.LOCAL
        if storage in results and (storage.is_tag or storage.role != "host"):
            intent = Intent.OUT
        window, bounds = lowering.series.get(storage), tuple[ir.Range, ...]()
        is_pinned = storage.is_tag or storage in pinned or intent is Intent.OUT
        for when in ((),) if is_pinned else interface.uses(storage):
            with interface.at(when):
                if intent is not Intent.LOCAL or storage in shared:
                    interface.share(storage)
                if storage.rank:
                    bounds = _bounds(lowering, storage, window if storage in lowering.axes.tables else None)
        name, kind = interface.name(storage), ir_type(storage.type)
        if not storage.rank:
            example = interface.example(load(storage)) if intent in (Intent.IN, Intent.INOUT) else None
            scalars.append(ir.Scalar(name, kind, intent, example))
        elif storage in lowering.axes.tables:
            tables.append(ir.Table(name, kind, intent, bounds, window))
        else:
            fields.append(ir.Field(name, kind, intent, lowering.axes.of(storage), bounds))
    return scalars, tables, fields


def _bounds(lowering: Lowering, storage: Storage, window: int | None) -> tuple[ir.Range, ...]:
    origin = lowering.interface.origin
    if not all(is_invariant(end) for ends in storage.bounds for end in ends):
        raise Declined(Code.BOUNDS, f"the bounds of {storage.name} change from step to step", origin)
    bounds = storage.bounds
    low, high = bounds[-1]
    if isinstance(high, Bound) and high.is_unknown:
        bounds = lowering.interface.passed[storage.original] = (
            *bounds[:-1],
            (low, _furthest(lowering, storage)),
        )
    return tuple(
        ir.Range(*(lowering.steady(end) if dim == window else lowering.size(end) for end in ends))
        for dim, ends in enumerate(bounds)
    )


def _furthest(lowering: Lowering, storage: Storage) -> Expr:
    """An assumed-size array is passed as far as the region uses it."""
    ends = lowering.reach.get(storage, [])
    if not ends or not all(is_invariant(end.expr) for end in ends):
        reason = f"{storage.name} has an assumed size; declare its last bound"
        raise Declined(Code.BOUNDS, reason, lowering.interface.origin)
    furthest = {frozenset(end.terms.items()): end for end in sorted(ends, key=lambda end: end.constant)}
    return affine(reduce(lambda a, b: apply("max", a, b), (end.expr for end in furthest.values()))).expr
