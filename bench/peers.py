"""The same training job in scikit-learn, PyTorch and JAX, each written the fastest way that we know."""

import math
import warnings
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import torch
from sklearn.neural_network import MLPClassifier
from threadpoolctl import threadpool_limits

from bench.timing import interleaved, seconds
from bench.workload import OPTIMIZERS, Fit, Workload, downslope_fit, per_step
from downslope.engine.cpu import default_threads

jax.config.update("jax_enable_x64", True)  # It permits float64. The arrays' own dtype still decides.


PEERS = ("scikit-learn", "PyTorch", "JAX")

_SKLEARN_ACTIVATIONS = {"identity": "identity", "relu": "relu", "sigmoid": "logistic", "tanh": "tanh"}
_SKLEARN_SOLVERS = {
    "adam": {"solver": "adam"},
    "sgd": {"solver": "sgd", "momentum": 0},
    "momentum": {"solver": "sgd", "nesterovs_momentum": False},
    "nesterov": {"solver": "sgd"},
}


class Entry(NamedTuple):
    library: str
    is_mixed: bool = False
    threads: int | None = None


def measure(job: Workload, n_rounds: int, turn: float = 0.2) -> dict[Entry, float]:
    """Seconds a step, for each way in which each library can do the job.

    A peer's call lasts `turn` seconds, and ours 20 ms, so that ours bears more of its cost for each call.
    """
    fits = {}
    for is_mixed in {False, job.dtype == "float32"}:
        fits[Entry("Downslope", is_mixed)] = downslope_fit(job, None, "mixed" if is_mixed else "full")
        fits[Entry("JAX", is_mixed)] = jax_fit(job, is_mixed)
        for threads in {1, default_threads()}:
            fits[Entry("PyTorch", is_mixed, threads)] = torch_fit(job, threads, is_mixed)
            if job.activation in _SKLEARN_ACTIVATIONS and job.optimizer in _SKLEARN_SOLVERS and not is_mixed:
                fits[Entry("scikit-learn", False, threads)] = sklearn_fit(job, threads)
    turns = {key: 0.02 if key.library == "Downslope" else turn for key in fits}
    return interleaved({key: per_step(job.n_steps, fit, turns[key]) for key, fit in fits.items()}, n_rounds)


def best(times: dict[Entry, float], library: str, may_mix: bool = True) -> float:
    own = [time for key, time in times.items() if key.library == library and (may_mix or not key.is_mixed)]
    return min(own, default=math.inf)


def lead(times: dict[Entry, float], may_mix: bool = True) -> float:
    """How many times faster Downslope is than the fastest peer."""
    return min(best(times, peer, may_mix) for peer in PEERS) / best(times, "Downslope", may_mix)


def sklearn_fit(job: Workload, threads: int) -> Fit:
    X, y = job.data()
    options = {"batch_size": job.batch_size, "alpha": 0, "n_iter_no_change": 10**9, **_SKLEARN_SOLVERS[job.optimizer]}
    model = MLPClassifier(job.sizes[1:-1], _SKLEARN_ACTIVATIONS[job.activation], random_state=0, **options)

    def fit(epochs: int) -> float:
        with threadpool_limits(threads), warnings.catch_warnings(action="ignore"):
            return seconds(lambda: model.set_params(max_iter=epochs).fit(X, y))

    return fit


_TORCH_ACTIVATIONS = {"identity": lambda z: z, "relu": torch.relu_, "sine": torch.sin}
_TORCH_OPTIMIZERS = {
    "sgd": partial(torch.optim.SGD, lr=0.001, fused=True),
    "momentum": partial(torch.optim.SGD, lr=0.001, momentum=0.9, fused=True),
    "nesterov": partial(torch.optim.SGD, lr=0.001, momentum=0.9, nesterov=True, fused=True),
    "adagrad": partial(torch.optim.Adagrad, fused=True),
    "rmsprop": partial(torch.optim.RMSprop, lr=0.001, alpha=0.9, foreach=True),
    "adam": partial(torch.optim.Adam, fused=True),
    "adamw": partial(torch.optim.AdamW, fused=True),
}


def torch_fit(job: Workload, threads: int, is_mixed: bool) -> Fit:
    """With fused optimizers, no modules or data loader, and subnormals flushed."""
    activation = _TORCH_ACTIVATIONS.get(job.activation) or getattr(torch.nn.functional, job.activation)
    X, y = map(torch.from_numpy, job.data())
    is_binary = job.sizes[-1] == 1
    y = y[:, None].to(X.dtype) if is_binary else y
    loss = torch.nn.BCEWithLogitsLoss() if is_binary else torch.nn.CrossEntropyLoss()

    def run(epochs: int) -> None:
        *hidden, last = layers = [tuple(torch.nn.Linear(*n, dtype=X.dtype).parameters()) for n in pairwise(job.sizes)]
        optimizer = _TORCH_OPTIMIZERS[job.optimizer]([tensor for layer in layers for tensor in layer])

        def model(a: torch.Tensor) -> torch.Tensor:
            for layer in hidden:
                a = activation(torch.nn.functional.linear(a, *layer))
            return torch.nn.functional.linear(a, *last)

        torch_epochs(
            optimizer, lambda inputs, labels: loss(model(inputs), labels), (X, y), job.batch_size, epochs, is_mixed
        )

    return timed_in_torch(run, threads)


def torch_epochs(
    optimizer: torch.optim.Optimizer, loss: Callable, data: tuple, batch_size: int, epochs: int, is_mixed: bool = False
) -> None:
    for _ in range(epochs):
        order = torch.randperm(len(data[0]))
        for batch in zip(*(array[order].split(batch_size) for array in data), strict=True):
            optimizer.zero_grad()
            with torch.autocast("cpu", torch.bfloat16) if is_mixed else nullcontext():
                value = loss(*batch)
            value.backward()
            optimizer.step()


def timed_in_torch(run: Callable[[int], None], threads: int) -> Fit:
    def fit(epochs: int) -> float:
        torch.set_num_threads(threads)
        torch.set_flush_denormal(True)
        try:
            return seconds(lambda: run(epochs))
        finally:
            torch.set_flush_denormal(False)

    return fit


_JAX_ACTIVATIONS = {"identity": lambda z: z, "gelu": partial(jax.nn.gelu, approximate=False), "sine": jnp.sin}


def _jax_update(name: str, w: jax.Array, g: jax.Array, m: jax.Array, v: jax.Array, t: jax.Array) -> tuple:
    rate = OPTIMIZERS[name].learning_rate
    if name == "sgd":
        return w - rate * g, m, v
    if name in ("momentum", "nesterov"):
        m = 0.9 * m - rate * g
        return w + (m if name == "momentum" else 0.9 * m - rate * g), m, v
    if name in ("adagrad", "rmsprop"):
        v = v + g * g if name == "adagrad" else 0.9 * v + 0.1 * g * g
        return w - rate * g * jax.lax.rsqrt(v + 1e-7), m, v
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    w = w * (1 - rate * 0.01) if name == "adamw" else w
    return w - rate * jnp.sqrt(1 - 0.999**t) / (1 - 0.9**t) * m / (jnp.sqrt(v) + 1e-7), m, v


def jax_fit(job: Workload, is_mixed: bool) -> Fit:
    X, y = job.data()
    activation = _JAX_ACTIVATIONS.get(job.activation) or getattr(jax.nn, job.activation)

    def start(generator: np.random.Generator) -> list[np.ndarray]:
        return [array for shape in pairwise(job.sizes) for array in dense_start(generator, *shape, job.dtype)]

    def product(a: jax.Array, W: jax.Array) -> jax.Array:
        if not is_mixed:
            return a @ W
        return jnp.matmul(a.astype(jnp.bfloat16), W.astype(jnp.bfloat16), preferred_element_type=jnp.float32)

    def loss(parameters: list[jax.Array], a: jax.Array, labels: jax.Array) -> jax.Array:
        for i in range(0, len(parameters), 2):
            z = product(a, parameters[i]) + parameters[i + 1]
            a = activation(z)
        if job.sizes[-1] == 1:
            return jnp.mean(jax.nn.softplus(z[:, 0]) - labels * z[:, 0])
        return -jnp.mean(jnp.sum(jax.nn.one_hot(labels, job.sizes[-1], dtype=z.dtype) * jax.nn.log_softmax(z), axis=1))

    data = X, y.astype(job.dtype if job.sizes[-1] == 1 else "int32")
    return scanned_in_jax(start, loss, data, job.batch_size, job.optimizer)


def dense_start(generator: np.random.Generator, n_inputs: int, n_outputs: int, dtype: str) -> list[np.ndarray]:
    weights = (generator.random((n_inputs, n_outputs), dtype) - 0.5) * (24 / (n_inputs + n_outputs)) ** 0.5
    return [weights, np.zeros(n_outputs, dtype)]


def scanned_in_jax(start: Callable, loss: Callable, data: tuple, batch_size: int, optimizer: str) -> Fit:
    """The whole fit is one `scan` under one `jit`, and compiling is not timed.

    JAX shuffles by sorting, which would be most of a small step, so NumPy draws the row orders, within the timing.
    """
    data, generator, compiled = [jnp.asarray(array) for array in data], np.random.default_rng(0), set()

    @jax.jit
    def whole_fit(parameters: list[jax.Array], data: list[jax.Array], batches: jax.Array) -> tuple:
        def step(state: tuple, rows: jax.Array) -> tuple:
            parameters, m, v, t = state
            batch = [array.at[rows].get(mode="promise_in_bounds") for array in data]
            value, gradients = jax.value_and_grad(loss)(parameters, *batch)
            moved = [_jax_update(optimizer, *each, t) for each in zip(parameters, gradients, m, v, strict=True)]
            return (*map(list, zip(*moved, strict=True)), t + 1), value

        zeros = [jnp.zeros_like(array) for array in parameters]
        return jax.lax.scan(step, (parameters, zeros, zeros, jnp.ones((), data[0].dtype)), batches)

    def fit(epochs: int) -> float:
        def run() -> None:
            orders = generator.permuted(np.tile(np.arange(len(data[0]), dtype=np.int32), (epochs, 1)), axis=1)
            jax.block_until_ready(whole_fit(start(generator), data, orders.reshape(-1, batch_size)))

        if epochs not in compiled:
            compiled.add(epochs)
            run()
        return seconds(run)

    return fit
