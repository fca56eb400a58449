"""Everything that imports Numba. A process that finds its kernels in the disk cache never loads this package."""
