"""Opening a file, or standard input, as a table."""

import glob
import shutil
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from downslope.errors import InputError, suggestion
from downslope.files import PathLike
from downslope.tables.reading.delimited import read_delimited
from downslope.tables.reading.layout import HEAD_ROWS, Row, table_on
from downslope.tables.reading.table import Chunk, ReadOptions, Stored, Table, fold, quoted, rows_per_chunk


@contextmanager
def open_table(source: PathLike, wanted: Sequence[str] = (), options: ReadOptions | None = None) -> Iterator[Table]:
    """Open a CSV, Excel or Parquet file, or "-". The `wanted` column names tell which row is the header."""
    path, name = Path(source), "standard input" if source == "-" else Path(source).name
    if source != "-" and (path.is_dir() or not path.exists()):
        raise InputError(f"Cannot read {source}: {'it is a folder' if path.is_dir() else 'there is no such file'}.")
    reader = _READERS.get(path.suffix.lower(), read_delimited)
    with ExitStack() as stack:
        if source == "-" or not path.is_file():
            # A table is read more than once and a pipe cannot be, so it is copied to disk first.
            pipe = sys.stdin.buffer if source == "-" else stack.enter_context(open(path, "rb"))
            path = Path(stack.enter_context(TemporaryDirectory()), f"input{path.suffix}")
            with open(path, "wb") as copy:
                shutil.copyfileobj(pipe, copy)
        yield reader(path, name, wanted, options or ReadOptions())


def _read_workbook(path: Path, name: str, wanted: Sequence[str], options: ReadOptions) -> Table:
    try:
        with CalamineWorkbook.from_path(path) as book:
            sheets = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
            chosen = _named_sheet(sheets, options.sheet, name) if options.sheet else _sheet_with(book, sheets, wanted)
            cells = book.get_sheet_by_name(chosen, load_merged_cells=False).to_python(skip_empty_area=False)
    except (CalamineError, OSError) as error:
        raise InputError(f"Cannot read {name} as a workbook: {error}.") from error

    def page() -> Generator[Row, None, None]:
        return ((number, [_cell_text(cell) for cell in row]) for number, row in enumerate(cells, 1))

    table = table_on(page, f'{name}, sheet "{chosen}"' if len(sheets) > 1 else name, wanted, options)
    table.is_typed = True
    return table


def _named_sheet(sheets: list[str], sheet: str, name: str) -> str:
    by_name = {str(number): title for number, title in enumerate(sheets, 1)} | {fold(title): title for title in sheets}
    if fold(sheet) not in by_name:
        raise InputError(f'No sheet "{sheet}" in {name}. {suggestion(sheet, sheets)}')
    return by_name[fold(sheet)]


def _sheet_with(book: CalamineWorkbook, sheets: list[str], wanted: Sequence[str]) -> str:
    """The one sheet that has the most of the wanted names."""
    if len(sheets) == 1:
        return sheets[0]
    names = {fold(name) for name in wanted}
    matches = {}
    for sheet in sheets:
        if head := book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(nrows=HEAD_ROWS):
            matches[sheet] = max(len(names.intersection(fold(_cell_text(cell)) for cell in row)) for row in head)
    best = [sheet for sheet, count in matches.items() if count == max(matches.values())]
    if not best:
        raise InputError("Every sheet of the workbook is empty.")
    if len(best) > 1:
        problem = "Several sheets have" if matches[best[0]] else "No sheet has"
        raise InputError(f"{problem} {quoted(wanted[:3])}. Choose among {quoted(best)} with --sheet.")
    return best[0]


def _cell_text(cell: object) -> str:
    if isinstance(cell, timedelta):
        return Stored(cell.total_seconds())
    return Stored(repr(cell).removesuffix(".0")) if isinstance(cell, float) else str(cell)


def _read_parquet(path: Path, name: str, wanted: Sequence[str], options: ReadOptions) -> Table:
    @contextmanager
    def selecting(expression: str, limit: str = "ALL") -> Iterator[duckdb.DuckDBPyConnection]:
        query = f"SELECT {expression} FROM read_parquet(?, hive_partitioning = false) LIMIT {limit}"
        try:
            with duckdb.connect(config={"threads": 1}) as database:
                database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
                yield database.execute(query, [glob.escape(str(path.resolve()))])
        except duckdb.Error as error:
            raise InputError(f"Cannot read {name} as Parquet: {str(error).splitlines()[0]}") from error

    def chunks() -> Iterator[Chunk]:
        with selecting("coalesce(CAST(COLUMNS(*) AS VARCHAR), '')") as result:
            while rows := result.fetchmany(rows_per_chunk(len(columns))):
                pairs = zip(zip(*rows, strict=True), fractional, strict=True)
                yield [np.array(_marked(texts) if is_fraction else texts, dtype=object) for texts, is_fraction in pairs]

    with selecting("*", limit="0") as result:
        columns = [description[0] for description in result.description]
        fractional = [str(kind).startswith(("FLOAT", "DOUBLE", "DECIMAL")) for _, kind, *_ in result.description]
    return Table(name, columns, chunks, options, is_typed=True)


def _marked(numbers: Sequence[str]) -> list[str]:
    """Only a point before three last digits could be taken for a thousands mark. Marking all doubles the reading."""
    return [Stored(text) if text[-4:-3] == "." else text for text in numbers]


_READERS = dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), _read_workbook) | {
    ".parquet": _read_parquet,
    ".pq": _read_parquet,
}
