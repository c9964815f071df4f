"""The options that the commands share."""

import functools
import inspect
import os
import re
import sys
from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from f2wse.folder.options import Options, Settings, Translation
from f2wse.fortran.command import command_in
from f2wse.fortran.dialect import STANDARD_LENGTH, Dialect


class ArchName(StrEnum):
    wse3 = "wse3"
    wse2 = "wse2"


class DeviceName(StrEnum):
    emulator = "emulator"
    numpy = "numpy"
    sdk = "sdk"


class PrecisionName(StrEnum):
    double = "double"
    single = "single"
    host = "host"


class ApplianceName(StrEnum):
    hardware = "hardware"
    simulator = "simulator"


Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...", help="Fortran sources and .mlir or .sir kernels, in any order.", readable=False
    ),
]
Output = Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The output folder.")]
Includes = Annotated[
    list[Path] | None, typer.Option("-I", metavar="DIR", help="Look there for included files.")
]
Defines = Annotated[list[str] | None, typer.Option("-D", metavar="NAME[=V]", help="Define a macro.")]
Cpp = Annotated[bool, typer.Option("--cpp", help="Preprocess every file, whatever its suffix.")]
FixedForm = Annotated[bool, typer.Option("--fixed-form", help="Read every file as fixed form.")]
FreeForm = Annotated[bool, typer.Option("--free-form", help="Read every file as free form.")]
LineLength = Annotated[
    str, typer.Option("--fixed-line-length", metavar="N|none", help="The last column of fixed form.")
]
Arch = Annotated[ArchName, typer.Option("--arch", help="The chip.")]
Fabric = Annotated[str | None, typer.Option("--fabric", metavar="WxH", help="The most PEs to use.")]
Precision = Annotated[
    PrecisionName, typer.Option("--precision", help="For real(8): 14 digits, 7 digits, or no offloading.")
]
Level = Annotated[
    int, typer.Option("-O", metavar="0|1", help="-O0 keeps the source's arithmetic and its order.")
]
Sizes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A size that the source leaves to run time."),
]
Device = Annotated[
    DeviceName | None,
    typer.Option("--device", help="What runs the offloaded loops; by default the emulator."),
]
Cmaddr = Annotated[
    str | None, typer.Option("--cmaddr", metavar="IP:PORT", help="The system, for the device sdk.")
]
Appliance = Annotated[
    ApplianceName | None, typer.Option("--appliance", help="Use a Wafer-Scale Cluster, for the device sdk.")
]
Namespace = Annotated[
    str | None, typer.Option("--mgmt-namespace", metavar="NAME", help="Your namespace on the cluster.")
]
Unchecked = Annotated[
    bool, typer.Option("--disable-version-check", help="Let the cluster's version differ from its client's.")
]
Strict = Annotated[bool, typer.Option("--strict", help="Fail if nothing was offloaded.")]

DEFAULT_OUTPUT = Path("wse_out")


def gather(
    includes: Includes = None,
    defines: Defines = None,
    arch: Arch = ArchName.wse3,
    fabric: Fabric = None,
    precision: Precision = PrecisionName.double,
    sizes: Sizes = None,
    device: Device = None,
    cmaddr: Cmaddr = None,
    appliance: Appliance = None,
    mgmt_namespace: Namespace = None,
    disable_version_check: Unchecked = False,
    strict: Strict = False,
    level: Level = 1,
    cpp: Cpp = False,
    fixed_form: FixedForm = False,
    free_form: FreeForm = False,
    line_length: LineLength = str(STANDARD_LENGTH),
) -> Options:
    try:
        if level not in (0, 1):
            raise ValueError("the levels of optimisation are -O0 and -O1")
        if fixed_form and free_form:
            raise ValueError("--fixed-form and --free-form exclude each other")
        settings = Settings(
            "wse2" if arch is ArchName.wse2 else "wse3",
            None if fabric is None else _fabric(fabric),
            (device or DeviceName.emulator).value,
            cmaddr,
            appliance and appliance.value,
            precision=precision.value,
            optimise=level > 0,
            mgmt_namespace=mgmt_namespace,
            disable_version_check=disable_version_check,
        )
        fflags = command_in(os.environ).flags
        dialect = Dialect(
            "fixed" if fixed_form else "free" if free_form else None, _length(line_length), cpp, fflags
        )
        given = dict(map(_size, sizes or ()))
        return Options(settings, tuple(includes or ()), tuple(defines or ()), given, strict, dialect)
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def with_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command all the options of `gather`, in place of its keyword parameter `options`."""
    shared = inspect.signature(gather).parameters
    own = [p for name, p in inspect.signature(command).parameters.items() if name != "options"]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        command(options=gather(**{name: values.pop(name) for name in shared}), **values)

    expanded.__annotations__ = {p.name: p.annotation for p in parameters}
    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return expanded


def run_settings(options: Options, device_given: bool) -> Settings:
    """The environment chooses what the command line has left open."""
    settings = options.settings
    ignored = ["F2WSE_DEVICE"] if device_given else []
    if settings.cmaddr or settings.appliance:
        ignored += ["F2WSE_CMADDR", "F2WSE_APPLIANCE"]
    ignored += ["F2WSE_MGMT_NAMESPACE"] * bool(settings.mgmt_namespace)
    ignored += ["F2WSE_DISABLE_VERSION_CHECK"] * settings.disable_version_check
    try:
        return settings.overridden({name: value for name, value in os.environ.items() if name not in ignored})
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def show(translation: Translation) -> None:
    for diagnostic in sorted((*translation.declined, *translation.notes), key=lambda d: (d.file, d.line)):
        print(diagnostic, file=sys.stderr)
    if not translation.regions:
        print("f2wse: warning: nothing was offloaded [nothing-offloaded]", file=sys.stderr)


def _fabric(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]+)[xX]([0-9]+)", text)
    if not match:
        raise ValueError(f"--fabric takes WxH, such as 8x6, not {text!r}")
    return int(match[1]), int(match[2])


def _length(text: str) -> int:
    if not re.fullmatch(r"[0-9]+|none", text):
        raise ValueError(f"--fixed-line-length takes a number or none, not {text!r}")
    return 0 if text == "none" else int(text)


def _size(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"\s*([A-Za-z].*?)\s*=\s*([-+]?[0-9]+)", text)
    if not match:
        raise ValueError(f"--set takes NAME=INTEGER, not {text!r}")
    return match[1].lower(), int(match[2])
