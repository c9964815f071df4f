"""Generates DIR/Makefile."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from f2wse.host.errors import file_error
from f2wse.host.options import Options
from f2wse.splice import HostFile

APP = "app"
SOURCES = "host"
RUNTIME = "host-runtime"
OBJECTS = "host-build"
SETTINGS = f"{OBJECTS}/settings"  # without it, the user's sources are compiled again

_HEAD = f"""\
# Builds the host program. Written by f2wse; set FC, FFLAGS and LDLIBS as usual.

ifeq ($(origin FC),default)
FC = gfortran
endif
ifneq ($(findstring gfortran,$(FC)),)
DIALECT ?= -std=legacy -ffree-line-length-none
endif
# The option that says where module files go.
MODULES ?= -J

# With these the compiler would read another program than the one that f2wse translated.
UNSAFE = $(filter -D% -U% -fdefault-% -freal-% -finteger-4-% -ffixed-line-length% -ffixed-form -ffree-form \\
  -fd-lines-as-code -r8 -i8,$(FFLAGS))
ifneq ($(UNSAFE),)
$(error FFLAGS has $(UNSAFE), which changes what the source means; give macros to f2wse instead)
endif

COMPILE = $(FC) $(DIALECT) $(MODULES) {OBJECTS} -I {OBJECTS}
"""

_RULES = f"""\
# Rewritten only when the compiler or its options change. Old module files must not outlive it.
export SETTINGS = $(FC) $(DIALECT) $(FFLAGS) $(LDLIBS)
{SETTINGS}: FORCE
\t@mkdir -p {OBJECTS}
\t@printf '%s\\n' "$$SETTINGS" | cmp -s - $@ || {{ rm -f {OBJECTS}/*.mod; printf '%s\\n' "$$SETTINGS" > $@; }}

{OBJECTS}/f2wse_link.o: {RUNTIME}/f2wse_link.f90 {SETTINGS}
\t$(COMPILE) $(FFLAGS) -c $< -o $@

{OBJECTS}/f2wse_host.o {OBJECTS}/f2wse_open.o: {OBJECTS}/%.o: {RUNTIME}/%.f90 {OBJECTS}/f2wse_link.o
\t$(COMPILE) $(FFLAGS) -c $< -o $@
"""

_TAIL = f"""\
clean:
\trm -rf {OBJECTS} {APP}

.PHONY: all clean FORCE
.SUFFIXES:
.DELETE_ON_ERROR:
"""


def makefile(files: Sequence[HostFile], has_main: bool, options: Options) -> str:
    # The number keeps apart names that differ only in what make cannot spell.
    objects = {
        file.path: f"{OBJECTS}/{number}-{re.sub(r'[^A-Za-z0-9_]', '_', file.path.stem)}.o"
        for number, file in enumerate(files, 1)
    }
    flags = [f"-D{define}" for define in options.defines]
    flags += (f"-I{folder.absolute()}" for folder in options.include_dirs)
    lines = [
        _HEAD,
        f"OBJECTS = {' '.join(f'{OBJECTS}/f2wse_{part}.o' for part in ('link', 'host', 'open'))}",
        f"OBJECTS += {' '.join(objects.values())}",
        "",
        f"all: {APP if has_main else '$(OBJECTS)'}",
        "",
    ]
    if has_main:
        lines += [
            f"{APP}: $(OBJECTS) $(wildcard $(LDLIBS))",
            "\t$(FC) $(FFLAGS) $(OBJECTS) $(LDLIBS) -o $@",
            "",
        ]
    lines.append(_RULES)
    for file in files:
        lines += _rule(file, objects, flags)
    return "\n".join([*lines, _TAIL])


def _rule(file: HostFile, objects: dict[Path, str], flags: list[str]) -> Iterator[str]:
    source = f"{SOURCES}/{file.path.name}"
    # Make has no reliable quoting for file names, but a wildcard matches any character.
    pattern = re.sub(r"[^A-Za-z0-9_./+-]+", "*", source)
    needs = [f"{OBJECTS}/f2wse_host.o", *(objects[path] for path in file.needs if path != file.path)]
    own_folder = f"-I{file.path.absolute().parent}"
    yield f"{objects[file.path]}: {pattern} Makefile {' '.join(needs)}"
    yield f"\t$(COMPILE) {_words([own_folder, *flags])} $(FFLAGS) -c {_words([source])} -o $@"
    yield ""


def _words(words: Iterable[str]) -> str:
    line = shlex.join(words)
    if "\n" in line:
        raise file_error(repr(line), "make cannot take a path with a line break in it", "bad-path")
    return line.replace("$", "$$")
