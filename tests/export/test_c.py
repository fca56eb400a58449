"""What a C file promises beyond its predictions: to C++, Fortran and small machines, and about users' names."""

import ast
import json
import re

import numpy as np
import pandas as pd
import pytest
from compilers import STRICT, in_c, run
from scipy import special

import downslope as ds

pytestmark = pytest.mark.filterwarnings("ignore::downslope.errors.DataWarning")

FUNCTIONS = {name: getattr(np, name) for name in ("exp", "expm1", "tanh", "log1p", "sin", "cos")} | {"erf": special.erf}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("words", ["gcc", "clang", "gcc -O3 -ffast-math", "clang -ffast-math"])
def test_its_own_functions_are_right_to_a_few_last_places(tmp_path, dtype, words):
    x, rng, eps = ds.Input(500), np.random.default_rng(0), np.finfo(dtype).eps
    model = ds.Model(x, [getattr(ds.ops, name)(x) for name in FUNCTIONS], dtype=dtype)
    X = np.stack([rng.uniform(-8, 8, 500), rng.uniform(-80, 80, 500), rng.normal(size=500) * np.logspace(-20, 0, 500)])
    is_fast = "fast" in words
    X[0, :9] = 0 if is_fast else [np.nan, np.inf, -np.inf, 0, -1, 1000, -1000, 88.7, 709.7]
    X = X.astype(dtype).astype(float)
    if is_fast:
        X = np.abs(X)
    found = np.split(in_c(model, tmp_path, *words.split())(input=X)["output"], len(FUNCTIONS), axis=1)
    for (name, function), values in zip(FUNCTIONS.items(), found, strict=True):
        with np.errstate(all="ignore"):
            expected = function(X).astype(dtype)
        floor = eps if name in ("sin", "cos") else 0
        relative, absolute = (100 * eps, 100 * eps) if is_fast else (5 * eps, floor)
        np.testing.assert_allclose(values, expected, relative, absolute, err_msg=name)


@pytest.mark.parametrize("level", ["-O1", "-O2", "-O3"])
def test_joined_comparisons_do_not_crash_gcc(tmp_path, level):
    x, X = ds.Input(8), np.arange(-12, 12).reshape(3, 8) / 4
    h, H = ds.ops.clip(x, -1, 1), X.clip(-1, 1)
    model = ds.Model(x, ds.ops.minimum((h > -1) & ~(h == 0.5), 1) / 2, dtype="float64")
    np.testing.assert_array_equal(in_c(model, tmp_path, "gcc", level)(input=X)["output"], ((H > -1) & (H != 0.5)) / 2)


def test_a_microcontroller_gets_no_state_no_double_and_a_small_stack(tmp_path):
    x = ds.Input(3)
    deep = ds.Network([3, *[64] * 9], ["tanh", "gelu", "softplus", "sine"] * 2, layer_norm=True)
    ds.export_model(ds.Model(x, deep(x) + sum(ds.Dense(64, "relu")(x) for _ in range(8))), tmp_path / "net.c")
    assert "double" not in (tmp_path / "net.c").read_text()
    run("gcc", "-std=c99", *STRICT, "-Os", "-Wvla", "-Wstack-usage=1200", "-c", "net.c", folder=tmp_path)
    symbols = [line.split()[-2:] for line in run("nm", "net.o", folder=tmp_path).splitlines()]
    assert {kind for kind, _ in symbols} <= set("rRtTUsS")  # constants, code, and what is called
    assert {name.strip("_") for kind, name in symbols if kind == "T"} == {"net_predict"}
    from_compilers = {"memcpy", "memset", "stack_chk_fail", "stack_chk_guard", "GLOBAL_OFFSET_TABLE"}
    assert {name.strip("_") for kind, name in symbols if kind == "U"} <= {"sqrtf", *from_compilers}


NAMES = [
    "*/ oops /*",
    "/*/",
    'a "b" \\',
    "what??/",
    "line\nbreak",
    "nul\0inside",
    "größe",
    "大小",
    "%s$x",
    "\u202eevil",
]


@pytest.fixture(scope="module")
def odd():
    """Odd texts as columns, as categories and as classes."""
    texts, rng = [*NAMES, "é1", "x" * 5000, "nul"], np.random.default_rng(0)
    X = pd.DataFrame({name: rng.normal(size=260) for name in NAMES[1:]} | {NAMES[0]: texts * 20})
    y = np.roll(texts * 20, 1).tolist()
    return ds.TabularClassifier(hidden=(8,), epochs=200, effort="fast").fit(X, y), X


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_users_names_stay_text(odd, tmp_path, compiler):
    model, X = odd
    X = X[X[NAMES[0]] != "nul\0inside"][:24]  # C cannot pass it, and it must not be taken for "nul".
    found = in_c(model, tmp_path, compiler)(numbers=X[NAMES[1:]].to_numpy(), categories=X[NAMES[:1]].to_numpy())
    np.testing.assert_allclose(found["output"], model.predict_proba(X), atol=1e-5)
    assert found["label"] == [label.partition("\0")[0] for label in model.predict(X)]
    assert len(set(found["label"])) > 9
    header, _, rest = (tmp_path / "model.c").read_text("utf-8").partition("*/")
    assert rest.isascii()
    assert json.loads(re.search(r"/\* Metadata: (.*) \*/", rest)[1]) == {"classes": model.classes_.tolist()}
    quoted = re.findall(r'\[\d+\] ("(?:\\.|[^"\\])*")', header)
    shown = [ast.literal_eval(re.sub(r"(\\\\)|\\(?=[*/?])", r"\1", text)) for text in quoted]
    assert shown == [*model.model_.features[:-1], NAMES[0], *model.classes_]


def test_a_model_with_blanks_refuses_options_that_would_lose_them(odd, tmp_path):
    with pytest.raises(AssertionError, match="-fno-finite-math-only"):
        in_c(odd[0], tmp_path, "gcc", "-ffast-math")


STEMS = {
    "my-net.v2": "my_net_v2",
    "2026 fit": "model_2026_fit",
    "_größe": "gro_e",
    "模型": "model",
    "int": "int",
    "x" * 200: "x" * 48,
}


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_files_with_odd_names_can_all_be_included_in_cpp(odd, tmp_path, compiler):
    net = ds.Network([2, 5, 2], "tanh")
    for stem in STEMS:
        ds.export_model(net, tmp_path / f"{stem}.c")
    ds.export_model(odd[0], tmp_path / "table.c")
    includes = "".join(f'#include "{stem}.c"\n' for stem in [*STEMS, "table"])
    calls = "".join(f"{prefix}_predict(x, x);" for prefix in STEMS.values())  # Each writes over its input.
    main = f'int main() {{ float x[] = {{1, 2}}; {calls} std::printf("%.9g", double(x[0])); }}'
    (tmp_path / "main.cpp").write_text(f"#include <cstdio>\n{includes}{main}\n", "utf-8")
    run(compiler, "-std=c++11", *STRICT, "main.cpp", "-o", "main", folder=tmp_path)
    x = np.array([[1.0, 2.0]])
    for _ in STEMS:
        x = net.predict(x)
    assert float(run(tmp_path / "main")) == pytest.approx(x[0, 0], abs=1e-5)


def test_fortran_calls_through_the_headers_interface(odd, tmp_path):
    (table, X), long = odd, "x" * 48
    single, double = ds.Network([2, 5, 2], "tanh"), ds.Network([2, 5, 2], "tanh", dtype="float64")
    interfaces = ""
    for stem, model in {long: single, "double": double, "table": table}.items():
        ds.export_model(model, tmp_path / f"{stem}.c")
        run("gcc", "-c", f"{stem}.c", folder=tmp_path)
        found = re.search(
            r"^ \* +interface$.*?end interface\n", (tmp_path / f"{stem}.c").read_text("utf-8"), re.M | re.S
        )
        interfaces += found[0].replace(" * ", "")
    (tmp_path / "main.f90").write_text(f"""
        program main
          use, intrinsic :: iso_c_binding
          implicit none
          {interfaces}
          real(c_float) :: y(2)
          real(c_double) :: z(2), p(13)
          character(20), target :: text
          integer :: i, best
          text = "what??/" // c_null_char
          call {long}_predict([1.0, 2.0], y)
          call double_predict([1d0, 2d0], z)
          best = table_predict([(0.5d0, i = 1, 9)], [c_loc(text)], p)
          print *, y, z, best, p
        end program
    """)
    objects = f"{long}.o", "double.o", "table.o"
    run("gfortran", "-std=f2008", "-Wall", "-Werror", "main.f90", *objects, "-o", "main", folder=tmp_path)
    (p,) = table.predict_proba(pd.DataFrame([[0.5] * 9 + ["what??/"]], columns=X.columns))
    expected = [*single.predict([[1, 2]])[0], *double.predict([[1, 2]])[0], p.argmax(), *p]
    assert [*map(float, run(tmp_path / "main").split())] == pytest.approx(expected, abs=1e-5)
