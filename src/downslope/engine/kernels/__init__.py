"""The kernels that are neither products nor generated: rows in and out, look-ups and the update."""
