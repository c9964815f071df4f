"""Plausible index arrays."""

# Inputs for the folder's own test

Examples = dict
