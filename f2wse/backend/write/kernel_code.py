"""CSL text for the kernels: the functions that do a statement's arithmetic on one PE."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

from f2wse.backend.allocate.banks import first_word, pacemaker
from f2wse.backend.allocate.code_size import DSD_OPERATION_BYTES, LOOPS_BYTES, OPERATOR_BYTES
from f2wse.backend.allocate.layout import BANK_PERIOD
from f2wse.backend.arithmetic.vectorise import is_routine
from f2wse.backend.plan import (
    Builtin,
    Colour,
    Extent,
    Fold,
    Kernel,
    Mapped,
    Operation,
    Paired,
    Store,
    vectors,
)
from f2wse.backend.spacing.subscripts import followed
from f2wse.backend.write.dsd_code import Dimension, DsdCode, Index, product, variable
from f2wse.backend.write.listing import Paragraph
from f2wse.backend.write.pair_code import StripCode
from f2wse.backend.write.scalar_code import (
    Cell,
    ScalarCode,
    as_stored,
    bare,
    braced,
    from_stored,
    literal,
    stored_type,
    value_type,
    where,
)
from f2wse.backend.write.share_code import ShareCode
from f2wse.ir.nodes import At, Const, Expr, Read, Source, Type, Var
from f2wse.passes.cells import Span, integer, plus, scale_of


class KernelCode:
    """Collects the functions for kernels and for the formulas that they map."""

    def __init__(self, dsds: DsdCode, scalar: ScalarCode) -> None:
        self.dsds = dsds
        self.arrays = dsds.arrays
        self.placement = dsds.placement
        self.shares = ShareCode(dsds.placement, scalar.size)
        self.size = scalar.size
        self.scalar = scalar
        self.functions: list[Paragraph] = []
        self.names: dict[tuple[str, ...], str] = {}  # by text, so that equal functions are written once
        self.registers: dict[str, str] = {}  # the DSRs that sweeps use, with their declarations

    def register(self, file: str, number: int) -> str:
        name = f"{file}_{number}"
        self.registers[name] = f"const {name} = @get_dsr(dsr_{file}, {number});"
        return name

    def function(self, stem: str, signature: str, body: list[str], origin: Source | None = None) -> str:
        key = (signature, *body)
        if key not in self.names:
            self.names[key] = f"{stem}_{len(self.names)}"
            heading = [f"// {where(origin)}"] if origin else []
            self.functions.append(
                Paragraph(heading + braced(f"fn {self.names[key]}{signature}", body), origin)
            )
            self.size.keep([signature, *body])
        self.size.drop()
        return self.names[key]

    def kernel(self, kernel: Kernel) -> str:
        """The name of the kernel's function."""
        if not kernel.colours:
            return self.lattice(kernel, {})
        lines = []
        for colour in kernel.colours:
            calls = []
            for test, parities in self.lattices(colour):
                call = [f"{self.lattice(kernel, parities)}();"]
                calls += braced(f"if ({test})", call) if test else call
            always = isinstance(colour.condition, Const)
            lines += calls if always else braced(f"if ({bare(self.scalar(colour.condition))})", calls)
        return self.function(f"colour_{kernel.label}", "() void", lines, kernel.source)

    def lattices(self, colour: Colour) -> Iterator[tuple[str, dict[int, int]]]:
        """For each: the test for the axes along which a PE has one cell, and the parities of the others."""
        for each in colour.parities:
            parities = dict(zip(colour.axes, each, strict=True))
            columns = {a: parities.pop(a) for a in colour.axes if self.placement.axes[a].tile == 1}
            yield " and ".join(self.shares.has_parity(*pair) for pair in columns.items()), parities

    def lattice(self, kernel: Kernel, parities: Mapping[int, int]) -> str:
        """A function for the points whose coordinates have these parities."""
        body = KernelBody(self, kernel, parities).lines()
        return self.function(f"compute_{kernel.label}", "() void", body, kernel.source)


class KernelBody:
    def __init__(self, code: KernelCode, kernel: Kernel, parities: Mapping[int, int]) -> None:
        self.code = code
        self.parities = parities
        self.scalar = code.scalar
        self.kernel = kernel
        self.setup: list[str] = []
        self.starts: dict[int, Index] = {}  # the current cell of the tile, by axis
        self.cells: dict[Expr, Index] = {}
        self.scalars: dict[Expr, str] = {}
        self.nests: set[Expr] = set()  # the operands that are of type mem4d_dsd
        self.counts: dict[int, int | str] = {}  # of cells along each axis of the vector, slowest first

    @property
    def count(self) -> str:
        """The number of elements in a vector, which is known at compile time."""
        return product(self.counts.values())

    def lines(self) -> list[str]:
        loops = self.walk()
        body = self.operations()
        for loop in reversed(loops):
            body = braced(loop, body)
        pes, tests = self.guards()
        guard = " and ".join(filter(None, [self.code.shares.among(pes), *tests]))
        return braced(f"if ({guard})", self.setup + body) if guard else self.setup + body

    def walk(self) -> list[str]:
        """Notes where the vectors start and how long they are, and gives the heads of the loops."""
        loops = []
        for extent in self.kernel.extents:
            role = self.code.placement.axes[extent.axis].role
            if extent.axis in self.kernel.run:
                self.starts[extent.axis], self.counts[extent.axis] = self.share(extent)
            elif extent.most > 1:
                self.starts[extent.axis] = variable(role)
                limits = self.begin(extent), self.end(extent), self.step(extent.axis)
                loops.append(f"for (@range(i16, {', '.join(map(str, limits))})) |{role}|")
            else:
                self.starts[extent.axis] = self.begin(extent)
        return loops

    def guards(self) -> tuple[dict[int, Span], list[str]]:
        """The PEs that may have a share of the box, and the further conditions that this one has."""
        axes = self.code.placement.axes
        across = [extent for extent in self.kernel.extents if not axes[extent.axis].is_local]
        pes = {
            e.axis: axes[e.axis].owners((integer(e.low), integer(e.high))) for e in across if e.is_constant
        }
        planes = [self.on_axis(e.axis, "owns", self.scalar(e.low)) for e in across if not e.is_constant]
        halved = [
            f"{self.counts[axis]} > 0" for axis in self.parities if isinstance(self.counts.get(axis), str)
        ]
        return pes, [*halved, *planes]

    def on_axis(self, axis: int, function: str, argument: str) -> str:
        return self.scalar.call(self.code.shares.module(axis), function, [argument])

    def step(self, axis: int) -> int:
        return 2 if axis in self.parities else 1

    def share(self, extent: Extent) -> tuple[Index, int | str]:
        """The first cell of the tile that the box covers, and how many it covers."""
        if extent.axis in self.parities:
            return self.code.shares.every_other(extent, self.parities[extent.axis])
        if extent.cells:
            return Index(extent.cells[0]), extent.most
        name = self.code.shares.share(extent)
        return variable(f"{name}.first", is_comptime=True), f"{name}.count"

    def begin(self, extent: Extent) -> Index:
        if extent.axis in self.parities:
            role, low = self.code.placement.axes[extent.axis].role, integer(extent.low)
            first = low + (low + self.parities[extent.axis]) % 2
            return self.constant(f"{role}_begin", self.on_axis(extent.axis, "begin_every_other", str(first)))
        if extent.cells:
            return Index(extent.cells[0])
        axis = self.code.placement.axes[extent.axis]
        if axis.is_local:
            return self.local_cell(extent.low, extent.axis)
        return self.constant(
            f"{axis.role}_begin", self.on_axis(extent.axis, "begin", self.scalar(extent.low))
        )

    def end(self, extent: Extent) -> Index:
        """One past the last cell of the tile that the box covers."""
        if extent.cells:
            return Index(extent.cells[1] + 1)
        role = self.code.placement.axes[extent.axis].role
        return self.constant(f"{role}_end", self.on_axis(extent.axis, "end", self.scalar(extent.high)))

    def constant(self, name: str, value: str) -> Index:
        self.setup.append(f"const {name}: i16 = {value};")
        return variable(name)

    def local_cell(self, position: Expr, axis: int) -> Index:
        cell = plus(position, -self.code.placement.axes[axis].low)
        if isinstance(cell, Const):
            return Index(integer(cell))
        if cell not in self.cells:
            self.cells[cell] = self.constant(
                f"cell_{len(self.cells)}", f"@as(i16, {bare(self.scalar(cell))})"
            )
        return self.cells[cell]

    def offset(self, read: Read) -> Index:
        array = self.code.arrays[read.field]
        strides, total = self.code.dsds.strides(read.field), self.code.dsds.origin(read.field)
        for axis in self.code.placement.ordered(array.axes):
            subscript = read.subscripts[array.axes.index(axis)]
            if isinstance(subscript, At):
                total += self.local_cell(subscript.position, axis) * strides[axis]
            else:
                factor, offset, _ = scale_of(subscript)
                total += (self.starts[followed(subscript, axis)] * factor + Index(offset)) * strides[axis]
        return total

    @cached_property
    def stagger(self) -> Index:
        """Moves the vectors on a PE that enters the box further in, so that banks clash no more there."""
        code, read = self.code, pacemaker(self.kernel, self.code.arrays)
        if read is None or not (own := self.offset(read)).is_comptime:
            return Index()
        usual = code.dsds.memory.starts.get(read.field, 0) + first_word(
            read, self.kernel, code.arrays, code.placement
        )
        lead = Index((own.constant - usual) % BANK_PERIOD, own.variables)
        self.setup.append(f"const stagger = ({lead}) % {BANK_PERIOD};")
        return variable("stagger", is_comptime=True)

    def vector(self, read: Read) -> str:
        if self.code.arrays[read.field].is_vector:
            whole = Dimension("i", self.count, 1)
            return self.code.dsds.vector(read.field, self.offset(read) + self.stagger, [whole])
        return self.code.dsds.vector(read.field, self.offset(read), self.loops(read))

    def name(self, prefix: str, read: Read, taken: Iterable[str]) -> str:
        return _unique(f"{prefix}_{read.field}{_suffix(read)}", taken)

    def loops(self, read: Read) -> list[Dimension]:
        array, axes = self.code.arrays[read.field], self.code.placement.axes
        strides = self.code.dsds.strides(read.field)
        pairs = zip(array.axes, read.subscripts, strict=True)
        steps = {followed(s, a): strides[a] * scale_of(s)[0] for a, s in pairs if not isinstance(s, At)}
        return [Dimension(axes[a].role, n, steps.get(a, 0) * self.step(a)) for a, n in self.counts.items()]

    def operations(self) -> list[str]:
        if isinstance(first := self.kernel.operations[0], Store):
            return [self.store(first)]
        names: dict[Read, str] = {}
        plain = [each for each in self.kernel.operations if not isinstance(each, Paired)]
        for read in dict.fromkeys(read for each in plain for read in vectors(each)):
            names[read] = self.name("v", read, names.values())
        dsds = {read: self.vector(read) for read in names}
        self.nests.update(read for read, dsd in dsds.items() if dsd in self.code.dsds.nests)
        lines = [f"const {name} = {dsds[read]};" for read, name in names.items()]

        def operand(expr: Expr) -> str:
            return names[expr] if isinstance(expr, Read) else self.scalar_operand(expr)

        lines += self.preludes(self.kernel.operations, self.count)
        strips = StripCode(self)
        for each in self.kernel.operations:
            lines += strips.lines(each) if isinstance(each, Paired) else [self.operation(each, operand)]
        return lines

    def preludes(self, operations: Iterable[Operation], count: str) -> list[str]:
        """What must come before these operations on vectors of `count` elements."""
        if any(map(is_routine, operations)):
            return [f"{self.scalar.call('vectors', 'resize', [count])};"]
        return []

    def scalar_operand(self, expr: Expr) -> str:
        if isinstance(expr, Const) or (isinstance(expr, Var) and expr.type is not Type.BOOL):
            return self.scalar.typed(expr)
        if name := self.scalar.coefficient(expr):
            return name
        if expr not in self.scalars:
            self.scalars[expr] = name = f"value_{len(self.scalars)}"
            kind = "i32" if expr.type is Type.BOOL else value_type(expr.type)
            self.setup.append(f"const {name}: {kind} = {self.scalar.typed(expr)};")
        return self.scalars[expr]

    def operation(self, operation: Operation, operand: Callable[[Expr], str]) -> str:
        size = self.code.size
        size.add(DSD_OPERATION_BYTES + LOOPS_BYTES * sum(read in self.nests for read in vectors(operation)))
        match operation:
            case Builtin(name, target, sources) if is_routine(operation):
                texts = (_argument(s) if isinstance(s, Const) else operand(s) for s in (target, *sources))
                kinds = tuple((isinstance(s, Read), s in self.nests) for s in (target, *sources))
                return f"{size.use('vectors', name.removeprefix('vectors.'), kinds)}({', '.join(texts)});"
            case Builtin(name, target, sources):
                return f"@{name}({', '.join(map(operand, (target, *sources)))});"
            case Fold(operator, source) if is_routine(operation):
                fold = size.use("vectors", f"fold_{operator}", source in self.nests)
                return f"{fold}(&partial_f32, {operand(source)});"
            case Fold(operator, source):
                partial = f"&partial_{source.type}"
                fold = size.use("arithmetic", f"fold_{operator}_{source.type}")
                return f"@map({fold}, {operand(source)}, {partial}, {partial});"
        assert isinstance(operation, Mapped)
        formula, parts = operation.formula, [part for part, _ in operation.inputs]
        leaves = {part: from_stored(f"a{number}", part.type) for number, part in enumerate(parts)}
        parameters = ", ".join(f"a{number}: {stored_type(part.type)}" for number, part in enumerate(parts))
        own, size.draft = size.draft, 0  # the kernel must not share the fate of the formula, which may exist
        body = [f"return {as_stored(self.scalar(formula, leaves.get), formula.type)};"]
        name = self.code.function("formula", f"({parameters}) {stored_type(formula.type)}", body)
        size.add(own)
        operands = [operand(source) for _, source in operation.inputs]
        return f"@map({name}, {', '.join(operands)}, {operand(operation.target)});"

    def store(self, store: Store) -> str:
        def cell(read: Read) -> Cell:
            dsds, name, offset = self.code.dsds, read.field, self.offset(read)
            self.code.size.add(2 * OPERATOR_BYTES * len(offset.variables))
            return Cell(
                read.type, dsds.storage(name), dsds.address(name), str(offset), dsds.arrays[name].plane
            )

        def leaf(expr: Expr) -> str | None:
            return self.scalar.load(cell(expr)) if isinstance(expr, Read) else self.scalar.coefficient(expr)

        kind, value = store.value.type, self.scalar(store.value, leaf)
        if isinstance(store.target, Read):
            return self.scalar.store(cell(store.target), value)
        return f"partial_{kind} = {self.scalar.fold(store.target, kind, f'partial_{kind}', value)};"


def _argument(constant: Const) -> str:
    """A parameter that takes any type cannot tell a literal's."""
    return f"@as(f32, {bare(literal(constant))})" if constant.type is Type.REAL else literal(constant)


def _suffix(read: Read) -> str:
    """`_m1` for one cell back, `_p2` for two ahead."""
    offsets = [integer(s.offset) for s in read.subscripts if not isinstance(s, At)]
    return "".join(f"_{'pm'[offset < 0]}{abs(offset)}" for offset in offsets if offset)


def _unique(name: str, taken: Iterable[str]) -> str:
    used = set(taken)
    return next(new for n in range(len(used) + 1) if (new := f"{name}_{n + 1}" if n else name) not in used)
