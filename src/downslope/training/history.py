"""What happened in a training run."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from downslope.engine import Array
from downslope.pickling import PubliclyNamed

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class History(PubliclyNamed):
    loss: Array
    """One value for each epoch: the mean over its batches, with the penalties. An unfinished epoch comes last."""
    validation_loss: Array | None
    """One value for each finished epoch, measured at its end, without dropout or penalties."""
    update_loss: Array | None
    """One value for each update, if `record_updates` was on."""
    n_epochs: int
    n_updates: int
    best_epoch: int | None
    """The epoch, counted from 1, with the lowest validation loss or, without validation, training loss."""
    seconds: float
    stopped_by: str | None
    """One of epochs, updates, seconds, patience, target_loss, callback, interrupt or error. None while running.

    For Levenberg–Marquardt and L-BFGS also converged, when no step lowers the loss, and precision, when the fit is as
    close as float32 weights can hold it.
    """
    metrics: dict[str, Array] = field(default_factory=dict)
    """By name, a curve like `loss`."""
    validation_metrics: dict[str, Array] = field(default_factory=dict)
    gradient_norms: dict[str, Array] = field(default_factory=dict)
    """By parameter, for each epoch: the root mean square of its gradient's norm, before clipping and penalties."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__init__(**state)  # type: ignore[misc]  # A pickle may be older than some fields.

    def __repr__(self) -> str:
        parts = [f"{self.n_epochs:,} epochs", f"{self.n_updates:,} updates"]
        curves = {"loss": self.loss, **self.metrics, "validation loss": self.validation_loss}
        for label, curve in (curves | {f"validation {name}": c for name, c in self.validation_metrics.items()}).items():
            if curve is not None and len(curve):
                parts.append(f"{label} {curve[-1]:.4g}")
        return f"History({', '.join(parts)}, stopped by {self.stopped_by})"

    def plot(self, axes: "Axes | None" = None) -> "Axes":
        """Draw the learning curves on Matplotlib axes, new ones by default, and return them."""
        if axes is None:
            from matplotlib import pyplot

            axes = pyplot.subplots(layout="constrained")[1]
        epochs = np.arange(1, len(self.loss) + 1)
        marker = "o" if len(epochs) < 20 else None
        if self.update_loss is not None:
            times = np.linspace(0, len(epochs), len(self.update_loss) + 1)[1:]
            axes.plot(times, self.update_loss, color="#56B4E9", alpha=0.5, linewidth=0.5, label="each update")
        axes.plot(epochs, self.loss, color="#0072B2", marker=marker, label="training")
        if self.validation_loss is not None:
            curve = self.validation_loss
            axes.plot(epochs[: len(curve)], curve, color="#D55E00", marker=marker, label="validation")
            if self.best_epoch is not None:
                axes.axvline(self.best_epoch, color="gray", linestyle=":", label=f"best epoch ({self.best_epoch})")
        if len(self.loss) and 0 < 10 * self.loss.min() < self.loss.max():
            axes.set_yscale("log")
        axes.set(xlabel="epoch", ylabel="loss")
        axes.legend(loc="upper right", framealpha=0.9)
        return axes
