import os
import subprocess
import sys
from pathlib import Path

import pytest

from downslope.engine.cpu import TARGET

HERE = Path(__file__).parent
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma"}


@pytest.mark.parametrize("target", [{"NUMBA_CPU_NAME": "generic"}, AVX2], ids=["generic", "avx2"])
def test_products_and_gradients_are_right_at_other_vector_widths(target):
    if target is AVX2 and not TARGET.has("avx2"):
        pytest.skip("this CPU cannot run AVX2")
    tests = [HERE / "test_products.py", f"{HERE.parent / 'nn' / 'test_gradients.py'}::test_wide_layers"]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests]
    done = subprocess.run(command, env={**os.environ, **target}, capture_output=True, text=True, timeout=500)
    assert done.returncode == 0, done.stdout
