"""What calamine does not tell of an .ods file: how far its sheets reach, before it allocates, and what is merged."""

import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from xml.parsers import expat

Corner = tuple[int, int]
"""A row and a column, from 0."""


@dataclass
class Outline:
    n_rows: int = 0
    n_columns: int = 0
    n_filled: int = 0
    """Of the cells that are written out. A repeated one counts once."""
    merged: list[tuple[Corner, Corner]] = field(default_factory=list)


def outlines(path: Path) -> dict[str, Outline]:
    """By the sheets' titles."""
    found: dict[str, Outline] = {}
    sheet, top, bottom, right = Outline(), 0, 0, 0

    def start(tag: str, given: dict[str, str]) -> None:
        nonlocal sheet, top, bottom, right
        if tag == "table:table":
            sheet, bottom = found.setdefault(given.get("table:name", ""), Outline()), 0
        elif tag == "table:table-row":
            top, bottom, right = bottom, bottom + int(given.get("table:number-rows-repeated", 1)), 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            left, right = right, right + int(given.get("table:number-columns-repeated", 1))
            if "office:value-type" in given:
                sheet.n_rows, sheet.n_columns, sheet.n_filled = bottom, max(sheet.n_columns, right), sheet.n_filled + 1
                height = int(given.get("table:number-rows-spanned", 1))
                width = int(given.get("table:number-columns-spanned", 1))
                if height * width > 1:
                    sheet.merged.append(((top, left), (top + height - 1, left + width - 1)))

    parser = expat.ParserCreate()
    parser.StartElementHandler = start
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as xml:
        parser.ParseFile(xml)
    return found
