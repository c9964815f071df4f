"""A core that reads a half-documented form in another way must stop the program, not change its results."""

import dataclasses

import pytest
from backend import harness
from backend.harness import emulate, irregular_inputs, region_of, script_for

from f2wse.backend import compile_region
from f2wse.backend.target import Target

REGION = """
scalar local k: i32
field inout u: f32[1:8, 1:8, 0:9]
field in a: f32[1:8, 1:8, 0:9]
apply u over [1:8, 1:8, 0:9] = u[$0, $1, $2] / (2.0 + a[$0, $1, $2])
loop back: k = 8, 0, -1 {
  apply u over [1:8, 1:8, k] = u[$0, $1, k] - a[$0, $1, k] * u[$0, $1, k + 1]
}
"""
OTHER_READINGS = {
    "sub16": ("@sub16(", "@add16("),
    "sar16": ("@sar16(", "@slr16("),
    "nan": ("@fmuls(real, real, 0.0);", ""),
    "save_address": (
        "source, downwards, .{ .save_address = true",
        "source, downwards, .{ .save_address = false",
    ),
}


@pytest.mark.parametrize("reading", OTHER_READINGS)
def test_another_reading_is_a_fault(reading, tmp_path, monkeypatch):
    def misread(*arguments):
        program = compile_region(*arguments)
        text = program.files["probe.csl"].replace(*OTHER_READINGS[reading])
        return dataclasses.replace(program, files={**program.files, "probe.csl": text})

    monkeypatch.setattr(harness, "compile_region", misread)
    region = region_of(3, REGION)
    seen = emulate(region, tmp_path, Target(fabric=(1, 1)), script_for(region, [irregular_inputs(region)]))
    assert [name for name, _ in seen] == ["fault"] and "probe.csl" in seen[0][1]
