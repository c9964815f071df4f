"""A visit under `f2wse check`.

The original loop runs, so each call-out runs once. Before a call-out and at the end, the program *meets*
the device, and what it then puts is compared. After the call-out it *resumes*, and puts what it wrote.
A call-out in a procedure cannot name its callers' variables, so they *locate* those before the call.
"""

import math
from collections.abc import Callable, Collection
from enum import Enum, auto

import numpy as np

from f2wse.host.check.compare import cause_of, gap, gaps, magnitude, relative
from f2wse.host.check.findings import Cause, CheckRequest, Difference, RegionFindings
from f2wse.host.check.witnesses import Witness, Witnesses, branches_on_reals, mutants_of
from f2wse.host.devices import Devices
from f2wse.host.protocol import Array, Layout
from f2wse.host.visit import ON_HOST, Visit, Warn
from f2wse.ir.nodes import CallOut, Region, Type
from f2wse.ir.reference_support import undefined
from f2wse.ir.walk import statements
from f2wse.passes.specialise import specialise
from f2wse.passes.steps import STEPS_LIMIT

FOLLOWING = -2  # from the first run: the original loop is to run, with its hooks
NOT_NOW = -1  # from a hook
UNHOOKED = -4  # from a hook: the rest of this visit is not checked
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
        self.tolerance = request.tolerance
        self.findings = findings
        self.most_steps = most_steps
        self.following = False
        self.puts = Puts.SENT
        self.witnesses: Witnesses | None = None
        self.ahead: int | None = None  # where the device waits, until the original gets there
        self.at = 0  # where they met last
        self.depth = 0  # of call-outs under way: one may reach the hooks of another
        self.steps = 0
        self.cut = False
        self.largest = 0.0  # magnitude in any real array
        self.held: dict[str, Array] = {}  # what the host would hold if the device did the work
        self.located: dict[str, Layout] = {}
        self.call_outs = {s.number: s for s in statements(region.body) if isinstance(s, CallOut)}
        self.shown: list[tuple[str, Layout, Array]] = []

    def run(self) -> int:
        if self.most_steps:
            self.put(STEPS_LIMIT, Layout(Type.INT, 4, (), 0, ()), np.array(self.most_steps, np.int32))
        self.ahead = super().run()
        if self.ahead == ON_HOST:
            return ON_HOST
        special, findings = specialise(self.region, self.sizes), self.findings
        mutants = {m: r for m, r in mutants_of(special).items() if findings.blind_spots.setdefault(m, True)}
        self.witnesses = Witnesses(special, mutants)
        for name, value in self.inputs.items():
            self.witnesses.put(name, value)
        arrays = [value for value in self.inputs.values() if value.size > 1]
        if arrays and findings.blind_spots.setdefault(UNIFORM, True):
            findings.blind_spots[UNIFORM] = all(np.all(value == value.flat[0]) for value in arrays)
        findings.branches_on_reals = branches_on_reals(special)
        findings.visits += 1
        self.following, self.puts = True, Puts.IGNORED
        return FOLLOWING

    def wants(self, name: str) -> bool:
        """A statement that is inlined twice is two call-outs, and its hooks offer the names of both."""
        if self.puts is Puts.IGNORED or not self.at:
            return self.puts is not Puts.IGNORED
        call_out = self.call_outs[self.at]
        return name in (call_out.reads if self.puts is Puts.COMPARED else call_out.writes)

    def put(self, name: str, layout: Layout, value: Array) -> None:
        if not self.wants(name):
            return
        if self.puts is Puts.COMPARED:
            self.shown.append((name, layout, value))
        else:
            super().put(name, layout, value)
            self.held[name] = value
            if self.witnesses:
                self.witnesses.put(name, value)

    def meet(self, numbers: Collection[int]) -> int:
        """The original has come to one of these call-outs; 0 is the end. Gives the device's."""
        if 0 in numbers:  # even by a jump out of a call-out
            self.following &= not self.depth
            self.depth = 0
        self.depth += 1
        if not self.following or self.depth > 1:
            return NOT_NOW
        self.at = super().run() if self.ahead is None else self.ahead
        self.ahead = None
        if self.witnesses:
            self.witnesses.run()
        if self.at not in numbers:
            self._part(numbers)
            return NOT_NOW
        if self.witnesses and self.witnesses.stops != {self.at}:  # they can explain nothing from here on
            self._expose(lambda _: True)
            self.witnesses = None
        self._expose(lambda mutant: mutant.stop != self.at)
        self.puts = Puts.COMPARED
        return self.at

    def resume(self) -> int:
        self.depth -= 1
        if not self.following or self.depth:
            return NOT_NOW
        self.puts = Puts.SENT
        return self.at

    def step(self) -> int:
        """The original starts a step. Gives 0 if the check ends here, as a meeting at the end does."""
        if not self.following or self.depth:
            return NOT_NOW
        if self.steps == self.most_steps:
            self.cut = True
            return self.meet([0])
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
        self.puts = Puts.IGNORED

    def _place(self, number: int | None) -> str:
        if not number:
            return "the end" if number == 0 else "a fault"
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

    def _compare(self, name: str, layout: Layout, original: Array) -> None:
        device = self.get(name, layout, self.held.get(name) if layout.item_bytes == 8 else None)
        if layout.type is Type.BOOL:
            original, device = original != 0, device != 0
        if not original.size:
            return
        is_real = layout.type is Type.REAL
        limit = self.tolerance * magnitude(original) if is_real else 0
        cause: Cause | None = "unknown"
        if self.witnesses:
            exact = self.witnesses.exact.get(name)
            self._expose(lambda mutant: gap(mutant.get(name), exact) > limit)
            rounded = [witness.get(name) for witness in self.witnesses.rounded]
            if name not in self.inputs and (self.at or self.cut):  # then it may not all be set yet
                unset = gaps(rounded[0], undefined((), rounded[0].dtype.type)) == 0
                original, device, exact, *rounded = (
                    np.where(unset, np.zeros_like(value), value)
                    for value in (original, device, exact, *rounded)
                )
            cause = cause_of(original, device, exact, rounded)
        distances = gaps(original, device)
        index = np.unravel_index(distances.argmax(), distances.shape)
        distance, scale = float(distances[index]), magnitude(original)
        # In real(4) the original knows a small difference of large numbers no better than the device does.
        cancelled = is_real and layout.item_bytes == 4 and cause == "precision"
        cancelled &= limit < distance <= self.tolerance * self.largest
        error = relative(distance, self.largest if cancelled else scale)
        self.findings.note(
            Difference(
                name,
                error if math.isfinite(error) and (is_real or not error) else None,
                tuple(int(at) + low for at, (low, _) in zip(index, self._bounds(name), strict=True)),
                str(original[index]),
                str(device[index]),
                (f"after step {self.steps}" if self.cut else f"at {self._place(self.at)}") + self._visit(),
                cause if distance > limit and not cancelled else None,
                cancelled,
            )
        )
