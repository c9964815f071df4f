"""Grids of different spacing."""

import pytest
from backend.harness import compare
from backend.random_spacings import random_case, random_estimate


@pytest.mark.parametrize("seed", range(5))
def test_random_hierarchies_agree_with_the_evaluator(seed, tmp_path, monkeypatch):
    monkeypatch.setattr("f2wse.backend.spacing.tiles.estimate", random_estimate(seed))
    region, target = random_case(seed)
    compare(region, tmp_path, target, seed=seed)
