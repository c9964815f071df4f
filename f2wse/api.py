"""`f2wse.translate`. The translator is imported on use."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Literal

from f2wse.folder.options import Options, Settings, Translation
from f2wse.fortran.command import command_in, plain_flags
from f2wse.fortran.dialect import Dialect

__all__ = ["Translation", "translate"]

StrPath = str | os.PathLike[str]


def translate(
    files: StrPath | Iterable[StrPath],
    output: StrPath = "wse_out",
    *,
    include_dirs: Iterable[StrPath] = (),
    defines: Iterable[str] = (),
    form: Literal["fixed", "free"] | None = None,
    fixed_line_length: int = 72,
    cpp: bool = False,
    fflags: Iterable[str] | None = None,
    arch: Literal["wse3", "wse2"] = "wse3",
    fabric: tuple[int, int] | None = None,
    precision: Literal["double", "single", "host"] | None = None,
    optimise: bool = True,
    sizes: Mapping[str, int] | None = None,
    device: Literal["emulator", "numpy", "sdk"] = "emulator",
    cmaddr: str | None = None,
    appliance: Literal["hardware", "simulator"] | None = None,
    mgmt_namespace: str | None = None,
    disable_version_check: bool = False,
    strict: bool = False,
) -> Translation:
    """Translates Fortran files into the folder `output`, as the command `f2wse` does, and prints nothing.

    `defines` holds `NAME` or `NAME=VALUE`. `fflags` are the compiler's flags, by default those of the
    environment. Raises ValueError for a bad option, and InputError for bad input; earlier output is then
    left as it was.
    """
    from f2wse.driver.translator import translate_files

    if any(isinstance(words, str) for words in (defines, include_dirs, fflags)):
        raise ValueError("defines, include_dirs and fflags take a list, not one string")
    flags = command_in(os.environ).flags if fflags is None else plain_flags(list(fflags))
    paths = [Path(files)] if isinstance(files, str | os.PathLike) else [Path(file) for file in files]
    if not paths:
        raise ValueError("there is no file to translate")
    if not all(isinstance(name, str) for name in sizes or ()):
        raise ValueError("the keys of sizes are names")
    options = Options(
        Settings(
            arch,
            fabric,
            device,
            cmaddr,
            appliance,
            precision or Settings().precision,
            bool(optimise),
            mgmt_namespace,
            bool(disable_version_check),
        ),
        tuple(Path(folder) for folder in include_dirs),
        tuple(defines),
        {name.lower(): value for name, value in (sizes or {}).items()},
        strict,
        Dialect(form, fixed_line_length, bool(cpp), flags),
    )
    return translate_files(paths, Path(output), options)
