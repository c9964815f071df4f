"""A visit under `f2wse check`.

The original loop runs, so each call-out runs once. Before a call-out and at the end, the program *meets*
the device, and what it then puts is compared. After the call-out it *resumes*, and puts what it wrote.
"""

import math
from collections.abc import Callable, Collection
from enum import Enum, auto

import numpy as np

from f2wse.folder.findings import Cause, CheckRequest, Difference, RegionFindings
from f2wse.host.check.compare import cause_of, gap, gaps, magnitude, relative
from f2wse.host.check.witnesses import (
    PAIR_BITS,
    Witness,
    Witnesses,
    branches_on_reals,
    mutants_of,
    within_f32,
)
from f2wse.host.devices import Devices
from f2wse.host.guards import Warn
from f2wse.host.protocol import FOLLOWING, NOT_NOW, ON_HOST, UNHOOKED, Action, Array, Layout, Link
from f2wse.host.values import widened
from f2wse.host.visit import SIZE, Visit
from f2wse.ir.nodes import Intent, Region, Type
from f2wse.ir.reference_support import undefined
from f2wse.ir.refusal import Refusal
from f2wse.passes.aliases import merged
from f2wse.passes.pipeline import specialise
from f2wse.passes.steps import STEPS_LIMIT
from f2wse.passes.switches import without_dead
from f2wse.precision.flow import Flow

UNIFORM = "mixed up the elements of its arrays"


class Puts(Enum):
    IGNORED = auto()
    COMPARED = auto()
    SENT = auto()


class CheckedVisit(Visit):
    def __init__(
        self,
        region: Region,
        devices: Devices,
        warn: Warn,
        request: CheckRequest,
        findings: RegionFindings,
        most_steps: int | None,
    ) -> None:
        """With `most_steps`, the region's time loop ends after that many."""
        super().__init__(region, devices, warn)
        self.request = request
        self.is_single = devices.settings.precision == "single"
        self.accurate: Collection[str] = ()  # the variables that have 14 digits on the device
        self.findings = findings
        self.most_steps = most_steps
        self.is_open = True
        self.following = False
        self.puts = Puts.SENT
        self.witnesses: Witnesses | None = None
        self.ahead: int | None = None  # where the device waits, until the original gets there
        self.depth = 0  # of call-outs under way, since one may come to its own hooks again
        self.steps = 0
        self.cut = False
        self.largest = 0.0  # magnitude in any real array
        self.shown: list[tuple[str, Layout, Array]] = []

    @property
    def hooks(self) -> int:
        return FOLLOWING if self.following else UNHOOKED

    def run(self) -> int:
        if self.most_steps:
            self.put(STEPS_LIMIT, Layout(Type.INT, 4, (), 0, ()), np.array(self.most_steps, np.int32))
        self.ahead = self._advance()
        if self.ahead is None:
            return ON_HOST
        source = merged(without_dead(self.source, self.guards.sizes), self.guards.same)
        special, findings = specialise(source, self.program()[1]), self.findings
        self.accurate = () if self.is_single else Flow(source).accurate
        mutants = {m: r for m, r in mutants_of(special).items() if findings.blind_spots.setdefault(m, True)}
        self.witnesses = Witnesses(special, mutants, self.is_single)
        inputs = {name: value for name, value in self.inputs.items() if name in self.guards.declared}
        for name, value in inputs.items():
            self.witnesses.put(self.guards.same.get(name, name), value)
        arrays = [value for value in inputs.values() if value.size > 1]
        if arrays and findings.blind_spots.setdefault(UNIFORM, True):
            findings.blind_spots[UNIFORM] = all(np.all(value == value.flat[0]) for value in arrays)
        findings.branches_on_reals = branches_on_reals(special)
        findings.visits += 1
        self.following, self.puts = True, Puts.IGNORED
        return FOLLOWING

    def _advance(self) -> int | None:
        """Runs the device to its next stop. Gives None if it fails."""
        with self.or_on_host():
            return None if self.on_host else self._run()
        return None

    def decline(self, refusal: Refusal | None) -> None:
        if refusal and not self.on_host:
            self.findings.unfinished = self.findings.unfinished or refusal.reason
        self.at, self.following, self.puts = 0, False, Puts.IGNORED
        super().decline(refusal)

    def close(self) -> None:
        self.is_open = self.following = False
        super().close()

    def wants(self, name: str) -> bool:
        """A statement that is inlined twice is two call-outs, and its hooks offer the names of both."""
        if name in self.dead:
            return False
        if self.puts is Puts.IGNORED or not self.at:
            return self.puts is not Puts.IGNORED
        call_out = self.call_outs[self.at]
        if self.puts is Puts.COMPARED:
            return name in call_out.reads
        return name in call_out.writes or name.startswith(SIZE)

    def put(self, name: str, layout: Layout, value: Array) -> None:
        if not self.wants(name):
            return
        if self.puts is Puts.COMPARED:
            self.shown.append((name, layout, value))
        elif not self.following:
            super().put(name, layout, value)
        else:
            with self.or_on_host():
                self.send(name, layout, value)
            if self.witnesses and name in self.guards.declared:
                self.witnesses.put(self.guards.same.get(name, name), value)

    def hook(self, action: Action, text: str, link: Link) -> int:
        match action:
            case Action.MEET:
                answer = self._meet(self.call_outs_at(text) if text else [0])
            case Action.RESUME:
                answer = self._resume(self.call_outs_at(text))
            case Action.STEP:
                return self._step()
            case _:
                return super().hook(action, text, link)
        self.trail.copy_out(link)
        for name, layout in self.trail.places.items():
            if self.wants(name):
                self.put(name, layout, link.peek(layout))
        return answer

    def _meet(self, numbers: Collection[int]) -> int:
        """The original has come to one of these call-outs; 0 is the end."""
        if self.depth and 0 in numbers:  # it has jumped out of a call-out
            self.following = False
        if self.depth or not numbers:
            self.depth += self.at in numbers
            return NOT_NOW
        stop, self.ahead = self._advance() if self.ahead is None else self.ahead, None
        if stop is None:
            return NOT_NOW
        if 0 not in numbers and self.is_uneventful(numbers):
            self.ahead = stop
            return NOT_NOW
        if self.witnesses:
            self.witnesses.run()
        if stop not in numbers:
            self._part(numbers)
            return NOT_NOW
        if self.witnesses and self.witnesses.stops != {stop}:  # they can explain nothing from here on
            self._expose(lambda _: True)
            self.witnesses = None
        self._expose(lambda mutant: mutant.stop != stop)
        if self.witnesses and self.witnesses.single and self.witnesses.single.stop != stop:
            self._note_single(1.0)
            self.witnesses.single = None
        self.depth, self.puts = 1, Puts.COMPARED
        return stop

    def _resume(self, numbers: Collection[int]) -> int:
        if not self.depth or self.at not in numbers:
            return NOT_NOW
        self.depth -= 1
        if self.depth:
            return NOT_NOW
        self.puts = Puts.SENT
        return self.at

    def _step(self) -> int:
        """The original starts a step. Gives 0 if the check ends here, as a meeting at the end does."""
        if self.depth:
            return NOT_NOW
        if self.steps == self.most_steps:
            self.cut = True
            return self._meet([0])
        self.steps += 1
        self.findings.steps += 1
        return NOT_NOW

    def settle(self) -> None:
        """Any request but a put ends the puts that a hook has asked for."""
        if not self.following:
            return
        shown, self.shown = self.shown, []
        sizes = (magnitude(value) for _, layout, value in shown if layout.type is Type.REAL and value.ndim)
        self.largest = max([self.largest, *sizes])
        for name, layout, value in shown:
            self._compare(name, layout, value)
        self.following = self.puts is not Puts.COMPARED or self.at != 0
        self.findings.finished += not self.following
        self.puts = Puts.IGNORED

    def _place(self, number: int) -> str:
        if not number:
            return "the end"
        source = self.call_outs[number].source
        return (
            f"line {source.line}"
            if source.file == self.region.source.file
            else f"{source.file}:{source.line}"
        )

    def _visit(self) -> str:
        return f" in visit {self.findings.visits}" if self.findings.visits > 1 else ""

    def _part(self, numbers: Collection[int]) -> None:
        """The device has not come to the same place as the original."""
        cause: Cause = "unknown"
        if self.witnesses:
            stops = self.witnesses.stops
            cause = "precision" if len(stops) > 1 else "device" if stops <= set(numbers) else "front-end"
        parting = Difference(
            "", None, (), self._place(min(numbers)), self._place(self.at), self._visit(), cause
        )
        self.findings.parting = self.findings.parting or parting
        self.following, self.puts = False, Puts.IGNORED

    def _expose(self, differs: Callable[[Witness], bool]) -> None:
        """A mistake that has shown once need not be tried again."""
        mutants = self.witnesses.mutants if self.witnesses else {}
        for mistake in [mistake for mistake, mutant in mutants.items() if differs(mutant)]:
            self.findings.blind_spots[mistake] = False
            del mutants[mistake]

    def _note_single(self, error: float) -> None:
        if not self.is_single:
            self.findings.single_error = min(max(self.findings.single_error or 0.0, error), 1.0)

    def _compare(self, name: str, layout: Layout, original: Array) -> None:
        device = widened(self.fetched[name], layout, self.held.get(name))
        if layout.type is Type.BOOL:
            original, device = original != 0, device != 0
        if not original.size:
            return
        is_real = layout.type is Type.REAL
        own = self.guards.same.get(name, name)
        is_accurate = own in self.accurate
        tolerance = self.request.double_tolerance if is_accurate else self.request.single_tolerance
        limit = tolerance * magnitude(original) if is_real else 0
        cause: Cause | None = "unknown"
        if self.witnesses:
            single = self.witnesses.single.get(own) if self.witnesses.single else original
            exact = self.witnesses.exact.get(own)
            self._expose(lambda mutant: gap(mutant.get(own), exact) > limit)
            rounded = [witness.get(own) for witness in self.witnesses.rounded]
            if name not in self.guards.having(Intent.IN, Intent.INOUT) and (self.at or self.cut):
                # It may not all be set yet.
                unset = gaps(rounded[0], undefined((), rounded[0].dtype.type)) == 0
                original, device, exact, single, *rounded = (
                    np.where(unset, np.zeros_like(value), value)
                    for value in (original, device, exact, single, *rounded)
                )
            cause = cause_of(original, device, exact, rounded, 2.0 ** -(PAIR_BITS if is_accurate else 23))
            if self.witnesses.single:
                distance = gap(within_f32(single), within_f32(original))
                self._note_single(relative(distance, magnitude(within_f32(original)) * is_real))
        distances = gaps(original, device)
        index = np.unravel_index(distances.argmax(), distances.shape)
        distance, scale = float(distances[index]), magnitude(original)
        # Unless it is narrowed, a small difference of large numbers is hardly better known in the original.
        cancelled = is_real and (layout.item_bytes == 4 or not self.is_single) and cause == "precision"
        cancelled &= limit < distance <= tolerance * self.largest
        error = relative(distance, self.largest if cancelled else scale)
        self.findings.note(
            Difference(
                name,
                error if math.isfinite(error) and (is_real or not error) else None,
                tuple(int(at) + low for at, (low, _) in zip(index, self.guards.bounds(name), strict=True)),
                str(original[index]),
                str(device[index]),
                (f"after step {self.steps}" if self.cut else f"at {self._place(self.at)}") + self._visit(),
                cause if distance > limit and not cancelled else None,
                cancelled,
                self.region.spelled(name),
                tolerance * is_real,
            )
        )
