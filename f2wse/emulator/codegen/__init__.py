"""Turns a checked PE program into a Python module."""
