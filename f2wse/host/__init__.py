"""The host side: Fortran splicing, build files and the launcher."""
