"""GRIB 1 and 2, through ecCodes. All the files of a run make one dataset."""
