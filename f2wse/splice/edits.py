"""Lines added to a source file or written anew, in its own form. All its other bytes stay as they are."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum

from f2wse.fortran.source import BOM, Directive, Line, SourceFile

FREE_WIDTH, FIXED_WIDTH = 100, 72
LONGEST_STRING = 24  # characters of a literal in one piece; each may be a doubled quote
_TOKEN = re.compile(r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|[\w.$]+|[=/<>]=|=>|\*\*|//|::|\(/|/\)|.""", re.S)
_OPENS = re.compile(
    r"(parallel|target|teams|data|kernels|serial|workshare|single|master|critical|sections|task)\b"
)
_IS_LOOP = re.compile(r"(?:\w+\s+)*?(do|loop|simd|distribute|taskloop)\b")


class Rank(IntEnum):
    """The order of additions before one line."""

    CLOSING = 0  # of what wraps the lines above
    DECLARATION = 1
    ENTRY = 2
    OPENING = 3


@dataclass(frozen=True, slots=True)
class Labelled:
    label: int
    text: str


Code = list[str | Labelled]


def indented(code: Iterable[str | Labelled]) -> Code:
    return [Labelled(x.label, "  " + x.text) if isinstance(x, Labelled) else "  " + x for x in code]


def when(condition: str, code: Code) -> Code:
    return [f"if ({condition}) then", *indented(code), "end if"]


def quoted(text: str) -> str:
    """Any text as a literal that every compiler and preprocessor leaves alone."""
    plain = re.sub(r"[^ -~]|\\", "?", text).replace("/*", "/ *")
    return "'" + plain.replace("'", "''") + "'"


class Edits:
    def __init__(self, file: SourceFile) -> None:
        self.file = file
        self._before: dict[int, list[tuple[Rank, Code]]] = {}
        self._unlabelled: set[int] = set()
        self._replaced: dict[int, Code] = {}
        self._labels = {line.label for line in file.lines}
        self._directives = {
            directive.line: directive for directive in file.directives if directive.family != "f2wse"
        }

    def new_label(self) -> int:
        label = next(number for number in range(99_999, 0, -1) if number not in self._labels)
        self._labels.add(label)
        return label

    def insert(self, row: int, rank: Rank, code: Code) -> None:
        self._before.setdefault(row, []).append((rank, code))

    def replace(self, first: int, last: int, code: Code) -> None:
        self._replaced |= {row: [] for row in range(first, last + 1)} | {first: code}

    def label_of(self, line: Line) -> int | None:
        """None if `wrap` has moved it."""
        return None if line.first in self._unlabelled else line.label

    def before(self, line: Line, rank: Rank, code: Code) -> None:
        """Also before the directives that belong to the statement."""
        self.insert(min([line.first, *(d.line for d in self._gap(line, -1))]), rank, code)

    def wrap(self, first: Line, last: Line, opening: Code, closing: Code, owns_label: bool = False) -> None:
        """With as many of the directives around them as belong together.

        `owns_label` says that only these lines jump to the label of the first.
        """
        above, below = self._gap(first, -1), self._gap(last, 1)
        choices = (
            (above[start:], below[:end])
            for start in range(len(above) + 1)
            for end in range(len(below), -1, -1)
        )
        above, below = next(pair for pair in choices if _is_balanced(*pair))
        if first.label and not owns_label:  # a jump to it must not land inside the new construct
            self._unlabelled.add(first.first)
            opening = [Labelled(first.label, "continue"), *opening]
        self.insert(above[0].line if above else first.first, Rank.OPENING, opening)
        self.insert((below[-1].line if below else last.last) + 1, Rank.CLOSING, closing)

    def _gap(self, line: Line, side: int) -> list[Directive]:
        """Those between the statement and its neighbour."""
        if not self._directives:
            return []
        own = [other for other in self.file.lines if not other.included]
        low = (
            line.last
            if side > 0
            else max((other.last for other in own if other.last < line.first), default=0)
        )
        high = (
            line.first
            if side < 0
            else min((other.first for other in own if other.first > line.last), default=low)
        )
        return [directive for row, directive in self._directives.items() if low < row < high]

    def text(self) -> bytes:
        if not self._before and not self._replaced:
            return self.file.data
        start = BOM if self.file.data.startswith(BOM) else b""
        rows = self.file.data.removeprefix(start).split(b"\n")
        result = []
        for number, row in enumerate(rows, 1):
            ending = b"\r" if rows[0].endswith(b"\r") else b""
            additions = sorted(self._before.get(number, ()), key=lambda addition: addition[0])
            for code in (*(code for _, code in additions), self._replaced.get(number, [])):
                added = (text for statement in code for text in formatted(statement, self.file.fixed_form))
                result += [text.encode("latin-1") + ending for text in added]
            if number not in self._replaced or row.startswith(b"#"):  # an #if keeps its #endif
                result.append(self._without_label(row) if number in self._unlabelled else row)
        return start + b"\n".join(result)

    def _without_label(self, row: bytes) -> bytes:
        label = re.match(rb"[ \d]{0,5}" if self.file.fixed_form else rb"\s*\d*", row)
        assert label
        return re.sub(rb"\d", b" ", label[0]) + row[label.end() :]


def _is_balanced(above: list[Directive], below: list[Directive]) -> bool:
    if any(not d.text.startswith("end") for d in below) or any(
        d.text.startswith(("end", "threadprivate", "declare")) for d in above
    ):
        return False
    opened = sum(bool(_OPENS.match(d.text)) and not _IS_LOOP.match(d.text) for d in above)
    return opened == sum(not _IS_LOOP.match(d.text[3:].strip()) for d in below)


def formatted(statement: str | Labelled, fixed_form: bool) -> Iterator[str]:
    label, text = (
        (str(statement.label), statement.text) if isinstance(statement, Labelled) else ("", statement)
    )
    if text.lstrip().startswith("!"):
        yield text.strip() if fixed_form else text
        return
    depth = min(len(text) - len(text.lstrip()), 10)
    row = (label.ljust(6) if fixed_form else label + " " * bool(label)) + " " * depth
    for token in _tokens(text.strip()):
        if len(row) + len(token) > (FIXED_WIDTH if fixed_form else FREE_WIDTH):
            yield row if fixed_form else row + "&"
            row = "     &" if fixed_form else " " * (depth + 4) + "&"
        row += token
    yield row


def _tokens(text: str) -> Iterator[str]:
    """A literal is never continued, since what that means depends on the line length."""
    for token in _TOKEN.findall(text):
        quote = token[0]
        if quote not in "'\"" or len(token) <= 2 * LONGEST_STRING + 2:
            yield token
            continue
        for number, piece in enumerate(
            re.findall(f"(?:[^{quote}]{{1,2}}|{quote}{quote}){{1,{LONGEST_STRING}}}", token[1:-1])
        ):
            yield from ["//"] * bool(number)
            yield quote + piece + quote
