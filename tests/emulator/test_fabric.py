"""Programs that communicate, on both chips and under several schedules."""

import numpy as np
import pytest
from emulator.harness import ARCHS, run_row, statistics

every_schedule = pytest.mark.parametrize(
    ("arch", "seed"), [(arch, seed) for arch in ARCHS for seed in (0, 1, 2)]
)

FINISH = """
const finish_id = @get_local_task_id(12);
task finish() void { sys.unblock_cmd_stream(); }
comptime { @bind_local_task(finish, finish_id); }
const then_finish = .{ .async = true, .activate = finish_id };
var data = @zeros([64]f32);
fn fill() void { for (@range(i16, 64)) |i| { data[i] = @as(f32, i + 100 * px); } }
"""
# Each PE sends east on the colour of its parity, through output queue 2, and receives on input queue 4.
EASTWARD = (
    FINISH
    + """
const mine = @as(u16, px % 2);
comptime {
  if (px > 0) { route(1 - mine, WEST, RAMP); bind_rx(4, 1 - mine); }
  if (px < width - 1) { route(mine, RAMP, EAST); bind_tx(2, mine); }
}
"""
)


def data(x):
    return np.arange(64) + 100 * x


CHAIN = """
fn main() void {
  fill();
  if (px == 0) { @fmovs(tx(2, mine, 64), vec(&data, 64), then_finish); }
  else if (px < width - 1) { @fadds(tx(2, mine, 64), rx(4, 64), vec(&data, 64), then_finish); }
  else { @fadds(vec(&out, 64), vec(&data, 64), rx(4, 64), then_finish); }
}
"""


@every_schedule
def test_receive_add_send_chain(tmp_path, arch, seed):
    out = run_row(tmp_path, EASTWARD + CHAIN, arch, 5, seed)
    np.testing.assert_array_equal(out[-1], sum(map(data, range(5))))


def test_a_chain_pipelines(tmp_path):
    def cycles(width):
        run_row(tmp_path, EASTWARD + CHAIN, width=width)
        return statistics(tmp_path)["cycles"]

    assert cycles(9) - cycles(3) < 6 * 20  # storing and forwarding would add 64 for each PE


@every_schedule
def test_synchronous_operations_wait_inside_calls(tmp_path, arch, seed):
    source = """
    fn take(at: i16, n: u16) void { @fmovs(vec(@ptrcast([*]f32, &out[at]), n), rx(4, n)); }
    fn nothing(at: i16, n: u16) void {}
    var step: *const fn(i16, u16) void = nothing;
    fn double(x: f32) f32 { return 2.0 * x; }
    fn main() void {
      fill();
      if (px == 0) { @fmovs(tx(2, 0, 60), vec(&data, 60)); @map(double, vec(&data, 4), tx(2, 0, 4)); }
      else { step(0, 1); step = take; step(0, 7); take(7, 53);
             @map(double, rx(4, 4), vec(@ptrcast([*]f32, &out[60]), 4)); }
      sys.unblock_cmd_stream();
    }"""
    out = run_row(tmp_path, EASTWARD + source, arch, 2, seed)
    np.testing.assert_array_equal(out[1], [*range(60), 0, 4, 8, 12])


@every_schedule
def test_exchange_with_a_join_and_a_wrap_around_route(tmp_path, arch, seed):
    source = """
    const last = px == width - 1;
    const sending = if (last) 8 else mine;
    comptime {
      if (px == 0) { route(8, EAST, RAMP); bind_rx(4, 8); }
      else if (last) { route(8, RAMP, WEST); bind_tx(2, 8); }
      else { route(8, EAST, WEST); }
      @block(finish_id);
    }
    const tile = @get_dsd(mem4d_dsd, .{ .tensor_access = |i, j|{8, 8} -> out[i + 8 * j] });
    fn main() void {
      fill();
      @fmovs(tx(2, sending, 64), vec(&data, 64), .{ .async = true, .unblock = finish_id });
      @fmovs(tile, rx(4, 64), then_finish);
    }"""
    out = run_row(tmp_path, EASTWARD + source, arch, 4, seed)
    for x in range(4):
        np.testing.assert_array_equal(out[x].reshape(8, 8).T.ravel(), data((x - 1) % 4))


def test_ut_id_lets_equal_queue_numbers_work_together(tmp_path):
    source = """
    comptime { route(3, RAMP, RAMP); bind_rx(4, 3); bind_tx(4, 3); @block(finish_id); }
    fn main() void {
      fill();
      @fmovs(tx(4, 3, 64), vec(&data, 64), .{ .async = true, .unblock = finish_id, .ut_id = @get_ut_id(2) });
      @fnegs(vec(&out, 64), rx(4, 64), then_finish);
    }"""
    np.testing.assert_array_equal(run_row(tmp_path, FINISH + source)[0], -data(0))
