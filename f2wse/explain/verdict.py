"""Whether the whole program would be faster on a wafer. docs/explain.md gives the reasoning."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from f2wse.backend.target import MOST_ARRAY_BYTES
from f2wse.explain import machine
from f2wse.explain.machine import duration
from f2wse.explain.model import Budget, Fact, Verdict
from f2wse.ir.nodes import Source

SHORTEST_RUN = 0.2  # seconds; a shorter one is mostly the program's start, and says little of a step
_PARTS = ("load", "copies", "pauses", "steps")


@dataclass(frozen=True, slots=True)
class _Item:
    """Seconds that one region spends on one part: once, and in each of the program's steps."""

    part: str
    budget: Budget
    once: float
    each: float

    def seconds(self, steps: float) -> float:
        return self.once + steps * self.each


def verdict(
    budgets: Sequence[Budget], steps: int | None, measured: float | None, system: str, shared: bool = False
) -> Verdict:
    """`steps` is the user's word for their number, and `measured` the original's time.

    `shared` says that one program is likely to hold all the regions.
    """
    run = _Run(budgets, steps, shared)
    facts = [("a step", run.meaning()), *((part, run.part(part)) for part in _PARTS)]
    facts += [(f"on a {system}", run.total()), ("on this CPU", run.cpu(measured))]
    facts += run.conclusion(measured)
    return Verdict(f"The whole program on a {system}, modelled", tuple(facts))


def _place(source: Source) -> str:
    return f"{source.file}:{source.line}"


def _about(count: float) -> str:
    """To two digits, since no figure here has more."""
    return f"{max(math.ceil(float(f'{count:.2g}')), 1):,}"


class _Run:
    """The program's steps are those of the region with most work, or of the host's loop around that."""

    def __init__(self, budgets: Sequence[Budget], steps: int | None, shared: bool) -> None:
        self.budgets = budgets
        self.shared = shared
        self.main = main = max(budgets, key=lambda b: b.cpu * b.likely_steps * (b.visits or 1))
        self.steps = steps or (main.visits if main.host_loop else main.steps)
        self.step_is_visit = main.host_loop is not None or not main.has_loop
        self.items = [item for budget in budgets for item in self._items(budget)]
        self.cpu_once, self.cpu_each = (
            sum(budget.cpu * budget.likely_steps * self._visits(budget)[when] for budget in budgets)
            for when in (0, 1)
        )
        if not self.step_is_visit:
            self.cpu_once -= main.cpu * main.likely_steps
            self.cpu_each += main.cpu

    def _visits(self, budget: Budget) -> tuple[int, int]:
        """In all, and in each of the program's steps."""
        shares_loop = budget.host_loop is not None and budget.host_loop == self.main.host_loop
        is_stepped = shares_loop or (budget is self.main and self.step_is_visit)
        return (0, 1) if is_stepped else (budget.visits or 1, 0)

    def _items(self, budget: Budget) -> Iterator[_Item]:
        once, each = self._visits(budget)
        load = machine.load_seconds(math.prod(budget.pes)) * (budget is self.main or not self.shared)
        yield _Item("load", budget, *((load * once, load * each) if budget.takes_turns else (load, 0)))
        yield _Item("copies", budget, budget.copies * once, budget.copies * each)
        counts = once * budget.likely_steps, each * budget.likely_steps
        if budget is self.main and not self.step_is_visit:
            counts = 0, 1
        for part, seconds in (("pauses", budget.pauses), ("steps", (budget.cycles or 0) / machine.CLOCK)):
            yield _Item(part, budget, seconds * counts[0], seconds * counts[1])

    def _sums(self, part: str | None = None) -> tuple[float, float]:
        items = [item for item in self.items if part in (None, item.part)]
        return sum(item.once for item in items), sum(item.each for item in items)

    def _time(self, once: float, each: float) -> str:
        if not each:
            return duration(once) if once else "none"
        if self.steps is None:
            return f"{duration(once)}, and " * bool(once) + f"{duration(each)} a step"
        return f"{duration(once + self.steps * each)}, at {duration(each)} a step"

    def meaning(self) -> str:
        main = self.main
        what = (
            f"an iteration of the loop at {_place(main.source)}"
            if main.has_loop
            else f"a visit to {main.name}"
        )
        if main.host_loop:
            what = f"an iteration of the host's loop at {_place(main.host_loop)}"
        if self.steps is None:
            return f"{what}; only a run knows how many there are, so give --steps"
        return f"{what}; there {'is 1' if self.steps == 1 else f'are {self.steps:,}'}"

    def part(self, part: str) -> str:
        text = self._time(*self._sums(part))
        if part == "load" and any(math.prod(b.pes) < machine.SMALLEST_LOAD_PES for b in self.budgets):
            text += f"; that is for {machine.SMALLEST_LOAD_PES:,} PEs, since no smaller load has been timed"
        if part == "steps" and self.main.cycles is not None:
            width, height = self.main.pes
            text += f"; {self.main.name} takes {self.main.cycles:,} cycles on {width}x{height} PEs"
        if part == "steps" and (missing := [b.name for b in self.budgets if b.cycles is None]):
            text = f"{text}; " * any(self._sums(part)) + f"not modelled for {', '.join(missing)}"
        return text

    def total(self) -> str:
        least = "at least " * any(budget.cycles is None for budget in self.budgets)
        return f"{least}{self._time(*self._sums())}, without what stays on the host"

    def cpu(self, measured: float | None) -> str:
        if measured is not None:
            text = f"{duration(measured)} for the whole program, measured at -O2"
            return text + "; too short to tell a step's time" * (measured < SHORTEST_RUN)
        if not self.cpu_each:
            return "not estimated; --time-cpu measures it"
        return f"roughly {self._time(self.cpu_once, self.cpu_each)}, an estimate; --time-cpu measures it"

    def conclusion(self, measured: float | None) -> Iterator[Fact]:
        once, each = self._sums()
        cpu_once, cpu_each, basis = self.cpu_once, self.cpu_each, "by the estimate for the CPU"
        if measured is not None and measured >= SHORTEST_RUN and self.steps:
            cpu_once, cpu_each, basis = 0, measured / self.steps, "if all the measured time goes into steps"
        if not cpu_each:
            yield "verdict", "none without a step's time on the CPU"
            yield "best change", self.change(self.steps or 1, False)
            return
        if each >= cpu_each:
            text = f"a step takes {duration(each)} on the wafer and {duration(cpu_each)} on the CPU"
            yield "verdict", f"the wafer wins at no number of steps: {text}, {basis}"
            yield "best change", self.change(1, True)
            return
        even = max(once - cpu_once, 0) / (cpu_each - each)
        is_bound = any(budget.cycles is None for budget in self.budgets)
        text = f"the wafer wins from {'no fewer than' if is_bound else 'about'} {_about(even)} steps, {basis}"
        if self.steps and not is_bound:
            ratio = (cpu_once + self.steps * cpu_each) / (once + self.steps * each)
            times = f"{max(ratio, 1 / ratio):.1f}" if 0.1 < ratio < 10 else _about(max(ratio, 1 / ratio))
            text += f"; this run would be {times} times {'faster' if ratio > 1 else 'slower'}"
        yield "verdict", text
        # Steps that cost half the CPU's time hold a run back however long it is.
        yield "best change", self.change(self.steps or even, each > cpu_each / 2)

    def change(self, steps: float, for_a_step: bool) -> str:
        """What would shrink the largest item, of a step or of the run."""
        item = max(self.items, key=lambda item: item.each if for_a_step else item.seconds(steps))
        once, each = self._sums()
        share = item.each / each if for_a_step else item.seconds(steps) / (once + steps * each)
        return f"{self._remedy(item)} ({item.part}: {share:.0%} of {'a step' if for_a_step else 'the run'})"

    def _remedy(self, item: _Item) -> str:
        budget = item.budget
        if budget.host_loop and (item.part == "copies" or (item.part == "load" and budget.takes_turns)):
            return f"make the host's loop at {_place(budget.host_loop)} one that is offloaded whole"
        if item.part == "copies" and item.each:
            return f"let {budget.name} do many steps at each visit, in a time loop"
        if item.part == "pauses" and budget.dearest_pause:
            return f"run the statement at {_place(budget.dearest_pause)} less often, or after the loop"
        if item.part == "steps" and 2 * budget.distance > (budget.cycles or 0):
            return f"let the steps of {budget.name} cross the grid less often, in sums or periodic edges"
        if item.part == "steps" and math.prod(budget.pes) < machine.SMALLEST_LOAD_PES:
            return "use a larger grid, or a larger --fabric: most of the wafer is idle"
        if item.part == "steps":
            return f"do less arithmetic in a step of {budget.name}; --html shows where its time goes"
        crowding = math.prod(budget.pes) / machine.SMALLEST_LOAD_PES
        if item.part == "load" and crowding > 2 and crowding * budget.pe_bytes < MOST_ARRAY_BYTES / 2:
            side, saved = math.isqrt(machine.SMALLEST_LOAD_PES), item.once - machine.load_seconds(0)
            return f"give --fabric {side}x{side}, which has slower steps but loads {duration(saved)} sooner"
        if item.part == "load" and len(self.budgets) > 1 and not self.shared:
            least = min(self.budgets, key=lambda b: b.cpu * b.likely_steps * (b.visits or 1))
            return f"keep {least.name} on the host, or join it to {self.main.name}: each region is a load"
        return "give one run more steps, or a larger grid"
