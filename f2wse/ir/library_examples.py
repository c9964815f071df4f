"""Made-up index arrays, for the test in a library region's folder. Random integers would be no matrix.

The text from the first comment on is copied into reference.py, after that of `library_support`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from f2wse.ir.library_support import Obstacle, points_of
from f2wse.ir.reference_support import Array, attribute

# Inputs for the folder's own test

LONGEST_ROW = 6


class Role(NamedTuple):
    kind: str  # index, order, length, starts (of rows), or within (each row)
    limits: Any  # gives its lowest and its highest value
    starts: str = ""  # the array whose rows it points within


class Triangle(NamedTuple):
    """At each point of the domain, the index at `place` must lie in this `direction` from `diagonal`."""

    domain: Any
    place: Any
    diagonal: Any
    direction: int
    has_diagonal: bool


class Examples(dict):  # type: ignore[type-arg]
    """The arrays are made when the first is asked for, which only the test does."""

    def __init__(self, device: Any, scalars: Any, roles: dict[str, Role], triangles: list[Triangle]) -> None:
        super().__init__({name: value for name, value in scalars.items() if name not in roles})
        self.device, self.roles, self.triangles = device, roles, triangles

    def __contains__(self, name: object) -> bool:
        return name in self.roles or super().__contains__(name)

    def __missing__(self, name: str) -> Any:
        device = self.device()
        device.initial = self.blank
        device.run()
        # A triangle's first and last rows hold nothing, or their diagonal alone.
        for edge in (1, 0):
            made = self.made_up(device.state, edge)
            try:
                for call in getattr(device, "calls", ()):
                    pattern = call.pattern(device.state)
                    if pattern:
                        call.supplies(pattern, device.state)
                for matrix in getattr(device, "matrices", {}).values():
                    matrix.listed(device.state)
                break
            except Obstacle:
                continue
        self.update(made)
        return made[name]

    def blank(self, name: str, kind: Any, intent: str, bounds: Any = ()) -> Any:
        return np.full([max(int(high) - int(low) + 1, 0) for low, high in bounds], self.get(name, 1), kind)[
            ()
        ]

    def made_up(self, state: Any, edge: int) -> dict[str, Any]:
        random, made = np.random.default_rng(0), {}
        limits = {name: tuple(map(int, role.limits(state))) for name, role in self.roles.items()}
        for name, role in sorted(self.roles.items(), key=lambda item: item[1].kind == "within"):
            held, (low, high) = getattr(state, attribute(name)), limits[name]
            if not isinstance(held, Array):
                made[name] = np.int32(high)
                setattr(state, attribute(name), made[name])
                continue
            count = held.data.size
            if role.kind == "starts":
                longest = min(LONGEST_ROW, (high - low + 1) // max(count - 1, 1))
                lengths = random.integers(min(longest, 1), longest + 1, max(count - 1, 0))
                lengths[:1] = lengths[-1:] = min(edge, longest)
                values = low + np.append(0, np.cumsum(lengths))
            elif role.kind == "order":
                values = np.resize(low + random.permutation(max(min(high - low + 1, count), 1)), count)
            elif role.kind == "within":
                starts = np.pad(made[role.starts].ravel(), (0, count), "edge")
                values = (starts[:count] + starts[1 : count + 1]) // 2
            else:
                values = random.integers(low, max(low, high) + 1, count)
            held.data[...] = values[:count].reshape(held.data.shape)
            made[name] = held.data
        for triangle in self.triangles:
            points = points_of(triangle.domain, state)
            if points.shape[0]:
                name, addresses = points.place(triangle.place, state)
                diagonal = points.of(triangle.diagonal, state)
                room = np.abs(limits[name][triangle.direction > 0] - diagonal)
                distance = np.ceil(room * random.random(len(room)))
                if triangle.has_diagonal:
                    distance[np.append(diagonal[1:] != diagonal[:-1], True)] = 0
                made[name].put(addresses, diagonal + triangle.direction * distance.astype(np.int32))
        return made
