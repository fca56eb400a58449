import ast
import sys
import tomllib
from importlib.metadata import packages_distributions, version
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import downslope as ds


def test_importing_loads_nothing_heavy(run_python):
    code = "import sys, downslope; print([name for name in ('numpy', 'numba', 'sklearn') if name in sys.modules])"
    assert run_python(code) == "[]"


def test_every_public_name_exists():
    assert "Network" in ds.__all__
    assert all(getattr(ds, name) is not None for name in ds.__all__)
    assert ds.__version__ == version("downslope")


def imports():
    """Each name that the source imports, with its modules before it."""
    for path in Path(ds.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None)
                yield from (".".join(filter(None, [module, alias.name])) for alias in node.names)


def test_no_private_name_of_scikit_learn_is_imported():
    names = [name for name in imports() if name.startswith("sklearn.")]
    assert "sklearn.base.BaseEstimator" in names
    assert [name for name in names if "._" in name] == []


def test_every_package_that_is_imported_is_declared():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    extras = (
        line for name in ("cluster", "onnx", "sweep", "tensorboard") for line in project["optional-dependencies"][name]
    )
    declared = {canonicalize_name(Requirement(line).name) for line in (*project["dependencies"], *extras)}
    providers = packages_distributions()
    packages = {name.partition(".")[0] for name in imports()} - sys.stdlib_module_names - {"downslope"}
    assert [name for name in packages if not declared & set(map(canonicalize_name, providers.get(name, [])))] == []
