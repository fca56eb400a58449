"""From a table's raw cells to the inputs of its networks, as `Column` and `Encoder` go. Like columns go together."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from downslope import ops
from downslope.engine.tracing import Value
from downslope.errors import InputError
from downslope.export.operations import Codes, cast, code_of, floor, scores_of, units_of
from downslope.export.statement import TEXT, Export
from downslope.nn.operations import lookup
from downslope.tables.dataset import Schema
from downslope.tables.fit.encoding import LEAST_EXPOSURE, Encoder, Lookup, Offset, Part, Scaled
from downslope.tables.fit.scaling import CLIP
from downslope.tables.reading.units import ONES
from downslope.tables.schema.columns import LARGEST, Column
from downslope.tables.text.scorer import Scorer

_BLANK = -1
_NOTES = {"date": "days since 1970-01-01", "time": "hours"}
_UNITS = {"": "", ONES: "", "%": "7% is 0.07"}


def encoded_columns(export: Export, schema: Schema, encoder: Encoder, scorers: Sequence[Scorer]) -> Value:
    """Declare an input for each column, and return `encoder.encode` of them."""
    numbers: dict[int, Value] = {}
    codes: dict[int, Value] = {}
    scores: list[Value] = []
    for position, column in enumerate(schema.features):
        if column.kind == "category":
            cells = export.input(column.name, 1, TEXT, "categories", is_flat=True)
            codes[position] = code_of(cells, setting=_codes(column, schema))
        elif column.kind == "text":
            codes[position], own = _free_text(export, column, scorers[len(scores)])
            scores.append(cast(own, setting=np.float64))
        else:
            note = _NOTES.get(column.kind) or _UNITS.get(column.unit, f"in {column.unit}")
            numbers[position] = export.input(column.name, 1, np.float64, "numbers", is_flat=True, note=note)

    parts, readable = [], [*codes.values()]  # An indicator compares a code, or whether a number is blank.
    read = [_centred([schema.features[i] for i in numbers], ops.concat([*numbers.values()]))] if numbers else []
    readable += [cast(is_blank, setting=np.float32) * _BLANK for is_blank, _ in read]
    if read := read + [(own != own, own) for own in scores]:
        is_blank, centred = (ops.concat(side) for side in zip(*read, strict=True))
        positions = [*numbers, *range(len(encoder.seen), len(encoder.value_owners))]
        places = {position: place for place, position in enumerate(positions)}
        parts += [_scaled(encoder.numbers, places, is_blank, centred)] if encoder.numbers else []
    if encoder.indicators:
        among_all = {position: place for place, position in enumerate([*codes, *numbers])}
        compared = units_of(ops.concat(readable), [among_all[one.position] for one in encoder.indicators])
        parts.append(compared == [_BLANK if one.code is None else one.code for one in encoder.indicators])
    parts += [_row(one, schema.features[one.position], codes[one.position]) for one in encoder.lookups]
    if encoder.offset:
        place = places[encoder.offset.position]
        parts.append(_offset(encoder.offset, is_blank[:, place], centred[:, place]))
    return ops.concat(parts)


def _free_text(export: Export, column: Column, scorer: Scorer) -> tuple[Value, Value]:
    """A code that tells whether it is blank, and its scores."""
    if not export.reads_free_text:
        raise InputError(
            f'ONNX cannot read the free text in column "{column.name}". Export to a file that ends in .c, '
            "or fit again with that column dropped."
        )
    cells = export.input(column.name, 1, TEXT, "categories", is_flat=True, note="free text, in Unicode's form NFC")
    code = code_of(cells, setting=Codes(dict.fromkeys(("", *column.missing), _BLANK), 0))
    return code, ops.where(code == _BLANK, scorer([""])[0], scores_of(cells, setting=scorer))


def _codes(column: Column, schema: Schema) -> Codes:
    """As `Column.read`. An export only looks text up, so it gets the spellings of training and the likeliest others."""
    texts = ["", " ", "0", "1", "0.0", "1.0", "True", "False", *column.missing]
    texts += [text for name, text in schema.spellings if name == column.name]
    for text in column.categories:
        texts += [text, f" {text}", f"{text} ", text.lower(), text.upper(), text.title(), f"{text}.0", text.lstrip("0")]
    distinct = np.array(list(dict.fromkeys(texts)), object)
    codes, is_new = column.read(distinct)
    known = zip(distinct[~is_new], np.nan_to_num(codes[~is_new], nan=_BLANK).tolist(), strict=True)
    return Codes(dict(known), len(column.categories))


def _row(one: Lookup, column: Column, code: Value) -> Value:
    rows = one.encode(np.arange(_BLANK, len(column.categories) + 1.0))
    return lookup(code - _BLANK, rows[:, None])


def _offset(one: Offset, is_blank: Value, exposure: Value) -> Value:
    return cast(ops.where(is_blank, 0, ops.log(ops.maximum(exposure / one.usual, LEAST_EXPOSURE))), setting=np.float32)


def _centred(columns: Sequence[Column], cells: Value) -> tuple[Value, Value]:
    """As `Column.read` and `Column.centred`: which are blank, and the values with 0 for those."""
    is_blank = cells != cells
    for declared in zip_longest(*(column.missing_numbers for column in columns), fillvalue=np.nan):
        is_blank |= cells == declared
    centred = (cells - [column.origin for column in columns]) / [column.magnitude for column in columns]
    rounded = cast(ops.clip(ops.where(is_blank, 0, centred), -LARGEST, LARGEST), setting=np.float32)
    return is_blank, cast(rounded, setting=np.float64)


def _scaled(numbers: Sequence[Scaled], places: dict[int, int], is_blank: Value, centred: Value) -> Value:
    groups: dict[Part | int, list[int]] = {}
    for index, one in enumerate(numbers):
        groups.setdefault(index if one.knots else one.part, []).append(index)
    features = []
    for indices in groups.values():
        group = [numbers[index] for index in indices]
        feature, knots = units_of(centred, [places[one.position] for one in group]), group[0].knots
        if group[0].part != "value":
            feature = _of_dates(feature + [one.origin for one in group], group[0].part)
        features.append(ops.sum(ops.clip((feature - knots[:-1]) / np.diff(knots), 0, 1)) if knots else feature)
    in_order = units_of(ops.concat(features), np.argsort(np.concatenate([*groups.values()])))
    z = (in_order - [one.median for one in numbers]) / [one.scale for one in numbers]
    is_blank = units_of(is_blank, [places[one.position] for one in numbers])
    return cast(ops.where(is_blank, 0, z / ops.sqrt(1 + (z / CLIP) ** 2)), setting=np.float32)


def _of_dates(days: Value, part: Part) -> Value:
    """As `part_of`, by Howard Hinnant's civil_from_days, whose years start in March and repeat after 400."""
    whole = floor(days)
    if part == "hour":
        return (days - whole) * 24
    if part == "weekday":
        return _remainder(whole + 3, 7)
    day = _remainder(whole + 719_468, 146_097)
    year = floor((day - floor(day / 1460) + floor(day / 36_524) - floor(day / 146_096)) / 365)
    day_of_year = day - (365 * year + floor(year / 4) - floor(year / 100))
    month = floor((5 * day_of_year + 2) / 153)
    return _remainder(month + 2, 12) if part == "month" else day_of_year - floor((153 * month + 2) / 5)


def _remainder(x: Value, divisor: int) -> Value:
    return x - floor(x / divisor) * divisor
