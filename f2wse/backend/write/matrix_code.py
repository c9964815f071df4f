"""CSL text for the product of a matrix and a field. See matrices.csl."""

from f2wse.backend.allocate.layout import BANK_PERIOD
from f2wse.backend.allocate.memory import WORD
from f2wse.backend.write.collective_code import CollectiveCode
from f2wse.backend.write.scalar_code import module
from f2wse.ir.nodes import Multiply, Packed, Type

# The arrays into which the host packs each PE's blocks, with their types. They differ from PE to PE.
REALS, INDICES = "matrix_reals", "matrix_indices"
POOLS = {REALS: "f32", INDICES: "i16"}
MATRIX_LIBRARIES = ("matrices", "pair_sums", "matrix_pairs")


def matrix_imports(in_pairs: bool) -> list[str]:
    lines = ['const matrices = @import_module("matrices.csl");']
    if in_pairs:
        lines += module("pair_sums", "pair_sums", pair="pair", strip="strip")
        lines += module(
            "matrix_pairs", "matrix_pairs", matrices="matrices", pair="pair", pair_sums="pair_sums"
        )
    return lines


def pool_declarations(packed: Packed) -> list[str]:
    reals = f"[{packed.reals}]{POOLS[REALS]}"
    return [
        "// This PE's blocks of the matrices.",
        f"var {REALS}: {reals} align({BANK_PERIOD * WORD}) = @zeros({reals});",
        f"var {INDICES} = @zeros([{packed.indices}]{POOLS[INDICES]});",
    ]


def multiply(collectives: CollectiveCode, step: Multiply) -> str:
    """The name of a function that does it."""
    assert step.packed
    kernels, call = collectives.kernels, collectives.scalar.call
    dsds, total, operand = kernels.dsds, kernels.arrays[step.total], kernels.arrays[step.operand]
    in_pairs = total.type is Type.DOUBLE
    library = "matrix_pairs" if in_pairs else "matrices"
    if in_pairs:  # matrix_pairs.csl imports these
        collectives.use("pair_sums", "add_term")
        collectives.use("strip", "begin")
        collectives.use("probe", "integer_operations")
    lines = {axis.role: number for number, axis in enumerate(kernels.placement.axes) if not axis.is_local}
    collectives.lines.update(lines.values())
    level = f"s_{step.level}" if step.level else "0"
    body = [call("matrices", "begin", [f"&{REALS}", f"&{INDICES}", str(step.packed.number), level])]
    if step.level:
        body.append(f"{level} = {call('matrices', 'next_level', [level])}")
    source = [dsds.address(step.operand), str(dsds.origin(step.operand)), *[str(operand.plane)] * in_pairs]
    body.append(call(library, "multiply_dense" if step.packed.is_dense else "multiply_sparse", source))
    sums = [f"&{REALS}", call("matrices", "words", [])]
    if "x" in lines and in_pairs:
        piece = ["&matrix_pairs.arrived", "matrix_pairs.PIECE", f"&{collectives.use('pair_sums', 'add_all')}"]
        body.append(call("x_line", "fold_for_all", [*sums, *piece]))
    elif "x" in lines:
        body.append(call("x_line", "add_for_all", sums))
    address, words = dsds.address(step.total), str(dsds.memory.starts.get(step.total, 0) + total.words)
    target = [address, str(dsds.origin(step.total)), words, *[str(total.plane)] * in_pairs]
    body.append(call(library, "place", target))
    if "y" in lines:  # all but one PE add -0.0, which is exact for each word of a pair too
        body.append(call("y_line", "add_for_all", [address, words]))
    return kernels.function(f"multiply_{step.total}", "() void", [f"{line};" for line in body], step.source)
