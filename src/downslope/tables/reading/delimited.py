"""CSV and its relatives, compressed or not."""

import bz2
import csv
import gzip
import io
import lzma
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import charset_normalizer
import duckdb

from downslope.errors import InputError
from downslope.tables.reading.layout import HEAD_ROWS, Row, table_on
from downslope.tables.reading.table import ReadOptions, Table

MAX_LINE = 1 << 24
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_ENCODING_SAMPLE = 1 << 22
_DIALECT_SAMPLE = 1 << 15
_BACKSLASH = re.compile(r"\\(.)", re.DOTALL)


def _open_zip(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if len(members) != 1:
            raise InputError(f"{path.name} holds {len(members)} files. Unpack the one with the table.")
        return archive.open(members[0])


_OPENERS: dict[str, Callable[[Path, str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}


def read_delimited(path: Path, name: str, wanted: Sequence[str], options: ReadOptions) -> Table:
    encoding = options.encoding or _encoding(path, name)
    with _text(path, name, encoding) as text:
        sample = text.read(_DIALECT_SAMPLE)
    if "\0" in sample.partition("\n")[0]:
        raise InputError(f"{name} has zero bytes in its first line. If it is UTF-16, give --encoding utf-16-le.")
    separator, escapes_quotes = _dialect(sample)
    separator = options.separator or separator
    escaped = _escaped_characters(path, name, encoding, separator) if escapes_quotes else ""
    table = table_on(partial(_rows, path, name, encoding, separator, escaped), name, wanted, options)
    if escaped not in ("", '"'):
        table.notices.append(
            f'Read the backslashes in {name} as escapes, so that \\" is a quote and \\\\ one backslash.'
        )
    table.usual_decimal = "." if separator == "," else None
    if not options.encoding and not encoding.startswith("utf"):
        table.notices.append(guess := f"Read {name} as {encoding} text. If letters look wrong, give --encoding.")
        if any(not column.isascii() and table.find(column) is None for column in wanted):
            table.hint = guess
    return table


@contextmanager
def _bytes(path: Path, name: str) -> Iterator[IO[bytes]]:
    try:
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            yield file
    except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {name}: {getattr(error, 'strerror', None) or error}.") from error


@contextmanager
def _text(path: Path, name: str, encoding: str) -> Iterator[IO[str]]:
    try:
        with _bytes(path, name) as file, io.TextIOWrapper(file, encoding) as text:
            yield text
    except (UnicodeError, LookupError) as error:
        raise InputError(f"{name} cannot be read as {encoding} text. Give its --encoding, such as cp1252.") from error


def _lines(text: IO[str]) -> Iterator[str]:
    return iter(partial(text.readline, MAX_LINE), "")


def _encoding(path: Path, name: str) -> str:
    with _bytes(path, name) as file:
        sample = file.read(_ENCODING_SAMPLE)
        while sample and sample[-1] >= 0x80 and len(sample) < 2 * _ENCODING_SAMPLE and (more := file.read(4)):
            sample += more  # The sample must not end inside a character.
    # The first encoding that fits the bytes wins. Judged by how much it looks like prose, a column of a few labels
    # often does better in some code page than in its own UTF-8, so the chunk to judge is all but empty.
    match = charset_normalizer.from_bytes(
        sample, steps=1, chunk_size=1, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    ).best()
    if match is None:
        raise InputError(
            f"{name} is not text in Unicode or cp1252. Give its --encoding, such as gb18030, cp932 or cp1251, "
            "or give an Excel or Parquet file its usual ending."
        )
    return "utf-8-sig" if match.encoding == "utf_8" else match.encoding


def _dialect(sample: str) -> tuple[str, bool]:
    """The separator, and whether a backslash escapes quotes. Titles make lines uneven, so the sniffer is lenient."""
    lines = [_without_decimal_commas(line) for line in sample.split("\n")]
    with TemporaryDirectory() as folder, duckdb.connect(config={"threads": 1}) as database:
        path = Path(folder, "sample.csv")
        path.write_text("\n".join(lines[: min(HEAD_ROWS, len(lines) - 1)] or lines) + "\n", "utf-8")
        query = """SELECT Delimiter, Escape FROM sniff_csv(
            ?, all_varchar = true, header = false, null_padding = true, ignore_errors = true, comment = '')"""
        try:
            [(separator, escape)] = database.execute(query, [str(path)]).fetchall()
        except duckdb.Error:
            return ",", False  # Reading the rows then names the line that is at fault.
    return separator, escape == "\\"


def _escaped_characters(path: Path, name: str, encoding: str, separator: str) -> str:
    """What a backslash escapes in a file that writes its quotes so.

    Some programs escape only quotes, and others backslashes, separators and line breaks too. One backslash before
    anything else shows the first kind, unless it is the cell \\N, which the second kind writes for a blank.
    """
    escapable, found = f'"\\\n{separator}', {'"'}
    with _text(path, name, encoding) as text:
        for line in _lines(text):
            if "\\" in line:
                cells = (cell for cell in line.split(separator) if cell.strip() != "\\N")
                found.update(_BACKSLASH.findall(separator.join(cells)))
                if not found.issubset(escapable):
                    return '"'
    return "".join(sorted(found))


def _with_plain_backslashes_doubled(escaped: str, line: str) -> str:
    """The csv module drops every backslash, whatever follows it."""
    return re.sub(rf"(\\[{re.escape(escaped)}])|\\", lambda match: match[1] or "\\\\", line)


def _without_decimal_commas(line: str) -> str:
    """Commas that may all be inside numbers say nothing: "1,5;2,5" has more cells between commas than semicolons."""
    parts = re.split(r"([;\t|])", line)
    if len(parts) == 1:
        return line
    return "".join(part if re.search(r"(?<!\d),|,(?!\d)", part) else part.replace(",", ".") for part in parts)


def _rows(path: Path, name: str, encoding: str, separator: str, escaped: str) -> Generator[Row, None, None]:
    with _text(path, name, encoding) as text:
        lines, escape = _lines(text), "\\" if escaped else None
        if escaped:
            lines = (_with_plain_backslashes_doubled(escaped, line) if "\\" in line else line for line in lines)
        reader = csv.reader(lines, delimiter=separator, escapechar=escape, skipinitialspace=True, strict=True)
        end = 0
        try:
            for cells in reader:
                yield reader.line_num, cells
                end = reader.line_num
        except csv.Error as error:
            cause = "a quote that is not closed, or text after a closing quote"
            if "limit" in str(error):
                cause = f"a cell over the limit of {csv.field_size_limit():,} characters, or a quote that is not closed"
            hint = _backslash_hint(path, name, encoding, end)
            raise InputError(f"Line {end + 1} of {name} has {cause}.{hint}") from error


def _backslash_hint(path: Path, name: str, encoding: str, n_sound_lines: int) -> str:
    with _text(path, name, encoding) as text:
        if '\\"' not in next(islice(_lines(text), n_sound_lines, None), ""):
            return ""
    return ' Its \\" may be a quote, or a backslash that ends a cell. Save the file with quotes in cells written as "".'
