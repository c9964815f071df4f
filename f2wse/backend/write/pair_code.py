"""CSL text for the operations on pairs: calls of strip.csl for vectors, and of pair.csl for scalars."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from f2wse.backend.allocate.code_size import OPERATOR_BYTES
from f2wse.backend.plan import Instruction, Paired, vectors
from f2wse.backend.write.dsd_code import product
from f2wse.backend.write.scalar_code import braced, pair_library
from f2wse.ir.nodes import Expr, Read, Type

if TYPE_CHECKING:
    from f2wse.backend.write.kernel_code import KernelBody


class StripCode:
    """For one kernel. Its strips are cut along the slowest axis of its vectors."""

    def __init__(self, body: KernelBody) -> None:
        self.body = body
        self.size = body.code.size
        self.names: dict[Read, str] = {}  # of the DSDs over the first strip
        self.nests: set[Read] = set()  # the operands that are of type mem4d_dsd

    @property
    def width(self) -> str:
        """The cells of a row."""
        return product(list(self.body.counts.values())[1:])

    def lines(self, operation: Paired) -> list[str]:
        body, strips, lines = self.body, self.body.kernel.strips, []
        rows = height = next(iter(body.counts.values()))
        if strips > 1:
            height = (
                math.ceil(rows / strips) if isinstance(rows, int) else f"(({rows} + {strips - 1}) / {strips})"
            )
        for read in vectors(operation):
            if read not in self.names:
                self.names[read] = body.name("p", read, self.names.values())
                dsd = body.vector(read, height)
                self.nests.update([read] * (dsd in body.code.dsds.nests))
                lines.append(f"const {self.names[read]} = {dsd};")
        calls = [self.call(each) for each in (*operation.instructions, operation.ending)]
        begin = body.scalar.call("strip", "begin", [str(rows), str(height), self.width])
        return [*lines, f"{begin};", *braced(f"while ({self.size.use('strip', 'next')}())", calls)]

    def call(self, instruction: Instruction) -> str:
        if instruction.name == "sqrt":
            self.size.use("probe", "integer_operations")
        arguments = [text for operand in instruction.operands for text in self.arguments(operand)]
        arguments += ["&partial_f64"] * instruction.name.startswith("fold_")
        variant = tuple(
            operand in self.nests for operand in instruction.operands if isinstance(operand, Read)
        )
        self.size.add(OPERATOR_BYTES * len(arguments))
        return f"{self.size.use('strip', instruction.name, variant)}({', '.join(arguments)});"

    def arguments(self, operand: Expr | int | str) -> list[str]:
        if isinstance(operand, int):
            return [str(operand)]
        if isinstance(operand, str):
            return [f"&{self.size.use(pair_library(operand), operand)}"]
        if isinstance(operand, Read):
            is_vector = self.body.code.arrays[operand.field].is_vector
            return [self.names[operand], self.width if is_vector else str(self.body.loops(operand)[0].stride)]
        self.size.add(OPERATOR_BYTES * (operand.type is Type.DOUBLE))
        return [self.body.scalar_operand(operand)]
