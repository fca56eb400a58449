"""A network's or a model's file with one edited value is refused when it is loaded, or else it works."""

from contextlib import suppress

import numpy as np
import pytest
from edits import ODD_VALUES, edited, places

import downslope as ds
from downslope import ops
from downslope.model_file import read_model, write_model

RNG = np.random.default_rng(0)
X, Y = RNG.integers(0, 3, (20, 3)).astype(float), RNG.normal(size=(20, 1))
OPTIONS = {"validation": 0.25, "patience": 5, "record_updates": True}


def network():
    net = ds.Network([3, 4, 1], ds.LeakyReLU(0.1), dropout=0.1, layer_norm=True)
    ds.train(net, X, Y, loss=ds.Huber(1.0), batch_size=8, updates=5, **OPTIONS)
    return net


def model():
    x = ds.Input(3)
    h = ds.Dropout(0.1)(ds.BatchNorm()(ds.Dense(4, "tanh")(x[:, :2])))
    return ds.Model(x, ds.Dense(1)(ops.concat([h * 2, ds.Embedding(3, 2)(x[:, 2:])])), seed=0)


def all_places(description):
    """In the list of operations, no entry stands for another."""
    operations = enumerate(description.get("operations", ()))
    return [*places(description), *(place for i, entry in operations for place in places(entry, ("operations", i)))]


def assert_refused_or_sound(path, file, place, value):
    write_model(path, file.kind, edited(file.description, place, value), file.tensors)
    try:
        loaded = ds.load(path)
    except ds.ModelFileError:
        return
    assert str(loaded.n_outputs) in repr(loaded)
    loaded.save(path, checkpoint=True)
    if place[0] == "run":
        with suppress(ds.InputError, ds.DivergedError):  # It is now a sound run on other data, or at another rate.
            assert ds.train(loaded, X, Y, updates=4, resume=True, **OPTIONS).n_updates >= 4
    elif loaded.signature.inputs.keys is None and loaded.signature.outputs.keys is None:
        with suppress(ds.InputError):  # Another column now holds the codes.
            assert loaded.predict(X).shape == (len(X), loaded.n_outputs)


@pytest.mark.parametrize(("make", "n_edits"), [(network, 300), (model, 100)])
def test_an_edited_description_is_refused_or_works(make, n_edits, tmp_path):
    make().save(path := tmp_path / "model.safetensors", checkpoint=True)
    with read_model(path) as file:
        edits = [(place, value) for place in all_places(file.description) for value in ODD_VALUES]
    for i in np.random.default_rng(0).permutation(len(edits))[:n_edits]:
        assert_refused_or_sound(path, file, *edits[i])
