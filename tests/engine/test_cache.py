import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import downslope as ds
from downslope.engine.compiler import cache
from downslope.engine.compiler.linker import on_compile

PREDICT = """
import sys
import downslope as ds

net = ds.Network([1, 1], output=sys.argv[1] if sys.argv[1:] else "sigmoid", initializer=ds.Constant(1))
print(round(float(net.predict([[0.5]])[0, 0]), 4), "numba" in sys.modules)
"""
TRAIN = """
import sys
import downslope as ds

X, y = ds.datasets.spirals(100)
net = ds.Network([2, 9, 3], "tanh", "softmax", dropout=0.1)
print(ds.train(net, X, y, epochs=2).loss, "numba" in sys.modules)
"""


@pytest.fixture
def folder(tmp_path):
    """A private copy of the warm cache, which spares these tests most of the compiling."""
    for activation in ("sigmoid", "tanh"):
        ds.Network([1, 1], output=activation).predict([[0]])
    path = tmp_path / "cache"
    shutil.copytree(cache.folder(), path, ignore=shutil.ignore_patterns(".*"))
    path.chmod(0o700)
    return path


def test_a_second_process_trains_alike_without_importing_numba(run_python):
    first, second = run_python(TRAIN), run_python(TRAIN)
    assert second == first.replace("True", "False")
    assert second.endswith("False")


def test_damaged_files_are_compiled_again_by_processes_that_start_together(folder, tmp_path, run_python):
    for path in folder.glob("fused*"):
        path.write_bytes(path.read_bytes()[:-100])
    for path in folder.glob("launch*"):
        path.write_bytes(b"")
    environment = {**os.environ, "DOWNSLOPE_CACHE_DIR": str(folder)}
    processes = [
        subprocess.Popen([sys.executable, "-c", PREDICT, name], env=environment, stdout=subprocess.PIPE, text=True)
        for name in ("sigmoid", "tanh", "sigmoid")
    ]
    assert [p.communicate()[0].strip() for p in processes] == ["0.6225 True", "0.4621 True", "0.6225 True"]
    assert run_python(PREDICT, DOWNSLOPE_CACHE_DIR=folder) == "0.6225 False"


def test_an_edited_formula_runs(folder, tmp_path, run_python):
    package = shutil.copytree(Path(ds.__file__).parent, tmp_path / "downslope")  # beside the script, so it comes first
    assert run_python(PREDICT, DOWNSLOPE_CACHE_DIR=folder) == "0.6225 False"
    source = package / "nn" / "operations.py"
    source.write_text(source.read_text("utf-8").replace("where(x > 0, 1, exp", "where(x > 0, 10, exp"), "utf-8")
    assert run_python(PREDICT, DOWNSLOPE_CACHE_DIR=folder) == "6.2246 True"


def test_it_works_without_a_place_for_the_cache(tmp_path, run_python):
    (tmp_path / "file").touch()
    assert run_python(PREDICT, DOWNSLOPE_CACHE_DIR=tmp_path / "file" / "cache") == "0.6225 True"


def test_a_user_without_a_home_has_no_cache(monkeypatch):
    def no_home(*_, **__):
        raise RuntimeError("Could not determine home directory.")

    monkeypatch.delenv("DOWNSLOPE_CACHE_DIR", raising=False)
    monkeypatch.setattr(cache, "user_cache_path", no_home)
    assert cache.fetch("kernel") is None


def test_code_from_other_options_of_numba_is_kept_apart_and_its_jit_cannot_be_disabled(folder, run_python):
    before = set(folder.iterdir())
    assert run_python(PREDICT, DOWNSLOPE_CACHE_DIR=folder, NUMBA_LOOP_VECTORIZE=0, NUMBA_DISABLE_JIT=1) == "0.6225 True"
    assert set(folder.iterdir()) > before


def test_cached_kernels_take_no_mathematics_from_the_c_library():
    ds.train(ds.Network([1, 1]), [0], [0], optimizer="adam", updates=1)
    kernels = [cache.fetch(path.name) for path in cache.folder().glob("update-*")]
    assert any(not {"pow", "powf"} & {*kernel.imports} and b"pow" not in kernel.code for kernel in kernels if kernel)


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
def test_a_folder_that_others_can_write_is_neither_read_nor_written(tmp_path, monkeypatch):
    monkeypatch.setenv("DOWNSLOPE_CACHE_DIR", str(tmp_path))
    kernel = cache.ObjectCode("entry", ["pow"], b"\ncode\n")
    cache.keep("one", kernel)
    assert cache.fetch("one") == kernel
    tmp_path.chmod(0o777)
    cache.keep("two", kernel)
    assert cache.fetch("one") is None
    assert [path.name for path in tmp_path.iterdir()] == ["one"]


def test_new_architectures_and_array_layouts_compile_nothing():
    def work(sizes, batch_size, X):
        net = ds.Network(sizes, "relu", "softmax")
        ds.train(net, X, np.arange(len(X)) % 2, batch_size=batch_size, epochs=1, threads=1)
        return net.predict(X, threads=1)

    X = np.random.default_rng(0).integers(0, 3, (5000, 20))
    for batch_size in (1, 1000, 64):  # These reach every kernel of such a network.
        expected = work([20, 64, 64, 2], batch_size, X.astype("float32"))
    compiled = []
    frozen = X.astype("float32")
    frozen.flags.writeable = False
    with on_compile(lambda: compiled.append(1)):
        for twin in (X, frozen, np.asfortranarray(frozen), np.repeat(frozen, 2, axis=1)[:, ::2], X.tolist()):
            np.testing.assert_array_equal(work([20, 64, 64, 2], 64, twin), expected)
        for sizes, batch_size in [([20, 3], 7), ([20, 300, 1, 17, 5], 333), ([20, 33, 33, 2], 2)]:
            work(sizes, batch_size, X[:500])
    assert compiled == []
