"""Models that are no chain, against JAX and PyTorch. Their gradients are checked against PyTorch's too."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import torch

import downslope as ds
from bench.peers import scanned_in_jax, timed_in_torch, torch_epochs
from bench.timing import interleaved, machine, print_mean, print_table, seconds
from bench.workload import Fit, per_step

N_INPUTS, BATCH_SIZE, N_STEPS = 16, 64, 100


def residual(f: Any, x: Any) -> list:
    h = f.dense("first", x, 64)
    for block in "ab":
        h = h + f.dense(f"{block}2", f.silu(f.dense(f"{block}1", f.norm(f"{block}0", h), 64)), 64)
    return [f.dense("last", h, 1)]


def autoencoder(f: Any, x: Any) -> list:
    code = f.dense("code", f.tanh(f.dense("down", x, 32)), 4)
    return [f.dense("last", f.tanh(f.dense("up", code, 32)), N_INPUTS)]


def two_heads(f: Any, x: Any) -> list:
    trunk = f.relu(f.dense("trunk", x, 48))
    return [f.dense(f"{head}2", f.relu(f.dense(f"{head}1", trunk, 24)), n) for head, n in (("a", 1), ("b", 3))]


def ours(equations: Callable, dtype: str = "float32") -> ds.Model:
    f = SimpleNamespace(
        dense=lambda name, x, n_units: ds.Dense(n_units, name=name)(x),
        norm=lambda name, x: ds.LayerNorm(name=name)(x),
        **{name: ds.Activation.resolve(name) for name in ("silu", "tanh", "relu")},
    )
    x = ds.Input(N_INPUTS)
    return ds.Model(x, equations(f, x), dtype=dtype)


def torch_loss(equations: Callable, p: dict, x: torch.Tensor, *ys: torch.Tensor) -> torch.Tensor:
    functional = torch.nn.functional
    f = SimpleNamespace(
        dense=lambda name, x, _: torch.addmm(p[f"{name}.biases"], x, p[f"{name}.weights"]),
        norm=lambda name, x: functional.layer_norm(x, x.shape[1:], p[f"{name}.gains"], p[f"{name}.biases"]),
        silu=functional.silu,
        tanh=torch.tanh,
        relu=torch.relu,
    )
    return sum(functional.mse_loss(a, y, reduction="sum") for a, y in zip(equations(f, x), ys, strict=True)) / (
        2 * len(x)
    )


def jax_loss(equations: Callable, p: dict, x: jax.Array, *ys: jax.Array) -> jax.Array:
    f = SimpleNamespace(
        dense=lambda name, x, _: x @ p[f"{name}.weights"] + p[f"{name}.biases"],
        norm=lambda name, x: jax.nn.standardize(x) * p[f"{name}.gains"] + p[f"{name}.biases"],
        silu=jax.nn.silu,
        tanh=jnp.tanh,
        relu=jax.nn.relu,
    )
    return sum(jnp.sum((a - y) ** 2) for a, y in zip(equations(f, x), ys, strict=True)) / (2 * len(x))


def data_for(model: ds.Model) -> list[np.ndarray]:
    generator = np.random.default_rng(0)
    X = generator.standard_normal((N_STEPS * BATCH_SIZE, N_INPUTS), model.dtype)
    return [X, *(np.sin(X[:, : output.shape[1]]) for output in model.predict(X[:1]))]


def tensors_of(model: ds.Model) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array, requires_grad=True) for name, array in model.parameters.items()}


def gradient_error(equations: Callable) -> float:
    """The largest difference from PyTorch's gradient in float64, relative to its largest number."""
    model = ours(equations, "float64")
    (X, *ys), tensors = data_for(model), tensors_of(model)
    torch_loss(equations, tensors, *map(torch.from_numpy, (X, *ys))).backward()
    found = model.inspect(X, ys).gradients
    return max(float(abs(found[name] - t.grad.numpy()).max() / t.grad.abs().max()) for name, t in tensors.items())


def conversion_error() -> float:
    """The largest difference between a Sequential's outputs and those of `from_torch`."""
    nn, X = torch.nn, torch.randn(50, N_INPUTS, dtype=torch.float64)
    layers = nn.Linear(N_INPUTS, 9), nn.BatchNorm1d(9), nn.GELU(), nn.Dropout(), nn.Linear(9, 5, False), nn.LayerNorm(5)
    sequential = nn.Sequential(*layers, nn.Mish(), nn.Linear(5, 3), nn.Softmax(1)).double()
    sequential(X)  # in training, which moves the running statistics
    return float(abs(ds.from_torch(sequential).predict(X.numpy()) - sequential.eval()(X).detach().numpy()).max())


def fits(equations: Callable) -> dict[str, Fit]:
    model = ours(equations)
    X, *ys = data = data_for(model)

    def in_downslope(epochs: int) -> None:
        model.reset()
        ds.train(model, X, ys, batch_size=BATCH_SIZE, epochs=epochs)

    def in_torch(epochs: int) -> None:
        tensors = tensors_of(model)
        optimizer, arrays = torch.optim.Adam(tensors.values(), fused=True), tuple(map(torch.from_numpy, data))
        torch_epochs(optimizer, lambda *batch: torch_loss(equations, tensors, *batch), arrays, BATCH_SIZE, epochs)

    def loss(parameters: list, *batch: jax.Array) -> jax.Array:
        return jax_loss(equations, dict(zip(model.parameters, parameters, strict=True)), *batch)

    start = [array.copy() for array in model.parameters.values()]
    return {
        "PyTorch": timed_in_torch(in_torch, threads=1),
        "JAX": scanned_in_jax(lambda _: start, loss, tuple(data), BATCH_SIZE, "adam"),
        "Downslope": lambda epochs: seconds(lambda: in_downslope(epochs)),
    }


def main() -> None:
    print(f"{machine()}. Adam and squared error in float32, with batches of {BATCH_SIZE}. Times are µs a step.\n")
    leads = []

    def rows() -> Iterator[list[str]]:
        for equations in residual, autoencoder, two_heads:
            times = interleaved({name: per_step(N_STEPS, fit, 0.1) for name, fit in fits(equations).items()})
            leads.append(min(times["PyTorch"], times["JAX"]) / times["Downslope"])
            error = gradient_error(equations)
            assert error < 1e-10, f"The gradients of {equations.__name__} differ from PyTorch's by {error}."
            yield [equations.__name__, *(f"{1e6 * t:.1f}" for t in times.values()), f"{leads[-1]:.2f}x", f"{error:.0e}"]

    print_table(["model", "PyTorch", "JAX", "Downslope", "vs fastest", "gradient error"], rows())
    print_mean("Against the fastest peer", leads)
    assert (error := conversion_error()) < 1e-10, f"from_torch is off by {error}."


if __name__ == "__main__":
    main()
