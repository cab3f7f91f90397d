"""The areas and thicknesses of cells, and the weights that follow from them."""
