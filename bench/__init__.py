"""Benchmarks. `python -m bench` runs every part, and `python -m bench.PART` runs one."""

import os

# Some machines set these for reproducibility. They hold the peers' OpenBLAS below its best, so they go before it loads.
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)

# With BENCH_AVX2=1, an AVX-512 machine stands in for one without: each library is told to stop at AVX2.
if os.environ.get("BENCH_AVX2"):
    os.environ.update(
        NUMBA_CPU_NAME="haswell",
        NUMBA_CPU_FEATURES="+avx,+avx2,+fma",
        OPENBLAS_CORETYPE="Haswell",
        NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR",
        ATEN_CPU_CAPABILITY="avx2",
        MKL_ENABLE_INSTRUCTIONS="AVX2",
        ONEDNN_MAX_CPU_ISA="AVX2",
        # XLA's matrix libraries pick their own instructions, so they have to be switched off.
        XLA_FLAGS="--xla_cpu_max_isa=AVX2 --xla_cpu_experimental_ynn_fusion_type= --xla_cpu_use_xnnpack=false",
    )
