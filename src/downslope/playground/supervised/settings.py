"""The settings of the network view, with their limits."""

from dataclasses import dataclass
from typing import Self

from downslope import datasets
from downslope.errors import InputError
from downslope.nn.activations import Activation
from downslope.nn.initializers import Constant, Initializer
from downslope.playground.controls import (
    LINE_UP,
    LINE_UP_RATES,
    MAX_RACERS,
    SEEDS,
    SPEEDS,
    Choice,
    Number,
    Settings,
    Several,
    among,
    control,
    line_up,
)

MAX_LAYERS, MAX_WIDTH, MAX_CLASSES, MAX_DRAWN, MAX_ROWS = 6, 128, 6, 1000, 5000

CLASS_SETS = ("circles", "regions", "blobs", "spirals")
HEIGHT_SETS = ("plane", "bumps")
FEATURE_LABELS = dict(zip(datasets.FEATURES, ("x₁", "x₂", "x₁²", "x₂²", "x₁x₂", "sin x₁", "sin x₂"), strict=True))

_SPELLINGS = {
    "relu": "ReLU",
    "leaky_relu": "Leaky ReLU",
    "selu": "SELU",
    "gelu": "GELU",
    "silu": "SiLU",
    "lecun": "LeCun",
    "constant": "All equal",
}


def _choice(*names: str) -> Choice:
    return Choice({name: _SPELLINGS.get(name, name.replace("_", " ").capitalize()) for name in names})


_ACTIVATIONS = _choice(*(name for name in Activation.built_in if name not in ("softmax", "exp")))
_PENALTIES = among(0, 0.00001, 0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)


@dataclass(frozen=True)
class NetworkSettings(Settings):
    data: str = control("spirals", _choice(*CLASS_SETS, *HEIGHT_SETS, "drawn", "file"))
    classes: int = control(2, among(*range(2, MAX_CLASSES + 1)))
    size: int = control(500, among(20, 50, 100, 200, 500, 1000, 2000))
    noise: float = control(0.0, among(*(step / 100 for step in range(31))))
    test_share: float = control(0.3, among(*(step / 10 for step in range(10))))
    drawn: tuple[int, ...] = control((), Several(Number(-100, 100, whole=True), 0, 3 * MAX_DRAWN))
    """x₁ and x₂ in hundredths and the class, point after point."""
    columns: tuple[int, ...] = control((), Several(Number(0, 10_000, whole=True), 0, 3))
    """The positions in the file of x₁, x₂ and the target."""
    features: tuple[str, ...] = control(("x1", "x2"), Several(Choice(FEATURE_LABELS), 1, len(FEATURE_LABELS)))

    layers: tuple[int, ...] = control((8, 8, 8), Several(Number(1, MAX_WIDTH, whole=True), 0, MAX_LAYERS))
    activation: str = control("relu", _ACTIVATIONS)
    initializer: str = control("glorot", _choice(*Initializer.built_in))
    dropout: float = control(0.0, among(0, 0.05, 0.1, 0.2, 0.3, 0.5))
    seed: int = control(0, SEEDS)

    loss: str = control("cross_entropy", Choice({"cross_entropy": "Cross-entropy", "squared_error": "Squared error"}))
    """For classes. Heights always have the squared error."""
    optimizers: tuple[str, ...] = control(("adam",), LINE_UP)
    rates: tuple[float, ...] = control((0.01,), LINE_UP_RATES, live=True)
    batch_size: int = control(50, among(1, 2, 5, 10, 20, 50, 100, 200, 500), live=True)
    l1: float = control(0.0, _PENALTIES, live=True)
    l2: float = control(0.0, _PENALTIES, live=True)
    speed: int = control(300, SPEEDS, live=True)

    # What is on show. A number past the end stands for the last.
    panel: str = control("diagram", _choice("diagram", "backpropagation"), live=True)
    racer: int = control(0, Number(0, MAX_RACERS - 1, whole=True), live=True)
    layer: int = control(1, Number(1, MAX_LAYERS + 1, whole=True), live=True)
    unit: int = control(1, Number(1, MAX_WIDTH, whole=True), live=True)
    point: int = control(1, Number(1, MAX_ROWS, whole=True), live=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        line_up(self.optimizers, self.rates)
        if len(self.drawn) % 3 or not all(0 <= label < MAX_CLASSES for label in self.drawn[2::3]):
            raise InputError(f"drawn must hold x, y and a class from 0 to {MAX_CLASSES - 1} for each point.")

    def trains_like(self, other: Self) -> bool:
        return all(getattr(self, name) == getattr(other, name) for name in ("rates", "batch_size", "l1", "l2"))

    def chosen_initializer(self) -> Initializer | str:
        """Equal weights of 0 would show nothing at all, where others show units that learn and stay alike."""
        return Constant(0.3) if self.initializer == "constant" else self.initializer
