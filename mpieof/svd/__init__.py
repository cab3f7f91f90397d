"""The leading singular triplets of a matrix or an operator: no files and no climate."""
