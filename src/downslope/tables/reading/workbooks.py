"""Excel and OpenDocument workbooks."""

import re
import zipfile
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from xml.parsers.expat import ExpatError

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from downslope.errors import InputError, suggestion
from downslope.options import advice, option
from downslope.tables.reading.frames import cell_of, packed
from downslope.tables.reading.layout import HEAD_ROWS, Row, header_index, is_blank, table_on
from downslope.tables.reading.opendocument import Corner, outlines
from downslope.tables.reading.table import Cell, Chunk, ReadOptions, Table, fold, quoted, text_of

MAX_EMPTY_CELLS = 4_000_000
"""A sheet is held as a full rectangle, at 40 bytes a cell. It may have this many, and ten for each filled one."""

_DIMENSION = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]+)(\d+)"')  # Some programs always state A1.
_FILLED_CELL = re.compile(rb'<(?:\w+:)?c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>(?!</)')


def read_workbook(path: Path, name: str, wanted: Sequence[str], options: ReadOptions) -> Table:
    try:
        with _opened(path, name) as book:
            title = book.named(options.sheet) if options.sheet else book.holding(wanted)
            rows = book.rows(title, wanted)
            name = f'{name}, sheet "{title}"' if len(book.book.sheet_names) > 1 else name
    except (CalamineError, OSError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        raise InputError(f"Cannot read {name} as a workbook: {error}.") from error

    def page() -> Generator[Row, None, None]:
        yield from enumerate(rows, 1)

    def chunks() -> Iterator[Chunk]:
        return (list(map(packed, chunk)) for chunk in table.chunks())

    table = table_on(page, name, wanted, options, [])
    return replace(table, chunks=chunks)


def sheet_titles(path: Path) -> list[str]:
    """Those of the tabs that one sees."""
    with _opened(path, path.name) as book:
        return book.titles()


@contextmanager
def _opened(path: Path, name: str) -> Iterator["_Book"]:
    """calamine reads every sheet of an .ods file as it opens it, so those are measured first."""
    try:
        sheets = outlines(path) if path.suffix.lower() == ".ods" else {}
    except (ExpatError, KeyError, ValueError) as error:
        raise InputError(f"Cannot read {name} as a workbook: {error}.") from error
    for title, sheet in sheets.items():
        if corner := _far_corner(sheet.n_columns, sheet.n_rows, sheet.n_filled):
            raise InputError(_too_sparse(title, name, corner))
    with CalamineWorkbook.from_path(path) as opened:
        yield _Book(opened, path, name, {title: sheet.merged for title, sheet in sheets.items()})


@dataclass
class _Book:
    book: CalamineWorkbook
    path: Path
    name: str
    merged: dict[str, list[tuple[Corner, Corner]]]
    """For the sheets whose merged cells calamine does not know."""

    def titles(self, hidden: bool = False) -> list[str]:
        sheets = (sheet for sheet in self.book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet)
        return [sheet.name for sheet in sheets if hidden or sheet.visible == SheetVisibleEnum.Visible]

    def named(self, sheet: str) -> str:
        """By its name, or by its number among the tabs that one sees."""
        by_name = {str(number): title for number, title in enumerate(self.titles(), 1)}
        by_name |= {fold(title): title for title in self.titles(hidden=True)}
        if fold(sheet) not in by_name:
            raise InputError(f'No sheet "{sheet}" in {self.name}. {suggestion(sheet, self.titles(hidden=True))}')
        return by_name[fold(sheet)]

    def holding(self, wanted: Sequence[str]) -> str:
        """The one sheet that has the most of the wanted names. A hidden one must have more than those in sight."""
        if len(titles := self.titles(hidden=True)) == 1:
            return titles[0]
        names, ranks = {fold(name) for name in wanted}, {}
        for title in titles:
            self._check_size(title)
            if head := self.book.get_sheet_by_name(title, load_merged_cells=False).to_python(nrows=HEAD_ROWS):
                n_names = max(len(names.intersection(fold(text_of(cell_of(cell))) for cell in row)) for row in head)
                ranks[title] = n_names, title in self.titles()
        best = [title for title, rank in ranks.items() if rank == max(ranks.values())]
        if not best:
            raise InputError("Every sheet of the workbook is empty.")
        if len(best) > 1:
            problem = "Several sheets have" if ranks[best[0]][0] else "No sheet has"
            remedy = advice("Choose among {} with {}.", quoted(best), option("sheet"))
            raise InputError(f"{problem} {quoted(wanted[:3])}.{remedy}")
        return best[0]

    def rows(self, title: str, wanted: Sequence[str]) -> list[list[Cell]]:
        self._check_size(title)
        knows_merges = title not in self.merged
        sheet = self.book.get_sheet_by_name(title, load_merged_cells=knows_merges)
        rows = [list(map(cell_of, row)) for row in sheet.to_python(skip_empty_area=False)]
        if rows:
            _unmerge(rows, sheet.merged_cell_ranges if knows_merges else self.merged[title], wanted)
        return rows

    def _check_size(self, title: str) -> None:
        if self.path.suffix.lower() in (".xlsx", ".xlsm") and (corner := _far_corner(*_extent(self.path, title))):
            remedy = advice("If it is on another sheet, give {}.", option("sheet"))
            raise InputError(_too_sparse(title, self.name, corner) + remedy)


def _too_sparse(title: str, name: str, corner: str) -> str:
    return (
        f'Sheet "{title}" of {name} has stray cells as far out as {corner}, with over {MAX_EMPTY_CELLS:,} empty ones '
        "between, which is the limit. Delete the rows and columns beyond the table, or copy it to a new workbook."
    )


def _unmerge(rows: list[list[Cell]], ranges: list[tuple[Corner, Corner]], wanted: Sequence[str]) -> None:
    """A merged cell holds its value in each row, and in each column unless it is a title, a name or a footnote."""
    ranges = [(first, last) for first, last in ranges if first[0] < len(rows) and first[1] < len(rows[0])]
    for (top, left), (bottom, _) in ranges:
        for row in rows[top + 1 : bottom + 1]:
            row[left] = rows[top][left]
    filled = [number for number, row in enumerate(rows) if not is_blank(row)][:HEAD_ROWS]
    header = filled[header_index([list(map(text_of, rows[number])) for number in filled], wanted)] if filled else 0
    for (top, left), (bottom, right) in ranges:
        for row in rows[top : bottom + 1] if top > header and right > left else ():
            if not is_blank(row[:left] + row[right + 1 :]):
                row[left : right + 1] = [row[left]] * len(row[left : right + 1])


def _far_corner(n_columns: int, n_rows: int, n_filled: int) -> str | None:
    """The last column and row of a sheet that is too sparse."""
    return f"{_column_letters(n_columns)}{n_rows}" if n_columns * n_rows > MAX_EMPTY_CELLS + 10 * n_filled else None


def _extent(path: Path, title: str) -> tuple[int, int, int]:
    """The columns, rows and filled cells of an .xlsx sheet that may be too sparse. calamine would first allocate."""
    with zipfile.ZipFile(path) as archive:
        if (member := _member_of(archive, title)) is None:
            return 0, 0, 0
        with archive.open(member) as xml:
            stated = _DIMENSION.search(xml.read(4096))
            if stated and _column_number(stated[1]) * int(stated[2]) <= MAX_EMPTY_CELLS + member.file_size / 10:
                return 0, 0, 0
            # The stated size counts cells that have only a format, so the filled ones are looked for.
            xml.seek(0)
            letters, last_row, n_filled = b"A", 1, 0
            for block in iter(partial(xml.read, 1 << 22), b""):
                if found := _FILLED_CELL.findall(block):
                    letters = max({letters, *(column for column, _ in found)}, key=_column_number)
                    last_row, n_filled = max(last_row, int(found[-1][1])), n_filled + len(found)
    return _column_number(letters), last_row, n_filled


def _member_of(archive: zipfile.ZipFile, title: str) -> zipfile.ZipInfo | None:
    members = {PurePosixPath(member.filename).name: member for member in archive.infolist()}
    if not {"workbook.xml", "workbook.xml.rels"} <= members.keys():
        return None
    sheets = ElementTree.fromstring(archive.read(members["workbook.xml"])).iterfind(".//{*}sheet")
    ids = {value for sheet in sheets if sheet.get("name") == title for key, value in sheet.items() if key[-3:] == "}id"}
    links = ElementTree.fromstring(archive.read(members["workbook.xml.rels"]))
    return next(
        (members.get(PurePosixPath(link.get("Target", "")).name) for link in links if link.get("Id") in ids), None
    )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters)))


def _column_letters(number: int) -> str:
    return _column_letters((number - 1) // 26) + chr(ord("A") + (number - 1) % 26) if number else ""
