"""Scalar CSL, run on one PE. Each case writes its answers to the front of `out`."""

import math

import numpy as np
import pytest
from emulator.harness import compile_files, fetch, run_body, running

CASES = {
    "f32 rounds at every step": (
        "var big: f32 = 16777216.0;",
        "out[0] = (big + 1.0) - big; out[1] = big / 3.0;",
        [0, np.float32(16777216) / np.float32(3)],
    ),
    "IEEE specials": (
        "var zero: f32 = 0.0; var huge: f32 = 3.0e38;",
        "out[0] = 1.0 / zero; out[1] = zero / zero; out[2] = -huge * huge; out[3] = math.sqrt(zero - 1.0);",
        [math.inf, math.nan, -math.inf, math.nan],
    ),
    "f16 arithmetic": ("var h: f16 = 2048.0;", "out[0] = @as(f32, h + 1.0);", [2048]),
    "integer division truncates": (
        "var a: i16 = -7;",
        "out[0] = @as(f32, a / 2); out[1] = @as(f32, a % 2); "
        "out[2] = @as(f32, -7 / 2); out[3] = @as(f32, a >> 1);",
        [-3, -1, -3, -4],
    ),
    "unsigned wraps": (
        "var a: u16 = 65535;",
        "out[0] = @as(f32, a + 2); out[1] = @as(f32, a << 4); "
        "out[2] = @as(f32, ~a); out[3] = @as(f32, @as(i16, a));",
        [1, 65520, 0, -1],
    ),
    "casts": (
        "var x: f32 = -2.75; var n: i32 = 0x3fc00000;",
        """out[0] = @as(f32, @as(i16, x)); out[1] = @bitcast(f32, n); out[2] = @as(f32, @as(bool, n));
        out[3] = @as(f32, @bitcast(u32, x) >> 31); out[4] = @as(f32, @as(u16, x < 0.0));""",
        [-2, 1.5, 1, 1, 1],
    ),
    "bitwise binds tighter than comparison": ("var n: u32 = 6;", "if (n & 1 == 0) { out[0] = 1.0; }", [1]),
    "short circuit": (
        "fn bump() bool { out[0] += 1.0; return true; } var no = false;",
        "if (no and bump()) { out[1] = 1.0; } if (!no or bump()) { out[2] = 1.0; } "
        "if (no or bump()) { out[3] = 1.0; }",
        [1, 0, 1, 1],
    ),
    "while runs its step after continue": (
        "",
        "var i: i16 = 0; while (i < 6) : (i += 1) { if (i % 2 == 0) { continue; } out[0] += @as(f32, i); }",
        [9],
    ),
    "labelled jumps": (
        "",
        """outer: for (@range(i16, 5)) |i| { for (@range(i16, 5)) |j| {
          if (j > i) { continue :outer; } if (i == 3) { break :outer; } out[0] += 1.0; } }
        block: { if (out[0] > 0.0) { break :block; } out[1] = 1.0; }""",
        [6, 0],
    ),
    "ranges and arrays in for": (
        "const weights = [3]f32{ 1.0, 10.0, 100.0 }; var n: i16 = 5;",
        """for (@range(i16, n, -1, -2)) |i, k| { out[k] = @as(f32, i); }
        for (weights) |w, k| { out[3] += w * @as(f32, k); }""",
        [5, 3, 1, 210],
    ),
    "switch": (
        """const Kind = enum(u16) { a, b = 5, c };
        fn pick(k: Kind) f32 { return switch (k) { Kind.a => 1.0, Kind.b, Kind.c => 2.0 }; }""",
        """for (@range(i16, 4)) |i| {
          switch (i) { 0, 3 => { out[i] = 7.0; }, 1 => out[i] = 8.0, else => {} } }
        out[4] = pick(Kind.c) + pick(Kind.a); out[5] = @as(f32, @get_int(Kind.c));""",
        [7, 8, 0, 7, 3, 6],
    ),
    "function pointers": (
        """const Job = struct { done: *const fn() void, weight: f32 };
        fn one() void { out[0] += 1.0; } fn two() void { out[1] += 2.0; }
        var jobs = [2]Job{ Job{ .done = &one, .weight = 1.0 }, .{ .done = two, .weight = 3.0 } };
        var next: *const fn() void = one; var later: Job;""",
        """next(); next = &two; next(); jobs[0].done = next; later = jobs[1];
        for (@range(u16, 2)) |i| { jobs[i].done(); } later.done(); out[2] = later.weight;""",
        [1, 8, 3],
    ),
    "structs and arrays are values": (
        """const P = struct { n: i16, v: [2]f32, ok: bool };
        fn make(x: f32) P { return P{ .n = -3, .v = [2]f32{ x, x + 1.0 }, .ok = x > 0.0 }; }""",
        """var a = make(4.0); var b = a; b.v[1] = 9.0; out[0] = a.v[1]; out[1] = b.v[1];
        out[2] = @as(f32, make(1.0).n); if (b.ok) { out[3] = 1.0; }""",
        [5, 9, -3, 1],
    ),
    "pointers": (
        """var a = [3]f32{ 1.0, 2.0, 3.0 }; var b = @zeros([2, 2]f32);
        var p: [*]f32 = &a; var q: [*]f32 = &out;
        fn double(x: *f32) void { x.* *= 2.0; }""",
        """const old = p; p = q; q = old; var local: f32 = 4.0; double(&local); double(&q[2]);
        const tail = @ptrcast([*]f32, &q[1]); p[0] = tail[1]; p[1] = local;
        b[1, 0] = 5.0; p[2] = @ptrcast([*]f32, &b)[2];""",
        [6, 8, 5],
    ),
    "comptime functions and generics": (
        """fn squares(comptime n: u16) [n]f32 { var r = @zeros([n]f32);
          for (@range(u16, n)) |i| { r[i] = @as(f32, i * i); } return r; }
        const table = squares(4); var k: u16 = 3;
        fn twice(x: anytype) @type_of(x) { return x + x; }""",
        "out[0] = table[k]; out[1] = twice(out[0]); out[2] = @as(f32, twice(k)); out[3] = squares(3)[k - 1];",
        [9, 18, 6, 4],
    ),
    "dead arms are not checked": (
        "",
        'if (@is_arch("wse2")) { nonsense(1); } else { out[0] = 1.0; }',
        [1],
    ),
    "unrolled loops": (
        "const colors = [2]input_queue{ @get_input_queue(2), @get_input_queue(5) };",
        """for (colors) |q, i| { out[i] = @as(f32, @get_int(q)); }
        comptime var k = 0; while (k < 3) : (k += 1) { out[2] += @as(f32, k); }""",
        [2, 5, 3],
    ),
    "recursion": (
        "fn factorial(n: i32) i32 { if (n == 0) { return 1; } return n * factorial(n - 1); }",
        "out[0] = @as(f32, factorial(6));",
        [720],
    ),
    "math": (
        "var x: f32 = -2.25; var n: i16 = -4;",
        """out[0] = math.abs(x); out[1] = math.floor_f32(x); out[2] = math.sqrt_f32(-x);
        out[3] = @as(f32, math.max(n, 2) + math.abs(n)); out[4] = math.pow(x, 2.0); out[5] = math.exp(x);
        out[6] = math.min(x, 0.0); out[7] = comptime math.ceil(1.5);""",
        [2.25, -3, 1.5, 6, 5.0625, np.float32(math.exp(-2.25)), -2.25, 2],
    ),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("declarations", "body", "expected"), CASES.values(), ids=CASES)
def test_scalar_code(tmp_path, declarations, body, expected):
    out = run_body(tmp_path, body, declarations)
    np.testing.assert_array_equal(out[: len(expected)], np.float32(expected))


def test_each_import_is_its_own_instance_with_its_own_params(tmp_path):
    (tmp_path / "counter.csl").write_text("""
        param step: f32 = 1.0; param config: struct { twice: bool };
        param report: fn(f32) void; param c: color;
        var total: f32 = 0.0;
        fn add() void { total += if (config.twice) 2.0 * step else step;
                        report(total + @as(f32, @get_int(c))); }
    """)
    declarations = """
        var n: u16 = 0; fn log(x: f32) void { out[n] = x; n += 1; }
        const a = @import_module("counter.csl",
          .{ .config = .{ .twice = false }, .report = log, .c = @get_color(0) });
        const b = @import_module("counter.csl",
          .{ .step = 5.0, .config = .{ .twice = true }, .report = log, .c = @get_color(7) });
    """
    assert list(run_body(tmp_path, "a.add(); b.add(); a.add();", declarations)[:3]) == [1, 17, 2]


def test_exported_pointers_follow_swaps_and_launches_take_arguments(tmp_path):
    layout = """
        const memcpy = @import_module("<memcpy/get_params>", .{ .width = 1, .height = 1 });
        layout { @set_rectangle(1, 1);
          @set_tile_code(0, 0, "pe.csl", .{ .memcpy_params = memcpy.get_params(0) });
          @export_name("p", [*]i32, true); @export_name("flip", fn(i16, f32) void); }
    """
    pe = """
        param memcpy_params; const sys = @import_module("<memcpy/memcpy>", memcpy_params);
        var a = [1]i32{ 1 }; var b = [1]i32{ 2 }; var p: [*]i32 = &a;
        fn flip(n: i16, x: f32) void { p = &b; b[0] += n + @as(i32, x); sys.unblock_cmd_stream(); }
        comptime { @export_symbol(p); @export_symbol(flip); }
    """
    with running(compile_files(tmp_path, {"layout.csl": layout, "pe.csl": pe})) as runtime:
        assert fetch(runtime, "p", 1, 1, 1, np.int32).item() == 1
        runtime.launch("flip", np.int16(-30), np.float32(4.5))
        assert fetch(runtime, "p", 1, 1, 1, np.int32).item() == -24
