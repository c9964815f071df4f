"""Reads and checks the configuration of a colour: routes, switches and filters."""

from __future__ import annotations

import functools

from f2wse.csl import types as t
from f2wse.csl.builtins.registry import Arguments, Fields, builtin
from f2wse.csl.chips import Chip
from f2wse.csl.errors import CslError, not_emulated
from f2wse.csl.routes import ColorConfig, Filter, Route, route_of_bits
from f2wse.csl.typed import NOTHING, Const, Expr, items_of

_POSITIONS = ("pos1", "pos2", "pos3")
_POP_MODES = ("no_pop", "always_pop", "pop_on_advance", "pop_on_advance_nop")


@builtin("set_local_color_config", 2)
def _set_local_color_config(args: Arguments) -> Expr:
    color = args.constant(0, t.COLOR).value
    args.comptime_resources().configure(color, color_config(args.constant(1), color, args.chip), args.at)
    return NOTHING


@functools.lru_cache(maxsize=4096)
def color_config(value: Const, color: int, chip: Chip) -> ColorConfig:
    fields = Fields(value, "color config", ("routes", "switches", "filter", "teardown"))
    routes = fields.value("routes")
    config = ColorConfig(
        _route(routes, ("color_swap_x", "color_swap_y")), teardown=fields.known("teardown", t.BOOL, False)
    )
    inputs = config.routes.rx.bit_count()
    if chip.is_wse3 and inputs > 1:
        raise CslError(f"expected at most 1 input direction(s) on 'wse3', got: {inputs}")
    if isinstance(routes.type, t.Struct):
        swaps = Fields(routes, "routes")
        config = config._replace(
            swap_x=swaps.known("color_swap_x", t.BOOL, False),
            swap_y=swaps.known("color_swap_y", t.BOOL, False),
        )
        if chip.is_wse3 and (config.swap_x or config.swap_y):
            raise CslError("color swapping is not supported on 'wse3'")
    if "filter" in fields:
        config = config._replace(filter=_filter(fields.value("filter")))
    if "switches" in fields:
        config = _with_switches(config, fields.value("switches"), chip)
        if config.switches and color not in chip.switch_colors:
            raise CslError(f"color {color} has no switches on '{chip.name}'")
    return config


def _directions(value: Expr) -> int:
    mask = 0
    for item in (value,) if value.type is t.DIRECTION else items_of(value) or ():
        if not isinstance(item, Const) or item.type is not t.DIRECTION:
            raise CslError(f"expected type 'direction', got: '{item.type}'")
        mask |= 1 << item.value
    if not mask and not t.is_aggregate(value.type):
        raise CslError(f"expected a direction or a tuple of directions, got: '{value.type}'")
    return mask


def _route(value: Expr, other_fields: tuple[str, ...]) -> Route:
    if isinstance(value, Const) and t.is_integer(value.type):
        return route_of_bits(value.value)
    fields = Fields(value, "routes", ("rx", "tx", *other_fields))
    rx, tx = (_directions(fields.value(side)) if side in fields else 0 for side in ("rx", "tx"))
    return Route(rx, tx)


def _one_of(value: Expr, what: str, names: tuple[str, ...]) -> str:
    fields = Fields(value, what, names)
    chosen = [name for name in names if fields.known(name, t.BOOL)]
    if len(chosen) != 1:
        raise CslError(f"the {what} must be exactly one of {', '.join(names)}")
    return chosen[0]


def _with_switches(config: ColorConfig, value: Expr, chip: Chip) -> ColorConfig:
    fields = Fields(value, "switch config", (*_POSITIONS, "ring_mode", "current_switch_pos", "pop_mode"))
    positions: list[Route | None] = []
    for name in _POSITIONS:
        change = _route(fields.value(name), ("invalid",)) if name in fields else Route(0, 0)
        if change.rx and change.tx and not chip.is_wse3:
            raise CslError("cannot have both an input and an output in the same switch position")
        if change.rx.bit_count() > 1:
            raise CslError("a switch position can have only one input direction")
        positions.append(change if change.rx or change.tx else None)
    start = fields.known("current_switch_pos", t.U16, 0)
    if start > len(_POSITIONS):
        raise CslError(f"expected a switch position in the range [0,4), got: {start}")
    pop_mode = _one_of(fields.value("pop_mode"), "pop mode", _POP_MODES) if "pop_mode" in fields else "no_pop"
    return config._replace(
        switches=tuple(positions) if any(positions) else (),
        ring_mode=fields.known("ring_mode", t.BOOL, False),
        start_position=start,
        pop_mode=pop_mode,
    )


def _filter(value: Expr) -> Filter:
    fields = Fields(value, "filter config", (*Filter._fields, "fast_mode"))
    if "fast_mode" in fields:
        raise not_emulated("the filter setting 'fast_mode'")
    settings = {
        name: fields.known(name, t.BOOL if isinstance(default, bool) else t.U16, default)
        for name, default in Filter._field_defaults.items()
    }
    return Filter(
        _one_of(fields.value("kind"), "filter kind", ("counter", "sparse_counter", "range")), **settings
    )
