"""The real(8) values of one visit, on their way to the device and back."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np

from f2wse.codes import Code
from f2wse.host.doubles.codebook import Codebook, NoRoom
from f2wse.host.doubles.epochs import distant_start
from f2wse.host.doubles.patches import least_of, sizes_of
from f2wse.host.doubles.ranges import RangeWatch
from f2wse.host.doubles.traits import Traits
from f2wse.host.exposure import exposed
from f2wse.host.guards import Guards
from f2wse.host.protocol import Array
from f2wse.ir import nodes as ir
from f2wse.ir.operators import LARGEST_REAL
from f2wse.ir.refusal import Refusal
from f2wse.ir.walk import expressions, subexpressions
from f2wse.precision.formats import Format
from f2wse.runtime.wafer import UNDERFLOW

SMALL = 2.0**-80  # under this, a pair has fewer digits
MODERATE = 2.0**28  # four factors of a library call that lie within this of 1 stay in the range of f32


class Stopped(Protocol):
    """A device that has paused or finished."""

    has_finished: bool

    @property
    def launches(self) -> int: ...

    @property
    def has_ended(self) -> bool: ...

    def latest(self, name: str) -> Any: ...


class Doubles:
    def __init__(self, traits: Traits, guards: Guards, inputs: Mapping[str, Array]) -> None:
        """`inputs` have the device's types, but for the real(8) values. Raises Refusal."""
        self.traits, self.guards = traits, guards
        self.inputs = inputs
        self.garbage: dict[str, Array] = {}  # the elements beyond the range that nothing reads
        for name in traits.formats.keys() & inputs.keys():
            sizes = sizes_of(inputs[name])
            if (is_odd := (sizes > LARGEST_REAL) | ((sizes < SMALL) & (sizes > 0))).any():
                used = exposed(
                    traits.region,
                    name,
                    guards.bounds(name),
                    guards.integers,
                    at_start=True,
                    inputs=guards.inputs,
                )
                self.garbage[name] = is_odd & ~(used | traits.is_library)
        first = {name: self.cleaned(name, value) for name, value in inputs.items()}
        roots = (root for statement in traits.flow.statements for root in expressions(statement))
        constants = [n.value for root in roots for n in subexpressions(root) if isinstance(n, ir.Const)]
        given = [np.array(constants, float), *(first[name] for name in traits.formats if name in first)]
        # Pairs say whether they have underflowed, and f32 does not.
        self.is_suspect = not traits.format.is_paired or min(map(least_of, given)) < SMALL
        self.has_holes = not all(np.isfinite(value).all() for value in given)  # as NaN for missing data
        self.watch = RangeWatch(traits, guards, first)
        self.books: dict[str, Codebook] = {}
        self.next_look = 1  # the launch after which the fields are looked at again
        self.looked = self.flag_read = 0  # the launches after which that was last done
        if traits.is_library:
            self.check_factors(first)
        else:
            self.open_books(first)
        if not traits.format.is_paired and (found := distant_start(traits, first)):
            reason = f"single precision cannot count from {found[0]:.6g} in steps of {found[1]:.6g}"
            raise Refusal(Code.CLOSE_CALL, f"{reason}; assign that value to a variable first", found[2])

    def cleaned(self, name: str, value: Array) -> Array:
        if name not in self.garbage:
            return value
        return np.where(self.garbage[name] & (value == self.inputs[name]), 0.0, value)

    def open_books(self, first: Mapping[str, Array]) -> None:
        formats = self.traits.formats
        for name in sorted(formats):
            if name not in self.books:
                circle = self.traits.circles[name]
                members = sorted(n for n in circle.names if formats.get(n) is formats[name])
                try:
                    book = Codebook(circle, formats[name])
                    book.begin(np.abs(first[n]) for n in sorted(circle.names) if n in first)
                except NoRoom as problem:
                    holders = (
                        n for n in members if n in first and np.any(np.abs(first[n]) == problem.args[0])
                    )
                    raise self.no_room(next(holders, name), problem.args[0], formats[name]) from None
                self.books |= dict.fromkeys(members, book)

    def no_room(self, name: str, size: float, format: Format) -> Refusal:
        spelled = self.guards.region.spelled(name)
        if size > LARGEST_REAL:
            return self.guards.refusal(Code.OVERFLOW, f"{spelled} holds {size:.6g}, too large for the device")
        reason = f"{spelled} meets {size!r} and a value that {format.name} on the device cannot tell from it"
        return self.guards.refusal(Code.CLOSE_CALL, reason)

    def check_factors(self, first: Mapping[str, Array]) -> None:
        """For pairs, the library's own host script does this."""
        for name in () if self.traits.format.is_paired else self.traits.formats.keys() & first.keys():
            size = float(sizes_of(first[name]).max(initial=0.0))
            if size and not 1 / MODERATE < size < MODERATE and name not in self.traits.flow.written:
                reason = (
                    f"{self.guards.region.spelled(name)} holds {size:.6g}, so products may leave the range"
                )
                raise self.guards.refusal(Code.OVERFLOW if size > 1 else Code.UNDERFLOW, reason)

    def encode(self, name: str, value: Array) -> Array:
        if name in self.books:
            return self.books[name].encode(name, value)
        if name in self.traits.formats and not self.traits.formats[name].is_paired:
            with np.errstate(all="ignore"):
                return value.astype(np.float32)
        return value

    def encode_later(self, name: str, value: Array) -> Array:
        """What a call-out has written. Raises Refusal."""
        clean = self.cleaned(name, value)
        if book := self.books.get(name):
            self.is_suspect |= least_of(clean) < SMALL
            try:
                book.admit(np.abs(clean))
            except NoRoom as problem:
                raise self.no_room(name, problem.args[0], book.format) from None
        self.watch.learn(name, clean)
        return self.encode(name, value)

    def decode(self, name: str, codes: Array) -> Array:
        return self.books[name].decode(name, codes) if name in self.books else codes

    def receive(
        self, fetched: Mapping[str, Array], device: Stopped, note: Callable[[str], None]
    ) -> dict[str, Array]:
        """The results at a stop, as the program is to have them. Raises Refusal."""
        results = {name: self.decode(name, codes) for name, codes in fetched.items()}
        if self.traits.format.is_paired and self.traits.is_library:  # its own host script has checked them
            return results
        if not self.is_suspect and self.flag_read < device.launches:
            self.flag_read, self.is_suspect = device.launches, bool(device.latest(UNDERFLOW))
        for name, value in results.items() if self.is_suspect or not self.has_holes else ():
            self.check_finite(name, value, device)
        if self.traits.is_library:
            return results
        clean = {name: self.cleaned(name, value) for name, value in results.items()}
        if self.is_suspect:
            is_due = device.launches >= self.next_look or device.has_ended or self.watch.has_drifted(clean)
            if is_due and self.looked < device.launches:
                self.look(device, clean)
            self.watch.filled = {name for name, book in self.books.items() if book.has_fill}
            self.watch.judge(clean, note)
        return results

    def look(self, device: Stopped, results: Mapping[str, Array]) -> None:
        """Takes the device's whole state, of one moment. That is done ever more rarely, since it is slow."""
        self.looked, self.next_look = device.launches, 2 * device.launches
        self.watch.is_final = device.has_ended
        for name in self.traits.carried:
            if name in results and results[name].ndim:
                self.watch.learn(name, results[name])
            else:
                value = self.decode(name, np.asarray(device.latest(name)))
                self.watch.learn(name, self.cleaned(name, value))

    def check_finite(self, name: str, value: Array, device: Stopped) -> None:
        """The host may have a number where the device has overflowed, or has divided by zero."""
        if value.dtype.kind != "f" or np.isfinite(value).all():
            return
        lost = ~np.isfinite(value)
        if (before := self.watch.state.get(name)) is not None and before.shape == value.shape:
            lost &= (value != before) & ~(np.isnan(value) & np.isnan(before))
        elif not self.traits.format.is_paired and not device.has_finished:
            lost = np.isinf(value)  # what the device numpy has not set yet is NaN
        if lost.any():
            spelled = self.guards.region.spelled(name)
            raise self.guards.refusal(Code.OVERFLOW, f"{spelled} does not stay finite on the device")
