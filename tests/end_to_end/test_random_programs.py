"""A few seeded programs. benchmarks/random_programs.py runs many."""

import pytest
from end_to_end.random_programs import check, programs
from hypothesis import HealthCheck, Phase, given, seed, settings


@pytest.mark.parametrize("number", [1, 2])
def test_random_programs_match_gfortran(number, tmp_path):
    outcomes = []

    @seed(number)
    @settings(
        max_examples=6,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(programs())
    def agree(program):
        outcomes.append(check(program, tmp_path))

    agree()
    assert any(outcome.whole for outcome in outcomes), "nothing was offloaded, so nothing was tested"
