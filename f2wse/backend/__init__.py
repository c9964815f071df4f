"""Stencil IR and sizes to CSL: placement, exchanges, vector operations, buffers and tasks."""
