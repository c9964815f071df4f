"""The DSD operations: element types and legal operand forms. Plain data, shared with the emulator."""

from typing import NamedTuple


class OperationKind(NamedTuple):
    """In a form, D is a vector (DSD, DSR or FIFO), x a scalar and p a pointer to a scalar."""

    function: str  # what is computed from the sources
    types: tuple[str, ...]  # of the destination and of each source
    forms: tuple[str, ...]


_COPY = ("DD", "Dx", "pD")
_UNARY = ("DD", "Dx")
_INTEGER = ("DDD", "DxD", "DDx")
_FLOAT = (*_INTEGER, "pxD")

OPERATIONS = {
    "mov16": OperationKind("copy", ("u16",) * 2, _COPY),
    "mov32": OperationKind("copy", ("u32",) * 2, _COPY),
    "faddhs": OperationKind("add", ("f32", "f32", "f16"), _FLOAT),
    "fmachs": OperationKind("wide_multiply_add", ("f32", "f32", "f16", "f16"), ("DDDx",)),
    "fh2s": OperationKind("convert", ("f32", "f16"), _UNARY),
    "fs2h": OperationKind("convert", ("f16", "f32"), _UNARY),
    "xp162fs": OperationKind("convert", ("f32", "i16"), _UNARY),
    "xp162fh": OperationKind("convert", ("f16", "i16"), _UNARY),
    "fs2xp16": OperationKind("round", ("i16", "f32"), (*_UNARY, "px")),
    "fh2xp16": OperationKind("round", ("i16", "f16"), (*_UNARY, "px")),
    "add16": OperationKind("add", ("u16",) * 3, _INTEGER),
    "sub16": OperationKind("subtract", ("u16",) * 3, ("DDD", "DDx")),
    "and16": OperationKind("and", ("u16",) * 3, _INTEGER),
    "or16": OperationKind("or", ("u16",) * 3, _INTEGER),
    "xor16": OperationKind("xor", ("u16",) * 3, _INTEGER),
    "sll16": OperationKind("shift_left", ("u16",) * 3, _INTEGER),
    "slr16": OperationKind("shift_right", ("u16",) * 3, _INTEGER),
    "sar16": OperationKind("shift_right", ("i16",) * 3, _INTEGER),
    "clz": OperationKind("leading_zeros", ("u16",) * 2, _UNARY),
    "ctz": OperationKind("trailing_zeros", ("u16",) * 2, _UNARY),
    "popcnt": OperationKind("count_ones", ("u16",) * 2, _UNARY),
}
for _suffix, _type in (("s", "f32"), ("h", "f16")):
    OPERATIONS |= {
        f"fmov{_suffix}": OperationKind("copy", (_type,) * 2, _COPY),
        f"fneg{_suffix}": OperationKind("negate", (_type,) * 2, _UNARY),
        f"fabs{_suffix}": OperationKind("absolute", (_type,) * 2, _UNARY),
        f"fadd{_suffix}": OperationKind("add", (_type,) * 3, _FLOAT),
        f"fsub{_suffix}": OperationKind("subtract", (_type,) * 3, _FLOAT),
        f"fmul{_suffix}": OperationKind("multiply", (_type,) * 3, _FLOAT),
        f"fmax{_suffix}": OperationKind("maximum", (_type,) * 3, _FLOAT),
        f"fmac{_suffix}": OperationKind("multiply_add", (_type,) * 4, ("DDDx",)),
    }
