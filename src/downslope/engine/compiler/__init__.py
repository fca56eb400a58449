"""From a kernel to machine code. Only `linker`, `cache` and `fingerprint` are imported before Numba is needed."""
