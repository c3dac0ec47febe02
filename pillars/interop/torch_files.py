"""The tensors and plain values in another toolkit's `torch.save` file. No code from it is run."""

import pickle
import zipfile
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

from pillars.checkpoint import read_tensors
from pillars.errors import InputError

_LEGACY_START = pickle.dumps(torch.serialization.MAGIC_NUMBER, protocol=2)
_STORAGE_DTYPES = {
    "BFloat16Storage": torch.bfloat16,
    "BoolStorage": torch.bool,
    "ByteStorage": torch.uint8,
    "CharStorage": torch.int8,
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "IntStorage": torch.int32,
    "LongStorage": torch.int64,
    "ShortStorage": torch.int16,
}


def read_without_objects(path: Path) -> Any:
    """The file's content, with a placeholder for each object that is not a tensor."""
    if _is_legacy(path):
        try:
            with path.open("rb") as file:
                return _read_legacy(file, path.stat().st_size)
        except Exception:  # a damaged pickle fails with almost any exception
            raise InputError(f"{path} is cut short or corrupt. Copy it again.") from None
    names: list[str] = []
    with suppress(Exception):  # not a checkpoint; reading it gives the message
        if zipfile.is_zipfile(path):
            names = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    with torch.serialization.safe_globals([(_Placeholder, name) for name in names]):
        return read_tensors(path)


class _Placeholder:
    """Stands in for every object in a foreign pickle, such as mmengine's logging history."""

    def __init__(self, *_: Any, **__: Any) -> None: ...

    def __setstate__(self, _: Any) -> None: ...


def _is_legacy(path: Path) -> bool:
    """Whether it has the format from before torch 1.6, which OpenPCDet still writes. torch loads
    that only with `weights_only=False`, which would run the file's code."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_LEGACY_START)) == _LEGACY_START


def _read_legacy(file: BinaryIO, size: int) -> Any:
    """Five pickles: three headers, the content, and the keys of its storages. Each storage
    follows as an int64 count and its little-endian values."""
    storages: dict[str, Tensor] = {}
    *_, content, keys = (_LegacyUnpickler(file, storages, size).load() for _ in range(5))
    for key in keys:
        storage = storages.pop(key)
        count = int.from_bytes(file.read(8), "little")
        memory = storage.view(torch.uint8).numpy()
        if count != len(storage) or file.readinto(memory) != len(memory):  # type: ignore[attr-defined]
            raise EOFError
    if storages:
        raise EOFError
    return content


class _LegacyUnpickler(pickle.Unpickler):
    """Imports nothing. Its tensors are views of `storages`, which are filled afterwards."""

    def __init__(self, file: BinaryIO, storages: dict[str, Tensor], most_bytes: int) -> None:
        super().__init__(file)
        self.storages, self.bytes_left = storages, most_bytes

    def find_class(self, module: str, name: str) -> Any:
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda data, start, shape, steps, *_: data.as_strided(shape, steps, start)
            case "torch._utils", "_rebuild_parameter":
                return lambda data, *_: data
            case "torch", _ if name in _STORAGE_DTYPES:
                return _STORAGE_DTYPES[name]
        return _Placeholder

    def persistent_load(self, saved: Any) -> Tensor:
        _, dtype, key, _, count, view = saved
        if key not in self.storages:
            self.bytes_left -= count * dtype.itemsize
            if self.bytes_left < 0 or view is not None:
                raise EOFError
            self.storages[key] = torch.empty(count, dtype=dtype)
        return self.storages[key]
