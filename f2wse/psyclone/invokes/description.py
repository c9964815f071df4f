"""invokes.json: what `f2wse port` has read in the PSy layers, for the launcher."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from f2wse.codes import Code
from f2wse.folder.errors import Unusable
from f2wse.folder.ledger import as_json
from f2wse.ir.nodes import Source

NAME = "invokes.json"
KERNELS = "kernels"  # the folder with each kernel's source, cut down to what it needs
FORMAT = 1


@dataclass(frozen=True, slots=True)
class Operand:
    """Something that the PSy layer passes. Loops refer to it by its position."""

    text: str
    spaces: tuple[str, ...] = ()  # the expressions for a field's function space, or for an operator's two
    # These two only let the launcher prepare an invoke that it has not met yet.
    dtype: str = ""  # as NumPy spells it
    value: int | None = None  # of an integer or a logical; for a stencil's dofmap, the depth


@dataclass(frozen=True, slots=True)
class Formula:
    """One statement of a loop over dofs, such as a built-in."""

    target: int | None  # a field; None for a reduction
    value: str  # Fortran, with `{n}` for operand n
    operands: tuple[int, ...]  # with the target
    reduction: str = ""  # sum, minval or maxval
    is_double: bool = False  # whether the variable of the reduction is real(8), whatever its terms are


@dataclass(frozen=True, slots=True)
class Loop:
    """Over dofs with formulas, or over cells or dofs with one call of a kernel."""

    first: int
    last: int
    formulas: tuple[Formula, ...] = ()
    kernel: str = ""  # its folder under `kernels`
    actuals: tuple[int | None, ...] = ()  # None stands for the loop's counter
    variables: tuple[tuple[str, int], ...] = ()  # of modules, each by the name that `variable_key` gives


@dataclass(frozen=True, slots=True)
class Invoke:
    """The loops of one launch. They are all those of an invoke, unless a reduction feeds a later one."""

    name: str
    source: Source
    operands: tuple[Operand, ...]
    loops: tuple[Loop, ...]
    is_generated: bool = True  # by PSyclone

    @property
    def reductions(self) -> list[Formula]:
        return [formula for loop in self.loops for formula in loop.formulas if formula.reduction]

    def fields(self, positions: Sequence[int | None]) -> Iterator[int]:
        """Those that are fields or operators."""
        return (n for n in positions if n is not None and self.operands[n].spaces)


def encode(invokes: Sequence[Invoke], depths: Sequence[int]) -> bytes:
    """`depths` are those that the user expects of stencils."""
    return as_json({"format": FORMAT, "stencil_depths": list(depths), "invokes": list(map(asdict, invokes))})


def read_invokes(folder: Path) -> tuple[dict[str, Invoke], list[int]]:
    path = folder / NAME
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT:
            raise ValueError("another version of f2wse wrote it")
        return {item["name"]: _invoke(item) for item in stored["invokes"]}, stored["stencil_depths"]
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise Unusable(Code.LAUNCHER_ERROR, f"cannot use {path} ({error}); port again") from None


def _invoke(item: dict[str, Any]) -> Invoke:
    operands = (Operand(**each | {"spaces": tuple(each["spaces"])}) for each in item["operands"])
    loops = map(_loop, item["loops"])
    return Invoke(item["name"], Source(**item["source"]), tuple(operands), tuple(loops), item["is_generated"])


def _loop(item: dict[str, Any]) -> Loop:
    formulas = (Formula(**each | {"operands": tuple(each["operands"])}) for each in item["formulas"])
    variables = tuple((name, position) for name, position in item["variables"])
    return Loop(
        item["first"], item["last"], tuple(formulas), item["kernel"], tuple(item["actuals"]), variables
    )
