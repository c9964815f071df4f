"""Keeps real(8) answers right on a device that has the range of f32, and at most 48 bits."""
