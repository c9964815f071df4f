"""Restarts. A stage that meets an obstacle decides something, and the next attempt begins from the Fortran.

Unrolling a loop or leaving a statement to the host changes what every earlier stage would have found, so
to begin again is simpler than to repair. Decisions only grow, which is why the attempts come to an end.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from types import MappingProxyType
from typing import Literal as OneOf
from typing import TypeVar

from f2wse.analysis.effects import Path
from f2wse.codes import Code
from f2wse.loopir.nodes import Declined, Index, Key, Origin

T = TypeVar("T")

MOST_ATTEMPTS = 200


@dataclass(frozen=True, slots=True)
class Decisions:
    """What the earlier attempts at one region have settled."""

    hosted: Mapping[Key, Declined] = field(default_factory=lambda: MappingProxyType({}))  # call-outs, and why
    # Pairs of an arm that settings decide and a statement whose version for the device does without it.
    avoided: Mapping[tuple[Key, Key], Declined] = field(default_factory=lambda: MappingProxyType({}))
    unrolled: frozenset[object] = frozenset()  # the keys of loop counters
    tiles: frozenset[object] = frozenset()  # those among them that are unrolled for an unknown length too
    # For the keys of counters that subscripts divide: how many iterations of the loop are made one.
    phases: Mapping[object, int] = field(default_factory=lambda: MappingProxyType({}))
    varying: frozenset[Path] = frozenset()  # integers that a procedure without source is taken to change
    private: frozenset[Key] = frozenset()  # nests that get copies even of the arrays that outlive them
    pools: frozenset[Path] = frozenset()  # arrays that hold grids, so that each dummy in them is an overlay
    has_lists: bool = False  # integer arrays in subscripts are taken for lists of neighbours
    unversioned: bool = False  # no nest gets a second version for selectors that coincide at times
    # Why there were too few axes. From then on, the outer of two loops along a column is a sweep.
    crowded: tuple[Declined, ...] = ()
    is_one_line: bool = False  # splitting components left a single axis, and a recurrence runs along it
    fixed_grid: bool = False  # guards rule out the branches that would change the grid
    narrow_grid: bool = False  # short dimensions are axes, and not components
    sees_products: bool = False  # the time loop may have products with a fixed matrix
    has_products: bool = False  # they become statements of the region
    # f2wse/frontend/pauses.py takes these two, between one series of attempts and the next.
    sampled: frozenset[Path] = frozenset()  # arrays whose parts in output lists the device works out
    opened: frozenset[object] = frozenset()  # calls that are inlined although they do little but print

    def unroll(self, loops: Iterable[Index], over_tiles: bool = False) -> Restart | None:
        """A restart with these loops unrolled, unless that has been tried."""
        fresh = {loop.key for loop in loops} - self.unrolled
        tiles = self.tiles | fresh if over_tiles else self.tiles
        return (
            Restart("unrolled", replace(self, unrolled=self.unrolled | fresh, tiles=tiles)) if fresh else None
        )

    def host(self, problems: Iterable[Declined]) -> Stop:
        """Leaves each problem's statement to the host, or the one around it if that was not enough."""
        more: dict[Key, Declined] = {}
        avoided: dict[tuple[Key, Key], Declined] = {}
        for problem in problems:
            first = problem.nest or problem.origin
            origins = first.chain() if first else ()
            origin = next((o for o in origins if o.key not in self.hosted and not o.is_host_version), None)
            if origin and (arms := self.avoidable(problem, origin)):
                avoided |= arms
            elif origin is None or origin.outer is None:
                return GiveUp(problem, self)
            else:
                more.setdefault(origin.key, problem)
        return Restart("hosted" if more else "avoided", self.with_hosted(more).with_avoided(avoided))

    def avoidable(self, problem: Declined, around: Origin) -> dict[tuple[Key, Key], Declined]:
        """What to add to `avoided`, if the problem lies in an arm inside `around` that settings decide."""
        culprit, key = problem.origin, around.key
        inside = culprit and culprit.outer and next((o for o in culprit.outer.chain() if o.key == key), None)
        arms = culprit.arms[len(inside.arms) :] if culprit and inside else ()
        arm = next((arm for arm in reversed(arms) if arm.keys and not arm.is_needed), None)
        if arm is None or (around.outer is None and all(each.is_usual for each in arms)):
            return {}
        return {(own, key): problem for own in arm.keys if (own, key) not in self.avoided}

    def with_avoided(self, more: Mapping[tuple[Key, Key], Declined]) -> Decisions:
        return replace(self, avoided=MappingProxyType({**self.avoided, **more}))

    def with_hosted(self, more: Mapping[Key, Declined]) -> Decisions:
        return replace(self, hosted=MappingProxyType({**self.hosted, **more}))

    def taken(self) -> set[tuple[str, object]]:
        """Each single decision, under the name of its field."""
        sets = {
            name: getattr(self, name)
            for name in ("hosted", "avoided", "unrolled", "phases", "varying", "private", "pools")
        }
        flags = ("has_lists", "unversioned", "crowded", "is_one_line", "narrow_grid", "fixed_grid")
        return {
            *((name, member) for name, members in sets.items() for member in members),
            *((name, True) for name in flags if getattr(self, name)),
        }


@dataclass(frozen=True, slots=True)
class Restart:
    """Asks for another attempt. `decision` names the field of `decisions` that has grown."""

    decision: OneOf[
        "hosted",
        "avoided",
        "unrolled",
        "phases",
        "varying",
        "private",
        "pools",
        "has_lists",
        "unversioned",
        "crowded",
    ]
    decisions: Decisions


@dataclass(frozen=True, slots=True)
class GiveUp:
    """No decision would help."""

    problem: Declined
    decisions: Decisions


Stop = Restart | GiveUp


def settle(attempt: Callable[[Decisions], T | Stop], decisions: Decisions) -> T | GiveUp:
    """The only restart loop. It repeats the attempt until that asks for no other."""
    for _ in range(MOST_ATTEMPTS):
        outcome = attempt(decisions)
        if not isinstance(outcome, Restart):
            return outcome
        before, after = decisions.taken(), outcome.decisions.taken()
        if not before <= after or all(name != outcome.decision for name, _ in after - before):
            raise ValueError(f"a restart must keep all decisions, and add to `{outcome.decision}`")
        decisions = outcome.decisions
    problem = Declined(Code.LIMIT, f"over {MOST_ATTEMPTS} of its statements would have to run on the host")
    return GiveUp(problem, decisions)
