"""CSL text for a formula in pairs, as a loop of calls of strip.csl."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from f2wse.backend.allocate.code_size import OPERATOR_BYTES, CodeSize
from f2wse.backend.arithmetic.pairs import STRIP_FUNCTIONS
from f2wse.backend.plan import Instruction, Paired, vectors
from f2wse.backend.write.dsd_code import Dimension, product, variable
from f2wse.backend.write.scalar_code import braced, pair_library
from f2wse.ir.nodes import Expr, Read, Type

if TYPE_CHECKING:
    from f2wse.backend.write.kernel_code import KernelBody

_WITH_INTEGER_OPERATIONS = frozenset(
    {"mul", "square", "times", "scale", "scale_safely", "div", "over", "over_short", "sqrt", "log", "pow"}
)


def strip_call(
    instruction: Instruction, size: CodeSize, text: Callable[[Expr], str], variant: object = None
) -> str:
    """`text` gives the arguments that stand for a vector or a scalar."""

    def argument(operand: Expr | int | str) -> str:
        if isinstance(operand, str):
            return f"&{size.use(pair_library(operand), operand)}"
        return str(operand) if isinstance(operand, int) else text(operand)

    if instruction.name in STRIP_FUNCTIONS:
        size.use("elementary", instruction.name)
    if instruction.name in _WITH_INTEGER_OPERATIONS:
        size.use("probe", "integer_operations")
    arguments = [
        *map(argument, instruction.operands),
        *["&partial_f64"] * instruction.name.startswith("fold_"),
    ]
    size.add(OPERATOR_BYTES * len(arguments))
    library = "strip_functions" if instruction.name in STRIP_FUNCTIONS else "strip"
    return f"{size.use(library, instruction.name, variant)}({', '.join(arguments)});"


class StripCode:
    """For one kernel. If not even a plane of its vectors fits the registers, loops take it apart first."""

    def __init__(self, body: KernelBody) -> None:
        self.body = body
        self.size = body.code.size
        self.names: dict[Read, str] = {}  # of the DSDs over the first strip
        self.nests: set[Read] = set()  # the operands that are of type mem4d_dsd
        self.counts = list(body.counts.values())
        self.roles = [body.code.placement.axes[axis].role for axis in body.counts]
        self.cut = len(body.kernel.cuts) - 1  # the axis along which the strips follow each other

    def lines(self, operation: Paired) -> list[str]:
        body, strips, lines = self.body, self.body.kernel.cuts[-1], []
        rows = height = self.counts[self.cut]
        if strips > 1:
            height = (
                math.ceil(rows / strips) if isinstance(rows, int) else f"(({rows} + {strips - 1}) / {strips})"
            )
        if self.cut:  # the names do not outlast the loops
            self.names = {}
        for read in vectors(operation):
            if read not in self.names:
                self.names[read] = body.name("p", read, self.names.values())
                dsd = self.first_strip(read, height)
                self.nests.update([read] * (dsd in body.code.dsds.nests))
                lines.append(f"const {self.names[read]} = {dsd};")
        calls = [self.call(each) for each in (*operation.instructions, operation.ending)]
        begin = body.scalar.call("strip", "begin", [str(rows), str(height), self.cells_after(self.cut)])
        lines += [f"{begin};", *braced(f"while ({self.size.use('strip', 'next')}())", calls)]
        for axis in reversed(range(self.cut)):
            lines = braced(f"for (@range(i16, {self.counts[axis]})) |{self.roles[axis]}|", lines)
        return lines

    def cells_after(self, axis: int) -> str:
        return product(self.counts[axis + 1 :])

    def first_strip(self, read: Read, height: int | str) -> str:
        body, cut, start = self.body, self.cut, self.body.offset(read)
        if body.code.arrays[read.field].is_vector:
            for axis in range(cut):
                start += variable(f"{self.roles[axis]} * {self.cells_after(axis)}")
            whole = Dimension("i", product([height, *self.counts[cut + 1 :]]), 1)
            return body.code.dsds.vector(read.field, start + body.stagger, [whole])
        loops = body.loops(read)
        for loop in loops[:cut]:
            start += variable(loop.name) * loop.stride
        return body.code.dsds.vector(
            read.field, start, [replace(loops[cut], count=height), *loops[cut + 1 :]]
        )

    def call(self, instruction: Instruction) -> str:
        variant = tuple(each in self.nests for each in instruction.operands if isinstance(each, Read))
        return strip_call(instruction, self.size, self.argument, variant)

    def argument(self, operand: Expr) -> str:
        self.size.add(OPERATOR_BYTES * (isinstance(operand, Read) or operand.type is Type.DOUBLE))
        if not isinstance(operand, Read):
            return self.body.scalar_operand(operand)
        is_vector = self.body.code.arrays[operand.field].is_vector
        step = self.cells_after(self.cut) if is_vector else self.body.loops(operand)[self.cut].stride
        return f"{self.names[operand]}, {step}"
