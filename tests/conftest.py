import gc
import os
import signal
import subprocess
import sys
import textwrap

import pytest
from hypothesis.internal.conjecture import providers

# A shell starts background jobs with Ctrl-C ignored, and the tests that press it would never end.
signal.signal(signal.SIGINT, signal.default_int_handler)
gc.set_threshold(50_000, 20, 100)  # With so many libraries imported, collecting took a sixth of the time.
# Hypothesis would also draw the constants of whichever modules are imported, so a seed would not fix the examples.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture
def run_python(tmp_path):
    """Run code in a new interpreter, in an empty folder, and return what it prints."""

    def run(code, **environment):
        script = tmp_path / "script.py"
        script.write_text(textwrap.dedent(code), encoding="utf-8")
        variables = {**os.environ, **{name: str(value) for name, value in environment.items()}}
        done = subprocess.run(
            [sys.executable, script], cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
