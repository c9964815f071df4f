import pytest
from backend.harness import compare
from backend.random_regions import in_both_kinds, in_double, random_case


@pytest.mark.parametrize("seed", range(30))
def test_emitted_csl_agrees_with_the_evaluator(seed, tmp_path):
    region, target = random_case(seed)
    compare(region, tmp_path, target, seed=seed)


@pytest.mark.parametrize(("seed", "change"), [(30, in_double), (32, in_both_kinds), (33, in_both_kinds)])
def test_so_does_that_in_double_precision(seed, change, tmp_path):
    region, target = random_case(seed, change)
    compare(region, tmp_path, target, seed=seed)
