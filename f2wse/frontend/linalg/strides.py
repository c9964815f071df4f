"""Induction variable substitution, for the positions with which the BLAS step through a vector.

jx = kx                          jx = kx
do j = 1, n                      do j = 1, n
  t = x(jx)              ->        t = x(kx + (j - 1)*incx)
  jx = jx + incx                 jx = kx + max(n, 0)*incx
"""

from collections.abc import Iterator
from dataclasses import replace

from f2wse.fortran.operations import apply, constant, convert, integer
from f2wse.fortran.tree import INTEGER, Expr
from f2wse.frontend.linalg.sums import renamed
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import affine, count, minus, plus
from f2wse.loopir.nodes import Block, CallOut, Leave, Load, Loop, Storage, Store, load, loads

Values = dict[Storage, Expr]  # of integers, in terms of counters and of what the region never changes


def with_closed_positions(block: Block, starts_region: bool) -> Block:
    """If it `starts_region`, the host's integers have the values that they had before it."""
    own = (s for s in loopir.written(block) if starts_region and s.role == "host" and not s.rank)
    return _block(block, {s: load(replace(s, invariant=True)) for s in own if s.type == INTEGER})


def _is_fixed(expr: Expr) -> bool:
    return all(access.storage.invariant for access in loads(expr))


def _block(block: Block, values: Values) -> Block:
    result: list[loopir.Statement] = []
    for original in block:
        for statement in _closed(original, values) if isinstance(original, Loop) else (original,):
            changed = loopir.written([statement])
            if any(isinstance(inner, CallOut) for inner in loopir.walk([statement])):
                changed |= {storage for storage in values if storage.path}
            inside = values if isinstance(statement, loopir.Branch) else _without(values, changed)
            result.append(loopir.map_blocks(statement, lambda body: _block(body, dict(inside))))  # noqa: B023
            values = _without(values, changed)
            if isinstance(statement, Store) and statement.target == Load(INTEGER, statement.target.storage):
                values.update(
                    {statement.target.storage: statement.value} if _is_fixed(statement.value) else {}
                )
    return tuple(result)


def _without(values: Values, changed: set[Storage]) -> Values:
    return {storage: value for storage, value in values.items() if storage not in changed}


def _closed(loop: Loop, values: Values) -> Iterator[loopir.Statement]:
    """The loop, and then the stores of the last positions."""
    inside, step, lasts = list(loopir.walk(loop.body)), constant(loop.step), []
    is_plain = step in (1, -1) and _is_fixed(loop.first) and _is_fixed(loop.last)
    ends_early = any(
        isinstance(s, CallOut) or (isinstance(s, Leave) and s.loop.number <= loop.index.number)
        for s in inside
    )
    for storage, start in values.items() if is_plain and not ends_early else ():
        stores = [s for s in inside if storage in loopir.written([loopir.map_blocks(s, lambda _: ())])]
        found = [n for n, s in enumerate(loop.body) if isinstance(s, Store) and s.target == load(storage)]
        if len(stores) != 1 or not found or not isinstance(store := loop.body[found[0]], Store):
            continue
        stride = minus(store.value, load(storage))
        if not _is_fixed(stride) or loop.index in loopir.indices(stride):
            continue
        done = (affine(loop.index) - affine(loop.first)) * (step or 1)
        parts = (loop.body[: found[0]], done), (loop.body[found[0] + 1 :], done + 1)
        body = (
            s for part, n in parts for s in _with(part, storage, plus(start, apply("mul", n.expr, stride)))
        )
        loop = replace(loop, body=tuple(body))
        trips = apply("max", count(loop.first, loop.last, loop.step), integer(0))
        lasts.append(
            Store(store.origin, load(storage), convert(plus(start, apply("mul", trips, stride)), INTEGER))
        )
    yield loop
    yield from lasts


def _with(block: Block, storage: Storage, value: Expr) -> Block:
    def change(node: Expr) -> Expr:
        if not isinstance(node, Load):
            return node
        return value if node.storage is storage else renamed(node, {})

    return loopir.rewrite_block(block, change)
