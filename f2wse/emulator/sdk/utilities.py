"""The stand-in for `cerebras.sdk.sdk_utils`."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray


def memcpy_view(arr: NDArray[Any], datatype: DTypeLike) -> NDArray[Any]:
    """A view of the narrow items in the low part of each 32-bit item."""
    return arr.view(datatype)[..., :: 4 // np.dtype(datatype).itemsize]


def input_array_to_u32(np_arr: NDArray[Any], sentinel: int | None, fast_dim_sz: int) -> NDArray[np.uint32]:
    """Widens 16-bit items. With `sentinel`, the upper half holds the index along the fastest dimension."""
    flat = np.ascontiguousarray(np_arr).reshape(-1)
    if flat.itemsize == 4:
        return flat.view(np.uint32)
    words = flat.view(np.uint16).astype(np.uint32)
    if sentinel:
        words |= (np.arange(len(words), dtype=np.uint32) % fast_dim_sz) << 16
    return words


def float_to_hex(f: float) -> str:
    return hex(struct.unpack("<I", struct.pack("<f", f))[0])


def cast_uint32(x: Any) -> np.uint32:
    if isinstance(x, np.generic) and x.itemsize <= 4:
        return np.uint32(int.from_bytes(x.tobytes(), "little"))
    return np.float32(x).view(np.uint32) if isinstance(x, float) else np.uint32(int(x) & 0xFFFFFFFF)


def make_u48(words: Sequence[int]) -> int:
    return int(words[0]) | int(words[1]) << 16 | int(words[2]) << 32


def sub_ts(words: Sequence[int]) -> int:
    return make_u48(words[3:6]) - make_u48(words[:3])


def calculate_cycles(timestamp_buf: NDArray[Any]) -> int:
    """Three 32-bit items hold a start and an end time of 48 bits each."""
    return sub_ts(np.ascontiguousarray(timestamp_buf).view(np.uint16).tolist())
