"""Induction variable substitution, which keeps the device from changing the number of steps.

Ten times 0.1 is below 1 in real(8), and need not be on the device. So a real(8) time that only ever grows
by an invariant step is counted in an integer, and the host finds the count at which it passes a limit.

    do while (t < limit)             do while (ticks < due)
      t = t + dt             ->        ticks = ticks + 1
                                       t = start + ticks*dt
"""

from collections.abc import Iterator
from dataclasses import replace

from f2wse.codes import Code
from f2wse.fortran import tree
from f2wse.fortran.operations import COMPARISONS, FALSE, MIRRORED, TRUE, apply, convert, integer
from f2wse.fortran.tree import INTEGER, Expr, Operation
from f2wse.frontend.assumptions import Assumptions
from f2wse.frontend.build import callouts
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import Block, Declined, Loop, Origin, Repeat, Storage, Store, is_invariant, load


def with_counted_clocks(block: Block, assumptions: Assumptions) -> Block:
    for tick, step in list(_ticks(block)):
        block = _counted(block, tick.origin, tick.target.storage, step, assumptions)
    return block


def close_calls(block: Block) -> Iterator[Declined]:
    """Times and coordinates often lie right on a threshold, as the values of a field hardly do."""
    stores = [s for s in loopir.walk(block) if isinstance(s, Store) and not s.target.subscripts]
    round_numbers = {store.target.storage for store in stores}

    def is_round(expr: Expr) -> bool:
        reals = (access.storage for access in loopir.accesses(expr) if access.type.base == "real")
        return all(storage in round_numbers or (storage.invariant and storage.rank == 1) for storage in reals)

    def is_computed(test: Expr) -> bool:
        """The launcher keeps the order of values that are only compared."""
        sides = (side for side in tree.operands(test) if not is_invariant(side))
        return any(not isinstance(side, loopir.Load) or side.storage in round_numbers for side in sides)

    while from_data := {s.target.storage for s in stores if not is_round(s.value)} & round_numbers:
        round_numbers -= from_data
    for statement in loopir.walk(block):
        for node in (node for expr in loopir.expressions(statement) for node in loopir.nodes(expr)):
            is_close = _is_wide_cut(node) or (_is_wide_test(node) and is_computed(node))
            if is_close and not is_invariant(node) and is_round(node):
                reason = (
                    f"`{loopir.show(node)[:60]}` may meet its threshold to the last digits, which the "
                    "device lacks; use integers to be sure"
                )
                yield Declined(Code.CLOSE_CALL, reason, statement.origin)


def _is_wide_cut(node: Expr) -> bool:
    if not isinstance(node, Operation) or (node.args[0].type.base, node.args[0].type.kind) != ("real", 8):
        return False
    to_integer = node.name == "convert" and node.type.base == "integer"
    return to_integer or node.name in ("floor", "ceiling", "aint", "mod", "modulo")


def _is_wide_test(node: Expr) -> bool:
    if not isinstance(node, Operation) or node.name not in COMPARISONS:
        return False
    is_sign_test = any(getattr(arg, "value", None) == 0 for arg in node.args)
    return node.args[0].type.base == "real" and node.args[0].type.kind > 4 and not is_sign_test


def _ticks(block: Block) -> Iterator[tuple[Store, Expr]]:
    """The stores `t = t + step` beside the nests, where nothing else changes `t`."""
    everything = list(loopir.walk(block))
    stores = [s for s in everything if isinstance(s, Store)]
    hosts = [s for s in everything if isinstance(s, loopir.CallOut)]
    for store in _beside_nests(block, in_time_loop=False):
        clock = store.target.storage
        step = _offset(store.value, clock)
        if (
            step
            and (clock.role, clock.rank, clock.type.base, clock.type.kind) == ("host", 0, "real", 8)
            and sum(other.target.storage is clock for other in stores) == 1
            and not any(callouts.may_write(host, clock) for host in hosts)
        ):
            yield store, step


def _beside_nests(block: Block, in_time_loop: bool) -> Iterator[Store]:
    for statement in block:
        if isinstance(statement, Store) and in_time_loop:
            yield statement
        inside = in_time_loop
        if isinstance(statement, Loop | Repeat):
            own = (s.target for s in loopir.walk(statement.body) if isinstance(s, Store))
            has_nest = any(isinstance(s, Loop) for s in loopir.walk(statement.body))
            if not has_nest or any(t.storage.rank > 1 and statement.index in loopir.indices(t) for t in own):
                continue
            inside = True
        for inner in loopir.blocks(statement):
            yield from _beside_nests(inner, inside)


def _offset(expr: Expr, clock: Storage) -> Expr | None:
    """`c`, if the expression is the clock plus an invariant `c`."""
    if not isinstance(expr, Operation) or expr.name not in ("add", "sub"):
        return None
    left, right = expr.args
    if left == load(clock) and is_invariant(right):
        return right if expr.name == "add" else apply("neg", right)
    return left if expr.name == "add" and right == load(clock) and is_invariant(left) else None


def _counted(block: Block, origin: Origin, clock: Storage, step: Expr, assumptions: Assumptions) -> Block:
    start = load(replace(clock, invariant=True))  # as the host has it when the region begins
    ticks = load(Storage(f"{clock.name}_ticks", INTEGER))
    zero = convert(integer(0), clock.type)

    def exact(node: Expr) -> Expr:
        if not isinstance(node, Operation) or node.name not in MIRRORED:
            return node
        for name, (own, limit) in ((node.name, node.args), (MIRRORED[node.name], node.args[::-1])):
            offset = zero if own == load(clock) else _offset(own, clock)
            if offset and is_invariant(limit):
                reason = f"{clock.name} does not grow from step to step"
                assumptions.require(apply("gt", step, zero), reason, origin)
                strictly = TRUE if name in ("le", "gt") else FALSE
                due = Operation("f2wse_ticks", (start, step, offset, limit, strictly), INTEGER, 0)
                return apply("lt" if name in ("lt", "le") else "ge", ticks, due)
        return node

    def ticking(body: Block) -> Block:
        result: list[loopir.Statement] = []
        for statement in body:
            if isinstance(statement, Store) and statement.target.storage is clock:
                now = apply("add", start, apply("mul", convert(ticks, clock.type), step))
                result += [
                    Store(origin, ticks, apply("add", ticks, integer(1))),
                    replace(statement, value=now),
                ]
            else:
                result.append(loopir.map_blocks(statement, ticking))
        return tuple(result)

    return (Store(block[0].origin, ticks, integer(0)), *ticking(loopir.rewrite_block(block, exact)))
