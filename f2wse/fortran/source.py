"""A file's bytes to its statements: cpp, INCLUDE, both source forms, comments and continuation.

fparser's own reader guesses the form, reads past column 72 and drops bytes, so it is not used.
Bytes are decoded as Latin-1, which maps each to one character and back.
"""

import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from f2wse.diagnostics import Diagnostic, InputError
from f2wse.fortran.dialect import BY_SUFFIX, Dialect
from f2wse.fortran.text import split, without_blanks

FIXED_WIDTH = 72
BOM = b"\xef\xbb\xbf"
MOST_BYTES = 20_000_000
DEEPEST_INCLUDE = 20

_MARKER = re.compile(r'# (\d+) "(.*)"')
_INCLUDE = re.compile(r"""\s*include\s*(['"])(.*)\1\s*(!.*)?$""", re.I)
_DIRECTIVE = re.compile(r"(?:\s*!|[c*])\$(f2wse|omp|acc)\b&?(.*)", re.I)


@dataclass(frozen=True, slots=True, eq=False)
class Line:
    """One statement, with its continuation lines joined."""

    text: str
    label: int | None
    file: str
    first: int
    last: int
    included: bool  # it stands in another file than the one that is compiled


@dataclass(frozen=True, slots=True)
class Directive:
    family: str  # f2wse, omp or acc
    text: str
    line: int


@dataclass(frozen=True, slots=True, eq=False)
class SourceFile:
    path: Path
    data: bytes
    fixed_form: bool
    lines: tuple[Line, ...]
    directives: tuple[Directive, ...]


@dataclass(frozen=True, slots=True)
class _Row:
    text: str
    file: str
    number: int
    included: bool


def error(file: str, line: int, text: str, code: str) -> InputError:
    return InputError(Diagnostic(file, line, "error", text, code))


def compiler() -> list[str]:
    return shlex.split(os.environ.get("FC") or "gfortran")


def flags(include_dirs: Sequence[Path], defines: Sequence[str], dialect: Dialect = BY_SUFFIX) -> list[str]:
    return [
        *(f"-I{folder}" for folder in include_dirs),
        *(f"-D{define}" for define in defines),
        *dialect.flags(),
    ]


def read_source(
    path: Path, include_dirs: Sequence[Path], defines: Sequence[str], dialect: Dialect = BY_SUFFIX
) -> SourceFile:
    data = _read_bytes(path)
    fixed = dialect.is_fixed(path)
    if dialect.is_preprocessed(path):
        found = _preprocessed(path, flags(include_dirs, defines, dialect))
    else:
        found = _rows(data, str(path), included=False)
    rows = list(_with_includes(found, [path.parent, *include_dirs], 0))
    directives = tuple(
        Directive(match[1].lower(), match[2].partition("!")[0].strip().lower(), row.number)
        for row in rows
        if not row.included and (match := _DIRECTIVE.match(row.text))
    )
    joined = _fixed_form(rows) if fixed else _free_form(rows)
    lines = tuple(part for line in joined for part in _statements(line, fixed))
    return SourceFile(path, data, fixed, lines, directives)


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as stream:
            data = stream.read(MOST_BYTES + 1)
    except OSError as problem:
        raise error(str(path), 0, f"cannot read the file: {problem.strerror}", "file") from problem
    if len(data) > MOST_BYTES:
        raise error(str(path), 0, f"the file is larger than {MOST_BYTES:,} bytes", "limit")
    if b"\0" in data:
        raise error(str(path), 0, "this is not a text file: it holds NUL bytes", "file")
    return data


def _rows(data: bytes, file: str, included: bool) -> list[_Row]:
    texts = data.removeprefix(BOM).decode("latin-1").split("\n")
    return [_Row(text.rstrip("\r"), file, number, included) for number, text in enumerate(texts, 1)]


def _preprocessed(path: Path, options: list[str]) -> list[_Row]:
    """The compiler's own preprocessor, since macros must expand as they will in the build."""
    command = [*compiler(), "-E", "-cpp", *options, os.path.join(".", path)]
    try:
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    except OSError as problem:
        reason = f"cannot run {command[0]} to preprocess the file: {problem.strerror}"
        raise error(str(path), 0, reason, "cpp") from problem
    if done.returncode:
        raise error(*first_complaint(os.fsdecode(done.stderr), str(path)), "cpp")
    rows, own, file, number = [], None, "", 1
    for row in _rows(done.stdout, "", included=False):
        if marker := _MARKER.match(row.text):
            number, file = int(marker[1]), marker[2]
            own = own or file
        else:
            shown = str(path) if file == own else os.path.normpath(os.fsdecode(file.encode("latin-1")))
            rows.append(_Row(row.text, shown, number, file != own))
            number += 1
    return rows


def complaints(output: str) -> Iterator[tuple[str, int, str]]:
    """The file, line and text of each error that the compiler printed."""
    file, line = "", 0
    for text in output.splitlines():
        if place := re.match(r"(\S.*?):(\d+):(?:\d+[-\d]*:)?", text):
            file, line = os.path.normpath(place[1]), int(place[2])
        if problem := re.search(r"(?:^|: )(?:fatal )?error: (.*)", text, re.I):
            yield file, line, problem[1].replace(" at (1)", "")


def first_complaint(output: str, default_file: str) -> tuple[str, int, str]:
    file, line, text = next(complaints(output), ("", 0, output.strip() or "the preprocessor failed"))
    return file or default_file, line, text


def _with_includes(rows: Iterable[_Row], folders: list[Path], depth: int) -> Iterator[_Row]:
    """An INCLUDE line whose file is not found stays, as a statement."""
    for row in rows:
        match = _INCLUDE.match(row.text)
        name = os.fsdecode(match[2].encode("latin-1")) if match else ""
        found = name and next((f / name for f in folders if os.path.isfile(f / name)), None)
        if not found:
            yield replace(row, text=" " * 6 + row.text.strip()) if match else row
        elif depth == DEEPEST_INCLUDE:
            raise error(row.file, row.number, f"{name} includes itself", "syntax")
        else:
            yield from _with_includes(_rows(_read_bytes(found), str(found), True), folders, depth + 1)


def _code(text: str, quote: str) -> tuple[str, str]:
    """The text before its comment, and the quote that is still open at its end."""
    for position, char in enumerate(text):
        if quote:
            quote = "" if char == quote else quote
        elif char in "'\"":
            quote = char
        elif char == "!":
            return text[:position], ""
    return text, quote


def _begun(row: _Row, text: str) -> Line:
    return Line(text, None, row.file, row.number, row.number, row.included)


def _continued(line: Line, row: _Row, text: str) -> Line:
    return replace(line, text=line.text + text, last=row.number, included=line.included or row.included)


def _free_form(rows: Iterable[_Row]) -> Iterator[Line]:
    line, quote = None, ""
    for row in rows:
        start = row.text.lstrip(" \t\f")
        if not start or start[0] == "!" or row.text[0] == "#":
            continue
        text, quote = _code(start[1:] if line and start[0] == "&" else " " + start, quote)
        text = text.rstrip(" \t\f")
        more = text.endswith("&")
        text = text.removesuffix("&")
        line = _continued(line, row, text) if line else _begun(row, text)
        if not more:
            yield line
            line, quote = None, ""
    if line:
        raise error(line.file, line.last, "the file ends in a continued line", "syntax")


def _fixed_form(rows: Iterable[_Row]) -> Iterator[Line]:
    line, quote = None, ""
    for row in rows:
        text = row.text.replace("\f", " ")
        if tabbed := re.match(r"([ \d]{0,5})\t([1-9]?)", text):
            text = tabbed[1].ljust(5) + (tabbed[2] or " ") + text[tabbed.end() :]
        text = text[:FIXED_WIDTH].ljust(FIXED_WIDTH)
        start = text.lstrip()
        if not start or text[0] in "cC*#" or (start[0] == "!" and text.index("!") != 5):
            continue
        if not re.fullmatch(r"[ \d]*", text[:5]):
            reason = "columns 1 to 5 may only hold a label, as the file's suffix means fixed form"
            raise error(row.file, row.number, reason, "syntax")
        if line and text[5] not in " 0":
            code, quote = _code(text[6:], quote)
            line = _continued(line, row, code)
        else:
            if line:
                yield line
            code, quote = _code(text[6:], "")
            line = _begun(row, text[:5] + code)
    if line:
        yield line


def _statements(line: Line, fixed: bool) -> Iterator[Line]:
    """Splits at semicolons and takes labels off. Blanks mean nothing in fixed form, so they go."""
    for part in split(line.text, ";") if ";" in line.text else [line.text.strip()]:
        text = without_blanks(part) if fixed else part
        label = re.match(r"\d{1,5}(?!\d)\s*", text)
        if label and text[label.end() :]:
            yield replace(line, text=text[label.end() :], label=int(label[0]))
        elif text:
            yield replace(line, text=text)
