"""What the machine offers: vector registers and cores."""

import os
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm

CACHE_LINE = 64


class Target(NamedTuple):
    """The CPU that Numba compiles for."""

    triple: str
    name: str
    features: str

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def is_arm(self) -> bool:
        return self.triple.startswith(("aarch64", "arm64"))


def _target() -> Target:
    """Read Numba's settings by Numba's rules, since importing it would add a second to every start."""
    name = os.environ.get("NUMBA_CPU_NAME", llvm.get_host_cpu_name())
    try:
        host = "" if name.lower() == "generic" else llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # LLVM cannot list features on every system.
        host = ""
    if os.environ.get("NUMBA_ENABLE_AVX") == "0":
        host = host.replace("+avx", "-avx")
    return Target(llvm.get_process_triple(), name, os.environ.get("NUMBA_CPU_FEATURES", host))


TARGET = _target()
VECTOR_BYTES = 64 if TARGET.has("avx512f") else 32 if TARGET.has("avx") or TARGET.has("avx2") else 16
N_REGISTERS = 32 if TARGET.has("avx512f") or TARGET.is_arm else 16

# AMD's cores, which alone have SSE4a, take twice as many products in bfloat16. Intel's vector units take no more.
HAS_QUICK_BFLOAT16 = VECTOR_BYTES == 64 and TARGET.has("avx512bf16") and TARGET.has("sse4a")


@cache
def _n_cores() -> int:
    from joblib import cpu_count  # Slow to import, and small fits never ask.

    return int(cpu_count())


def default_threads() -> int:
    """The cores that affinity and container limits allow, capped by OMP_NUM_THREADS, which joblib's workers set."""
    limit = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(_n_cores(), int(limit)) if limit.isdigit() and int(limit) > 0 else _n_cores()
