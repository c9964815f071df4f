"""Generates DIR/Makefile, and DIR/f2wse.mk, through which a user's own build gets its objects."""

import re
import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from f2wse.codes import Code
from f2wse.driver.build_flags import settings_lines
from f2wse.driver.dependencies import rule
from f2wse.driver.inputs import Inputs
from f2wse.folder.errors import file_error
from f2wse.folder.options import Options
from f2wse.fortran.command import WHOLE

if TYPE_CHECKING:  # a translation that is up to date never loads the front end
    from f2wse.driver.result import HostFile

APP = "app"
FRAGMENT = "f2wse.mk"
LISTING = "f2wse.objects"
SOURCES = "host"
RUNTIME = "host-runtime"
OBJECTS = "host-build"
SETTINGS = f"{OBJECTS}/settings"

_RUNTIME_OBJECTS = [f"{OBJECTS}/f2wse_{part}.o" for part in ("link", "host", "open", "shared")]

_HEAD = f"""\
# Builds the host program. Written by f2wse; set FC, FFLAGS, FCFLAGS and LDLIBS as usual.

ifeq ($(origin FC),default)
FC = gfortran
endif
# The option that says where module files go.
MODULE_OPTION ?= -J
DIALECT ?= $(if $(findstring GNU Fortran,$(shell $(COMPILER) --version 2>&1)),$(LENIENT))
LENIENT = -std=legacy -ffree-line-length-none

# Flags that are given here must mean what the translation's meant. Without any, the translation's are used.
ifneq ($(filter-out undefined,$(origin FFLAGS) $(origin FCFLAGS) $(origin {WHOLE}))$(filter -% @%,$(FC)),)
{WHOLE} ?= $(FC) $(FFLAGS) $(FCFLAGS)
export {WHOLE}
CHOICE = given
else
CHOICE = translated
endif

# These are the lines of {SETTINGS}.
COMPILER = $(shell sed -n 1p {SETTINGS})
LINK_FLAGS = $(shell sed -n 2p {SETTINGS})
FLAGS = $(shell sed -n 3p {SETTINGS})
RUNTIME_FLAGS = $(shell sed -n 4p {SETTINGS})

COMPILE = $(COMPILER) $(DIALECT) $(MODULE_OPTION) {OBJECTS} -I {OBJECTS}
"""

_RULES = f"""\
# Rewritten only when the compiler or its options change. Old module files must not outlive it.
{SETTINGS}: export OTHERS = $(value DIALECT) $(LDLIBS)
{SETTINGS}: export PROGRAM = $(FC)
{SETTINGS}: FORCE
\t@mkdir -p {OBJECTS}
\t@translated() {{{{ printf '%s\\n' "$$PROGRAM" {{translated}}; }}}}; \\
\tgiven() {{{{ "$${{{{F2WSE_PYTHON:-$$1}}}}" -P -m f2wse.driver.build_flags {{arguments}}; }}}}; \\
\tlines=$$($(CHOICE) {{python}} && printf '%s' "$$OTHERS") || exit 1; \\
\tprintf '%s\\n' "$$lines" | cmp -s - $@ || {{{{ rm -f {OBJECTS}/*.mod; printf '%s\\n' "$$lines" > $@; }}}}

{OBJECTS}/f2wse_link.o: {RUNTIME}/f2wse_link.f90 {SETTINGS}
\t$(COMPILE) $(RUNTIME_FLAGS) -c $< -o $@

{" ".join(_RUNTIME_OBJECTS[1:])}: {OBJECTS}/%.o: {RUNTIME}/%.f90 {OBJECTS}/f2wse_link.o
\t$(COMPILE) $(RUNTIME_FLAGS) -c $< -o $@
"""

_TAIL = f"""\
clean:
\trm -rf {OBJECTS} {APP} {LISTING}

.PHONY: all objects clean FORCE
.SUFFIXES:
.DELETE_ON_ERROR:
"""

_FRAGMENT = f"""\
# Written by f2wse. These lines at the end of your Makefile add a program whose loops run on the device:
#
#   wse_out/{LISTING}: export {WHOLE} = $(FC) $(FFLAGS) $(FCFLAGS)
#   wse_out/{LISTING}: $(SOURCES) FORCE ; f2wse $(SOURCES) -o wse_out && $(MAKE) -f wse_out/{FRAGMENT}
#   model-wse: wse_out/{LISTING} ; $(FC) $(FFLAGS) $(FCFLAGS) @$< $(LDLIBS) -o $@
#   FORCE:
#
# A Makefile that has a rule to make this file can also include it, and link $(F2WSE_OBJECTS).

F2WSE_OUT := $(dir $(lastword $(MAKEFILE_LIST)))
F2WSE_GOAL := $(.DEFAULT_GOAL)
F2WSE_OBJECTS := $(addprefix $(F2WSE_OUT),{{objects}})
F2WSE_BUILD = F2WSE_FROM="$$PWD" $(MAKE) --no-print-directory -C $(F2WSE_OUT)
F2WSE_INCLUDER := $(if $(word 2,$(MAKEFILE_LIST)),$(firstword $(MAKEFILE_LIST)))

# A response file for the link, with absolute paths.
$(F2WSE_OUT){LISTING}: $(F2WSE_OBJECTS)
\t@realpath $^ | sed 's/[^[:alnum:]/_.-]/\\\\&/g' > $@

# They are compiled in their own folder, out of reach of the module files of the original sources.
$(F2WSE_OBJECTS): f2wse-objects ;
f2wse-objects:
ifneq ($(F2WSE_INCLUDER),)
\t@$(F2WSE_BUILD) {SETTINGS} > /dev/null 2>&1 || \\
\t  $(MAKE) --no-print-directory -f $(F2WSE_INCLUDER) F2WSE_AGAIN=yes f2wse-nothing
endif
\t@+$(F2WSE_BUILD) objects
f2wse-nothing: ; @:
.PHONY: f2wse-objects f2wse-nothing

ifneq ($(F2WSE_INCLUDER),)
# The rule that makes this file gets the flags, and runs once more if it has translated for others.
F2WSE_FLAGS = $(if $(filter default,$(origin FC)),gfortran,$(FC)) $(FFLAGS) $(FCFLAGS)
f2wse-objects: export {WHOLE} = $(F2WSE_FLAGS)
ifndef F2WSE_AGAIN
$(F2WSE_OUT){FRAGMENT}: export {WHOLE} = $(F2WSE_FLAGS)
else ifndef MAKE_RESTARTS
$(F2WSE_OUT){FRAGMENT}: f2wse-nothing
endif
.DEFAULT_GOAL := $(F2WSE_GOAL)
endif

{{includes}}"""


def makefile(files: "Sequence[HostFile]", has_main: bool, inputs: Inputs, options: Options) -> str:
    objects = _objects(files)
    lines = [
        _HEAD,
        f"# Objects depend on this file, and so on what the sources include: {inputs.others_digest[:16]}",
        f"OBJECTS = {' '.join(_RUNTIME_OBJECTS)}",
        f"OBJECTS += {' '.join(objects.values())}",
        "",
        f"all: {APP if has_main else 'objects'}",
        "objects: $(OBJECTS) ; @:",
        "",
    ]
    if has_main:
        link = "\t$(COMPILER) $(LINK_FLAGS) $(OBJECTS) $(LDLIBS) -o $@"
        lines += [f"{APP}: $(OBJECTS) $(wildcard $(LDLIBS))", link, ""]
    fflags = options.dialect.fflags
    arguments = [
        shlex.join(fflags),
        shlex.join(given_flags(options)),
        str(Path.cwd()),
        *(str(p.absolute()) for p in inputs.sources),
    ]
    translated = settings_lines(fflags, any(file.is_cut for file in inputs.files))
    lines.append(
        _RULES.format(
            translated=_words(translated), arguments=_words(arguments), python=_words([sys.executable])
        )
    )
    for file in files:
        lines += _rule(file, objects, options)
    return "\n".join([*lines, _TAIL])


def fragment(files: "Sequence[HostFile]", inputs: Inputs) -> str:
    objects = " ".join([*_RUNTIME_OBJECTS, *_objects(files).values()])
    includes = rule([f"$(F2WSE_OUT){FRAGMENT}"], inputs.others, inputs.others)
    return _FRAGMENT.format(objects=objects, includes=includes)


def _objects(files: "Sequence[HostFile]") -> dict[Path, str]:
    """The number keeps apart names that differ only in what make cannot spell. No flag changes it."""
    return {
        path: f"{OBJECTS}/{number}-{re.sub(r'[^A-Za-z0-9_]', '_', path.stem)}.o"
        for number, path in enumerate(sorted(file.path for file in files), 1)
    }


def given_flags(options: Options) -> list[str]:
    """What f2wse's own options say, as flags."""
    folders = (f"-I{folder.absolute()}" for folder in options.include_dirs)
    return [*folders, *(f"-D{define}" for define in options.defines), *options.dialect.flags()]


def _rule(file: "HostFile", objects: dict[Path, str], options: Options) -> Iterator[str]:
    source = f"{SOURCES}/{file.path.name}"
    # Make has no reliable quoting for file names, but a wildcard matches any character.
    pattern = re.sub(r"[^A-Za-z0-9_./+-]+", "*", source)
    needs = [
        f"{OBJECTS}/f2wse_host.o",
        f"{OBJECTS}/f2wse_shared.o",
        *(objects[path] for path in file.needs if path != file.path),
    ]
    flags = [f"-I{file.path.parent.absolute()}", *given_flags(options), *options.dialect.language(file.path)]
    yield f"{objects[file.path]}: {pattern} Makefile {' '.join(needs)}"
    chosen = "$(RUNTIME_FLAGS)" if file.is_generated else f"{_words(flags)} $(FLAGS)"
    yield f"\t$(COMPILE) {chosen} -c {_words([source])} -o $@"
    yield ""


def _words(words: Iterable[str]) -> str:
    line = shlex.join(words)
    if "\n" in line:
        raise file_error(repr(line), "make cannot take a path with a line break in it", Code.BAD_PATH)
    return line.replace("$", "$$")
