"""The files that mpieof writes, whole or not at all."""
