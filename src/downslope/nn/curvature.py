"""Optimizers that see curvature. Each `step` looks at all the rows, and moves all the weights w at once, as one vector.

A step is taken only if it lowers the loss, so there is no learning rate. All arithmetic is in float64.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple, NoReturn, Protocol

import numpy as np
from numpy.linalg import norm

from downslope import checks
from downslope.engine import Array
from downslope.errors import InputError
from downslope.nn.optimizers import Optimizer

EPSILON = float(np.finfo(float).eps)
Solve = Callable[[Array], Array]


class Smooth(Protocol):
    def loss_and_gradient(self, w: Array) -> tuple[float, Array]: ...


class Squares(Protocol):
    """A loss ½ ‖r‖², whose residuals r have the Jacobian J = ∂r/∂w."""

    def normal_equations(self, w: Array) -> tuple[Array, Array]:
        """JᵀJ, of which only the lower triangle counts, and the gradient Jᵀr."""

    def look_ahead(self, w: Array, d: Array) -> tuple[float, Array]:
        """The loss at w + d, and Jᵀr with the r there but the J of w."""


class Point(NamedTuple):
    w: Array
    loss: float
    memory: tuple[Array, ...] = ()
    """What the optimizer has learned on its way here."""
    gradient: Any = None
    """For an optimizer that has it at hand."""


@dataclass(frozen=True, kw_only=True)
class FullBatchOptimizer(Optimizer):
    learning_rate: ClassVar[float] = 0.0  # type: ignore[misc]
    rescale: bool = True
    """Whether to work on standardized inputs and targets where they are far from that. The model keeps their units."""

    def start(self, problem: Any, w: Array, memory: tuple[Array, ...] = ()) -> Point:
        raise NotImplementedError

    def step(self, problem: Any, at: Point) -> Point | None:
        """A point with a lower loss, or None if there is none to be found."""
        raise NotImplementedError

    # It has no rule for one weight alone, and so no memory or settings for one.

    def chosen_rule(self) -> NoReturn:
        raise InputError(
            f"{type(self).__name__} needs all the rows at each step, so it cannot learn from minibatches. It works in "
            'ds.train, and as the solver "lm" or "lbfgs" of MLPRegressor. Here, use another optimizer, such as Adam.'
        )

    def at_rate(self, learning_rate: float) -> NoReturn:
        self.chosen_rule()

    def memory_names(self) -> tuple[str, ...]:
        return ()

    def numbers(self) -> dict[str, float]:
        return {}

    def check_use(self, dtype: np.dtype[Any], has_schedule: bool) -> None:
        if has_schedule:
            raise InputError(f"{type(self).__name__} finds the length of each step itself. Leave the schedule out.")


@dataclass(frozen=True)
class LevenbergMarquardt(FullBatchOptimizer):
    """Gauss and Newton's step for squared error, damped by μ, with geodesic acceleration (Transtrum and Sethna, 2012).

    A large μ gives a short step down the gradient, and a small one goes straight to the bottom of the local bowl.

    Args:
        damping: The first μ, as a share of the largest number in JᵀJ.
        corrections: How often a step may be bent towards the floor of a curved valley. The first correction is the
            geodesic acceleration, and each further one adds an order. With 0, steps are straight.
    """

    name = "lm"
    damping: float = 0.01
    corrections: int = 10

    def __post_init__(self) -> None:
        checks.number("damping", self.damping, above=0)
        checks.whole("corrections", self.corrections, least=0)

    def start(self, problem: Squares, w: Array, memory: tuple[Array, ...] = ()) -> Point:
        return Point(w, problem.look_ahead(w, 0 * w)[0], memory)

    def step(self, problem: Squares, at: Point) -> Point | None:
        JtJ, g = problem.normal_equations(at.w)
        mu = at.memory[0][0] if at.memory else self.damping * JtJ.diagonal().max()
        growth = 2.0
        while 0 < mu < np.inf:
            if solve := _solver(JtJ, mu):
                v = -solve(g)
                promised = (mu * v - g) @ v / 2  # the fall in the loss, if r were straight in w
                if promised <= EPSILON * at.loss:
                    break
                to = self._bent(problem, at.w, v, solve, mu, enough=at.loss - 0.75 * promised)
                if (kept := (at.loss - to.loss) / promised) > 0:  # Then μ follows Nielsen's rule.
                    return to._replace(memory=(np.array([mu * max(1 / 3, 1 - (2 * kept - 1) ** 3)]),))
            mu, growth = mu * growth, 2 * growth
        return None

    def _bent(self, problem: Squares, w: Array, v: Array, solve: Solve, mu: float, enough: float) -> Point:
        """The lowest of w + v and its corrections.

        r(w + v) is r + J v + ½ r″, so the first correction is the ½ u for which (JᵀJ + μI) u = −Jᵀr″.
        """
        d, lowest = v, Point(w, np.inf)
        for _ in range(1 + self.corrections):
            loss, Jtr = problem.look_ahead(w, d)
            if not loss < lowest.loss:
                break
            lowest = Point(w + d, loss)
            if loss <= enough or norm(correction := -solve(Jtr + mu * d)) > norm(v) / 2:
                break
            d = d + correction
        return lowest


def _solver(JtJ: Array, mu: float) -> Solve | None:
    """b ↦ (JᵀJ + μI)⁻¹ b, by Cholesky's factor. There is none if μ is too small to make up for rounding."""
    from scipy.linalg import blas, lapack

    damped = np.array(JtJ, order="C")
    damped.flat[:: len(damped) + 1] += mu
    U, has_failed = lapack.dpotrf(damped.T, clean=False, overwrite_a=True)
    return None if has_failed else lambda b: blas.dtrsv(U, blas.dtrsv(U, b, trans=1))


@dataclass(frozen=True)
class LBFGS(FullBatchOptimizer):
    """Newton's step for any smooth loss, with the curvature guessed from the latest steps (Liu and Nocedal, 1989).

    Its steps are those of SciPy's L-BFGS-B without bounds.

    Args:
        memory: How many steps s it keeps, each with the change y that it made in the gradient.
    """

    name = "lbfgs"
    memory: int = 10

    def __post_init__(self) -> None:
        checks.whole("memory", self.memory)

    def start(self, problem: Smooth, w: Array, memory: tuple[Array, ...] = ()) -> Point:
        loss, gradient = problem.loss_and_gradient(w)
        return Point(w, loss, memory, gradient)

    def step(self, problem: Smooth, at: Point) -> Point | None:
        if not at.gradient.any():
            return None
        pairs = list(zip(at.memory[::2], at.memory[1::2], strict=True))
        to = _search_line(problem, at, -_inverse_hessian_times(at.gradient, pairs))
        if to is None:  # The guess may be at fault, so try once more without it.
            return self.step(problem, at._replace(memory=())) if pairs else None
        s, y = to.w - at.w, to.gradient - at.gradient
        curves_up = s @ y > EPSILON * abs(s @ at.gradient)
        return to._replace(memory=(*at.memory, s, y)[-2 * self.memory :] if curves_up else at.memory)


def _inverse_hessian_times(g: Array, pairs: list[tuple[Array, Array]]) -> Array:
    """H g, where H starts as a multiple of I, and each pair in turn corrects it so that H y = s."""
    if not pairs:
        return g / float(norm(g))
    q, shares = g.copy(), []
    for s, y in reversed(pairs):
        rho = 1 / (s @ y)
        alpha = rho * (s @ q)
        q -= alpha * y
        shares.append((rho, alpha))
    s, y = pairs[-1]
    q *= (s @ y) / (y @ y)
    for (s, y), (rho, alpha) in zip(pairs, reversed(shares), strict=True):
        q += (alpha - rho * (y @ q)) * s
    return q


def _search_line(problem: Smooth, at: Point, d: Array) -> Point | None:
    """A point w + t d that meets Wolfe's conditions: the loss has fallen enough, and the slope has flattened."""
    descent, seen = -(at.gradient @ d), {0.0: at}
    if not 0 < descent < np.inf:
        return None

    @cache
    def along(t: float) -> tuple[float, float]:
        """The change in the loss, and its slope, in units in which that slope starts as −1."""
        if t not in seen:
            seen[t] = LBFGS().start(problem, at.w + t * d)
        change, slope = (seen[t].loss - at.loss) / descent, (seen[t].gradient @ d) / descent
        return (change, slope) if np.isfinite(change + slope) else (np.inf, np.inf)

    t = 1.0
    while along(t)[0] == np.inf and t > EPSILON:
        t /= 10
    if not (along(t)[0] <= -0.001 * t and abs(along(t)[1]) <= 0.9):
        t *= _more_and_thuente(lambda share, t=t: (along(share * t)[0] / t, along(share * t)[1]))  # type: ignore[misc]
    if t == 0 or t not in seen:  # As at a kink, no point met the conditions. The lowest will do.
        t = min(seen, key=along)
    return seen[t] if along(t)[0] < 0 else None


def _more_and_thuente(along: Callable[[float], tuple[float, float]]) -> float:
    """Their line search, which starts from t = 1. SciPy offers it only as an iteration of L-BFGS-B."""
    from scipy.optimize import minimize

    def finite(t: Array) -> tuple[float, float]:
        return tuple(np.minimum(along(float(t[0])), 1e100))

    return float(minimize(finite, [0.0], method="L-BFGS-B", jac=True, options={"maxiter": 1}).x[0])
