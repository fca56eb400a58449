import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import downslope as ds
from downslope.rl.envs.sources import BUILT_IN

DISCRETE, CONTINUOUS = ["CartPole-v1", "Acrobot-v1", "MountainCar-v0"], ["Pendulum-v1", "MountainCarContinuous-v0"]
TWINS = DISCRETE + CONTINUOUS
REACH = {"CartPole-v1": [2.5, 3, 0.22, 3], "Acrobot-v1": [np.pi, np.pi, 12, 28], "MountainCar-v0": [1.2, 0.07]}


@pytest.mark.filterwarnings("error", "ignore:.*not having a spec", "ignore:.*symmetric and normalized")
@pytest.mark.parametrize("name", BUILT_IN)
def test_each_passes_gymnasiums_checks(name):
    check_env(BUILT_IN[name](render_mode="rgb_array"))


@pytest.mark.parametrize("name", DISCRETE)
def test_a_twin_matches_from_any_state(name):
    twin, original, generator = BUILT_IN[name](), gymnasium.make(name).unwrapped, np.random.default_rng(0)
    spec, endings = gymnasium.spec(name), set()
    assert (twin.max_steps, twin.reward_threshold) == (spec.max_episode_steps, spec.reward_threshold)
    for _ in range(1500):
        twin.reset(), original.reset()
        twin.state[:] = original.state = generator.uniform(-1, 1, len(twin.state)) * REACH[name]
        action = int(generator.integers(twin.n_actions))
        ours, theirs = twin.step(action), original.step(action)
        np.testing.assert_allclose(twin.state, original.state, rtol=0, atol=1e-9)
        np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-6, atol=1e-9)
        assert ours[1:] == theirs[1:]
        endings.add(ours[2])
    assert endings == {False, True}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_a_continuous_twin_matches_from_any_state_and_for_actions_out_of_bounds(name):
    twin, original, generator = BUILT_IN[name](), gymnasium.make(name).unwrapped, np.random.default_rng(0)
    spec, endings = gymnasium.spec(name), set()
    assert (twin.max_steps, twin.reward_threshold) == (spec.max_episode_steps, spec.reward_threshold)
    assert (twin.action_space, twin.observation_space) == (original.action_space, original.observation_space)
    for _ in range(1500):
        twin.reset(), original.reset()
        twin.state = original.state = generator.uniform(-1, 1, 2) * ([9, 8] if name == "Pendulum-v1" else [1.2, 0.07])
        action = generator.uniform(-3, 3, 1)
        ours, theirs = twin.step(action), original.step(action)
        np.testing.assert_allclose([*ours[0], ours[1]], [*theirs[0], theirs[1]], rtol=1e-6, atol=1e-9)
        assert ours[2:] == theirs[2:]
        endings.add(ours[2])
    assert endings == {False, name != "Pendulum-v1"}


@pytest.mark.parametrize("name", CONTINUOUS)
def test_a_compiled_continuous_twin_matches_while_learning(name):
    agent = ds.SAC(name, preset=False, hidden=(16,), warmup=20, batch_size=16, n_step=1, evaluate_every=None)
    original, memory = gymnasium.make(name).unwrapped, agent.learn(150).memory
    for state, action, reward, _, next_state, _ in zip(*memory, strict=True):
        original.reset()
        original.state = np.array([np.arctan2(state[1], state[0]), state[2]]) if name == "Pendulum-v1" else state
        observation, expected, *_ = original.step(action)
        np.testing.assert_allclose([*next_state, reward], [*observation, expected], atol=1e-5)


@pytest.mark.parametrize(
    "options", [None, {"low": 0.1, "high": 0.2}, {"low": -0.4}, {"high": "0.3"}, {"other": 1}, {"x_init": 0.3}]
)
@pytest.mark.parametrize("name", TWINS)
def test_a_twin_starts_where_the_original_does(name, options):
    twin, original = BUILT_IN[name](), gymnasium.make(name)
    for seed in range(5):
        ours, theirs = (env.reset(seed=seed, options=options)[0] for env in (twin, original))
        assert ours == pytest.approx(theirs, abs=1e-7)


def test_the_hook_that_registers_the_ids_leaves_when_it_has(run_python):
    code = """
        import sys
        before = list(sys.meta_path)
        import downslope, gymnasium
        print("downslope/Maze-v0" in gymnasium.registry, [one for one in sys.meta_path if one not in before])
    """
    assert run_python(code) == "True []"


@pytest.mark.parametrize("name", DISCRETE)
def test_the_compiled_twin_matches_step_for_step_while_learning(small, name):
    agent, original = small(name, epsilon=1, warmup=0), gymnasium.make(name)
    agent.learn(episodes=1).learn(1)
    original.reset(), original.step(0)
    total, is_over = agent._learner.exchange.seat(0).total, False
    while not is_over:
        original.unwrapped.state = agent.env.state.copy()
        _, reward, *ends, _ = original.step(int(agent._learner.exchange.actions[0, 0, 0]))
        total, is_over = total + reward, any(ends)
        np.testing.assert_allclose(agent.learn(1).env.state, original.unwrapped.state, rtol=0, atol=1e-12)
        assert len(agent.episodes) == 1 + is_over
    assert agent.episodes.returns[-1] == total


def test_the_classic_cart_pole_is_symplectic_and_follows_its_physics():
    ours = gymnasium.make("downslope/CartPole-v0", gravity=3.7, half_length=0.8, force=6, dt=0.01, pole_mass=0.3)
    theirs = gymnasium.make("CartPole-v1").unwrapped
    vars(theirs).update(gravity=3.7, length=0.8, force_mag=6, tau=0.01, masspole=0.3, total_mass=1.3)
    vars(theirs).update(polemass_length=0.3 * 0.8, kinematics_integrator="semi-implicit")
    ours.reset(seed=0), theirs.reset(seed=0)
    terminated = False
    while not terminated:
        observation, reward, terminated, truncated, _ = ours.step(1)
        expected = theirs.step(1)
        assert observation == pytest.approx(expected[0], abs=1e-6)
        assert (reward, terminated, truncated) == (1 - expected[2], expected[2], False)


@pytest.mark.parametrize("imports", ["downslope, gymnasium", "gymnasium, downslope"])
def test_gymnasium_knows_our_ids_in_either_order_of_import(run_python, imports):
    assert run_python(f"import {imports}; print(gymnasium.make('downslope/CartPole-v0').action_space)") == "Discrete(2)"


def test_bad_physics_is_refused():
    with pytest.raises(ds.InputError, match="cart_mass must be"):
        ds.CartPole(cart_mass=0)


@pytest.mark.parametrize("name", TWINS)
def test_gymnasiums_attributes_cannot_be_assigned_in_vain(name):
    twin, original = BUILT_IN[name](), gymnasium.make(name).unwrapped
    unused = {"clock", "screen", "isopen", "steps_beyond_terminated", "action_arrow", "actions_num", "domain_fig"}
    others = {*dir(original)} - {*dir(twin)} - unused
    attributes = [one for one in others if not one.startswith("_") and not callable(getattr(original, one))]
    assert len(attributes) > 5
    for attribute in attributes:
        with pytest.raises(ds.InputError, match=f"{attribute} (is fixed|to change)"):
            setattr(twin, attribute, 123.0)
        with pytest.raises(ds.InputError, match=f"{attribute} (is fixed|to change)"):
            gymnasium.wrappers.TimeLimit(twin, 5).set_wrapper_attr(attribute, 123.0)


def test_assigning_a_setting_its_own_value_does_not_unlock_it():
    env = ds.CartPole()
    env.gravity = 9.8
    with pytest.raises(ds.InputError, match="gravity is fixed"):
        env.gravity = 1.6


@pytest.mark.parametrize("state", [(0, 1, 0, 1), np.array([0, 1, 0, 1])])
def test_an_assigned_state_takes_effect(state):
    twin, original = BUILT_IN["CartPole-v1"](), gymnasium.make("CartPole-v1").unwrapped
    twin.reset(), original.reset()
    twin.state = original.state = state
    assert twin.step(1)[0] == pytest.approx(original.step(1)[0])
    with pytest.raises(ds.InputError, match=r"shape \(4,\)"):
        twin.state = (0, 1)
