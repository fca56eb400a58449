"""Compiles exported C, and calls it knowing only what its header comment says."""

import ctypes
import os
import re
import shutil
import subprocess
from itertools import count

import numpy as np
import pytest

import downslope as ds

STRICT = "-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow", "-Wconversion", "-Wdouble-promotion"
TYPES = {"float": np.float32, "double": np.float64, "int": np.intc}
_numbers = count()  # A library's name is loaded only once.


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            (pytest.fail if os.environ.get("DOWNSLOPE_REQUIRE_COMPILERS") else pytest.skip)(f"This needs {program}.")


def run(*words, folder=None):
    """What a program prints. It must succeed."""
    require(words[0])
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, errors="replace", timeout=300)
    assert done.returncode == 0, done.stderr[:3000]
    return done.stdout


def in_c(model, folder, compiler="gcc", *options, stem="model"):
    """A function from rows for each input argument to rows for each output, and to "returned" and "label"."""
    source, binary = folder / f"{stem}.c", folder / f"{next(_numbers)}.so"
    ds.export_model(model, source)
    run(compiler, "-std=c99", *STRICT, "-O2", *options, "-fPIC", "-c", source, "-o", binary.with_suffix(".o"))
    run(compiler, "-shared", binary.with_suffix(".o"), "-o", binary, "-lm")
    header, library = source.read_text("utf-8").partition("*/")[0], ctypes.CDLL(binary)
    result, prefix, listed = re.search(r"(void|int) (\w+)_predict\((.*)\);", header).groups()
    kinds = {name: kind for kind, name in re.findall(r"(float|double|int|char) (?:\*const )?\*(\w+)", listed)}
    sizes = {name: int(size) for name, size in re.findall(r"^ \* (\w+)\[(\d+)\]", header, re.MULTILINE)}

    def call(**inputs):
        n_rows = len(next(iter(inputs.values())))
        outputs = {name: np.zeros((n_rows, sizes[name]), TYPES[kinds[name]]) for name in kinds if name not in inputs}
        rows = inputs | outputs
        assert all(np.shape(rows[name]) == (n_rows, sizes[name]) for name in kinds)
        predict = library[f"{prefix}_predict"]
        returned = [predict(*(_pointer(rows[name][row], kinds[name]) for name in kinds)) for row in range(n_rows)]
        if f"{prefix}_label(" in header:
            (label := library[f"{prefix}_label"]).restype = ctypes.c_char_p
            outputs["label"] = [label(position).decode() for position in returned]
            assert label(-1) is label(outputs["output"].shape[1]) is None
        return outputs | ({"returned": returned} if result == "int" else {})

    return call


def _pointer(row, kind):
    if kind == "char":
        return (ctypes.c_char_p * len(row))(*(None if text is None else text.encode() for text in row))
    return np.ascontiguousarray(row, TYPES[kind]).ctypes
