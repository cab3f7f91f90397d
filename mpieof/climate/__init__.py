"""Grids, time axes, samples and weights. Nothing here opens a file."""
