"""Inner loops: the products of a panel of rows with a few vectors, and the means to compile more.

`values` and `language` are what a kernel is written in, and `building` turns it into machine code.
"""
