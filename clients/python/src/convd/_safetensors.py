"""The safetensors format, with no copies of data that is already in its layout."""

import json
import math
import struct
from collections.abc import Mapping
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


def encode(arrays: Mapping[str, Array], metadata: Mapping[str, str]) -> list[bytes | memoryview]:
    """Returns the file in pieces, which may share memory with the arrays."""
    header: dict[str, object] = {"__metadata__": dict(metadata)} if metadata else {}
    pieces: list[bytes | memoryview] = []
    offset = 0
    # Widest first, so that every tensor is aligned and the daemon can use it where it lies.
    for name, array in sorted(arrays.items(), key=lambda item: -item[1].itemsize):
        if array.dtype.name not in _CODES:
            raise TypeError(f"{name} must hold real numbers, but its dtype is {array.dtype}")
        header[name] = {
            "dtype": _CODES[array.dtype.name],
            "shape": array.shape,
            "data_offsets": (offset, offset + array.nbytes),
        }
        dense = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        pieces.append(dense.reshape(-1).view(np.uint8).data)
        offset += array.nbytes
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return [_LENGTH.pack(len(text)) + text, *pieces]


def decode(content: memoryview) -> dict[str, Array]:
    """NumPy has no bfloat16, so such a tensor comes back as the float32 that it equals."""
    try:
        end = _LENGTH.size + _LENGTH.unpack_from(content)[0]
        header = json.loads(bytes(content[_LENGTH.size : end]))
        header.pop("__metadata__", None)
        return {name: _tensor(entry, content[end:]) for name, entry in header.items()}
    except (struct.error, ValueError, KeyError) as error:
        raise TransportError(f"the response is not a whole safetensors file: {error}") from error


def _tensor(entry: Mapping[str, Any], data: memoryview) -> Array:
    name = _NAMES[entry["dtype"]]
    stored = np.dtype("uint16" if name == "bfloat16" else name).newbyteorder("<")
    flat = np.frombuffer(data[slice(*entry["data_offsets"])], stored, math.prod(entry["shape"]))
    if name == "bfloat16":
        flat = (flat.astype(np.uint32) << 16).view(np.float32)
    return np.require(flat, requirements="A").reshape(entry["shape"])
