"""A network learning points in the plane."""

from functools import cache

import numpy as np

import downslope as ds
from downslope.playground import wire
from downslope.playground.controls import Choice
from downslope.playground.line_up import leader, usual_rates
from downslope.playground.links import EDITS, Route
from downslope.playground.supervised import pictures, points, remedies
from downslope.playground.supervised.files import Files
from downslope.playground.supervised.race import Race, Racer
from downslope.playground.supervised.script import script
from downslope.playground.supervised.settings import CLASS_SETS, FILES, HEIGHT_SETS, READING, NetworkSettings
from downslope.playground.views.view import Stop, View
from downslope.playground.wire import MAX_UPLOAD_BYTES, Message

_DOWNLOADS = Choice({"model": "Model", "code": "Python code"})


class NetworkView(View[NetworkSettings]):
    run: Race
    step_noun = "update"

    def __init__(self) -> None:
        self._files = Files()  # It changes in place, so a file stays while a question about it is open.
        self._points: points.Points | None = None
        self._waiting: Route[NetworkSettings] = ()
        """A link that can be followed once its file has come."""
        super().__init__(NetworkSettings())

    def open(self, route: Route[NetworkSettings]) -> None:
        super().open(route)
        self._waiting = route if self._lacks_file else ()

    def route(self) -> Route[NetworkSettings]:
        return self._waiting or super().route()

    def adopt(self, settings: NetworkSettings) -> None:
        """A racer that has stopped cannot go on at another rate. It runs again as if it had had that rate."""
        earlier, stopped = self.settings, self.run.stopped()
        if stopped and settings.can_follow(earlier) and settings.of("live") != earlier.of("live"):
            rates = {racer: settings.rates[racer] for racer in stopped if settings.rates[racer] != earlier.rates[racer]}
            if settings == earlier.with_rates(rates):
                return self.follow(remedies.with_rates(self.legs(), rates))
            if self.run.is_over:
                return self.follow(remedies.amended(self.legs(), settings.of("live")))
        return super().adopt(settings)

    def begin(self) -> None:
        settings = self.settings
        if upload := self._files.upload(settings):
            found = upload.points(settings.columns)
        elif self._lacks_file:
            found = points.NO_FILE
        else:
            found = points.drawn(settings) if settings.data == "drawn" else points.built_in(settings)
        if found is not self._points or found is points.NO_FILE:
            self.remarks += found.notes
        self.run = Race(points.Task(found, settings), len(settings.optimizers))
        self._points, self._waiting = found, ()

    @property
    def _lacks_file(self) -> bool:
        return self._files.lack(self.settings)

    def advance(self, most: int) -> None:
        self.has_stopped |= self.run.advance(most, self.settings) or self.run.is_over

    def apply(self, key: str, value: float) -> bool:
        return self.run.edit(key, value)

    def explain(self) -> Stop[NetworkSettings]:
        if self._lacks_file:
            return Stop(points.NO_FILE.notes[0])
        return Stop(obstacle) if (obstacle := self.run.obstacle()) else remedies.explain(self.run, self.legs())

    @property
    def racer(self) -> Racer:
        """The one on show."""
        return self.run.racers[min(self.settings.racer, len(self.run.racers) - 1)]

    # Commands

    def act(self, message: Message) -> list[Message]:
        match message.get("do"):
            case "upload":
                self._receive(message)
                return []
            case "edit":
                self._edit(message)
                return []
            case "download":
                return [self._download(_DOWNLOADS.checked("A download", message.get("what")))]
        return super().act(message)

    def _receive(self, message: Message) -> None:
        number = int(FILES.checked("The file", message.get("file")))
        is_awaited = self._lacks_file and self.settings.file in (0, number)
        self._files.add(number, str(message.get("name", "")), message["content"], in_use=self.settings.file)
        if is_awaited:
            self.open(self.route())
        else:
            unanswered = {name: getattr(NetworkSettings, name) for name in (*READING, "columns")}
            self.adopt(self.settings.changed(unanswered | {"data": "file", "file": number}))

    def _edit(self, message: Message) -> None:
        """Before the start an edit is for everyone, so that the race stays fair."""
        place = [message.get(name) for name in ("layer", "unit", "input")]
        if self.run.steps and len(self.run.racers) > 1:
            place.append(self.run.racers.index(self.racer) + 1)
        self.edit("w" + ".".join(map(str, place)), EDITS.checked("A weight", message.get("value")))

    def _download(self, what: str) -> Message:
        if what == "code":
            return wire.download("playground_run.py", script(self.racer, self.settings).encode())
        if not (upload := self._files.upload(self.settings)):
            return wire.saved("model.safetensors", self.racer.net.save)
        model = ds.PlaygroundModel(upload.meaning(self.settings), self.settings.activation, self.racer.net)
        return wire.saved("model.safetensors", model.save)

    # What the page draws

    def scene(self) -> Message:
        task, upload = self.run.task, self._files.upload(self.settings)
        file = upload and {
            "name": upload.table.name,
            "columns": upload.table.columns,
            "numeric": upload.numeric,
            "targets": upload.targets,
            "chosen": self.settings.columns or upload.usual_columns(),
        }
        return {
            **{name: getattr(task.points, name) for name in ("classes", "names", "ranges")},
            "train": np.column_stack([task.X_train, task.train[1]]),
            "test": np.column_stack([task.X_test, task.test[1]]),
            "sizes": self.racer.net.sizes,
            "output": self.racer.net.output.name,
            "loss": task.loss,
            "previews": _previews(),
            "usualRates": usual_rates("network"),
            "file": file,
            "lacksFile": self._lacks_file,
            "maxUploadBytes": MAX_UPLOAD_BYTES,
        }

    def frame(self) -> Message:
        settings, task, net = self.settings, self.run.task, self.racer.net
        layer = min(settings.layer, len(net.weights)) - 1
        unit = min(settings.unit, net.sizes[layer + 1]) - 1
        weights, bias = net.weights[layer][:, unit], net.biases[layer][unit]
        standings = [self._standing(racer) for racer in self.run.racers]
        frame = {
            "epochs": self.run.n_epochs,
            "racers": standings,
            "leader": leader([np.nan if each["failure"] else each["losses"][0] for each in standings]),
            "nEdits": sum(len(leg.edits) for leg in self.legs()),
            "racer": self.run.racers.index(self.racer),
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
        task, losses = self.run.task, racer.losses()
        side = 32 if racer is not self.racer else 100 if racer.net.n_parameters < 20_000 else 64
        return {
            "curve": np.array(racer.curve if racer.failure else [*racer.curve, (self.run.steps, *losses)]),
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
