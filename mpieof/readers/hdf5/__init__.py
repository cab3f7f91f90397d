"""HDF5: plain matrices, and the reading of chunks that NetCDF-4 shares with them."""
