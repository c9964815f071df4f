"""What all the functions of one generated module share: addresses, names and constants."""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable
from typing import Any

from f2wse.csl import typed as ir
from f2wse.csl import types as t
from f2wse.csl.compiler import Code
from f2wse.csl.errors import CslError
from f2wse.csl.scopes import Function
from f2wse.emulator.artifact import MemoryObject
from f2wse.emulator.cycles import TIMINGS
from f2wse.emulator.environment import Arithmetic

# A gap after each object, so that a pointer just past its end is still known to belong to it.
_GAP = 4
_ADDRESSES = 1 << 16
_INTEGER_CODES = {1: "b", 2: "h", 4: "i", 8: "q"}


def storage_code(type_: t.Type) -> str:
    """The `struct` code of a scalar in memory. A DSD is stored as a handle."""
    if isinstance(type_, t.Enum):
        type_ = type_.base
    if isinstance(type_, t.Float):
        return type_.code
    if isinstance(type_, t.Int):
        code = _INTEGER_CODES[t.size_of(type_)]
        return code if type_.signed else code.upper()
    return "I" if type_ in t.DSDS else "H"


def _is_synchronous_fabric_use(node: ir.Node) -> bool:
    if isinstance(node, ir.Operation):
        slow = (t.FABIN, t.FABOUT, t.FIFO, *t.DSRS)
        return not node.options.is_async and any(operand.type in slow for operand in node.operands)
    if isinstance(node, ir.Map):
        return any(operand and operand.type in (t.FABIN, t.FABOUT) for operand in (*node.inputs, node.output))
    return False


class Context:
    def __init__(self, program: Code, arithmetic: Arithmetic) -> None:
        self.arithmetic = arithmetic
        self.reachable = program.reachable
        self.timing = TIMINGS[program.resources.settings.chip.name]
        self.addresses: dict[ir.Variable, int] = {}
        self.objects: list[MemoryObject] = []
        self.memory_bytes = self._place_variables()
        self.has_unset_memory = any(item.starts_unset for item in self.objects)
        self.names = {v: f"{v.name}_{number}" for number, v in enumerate(self.reachable.variables)}
        self.routines = {r: f"{r.name}_f{number}" for number, r in enumerate(self.reachable.routines)}
        self.pointers = {function: number for number, function in enumerate(self.reachable.pointed_at, 1)}
        # Those that may wait for the fabric become generators, and the others plain functions.
        self.waiting = self._routines_that_reach(_is_synchronous_fabric_use)
        self.constants: dict[str, str] = {}  # code to name, in order of use
        self.views: set[str] = set()
        self.called: set[ir.Routine] = set()  # by the code so far, other than where they are inlined

    def _place_variables(self) -> int:
        end = _GAP  # no object lies at the null address
        stored = [v for v in self.reachable.variables if self.reachable.in_memory(v)]
        for variable in stored:
            if variable.type.comptime_only:
                raise CslError(f"'{variable.name}' has the comptime-only type '{variable.type}'", variable.at)
            start = t.align_up(end, max(variable.align, variable.type.alignment, 4))
            end = start + t.size_of(variable.type)
            if end >= _ADDRESSES - _GAP:
                raise CslError(f"ran out of PE memory for data when aligning '{variable.name}'", variable.at)
            self.addresses[variable] = start
            self.objects.append(
                MemoryObject(
                    variable.name, start, end, variable.align, variable.mutable, variable.starts_unset
                )
            )
            end += _GAP
        return t.align_up(end, 8)

    def _routines_that_reach(self, is_wanted: Callable[[ir.Node], bool]) -> set[ir.Routine]:
        """Those with such a node, and all that may call them."""
        routines = self.reachable.routines
        found = {r for r, nodes in routines.items() if any(map(is_wanted, nodes))}
        count = 0
        while len(found) > count:
            count = len(found)
            indirect = any(routine in found for routine in self.reachable.pointed_at.values())
            for routine, nodes in routines.items():
                if any(
                    (isinstance(node, ir.Call | ir.Map) and node.routine in found)
                    or (indirect and isinstance(node, ir.IndirectCall))
                    for node in nodes
                ):
                    found.add(routine)
        return found

    @functools.cached_property
    def with_operations(self) -> set[ir.Routine]:
        return self._routines_that_reach(lambda node: isinstance(node, ir.Operation))

    @property
    def indirect_calls_wait(self) -> bool:
        return any(routine in self.waiting for routine in self.reachable.pointed_at.values())

    def hoist(self, code: str) -> str:
        """The name of a value that is computed once, when the module loads."""
        return self.constants.setdefault(code, f"k{len(self.constants)}")

    @staticmethod
    def is_constant(name: str) -> bool:
        return name == "None" or (name[0] == "k" and name[1:].isdigit())

    def view(self, type_: t.Type) -> str:
        code = storage_code(type_)
        self.views.add(code)
        return f"mem{code}"

    def address(self, address: ir.Address) -> int:
        return self.addresses[address.variable] + address.offset()

    def constant(self, type_: t.Type, value: Any) -> str:
        if isinstance(value, ir.Intrinsic):
            parts = (self.constant(a.type, a.value) for a in value.arguments if isinstance(a, ir.Const))
            return self.hoist(f"{value.name}({', '.join(parts)})")
        if isinstance(value, ir.Address):
            return str(self.address(value))
        if isinstance(value, Function):
            return str(self.pointers[value])
        if isinstance(type_, t.Float):
            return self.hoist(f"{type_}({value!r})" if math.isfinite(value) else f"{type_}('{value}')")
        if t.is_aggregate(type_) and not type_.comptime_only:
            return self.hoist(self.constant_bytes(type_, value))
        if type_.comptime_only and isinstance(value, t.Type):
            return repr(str(value))
        return f"({value!r})" if isinstance(value, int | float) and value < 0 else repr(value)

    def constant_bytes(self, type_: t.Type, value: Any) -> str:
        size = t.size_of(type_)
        if value is None:
            return f"bytes({size})"
        if isinstance(type_, t.Array) and isinstance(type_.element, t.Int | t.Float):
            data = struct.pack(f"<{len(value)}{storage_code(type_.element)}", *value)
            first = data[: t.size_of(type_.element)]
            return f"{first!r} * {len(value)}" if data == first * len(value) else repr(data)
        items = ir.items_of(ir.Const(type_, value))
        if items is None:
            return self.to_bytes(type_, self.constant(type_, value))
        return self.join(
            type_, [self.constant_bytes(i.type, i.value) for i in items if isinstance(i, ir.Const)]
        )

    def to_bytes(self, type_: t.Type, code: str) -> str:
        if t.is_aggregate(type_):
            return code
        if isinstance(type_, t.Float):
            return f"{code}.tobytes()"
        if type_ in t.DSDS:
            return f"pack('<I{t.size_of(type_) - 4}x', handle_of({code}))"
        return f"pack('<{storage_code(type_)}', int({code}))"

    def join(self, type_: t.Type, parts: list[str]) -> str:
        """A part is bytes, or a float, which NumPy lets stand for its bytes."""
        if isinstance(type_, t.Struct):
            sizes = [b - a for a, b in zip(type_.offsets, type_.offsets[1:], strict=False)]
            gaps = [size - t.size_of(field) for size, field in zip(sizes, type_.types, strict=True)]
            parts = [f"{part}, bytes({gap})" if gap else part for part, gap in zip(parts, gaps, strict=True)]
        return f"b''.join([{', '.join(parts)}])"
