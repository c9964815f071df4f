"""The device's codes for the real(8) values of one circle, so that copies come back bit for bit.

A code is the nearest value that the device can hold, so some thirty doubles share one. The *marks* get codes
of their own: the constants, the scalars, and one value beyond the range. All else steps aside, in the right
direction. So a test against a mark comes out as on the host. Only magnitudes are coded, and signs are kept.
"""

from collections.abc import Iterable

import numpy as np

from f2wse.host.protocol import Array
from f2wse.ir.operators import LARGEST_REAL, TINY_REAL
from f2wse.precision.copies import Circle
from f2wse.precision.formats import STAND_IN, Format, stand_in
from f2wse.runtime.wafer import from_words, to_words

_COARSE_STEP = 2.0**-21  # that separates two codes anywhere in either format


class NoRoom(Exception):
    """The value that has no code."""


def nearest(sizes: Array, format: Format) -> Array:
    """Of magnitudes. Only zero gives zero, and what is not finite stays."""
    with np.errstate(all="ignore"):
        within = np.clip(sizes, TINY_REAL, LARGEST_REAL)
        if format.is_paired and (is_large := sizes > LARGEST_REAL).any():
            within = np.where(is_large, stand_in(*np.frexp(sizes)), within)
        codes = from_words(to_words(within, "f64"), "f64") if format.is_paired else within.astype(np.float32)
        return np.where(np.isfinite(sizes) & (sizes != 0), codes, sizes)


def _beside(code: float, is_above: bool, format: Format) -> float:
    if code == format.largest and is_above:
        return float("nan")
    if code > LARGEST_REAL * (1 + _COARSE_STEP / 16):
        return code + STAND_IN if is_above else max(code - STAND_IN, LARGEST_REAL / 2)
    step = 2.0 ** (1 - format.bits) * 2**format.is_paired if code > 2.0**-72 else _COARSE_STEP
    near = code * (1 + step if is_above else 1 - step)
    return float(np.float32(near)) if near < TINY_REAL else float(nearest(np.array(near), format))


class Codebook:
    def __init__(self, circle: Circle, format: Format) -> None:
        self.circle = circle
        self.format = format
        self.marks = {0.0: 0.0}  # their codes, by value
        for value in sorted(circle.constants):
            code = float(nearest(np.array(value), format))
            if self.marks.get(value) != code and code in self.marks.values():
                raise NoRoom(value)
            self.marks[value] = code
        self.ranks: tuple[Array, Array] | None = None  # of a closed circle: all its values, and their codes
        self.sent: dict[
            tuple[str, bool], tuple[Array, Array]
        ] = {}  # the first and the latest, and their codes
        self._dictionary: tuple[Array, Array] | None = None

    def begin(self, inputs: Iterable[Array]) -> None:
        """With the magnitudes that the region may read."""
        inputs = [sizes[np.isfinite(sizes)] if sizes.ndim else sizes for sizes in inputs]
        if self.circle.is_closed and any(sizes.ndim for sizes in inputs):
            self._rank(inputs)
        if self.ranks is None:
            for sizes in sorted((s for s in inputs if not s.ndim), key=self._priority):
                self.mark(float(sizes))
            for sizes in inputs:
                self.admit(sizes)

    @property
    def has_fill(self) -> bool:
        """Whether some code stands for a value beyond the range."""
        return max(self.marks) > LARGEST_REAL or self.ranks is not None

    def _priority(self, size: Array) -> tuple[bool, float]:
        """An exact value keeps its code, and the largest needs the last."""
        return bool(nearest(size, self.format) != size), -float(size)

    def mark(self, size: float) -> None:
        if size not in self.marks and np.isfinite(size):
            code = float(self._codes(np.array(size)))
            if code in self.marks.values() or not np.isfinite(code):
                raise NoRoom(size)
            self.marks[size] = code

    def admit(self, sizes: Array) -> None:
        """Beyond the range, an array may hold one fill value beside the marks. More would be data."""
        large = set(np.unique(sizes[np.isfinite(sizes) & (sizes > LARGEST_REAL)])) - self.marks.keys()
        if len(large) > 1:
            raise NoRoom(max(large))
        for size in large:
            self.mark(float(size))

    def _rank(self, inputs: list[Array]) -> None:
        """If the nearest codes do not tell the values apart, they are spread out between the constants."""
        fixed = np.array(sorted(self.marks))
        values = np.unique(np.concatenate([fixed, *(sizes.ravel() for sizes in inputs)]))
        values = values[np.isfinite(values)]
        if np.all(np.diff(nearest(values, self.format)) > 0) and values[-1] <= LARGEST_REAL:
            return
        places, codes = np.searchsorted(values, fixed), np.array([self.marks[value] for value in fixed])
        if fixed[-1] < values[-1]:
            places, codes = np.append(places, len(values) - 1), np.append(codes, LARGEST_REAL)
        logarithms = np.log(np.clip(codes, TINY_REAL, LARGEST_REAL))
        spread = nearest(np.exp(np.interp(np.arange(len(values)), places, logarithms)), self.format)
        spread[places] = codes
        if np.all(np.diff(spread) > 0):
            self.ranks = values, spread

    def _codes(self, sizes: Array) -> Array:
        """NaN for a value that has no room above a mark."""
        codes = nearest(sizes, self.format)
        if self.ranks:
            return _looked_up(sizes, *self.ranks, codes)
        for size, code in self.marks.items():
            if (is_taken := codes == code).any() and code:
                below, above = (_beside(code, is_above, self.format) for is_above in (False, True))
                codes = np.where(is_taken & (sizes != size), np.where(sizes > size, above, below), codes)
        for size, code in self.marks.items():
            codes = np.where(sizes == size, code, codes)
        return codes

    def encode(self, name: str, values: Array) -> Array:
        """Whatever has no room is garbage that nothing reads, so any code will do that is no mark's."""
        codes = self._codes(np.abs(values))
        codes = np.where(np.isnan(codes) & ~np.isnan(values), LARGEST_REAL / 3, codes)
        codes = np.copysign(codes, values).astype(np.float64 if self.format.is_paired else np.float32)
        self.sent[name, (name, False) in self.sent] = values, codes
        self._dictionary = None
        return codes

    def decode(self, name: str, codes: Array) -> Array:
        """An element that still has its code keeps its value. A code that has moved is looked up."""
        values = codes.astype(np.float64)
        sent = self.sent.get((name, True)) or self.sent.get((name, False))
        has_moved = np.ones(codes.shape, bool)
        if sent and sent[0].shape == codes.shape:
            has_moved = (sent[1] != codes) & ~(np.isnan(sent[1]) & np.isnan(codes))
            values = np.where(has_moved | (codes == 0), values, sent[0])
        moved = values[has_moved]
        values[has_moved] = np.copysign(_looked_up(np.abs(moved), *self.dictionary, np.abs(moved)), moved)
        return values

    @property
    def dictionary(self) -> tuple[Array, Array]:
        """Codes in order, and their values: a mark, or else the commonest value that was sent so."""
        if self.ranks:
            return self.ranks[1], self.ranks[0]
        if self._dictionary is None:
            sent = [np.abs(values).ravel() for values, _ in self.sent.values()]
            sizes, counts = np.unique(np.concatenate([np.zeros(1), *sent]), return_counts=True)
            is_plain = (sizes >= TINY_REAL) & (sizes <= LARGEST_REAL)
            is_plain[1:2] = sizes[2:3].min(initial=1.0) >= TINY_REAL and sizes[1:2] <= LARGEST_REAL  # tiny(x)
            sizes = sizes[is_plain][np.argsort(-counts[is_plain], kind="stable")]
            sizes = np.concatenate([list(self.marks), sizes])
            codes, first = np.unique(self._codes(sizes), return_index=True)
            self._dictionary = codes, sizes[first]
        return self._dictionary


def _looked_up(wanted: Array, keys: Array, values: Array, otherwise: Array) -> Array:
    places = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[places] == wanted, values[places], otherwise)
