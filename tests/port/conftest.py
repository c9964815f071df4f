"""Runs `f2wse port`, on the samples and on kernels that a test gives as a few lines."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import SAMPLES, f2wse, write

from f2wse.folder.options import Options, Settings
from f2wse.psyclone.check.bench import Bench
from f2wse.psyclone.kernel.metadata import kernel_types, read_metadata
from f2wse.psyclone.porter import Choices, Porter
from f2wse.psyclone.sources.file_index import scan
from f2wse.psyclone.sources.module_manager import LFRIC_MACROS, ModuleManager

KERNEL = """\
module {name}_kernel_mod
  use argument_mod
  use fs_continuity_mod
  use kernel_mod
  {uses}
  implicit none
  type, extends(kernel_type) :: {name}_kernel_type
    type(arg_type) :: meta_args(2) = (/arg_type(gh_field, gh_real, gh_readwrite, {space}), &
                                       arg_type(gh_field, gh_real, gh_read, {space}{stencil})/)
    integer :: operates_on = {operates_on}
  contains
    procedure, nopass :: {name}_code
  end type
contains
  subroutine {name}_code(nlayers, a, b, {stencil_dummies}ndf, undf, map)
    integer, intent(in) :: nlayers, ndf, undf, map(ndf){stencil_declarations}
    real, intent(inout) :: a(undf)
    real, intent(in) :: b(undf)
    integer :: k, df
    {body}
  end subroutine
end module
"""
BODY_LINE = KERNEL.splitlines().index("    {body}") + 1


@dataclass(frozen=True)
class Ported:
    out: Path
    status: int
    stdout: str
    stderr: str

    @property
    def kernels(self) -> dict[str, dict]:
        listed = json.loads((self.out / "port.json").read_text())["kernels"]
        return {kernel["name"].removesuffix("_kernel_type"): kernel for kernel in listed}


class Porting:
    body_line = BODY_LINE

    def __init__(self, scratch):
        self.scratch = scratch  # where the runtime is compiled, once

    @staticmethod
    def kernel(folder, name, body, space="w3", stencil="", uses="", operates_on="cell_column"):
        """It sets `a` and reads `b`, whose stencil is `smap` with the size `cells`."""
        text = KERNEL.format(
            name=name,
            body=body,
            space=space,
            uses=uses,
            operates_on=operates_on,
            stencil=stencil and f", stencil({stencil})",
            stencil_dummies=stencil and "cells, smap, ",
            stencil_declarations=stencil and ", cells, smap(ndf, cells)",
        )
        return write(folder, text, f"{name}_kernel_mod.f90")

    def bench(self, path, device="numpy", precision="host", depths=()):
        """Ports the file's kernel in this process, and gives what would check its last body."""
        folder, settings = path.parent, Settings(device=device, precision=precision)
        manager = ModuleManager(scan([path], [folder]), {}, (), LFRIC_MACROS, self.scratch)
        (module,) = manager.modules_in(path)
        metadata = read_metadata(module, *kernel_types(module))
        port = Porter(manager, module, metadata, Choices(Options(settings), depths), folder).port("sample")
        body = port.bodies[-1]
        return Bench(port, body, body.routine, manager, settings, folder / "bench")

    @staticmethod
    def run(folder, *arguments, **env):
        done = f2wse("port", *arguments, "-o", "out", cwd=folder, **env)
        assert "Traceback" not in done.stderr, done.stderr
        return Ported(folder / "out", done.returncode, done.stdout, done.stderr)


@pytest.fixture(scope="session")
def porting(tmp_path_factory):
    return Porting(tmp_path_factory.mktemp("scratch"))


@pytest.fixture(scope="session")
def checked_samples(tmp_path_factory):
    options = ("--precision", "single", "--check", "--device", "numpy", "-j", "1")
    folder = SAMPLES / "psyclone"
    kernels = [folder / "lfric" / f"{name}_kernel_mod.f90" for name in ("upwind", "implicit_mixing", "relax")]
    return Porting.run(
        tmp_path_factory.mktemp("samples"), *kernels, folder / "gocean", "-I", folder, *options
    )
