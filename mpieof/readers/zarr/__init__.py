"""Zarr 2 and 3, through the zarr library: in a directory, in a zip file, or at a URL."""
