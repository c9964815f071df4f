"""How long the emulator will take over a region, roughly, so that a long run can say so when it starts."""

import math
from collections.abc import Mapping

from f2wse.host.exposure import evaluate
from f2wse.ir import nodes as ir
from f2wse.ir.walk import blocks, statements, subexpressions

LONG_SECONDS = 50  # a little under a minute, since the estimate is rough
OPEN_STEPS = 500  # are assumed of a loop that the data ends

# Seconds of one core of a cloud machine: on each PE for an operation, for a neighbour's values and for a
# reduction, and on each point for an operation.
_OPERATION, _NEIGHBOUR, _REDUCTION, _POINT = 5e-6, 15e-6, 80e-6, 2e-9
_PRODUCT = 1e-3  # on each PE, with as many entries as it usually has


def emulated_seconds(block: ir.Block, integers: Mapping[str, int], pes: int) -> float:
    """`integers` has the sizes, and the values with which the integer scalars start."""
    total, fetched = 0.0, set()
    for statement in block:
        if isinstance(statement, ir.Apply | ir.Reduce):
            nodes = set(subexpressions(statement.value))
            operations = 1 + sum(isinstance(node, ir.Op) for node in nodes)
            fetched |= {node for node in nodes if isinstance(node, ir.Read) and _is_shifted(node, integers)}
            extents = [_count(r.low, r.high, 1, integers) or 1 for r in statement.box if r]
            points = math.prod(extents)
            total += operations * (_OPERATION * min(pes, points) + _POINT * points)
            total += _REDUCTION * pes * isinstance(statement, ir.Reduce)
        total += _PRODUCT * pes * isinstance(statement, ir.Multiply)
        inner = (emulated_seconds(body, integers, pes) for body in blocks(statement))
        total += _passes(statement, integers) * max(inner, default=0)
    return total + _NEIGHBOUR * pes * len(fetched)


def most_steps(block: ir.Block, integers: Mapping[str, int]) -> int:
    """Of its longest loop, as far as that is known."""
    return max((_passes(statement, integers) for statement in statements(block)), default=1)


def rough_time(seconds: float) -> str:
    if seconds < 90:
        return "a minute"
    return f"{seconds / 60:.0f} minutes" if seconds < 2 * 3600 else f"{seconds / 3600:,.0f} hours"


def _is_shifted(read: ir.Read, integers: Mapping[str, int]) -> bool:
    return any(isinstance(s, ir.Near) and evaluate(s.offset, integers) for s in read.subscripts)


def _count(first: ir.Expr, last: ir.Expr, step: int | None, integers: Mapping[str, int]) -> int | None:
    low, high = evaluate(first, integers), evaluate(last, integers)
    return None if low is None or high is None or not step else max((high - low + step) // step, 0)


def _passes(statement: ir.Statement, integers: Mapping[str, int]) -> int:
    if isinstance(statement, ir.While):
        return OPEN_STEPS
    if not isinstance(statement, ir.Loop):
        return 1
    trips = _count(statement.first, statement.last, evaluate(statement.step, integers), integers)
    may_end = any(isinstance(s, ir.Exit) and s.label == statement.label for s in statements(statement.body))
    return 1 if trips is None else min(trips, OPEN_STEPS) if may_end else trips
