"""Fields that turn out to be one array, as `grid(n)%u` in one loop is `grid(3)%u` in another."""

from collections.abc import Mapping

from f2wse.host.guards import Guards
from f2wse.host.protocol import Layout
from f2wse.ir.nodes import Field


def aliases_of(guards: Guards, layouts: Mapping[str, Layout]) -> dict[str, str]:
    """For each field that is the same as an earlier one and may be so, the name of that."""
    groups: dict[object, list[Field]] = {}
    for field in guards.region.fields:
        layout = layouts.get(field.name)
        if field.apart is not None and layout and layout.address and all(layout.shape):
            groups.setdefault((layout, field.type, field.axes, guards.bounds(field.name)), []).append(field)
    return {
        field.name: group[0].name
        for group in groups.values()
        if {field.name for field in group}.isdisjoint(name for field in group for name in field.apart or ())
        for field in group[1:]
    }
