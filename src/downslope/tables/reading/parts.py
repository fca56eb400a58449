"""A folder of parts as one table, as Spark, Dask and Arrow write it. Subfolders such as year=2024 add a column."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from downslope.errors import InputError
from downslope.tables.reading.table import Chunk, EmptyFileError, ReadOptions, Table, counted, quoted

Reader = Callable[[Path, str, Sequence[str], ReadOptions], Table]

_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_LOGS = ("_delta_log", ".hoodie")


def read_parts(folder: Path, name: str, wanted: Sequence[str], options: ReadOptions, read: Reader) -> Table:
    parts = []
    for path in _part_files(folder, name):
        place = path.relative_to(folder)
        try:
            part = read(path, f"{name}/{place.as_posix()}", wanted, options)
        except EmptyFileError:  # as a worker without rows writes
            continue
        parts.append(_with_partitions(part, place))
    if not parts:
        raise InputError(f"The folder {name} holds no table.")
    first = parts[0]
    orders = [_order_of(part, first) for part in parts]
    notices = [f"Read {name} as one table of {counted(len(parts), 'part')}."]

    def chunks() -> Iterator[Chunk]:
        for part, order in zip(parts, orders, strict=True):
            for chunk in part.chunks():
                yield [chunk[position] for position in order]
            notices.extend(new for text in part.notices if (new := f"{part.name}: {text}") not in notices)

    return replace(first, name=name, chunks=chunks, notices=notices)


def _part_files(folder: Path, name: str) -> list[Path]:
    """All files but those that the writers keep for themselves, such as _SUCCESS and .crc."""
    paths: list[Path] = []
    for parent, folders, files in os.walk(folder):
        if not set(_LOGS).isdisjoint(folders):
            raise InputError(f"{name} is a Delta or Hudi table, whose parts include deleted rows. Save it as Parquet.")
        folders[:] = sorted(child for child in folders if "=" in child or child[0] not in "._")
        paths += (Path(parent, file) for file in sorted(files) if file[0] not in "._")
        if odd := next((path for path in paths[-len(files) :] if path.suffix != paths[0].suffix), None):
            raise InputError(
                f"The folder {name} holds files of several kinds, such as {quoted([paths[0].name, odd.name])}. "
                "Name the file with the table."
            )
    return paths


def _with_partitions(part: Table, place: Path) -> Table:
    pairs = (folder.split("=", 1) for folder in place.parts[:-1] if "=" in folder)
    values = {unquote(key): "" if value == _NO_VALUE else unquote(value) for key, value in pairs}
    values = {key: value for key, value in values.items() if key not in part.columns}

    def chunks() -> Iterator[Chunk]:
        for chunk in part.chunks():
            yield [*chunk, *(np.full(len(chunk[0]), value, dtype=object) for value in values.values())]

    return replace(part, columns=[*part.columns, *values], chunks=chunks)


def _order_of(part: Table, first: Table) -> list[int]:
    if len(part.columns) != len(first.columns) or None in map(part.find, first.columns):
        odd = sorted(set(part.columns) ^ set(first.columns))
        advice = first.hint or "The parts of a table must have the same columns."
        raise InputError(f"{part.name} and {first.name} differ in the columns {quoted(odd[:5])}. {advice}")
    return part.positions(first.columns)
