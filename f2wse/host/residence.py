"""A program on the device, what each of its fields is known to hold, and one visit's use of it.

A value is sent unless a field holds the very same bits, so nothing is assumed about what the host has done.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from f2wse.folder.run_log import RegionLog
from f2wse.host.protocol import Array
from f2wse.ir.nodes import MEMBER, Region
from f2wse.ir.walk import writes
from f2wse.passes.joining import FILLED, STEPS, TAKEN, Joint, Part, move_steps
from f2wse.runtime.log import Log


class Device(Protocol):
    """Values are in the device's types, and in the dimension order of their declarations."""

    log: RegionLog  # which its launches and copies count in
    pes: tuple[int, int] | None
    # After a run, the name by which the next start will know each field's contents, where that is another.
    # None if a start does not keep the fields.
    homes: Mapping[str, str] | None

    def put(self, name: str, value: Any) -> None:
        """The tables of a move are given only as far as it reads them."""

    def get(self, name: str) -> Any: ...

    def run(self) -> int:
        """Starts or resumes. Gives 0 when finished, else the number of a call-out. Raises DeviceFault."""

    def close(self) -> None:
        """Stops in good order, and completes the region's log."""

    def abandon(self) -> None:
        """Stops at once, whatever it is doing."""


@dataclass(eq=False, slots=True)
class Contents:
    """The value of a whole field."""

    array: Array | None  # None while only the device has it

    def is_same(self, other: "Contents") -> bool:
        if self is other or self.array is None or other.array is None:
            return self is other
        a, b = (array.view(f"u{array.itemsize}") for array in (self.array, other.array))
        return a.shape == b.shape and np.array_equal(a[..., :1], b[..., :1]) and np.array_equal(a, b)


class Loaded:
    def __init__(
        self, device: Device, log: dict[str, Any] | None, joint: Joint | None, is_edited: bool
    ) -> None:
        """`log` is the layout of its log, if it has one. Edited code may do anything to its fields."""
        self.device = device
        self.replayed: Any = Log(device, log) if log else device
        self.joint = joint
        self.is_edited = is_edited
        self.contents: dict[str, Contents] = {}  # by the names that the next start gives the fields
        self.homes: Mapping[str, str] = {}

    def family(self, name: str) -> tuple[str, ...]:
        """The field, and then the others whose contents can move to it."""
        families = self.joint.families if self.joint else ()
        return name, *(other for own in families if name in own for other in own if other != name)

    def _holder(self, name: str, contents: Contents) -> str | None:
        """The field from which this one can take these contents. The very same need no comparison."""
        held = [other for other in self.family(name) if other in self.contents]
        held.sort(key=lambda other: self.contents[other] is not contents)
        return next((other for other in held if contents.is_same(self.contents[other])), None)

    def fetch(self, wanted: Collection[Contents]) -> None:
        """Those that only this device has. It must not be paused."""
        names = {home: name for name, home in self.homes.items()}
        for home, contents in self.contents.items():
            if contents.array is None and contents in wanted:
                contents.array = np.asarray(self.device.get(names.get(home, home)))

    def prepare(self, wanted: Mapping[str, Contents], changed: set[str], kept: Collection[Contents]) -> None:
        """Sees to it that the next start finds these contents, and that it overwrites none that are `kept`.

        `changed` are the fields that it will write.
        """
        held = self.contents
        origins = {name: self._holder(name, contents) for name, contents in wanted.items()}
        moves = {name: origin for name, origin in origins.items() if origin not in (None, name) and origin}
        sent = {name: wanted[name] for name, origin in origins.items() if origin is None}
        after = {name: contents for name, contents in {**held, **wanted}.items() if name not in changed}
        copies = Counter(after.values())
        # Where there is too little room, what only the device has comes first.
        for name, contents in sorted(held.items(), key=lambda item: item[1].array is not None):
            if contents in kept and not copies[contents]:
                others = (n for n in self.family(name) if n not in wanted and n not in changed)
                spares = (n for n in others if n not in after or after[n] not in kept or copies[after[n]] > 1)
                if spare := next(spares, None):
                    copies.subtract([after[spare]] if spare in after else [])
                    moves[spare], after[spare], copies[contents] = name, contents, 1
        self.fetch({*sent.values(), *(contents for contents in kept if not copies[contents])})
        self.contents, self.homes = after, {}
        if not sent.keys().isdisjoint(moves.values()):  # what is sent arrives before the start
            self._move(moves)
            self.device.put(MEMBER, np.int32(0))
            self.device.run()
            moves = {}
        self._move(moves)
        for name, contents in sent.items():
            self.device.put(name, contents.array)

    def _move(self, moves: Mapping[str, str]) -> None:
        if not (self.joint and self.joint.families):
            return
        steps, numbers = move_steps(moves), [None, *self.joint.movable]
        self.device.put(STEPS, np.int32(len(steps)))
        for table, names in zip((TAKEN, FILLED), zip(*steps, strict=True), strict=False):
            self.device.put(table, np.array(list(map(numbers.index, names)), np.int32))

    def has_finished(self) -> None:
        """Only fields that were written can have changed buffers, and nothing is known of those yet."""
        self.homes = self.device.homes or {}
        if not self.keeps_fields:
            self.contents = {}

    @property
    def keeps_fields(self) -> bool:
        return self.device.homes is not None and not self.is_edited


class MemberDevice:
    """A region's view of a program that it may share, for one visit."""

    def __init__(self, loaded: Loaded, region: Region, part: Part | None) -> None:
        self.loaded = loaded
        self.part = part
        self.names = part.names if part else {}
        self.same: Mapping[str, str] = {}  # for each alias, the field that the region has in its place
        self.fields = {field.name for field in region.fields}
        self.changed = writes(region.body) & self.fields
        self.inputs: dict[str, Any] | None = {}  # until it starts
        self.kept: Collection[Contents] = ()  # what must outlast the visit, here or on the host
        self.has_finished = False
        self._earlier_launches = loaded.device.log.launches

    @property
    def launches(self) -> int:
        return self.loaded.device.log.launches - self._earlier_launches

    @property
    def has_ended(self) -> bool:
        """Whether the device is through, although logged call-outs may still be to come."""
        replayed = self.loaded.replayed
        return self.has_finished or (isinstance(replayed, Log) and not replayed.is_running)

    def _name(self, name: str) -> str:
        return self.names.get(name, name)

    def put(self, name: str, value: Any) -> None:
        """Before the start, a field's value may be its `Contents`."""
        name = self.same.get(name, name)
        if self.inputs is None:
            self.loaded.device.put(self._name(name), value)
        else:
            self.inputs[name] = value

    def get(self, name: str) -> Any:
        name = self.same.get(name, name)
        if self.has_finished and name in self.fields:
            contents = self.result(name)
            self.loaded.fetch([contents])
            return contents.array
        return self.loaded.replayed.get(self._name(name))

    def latest(self, name: str) -> Any:
        """What the device holds now, which may be later than a logged call-out."""
        return self.get(name) if name in self.fields else self.loaded.device.get(self._name(name))

    def result(self, name: str) -> Contents:
        """Of a field, once the region has finished. It stays on the device if it can."""
        loaded, own = self.loaded, self._name(name)
        if not loaded.keeps_fields:
            return Contents(np.asarray(loaded.device.get(own)))
        return loaded.contents.setdefault(loaded.homes.get(own, own), Contents(None))

    def run(self) -> int:
        if self.inputs is not None:
            inputs, self.inputs = self.inputs, None
            self._start(inputs)
        number = int(self.loaded.replayed.run())
        if not number:
            self.has_finished = True
            self.loaded.has_finished()
        return number and number - (self.part.offset if self.part else 0)

    def _start(self, inputs: Mapping[str, Any]) -> None:
        wanted = {
            self._name(name): value if isinstance(value, Contents) else Contents(np.asarray(value))
            for name, value in inputs.items()
            if name in self.fields
        }
        self.loaded.prepare(wanted, set(map(self._name, self.changed)), self.kept)
        for name, value in inputs.items():
            if name not in self.fields and (self.part is None or name in self.names):  # or it is a size
                self.put(name, value)
        if self.part:
            self.put(MEMBER, np.int32(self.part.number))
