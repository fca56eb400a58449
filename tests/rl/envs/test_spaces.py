"""Any Gymnasium environment with discrete actions: its spaces, its masks and its bad answers."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import downslope as ds

OBSERVATIONS = [
    spaces.Discrete(5, start=-2),
    spaces.Box(0, 255, (3, 7), np.uint8),
    spaces.Box(-1, 1, (), np.float64),
    spaces.MultiBinary([2, 2]),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[0, 1], [-1, 5]]),
    spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (2,)), spaces.Discrete(40)]),
    spaces.Dict({"b": spaces.Dict({"x": spaces.Discrete(2)}), "a": spaces.Tuple([spaces.Box(-1, 1, (2, 2))])}),
]
ACTIONS = [
    (spaces.Discrete(3, start=-1), -1),
    (spaces.MultiDiscrete([2, 3], start=[5, -1]), [6, 0]),
    (spaces.MultiBinary(2), [0, 1]),
    (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3, start=1)]), (1, 2)),
    (spaces.Dict({"a": spaces.Discrete(2), "b": spaces.Discrete(2)}), {"a": 1, "b": 0}),
]


@pytest.mark.filterwarnings("ignore:.*length of a multi-dimensional")
@pytest.mark.parametrize("space", OBSERVATIONS, ids=lambda given: type(given).__name__)
def test_observations_of_every_kind_are_told_apart(script, small, space, tmp_path):
    space.seed(0)
    first, second = space.sample(), space.sample()
    env = script(first, [(second, 1, False, False, {}), (first, -1, False, False, {})], space, spaces.Discrete(1))
    small(env, gamma=0, warmup=100, learning_rate=0.01).learn(1000).save(tmp_path / "agent")
    agent = ds.load(tmp_path / "agent")
    assert [agent.q_values(first)[0], agent.q_values(second)[0]] == pytest.approx([1, -1], abs=0.05)
    for observation in (space.sample() for _ in range(5)):
        flat = spaces.flatten(space, observation)
        assert agent.network.predict([flat])[0] == pytest.approx(agent.q_values(observation), abs=1e-4)


@pytest.mark.parametrize(("space", "best"), ACTIONS, ids=lambda given: type(given).__name__)
def test_the_best_action_of_every_kind_is_found(script, small, space, best):
    def step(action):
        assert action in space
        return [1.0], float(np.array_equal(action, best)), True, False, {}

    env = script([1.0], [], action_space=space)
    env.step = step
    assert np.array_equal(small(env, epsilon=1, learning_rate=0.01).learn(600).act([1.0]), best)


class Masked(gymnasium.Env):
    """Higher actions pay more, and a random one or two of the three are forbidden."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(3)

    def _info(self):
        self.mask = self.np_random.permutation([0, 1, self.np_random.integers(2)])
        return {"action_mask": self.mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, self._info()

    def step(self, action):
        assert self.mask[action]
        return 0, float(action), self.np_random.random() < 0.2, False, self._info()


def test_a_mask_governs_exploration_the_greedy_choice_and_evaluation(small):
    agent = small(Masked, epsilon=0.5, gamma=0, learning_rate=0.01).learn(1000, evaluate_every=500)
    assert [agent.act(0), agent.act(0, [1, 1, 0]), agent.act(0, np.array([True, False, False]))] == [2, 1, 0]


def test_compound_actions_take_a_mask_for_each_part(script, small):
    info = {"action_mask": (np.array([0, 1], np.int8), np.array([1, 0, 1], np.int8))}
    env = script([0.0], [([0.0], 0, False, False, info)], None, spaces.MultiDiscrete([2, 3]), info)
    small(env, epsilon=1).learn(100)
    assert {tuple(action) for action in env.actions} == {(1, 0), (1, 2)}


def test_a_mask_holds_only_for_the_step_that_gave_it_and_may_be_empty_at_the_end(script, small):
    only_last, none = {"action_mask": [0, 0, 1]}, {"action_mask": [0, 0, 0]}
    env = script([0.0], [([0.0], 0, False, False, only_last), ([0.0], 0, False, True, none)])
    small(env, epsilon=1).learn(200)
    assert (set(env.actions[::2]), set(env.actions[1::2])) == ({0, 1, 2}, {2})


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (([0.0, np.nan], 0, False, False, {}), "observation holds nan"),
        (([0.0, -np.inf], 0, True, False, {}), "observation holds -inf"),
        (([0.0, 1e300], 0, False, False, {}), "finite in float32"),
        (([0.0], 0, False, False, {}), r"numbers of shape \(2,\)"),
        ((None, 0, False, False, {}), "this is None"),
        ((["1", "2"], 0, False, False, {}), "numbers of shape"),
        (([0, 0], np.nan, False, False, {}), "reward is nan"),
        (([0, 0], 1e39, False, False, {}), "reward is 1e"),
        (([0, 0], None, False, False, {}), "one number and two flags"),
        (([0, 0], np.ones(2), False, False, {}), "one number and two flags"),
        (([0, 0], 0, False, {}), "step must return"),
        (([0, 0], 0, False, False, {"action_mask": [0, 0, 0]}), "allows no action"),
        (([0, 0], 0, False, False, {"action_mask": [1, 1]}), "each of the 3 actions"),
        (([0, 0], 0, False, False, {"action_mask": [0, -np.inf, 0]}), "a 0 or 1"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_bad_answer_is_named_with_its_place(script, small, answer, message):
    agent = small(script([0.0, 0.0], [([0, 0], 0, False, False, {})] * 2 + [answer]))
    with pytest.raises(ds.InputError, match=f"at step 3 of episode 1. .*{message}"):
        agent.learn(100)
    assert agent.steps == 2


@pytest.mark.parametrize("code", [-1, 4, 1.5, 10**12])
def test_a_code_outside_its_space_is_refused(script, small, code):
    with pytest.raises(ds.InputError, match=r"at the reset .* whole numbers from 0 to 3"):
        small(script(code, [], spaces.Discrete(4))).learn(100)


def test_spaces_that_cannot_work_are_refused(script, small):
    with pytest.raises(ds.InputError, match="no fixed size"):
        small(script("a", [], spaces.Text(3)))
    with pytest.raises(ds.InputError, match="1,000,000 actions"):
        small(script([0.0], [], None, spaces.MultiDiscrete([100] * 3)))
