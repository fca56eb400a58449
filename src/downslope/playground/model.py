"""What the playground has learned from a file: the network, with the columns, their scaling and the class names."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

import downslope as ds
from downslope.datasets import Array
from downslope.described import restore
from downslope.errors import InputError
from downslope.files import PathLike
from downslope.model_file import ModelFile, write_model
from downslope.pickling import ModelData, PickledAsData
from downslope.playground.supervised.points import output_layer
from downslope.tables.reading.files import open_table
from downslope.tables.reading.frames import table_for
from downslope.tables.reading.table import ReadOptions
from downslope.tables.schema.columns import Column

Range = tuple[float, float]


@dataclass(frozen=True)
class Meaning:
    """What a network's inputs and outputs stand for."""

    axes: tuple[Column, Column]
    target: str
    ranges: tuple[Range, Range, Range]
    """For the axes and the target, what −1 and 1 stand for."""
    classes: tuple[str, ...]
    features: tuple[str, ...]
    """Of `datasets.features`, made from the scaled axes."""
    has_header: bool
    separator: str | None
    sheet: str | None

    def __post_init__(self) -> None:
        ds.datasets.features([[0, 0]], self.features)
        if any(low >= high for low, high in self.ranges):
            raise InputError("a column has no range")


@dataclass(eq=False)
class PlaygroundModel(PickledAsData):
    """Its `data` is a file, a data frame or a dict with the two columns, or an array of just those, in their units."""

    meaning: Meaning
    activation: str
    network: ds.Network
    """It works in the units of the page's square."""

    def predict(self, data: Any) -> Array:
        """For each row its class's name, or a number in the target's units. A row with a gap gets None or NaN."""
        if not self.meaning.classes:
            low, high = self.meaning.ranges[2]
            return np.asarray(low + (self._outputs(data)[:, 0] + 1) / 2 * (high - low))
        chances = self.predict_proba(data)
        names = np.array([*self.meaning.classes, None], object)
        return names[np.where(np.isnan(chances[:, 0]), -1, chances.argmax(axis=1))]

    def predict_proba(self, data: Any) -> Array:
        """(rows, classes), in the order of `meaning.classes`."""
        if not self.meaning.classes:
            raise InputError(f'This model predicts "{self.meaning.target}" as a number, so it has no probabilities.')
        outputs = self._outputs(data)
        return np.hstack([1 - outputs, outputs]) if outputs.shape[1] == 1 else outputs

    def _outputs(self, data: Any) -> Array:
        low, high = np.array(self.meaning.ranges[:2]).T
        X = 2 * (self._values(data) - low) / (high - low) - 1
        outputs = np.full((len(X), self.network.sizes[-1]), np.nan)
        if (is_whole := np.isfinite(X).all(axis=1)).any():
            outputs[is_whole] = self.network.predict(ds.datasets.features(X[is_whole], self.meaning.features))
        return outputs

    def _values(self, data: Any) -> Array:
        meaning, names = self.meaning, [axis.name for axis in self.meaning.axes]
        options = ReadOptions(meaning.separator, meaning.has_header, sheet=meaning.sheet)
        is_file = isinstance(data, str | os.PathLike)
        with open_table(data, names, options) if is_file else nullcontext(table_for(data, names)) as table:
            places = list(zip(meaning.axes, table.positions(names), strict=True))
            parts = [np.stack([axis.read(chunk[at]).values for axis, at in places], axis=1) for chunk in table.chunks()]
        return np.concatenate([np.zeros((0, 2)), *parts])

    # Files

    def save(self, path: PathLike) -> None:
        write_model(path, *self._to_data()[:3])

    def _to_data(self) -> ModelData:
        network = self.network
        tensors = {
            f"{part}{i}": array for part in ("weights", "biases") for i, array in enumerate(getattr(network, part))
        }
        description = {"meaning": asdict(self.meaning), "activation": self.activation, "n_layers": len(network.weights)}
        return ModelData("playground", description, tensors)

    def _from_data(self, file: ModelFile, rules: Mapping[str, Any], objects: Mapping[str, Any]) -> None:
        vars(self).update(vars(PlaygroundModel.from_file(file)))

    @classmethod
    def from_file(cls, file: ModelFile, rules: object = ()) -> Self:
        meaning, activation = (
            restore(Meaning, file.description["meaning"]),
            restore(str, file.description["activation"]),
        )
        weights, biases, width = [], [], len(meaning.features)
        for i in range(file.description["n_layers"]):
            weights.append(file.tensor(f"weights{i}", (width, None), np.float32))
            biases.append(file.tensor(f"biases{i}", (width := weights[-1].shape[1],), np.float32))
        n_outputs, output = output_layer(len(meaning.classes))
        network = ds.Network([len(meaning.features), *map(len, biases[:-1]), n_outputs], activation, output)
        network.weights, network.biases = weights, biases
        return cls(meaning, activation, network)
