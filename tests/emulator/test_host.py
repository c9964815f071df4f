"""The host's side: SdkRuntime, its mistakes, and the commands as a user runs them."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest
from emulator.harness import PRELUDE, compile_files, compile_row, fetch, row_layout, running, statistics

from f2wse.emulator import environment
from f2wse.emulator.machine import progress
from f2wse.emulator.machine.faults import Fault
from f2wse.emulator.sdk.runtime import MemcpyOrder, SdkRuntime
from f2wse.emulator.tools import emulated_tools

MAIN = """fn main() void {
  out[2] = out[0] + @as(f32, 10 * place.get_x_coord() + 100 * place.get_y_coord());
  @fmuls(vec(&out, 8), vec(&out, 8), 1.0);
  sys.unblock_cmd_stream();
}"""


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    """3 x 2 PEs."""
    layout = row_layout(3).replace("rectangle(3, 1);", "rectangle(3, 2); for (@range(i16, 2)) |y|")
    files = {"layout.csl": layout.replace("(x, 0,", "(x, y,"), "pe.csl": PRELUDE + MAIN}
    return compile_files(tmp_path_factory.mktemp("host"), files)


@pytest.mark.parametrize(("order", "letter"), [(MemcpyOrder.ROW_MAJOR, "C"), (MemcpyOrder.COL_MAJOR, "F")])
def test_memcpy_order_and_region(out, order, letter):
    data = np.arange(1, 9, dtype=np.float32).reshape(2, 2, 2)  # by row, column and element
    with running(out) as runtime:
        runtime.memcpy_h2d(runtime.get_id("out"), data.ravel(letter), 1, 0, 2, 2, 2, order=order)
        runtime.task_wait(runtime.launch("main", nonblock=True))
        result = fetch(runtime, "out", 3, 2, 3)
    np.testing.assert_array_equal(result[:, 1:, :2], data)
    np.testing.assert_array_equal(result[:, :, 2], [[0, 11, 23], [100, 115, 127]])


WORDS = np.zeros(400, np.float32)
MISTAKES = {
    "unknown symbol": (
        lambda r: r.memcpy_h2d(r.get_id("none"), WORDS, 0, 0, 1, 1, 1),
        "memcpy_h2d(): incompatible function arguments",
    ),
    "region outside": (
        lambda r: r.memcpy_h2d(r.get_id("out"), WORDS, 2, 0, 2, 1, 1),
        "h2d subrectangle must be inside the core rectangle",
    ),
    "unknown function": (lambda r: r.launch("none"), "Cannot find exported function with name"),
    "surplus argument": (lambda r: r.launch("main", np.int16(1)), "takes 0 argument(s), 1 provided"),
    "64-bit items": (lambda r: r.memcpy_h2d(0, np.zeros(4), 0, 0, 1, 1, 1), "must have 32-bit items"),
    "short host array": (lambda r: r.memcpy_d2h(WORDS[:5], 0, 0, 0, 3, 2, 1), "has 5 items, but it moves 6"),
    "loading twice": (lambda r: r.load(), "load() cannot be called after run()"),
    "unemulated method": (lambda r: r.dump_core("x"), "SdkRuntime.dump_core is not emulated"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_names_the_line_of_the_script(out, name):
    call, message = MISTAKES[name]
    with pytest.raises(Fault) as caught, running(out) as runtime:
        call(runtime)
    assert str(caught.value).startswith(f"{__file__}:{call.__code__.co_firstlineno}: error: ")
    assert message in str(caught.value)


@pytest.mark.parametrize("direction", ["h2d", "d2h"])
def test_a_memcpy_longer_than_its_array(out, direction):
    pattern = r"pe\.csl:1: error: PE \(1, 1\): a memcpy of 65 elements is longer than 'out', which has 64"
    with pytest.raises(Fault, match=pattern), running(out) as runtime:
        operands = (0, WORDS) if direction == "h2d" else (WORDS, 0)
        getattr(runtime, f"memcpy_{direction}")(*operands, 1, 1, 1, 1, 65)


def test_the_emulator_does_not_pose_as_hardware(out):
    with pytest.raises(Fault, match="this is the emulator"):
        SdkRuntime(out, cmaddr="system:9000")


def test_streaming(tmp_path):
    source = """comptime { bind_rx(4, 0); bind_tx(2, 1); }
    fn main() void { @fmuls(tx(2, 1, 40), rx(4, 40), 2.0); sys.unblock_cmd_stream(); }"""
    data, result = np.arange(40, dtype=np.float32), np.zeros(40, np.float32)
    with running(compile_row(tmp_path, source, memcpy=".MEMCPYH2D_1 = 0, .MEMCPYD2H_1 = 1")) as runtime:
        runtime.launch("main", nonblock=True)
        runtime.memcpy_h2d(0, data, 0, 0, 1, 1, 40, streaming=True, nonblock=True)
        runtime.memcpy_d2h(result, 1, 0, 0, 1, 1, 40, streaming=True)
    np.testing.assert_array_equal(result, 2 * data)


def test_the_timeline_of_one_pe(tmp_path, monkeypatch):
    source = """task done() void { sys.unblock_cmd_stream(); }
    comptime { route(0, RAMP, RAMP); bind_rx(4, 0); bind_tx(2, 0); @bind_local_task(done, id); }
    fn main() void {
      @fmuls(vec(&out, 64), vec(&out, 64), 2.0);
      @fmovs(vec(&copy, 64), rx(4, 64), .{ .async = true, .activate = done });
      @fmovs(tx(2, 0, 64), vec(&out, 64), .{ .async = true });
    }
    var copy = @zeros([64]f32); const id = @get_local_task_id(9);"""
    folder = compile_row(tmp_path, source)

    def figures():
        with running(folder) as runtime:
            runtime.launch("main")
        return statistics(tmp_path)

    plain = figures()
    monkeypatch.setenv(environment.TIMELINE, "0,0")
    watched = figures()
    main, multiply, receive, send, done = spans = watched.pop("timeline")
    assert watched == plain and plain["wavelets"] == 64
    assert [span[2:] for span in spans] == [
        ["main", "pe.csl:3", "main"],
        ["main", "pe.csl:4", "@fmuls"],
        ["microthread 4", "pe.csl:5", "@fmovs"],
        ["microthread 2", "pe.csl:6", "@fmovs"],
        ["main", "pe.csl:1", "done"],
    ]
    assert main[0] < multiply[0] < multiply[1] - 64 < main[1] < send[1] < receive[1] <= done[0]


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_run_shows_progress_only_at_a_terminal(out, monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    with running(out) as runtime:
        runtime.launch("main")
    shown = stream.getvalue()
    assert ("emulating 3 x 2 PEs [" in shown and shown.endswith("\r\x1b[K")) if is_terminal else shown == ""


START = (
    "from cerebras.sdk.runtime.sdkruntimepybind import SdkRuntime\nr = SdkRuntime('out'); r.load()\nr.run()\n"
)


def cs_python(folder, script):
    (folder / "run.py").write_text(script)
    with emulated_tools() as variables:
        variables[environment.STATS] = "figures.json"
        done = subprocess.run(
            ["cs_python", "run.py"], cwd=folder, env=variables, capture_output=True, text=True
        )
    return done.returncode, done.stderr.strip()


def test_cs_python_runs_a_script(out):
    assert cs_python(out.parent, START + "r.launch('main'); r.stop()") == (0, "")
    assert json.loads((out.parent / "figures.json").read_text())["element_ops"] == 9


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (START, "run.py:3: error: SdkRuntime::stop() has not been called before runtime destruction"),
        (
            START.replace("'out'", "'none'"),
            "run.py:2: error: cannot load 'none', which should come from cslc",
        ),
        (
            START.replace("import SdkRuntime", "import SdkLayout"),
            "cs_python: error: 'SdkLayout' of the SDK is not",
        ),
    ],
    ids=["no stop", "not compiled", "not emulated"],
)
def test_cs_python_fails_in_one_line(out, script, message):
    status, errors = cs_python(out.parent, script)
    assert status == 1 and errors.startswith(message) and "\n" not in errors
