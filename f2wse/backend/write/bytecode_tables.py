"""The constant arrays and the `switch` functions that bytecode refers to. See runtime/csl/interpreter.csl."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from f2wse.backend.allocate.code_size import ARM_BYTES, CodeSize
from f2wse.backend.write.scalar_code import braced, indented

WORD_BYTES = 2
REPEAT_WORDS = 2
LONGEST_REPEAT = 254  # words; its length lies in half a word, where 255 would spell WIDE

Encoded = tuple[str, ...]  # the words of an instruction


@dataclass(frozen=True, slots=True)
class Name:
    """A constant of the CSL, which takes no memory."""

    text: str
    number: int

    def __str__(self) -> str:
        return self.text


class Numbered:
    """Distinct entries, each with a name for its number."""

    def __init__(self) -> None:
        self.entries: dict[tuple[str, ...], Name] = {}
        self.stems: Counter[str] = Counter()

    def name(self, stem: str, *parts: object) -> Name:
        key = tuple(map(str, parts))
        if key not in self.entries:
            self.entries[key] = Name(f"{stem}_{self.stems[stem]}", len(self.entries))
            self.stems[stem] += 1
        return self.entries[key]

    def numbers(self) -> list[str]:
        return [f"const {name} = {name.number};" for name in self.entries.values()]


class Rows(Numbered):
    """The rows of a constant array of i16."""

    def lines(self, array: str, width: int, size: CodeSize) -> list[str]:
        """Only the first `width` words of each row are needed."""
        rows = [f"{', '.join(words[:width])}, // {name}" for words, name in self.entries.items()]
        return [*constant_array(array, "i16", len(rows) * width or 1, rows or ["0,"], size), *self.numbers()]


def constant_array(name: str, kind: str, words: int, rows: Iterable[str], size: CodeSize) -> list[str]:
    size.constants += WORD_BYTES * words
    return [f"const {name} = [{words}]{kind}{{", *indented(rows), "};"]


def encoded(*fields: Name) -> Encoded:
    if max(field.number for field in fields) >= 255:
        return "WIDE", *map(str, fields)
    return tuple(" + 256 * ".join(map(str, fields[n : n + 2])) for n in range(0, len(fields), 2))


class Words:
    """The array of instructions. A run that it holds already is repeated from there.

    Inlining has copied each routine that a step calls more than once, and this takes most of that back.
    """

    def __init__(self) -> None:
        self.count = 0
        self.at: dict[int, Encoded] = {}  # by the first word; repeats are left out, since they do not nest
        self.places: defaultdict[Encoded, list[int]] = defaultdict(list)

    def add(self, stretch: Sequence[Encoded]) -> list[str]:
        """Gives a line for each instruction, which is empty if an earlier line repeats it."""
        lines: list[str] = []
        while len(lines) < len(stretch):
            first, ahead = stretch[len(lines)], stretch[len(lines) : len(lines) + LONGEST_REPEAT]
            runs = ((*self._run(start, ahead), start) for start in self.places[first])
            words, instructions, start = max(runs, default=(0, 0, 0))
            if words > REPEAT_WORDS:
                lines += [f"REPEAT + {words}, {start},", *[""] * (instructions - 1)]
                self.count += REPEAT_WORDS
            else:
                lines.append(f"{', '.join(first)},")
                self.at[self.count] = first
                self.places[first].append(self.count)
                self.count += len(first)
        return lines

    def _run(self, start: int, ahead: Sequence[Encoded]) -> tuple[int, int]:
        """How many words and instructions from `start` on are the same as those ahead."""
        words = instructions = 0
        for instruction in ahead:
            if self.at.get(start + words) != instruction or words + len(instruction) > LONGEST_REPEAT:
                break
            words, instructions = words + len(instruction), instructions + 1
        return words, instructions


class Arms(Numbered):
    """The arms of a `switch`. Each entry is a list of statements."""

    def __init__(self, size: CodeSize) -> None:
        super().__init__()
        self.size = size

    def name(self, stem: str, *parts: object) -> Name:
        """Keeps the draft of the code's size only if the arm is new."""
        if parts not in self.entries:
            self.size.add(ARM_BYTES)
            self.size.keep(map(str, parts))
        self.size.drop()
        return super().name(stem, *parts)

    def lines(self) -> list[str]:
        return [f"{name} => {{ {' '.join(statements)} }}," for statements, name in self.entries.items()]

    def function(self, signature: str) -> list[str]:
        """For arms that return a value. The last comes after the `switch`, so that every path returns."""
        *arms, _ = self.lines()
        last, name = next(reversed(self.entries.items()))
        self.size.keep([signature])
        switch = braced("switch (number)", [*arms, "else => {},"]) if arms else []
        return [*self.numbers(), *braced(signature, [*switch, f"{' '.join(last)} // {name}"])]
