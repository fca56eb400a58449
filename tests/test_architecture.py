"""Imports point one way, and equations know nothing of memory."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "downslope"
FLOORS = [
    "cli",
    "playground",
    "experiments landscapes",
    "estimators export",
    "search",
    "tables rl",
    "workers",
    "models",
    "training",
    "nn ops",
    "engine.lowering",
    "engine.kernels",
    "engine.products",
    "engine.runtime",
    "engine.compiler",
    "engine.language",
    "engine",
]
"""From the top. Modules that are not listed serve all, and lie below."""
EQUATIONS = [*(SOURCE / "nn").glob("*.py"), SOURCE / "ops.py", *(SOURCE / "rl").glob("*/equations.py")]


def name_of(path):
    return ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix("__init__").rstrip(".")


def imports_in(path):
    """Those inside functions and those for type checkers count too."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "downslope":
            module = node.module.partition(".")[2]
            for alias in node.names:
                inner = f"{module}.{alias.name}".lstrip(".")
                yield inner if inner in MODULES else module


def floor_of(module):
    for floor, names in enumerate(FLOORS):
        if any(f"{module}.".startswith(f"{name}.") for name in names.split()):
            return floor
    return len(FLOORS)


MODULES = {name_of(path): path for path in SOURCE.rglob("*.py")}
IMPORTS = {name: set(imports_in(path)) - {"", name} for name, path in MODULES.items() if name}


def test_imports_point_down():
    upward = [(name, other) for name, others in IMPORTS.items() for other in others if floor_of(other) < floor_of(name)]
    assert [pair for pair in upward if pair[0] != "loading"] == []


def test_no_files_import_each_other_in_a_circle():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(IMPORTS)


@pytest.mark.parametrize("path", EQUATIONS, ids=name_of)
def test_equations_name_no_plan_buffer_or_vector(path):
    assert (
        re.findall(r"\b(?:plan|buffer|simd|slab|lane|kernel|thread)s?\b", path.read_text("utf-8"), re.IGNORECASE) == []
    )
    of_the_engine = {module for module in IMPORTS[name_of(path)] if module.startswith("engine.")}
    assert of_the_engine <= {"engine.tracing", "engine.shapes", "engine.compiler.fingerprint"}
