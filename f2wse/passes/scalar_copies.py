"""Copy propagation in scalar code, and elimination of checks that have passed already.

Inlining leaves chains of copies, which take little time but stay straight code beside any bytecode.

    set b = a
    check b > 0
    set c = b + 1      ->      check a > 0
    check a > 0                set c = a + 1
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from f2wse.ir.nodes import Assign, Block, Check, Expr, If, Region, Statement, Var
from f2wse.ir.walk import map_blocks, map_expressions, names_in, rewrite, writes
from f2wse.passes.dead_code import drop_dead_code


def propagate_copies(region: Region) -> Region:
    return drop_dead_code(replace(region, body=_block(region.body, {}, frozenset())))


def _block(body: Block, copies: Mapping[Expr, Var], checked: frozenset[Expr]) -> Block:
    result: list[Statement] = []
    for statement in body:
        if isinstance(statement, Assign | Check):
            statement = map_expressions(statement, partial(_substituted, copies))
        if isinstance(statement, Check) and statement.condition in checked:
            continue
        before, changed = partial(_block, copies=copies, checked=checked), writes([statement])
        copies = {
            copy: own for copy, own in copies.items() if changed.isdisjoint({own.name, *names_in(copy)})
        }
        checked = frozenset(condition for condition in checked if changed.isdisjoint(names_in(condition)))
        # The body of a loop may also follow itself, so only what it leaves alone holds there.
        inside = before if isinstance(statement, If) else partial(_block, copies=copies, checked=checked)
        result.append(map_blocks(statement, inside))
        match statement:
            case Assign(Var() as copy, Var() as original):
                copies = {**copies, copy: original}
            case Check(condition):
                checked |= {condition}
    return tuple(result)


def _substituted(copies: Mapping[Expr, Var], expr: Expr) -> Expr:
    return rewrite(expr, lambda node: copies.get(node, node) if isinstance(node, Var) else node)
