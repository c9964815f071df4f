"""Finds the loops that are written with a label and a GO TO back to it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from f2wse.fortran import tree
from f2wse.fortran.operations import TRUE
from f2wse.fortran.source import Line
from f2wse.fortran.text import masked
from f2wse.fortran.tree import Block, Statement

BACKWARDS = "a GO TO that jumps backwards"

_BRANCH = re.compile(
    r"go\s*to[^(\d]*\(?([\d\s,]+)|\b(?:err|end|eor)\s*=\s*(\d+)|[(,]\s*[*&]\s*(\d+)"
    r"|\)\s*(\d+\s*,\s*\d+\s*,\s*\d+)$|^assign\s*(\d+)"
)


def with_goto_loops(block: Block, unit: Sequence[Line]) -> Block:
    """Each becomes an endless loop that ends with an EXIT, and in which the GO TO is a CYCLE.

    `unit` is all the lines that could jump into the block.
    """
    for start in reversed(range(len(block))):  # inner loops first
        head = block[start].line
        backs = [n for n in range(start, len(block)) if head.label and _jumps_back(block[n], head.label)]
        if not backs or backs[0] == start:  # the first statement's line names its own constructs too
            continue
        body = tuple(_cycling(statement, head) for statement in block[start : backs[-1] + 1])
        lines = tuple(dict.fromkeys(line for statement in body for line in statement.lines))
        entered = _targets(set(unit).difference(lines)) & {line.label for line in lines}
        if not entered and not any(_jumps_back(statement, head.label) for statement in body):
            scope = body[0].scope
            loop = tree.While(lines, scope, TRUE, (*body, tree.Jump(lines[-1:], scope, "exit", head)))
            block = (*block[:start], loop, *block[backs[-1] + 1 :])
    return block


def is_goto_loop(statement: Statement) -> bool:
    """Its first line is that of its first statement."""
    return isinstance(statement, tree.While) and any(s.line is statement.line for s in statement.body[:1])


def _is_back_to(statement: Statement, label: int | None) -> bool:
    return isinstance(statement, tree.HostOnly) and (statement.what, statement.labels) == (
        BACKWARDS,
        (label,),
    )


def _jumps_back(statement: Statement, label: int | None) -> bool:
    return any(_is_back_to(inner, label) for inner in tree.walk([statement]))


def _cycling(statement: Statement, head: Line) -> Statement:
    def changed(block: Block) -> Block:
        return tuple(_cycling(inner, head) for inner in block)

    if _is_back_to(statement, head.label):
        return tree.Jump(statement.lines, statement.scope, "cycle", head)
    if isinstance(statement, tree.If):
        return replace(
            statement, branches=tuple(replace(b, body=changed(b.body)) for b in statement.branches)
        )
    if isinstance(statement, tree.Do | tree.While):
        return replace(statement, body=changed(statement.body))
    return statement


def _targets(lines: Iterable[Line]) -> set[int]:
    """The labels that these statements may branch to."""
    found = (text for line in lines for groups in _BRANCH.findall(masked(line.text)) for text in groups)
    return {int(number) for text in found for number in re.findall(r"\d+", text)}
