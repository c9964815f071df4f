"""A few seeded programs. benchmarks/random_programs.py runs many."""

import pytest
from end_to_end.random_programs.check import check
from end_to_end.random_programs.comparison import difference
from end_to_end.random_programs.program import draw


def test_random_programs_match_gfortran(tmp_path):
    outcomes = [check(draw(1, number), tmp_path) for number in range(1, 7)]
    assert any("time loop" in outcome.offloaded for outcome in outcomes), "nothing was tested"


def test_the_rarer_forms_are_drawn():
    drawn = {form for number in range(200) for forms in draw(1, number).forms.values() for form in forms}
    assert drawn >= {"levels in records", "levels in a pool", "recursive cycles", "submodules", "long steps"}


def test_a_nudge_moves_only_thresholds():
    for number in range(100):
        own, nudged = (draw(1, number, nudge).text for nudge in (0, 5e-6))
        assert own == nudged.replace("0.137195", "0.137190").replace("-0.219365", "-0.219370")


@pytest.mark.parametrize(
    ("expected", "actual", "agrees"),
    [
        ("a 1.000000E-30 NaN 0.0", "a 1.000001E-30 NaN -1E-37", True),
        ("a 1.000E-30\nb 1E+30", "a 1.001E-30\nb 1E+30", False),
        ("a 0.0", "a NaN", False),
        ("a NaN", "a 0.0", False),
        ("b 1E+30", "b Infinity", False),
        ("x -0.0", "x 0.0", False),
        ("x 1.0000000", "x 1.0000001", False),
        ("a 0.0 0.0", "a 0.0", False),
    ],
)
def test_the_comparison(expected, actual, agrees):
    assert (difference(expected, actual, {"a": 1e-30, "b": 1e30}, 2e-5) is None) == agrees
