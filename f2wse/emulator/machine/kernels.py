"""What each DSD operation computes. A kernel takes its sources and then the output array, as a ufunc does."""

from collections.abc import Callable
from typing import Any

import numpy as np

Kernel = Callable[..., Any]


def copy(source: Any, out: Any) -> None:
    out[...] = source


def _multiply_add(addend: Any, source: Any, factor: Any, out: Any) -> None:
    np.add(addend, source * factor, out)


def _wide_multiply_add(addend: Any, source: Any, factor: Any, out: Any) -> None:
    np.add(addend, np.float32(source) * np.float32(factor), out)


def _round(source: Any, out: Any) -> None:
    limits = np.iinfo(out.dtype)
    out[...] = np.clip(np.nan_to_num(np.rint(np.float32(source))), limits.min, limits.max)


def _maximum(first: Any, second: Any, out: Any) -> None:
    np.maximum(first, second, out=out)


def _per_word(function: Callable[[int], int]) -> Kernel:
    return lambda source, out: copy(np.vectorize(lambda word: function(int(word)))(source), out)


KERNELS: dict[str, Kernel] = {
    "copy": copy,
    "convert": copy,
    "round": _round,
    "negate": np.negative,
    "absolute": np.absolute,
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "maximum": _maximum,
    "multiply_add": _multiply_add,
    "wide_multiply_add": _wide_multiply_add,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shift_left": np.left_shift,
    "shift_right": np.right_shift,
    "leading_zeros": _per_word(lambda word: 16 - word.bit_length()),
    "trailing_zeros": _per_word(lambda word: (word & -word).bit_length() - 1 if word else 16),
    "count_ones": _per_word(int.bit_count),
}
