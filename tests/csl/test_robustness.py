"""No input gives a traceback. benchmarks/emulator_fuzz.py tries many more programs than this."""

import pytest
from csl.fuzzing import outcome
from emulator.harness import CompileError, run_body

from f2wse.emulator.machine.faults import Fault


def test_random_programs_get_an_answer_in_csl_terms(tmp_path):
    assert {outcome(tmp_path, seed) for seed in range(400)} >= {"rejected", "faulted", "ran"}


VARIABLES = "var n: i16 = 1; var x: f32 = 1.0; var b = true;\n"
LONG = {
    "float sum": ("out[0] = x" + " + x" * 300 + ";", 301),
    "integer sum": ("out[0] = @as(f32, n" + " - n + n + n" * 100 + ");", 101),
    "short circuit": ("if (b" + " and b" * 250 + " or 1 / (n - 1) == 0" * 20 + ") { out[0] = 1.0; }", 1),
    "switch": (
        "out[0] = switch (n) {" + "".join(f"{250 - i} => {i}.0," for i in range(250)) + "else => x };",
        249,
    ),
}


@pytest.mark.parametrize("name", LONG)
def test_a_long_expression_runs(tmp_path, name):
    body, expected = LONG[name]
    assert run_body(tmp_path, body, VARIABLES)[0] == expected


EXTREME = {
    "nested loops": ("".join(f"for (@range(i16, 1)) |v{i}| {{" for i in range(25)) + "}" * 25, "this deeply"),
    "nested pointers": ("var p: " + "*" * 8000 + "f32;", "nested too deeply"),
    "long literal": ("n = " + "9" * 5000 + ";", "5000 digits"),
    "huge float": ("x = 0x1p9999;", "too large"),
    "huge shift": ("n = 1 << 4294967296;", "more than 10000 bits"),
    "huge conversion": ("x = @as(f32, 1 << 2000);", "too large for 'f32'"),
    "growing integer": ("comptime { var v = 3; while (true) { v *= v; } }", "more than 10000 bits"),
    "growing string": ('comptime { var v = "a"; while (true) { v = @strcat(v, v); } }', "a string of more"),
    "alignment": ("var u: [1]f32 align(32768); var v: [1]f32 align(32768);", "when aligning"),
    "not ASCII": ("var é = 1;", "Unexpected character"),
}


@pytest.mark.parametrize("name", EXTREME)
def test_a_limit_is_reported_at_its_line(tmp_path, name):
    body, message = EXTREME[name]
    with pytest.raises((CompileError, Fault)) as caught:
        run_body(tmp_path, body, VARIABLES)
    assert str(caught.value).startswith("pe.csl:2: error: ") and message in str(caught.value)
