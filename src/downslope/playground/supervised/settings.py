"""The settings of the network view, with their limits."""

import re
from dataclasses import dataclass

from downslope import datasets
from downslope.errors import InputError
from downslope.nn.activations import Activation
from downslope.nn.initializers import Constant, Initializer
from downslope.playground.controls import SEEDS, Choice, Number, Several, among, control, speed_control
from downslope.playground.line_up import MAX_RACERS, LineUp, optimizers_control, rates_control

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
_COORDINATES = Several(Number(-100, 100, whole=True), 0, 3 * MAX_DRAWN, "numbers in a drawing")
_LAYERS = Several(Number(1, MAX_WIDTH, whole=True), 0, MAX_LAYERS, "hidden layers")
_FEATURES = Several(Choice(FEATURE_LABELS), 1, len(FEATURE_LABELS), "input features")
_LOSSES = Choice({"cross_entropy": "Cross-entropy", "squared_error": "Squared error"})

FILES = Number(0, 2**32, whole=True)
READING = ("file", "sheet", "separator", "header", "decimal")
"""The settings that decide what a file holds."""
EDIT = re.compile(r"w(\d{1,3})\.(\d{1,3})\.(\d{1,3})(?:\.(\d))?")
"""The layer, the unit, the input and perhaps one racer. All count from 1, as on the page, and input 0 is the bias."""


@dataclass(frozen=True)
class NetworkSettings(LineUp):
    data: str = control("spirals", _choice(*CLASS_SETS, *HEIGHT_SETS, "drawn", "file"), "The data")
    classes: int = control(2, among(*range(2, MAX_CLASSES + 1)), "The number of classes")
    size: int = control(500, among(20, 50, 100, 200, 500, 1000, 2000), "The number of points")
    noise: float = control(0.0, among(*(step / 100 for step in range(31))), "The noise")
    test_share: float = control(0.3, among(*(step / 10 for step in range(10))), "The share held out")
    drawn: tuple[int, ...] = control((), _COORDINATES, "A number in a drawing")
    """x₁ and x₂ in hundredths and the class, point after point."""
    file: int = control(0, FILES, "The file")
    """The page's number for a file, made from its bytes. 0 stands for the latest."""
    sheet: int = control(0, Number(0, 1000, whole=True), "The sheet")
    separator: str = control("ask", _choice("ask", "space"), "The separator")
    header: str = control("ask", _choice("ask", "yes", "no"), "The header")
    decimal: str = control("ask", _choice("ask", "point", "comma"), "The decimal mark")
    columns: tuple[int, ...] = control((), Several(Number(0, 10_000, whole=True), 0, 3, "columns"), "A column")
    """The positions in the file of x₁, x₂ and the target. With none, the usual ones."""
    features: tuple[str, ...] = control(("x1", "x2"), _FEATURES, "An input feature")

    layers: tuple[int, ...] = control((8, 8, 8), _LAYERS, "A layer's width")
    activation: str = control("relu", _ACTIVATIONS, "The activation")
    initializer: str = control("glorot", _choice(*Initializer.built_in), "The initial weights")
    dropout: float = control(0.0, among(0, 0.05, 0.1, 0.2, 0.3, 0.5), "Dropout")
    seed: int = control(0, SEEDS, "The seed")

    loss: str = control("cross_entropy", _LOSSES, "The loss")
    """For classes. Heights always have the squared error."""
    optimizers: tuple[str, ...] = optimizers_control(("adam",), "network")
    rates: tuple[float, ...] = rates_control(("adam",), "network", "live")
    batch_size: int = control(50, among(1, 2, 5, 10, 20, 50, 100, 200, 500), "The batch size", "live")
    l1: float = control(0.0, _PENALTIES, "L1", "live")
    l2: float = control(0.0, _PENALTIES, "L2", "live")

    speed: int = speed_control(300)
    # Among these, a number past the end stands for the last.
    panel: str = control("diagram", _choice("diagram", "backpropagation"), "The panel", "show")
    racer: int = control(0, Number(0, MAX_RACERS - 1, whole=True), "The optimizer on show", "show")
    layer: int = control(1, Number(1, MAX_LAYERS + 1, whole=True), "The layer", "show")
    unit: int = control(1, Number(1, MAX_WIDTH, whole=True), "The unit", "show")
    point: int = control(1, Number(1, MAX_ROWS, whole=True), "The training point", "show")

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.drawn) % 3 or not all(0 <= label < MAX_CLASSES for label in self.drawn[2::3]):
            raise InputError(f"A drawing must hold x, y and a class from 0 to {MAX_CLASSES - 1} for each point.")

    @classmethod
    def is_edit(cls, key: str) -> bool:
        return bool(EDIT.fullmatch(key))

    def chosen_initializer(self) -> Initializer | str:
        """Equal weights of 0 would show nothing at all, where others show units that learn and stay alike."""
        return Constant(0.3) if self.initializer == "constant" else self.initializer
