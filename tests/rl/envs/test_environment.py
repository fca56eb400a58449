"""Users' own environments."""

import random
from fractions import Fraction

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

import downslope as ds


def reset(state, noise, settings):
    state[0] = int(len(np.empty(3)) * noise[0])  # Users' functions may allocate.


def step(state, action, noise, settings):
    if settings.fault == 1:
        raise ValueError("the corridor is flooded")
    state[0] += 1 if action else -1
    return settings.prizes[int(state[0]) + 100 * (settings.fault == 2)], state[0] == 4


def mask(state, allowed, settings):
    allowed[0] = state[0] > 0


def corridor(fault=0, prizes=(-1.0, -1.0, -1.0, -1.0, 5.0), n_cells=5, kind=ds.Environment):
    options = {"observation_space": spaces.Discrete(n_cells), "mask": mask, "max_steps": 20}
    return kind(reset, step, n_state=1, n_actions=2, settings={"prizes": prizes, "fault": fault}, **options)


@pytest.mark.filterwarnings("ignore:.*not having a spec")
def test_it_is_a_gymnasium_environment():
    env = corridor(prizes=[0.0] * 9, n_cells=9)
    env.reset_rule = lambda state, noise, settings: state.fill(2)
    check_env(env)


def test_it_is_learned_in_compiled_code_with_its_mask(small):
    agent = small(corridor(), gamma=0.5, n_step=1, epsilon=1, learning_rate=0.003, target_every=50).learn(20_000)
    assert agent.q_values(range(4))[:, 1] == pytest.approx([-1.125, -0.25, 1.5, 5], abs=0.1)
    assert agent.env._length == 0  # Gymnasium's `step` has never run.
    assert set(agent.evaluate(50).returns) == {2, 3, 4}


def test_a_subclass_with_its_own_step_is_stepped_in_python(small):
    class Generous(ds.Environment):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, 7.0, *rest

    episodes = small(corridor(kind=Generous)).learn(200).episodes
    assert (episodes.returns == 7 * episodes.lengths).all()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"fault": 1}, ValueError, "flooded"),
        ({"fault": 2}, IndexError, "out of bounds"),
        ({"prizes": [1e300] * 5}, ds.InputError, "reward is 1e"),
        ({"n_cells": 4}, ds.InputError, "observation holds 4"),
    ],
)
def test_its_faults_are_python_errors(small, options, error, message):
    with pytest.raises(error, match=message):
        small(corridor(**options)).learn(1000)


def test_a_function_that_cannot_be_compiled_is_named(small):
    def uses_fractions(state, action, noise, settings):
        return float(Fraction(1, 2)), False

    def forgets_the_ending(state, action, noise, settings):
        return 1.0

    with pytest.raises(ds.RuleError, match="uses_fractions"):
        small(ds.Environment(reset, uses_fractions, n_state=1, n_actions=2)).learn(100)
    with pytest.raises(ds.InputError, match=r"forgets_the_ending must return \(reward, terminated\)"):
        small(ds.Environment(reset, forgets_the_ending, n_state=1, n_actions=2)).learn(100)


RNG = np.random.default_rng(0)


@pytest.mark.parametrize("draw", [lambda *_: np.random.rand(), lambda *_: random.random(), lambda *_: RNG.random()])
def test_random_numbers_that_no_seed_governs_are_refused(draw):
    def jump(state, noise, settings):
        state[0] = draw()

    with pytest.raises(ds.InputError, match="Use the argument noise"):
        ds.Environment(jump, step, n_state=1, n_actions=2)


def test_a_wrong_signature_is_explained():
    with pytest.raises(ds.InputError, match=r"step\(state, action, noise, settings\)"):
        ds.Environment(reset, reset, n_state=1, n_actions=2)


@pytest.mark.parametrize("role", ["reset", "observe", "mask"])
def test_values_that_are_returned_and_not_filled_in_are_refused(small, role):
    functions = {"reset": reset, "step": step, role: lambda state, other, settings: np.array([7.0])}
    with pytest.raises(ds.InputError, match=f"{role} must fill in its array"):
        small(ds.Environment(**functions, n_state=1, n_actions=2))


def test_a_new_array_under_the_states_name_is_refused():
    def start(state, noise, settings):
        state += 3
        return state

    def slip(state, action, noise, settings):
        state = state + 1
        return state[0], False

    assert ds.Environment(start, step, n_state=1, n_actions=2).reset()[0] == [3]
    with pytest.raises(ds.InputError, match=r"Write state\[:\] = "):
        ds.Environment(start, slip, n_state=1, n_actions=2)


def test_a_setting_cannot_be_assigned_in_vain(small):
    with pytest.raises(ds.InputError, match="gravity is fixed"):
        small().env.unwrapped.gravity = 1.6
