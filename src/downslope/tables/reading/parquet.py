"""Parquet files. Their batches are Arrow data, and become cells as any data frame does."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any

from downslope.errors import InputError, require_extra
from downslope.tables.reading.frames import categorical_names, cells_of
from downslope.tables.reading.table import Chunk, ReadOptions, Table, check_width, rows_per_chunk


def read_parquet(path: Path, name: str, options: ReadOptions) -> Table:
    with _opened(path, name) as file:
        schema = file.schema_arrow
    check_width(len(schema), name)

    # pandas notes what Arrow has no type for: that whole numbers were categories, or periods such as 2024-01.
    notes = (schema.pandas_metadata or {}).get("columns", [])
    coded = {note["name"] for note in notes if note["pandas_type"] == "categorical"}
    coded.update(categorical_names(schema.empty_table()))
    periods = {note["name"]: kind for note in notes if (kind := note["numpy_type"] or "").startswith("period[")}

    def chunks() -> Iterator[Chunk]:
        with _opened(path, name) as file:
            for batch in file.iter_batches(rows_per_chunk(len(schema)), use_threads=False):
                pairs = zip(schema.names, batch.columns, strict=True)
                yield [cells_of(_periods(array, periods[key]) if key in periods else array) for key, array in pairs]

    return Table(name, schema.names, chunks, options, coded=frozenset(coded), has_nulls=True)


def _periods(array: Any, kind: str) -> Any:
    require_extra("A Parquet file with periods of pandas", "pandas")
    return import_module("pandas").api.types.pandas_dtype(kind).__from_arrow__(array)


@contextmanager
def _opened(path: Path, name: str) -> Iterator[Any]:
    from pyarrow import ArrowException, parquet  # slow to import, and only needed here

    try:
        with open(path, "rb") as content, parquet.ParquetFile(content, buffer_size=1 << 16, pre_buffer=False) as file:
            yield file
    except (ArrowException, OSError) as error:
        raise InputError(f"Cannot read {name} as Parquet: {str(error).splitlines()[0]}") from error
