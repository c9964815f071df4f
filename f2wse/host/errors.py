"""How the host side fails."""

import os
from pathlib import Path

from f2wse.diagnostics import Diagnostic, InputError
from f2wse.ir.nodes import Source


def file_error(file: Path | str, text: str, code: str) -> InputError:
    return InputError(Diagnostic(str(file), 0, "error", text, code))


class RunError(Exception):
    """The running program must stop. Without a `source`, the launcher names the region at hand."""

    def __init__(self, code: str, reason: str, source: Source | None = None) -> None:
        super().__init__(reason)
        self.code = code
        self.reason = reason
        self.source = source


class DeviceFault(Exception):
    """A device's own `Fault`. The text starts with `file:line: `."""


def describe_bug(error: Exception) -> str:
    """The text for an exception that f2wse did not expect. With F2WSE_DEBUG set, raises it instead."""
    if os.environ.get("F2WSE_DEBUG"):
        raise error
    cause = f"{type(error).__name__}: {error}"
    return f"f2wse has a fault ({cause}); please report it, with the traceback that F2WSE_DEBUG=1 gives"
