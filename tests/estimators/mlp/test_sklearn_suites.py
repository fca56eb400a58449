"""scikit-learn's own tests, from where it is installed, on our classes."""

import importlib.util
import inspect
import types

import numpy as np
import pytest
from sklearn import neural_network
from sklearn.utils.estimator_checks import parametrize_with_checks

import downslope as ds

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# These read private attributes. `test_same_numbers.py` covers the same behaviour from outside.
PRIVATE = {
    "test_gradient": "_loss_grad_lbfgs",
    "test_learning_rate_warmstart": "_optimizer",
    "test_adaptive_learning_rate": "_optimizer",
    "test_n_iter_no_change": "_no_improvement_count",
    "test_n_iter_no_change_inf": "_no_improvement_count",
}


@parametrize_with_checks([ds.MLPClassifier(max_iter=100), ds.MLPRegressor(max_iter=100)])
def test_estimator_checks(estimator, check):
    check(estimator)


def swapped_suite() -> types.ModuleType:
    spec = importlib.util.find_spec("sklearn.neural_network.tests.test_mlp")
    module = importlib.util.module_from_spec(spec)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neural_network, "MLPClassifier", ds.MLPClassifier)
        patch.setattr(neural_network, "MLPRegressor", ds.MLPRegressor)
        spec.loader.exec_module(module)
    return module


SUITE = swapped_suite()
globals().update({name: test for name, test in vars(SUITE).items() if name.startswith("test_") and name not in PRIVATE})


@pytest.fixture(autouse=True)
def _seed_the_global_generator():
    """Many of its tests give no random_state."""
    state = np.random.get_state()
    np.random.seed(0)
    yield
    np.random.set_state(state)


@pytest.fixture
def global_random_seed():
    return 42


def test_the_suite_runs_our_classes_and_skips_only_private_tests():
    assert (SUITE.MLPClassifier, SUITE.MLPRegressor) == (ds.MLPClassifier, ds.MLPRegressor)
    for name, attribute in PRIVATE.items():
        assert f".{attribute}" in inspect.getsource(getattr(SUITE, name))
