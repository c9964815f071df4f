"""The fields that the launcher holds for the program, and how the host can work them out again.

A result stays on the device. It remembers the step that made it, and that step its inputs. So if the device
is lost, or a value leaves its range, the IR's evaluator repeats the steps since the host last had them.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Any

import numpy as np

from f2wse.host.protocol import Array
from f2wse.host.residence import Contents
from f2wse.psyclone.invokes.meshes import Key, Placement
from f2wse.psyclone.invokes.programs import Program

# A longer history is cut by a fetch. A step counts its inputs from the host, and this much for itself.
MOST_HISTORY_BYTES = 2**28
STEP_BYTES = 2**12
SMALLEST, LARGEST = 2.0**-84, 2.0**127  # the scales at which the device keeps all its digits

_numbers = count()


def scale_of(values: Iterable[Array]) -> float:
    """The greatest magnitude, or NaN."""
    return float(np.max([0.0, *(np.abs(value).max(initial=0) for value in values)]))


def is_in_range(values: Iterable[Array]) -> bool:
    """Zero is not, since it is what an underflow leaves."""
    return SMALLEST <= scale_of(values) < LARGEST


@dataclass(eq=False, slots=True)
class Step:
    """One launch."""

    program: Program
    inputs: Mapping[str, "Part"]
    results: dict[str, Array] = field(default_factory=dict)  # once the host has repeated it
    number: int = field(default_factory=lambda: next(_numbers))
    history_bytes: int = 0
    is_doubtful: bool = False  # whether it or an earlier one had an input beyond the device's range

    def __post_init__(self) -> None:
        known = [part.known for part in self.inputs.values() if part.is_new and part.known is not None]
        earlier = [part.step for part in self.inputs.values() if part.step and part.known is None]
        self.history_bytes = STEP_BYTES + sum(value.nbytes for value in known)
        self.history_bytes += max((step.history_bytes for step in earlier), default=0)
        self.is_doubtful = any(part.is_doubtful for part in self.inputs.values())


@dataclass(eq=False, slots=True)
class Part:
    """One array of a field at one time, or another input of a step."""

    value: Array | None = None  # in the kind of the source
    step: Step | None = None  # that made it, under this name
    name: str = ""
    contents: Contents | None = None  # as the device has it
    _is_beyond_range: bool | None = None

    @property
    def known(self) -> Array | None:
        if self.step and self.step.results:
            self.settle(self.step.results[self.name])
        return self.value

    @property
    def is_new(self) -> bool:
        """To the device."""
        return self.contents is None

    @property
    def is_doubtful(self) -> bool:
        if (value := self.known) is None:
            return bool(self.step and self.step.is_doubtful)
        if self._is_beyond_range is None:
            # What a new field holds by chance is mostly subnormal. NaN needs no care, since it spreads.
            sizes = np.abs(value if value.dtype == np.float64 else 1.0)
            is_small = (sizes >= np.finfo(np.float64).tiny) & (sizes < SMALLEST)
            self._is_beyond_range = bool(np.any(is_small | (sizes >= LARGEST)))
        return self._is_beyond_range

    def settle(self, value: Array) -> None:
        self.value, self.step = value, None


def work_out(parts: Iterable[Part]) -> None:
    """On the host. Each step lets go of its inputs, so that few values are held at a time."""
    steps: set[Step] = set()
    pending = list(parts)
    while pending:
        part = pending.pop()
        if part.known is None and part.step and part.step not in steps:
            steps.add(part.step)
            pending += part.step.inputs.values()
    order = sorted(steps, key=lambda step: -step.number)
    steps.clear()
    while order:
        step = order.pop()
        inputs: dict[str, Any] = {name: part.known for name, part in step.inputs.items()}
        step.results, step.inputs = step.program.on_host(inputs), {}


@dataclass(eq=False, slots=True)
class Resident:
    """A field or an operator."""

    placement: Placement
    dtype: np.dtype[Any]
    parts: dict[Key, Part]  # empty until it is read or written
    is_on_host: bool = True  # whether the program's memory is up to date

    def spread(self, flat: Array) -> None:
        self.parts = {key: Part(flat[places]) for key, places in self.placement.places.items()}

    def gathered(self) -> Array:
        """Once all its parts are known."""
        flat = np.empty(self.placement.size, self.dtype)
        for key, places in self.placement.places.items():
            flat[places] = self.parts[key].known
        return flat
