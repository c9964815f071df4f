"""Finds the axes of the grid along which each field and temporary of a function runs.

A value of full rank runs along all of them. One of lower rank takes them from the accesses to it, such as
`stencil.access %latitude[_, 0, _]`.
"""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects import func, scf, stencil
from xdsl.ir import Operation, SSAValue

from f2wse.mlir.document import Document

Axes = tuple[int, ...]


class _Link(NamedTuple):
    """Dimension d of `part` is dimension `mapping[d]` of `whole`."""

    part: SSAValue
    whole: SSAValue
    mapping: tuple[int, ...]
    operation: Operation


def rank_of(value: SSAValue) -> int:
    """0 for a scalar."""
    return value.type.get_num_dims() if isinstance(value.type, stencil.StencilType) else 0


def axes_in(document: Document, function: func.FuncOp) -> dict[SSAValue, Axes]:
    """Each has an axis for each dimension. Raises InputError if the accesses to a value disagree."""
    links = [link for operation in function.walk() for link in _links(operation)]
    values = [*filter(rank_of, function.args), *(value for link in links for value in link[:2])]
    values += [result for operation in function.walk() for result in operation.results if rank_of(result)]
    axes: dict[SSAValue, Axes] = {}
    parts: dict[SSAValue, list[_Link]] = {value: [] for value in values}
    for link in links:
        parts[link.whole].append(link)
    for seed in sorted(values, key=rank_of, reverse=True):
        pending = [] if seed in axes else [seed]
        axes.setdefault(seed, tuple(range(rank_of(seed))))
        while pending:
            for part, whole, mapping, operation in parts[pending.pop()]:
                own = tuple(axes[whole][dimension] for dimension in mapping)
                pending += [] if part in axes else [part]
                if axes.setdefault(part, own) != own:
                    raise document.refusal(operation, "uses a value along other axes than it has elsewhere")
    return axes


def _links(operation: Operation) -> Iterator[_Link]:
    groups: list[tuple[SSAValue, ...]] = []
    match operation:
        case stencil.AccessOp():
            mapping = operation.offset_mapping or range(rank_of(operation.temp))
            apply: Operation | None = operation
            while apply and not isinstance(apply, stencil.ApplyOp):
                apply = apply.parent_op()
            assert apply
            yield _Link(operation.temp, apply.results[0], tuple(mapping), operation)
        case stencil.ApplyOp():
            groups = [*zip(operation.args, operation.region.block.args, strict=True), tuple(operation.res)]
        case scf.ForOp():
            block = operation.body.block
            assert block.last_op
            carried = operation.iter_args, block.args[1:], block.last_op.operands, operation.res
            groups = list(zip(*carried, strict=True))
        case _ if operation.dialect_name() == "stencil":
            groups = [(*operation.operands, *operation.results)]
    for group in groups:
        alike = list(filter(rank_of, group))
        for first, second in zip(alike, alike[1:] + alike[:1], strict=True):
            yield _Link(first, second, tuple(range(rank_of(second))), operation)
