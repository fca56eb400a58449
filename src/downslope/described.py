"""From the description in a file back to the dataclasses that it was written from, checked against their types.

A field's type is its rule: `scale: Positive` refuses 0, text, null and NaN. Rules between fields go in `__post_init__`.
"""

import json
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta

from downslope.errors import InputError

T = TypeVar("T")

Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Positive = Annotated[float, Meta(gt=0)]
NotNegative = Annotated[float, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]


def restore(kind: type[T], description: Any) -> T:
    """The inverse of `dataclasses.asdict`. Every number in the result is finite.

    `kind` is a dataclass or another type that msgspec reads, such as `tuple[Count, ...]`.
    """
    try:
        json.dumps(description, allow_nan=False)
        return msgspec.convert(description, kind)
    except (ValueError, OverflowError, msgspec.ValidationError) as error:
        raise InputError(f"a value in its {getattr(kind, '__name__', 'description')} is wrong ({error})") from error
