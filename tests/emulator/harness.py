"""Compiles and runs small CSL programs inside the test process."""

import contextlib
import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

import numpy as np

from f2wse.emulator import cslc, environment
from f2wse.emulator.sdk.runtime import MemcpyDataType, SdkRuntime

ARCHS = ("wse2", "wse3")

# All on one line, so that line 1 of a test's text is line 1 of pe.csl.
PRELUDE = (
    'param memcpy_params; const sys = @import_module("<memcpy/memcpy>", memcpy_params); '
    'const math = @import_module("<math>"); const place = @import_module("<layout>"); '
    'var out = @zeros([64]f32); var out_ptr: [*]f32 = &out; comptime { @export_symbol(out_ptr, "out"); '
    "@export_symbol(main); } "
    "fn vec(p: [*]f32, n: u16) mem1d_dsd { "
    "return @get_dsd(mem1d_dsd, .{ .base_address = p, .extent = n }); } "
    "fn rx(comptime q: u16, n: u16) fabin_dsd { "
    "return @get_dsd(fabin_dsd, .{ .extent = n, .input_queue = @get_input_queue(q) }); } "
    "fn tx(comptime q: u16, comptime c: u16, n: u16) fabout_dsd { const oq = @get_output_queue(q); "
    'return @get_dsd(fabout_dsd, if (@is_arch("wse3")) .{ .extent = n, .output_queue = oq } '
    "else .{ .extent = n, .output_queue = oq, .fabric_color = @get_color(c) }); } "
    "fn bind_rx(q: u16, c: u16) void { "
    "@initialize_queue(@get_input_queue(q), .{ .color = @get_color(c) }); } "
    'fn bind_tx(q: u16, c: u16) void { if (@is_arch("wse3")) { '
    "@initialize_queue(@get_output_queue(q), .{ .color = @get_color(c) }); } } "
    "fn route(c: u16, from: anytype, to: anytype) void { "
    "@set_local_color_config(@get_color(c), .{ .routes = .{ .rx = from, .tx = to } }); } "
    "param px: i16; param width: i16; "
)


def row_layout(width: int = 1, extra: str = "", memcpy: str = "") -> str:
    return f"""const memcpy = @import_module("<memcpy/get_params>",
  .{{ .width = {width}, .height = 1, {memcpy} }});
layout {{
  @set_rectangle({width}, 1);
  for (@range(i16, {width})) |x| {{
    @set_tile_code(x, 0, "pe.csl", .{{ .memcpy_params = memcpy.get_params(x), .px = x, .width = {width} }});
  }}
  @export_name("out", [*]f32, true);
  @export_name("main", fn() void);
  {extra}
}}
"""


class CompileError(Exception):
    pass


def compile_files(folder: Path, files: dict[str, str], arch: str = "wse3", *flags: str, strict=True) -> Path:
    for name, text in files.items():
        (folder / name).write_text(text)
    arguments = ["layout.csl", f"--arch={arch}", "--fabric-dims=762,1172", "--fabric-offsets=4,1", "--memcpy"]
    messages = io.StringIO()
    with contextlib.chdir(folder), contextlib.redirect_stderr(messages), settings(strict=strict):
        status = cslc.main([*arguments, "--channels=1", "-o", "out", *flags])
    if status:
        raise CompileError(messages.getvalue().strip())
    return folder / "out"


def compile_row(folder: Path, source: str, arch="wse3", width=1, extra="", memcpy="", strict=True) -> Path:
    files = {"layout.csl": row_layout(width, extra, memcpy), "pe.csl": PRELUDE + source}
    return compile_files(folder, files, arch, strict=strict)


def settings(seed: int = 0, strict: bool = True, stats: Path | None = None):
    values = {environment.SEED: seed, environment.STRICT: int(strict), environment.STATS: stats or ""}
    return mock.patch.dict(os.environ, {name: str(value) for name, value in values.items()})


@contextlib.contextmanager
def running(out: Path, seed: int = 0, strict: bool = True) -> Iterator[SdkRuntime]:
    with settings(seed, strict, out / "stats.json"):
        runtime = SdkRuntime(out)
        runtime.load()
        runtime.run()
        try:
            yield runtime
        finally:
            runtime.stop()


def statistics(folder: Path) -> dict:
    return json.loads((folder / "out" / "stats.json").read_text())


def fetch(runtime: SdkRuntime, name: str, width: int, height: int, count: int, dtype=np.float32):
    data = np.zeros(width * height * count, dtype)
    runtime.memcpy_d2h(
        data, runtime.get_id(name), 0, 0, width, height, count, data_type=MemcpyDataType.MEMCPY_32BIT
    )
    return data.reshape(height, width, count)


def run_row(folder: Path, source: str, arch="wse3", width=1, seed=0, extra="", strict=True):
    """Launches `main` on a row of PEs, and gives each one's `out`."""
    with running(compile_row(folder, source, arch, width, extra, strict=strict), seed, strict) as runtime:
        runtime.launch("main")
        return fetch(runtime, "out", width, 1, 64)[0]


def run_body(folder: Path, body: str, declarations: str = "", arch: str = "wse3"):
    return run_row(folder, f"{declarations} fn main() void {{ {body}\n sys.unblock_cmd_stream(); }}", arch)[0]


def marked_line(source: str) -> int:
    """The line of a test program that ends in `// here`."""
    return source[: re.search(r"// here", source).start()].count("\n") + 1
