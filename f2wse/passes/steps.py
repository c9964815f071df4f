"""Cuts a region's time loop short, for checks and measurements."""

from dataclasses import replace

from f2wse.ir import nodes as ir
from f2wse.ir.operators import const, op
from f2wse.ir.walk import names_in, statements

STEPS_LIMIT, STEPS_DONE = "f2wse_most_steps", "f2wse_steps"


def time_loop(region: ir.Region) -> ir.Loop | ir.While | None:
    """The loop that the region was made of, unless that is a sweep along the grid."""
    loops = [s for s in region.body if isinstance(s, ir.Loop | ir.While) and s.source == region.source]
    if len(loops) != 1:
        return None
    loop = loops[0]
    if isinstance(loop, ir.While):
        return loop
    boxes = [s.box for s in statements(loop.body) if isinstance(s, ir.Apply | ir.Reduce)]
    sweeps = all(any(extent and loop.counter in names_in(extent.low) for extent in box) for box in boxes)
    return None if boxes and sweeps else loop


def is_limited(region: ir.Region) -> bool:
    return any(scalar.name == STEPS_LIMIT for scalar in region.scalars)


def limit_steps(region: ir.Region) -> ir.Region:
    """The time loop is left after as many steps as a new input says. A new output counts them."""
    loop = time_loop(region)
    if loop is None:
        return region
    done, most, at = ir.Var(STEPS_DONE, ir.Type.INT), ir.Var(STEPS_LIMIT, ir.Type.INT), loop.source
    head = (
        ir.If(op("eq", done, most), (ir.Exit(loop.label, at),), (), at),
        ir.Assign(done, op("add", done, const(1)), at),
    )
    body = (replace(loop, body=(*head, *loop.body)) if s is loop else s for s in region.body)
    added = (
        ir.Scalar(STEPS_LIMIT, ir.Type.INT, ir.Intent.IN),
        ir.Scalar(STEPS_DONE, ir.Type.INT, ir.Intent.OUT),
    )
    return replace(region, scalars=(*region.scalars, *added), body=(ir.Assign(done, const(0), at), *body))
