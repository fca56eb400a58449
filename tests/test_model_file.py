import pickle

import numpy as np
import pytest
import safetensors.numpy

import downslope as ds
from downslope.model_file import read_model, write_model

X, Y = ds.datasets.circles(100)


@pytest.fixture
def path(tmp_path):
    net = ds.Network([2, 5, 1])
    ds.train(net, X, Y, updates=7)
    net.save(tmp_path / "net.safetensors", checkpoint=True)
    return tmp_path / "net.safetensors"


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_network_comes_back_whole(dtype, tmp_path):
    activations = [ds.LeakyReLU(0.3), "tanh"]
    net = ds.Network([2, 40, 3, 2], activations, "softmax", dropout=[0.1, 0], layer_norm=[True, False], dtype=dtype)
    ds.train(net, X, Y, epochs=2)
    net.save(tmp_path / "net")
    twin = ds.load(tmp_path / "net")
    assert (twin.architecture, twin.dtype, twin.run) == (net.architecture, net.dtype, None)
    np.testing.assert_array_equal(twin.predict(X), net.predict(X))
    np.testing.assert_array_equal(safetensors.numpy.load_file(tmp_path / "net")["dense2.weights"], net.weights[1])


def test_every_cut_and_every_flipped_byte_is_noticed(path):
    content = path.read_bytes()
    cuts = [content[:length] for length in range(0, len(content), 37)]
    flips = [content[:at] + bytes([content[at] ^ 4]) + content[at + 1 :] for at in range(0, len(content), 3)]
    for damaged in (*cuts, *flips):
        path.write_bytes(damaged)
        with pytest.raises(ds.ModelFileError, match=r"net\.safetensors"):
            ds.load(path)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a,b\n1,2\n", "not a model file"),
        (pickle.dumps([1, 2]), "not a model file"),
        (safetensors.numpy.save({"w": np.ones(2)}), "not one of Downslope's"),
        (safetensors.numpy.save({}, {"downslope": '{"version": 999}'}), "version 999.*Upgrade"),
        (safetensors.numpy.save({}, {"downslope": "[" * 100_000}), "damaged"),
    ],
    ids=["csv", "pickle", "foreign", "newer", "nested"],
)
def test_other_files_are_named_for_what_they_are(content, message, path):
    path.write_bytes(content)
    with pytest.raises(ds.ModelFileError, match=message):
        ds.load(path)


def test_missing_files_and_folders(tmp_path):
    for path in (tmp_path / "missing", tmp_path):
        with pytest.raises(ds.ModelFileError, match="Cannot open"):
            ds.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda model: model.update(sizes=[10**9, 10**9, 1]), r"dense1.weights should be float32 \(1000000000"),
        (lambda model: model.update(dtype="float64"), "should be float64"),
        (lambda model: model.update(layer_norm=[True]), "norm1.gains is missing"),
        (lambda model: model.pop("output"), "'output' is missing"),
        (lambda model: model["output"].update(name="os.system"), "unknown"),
        (lambda model: model["run"]["progress"].update(epoch="99999999999"), "epoch_log should be"),
        (lambda model: model["run"]["progress"].update(position="101"), "position"),
        (lambda model: model["run"]["progress"].update(update="-5"), "update"),
    ],
)
def test_a_description_is_checked_against_the_tensors_before_anything_is_built(change, message, path):
    with read_model(path) as file:
        change(file.description)
    write_model(path, file.kind, file.description, file.tensors)
    with pytest.raises(ds.ModelFileError, match=message):
        ds.load(path)
