"""Builtins of the layout block, and exported symbols."""

from __future__ import annotations

import functools
from collections.abc import Callable

from f2wse.csl import expressions, sweeps
from f2wse.csl import types as t
from f2wse.csl.builtins.colors import color_config
from f2wse.csl.builtins.registry import Arguments, Fields, builtin
from f2wse.csl.errors import CslError
from f2wse.csl.layout import ExportedName, Layout, TileCode
from f2wse.csl.resources import Export
from f2wse.csl.typed import NOTHING, Const, Expr, Var

_MAX_PARAMETERS = 15


def _layout(args: Arguments) -> Layout:
    if not args.scope.unit.in_layout_block:
        raise CslError(f"@{args.name} is allowed only in a layout block")
    return args.scope.unit.layout


def _for_pes(args: Arguments, action: Callable[[list[int]], None]) -> None:
    """Does something to the PE that the first two arguments name. Inside a sweep they name many."""
    layout, sweep = _layout(args), args.scope.unit.sweep
    x, y = (args.constant(number, t.COMPTIME_INT).value for number in (0, 1))
    if sweep:
        sweep.effects.append(functools.partial(action, layout.cells(sweep.spread(x), sweep.spread(y))))
    else:
        action(layout.cells([x], [y]))


@builtin("set_rectangle", 2)
def _set_rectangle(args: Arguments) -> Expr:
    sweeps.require_sequence(args.scope.unit)
    _layout(args).set_rectangle(args.integer(0), args.integer(1), args.at)
    return NOTHING


@builtin("get_rectangle", 0)
def _get_rectangle(args: Arguments) -> Expr:
    layout = args.scope.unit.layout
    if not layout.at:
        raise CslError("@get_rectangle is not allowed before @set_rectangle")
    return Const(t.Struct(("width", "height"), (t.U16, t.U16)), (layout.width, layout.height))


@builtin("set_tile_code", 2, 3, 4)
def _set_tile_code(args: Arguments) -> Expr:
    layout, module = _layout(args), args.scope.module
    if len(args) == 2:
        code = TileCode(module.path, tuple(module.arguments.items()))
    else:
        arguments = Fields(args.constant(3), "tile parameters").constants() if len(args) == 4 else {}
        code = TileCode(args.settings.sources.find(args.string(2), module.path), tuple(arguments.items()))
    hash(code)  # splits a sweep whose PEs get different parameters
    _for_pes(args, lambda cells: layout.set_tile(cells, code, args.at))
    return NOTHING


@builtin("set_color_config", 4)
def _set_color_config(args: Arguments) -> Expr:
    color = args.constant(2, t.COLOR).value
    layout, config = _layout(args), color_config(args.constant(3), color, args.chip)
    _for_pes(args, lambda cells: layout.set_color(cells, color, config, args.at))
    return NOTHING


def _check_exportable(type_: t.Type) -> None:
    whole_words = not isinstance(type_, t.Int) or type_.bits in (16, 32)
    if t.is_aggregate(type_) or type_.comptime_only or not whole_words:
        raise CslError(f"type '{type_}' cannot be exported")


@builtin("export_name", 2, 3)
def _export_name(args: Arguments) -> Expr:
    sweeps.require_sequence(args.scope.unit)
    layout, name, type_ = _layout(args), args.string(0), args.type(1)
    if name in layout.names:
        raise CslError(f"name '{name}' was already exported")
    if isinstance(type_, t.Signature) == (len(args) == 3):
        raise CslError("@export_name takes a mutability flag for variables, and none for functions")
    if isinstance(type_, t.Signature) and len(type_.parameters) > _MAX_PARAMETERS:
        raise CslError(f"an exported function can have at most {_MAX_PARAMETERS} parameters")
    for part in type_.parameters if isinstance(type_, t.Signature) else (type_,):
        _check_exportable(part)
    layout.names[name] = ExportedName(type_, len(args) == 3 and args.constant(2, t.BOOL).value, args.at)
    return NOTHING


@builtin("export_symbol", 1, 2)
def _export_symbol(args: Arguments) -> Expr:
    resources = args.comptime_resources()
    symbol = expressions.reference(args.nodes[0], args.scope)
    if not isinstance(symbol, Var) or not (symbol.variable.is_global or isinstance(symbol.type, t.Signature)):
        raise CslError("@export_symbol needs a global variable or a function")
    name = args.string(1) if len(args) == 2 else symbol.variable.name
    if name in resources.exports:
        raise CslError(f"a symbol was already exported with name '{name}'")
    resources.exports[name] = Export(symbol.variable, args.at)
    return NOTHING


@builtin("reserve_memcpy", 2, private=True)
def _reserve_memcpy(args: Arguments) -> Expr:
    """`@reserve_memcpy(input colours, output colours)`, where a negative colour is unused."""
    resources = args.comptime_resources()
    resources.uses_memcpy = True
    resources.host_inputs.update(color for color in args.constant(0).value if color >= 0)
    resources.host_outputs.update(color for color in args.constant(1).value if color >= 0)
    return NOTHING
