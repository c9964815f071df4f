"""Python for scalar expressions.

Integers and pointers are Python ints. Floats are NumPy scalars, which round and overflow as IEEE says.
Arrays and structs are `bytes` while they travel. The names used here are those of machine/support.py.
"""

from __future__ import annotations

import math
import struct

from f2wse.csl import typed as ir
from f2wse.csl import types as t
from f2wse.emulator.codegen.context import Context, storage_code

DESCRIPTOR_RECIPES = frozenset(
    {"memory_dsd", "shift_dsd", "rebase_dsd", "resize_dsd", "restride_dsd"}
    | {"resize_fabric_dsd", "FabricIn", "FabricOut"}
)
_MAX_CHAIN = 16
_SLOW_MATH = frozenset(
    f"math_{name}" for name in ("sqrt", "invsqrt", "inv", "exp", "log", "pow", "sin", "cos", "tanh", "sig")
)


def library_wrapper(call: ir.Call) -> ir.Intrinsic | None:
    """What a call amounts to, if its routine only hands its arguments on to an intrinsic."""
    routine = call.routine
    only = routine.body[0] if len(routine.body) == 1 else None
    value = only.value if isinstance(only, ir.Return | ir.Evaluate) else None
    if not isinstance(value, ir.Intrinsic) or not routine.at.file.startswith("<"):
        return None
    if value.arguments != tuple(ir.Var(parameter.type, parameter) for parameter in routine.parameters):
        return None
    return ir.Intrinsic(value.type, value.name, call.arguments)


class Expressions:
    """Also adds up the modelled cycles and float operations of the code that it writes."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.timing = context.timing
        self.names = context.names
        self.cycles = 0.0
        self.float_ops = 0
        self.arguments: dict[ir.Variable, ir.Const] = {}  # of a routine that is written out at its call
        self._temporaries = 0

    def temporary(self) -> str:
        self._temporaries += 1
        return f"t{self._temporaries}"

    def value(self, node: ir.Expr) -> str:
        if isinstance(node, ir.Place):
            return self._load(node)
        code: str = getattr(self, f"_{type(node).__name__.lower()}")(node)
        return code

    def values(self, nodes: tuple[ir.Expr, ...]) -> str:
        return ", ".join(map(self.value, nodes))

    def _const(self, node: ir.Const) -> str:
        return self.context.constant(node.type, node.value)

    # Memory

    def in_register(self, place: ir.Place) -> bool:
        return isinstance(place, ir.Var | ir.Spill) and place.variable not in self.context.addresses

    def address(self, place: ir.Place, accessed: bool = True) -> str:
        """A place that is not accessed may lie just past the end of its array."""
        if isinstance(place, ir.Var):
            return str(self.context.addresses[place.variable])
        if isinstance(place, ir.Spill):
            data = self.context.to_bytes(place.type, self.value(place.value))
            return f"pe.store_bytes({self.context.addresses[place.variable]}, {data})"
        if isinstance(place, ir.Field):
            assert isinstance(place.struct.type, t.Struct)
            return _sum(self.address(place.struct), str(place.struct.type.offsets[place.number]))
        size = t.size_of(place.type)
        if isinstance(place, ir.Target):
            if isinstance(place.pointer, ir.Const) and place.index is None:
                return self.value(place.pointer)
            index = self.value(place.index) if place.index else "0"
            return f"locate({self.value(place.pointer)}, {index}, {size}, {size * accessed})"
        assert isinstance(place, ir.Element) and isinstance(place.array.type, t.Array)
        shape = place.array.type.shape
        address = self.address(place.array)
        for axis, (subscript, extent) in enumerate(zip(place.indices, shape, strict=True)):
            scale = size * math.prod(shape[axis + 1 :])
            if isinstance(subscript, ir.Const):
                address = _sum(address, str(subscript.value * scale))
                continue
            root, name = ir.root_of(place), self.temporary()
            array = root.variable.name if isinstance(root, ir.Var) else str(place.array.type)
            index = self.value(subscript)
            name, index = (index, index) if index.isidentifier() else (name, f"({name} := {index})")
            inside = f"0 <= {index} < {extent}"
            address += f" + ({name} if {inside} else out_of_bounds({name}, {extent}, {array!r})) * {scale}"
        return address

    def _guarded(self, place: ir.Place, writing: bool) -> str:
        """The address, checked against the operations that are in flight or in the backlog."""
        address, size = self.address(place), t.size_of(place.type)
        root = ir.root_of(place)
        if isinstance(root, ir.Var | ir.Spill) and root.variable not in self.context.reachable.addressed:
            return address
        if not writing and _is_constant(root):  # no operation may write it
            return address
        if address.isdigit():
            return f"pe.touch({address}, {size}, {writing}) if flying or backlog else {address}"
        return f"pe.touch({address}, {size}, {writing})"

    def _cell(self, place: ir.Place, address: str) -> str:
        shift = struct.calcsize(storage_code(place.type)).bit_length() - 1
        index = int(address) >> shift if address.isdigit() else f"({address}) >> {shift}"
        return f"{self.context.view(place.type)}[{index}]"

    def _load(self, place: ir.Place) -> str:
        if self.in_register(place):
            assert isinstance(place, ir.Var | ir.Spill)
            if place.variable in self.arguments:
                return self._const(self.arguments[place.variable])
            name = self.names[place.variable]
            if isinstance(place, ir.Spill):
                return f"({name} := {self.value(place.value)})"
            is_empty = place.type in t.DSDS and place.variable.is_global and place.variable.value is None
            if place.variable.starts_unset or is_empty:
                return f"({name} if {name} is not None else unset({place.variable.name!r}))"
            return name
        size = t.size_of(place.type)
        address = self._guarded(place, False)
        if t.is_aggregate(place.type):
            self.cycles += self.timing.scalar * size / 4
            if address.isdigit():
                return f"memory[{address}:{int(address) + size}].tobytes()"
            return f"pe.load_bytes({address}, {size})"
        self.cycles += self.timing.scalar
        root = ir.root_of(place)
        unset = self.context.has_unset_memory if isinstance(root, ir.Target) else False
        if unset or (isinstance(root, ir.Var) and root.variable.starts_unset):
            address = f"pe.check_set({address}, {min(size, 4)})"
        cell = self._cell(place, address)
        return (
            f"from_handle({cell})"
            if place.type in t.DSDS
            else f"({cell} != 0)"
            if place.type is t.BOOL
            else cell
        )

    def store(self, place: ir.Place, code: str) -> str:
        """A statement."""
        if self.in_register(place):
            assert isinstance(place, ir.Var)
            self.cycles += self.timing.scalar * place.variable.is_global
            return f"{self.names[place.variable]} = {code}"
        address = self._guarded(place, True)
        if t.is_aggregate(place.type):
            self.cycles += self.timing.scalar * t.size_of(place.type) / 4
            if address.isdigit():
                return f"memory[{address}:{int(address) + t.size_of(place.type)}] = {code}"
            return f"pe.store_bytes({address}, {code})"
        self.cycles += self.timing.scalar
        if place.type in t.DSDS:
            code = f"handle_of({code})"
        elif place.type is t.BOOL:
            code = f"1 if {code} else 0"
        return f"{self._cell(place, address)} = {code}"

    def _addressof(self, node: ir.AddressOf) -> str:
        return f"({self.address(node.place, accessed=False)})"

    def _aggregate(self, node: ir.Aggregate) -> str:
        parts = [(item.type, self.value(item)) for item in node.items]
        return self.context.join(
            node.type,
            [
                code if isinstance(kind, t.Float) else self.context.to_bytes(kind, code)
                for kind, code in parts
            ],
        )

    # Arithmetic

    def count_float(self, cycles: float | None = None) -> None:
        self.cycles += cycles or self.timing.scalar_float
        self.float_ops += 1

    def float_operator(self, left: str, op: str, right: str) -> str:
        self.count_float(self.timing.division if op == "/" else None)
        if self.context.arithmetic.flush:
            return f"flushing[{op!r}]({left}, {right})"
        return f"({left} {op} {right})"

    def _fitted(self, code: str, type_: t.Int) -> str:
        """Unsigned arithmetic wraps, as SDK examples expect. Signed overflow is unspecified, so it traps."""
        if not type_.signed:
            return f"(({code}) & {type_.high})"
        name = self.temporary()
        return (
            f"({name} if {type_.low} <= ({name} := {code}) <= {type_.high} else overflow({name}, '{type_}'))"
        )

    def _unary(self, node: ir.Unary) -> str:
        operand = self.value(node.operand)
        if node.op == "!":
            return f"(not {operand})"
        if isinstance(node.type, t.Int):
            self.cycles += self.timing.scalar
            return self._fitted(f"{node.op}{operand}", node.type)
        self.count_float()
        return f"(-{operand})"

    def _binary(self, node: ir.Binary) -> str:
        """Python limits how deep parentheses go, so a long chain becomes a sequence of assignments."""
        chain = [node]
        while isinstance(chain[-1].left, ir.Binary):
            chain.append(chain[-1].left)
        code, steps = self.value(chain[-1].left), []
        for count, link in enumerate(reversed(chain), 1):
            code = self._operator(link, code)
            if count % _MAX_CHAIN == 0:
                name = self.temporary()
                steps.append(f"{name} := {code}")
                code = name
        return f"({', '.join(steps)}, {code})[-1]" if steps else code

    def _operator(self, node: ir.Binary, left: str) -> str:
        op, type_, right = node.op, node.type, self.value(node.right)
        if isinstance(node.left.type, t.Float):
            return self.float_operator(left, op, right)
        by_variable = op in ("/", "%") and not isinstance(node.right, ir.Const)
        self.cycles += self.timing.division if by_variable else self.timing.scalar
        if not isinstance(type_, t.Int) or op in ("&", "|", "^", ">>"):
            return f"({left} {op} {right})"
        if op == "<<":
            return _wrapped(f"{left} << min({right}, {type_.bits})", type_)
        if op == "%":
            return f"remainder({left}, {right})"
        return self._fitted(f"quotient({left}, {right})" if op == "/" else f"{left} {op} {right}", type_)

    def _convert(self, node: ir.Convert) -> str:
        code = self.value(node.operand)
        source, target = (x.base if isinstance(x, t.Enum) else x for x in (node.operand.type, node.type))
        if node.bitwise and (isinstance(source, t.Float) or isinstance(target, t.Float)):
            return f"reinterpret({code}, '{storage_code(source)}', '{storage_code(target)}')"
        if node.bitwise and isinstance(target, t.Pointer):
            return f"locate({code} & 0xFFFF, 0, 1, 0)"
        if isinstance(target, t.Float):
            self.cycles += self.timing.scalar_float
            return f"{target}({code})"
        if target is t.BOOL:
            return f"({code} != 0)"
        if not isinstance(target, t.Int):
            return code
        if isinstance(source, t.Float):
            self.cycles += self.timing.scalar_float
            return f"truncate({code}, {target.low}, {target.high}, '{target}')"
        if source is t.BOOL:
            return f"(1 if {code} else 0)"
        fits = isinstance(source, t.Int) and target.low <= source.low and source.high <= target.high
        return code if fits else _wrapped(code, target)

    def _select(self, node: ir.Select) -> str:
        condition = self.value(node.condition)
        cycles, float_ops = self.cycles, self.float_ops
        then = self.value(node.then)
        then_cost = self.cycles, self.float_ops
        self.cycles, self.float_ops = cycles, float_ops
        otherwise = self.value(node.otherwise)
        self.charge_dearer_arm(cycles, *then_cost)
        if isinstance(node.otherwise, ir.Select):  # a long `switch` stays flat
            otherwise = otherwise[1:-1]
        return f"({then} if {condition} else {otherwise})"

    def charge_dearer_arm(self, before: float, cycles: float, float_ops: int) -> None:
        """The compiler chooses between values at hand by a predicated move. Work in an arm needs a jump."""
        dearer = max(self.cycles, cycles)
        self.cycles = dearer + (self.timing.select if dearer == before else self.timing.branch)
        self.float_ops = max(self.float_ops, float_ops)

    # Calls

    def call(self, routine: ir.Routine, arguments: str) -> str:
        self.context.called.add(routine)
        code = f"{self.context.routines[routine]}({arguments})"
        return f"(yield from {code})" if routine in self.context.waiting else code

    def _call(self, node: ir.Call) -> str:
        wrapped = library_wrapper(node)
        return self._intrinsic(wrapped) if wrapped else self.call(node.routine, self.values(node.arguments))

    def _indirectcall(self, node: ir.IndirectCall) -> str:
        self.cycles += self.timing.branch
        code = f"functions[{self.value(node.pointer)}]({self.values(node.arguments)})"
        if not self.context.indirect_calls_wait:
            return code
        name = self.temporary()  # the target may or may not be a generator
        return f"((yield from {name}) if type({name} := {code}) is generator else {name})"

    def count_math(self, node: ir.Intrinsic) -> None:
        if isinstance(node.arguments[0].type, t.Float):
            self.count_float(self.timing.math_function if node.name in _SLOW_MATH else None)
        else:
            self.cycles += self.timing.scalar

    def _intrinsic(self, node: ir.Intrinsic) -> str:
        arguments = self.values(node.arguments)
        if node.name in DESCRIPTOR_RECIPES:
            self.cycles += self.timing.descriptor_change
            return f"{node.name}({arguments})"
        if node.name.startswith("math_"):
            self.count_math(node)
            code = f"{node.name}({arguments})"
            return self._fitted(f"int({code})", node.type) if isinstance(node.type, t.Int) else code
        self.cycles += self.timing.scalar
        return f"pe.{node.name}({arguments})"


def _is_constant(root: ir.Place) -> bool:
    if isinstance(root, ir.Target) and isinstance(root.pointer, ir.Const):
        address = root.pointer.value
        return isinstance(address, ir.Address) and not address.variable.mutable
    return isinstance(root, ir.Var) and not root.variable.mutable


def _sum(address: str, offset: str) -> str:
    if address.isdigit():
        return str(int(address) + int(offset))
    return address if offset == "0" else f"{address} + {offset}"


def _wrapped(code: str, type_: t.Int) -> str:
    mask = (1 << type_.bits) - 1
    return f"((({code}) + {-type_.low} & {mask}) - {-type_.low})" if type_.signed else f"(({code}) & {mask})"
