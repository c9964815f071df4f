"""Grids of different spacing: each spacing of each axis becomes an axis of its own, with its own tile."""
