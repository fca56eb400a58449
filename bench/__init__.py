"""Benchmarks. `python -m bench` runs every part, and `python -m bench.PART` runs one."""

import os

# Some machines set these for reproducibility. They hold the peers' OpenBLAS below its best, so they go before it loads.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)
