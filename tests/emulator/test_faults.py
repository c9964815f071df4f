"""Programs that compile and then go wrong. Each fault names the PE and the line that is marked `// here`."""

import pytest
from emulator.harness import ARCHS, marked_line, run_row

from f2wse.emulator.machine.faults import Fault

# PE 0 can send to PE 1 through output queue 2, and PE 1 can answer through output queue 3.
PAIR = """
var a = @zeros([64]f32); var n: i16 = 64; const ASYNC = .{ .async = true };
const id = @get_local_task_id(12); const THEN = .{ .async = true, .activate = id };
comptime {
  @bind_local_task(done, id);
  if (px == 0) { route(0, RAMP, EAST); bind_tx(2, 0); route(1, EAST, RAMP); bind_rx(5, 1); }
  else { route(0, WEST, RAMP); bind_rx(4, 0); route(1, RAMP, WEST); bind_tx(3, 1); }
}
"""
END = "sys.unblock_cmd_stream();"
SEND = f"@fmovs(tx(2, 0, 64), vec(&a, 64)); {END}"
RECEIVE = f"@fmovs(vec(&a, 64), rx(4, 64)); {END}"


def pair(first, second, declarations="", done=END):
    main = f"fn main() void {{\nif (px == 0) {{\n{first}\n}} else {{\n{second}\n}} }}"
    return f"{PAIR}{declarations}\ntask done() void {{ {done}\n}}\n{main}"


def on_pe_1(text, declarations="", first=END):
    return pair(first, f"{text} // here\n{END}", declarations)


def fault_of(folder, source, arch="wse3", width=2, seed=0):
    with pytest.raises(Fault) as caught:
        run_row(folder, source, arch, width, seed)
    return str(caught.value)


# The fault arises on PE (1, 0).
FAULTS = {
    "two operations on one microthread": (
        on_pe_1(
            "@fmovs(vec(&a, 8), rx(3, 8), ASYNC);\n@fmovs(tx(3, 1, 8), vec(&out, 8), ASYNC);",
            "comptime { bind_rx(3, 5); }",
        ),
        "microthread 3 is still in use by the @fmovs at pe.csl:",
    ),
    "two operations on one queue": (
        on_pe_1("@fmovs(vec(&a, 8), rx(4, 8), ASYNC);\n@fmovs(vec(&out, 8), rx(4, 8));"),
        "input queue 4 (color 0) of PE (1, 0) is still in use",
    ),
    "one input queue for two colors": (
        on_pe_1(
            "@fmovs(vec(&a, 8), @get_dsd(fabin_dsd, "
            ".{ .extent = 8, .input_queue = @get_input_queue(4), .fabric_color = @get_color(7) }));"
        ),
        "input queue 4 is used for color 7 but is bound to color 0",
    ),
    "remapping a queue that holds wavelets": (
        on_pe_1(
            "@fmovs(vec(&a, 1), rx(4, 1));\n"
            "config.input_queue_config.encode_input_queue(4, @get_color(7), true);",
            'const config = @import_module("<tile_config>");',
            f"@fmovs(tx(2, 0, 2), vec(&a, 2)); {END}",
        ),
        "Attempt to remap input queue 4, from C0 to C7",
    ),
    "input queue not initialized": (on_pe_1("@fmovs(vec(&a, 8), rx(6, 8));"), "queue 6 is not initialized"),
    "DSR shared while in flight": (
        on_pe_1(
            "@load_to_dsr(d, vec(&a, 8)); @load_to_dsr(s, rx(4, 8), ASYNC); @fmovs(d, s, ASYNC);\n"
            "@load_to_dsr(d, vec(&out, 8));",
            "const d = @get_dsr(dsr_dest, 1); const s = @get_dsr(dsr_src1, 1);",
        ),
        "dsr_dest 1 is loaded while the @fmovs at pe.csl:",
    ),
    "DSR never loaded": (on_pe_1("@fmovs(@get_dsr(dsr_dest, 1), 0.0);"), "is used before it is loaded"),
    "host reads before the kernel is done": (
        pair(SEND, f"@fmovs(vec(&out, 64), rx(4, 64), ASYNC);\n{END} // here"),
        "so the host may read unfinished data",
    ),
    "work after the end": (
        pair(END, f"{END} @activate(id);", done="@fmovs(vec(&out, 8), 1.0); // here"),
        "so the host may read stale data",
    ),
    "ending a launch twice": (pair(END, f"{END}\n{END} // here"), "no launch to end"),
    "index outside": (on_pe_1("a[n] = 1.0;"), "index 64 is outside 'a', which has 64 elements"),
    "pointer outside": (on_pe_1("out_ptr[n - 65] = 1.0;"), "index -1 is outside 'out'"),
    "DSD outside": (
        on_pe_1("@fmovs(@increment_dsd_offset(vec(&a, 64), 1, f32), 0.0);"),
        "a DSD reaches outside 'a': it covers elements 1 to 64, and there are 64",
    ),
    "unequal extents": (on_pe_1("@fmovs(vec(&a, 8), vec(&out, 9));"), "unequal extents"),
    "zero extent": (on_pe_1("@fmovs(vec(&a, 0), vec(&out, 0));"), "length zero"),
    "shifted overlap": (
        on_pe_1("@fmovs(@increment_dsd_offset(vec(&a, 8), 1, f32), vec(&a, 8));"),
        "overlaps a source in 'a' at a different offset",
    ),
    "unset scalar": (on_pe_1("var x: f32; a[0] = x;"), "'x' is read before it is set"),
    "unset element": (on_pe_1("var x: [2]f32; x[0] = 1.0; a[0] = x[1];"), "'x' is read before it is set"),
    "unset vector": (on_pe_1("var x: [8]f32; @fmovs(vec(&a, 8), vec(&x, 8));"), "'x' is read before"),
    "reading a buffer in flight": (
        on_pe_1("@fmovs(vec(&a, 8), rx(4, 8), ASYNC);\nout[0] = a[7];"),
        "'a' is used while the @fmovs at pe.csl:",
    ),
    "writing a buffer in flight": (
        on_pe_1("@fmovs(tx(3, 1, 64), vec(&a, 64), ASYNC);\n@fmovs(vec(&a, 8), 0.0);"),
        "is still in flight on it",
    ),
    "neighbor has no route": (
        on_pe_1(
            "@fmovs(tx(4, 6, 1), vec(&a, 1));",
            "comptime { if (px == 1) { route(6, RAMP, WEST); bind_tx(4, 6); } }",
        ),
        "color 6 reaches PE (0, 0) from EAST, which has no route for it",
    ),
    "off the rectangle": (
        on_pe_1("@fmovs(tx(4, 6, 1), vec(&a, 1));", "comptime { route(6, RAMP, NORTH); bind_tx(4, 6); }"),
        "routed off the rectangle, to (1, -1)",
    ),
    "signed overflow": (on_pe_1("n = n * 512;"), "integer overflow: 32768 does not fit in 'i16'"),
    "division by zero": (on_pe_1("n = 1 / (n - 64);"), "integer division by zero"),
    "float too large for an integer": (on_pe_1("n = @as(i16, a[0] + 40000.0);"), "does not fit in 'i16'"),
    "assertion": (on_pe_1("@assert(n == 0);"), "assertion failed"),
    "endless recursion": (pair(END, "f();", "fn f() void { f(); } // here"), "stack overflow"),
}


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("name", FAULTS)
def test_fault(tmp_path, name, arch):
    source, message = FAULTS[name]
    first = fault_of(tmp_path, source, arch).splitlines()[0]
    assert first.startswith(f"pe.csl:{marked_line(source)}: error: PE (1, 0): ") and message in first, first


def test_wse3_needs_its_output_queues_initialized(tmp_path):
    source = on_pe_1("@fmovs(tx(4, 1, 1), vec(&a, 1));", first=f"@fmovs(vec(&a, 1), rx(5, 1)); {END}")
    report = fault_of(tmp_path, source)
    assert report.startswith(f"pe.csl:{marked_line(source)}: error: PE (1, 0): output queue 4 is not init")
    run_row(tmp_path, source, "wse2", 2)


# The report must hold a note with this text for the marked line of PE (1, 0).
STALLS = {
    "never unblocks": (
        pair(END, "@activate(id);", done="// here"),
        "never called unblock_cmd_stream() after 'main'; it last ran 'done'",
    ),
    "too few words": (
        pair(f"@fmovs(tx(2, 0, 60), vec(&a, 60)); {END}", "@fmovs(vec(&a, 64), rx(4, 64), THEN); // here"),
        "@fmovs waits for words on input queue 4 (color 0) of PE (1, 0); it has 60 of 64",
    ),
    "both send first, and the queues are finite": (
        pair(SEND, f"@fmovs(tx(3, 1, 64), vec(&out, 64)); // here\n{RECEIVE}"),
        "@fmovs waits for room in output queue 3 towards input queue 5 (color 1) of PE (0, 0)",
    ),
    "activations are counted": (
        pair(END, "@activate(id); @activate(id);", done=f"n -= 32; if (n == 0) {{ {END} }} // here"),
        "task 'done' was activated again before it ran; activations are not counted",
    ),
    "a synchronous receive needs a task to run first": (
        pair(
            f"@fmovs(vec(&a, 1), rx(5, 1)); {SEND}",
            f"@activate(id);\n{RECEIVE} // here",
            done="@fmovs(tx(3, 1, 1), vec(&out, 1));",
        ),
        "it is synchronous, so no task can run",
    ),
    "task stays blocked": (
        pair(END, "@block(id); @activate(id);", done=f"{END} // here"),
        "task 'done' is activated but is blocked",
    ),
    "wavelets left over": (
        pair(f"@fmovs(tx(2, 0, 2), vec(&a, 2)); {END}", "@activate(id);", done=f"{END} // here"),
        "2 wavelet(s) wait in input queue 4",
    ),
}


@pytest.mark.parametrize("arch", ARCHS)
@pytest.mark.parametrize("name", STALLS)
def test_a_stall_says_who_waits_for_what(tmp_path, name, arch):
    source, message = STALLS[name]
    headline, *notes = fault_of(tmp_path, source, arch).splitlines()
    assert ("left over" if "left over" in name else "deadlock") in headline
    start = f"pe.csl:{marked_line(source)}: note: PE (1, 0): "
    assert any(note.startswith(start) and message in note for note in notes), notes


def test_a_short_send_ends_in_the_queues(tmp_path):
    """The counterpart of the finite queues above: two words fit, so sending first is safe."""
    first = f"a[0] = 1.0; @fmovs(tx(2, 0, 2), vec(&a, 2)); @fmovs(vec(&out, 2), rx(5, 2)); {END}"
    second = f"a[0] = 2.0; @fmovs(tx(3, 1, 2), vec(&a, 2)); @fmovs(vec(&out, 2), rx(4, 2)); {END}"
    assert list(run_row(tmp_path, pair(first, second), "wse2", 2)[:, 0]) == [2, 1]


def test_one_color_from_a_neighbor_and_from_the_ramp(tmp_path):
    """A chain sum on one colour: the middle PE's own sum comes back to it."""
    source = f"""var a = @zeros([8]f32);
    comptime {{
      if (px == 0) {{ route(0, RAMP, EAST); }}
      else if (px == 1) {{ route(0, .{{ WEST, RAMP }}, .{{ RAMP, EAST }}); }}
      else {{ route(0, WEST, RAMP); }}
      bind_rx(4, 0);
    }}
    fn main() void {{
      if (px == 0) {{ @fmovs(tx(2, 0, 1), vec(&a, 1)); }}
      else if (px == 1) {{ @fadds(tx(2, 0, 1), rx(4, 1), vec(&a, 1)); }} // here
      else {{ @fmovs(vec(&out, 1), rx(4, 1)); }}
      {END}
    }}"""
    report = fault_of(tmp_path, source, "wse2", 3)
    assert report.startswith(f"pe.csl:{marked_line(source)}: error: PE (1, 0): color 0 enters PE (1, 0) from")


def test_a_two_step_switch_turnaround_overshoots(tmp_path):
    """WSE-2 needs two advances to turn PE 1 from receiver to sender. The second leaves by the new output,
    and so it also advances the switch of PE 2, which then no longer listens."""
    source = f"""var a = @zeros([8]f32);
    const control = @import_module("<control>");
    const c = @get_color(0);
    const commands = @get_dsd(fabout_dsd,
      .{{ .extent = 1, .control = true, .fabric_color = c, .output_queue = @get_output_queue(2) }});
    const ADVANCE = control.encode_single_payload(control.opcode.SWITCH_ADV, true, {{}}, 0);
    comptime {{
      const turning = .{{
        .routes = .{{ .rx = WEST, .tx = RAMP }},
        .switches = .{{ .pos1 = .{{ .tx = EAST }}, .pos2 = .{{ .rx = RAMP }} }},
      }};
      if (px == 0) {{ route(0, RAMP, EAST); }}
      else if (px == 3) {{ route(0, WEST, RAMP); }}
      else {{ @set_local_color_config(c, turning); }}
      bind_rx(4, 0);
    }}
    fn main() void {{
      if (px > 0) {{ @fmovs(vec(&a, 8), rx(4, 8)); }} // here
      if (px < 3) {{ @fmovs(tx(2, 0, 8), vec(&a, 8)); @mov32(commands, ADVANCE); @mov32(commands, ADVANCE); }}
      {END}
    }}"""
    report = fault_of(tmp_path, source, "wse2", 4)
    assert "deadlock" in report
    assert f"pe.csl:{marked_line(source)}: note: PE (2, 0): @fmovs waits for words" in report


def test_seeds_expose_a_program_that_depends_on_the_order_of_tasks(tmp_path):
    source = f"""var turn: i16 = 0;
    fn take(x: f32) void {{ out[turn] = x; turn += 1; if (turn == 2) {{ {END} }} }}
    task a() void {{ take(1.0); }} task b() void {{ take(2.0); }}
    comptime {{ @bind_local_task(a, @get_local_task_id(10)); @bind_local_task(b, @get_local_task_id(11)); }}
    fn main() void {{ @activate(a); @activate(b); }}"""
    firsts = [run_row(tmp_path, source, seed=seed)[0, 0] for seed in range(1, 9)]
    assert set(firsts) == {1, 2}
    assert firsts == [run_row(tmp_path, source, seed=seed)[0, 0] for seed in range(1, 9)]


def test_a_hazard_warns_once_unless_strict(tmp_path, capsys):
    source = pair(END, f"for (@range(u16, 3)) |i| {{ @fmovs(vec(&a, 8 + i), vec(&out, 4)); }} // here\n{END}")
    run_row(tmp_path, source, width=2, strict=False)
    assert capsys.readouterr().err.splitlines() == [
        f"pe.csl:{marked_line(source)}: warning: PE (1, 0): the DSDs of @fmovs have unequal extents: 4, 8"
    ]
