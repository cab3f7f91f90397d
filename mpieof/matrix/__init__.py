"""A rank's rows: where they are kept, and the products with them."""
