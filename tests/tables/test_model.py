import json
from pathlib import Path

import numpy as np
import pytest

import downslope as ds
from downslope.nn.model_file import FORMAT_VERSION, read_model, write_model

STORED = Path(__file__).parent / "formats"


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_files_of_every_format_version_predict_as_they_did(version):
    expected = json.loads((STORED / f"expected-{version}.json").read_text())
    classes, numbers = (ds.load(STORED / f"{kind}-{version}.safetensors") for kind in ("classes", "numbers"))
    rows = expected["rows"]
    assert classes.predict(rows).tolist() == expected["labels"]
    np.testing.assert_allclose(classes.predict_proba(rows), expected["probabilities"], atol=1e-5)
    np.testing.assert_allclose(numbers.predict(rows), expected["numbers"], atol=1e-4)
    np.testing.assert_allclose(numbers.predict_interval(rows), expected["interval"], atol=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda model: model["members"][0]["architecture"]["sizes"].__setitem__(1, 10**9),
        lambda model: model["members"].clear(),
        lambda model: model["encoder"]["numbers"][0].update(position=99),
        lambda model: model["encoder"]["indicators"].pop(),
        lambda model: model["encoder"]["lookups"][0]["codes"].pop(),
        lambda model: model["schema"]["features"][0].update(kind="colour"),
        lambda model: model["head"]["labels"].pop(),
        lambda model: model["head"].update(positive=2),
    ],
)
def test_a_description_that_contradicts_itself_is_refused(change, tmp_path):
    with read_model(STORED / "classes-1.safetensors") as file:
        change(file.description)
    write_model(tmp_path / "model", file.kind, file.description, file.tensors)
    with pytest.raises(ds.ModelFileError, match="damaged"):
        ds.load(tmp_path / "model")
