"""Helpers for the text of one statement."""

import re

_STRING = re.compile(r"""'[^']*'|"[^"]*\"""")
_STRING_OR_BLANKS = re.compile(rf"({_STRING.pattern})|[ \t]+")
NAME = r"[a-z][\w$]*"


def masked(text: str) -> str:
    """The text in lower case with its strings filled with `#`, so that positions carry over."""
    plain = _STRING.sub(lambda found: "'" + "#" * (len(found[0]) - 2) + "'", text)
    return plain.encode("ascii", "replace").decode().lower()


def outline(text: str) -> str:
    """As `masked`, with all that stands inside brackets filled with `#` too."""
    result, depth = [], 0
    for char in masked(text):
        depth -= char in ")]"
        result.append("#" if depth > 0 else char)
        depth += char in "(["
    return "".join(result)


def split(text: str, separator: str = ",") -> list[str]:
    """The stripped pieces between separators that stand outside brackets and strings."""
    pieces, start = [], 0
    for piece in outline(text).split(separator):
        pieces.append(text[start : start + len(piece)].strip())
        start += len(piece) + len(separator)
    return pieces if text.strip() else []


def bracketed(text: str) -> tuple[str, str]:
    """What stands inside the first parentheses, and what follows them."""
    shape = outline(text)
    start, end = shape.find("("), shape.find(")")
    return text[start + 1 : end], text[end + 1 :].strip()


def without_blanks(text: str) -> str:
    return _STRING_OR_BLANKS.sub(lambda found: found[1] or "", text)


def names(text: str) -> list[str]:
    return re.findall(rf"(?<![\w$]){NAME}", masked(text))


def nesting(text: str) -> int:
    deepest = depth = 0
    for char in masked(text):
        depth += (char in "([") - (char in ")]")
        deepest = max(deepest, depth)
    return deepest
