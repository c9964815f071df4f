"""What host and device agree on: the exported arrays, and the manifest that runtime/wafer.py reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from f2wse.backend.plan import width
from f2wse.backend.write.dsd_code import DsdCode
from f2wse.backend.write.matrix_code import POOLS
from f2wse.backend.write.scalar_code import Cell, ScalarCode, bare, stored_type
from f2wse.backend.write.spread_code import Spread
from f2wse.ir.matrices import packed_products
from f2wse.ir.nodes import CallOut, Intent, Op, Region, Type
from f2wse.ir.walk import expressions, statements, subexpressions
from f2wse.passes.cells import bounds_of, plus

FORMAT = 1
PAIR_FLAGS = "host_flags"  # on each PE, what pair.csl has noted of lost values and of underflow


@dataclass(frozen=True, slots=True)
class Slot:
    """A word of `host_f32` or `host_i32`, or two for a pair, through which a variable is set and read."""

    variable: str
    type: Type
    index: int
    is_input: bool

    @property
    def cell(self) -> Cell:
        array = f"host_{stored_type(self.type)}"
        return Cell(self.type, array, f"&{array}", str(self.index), 1)


class Interface:
    def __init__(self, region: Region, dsds: DsdCode, scalar: ScalarCode) -> None:
        placement, memory = dsds.placement, dsds.memory
        self.dsds = dsds
        self.scalar = scalar
        self.has_flags = _computes_with_pairs(region) or scalar.size.uses("matrix_pairs")
        self.has_matrices = bool(packed_products(region))
        self.region = region
        self.placement = placement
        self.memory = memory
        self.slots: dict[str, Slot] = {}
        # Arrays that are the same on every PE, each with the word of `host_i32` in which the host says how
        # much of it is new. These words follow the slots.
        self.common: dict[str, int] = {}
        call_outs = [statement for statement in statements(region.body) if isinstance(statement, CallOut)]
        shared = {name for call_out in call_outs for name in (*call_out.reads, *call_out.writes)}
        self.scalars, self.tables, self.fields = (
            {item.name for item in items if item.intent is not Intent.LOCAL or item.name in shared}
            for items in (region.scalars, region.tables, region.fields)
        )
        self.add("status", Type.INT, is_input=False)
        self.add("wanted", Type.INT, is_input=False)
        for item in region.scalars:
            if item.name in self.scalars:
                self.add(f"s_{item.name}", item.type, is_input=True)
        for name in memory.swapped:
            self.add(f"at_{name}", Type.INT, is_input=False)
        self.lengths: list[str] = []  # statements that tell the host how long each series is
        for table in region.tables:
            if table.window is not None:
                self.add(f"window_{table.name}", Type.INT, is_input=True)
                self.add(f"length_{table.name}", Type.INT, is_input=False)
                last = scalar.from_first(table.name, table.window, table.bounds[table.window].high)
                self.lengths.append(f"length_{table.name} = {bare(scalar(plus(last, 1)))};")
        if placement.pes != (1, 1):
            local = [f for f in region.fields if all(placement.axes[number].is_local for number in f.axes)]
            symbols = [*(memory.home[f.name].name for f in local), *(f"t_{t.name}" for t in region.tables)]
            for symbol in filter(self.exports().__contains__, symbols):
                self.common[symbol] = self.count("i32")

    def add(self, variable: str, kind: Type, is_input: bool) -> None:
        self.slots[variable] = Slot(variable, kind, self.count(stored_type(kind)), is_input)

    def count(self, stored: str) -> int:
        slots = sum(width(slot.type) for slot in self.slots.values() if stored_type(slot.type) == stored)
        return slots + len(self.common) * (stored == "i32")

    def spreads(self) -> list[Spread]:
        """What each launch copies from the PE in the middle to the others, in order."""
        if self.placement.pes == (1, 1):
            return []
        kinds = {stored_type(slot.type) for slot in self.slots.values() if slot.is_input}
        kinds.update(["i32"] * bool(self.common))
        exports = self.exports()
        return [
            *(Spread(f"host_{kind}", kind, str(self.count(kind))) for kind in sorted(kinds)),
            *(Spread(s, exports[s], f"@as(u16, host_i32[{word}])") for s, word in self.common.items()),
        ]

    def loads(self) -> list[str]:
        return [
            f"{s.variable} = {bare(self.scalar.load(s.cell))};" for s in self.slots.values() if s.is_input
        ]

    def stores(self) -> list[str]:
        slots = [self.scalar.store(slot.cell, slot.variable) for slot in self.slots.values()]
        if self.has_flags:
            if self.scalar.size.uses("strip"):
                slots.append(f"{self.scalar.call('strip', 'report_underflow', [])};")
            slots.append(f"{PAIR_FLAGS}[0] = {self.scalar.call('pair', 'take_flags', [])};")
        return slots + [f"host_i32[{word}] = 0;" for word in self.common.values()]

    def exports(self) -> dict[str, str]:
        """The arrays that the host copies, with their element types."""
        home = self.memory.home
        fields = [
            f.name for f in self.region.fields if f.name in self.fields or f.name in self.memory.swapped
        ]
        tables = [t for t in self.region.tables if t.name in self.tables or t.window is not None]
        return {
            **{home[name].name: stored_type(home[name].type) for name in fields},
            **{f"t_{table.name}": stored_type(table.type) for table in tables},
            **(POOLS if self.has_matrices else {}),
            **{f"host_{kind}": kind for kind in ("f32", "i32") if self.count(kind)},
            **({PAIR_FLAGS: "i32"} if self.has_flags else {}),
        }

    def manifest(self, arch: str, sizes: Mapping[str, int], stops: Sequence[object]) -> dict[str, Any]:
        region, memory, exports = self.region, self.memory, self.exports()
        return {
            "format": FORMAT,
            "name": region.name,
            "arch": arch,
            "pes": list(self.placement.pes),
            "sizes": dict(sizes),
            "axes": [
                {"role": a.role, "low": a.low, "high": a.high, "tile": a.tile} for a in self.placement.axes
            ],
            "words": {kind: self.count(kind) for kind in ("f32", "i32")},
            "slots": {name: {"type": slot.type, "index": slot.index} for name, slot in self.slots.items()},
            "fields": {
                field.name: {
                    "type": field.type,
                    "axes": field.axes,
                    "bounds": list(bounds_of(field).values()),
                    "symbol": memory.home[field.name].name,
                    "words": memory.home[field.name].words,
                    "start": self.dsds.origin(field.name).constant,
                    "strides": [self.dsds.strides(field.name)[axis] for axis in field.axes],
                    **({"plane": self.dsds.arrays[field.name].plane} if field.type is Type.DOUBLE else {}),
                }
                for field in region.fields
                if memory.home[field.name].name in exports
            },
            "swapped": memory.swapped,
            "common": self.common,
            "tables": {
                table.name: {
                    "type": table.type,
                    "shape": memory.table_shapes[table.name],
                    "window": table.window,
                }
                for table in region.tables
                if f"t_{table.name}" in exports
            },
            "stops": stops,
            **({"flags": PAIR_FLAGS} if self.has_flags else {}),
        }


def _computes_with_pairs(region: Region) -> bool:
    roots = (root for statement in statements(region.body) for root in expressions(statement))
    operations = (node for root in roots for node in subexpressions(root) if isinstance(node, Op))
    return any(each.args[0].type is Type.DOUBLE for each in operations)
