"""The kinds of result: a file for each, and a row in `table.py`."""
