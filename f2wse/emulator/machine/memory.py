"""The memory of a PE: which object lies where, and the parts of it that an operation touches."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from f2wse.emulator.artifact import MemoryObject, ProgramInfo
from f2wse.emulator.machine.faults import Fault

# Fills local variables that have no value yet. As f32 and as f16 it is a NaN.
UNSET_WORD = 0xFFA7
UNSET_BYTES = UNSET_WORD.to_bytes(2, "little")
_MAX_VIEWS = 4096


class Access:
    """The elements that one DSD visits. One object serves all PEs of a program."""

    def __init__(
        self,
        owner: MemoryObject,
        dtype: np.dtype[Any],
        address: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...],
    ) -> None:
        self.owner = owner
        self.dtype = dtype
        self.address = address
        self.shape = shape
        self.strides = strides  # in elements
        self.count = math.prod(shape)
        self._byte_strides = tuple(stride * dtype.itemsize for stride in strides)

    def view(self, memory: memoryview, rows: int) -> NDArray[Any]:
        """The memory is that of `rows` PEs. If they are several, the first axis runs over them."""
        shape, strides = self.shape, self._byte_strides
        if rows > 1:
            shape, strides = (rows, *shape), (len(memory) // rows, *strides)
        return np.ndarray(shape, self.dtype, memory, self.address, strides)

    @functools.cached_property
    def addresses(self) -> NDArray[np.int32]:
        result = np.array([self.address], np.int32)
        for extent, stride in zip(self.shape, self.strides, strict=True):
            steps = np.arange(extent, dtype=np.int32) * (stride * self.dtype.itemsize)
            result = (result[:, None] + steps).ravel()
        return result

    @functools.cached_property
    def words(self) -> int:
        """A bit for each 16-bit word that is touched."""
        width = self.dtype.itemsize // 2
        if self.strides == (1,):
            return word_mask(self.address, self.count * self.dtype.itemsize)
        touched = np.zeros(self.owner.end // 2 + 1, np.uint8)
        for part in range(width):
            touched[self.addresses // 2 + part] = 1
        return int.from_bytes(np.packbits(touched, bitorder="little").tobytes(), "little")

    @property
    def repeats(self) -> bool:
        return self.strides != (1,) and self.words.bit_count() < self.count * self.dtype.itemsize // 2

    def same_elements(self, other: Access) -> bool:
        return self is other or bool(np.array_equal(self.addresses, other.addresses))


def word_mask(address: int, size: int) -> int:
    return ((1 << (size + 1) // 2) - 1) << address // 2


class Views(dict[Access, NDArray[Any]]):
    """Arrays over the memory of one PE or of several, made on first use."""

    def __init__(self, memory: memoryview, rows: int = 1) -> None:
        self.memory = memory
        self.rows = rows

    def __missing__(self, access: Access) -> NDArray[Any]:
        if len(self) > _MAX_VIEWS:
            self.clear()
        view = self[access] = access.view(self.memory, self.rows)
        return view


class Footprint(NamedTuple):
    written: Access | None
    read: tuple[Access, ...]

    def conflict(self, other: Footprint) -> MemoryObject | None:
        """An object of which one writes a part that the other uses."""
        for writer, user in ((self, other), (other, self)):
            target = writer.written
            for access in (user.written, *user.read) if target else ():
                if access and target and access.owner is target.owner and access.words & target.words:
                    return target.owner
        return None


class MemoryMap:
    def __init__(self, info: ProgramInfo) -> None:
        self._owners: list[MemoryObject | None] = [None] * (1 << 15)  # by word
        self._accesses: dict[tuple[Any, ...], Access] = {}
        self.bits = [0] * (1 << 15)  # by word, the bit that stands for its object in a set of objects
        for number, item in enumerate(info.objects):
            first, last = item.start // 2, item.end // 2  # and so also the address just past its end
            self._owners[first : last + 1] = [item] * (last + 1 - first)
            self.bits[first : last + 1] = [1 << number] * (last + 1 - first)

    def owner(self, address: int) -> MemoryObject:
        owner = self._owners[address >> 1]
        if owner is None:
            raise Fault("a pointer points to no variable (configuration registers are not emulated)")
        return owner

    def locate(self, pointer: int, index: int, element_size: int, size: int) -> int:
        """The address of `pointer[index]`, of which `size` bytes will be used."""
        owner = self._owners[pointer >> 1] or self.owner(pointer)
        address = pointer + index * element_size
        if owner.start <= address <= owner.end - size:
            return address
        raise Fault(
            f"index {(address - owner.start) // element_size} is outside '{owner.name}', "
            f"which has {(owner.end - owner.start) // element_size} elements"
        )

    def access(
        self, home: int, dtype: np.dtype[Any], address: int, shape: tuple[int, ...], strides: tuple[int, ...]
    ) -> Access:
        owner = self.owner(home)
        key = (owner.start, dtype, address, shape, strides)
        access = self._accesses.get(key)
        if access is None:
            size = dtype.itemsize
            reaches = [(extent - 1) * stride * size for extent, stride in zip(shape, strides, strict=True)]
            low = address + sum(reach for reach in reaches if reach < 0) - owner.start
            high = address + sum(reach for reach in reaches if reach > 0) - owner.start
            if low < 0 or high + size > owner.end - owner.start:
                raise Fault(
                    f"a DSD reaches outside '{owner.name}': it covers elements {low // size} "
                    f"to {high // size}, and there are {(owner.end - owner.start) // size}"
                )
            if address % size:
                raise Fault(f"a DSD over '{owner.name}' is not aligned to its {8 * size}-bit elements")
            access = self._accesses[key] = Access(owner, dtype, address, shape, strides)
        return access

    def forget(self) -> None:
        self._accesses.clear()
