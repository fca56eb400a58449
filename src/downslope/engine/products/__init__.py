"""Matrix products: the loops over register tiles, and the choice among them by shape."""
