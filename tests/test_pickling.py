import copy
import io
import pickle
from dataclasses import dataclass

import cloudpickle
import kept
import numpy as np
import pytest

import downslope as ds
from downslope.migration import versions

PICKLES = sorted(path for path in (kept.FOLDER / "1").iterdir() if path.suffix in (".pickle", ".joblib"))


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("downslope") or (module == "downslope" and name in ds.__all__), (module, name)
        return super().find_class(module, name)


def through_a_pickle(value):
    return PublicOnly(io.BytesIO(pickle.dumps(value))).load()


@pytest.mark.filterwarnings("ignore::downslope.DataWarning")
@pytest.mark.parametrize("path", PICKLES, ids=lambda path: path.name)
def test_a_new_pickle_names_nothing_private_and_loses_nothing(path):
    original, observe = kept.reopen(path), kept.SAMPLES[path.name].observe
    twin = through_a_pickle(original)
    assert type(twin) is type(original)
    np.testing.assert_equal(kept.as_json(observe(twin)), kept.as_json(observe(original)))
    state = original.__getstate__() or {}
    assert [name for name in state if name.startswith("_")] == []


@pytest.mark.parametrize("family", [ds.Activation, ds.Initializer, ds.Loss, ds.Optimizer])
def test_every_built_in_rule_has_a_public_name(family):
    rules = [family.resolve(name) for name in family.built_in]
    assert [(type(rule), rule) for rule in through_a_pickle(rules)] == [(type(rule), rule) for rule in rules]


@pytest.mark.parametrize("make", [ds.Acrobot, ds.CartPole, ds.Maze, ds.MountainCar, kept.own_environment])
def test_an_environment_goes_on_where_it_was(make):
    env = make()
    env.reset(seed=0)
    env.step(1)
    twin = through_a_pickle(env)
    np.testing.assert_equal([twin.step(1), twin.reset()], [env.step(1), env.reset()])


class Labelled(ds.Network):
    def __init__(self, label):
        super().__init__([2, 3, 1])
        self._label, self.itself = label, self


def test_a_subclass_keeps_its_attributes_and_weights_that_are_not_finite():
    net = Labelled("first")
    net.weights[0][0, 0] = np.nan
    twin = through_a_pickle(net)
    assert (type(twin), twin._label, twin.itself) == (Labelled, "first", twin)
    np.testing.assert_array_equal(twin.weights[0], net.weights[0])


def test_a_copy_tells_rules_of_one_name_apart():
    def times(factor):
        @dataclass(frozen=True)
        class Times(ds.Activation):
            def rule(self, z):
                return factor * z, factor

        return Times()

    net = ds.Network([1, 2, 2, 1], [times(2.0), times(3.0)], times(5.0))
    np.testing.assert_array_equal(copy.deepcopy(net).predict([[1.0]]), net.predict([[1.0]]))


def test_files_and_pickles_go_through_the_upgrades(monkeypatch, tmp_path):
    net = ds.Network([2, 1], seed=1)
    net.save(tmp_path / "net")
    pickled = pickle.dumps(net)
    upgrade = {"network": lambda description, tensors: (description | {"seed": 7}, tensors)}
    monkeypatch.setattr(versions, "UPGRADES", [*versions.UPGRADES, upgrade])
    old = kept.reopen(kept.FOLDER / "1/layered.pickle")
    assert [ds.load(tmp_path / "net").seed, pickle.loads(pickled).seed, old.seed] == [7, 7, 7]


def test_a_pickle_from_a_later_release_asks_for_an_upgrade():
    state = ds.Network([2, 1]).__getstate__()
    state["downslope"]["version"] = 999
    with pytest.raises(ds.ModelFileError, match=r"version 999.*Upgrade"):
        ds.unpickle("Network").__setstate__(state)


def test_a_function_that_mentions_the_package_can_go_to_another_process():
    assert pickle.loads(cloudpickle.dumps(lambda: ds))() is ds
