"""Files and data frames as tables of cells, and the ways in which people spell numbers and dates."""
