"""The kernels that invokes call, read from their copies in the output folder."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from f2wse.codes import Code
from f2wse.folder.options import Options, Settings
from f2wse.fortran.tree import Scope, Type
from f2wse.ir.nodes import Source
from f2wse.ir.refusal import Refusal
from f2wse.loopir.nodes import Storage
from f2wse.psyclone.kernel.arguments import Argument, Role
from f2wse.psyclone.kernel.metadata import kernel_types, read_metadata
from f2wse.psyclone.porter import Choices, Porter
from f2wse.psyclone.rewrite.grid import Case
from f2wse.psyclone.rewrite.grid_code import GridRoutine
from f2wse.psyclone.sources.file_index import scan
from f2wse.psyclone.sources.module_manager import ModuleManager, with_defaults

ROUTINE = "kernel"  # the name of every rewritten one
DATA = (Role.FIELD, Role.OPERATOR)


def dtype_of(type: Type) -> str:
    """Logicals travel as integers."""
    return f"{'f' if type.base == 'real' else 'i'}{type.kind}"


def variable_key(storage: Storage) -> str:
    """Of a module's variable, or a component of one."""
    return f"{storage.path[0].scope.name}:{'%'.join(symbol.name for symbol in storage.path)}"


class Kernel:
    def __init__(self, folder: Path, settings: Settings, scratch: Path) -> None:
        """The folder is named after the metadata's type. Raises Refusal or InputError."""
        self.folder = folder
        index = scan([folder], ())
        manager = ModuleManager(index, {}, (), with_defaults((), ()), scratch)
        modules = (module for info in index.kernel_files for module in manager.modules_in(info.path))
        module, part = next(
            (m, part) for m in modules for part in kernel_types(m) if folder.name in part.declares
        )
        self.metadata = read_metadata(module, part)
        options = Options(Settings(precision=settings.precision))
        self.porter = Porter(manager, module, self.metadata, Choices(options), scratch)
        self.signatures = {each: self.porter.signature(each).arguments for each in self.porter.procedures()}
        self._routines: dict[object, GridRoutine] = {}

    @property
    def arguments(self) -> tuple[Argument, ...]:
        """Of any one precision."""
        return next(iter(self.signatures.values()))

    def procedure(self, dtypes: Sequence[str]) -> Scope:
        """The one whose fields and operators have these types."""
        for procedure, arguments in self.signatures.items():
            if [dtype_of(a.type) for a in arguments if a.role in DATA] == list(dtypes):
                return procedure
        reason = (
            f"{self.metadata.procedure} was read with other kinds than its fields have; "
            "port it with the constants_mod and the macros of the build"
        )
        raise Refusal(Code.SIGNATURE, reason, self.metadata.source)

    def place(self, source: Source) -> Source:
        """In the output folder, for one in the porter's excerpts. Lines are those of the original."""
        return Source(str(self.folder / Path(source.file).name), source.line)

    def routine(self, procedure: Scope, case: Case) -> GridRoutine:
        key = procedure, tuple(case.spaces.items()), case.depth, case.closed_edges
        if key not in self._routines:
            ringed = replace(case, ring=(case.depth or 0) + 1)
            self._routines[key] = self.porter.routine(procedure, ROUTINE, ringed)
        return self._routines[key]
