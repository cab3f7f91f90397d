"""NetCDF files of either generation, as datasets."""
