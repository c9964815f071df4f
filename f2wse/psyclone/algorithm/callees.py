"""The kernels that algorithms invoke: whether the device may run each, and what the launcher needs of it."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from f2wse.codes import Code
from f2wse.diagnostics import InputError
from f2wse.fortran.free_form import indented
from f2wse.ir.nodes import Source
from f2wse.ir.refusal import Refusal
from f2wse.loopir import nodes as loopir
from f2wse.loopir.nodes import Bound, Load, Storage
from f2wse.psyclone.algorithm.loops import Callee
from f2wse.psyclone.invokes.description import KERNELS
from f2wse.psyclone.invokes.kernels import variable_key
from f2wse.psyclone.kernel.arguments import Role
from f2wse.psyclone.kernel.metadata import kernel_types, read_metadata
from f2wse.psyclone.porter import Choices, Porter
from f2wse.psyclone.psy_layer.replacement import inquiry_for, is_hidden
from f2wse.psyclone.sources.excerpts import Gathering
from f2wse.psyclone.sources.module_manager import ModuleManager, stand_ins

_ALIAS = "f2wse_variable"
_PASSED = {"real": (4, 8), "integer": (4, 8), "logical": (1, 4)}  # the kinds that f2wse_invoke.f90 takes
_UNCHECKED = {
    Role.CELL_MAP: (Code.UNSUPPORTED, "it works on two meshes"),
    Role.ADJACENT_FACES: (Code.MESH_PROPERTIES, "it asks for the adjacent faces"),
}


class Callees:
    def __init__(self, manager: ModuleManager, choices: Choices) -> None:
        self.manager, self.choices = manager, choices
        self.files: dict[str, bytes] = {}  # for the output folder
        self.variables: dict[str, list[str]] = {}  # the code that passes each
        self._known: dict[tuple[str, str], Callee | Refusal] = {}

    def find(self, module: str, procedure: str, caller: Source) -> Callee:
        """Raises Refusal."""
        if (module, procedure) not in self._known:
            try:
                self._known[module, procedure] = self._read(module, procedure, caller)
            except InputError as error:
                found = error.diagnostic
                self._known[module, procedure] = Refusal(found.code, found.text, found.source)
            except Refusal as refusal:
                self._known[module, procedure] = refusal
        if isinstance(known := self._known[module, procedure], Refusal):
            raise Refusal(known.code, f"{procedure} is not ported: {known.reason}", known.source)
        return known

    def _read(self, name: str, procedure: str, caller: Source) -> Callee:
        module = self.manager.module(name, Path(caller.file), "lfric", for_compiler=False)
        types = (read_metadata(module, part) for part in kernel_types(module)) if module else ()
        metadata = next((each for each in types if each.procedure == procedure), None)
        if not module or not metadata:
            raise Refusal(Code.METADATA, "no metadata for it was found", caller)
        porter = Porter(
            self.manager, module, metadata, self.choices, Path(tempfile.mkdtemp(dir=self.manager.scratch))
        )
        variables: dict[str, list[str]] = {}
        for each in porter.procedures():
            for argument in porter.signature(each).arguments:
                if problem := _UNCHECKED.get(argument.role):
                    raise Refusal(*problem, metadata.source)
            variables |= {variable_key(s): _passing(s) for s in _variables(porter.inlined(each).body)}
        if assumed := porter.assumed():
            name, owner = assumed[0].name, assumed[0].scope.name
            reason = f"it needs the value of {name}, and the source of {owner} is not given"
            raise Refusal(Code.MISSING_MODULE, reason, metadata.source)
        if any(key.startswith(f"{KERNELS}/{metadata.name}/") for key in self.files):
            raise Refusal(Code.DUPLICATE, f"another module has a {metadata.name} too", metadata.source)
        own = stand_ins("lfric").values()
        for excerpt in Gathering(self.manager, module, "lfric", for_compiler=False).gather(
            [procedure, metadata.name]
        ):
            if excerpt.module.path not in own:
                self.files[f"{KERNELS}/{metadata.name}/{excerpt.module.name}.f90"] = excerpt.text.encode(
                    "latin-1"
                )
        self.variables |= variables
        return Callee(metadata.name, tuple(variables))


def _variables(body: loopir.Block) -> Iterator[Storage]:
    """Those of modules that a PSy layer can pass. Which of them the device needs depends on the spaces."""
    exprs = (expr for statement in loopir.walk(body) for expr in loopir.expressions(statement))
    for node in (node for expr in exprs for node in loopir.nodes(expr) if isinstance(node, Load | Bound)):
        storage, path = node.storage, node.storage.path
        is_plain = storage.type.kind in _PASSED.get(storage.type.base, ()) and not any(
            s.shape for s in path[:-1]
        )
        if storage.role == "host" and path[0].scope.kind == "module" and is_plain and not is_hidden(path[0]):
            yield storage


def _passing(storage: Storage) -> list[str]:
    root, *components = storage.path
    texts = [
        "%".join([_ALIAS, *(symbol.name for symbol in components[:n])]) for n in range(len(storage.path))
    ]
    lines = [f"call f2wse_pass({texts[-1]}{f', lbound({texts[-1]})' * bool(storage.path[-1].shape)})"]
    for symbol, text in reversed(list(zip(storage.path, texts, strict=True))):
        if inquiry := inquiry_for(symbol):
            lines = [
                f"if ({inquiry}({text})) then",
                *indented(lines),
                "else",
                "  call f2wse_pass_nothing()",
                "end if",
            ]
    return [
        "block",
        *indented([f"use {root.scope.name}, only: {_ALIAS} => {root.name}", *lines]),
        "end block",
    ]
