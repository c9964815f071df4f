"""The arrays and steps that lowering has made so far, and the ways to add to them."""

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from f2wse.backend.arithmetic.pairs import with_quick_sums
from f2wse.backend.exchange.neighbours import Uses
from f2wse.backend.exchange.wraps import periodic_fields
from f2wse.backend.lower.loop_nests import KnownPes, plan_kernel
from f2wse.backend.lower.scopes import Derived, Scopes
from f2wse.backend.placement import Placement
from f2wse.backend.plan import Array, Colour, Kernel, Store, Window, vectors
from f2wse.backend.spacing.subscripts import Following, scaled_subscripts
from f2wse.ir.nodes import Box, Coord, Expr, Near, Read, Reduction, Region, Source, Type
from f2wse.ir.operators import const
from f2wse.ir.walk import subexpressions
from f2wse.passes.cells import Cells, Names, declarations, integer


@dataclass(frozen=True, slots=True)
class Style:
    """What a plan gives up speed for."""

    exact: bool = False  # every operation of the source is done, in the source's order
    lavish: bool = False  # it spends memory on every formula that no iteration of a loop changes
    frugal: bool = False  # it saves memory by fetching and computing again what it could have kept
    mapped: bool = False  # it saves the code and memory of vectors.csl and strip_functions.csl by scalar code
    compact: bool = False  # it saves code by working on one cell at a time
    bytecode: bool = False  # it saves code by writing each kind of operation once, for an interpreter
    has_ghosts: bool = True  # if not, it saves memory by fetching shifted copies, which live only briefly
    strip: int = 256  # it saves memory by putting at most so many cells into the registers for pairs
    chunk: int | None = None  # it saves memory by working on at most so many cells of a column at a time


class Workspace:
    def __init__(self, region: Region, placement: Placement, scopes: Scopes, style: Style) -> None:
        self.style = style
        self.rank = region.rank
        self.placement = placement
        self.scopes = scopes
        self.names = Names(region)
        self.known = KnownPes(placement)
        self.chunk: Cells = {}  # the first chunk of the column, while a statement is lowered for that alone
        self.uses: Mapping[str, Uses] = {}  # of the fields that the statement at hand reads
        self.arrays = {name: self.array(item.type, item.axes) for name, item in declarations(region).items()}
        self.periodic = periodic_fields(region, placement)  # the axes along which reads of each array wrap
        self.kernels: dict[Hashable, Kernel] = {}
        self.coordinates: dict[str, int] = {}
        self.inputs: dict[str, frozenset[str]] = {}  # of each derived array
        self.source: Source = region.source  # of the statement at hand

    def array(self, kind: Type, axes: tuple[int, ...]) -> Array:
        cells = {axis: (0, self.placement.axes[axis].tile - 1) for axis in axes}
        chunk = {
            axis: self.placement.axes[axis].cells(span) for axis, span in self.chunk.items() if axis in axes
        }
        return Array(kind, axes, cells | chunk, is_chunk=bool(chunk))

    @contextmanager
    def in_chunk(self, chunk: Cells) -> Iterator[None]:
        """What was fetched before may not cover the other chunks, and what is fetched here does not last."""
        outer, self.scopes.stack = self.scopes.stack, Scopes().stack
        self.chunk = chunk
        yield
        self.chunk, self.scopes.stack = {}, outer

    def at_point(self, name: str) -> Read:
        return Read(name, (Near(const(0)),) * len(self.arrays[name].axes), self.arrays[name].type)

    def temporary(self, stem: str, kind: Type, axes: tuple[int, ...]) -> Read:
        name = self.names.fresh(stem)
        self.arrays[name] = self.array(kind, axes)
        return self.at_point(name)

    def derived(self, key: Hashable, uses: set[str], cells: Cells, make: Callable[[], Read]) -> Read:
        """What `make` gives, made only if the last one is out of date, and outside the loops it can leave."""
        if found := self.scopes.find(key, cells):
            return found
        inputs = self.origins(uses)
        with self.scopes.earliest(inputs):
            read = make()
            self.inputs[read.field] = inputs
            self.scopes.remember(key, Derived(read, cells, inputs))
        return read

    def origins(self, uses: set[str]) -> frozenset[str]:
        """With those of derived arrays in their place. Any other array made here stays where it is used."""
        for name in uses - self.inputs.keys() - self.names.original:
            self.scopes.stack[-1].changes.add(name)
        return frozenset().union(*(self.inputs.get(name, {name}) for name in uses))

    def offsets(self, read: Read) -> dict[int, int]:
        pairs = zip(self.arrays[read.field].axes, read.subscripts, strict=True)
        return {axis: integer(subscript.offset) for axis, subscript in pairs if isinstance(subscript, Near)}

    def centred(self, read: Read, axis: int) -> Read:
        pairs = zip(self.arrays[read.field].axes, read.subscripts, strict=True)
        return replace(read, subscripts=tuple(Near(const(0)) if a == axis else s for a, s in pairs))

    def window(self, read: Read, cells: Cells) -> Window:
        """What a local read touches in a tile while the point runs over these cells of the grid."""
        spans = {axis: self.placement.axes[axis].cells(span) for axis, span in cells.items()}
        return Window(
            read.field, {a: (spans[a][0] + d, spans[a][1] + d) for a, d in self.offsets(read).items()}
        )

    def axes_of(self, expr: Expr) -> tuple[int, ...]:
        """The axes along which the expression varies."""
        axes = {node.axis for node in subexpressions(expr) if isinstance(node, Coord)}
        axes.update(s.along for s in scaled_subscripts(expr) if isinstance(s, Following))
        return tuple(
            sorted(axes.union(*(self.offsets(n) for n in subexpressions(expr) if isinstance(n, Read))))
        )

    def scratch(self, kind: Type, words: int) -> Read:
        name = self.names.fresh("part")
        self.arrays[name] = Array(kind, (), {}, length=words)
        return self.at_point(name)

    def kernel(
        self, target: Read | Reduction, box: Box, value: Expr, colours: tuple[Colour, ...] = ()
    ) -> Kernel:
        """Equal statements get the same vectors to work in, so that one function serves them all."""
        key = target, box, value, colours
        if key not in self.kernels:
            self.kernels[key] = self.new_kernel(*key)
        return replace(self.kernels[key], source=self.source)

    def new_kernel(
        self, target: Read | Reduction, box: Box, value: Expr, colours: tuple[Colour, ...]
    ) -> Kernel:
        own = self.axes_of(target) if isinstance(target, Read) else range(self.rank)
        return plan_kernel(
            target,
            box,
            with_quick_sums(value),
            self.source,
            self.placement,
            self.known,
            self.scratch,
            self.style.compact,
            self.style.mapped,
            self.style.strip,
            colours,
            folded=[axis for axis in range(self.rank) if axis not in own],
        )

    def stored(self, value: Expr, box: Box, axes: tuple[int, ...], stem: str) -> Read:
        """A new array that holds a local formula on the box."""
        result = self.temporary(stem, value.type, axes)
        self.scopes.steps.append(self.kernel(result, box, value))
        return result

    def write(self, target: Read, box: Box, value: Expr) -> None:
        """Stores a local formula in a field, by way of a new array if it would overwrite its own input."""
        kernel = self.kernel(target, box, value)
        if self.overwrites_input(kernel, target):
            new = self.stored(value, box, self.arrays[target.field].axes, f"new_{target.field}")
            kernel = self.kernel(target, box, new)
        self.scopes.steps.append(kernel)

    def overwrites_input(self, kernel: Kernel, target: Read) -> bool:
        """Whether the kernel reads, at another point, a cell that it may have written by then."""
        most = {extent.axis: extent.most for extent in kernel.extents}
        operations = kernel.operations
        if all(cells == 1 or axis in kernel.run for axis, cells in most.items()):  # it has no loops
            first = next(n for n, each in enumerate(operations) if getattr(each, "target", None) == target)
            operations = () if isinstance(operations[0], Store) else operations[first:]
        return any(
            all(abs(offset) < most[axis] for axis, offset in self.offsets(read).items())
            for operation in operations
            for read in vectors(operation)
            if read.field == target.field and read != target
        )
