"""One execution of a region, from `f2wse_open` to `f2wse_close`, with the guards around it."""

import itertools
import re
from collections.abc import Callable
from functools import cached_property

import numpy as np

from f2wse.host import sentinels
from f2wse.host.devices import Device, Devices
from f2wse.host.errors import DeviceFault, RunError
from f2wse.host.exposure import Span, evaluate, exposed
from f2wse.host.protocol import Array, Layout
from f2wse.host.values import narrowed, overflowing, overlap, underflowing, widened
from f2wse.ir.nodes import Field, Intent, Op, Region, Scalar, Size, Source, Table, Type
from f2wse.ir.operators import LARGEST_REAL, SMALLEST_REAL
from f2wse.ir.refusal import Refusal
from f2wse.ir.walk import expressions, statements, subexpressions, writes

ON_HOST = -1

Warn = Callable[[Source, str, str], None]  # position, text, code
Declaration = Size | Scalar | Table | Field


class Visit:
    """Until the first call-out the program's state is untouched, so any doubt gives the original loop."""

    def __init__(self, region: Region, devices: Devices, warn: Warn) -> None:
        self.region = region
        self.devices = devices
        self.warn = warn
        self.on_host = False
        items: list[Declaration] = [*region.sizes, *region.scalars, *region.tables, *region.fields]
        self.declared = {item.name: item for item in items}
        self.layouts: dict[str, Layout] = {}
        self.inputs: dict[str, Array] = {}  # in the host's kinds
        self.device: Device | None = None  # while it is paused
        self.called_out = False
        self.results: dict[str, Array] = {}

    @property
    def paused(self) -> bool:
        return self.device is not None

    def put(self, name: str, layout: Layout, value: Array) -> None:
        if self.device is None:
            self.layouts[name], self.inputs[name] = layout, value
            return
        try:
            self._check_layout(name, layout)
            self.device.put(name, self._narrow(name, layout, value, at_start=False))
        except Refusal as refusal:
            raise _too_late(refusal) from None

    def run(self) -> int:
        try:
            return ON_HOST if self.on_host else self._run()
        except Refusal as refusal:
            self.device = None
            self.decline(refusal)
            return ON_HOST

    def get(self, name: str, layout: Layout, current: Array | None) -> Array:
        try:
            self._check_layout(name, layout)
            if name not in self.layouts and not self.called_out:
                self.layouts[name] = layout
                self._check_overlap()
        except Refusal as refusal:
            raise _too_late(refusal) from None
        value = self.results[name] if self.device is None else np.asarray(self.device.get(name))
        wide = widened(value, layout, current)
        before = self.inputs.get(name) if current is None and self._has_angles else current
        if before is not None and np.any(np.isfinite(before) & ~np.isfinite(wide)):
            text = f"{name} is no longer finite, which may be because it was computed in single precision"
            self.warn(self.region.source, text, "overflow")
        return wide

    def decline(self, refusal: Refusal | None) -> None:
        """Leaves this visit to the original loop. Without a refusal, that is what the user has asked for."""
        if refusal and self.called_out:
            raise _too_late(refusal)
        if not self.on_host:
            self.on_host = True
            self.devices.logs[self.region.name].fallbacks += 1
            if refusal:
                text = f"{self.region.name} runs on the host: {refusal.reason}"
                self.warn(refusal.source, text, refusal.code)

    def _run(self) -> int:
        device = self.device = self.device or self._start()
        try:
            number = device.run()
        except DeviceFault as fault:
            parts = re.fullmatch(r"(.*?):([0-9]+): (.*)", str(fault), re.DOTALL)
            source = Source(parts[1], int(parts[2])) if parts else self.region.source
            raise Refusal("fault", parts[3] if parts else str(fault), source) from None
        if number:
            self.called_out = True
            return number
        # All results are fetched before the program hears of any, so it never takes half of them.
        outputs = (
            name for name, item in self.declared.items() if _intent(item) in (Intent.OUT, Intent.INOUT)
        )
        self.results = {name: np.asarray(device.get(name)) for name in outputs}
        self.device = None
        if not self.called_out:
            self._check_results()
        return 0

    def _start(self) -> Device:
        needed = [name for name, item in self.declared.items() if _intent(item) in (Intent.IN, Intent.INOUT)]
        for name in needed:
            if name not in self.inputs:
                raise self._refusal("internal-error", f"the host code did not supply {name}")
        # Scalars come first, because the bounds of arrays depend on them.
        values = {}
        for name in sorted(self.layouts, key=lambda name: not isinstance(self.declared.get(name), Size)):
            self._check_layout(name, self.layouts[name])
            if name in needed:
                values[name] = self._narrow(name, self.layouts[name], self.inputs[name], at_start=True)
        self._check_overlap()
        device = self.devices.load(self.region, self.sizes)
        for name, value in values.items():
            device.put(name, value)
        return device

    # Guards

    def _refusal(self, code: str, reason: str) -> Refusal:
        return Refusal(code, reason, self.region.source)

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {size.name: int(self.inputs[size.name]) for size in self.region.sizes}

    def _bounds(self, name: str) -> tuple[Span, ...]:
        integers = {n: int(v) for n, v in self.inputs.items() if not v.ndim and v.dtype.kind == "i"}
        integers = {n: v for n, v in integers.items() if abs(v) < 2**31}
        spans = []
        for extent in getattr(self.declared[name], "bounds", ()):
            low, high = evaluate(extent.low, integers), evaluate(extent.high, integers)
            if low is None or high is None:
                raise self._refusal("bad-size", f"the bounds of {name} cannot be computed in 32 bits")
            spans.append((low, high))
        return tuple(spans)

    def _check_layout(self, name: str, layout: Layout) -> None:
        item = self.declared.get(name)
        if item is None or getattr(item, "type", Type.INT) is not layout.type:
            raise self._refusal("internal-error", f"the region has no {layout.type} named {name}")
        shape = tuple(max(high - low + 1, 0) for low, high in self._bounds(name))
        if layout.shape != shape:
            raise self._refusal("shape", f"{name} has the shape {list(layout.shape)}, not {list(shape)}")
        if isinstance(item, Field) and _is_double(layout) and not self.devices.settings.single_precision:
            raise self._refusal("precision", f"{name} is real(8); translate with --precision single")

    def _check_overlap(self) -> None:
        written = writes(self.region.body)
        arrays = [name for name, layout in self.layouts.items() if layout.shape]
        for first, second in itertools.combinations(arrays, 2):
            if {first, second} & written and overlap(self.layouts[first], self.layouts[second]):
                raise self._refusal("overlap", f"{first} and {second} overlap in memory")

    def _narrow(self, name: str, layout: Layout, value: Array, at_start: bool) -> Array:
        narrow = narrowed(value, layout.type)
        if layout.item_bytes < 8:
            return narrow
        large, small = overflowing(value, narrow), underflowing(value, narrow)
        if layout.type is Type.INT and not value.ndim and name in writes(self.region.body):
            large |= abs(value) > 2**30  # the device only counts such a scalar on, and that needs room
        if not at_start and name in self.inputs:  # what was harmless at the start still is
            changed = value != self.inputs[name]
            large, small = large & changed, small & changed
        if not large.any() and not small.any():
            return narrow
        used: Array | bool = True
        if not isinstance(self.declared[name], Size):
            used = exposed(self.region, name, self._bounds(name), self.sizes, at_start=at_start)
        if np.any(large & used) and self._is_sentinel(name, value):
            return np.asarray(np.copysign(LARGEST_REAL, value), np.float32)
        if np.any(large & used):
            raise self._refusal("overflow", f"{name} holds {value[large & used][0]}, too large for 32 bits")
        if np.any(small & used):
            text = f"{name} holds {value[small & used][0]}, which underflows in single precision"
            is_constant = not value.ndim and name not in writes(self.region.body)
            if is_constant and not sentinels.is_a_factor(self.region, name):
                return np.asarray(
                    np.copysign(SMALLEST_REAL, value), np.float32
                )  # it keeps a divisor off zero
            if is_constant:
                raise self._refusal("underflow", text)
            self.warn(self.region.source, text, "underflow")
        return narrow

    def _is_sentinel(self, name: str, value: Array) -> bool:
        is_huge = not value.ndim and value.dtype.kind == "f" and abs(value) >= sentinels.SMALLEST
        return bool(is_huge) and sentinels.is_only_compared(self.region, name, bool(value > 0))

    @cached_property
    def _has_angles(self) -> bool:
        """The device gives NaN for the sine of a large one."""
        roots = (root for statement in statements(self.region.body) for root in expressions(statement))
        return any(
            isinstance(n, Op) and n.name in ("sin", "cos") for root in roots for n in subexpressions(root)
        )

    def _check_results(self) -> None:
        """Double precision has the range to give numbers where single has given none."""
        if not any(map(_is_double, self.layouts.values())) and not self._has_angles:
            return
        for name, value in self.results.items():
            lost = ~np.isfinite(value)
            if _intent(self.declared[name]) is Intent.INOUT:
                lost &= np.isfinite(narrowed(self.inputs[name], Type.REAL))
            if lost.any():
                raise self._refusal("overflow", f"{name} does not stay finite in single precision")


def _intent(item: Declaration) -> Intent:
    return Intent.IN if isinstance(item, Size) else item.intent


def _is_double(layout: Layout) -> bool:
    return layout.type is Type.REAL and layout.item_bytes == 8


def _too_late(refusal: Refusal) -> RunError:
    reason = f"{refusal.reason}, and it is too late to run the original loop instead"
    return RunError(refusal.code, reason, refusal.source)
