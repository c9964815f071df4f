"""launcher.json: what a translation tells the launcher."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from f2wse.codes import Code
from f2wse.folder.errors import Unusable
from f2wse.folder.ledger import as_json
from f2wse.folder.options import Settings

NAME = "launcher.json"
FORMAT = 2  # goes up when the code in older folders must no longer run
UNSET = -(2**31 - 1)  # what the program tells of a setting that has no value yet

# The likely value of a size: a number, the name of a setting, or an operation of Fortran's and its operands.
# The operation "default" gives its second operand where the first is not known.
Prediction = int | str | tuple[Any, ...]


@dataclass(frozen=True, slots=True)
class Outlook:
    """What lets the launcher load a region before the program has come to it."""

    followers: tuple[str, ...]  # the regions that may run after this one
    sizes: tuple[Mapping[str, Prediction], ...]  # for each way by which the program may come to this one


@dataclass(frozen=True, slots=True)
class Manifest:
    stamp: str  # changes with the host code or any region, so that a stale program is noticed
    settings: Settings
    regions: Mapping[str, Mapping[str, int]]  # the sizes that each region's own folder was made for
    outlooks: Mapping[str, Outlook] = field(default_factory=dict)
    # For each region, the fields whose smallest values matter to the rest of the program, and where.
    magnified: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    printed: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # likewise, by writing them out
    iterated: tuple[str, ...] = ()  # the regions that a loop on the host may repeat until they converge

    def encode(self) -> bytes:
        return as_json({"format": FORMAT, **asdict(self)})


def read_manifest(folder: Path) -> Manifest:
    path = folder / NAME
    try:
        stored = json.loads(path.read_bytes())
        if stored["format"] != FORMAT:
            raise ValueError("another version of f2wse wrote it")
        if "single_precision" in stored["settings"]:  # as it was before there were three precisions
            stored["settings"]["precision"] = (
                "single" if stored["settings"].pop("single_precision") else "host"
            )
        fabric = stored["settings"]["fabric"]
        settings = Settings(**{**stored["settings"], "fabric": fabric and tuple(fabric)})
        outlooks = {
            name: Outlook(_tuples(outlook["followers"]), _tuples(outlook["sizes"]))
            for name, outlook in stored.get("outlooks", {}).items()
        }
        shown = stored.get("magnified", {}), stored.get("printed", {})
        iterated = tuple(stored.get("iterated", ()))
        return Manifest(stored["stamp"], settings, stored["regions"], outlooks, *shown, iterated)
    except OSError as error:
        reason = f"cannot read {path}: {error.strerror}; set F2WSE_DIR to the translation's folder"
        raise Unusable(Code.LAUNCHER_ERROR, reason) from None
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise Unusable(Code.LAUNCHER_ERROR, f"cannot use {path} ({error}); translate again") from None


def _tuples(item: Any) -> Any:
    if isinstance(item, dict):
        return {key: _tuples(value) for key, value in item.items()}
    return tuple(map(_tuples, item)) if isinstance(item, list) else item
