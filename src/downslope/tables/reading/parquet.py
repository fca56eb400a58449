"""Parquet files. Their batches are Arrow data, and become cells as any data frame does."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from downslope.errors import InputError
from downslope.tables.reading.frames import categorical_names, columns_of
from downslope.tables.reading.table import Chunk, ReadOptions, Table, check_width, rows_per_chunk


def read_parquet(path: Path, name: str, options: ReadOptions) -> Table:
    with _opened(path, name) as file:
        schema = file.schema_arrow
    check_width(len(schema), name)

    def chunks() -> Iterator[Chunk]:
        with _opened(path, name) as file:
            for batch in file.iter_batches(rows_per_chunk(len(schema)), use_threads=False):
                yield columns_of(batch)[1]

    # Arrow forgets that whole numbers were categories. pandas notes it beside them.
    notes = (schema.pandas_metadata or {}).get("columns", [])
    coded = {note["name"] for note in notes if note["pandas_type"] == "categorical"}
    return Table(
        name, schema.names, chunks, options, coded=frozenset({*coded, *categorical_names(schema.empty_table())})
    )


@contextmanager
def _opened(path: Path, name: str) -> Iterator[Any]:
    from pyarrow import ArrowException, parquet  # slow to import, and only needed here

    try:
        with open(path, "rb") as content, parquet.ParquetFile(content, buffer_size=1 << 16, pre_buffer=False) as file:
            yield file
    except (ArrowException, OSError) as error:
        raise InputError(f"Cannot read {name} as Parquet: {str(error).splitlines()[0]}") from error
