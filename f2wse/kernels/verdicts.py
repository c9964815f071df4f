"""Compares whole fields, and picks the samples that are worth a run on the device."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from f2wse.kernels.arguments import Argument
from f2wse.kernels.samples import Array, Sample

TOLERANCE = 1e-4
STABLE = TOLERANCE / 8  # the most that rounding the inputs may move the original's own results
MOST_TRIALS = 4  # more only for fields that are still unwritten

Fields = Mapping[Argument, Array]


@dataclass(frozen=True, slots=True)
class Trial:
    """A sample, and what the original kernel makes of it."""

    sample: Sample
    expected: Fields

    def changed(self, field: Argument) -> Array:
        return np.asarray(self.expected[field] != self.sample.values[field])

    @property
    def traits(self) -> frozenset[tuple[object, ...]]:
        return self.sample.traits | {("wrote", field) for field in self.expected if self.changed(field).any()}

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


def largest_difference(trial: Trial, actual: Fields) -> Difference:
    """Each element is measured against itself or, if that is larger, the median of what the kernel wrote.

    So one huge value hides nothing. Integers must be equal, and a NaN differs from everything.
    """
    worst = Difference(0.0, "")
    for field, expected in trial.expected.items():
        sizes = np.abs(expected.astype(float))
        written = sizes[trial.changed(field) & (sizes > 0)]
        typical = np.median(written if written.size else sizes)
        with np.errstate(all="ignore"):
            errors = np.abs(actual[field].astype(float) - expected) / np.maximum(sizes, typical)
        errors = np.where(np.isnan(errors) | (expected.dtype.kind == "i"), np.inf, errors)
        errors[actual[field] == expected] = 0
        place = np.unravel_index(np.argmax(errors), errors.shape)
        if errors[place] > worst.error:
            element = f"{field.name}({', '.join(str(index + 1) for index in place)})"
            text = f"{element} is {actual[field][place]:.8g}, where gfortran gives {expected[place]:.8g}"
            worst = Difference(float(errors[place]), text)
    return worst


def pick(trials: Sequence[Trial], done: Sequence[Trial] = ()) -> list[Trial]:
    """Greedily: first for the fields that they write and their meshes, then for switches and signs."""
    chosen: list[Trial] = []
    covered = {trait for trial in done for trait in trial.traits}

    def gain(trial: Trial) -> tuple[int, int, int, int]:
        new = trial.traits - covered
        return sum(trait[0] in ("wrote", "mesh") for trait in new), len(new), trial.novelty, trial.variety

    while trials:
        best = max(trials, key=gain)
        essential, others, *_ = gain(best)
        if not essential and (not others or len(done) + len(chosen) >= MOST_TRIALS):
            break
        chosen.append(best)
        covered |= best.traits
    return chosen
