"""The options that `translate` and `run` share."""

import os
import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from f2wse.host.options import Options, Settings, Translation


class ArchName(StrEnum):
    wse3 = "wse3"
    wse2 = "wse2"


class DeviceName(StrEnum):
    emulator = "emulator"
    numpy = "numpy"
    sdk = "sdk"


class PrecisionName(StrEnum):
    single = "single"


class ApplianceName(StrEnum):
    hardware = "hardware"
    simulator = "simulator"


Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Fortran sources, in any order.", readable=False)
]
Output = Annotated[Path, typer.Option("-o", "--output", metavar="DIR", help="The output folder.")]
Includes = Annotated[
    list[Path] | None, typer.Option("-I", metavar="DIR", help="Look there for included files.")
]
Defines = Annotated[list[str] | None, typer.Option("-D", metavar="NAME[=V]", help="Define a macro.")]
Arch = Annotated[ArchName, typer.Option("--arch", help="The chip.")]
Fabric = Annotated[str | None, typer.Option("--fabric", metavar="WxH", help="The most PEs to use.")]
Precision = Annotated[
    PrecisionName | None, typer.Option("--precision", help="Let real(8) loops be computed in 32 bits.")
]
Level = Annotated[
    int,
    typer.Option("-O", min=0, max=1, metavar="0|1", help="-O0 keeps the source's arithmetic and its order."),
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
Strict = Annotated[bool, typer.Option("--strict", help="Fail if nothing was offloaded.")]

DEFAULT_OUTPUT = Path("wse_out")


def gather(
    includes: Includes,
    defines: Defines,
    arch: Arch,
    fabric: Fabric,
    precision: Precision,
    sizes: Sizes,
    device: Device,
    cmaddr: Cmaddr,
    appliance: Appliance,
    strict: Strict,
    level: Level = 1,
) -> Options:
    try:
        settings = Settings(
            "wse2" if arch is ArchName.wse2 else "wse3",
            None if fabric is None else _fabric(fabric),
            (device or DeviceName.emulator).value,
            cmaddr,
            appliance and appliance.value,
            single_precision=precision is not None,
            optimise=level > 0,
        )
        return Options(
            settings, tuple(includes or ()), tuple(defines or ()), dict(map(_size, sizes or ())), strict
        )
    except ValueError as error:
        raise typer.BadParameter(str(error)) from None


def run_settings(options: Options, device_given: bool) -> Settings:
    """The environment chooses what the command line has left open."""
    settings = options.settings
    ignored = ["F2WSE_DEVICE"] if device_given else []
    if settings.cmaddr or settings.appliance:
        ignored += ["F2WSE_CMADDR", "F2WSE_APPLIANCE"]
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


def _size(text: str) -> tuple[str, int]:
    match = re.fullmatch(r"([A-Za-z][\w%]*)=([-+]?[0-9]+)", text)
    if not match:
        raise ValueError(f"--set takes NAME=INTEGER, not {text!r}")
    return match[1].lower(), int(match[2])
