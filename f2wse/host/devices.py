"""The devices of one run, and which program each holds."""

import json
import math
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from f2wse.codes import Code
from f2wse.diagnostics import describe_bug
from f2wse.folder.errors import DeviceFault, DeviceLost
from f2wse.folder.manifest import Manifest
from f2wse.folder.options import Settings
from f2wse.folder.run_log import RegionLog
from f2wse.host.doubles.traits import Traits
from f2wse.host.forecast import LONG_SECONDS, emulated_seconds, most_steps, rough_time
from f2wse.host.partners import Key, Member, Partners, member_of
from f2wse.host.residence import Contents, Device, Loaded, MemberDevice
from f2wse.host.toolchain import Toolchain, find_toolchain
from f2wse.host.variants import device_program, has_edited_code
from f2wse.ir.library import library_calls
from f2wse.ir.matrices import matrix_statements
from f2wse.ir.nodes import Region, Source
from f2wse.ir.reference import load_reference
from f2wse.ir.refusal import Refusal
from f2wse.passes.aliases import merged
from f2wse.passes.cells import Cells, bounds_of, hull, integer, volume
from f2wse.passes.joining import FILLED, TAKEN, Joint
from f2wse.passes.log import MOST_WORDS, with_log
from f2wse.passes.partial_evaluation import fix_sizes
from f2wse.passes.pipeline import specialise
from f2wse.passes.switches import without_dead
from f2wse.precision.flow import has_doubles
from f2wse.precision.formats import FORMATS
from f2wse.precision.lowering import lowered

Note = Callable[[Source, str, Code], None]
Group = tuple[Member, ...]  # that share one program

NOWHERE = Source("f2wse", 0)

# A wafer holds one program at a time. So that regions which take turns do not start an emulator at every
# turn, that many of those stay alive; `loads` still counts what a wafer would need.
MOST_EMULATORS = 16
MOST_STEPS = 10**6  # of a visit that shares its program. A longer one gains more from a placement of its own
MOST_MEMBERS = 40
# A joint grid may have so many times the points of its largest member, unless it is small. It may have as
# many times those of the largest grid that the run has met, unless it is modest.
MOST_GROWTH, SMALL_GRID, MODEST_GRID = 16, 2**14, 2**22
MOST_MISFITS = 8  # groups that are tried in vain, since each takes as long as many compiles


@dataclass(frozen=True, slots=True)
class Program:
    """One that is ready to load."""

    start: Callable[[RegionLog], Device]
    log: dict[str, Any] | None  # the layout of its log
    joint: Joint | None = None
    is_edited: bool = False


def _bytes(value: Any) -> int:
    """On a wafer, a logical takes a word."""
    return int(max(np.asarray(value).itemsize, 4) * np.size(value))


class NumpyDevice:
    def __init__(self, region: Region, log: RegionLog) -> None:
        self.module = load_reference(region)
        self.reference = self.module.Reference(keeps_fields=True)
        self.log = log
        self.pes: tuple[int, int] | None = None
        self.homes: Mapping[str, str] | None = {}
        self.most_moves = next((integer(t.bounds[0].high) for t in region.tables if t.name == TAKEN), 0)

    def put(self, name: str, value: Any) -> None:
        self.log.bytes_to_device += _bytes(value)
        if name in (TAKEN, FILLED):
            value = np.pad(value, (0, self.most_moves - value.size))
        self.reference.put(name, value)

    def get(self, name: str) -> Any:
        value = self.reference.get(name)
        self.log.bytes_from_device += _bytes(value)
        return value

    def first_words(self, table: str, count: int) -> Any:
        self.log.bytes_from_device += 4 * count
        return self.reference.get(table)[:count]

    def run(self) -> int:
        self.log.launches += 1
        try:
            return int(self.reference.run())
        except self.module.Fault as fault:
            raise DeviceFault(str(fault)) from None

    def close(self) -> None:
        pass

    def abandon(self) -> None:
        pass


def _switches(region: Region, inputs: Mapping[str, Any]) -> dict[str, int]:
    return {size.name: int(inputs[size.name]) for size in region.sizes if size.is_switch}


class Devices:
    def __init__(
        self,
        folder: Path,
        manifest: Manifest,
        settings: Settings,
        note: Note,
        warn: Note,
        region: Callable[[str], Region],
    ) -> None:
        """`settings` are the manifest's, as the environment has changed them. `region` gives one by name."""
        self.folder = folder
        self.manifest = manifest
        self.settings = settings
        self.name = settings.device
        self.note = note
        self.warn = warn
        self.logs = {name: RegionLog(name) for name in manifest.regions}
        self.cleanup = ExitStack()
        self.toolchain: Toolchain | None = None
        self.partners = Partners(manifest.outlooks, self._predicted_part)
        self.region = region
        self.prepared: dict[Group, Program | Refusal] = {}
        self.alive: dict[Group, Device] = {}
        self._live: dict[Key, Region] = {}
        self._traits: dict[object, Traits | None] = {}
        is_exact = self.name == "numpy" and settings.precision == "double"
        self.format = None if is_exact else FORMATS.get(settings.precision)  # of real(8) on the device
        self._fixed: dict[Member, Region | None] = {}
        self.latest: Group = ()
        self.loaded: Loaded | None = None
        self.member: Member | None = None  # of the latest visit
        self.kept: Collection[Contents] = ()  # what only the device may have, and the program will want
        self.expected_seconds = 0.0  # of the emulator, for the visits so far

    def live_part(self, region: Region, inputs: Mapping[str, Any]) -> Region:
        """As the device runs it, and without the arms that these values of its switches rule out."""
        switches = _switches(region, inputs)
        key = (region.name, tuple(switches.values()))
        if key not in self._live:
            on_device = lowered(region, self.settings.precision) if self.format else region
            self._live[key] = without_dead(on_device, switches)
        return self._live[key]

    def traits(self, region: Region, inputs: Mapping[str, Any], same: Mapping[str, str]) -> Traits | None:
        """None if the region has no real(8), or if the device computes that as the host does."""
        switches = _switches(region, inputs)
        key = (region.name, tuple(switches.values()), tuple(same.items()))
        if key not in self._traits:
            self._traits[key] = None
            if self.format and has_doubles(source := merged(without_dead(region, switches), same)):
                magnified = self.manifest.magnified.get(region.name, {})
                # Who chooses single precision has agreed to the range of a real(4).
                is_strict = self.format.is_paired and not os.environ.get("F2WSE_IGNORE_TAILS")
                printed = self.manifest.printed.get(region.name, {}) if is_strict else {}
                on_device = self.live_part(region, inputs)
                self._traits[key] = Traits(source, on_device, self.format, magnified, printed)
        return self._traits[key]

    def _predicted_part(self, name: str, sizes: Mapping[str, int]) -> Region:
        return self.live_part(self.region(name), sizes)

    def load(self, region: Region, sizes: Mapping[str, int], integers: Mapping[str, int]) -> MemberDevice:
        """Raises Refusal if the region cannot run with these sizes."""
        is_long = most_steps(region.body, integers) > MOST_STEPS
        return self.load_member(member_of(region, sizes), self.logs[region.name], is_long)

    def load_member(self, member: Member, log: RegionLog, is_long: bool = False) -> MemberDevice:
        self.member = member
        if isinstance(refusal := self.prepared.get((member,)), Refusal):
            raise Refusal(refusal.code, refusal.reason, refusal.source)
        self.partners.visit(member)
        if member not in self.latest or (is_long and self.latest[1:]):
            self._switch_to((member,) if is_long else self._group(member), log)
        assert self.loaded
        device, joint = self.loaded.device, self.loaded.joint
        log.pes = max(filter(None, (log.pes, device.pes)), key=math.prod, default=None)
        device.log = log
        part = joint.parts[self.latest.index(member)] if joint else None
        return MemberDevice(self.loaded, member.region, part)

    def _group(self, member: Member) -> Group:
        """The most that can share a program with the member."""
        for others in self.partners.groups(member):
            if others and self._without_sizes(member):
                wanted = self._of_like_size([member, *others])
                group = tuple(sorted(wanted, key=lambda each: each.key))
                misfits = [g for g, made in self.prepared.items() if g[1:] and isinstance(made, Refusal)]
                is_hopeless = any(wanted.issuperset(g) for g in misfits) or len(misfits) >= MOST_MISFITS
                may_fit = group[1:] and (group in self.prepared or not is_hopeless)
                if may_fit and isinstance(self._program(group), Program):
                    return group
        made = (g for g, program in self.prepared.items() if member in g and isinstance(program, Program))
        return max(made, key=len, default=(member,))

    def _of_like_size(self, members: Sequence[Member]) -> set[Member]:
        """All members work on one grid, so one that would blow it up is left out. It may be a wrong guess."""
        whole: Cells = {}
        grids = {
            member: reduce(hull, map(bounds_of, region.fields), whole)
            for member in members
            if (region := self._without_sizes(member))
        }
        largest = max(volume(grid) for member, grid in grids.items() if member in self.partners.seen)
        chosen: set[Member] = set()
        for member, grid in grids.items():
            points, own = volume(hull(whole, grid)), max(volume(grids[each]) for each in (member, *chosen))
            is_like = points <= max(MOST_GROWTH * own, SMALL_GRID)
            if is_like and points <= max(MOST_GROWTH * largest, MODEST_GRID) and len(chosen) < MOST_MEMBERS:
                chosen.add(member)
                whole = hull(whole, grid)
        return chosen

    def _without_sizes(self, member: Member) -> Region | None:
        """None if it cannot share a program."""
        if member not in self._fixed:
            region, self._fixed[member] = member.region, None
            is_edited = self.name != "numpy" and has_edited_code(self.folder, region.name)
            if not (is_edited or library_calls(region) or matrix_statements(region)):
                with suppress(Refusal):
                    specialise(region, member.sizes)
                    self._fixed[member] = fix_sizes(region, member.sizes)
        return None if isinstance(self.prepared.get((member,)), Refusal) else self._fixed[member]

    def _program(self, group: Group) -> Program | Refusal:
        if group not in self.prepared:
            try:
                self.prepared[group] = self._prepare(group)
            except Refusal as refusal:
                self.prepared[group] = refusal
            except Exception as error:  # no partner may keep a region from its own program
                if not group[1:]:
                    raise
                self.prepared[group] = Refusal(Code.INTERNAL_ERROR, describe_bug(error), NOWHERE)
        return self.prepared[group]

    def _switch_to(self, group: Group, log: RegionLog) -> None:
        program = self._program(group)
        if isinstance(program, Refusal):
            raise Refusal(program.code, program.reason, program.source)
        if self.loaded:
            self.loaded.fetch(self.kept)
        if group not in self.alive:
            if len(self.alive) >= (1 if self.name == "sdk" else MOST_EMULATORS):
                self.unload()  # in a cycle, the latest is the one needed last
            self.alive[group] = program.start(log)
        self.latest = group
        self.loaded = Loaded(self.alive[group], program.log, program.joint, program.is_edited)
        log.loads += 1

    def forecast(self, region: Region, integers: Mapping[str, int]) -> None:
        """Before each visit, so that many short ones are noticed too."""
        pes = self.logs[region.name].pes
        if self.name != "emulator" or pes is None or self.expected_seconds > LONG_SECONDS:
            return
        self.expected_seconds += emulated_seconds(region.body, integers, pes[0] * pes[1])
        if self.expected_seconds > LONG_SECONDS:
            text = (
                f"the emulator may take {rough_time(self.expected_seconds)} or more over this run; "
                "--device numpy gives the results many times sooner"
            )
            self.note(region.source, text, Code.SLOW_EMULATION)

    def unload(self) -> None:
        """Stops the device that was used last."""
        if self.latest:
            self._close(self.latest)
            self.latest, self.loaded = (), None

    def lose(self, refusal: Refusal) -> None:
        """Drops the device that was used last, for good, since a fault of its program would come again."""
        if self.latest:
            self.alive.pop(self.latest).abandon()
            self.prepared[self.latest] = refusal
            if self.member in self.latest:
                self.prepared[self.member,] = refusal
            self.latest, self.loaded = (), None

    def close(self) -> None:
        for group in list(self.alive):
            self._close(group)

    def _close(self, group: Group) -> None:
        try:
            self.alive[group].close()
        except DeviceLost as loss:  # the program has all that it needs from it
            name = self.alive[group].log.name
            self.warn(NOWHERE, f"{name} did not end in good order: {loss.reason}", loss.code)
            self.alive[group].abandon()
        del self.alive[group]

    def release(self) -> None:
        """Leaves no process and no temporary file, however the run has ended."""
        with self.cleanup:
            for device in self.alive.values():
                device.abandon()

    def _prepare(self, group: Group) -> Program:
        misfit = None
        for joint in self.partners.joints(group, self._without_sizes):
            try:
                return replace(self._compile(joint.region, {}), joint=joint)
            except Refusal as refusal:
                if refusal.code != Code.DOES_NOT_FIT:
                    raise
                misfit = refusal
        if misfit and group[1:]:
            raise misfit
        return self._compile(group[0].region, group[0].sizes)

    def _compile(self, region: Region, sizes: Mapping[str, int]) -> Program:
        if self.name == "numpy":
            special, layout = with_log(specialise(region, sizes), MOST_WORDS)
            return Program(lambda log: NumpyDevice(special, log), layout)
        if self.toolchain is None:
            self.toolchain = self.cleanup.enter_context(find_toolchain(self.settings))
        toolchain = self.toolchain
        program = device_program(self.folder, self.manifest, toolchain, region, sizes)
        for text, code in program.notes:
            self.note(region.source, text, code)
        described = program.folder / "log.json"
        layout = json.loads(described.read_bytes()) if described.exists() else None
        start = partial(toolchain.start, program.folder, program.command)
        return Program(start, layout, is_edited=program.is_edited)
