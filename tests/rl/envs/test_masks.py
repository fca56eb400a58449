"""Each way to give a mask, in each form and behind wrappers, against the task's own list of legal actions."""

import math
from itertools import product

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium import wrappers as w
from hypothesis import HealthCheck, assume, example, given, settings
from hypothesis import strategies as st

import downslope as ds

SPACES = {
    "one": (spaces.Discrete(4, start=-1), [4]),
    "parts": (spaces.MultiDiscrete([2, 3], np.int32, start=[1, 0]), [2, 3]),
    "two by two": (spaces.MultiDiscrete([2, 2], np.uint8), [2, 2]),
    "switches": (spaces.MultiBinary(3), [2, 2, 2]),
    "tuple": (spaces.Tuple([spaces.Discrete(3), spaces.MultiDiscrete([2, 2], np.int16)]), [3, 2, 2]),
    "dict": (spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(3)), [2, 3]),
}


def digits(space, action):
    if isinstance(space, spaces.Tuple | spaces.Dict):
        keys = range(len(space)) if isinstance(space, spaces.Tuple) else space
        return tuple(digit for key in keys for digit in digits(space[key], action[key]))
    return tuple(np.ravel(action - getattr(space, "start", 0)).tolist())


def nested(space, parts):
    """As `space.sample(mask=...)` takes it."""
    match space:
        case spaces.Discrete():
            return next(parts)
        case spaces.MultiDiscrete():
            return tuple(next(parts) for _ in space.nvec)
        case spaces.MultiBinary():
            return np.array([2 if part.all() else part[1] for part in (next(parts) for _ in range(space.n))], np.int8)
        case spaces.Tuple():
            return tuple(nested(item, parts) for item in space)
    return {key: nested(item, parts) for key, item in space.items()}


class Game(gymnasium.Env):
    """It refuses an illegal action, and pays the number of a legal one."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, space, form, place, dtype):
        self.action_space, self.sizes = SPACES[space]
        self.form, self.place, self.dtype, self.taken = form, place, dtype, set()
        self.every = list(product(*map(range, self.sizes)))
        self.observation_space = spaces.Box(0, 9, (1,))
        self.deal()
        if place in ("action_mask", "mask"):
            self.observation_space = spaces.Dict({"obs": self.observation_space, place: space_of(self.mask)})
        if place == "method":
            self.action_masks = self.get_mask

    def get_mask(self):
        return self.mask

    def deal(self):
        rng = self.np_random
        parts = [rng.permutation([1, *rng.integers(2, size=size - 1)]).astype(np.int8) for size in self.sizes]
        self.legal = [one for one in self.every if all(part[d] for part, d in zip(parts, one, strict=True))]
        if self.form == "nested":
            self.mask = nested(self.action_space, iter(parts))
        else:
            flags = np.concatenate(parts) if self.form == "end to end" else [one in self.legal for one in self.every]
            self.mask = np.array(flags, self.dtype)

    def answer(self):
        self.deal()
        x = np.array([self.time], np.float32)
        seen = {"obs": x, self.place: self.mask} if self.place in ("action_mask", "mask") else x
        return seen, {"action_mask": self.mask} if self.place == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.answer()

    def step(self, action):
        assert action in self.action_space
        chosen = digits(self.action_space, action)
        assert chosen in self.legal
        self.taken.add(chosen)
        self.time += 1
        observation, info = self.answer()
        return observation, self.every.index(chosen), self.time == 3, False, info

    def render(self):
        return np.zeros((2, 2, 3), np.uint8)


def space_of(mask):
    if isinstance(mask, dict):
        return spaces.Dict({key: space_of(item) for key, item in mask.items()})
    return spaces.Tuple(map(space_of, mask)) if isinstance(mask, tuple) else spaces.Box(0, 2, mask.shape, np.float32)


def turned(env):
    space = env.action_space
    if not isinstance(space, spaces.Discrete):
        return env
    return w.TransformAction(env, lambda action: (action + 1) % space.n + space.start, spaces.Discrete(space.n))


WRAPPERS = {
    "flatten": w.FlattenObservation,
    "normalize": lambda env: w.NormalizeObservation(w.FlattenObservation(env)),
    "stack": lambda env: w.FrameStackObservation(env, 2),
    "delay": lambda env: w.DelayObservation(env, 1),
    "filter": lambda env: w.FilterObservation(env, ["obs"]) if isinstance(env.observation_space, spaces.Dict) else env,
    "limit": lambda env: w.TimeLimit(env, 2),
    "clip": lambda env: w.ClipReward(env, 0, 1),
    "turn": turned,
}
GAMES = st.tuples(
    st.sampled_from(list(SPACES)),
    st.sampled_from(["joint", "end to end", "nested"]),
    st.sampled_from(["info", "action_mask", "mask", "method"]),
    st.sampled_from([bool, np.int8, np.float32]),
)
QUICK = {"hidden": (8,), "warmup": 10, "batch_size": 8, "memory": 200, "epsilon": 0.9, "score_episodes": 4}
many = settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def is_in_use(space, form, place, _):
    """Four flags for two by two are for each action in `info`, and else for each part."""
    is_other = space == "two by two" and form == ("end to end" if place == "info" else "joint")
    return not is_other and (place != "mask" or space == "one")


@many
@given(GAMES, st.lists(st.sampled_from(list(WRAPPERS)), max_size=3))
@example(("one", "joint", "action_mask", bool), ["turn", "delay", "normalize"])
@example(("one", "joint", "method", bool), ["limit", "turn"])
@example(("two by two", "end to end", "method", bool), ["clip"])
def test_every_legal_action_is_tried_and_no_other(tmp_path, game, names):
    assume(is_in_use(*game))
    env = Game(*game)
    for name in names:
        env = WRAPPERS[name](env)
    agent = ds.DQN(env, **QUICK).learn(120)
    agent.record(tmp_path / "game.gif")
    assert env.unwrapped.taken == set(env.unwrapped.every)


@settings(many, max_examples=30)
@given(GAMES)
@example(("two by two", "end to end", "method", bool))
@example(("parts", "end to end", "action_mask", bool))
@example(("dict", "nested", "action_mask", bool))
def test_a_saved_agent_and_its_export_take_the_best_legal_action(tmp_path, game):
    assume(is_in_use(*game))
    env = Game(*game)
    ds.DQN(env, **QUICK).save(tmp_path / "agent")
    agent, is_seen = ds.load(tmp_path / "agent"), isinstance(env.observation_space, spaces.Dict)
    ds.export_onnx(agent, tmp_path / "agent.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "agent.onnx")
    for seed in range(8):
        observation, _ = env.reset(seed=seed)
        q = dict(zip(env.every, agent.q_values(observation), strict=True))
        action, best = agent.act(observation, None if is_seen else env.mask), max(env.legal, key=q.get)
        assert action in env.action_space
        assert digits(env.action_space, action) == best
        if is_seen:
            flat = spaces.flatten(env.observation_space, observation).astype(np.float32)
            assert env.every[session.run(["action"], {"observation": flat[None]})[0][0]] == best


def test_the_targets_maximum_is_over_the_next_mask(small):
    class Chain(gymnasium.Env):
        observation_space, action_space = spaces.Discrete(3), spaces.Discrete(2)

        def action_masks(self):
            return [True, self.time == 0]

        def reset(self, *, seed=None, options=None):
            self.time = 0
            return 0, {}

        def step(self, action):
            self.time += 1
            return self.time, -5.0 * (self.time == 2), self.time == 2, False, {}

    agent = small(Chain, hidden=(), dueling=False, gamma=1, n_step=1, learning_rate=0.05, target_every=20).learn(1500)
    assert agent.q_values(1)[1] > -4  # never taken, so an unmasked maximum would find it
    assert agent.q_values(0) == pytest.approx([-5, -5], abs=0.1)


def test_a_wrapper_that_changes_the_actions_must_give_the_mask(small):
    class Fewer(gymnasium.ActionWrapper):
        def action(self, action):
            return digits_left[action]

    env, digits_left = Fewer(Game("one", "joint", "info", bool)), [2, 1, 0, -1, 2]
    env.action_space = spaces.Discrete(5)
    with pytest.raises(ds.InputError, match=r"Fewer changes the actions.* action_masks\(\)"):
        small(env).learn(50)
    env.action_masks = lambda: env.unwrapped.mask[np.add(digits_left, 1)]
    small(env).learn(100)
    assert len(env.unwrapped.taken) == math.prod(env.unwrapped.sizes)


@pytest.mark.parametrize("is_mirrored", [True, False])
def test_a_mask_is_not_applied_to_actions_that_a_wrapper_reorders(small, is_mirrored):
    class Mirror(gymnasium.ActionWrapper):
        def action(self, action):
            space = self.action_space
            return 2 * space.start + space.n - 1 - action if is_mirrored else int(action)

    env = Mirror(Game("one", "joint", "info", bool))
    if is_mirrored:
        with pytest.raises(ds.InputError, match="Mirror changes the actions"):
            small(env).learn(50)
    else:
        assert small(env).learn(50).steps == 50
