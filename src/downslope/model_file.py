"""The one model file: safetensors, with a versioned JSON description in its metadata. Nothing in it is code."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import DTypeLike, NDArray

from downslope.errors import InputError, ModelFileError, TooLargeError
from downslope.file_kinds import model_kind
from downslope.files import PathLike, replacing
from downslope.migration.versions import FORMAT_VERSION, upgraded

Array = NDArray[Any]
_KEY = "downslope"


@dataclass(frozen=True)
class ModelFile:
    """A file's content. Ask for tensors by their expected shape, so that no size in the description is trusted."""

    kind: str
    description: dict[str, Any]
    tensors: dict[str, Array]
    is_pickle: bool = False
    """A pickle holds a model as it was, even with weights that are not finite."""

    @classmethod
    def of(
        cls, version: int, kind: str, description: dict[str, Any], tensors: dict[str, Array], is_pickle: bool = False
    ) -> "ModelFile":
        """Model data of any version, as the present one."""
        _check_version(version)
        return cls(kind, *upgraded(kind, version, description, tensors), is_pickle)

    def tensor(self, name: str, shape: tuple[int | None, ...], dtype: DTypeLike) -> Array:
        """None in the shape stands for any length."""
        if name not in self.tensors:
            raise InputError(f"the tensor {name} is missing")
        array = self.tensors[name]
        fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
        if not fits or array.dtype != dtype:
            raise InputError(f"{name} should be {np.dtype(dtype)} {shape}, and is {array.dtype} {array.shape}")
        return array

    def check_parameters(self, parameters: Iterable[Any], dtype: DTypeLike, prefix: str = "") -> None:
        """Each has a name and a shape. Call this before building a model, which allocates what they ask for."""
        for parameter in parameters:
            array = self.tensor(prefix + parameter.name, parameter.shape, dtype)
            if not (self.is_pickle or np.isfinite(array).all()):
                raise InputError(f"{prefix}{parameter.name} is not finite")


def write_model(path: PathLike, kind: str, description: Mapping[str, Any], tensors: Mapping[str, Array]) -> None:
    """Write a model atomically. `kind` picks the class that `downslope.load` gives it to."""
    arrays = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    header = json.loads(json.dumps({"version": FORMAT_VERSION, "kind": kind, "model": description}, allow_nan=False))
    metadata = {_KEY: json.dumps({**header, "sha256": _checksum(header, arrays)})}
    with replacing(path, model_kind(kind)) as file:
        file.write(safetensors.numpy.save(arrays, metadata))


@contextmanager
def read_model(path: PathLike) -> Iterator[ModelFile]:
    """Open a model file. Whatever the block then finds wrong with its description is reported as damage."""
    try:
        yield _read(Path(path))
    except TooLargeError:
        raise
    except ModelFileError as error:
        raise ModelFileError(f"Cannot open {path}. {error}") from None
    except OSError as error:
        raise ModelFileError(f"Cannot open {path}: {error.strerror or error}.") from error
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ModelFileError(f"Cannot open {path}. It is damaged: {cause}.") from error


def _read(path: Path) -> ModelFile:
    path.open("rb").close()  # for the system's own words about a missing file or a folder
    try:  # The library checks that the tensors' sizes add up to the file's before it reads any.
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(_KEY)
            if text is None:
                raise ModelFileError("It is a safetensors file, but not one of Downslope's.")
            header = json.loads(text)
            _check_version(header["version"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except safetensors.SafetensorError as error:
        raise ModelFileError(f"It is not a model file, or it is cut short or damaged ({error}).") from error
    if header.pop("sha256") != _checksum(header, tensors):
        raise InputError("its content does not match its checksum")
    return ModelFile.of(header["version"], header["kind"], header["model"], tensors)


def _check_version(version: int) -> None:
    if version > FORMAT_VERSION:
        raise ModelFileError(
            f"It has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade Downslope."
        )
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"there is no format version {version}")


def _checksum(header: Mapping[str, Any], tensors: Mapping[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(tensors.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
