"""Fortran stencils on the Cerebras Wafer-Scale Engine. These names are the whole public API."""

from f2wse.api import Translation, translate
from f2wse.diagnostics import Diagnostic, InputError
from f2wse.version import VERSION as __version__

__all__ = ["Diagnostic", "InputError", "Translation", "__version__", "translate"]
