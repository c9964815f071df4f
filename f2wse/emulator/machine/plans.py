"""Checks a DSD operation once for each distinct set of operands, and prepares the fastest way to run it."""

from __future__ import annotations

import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from f2wse.csl.chips import ENDLESS
from f2wse.csl.operations import OPERATIONS
from f2wse.emulator.cycles import Timing
from f2wse.emulator.environment import Arithmetic
from f2wse.emulator.machine.descriptors import FabricIn, FabricOut, FifoBuffer, Fixed, Key, SeriesKey, Site
from f2wse.emulator.machine.faults import Fault, Hazards
from f2wse.emulator.machine.kernels import Kernel, copy, kernel_for
from f2wse.emulator.machine.memory import Access, Footprint, MemoryMap, Views
from f2wse.emulator.machine.support import TYPES

FOREVER = 1 << 60
_MAX_PLANS = 20_000
_BANK_PERIOD = 16  # bytes after which two f32 operands meet in the same banks
_COPIES = ("copy", "negate", "absolute")
_PAIRED_16 = ("add", "subtract", "multiply", "multiply_add", "and", "or", "xor")  # twice as fast as f32 sums

Operand = Access | FabricIn | FabricOut | FifoBuffer | None  # None is the scalar, or no output


class Plan:
    """`operands` and `dtypes` start with the destination."""

    def __init__(
        self, site: Site, operands: tuple[Operand, ...], dtypes: tuple[Any, ...], count: int
    ) -> None:
        self.site = site
        self.operands = operands
        self.dtypes = dtypes
        self.count = count
        written = operands[0] if isinstance(operands[0], Access) else None
        read = tuple(operand for operand in operands[1:] if isinstance(operand, Access))
        self.footprint = Footprint(written, read)
        self.objects = 0  # a bit for each array or variable in the footprint
        self.unset_sources = tuple(access for access in read if access.owner.starts_unset)
        self.may_read_unset = bool(self.unset_sources)
        self.receives = FabricIn in map(type, operands)
        self.sends = type(operands[0]) is FabricOut
        self.marks_control = type(operands[0]) is FabricOut and operands[0].control
        self.safe_beside: set[Plan] = set()
        self.in_order = bool(written and written.repeats)  # whether elements depend on earlier ones
        self.kernel: Kernel = copy
        self.rate = 0.0  # cycles for each element
        self.start_cycles = 0.0
        self.cycles = 0.0
        self.stops_at_control = site.settings.on_control is not None
        self.execute: Callable[[Views, Any], Any]  # for an operation on memory
        self.least_batch = FOREVER  # from this many PEs on, `execute` is best given the views of them all
        self.transfer: Callable[..., Any] | None = None  # for a common fabric operation, in one piece
        # The type and shape of the memory, if it only copies to or from the fabric. It is interned.
        self.layout: str | None = None


class Series:
    """Operations on memory that follow each other with nothing between them."""

    def __init__(self, plans: list[Plan]) -> None:
        self.plans = plans
        self.count = sum(plan.count for plan in plans)
        self.cycles = [plan.cycles for plan in plans]
        self.objects = functools.reduce(operator.or_, (plan.objects for plan in plans))
        self.may_read_unset = any(plan.may_read_unset for plan in plans)


class Plans(dict[Key, Plan]):
    """The plans of one program, shared by its PEs."""

    def __init__(self, memory: MemoryMap, timing: Timing, hazards: Hazards, arithmetic: Arithmetic) -> None:
        self._arithmetic = arithmetic
        self._memory = memory
        self._timing = timing
        self._hazards = hazards
        self.series: dict[SeriesKey, Series] = {}

    def __missing__(self, key: Key) -> Plan:
        if len(self) > _MAX_PLANS:
            self.clear()
            self.series.clear()
            self._memory.forget()
        site, *dsds = key.key if isinstance(key, Fixed) else key
        plan = self[key] = self._plan(site, dsds)
        return plan

    def remember(self, key: SeriesKey, plans: list[Plan]) -> None:
        if len(self.series) > _MAX_PLANS:
            self.series.clear()
        self.series[key] = Series(plans)

    def _plan(self, site: Site, dsds: list[Any]) -> Plan:
        count = self._count(site, dsds)
        dtypes = tuple(np.dtype(TYPES[name]) if name in TYPES else None for name in site.types)
        shapes = {dsd[1] for dsd in dsds if type(dsd) is tuple and type(dsd[1]) is tuple}
        on_fabric = any(dsd is not None and type(dsd) is not tuple for dsd in dsds)
        shape = shapes.pop() if len(shapes) == 1 and not on_fabric else (count,)
        shape = shape if math.prod(shape) == count else (count,)
        operands = tuple(
            self._access(dsd, dtype, shape) if type(dsd) is tuple else dsd
            for dsd, dtype in zip(dsds, dtypes, strict=True)
        )
        plan = Plan(site, operands, dtypes, count)
        written, read = plan.footprint
        for used in filter(None, (written, *read)):
            plan.objects |= self._memory.bits[used.owner.start // 2]
        if written and not written.owner.writable:
            raise Fault(f"@{site.name} writes to the constant '{written.owner.name}'")
        shifted = written and any(
            a.owner is written.owner and a.words & written.words and not a.same_elements(written)
            for a in read
        )
        if site.name == "map":
            plan.in_order = (
                plan.in_order or bool(shifted) or any(a.shape != shape for a in (written, *read) if a)
            )
            return plan
        if written and shifted:
            raise Fault(
                f"the destination of @{site.name} overlaps a source in '{written.owner.name}' at a different "
                "offset; the result would depend on the hardware's pipelining"
            )
        function = OPERATIONS[site.name].function
        plan.kernel = kernel_for(function, dtypes[0], self._arithmetic)
        nests = [dsd[1] for dsd in dsds if type(dsd) is tuple and type(dsd[1]) is tuple and len(dsd[1]) > 1]
        row = min((extents[-1] for extents in nests), default=0)
        plan.rate = max(self._rate(function, plan, row), self._timing.fabric_word * on_fabric)
        plan.start_cycles = self._timing.transfer_start if on_fabric else self._timing.operation_start
        plan.start_cycles += self._timing.loop_start * sum(map(len, nests))
        plan.cycles = plan.start_cycles + count * plan.rate
        if not on_fabric:
            uniform = all(a.shape == shape for a in operands if isinstance(a, Access))
            if uniform and not plan.in_order:
                plan.execute = _at_once(plan)
                # NumPy has a quick way for one-dimensional operands, which those of a batch never are.
                plan.least_batch = 5 if len(shape) == 1 and isinstance(plan.kernel, np.ufunc) else 2
            elif _is_fold(plan):
                plan.execute, plan.least_batch = _folding(plan), 2
            else:
                plan.execute = _in_pieces(plan)
        elif not plan.in_order and all(dtype.itemsize == 4 for dtype in plan.dtypes):
            plan.transfer = _transfer_at_once(plan)
            if plan.kernel is copy and (access := written or next(iter(read), None)):
                plan.layout = sys.intern(f"{access.dtype.char}{access.shape}")
        return plan

    def _count(self, site: Site, dsds: list[Any]) -> int:
        """The hardware takes the first length that is not zero, sources first."""
        lengths = [length for length in map(_length, (*dsds[1:], dsds[0])) if length is not None]
        if not lengths:
            return FOREVER if any(isinstance(dsd, FifoBuffer) for dsd in dsds) else 1
        if max(lengths) > ENDLESS and any(
            type(dsd) is not tuple or type(dsd[1]) is int for dsd in dsds if dsd
        ):
            raise Fault(f"a DSD of @{site.name} has length {max(lengths)}; the most is {ENDLESS - 1}")
        if site.name == "map":
            return min(lengths)
        finite = [length for length in lengths if length != ENDLESS]
        if not finite:
            if any(type(dsd) is tuple and dsd[2] for dsd in dsds):
                raise Fault(f"a memory DSD of @{site.name} has the endless length {ENDLESS}")
            return FOREVER
        count = next((length for length in finite if length), 0)
        if not count:
            self._hazards.report("length", Fault(f"the DSDs of @{site.name} have length zero", site.at))
        elif len(set(finite)) > 1:
            message = f"the DSDs of @{site.name} have unequal extents: {', '.join(map(str, finite))}"
            self._hazards.report("length", Fault(message, site.at))
            if any(
                type(dsd) is tuple and type(dsd[1]) is tuple and math.prod(dsd[1]) < count for dsd in dsds
            ):
                raise Fault(message)
        return count

    def _access(self, dsd: Any, dtype: Any, shape: tuple[int, ...]) -> Access | None:
        address, extent, stride, home, _ = dsd
        if 0 in shape:
            return self._memory.access(home, dtype, self._memory.owner(home).start, (0,), (0,))
        if type(extent) is tuple:
            return self._memory.access(home, dtype, address, extent, stride)
        shape = (ENDLESS,) if shape == (FOREVER,) else shape
        strides = tuple(stride * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return self._memory.access(home, dtype, address, shape, strides)

    def _rate(self, function: str, plan: Plan, row: int) -> float:
        """`row` is the shortest innermost loop among the operands that have several, or 0."""
        timing = self._timing
        written, read = plan.footprint
        narrow = all(dtype.itemsize == 2 for dtype in plan.dtypes)
        if function in _COPIES:
            rate = timing.copy / 2 if narrow else timing.copy
        elif narrow and function in _PAIRED_16:
            rate = timing.add / 2
        else:
            rate = timing.add if function in ("add", "subtract") else timing.other
        if written and plan.in_order:
            folds = function not in _COPIES and independent_length(written) == 1
            return timing.accumulate if folds else timing.other
        strides = [abs(access.strides[-1]) or 1 for access in (written, *read) if access]
        # A stride of 2, 4 or 8 leaves only a half, a quarter or an eighth of the banks in use. Any stride
        # narrows the elements that one cycle can take together.
        spread = max((math.gcd(stride, 8) for stride in strides), default=1)
        apart = min(rate * max(strides, default=1), timing.other)
        rate = max(apart, min(rate * spread, timing.widest_stride))
        if function == "multiply_add" and not narrow and len(read) == 2 and _may_share_banks(*read):
            rate = max(rate, timing.bank_conflict)
        return math.ceil(rate * row) / row if row else rate


def _length(dsd: Any) -> int | None:
    if dsd is None or isinstance(dsd, FifoBuffer):
        return None
    length: int | None = dsd.extent if type(dsd) is not tuple else dsd[1]
    return math.prod(length) if isinstance(length, tuple) else length


def _may_share_banks(first: Access, second: Access) -> bool:
    """The linker places arrays, so the distance between two is known only if both declare an alignment."""
    known = first.owner is second.owner or min(first.owner.align, second.owner.align) >= _BANK_PERIOD
    return not known or (first.address - second.address) % _BANK_PERIOD == 0


def _at_once(plan: Plan) -> Callable[[Views, Any], Any]:
    """One closure for each operand form, so that the common case is a single NumPy call."""
    kernel = plan.kernel
    operands: tuple[Any, ...] = plan.operands
    form = "".join("x" if operand is None else "D" for operand in operands[1:])
    out, a, b, *_ = (*operands, None)
    forms: dict[str, Callable[[Views, Any], Any]] = {
        "D": lambda views, _: kernel(views[a], views[out]),
        "x": lambda views, x: kernel(x, views[out]),
        "DD": lambda views, _: kernel(views[a], views[b], views[out]),
        "xD": lambda views, x: kernel(x, views[b], views[out]),
        "Dx": lambda views, x: kernel(views[a], x, views[out]),
        "DDx": lambda views, x: kernel(views[a], views[b], x, views[out]),
    }
    return forms[form]


def _transfer_at_once(plan: Plan) -> Callable[..., Any] | None:
    """The closure takes the PE's views and any words received, and gives the words to send.

    Words for memory may have any shape.
    """
    kernel, dtype = plan.kernel, plan.dtypes[0]
    operands: tuple[Any, ...] = plan.operands
    memory = [operand for operand in operands if type(operand) is Access]
    if any(access.count != plan.count for access in memory) or plan.marks_control:
        return None
    letters = {Access: "D", FabricIn: "i", FabricOut: "o"}
    form = "".join(letters.get(type(operand), "?") for operand in operands)
    out, a, b, *_ = (*operands, None)

    def elements(words: Any) -> Any:
        if words.dtype is not dtype:
            words = words.view(dtype)
        return words if words.shape == out.shape else words.reshape(out.shape)

    def store(views: Views, words: Any) -> None:
        views[out][...] = words if words.dtype is dtype and words.shape == out.shape else elements(words)

    forms: dict[str, Callable[..., Any]] = {}
    if kernel is copy:
        forms = {
            "oD": lambda views: views[a].flatten(),
            "oi": lambda views, words: words,
            "Di": store,
        }
    elif isinstance(kernel, np.ufunc) and all(len(access.shape) == 1 for access in memory):
        forms = {
            "oDi": lambda views, words: kernel(views[a], words.view(dtype)),
            "oiD": lambda views, words: kernel(words.view(dtype), views[b]),
            "DDi": lambda views, words: kernel(views[a], elements(words), views[out]),
            "DiD": lambda views, words: kernel(elements(words), views[b], views[out]),
        }
    return forms.get(form)


def independent_length(access: Access) -> int:
    """How many successive elements can be written together, when a DSD comes back to the same ones."""
    if not access.repeats:
        return access.count
    inner = access.shape[-1]
    return inner if access.strides[-1] else 1


def _is_fold(plan: Plan) -> bool:
    """Whether it has the form `x = x op vector`, as a sum has."""
    out, first, *others = plan.operands
    vector = others[0] if len(others) == 1 else None
    if not (isinstance(out, Access) and isinstance(vector, Access) and isinstance(plan.kernel, np.ufunc)):
        return False
    is_alike = vector.shape == out.shape and vector.dtype == out.dtype and not any(out.strides)
    return first is out and is_alike and not vector.words & out.words


def _folding(plan: Plan) -> Callable[[Views, Any], Any]:
    """NumPy's `accumulate` takes the elements in order, as the PE does. Its `reduce` would not."""
    kernel: Any = plan.kernel
    out, _, vector = cast(tuple[Access, ...], plan.operands)
    corner: Any = (..., *[0] * len(out.shape))

    def execute(views: Views, _: Any) -> None:
        total = views[out][corner]
        terms = np.empty((*total.shape, plan.count + 1), out.dtype)
        terms[..., 0] = total
        terms[..., 1:] = views[vector].reshape(*total.shape, plan.count)
        total[...] = kernel.accumulate(terms, -1, out.dtype)[..., -1]

    return execute


def _in_pieces(plan: Plan) -> Callable[[Views, Any], Any]:
    """For operands of different shapes, and for a destination that accumulates."""
    out, count, kernel = plan.footprint.written, plan.count, plan.kernel
    assert out is not None
    step = max(independent_length(out), 1)
    sources: tuple[Any, ...] = plan.operands[1:]

    def execute(views: Views, scalar: Any) -> None:
        target = views[out].flat
        for start in range(0, count, step):
            part = slice(start, min(start + step, count))
            result = np.empty(part.stop - start, out.dtype)
            kernel(*[scalar if access is None else views[access].flat[part] for access in sources], result)
            target[part] = result

    return execute
