"""Inner loops: products with a few vectors, and the work of reading and of preparing rows.

`values` and `language` are what a kernel is written in, and `building` turns it into machine code.
A kernel depends on nothing outside this folder but its arguments. `choice` says when NumPy is used.
"""
