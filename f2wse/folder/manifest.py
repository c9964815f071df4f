"""launcher.json: what a translation tells the launcher."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from f2wse.codes import Code
from f2wse.folder.errors import Unusable
from f2wse.folder.ledger import as_json
from f2wse.folder.options import Settings

NAME = "launcher.json"
FORMAT = 2  # goes up when the code in older folders must no longer run


@dataclass(frozen=True, slots=True)
class Manifest:
    stamp: str  # changes with the host code or any region, so that a stale program is noticed
    settings: Settings
    regions: Mapping[str, Mapping[str, int]]  # the sizes that each region's own folder was made for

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
        return Manifest(stored["stamp"], settings, stored["regions"])
    except OSError as error:
        reason = f"cannot read {path}: {error.strerror}; set F2WSE_DIR to the translation's folder"
        raise Unusable(Code.LAUNCHER_ERROR, reason) from None
    except (ValueError, LookupError, TypeError) as error:
        raise Unusable(Code.LAUNCHER_ERROR, f"cannot use {path} ({error}); translate again") from None
