"""Finds kernels and modules in the user's folders, without parsing them."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from f2wse.codes import Code
from f2wse.folder.errors import file_error
from f2wse.folder.ledger import LEDGER
from f2wse.fortran.dialect import FREE_SUFFIXES

ROSE_METADATA = "rose-meta.conf"

_COMMENT = re.compile(r"!.*")
_CONTINUATION = re.compile(r"&\s*\n\s*&?")
_MODULE = re.compile(r"(?:^|;)[ \t]*module[ \t]+(\w+)[ \t\r]*(?=$|;)", re.M)
_USE = re.compile(r"(?:^|;)[ \t]*use\b(?:[ \t]*,[ \t]*\w+)?[ \t:]*(\w+)", re.M)
_KERNEL = re.compile(r"extends\s*\(\s*kernel_type\s*\)")
_KERNEL_NAME = re.compile(rf"{_KERNEL.pattern}[^:\n]*::\s*(\w+)")
_INCLUDE = re.compile(r"""^[ \t#]*include[ \t]*["'<]([^"'>\n\0]+)""", re.M | re.I)


@dataclass(frozen=True, slots=True)
class FileInfo:
    """What a glance at a file shows. It may hold more than the preprocessor leaves."""

    path: Path
    digest: str  # of the file and what it includes
    size: int
    modules: tuple[str, ...]
    uses: frozenset[str]
    has_kernel: bool
    kernels: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class FileIndex:
    kernel_files: tuple[FileInfo, ...]
    modules: dict[str, list[FileInfo]]
    rose_files: tuple[Path, ...]

    def find(self, module: str, near: Path) -> FileInfo | None:
        """Of the nearest, the largest, since the others tend to be the mocks of tests."""
        return max(self.nearest(module, near), key=lambda info: info.size, default=None)

    def nearest(self, module: str, near: Path) -> list[FileInfo]:
        def nearness(info: FileInfo) -> int:
            return len(Path(os.path.commonpath([info.path.absolute(), near.absolute()])).parts)

        infos = self.modules.get(module, [])
        best = max(map(nearness, infos), default=0)
        return [info for info in infos if nearness(info) == best]

    def dependencies(self, info: FileInfo) -> tuple[list[str], set[str]]:
        """The digests of all the files that it may depend on, and the names of the modules."""
        seen, pending = {info.path: info.digest}, [info]
        asked: set[str] = set()
        while pending:
            for name in pending.pop().uses - asked:
                asked.add(name)
                for used in (each for each in self.nearest(name, info.path) if each.path not in seen):
                    seen[used.path] = used.digest
                    pending.append(used)
        return sorted(seen.values()), asked


def scan(paths: Sequence[Path], include_dirs: Sequence[Path]) -> FileIndex:
    """Kernels come from `paths`, and modules from `include_dirs` too. Raises InputError."""
    for path in (*paths, *include_dirs):
        if not path.exists():
            raise file_error(path, "there is no such file or folder", Code.MISSING_FILE)
    own = {file.resolve(): file for file in reversed(list(_files(paths)))}
    files = {**{file.resolve(): file for file in _files(include_dirs)}, **own}
    kernels, rose = [], []
    modules: dict[str, list[FileInfo]] = {}
    for resolved, path in sorted(files.items()):
        if path.name == ROSE_METADATA:
            rose.append(path)
            continue
        info = file_info(path, include_dirs)
        for name in info.modules:
            modules.setdefault(name, []).append(info)
        if info.has_kernel and resolved in own:
            kernels.append(info)
    return FileIndex(tuple(kernels), modules, tuple(rose))


def _files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
        for folder, inner, files in os.walk(path):
            # Hidden folders and f2wse's own output hold only copies.
            inner[:] = [
                n for n in inner if n[0] != "." and not os.path.exists(os.path.join(folder, n, LEDGER))
            ]
            wanted = (n for n in files if n == ROSE_METADATA or Path(n).suffix.lower() in FREE_SUFFIXES)
            yield from (Path(folder, name) for name in sorted(wanted))


def file_info(path: Path, include_dirs: Sequence[Path]) -> FileInfo:
    text = _text(path)
    if text is None or "\0" in text:  # it may hold a kernel, so the reader must get to report it
        return FileInfo(path, "", 0, (), frozenset(), has_kernel=True)
    texts = {path: text}
    pending = [text]
    while pending:
        for name in _INCLUDE.findall(pending.pop()):
            for file in (folder / name for folder in (path.parent, *include_dirs)):
                if file not in texts and (included := _text(file)) is not None:
                    texts[file] = included
                    pending.append(included)
    whole = "\n".join(texts.values())
    code = _CONTINUATION.sub("", _COMMENT.sub("", whole.removeprefix("\xef\xbb\xbf"))).lower()
    digest = hashlib.sha256(whole.encode()).hexdigest()
    modules, uses = tuple(_MODULE.findall(code)), frozenset(_USE.findall(code))
    kernels = tuple(_KERNEL_NAME.findall(code))
    return FileInfo(path, digest, len(text), modules, uses, _KERNEL.search(code) is not None, kernels)


def _text(path: Path) -> str | None:
    try:
        return path.read_bytes().decode("latin-1") if path.is_file() else None
    except OSError:
        return None
