"""What hand-written programs use: multicast, switches, filters, data tasks, FIFOs."""

import numpy as np
import pytest
from emulator.harness import ARCHS, run_row

every_schedule = pytest.mark.parametrize(("arch", "seed"), [(a, s) for a in ARCHS for s in (0, 1)])

COMMON = """
var data = [8]f32{ 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0 };
const c = @get_color(0);
const control = @import_module("<control>");
fn send_control(word: u32) void {
  const q = @get_output_queue(2);
  @mov32(@get_dsd(fabout_dsd, if (@is_arch("wse3")) .{ .extent = 1, .control = true, .output_queue = q }
    else .{ .extent = 1, .control = true, .output_queue = q, .fabric_color = c }), word);
}
comptime { if (px == 0) { route(0, RAMP, EAST); bind_tx(2, 0); } else { bind_rx(4, 0); } }
"""


@every_schedule
def test_a_counter_filter_picks_from_a_multicast(tmp_path, arch, seed):
    source = """
    comptime {
      if (px > 0) {
        @set_local_color_config(c, .{
          .routes = .{ .rx = WEST, .tx = if (px < width - 1) .{ RAMP, EAST } else RAMP },
          .filter = .{ .kind = .{ .counter = true }, .count_data = true,
                       .init_counter = 2 * (px - 1), .limit1 = 3, .max_counter = 1 },
        });
      }
    }
    fn main() void {
      if (px == 0) { @fmovs(tx(2, 0, 8), vec(&data, 8)); } else { @fmovs(vec(&out, 4), rx(4, 4)); }
      sys.unblock_cmd_stream();
    }"""
    out = run_row(tmp_path, COMMON + source, arch, 3, seed)
    np.testing.assert_array_equal(out[1:, :4], [[1, 2, 5, 6], [3, 4, 7, 8]])


@every_schedule
def test_a_control_wavelet_turns_a_receiver_into_a_relay(tmp_path, arch, seed):
    source = """
    comptime {
      if (px == 1) {
        @set_local_color_config(c,
          .{ .routes = .{ .rx = WEST, .tx = RAMP }, .switches = .{ .pos1 = .{ .tx = EAST } } });
      } else if (px == 2) { route(0, WEST, RAMP); }
    }
    fn main() void {
      if (px == 0) {
        @fmovs(tx(2, 0, 4), vec(&data, 4));
        send_control(control.encode_single_payload(control.opcode.SWITCH_ADV, true, {}, 0));
        @fmovs(tx(2, 0, 4), @increment_dsd_offset(vec(&data, 4), 4, f32));
      } else { @fmovs(vec(&out, 4), rx(4, 4)); }
      sys.unblock_cmd_stream();
    }"""
    out = run_row(tmp_path, COMMON + source, arch, 3, seed)
    np.testing.assert_array_equal(out[1:, :4], [[1, 2, 3, 4], [5, 6, 7, 8]])


@every_schedule
def test_data_tasks_run_in_order_until_a_control_task(tmp_path, arch, seed):
    source = """
    var count: i16 = 0;
    task on_word(x: f32) void { out[count] = x; count += 1; }
    task on_end() void { out[count] = -1.0; sys.unblock_cmd_stream(); }
    const end_id = @get_control_task_id(41);
    comptime {
      if (px == 1) {
        route(0, WEST, RAMP);
        @bind_data_task(on_word, @get_data_task_id(if (@is_arch("wse3")) @get_input_queue(4) else c));
        @bind_control_task(on_end, end_id);
      }
    }
    fn main() void {
      if (px == 0) {
        @fmovs(tx(2, 0, 8), vec(&data, 8));
        send_control(control.encode_control_task_payload(end_id));
        sys.unblock_cmd_stream();
      }
    }"""
    np.testing.assert_array_equal(
        run_row(tmp_path, COMMON + source, arch, 2, seed)[1, :9], [*range(1, 9), -1]
    )


@every_schedule
def test_a_fifo_shorter_than_the_message_passes_it_on(tmp_path, arch, seed):
    source = """
    var space = @zeros([3]f32);
    const fifo = @allocate_fifo(space);
    task done() void { sys.unblock_cmd_stream(); }
    comptime {
      @bind_local_task(done, @get_local_task_id(12));
      if (px == 1) { route(0, WEST, RAMP); route(1, RAMP, WEST); bind_tx(3, 1); }
      else { route(1, EAST, RAMP); bind_rx(5, 1); }
    }
    fn main() void {
      if (px == 0) {
        @fmovs(tx(2, 0, 8), vec(&data, 8), .{ .async = true });
        @fmovs(vec(&out, 8), rx(5, 8), .{ .async = true, .activate = done });
      } else {
        @fmovs(fifo, rx(4, 8), .{ .async = true });
        @fnegs(tx(3, 1, 8), fifo, .{ .async = true, .activate = done });
      }
    }"""
    out = run_row(tmp_path, COMMON + source, arch, 2, seed, strict=False)
    np.testing.assert_array_equal(out[0, :8], -np.arange(1, 9))


@every_schedule
def test_a_long_send_feeds_short_receives_beyond_a_relay(tmp_path, arch, seed):
    """A send waits whole while a part of it would change nothing. Here each word ends an operation."""
    source = """
    var long = @constants([60]f32, 1.0);
    comptime {
      if (px == 1) { route(0, WEST, RAMP); route(1, RAMP, EAST); bind_tx(2, 1); }
      if (px == 2) { route(1, WEST, RAMP); bind_rx(5, 1); }
    }
    fn main() void {
      if (px == 0) { @fmovs(tx(2, 0, 60), vec(&long, 60)); }
      else if (px == 1) { @fadds(tx(2, 1, 60), rx(4, 60), vec(&long, 60)); }
      else { for (@range(i16, 60)) |i| { @fadds(vec(&out, 1), vec(&out, 1), rx(5, 1)); } }
      sys.unblock_cmd_stream();
    }"""
    assert run_row(tmp_path, COMMON + source, arch, 3, seed)[2, 0] == 120


@every_schedule
def test_collectives(tmp_path, arch, seed):
    source = """
    const ids = .{
      .x_colors = .{ @get_color(0), @get_color(1) },
      .x_entrypoints = .{ @get_local_task_id(10), @get_local_task_id(11) },
      .y_colors = .{ @get_color(4), @get_color(5) },
      .y_entrypoints = .{ @get_local_task_id(12), @get_local_task_id(13) },
    };
    const params = @import_module("<collectives_2d/params>").get_params(px, 0, ids);
    const row = @import_module("<collectives_2d/pe>", .{ .dim_params = params.x });
    const next = @get_local_task_id(14);
    var own = [2]f32{ @as(f32, px), 1.0 }; var stage: i16 = 0;
    task advance() void {
      stage += 1;
      if (stage == 1) { row.reduce_fadds(1, &own, &out, 2, next); }
      else if (stage == 2) { row.broadcast(1, @ptrcast([*]u32, &out), 2, next); }
      else if (stage == 3) { row.gather(2, @ptrcast([*]u32, &own), @ptrcast([*]u32, &out[2]), 1, next); }
      else { sys.unblock_cmd_stream(); }
    }
    comptime { @bind_local_task(advance, next); }
    fn main() void { row.init(); @activate(next); }"""
    out = run_row(tmp_path, source, arch, 4, seed)
    np.testing.assert_array_equal(out[:, :2], [[6, 4]] * 4)
    np.testing.assert_array_equal(out[2, 2:6], range(4))
