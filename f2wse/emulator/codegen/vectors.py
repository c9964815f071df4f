"""Python for DSD operations.

An operation is identified by a key: its `Site`, and then its DSDs. The machine checks each key once and
keeps the plan. A key made of constants is wrapped in `Fixed`, which saves hashing it at every use.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from f2wse.csl import places
from f2wse.csl import typed as ir
from f2wse.csl import types as t
from f2wse.csl.operations import OPERATIONS
from f2wse.emulator.codegen.context import Context
from f2wse.emulator.codegen.expressions import Expressions


def _points_to(pointer: ir.Expr, value: ir.Expr) -> bool:
    if not isinstance(value, ir.Place):
        return False
    if isinstance(pointer, ir.Const):
        return bool(pointer.value == places.static_address(value))
    return pointer == ir.AddressOf(pointer.type, value) or value == ir.Target(value.type, pointer)


def _is_constant(options: ir.Options) -> bool:
    return all(isinstance(task, ir.Const | None) for task in (options.task, options.control_task))


class PlainOperation(NamedTuple):
    """An operation on memory whose operands are at hand, so that it can be part of a series."""

    key: str
    variables: tuple[str, ...]  # the run-time DSDs in the key
    scalar: str


class VectorExpressions(Expressions):
    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self.plain: dict[str, PlainOperation] = {}  # by their code

    def series(self, operations: Sequence[PlainOperation]) -> str:
        variables = list(dict.fromkeys(name for operation in operations for name in operation.variables))
        keys = ", ".join(operation.key for operation in operations)
        function = self.context.hoist(f"lambda {', '.join(variables)}: ({keys})")
        scalars = ", ".join(operation.scalar for operation in operations)
        return f"pe.run_series(({', '.join((function, *variables))},), ({scalars}))"

    def key(self, site: str, operands: Sequence[str], fixed: bool) -> str:
        key = f"({site}, {', '.join(operands)})"
        return self.context.hoist(f"Fixed({key})") if fixed else key

    def _settings(self, options: ir.Options) -> str:
        task, control_task = (self.value(x) if x else None for x in (options.task, options.control_task))
        code = (
            f"Settings({options.is_async}, {options.action!r}, {task}, {options.microthread}, "
            f"{options.on_control!r}, {control_task}, {options.save_address})"
        )
        return self.context.hoist(code) if _is_constant(options) else code

    def _operation(self, node: ir.Operation) -> str:
        types = OPERATIONS[node.name].types
        operands, scalar, fixed = [], "None", True
        first = node.operands[0]
        index = self.value(node.options.index) if node.options.index else "0"
        for number, operand in enumerate(node.operands):
            if isinstance(first.type, t.Pointer) and (number == 0 or _points_to(first, operand)):
                # The machine reads a scalar operand from its address too, so `op(&x, x, v)` accumulates.
                operands.append(f"scalar_dsd({self.value(first)})")
            elif operand.type in t.MEMORY_DSDS and node.options.index:
                operands.append(f"index_dsd({self.value(operand)}, {index})")
                fixed = False
            elif operand.type in t.VECTORS:
                operands.append(self._vector(operand))
            else:
                operands.append("None")
                scalar = (
                    f"{types[number]}({self.value(operand)})"
                    if types[number][0] != "f"
                    else self.value(operand)
                )
                if isinstance(operand, ir.Const):  # NumPy takes an array faster than a scalar
                    scalar = self.context.hoist(f"array({scalar})")
                continue
            is_argument = isinstance(operand, ir.Var) and operand.variable in self.arguments
            fixed = fixed and (is_argument or isinstance(operand, ir.Const))
        site = self.context.hoist(f"Site({node.name!r}, {str(node.at)!r}, {types!r})")
        site = f"{site}.with_settings({self._settings(node.options)})"
        if _is_constant(node.options):
            site = self.context.hoist(site)
        else:
            fixed = False
        kinds = {operand.type for operand in node.operands}
        if not kinds.isdisjoint(t.DSRS):
            code = f"pe.run_with_registers({self.key(site, operands, False)}, {scalar}, {index})"
            return f"next({code}, None)" if node.options.is_async else f"(yield from {code})"
        key = self.key(site, operands, fixed)
        if kinds.isdisjoint((t.FABIN, t.FABOUT, t.FIFO)):
            code = f"run({key}, {scalar})"
            if all(name.isidentifier() for name in (site, *operands, scalar)):
                variables = [name for name in operands if not self.context.is_constant(name)]
                self.plain[code] = PlainOperation(key, tuple(variables), scalar)
            return code
        code = f"start({key}, {scalar}, {index})"
        return code if node.options.is_async else f"(yield {code})"

    def _vector(self, operand: ir.Expr) -> str:
        code = self.value(operand)
        if operand.type not in t.DSRS:
            return code
        code = f"Register('{operand.type}', {code})"
        return self.context.hoist(code) if isinstance(operand, ir.Const) else code

    def _loadregister(self, node: ir.LoadRegister) -> str:
        self.cycles += self.timing.register_load
        settings = self._settings(node.options)
        return f"pe.load_register({self._vector(node.register)}, {self.value(node.descriptor)}, {settings})"
