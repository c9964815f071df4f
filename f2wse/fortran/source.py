"""A file's bytes to its statements: cpp, INCLUDE, both source forms, comments and continuation.

fparser's own reader guesses the form, reads past column 72 and drops bytes, so it is not used.
Bytes are decoded as Latin-1, which maps each to one character and back.
"""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from f2wse.codes import Code
from f2wse.fortran.dialect import BY_SUFFIX, STANDARD_LENGTH, Dialect
from f2wse.fortran.flags import Layout, Meaning
from f2wse.fortran.preprocess import error, preprocess
from f2wse.fortran.text import masked, nesting, split, without_blanks

__all__ = ["BOM", "Directive", "Line", "SourceFile", "error", "flags", "read_source"]

BOM = b"\xef\xbb\xbf"

# docs/commands.md lists these limits.
MOST_BYTES = 20_000_000  # of a file together with all that it includes
MOST_INCLUDES = 10_000
DEEPEST_INCLUDE = 20
LONGEST_STATEMENT = 1_000_000  # Fortran 2023's own limit
MOST_OPERATORS = 10_000
DEEPEST_BRACKETS = 200

_MARKER = re.compile(r'# (\d{1,10}) "(.*)"')
_INCLUDE = re.compile(r"""\s*include\s*(?:'([^']*)'|"([^"]*)")\s*(?:!|$)""", re.I)
_DIRECTIVE = re.compile(r"(?:\s*!|[c*])\$(f2wse|omp|acc)\b&?(.*)", re.I)
_FIXED_SENTINEL = re.compile(r"[!cC*]\$(?:[ \d]{0,3}\t|[ \d]{3}[ 0]|   \S)")
_CODE = re.compile(r"""(?:[^'"!]+|'[^']*'|"[^"]*")*+""")
_OPERATOR = re.compile(r"[\w.)]\s{0,200}(?:[*/]|(?<![\d.][ed])[-+])|\.(?:and|or|n?eqv)\.")


@dataclass(frozen=True, slots=True, eq=False)
class Line:
    """One statement, with its continuation lines joined."""

    text: str
    label: int | None
    file: str
    first: int
    last: int
    included: bool  # it stands in another file than the one that is compiled
    rows: range = range(0)  # where it stands in SourceFile.rows
    position: int = 0  # in SourceFile.lines; the action of a one-line IF has that of the IF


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
    includes: tuple[Path, ...] = ()  # by INCLUDE or #include, at any depth
    width: int = STANDARD_LENGTH  # of fixed form; 0 for no limit
    rows: "tuple[_Row, ...]" = ()  # what the compiler reads, after cpp and INCLUDE
    defines: tuple[str, ...] | None = None  # as after -D; None unless the file is preprocessed
    meaning: Meaning = BY_SUFFIX.meaning  # of the compiler's flags
    is_cut: bool = False  # the length of a free-form line has cut a statement short


class _Row(NamedTuple):
    text: str
    file: str
    number: int
    included: bool
    position: int = 0  # in SourceFile.rows


def flags(include_dirs: Sequence[Path], defines: Sequence[str], dialect: Dialect = BY_SUFFIX) -> list[str]:
    folders = (f"-I{folder}" for folder in include_dirs)
    return [*folders, *(f"-D{define}" for define in defines), *dialect.meaning.reading]


def read_source(
    path: Path, include_dirs: Sequence[Path], defines: Sequence[str], dialect: Dialect = BY_SUFFIX
) -> SourceFile:
    """Raises InputError."""
    data = read_bytes(path)
    fixed = dialect.is_fixed(path)
    meaning = dialect.meaning
    reader = _RowReader([path.parent, *include_dirs, *meaning.layout.include_dirs], fixed, meaning.layout)
    if dialect.is_preprocessed(path):
        options = [*flags(include_dirs, defines, dialect), *dialect.language(path)]
        found = reader.marked_rows(preprocess(path, options, MOST_BYTES), str(path))
    else:
        found = reader.rows(data, str(path), included=False)
    rows = tuple(row._replace(position=n) for n, row in enumerate(reader.with_includes(found, depth=0)))
    directives = tuple(
        Directive(match[1].lower(), match[2].partition("!")[0].strip().lower(), row.number)
        for row in rows
        if not row.included and (match := _DIRECTIVE.match(row.text))
    )
    joined = (_fixed_form if fixed else _free_form)(rows, meaning.layout)
    parts = (_within_limits(part) for line in joined for part in _statements(line, fixed))
    lines = tuple(replace(part, position=n) for n, part in enumerate(parts))
    includes = tuple(dict.fromkeys(reader.includes))
    given = (*defines, *(flag[2:] for flag in meaning.reading if flag.startswith("-D")))
    macros, width = given if dialect.is_preprocessed(path) else None, meaning.layout.fixed_width
    return SourceFile(
        path, data, fixed, lines, directives, includes, width, rows, macros, meaning, reader.has_cut
    )


def read_bytes(path: Path) -> bytes:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise error(
                str(path), 0, f"this is {'a folder' if path.is_dir() else 'not a regular file'}", Code.FILE
            )
        with path.open("rb") as stream:
            data = stream.read(MOST_BYTES + 1)
    except OSError as problem:
        raise error(str(path), 0, f"cannot read the file: {problem.strerror}", Code.FILE) from problem
    if len(data) > MOST_BYTES:
        raise error(str(path), 0, f"the file is larger than {MOST_BYTES:,} bytes", Code.LIMIT)
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise error(str(path), 0, "the file is in UTF-16; save it as UTF-8", Code.FILE)
    if b"\0" in data:
        raise error(str(path), 0, "this is not a text file: it holds NUL bytes", Code.FILE)
    if b"\r" in data.strip() and b"\n" not in data.strip():
        raise error(
            str(path), 0, "the lines end in CR alone, which compilers ignore; save it with LF", Code.FILE
        )
    return data


class _RowReader:
    """The physical lines of one file and of what it includes."""

    def __init__(self, folders: list[Path], fixed: bool, layout: Layout) -> None:
        self.folders = folders
        self.fixed = fixed
        self.layout = layout
        self.has_cut = False
        self.includes: list[Path] = []
        self.bytes = 0

    def rows(self, data: bytes, file: str, included: bool) -> list[_Row]:
        self.bytes += len(data)
        texts = data.removeprefix(BOM).replace(b"\r", b"").decode("latin-1").split("\n")
        return [_Row(text, file, number, included) for number, text in enumerate(texts, 1)]

    def marked_rows(self, data: bytes, file: str) -> list[_Row]:
        """From the preprocessor's output."""
        rows, own, shown, included, number = [], None, file, False, 1
        for row in self.rows(data, "", included=False):
            if marker := _MARKER.match(row.text):
                number, name = int(marker[1]), os.fsdecode(_unescaped(marker[2]))
                own = own or name
                included = name != own
                shown = os.path.normpath(name) if included else file
                if included and os.path.isfile(shown):
                    self.includes.append(Path(shown))
            else:
                rows.append(_Row(row.text, shown, number, included))
                number += 1
        return rows

    def with_includes(self, rows: Iterable[_Row], depth: int) -> Iterator[_Row]:
        """An INCLUDE line whose file is not found stays, as a statement."""
        for row in map(self._in_columns if self.fixed else self._within_width, rows):
            match = _INCLUDE.match(row.text)
            if not match:
                yield row
                continue
            name = os.fsdecode((match[1] or match[2] or "").encode("latin-1"))
            found = next((f / name for f in self.folders if os.path.isfile(f / name)), None)
            if not found:
                yield row._replace(text=" " * 6 + row.text.strip())
                continue
            if depth == DEEPEST_INCLUDE:
                reason = f"{name} includes itself, or INCLUDE is nested more than {DEEPEST_INCLUDE} deep"
                raise error(row.file, row.number, reason, Code.LIMIT)
            self.includes.append(found)
            inner = self.rows(read_bytes(found), str(found), included=True)
            if self.bytes > MOST_BYTES or len(self.includes) > MOST_INCLUDES:
                reason = f"a file may include {MOST_INCLUDES:,} others, and {MOST_BYTES:,} bytes in all"
                raise error(row.file, row.number, reason, Code.LIMIT)
            yield from self.with_includes(inner, depth + 1)

    def _in_columns(self, row: _Row) -> _Row:
        """A leading tab goes to column 7, or to column 6 before a continuation digit."""
        text = row.text.replace("\f", " ")
        if self.layout.sentinel and _FIXED_SENTINEL.match(text):
            text = "  " + text[2:]
        if self.layout.d_lines and text.startswith(("d", "D")):
            text = (" " if self.layout.d_lines == "code" else "c") + text[1:]
        if tabbed := re.match(r"([ \d]{0,5})\t([1-9]?)", text):
            text = tabbed[1].ljust(5) + (tabbed[2] or " ") + text[tabbed.end() :]
        return row._replace(text=text[: self.layout.fixed_width or None])

    def _within_width(self, row: _Row) -> _Row:
        text, width = row.text, self.layout.free_width
        if self.layout.sentinel:
            text = re.sub(r"^(\s*)!\$(?=[ \t])", r"\1  ", text)
        if width and _code(text, "")[0][width:].strip():
            text, self.has_cut = text[:width], True
        return row._replace(text=text)


def _unescaped(name: str) -> bytes:
    return re.sub(r"\\(.)", lambda found: "\n" if found[1] == "n" else found[1], name).encode("latin-1")


def _code(text: str, quote: str) -> tuple[str, str]:
    """The text before its comment, and the quote that is still open at its end."""
    found = _CODE.match(quote + text)
    assert found
    stop = (quote + text)[found.end() : found.end() + 1]
    return (text[: found.end() - len(quote)], "") if stop == "!" else (text, stop)


def _joined(pieces: list[tuple[_Row, str]]) -> Line:
    first, last = pieces[0][0], pieces[-1][0]
    included = any(row.included for row, _ in pieces)
    text, rows = "".join(text for _, text in pieces), range(first.position, last.position + 1)
    return Line(text, None, first.file, first.number, last.number, included, rows)


def _free_form(rows: Iterable[_Row], layout: Layout) -> Iterator[Line]:
    pieces: list[tuple[_Row, str]] = []
    quote = ""
    for row in rows:
        start = row.text.lstrip(" \t\f")
        if pieces and layout.sentinel and re.match(r"(?i)!\$(?!omp|acc)", start):  # here it needs no blank
            start = start[2:].lstrip(" \t")
        if not start or start[0] == "!" or row.text[0] == "#":
            continue
        text, quote = _code(start[1:] if pieces and start[0] == "&" else " " + start, quote)
        text = text.rstrip(" \t\f")
        pieces.append((row, text.removesuffix("&")))
        if not text.endswith("&"):
            yield _joined(pieces)
            pieces, quote = [], ""
    if pieces:
        raise error(
            pieces[-1][0].file, pieces[-1][0].number, "the file ends in a continued line", Code.SYNTAX
        )


def _fixed_form(rows: Iterable[_Row], layout: Layout) -> Iterator[Line]:
    pieces: list[tuple[_Row, str]] = []
    quote = ""
    for row in rows:
        start = row.text.lstrip()
        if not start or row.text[0] in "cC*#" or (start[0] == "!" and row.text.index("!") != 5):
            continue
        text = row.text.ljust(6)
        if not re.fullmatch(r"[ \d]*", text[:5]):
            reason = "in fixed form, columns 1 to 5 may only hold a label; for free form, give --free-form"
            raise error(row.file, row.number, reason, Code.SYNTAX)
        continues = bool(pieces) and text[5] not in " 0"
        if pieces and not continues:
            yield _joined(pieces)
            pieces, quote = [], ""
        code, quote = _code(text[6:], quote)
        if quote and layout.pads:  # the blanks up to the last column belong to the string
            code = code.ljust(layout.fixed_width - 6)
        pieces.append((row, code if continues else text[:5] + code))
    if pieces:
        yield _joined(pieces)


def _statements(line: Line, fixed: bool) -> Iterator[Line]:
    """Splits at semicolons and takes labels off. Blanks mean nothing in fixed form, so they go."""
    if len(line.text) > LONGEST_STATEMENT:
        raise error(
            line.file, line.first, f"this statement has over {LONGEST_STATEMENT:,} characters", Code.LIMIT
        )
    for part in split(line.text, ";") if ";" in line.text else [line.text.strip()]:
        text = without_blanks(part) if fixed else part
        label = re.match(r"\d{1,5}(?!\d)\s*", text)
        if label and text[label.end() :]:
            yield replace(line, text=text[label.end() :], label=int(label[0]))
        elif text:
            yield replace(line, text=text)


def _within_limits(line: Line) -> Line:
    if len(line.text) > DEEPEST_BRACKETS:
        if nesting(line.text) > DEEPEST_BRACKETS:
            raise error(
                line.file, line.first, f"brackets are nested more than {DEEPEST_BRACKETS} deep", Code.LIMIT
            )
        shape = masked(line.text)
        is_data = shape.startswith("data") and "=" not in shape  # where `3*0.0` is a repeat count
        if not is_data and len(_OPERATOR.findall(shape)) > MOST_OPERATORS:
            raise error(
                line.file, line.first, f"this statement has over {MOST_OPERATORS:,} operators", Code.LIMIT
            )
    return line
