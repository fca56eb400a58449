from dataclasses import asdict, dataclass
from typing import Literal

import pytest

import downslope as ds
from downslope.described import Count, Positive, restore


@dataclass(frozen=True)
class Part:
    size: Positive
    kind: Literal["a", "b"] | None


@dataclass(frozen=True)
class Whole:
    parts: tuple[Part, ...]
    count: Count


def test_it_undoes_asdict():
    whole = Whole((Part(0.1, "a"), Part(5e-324, None)), 2**63 - 1)
    assert restore(Whole, asdict(whole)) == whole


@pytest.mark.parametrize("size", [0, None, "1", True, [1], float("nan"), float("inf"), 10**400])
def test_a_value_that_breaks_its_type_is_refused(size):
    with pytest.raises(ds.InputError, match="in its Whole"):
        restore(Whole, {"parts": [{"size": size, "kind": "a"}], "count": 1})
