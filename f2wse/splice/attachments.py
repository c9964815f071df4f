"""Code before and after single statements, wherever those stand: in a one-line IF, or on a shared line."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from f2wse.fortran.parse import classify
from f2wse.fortran.source import Line, SourceFile
from f2wse.fortran.text import bracketed, outline
from f2wse.splice.edits import Code, Edits, Labelled, indented


@dataclass(slots=True)
class _Attached:
    before: Code = field(default_factory=list)
    after: Code = field(default_factory=list)
    action: "_Attached | None" = None  # of a one-line IF
    ends_loop: bool = False  # its label ends a loop around it, so the label must come last


class Attachments:
    """The rows of a statement that gets any are written anew, without their comments."""

    def __init__(self, file: SourceFile) -> None:
        self.file = file
        self._attached: dict[Line, _Attached] = defaultdict(_Attached)

    def whole(self, line: Line) -> Line:
        """The one-line IF, for its action."""
        same_place = [
            other for other in self.file.lines if (other.file, other.first) == (line.file, line.first)
        ]
        return (
            line
            if line in same_place
            else next(other for other in same_place if other.text.endswith(line.text))
        )

    def is_jumped_to(self, line: Line) -> bool:
        return any(re.search(rf"go\s*to\s*0*{line.label}$", outline(other.text)) for other in self.file.lines)

    def attach(self, line: Line, before: Code, after: Code, ends_loop: bool) -> None:
        whole = self.whole(line)
        attached = self._attached[whole]
        attached.ends_loop |= ends_loop
        if whole is not line:
            attached.action = attached.action or _Attached()
            attached = attached.action
        attached.before += before
        attached.after += after

    def apply(self, edits: Edits) -> None:
        for group in self._groups() if self._attached else ():
            if any(line in self._attached for line in group):
                code = [text for line in group for text in self._code(line, edits.label_of(line))]
                edits.replace(group[0].first, group[-1].last, indented(code))

    def _groups(self) -> Iterator[list[Line]]:
        """The statements that share rows."""
        group: list[Line] = []
        for line in (line for line in self.file.lines if not line.included):
            if group and line.first > group[-1].last:
                yield group
                group = []
            group.append(line)
        yield group

    def _code(self, line: Line, label: int | None) -> Code:
        attached, item = self._attached.get(line, _Attached()), classify(line)
        own: Code = [line.text]
        if inner := attached.action:
            condition, action = bracketed(item.rest)
            own = [f"if ({condition}) then", *indented([*inner.before, action, *inner.after]), "end if"]
        if label is None:
            return [*attached.before, *own, *attached.after]
        if attached.ends_loop:
            return [*attached.before, *own, *attached.after, Labelled(label, "continue")]
        if inner or (attached.before and item.kind != "format"):
            return [Labelled(label, "continue"), *attached.before, *own, *attached.after]
        return [*attached.before, Labelled(label, line.text), *attached.after]
