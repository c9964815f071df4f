"""Writes the program that runs a kernel on samples, and reads and writes its files.

driver original|ported|probed INPUT OUTPUT [INPUT OUTPUT]...

`probed` runs the port once for each number of a probe on its standard input, and adds the probes that it hit.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from f2wse.fortran.free_form import indented, source_text
from f2wse.loopir.nodes import Storage
from f2wse.psyclone.check.distributions import Array
from f2wse.psyclone.check.samples import Sample
from f2wse.psyclone.kernel.arguments import Argument, Role
from f2wse.psyclone.names import Names
from f2wse.psyclone.psy_layer.replacement import Signature, assumed_shape, inquiry_for

_OWN_NAMES = (
    "driver",
    "original",
    "ported",
    "mode",
    "path",
    "run",
    "unit",
    "output",
    "status",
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
    lines, text = ["integer :: f2wse_unit, f2wse_extents(7)"], ""
    for symbol in variable.path:
        text += "%" * bool(text) + symbol.name
        if (inquiry := inquiry_for(symbol)) and not symbol.shape:
            lines.append(f"if (.not. {inquiry}({text})) allocate({text})")
    lines += _reading(text, variable.rank, "f2wse_unit", "f2wse_extents", inquiry)
    return source_text([f"subroutine {name}(f2wse_unit)", *indented(lines), f"end subroutine {name}"])


def driver(
    signature: Signature, original: str, ported: str, setters: Mapping[str, Storage], probes: int
) -> str:
    """`original` and `ported` are USE statements, which give the kernel and its replacement those names."""
    names = Names([*_OWN_NAMES, "invalid", *signature.leading])
    dummies = signature.dummies(names)
    variables = [(name, "integer", rank) for name, rank in signature.leading.items()]
    variables += ((names.given[a], str(a.type), signature.rank(a)) for a in signature.passed)

    def opening(position: str, unit: str) -> list[str]:
        return [
            f"call get_command_argument({position}, path)",
            f"open(newunit={unit}, file=trim(path), access='stream')",
        ]

    run = [
        "if (mode == 'probed') then",
        "  read(*, *, iostat=status) f2wse_spoilt",
        "  if (status /= 0) exit",
        "end if",
        "f2wse_hit = .false.",
        *opening("run", "unit"),
        *(line for v, _, rank in variables for line in _reading(v, rank, "unit", "extents")),
    ]
    run += [*(f"call {name}(unit)" for name in setters), "close(unit)", "if (mode == 'original') then"]
    run += indented(
        ["call ieee_set_flag(ieee_invalid, .false.)", *signature.original_loop("original", names)]
    )
    run += ["  call ieee_get_flag(ieee_invalid, invalid)", f"  if (invalid) error stop '{_INVALID}'", "else"]
    run += [f"  call ported({', '.join(dummies)})", "end if"]
    run += [f"write(output) {names.given[field]}" for field in fields_of(signature)]
    run += ["write(output) f2wse_fallbacks, f2wse_hit", "flush(output)", "if (mode /= 'probed') exit"]
    run = [*opening("run + 1", "output"), "do", *indented(run), "end do", "close(output)"]
    lines = ["use ieee_exceptions, only: ieee_get_flag, ieee_invalid, ieee_set_flag"]
    lines += [
        original,
        ported,
        "use f2wse_mesh, only: f2wse_fallbacks",
        "use f2wse_probes, only: f2wse_hit, f2wse_spoilt",
    ]
    lines += (f"use {variable.path[0].scope.name}, only: {name}" for name, variable in setters.items())
    lines += [
        "implicit none",
        "logical :: invalid",
        "character(200) :: mode, path",
        "integer :: run, unit, output, status, cell, df, i, j, extents(7)",
    ]
    lines += (
        f"{type}{', allocatable' * bool(rank)} :: {v}{assumed_shape(rank)}" for v, type, rank in variables
    )
    lines += [
        f"allocate(f2wse_hit({probes}))",
        "call get_command_argument(1, mode)",
        "do run = 2, command_argument_count(), 2",
        *indented(run),
        "end do",
    ]
    return source_text(["program driver", *indented(lines), "end program driver"])


def fields_of(signature: Signature) -> list[Argument]:
    return [argument for argument in signature.passed if argument.role in (Role.FIELD, Role.OPERATOR)]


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


def read_probed(
    path: Path, sample: Sample, fields: Sequence[Argument], probes: int
) -> tuple[dict[Argument, Array], Array, Array]:
    """For each run that ended, along a first axis: every field, whether it fell back, and what it hit."""
    likes = [sample.values[field] for field in fields]
    parts = [(str(number), like.dtype, like.shape[::-1]) for number, like in enumerate(likes)]
    record = np.dtype([*parts, ("fallbacks", np.int32), ("hit", np.bool_, (probes,))])
    data = path.read_bytes() if path.exists() else b""
    runs = np.frombuffer(data, record, len(data) // record.itemsize)
    results = {field: np.moveaxis(runs[str(number)].T, -1, 0) for number, field in enumerate(fields)}
    return results, np.diff(runs["fallbacks"], prepend=0) > 0, runs["hit"]
