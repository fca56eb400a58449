import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

import downslope as ds
from downslope import datasets

CLASS_SETS = [datasets.circles, datasets.regions, datasets.blobs, datasets.spirals]


@pytest.mark.parametrize("make", [*CLASS_SETS, datasets.plane, datasets.bumps])
def test_points_depend_on_the_seed_alone_and_stay_in_the_square(make):
    X, y = make(300, noise=0.3, seed=1)
    assert (X.shape, y.shape, np.abs(X).max()) == ((300, 2), (300,), 1)
    assert np.array_equal(X, make(300, noise=0.3, seed=1)[0])
    assert not np.array_equal(X, make(300, noise=0.3, seed=2)[0])
    assert np.std(make(300, noise=0.02)[0] - make(300)[0]) == pytest.approx(0.02, rel=0.15)


@pytest.mark.parametrize("n_classes", [2, 3, 6])
@pytest.mark.parametrize("make", CLASS_SETS)
def test_classes_are_balanced_and_apart_but_only_blobs_by_straight_lines(make, n_classes):
    X, y = make(1800, n_classes=n_classes)
    fresh = make(600, seed=1, n_classes=n_classes)
    assert np.bincount(y).tolist() == [1800 // n_classes] * n_classes
    assert KNeighborsClassifier(1).fit(X, y).score(*fresh) > 0.9
    assert (LogisticRegression().fit(X, y).score(*fresh) > 0.9) == (make is datasets.blobs)


def test_the_two_class_sets_have_their_stated_shapes():
    X, y = datasets.circles()
    assert np.hypot(*X[y == 1].T).max() <= 0.5 < 0.7 <= np.hypot(*X[y == 0].T).min()
    X, y = datasets.regions()
    assert np.array_equal(y, X[:, 0] * X[:, 1] > 0)
    assert np.abs(X).min() >= 0.05
    X, y = datasets.spirals()
    z = X[:, 0] + 1j * X[:, 1]
    np.testing.assert_allclose(z, (-1) ** y * abs(z) * np.exp(2j * np.pi * 1.75 * abs(z)), atol=1e-12)


def test_features():
    found = datasets.features([[0.25, -0.5]], list(datasets.FEATURES))
    np.testing.assert_allclose(found, [[0.25, -0.5, 0.0625, 0.25, -0.125, 1, 0]], atol=1e-12)
    with pytest.raises(ds.InputError, match='Did you mean "product"'):
        datasets.features([[0, 0]], ["prodcut"])


def test_a_split_keeps_each_row_once_with_its_target():
    X_train, X_test, y_train, y_test = datasets.split(np.arange(90) * 2, np.arange(90), 0.7)
    assert len(y_test) == 63
    assert sorted([*y_train, *y_test]) == list(range(90))
    assert [*X_train, *X_test] == [2 * y for y in (*y_train, *y_test)]


def test_the_grid_reads_like_an_image():
    assert datasets.grid(2).tolist() == [[-0.5, 0.5], [0.5, 0.5], [-0.5, -0.5], [0.5, -0.5]]
