"""Fortran stencils on the Cerebras Wafer-Scale Engine. These names are the whole public API."""

import importlib
from typing import TYPE_CHECKING, Any

from f2wse.version import VERSION as __version__

if TYPE_CHECKING:
    from f2wse.api import Translation, translate
    from f2wse.diagnostics import Diagnostic, InputError

__all__ = ["Diagnostic", "InputError", "Translation", "__version__", "translate"]

_HOMES = {"Diagnostic": "diagnostics", "InputError": "diagnostics", "Translation": "api", "translate": "api"}


def __getattr__(name: str) -> Any:
    """Every process of a run imports this package, and few of them need the API."""
    if name not in _HOMES:
        raise AttributeError(f"module 'f2wse' has no attribute '{name}'")
    return getattr(importlib.import_module(f"f2wse.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
