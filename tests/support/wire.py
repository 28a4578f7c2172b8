"""Tensor formats, written apart from the product's so that each checks the other."""

import json
import struct

import numpy as np

SAFETENSORS = "application/x-safetensors"

DTYPES = {
    "F64": "float64",
    "F32": "float32",
    "F16": "float16",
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
CODES = {name: code for code, name in DTYPES.items()}


def pack(tensors, params=None, metadata=None):
    """A safetensors body."""
    metadata = dict(metadata or {})
    if params is not None:
        metadata["params"] = json.dumps(params)
    header = {"__metadata__": metadata} if metadata else {}
    chunks, offset = [], 0
    for name, array in tensors.items():
        chunks.append(array.tobytes())
        header[name] = {
            "dtype": CODES[array.dtype.name],
            "shape": list(array.shape),
            "data_offsets": [offset, offset + array.nbytes],
        }
        offset += array.nbytes
    return frame(json.dumps(header), *chunks)


def frame(header, *chunks):
    """A safetensors body with this text for its header."""
    text = header.encode()
    text += b" " * (-len(text) % 8)
    return b"".join([struct.pack("<Q", len(text)), text, *chunks])


def unpack(body):
    """The arrays of a safetensors body. bfloat16 comes back as the float32 that it equals."""
    (size,) = struct.unpack_from("<Q", body)
    header = json.loads(body[8 : 8 + size])
    header.pop("__metadata__", None)
    data = memoryview(body)[8 + size :]
    arrays = {}
    for name, entry in header.items():
        raw = data[slice(*entry["data_offsets"])]
        if entry["dtype"] == "BF16":
            flat = (np.frombuffer(raw, np.uint16).astype(np.uint32) << 16).view(np.float32)
        else:
            flat = np.frombuffer(raw, DTYPES[entry["dtype"]])
        arrays[name] = flat.reshape(entry["shape"])
    return arrays


def from_json(tensor):
    """The array of a JSON tensor, nested or with a shape. NumPy reads "NaN" and "Infinity"."""
    if not isinstance(tensor, dict):
        return np.array(tensor, dtype=np.float64)
    dtype = tensor.get("dtype", "float64").replace("bfloat16", "float32")
    return np.array(tensor["data"], dtype=dtype).reshape(tensor["shape"])


def form(**parts):
    """A multipart body and its headers. A part is bytes, JSON data, or (file name, bytes)."""
    body = b""
    for name, part in parts.items():
        file_name, content = part if isinstance(part, tuple) else (name, part)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        disposition = f'Content-Disposition: form-data; name="{name}"; filename="{file_name}"'
        body += f"--part-boundary\r\n{disposition}\r\n\r\n".encode() + content + b"\r\n"
    headers = {"Content-Type": "multipart/form-data; boundary=part-boundary"}
    return body + b"--part-boundary--\r\n", headers
