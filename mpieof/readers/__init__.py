"""A file or folder for each format, and a row in the table `FORMATS`."""

import os

# Many parallel file systems have no locks, and no file here is read while it is being written.
os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")
