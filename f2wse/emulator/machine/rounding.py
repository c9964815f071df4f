"""How f32 results are rounded: the fused multiply-add, and subnormal numbers flushed to zero."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

_SMALLEST_NORMAL = np.finfo(np.float32).smallest_normal
_ZERO = np.float32(0)
_BELOW_TIE = np.array((1 << 28) - 1)  # the bits of an f64 that are zero if it lies halfway between two f32
_TIE = np.array(1 << 28)
_TIE_AND_BELOW = np.array((1 << 29) - 1)
_ABOVE_TIE = np.array(35)  # shifting these bits out leaves the least integer of all, for a tie
_SHIFTED_TIE = -(1 << 63)
# With a factor this large the sum is a multiple of 2**-179, so f64 holds any subnormal sum exactly.
_EXACT_WHEN_SUBNORMAL = 2.0**-7
# A product with one of these has no more digits than an f32, and rounding such a sum twice is harmless.
_POWERS_OF_TWO = frozenset(sign * 2.0**power for sign in (-1, 0, 1) for power in range(-149, 128))
_FACTOR = np.zeros(())
_ROOM = np.empty((3, 1 << 15))
_add, _multiply, _left_shift = np.add, np.multiply, np.left_shift


@functools.lru_cache(maxsize=1024)
def _scratch(shape: tuple[int, ...]) -> tuple[Any, ...]:
    """NumPy is several times faster on arrays of one type that are there already."""
    size = math.prod(shape)
    product, total, low = (_ROOM if size <= _ROOM.shape[1] else np.empty((3, size)))[:, :size]
    return product.reshape(shape), total.reshape(shape), total.view(np.int64), low.view(np.int64)


def fused_multiply_add(addend: Any, source: Any, factor: Any, out: Any) -> None:
    """Rounds once. In f64 the product is exact, but the sum may be rounded onto a tie between two f32."""
    product, total, bits, low = _scratch(out.shape)
    product[...] = source
    total[...] = addend
    _FACTOR[()] = factor = float(factor)
    _add(total, _multiply(product, _FACTOR, product), total)
    if factor not in _POWERS_OF_TWO and low.size:
        if abs(factor) >= _EXACT_WHEN_SUBNORMAL:
            _left_shift(bits, _ABOVE_TIE, low)
            may_tie = low.item(low.argmin()) == _SHIFTED_TIE
        else:
            np.bitwise_and(bits, _BELOW_TIE, low)
            may_tie = not low[low.argmin()] and _may_tie(total, bits)
        if may_tie:
            # Knuth's two-sum gives the exact error. Rounding to odd then keeps an inexact sum off every tie.
            part = total - product
            error = (product - (total - part)) + (addend - part)
            inexact = (np.abs(error) > 0) & (total.view(np.int64) & 1 == 0)
            total = np.where(inexact, np.nextafter(total, np.copysign(np.inf, error)), total)
    out[...] = total


def _may_tie(total: Any, bits: Any) -> bool:
    """Most sums that end in zeros are f32 already. Subnormal ones have their ties further up."""
    if np.count_nonzero(bits & _TIE_AND_BELOW == _TIE):
        return True
    tiny = np.count_nonzero(np.abs(total) < _SMALLEST_NORMAL)
    return bool(tiny and tiny > np.count_nonzero(total == 0))


def flushed(value: Any) -> Any:
    """A subnormal f32 becomes a zero of the same sign. Any other value stays."""
    if type(value) is np.float32:  # NumPy's functions are slow on scalars
        return value * _ZERO if abs(value) < _SMALLEST_NORMAL else value
    if type(value) is not np.ndarray or value.dtype != np.float32:
        return value
    return np.where(np.abs(value) < _SMALLEST_NORMAL, value * _ZERO, value)[()]


def flushing(function: Callable[..., Any]) -> Callable[..., Any]:
    """The function on hardware that neither reads nor writes subnormal numbers."""
    return lambda *operands: flushed(function(*map(flushed, operands)))


def _flushing_operator(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda left, right: flushed(function(flushed(left), flushed(right)))


FLUSHING_OPERATORS = {
    symbol: _flushing_operator(getattr(operator, name))
    for symbol, name in {
        **{"+": "add", "-": "sub", "*": "mul", "/": "truediv"},
        **{"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"},
    }.items()
}
