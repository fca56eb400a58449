"""`TabularModel`: the columns, their encoding and an ensemble of networks, as one model."""

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property, reduce
from itertools import groupby
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from downslope.described import restore
from downslope.engine.lowering.function import Bundle
from downslope.errors import DataWarning, InputError
from downslope.files import PathLike
from downslope.model_file import ModelFile, write_model
from downslope.nn.rules import Rules
from downslope.options import only, spelling
from downslope.pickling import ModelData, PickledAsData
from downslope.tables.dataset import Schema
from downslope.tables.fit.effects import class_effects, number_effects
from downslope.tables.fit.encoding import Encoder, Matrix, blocks
from downslope.tables.fit.heads import ClassHead, NumberHead
from downslope.tables.fit.intervals import Intervals, beyond_range, unknown_variance
from downslope.tables.fit.members import Member
from downslope.tables.fit.metrics import Codes
from downslope.tables.fit.shapley import Shapley, drawn_rows
from downslope.tables.reading.table import Table
from downslope.tables.schema.columns import LARGEST, Column, Floats
from downslope.tables.schema.familiar import Familiar
from downslope.tables.schema.new_rows import NewRows
from downslope.tables.text.scorer import Scorer

_DISAGREEMENT = 3.0
"""The networks share most of their mistakes, so the error on unfamiliar rows is some times their scatter."""


@dataclass(repr=False, eq=False)
class TabularModel(PickledAsData):
    """What `downslope fit` saves and `downslope.load` returns. Its `data` is a data frame, a dict or a 2-D array."""

    schema: Schema
    encoder: Encoder
    members: list[Member]
    head: ClassHead | NumberHead
    marginals: Matrix
    """Evenly ranked values of each column in training, and so no row of it. Explanations start from them."""
    scorers: list[Scorer]
    """One for each column of free text."""

    def __repr__(self) -> str:
        targets = ", ".join(column.name for column in self.schema.targets)
        sizes = f"{len(self.schema.features)} columns, {len(self.members)} networks"
        return f"TabularModel({self.schema.task} of {targets}, {sizes})"

    # For data as users have it

    def predict(self, data: Any, return_std: bool = False) -> Any:
        """Labels, or numbers as (rows,) for one target and (rows, targets) for several.

        With `return_std`, the numbers come with the standard deviations of their errors.
        """
        values = self.values_of(data)
        if return_std:
            intervals = self.intervals(values)
            return _flat_if_single(intervals.predictions), _flat_if_single(intervals.std)
        if isinstance(self.head, ClassHead):
            return np.array(self.head.labels)[self.decisions(values)]
        return _flat_if_single(self.answers(values))

    def predict_proba(self, data: Any) -> Floats:
        """Calibrated probabilities, as (rows, classes) in the order of `classes`."""
        self.class_head("Probabilities")
        return self.answers(self.values_of(data))

    def predict_interval(self, data: Any, coverage: float = 0.9) -> tuple[Floats, Floats]:
        """Lower and upper bounds that hold the truth for this share of rows."""
        low, high = self.intervals(self.values_of(data)).bounds(coverage)
        return _flat_if_single(low), _flat_if_single(high)

    def jacobian(self, data: Any) -> Floats:
        """∂target/∂column in their own units, as (rows, targets, features). It is 0 for any text or a blank."""
        head, values = self.number_head("Jacobians"), self.values_of(data)
        inputs, answers = self.encoder.encode(values), self.answers(values)
        scales = np.where((answers > head.floors) & (answers < head.caps), head.scales, 0)
        scales *= answers + head.criterion.shift if head.criterion.is_logarithmic else 1
        slopes = sum(member.coefficient * member.model.jacobian(inputs).astype(float) for member in self.members)
        out = np.zeros((*answers.shape, len(self.features)))
        for index, number in enumerate(self.encoder.numbers):
            if number.part == "value" and number.position < len(self.features):
                inner = number.slope(values[:, number.position].astype(float))
                inner /= self.schema.features[number.position].magnitude
                out[:, :, number.position] += np.asarray(slopes)[:, :, index] * scales * inner[:, None]
        if offset := self.encoder.offset:
            exposures = offset.usual * np.exp(self.encoder.offsets(values))
            rates = scales / exposures / self.schema.features[offset.position].magnitude
            out[:, :, offset.position] = np.where(np.isnan(values[:, [offset.position]]), 0, rates)
        return out

    def explain(self, data: Any) -> Floats:
        """Each feature's effect, as (rows, targets, features). They add up to the prediction less `base_value`.

        For classes there is one target: the log-odds of the row's predicted class.
        """
        return self.effects(self.values_of(data), self.shapley())

    def explanation(self, data: Any) -> dict[str, Any]:
        """The arguments of `shap.Explanation`. Several targets, or more than two classes, are on a last axis."""
        values, shapley = self.values_of(data), self.shapley()
        shares, base, head = shapley(values), self._base_value(shapley), self.head
        if isinstance(head, ClassHead):
            codes = range(len(base)) if head.positive is None else [head.positive]
            effects = np.stack([class_effects(shares, shapley.base, np.full(len(values), c))[0] for c in codes], axis=2)
            base, names = base[codes], [str(head.labels[code]) for code in codes]
        else:
            effects = number_effects(head, shares, shapley.base).transpose(0, 2, 1)
            names = [target.name for target in self.schema.targets]
        cells = np.stack([column.uncentred(values[:, i]) for i, column in enumerate(self.schema.features)], axis=1)
        shown = np.stack([_shown(*pair) for pair in zip(self.schema.features, cells.T, strict=True)], axis=1)
        cells[:, [scorer.position for scorer in self.scorers]] = np.nan
        bases = np.tile(base, (len(values), 1))
        found = {"data": cells, "display_data": shown, "feature_names": self.features}
        if len(names) == 1:
            return found | {"values": effects[..., 0], "base_values": bases[:, 0]}
        return found | {"values": effects, "base_values": bases, "output_names": names}

    @property
    def base_value(self) -> Floats:
        """Where effects start from: for each target a number, or for each class its log-odds."""
        return self._base_value(self.shapley())

    @property
    def importances(self) -> Floats:
        """Each feature's share of the absolute effects, on rows with values as in training."""
        shares = self.shapley()(drawn_rows(self.marginals, np.ones(len(self.marginals)), np.random.default_rng(1)))
        shares -= shares.mean(axis=1, keepdims=True) if isinstance(self.head, ClassHead) else 0
        sizes = np.abs(shares).sum(axis=(0, 1))
        return np.asarray(sizes / (sizes.sum() or 1))

    @property
    def classes(self) -> NDArray[Any]:
        return np.array(self.class_head("Classes").labels)

    @property
    def features(self) -> list[str]:
        """The names of the columns that the model reads."""
        return [column.name for column in self.schema.features]

    def values_of(self, data: Any) -> Matrix:
        """Read data, with a `DataWarning` for each column that holds something unexpected."""
        from downslope.tables.reading.frames import table_for

        with spelling(only({})):  # Here nothing can be said about how to read it.
            rows = self.new_rows(table_for(data, self.schema.inputs))
            parts = [values for _, values in rows]
        for notice in rows.tally.notices():
            warnings.warn(notice, DataWarning, stacklevel=3)
        return np.concatenate(parts) if parts else self.marginals[:0]

    # For values that have been read

    def new_rows(self, table: Table) -> NewRows:
        return NewRows(table, self.schema.features, self.encoder, self.scorers, self._familiar)

    def outputs(self, values: Matrix) -> Floats:
        """The ensemble's sum: logits, or standardized targets."""
        out = np.zeros((len(values), len(self.head.baseline)))
        for block in self._blocks(len(values)):
            out[block] = self.total(self.encoder.encode(values[block]))
        return out

    def intervals(self, values: Matrix) -> Intervals:
        head = self.number_head("Intervals")
        predictions, sizes, doubts, shifts = np.zeros((4, len(values), len(head.means)))
        for block in self._blocks(len(values)):
            inputs = self.encoder.encode(values[block])
            outputs, disagreement = self.votes(inputs)
            predictions[block] = head.finish(outputs)
            even = head.criterion.evened(predictions[block])
            sizes[block], slopes = head.sizes(even, inputs), head.slopes(even)
            if head.usual_disagreement:
                shift, variance = beyond_range(self.encoder, values[block], inputs, outputs, self.total)
                # Beyond the range, networks also differ in how they level off, which `shift` has accounted for.
                is_beyond = variance.any(axis=1)
                disagreement[is_beyond] = self.votes(self.encoder.within_range(inputs[is_beyond]))[1]
                unusual = disagreement**2 - (sizes[block] / slopes * head.usual_disagreement) ** 2
                variance += unknown_variance(self.encoder, self.marginals, values[block], outputs, self.total)
                doubts[block] = np.sqrt(variance + _DISAGREEMENT**2 * unusual.clip(min=0)) * slopes
                shifts[block] = shift * slopes
        return Intervals(head, predictions, sizes, doubts, shifts)

    def shapley(self) -> Shapley:
        return Shapley(self.encoder, self.members, self.marginals)

    def effects(self, values: Matrix, shapley: Shapley) -> Floats:
        out = np.zeros((len(values), len(self.schema.targets), len(self.schema.features)))
        for block in blocks(len(values), len(shapley.base) * out.shape[2]):
            shares = shapley(values[block])
            if isinstance(self.head, ClassHead):
                out[block, 0] = class_effects(shares, shapley.base, self.decisions(values[block]))[0]
            else:
                out[block] = number_effects(self.head, shares, shapley.base)
        return out

    def _base_value(self, shapley: Shapley) -> Floats:
        base = shapley.base
        if isinstance(self.head, ClassHead):
            return class_effects(np.zeros((len(base), len(base), 0)), base, np.arange(len(base)))[1]
        return self.head.finish(base)

    def votes(self, inputs: Matrix) -> tuple[Floats, Floats]:
        """For regression, where the members' factors add up to 1: the sum, and their standard deviation about it."""
        each = self._networks(inputs).astype(np.float64)
        total = self._weighted(each)
        return total, np.sqrt((self._weighted(each**2) - total**2).clip(min=0))

    def total(self, inputs: Matrix) -> Floats:
        """`outputs`, for encoded rows."""
        return self._weighted(self._networks(inputs))

    def _weighted(self, each: NDArray[Any]) -> Floats:
        """Added in one order, so that a row gets the same bits alone as in bulk."""
        return np.asarray(reduce(np.add, self._coefficients * each))

    @cached_property
    def _coefficients(self) -> Floats:
        return np.array([member.coefficient for member in self.members])[:, None, None]

    @cached_property
    def _networks(self) -> Bundle:
        return Bundle([member.model.function for member in self.members])

    @cached_property
    def _familiar(self) -> Familiar:
        return Familiar(self.schema.features, self.encoder)

    def _blocks(self, n_rows: int) -> Iterator[slice]:
        return blocks(n_rows, len(self.encoder.inputs) + len(self.members) * self.members[0].model.n_outputs)

    def answers(self, values: Matrix) -> Floats:
        """Probabilities, or targets in their own units."""
        out = np.zeros((len(values), len(self.head.baseline)))
        for block in self._blocks(len(values)):
            out[block] = self.head.finish(self.total(self.encoder.encode(values[block])))
        return out

    def baselines(self, values: Matrix) -> Floats:
        """The answers of a model that knows only the targets, and the exposure."""
        shape = len(values), len(self.head.baseline)
        found = self.head.finish(self.encoder.offsets(values)) if self.encoder.offset else self.head.baseline
        return np.broadcast_to(found, shape)

    def decisions(self, values: Matrix) -> Codes:
        """The predicted classes, without holding every row's probabilities at once."""
        head, codes = self.class_head("Labels"), np.zeros(len(values), np.intp)
        for block in self._blocks(len(values)):
            codes[block] = head.decide(head.finish(self.total(self.encoder.encode(values[block]))))
        return codes

    def class_head(self, what: str) -> ClassHead:
        if not isinstance(self.head, ClassHead):
            raise InputError(f"{what} are for classification, and this model does regression.")
        return self.head

    def number_head(self, what: str) -> NumberHead:
        if not isinstance(self.head, NumberHead):
            raise InputError(f"{what} are for regression, and this model does classification.")
        return self.head

    # Files

    def save(self, path: PathLike) -> None:
        """Write a file for `downslope.load` and the command line."""
        write_model(path, *self._to_data()[:3])

    def _to_data(self) -> ModelData:
        description: dict[str, Any] = {name: asdict(getattr(self, name)) for name in ("schema", "encoder", "head")}
        description["members"] = [member.describe() for member in self.members]
        tensors: dict[str, Any] = {"marginals": self.marginals}
        for index, member in enumerate(self.members):
            tensors |= member.tensors(f"member{index}.")
        for scorer in self.scorers:
            tensors |= scorer.tensors()
        rules = [rule for member in self.members for rule in member.architecture.rules]
        covered = *self.__dataclass_fields__, "_coefficients", "_networks", "_familiar"
        return ModelData("table", description, tensors, rules, covers=covered)

    def _from_data(self, file: ModelFile, rules: Mapping[str, Any], objects: Mapping[str, Any]) -> None:
        vars(self).update(vars(TabularModel.from_file(file, rules)))

    @classmethod
    def from_file(cls, file: ModelFile, rules: Rules = ()) -> Self:
        saved = file.description
        schema, encoder = restore(Schema, saved["schema"]), restore(Encoder, saved["encoder"])
        head = (
            restore(ClassHead, saved["head"]) if schema.task == "classification" else restore(NumberHead, saved["head"])
        )
        members = [
            Member.from_file(file, rules, member, f"member{index}.", encoder)
            for index, member in enumerate(saved["members"])
        ]
        marginals = file.tensor("marginals", (None, len(encoder.value_owners)), np.float32)
        scorers = [Scorer.from_file(file, position, len(list(own))) for position, own in groupby(encoder.scored)]
        model = cls(schema, encoder, members, head, marginals, scorers)
        model._check_parts()
        return model

    def _check_parts(self) -> None:
        features, targets, encoder, head = self.schema.features, self.schema.targets, self.encoder, self.head
        texts = [position for position, column in enumerate(features) if column.kind == "text"]
        n_read = max((one.position + 1 for one in encoder.inputs), default=0)
        is_whole = len(encoder.seen) == len(features) and texts == [scorer.position for scorer in self.scorers]
        if (
            not is_whole
            or n_read > len(encoder.value_owners)
            or (encoder.offset and encoder.offset.position >= len(features))
        ):
            raise InputError("its encoding does not fit its columns")
        if not len(self.marginals) or (np.abs(self.marginals) > 2 * LARGEST).any():
            raise InputError("its columns have values that no training gives")
        if isinstance(head, ClassHead):
            sizes = {len(target.categories) for target in targets}
        else:
            sizes = {len(targets), len(head.spreads)}
            steps = [step for spread in head.spreads for step in spread.steps]
            read = [step.input for step in steps] + [side.input for step in steps for side in step.within]
            if max(read, default=-1) >= len(encoder.inputs):
                raise InputError("its intervals do not fit its columns")
        if sizes != {len(head.baseline)} or sizes != {member.model.n_outputs for member in self.members}:
            raise InputError("its networks do not fit its targets")


def _shown(column: Column, cells: Floats) -> NDArray[np.object_]:
    """Values as a plot should name them."""
    if column.kind == "category":
        return np.array([*column.categories, "(new)", "(blank)"], object)[np.nan_to_num(cells, nan=-1).astype(np.intp)]
    if column.kind == "text":
        return np.where(np.isnan(cells), "(blank)", "(text)").astype(object)
    return np.array(list(cells), object)  # Plots round NumPy's numbers, and not Python's.


def _flat_if_single(numbers: Floats) -> Floats:
    return numbers[:, 0] if numbers.shape[1] == 1 else numbers
