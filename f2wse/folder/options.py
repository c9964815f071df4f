"""What a translation takes and gives."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from f2wse.diagnostics import Diagnostic
from f2wse.fortran.dialect import BY_SUFFIX, Dialect

DEVICES = ("emulator", "numpy", "sdk")
ARCHES = ("wse3", "wse2")
APPLIANCES = ("hardware", "simulator")
PRECISIONS = ("double", "single", "host")

Precision = Literal["double", "single", "host"]


@dataclass(frozen=True, slots=True)
class Settings:
    """The options that the launcher needs too."""

    arch: Literal["wse3", "wse2"] = "wse3"
    fabric: tuple[int, int] | None = None
    device: str = "emulator"
    cmaddr: str | None = None
    appliance: str | None = None
    precision: Precision = "double"  # for real(8)
    optimise: bool = True
    mgmt_namespace: str | None = None  # these two go to the appliance's client under the same names
    disable_version_check: bool = False

    def __post_init__(self) -> None:
        _one_of("architecture", self.arch, ARCHES)
        _one_of("device", self.device, (*DEVICES, "host"))
        _one_of("precision", self.precision, PRECISIONS)
        if self.appliance is not None:
            _one_of("appliance", self.appliance, APPLIANCES)
        fabric = self.fabric
        if fabric is not None and (len(fabric) != 2 or not all(type(n) is int and n > 0 for n in fabric)):
            raise ValueError(f"the fabric is a width and a height, both positive, not {fabric!r}")
        if self.cmaddr is not None and not re.fullmatch(r"\w[\w.-]*(:[0-9]+)?", self.cmaddr):
            raise ValueError(f"the address of a system is IP:PORT, not {self.cmaddr!r}")
        if self.mgmt_namespace is not None and not re.fullmatch(r"\w[\w.-]*", self.mgmt_namespace, re.ASCII):
            raise ValueError(f"a namespace has letters, digits and hyphens, not {self.mgmt_namespace!r}")
        if self.cmaddr and self.appliance:
            raise ValueError("an appliance picks the system itself, so it takes no address")

    def overridden(self, environment: Mapping[str, str]) -> "Settings":
        """With the device that the F2WSE_ variables choose."""
        names = ("DEVICE", "CMADDR", "APPLIANCE", "MGMT_NAMESPACE", "DISABLE_VERSION_CHECK")
        device, cmaddr, appliance, namespace, unchecked = (
            environment.get(f"F2WSE_{n}") or None for n in names
        )
        try:
            chosen = replace(self, cmaddr=cmaddr, appliance=appliance) if cmaddr or appliance else self
            return replace(
                chosen,
                device=device or self.device,
                mgmt_namespace=namespace or self.mgmt_namespace,
                disable_version_check=unchecked != "0" if unchecked else self.disable_version_check,
            )
        except ValueError as error:
            raise ValueError(f"check the F2WSE_ variables: {error}") from None

    @property
    def takes_doubles(self) -> bool:
        return self.precision != "host"

    @property
    def on_hardware(self) -> bool:
        return self.device == "sdk" and (self.cmaddr is not None or self.appliance == "hardware")


@dataclass(frozen=True, slots=True)
class Options:
    settings: Settings = field(default_factory=Settings)
    include_dirs: tuple[Path, ...] = ()
    defines: tuple[str, ...] = ()
    sizes: Mapping[str, int] = field(default_factory=dict)
    strict: bool = False
    dialect: Dialect = BY_SUFFIX
    nominal: Mapping[str, int] = field(default_factory=dict)  # guesses at sizes that only a run will know
    checked: bool = False  # whether the host code gets the hooks of `f2wse check`
    stencils_only: bool = False  # spares the search for linear algebra

    def __post_init__(self) -> None:
        settings = self.settings
        _one_of("device", settings.device, DEVICES)
        if (settings.cmaddr or settings.appliance) and settings.device != "sdk":
            raise ValueError("a system's address or an appliance needs the device sdk")
        for define in self.defines:
            if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, ]*\))?(=[^\n\0]*)?", define, re.ASCII):
                raise ValueError(f"a macro is NAME or NAME=VALUE, not {define!r}")
        for name, value in self.sizes.items():
            if type(value) is not int or not -(2**31) <= value < 2**31:
                raise ValueError(f"the size {name} must be an integer of 32 bits, not {value!r}")


@dataclass(frozen=True, slots=True)
class Translation:
    """What `f2wse.translate` did."""

    folder: Path
    regions: tuple[str, ...]  # their names, which are also those of their folders
    declined: tuple[Diagnostic, ...]  # loops that stay on the host
    notes: tuple[Diagnostic, ...]
    has_main: bool  # whether the folder's Makefile builds a program
    stamp: str = field(default="", repr=False)  # internal: tells this translation from a later one


def _one_of(what: str, value: str, allowed: tuple[str, ...]) -> None:
    if value not in allowed:
        raise ValueError(f"the {what} is one of {', '.join(allowed)}, not {value!r}")
