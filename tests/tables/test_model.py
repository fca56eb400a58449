from pathlib import Path

import pytest

import downslope as ds
from downslope.model_file import read_model, write_model

STORED = Path(__file__).parents[1] / "formats" / "1"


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
    with read_model(STORED / "classes.safetensors") as file:
        change(file.description)
    write_model(tmp_path / "model", file.kind, file.description, file.tensors)
    with pytest.raises(ds.ModelFileError, match="damaged"):
        ds.load(tmp_path / "model")
