"""The `@builtins`. Each module registers its own with `@builtin`."""

from __future__ import annotations

from f2wse.csl import syntax as s
from f2wse.csl.builtins import colors, descriptors, layout, maths, operations, tasks, values
from f2wse.csl.builtins.descriptors import tensor_access
from f2wse.csl.builtins.registry import BUILTINS, Arguments
from f2wse.csl.errors import CslError, not_emulated
from f2wse.csl.scopes import Scope
from f2wse.csl.typed import Expr

__all__ = [
    "call",
    "colors",
    "descriptors",
    "layout",
    "maths",
    "operations",
    "tasks",
    "tensor_access",
    "values",
]

# Builtins of the SDK that we know by name only.
_UNEMULATED = frozenset(
    {
        *("addc16", "fnorms", "fnormh", "fscales", "fscaleh", "dfilt", "random16", "set_active_prng"),
        *("get_xdsr", "get_sr", "load_to_dsr_xdsr", "load_to_dsr_xdsr_sr", "set_dsr_base_addr"),
        *("get_config", "set_config", "get_config_unchecked", "set_config_unchecked", "get_filter_id"),
        *("bind_rotating_tasks", "set_control_task_table", "rpc", "get_symbol_id", "get_symbol_value"),
        *("get_tensor_ptr", "has_exported_tensors", "get_exported_symbols", "import_comptime_value"),
        *("get_array", "get_string_from_byte", "field", "export"),
    }
)


def call(node: s.Builtin, scope: Scope) -> Expr:
    entry = BUILTINS.get(node.name)
    if node.name in _UNEMULATED:
        raise not_emulated(f"the builtin @{node.name}")
    if entry is None or (entry.private and not node.at.file.startswith("<")):
        raise CslError(f"unknown builtin @{node.name}")
    if entry.counts and len(node.arguments) not in entry.counts:
        wanted = " or ".join(map(str, entry.counts))
        raise CslError(f"builtin requires {wanted} argument(s), {len(node.arguments)} provided: @{node.name}")
    return entry.check(Arguments(node, scope))
