"""Holds a port against its original kernel, built by gfortran. It needs no build of LFRic."""

import json
import os
import signal
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from f2wse.analysis.plain import Storage
from f2wse.diagnostics import InputError
from f2wse.fortran.preprocess import compiler, complaints
from f2wse.fortran.source import flags
from f2wse.host import makefile, run_log
from f2wse.host.options import Settings
from f2wse.kernels.driver_code import driver, fields_of, read_results, setter, write_sample
from f2wse.kernels.excerpts import Excerpt, Gathering, Shelf, with_procedures
from f2wse.kernels.folder import OPENER, shared_files
from f2wse.kernels.grid_code import GridRoutine
from f2wse.kernels.ports import REWRITTEN, Body, Port
from f2wse.kernels.samples import Sample, Sampler, perturbed
from f2wse.kernels.verdicts import STABLE, TOLERANCE, Fields, Trial, is_finite, largest_difference, pick

ENOUGH_DRAWS, MOST_DRAWS = 20, 150
DEVICE_ROUNDS = 3
HOST_SECONDS, DEVICE_SECONDS = 20, 900

# A sample on which the kernel leaves its arrays, overflows, or uses what it never set, shows nothing.
_FLAGS = ("-w", "-ffree-line-length-none", "-ffp-contract=off", "-fno-backtrace", "-fcheck=bounds")
_POISON = ("-finit-real=snan", "-finit-integer=-99999999", "-ftrapv")


class Unverified(Exception):
    """The check could not be made."""


class Imprecise(Exception):
    """The port differs, but so does the original when gfortran builds it in 32 bits."""


class Mismatch(Exception):
    """The port gives other results than the original."""


@dataclass(frozen=True, slots=True)
class Evidence:
    trials: int  # on the device
    meshes: tuple[str, ...]
    largest_error: float


def check(port: Port, shelf: Shelf, settings: Settings, scratch: Path) -> Evidence:
    """Raises Unverified, Imprecise or Mismatch."""
    found = []
    for body in port.bodies:
        if body.routine:
            found.append(Bench(port, body, body.routine, shelf, settings, scratch / body.name).verify())
    meshes = set.intersection(*(set(evidence.meshes) for evidence in found))
    return Evidence(sum(e.trials for e in found), tuple(sorted(meshes)), max(e.largest_error for e in found))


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
        _compile(folder, "-c", *sources)
        (folder / "built").touch()
    return folder


class Bench:
    """One body's drivers. That named `host` runs the rewritten loops as gfortran compiles them."""

    def __init__(
        self, port: Port, body: Body, routine: GridRoutine, shelf: Shelf, settings: Settings, folder: Path
    ) -> None:
        self.port, self.body, self.routine, self.shelf, self.settings = port, body, routine, shelf, settings
        self.folder, self.fields = folder, fields_of(body.signature)
        self.variables = dict(self._settable())
        self.sampler = Sampler(body.signature, routine.grid, self.variables)
        self.complaint = ""  # about the latest sample that was of no use

    def verify(self) -> Evidence:
        self.build()
        arrays = self.routine.grid.arrays.items()
        outputs = {("wrote", columns.field) for columns, array in arrays if array in self.routine.written}
        trials: list[Trial] = []
        for number in range(MOST_DRAWS):
            if number >= ENOUGH_DRAWS and outputs <= {trait for trial in trials for trait in trial.traits}:
                break
            trials += filter(None, [self.screen(self.sampler.draw(number))])
        if not trials:
            raise Unverified(f"no sample suits it; on the last, {self.complaint}")
        chosen: list[Trial] = []
        errors: list[float] = []
        for _ in range(DEVICE_ROUNDS):  # a guard may leave a sample to the host, and then others must serve
            if not (picked := pick(trials, chosen)):
                break
            for trial, error in self.compare(picked):
                chosen.append(trial)
                errors.append(error)
            trials = [trial for trial in trials if all(trial is not other for other in picked)]
        if not chosen:
            raise Unverified(f"the device did not run it: {self.complaint}")
        traits = {trait for trial in chosen for trait in trial.traits}
        if unwritten := [field.name for field in self.fields if ("wrote", field) in outputs - traits]:
            raise Unverified(f"no sample makes it change {', '.join(unwritten)} on the device")
        return Evidence(
            len(chosen), tuple(str(trait[1]) for trait in traits if trait[0] == "mesh"), max(errors)
        )

    # Building

    def _settable(self) -> Iterator[tuple[Storage, tuple[int, ...]]]:
        for variable in self.routine.grid.variables:
            root = variable.path[0]
            members = self.shelf.namelists.get(root.scope.name, {})
            if root.name in members:
                yield variable, tuple(members[root.name].enumerators.values())
            elif not members and not root.has("parameter", "dummy"):
                yield variable, ()

    def build(self, *host_flags: str) -> None:
        """With flags, only the driver for the host."""
        port, folder = self.port, self.folder
        shared = shared_files(folder, self.settings, port.regions, port.files)
        for name, data in {**port.files, **shared}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        runtime = _runtime(
            self.shelf.scratch, [folder / n for n in shared if n.endswith(".f90") and n != OPENER]
        )
        setters = {f"f2wse_set_{number}": variable for number, variable in enumerate(self.variables)}
        try:
            objects = self._build_original(setters, host_flags, whole=True)
        except (Unverified, InputError):  # it may hold more than the kernel, such as a hand-written PSy layer
            objects = self._build_original(setters, host_flags, whole=False)
        original = f"use {port.metadata.module}, only: original => {port.metadata.procedure}"
        ported = f"use {port.replacement}_mod, only: ported => {port.replacement}"
        (folder / "driver.f90").write_text(driver(self.body.signature, original, ported, setters))
        grids = [f"{routine.name}_mod.f90" for routine in port.routines]
        sources = [f"{makefile.SOURCES}/{port.replacement}_mod.f90", "driver.f90"]
        _compile(
            folder, "-c", f"-I{runtime}", *host_flags, *(f"{REWRITTEN}/{grid}" for grid in grids), *sources
        )
        objects += [
            *(Path(source).with_suffix(".o").name for source in sources),
            *map(str, runtime.glob("*.o")),
        ]
        objects.append(OPENER)
        _compile(
            folder,
            f"-I{runtime}",
            *objects,
            *(Path(grid).with_suffix(".o") for grid in grids),
            "-o",
            "on-host",
        )
        spliced = (f"{makefile.SOURCES}/{grid}" for grid in grids)
        if not host_flags:
            _compile(folder, f"-I{runtime}", *objects, *spliced, "-o", "on-device")

    def _build_original(self, setters: dict[str, Storage], more: Sequence[str], whole: bool) -> list[str]:
        port = self.port
        gathering = Gathering(self.shelf, port.module, port.metadata.api, for_compiler=True, whole=whole)
        names = []
        for number, excerpt in enumerate(gathering.gather([port.metadata.procedure])):
            module = excerpt.module
            suffix = module.path.suffix if whole and module is port.module else ".f90"
            names.append(f"{number}-{module.name}{suffix}")
            (self.folder / names[-1]).write_bytes(self._opened(excerpt, setters).text.encode("latin-1"))
        folders = [folder.absolute() for folder in (port.module.path.parent, *self.shelf.include_dirs)]
        # Its own module files must come before those of any build that lies in the user's folders.
        _compile(self.folder, "-c", "-I.", *_POISON, *more, *flags(folders, self.shelf.defines), *names)
        return [Path(name).with_suffix(".o").name for name in names]

    def _opened(self, excerpt: Excerpt, setters: dict[str, Storage]) -> Excerpt:
        module = excerpt.module.name
        own = {name: setter(name, v) for name, v in setters.items() if v.path[0].scope.name == module}
        procedures = own | self.port.accessors.get(module, {})
        return with_procedures(excerpt, procedures) if procedures else excerpt

    # Running

    def _run(self, program: str, mode: str, samples: Sequence[Sample]) -> list[Fields | None]:
        """Empty if it fails, and None for a sample on which it falls back."""
        files = []
        for number, sample in enumerate(samples):
            write_sample(self.folder / f"{number}.in", sample)
            (self.folder / f"{number}.out").unlink(missing_ok=True)
            files += [f"{number}.in", f"{number}.out"]
        theirs = ("F2WSE_DEVICE", "F2WSE_DIR", "F2WSE_CMADDR", "F2WSE_APPLIANCE")
        try:
            done = subprocess.run(
                [f"./{program}", mode, *files],
                cwd=self.folder,
                env={name: value for name, value in os.environ.items() if name not in theirs},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=HOST_SECONDS if program == "on-host" else DEVICE_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired as timeout:
            self.complaint = f"it did not end in {timeout.timeout:.0f} s"
            return []
        said = [line.strip() for line in os.fsdecode(done.stdout + done.stderr).splitlines()]
        self.complaint = next((line for line in said if "error" in line.lower()), "".join(said[:1]))
        if done.returncode == -signal.SIGABRT and not self.complaint:
            self.complaint = "an integer overflows"
        if done.returncode or not (self.folder / files[-1]).exists():
            return []
        results = [
            read_results(self.folder / f"{n}.out", sample, self.fields) for n, sample in enumerate(samples)
        ]
        before = [0, *(fallbacks for _, fallbacks in results)]
        return [fields if now == then else None for (fields, now), then in zip(results, before, strict=False)]

    def screen(self, samples: Iterator[Sample]) -> Trial | None:
        """The first that stays in bounds, if it is of use. Only the original's results decide that."""
        for sample in samples:
            original = list(filter(None, self._run("on-host", "original", [sample, perturbed(sample)])))
            rewritten = list(filter(None, self._run("on-host", "ported", [sample]))) if original else []
            if not rewritten:
                continue
            trial = Trial(sample, original[0])
            if not is_finite(trial.expected):
                self.complaint = "its results are not finite"
            elif largest_difference(trial, original[1]).error > STABLE:
                self.complaint = "rounding its inputs to 32 bits changes its results too much"
            elif not trial.variety:
                self.complaint = "it changes nothing"
            elif (difference := largest_difference(trial, rewritten[0])).error > TOLERANCE:
                raise Mismatch(f"after rewriting, {difference.text}")
            else:
                return trial
            break
        return None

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
            if difference.error > TOLERANCE:
                raise (Imprecise if self._needs_64_bits(trial, difference.error) else Mismatch)(
                    difference.text
                )
        regions = json.loads(log.read_bytes())["regions"] if log.exists() else []
        if sum(region["launches"] for region in regions) < len(found):
            raise Unverified("the device did not run it")
        return [(trial, difference.error) for trial, difference in found]

    def _needs_64_bits(self, trial: Trial, error: float) -> bool:
        """Whether the original, built in 32 bits, is off by as much. It spoils the drivers."""
        try:
            self.build("-freal-8-real-4")
        except Unverified:  # as when it has a body for each precision
            return False
        values = {k: v.astype("f4") if v.dtype.kind == "f" else v for k, v in trial.sample.values.items()}
        results = filter(None, self._run("on-host", "original", [replace(trial.sample, values=values)]))
        return any(largest_difference(trial, own).error > max(TOLERANCE, error / 4) for own in results)
