"""Fortran stencils on the Cerebras Wafer-Scale Engine."""
