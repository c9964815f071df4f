"""Finds a time such as `t0 + n*dt` or `times(n)` whose step is lost in single precision."""

from collections.abc import Mapping

import numpy as np

from f2wse.host.doubles.traits import Traits
from f2wse.host.protocol import Array
from f2wse.ir import nodes as ir
from f2wse.ir.nodes import Type
from f2wse.ir.walk import expressions, names_in, rewrite, subexpressions, writes
from f2wse.passes.cells import varies

MOST_STEPS = 2.0**16  # from zero to the start. A step then has 8 of the 24 bits


def distant_start(traits: Traits, inputs: Mapping[str, Array]) -> tuple[float, float, ir.Source] | None:
    """The start, the step and the place of such a time."""
    flow = traits.flow
    paired = {name for name, format in traits.formats.items() if format.is_paired}

    def value_of(expr: ir.Expr, count: int) -> float | None:
        def known(node: ir.Expr) -> ir.Expr:
            if isinstance(node, ir.Var) and node.name in flow.counts:
                return ir.Const(count, Type.INT)
            if isinstance(node, ir.Var) and node.name in inputs and node.name not in flow.changing:
                return ir.Const(inputs[node.name].item(), node.type)
            return node

        return float(folded.value) if isinstance(folded := rewrite(expr, known), ir.Const) else None

    def times(node: ir.Expr) -> Array:
        """Some of its successive values, if it may be a time."""
        if isinstance(node, ir.Op) and node.name in ("add", "sub"):
            return np.array([value for count in (1, 2) if (value := value_of(node, count)) is not None])
        if isinstance(node, ir.Element) and node.table in inputs.keys() - paired - flow.changing:
            return inputs[node.table].ravel(order="F")
        return np.empty(0)

    for statement in flow.statements:
        nodes = (node for root in expressions(statement) for node in subexpressions(root))
        is_paired = isinstance(statement, ir.Assign) and writes([statement]) & paired
        for node in () if is_paired else nodes:
            if node.type is Type.DOUBLE and not varies(node) and names_in(node) & flow.counts - traits.timing:
                values = times(node)
                with np.errstate(all="ignore"):
                    steps = np.diff(values[values != 0])  # a table may have room to spare
                    is_steady = steps.size and ((steps > 0).all() or (steps < 0).all())
                    if is_steady and np.abs(steps).max() * MOST_STEPS < abs(values[0]):
                        return float(values[0]), float(steps[0]), statement.source
    return None
