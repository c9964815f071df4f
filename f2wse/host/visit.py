"""One execution of a region, from `f2wse_open` to `f2wse_close`.

Whatever goes wrong on the device, the original loop takes over: at once if the program's state is still
untouched, and else from the first values and the journal of the call-outs.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from f2wse.codes import Code
from f2wse.diagnostics import InputError, describe_bug
from f2wse.folder.errors import DeviceFault, DeviceLost, RunError
from f2wse.host.aliases import aliases_of
from f2wse.host.devices import Devices
from f2wse.host.doubles.traits import Traits
from f2wse.host.doubles.transport import Doubles
from f2wse.host.guards import Guards, Warn
from f2wse.host.journal import Entry, Journal, Replay, change_of
from f2wse.host.protocol import NOT_NOW, ON_HOST, REWINDING, UNHOOKED, Action, Array, Layout, Link
from f2wse.host.residence import MemberDevice
from f2wse.host.trail import Trail
from f2wse.host.values import widened
from f2wse.ir.nodes import OCCASION, CallOut, Intent, Region, Source, Type
from f2wse.ir.refusal import Refusal
from f2wse.ir.walk import statements
from f2wse.passes.aliases import merged
from f2wse.precision import ties
from f2wse.precision.formats import FORMATS
from f2wse.runtime.log import CYCLES, CYCLES_PER_SECOND

# A procedure without source could change more than the region expects. So the program also puts, at the start
# and after such a call-out, the sizes in its reach and the bounds of the arrays that it could allocate anew.
# Their names are one of these signs, a number, a blank and the user's spelling.
SIZE, BOUNDS = "=", "#"
TIME = "@"  # the program gets this at a timed call-out: the device's nanoseconds since the region started
SETTING = "?"  # before the name of a variable from which the sizes of later regions derive

# These checks fail in a valid program, for want of digits.
_CLOSE_CALLS = {ties.REASON, *(format.out_of_reach for format in FORMATS.values())}


def refusal_for(error: Exception, source: Source) -> Refusal:
    """Why the host takes over. Raises the error again if the program must stop."""
    match error:
        case Refusal():
            return error
        case DeviceFault():
            parts = re.fullmatch(r"(.*?):([0-9]+): (.*)", str(error), re.DOTALL)
            place = Source(parts[1], int(parts[2])) if parts else source
            reason = parts[3] if parts else str(error)
            return Refusal(Code.CLOSE_CALL if reason in _CLOSE_CALLS else Code.FAULT, reason, place)
        case DeviceLost():
            return Refusal(error.code, error.reason, source)
        case MemoryError():
            reason = "this machine has too little memory to hand it to the device"
            return Refusal(Code.OUT_OF_MEMORY, reason, source)
        case InputError():
            return Refusal(error.diagnostic.code, error.diagnostic.text, source)
        case OSError():
            reason = f"{error.filename or 'a temporary file'}: {error.strerror}"
            return Refusal(Code.LAUNCHER_ERROR, reason, source)
        case RunError():
            raise error
    return Refusal(Code.INTERNAL_ERROR, describe_bug(error), source)


class Visit:
    def __init__(self, region: Region, devices: Devices, warn: Warn) -> None:
        self.region = self.source = region  # the first becomes what the device runs
        self.devices = devices
        self.warn = warn
        self.on_host = False
        self.layouts: dict[str, Layout] = {}
        self.inputs: dict[str, Array] = {}  # the first values, in the host's kinds
        self.guards = Guards(region, self.inputs)
        self.call_outs = {s.number: s for s in statements(region.body) if isinstance(s, CallOut)}
        self.dead: set[str] = set()  # names that only the arms which this visit's switches rule out need
        self.device: MemberDevice | None = None  # while it is paused
        self.doubles: Doubles | None = None
        self.at = 0  # the call-out that is under way
        self.fetched: dict[str, Array] = {}  # for that call-out, or the results
        self.nanoseconds = 0  # at that call-out, if it is timed
        self.held: dict[str, Array] = {}  # what the program's variables hold, as far as it has passed by here
        self.journal = Journal()
        self.replay: Replay | None = None
        self.entry: Entry | None = None  # of the call-out that was skipped last
        self.occasion = 0  # how many nests with events the original has come to
        self.trail = Trail(self.layouts)

    @property
    def hooks(self) -> int:
        """What the hooks in the original loop are wanted for."""
        is_behind = self.replay and (self.at or not self.replay.has_caught_up)
        return REWINDING if is_behind else UNHOOKED

    @property
    def is_bound(self) -> bool:
        """Whether the program's state is whole only with this visit's."""
        return bool(self.at or self.fetched or self.hooks != UNHOOKED)

    def put(self, name: str, layout: Layout, value: Array) -> None:
        if name.startswith(SETTING):
            self.devices.partners.tell(name.removeprefix(SETTING), int(value))
            return
        if not self.at:
            self.layouts[name], self.inputs[name], self.held[name] = layout, value, value
            return
        if name.startswith(BOUNDS) and not np.array_equal(value, self.inputs[name]):
            raise self._reallocated(name.partition(" ")[2])
        if value.shape != self.inputs.get(name, value).shape:
            raise self._reallocated(self.region.spelled(name))
        self._record(name, value)
        with self.or_on_host():
            self.send(name, layout, value)
            if name in self.guards.declared and layout != self.layouts.get(name, layout):
                # The call has aimed a pointer elsewhere.
                self.layouts[name] = layout
                self.guards.check_overlap(
                    {n: x for n, x in self.layouts.items() if n in self.guards.declared}
                )

    def get(self, name: str, layout: Layout, link: Link) -> None:
        if self.replay is None and name in self.dead:
            return
        if name == TIME:
            link.poke(layout, np.array(self.nanoseconds, layout.dtype))
        elif self.replay is None:
            current = link.peek(layout) if layout.is_long else None  # so that it keeps its digits
            self.held[name] = widened(self.fetched[name], layout, current)
            link.poke(layout, self.held[name])
        elif self.entry is None:
            link.poke(layout, self.inputs[name])
        elif change := self.entry.get(name):
            link.poke(layout, change.applied_to(link.peek(layout)))

    def run(self) -> int:
        with self.or_on_host():
            if not self.on_host:
                return self._run()
        self.at, self.fetched = 0, {}
        if not self.journal.numbers:
            return ON_HOST
        self.replay = Replay(self.journal, self.region)
        return REWINDING

    def decline(self, refusal: Refusal | None) -> None:
        """Leaves this visit to the original loop. Without a refusal, that is what the user has asked for."""
        if self.on_host:
            return
        self.on_host = True
        self.devices.logs[self.region.name].fallbacks += 1
        if refusal:
            how = "starts again on the host, repeating no call-out" if self.at else "runs on the host"
            self.warn(refusal.source, f"{self.region.name} {how}: {refusal.reason}", refusal.code)
        self._leave_device()

    def decline_for(self, text: str) -> None:
        """At the program's word. A variable whose memory it could not read comes first, in braces."""
        name, reason = "", text
        if text.startswith("{"):
            name, _, reason = text[1:].partition("}")
            name = self.region.spelled(name)
        if self.at:  # the guards stand at the start, so this is such a variable
            raise self._reallocated(name)
        reason = name + reason
        self.decline(self.guards.refusal(Code.GUARD, reason))

    def decline_if_busy(self, others: "Iterable[Visit]") -> None:
        for other in others:
            if other.device:
                self.decline(
                    self.guards.refusal(Code.DEVICE_BUSY, f"the device is paused in {other.region.name}")
                )

    def close(self) -> None:
        self._leave_device()
        self.journal.close()

    def hook(self, action: Action, text: str, link: Link) -> int:
        """Answers one of this region's hooks. Only while they are wanted."""
        match action:
            case Action.ENTER:
                self.trail.enter(text)
            case Action.LEAVE:
                self.trail.leave()
            case Action.SKIP:
                firsts, lasts = map(self.call_outs_at, text.split(";"))
                return self._skip(firsts, lasts, link)
        return 0 if action in (Action.ENTER, Action.LOCATE) else NOT_NOW

    def is_uneventful(self, numbers: Collection[int]) -> bool:
        """Whether the original has come to a nest in which the device met no event this time. Counts it."""
        if not any(self.call_outs[number].repeats for number in numbers):
            return False
        self.occasion += 1
        return (self.occasion + 2**31) % 2**32 - 2**31 not in self.journal.occasions

    def call_outs_at(self, text: str) -> list[int]:
        """Those that a hook lists for the place where the original stands, but for the dead ones."""
        return [number for number in self.trail.call_outs(text) if number in self.call_outs]

    # On the device

    @contextmanager
    def or_on_host(self) -> Iterator[None]:
        """Declines the visit if anything fails."""
        try:
            yield
        except Exception as error:
            refusal = refusal_for(error, self.region.source)
            if isinstance(error, DeviceLost):
                self.device = None
                self.devices.lose(refusal)
            self.decline(refusal)

    def _run(self) -> int:
        self.journal.save()
        device = self.device = self.device or self._start()
        try:
            number = device.run()
        except DeviceFault:
            self.device = None  # it is ready to start again
            raise
        # All is fetched before the program hears of any, so it never takes half, nor what is past the range.
        self.device = device if number else None
        names = self.call_outs[number].reads if number else self.guards.having(Intent.OUT, Intent.INOUT)
        fetched = {name: np.asarray(device.get(name)) for name in names}
        if number and self.call_outs[number].timed:
            self.nanoseconds = round(int(device.get(CYCLES)) * 1e9 / CYCLES_PER_SECOND)
        self.guards.check_counters(fetched, self.held, self.layouts)
        if self.doubles:
            own = {name: self.guards.same.get(name, name) for name in fetched}
            results = self.doubles.receive({own[name]: fetched[name] for name in fetched}, device, self._note)
            fetched = {name: results[own[name]] for name in fetched}
            if number in self.doubles.traits.judges:
                self._watch_progress(self.doubles.traits, number, fetched)
        self.at, self.fetched = number, fetched
        if number:
            self.journal.begin(number)
            self.journal.occasions.update([int(fetched[OCCASION])] if self.call_outs[number].repeats else [])
        return number

    def _watch_progress(self, traits: Traits, number: int, values: Mapping[str, Array]) -> None:
        """At a call-out, or at the start for the number 0. A region may be given several arrays in turn."""
        places = {name: layout.address for name, layout in self.layouts.items()}
        names = [
            n for n in values if n in traits.formats and (values[n].ndim or (number and n in traits.norms))
        ]
        traits.progress.note({(number, n, places.get(n), values[n].shape): values[n] for n in names})
        if traits.progress.has_stalled:
            raise self.guards.refusal(Code.CLOSE_CALL, traits.format.out_of_reach)

    def _note(self, text: str) -> None:
        self.devices.note(self.region.source, text, Code.FEW_DIGITS)

    def _specialise(self) -> None:
        """From here on, the region is what its switches leave of it."""
        switches = (size.name for size in self.region.sizes if size.is_switch)
        off = {name: np.array(0, np.int32) for name in switches if name not in self.inputs}
        self.inputs |= off
        self.layouts |= dict.fromkeys(off, Layout(Type.INT, 4, (), 0, ()))
        before = self.guards
        self.region = self.devices.live_part(self.region, self.inputs)
        self.guards = Guards(self.region, self.inputs)
        self.call_outs = {s.number: s for s in statements(self.region.body) if isinstance(s, CallOut)}
        self.dead = before.declared.keys() - self.guards.declared.keys()

    def _start(self) -> MemberDevice:
        self._specialise()
        guards, values = self.guards, {}
        for name in guards.having(Intent.IN, Intent.INOUT):
            if name not in self.inputs:
                raise guards.refusal(Code.INTERNAL_ERROR, f"the host code did not supply {name}")
            guards.check_layout(name, self.layouts[name])
            values[name] = guards.narrow(name, self.layouts[name], self.inputs[name], at_start=True)
        guards.same = aliases_of(guards, self.layouts)
        guards.check_overlap({name: self.layouts[name] for name in values})
        if traits := self.devices.traits(self.source, self.inputs, guards.same):
            values = {name: value for name, value in values.items() if name not in guards.same}
            if self.region.name in self.devices.manifest.iterated or traits.progress.has_stalled:
                self._watch_progress(traits, 0, values)
            doubles = self.doubles = Doubles(traits, guards, values)
            values = {name: doubles.encode(name, value) for name, value in values.items()}
        device = self.devices.load(*self.program(), guards.integers)
        device.same = guards.same
        self.devices.forecast(self.region, guards.integers)
        for name, value in values.items():
            device.put(name, value)
        return device

    def program(self) -> tuple[Region, dict[str, int]]:
        """The region as the device has it, with one field for all aliases of an array, and its sizes."""
        region = merged(self.region, self.guards.same)
        return region, {size.name: self.guards.sizes.get(size.name, size.value) for size in region.sizes}

    def send(self, name: str, layout: Layout, value: Array) -> None:
        self.held[name] = value
        if name.startswith(SIZE) and not np.array_equal(value, self.inputs[name]):
            spelled = name.partition(" ")[2]
            reason = f"{spelled} is compiled in, and the call at line {self._line} has changed it"
            raise self.guards.refusal(Code.GUARD, reason)
        if self.device and name in self.call_outs[self.at].writes:
            self.guards.check_layout(name, layout)
            value = self.guards.narrow(name, layout, value, at_start=False)
            own = self.guards.same.get(name, name)
            self.device.put(name, self.doubles.encode_later(own, value) if self.doubles else value)

    def _leave_device(self) -> None:
        """A device that has paused cannot start again."""
        if self.device:
            self.device = None
            self.devices.unload()

    @property
    def _line(self) -> int:
        return self.call_outs[self.at].source.line

    def _reallocated(self, spelled: str) -> RunError:
        reason = (
            f"{spelled} was allocated anew by the call at line {self._line}, which f2wse could not foresee; "
            "give it the source of that procedure too"
        )
        return RunError(Code.ALLOCATION, reason, self.region.source)

    # On the host

    def _record(self, name: str, value: Array) -> None:
        """Only the changes, if the original loop will have held before the call-out what the program held.

        That is not so for an old value of what the device sets, nor for a local that is still undefined.
        """
        is_current = name in self.inputs and (name in self.fetched or name not in self.guards.set_by_device)
        if change := change_of(self.held.get(name) if is_current else None, value):
            self.journal.latest[name] = change

    def _skip(self, firsts: list[int], lasts: list[int], link: Link) -> int:
        """A call-out may be several runs of statements. Its changes take effect at the first."""
        if not self.at:
            if self.is_uneventful(firsts):
                return NOT_NOW
            taken = self.replay.take(firsts) if self.replay and firsts else None
            if taken is None:
                return NOT_NOW
            self.at, self.entry = taken
            if self.entry:
                self.trail.copy_out(link)
                for name, layout in self.trail.places.items():
                    self.get(name, layout, link)
                self.trail.copy_in(link)
        if self.at in lasts:
            self.at = 0
        return 0
