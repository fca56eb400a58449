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
from collections import deque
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
from downslope.options import advice, option
from downslope.tables.reading.layout import HEAD_ROWS, Row, table_on
from downslope.tables.reading.plain import PlainRows, Run
from downslope.tables.reading.table import MAX_COLUMNS, ReadOptions, Table

MAX_ROW = 1 << 24
"""Characters."""
MAX_CELLS = 1 << 14
"""In a row, blank ones included: all that a spreadsheet can write."""

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
_ENCODING_SAMPLE = 1 << 22
_DIALECT_SAMPLE = 1 << 15
_CELLS_BEFORE_RUNS = 300_000  # A shorter file is read before Arrow would be imported.
_RUN_CHARACTERS = 1 << 21
_QUOTED_BETWEEN_SPACES = re.compile(r'"[^"\n]*"( "[^"\n]*")+\n')  # the header of R's write.table
_STRAY_QUOTE = re.compile(r'"(?<![^\t]")(?!(?:[^"\t]|"")*+"(?:\t|$))[^\t\n]*')  # starts a cell, and does not enclose it
_JOINED = (
    "Read lines {} to {} as one row, since a quote opens on the first and closes on the last. "
    "If they are separate rows, remove such quotes."
)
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
        raise InputError(
            f"{name} has zero bytes in its first line.{_or_utf8('If it is UTF-16, give {}.', 'utf-16-le')}"
        )
    separator, escapes_quotes = _dialect(sample)
    separator = options.separator or (" " if _QUOTED_BETWEEN_SPACES.match(sample) else separator)
    escaped = _escaped_characters(path, name, encoding, separator) if escapes_quotes else ""
    # Among commas, a cell too many may be a decimal comma. R shows its row names by their quotes.
    is_like_r = separator != "," or (sample.startswith('"') and '\n"' in sample)
    notices: list[str] = []
    page = partial(_rows, path, name, encoding, separator, escaped, notices)
    table = table_on(page, name, wanted, options, notices, is_like_r)
    if escaped not in ("", '"'):
        table.notices.append(
            f'Read the backslashes in {name} as escapes, so that \\" is a quote and \\\\ one backslash.'
        )
    table.usual_decimal = "." if separator == "," else None
    if not options.encoding and not encoding.startswith("utf"):
        table.notices.append(guess := f"Read {name} as {encoding} text." + _or_utf8("If letters look wrong, give {}."))
        if any(not column.isascii() and table.find(column) is None for column in wanted):
            table.hint = guess
    return table


def _or_utf8(template: str, encoding: str | None = None) -> str:
    return advice(template, option("encoding", encoding), otherwise="Save it as UTF-8 to be sure.")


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
    except LookupError as error:
        raise InputError(f'There is no encoding "{encoding}". Usual ones are utf-8, cp1252 and utf-16.') from error
    except UnicodeError as error:
        with _bytes(path, name) as file, io.TextIOWrapper(file, encoding, errors="replace") as text:
            line = _first_line_with("\ufffd", text)
        raise InputError(
            f"Line {line} of {name} is not {encoding.removesuffix('-sig')} text. Mend it, or save the file as UTF-8."
            + advice("With {} any file opens, though some letters may look wrong.", option("encoding", "latin-1"))
        ) from error


def _lines(text: IO[str]) -> Iterator[str]:
    return iter(partial(text.readline, MAX_ROW + 1), "")


def _first_line_with(character: str, text: IO[str]) -> int:
    try:
        return next((number for number, line in enumerate(_lines(text), 1) if character in line), 1)
    except UnicodeError:  # UTF-16 without its byte-order mark
        return 1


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
    as_utf8 = sample.decode(errors="replace")
    if len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) > 2 * as_utf8.count("\ufffd") > 0 and "\0" not in as_utf8:
        return "utf-8-sig"  # with a stray byte, which must get its line and not change every other letter
    if match is None:
        raise InputError(
            f"{name} is not text in Unicode or cp1252. An Excel or Parquet file needs its usual ending."
            + _or_utf8("For other text give {}, such as gb18030, cp932, cp1251 or latin-1.")
        )
    return "utf-8-sig" if match.encoding == "utf_8" else match.encoding


def _dialect(sample: str) -> tuple[str, bool]:
    """The separator, and whether a backslash escapes quotes. Titles make lines uneven, so the sniffer is lenient."""
    if set(sample).isdisjoint(";\t|\\"):  # The sniffer takes 30 ms, for each of a folder's many parts.
        return ",", False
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


def _with_stray_quotes_as_text(above: str, line: str, below: str) -> str:
    """Between tabs, many programs quote nothing. A line with as many tabs as those around it is a whole row."""
    if 0 < above.count("\t") == line.count("\t") == (below or line).count("\t"):
        return _STRAY_QUOTE.sub(lambda cell: '"' + cell[0].replace('"', '""') + '"', line)
    return line


def _rows(
    path: Path, name: str, encoding: str, separator: str, escaped: str, notices: list[str]
) -> Generator[Row, None, None]:
    end = n_characters = n_in_runs = 0
    above = ""
    pending: deque[str] = deque()  # lines that were read ahead
    taken: list[str] = []  # the lines of the present row
    doubt: str | None = ""  # None, once a cell has a line break that is beyond doubt

    def lines(text: IO[str]) -> Iterator[str]:
        nonlocal n_characters, above
        while line := pending.popleft() if pending else text.readline(MAX_ROW + 1):
            before, above = above, line
            if separator == "\t" and not escaped and '"' in line:
                pending.extend(() if pending else [text.readline(MAX_ROW + 1)])
                line = _with_stray_quotes_as_text(before, line, pending[0])
            taken.append(line)
            n_characters += len(line)
            if n_characters > MAX_ROW:
                raise InputError(f"Line {end + 1} of {name} starts a row over the limit of {MAX_ROW:,} characters.")
            yield _with_plain_backslashes_doubled(escaped, line) if escaped and "\\" in line else line

    def runs(text: IO[str]) -> Iterator[Row]:
        """Up to the first lines that need the csv module."""
        nonlocal end, n_in_runs, above
        while ahead := (pending.pop() if pending else "") + text.read(_RUN_CHARACTERS) + text.readline(MAX_ROW + 1):
            if (rows := PlainRows.of(ahead, separator, csv.field_size_limit())) is None:
                pending.extend(io.StringIO(ahead, "\n"))
                return
            end, n_in_runs = end + rows.n_rows, n_in_runs + rows.n_rows
            above = ahead.partition("\n")[0]  # All its lines have as many separators.
            yield end, Run(rows)

    may_run = not escaped and separator.isascii() and separator not in " \0"
    with _text(path, name, encoding) as text:
        escape = "\\" if escaped else None
        reader = csv.reader(lines(text), delimiter=separator, escapechar=escape, skipinitialspace=True, strict=True)
        try:
            for cells in reader:
                if len(cells) > MAX_CELLS:
                    raise InputError(
                        f"Line {end + 1} of {name} has {len(cells):,} cells, and the limit is {MAX_COLUMNS:,} columns."
                    )
                if len(taken) > 1 and doubt is not None:
                    could_be_rows = all(line.count(separator) == len(cells) - 1 > 0 for line in taken)
                    doubt = (doubt or _JOINED.format(end + 1, reader.line_num + n_in_runs)) if could_be_rows else None
                taken.clear()
                end, n_characters = reader.line_num + n_in_runs, 0
                yield end, cells
                if may_run and len(pending) < 2 and end > HEAD_ROWS and end * len(cells) > _CELLS_BEFORE_RUNS:
                    yield from runs(text)
        except csv.Error as error:
            cause = "a quote that is not closed, or text after a closing quote"
            if "limit" in str(error):
                cause = f"a cell over the limit of {csv.field_size_limit():,} characters, or a quote that is not closed"
            hint = _backslash_hint(path, name, encoding, end)
            raise InputError(f"Line {end + 1} of {name} has {cause}.{hint}") from error
    if doubt and doubt not in notices:
        notices.append(doubt)


def _backslash_hint(path: Path, name: str, encoding: str, n_sound_lines: int) -> str:
    with _text(path, name, encoding) as text:
        if '\\"' not in next(islice(_lines(text), n_sound_lines, None), ""):
            return ""
    return ' Its \\" may be a quote, or a backslash that ends a cell. Save the file with quotes in cells written as "".'
