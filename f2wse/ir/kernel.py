"""A region that has no Fortran behind it, but was read from MLIR or from the IR's own text."""

from dataclasses import dataclass

from f2wse.ir.nodes import Region


@dataclass(frozen=True, slots=True)
class Kernel:
    region: Region
    arguments: tuple[str | None, ...]  # of its procedure. None is the place for the seconds that it took
