"""Decides at each stop of the device whether its range may have changed a result."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from f2wse.codes import Code
from f2wse.host.doubles.outlook import LOST, SEEDS, Outlook, Stage
from f2wse.host.doubles.patches import least_of, magnitude_of, sizes_of
from f2wse.host.doubles.traits import Traits
from f2wse.host.guards import Guards
from f2wse.host.protocol import Array
from f2wse.ir.nodes import Field, Table
from f2wse.ir.refusal import Refusal
from f2wse.precision.formats import SINGLES

FALLEN = 2.0**-20  # of its first magnitude: a residual that is smaller has lost digits to cancellation anyway


def _outline(value: Array) -> tuple[int, ...]:
    """States that agree in this need only one rehearsal."""
    if value.dtype.kind != "f":
        return (int(value).bit_length(),) if not value.ndim else ()
    ends = (least_of(value), float(sizes_of(value).max(initial=0.0)))
    return *(math.frexp(end)[1] // 4 for end in ends), 8 * int(np.count_nonzero(value)) // max(value.size, 1)


def _rough_outline(value: Array) -> tuple[int, bool]:
    return math.frexp(magnitude_of(value))[1] // 16, least_of(value) < SEEDS[2]


def _code(outlook: Outlook) -> Code:
    return Code.OVERFLOW if outlook.has_overflowed else Code.UNDERFLOW


class RangeWatch:
    def __init__(self, traits: Traits, guards: Guards, first: Mapping[str, Array]) -> None:
        """`first` are the inputs, without garbage."""
        self.traits, self.guards = traits, guards
        self.first = first
        self.state = dict(first)  # the latest that is known of each variable
        self.start: Outlook | None = None
        self.latest: Outlook | None = None
        self.outline: object = None  # of the state from which that was made
        self.outlines: dict[str, tuple[Array, object]] = {}
        self.is_stale = False
        self.is_final = False  # whether the device has ended in that state
        self.filled: set[str] = set()  # the names whose circles have a value beyond the range
        self.magnitudes: dict[str, float] = {}  # of each result, when it was last seen

    def learn(self, name: str, value: Array) -> None:
        self.state[name], self.is_stale = value, True

    def has_drifted(self, results: Mapping[str, Array]) -> bool:
        """Whether a result has just become zero, or a field has other magnitudes than at the last look."""
        if any(self.magnitudes.get(name) and not value.any() for name, value in results.items()):
            return True
        pairs = ((results[name], self.state[name]) for name in self.traits.evolving if name in results)
        return any(_rough_outline(now) != _rough_outline(before) for now, before in pairs)

    def judge(self, results: Mapping[str, Array], note: Callable[[str], None]) -> None:
        """Raises Refusal."""
        if self.start is None:
            self.start = self.outlook(self.first, is_late=False)
        if self.is_stale:
            self.is_stale, self.latest = False, self.outlook(self.state, is_late=True)
        outlooks = [self.start, self.latest or self.start]
        for name, value in results.items():
            self.judge_result(name, value, outlooks)
        for outlook in outlooks:
            if outlook.parting:
                reason = "a test depends on a value beyond the range of the device"
                raise Refusal(_code(outlook), reason, outlook.parting)
            if outlook.growing:
                raise self.refusal(
                    outlook.growing, "has values below the range of the device, which would grow"
                )
        # A field may be shown in part, as the loop goes on, and never be a result.
        shown = {n: self.state[n] for n in (*self.traits.printed, *self.traits.magnified) if n in self.state}
        for name, value in {**shown, **results}.items():
            if value.ndim and self.is_computed(name):
                self.judge_tail(name, value, any(name in outlook.fading for outlook in outlooks), note)

    def judge_tail(self, name: str, value: Array, is_fading: bool, note: Callable[[str], None]) -> None:
        floor = self.traits.format.floor
        has_tail = least_of(value) < floor
        if has_tail or (is_fading and not value.all()):
            text = "has values below the range of the device, which"
            if place := self.traits.magnified.get(name):
                raise self.refusal(name, f"{text} matter at {place}")
            if place := self.traits.printed.get(name):
                advice = "set F2WSE_IGNORE_TAILS=1 if zeros will do for them"
                raise self.refusal(name, f"{text} are written at {place}; {advice}")
        if has_tail:
            note(
                f"{self.guards.region.spelled(name)} falls from {magnitude_of(value):.0e} to under "
                f"{floor:.0e}; such small values have fewer digits on the device, and from 1e-38 are zero"
            )

    def refusal(self, name: str, text: str, code: Code = Code.UNDERFLOW) -> Refusal:
        return self.guards.refusal(code, f"{self.guards.region.spelled(name)} {text}")

    def is_computed(self, name: str) -> bool:
        traits = self.traits
        return name in traits.circles and traits.circles[name].is_computed and name in traits.flow.written

    def judge_result(self, name: str, value: Array, outlooks: list[Outlook]) -> None:
        traits, is_real = self.traits, value.dtype.kind == "f"
        size = self.magnitudes[name] = magnitude_of(value) if is_real else 0.0
        first = outlooks[0].magnitudes.get(name, 0.0)
        is_residual = traits.converges and size < FALLEN * first
        format = traits.format if name in traits.formats and not is_residual else SINGLES
        if name in traits.probes:
            size = max(size, *(outlook.magnitudes.get(name, 0.0) for outlook in outlooks))
        elif self.is_computed(name) and 0 < size < format.floor:
            raise self.refusal(name, f"is no larger than {size:.0e}, too small for the range of the device")
        for outlook in outlooks:
            error = outlook.errors.get(name, 0.0)
            if size or not is_real:  # a result may be zero because no tail has reached it
                error = max(error, outlook.later_errors.get(name, 0.0))
            if error > format.tolerance * size:
                raise self.refusal(name, "depends on a value beyond the range of the device", _code(outlook))

    def outline_of(self, item: tuple[str, Array]) -> object:
        """It is worked out once for each value, since a call-out may come in every step."""
        name, value = item
        if name not in self.outlines or self.outlines[name][0] is not value:
            self.outlines[name] = value, _outline(value)
        return name, self.outlines[name][1]

    def faded(self, state: Mapping[str, Array]) -> dict[str, Array]:
        """For those that are zero throughout and have not always been, what they may truly hold."""
        traits, found = self.traits, {}
        stirred = self.start.stirred if self.start and self.is_final else set()
        for name in (name for name in (*traits.evolving, *traits.running) if not state[name].any()):
            first = self.first[name]
            if first.any():
                found[name] = np.asarray(first * (LOST / sizes_of(first).max(initial=LOST)))
            elif name in stirred and name in traits.sources(name):
                found[name] = np.full(first.shape, LOST)
        return found

    def outlook(self, state: Mapping[str, Array], is_late: bool) -> Outlook:
        traits, guards = self.traits, self.guards
        faded = self.faded(state)
        state = {**state, **faded}
        fading = self.start.fading if self.start else set()
        outline = (is_late, *sorted(fading), *guards.sizes.values(), *map(self.outline_of, state.items()))
        if self.latest and outline == self.outline:
            return self.latest
        self.outline = outline
        if (found := traits.clear.get(outline)) is None:
            arrays: list[Field | Table] = [*traits.region.fields, *traits.region.tables]
            bounds = {array.name: guards.bounds(array.name) for array in arrays}
            stage = Stage(
                traits.flow, traits.format, guards.integers, bounds, state, is_late, faded, self.filled
            )
            found = stage.outlook(fading)
        if found.is_clear:
            traits.clear[outline] = found
        return found
