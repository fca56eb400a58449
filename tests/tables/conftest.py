import csv
from pathlib import Path

import pytest

from downslope.options import as_flag, spelling
from downslope.tables.dataset import Roles, read_dataset
from downslope.tables.reading.files import open_table
from downslope.tables.reading.table import ReadOptions


@pytest.fixture(scope="session")
def penguin_rows():
    """A header and every sixth penguin."""
    with open(Path(__file__).parents[2] / "examples" / "penguins.csv", encoding="utf-8") as file:
        header, *rows = csv.reader(file)
    return [header, *rows[::6]]


@pytest.fixture
def load(tmp_path):
    """Read text, bytes or a path as a training table."""

    def load(content, target="y", name="data.csv", options=None, **roles):
        path = content if isinstance(content, Path) else tmp_path / name
        if not isinstance(content, Path):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        with spelling(as_flag), open_table(path, [target], ReadOptions(**options or {})) as table:
            return read_dataset(table, Roles((target,), **roles))

    return load


@pytest.fixture
def load_column(load):
    """Read cells as the column "x" of a training table, and return what it became and its values."""

    def load_column(cells, separator=",", name="x", **settings):
        lines = [f'"{cell}"{separator}{i % 3}{separator}{"ab"[i % 2]}' for i, cell in enumerate(cells)]
        dataset = load("\n".join([separator.join([name, "other", "y"]), *lines]), **settings)
        column = next(c for c in dataset.schema.left_out + dataset.schema.features if c.name == name)
        return column, dataset.values[:, 0].astype(float) + getattr(column, "origin", 0), dataset

    return load_column
