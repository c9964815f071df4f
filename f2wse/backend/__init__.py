"""Stencil IR and sizes to CSL: placement, exchanges, vector operations, buffers and tasks."""

from f2wse.backend.compiler import Program, compile_region

__all__ = ["Program", "compile_region"]
