"""Compares whole fields, and picks the samples that are worth a run on the device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from f2wse.psyclone.check.distributions import Array
from f2wse.psyclone.check.samples import Sample
from f2wse.psyclone.kernel.arguments import Argument

MOST_TRIALS = 3  # for switches and signs
MOST_SEEKING_TRIALS = 8  # for terms and outcomes of tests. There is no limit for statements and fields

Fields = Mapping[Argument, Array]


@dataclass(frozen=True, slots=True)
class Accuracy:
    bits: int  # that the device keeps of a significand
    tolerance: float
    name: str  # of such numbers

    @property
    def stable(self) -> float:
        """The most that rounding the inputs may move the original's own results."""
        return self.tolerance / 8

    @property
    def felt(self) -> float:
        """The least that a falsified value must move them, for it to count as compared."""
        return 10 * self.tolerance


SINGLE, PAIRS = Accuracy(24, 1e-4, "32 bits"), Accuracy(44, 1e-9, "pairs of f32")


@dataclass(frozen=True, slots=True)
class Trial:
    """A sample, and what the original kernel makes of it."""

    sample: Sample
    expected: Fields
    hits: frozenset[int] = frozenset()  # the probes that the rewritten kernel passes
    goals: frozenset[tuple[str, int]] = frozenset()  # "required" or "sought", and the number of each it meets
    narrow_error: float = 0.0  # when gfortran computes it with the device's accuracy

    def changed(self, field: Argument) -> Array:
        return np.asarray(self.expected[field] != self.sample.values[field])

    @property
    def traits(self) -> frozenset[tuple[object, ...]]:
        wrote = {("wrote", field) for field in self.expected if self.changed(field).any()}
        return self.sample.traits | self.goals | wrote

    @property
    def variety(self) -> int:
        """How many different values it writes."""
        return sum(len(np.unique(value[self.changed(field)])) for field, value in self.expected.items())

    @property
    def novelty(self) -> int:
        """How many of them are no copy of an input, as a branch for special cases tends to give."""
        inputs = np.concatenate([value.ravel() for value in self.sample.values.values()])
        written = (value[self.changed(field)] for field, value in self.expected.items())
        return sum(len(np.setdiff1d(values, inputs)) for values in written)


@dataclass(frozen=True, slots=True)
class Difference:
    error: float
    text: str


def is_finite(fields: Fields) -> bool:
    """In 32 bits, that is."""
    return all(np.all(np.abs(value) <= np.finfo(np.float32).max) for value in fields.values())


def is_tiny(fields: Fields) -> bool:
    """Whether a result lies below the range in which the device is accurate."""
    return any(np.any((value != 0) & (np.abs(value) < 2.0**-80)) for value in fields.values())


def errors_of(trial: Trial, field: Argument, actual: Array) -> Array:
    """Each element is measured against itself or, if that is larger, the median of what the kernel wrote.

    So one huge value hides nothing. Integers must be equal, and a NaN differs from everything. `actual` may
    hold the field several times, along a first axis.
    """
    expected = trial.expected[field]
    sizes = np.abs(expected.astype(float))
    written = sizes[trial.changed(field) & (sizes > 0)]
    typical = np.median(written if written.size else sizes)
    with np.errstate(all="ignore"):
        errors = np.abs(actual.astype(float) - expected) / np.maximum(sizes, typical)
    errors = np.where(np.isnan(errors) | (expected.dtype.kind == "i"), np.inf, errors)
    return np.where(actual == expected, 0, errors)


def largest_difference(trial: Trial, actual: Fields) -> Difference:
    worst = Difference(0.0, "")
    for field, expected in trial.expected.items():
        if np.array_equal(actual[field], expected):
            continue
        errors = errors_of(trial, field, actual[field])
        place = np.unravel_index(np.argmax(errors), errors.shape)
        if errors[place] > worst.error:
            element = f"{field.name}({', '.join(str(index + 1) for index in place)})"
            text = f"{element} is {actual[field][place]:.8g}, where gfortran gives {expected[place]:.8g}"
            worst = Difference(float(errors[place]), text)
    return worst


def pick(trials: Sequence[Trial], done: Sequence[Trial], tolerance: float) -> list[Trial]:
    """Greedily: first for what a verdict needs, then for the goals that are sought, then for switches.

    The trial that the device's accuracy suits least always goes, so that no verdict comes of avoiding it.
    """
    hardest = max(trials, key=lambda trial: trial.narrow_error, default=None)
    chosen = [hardest] if hardest and hardest.narrow_error > tolerance and not done else []
    covered = {trait for trial in (*done, *chosen) for trait in trial.traits}
    offers = [
        (trial, trial.traits, (-trial.sample.is_aimed, trial.novelty, trial.variety)) for trial in trials
    ]

    def gain(traits: frozenset[tuple[object, ...]]) -> tuple[int, int, int]:
        kinds = [trait[0] for trait in traits - covered]
        return sum(kind in ("wrote", "mesh", "required") for kind in kinds), kinds.count("sought"), len(kinds)

    while offers:
        loaded = {trial.sample.sizes for trial in (*done, *chosen)}  # other sizes cost another device program
        best, traits, _ = max(offers, key=lambda o: (gain(o[1]), o[0].sample.sizes in loaded, o[2]))
        essential, sought, others = gain(traits)
        most = MOST_SEEKING_TRIALS if sought else MOST_TRIALS if others else 0
        if not essential and len(done) + len(chosen) >= most:
            break
        chosen.append(best)
        covered |= traits
    return chosen
