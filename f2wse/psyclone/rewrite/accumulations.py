"""Rearranges the sums that a kernel adds up in loops, so that they run along the levels in few operations."""

from dataclasses import replace

from f2wse.fortran.operations import apply, convert, integer
from f2wse.fortran.tree import Expr, Literal, Operation, Type
from f2wse.loopir import nodes as loopir
from f2wse.loopir.affine import difference
from f2wse.loopir.nodes import Block, Load, Loop, Storage, Store, load
from f2wse.psyclone.rewrite.partial_evaluation import is_private

ONE = integer(1)


def is_increment(store: Store) -> bool:
    def adds(expr: Expr) -> bool:
        if isinstance(expr, Operation) and expr.name in ("add", "sub"):
            return adds(expr.args[0]) or (expr.name == "add" and adds(expr.args[1]))
        return expr == store.target

    return adds(store.value) and loopir.loads(store.value).count(store.target) == 1


def nothing(type: Type) -> Expr:
    """Adding it changes no value, not even a zero's sign."""
    return Literal(-0.0, type) if type.base == "real" else convert(integer(0), type)


def with_sums_joined(body: Block) -> Block:
    """The copies of an increment, from a loop that was unrolled, become one statement."""
    result: dict[int, loopir.Statement] = {}
    movable: dict[Load, tuple[int, Store, set[Storage]]] = {}  # stores that could as well stand here
    for position, old in enumerate(body):
        statement = loopir.map_blocks(old, with_sums_joined)
        if isinstance(statement, Store) and is_increment(statement) and statement.target in movable:
            before, earlier, _ = movable[statement.target]
            others = (a for a in loopir.loads(statement.value) if a != statement.target)
            is_apart = all(access.storage is not statement.target.storage for access in others)
            if is_apart and earlier.origin.statement is statement.origin.statement:
                del result[before]
                statement = replace(
                    statement, value=loopir.substitute(statement.value, statement.target, earlier.value)
                )
        result[position] = statement
        exprs = (expr for inner in loopir.walk([statement]) for expr in loopir.expressions(inner))
        touched, written = {access.storage for access in loopir.loads(*exprs)}, loopir.written([statement])
        movable = {
            t: own for t, own in movable.items() if t.storage not in touched and written.isdisjoint(own[2])
        }
        if isinstance(statement, Store) and is_increment(statement):
            movable[statement.target] = position, statement, touched
    return tuple(result.values())


def with_levels_apart(body: Block) -> Block:
    """Layers share the dofs between them, so sums over quadrature points would tie the layers together.

        do k = 0, top                                   do k = 0, top
          do qp = 1, n                                    do qp = 1, n
            w(k) = w(k) + a                becomes          w(k) = w(k) + a
            w(k + 1) = w(k + 1) + b                         above(k) = above(k) + b

    A loop before it clears `above`, and one after it adds `above(k)` to `w(k + 1)`.
    """
    result: list[loopir.Statement] = []
    for statement in body:
        targets = _upper_targets(statement) if isinstance(statement, Loop) else []
        if not isinstance(statement, Loop) or not targets:
            result.append(loopir.map_blocks(statement, with_levels_apart))
            continue
        bounds, origin = ((statement.first, statement.last),), statement.origin
        sums: dict[Expr, Load] = {
            t: load(Storage(f"{t.storage.name}_above", t.type, bounds), statement.index) for t in targets
        }
        clear = (Store(origin, sums[t], nothing(t.type)) for t in targets)
        add = (Store(origin, t, apply("add", t, sums[t])) for t in targets)
        result.append(replace(statement, body=tuple(clear)))
        result.append(replace(statement, body=_redirected(statement.body, sums)))
        result.append(replace(statement, body=tuple(add)))
    return tuple(result)


def _redirected(body: Block, new: dict[Expr, Load]) -> Block:
    return loopir.rewrite_block(body, lambda node: new.get(node, node) if isinstance(node, Load) else node)


def _upper_targets(loop: Loop) -> list[Load]:
    inside = list(loopir.walk(loop.body))
    if (
        loop.step != ONE
        or loopir.indices(loop.first, loop.last)
        or not any(isinstance(s, Loop) for s in inside)
    ):
        return []
    targets: dict[Storage, dict[Load, None]] = {}
    tied: set[Storage] = set()
    for statement in inside:
        accesses = loopir.loads(*loopir.expressions(statement))
        if (
            isinstance(statement, Store)
            and is_increment(statement)
            and not is_private(statement.target.storage)
        ):
            target = statement.target
            if target.subscripts and difference(target.subscripts[0], loop.index) is not None:
                targets.setdefault(target.storage, {})[target] = None
                accesses = [access for access in accesses if access != target]
        tied.update(access.storage for access in accesses)
    return [target for storage, own in targets.items() if storage not in tied for target in list(own)[1:]]
