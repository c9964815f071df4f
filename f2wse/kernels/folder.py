"""The files that all ports in an output folder share, so that any number link into one program."""

import os
import sys
from collections.abc import Mapping
from importlib.resources import files as resources
from pathlib import Path

from f2wse.host import makefile, manifest
from f2wse.host.folder import Files, digest_of
from f2wse.host.fortran_module import host_module, open_procedure
from f2wse.host.options import Settings


def shared_sources() -> dict[str, bytes]:
    """In an order in which they compile."""
    return {
        "f2wse_link.f90": resources("f2wse.runtime").joinpath("fortran/f2wse_link.f90").read_bytes(),
        "f2wse_host.f90": host_module().encode(),
        "f2wse_mesh.f90": resources("f2wse.kernels").joinpath("fortran/f2wse_mesh.f90").read_bytes(),
    }


def launch_files(
    folder: Path, settings: Settings, regions: Mapping[str, Mapping[str, int]], ports: Files
) -> Files:
    """What leads a program to the regions in this folder."""
    coupled = (name for name in ports if name.startswith(f"{makefile.SOURCES}/") or name.endswith(".sir"))
    stamp = digest_of({name: ports[name] for name in coupled})[:16]
    opener = open_procedure(sys.executable, os.path.realpath(folder), stamp)
    return {
        f"{makefile.RUNTIME}/f2wse_open.f90": opener.encode(),
        manifest.NAME: manifest.Manifest(stamp, settings, regions).encode(),
    }
