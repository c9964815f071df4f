"""From paths to regions and host files."""

from collections.abc import Callable, Sequence
from pathlib import Path

from f2wse.ir.nodes import Region
from f2wse.splice.result import FrontOptions, Offload


def offload(paths: Sequence[Path], options: FrontOptions, vet: Callable[[Region], None]) -> Offload:
    """`vet` raises Refusal for a region that cannot go to the device. Bad input raises InputError."""
    raise NotImplementedError
