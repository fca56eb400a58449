"""The quick way through a long text file: Arrow splits many lines at once, where they hold nothing unusual."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from downslope.tables.reading.table import Cells

_LEAST_LINES = 64  # Fewer do not repay a few calls for each column.


class PlainRows(Sequence[Cells]):
    """A chunk of rows with one line each. A column becomes Python's strings only when it is asked for."""

    def __init__(self, columns: list[Any]) -> None:
        self._columns, self.n_rows = columns, len(columns[0])
        self._cells: dict[int, Cells] = {}

    @classmethod
    def of(cls, lines: str, separator: str, longest_cell: int) -> "PlainRows | None":
        """The cells that the csv module would find, or None unless rows are even and quotes only enclose cells."""
        n_lines, width = lines.count("\n"), lines.count(separator, 0, lines.find("\n")) + 1
        if n_lines < _LEAST_LINES or width == 1 or not lines.endswith("\n") or lines[0] == "\ufeff":
            return None
        import pyarrow as pa
        from pyarrow import compute, csv

        content, names = lines.encode(errors="surrogatepass"), list(map(str, range(width)))
        try:
            table = csv.read_csv(
                pa.py_buffer(content),
                csv.ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
                csv.ParseOptions(delimiter=separator, quote_char=False),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.chunk(0) for column in table.columns]
        if " " in lines or '"' in lines:
            columns = list(map(_unwrapped, columns))
        if table.num_rows != n_lines or any(column is None for column in columns):
            return None
        long = (column for column in columns if column.get_total_buffer_size() > longest_cell)
        is_too_long = any(compute.max(compute.binary_length(column)).as_py() > longest_cell for column in long)
        return None if is_too_long else cls(columns)

    def __len__(self) -> int:
        return len(self._columns)

    @overload
    def __getitem__(self, position: int) -> Cells: ...
    @overload
    def __getitem__(self, position: slice) -> "PlainRows": ...
    def __getitem__(self, position: int | slice) -> "Cells | PlainRows":
        if isinstance(position, slice):
            return PlainRows(self._columns[position])
        if position not in self._cells:
            self._cells[position] = self._columns[position].fill_null("").to_numpy(zero_copy_only=False)
        return self._cells[position]

    def last_row(self) -> list[str]:
        return [column[-1].as_py() or "" for column in self._columns]

    def numbers(self, position: int) -> NDArray[np.float64] | None:
        """A column whose cells are all blank, or numbers as programs write them."""
        try:
            numbers = self._columns[position].cast("float64")
        except ValueError:
            return None
        return np.asarray(numbers.to_numpy(zero_copy_only=False))

    def holds(self, position: int, character: str) -> bool:
        return _holds(self._columns[position], character)

    def is_blank(self) -> bool:
        return all(column.null_count == self.n_rows for column in self._columns)

    def starts_with(self, pattern: str, texts: Iterable[str]) -> bool:
        """Whether a row is blank, or its first cell that is not matches this pattern or is one of these texts."""
        import pyarrow as pa
        from pyarrow import compute

        firsts = compute.utf8_trim_whitespace(compute.coalesce(*self._columns))
        is_match = compute.match_substring_regex(firsts, f"^(?:|{pattern})$")
        is_among = compute.is_in(compute.utf8_trim(firsts, "\ufeff"), pa.array(list(texts), pa.string()))
        return bool(firsts.null_count or is_match.true_count or is_among.true_count)


class Run(list[str]):
    """Plain rows on their way among single rows, where the last of them stands for all."""

    def __init__(self, rows: PlainRows) -> None:
        super().__init__(rows.last_row())
        self.rows = rows

    def one_by_one(self, last_line: int) -> Iterator[tuple[int, list[str]]]:
        return enumerate(map(list, zip(*self.rows, strict=True)), last_line + 1 - self.rows.n_rows)


def _holds(column: Any, character: str) -> bool:
    content = column.buffers()[2]
    return content is not None and character.encode() in content.to_pybytes()


def _unwrapped(column: Any) -> Any:
    """Without spaces before the cells and quotes around them. None if there are other quotes."""
    from pyarrow import compute

    cells = compute.utf8_ltrim(column, " ") if _holds(column, " ") else column
    if _holds(column, '"'):
        if compute.match_substring_regex(cells, '^(?:"[^"]*"|[^"]*)$').false_count:
            return None
        cells = compute.utf8_trim(cells, '"')
    return column if cells is column else compute.if_else(compute.equal(cells, ""), None, cells)
