"""What random regions do not reach: exact values, faults, long series, second runs and scheduling."""

import re

import numpy as np
import pytest
from backend.harness import compare, irregular_inputs, region_of

from f2wse.backend.target import Target
from f2wse.ir.operators import OPERATORS
from f2wse.ir.walk import statements, subexpressions

STAR = """
scalar in steps: i32 example 3
scalar out step: i32
field inout u: f32[1:12, 1:7, 1:9]
field inout v: f32[1:12, 1:7, 1:9]
loop time: step = 1, steps {
  apply v over [3:10, 3:5, 3:7] = 0.3 * (u[$0,$1-1,$2] + u[$0,$1+1,$2] + u[$0,$1,$2-1] + u[$0,$1,$2+1])
      - 0.1 * (u[$0,$1-2,$2] + u[$0,$1+2,$2] + u[$0,$1,$2-2] + u[$0,$1,$2+2]) + 0.2 * u[$0+2,$1,$2]
  apply u over [1:12, 1:7, 1:9] = v[$0,$1,$2]
}
"""


@pytest.mark.parametrize("arch", ["wse2", "wse3"])
def test_results_are_bit_for_bit_the_same_under_any_schedule(arch, tmp_path):
    region = region_of(3, STAR)
    first, *others = (compare(region, tmp_path / str(s), Target(arch), seed=s)["seen"] for s in (0, 1, 2))
    assert all(np.array_equal(first["u"], other["u"]) for other in others)


def test_a_loaded_program_runs_again_with_other_step_counts(tmp_path):
    region = region_of(3, STAR)
    runs = [irregular_inputs(region, seed, steps=steps) for seed, steps in enumerate((1, 0, 4, 3))]
    assert compare(region, tmp_path, runs=runs)["launches"] == 4


REAL_FORMULAS = [
    "x / y",
    "mod(x * 16.0, y)",
    "modulo(x * 16.0, y)",
    "min(x, y) + max(x, 0.25) - min(0.5, y)",
    "sign(x, y) + sign(0.5, -0.0 * abs(x))",
    "pow(abs(x), y) + pow(x, real(i)) * 1e-9 + pow(y, 2.0)",
    "powi(x, abs(i)) + powi(2.0 + y, -3) + powi(2.0 + y, j)",
    "sqrt(abs(x)) + exp(x) + log(2.0 + y) + sin(9.0 * x) + cos(y) + tanh(x)",
    "tan(x) + sinh(2.0 * x) + cosh(y) + log10(2.0 + y) + asin(x) + acos(y) + atan2(x, y) + hypot(x, y)",
    "x + rounded(3.0 * y)",
    "floor(x * 4.0) + ceil(y * 4.0)",
    "select(x < y, x, 2.0) + select(x >= y && !(i <= j), 1.0, 0.0) + select((x > 0.0) != (i == j), y, x)",
]
INTEGER_FORMULAS = [
    "select(j != 0, i / j, 7) + 10 * select(j != 0, mod(i, j), 0) + 100 * select(j != 0, modulo(i, j), 0)",
    "min(i, j) + 10 * max(i, j) + 100 * sign(i, j) - abs(-i)",
    "select(i != 0 || j > 0, powi(i, j), 0)",
    "ifloor(x * 8.0) + 20 * iceil(y * 8.0) + 400 * nint(x * 8.0)",
    "int(x * 8.0) + i * 16777217",
]


def operator_region(points):
    kinds = {"x": "f32", "y": "f32", "i": "i32", "j": "i32"}
    lines = [f"field in {name}: {kind}[1:90]" for name, kind in kinds.items()] + ["scalar local k: i32"]
    body = []
    for number, formula in enumerate(REAL_FORMULAS + INTEGER_FORMULAS):
        lines.append(f"field inout r{number}: {'f32' if formula in REAL_FORMULAS else 'i32'}[1:90]")
        reads = re.sub(r"\b([xyij])\b", r"\1[$0]", formula)
        body.append(f"apply r{number} over [{'k' if points == 1 else '1:90'}] = {reads}")
    return region_of(1, "\n".join(lines + (["loop each: k = 1, 90 {", *body, "}"] if points == 1 else body)))


@pytest.mark.parametrize("points", [1, 90], ids=["scalar code", "vector code"])
def test_every_operator_has_fortrans_meaning(points, tmp_path):
    region = operator_region(points)
    values = [s.value for s in statements(region.body) if hasattr(s, "value")]
    assert {getattr(node, "name", None) for value in values for node in subexpressions(value)} >= set(
        OPERATORS
    ) - {"double"}
    compare(region, tmp_path)


def test_a_quotient_that_feeds_a_comparison_is_not_replaced_by_a_reciprocal(tmp_path):
    region = region_of(
        1, "field in x: f32[1:200]\nfield out n: i32[1:200]\napply n over [1:200] = int(x[$0] / 41.0)"
    )
    x = np.arange(1, 201, dtype=np.float32) * 41
    assert (x * np.float32(1 / 41)).astype(int).tolist() != list(range(1, 201))
    seen = compare(region, tmp_path, runs=[{"x": x}])["seen"]
    assert seen["n"].tolist() == list(range(1, 201))


@pytest.mark.parametrize("fabric", [None, (2, 2)])
def test_a_small_term_survives_beside_the_difference_of_large_ones(fabric, tmp_path):
    region = region_of(
        3,
        """
        field in p: f32[1:9, 1:5, 1:4]
        field in q: f32[1:9, 1:5, 1:4]
        field inout u: f32[1:9, 1:5, 1:4]
        apply u over [2:8, 2:4, 2:3] = u[$0,$1,$2] + (p[$0,$1+1,$2] - p[$0,$1,$2])
            + (p[$0,$1,$2] - q[$0,$1,$2])
            + 0.3 * (p[$0,$1,$2-1] - 2.0 * p[$0,$1,$2] + p[$0,$1,$2+1])
        """,
    )
    level = np.full((9, 5, 4), 101325.7, np.float32)
    compare(region, tmp_path, Target(fabric=fabric), runs=[irregular_inputs(region, p=level, q=level)])


@pytest.mark.parametrize("ends", ["1, steps", "steps, 1, -1"])
def test_a_series_longer_than_its_window_is_paged(ends, tmp_path):
    region = region_of(
        1,
        f"""
        scalar in steps: i32 example 1200
        scalar local step: i32
        scalar local probe: f32
        table in force: f32[0:steps] window 0
        table inout trace: f32[1:2, 1:steps] window 1
        field inout u: f32[1:4]
        loop time: step = {ends} {{
          apply u over [1:3] = 0.5 * u[$0+1] + force[step]
          set probe = force[step - 1]
          reduce probe over [2] by add = u[$0]
          set trace[2, step] = probe
        }}
        """,
    )
    # Windows of 512 and 256 steps, each moved by seven eighths: 3 and 6 places, and maybe the wrong first.
    assert 7 < compare(region, tmp_path)["launches"] <= 1 + (3 + 1) + (6 + 1)


def test_run_time_subscripts_outside_their_array_fault(tmp_path):
    region = region_of(
        2,
        """
        scalar in i: i32
        scalar in n: i32
        table in w: f32[1:3]
        field inout u: f32[1:20, 1:17]
        apply u over [i, 2:16] = u[$0-1, $1+1] * w[n]
        """,
    )
    runs = [irregular_inputs(region, i=i, n=n) for i, n in ((1, 1), (21, 1), (2, 4), (20, 3), (2, 0))]
    assert "a subscript of w is outside its bounds" in compare(region, tmp_path, runs=runs)["seen"]["fault"]


def test_a_guarded_read_may_pass_the_end_of_its_array(tmp_path):
    region = region_of(
        2,
        """
        scalar local k: i32
        field in wet: bool[1:20, 1:17]
        field inout u: f32[1:20, 1:17]
        field inout v: f32[1:20, 1:17]
        apply v over [1:20, 1:17] = select($0 == 1, 0.0, u[$0-1, $1]) + select(wet[$0, $1], u[$0, $1+1], 1.0)
        loop up: k = 1, 17 {
          apply u over [1:20, k] = v[$0, $1] + select($1 > 1, 0.5 * u[$0, $1-1], 0.0)
        }
        """,
    )
    inputs = irregular_inputs(region)
    inputs["wet"][:, -1] = False
    assert "fault" not in compare(region, tmp_path, runs=[inputs])["seen"]


def test_only_the_used_corner_of_an_oversized_array_goes_to_the_device(tmp_path):
    region = region_of(
        2,
        """
        field inout u: f32[1:400, 1:300]
        field inout v: f32[1:400, 1:300]
        apply v over [2:17, 1:9] = u[$0-1, $1] + u[$0+1, $1+1]
        swap u, v
        """,
    )
    assert compare(region, tmp_path)["pes"] == [2, 1]


def test_names_that_csl_reserves_and_hostile_file_names_are_harmless(tmp_path):
    region = region_of(
        2,
        r"""
        scalar in i0: f32
        scalar inout status: i32
        field inout task: f32[1:20, 1:17]
        field in u1: f32[1:20, 1:17]
        field in u1_p1: f32[1:20, 1:17]
        apply task over [1:19, 1:16] = i0 * u1[$0+1, $1] + u1[$0, $1+1] * u1_p1[$0, $1] @"a\n}\u00e9 //.f90":3
        set status = status + 1
        """,
    )
    compare(region, tmp_path, Target(fabric=(1, 1)))
