"""Holds a port against its original kernel, built by gfortran. It needs no build of LFRic."""

import json
import os
import re
import signal
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.resources import files as resources
from pathlib import Path

import numpy as np

from f2wse.diagnostics import InputError
from f2wse.driver import makefile
from f2wse.folder import run_log
from f2wse.folder.options import Settings
from f2wse.fortran.dialect import Dialect
from f2wse.fortran.preprocess import compiler, complaints
from f2wse.fortran.source import flags
from f2wse.fortran.tree import DOUBLE, REAL, Literal
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import Storage
from f2wse.psyclone.check.comparison import (
    PAIRS,
    SINGLE,
    Fields,
    Trial,
    errors_of,
    is_finite,
    is_tiny,
    largest_difference,
    pick,
)
from f2wse.psyclone.check.distributions import Array
from f2wse.psyclone.check.driver_code import (
    driver,
    fields_of,
    read_probed,
    read_results,
    setter,
    write_sample,
)
from f2wse.psyclone.check.evidence import Evidence, Gap, Unverified, combined
from f2wse.psyclone.check.fuzzing import next_draw
from f2wse.psyclone.check.influences import Influences
from f2wse.psyclone.check.probes import NARROW, Probes
from f2wse.psyclone.check.samples import Sample, Sampler, perturbed
from f2wse.psyclone.porter import Body, Port
from f2wse.psyclone.psy_layer.runtime import OPENER, shared_files
from f2wse.psyclone.rewrite.grid_code import GridRoutine, grid_routine, module_of
from f2wse.psyclone.sources.excerpts import Excerpt, Gathering, with_procedures
from f2wse.psyclone.sources.module_manager import ModuleManager

ENOUGH_DRAWS = 10  # these are ordinary ones
SEEKING_DRAWS, MOST_DRAWS = 100, 400  # while any goal is open, and while the verdict depends on one
DEVICE_ROUNDS = 3
HOST_SECONDS, DEVICE_SECONDS = 20, 900  # for a run of the host's driver, and for each sample on the device

# A sample on which the kernel leaves its arrays, overflows, or uses what it never set, shows nothing.
_FLAGS = ("-w", "-ffree-line-length-none", "-ffp-contract=off", "-fno-backtrace")
_BOUNDS = "-fcheck=bounds"
_POISON = ("-finit-real=snan", "-finit-integer=-99999999", "-ftrapv")
_MEANINGFUL = re.compile(r"-f(no-)?(init-|automatic|sign-zero|module-private|max-stack-var-size)")
_OVERRIDES = ("F2WSE_DEVICE", "F2WSE_DIR", "F2WSE_CMADDR", "F2WSE_APPLIANCE")


class Imprecise(Exception):
    """The port differs, but so do its loops when gfortran computes them with the device's accuracy."""


class Mismatch(Exception):
    """The port gives other results than the original."""


def check(port: Port, manager: ModuleManager, settings: Settings, scratch: Path) -> Evidence:
    """Raises Imprecise or Mismatch."""
    bodies = [(body, body.routine) for body in port.bodies if body.routine]
    return combined(
        [Bench(port, body, own, manager, settings, scratch / own.name).examine() for body, own in bodies]
    )


def _compile(folder: Path, *arguments: str | Path) -> None:
    command = [*compiler(), *_FLAGS, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    if done.returncode:
        file, line, text = next(complaints(os.fsdecode(done.stderr)), ("", 0, "it fails"))
        raise Unverified(f"gfortran cannot build it: {os.path.basename(file)}:{line}: {text}")


def _runtime(scratch: Path, sources: Sequence[Path]) -> Path:
    """The objects and modules that all drivers share."""
    folder = scratch / "runtime"
    if not (folder / "built").exists():
        folder.mkdir(exist_ok=True)
        _compile(
            folder,
            "-c",
            _BOUNDS,
            *sources,
            str(resources("f2wse.psyclone").joinpath("fortran/f2wse_probes.f90")),
        )
        (folder / "built").touch()
    return folder


class Bench:
    """One body's drivers. `on-host` runs the rewritten loops, with probes, as gfortran compiles them."""

    def __init__(
        self,
        port: Port,
        body: Body,
        routine: GridRoutine,
        manager: ModuleManager,
        settings: Settings,
        folder: Path,
    ) -> None:
        self.port, self.body, self.routine, self.manager, self.settings = (
            port,
            body,
            routine,
            manager,
            settings,
        )
        self.folder, self.fields = folder, fields_of(body.signature)
        self.variables = dict(self._settable())
        influences = Influences(routine.grid)
        self.sampler = Sampler(body.signature, routine.grid, self.variables, influences)
        exprs = (
            e for statement in loopir.walk(routine.grid.statements) for e in loopir.expressions(statement)
        )
        types = {node.type for expr in exprs for node in loopir.nodes(expr) if not isinstance(node, Literal)}
        narrows = settings.precision == "single" and DOUBLE in types
        self.accuracy = SINGLE if narrows or REAL in types else PAIRS
        self.probes = Probes(routine.grid, influences, narrows)
        self.goals = {
            ("required" if goal.line else "sought", number): goal
            for number, goal in enumerate(self.probes.goals)
        }
        arrays = routine.grid.arrays.items()
        self.outputs = {("wrote", columns.field) for columns, array in arrays if array in routine.written}
        self.environment = {name: value for name, value in os.environ.items() if name not in _OVERRIDES}
        self.draws = 0
        self.compared: list[Trial] = []  # those that the device has run
        self.complaint = ""  # about the latest sample that was of no use

    def verify(self) -> Evidence:
        """Raises Unverified, Imprecise or Mismatch."""
        evidence = self.examine()
        if evidence.shortfall:
            raise Unverified(evidence.shortfall)
        return evidence

    def examine(self) -> Evidence:
        """Raises Imprecise or Mismatch."""
        compared: list[tuple[Trial, float]] = []
        problem = ""
        try:
            self.build()
            for found in self._rounds():
                compared += found
        except Unverified as unverified:
            problem = str(unverified)
        self.compared = [trial for trial, _ in compared]
        traits = {trait for trial, _ in compared for trait in trial.traits}
        unwritten = [field.name for field in self.fields if ("wrote", field) in self.outputs - traits]
        if not problem and not compared:
            problem = f"the device did not run it: {self.complaint}"
        elif not problem and unwritten:
            problem = f"no sample makes it change {', '.join(unwritten)} on the device"
        lines = [(self.port.source_of(goal.line), key, goal) for key, goal in self.goals.items() if goal.line]
        gaps = {Gap(source, goal.how) for source, key, goal in lines if key not in traits}
        gaps.update(Gap(self.port.source_of(line), "is ported") for line in self.routine.grid.left_out)
        return Evidence(
            len(compared),
            tuple(sorted(str(trait[1]) for trait in traits if trait[0] == "mesh")),
            max((error for _, error in compared), default=None),
            frozenset(source for source, _, _ in lines),
            frozenset(gaps),
            problem,
        )

    def _rounds(self) -> Iterator[list[tuple[Trial, float]]]:
        """A guard may leave a sample to the host, and then others must serve."""
        self.draws, self.sampler.has_islands = 0, False
        waiting: list[Trial] = []
        done: list[Trial] = []
        for _ in range(DEVICE_ROUNDS):
            waiting = self._search(waiting, done)
            if not waiting and not done:
                raise Unverified(f"no sample suits it; on the last, {self.complaint}")
            if not (picked := pick(waiting, done, self.accuracy.tolerance)):
                return
            yield (found := self.compare(picked))
            done += (trial for trial, _ in found)
            if not found and self.body.signature.kind == "point" and not self.sampler.has_islands:
                # An update in place may be valid only where a mask keeps the points that it changes apart.
                self.draws, self.sampler.has_islands, waiting = 0, True, []
            elif (
                not (waiting := [t for t in waiting if all(t is not other for other in picked)]) and not done
            ):
                return

    def _search(self, waiting: Sequence[Trial], done: Sequence[Trial]) -> list[Trial]:
        """Adds trials until every goal is met by one, or the draws are used up."""
        trials = [*done, *waiting]
        met = {trait for trial in trials for trait in trial.traits}
        while self.draws < MOST_DRAWS:
            seeks = self.draws < SEEKING_DRAWS
            goals = {k: goal for k, goal in self.goals.items() if k not in met and (goal.line or seeks)}
            if self.draws < ENOUGH_DRAWS:
                samples = self.sampler.draw(self.draws)
            elif goals or not self.outputs <= met:
                samples = next_draw(self.sampler, self.draws, trials, list(goals.values()))
            else:
                break
            self.draws += 1
            if trial := self.screen(samples):
                trial = self._with_goals(trial, set(goals))
                trials.append(trial)
                met |= trial.traits
        return trials[len(done) :]

    # Building

    def _settable(self) -> Iterator[tuple[Storage, tuple[int, ...]]]:
        for variable in self.routine.grid.variables:
            root = variable.path[0]
            members = self.manager.namelists.get(root.scope.name, {})
            if root.name in members:
                yield variable, tuple(members[root.name].enumerators.values())
            elif not members and not root.has("parameter", "dummy"):
                yield variable, ()

    def build(self) -> None:
        port, folder = self.port, self.folder
        shared = shared_files(folder, self.settings, port.regions, port.files)
        for name, data in {**port.files, **shared}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        runtime = _runtime(
            self.manager.scratch, [folder / n for n in shared if n.endswith(".f90") and n != OPENER]
        )
        setters = {f"f2wse_set_{number}": variable for number, variable in enumerate(self.variables)}
        try:
            objects = self._build_original(setters, whole=True)
        except (Unverified, InputError):  # it may hold more than the kernel, such as a hand-written PSy layer
            objects = self._build_original(setters, whole=False)
        original = f"use {port.metadata.module}, only: original => {port.metadata.procedure}"
        ported = f"use {port.replacement}_mod, only: ported => {port.replacement}"
        (folder / "driver.f90").write_text(
            driver(self.body.signature, original, ported, setters, self.probes.count)
        )
        probed = grid_routine(self.routine.name, self.routine.grid, self.probes.bodies)
        (folder / "probed.f90").write_text(module_of(probed, "With probes.", "f2wse_probes").text)
        modules = [*(routine.name for routine in port.routines), port.replacement]
        sources = [*(f"{makefile.SOURCES}/{name}_mod.f90" for name in modules), OPENER, "driver.f90"]
        _compile(folder, "-c", f"-I{runtime}", *sources)
        _compile(folder, "-c", f"-I{runtime}", _BOUNDS, "probed.f90")
        own = f"{self.routine.name}_mod.o"
        objects += (name for source in sources if (name := Path(source).with_suffix(".o").name) != own)
        objects += map(str, runtime.glob("*.o"))
        objects += (f for f in self.manager.fflags if f.startswith(("-fopenmp", "-fopenacc", "-fsanitize")))
        _compile(folder, *objects, "probed.o", "-o", "on-host")
        _compile(folder, *objects, own, "-o", "on-device")

    def _build_original(self, setters: dict[str, Storage], whole: bool) -> list[str]:
        port = self.port
        gathering = Gathering(self.manager, port.module, port.metadata.api, for_compiler=True, whole=whole)
        names = []
        for number, excerpt in enumerate(gathering.gather([port.metadata.procedure])):
            module = excerpt.module
            suffix = module.path.suffix if whole and module is port.module else ".f90"
            names.append(f"{number}-{module.name}{suffix}")
            (self.folder / names[-1]).write_bytes(self._opened(excerpt, setters).text.encode("latin-1"))
        folders = [folder.absolute() for folder in (port.module.path.parent, *self.manager.include_dirs)]
        # Its own module files must come before those of any build that lies in the user's folders.
        reading = flags(folders, self.manager.defines, Dialect(fflags=self.manager.fflags))
        own = [
            *filter(_MEANINGFUL.match, self.manager.fflags),
            "-O0",
            "-fno-fast-math",
            "-ffree-line-length-none",
        ]
        _compile(self.folder, "-c", "-I.", _BOUNDS, *_POISON, *reading, *own, *names)
        return [Path(name).with_suffix(".o").name for name in names]

    def _opened(self, excerpt: Excerpt, setters: dict[str, Storage]) -> Excerpt:
        module = excerpt.module.name
        own = {name: setter(name, v) for name, v in setters.items() if v.path[0].scope.name == module}
        procedures = own | self.port.accessors.get(module, {})
        return with_procedures(excerpt, procedures) if procedures else excerpt

    # Running

    def _execute(
        self, program: str, mode: str, samples: Sequence[Sample], numbers: Sequence[int] = ()
    ) -> bool:
        files = []
        for number, sample in enumerate(samples):
            write_sample(self.folder / f"{number}.in", sample)
            (self.folder / f"{number}.out").unlink(missing_ok=True)
            files += [f"{number}.in", f"{number}.out"]
        try:
            done = subprocess.run(
                [f"./{program}", mode, *files],
                cwd=self.folder,
                env=self.environment,
                input="".join(f"{number}\n" for number in numbers).encode(),
                capture_output=True,
                timeout=HOST_SECONDS if program == "on-host" else DEVICE_SECONDS * len(samples),
                check=False,
            )
        except subprocess.TimeoutExpired as timeout:
            self.complaint = f"it did not end in {timeout.timeout:.0f} s"
            return False
        said = [line.strip() for line in os.fsdecode(done.stdout + done.stderr).splitlines()]
        self.complaint = next((line for line in said if "error" in line.lower()), "".join(said[:1]))
        if done.returncode == -signal.SIGABRT and not self.complaint:
            self.complaint = "an integer overflows"
        last = self.folder / files[-1]
        return not done.returncode and last.exists() and last.stat().st_size > 0  # a STOP leaves it empty

    def _run(self, program: str, mode: str, samples: Sequence[Sample]) -> list[Fields | None]:
        """Empty if it fails, and None for a sample on which it falls back."""
        if not self._execute(program, mode, samples):
            return []
        results = [
            read_results(self.folder / f"{n}.out", sample, self.fields) for n, sample in enumerate(samples)
        ]
        before = [0, *(fallbacks for _, fallbacks in results)]
        return [fields if now == then else None for (fields, now), then in zip(results, before, strict=False)]

    def _probed(self, sample: Sample, numbers: Sequence[int]) -> tuple[Fields, Array, Array]:
        self._execute("on-host", "probed", [sample], numbers)
        return read_probed(self.folder / "0.out", sample, self.fields, self.probes.count)

    def screen(self, samples: Iterator[Sample]) -> Trial | None:
        """The first that stays in bounds, if it is of use."""
        for sample in samples:
            original = list(
                filter(
                    None,
                    self._run(
                        "on-host", "original", [sample, perturbed(sample, 2.0 ** (1 - self.accuracy.bits))]
                    ),
                )
            )
            if not original:
                continue
            results, fell_back, hits = self._probed(sample, [0, NARROW])
            if not len(hits) or fell_back[0]:
                continue
            rewritten, narrow = ({field: runs[n] for field, runs in results.items()} for n in (0, -1))
            trial = Trial(sample, original[0], frozenset(map(int, np.flatnonzero(hits[0]) + 1)))
            if not is_finite(trial.expected):
                self.complaint = "its results are not finite"
            elif largest_difference(trial, original[1]).error > self.accuracy.stable:
                self.complaint = f"rounding its inputs to {self.accuracy.name} changes its results too much"
            elif not trial.variety:
                self.complaint = "it changes nothing"
            elif (difference := largest_difference(trial, rewritten)).error > self.accuracy.tolerance:
                raise Mismatch(f"after rewriting, {difference.text}")
            elif (error := largest_difference(trial, narrow).error) > 2 * self.accuracy.stable and (
                sample.is_aimed or is_tiny(trial.expected)
            ):
                self.complaint = (
                    f"{self.accuracy.name} do not suit it"  # which says nothing, of so strange a sample
                )
            else:
                return replace(trial, narrow_error=error)
            break
        return None

    def _with_goals(self, trial: Trial, wanted: set[tuple[str, int]]) -> Trial:
        """Falsifying values takes a run each, so all are tried only for a trial that has news."""
        reached = {key: goal for key, goal in self.goals.items() if goal.probes & trial.hits}
        values = {min(goal.probes): key for key, goal in reached.items() if goal.how == "matters"}
        met = reached.keys() - values.values()
        met.update(values[n] for n in self._felt(trial, [n for n, key in values.items() if key in wanted]))
        if met & wanted:
            met.update(
                values[n] for n in self._felt(trial, [n for n, k in values.items() if k not in wanted])
            )
        return replace(trial, goals=frozenset(met))

    def _felt(self, trial: Trial, numbers: list[int]) -> Iterator[int]:
        """The probes whose values the compared fields depend on."""
        while numbers:
            results, felt, _ = self._probed(trial.sample, numbers)
            for _, field in self.outputs if len(felt) else ():
                errors = errors_of(trial, field, results[field])
                felt |= errors.reshape(len(felt), -1).max(axis=1) > self.accuracy.felt
            yield from (numbers[position] for position in np.flatnonzero(felt))
            numbers = numbers[len(felt) + 1 :]  # a false value may crash the driver, as a divisor

    def compare(self, trials: Sequence[Trial]) -> list[tuple[Trial, float]]:
        """Gives those that the device has run, each with its largest error."""
        log = self.folder / run_log.NAME
        log.unlink(missing_ok=True)
        results = self._run("on-device", "ported", [trial.sample for trial in trials])
        if not results:
            raise Unverified(f"the device did not run it: {self.complaint}")
        found = [
            (t, largest_difference(t, actual)) for t, actual in zip(trials, results, strict=True) if actual
        ]
        for trial, difference in found:
            if difference.error > self.accuracy.tolerance:
                if trial.narrow_error > difference.error / 4:
                    raise Imprecise(
                        f"{self.accuracy.name} are not enough, under gfortran too: {difference.text}"
                    )
                raise Mismatch(difference.text)
        regions = json.loads(log.read_bytes())["regions"] if log.exists() else []
        if sum(region["launches"] for region in regions) < len(found):
            raise Unverified("the device did not run it")
        return [(trial, difference.error) for trial, difference in found]
