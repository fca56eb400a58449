"""The whole of a C file: its header, its constants, its helpers and its function."""

import re

import numpy as np

from downslope.engine.tracing import Value, constant
from downslope.export.c.body import Body, Place
from downslope.export.c.definitions import Definitions, library
from downslope.export.c.header import Header
from downslope.export.c.text import identifier, json_comment, utf8
from downslope.export.statement import Export

_COMPARISONS = "greater", "greater_equal", "equal", "not_equal"


def c_file(export: Export, stem: str) -> bytes:
    prefix = identifier(stem)
    header, definitions = Header(export, prefix), Definitions(prefix)
    outputs, dtypes = export.listed()
    places = {
        port: Place(argument.name, start)
        for argument in header.arguments
        for port, start in zip(argument.ports, argument.starts, strict=False)
    }
    body = Body(definitions, dtypes, {port.value: places[port] for port in export.inputs})
    lines = body.statements(outputs, [(places.get(port), port.dtype) for port in export.outputs])
    unread = [one.name for one in header.arguments if not any(re.search(rf"\b{one.name}\b", line) for line in lines)]
    bodies = [[*(f"(void){name};" for name in unread), *lines]]
    if header.returned and (labels := header.returned.labels):
        texts = definitions.texts([utf8(str(label)) for label in labels])
        bodies.append([f"return position >= 0 && position < {len(labels)} ? {texts}[position] : 0;"])

    def part(name: str) -> str:
        return definitions.filled(library()[name], np.dtype(float))

    doubles = [value for value, dtype in dtypes.items() if dtype == np.float64]
    declared = "".join(f"{prototype};\n" for prototype in header.prototypes())
    parts = [
        header.comment(),
        part("start"),
        *([part("needs_nan")] if any(map(_needs_nan, dtypes)) else []),
        *([part("has_logic")] if any(_is_logic(value) for value in doubles) else []),
        *([part("needs_double")] if doubles else []),
        f'#ifdef __cplusplus\nextern "C" {{\n#endif\n{declared}#ifdef __cplusplus\n}}\n#endif',
        *definitions.arrays,
        *definitions.helpers.values(),
        *map(_function, header.prototypes(), bodies),
        part("end"),
        *([json_comment(export.metadata)] if export.metadata else []),
    ]
    return ("\n\n".join(parts) + "\n").encode()


def _function(prototype: str, lines: list[str]) -> str:
    return "\n".join([prototype, "{", *(f"    {line}" for line in lines), "}"])


def _needs_nan(value: Value) -> bool:
    """As a table's blanks and an agent's mask do. -ffast-math would silently take them for numbers."""
    asks_for_nan = value.op.name == "not_equal" and value.operands[0] is value.operands[1]
    return asks_for_nan or any(x.op is constant and not np.isfinite(x.setting).all() for x in value.operands)


def _is_logic(value: Value) -> bool:
    """Whether it compares the result of a comparison, as & | and ~ do."""
    compares = value.op.name in (*_COMPARISONS, "maximum", "minimum")
    return compares and any(x.op.name in _COMPARISONS for x in value.operands)
