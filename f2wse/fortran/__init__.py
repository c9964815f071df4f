"""Fortran text to a resolved tree: source forms, cpp, fparser, symbols, kinds and constants."""
