"""The file from which a sweep resumes: a line of JSON for each finished trial.

A resumed sweep starts again from its first proposal, and looks each trial up before training it. A trial is found only
under the digest of all else that its outcome depends on, so one file can serve many sweeps and never mix them.
"""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import numpy as np

from downslope.described import restore
from downslope.file_kinds import JOURNAL
from downslope.files import PathLike, named_errors, open_in_place
from downslope.search.space import Point
from downslope.search.trials import Material, Outcome

_HEADER = b'{"downslope": "journal of trials"}'


class Journal:
    """Without a path it keeps nothing."""

    def __init__(self, path: PathLike | None, material: Material) -> None:
        self._path, self._digest = path, _digest_of(material) if path else ""
        self._known: dict[str, Outcome] = {}
        if path and Path(path).is_file():
            for line in Path(path).read_bytes().splitlines():
                with suppress(ValueError, KeyError, TypeError):  # the header, or a line that was cut short or spoiled
                    entry = json.loads(line)
                    if entry["digest"] == self._digest:
                        self._known[json.dumps(entry["settings"])] = restore(Outcome, entry["outcome"])

    def find(self, point: Point) -> Outcome | None:
        return self._known.get(json.dumps(point))

    def add(self, point: Point, outcome: Outcome) -> None:
        if not self._path:
            return
        line = json.dumps({"digest": self._digest, "settings": point, "outcome": asdict(outcome)}).encode()
        with named_errors(self._path), open_in_place(self._path, JOURNAL, "ab") as file:
            # The line break comes first, so that a line which was cut short does not spoil the next.
            file.write((b"" if os.fstat(file.fileno()).st_size else _HEADER) + b"\n" + line)


def _digest_of(material: Material) -> str:
    dataset, (_, folds) = material.holdout.dataset, material.stage(0)
    settings = material.settings
    loss = settings.loss, settings.quantile, settings.power, dataset.exposure
    digest = hashlib.sha256(repr((version("downslope"), settings.seed, loss, dataset.schema)).encode())
    for array in (dataset.values, dataset.y, dataset.weights, *folds):
        if array is not None:
            digest.update(repr(array.shape).encode())
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()[:32]
