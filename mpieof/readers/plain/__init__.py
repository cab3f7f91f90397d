"""Matrices that have rows and columns, and no CF metadata."""
