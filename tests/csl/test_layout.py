"""Layout loops run for many PEs at once. The result must be that of the plain loop."""

import pytest

from f2wse.csl import sweeps
from f2wse.csl.chips import CHIPS
from f2wse.csl.compiler import compile_file
from f2wse.csl.errors import CslError
from f2wse.csl.scopes import Settings
from f2wse.csl.sources import Sources

ROUTE = ".{ .routes = .{ .rx = if (x < 3) WEST else NORTH, .tx = RAMP } }"


def over_all(body):
    return f"for (@range(i16, W)) |x| {{ for (@range(i16, 3)) |y| {{ {body} }} }}"


def tile(value):
    return f'@set_tile_code(x, y, "pe.csl", .{{ .p = {value} }});'


LOOPS = {
    "parity and edges": over_all(tile("@as(i16, x == W - 1) + 2 * ((x + y) % 2)")),
    "a value for each PE": over_all(tile("-(x * 3 + y) / 2")),
    "a table and a call": over_all(tile("third(x) + ([3]i16{ 5, 6, 7 })[x % 3]")),
    "floats and shifts": over_all(tile("@as(i16, @as(f32, x) / 4.0) + (x >> 3)")),
    "routes": over_all(
        f"{tile(0)} if (x % 5 == 0) {{ continue; }} @set_color_config(x, y, @get_color(x & 1), {ROUTE});"
    ),
    "a counter that lives on": "var count: i16 = 0; " + over_all(f"count += x; {tile('count / 50')}"),
    "an early end": over_all(tile(0)) + f"for (@range(i16, W)) |x| {{ if (x == 9) {{ break; }}"
    f"@set_color_config(x, 0, @get_color(0), {ROUTE}); }}",
    "while": f"var x: i16 = 0; while (x < W) : (x += 1) {{"
    f"for (@range(i16, 3)) |y| {{ {tile('x / 7')} }} }} @comptime_assert(x == W);",
    "a bound that moves": f"var x: i16 = 0; var end: i16 = 9; while (x < end) : (x += 1) {{ end = W;"
    f"for (@range(i16, 3)) |y| {{ {tile('x / 7')} }} }}",
}


def layout_of(folder, loops, width=20):
    """The parameters of each PE, and its routes."""
    (folder / "pe.csl").write_text("param p: i16;")
    (folder / "layout.csl").write_text(
        f"const W: i16 = {width}; fn third(x: i16) i16 {{ return x / 3; }}\n"
        f"layout {{ @set_rectangle(W, 3); {loops} }}"
    )
    layout = compile_file(folder / "layout.csl", {}, Settings(CHIPS["wse3"], Sources())).layout
    grids = {"tiles": layout.tiles, **layout.colors}
    return {name: [[None, *grid.numbers][number] for number in grid.cells] for name, grid in grids.items()}


@pytest.mark.parametrize("name", LOOPS)
def test_a_sweep_gives_what_the_plain_loop_gives(tmp_path, monkeypatch, name):
    swept = layout_of(tmp_path, LOOPS[name])
    monkeypatch.setattr(sweeps, "MIN_ITERATIONS", 10**9)
    assert swept == layout_of(tmp_path, LOOPS[name])


def test_the_body_runs_once_for_each_kind_of_pe(tmp_path, monkeypatch):
    runs = []
    monkeypatch.setattr(sweeps, "Sweep", lambda size, make=sweeps.Sweep: runs.append(size) or make(size))
    tiles = layout_of(tmp_path, over_all(tile("@as(i16, x > 0) + 2 * @as(i16, x % 2 == 0)")), 750)["tiles"]
    assert len(set(tiles)) == 3 and runs[0] == 750 and len(runs) < 10


def test_the_first_mistake_in_a_loop_is_the_one_reported(tmp_path):
    with pytest.raises(CslError, match="integer overflow: 33000"):
        layout_of(tmp_path, over_all(tile("(x * 3000) % 2")))
