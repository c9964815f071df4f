"""Linear algebra to CSL: library regions, and the loops that matrix products have joined."""

from f2wse.backend.linalg.compiler import compile_library
from f2wse.backend.linalg.demands import most_entries
from f2wse.backend.linalg.joined import compile_joined
from f2wse.backend.linalg.outlook import describe, describe_matrices

__all__ = ["compile_joined", "compile_library", "describe", "describe_matrices", "most_entries"]
