"""DSDs and their like as run-time values. All are immutable and hashable, since they key the plans."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

from f2wse.emulator.machine.faults import Fault

# A memory DSD is a bare tuple, for speed: the address; the extent; the stride in elements; the address that
# it was first given, which tells which array it belongs to; and whether an operation's `.index` moves it.
# A mem4d_dsd has tuples of extents and strides, outermost first. An extent of None marks a scalar, which
# lasts as long as the other operands.
MemoryDsd = tuple[int, Any, Any, int, bool]


class FabricIn(NamedTuple):
    queue: int | None
    color: int | None
    extent: int


class FabricOut(NamedTuple):
    queue: int | None
    color: int | None
    extent: int
    control: bool = False
    indexed: bool = False


class FifoBuffer(NamedTuple):
    address: int
    size: int
    element_size: int
    push_task: int | None
    pop_task: int | None


class Register(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file} {self.number}"


class Settings(NamedTuple):
    is_async: bool = False
    action: str | None = None
    task: int | None = None
    microthread: int | None = None
    on_control: str | None = None
    control_task: int | None = None
    save_address: bool = False


class Site:
    """One DSD operation in the source. `types` are those of the destination and of each source."""

    __slots__ = ("at", "name", "settings", "types", "variants")

    def __init__(self, name: str, at: str, types: tuple[str, ...], settings: Settings | None = None) -> None:
        self.name = name
        self.at = at
        self.types = types
        self.settings = settings or Settings()
        self.variants: dict[Settings, Site] = {}

    def with_settings(self, settings: Settings) -> Site:
        if settings not in self.variants:
            self.variants[settings] = Site(self.name, self.at, self.types, settings)
        return self.variants[settings]


class Fixed:
    """A key that never changes, hashed by identity."""

    __slots__ = ("key",)

    def __init__(self, key: tuple[Any, ...]) -> None:
        self.key = key


Key = Fixed | tuple[Any, ...]
# Successive operations on memory: a function that gives their keys, and then the DSDs that it takes.
SeriesKey = tuple[Any, ...]


def memory_dsd(
    base: int, offset: int, element_size: int, extent: Any, stride: Any, indexed: bool
) -> MemoryDsd:
    return base + offset * element_size, extent, stride, base, indexed


def scalar_dsd(address: int) -> MemoryDsd:
    return address, None, 0, address, False


def shift_dsd(dsd: MemoryDsd, count: int, element_size: int) -> MemoryDsd:
    return dsd[0] + count * element_size, dsd[1], dsd[2], dsd[3], dsd[4]


def index_dsd(dsd: MemoryDsd, words: int) -> MemoryDsd:
    return shift_dsd(dsd, words, 2) if dsd[4] else dsd


def rebase_dsd(dsd: MemoryDsd, base: int) -> MemoryDsd:
    return base, dsd[1], dsd[2], base, dsd[4]


def resize_dsd(dsd: MemoryDsd, extent: int) -> MemoryDsd:
    return dsd[0], extent, dsd[2], dsd[3], dsd[4]


def restride_dsd(dsd: MemoryDsd, stride: int) -> MemoryDsd:
    return dsd[0], dsd[1], stride, dsd[3], dsd[4]


@functools.lru_cache(maxsize=4096, typed=True)
def resize_fabric_dsd(dsd: Any, extent: int) -> Any:
    return dsd._replace(extent=extent)


# A DSD inside an array or struct is stored as its number in this list. Zeroed memory holds none.
_stored: list[Any] = [None]
_handles: dict[Any, int] = {}


def handle_of(dsd: Any) -> int:
    handle = _handles.get(dsd)
    if handle is None:
        handle = _handles[dsd] = len(_stored)
        _stored.append(dsd)
    return handle


def from_handle(handle: int) -> Any:
    if not 0 < handle < len(_stored):
        raise Fault("a DSD is read before it is set")
    return _stored[handle]
