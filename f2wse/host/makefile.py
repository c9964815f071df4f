"""Generates DIR/Makefile, and DIR/f2wse.mk for a user's own Makefile to include."""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from f2wse.host.dependencies import rule
from f2wse.host.errors import file_error
from f2wse.host.inputs import Inputs
from f2wse.host.options import Options

if TYPE_CHECKING:  # a translation that is up to date never loads the front end
    from f2wse.splice import HostFile

APP = "app"
FRAGMENT = "f2wse.mk"
SOURCES = "host"
RUNTIME = "host-runtime"
OBJECTS = "host-build"
SETTINGS = f"{OBJECTS}/settings"

_RUNTIME_OBJECTS = [f"{OBJECTS}/f2wse_{part}.o" for part in ("link", "host", "open", "shared")]

_HEAD = f"""\
# Builds the host program. Written by f2wse; set FC, FFLAGS and LDLIBS as usual.

ifeq ($(origin FC),default)
FC = gfortran
endif
ifneq ($(findstring GNU Fortran,$(shell $(FC) --version 2>&1)),)
DIALECT ?= -std=legacy -ffree-line-length-none
endif
# The option that says where module files go.
MODULE_OPTION ?= -J

# Under {FRAGMENT}, the folders in FFLAGS are relative to the other Makefile's, and module files stay here.
ifdef F2WSE_FROM
JOINED = $(patsubst -J%,-I%,$(subst -J ,-J,$(subst -I ,-I,$(strip $(FFLAGS)))))
FLAGS = $(foreach word,$(JOINED),$(if $(filter -I/%,$(word)),$(word),$(word:-I%=-I"$$F2WSE_FROM"/%)))
else
FLAGS = $(FFLAGS)
endif

COMPILE = $(FC) $(DIALECT) $(MODULE_OPTION) {OBJECTS} -I {OBJECTS}
"""

_GUARD = """\
# With these the compiler would read another program than the one that f2wse translated.
UNSAFE = $(filter-out {given},$(filter {unsafe},$(FFLAGS)))
ifneq ($(UNSAFE),)
$(error FFLAGS has $(UNSAFE), which changes what the source means; give macros and source forms to f2wse too)
endif
"""

_RULES = f"""\
# Rewritten only when the compiler or its options change. Old module files must not outlive it.
export SETTINGS = $(FC) $(DIALECT) $(FFLAGS) $(LDLIBS)
{SETTINGS}: FORCE
\t@mkdir -p {OBJECTS}
\t@printf '%s\\n' "$$SETTINGS" | cmp -s - $@ || {{ rm -f {OBJECTS}/*.mod; printf '%s\\n' "$$SETTINGS" > $@; }}

# Options that only suit the user's sources must not reach these.
RUNTIME_FLAGS = $(filter-out -ffixed-% -ffree-line-length% -std=f9% -Werror%,$(FLAGS))

{OBJECTS}/f2wse_link.o: {RUNTIME}/f2wse_link.f90 {SETTINGS}
\t$(COMPILE) $(RUNTIME_FLAGS) -c $< -o $@

{" ".join(_RUNTIME_OBJECTS[1:])}: {OBJECTS}/%.o: {RUNTIME}/%.f90 {OBJECTS}/f2wse_link.o
\t$(COMPILE) $(RUNTIME_FLAGS) -c $< -o $@
"""

_TAIL = f"""\
clean:
\trm -rf {OBJECTS} {APP}

.PHONY: all objects clean FORCE
.SUFFIXES:
.DELETE_ON_ERROR:
"""

_FRAGMENT = f"""\
# Written by f2wse. Three lines at the end of your Makefile add a program whose loops run on the device:
#
#   wse_out/{FRAGMENT}: $(SOURCES) Makefile ; f2wse $(SOURCES) -o wse_out && touch $@
#   include wse_out/{FRAGMENT}
#   model-wse: $(F2WSE_OBJECTS) ; $(FC) $(FFLAGS) $^ $(LDLIBS) -o $@

F2WSE_OUT := $(dir $(lastword $(MAKEFILE_LIST)))
F2WSE_GOAL := $(.DEFAULT_GOAL)
F2WSE_OBJECTS := $(addprefix $(F2WSE_OUT),{{objects}})

# They are compiled in their own folder, out of reach of the module files of the original sources.
$(F2WSE_OBJECTS): f2wse-objects ;
f2wse-objects: export F2WSE_FC = $(if $(findstring /,$(firstword $(FC:/%=))),$(CURDIR)/)$(FC)
f2wse-objects: export F2WSE_FFLAGS = $(FFLAGS)
f2wse-objects:
\t@F2WSE_FROM="$$PWD" $(MAKE) --no-print-directory -C $(F2WSE_OUT) objects \\
\t  FC="$$F2WSE_FC" FFLAGS="$$F2WSE_FFLAGS"
.PHONY: f2wse-objects

{{includes}}
.DEFAULT_GOAL := $(F2WSE_GOAL)
"""


def makefile(files: "Sequence[HostFile]", has_main: bool, inputs: Inputs, options: Options) -> str:
    objects = _objects(files)
    lines = [
        _HEAD,
        _guard(inputs, options),
        f"# Objects depend on this file, and so on what the sources include: {inputs.others_digest[:16]}",
        f"OBJECTS = {' '.join(_RUNTIME_OBJECTS)}",
        f"OBJECTS += {' '.join(objects.values())}",
        "",
        f"all: {APP if has_main else 'objects'}",
        "objects: $(OBJECTS) ; @:",
        "",
    ]
    if has_main:
        link = "\t$(FC) $(FFLAGS) $(OBJECTS) $(LDLIBS) -o $@"
        lines += [f"{APP}: $(OBJECTS) $(wildcard $(LDLIBS))", link, ""]
    lines.append(_RULES)
    for file in files:
        lines += _rule(file, objects, options)
    return "\n".join([*lines, _TAIL])


def fragment(files: "Sequence[HostFile]", inputs: Inputs) -> str:
    objects = " ".join([*_RUNTIME_OBJECTS, *_objects(files).values()])
    includes = rule([f"$(F2WSE_OUT){FRAGMENT}"], inputs.others, inputs.others)
    return _FRAGMENT.format(objects=objects, includes=includes)


def _objects(files: "Sequence[HostFile]") -> dict[Path, str]:
    """The number keeps apart names that differ only in what make cannot spell."""
    return {
        file.path: f"{OBJECTS}/{number}-{re.sub(r'[^A-Za-z0-9_]', '_', file.path.stem)}.o"
        for number, file in enumerate(files, 1)
    }


def _guard(inputs: Inputs, options: Options) -> str:
    unsafe = ["-D%", "-U%", "-fdefault-%", "-freal-%", "-finteger-4-%", "-r8", "-i8"]
    if any(file.fixed_form for file in inputs.files):
        unsafe += ["-ffree-form", "-ffixed-line-length%", "-fd-lines-as-code"]
    if not all(file.fixed_form for file in inputs.files):
        unsafe.append("-ffixed-form")
    if any(warning.code == "cpp-ignored" for warning in inputs.warnings):
        unsafe.append("-cpp")
    length = options.dialect.fixed_line_length
    given = [f"-D{define}" for define in options.defines if re.fullmatch(r"[\w=.+-]+", define)]
    given += (f"-ffixed-line-length-{n}" for n in ([length] if length else [0, "none"]))
    return _GUARD.format(given=" ".join(given), unsafe=" ".join(unsafe))


def _rule(file: "HostFile", objects: dict[Path, str], options: Options) -> Iterator[str]:
    source = f"{SOURCES}/{file.path.name}"
    # Make has no reliable quoting for file names, but a wildcard matches any character.
    pattern = re.sub(r"[^A-Za-z0-9_./+-]+", "*", source)
    needs = [
        f"{OBJECTS}/f2wse_host.o",
        f"{OBJECTS}/f2wse_shared.o",
        *(objects[path] for path in file.needs if path != file.path),
    ]
    flags = [f"-I{folder.absolute()}" for folder in (file.path.parent, *options.include_dirs)]
    flags += (f"-D{define}" for define in options.defines)
    flags += dict.fromkeys([*options.dialect.flags(), *options.dialect.language(file.path)])
    yield f"{objects[file.path]}: {pattern} Makefile {' '.join(needs)}"
    yield f"\t$(COMPILE) {_words(flags)} $(FLAGS) -c {_words([source])} -o $@"
    yield ""


def _words(words: Iterable[str]) -> str:
    line = shlex.join(words)
    if "\n" in line:
        raise file_error(repr(line), "make cannot take a path with a line break in it", "bad-path")
    return line.replace("$", "$$")
