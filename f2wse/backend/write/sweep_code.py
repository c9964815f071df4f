"""CSL text for the sweeps that sweeps.py finds can be stepped."""

from f2wse.backend.allocate.code_size import DSD_CHANGE_BYTES, STATEMENT_BYTES
from f2wse.backend.lower.sweeps import column_of, level_offset, levels_of, position_of
from f2wse.backend.plan import Builtin, Kernel, Nested
from f2wse.backend.write.dsd_code import Index, descriptor, moved
from f2wse.backend.write.kernel_code import KernelCode
from f2wse.backend.write.scalar_code import braced
from f2wse.ir.nodes import Expr, Loop, Read
from f2wse.passes.cells import integer

UNROLLED = 8  # levels in one iteration of the loop


def sweep(code: KernelCode, step: Nested) -> str:
    """The name of a function that runs the whole loop."""
    loop, column = step.head, column_of(code.placement)
    assert isinstance(loop, Loop) and column is not None
    kernels = [inner for inner in step.blocks[0] if isinstance(inner, Kernel)]
    plane = [extent for extent in kernels[0].extents if extent.axis != column]
    cells, direction = code.placement.words(tuple(e.axis for e in plane)), integer(loop.step)
    if direction < 0:
        code.size.use("probe", "backward_registers")
    setup: list[str] = []
    starts: dict[str, str] = {}  # the names of DSDs, by their text
    scalars: dict[Expr, str] = {}

    def loaded(register: str, read: Read, kernel: Kernel) -> str:
        """Going down, a level is walked from its last cell, so that the level below comes next."""
        start = code.dsds.origin(read.field) + Index((cells - 1) * (direction < 0))
        position = position_of(read, code.arrays[read.field], kernel, column)
        offset = None if position is None else level_offset(position, loop)
        if position is not None:
            level = integer(position) if offset is None else integer(loop.first) + offset
            start += Index((level - code.placement.axes[column].low) * cells)
        dsd = moved(descriptor(code.dsds.address(read.field), str(cells), direction), start, "f32")
        moves = "false" if offset is None else "true"
        if dsd not in starts:
            starts[dsd] = f"v_{read.field}_{len(starts)}"
            setup.append(f"const {starts[dsd]} = {dsd};")
        code.size.add(DSD_CHANGE_BYTES * (1 + 2 * code.dsds.is_pointer(read.field)))
        setup.append(f"@load_to_dsr({register}, {starts[dsd]}, .{{ .save_address = {moves} }});")
        return register

    def scalar(expr: Expr) -> str:
        if expr not in scalars:
            scalars[expr] = f"value_{len(scalars)}"
            setup.append(
                f"const {scalars[expr]}: f32 = {code.scalar.coefficient(expr) or code.scalar.typed(expr)};"
            )
        return scalars[expr]

    level = []
    for number, (operation, kernel) in enumerate(((o, k) for k in kernels for o in k.operations), 1):
        assert isinstance(operation, Builtin)
        operands = (operation.target, *operation.sources)
        files = iter(
            ("dest", "src0", "src1") if sum(isinstance(o, Read) for o in operands) > 2 else ("dest", "src1")
        )
        names = [
            loaded(code.register(next(files), number), each, kernel)
            if isinstance(each, Read)
            else scalar(each)
            for each in operands
        ]
        level.append(f"@{operation.name}({', '.join(names)});")

    def repeated(count: int, name: str, lines: list[str]) -> list[str]:
        return braced(f"for (@range(i16, {count})) |{name}|", lines) if count > 1 else lines * count

    passes, rest = divmod(levels_of(loop), UNROLLED)
    body = (
        setup + repeated(passes, "group", repeated(UNROLLED, "level", level)) + repeated(rest, "level", level)
    )
    code.size.add(STATEMENT_BYTES * len(level) * (UNROLLED + rest))  # the compiler may unroll both loops
    axes = code.placement.axes
    pes = {
        e.axis: axes[e.axis].owners((integer(e.low), integer(e.high)))
        for e in plane
        if not axes[e.axis].is_local
    }
    return code.function(f"sweep_{kernels[-1].label}", "() void", code.shares.only_on(pes, body), loop.source)
