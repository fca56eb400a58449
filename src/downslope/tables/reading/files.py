"""Opening a file, a folder of parts or standard input as a table."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from downslope.errors import InputError
from downslope.files import PathLike
from downslope.tables.reading.delimited import read_delimited
from downslope.tables.reading.parquet import read_parquet
from downslope.tables.reading.parts import read_parts
from downslope.tables.reading.table import ReadOptions, Table
from downslope.tables.reading.workbooks import read_workbook

_OTHER_FORMATS = {".rds", ".rdata", ".rda", ".sav", ".dta", ".sas7bdat", ".feather", ".orc", ".avro", ".json", ".jsonl"}


@contextmanager
def open_table(source: PathLike, wanted: Sequence[str] = (), options: ReadOptions | None = None) -> Iterator[Table]:
    """Open a CSV, Excel or Parquet file, a folder or "-". The `wanted` column names tell which row is the header."""
    path, options = Path(source), options or ReadOptions()
    name = "standard input" if source == "-" else path.name or str(source)
    if source != "-" and not path.exists():
        raise InputError(f"Cannot read {source}: there is no such file.")
    if source != "-" and path.is_dir():
        yield read_parts(path, name, wanted, options, _read_file)
        return
    with ExitStack() as stack:
        if source == "-" or not path.is_file():
            # A table is read more than once and a pipe cannot be, so it is copied to disk first.
            pipe = sys.stdin.buffer if source == "-" else stack.enter_context(open(path, "rb"))
            path = Path(stack.enter_context(TemporaryDirectory()), f"input{path.suffix}")
            with open(path, "wb") as copy:
                shutil.copyfileobj(pipe, copy)
        yield _read_file(path, name, wanted, options)


def _read_file(path: Path, name: str, wanted: Sequence[str], options: ReadOptions) -> Table:
    match path.suffix.lower():
        case ".xlsx" | ".xlsm" | ".xlsb" | ".xls" | ".ods":
            return read_workbook(path, name, wanted, options)
        case ".parquet" | ".pq":
            return read_parquet(path, name, options)
        case ending if ending in _OTHER_FORMATS:
            raise InputError(f"Cannot read {name}, a {path.suffix} file. Save the table as CSV, Excel or Parquet.")
        case _:
            return read_delimited(path, name, wanted, options)
