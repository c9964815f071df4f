"""Arithmetic that is put off, and done for many PEs at once, must give the bits that it would alone."""

import numpy as np
import pytest
from emulator.harness import compile_row, fetch, run_row, running, statistics

from f2wse.emulator.machine import bank, datapath

WIDTH = 7

# Each turn is a task of its own, so that all PEs have a backlog when the next turn meets it.
TURNS = (
    "for (@range(i16, 16)) |n| { out[n] = @as(f32, n * n + 3) / (x + 7.0); }",
    "@fmacs(a, b, b, 0.3); @fmuls(b, a, a); @fnegs(square, square);",
    "out[20] = out[3]; @fadds(a, a, b);",  # a scalar reads a result
    "out[i] = 0.5; @fmuls(a, a, x + 1.0);",  # a scalar overwrites an operand
    "@fmuls(vec(at(24), 8), a, if (i == 4) -0.0 else 0.0);",  # equal scalars with other bits
    "if (i != 2) { @fsubs(a, a, b); } @fadds(b, b, 1.0);",  # a PE in the middle does something else
    "@fadds(b, b, a); if (i > 3) { @fmuls(b, b, 0.75); }",  # some do more
    "@fadds(&total, total, b); @xor16(halves, halves, 1);",
    "out[21] = total; @fadds(a, a, 2.0); @map(square_of, a, vec(at(32), 8));",
    "@fadds(a, a, 2.0); @map(meddle, a, vec(at(40), 8));",  # the callback changes the later inputs
    "for (@range(i16, 2)) |n| { var own: [8]f32; @fmovs(vec(&own, 8), a); @fadds(b, b, vec(&own, 8)); }",
    "@fmovs(vec(&pair, 2), vec(at(2), 2)); const copy = pair; out[22] = copy[1];",
    "@fmovs(vec(&pair, 2), 4.0); pair = [2]f32{ 1.0, x }; @fmovs(vec(at(48), 2), vec(&pair, 2));",
    "for (@range(i16, 30)) |n| { @fmacs(a, b, a, 0.9); }",
)
SOURCE = f"""
var turn: u16 = 0; var total: f32 = 0.0; var pair = @zeros([2]f32);
const id = @get_local_task_id(12);
const a = @get_dsd(mem1d_dsd, .{{ .tensor_access = |i|{{8}} -> out[i] }});
const b = @get_dsd(mem1d_dsd, .{{ .tensor_access = |i|{{8}} -> out[i + 8] }});
const square = @get_dsd(mem4d_dsd, .{{ .tensor_access = |i, j|{{2, 3}} -> out[4 * i + j] }});
fn square_of(value: f32) f32 {{ return value * value; }}
fn at(n: i16) [*]f32 {{ return @ptrcast([*]f32, &out[n]); }}
fn bump() void {{ @fadds(a, a, 1.0); }}
fn meddle(value: f32) f32 {{ bump(); return value; }}
task next() void {{
  const x = @as(f32, place.get_x_coord());
  const i = @as(i16, place.get_x_coord());
  const halves = @get_dsd(mem1d_dsd, .{{ .base_address = @ptrcast([*]u16, &out), .stride = 2, .extent = 4 }});
  turn += 1;
  switch (turn - 1) {{
    {"".join(f"{n} => {{ {text} }}," for n, text in enumerate(TURNS))}
    else => {{ sys.unblock_cmd_stream(); return; }},
  }}
  @activate(id);
}}
comptime {{ @bind_local_task(next, id); }}
fn main() void {{ @activate(id); }}
"""


@pytest.mark.parametrize(("longest", "elements", "seed"), [(8192, 12_000, 0), (6, 20, 0), (8192, 12_000, 5)])
def test_a_backlog_changes_nothing(tmp_path, monkeypatch, longest, elements, seed):
    out = compile_row(tmp_path, SOURCE, "wse3", WIDTH)

    def outcome():
        with running(out, seed) as runtime:
            runtime.launch("main")
            values = fetch(runtime, "out", WIDTH, 1, 64, np.uint32)
        return values.tolist(), statistics(tmp_path)

    sizes, together = set(), bank._execute_together
    monkeypatch.setattr(bank, "_execute_together", lambda *all: (sizes.add(len(all[1])), together(*all)))
    monkeypatch.setattr(bank, "_BATCH_ELEMENTS", elements)
    monkeypatch.setattr(datapath, "_MAX_BACKLOG", longest)
    put_off = outcome()
    assert max(sizes) > 2 and len(np.unique(put_off[0])) > 100
    sizes.clear()
    monkeypatch.setattr(bank.Bank, "is_shared", False)
    assert outcome() == put_off and not sizes


def test_a_fold_takes_its_elements_in_order(tmp_path):
    source = """fn main() void {
      const x = @as(f32, place.get_x_coord());
      for (@range(i16, 60)) |n| { out[n] = @as(f32, n * n * (n % 3 - 1) + 1) / (x + 7.0); }
      var sum: f32 = 0.1; var rest: f32 = 0.2;
      @fadds(&sum, sum, vec(&out, 60));
      @fsubs(&rest, rest, @get_dsd(mem4d_dsd, .{ .tensor_access = |i, j|{5, 6} -> out[i + 10 * j] }));
      out[60] = sum; out[61] = rest;
      sys.unblock_cmd_stream();
    }"""
    for out in run_row(tmp_path, source, width=3):
        total, rest = np.float32(0.1), np.float32(0.2)
        for term in out[:60]:
            total += term
        for term in out[:60].reshape(6, 10).T[:5].ravel():
            rest -= term
        assert (out[60], out[61]) == (total, rest)
