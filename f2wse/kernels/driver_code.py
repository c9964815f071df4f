"""Writes the program that runs a kernel on samples, and reads and writes its files.

driver original|ported INPUT OUTPUT [INPUT OUTPUT]...
"""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from f2wse.analysis.plain import Storage
from f2wse.kernels.arguments import Argument, Role
from f2wse.kernels.psy_code import Signature, assumed_shape
from f2wse.kernels.samples import Array, Sample
from f2wse.kernels.spelling import Names, indented, source_text

_OWN_NAMES = (
    "driver",
    "original",
    "ported",
    "mode",
    "path",
    "run",
    "unit",
    "cell",
    "df",
    "i",
    "j",
    "extents",
)
# Variables start as NaN, and a comparison with one would give a result that means nothing.
_INVALID = "it computes with NaN, or with a variable that it has not set"


def _reading(variable: str, rank: int, unit: str, extents: str, inquiry: str = "allocated") -> list[str]:
    """Without an `inquiry` the variable has its shape already."""
    lines = [f"read({unit}) {extents}(:{rank})"] if rank else []
    if rank and inquiry:
        lines.append(f"if ({inquiry}({variable})) deallocate({variable})")
        lines.append(f"allocate({variable}({', '.join(f'{extents}({dim + 1})' for dim in range(rank))}))")
    return [*lines, f"read({unit}) {variable}"]


def setter(name: str, variable: Storage) -> str:
    """For the variable's own module, where it may be private or protected."""
    last = variable.path[-1]
    inquiry = "allocated" if last.has("allocatable") else "associated" if last.has("pointer") else ""
    text = "%".join(symbol.name for symbol in variable.path)
    lines = ["integer :: f2wse_unit, f2wse_extents(7)"]
    lines += _reading(text, variable.rank, "f2wse_unit", "f2wse_extents", inquiry)
    return source_text([f"subroutine {name}(f2wse_unit)", *indented(lines), f"end subroutine {name}"])


def driver(signature: Signature, original: str, ported: str, setters: Mapping[str, Storage]) -> str:
    """`original` and `ported` are USE statements, which give the kernel and its replacement those names."""
    names = Names([*_OWN_NAMES, "invalid", *signature.leading])
    dummies = signature.dummies(names)
    variables = [(name, "integer", rank) for name, rank in signature.leading.items()]
    variables += ((names.given[a], str(a.type), signature.rank(a)) for a in signature.passed)

    def opening(position: str) -> list[str]:
        return [
            f"call get_command_argument({position}, path)",
            "open(newunit=unit, file=trim(path), access='stream')",
        ]

    run = [
        *opening("run"),
        *(line for v, _, rank in variables for line in _reading(v, rank, "unit", "extents")),
    ]
    run += [*(f"call {name}(unit)" for name in setters), "close(unit)", "if (mode == 'original') then"]
    run += indented(
        ["call ieee_set_flag(ieee_invalid, .false.)", *signature.original_loop("original", names)]
    )
    run += ["  call ieee_get_flag(ieee_invalid, invalid)", f"  if (invalid) error stop '{_INVALID}'", "else"]
    run += [f"  call ported({', '.join(dummies)})", "end if", *opening("run + 1")]
    run += [f"write(unit) {names.given[field]}" for field in fields_of(signature)]
    run += ["write(unit) f2wse_fallbacks", "close(unit)"]
    lines = ["use ieee_exceptions, only: ieee_get_flag, ieee_invalid, ieee_set_flag"]
    lines += [original, ported, "use f2wse_mesh, only: f2wse_fallbacks"]
    lines += (f"use {variable.path[0].scope.name}, only: {name}" for name, variable in setters.items())
    lines += [
        "implicit none",
        "logical :: invalid",
        "character(200) :: mode, path",
        "integer :: run, unit, cell, df, i, j, extents(7)",
    ]
    lines += (
        f"{type}{', allocatable' * bool(rank)} :: {v}{assumed_shape(rank)}" for v, type, rank in variables
    )
    lines += [
        "call get_command_argument(1, mode)",
        "do run = 2, command_argument_count(), 2",
        *indented(run),
        "end do",
    ]
    return source_text(["program driver", *indented(lines), "end program driver"])


def fields_of(signature: Signature) -> list[Argument]:
    return [argument for argument in signature.passed if argument.role is Role.FIELD]


def write_sample(path: Path, sample: Sample) -> None:
    pieces = (
        np.array(value.shape, np.int32).tobytes() + value.tobytes("F") for value in sample.values.values()
    )
    path.write_bytes(b"".join(pieces))


def read_results(path: Path, sample: Sample, fields: Iterable[Argument]) -> tuple[dict[Argument, Array], int]:
    """Every field, and how often the replacement has fallen back."""
    with path.open("rb") as stream:
        results = {}
        for field in fields:
            like = sample.values[field]
            results[field] = np.fromfile(stream, like.dtype, like.size).reshape(like.shape, order="F")
        return results, int(np.fromfile(stream, np.int32, 1)[0])
