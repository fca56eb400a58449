"""Numbers, formulas and users' text as C spells them."""

import ast
import json
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import numpy as np

from downslope.export.statement import TEXT, DType

TYPES: dict[DType, str] = {
    np.dtype(np.float32): "float",
    np.dtype(np.float64): "double",
    np.dtype(np.int64): "int",
    TEXT: "char *const",
}
LONGEST_STRING = 4095
"""That C99 promises to compile."""
_LONGEST_PREFIX = 48  # Fortran's names have at most 63 letters.
_SIGNS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.BitOr: "|", ast.BitAnd: "&"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
}


def identifier(stem: str) -> str:
    """A file's stem as the start of a name that C, C++ and Fortran all take."""
    plain = "".join(char for char in unicodedata.normalize("NFKD", stem) if not unicodedata.combining(char))
    name = "_".join(re.findall("[A-Za-z0-9]+", plain))
    return (name if name[:1].isalpha() else f"model_{name}")[:_LONGEST_PREFIX].rstrip("_")


def utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def string(text: bytes) -> str:
    """A literal in ASCII. An octal escape ends after three digits, and "?" could start a trigraph."""
    return '"' + re.sub(rb'[^ -~]|["\\?]', lambda byte: b"\\%03o" % byte[0][0], text).decode() + '"'


def quoted(name: Any) -> str:
    return f'"{in_comment(name)}"'


def in_comment(name: Any) -> str:
    """A user's text, such that it cannot end the comment, start another, or hide the text around it."""
    shown = "".join(c if c.isprintable() and c not in '"\\' else ascii(c)[1:-1].replace('"', '\\"') for c in str(name))
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", r"\\", shown)


def json_comment(metadata: Mapping[str, Any]) -> str:
    text = json.dumps(metadata).replace("*", "\\u002a").replace("?", "\\u003f")
    return f"/* Metadata: {text} */"


def literals(numbers: Any, dtype: DType) -> list[str]:
    """The shortest that read back exactly."""
    with np.errstate(over="ignore"), np.printoptions(legacy=False):
        texts: list[str] = np.asarray(numbers, dtype).ravel().astype(str).tolist()
    suffix, cast = ("f", "") if dtype == np.float32 else ("", "(double)")
    special = {"inf": f"{cast}INFINITY", "-inf": f"-{cast}INFINITY", "nan": f"{cast}NAN"}
    return [special.get(text) or text + suffix for text in texts]


def expression(formula: str, operands: Mapping[str, str], functions: Any) -> str:
    """An operation's formula in C. `functions` gives the name in C of each function that it calls."""

    def spelled(node: ast.expr) -> str:
        match node:
            case ast.Name(name):
                return operands[name]
            case ast.Constant(int(number)):
                return str(number)
            case ast.UnaryOp(ast.UAdd(), x):
                return spelled(x)
            case ast.UnaryOp(ast.USub(), x):
                return f"-{inner(x)}"
            case ast.BinOp(x, sign, y) | ast.Compare(x, [sign], [y]):
                return f"{inner(x)} {_SIGNS[type(sign)]} {inner(y)}"
            case ast.Call(ast.Name("where"), [condition, x, y]):
                return f"{inner(condition)} ? {inner(x)} : {inner(y)}"
            case ast.Call(ast.Name(name), arguments):
                return f"{functions(name)}({', '.join(map(spelled, arguments))})"
        raise NotImplementedError(formula)

    def inner(node: ast.expr) -> str:
        text = spelled(node)
        is_whole = isinstance(node, ast.Name | ast.Constant | ast.Call) and " ? " not in text and text[0] != "-"
        return text if is_whole else f"({text})"

    return spelled(ast.parse(formula, mode="eval").body)
