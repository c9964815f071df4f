"""The size of what a program uses of the CSL libraries, which is measured on their source."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from f2wse.backend.allocate.code_size import DSD_OPERATION_BYTES, OPERATOR_BYTES, STATEMENT_BYTES, Call, Tally

_COMMENT = re.compile(r"//.*")
_DEFINITION = re.compile(r"^(fn (\w+)\(.*?^\}$)|^comptime \{.*?^\}$", re.MULTILINE | re.DOTALL)
_STATEMENT = re.compile(r"^ +\S.*[;{]$|^var ", re.MULTILINE)
_OPERATOR = re.compile(r" (?:[-+*/%&|^]|<<|>>|[<>]=?|[=!]=) ")
_DSD_OPERATION = re.compile(r"@(?:f[a-z]+s|mov32|[a-z]+16|map)\(")
_ROUTINE = re.compile(r"\bmath\.(?!abs_|is[A-Z]|signbit_)(\w+)\(")
_DIVISION = re.compile(r" [/%]=? ")
_TABLE = re.compile(r"^const \w+.* = \[(\d+)\][fiu](16|32) ?\{", re.MULTILINE)
_GENERIC = re.compile(r"fn \w+\([^{]*\b(?:anytype|comptime)\b")
_NAME = re.compile(r"(?:\b(\w+)\.)?\b(\w+)")


class _Part(NamedTuple):
    tally: Tally
    own_names: frozenset[str]
    other_names: frozenset[tuple[str, str]]  # each with the name of a module before it
    is_generic: bool


def library_tally(
    sources: Mapping[str, str], instances: Mapping[str, int], calls: Iterable[Call], depth: int = 1
) -> Tally:
    """A module's tasks and variables count, and the functions that those or the calls reach.

    `instances` has the modules that are imported more than once. A generic function that calls itself is
    compiled `depth` times.
    """
    modules = {name: _parts(text) for name, text in sources.items()}
    total, seen = Tally(), set()
    pending = [*calls, *(Call(name, "") for name in modules)]
    while pending:
        module, function, variant = pending.pop()
        part = modules.get(module, {}).get(function)
        if part is None or (call := Call(module, function, variant if part.is_generic else None)) in seen:
            continue
        seen.add(call)
        copies = instances.get(module, 1) * (depth if part.is_generic and function in part.own_names else 1)
        total = total.plus(part.tally._replace(code=part.tally.code * copies))
        pending += [Call(module, name, call.variant) for name in part.own_names]
        for owner, name in part.other_names:  # a module need not be named for its file
            pending += [Call(other, name) for other in modules.keys() & {owner} or modules.keys() - {module}]
    return total


@lru_cache(maxsize=64)
def _parts(source: str) -> dict[str, _Part]:
    """Each function by its name, and under "" all else that lasts beyond compile time."""
    text = _COMMENT.sub("", source)
    functions = {name: _part(definition) for definition, name in _DEFINITION.findall(text) if name}
    return {"": _part(_DEFINITION.sub("", text)), **functions}


def _part(text: str) -> _Part:
    code = (
        STATEMENT_BYTES * len(_STATEMENT.findall(text))
        + OPERATOR_BYTES * len(_OPERATOR.findall(text))
        + DSD_OPERATION_BYTES * len(_DSD_OPERATION.findall(text))
        + sum(int(count) * int(bits) // 8 for count, bits in _TABLE.findall(text))
    )
    names = _NAME.findall(text.partition("(")[2] if text.startswith("fn ") else text)
    return _Part(
        Tally(code, frozenset(_ROUTINE.findall(text)), bool(_DIVISION.search(text))),
        frozenset(name for owner, name in names if not owner),
        frozenset((owner, name) for owner, name in names if owner),
        bool(_GENERIC.match(text)),
    )
