"""CSL text for a wave: one function, which waits for its neighbours as it goes."""

from collections.abc import Mapping
from dataclasses import replace

from f2wse.backend.allocate.code_size import OPERATOR_BYTES
from f2wse.backend.plan import (
    Builtin,
    Handover,
    Kernel,
    Mapped,
    Nested,
    Paired,
    Steps,
    Store,
    Walk,
    Wave,
    all_steps,
)
from f2wse.backend.write.dsd_code import Index, variable
from f2wse.backend.write.exchange_code import WAYS
from f2wse.backend.write.kernel_code import KernelBody, KernelCode
from f2wse.backend.write.scalar_code import bare, braced
from f2wse.ir.nodes import Expr, If, Read, Type
from f2wse.ir.walk import names_in
from f2wse.passes.cells import integer

Cursor = Mapping[int, Index]  # the cell of the tile on which each enclosing loop stands, by axis
Points = dict[Index, str]  # constants that say where those cells lie in an array, by their values


def wave(code: KernelCode, head: Wave, body: Steps) -> str:
    """The name of the function."""
    return code.function(f"wave_{head.label}", "() void", _WaveCode(code).block(body, {}, {}), head.source)


class _PlaneBody(KernelBody):
    """A kernel on planes that this PE is known to own."""

    def __init__(self, code: KernelCode, kernel: Kernel, cursor: Cursor, points: Points) -> None:
        others = tuple(extent for extent in kernel.extents if extent.axis not in cursor)
        super().__init__(code, replace(kernel, extents=others), {})
        self.starts.update(cursor)
        self.moving = {name for cell in cursor.values() for name, _ in cell.variables}
        self.points = points

    def offset(self, read: Read) -> Index:
        """Arrays of one shape share the arithmetic that finds the current point."""
        whole = super().offset(read)
        base = Index(0, tuple(part for part in whole.variables if part[0] in self.moving))
        if [factor for _, factor in base.variables] in ([], [1]):
            return whole
        point = self.points.setdefault(base, f"{'_'.join(sorted(self.moving))}_cell_{len(self.points)}")
        rest = tuple(part for part in whole.variables if part[0] not in self.moving)
        return variable(point) + Index(whole.constant, rest)


class _WaveCode:
    def __init__(self, code: KernelCode) -> None:
        self.code = code
        self.axes = code.placement.axes

    def block(self, steps: Steps, cursor: Cursor, points: Points) -> list[str]:
        lines = []
        for step in steps:
            match step:
                case Kernel():
                    own = _PlaneBody(self.code, step, cursor, points).lines()
                    # The names that one kernel declares must not meet those of the next.
                    lines += braced("if (true)", own) if steps[1:] and own[0].startswith("const") else own
                case Handover():
                    lines += self.handover(step, cursor)
                case Nested(Walk() as walk, (body,)):
                    lines += self.walk(walk, body, cursor, points)
                case Nested(If(condition), (then, otherwise)):
                    test = bare(self.code.scalar(condition))
                    lines += braced(f"if ({test})", self.block(then, cursor, points))
                    if otherwise:
                        lines[-1:] = braced("} else", self.block(otherwise, cursor, points))
        return lines

    def walk(self, walk: Walk, body: Steps, cursor: Cursor, outer: Points) -> list[str]:
        extent, axis = walk.extent, self.axes[walk.extent.axis]
        role, low, high = axis.role, integer(extent.low), integer(extent.high)
        setup: list[str] = []
        if extent.cells:
            first, count = str(extent.cells[0]), str(extent.most)
        elif walk.is_known:
            first, count = (f"{self.code.shares.share(extent)}.{part}" for part in ("first", "count"))
        else:
            first, count = f"{role}_first", f"{role}_count"
            begin, end = (self.call(extent.axis, name, at) for name, at in (("begin", low), ("end", high)))
            setup = [f"const {first}: i16 = {begin};", f"const {count}: i16 = {end} - {first};"]
        cell = Index(extent.cells[0]) if extent.cells and extent.most == 1 else variable(role)
        points = {} if cell.variables else outer
        lines = self.counter(walk, body, cell) + self.block(body, {**cursor, extent.axis: cell}, points)
        if cell.variables:
            lines[:0] = [f"const {name}: i16 = {value};" for value, name in points.items()]
        stop = str(extent.cells[1] + 1) if extent.cells else f"{first} + {count}"
        if cell.variables and walk.direction > 0:
            lines = braced(f"for (@range(i16, {first}, {stop}, 1)) |{role}|", lines)
        elif cell.variables:
            backwards = f"const {role}: i16 = {stop} - 1 - {role}_done;"
            lines = braced(f"for (@range(i16, {count})) |{role}_done|", [backwards, *lines])
        condition = self.code.shares.among({} if axis.is_local else {extent.axis: axis.owners((low, high))})
        is_scope = cell.variables and not setup
        return lines if is_scope and not condition else braced(f"if ({condition or 'true'})", setup + lines)

    def call(self, axis: int, function: str, argument: object) -> str:
        return self.code.scalar.call(self.code.shares.module(axis), function, [str(argument)])

    def counter(self, walk: Walk, body: Steps, cell: Index) -> list[str]:
        """Sets the source's counter, if a formula or a test uses it."""
        if not any(walk.counter in names_in(expr) for expr in _scalars(body)):
            return []
        axis = self.axes[walk.extent.axis]
        position = f"@as(i32, {cell})" if axis.is_local else self.call(walk.extent.axis, "position", cell)
        value = variable(position) + Index(axis.low * axis.is_local - walk.offset)
        return [f"s_{walk.counter} = {value};"]

    def handover(self, step: Handover, cursor: Cursor) -> list[str]:
        dsds, size, window, role = self.code.dsds, self.code.size, step.window, self.axes[step.axis].role
        strides, way = dsds.strides(window.array), f"halo.{WAYS[role, step.direction < 0].upper()}"
        planes = sum((cell * strides[axis] for axis, cell in cursor.items() if axis in strides), Index())
        function = "hand_on" if step.is_send else "receive"
        size.add(2 * OPERATOR_BYTES * (1 + len(planes.variables)))
        if window.words == 1 and planes.variables and dsds.arrays[window.array].type is Type.REAL:
            first = Index(sum(cell * strides[axis] for axis, (cell, _) in window.cells.items()))
            element = f"{dsds.storage(window.array)}[{planes + first + dsds.origin(window.array)}]"
            call = size.use("halo", f"{function}_word", (way,))
            lines = [f"{call}({way}, {element});" if step.is_send else f"{element} = {call}({way});"]
        else:
            dsd, words = dsds.window(window, planes), dsds.count(window)
            call = size.use("halo", function, (way, str(words), dsd in dsds.nests))
            lines = [f"const edge = {dsd};", f"{call}({way}, {words}, edge);"]
        last = self.axes[step.axis].pes - 1
        pes = (0, last - 1) if (step.direction > 0) == step.is_send else (1, last)
        return self.code.shares.only_on({step.axis: pes}, lines)


def _scalars(steps: Steps) -> list[Expr]:
    """All the expressions in which the steps can use a scalar."""
    found: list[Expr] = []
    for step in all_steps(steps):
        if isinstance(step, Nested) and isinstance(step.head, If):
            found.append(step.head.condition)
        for operation in step.operations if isinstance(step, Kernel) else ():
            match operation:
                case Store(_, value):
                    found.append(value)
                case Builtin(sources=sources) | Paired(sources=sources):
                    found += sources
                case Mapped(_, _, inputs):
                    found += [operand for _, operand in inputs]
    return found
