"""CSL text for the arrays' storage, and for DSDs over it. A DSD is a constant wherever it can be."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from f2wse.backend.allocate.code_size import DSD_CHANGE_BYTES, LOOPS_BYTES, OPERATOR_BYTES, CodeSize
from f2wse.backend.allocate.layout import origin, strides
from f2wse.backend.allocate.memory import Memory
from f2wse.backend.placement import Placement
from f2wse.backend.plan import Plan, Window, width
from f2wse.backend.write.scalar_code import stored_type
from f2wse.ir.nodes import Type

LARGEST_STRIDE = 127  # a one-dimensional DSD keeps its stride in eight bits


@dataclass(frozen=True, slots=True)
class Index:
    """A 16-bit integer: `constant` plus each variable times its factor."""

    constant: int = 0
    variables: tuple[tuple[str, int], ...] = ()
    is_comptime: bool = True

    def __add__(self, other: "Index") -> "Index":
        variables = self.variables + other.variables
        return Index(self.constant + other.constant, variables, self.is_comptime and other.is_comptime)

    def __mul__(self, factor: int) -> "Index":
        variables = tuple((name, own * factor) for name, own in self.variables if factor)
        return Index(self.constant * factor, variables, self.is_comptime or not factor)

    def collected(self) -> "Index":
        """With each variable once, and without those that cancel."""
        factors: Counter[str] = Counter()
        for name, factor in self.variables:
            factors[name] += factor
        return Index(self.constant, tuple(pair for pair in factors.items() if pair[1]), self.is_comptime)

    def __str__(self) -> str:
        parts = [name if factor == 1 else f"{name} * {factor}" for name, factor in self.variables]
        if not parts:
            return str(self.constant)
        return " + ".join(parts) + (
            f" {'+-'[self.constant < 0]} {abs(self.constant)}" if self.constant else ""
        )


NO_SHIFT = Index()


@dataclass(frozen=True, slots=True)
class Dimension:
    """One loop of a DSD. A count that is text differs among the PEs, but is a constant on each."""

    name: str
    count: int | str
    stride: int


def variable(name: str, is_comptime: bool = False) -> Index:
    return Index(0, ((name, 1),), is_comptime)


def descriptor(base: str, length: str, stride: int = 1) -> str:
    fields = [f".base_address = {base}", *([f".stride = {stride}"] * (stride != 1)), f".extent = {length}"]
    return f"@get_dsd(mem1d_dsd, .{{ {', '.join(fields)} }})"


def moved(dsd: str, offset: Index, element: str) -> str:
    """A DSD's field `.offset` has no documented unit, while this builtin counts elements."""
    return dsd if offset == Index() else f"@increment_dsd_offset({dsd}, {offset}, {element})"


def product(counts: Iterable[int | str]) -> str:
    number, names = 1, []
    for count in counts:
        if isinstance(count, int):
            number *= count
        else:
            names.append(count)
    return " * ".join(names + [str(number)] * (number != 1 or not names))


class DsdCode:
    def __init__(
        self, plan: Plan, placement: Placement, memory: Memory, follows_swaps: bool, size: CodeSize
    ) -> None:
        self.size = size
        self.arrays = plan.arrays
        self.placement = placement
        self.memory = memory
        # Whose first buffer each swapped array is in, at the place in the program that is being written.
        # If the code does not follow the swaps, those arrays are reached through pointers.
        self.arrangement = {name: name for name in memory.swapped if follows_swaps}
        self.chunk_axis: int | None = None  # set inside a loop over chunks
        self.nests: set[str] = set()  # the DSDs so far that are of type mem4d_dsd

    def is_pointer(self, array: str) -> bool:
        is_swapped = array in self.memory.swapped and array not in self.arrangement
        return is_swapped or array not in self.memory.home

    def storage(self, array: str) -> str:
        """What to index to reach an array's elements."""
        if self.is_pointer(array):
            return f"f_{array}"
        return self.memory.home[self.arrangement.get(array, array)].name

    def address(self, array: str) -> str:
        return self.storage(array) if self.is_pointer(array) else f"&{self.storage(array)}"

    def words(self, array: str) -> str:
        """The address as the libraries take it, whatever the type."""
        real = self.arrays[array].type.is_real
        return self.address(array) if real else f"@ptrcast([*]f32, {self.address(array)})"

    def count(self, window: Window) -> int:
        """The words that its DSD has."""
        return width(self.arrays[window.array].type) * window.words

    def strides(self, array: str) -> dict[int, int]:
        return strides(self.arrays[array], self.placement)

    def origin(self, array: str) -> Index:
        """Where the tile's first cell lies in the buffer, or in a loop over chunks its like in this chunk."""
        held = self.arrays[array]
        start = Index(self.memory.starts.get(array, 0) + origin(held, self.placement))
        if self.chunk_axis in held.axes and not held.is_chunk:
            start += variable("halo.chunk_start") * self.strides(array)[self.chunk_axis]
        return start

    def window(self, window: Window, shift: Index = NO_SHIFT) -> str:
        steps, start, dimensions = self.strides(window.array), self.origin(window.array) + shift, []
        for axis in self.placement.ordered(tuple(window.cells)):
            first, last = window.cells[axis]
            start += Index(first * steps[axis])
            if last > first:
                dimensions.append(Dimension(self.placement.axes[axis].role, last - first + 1, steps[axis]))
        return self.vector(window.array, start, dimensions)

    def whole(self, array: str) -> str:
        """A mem1d_dsd of all its words."""
        held = self.arrays[array]
        return self.vector(array, Index(self.memory.starts.get(array, 0)), [Dimension("i", held.plane, 1)])

    def vector(self, array: str, start: Index, dimensions: Sequence[Dimension]) -> str:
        """`dimensions` has the slowest first. A DSD of pairs has the high words, and then the low ones."""
        element = stored_type(self.arrays[array].type)
        if self.arrays[array].type is Type.DOUBLE:
            dimensions = [Dimension("w", 2, self.arrays[array].plane), *dimensions]
        flat = flattened(dimensions)
        self.size.add(DSD_CHANGE_BYTES * (self.is_pointer(array) + (not start.is_comptime)))
        self.size.add(0 if start.is_comptime else 2 * OPERATOR_BYTES * len(start.variables))
        if self.is_pointer(array) and flat:
            return descriptor(f"&{self.storage(array)}[{start}]", str(flat.count), flat.stride)
        is_fixed = start.is_comptime and not self.is_pointer(array)
        index, loops = start if is_fixed else Index(), [flat] if flat else dimensions
        for loop in loops:
            index += variable(loop.name, is_comptime=True) * loop.stride
        names, counts = (
            ", ".join(map(str, parts)) for parts in zip(*((d.name, d.count) for d in loops), strict=True)
        )
        buffer = self.memory.buffer_like(array).name if self.is_pointer(array) else self.storage(array)
        kind = "mem1d_dsd" if flat else "mem4d_dsd"
        dsd = f"@get_dsd({kind}, .{{ .tensor_access = |{names}|{{{counts}}} -> {buffer}[{index}] }})"
        if self.is_pointer(array):  # the base address of a mem4d_dsd cannot be given at run time
            dsd = f"@set_dsd_base_addr({dsd}, {self.storage(array)})"
        dsd = dsd if is_fixed else moved(dsd, start, element)
        if not flat:
            self.size.add(LOOPS_BYTES + DSD_CHANGE_BYTES * self.is_pointer(array))
            self.nests.add(dsd)
        return dsd


def flattened(dimensions: Sequence[Dimension]) -> Dimension | None:
    """The same elements as one loop, if a mem1d_dsd can do that."""
    for outer, inner in pairwise(dimensions):
        span = inner.count * inner.stride if isinstance(inner.count, int) else None
        if outer.stride != span and (outer.stride or inner.stride):
            return None
    stride = dimensions[-1].stride if dimensions else 1
    return Dimension("i", product(d.count for d in dimensions), stride) if stride <= LARGEST_STRIDE else None
