from importlib.metadata import version

import downslope as ds


def test_importing_loads_nothing_heavy(run_python):
    code = "import sys, downslope; print([name for name in ('numpy', 'numba', 'sklearn') if name in sys.modules])"
    assert run_python(code) == "[]"


def test_every_public_name_exists():
    assert "Network" in ds.__all__
    assert all(getattr(ds, name) is not None for name in ds.__all__)
    assert ds.__version__ == version("downslope")
