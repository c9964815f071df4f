"""Resolved Fortran to regions: inlining, accesses, dependences and time loops."""
