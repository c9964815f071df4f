"""Finds and parses CSL files, each once."""

import os
from collections.abc import Sequence
from pathlib import Path

from f2wse.csl import syntax
from f2wse.csl.errors import CslError, not_emulated
from f2wse.csl.tree_cache import parse

# Our own versions of the SDK libraries. `<a/b>` is the file `a.b.csl`.
LIBRARY = Path(__file__).parent / "library"


class Sources:
    def __init__(self, import_paths: Sequence[Path] = ()) -> None:
        self._import_paths = tuple(import_paths)
        self._trees: dict[Path, syntax.File] = {}
        self._found: dict[tuple[str, Path], Path] = {}

    def find(self, name: str, importer: Path) -> Path:
        if (name, importer) not in self._found:
            self._found[name, importer] = self._search(name, importer)
        return self._found[name, importer]

    def _search(self, name: str, importer: Path) -> Path:
        if not (name.startswith("<") and name.endswith(">")):
            path = Path(os.path.normpath(importer.parent / name))
            if not os.path.isfile(path):
                raise CslError(f"cannot find the file '{name}'")
            return path
        candidates = [LIBRARY / f"{name[1:-1].replace('/', '.')}.csl"]
        candidates += [folder / f"{name[1:-1]}.csl" for folder in self._import_paths]
        for path in candidates:
            if os.path.isfile(path):
                return path
        raise not_emulated(f"the library {name}")

    def tree(self, path: Path) -> syntax.File:
        if path not in self._trees:
            try:
                text = path.read_text(encoding="utf-8", errors="replace")
            except OSError as error:
                raise CslError(f"cannot read '{path}': {error.strerror}") from None
            label = f"<{path.stem.replace('.', '/')}>" if path.parent == LIBRARY else str(path)
            self._trees[path] = parse(text, label)
        return self._trees[path]
