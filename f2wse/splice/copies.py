"""The statements of a call-out again, with labels and construct names of their own."""

import re
from collections.abc import Callable, Mapping, Sequence

from f2wse.fortran import tree
from f2wse.fortran.parse import classify
from f2wse.fortran.source import Line
from f2wse.fortran.text import NAME, bracketed, outline
from f2wse.splice.edits import Code, Labelled

_LABEL = {
    "do": r"do\s*(\d+)",
    "do while": r"do\s*(\d+)",
    **dict.fromkeys(("go to", "if"), r"go\s*to\s*(\d+)$"),
}
_END = r"end\s*(?:do|if|select|block|associate|where|forall|critical)"
_NAMED = rf"(?:{_END}|exit|cycle|then|else\s*where|else|default|\))\s*({NAME})$"


def copied(
    statements: Sequence[tree.Statement],
    jumps: Mapping[tree.Jump, list[str]],
    new_label: Callable[[], int],
    suffix: str,
) -> Code:
    """`jumps` gives what to do in place of each jump that leaves the statements."""
    items = [classify(line) for statement in statements for line in statement.lines]
    items = [item for item in items if item.kind not in ("format", "data", "namelist")]
    labels = {item.line.label: new_label() for item in items if item.line.label}
    names = {item.name: f"f2wse_copy{number}_{suffix}" for number, item in enumerate(items) if item.name}
    replaced: dict[Line, list[str]] = {jump.line: code for jump, code in jumps.items()}
    for statement in tree.walk(statements):
        is_one_line = isinstance(statement, tree.If) and not statement.lines[1:]
        if is_one_line and (action := replaced.get(tree.blocks(statement)[0][0].line)):
            replaced[statement.line] = [
                f"if ({bracketed(statement.line.text)[0]}) then",
                *action,
                "end if",
            ]

    code: Code = []
    for item in items:
        text = item.line.text
        if item.kind in _LABEL and (found := re.search(_LABEL[item.kind], outline(text))):
            text = _swapped(text, found, str(labels.get(int(found[1]), found[1])))
        if item.name:
            text = names[item.name] + text[text.index(":") :]
        elif item.kind != "assignment" and (found := re.search(_NAMED, outline(text))) and found[1] in names:
            text = _swapped(text, found, " " + names[found[1]])
        first, *others = replaced.get(item.line, [text])
        code += [Labelled(labels[item.line.label], first) if item.line.label else first, *others]
    return code


def _swapped(text: str, found: re.Match[str], new: str) -> str:
    return text[: found.start(1)] + new + text[found.end(1) :]
