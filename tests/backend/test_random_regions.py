import pytest
from backend.harness import compare
from backend.random_regions import random_case


@pytest.mark.parametrize("seed", range(30))
def test_emitted_csl_agrees_with_the_evaluator(seed, tmp_path):
    region, target = random_case(seed)
    compare(region, tmp_path, target, seed=seed)
