"""Guesses NumPy's type from a declaration in a PSy layer."""

import re
from contextlib import suppress
from pathlib import Path

from f2wse.diagnostics import InputError
from f2wse.fortran.operations import constant
from f2wse.fortran.program import read_program
from f2wse.psyclone.sources.excerpts import Gathering, write_excerpts
from f2wse.psyclone.sources.module_manager import ModuleManager

_CONSTANTS = "constants_mod"


class Kinds:
    def __init__(self, manager: ModuleManager, near: Path) -> None:
        self.bytes = {"4": 4, "8": 8, "real32": 4, "real64": 8, "int32": 4}
        with suppress(InputError):
            module = manager.module(_CONSTANTS, near, "lfric", for_compiler=False)
            assert module  # there is a stand-in
            wanted = [name for part in module.parts for name in part.declares if name[:2] in ("r_", "i_")]
            excerpts = Gathering(manager, module, "lfric", for_compiler=False).gather(wanted)
            paths = list(write_excerpts(excerpts, manager.scratch / "kinds"))
            for unit in read_program(paths, (), (), manager.excerpt_dialect).units:
                self.bytes |= {s.name: kind for s in unit.symbols() if (kind := constant(s.value))}

    def dtype(self, declaration: str) -> str:
        """Empty if it is not known. A proxy stands for its data."""
        if found := re.fullmatch(r"(real|integer)\((?:kind=)?(\w+)\)", declaration):
            kind = found[2]
        elif found := re.fullmatch(r"type\((?:(r_\w+)_)?field(?:_(real..|int32))?_proxy_type\)", declaration):
            kind = found[1] or found[2] or "r_def"
        else:
            return ""
        letter = "i" if declaration.startswith("integer") or kind == "int32" else "f"
        return f"{letter}{self.bytes[kind]}" if kind in self.bytes else ""
