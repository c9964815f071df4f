"""The arithmetic of pairs against exact results, over its whole range and at its edges."""

import json
import math

import numpy as np
import pytest
from backend import pair_cases as cases
from backend.harness import as_bytecode, compare, emulate, place, region_of, script_for
from backend.pair_cases import errors, held, on_device, trials
from backend.random_regions import in_double
from backend.random_rings import random_ring
from backend.random_waves import Nests
from backend.test_collectives import ALONG_ONE_AXIS

from f2wse.backend import compile_region
from f2wse.backend.arithmetic.pairs import split
from f2wse.backend.placement import Axis
from f2wse.backend.target import Target
from f2wse.ir.text import format_region, parse_region
from f2wse.runtime.wafer import to_words

HARSH = "unfused,flush"
HUGE = np.finfo(np.float64).max
LOST = "a real(8) value has left the range of the device"


def check(tried, folder, target=None):
    """Gives whether each has underflowed."""
    results = on_device([(case.formula, x, y) for case, x, y in tried], folder, target)
    for (case, x, y), (found, underflow) in zip(tried, results, strict=True):
        assert underflow is not None, (case.formula, found)
        error = errors(case, x, y, found)
        wrong = error > case.limit
        assert not wrong.any(), (case.formula, *(each[wrong][:3] for each in (x, y, found, error)))
    return [underflow for _, underflow in results]


def all_trials(group, count):
    return [*trials(group, *cases.ordinary_arguments(count)), *trials(group, *cases.special_arguments())]


@pytest.mark.parametrize(("arithmetic", "arch"), [("", "wse2"), (HARSH, "wse3")])
def test_each_operation_is_within_1e_13(arithmetic, arch, monkeypatch, tmp_path):
    monkeypatch.setenv("F2WSE_EMULATOR_ARITHMETIC", arithmetic)
    x, y = cases.ordinary_arguments(8, seed=1)
    x[::20] = math.nan  # which sends each strip through the scalar code
    tried = [*all_trials(cases.OPERATIONS, 30), *trials(cases.OPERATIONS[:4], x, y)]
    check(tried, tmp_path, Target(arch, (1, 1)))


def test_tests_choices_and_conversions_are_exact(tmp_path):
    check(all_trials(cases.EXACT, 6), tmp_path)


@pytest.mark.parametrize(("part", "arithmetic"), [(slice(8), HARSH), (slice(8, None), "")])
def test_each_function_is_within_1e_12(part, arithmetic, monkeypatch, tmp_path):
    monkeypatch.setenv("F2WSE_EMULATOR_ARITHMETIC", arithmetic)
    check(all_trials(cases.FUNCTIONS[part], 5), tmp_path)


def test_so_are_the_functions_of_whole_vectors(monkeypatch, tmp_path):
    monkeypatch.setenv("F2WSE_EMULATOR_ARITHMETIC", HARSH)
    tried = list(cases.moderate_trials(100))
    assert check(tried, tmp_path) == [False] * 5
    cycles = json.loads((tmp_path / "stats.json").read_text())["cycles"]
    assert cycles < 5 * 151 * 800, "they have taken the scalar way"


def test_results_that_a_pair_holds_are_exact(tmp_path):
    whole = np.arange(1.0, 41) * 977
    wanted = {
        "x / x": whole / whole,
        "sqrt(x * x)": whole,
        "x * 7.0d0 / 7.0d0": whole,
        "pow(x * x, 0.5d0)": whole,
        "double(nint(x * -54321.0d0))": whole * -54321,
        "x * y / s": whole,
        "double(int(x * y * 1000.0d0 / y))": whole * 1000,
        "mod(x * x * 16807.0d0, 2147483647.0d0)": whole * whole * 16807 % 2147483647,
    }
    results = on_device([(formula, whole, 0 * whole + 4099) for formula in wanted], tmp_path)
    assert {f: found.tolist() for f, (found, _) in zip(wanted, results, strict=True)} == {
        formula: want.tolist() for formula, want in wanted.items()
    }


# Each formula with one x and y among harmless ones, and whether that is a fault or an underflow.
BEYOND = [
    ("x * y", 1e20, 1e20, LOST),
    ("x * y / y / y", 1e20, 1e20, LOST),
    ("1.0d0 / (x * y)", 1e20, 1e20, LOST),
    ("min(x * y, 1.0d0)", 1e20, 1e20, LOST),
    ("select(x * y > 1.0d0, x, y)", 1e20, 1e20, LOST),
    ("double(real(x * y))", 1e20, 1e20, LOST),
    ("x + y", 3e38, 3e38, LOST),
    ("x + y", HUGE, 1.0, LOST),
    ("x * 0.25d0", 1e39, 1.0, LOST),
    ("exp(x)", 89.0, 1.0, LOST),
    ("mod(x, y)", 2.0**48, 7.0, LOST),
    ("select(x < 1.0d10, x * y, y)", HUGE, 1e20, False),
    ("x * y", 0.0, 1e-24, False),
    ("x * y", 1e-10, 1e-10, False),
    ("x * y", 1e-12, -5e-13, True),
    ("x * y", 1e-24, 1e-24, True),
    ("x * y * 1.0d30", 1e-24, 1e-24, True),
    ("x * x", 1e-13, 1.0, True),
    ("x * 0.25d0", 2e-24, 1.0, True),
    ("x * 1.0d-22", 1e-24, 1.0, True),
    ("x / y", 1e-24, 1e24, True),
    ("x / 10.0d0", 1e-24, 1.0, True),
    ("exp(x)", -56.0, 1.0, True),
    ("exp(x)", -900.0, 1.0, True),
]


def test_what_leaves_the_range_is_reported(monkeypatch, tmp_path):
    monkeypatch.setenv("F2WSE_EMULATOR_ARITHMETIC", HARSH)
    runs = [(formula, [1.0, 2.0, x, 0.0, 3.0], [1.0, 2.0, y, 1.0, 3.0]) for formula, x, y, _ in BEYOND]
    found = [value if flag is None else flag for value, flag in on_device(runs, tmp_path)]
    assert [(*case[:3], outcome) for case, outcome in zip(BEYOND, found, strict=True)] == BEYOND


def test_values_beyond_the_range_are_copied_and_compared(tmp_path):
    x, y = np.array(
        [[HUGE, -HUGE, 2.0**130, 2.0**130, 1.5, math.inf], [3e38, 2.0, HUGE, 2.0**130, HUGE, HUGE]]
    )
    runs = [(formula, x, y) for formula in ("select(x < y, x, y)", "min(x, y)", "-max(-x, -y)")]
    for found, _ in on_device(runs, tmp_path):
        assert found.tolist() == held(np.minimum(x, y)).tolist()


def test_constants_and_inputs_are_split_alike():
    values = [
        *np.random.default_rng(0).normal(size=280) * 10.0 ** np.arange(-35, 35, 0.25),
        0.1,
        -999.9,
        HUGE,
    ]
    values += [1 + 2.0**-23 + 2.0**-24 - 2.0**-52, 1e300, 1e39]
    assert [split(float(value)) for value in values] == [tuple(words) for words in to_words(values, "f64")]
    assert held(held(values)).tolist() == held(values).tolist()


# Strips that overlap, planes that exceed a strip, an update in place, and parts in other types.
IN_STRIPS = """
scalar inout total: f64
scalar inout peak: f64
field inout u: f64[1:5, 1:8, 1:33]
field inout v: f64[1:5, 1:8, 1:33]
field inout w: f32[1:5, 1:8, 1:33]
field inout m: bool[1:5, 1:8, 1:33]
apply u over [1:5, 1:8, 2:32] = u[$0,$1,$2] * 0.7d0 + v[$0,$1,$2-1] * double(abs(w[$0,$1,$2])) + double($1)
apply v over [2:5, 1:6, 1:33] = select(m[$0,$1,$2], u[$0-1,$1+1,$2], v[$0,$1,$2] / 3.0d0)
apply m over [1:5, 2:7, 1:33] = v[$0,$1,$2] > u[$0,$1-1,$2] - 3.0d0
apply w over [1:5, 1:8, 1:33] = real(v[$0,$1,$2] * double(w[$0,$1,$2]))
reduce total over [1:5, 1:8, 1:33] by add = u[$0,$1,$2] * v[$0,$1,$2]
reduce peak over [1:5, 1:8, 1:33] by max = abs(v[$0,$1,$2])
"""


@pytest.mark.parametrize("is_bytecode", [False, True])
def test_tiles_that_are_larger_than_the_registers(is_bytecode, monkeypatch, tmp_path):
    place(monkeypatch, Axis("x", 1, 5, 2), Axis("y", 1, 8, 8), Axis("z", 1, 33, 33))
    if is_bytecode:
        as_bytecode(monkeypatch)
    compare(region_of(3, IN_STRIPS), tmp_path)
    assert (tmp_path / "interpreter.csl").exists() == is_bytecode


def test_a_long_step_grows_by_a_few_bytes_for_each_operation(monkeypatch):
    def code_bytes(statements):
        lines = [f"field inout u{n}: f64[1:9, 1:8]" for n in range(5)]
        for n in range(statements):
            a, b, c = (f"u{(n + k) % 5}[$0, $1]" for k in range(3))
            lines.append(f"apply u{n % 5} over [2:{8 - n % 2}, 1:8] = {n % 7}.5d0 * {a} + {b} * {c} - {b}")
        return compile_region(region_of(2, "\n".join(lines)), {}, Target(fabric=(1, 1))).code_bytes

    as_bytecode(monkeypatch)
    assert (code_bytes(80) - code_bytes(40)) / (40 * 4) < 10


def doubled(region):
    return parse_region(in_double(format_region(region)))


def test_waves(monkeypatch, tmp_path):
    nests = Nests(4)
    region = doubled(nests.region())
    place(monkeypatch, *nests.axes())
    compare(region, tmp_path)
    assert "halo.hand_on" in (tmp_path / "pe.csl").read_text()


def test_periodic_edges(tmp_path):
    region, target = random_ring(1)
    compare(doubled(region), tmp_path, target)


def test_reductions_along_one_axis(tmp_path):
    compare(region_of(2, in_double(ALONG_ONE_AXIS)), tmp_path, Target(fabric=(3, 2)))


def test_reductions_of_special_values(tmp_path):
    lines = ["field in u: f64[1:90]", *(f"scalar inout s_{how}: f64" for how in ("add", "max", "min"))]
    lines += [f"reduce s_{how} over [1:90] by {how} = u[$0]" for how in ("add", "max", "min")]
    region, runs = region_of(1, "\n".join(lines)), []
    for odd in ([math.nan, 2.0], [math.inf, -3.0], [math.inf, -math.inf], [3e38, 3e38]):
        u = np.ones(90)
        u[[7, 70]] = odd
        runs.append({"u": u, "s_add": 0.0, "s_max": -HUGE, "s_min": HUGE})
    seen = [value for _, value in emulate(region, tmp_path, Target(fabric=(3, 1)), script_for(region, runs))]
    inf, nan = math.inf, math.nan
    np.testing.assert_array_equal(seen[:9], [nan, 2, 1, inf, inf, -3, nan, inf, -inf])
    assert seen[9:] == [LOST]


def test_a_wide_star_fits_few_pes(tmp_path):
    """Only if the shifted copies are few, and no longer than the part of the column that is used."""
    arms = [f"u[$0, $1{r:+}, $2] + u[$0, $1, $2{r:+}] + u[$0{r:+}, $1, $2]" for r in (-4, -3, -2, 2, 3, 4)]
    lines = [f"field inout {name}: f64[1:20, 1:12, 1:14]" for name in "uvw"]
    lines.append(f"apply v over [8:13, 5:8, 5:10] = w[$0, $1, $2] * ({' + '.join(arms)})")
    lines.append("apply w over [1:20, 1:12, 1:14] = w[$0, $1, $2] * u[$0, $1, $2]")
    compare(region_of(3, "\n".join(lines)), tmp_path, Target(fabric=(3, 2), roles=("z", "y", "x")))
