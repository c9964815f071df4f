"""What counts as equal, and as evidence."""

import numpy as np
import pytest

from f2wse.psyclone.check.comparison import SINGLE, Trial, is_finite, largest_difference, pick
from f2wse.psyclone.check.samples import Sample
from f2wse.psyclone.kernel.arguments import Argument, Role

A, B = Argument(Role.FIELD, name="a"), Argument(Role.FIELD, name="b")


def trial(before, after, *traits):
    sample = Sample({field: np.array(value) for field, value in before.items()}, frozenset(traits))
    return Trial(sample, {field: np.array(value) for field, value in after.items()})


@pytest.mark.parametrize(
    ("expected", "actual", "agrees"),
    [
        ([1.0, 2.0, 1e-9], [1.00001, 2.0, 2e-9], True),
        ([1.0, 2.0, 1e30], [1.01, 2.0, 1e30], False),
        ([1.0, 2.0, 0.0], [1.0, 2.0, 0.01], False),
        ([1.0, 2.0, 3.0], [1.0, np.nan, 3.0], False),
        ([1.0, np.nan, 3.0], [1.0, np.nan, 3.0], False),
        ([1, 2, 10**8], [1, 2, 10**8 + 1], False),
    ],
)
def test_elements_are_compared_one_by_one(expected, actual, agrees):
    found = largest_difference(trial({A: [0, 0, 0]}, {A: expected}), {A: np.array(actual)})
    assert (found.error <= SINGLE.tolerance) == agrees


def test_results_must_be_finite_in_32_bits():
    assert [is_finite({A: np.array([x])}) for x in (1e38, 1e39, np.nan)] == [True, False, False]


def test_trials_are_picked_to_write_every_field_on_every_mesh():
    start = {A: [0.0], B: [0.0]}
    first, again = (trial(start, {A: [value], B: [0.0]}, ("mesh", "periodic")) for value in (1.0, 2.0))
    other = trial(start, {A: [0.0], B: [1.0]}, ("mesh", "periodic"))
    closed = trial(start, {A: [1.0], B: [0.0]}, ("mesh", "closed"))
    assert {id(each) for each in pick([first, again, other, closed], [], 1)} == {
        id(first),
        id(other),
        id(closed),
    }
