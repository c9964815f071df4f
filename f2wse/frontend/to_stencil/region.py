"""Puts a region of the stencil IR together: its statements, its declarations and what the host must do."""

from dataclasses import replace

from f2wse.frontend.classify.arrays import Shapes
from f2wse.frontend.normalise.live_out import LiveOut
from f2wse.frontend.normalise.liveness import Liveness
from f2wse.frontend.normalise.pointers import Pointers
from f2wse.frontend.restarts import Restart
from f2wse.frontend.to_stencil.aliases import with_aliases
from f2wse.frontend.to_stencil.axes import Axes
from f2wse.frontend.to_stencil.callout_plans import CallOutPlanner, lent_sizes
from f2wse.frontend.to_stencil.declarations import declare
from f2wse.frontend.to_stencil.interface import Interface
from f2wse.frontend.to_stencil.lifted_region import Lifted
from f2wse.frontend.to_stencil.logging import with_logging
from f2wse.frontend.to_stencil.statements import Lowering
from f2wse.frontend.to_stencil.switches import Switches
from f2wse.ir import nodes as ir
from f2wse.loopir.matrices import matrix_arrays
from f2wse.loopir.nodes import Block


def lowered(
    block: Block, shapes: Shapes, axes: Axes, live: Liveness, live_out: LiveOut, pointers: Pointers
) -> Lifted | Restart:
    """Raises Declined."""
    expander = live_out.expander
    interface, pauses = Interface(expander, pointers.bounds), CallOutPlanner(block, expander.storages)
    flags = [flag for host in pauses.hosts for _, flag in host.jumps]
    storages, shared = list(dict.fromkeys([*pauses.used, *flags, *matrix_arrays(block)])), pauses.shared()
    for storage in (storage for storage in storages if storage.role == "host"):
        interface.name(storage)  # so that the user's variables keep their names
    own = [s for s in storages if s.rank and s not in axes.tables and s.role in ("local", "temporary")]
    temporaries = [storage for storage in own if storage not in shared]
    lowering = Lowering(interface, shapes, axes, pauses, Switches(block, expander))
    body = lowering.block(block, temporaries)
    interface.origin = expander.origin
    declared = [storage for storage in storages if storage not in temporaries]
    pinned = {target for targets in pointers.targets.values() for target in targets}
    scalars, tables, fields = declare(lowering, declared, live.at_start, live_out.results(block), pinned)
    interface.add_facts()
    made = []
    for pause in lowering.made_pauses:
        sizes = lent_sizes(pause.host, interface, pauses.used)
        if isinstance(sizes, Restart):
            return sizes
        made.append(replace(pause, constant=sizes))
    region = ir.Region(
        expander.context.region_name(expander.statements[0]),
        axes.rank,
        interface.declared_sizes(),
        (*interface.declared_inputs(), *scalars, *lowering.scratch),
        tuple(tables),
        with_aliases(fields, block, expander.storages.aliased, interface),
        body,
        expander.origin.source,
    )
    return with_logging(interface.lifted(region, made, pointers.targets))
