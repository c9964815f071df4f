"""f2wse.mk for algorithms: what to compile, in order, and how to link it."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from f2wse.driver import makefile
from f2wse.driver.dependencies import make_name, rule
from f2wse.psyclone.sources.file_index import FileIndex, FileInfo

RUNTIME = ("f2wse_link.f90", "f2wse_open.f90", "f2wse_invoke.f90")
WATCH = "f2wse_watch.c"

_TEXT = """\
# Written by f2wse.
F2WSE_OUT := $(dir $(lastword $(MAKEFILE_LIST)))

# The Fortran, in an order in which it compiles.
F2WSE_SOURCES := {sources}

F2WSE_C_SOURCES := $(F2WSE_OUT){watch}

F2WSE_LDFLAGS := -Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free -pthread -ldl

# The rule below must not become the default.
F2WSE_GOAL := $(.DEFAULT_GOAL)
{needs}.DEFAULT_GOAL := $(F2WSE_GOAL)
"""


def in_order(roots: Iterable[FileInfo], index: FileIndex) -> list[FileInfo]:
    """With the files whose modules they use, each after those that it needs."""
    ordered: dict[Path, FileInfo] = {}
    seen: set[Path] = set()

    def visit(info: FileInfo) -> None:
        if info.path not in seen:
            seen.add(info.path)
            for used in filter(None, (index.find(name, info.path) for name in sorted(info.uses))):
                visit(used)
            ordered[info.path] = info

    for root in roots:
        visit(root)
    return list(ordered.values())


def fragment(sources: Sequence[Path], written: Mapping[Path, Sequence[str]], needs: Sequence[Path]) -> str:
    """`written` has the files of the output folder that take the place of a source."""
    names = [f"$(F2WSE_OUT){makefile.RUNTIME}/{name}" for name in RUNTIME]
    for path in sources:
        names += [f"$(F2WSE_OUT){make_name(name)}" for name in written.get(path, ())] or [make_name(path)]
    return _TEXT.format(
        sources="".join(f"\\\n  {name} " for name in names).rstrip(),
        watch=f"{makefile.RUNTIME}/{WATCH}",
        needs=rule([f"$(F2WSE_OUT){makefile.FRAGMENT}"], needs, needs),
    )
