"""Writing predictions as CSV that a spreadsheet opens without running anything."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import BinaryIO

from downslope.tables.reading.numbers import parse_number


def inert(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would take for a formula. A number is left as it is."""
    start = text.lstrip()
    if start[:1] not in tuple("=+-@＝＋－＠") or len(start) == 1:
        return text
    return text if parse_number(start.rstrip()) else f"'{text}"


def write_rows(file: BinaryIO, rows: Iterable[Sequence[str]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([inert(cell) for cell in row] for row in rows)
    file.write(text.getvalue().encode())
