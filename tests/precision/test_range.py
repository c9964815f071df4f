"""What the launcher makes of real(8) values at the ends of the range, against the evaluator in true f64.

Single precision on the device numpy underflows as a wafer does, and takes milliseconds.
"""

from pathlib import Path

import numpy as np
import pytest

from f2wse.folder.manifest import Manifest
from f2wse.folder.options import Settings
from f2wse.host.devices import Devices
from f2wse.host.doubles.codebook import Codebook
from f2wse.host.protocol import Layout
from f2wse.host.visit import Visit
from f2wse.ir.nodes import Type
from f2wse.ir.reference import load_reference
from f2wse.ir.text import parse_region
from f2wse.precision.copies import Circle
from f2wse.precision.formats import PAIRS, SINGLES
from f2wse.runtime.wafer import from_words, to_words

N, HUGE = 40, np.finfo(float).max
AT = np.arange(1, N + 1)
ROUGH = 0.5 + (7 * AT * AT + 11 * AT) % 23 / 29
FRONT = 1.0 * (AT == 1)
DIFFUSE = "apply u over [2:39] = u[$0] + 0.001d0 * (u[$0-1] - 2.0d0 * u[$0] + u[$0+1])"
RESIDUAL = "abs(r[$0] + u[$0-1] + u[$0+1] - 4.3d0 * u[$0])"
RELAX = "apply u over [2:39] = (r[$0] + u[$0-1] + u[$0+1]) / 4.3d0"


def run(body, steps=6, u=ROUGH, s=0.0):
    """Gives the exact results, the device's or None, and the codes of the warnings."""
    region = parse_region(f"""stencil_ir 1 region r rank 1 {{
        scalar inout s: f64  scalar inout k: i32  scalar local step: i32  scalar local norm: f64
        field in r: f64[1:40]  field inout u: f64[1:40]  field inout w: f64[1:40]
        loop time: step = 1, {steps} {{ {body} }} }}""")
    inputs = {"s": np.array(s), "k": np.array(0, np.int32), "r": ROUGH, "u": u, "w": np.zeros(N)}
    settings, said = Settings(device="numpy", precision="single"), []

    def warn(source, text, code):
        said.append(str(code))

    manifest = Manifest("", settings, {"r": {}})
    visit = Visit(region, Devices(Path(), manifest, settings, lambda *_: None, warn, lambda _: region), warn)
    exact = load_reference(region).Reference()
    for name, value in inputs.items():
        kind = Type.INT if name == "k" else Type.REAL
        visit.put(name, Layout(kind, value.itemsize, value.shape, 0, value.strides), value)
        exact.put(name, value)
    exact.run()
    return {name: exact.get(name) for name in "skuw"}, visit.fetched if visit.run() == 0 else None, said


def assert_agrees(exact, results, said, fill=None):
    assert results, said
    for name, value in exact.items():
        assert np.array_equal(value == fill, results[name] == fill)
        own, other = (np.where(value == fill, 0, each) for each in (value, results[name]))
        assert np.abs(own - other).max() <= 1e-5 * np.abs(own).max(), name


HARMLESS = {
    "a front": (DIFFUSE, {"u": FRONT, "steps": 25}),
    "a pulse": (DIFFUSE, {"u": np.exp(-0.5 * (AT - 4.0) ** 2)}),
    "a limiter in a tail": (
        f"{DIFFUSE} temp d: f64 axes(0) apply d over [1:39] = u[$0+1] - u[$0] apply w over [2:39] = "
        "select(d[$0] * d[$0-1] > 0.0d0, d[$0] * d[$0-1] / (d[$0] + d[$0-1]), 0.0d0)",
        {"u": FRONT, "steps": 25},
    ),
    "a guarded divisor": ("apply w over [1:40] = u[$0] / (abs(u[$0]) + 1.0d-300)", {"u": ROUGH * (AT > 9)}),
    "zeros that stay zeros": (
        "apply u over [1:40] = u[$0] * r[$0] reduce k over [1:40] by add = select(u[$0] > 0.0d0, 1, 0)",
        {"u": ROUGH * (AT > 9), "steps": 50},
    ),
    "a tolerance within reach": (
        f"{RELAX} set norm = 0.0d0 reduce norm over [2:39] by max = {RESIDUAL} "
        "set k = k + 1 if norm < 1.0d-4 { exit time }",
        {"steps": 300},
    ),
}
HARMFUL = {
    "a count of a tail": (
        f"{DIFFUSE} reduce k over [1:40] by add = select(u[$0] > 0.0d0, 1, 0)",
        {"u": FRONT, "steps": 25},
    ),
    "a logarithm of a tail": (
        f"{DIFFUSE} apply w over [1:40] = log(u[$0] + 1.0d-200)",
        {"u": FRONT, "steps": 25},
    ),
    "a tail that grows": (
        f"{DIFFUSE} apply u over [1:40] = 4.0d0 * u[$0] / (1.0d0 + 3.0d0 * u[$0])",
        {"u": FRONT, "steps": 90},
    ),
    "a decay to nothing": ("apply u over [1:40] = 1.0d-20 * r[$0] * u[$0]", {}),
    "a dip": ("apply u over [1:40] = u[$0] * r[$0] * select(step <= 6, 1.0d-7, 1.0d7)", {"steps": 12}),
    "a product that fades": ("set s = s * 1.0d-20", {"s": 1.0}),
    "a pulse that comes and fades": (
        "if step == 1 { apply u over [1:40] = r[$0] } apply u over [1:40] = 1.0d-7 * u[$0]",
        {"u": np.zeros(N), "steps": 9},
    ),
    "small squares": (
        "set s = 0.0d0 reduce s over [1:40] by add = u[$0] * u[$0] set s = sqrt(s)",
        {"u": 1e-25 * ROUGH},
    ),
    "large squares": ("apply w over [1:40] = u[$0] / sqrt(u[$0] * u[$0] + 1.0d0)", {"u": 1e20 * ROUGH}),
    "a small factor": ("apply w over [1:40] = u[$0] * s * 1.0d30 * 1.0d20", {"s": 1e-50}),
    "a sum with a fill value": (
        "apply w over [1:40] = u[$0] + r[$0]",
        {"u": np.where(AT == 7, 1e300, ROUGH)},
    ),
    "a time on a threshold": ("set s = s + 0.1d0 if s >= 0.8d0 { set k = k + 1 }", {"steps": 9}),
}


@pytest.mark.parametrize("case", HARMLESS)
def test_what_changes_no_result_stays_on_the_device(case):
    body, options = HARMLESS[case]
    assert_agrees(*run(body, **options))


@pytest.mark.parametrize("case", HARMFUL)
def test_what_would_change_a_result_goes_to_the_host(case):
    body, options = HARMFUL[case]
    _, results, said = run(body, **options)
    assert results is None and said in (["underflow"], ["overflow"], ["close-call"], ["fault"])


@pytest.mark.parametrize(
    "test",
    [
        f"set norm = 0.0d0 reduce norm over [2:39] by max = {RESIDUAL} if norm < 1.0d-12 {{ exit time }}",
        f"set k = 0 reduce k over [2:39] by max = select({RESIDUAL} > 1.0d-12, 1, 0) "
        "if k == 0 { exit time }",
    ],
    ids=["of a norm", "at every point"],
)
def test_a_tolerance_out_of_reach_ends_the_loop(test):
    assert run(f"{RELAX} {test}", steps=3000)[1:] == (None, ["close-call"])


def test_so_it_does_if_a_cap_comes_soon_after_the_noise():
    test = f"set norm = 0.0d0 reduce norm over [2:39] by max = {RESIDUAL} if norm < 1.0d-9 {{ exit time }}"
    assert run(f"{RELAX} {test}", steps=34)[1:] == (None, ["close-call"])


@pytest.mark.parametrize("fill", [-999.9, 9.9692099683868690e36, 1e300, HUGE])
def test_a_fill_value_comes_back_from_other_elements(fill):
    body = "apply w over [2:40] = select(u[$0-1] == s, u[$0-1], u[$0-1] * u[$0-1])"
    assert_agrees(*run(body, u=np.where(ROUGH > 1, fill, ROUGH), s=fill), fill=fill)


def test_what_is_only_copied_and_compared_keeps_all_its_bits():
    u = 1 / 3 + AT * AT % 7 * 2.0**-54
    u[[3, 7, 9, 11]] = 1e300, -1e-300, 1e299, -0.0
    exact, results, _ = run("apply u over [2:40] = u[$0-1] apply w over [1:40] = max(w[$0], u[$0])", u=u)
    assert all(exact[name].tobytes() == results[name].tobytes() for name in "uw")


@pytest.mark.parametrize("steps", ["set s = s + 0.37d0", "reduce s over [1:40] by add = 0.01d0 * u[$0]"])
def test_times_and_totals_keep_their_digits_in_single_precision(steps):
    exact, results, _ = run(f"{DIFFUSE} {steps}", s=3e8)
    assert results["s"] - 3e8 == pytest.approx(exact["s"] - 3e8, rel=1e-5)
    assert np.array_equal(results["u"][1:-1], results["u"][1:-1].astype(np.float32))


@pytest.mark.parametrize("format", [PAIRS, SINGLES], ids=["pairs", "singles"])
@pytest.mark.parametrize("mark", [0.3, 999.9, 1.0, 1e-30, 1e-300, 1e40])
def test_the_neighbours_of_a_constant_stay_on_their_sides(format, mark):
    book = Codebook(Circle({"u"}, {mark}, is_computed=True), format)
    values = np.array([np.nextafter(mark, 0), mark, np.nextafter(mark, np.inf)])[: 2 if mark > 1e38 else 3]
    codes = book.encode("u", values)
    assert np.all(np.diff(codes) > 0) and codes[0] > 0
    assert np.array_equal(from_words(to_words(codes, "f64"), "f64"), codes)
    assert book.decode("w", codes)[1] == mark
