"""MLIR's stencil dialect, in and out. Only this package imports xDSL, which is an optional extra."""
