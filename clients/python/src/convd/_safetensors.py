"""The safetensors format, with no copies of data that is already in its layout."""

import functools
import json
import math
import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import TransportError

MEDIA_TYPE = "application/x-safetensors"

Array = NDArray[Any]

_NAMES = {
    "F64": "float64",
    "F32": "float32",
    "F16": "float16",
    "BF16": "bfloat16",
    "I64": "int64",
    "I32": "int32",
    "I16": "int16",
    "I8": "int8",
    "U64": "uint64",
    "U32": "uint32",
    "U16": "uint16",
    "U8": "uint8",
    "BOOL": "bool",
}
_CODES = {name: code for code, name in _NAMES.items()}
_LENGTH = struct.Struct("<Q")
_BYTE = np.dtype("V1")


@dataclass(frozen=True)
class File:
    """NumPy has no bfloat16, so such a tensor is the float32 that it equals. One of any other
    dtype that no job takes is its bytes, as a void array that nothing can compute with."""

    arrays: dict[str, Array]
    metadata: Mapping[str, str]
    # Of a file that was read: each tensor's dtype and shape, as its header had them.
    entries: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)


def encode(file: File) -> list[bytes | memoryview]:
    """Returns the file in pieces, which may share memory with the arrays."""
    header: dict[str, object] = {"__metadata__": dict(file.metadata)} if file.metadata else {}
    stored = {name: _stored(name, a, file.entries.get(name)) for name, a in file.arrays.items()}
    pieces: list[bytes | memoryview] = []
    offset = 0
    # Widest first, so that every tensor is aligned and the daemon can use it where it lies.
    for name, (entry, array) in sorted(stored.items(), key=lambda item: -item[1][1].itemsize):
        header[name] = {**entry, "data_offsets": (offset, offset + array.nbytes)}
        dense = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        pieces.append(dense.reshape(-1).view(np.uint8).data)
        offset += array.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return [_LENGTH.pack(len(text)) + text, *pieces]


def _stored(
    name: str, array: Array, before: Mapping[str, Any] | None
) -> tuple[Mapping[str, Any], Array]:
    """A tensor goes back to the dtype that it was read from, if that still holds its values."""
    if before and before["dtype"] not in _NAMES and array.dtype == _BYTE:
        return before, array
    if before and before["dtype"] == "BF16" and array.dtype == np.float32:
        bits = array.view(np.uint32)
        if not (bits & 0xFFFF).any():
            return {"dtype": "BF16", "shape": array.shape}, np.asarray(bits >> 16, np.uint16)
    if not (code := _code_of(array.dtype)):
        raise TypeError(f"{name} must hold real numbers, but its dtype is {array.dtype}")
    return {"dtype": code, "shape": array.shape}, array


@functools.lru_cache(maxsize=64)
def _code_of(dtype: "np.dtype[Any]") -> str | None:
    """NumPy takes longer to spell a dtype's name than the rest of a header takes."""
    return _CODES.get(dtype.name)


def recognise(content: memoryview) -> bool:
    """An ONNX file's first bytes make a header length that is far past its end."""
    return int.from_bytes(content[: _LENGTH.size], "little") < len(content)


def decode(content: memoryview) -> File:
    try:
        end = _LENGTH.size + _LENGTH.unpack_from(content)[0]
        header = json.loads(str(content[_LENGTH.size : end], "utf-8"))
        metadata = header.pop("__metadata__", None) or {}
        arrays = {name: _tensor(entry, content[end:]) for name, entry in header.items()}
        return File(arrays, metadata, header)
    except (struct.error, ValueError, KeyError) as error:
        raise TransportError(f"the response is not a whole safetensors file: {error}") from error


def _tensor(entry: Mapping[str, Any], data: memoryview) -> Array:
    data = data[slice(*entry["data_offsets"])]
    name = _NAMES.get(entry["dtype"])
    if name is None:
        return np.frombuffer(data, _BYTE)
    stored = np.dtype("uint16" if name == "bfloat16" else name).newbyteorder("<")
    flat = np.frombuffer(data, stored, math.prod(entry["shape"]))
    if name == "bfloat16":
        flat = (flat.astype(np.uint32) << 16).view(np.float32)
    return (flat if flat.flags.aligned else flat.copy()).reshape(entry["shape"])
