"""A step whose straight code is too long for a PE runs as bytecode, with the same results."""

import re

import pytest
from backend.harness import as_bytecode, compare, region_of
from backend.random_regions import in_double, random_case
from backend.test_colours import SWEEPS, sweep

from f2wse.backend import compile_region
from f2wse.backend.target import Target
from f2wse.ir.refusal import Refusal


def long_step(statements, fields=5):
    """Its boxes, offsets and constants vary, so that some numbers are too large for half a word."""
    lines = [f"field inout u{n}: f32[1:13, 1:11]" for n in range(fields)]
    for n in range(statements):
        a, b, c = (f"u{(n + k) % fields}" for k in range(3))
        far = f"{b}[$0{n % 3 - 1:+}, $1{n // 3 % 3 - 1:+}]"
        value = f"0.5 * {a}[$0, $1] + {(n % 290 + 1) / 1024} * max({far}, {c}[$0, $1]) + 0.125"
        lines.append(f"apply {a} over [2:{12 - n % 2}, {2 + n // 2 % 2}:10] = {value}")
    return region_of(2, "\n".join(lines))


def test_a_long_step_runs_as_bytecode(tmp_path):
    compare(long_step(400), tmp_path, Target(fabric=(2, 1)))
    assert "\n  WIDE, " in (tmp_path / "pe.csl").read_text()


def test_code_grows_by_a_few_bytes_for_each_operation(monkeypatch):
    """Here a statement has five operations, and most have a round of messages too."""
    as_bytecode(monkeypatch)
    target = Target(fabric=(2, 2), preferred=(2, 2))
    short, long = (compile_region(long_step(n), {}, target) for n in (100, 200))
    assert long.notes[-1].endswith("bytecode")
    assert (long.code_bytes - short.code_bytes) / (100 * 5) < 12


SMOOTH = """
apply v over [2:19, 2:13] = 0.25 * (u[$0-1, $1] + u[$0+1, $1]) + u[$0, $1-1] * u[$0, $1+1]
apply u over [2:19, 2:13] = 0.5 * v[$0, $1] - 0.125 * v[$0+1, $1]
"""
OTHER_END = SMOOTH.replace("- 0.125", "+ 0.375")


def test_instructions_that_come_again_are_repeated(monkeypatch, tmp_path):
    """Repeats hold rounds, and end in the middle of a formula that takes several strips."""
    as_bytecode(monkeypatch)
    fields = (
        "field inout u: f32[1:20, 1:14]\nfield inout v: f32[1:20, 1:14]\nscalar in more: bool example true"
    )
    once, often = (
        region_of(2, in_double(fields + f"{SMOOTH}{OTHER_END}if more {{{SMOOTH * n}}}{OTHER_END}"))
        for n in (1, 6)
    )
    target = Target(fabric=(2, 1), preferred=(2, 1))
    compare(once, tmp_path, target)
    assert "\n  REPEAT + " in (tmp_path / "pe.csl").read_text()
    short, long = (compile_region(region, {}, target).code_bytes for region in (once, often))
    assert (long - short) / 5 <= 16  # each copy has over 20 instructions


@pytest.mark.parametrize(("seed", "change"), [(0, str), (1, str), (2, str), (31, in_double)])
def test_random_regions(seed, change, monkeypatch, tmp_path):
    as_bytecode(monkeypatch)
    region, target = random_case(seed, change)
    compare(region, tmp_path, target, seed=seed)
    assert (tmp_path / "interpreter.csl").exists()


WIDE_STRIDES = """
field inout u: f32[1:6, 1:4, 1:140]
field inout v: f32[1:6, 1:4, 1:140]
scalar local k: i32
apply v over [1:5, 2:4, 7] = u[$0+1, $1, $2] * u[$0, $1-1, $2+1]
apply u over [2:6, 1:3, 2:139] = v[$0-1, $1+1, $2-1] / (2.0 + u[$0, $1, $2])
loop levels: k = 2, 4 {
  apply v over [1:6, 1:4, k] = v[$0, $1, $2-1] / (3.0 + u[$0, $1, $2])
}
"""


def test_planes_and_strides_that_a_mem1d_dsd_cannot_take(monkeypatch, tmp_path):
    as_bytecode(monkeypatch)
    compare(region_of(3, WIDE_STRIDES), tmp_path, Target("wse2", (2, 2)))


def test_red_and_black(monkeypatch, tmp_path):
    as_bytecode(monkeypatch)
    compare(sweep(SWEEPS["wet"][1]), tmp_path, Target(fabric=(2, 2)))


@pytest.mark.parametrize(("change", "has_hint"), [(str, False), (in_double, True)])
def test_what_does_not_fit_is_told_apart(change, has_hint):
    text = "field inout u: f32[1:200, 1:140]\napply u over [2:200, 1:140] = 0.5 * u[$0-1, $1]"
    region = region_of(2, change(text))
    with pytest.raises(Refusal, match=r"need [\d,]+ bytes .* beside about [\d,]+ of code") as refusal:
        compile_region(region, {}, Target(fabric=(1, 1)))
    assert ("--precision single" in refusal.value.reason) == has_hint


SCALAR_CODE = """
field inout u: f32[1:8, 1:6]
scalar inout a: f32
scalar inout b: f32
scalar local spare: f32
scalar local kept: f32
scalar local n: i32
set kept = a
loop steps: n = 1, 5 {
  set spare = a
  set a = b
  set b = spare + 0.5 * kept
  set spare = b
  set kept = spare
  check n < 6 else "too far"
  if n > 1 {
    check n < 6 else "too far"
    if n > 3 {
      apply u over [2:8, 1:6] = u[$0-1, $1] + a
    } else {
      apply u over [1:8, 1:5] = u[$0, $1+1] - b
    }
  }
}
"""


def test_copies_checks_and_jumps_that_do_nothing_have_no_code(monkeypatch, tmp_path):
    """The other copies must stay, since their originals change before they are read."""
    as_bytecode(monkeypatch)
    compare(region_of(2, SCALAR_CODE), tmp_path, Target(fabric=(2, 2), preferred=(2, 2)))
    code = (tmp_path / "pe.csl").read_text()
    assert "s_kept = s_b;" in code and code.count("s_n < 6") <= 1
    assert not re.search(r"void \{\n  (go_to\(&piece_\d+\)|piece_\d+\(\));\n\}", code)
