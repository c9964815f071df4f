"""The emulator's short cuts must give the results and cycles of the general way."""

import random

import numpy as np
import pytest
from emulator.harness import ARCHS, compile_row, fetch, marked_line, run_row, running, statistics
from emulator.measurements import NEIGHBOURS

from f2wse.emulator.codegen import statements
from f2wse.emulator.machine import transfers
from f2wse.emulator.machine.events import Events
from f2wse.emulator.machine.faults import Fault

WIDTH = 4


def rounds(seed):
    """Messages around the depths of the queues, between PEs that are held up for different times."""
    draw = random.Random(seed)
    lines = []
    for number in range(24):
        words = draw.choice([1, 3, 4, 6, 7, 9, 12, 14, 15, 20, 30])
        first = draw.choice([0, 0, draw.randrange(words)])
        store = draw.choice(["@fmovs(vec(&got, {0}), {1})", "@fsubs(vec(&got, {0}), {1}, vec(&got, {0}))"])
        takes = "".join(store.format(n, f"rx(4, {n})") + "; " for n in (first, words - first) if n)
        wait = f"@fmuls(vec(&idle, lag({number})), vec(&idle, lag({number})), 0.5);"
        lines.append(f"""{number} => {{
          if (has_east) {{ @fmovs(tx(2, mine, {words}), vec(&out, {words}), then); }} {wait}
          if (has_west) {{ {takes} }}
          if (!has_east) {{ @activate(then.activate); }} }},""")
    return f"""{NEIGHBOURS}
    var got = @zeros([32]f32); var idle = @zeros([200]f32); var turn: u16 = 0;
    const then = .{{ .async = true, .activate = @get_local_task_id(12) }};
    fn lag(n: u16) u16 {{ return 1 + (n * n * {7 + 2 * seed} + @as(u16, px) * n * 31) % 97 * (n % 3); }}
    task next() void {{
      @fadds(vec(&out, 32), vec(&out, 32), vec(&got, 32));
      turn += 1;
      switch (turn - 1) {{ {"".join(lines)} else => {{ sys.unblock_cmd_stream(); }}, }}
    }}
    comptime {{ @bind_local_task(next, then.activate); }}
    fn main() void {{
      for (@range(i16, 32)) |i| {{ out[i] = @as(f32, i + 3 * px); }}
      @activate(then.activate);
    }}"""


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("seed", range(3))
def test_short_cuts_change_nothing(tmp_path, monkeypatch, arch, seed):
    out = compile_row(tmp_path, rounds(seed), arch, WIDTH)
    monkeypatch.setenv("F2WSE_EMULATOR_TIMELINE", "1,0")

    def outcome():
        with running(out) as runtime:
            runtime.launch("main")
            values = fetch(runtime, "out", WIDTH, 1, 32)
        return values, statistics(tmp_path)

    values, figures = outcome()
    monkeypatch.setattr(transfers, "_takes_short_cut", lambda plan: False)
    general_values, general_figures = outcome()
    assert len(np.unique(values)) > 32 and figures["timeline"]
    np.testing.assert_array_equal(values, general_values)
    assert figures == general_figures


def test_events_run_by_time_and_then_in_order_of_arrival():
    """Also when an event is set in the past."""
    events, seen = Events(None, None), []

    def second():
        seen.append("b")
        events.at(5.0, lambda: seen.append("f"))
        events.at(3.0, lambda: seen.append("c"))

    events.at(7.0, lambda: seen.append("g"))
    for action in (lambda: seen.append("a"), second, lambda: seen.append("d"), lambda: seen.append("e")):
        events.at(5.0, action)
    events.run(1)
    assert (seen, events.now) == (list("ab"), 5.0)
    events.run(10)
    assert seen == list("abcdefg") and events.idle


def test_inlined_routines_give_the_results_and_cycles_of_calls(tmp_path, monkeypatch):
    source = f"""{NEIGHBOURS}
    var count: i16 = 0;
    fn bump(step: i16) void {{ count += step; }}
    fn twice(step: i16) void {{ bump(step); if (count > 4) {{ bump(2); }} }}
    fn raise(target: mem1d_dsd, by: f32) void {{ @fadds(target, target, by); }}
    const low = @get_dsd(mem1d_dsd, .{{ .tensor_access = |i|{{2}} -> out[i] }});
    const high = @get_dsd(mem1d_dsd, .{{ .tensor_access = |i|{{2}} -> out[i + 1] }});
    fn main() void {{
      twice(3); twice(4); raise(low, 1.0); raise(high, 10.0);
      out[3] = @as(f32, count);
      sys.unblock_cmd_stream();
    }}"""

    def outcome():
        out = compile_row(tmp_path, source, "wse3", 2)
        with running(out) as runtime:
            runtime.launch("main")
            values = fetch(runtime, "out", 2, 1, 4).ravel().tolist()
        return values, statistics(tmp_path), "def raise" in (out / "program_1.py").read_text()

    values, figures, has_routine = outcome()
    assert values == [1, 11, 10, 9] * 2 and not has_routine
    monkeypatch.setattr(statements, "_MAX_INLINED", 0)
    assert outcome() == (values, figures, True)


SERIES = f"""{NEIGHBOURS}
var other = @zeros([40]f32);
fn mix(a: mem1d_dsd, b: mem1d_dsd, by: f32) void {{
  @fadds(a, a, 1.5);
  @fmacs(b, b, a, by); // here
  @fsubs(a, a, b);
}}
"""


@pytest.mark.parametrize("width", [1, 4])
def test_a_series_gives_the_results_and_cycles_of_its_operations(tmp_path, monkeypatch, width):
    source = f"""{SERIES} fn main() void {{
      for (@range(u16, 9)) |n| {{ mix(vec(&out, 4 + n % 2), vec(&other, 4 + n % 2), @as(f32, n)); }}
      sys.unblock_cmd_stream(); }}"""

    def outcome():
        values = run_row(tmp_path, source, width=width).tolist()
        return values, statistics(tmp_path), "run_series" in (tmp_path / "out" / "program_1.py").read_text()

    values, figures, has_series = outcome()
    assert has_series and values[0][3] not in (0, values[0][4])
    monkeypatch.setattr(statements, "_MIN_SERIES", 99)
    assert outcome() == (values, figures, False)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("mix(vec(&out, 41), vec(&other, 41), 2.0);", "a DSD reaches outside 'other'"),
        (
            "if (has_west) { @fmovs(vec(&other, 4), rx(4, 4), .{ .async = true }); }"
            "mix(vec(&out, 4), vec(&other, 4), 2.0);",
            "'other' is used while the @fmovs",
        ),
    ],
)
def test_a_fault_in_a_series_that_has_run_before_names_its_own_line(tmp_path, mistake, message):
    source = f"{SERIES} fn main() void {{ mix(vec(&out, 4), vec(&other, 4), 2.0); {mistake} }}"
    with pytest.raises(Fault, match=f"pe.csl:{marked_line(source)}: error: .*{message}"):
        run_row(tmp_path, source, width=2)
