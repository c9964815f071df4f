"""From a region in the source's kinds to the one that a device without f64 runs."""

import math
from dataclasses import replace
from typing import TypeGuard

from f2wse.ir import nodes as ir
from f2wse.ir.library import library_calls
from f2wse.ir.nodes import Type
from f2wse.ir.operators import LARGEST_REAL, const, op
from f2wse.ir.walk import blocks, expressions, map_blocks, map_expressions, names_in, statements
from f2wse.precision.flow import has_doubles, is_probe, is_sweep, operations, reached
from f2wse.precision.formats import FORMATS, SINGLES, stand_in
from f2wse.precision.instruments import Instruments
from f2wse.precision.narrowing import narrowed
from f2wse.precision.stalls import has_convergence_test, watch_stalls
from f2wse.precision.ties import watch_ties


def lowered(region: ir.Region, precision: str) -> ir.Region:
    """It does not depend on the values of the sizes, so the launcher comes to the same as the translation."""
    if precision not in FORMATS or not has_doubles(region):
        return region
    if not library_calls(region):
        instruments = Instruments(region, FORMATS[precision])
        watch_stalls(instruments)
        watch_ties(instruments)
        _watch_norms(instruments)
        region = instruments.result()
        if precision == "double":
            return replace(region, body=_with_stand_ins(region.body))
    return narrowed(region) if precision == "single" else region


def _with_stand_ins(block: ir.Block) -> ir.Block:
    """Each constant beyond the range gets the code that the launcher gives to that value."""

    def is_large(node: ir.Expr) -> TypeGuard[ir.Const]:
        return isinstance(node, ir.Const) and node.type is Type.DOUBLE and abs(node.value) > LARGEST_REAL

    def coded(node: ir.Expr) -> ir.Expr:
        if is_large(node):
            return replace(node, value=math.copysign(stand_in(*math.frexp(abs(node.value))), node.value))
        return replace(node, args=tuple(map(coded, node.args))) if isinstance(node, ir.Op) else node

    return tuple(
        s
        if isinstance(s, ir.Multiply | ir.Prepare)
        else map_blocks(map_expressions(s, coded), _with_stand_ins)
        for s in block
    )


def _watch_norms(instruments: Instruments) -> None:
    """A field may fade and be scaled up again between two looks of the host. Its norm gives that away."""
    flow = instruments.flow
    format = (
        SINGLES if has_convergence_test(instruments.region) else instruments.format
    )  # a residual is noisy
    nodes = list(operations(root for statement in flow.statements for root in expressions(statement)))
    magnified = [n.args[1] for n in nodes if n.name == "div"] + [n.args[0] for n in nodes if "log" in n.name]
    names = reached(flow.assigned_from, (name for expr in magnified for name in names_in(expr)))

    def is_a_norm(statement: ir.Statement) -> bool:
        if not isinstance(statement, ir.Reduce) or statement.value.type is not Type.DOUBLE:
            return False
        return statement.scalar in names and (not is_probe(statement) or statement in swept)

    def check(name: str, at: ir.Source) -> ir.Check:
        size = op("abs", op("real", ir.Var(name, Type.DOUBLE)))
        is_lost = op("and", op("gt", size, const(0.0)), op("lt", size, const(format.floor)))
        reason = f"{instruments.region.spelled(name)} has fallen below the range of the device"
        return ir.Check(op("not", is_lost), reason, at)

    def walk(block: ir.Block) -> None:
        """The check waits for the first use, so that successive reductions still travel as one."""
        pending: dict[str, ir.Source] = {}
        for statement in block:
            inner = list(statements([statement]))
            used = {name for each in inner for root in expressions(each) for name in names_in(root)}
            for name in sorted(used & pending.keys()):
                instruments.before[id(statement)].append(check(name, pending.pop(name)))
            if blocks(statement) and not is_sweep(statement):
                for body in blocks(statement):
                    walk(body)
            else:
                pending |= {s.scalar: s.source for s in inner if isinstance(s, ir.Reduce) and is_a_norm(s)}
        for name, source in pending.items():
            instruments.after[id(block[-1])].append(check(name, source))

    swept = [each for statement in flow.statements if is_sweep(statement) for each in statements([statement])]
    walk(instruments.region.body)
