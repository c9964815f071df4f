"""What must hold of the values that pass between a program and its region. Each check raises Refusal."""

import itertools
from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from f2wse.codes import Code
from f2wse.host.exposure import Span, evaluate, exposed
from f2wse.host.protocol import Array, Layout
from f2wse.host.values import narrowed, overlap
from f2wse.ir.nodes import CallOut, Field, Intent, Region, Scalar, Size, Source, Table, Type
from f2wse.ir.refusal import Refusal
from f2wse.ir.walk import statements, writes
from f2wse.passes.switches import own_work

Warn = Callable[[Source, str, Code], None]
Declaration = Size | Scalar | Table | Field

_LARGEST_COUNT = 2**30  # the device only counts an integer(8) scalar on, and that needs room


class Guards:
    def __init__(self, region: Region, inputs: Mapping[str, Array]) -> None:
        """`inputs` are the first values, in the host's kinds."""
        self.region = region
        self.inputs = inputs
        items: list[Declaration] = [*region.sizes, *region.scalars, *region.tables, *region.fields]
        self.same: Mapping[str, str] = {}  # for each alias, the field that the device has in its place
        self.declared = {item.name: item for item in items}

    def having(self, *intents: Intent) -> list[str]:
        """Sizes come first, because the bounds of arrays depend on them."""
        return [n for n, item in self.declared.items() if getattr(item, "intent", Intent.IN) in intents]

    def refusal(self, code: Code, reason: str) -> Refusal:
        return Refusal(code, reason, self.region.source)

    @cached_property
    def sizes(self) -> dict[str, int]:
        return {size.name: int(self.inputs[size.name]) for size in self.region.sizes}

    @cached_property
    def written(self) -> set[str]:
        return writes(self.region.body)

    @cached_property
    def integers(self) -> dict[str, int]:
        """The first values of the sizes and the other integer scalars."""
        names = (n for n in self.having(Intent.IN, Intent.INOUT) if _type(self.declared[n]) is Type.INT)
        scalars = {n: int(self.inputs[n]) for n in names if n in self.inputs and not self.inputs[n].ndim}
        return {name: value for name, value in scalars.items() if abs(value) < 2**31}

    def bounds(self, name: str) -> tuple[Span, ...]:
        spans = []
        for extent in getattr(self.declared[name], "bounds", ()):
            low, high = evaluate(extent.low, self.integers), evaluate(extent.high, self.integers)
            if low is None or high is None:
                reason = f"the bounds of {self.region.spelled(name)} cannot be computed in 32 bits"
                raise self.refusal(Code.BAD_SIZE, reason)
            spans.append((low, high))
        return tuple(spans)

    def check_layout(self, name: str, layout: Layout) -> None:
        item, spelled = self.declared.get(name), self.region.spelled(name)
        if item is None or layout.type is not (Type.REAL if _type(item).is_real else _type(item)):
            raise self.refusal(Code.INTERNAL_ERROR, f"the region has no {layout.type} named {name}")
        shape = tuple(max(high - low + 1, 0) for low, high in self.bounds(name))
        if layout.shape != shape:
            raise self.refusal(Code.SHAPE, f"{spelled} has the shape {list(layout.shape)}, not {list(shape)}")

    def check_overlap(self, layouts: Mapping[str, Layout]) -> None:
        arrays = [name for name, layout in layouts.items() if layout.shape]
        for pair in itertools.combinations(arrays, 2):
            is_one = len({self.same.get(name, name) for name in pair}) == 1
            is_one = is_one and layouts[pair[0]] == layouts[pair[1]]
            if not is_one and self._may_part(set(pair)) and overlap(*(layouts[name] for name in pair)):
                raise self.refusal(
                    Code.OVERLAP, " and ".join(map(self.region.spelled, pair)) + " overlap in memory"
                )

    def _may_part(self, names: set[str]) -> bool:
        """Whether the device's copies of one array could come to differ. A call-out may send all anew."""
        sent = (names.intersection(s.writes) for s in self._call_outs)
        return not self.set_by_device.isdisjoint(names) or any(own and own != names for own in sent)

    @cached_property
    def _call_outs(self) -> list[CallOut]:
        return [s for s in statements(self.region.body) if isinstance(s, CallOut)]

    @cached_property
    def set_by_device(self) -> set[str]:
        return writes(own_work(self.region.body))

    def narrow(self, name: str, layout: Layout, value: Array, at_start: bool) -> Array:
        """An integer or a logical in the device's type. A real stays as it is."""
        if layout.type is Type.REAL:
            return value
        narrow = narrowed(value, layout.type)
        if not layout.is_long:
            return narrow
        large = np.asarray(value != narrow)
        if not value.ndim and name in self.written:
            large |= abs(value) >= _LARGEST_COUNT
        if not at_start and name in self.inputs:  # what was harmless at the start still is
            large &= value != self.inputs[name]
        if large.any() and not isinstance(self.declared[name], Size):
            known, inputs = (self.integers, self.inputs) if at_start else (self.sizes, None)
            large &= exposed(self.region, name, self.bounds(name), known, at_start=at_start, inputs=inputs)
        if large.any():
            reason = f"{self.region.spelled(name)} holds {value[large][0]}, too large for 32 bits"
            raise self.refusal(Code.OVERFLOW, reason)
        return narrow

    def check_counters(
        self, fetched: Mapping[str, Array], sent: Mapping[str, Array], layouts: Mapping[str, Layout]
    ) -> None:
        """An integer(8) has the range to go on where the device would wrap."""
        inputs = self.having(Intent.IN, Intent.INOUT)
        for name, value in fetched.items():
            is_counter = name in inputs and layouts[name].is_long and not value.ndim
            if is_counter and value != narrowed(sent[name], Type.INT) and abs(int(value)) >= _LARGEST_COUNT:
                reason = f"{self.region.spelled(name)} has counted too far for 32 bits"
                raise self.refusal(Code.OVERFLOW, reason)


def _type(item: Declaration) -> Type:
    return Type.INT if isinstance(item, Size) else item.type
