"""Elimination of scalar code whose results nothing uses. A PE would spend memory on it, and cycles.

Dropping dead arms leaves much of it behind, such as the offsets into the buffers of messages never sent.

    loop l: i = 1, 4 { set request[i] = 0 }      ->    nothing, if `request` and `i` are local and unread
"""

from dataclasses import replace

from f2wse.ir.nodes import Assign, Block, If, Intent, Loop, Region, Scalar, Statement, Table
from f2wse.ir.walk import blocks, map_blocks, reads, writes


def drop_dead_code(region: Region) -> Region:
    """Starts from no local being live, so that values which only feed each other go too."""
    declared: tuple[Scalar | Table, ...] = (*region.scalars, *region.tables)
    live = {item.name for item in declared if item.intent is not Intent.LOCAL}
    while not (used := reads(body := _needed(region.body, live))) <= live:
        live |= used
    live |= writes(body)
    scalars = tuple(scalar for scalar in region.scalars if scalar.name in live)
    tables = tuple(table for table in region.tables if table.name in live)
    return replace(region, scalars=scalars, tables=tables, body=body)


def _needed(block: Block, live: set[str]) -> Block:
    pruned = (map_blocks(statement, lambda inner: _needed(inner, live)) for statement in block)
    return tuple(statement for statement in pruned if _matters(statement, live))


def _matters(statement: Statement, live: set[str]) -> bool:
    if isinstance(statement, Assign | If | Loop):
        return any(blocks(statement)) or not live.isdisjoint(writes([statement]))
    return True
