"""What the device's range will do to a region, judged by rehearsals from one state of its variables.

A rehearsal shows only the next steps. Two things lie farther ahead. A front that spreads into zeros grows a
tail of ever smaller values, so seeds of such sizes are put into those zeros. And what is lost in a tail
matters in the end if small values grow from step to step.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from f2wse.host.doubles.patches import Patches, least_of, magnitude_of, patches_for, sizes_of
from f2wse.host.doubles.rehearsal import OPEN_STEPS, Rehearsal, errors_in, twins
from f2wse.host.exposure import Span
from f2wse.host.protocol import Array
from f2wse.ir import nodes as ir
from f2wse.precision.flow import Flow
from f2wse.precision.formats import Format

LOST = 2.0**-130  # a value that the device takes for zero
SEEDS = (2.0**-33, 2.0**-44, 2.0**-65, LOST)  # fourth powers, cubes and squares of the first three are lost
TAIL = 2.0**-50  # of a field's magnitude: a smaller value is no mere result of cancellation
MOST_GROWTH = math.log(2.0**30)


@dataclass(slots=True)
class Outlook:
    errors: dict[str, float] = field(default_factory=dict)  # in what the host is given
    later_errors: dict[str, float] = field(default_factory=dict)  # once the tails have grown
    magnitudes: dict[str, float] = field(default_factory=dict)
    parting: ir.Source | None = None  # a test that comes out differently
    fading: set[str] = field(
        default_factory=set
    )  # the fields that have, or will have, values under the range
    growing: str | None = None  # a field in which such values grow
    has_overflowed: bool = False
    stirred: set[str] = field(default_factory=set)  # the fields that are not zero throughout after some steps

    @property
    def is_clear(self) -> bool:
        return not (any(self.errors.values()) or self.parting or self.fading)


def _lasting_change(sizes: Array, steps: float) -> Array:
    """The logarithm of the factor by which a size will change, from three successive ones.

    A rate counts for as long as it will last at the pace at which it changes.
    """
    with np.errstate(all="ignore"):
        before, rate = np.diff(np.log(sizes), axis=0)
        change = rate * np.fmin(steps, np.abs(rate / (rate - before)) / 2)
    return np.where(np.isfinite(change), change, 0.0)


@dataclass(frozen=True, slots=True)
class Stage:
    """A region, and a state to rehearse it from."""

    flow: Flow
    format: Format
    integers: Mapping[str, int]
    bounds: Mapping[str, tuple[Span, ...]]
    state: Mapping[str, Array]
    is_late: bool
    faded: Collection[str]  # those that are zero on the device, whatever the state says
    filled: Collection[str]  # names whose circles have a value beyond the range

    def outlook(self, fading: Collection[str] = ()) -> Outlook:
        """`fading` are the fields of which an earlier outlook has said so."""
        patches = patches_for(self.flow.region, self.bounds, self.state)
        plain = self.rehearsal(patches, visits_all_arms=not self.faded).run()  # a source would hide the loss
        found = Outlook(dict(plain.errors), {}, dict(plain.magnitudes), plain.parting, set(fading))
        found.has_overflowed = plain.has_overflowed
        evolving = [name for name in plain.history[-1] if name in self.flow.written]
        found.stirred = {name for name in evolving if plain.history[2:] and plain.values[name][0].any()}
        reach = {name: self.reach(name, plain) for name in evolving}
        if tails := {name: least for name, least in reach.items() if least <= SEEDS[0]}:
            seeded = self.seeded(patches, tails, plain)
            found.later_errors, found.parting = dict(seeded.errors), found.parting or seeded.parting
        found.fading |= {
            name for name in evolving if reach[name] < self.format.floor or self.decays(name, plain)
        }
        found.growing = self.growing(patches, found.fading) if found.fading else None
        return found

    def rehearsal(self, patches: Patches, visits_all_arms: bool = True) -> Rehearsal:
        made = Rehearsal(
            self.flow, self.format, patches, self.integers, self.bounds, self.is_late, visits_all_arms
        )
        made.filled = self.filled
        fields = {each.name: each for each in self.flow.region.fields}
        for name, value in self.state.items():
            if name in fields:
                value = np.broadcast_to(patches.of(fields[name], self.bounds[name], value), patches.shape)
            elif not value.ndim:
                value = value.reshape([1] * len(patches.shape))
            made.values[name] = twins(value, self.format)
            if name in self.faded:
                made.values[name][1] = 0
        return made

    def reach(self, name: str, plain: Rehearsal) -> float:
        """The smallest value that a tail of the field may come to."""
        history = [step[name][0] for step in plain.history if name in step]
        whole = self.state.get(name, history[-1])
        least, reach = least_of(whole), math.inf
        if least < TAIL * magnitude_of(whole) or least < self.format.floor:
            reach = 0.0 if least < self.format.floor and not whole.all() else least
        if np.count_nonzero(whole) < 7 / 8 * whole.size:
            for before, after in pairwise(history):
                newest, least = least_of(after[before == 0]), least_of(before)
                if newest < least < math.inf:
                    reach = min(reach, least * (newest / least) ** min(plain.most_turns, OPEN_STEPS))
        return reach

    def decays(self, name: str, plain: Rehearsal) -> bool:
        """Whether the whole field may fall below the range, whatever becomes of it afterwards."""
        sizes = np.array([sizes_of(step[name][0]).max() for step in plain.history[:3] if name in step])
        if len(sizes) < 3 or not sizes.all():
            return False
        return bool(
            _lasting_change(sizes, plain.most_turns) < math.log(self.format.floor) - math.log(sizes[0])
        )

    def seeded(self, patches: Patches, tails: Mapping[str, float], plain: Rehearsal) -> Rehearsal:
        """The patches as they are, and once more for each size of seed."""
        made, random = self.rehearsal(patches.repeated(1 + len(SEEDS))), np.random.default_rng(0)
        sizes = np.repeat([0.0, *SEEDS], patches.shape[0]).reshape(-1, *[1] * self.flow.region.rank)
        for name in sorted(tails.keys() & made.values.keys()):
            value, last = made.values[name], plain.history[-1][name][0]
            signs = [sign for sign in (-1, 1) if (sign * last > 0).any()] or [1]
            seeds = sizes * random.uniform(0.5, 1, value.shape[1:]) * random.choice(signs, value.shape[1:])
            is_seeded = (np.abs(value[0]) < sizes) & (sizes >= tails[name])
            made.values[name] = np.where(is_seeded, np.stack([seeds, seeds * (sizes > LOST)]), value)
        return made.run()

    def growing(self, patches: Patches, fading: set[str]) -> str | None:
        """The same small value is put everywhere, so that only growth on the spot changes it."""
        made = self.rehearsal(patches, visits_all_arms=False)
        names = sorted(fading & made.values.keys())
        for name in names:
            made.values[name] = np.stack([np.full(patches.shape, size) for size in (LOST, 0.0)])
        for _ in range(3):  # a region without a time loop is most likely visited again and again
            if len(made.history) < 4:
                made.history[-1:] = []
                made.run()
        for name in names if len(made.history) >= 3 else ():
            lost = np.array(
                [errors_in(step[name]).reshape(patches.shape[0], -1) for step in made.history[-3:]]
            )
            if np.quantile(_lasting_change(np.median(lost, axis=2), OPEN_STEPS), 0.75) > MOST_GROWTH:
                return name
        return None
