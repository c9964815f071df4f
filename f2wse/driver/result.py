"""What the front end gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from f2wse.diagnostics import Diagnostic
from f2wse.folder.manifest import Outlook
from f2wse.frontend.history import History
from f2wse.ir.nodes import Region, Source


@dataclass(frozen=True, slots=True)
class Offloaded:
    region: Region
    statements: tuple[Source, ...]  # the first line of each statement that the device carries out


@dataclass(frozen=True, slots=True)
class HostFile:
    path: Path  # of the original
    text: bytes
    needs: tuple[Path, ...]  # the originals whose modules it uses
    is_generated: bool = False  # if so, there is no original, and the user's flags do not apply


@dataclass(frozen=True, slots=True)
class Offload:
    regions: tuple[Offloaded, ...]
    declined: tuple[Diagnostic, ...]
    notes: tuple[Diagnostic, ...]
    files: tuple[HostFile, ...]  # in an order in which they compile
    has_main: bool
    shared: bytes = b"module f2wse_shared\nend module f2wse_shared\n"  # modules that the spliced code uses
    skipped: tuple[Diagnostic, ...] = ()  # loops that there is no reason to offload
    ranks: frozenset[int] = frozenset()  # of arguments that the hooks pass beside the regions' arrays
    histories: tuple[History, ...] = ()
    outlooks: Mapping[str, Outlook] = field(default_factory=dict)
    magnified: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # as in the manifest
    printed: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # likewise
    iterated: tuple[str, ...] = ()  # likewise
