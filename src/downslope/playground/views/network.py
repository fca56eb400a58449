"""A network learning points in the plane."""

from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import numpy as np

from downslope.errors import InputError
from downslope.playground.controls import OPTIMIZERS, Choice, Number
from downslope.playground.supervised import pictures, points
from downslope.playground.supervised.race import Edit, Race, Racer
from downslope.playground.supervised.script import script
from downslope.playground.supervised.settings import CLASS_SETS, HEIGHT_SETS, NetworkSettings
from downslope.playground.views.view import View
from downslope.playground.wire import MAX_UPLOAD_BYTES, Message

if TYPE_CHECKING:
    from downslope.playground.supervised.upload import Upload

_FILES = {"model": "model.safetensors", "code": "playground_run.py"}
_USUAL_RATES = dict.fromkeys(OPTIMIZERS, 0.01) | {"sgd": 0.3, "momentum": 0.03, "nesterov": 0.03, "adagrad": 0.1}


class NetworkView(View[NetworkSettings]):
    def __init__(self) -> None:
        self._upload: Upload | None = None
        super().__init__(NetworkSettings())

    def adopt(self, settings: NetworkSettings) -> None:
        if settings.data == "file" and self._upload is None:
            super().adopt(replace(settings, data=NetworkSettings.data, columns=()))
            raise InputError("A link holds the settings, but not your file. Choose the CSV file again.")
        super().adopt(settings)

    def restart(self) -> None:
        self.race = Race(points.Task(self._points(), self.settings), len(self.settings.optimizers))

    def _points(self) -> points.Points:
        if self.settings.data == "file" and self._upload:
            return self._upload.points(self.settings.columns)
        return points.drawn(self.settings) if self.settings.data == "drawn" else points.built_in(self.settings)

    def follow(self, earlier: NetworkSettings) -> None:
        if any(racer.failure for racer in self.race.racers) and not self.settings.trains_like(earlier):
            self.restart()

    def prepare(self) -> None:
        if all(racer.failure for racer in self.race.racers):
            self.restart()

    def advance(self, most: int) -> int:
        return self.race.advance(most, self.settings)

    @property
    def racer(self) -> Racer:
        """The one on show."""
        return self.race.racers[min(self.settings.racer, len(self.race.racers) - 1)]

    # Commands

    def act(self, message: Message) -> list[Message]:
        match message.get("do"):
            case "upload":
                return self._read(str(message.get("name", "")), message["content"])
            case "edit":
                self._edit(message)
                return []
            case "download":
                return [self._file(Choice(_FILES).checked("A download", message.get("what")))]
        return super().act(message)

    def _read(self, name: str, content: bytes) -> list[Message]:
        from downslope.playground.supervised.upload import Upload  # The table reader is slow to import.

        upload = Upload(name, content)
        notes = upload.points(upload.usual_columns()).notes
        self._upload = upload
        self.settings = self.settings.changed({"data": "file", "columns": upload.usual_columns()})
        self.restart()
        return [{"type": "notice", "text": " ".join(notes)}] if notes else []

    def _edit(self, message: Message) -> None:
        """Layers, units and inputs count from 1, as on the page. Input 0 is the bias."""
        sizes = self.racer.net.sizes
        layer = int(Number(1, len(sizes) - 1, whole=True).checked("The layer", message.get("layer")))
        unit = int(Number(1, sizes[layer], whole=True).checked("The unit", message.get("unit")))
        source = int(Number(0, sizes[layer - 1], whole=True).checked("The input", message.get("input")))
        value = Number(-1000, 1000).checked("A weight", message.get("value"))
        # Before the start an edit is for everyone, so that the race stays fair.
        for racer in [self.racer] if self.race.n_updates else self.race.racers:
            racer.edit(Edit(layer - 1, (source - 1, unit - 1) if source else (unit - 1,), value))
            if not self.race.n_updates:
                racer.curve[0] = (0, *racer.losses())

    def _file(self, what: str) -> Message:
        if what == "code":
            content = script(self.racer, self.settings).encode()
        else:
            with TemporaryDirectory() as folder:
                self.racer.net.save(path := Path(folder, _FILES[what]))
                content = path.read_bytes()
        return {"type": "file", "name": _FILES[what], "content": np.frombuffer(content, np.uint8)}

    # What the page draws

    def scene(self) -> Message:
        task, upload = self.race.task, self._upload
        file = upload and {
            "name": upload.table.name,
            "columns": upload.table.columns,
            "numeric": upload.numeric,
            "targets": upload.targets,
        }
        return {
            **{name: getattr(task.points, name) for name in ("classes", "names", "ranges")},
            "train": np.column_stack([task.X_train, task.train[1]]),
            "test": np.column_stack([task.X_test, task.test[1]]),
            "sizes": self.racer.net.sizes,
            "output": self.racer.net.output.name,
            "loss": task.loss,
            "previews": _previews(),
            "usualRates": _USUAL_RATES,
            "file": file,
            "maxUploadBytes": MAX_UPLOAD_BYTES,
        }

    def frame(self) -> Message:
        settings, task, net = self.settings, self.race.task, self.racer.net
        layer = min(settings.layer, len(net.weights)) - 1
        unit = min(settings.unit, net.sizes[layer + 1]) - 1
        weights, bias = net.weights[layer][:, unit], net.biases[layer][unit]
        frame = {
            "steps": self.race.n_updates,
            "epochs": self.race.n_epochs,
            "racers": [self._standing(racer) for racer in self.race.racers],
            "racer": self.race.racers.index(self.racer),
            "chosen": {"layer": layer + 1, "unit": unit + 1, "weights": weights, "bias": bias},
        }
        if settings.panel == "diagram":
            frame |= {"heatMaps": pictures.heat_maps(net, settings.features), "links": pictures.links(net)}
        elif len(task.X_train):
            row = min(settings.point, len(task.X_train)) - 1
            x, y = task.train[0][row], task.train[1][row]
            frame["trace"] = {"row": row, **pictures.backpropagation(net, x, y, task.loss, layer, unit)}
        return frame

    def _standing(self, racer: Racer) -> Message:
        task, (n_updates, *losses) = self.race.task, racer.curve[-1]
        if n_updates != self.race.n_updates or (racer.journal and isinstance(racer.journal[-1], Edit)):
            losses = list(racer.losses())
        side = 32 if racer is not self.racer else 100 if racer.net.n_parameters < 20_000 else 64
        return {
            "curve": np.array(racer.curve if racer.failure else [*racer.curve, (self.race.n_updates, *losses)]),
            "losses": losses,
            "accuracies": [racer.accuracy(*task.train), racer.accuracy(*task.test)],
            "failure": racer.failure and racer.failure.verb,
            "surface": pictures.surface(racer.net, self.settings.features, side),
        }


@cache
def _previews() -> Message:
    made = {name: points.built_in(NetworkSettings(data=name, size=500)) for name in (*CLASS_SETS, *HEIGHT_SETS)}
    return {
        name: {"points": np.column_stack([found.X, found.y]), "hasClasses": bool(found.classes)}
        for name, found in made.items()
    }
