"""A model with all that a client could drop between fetching it and storing it again."""

import json
import struct

STEP = {"op": "conv1d", "inputs": {"input": "x", "weight": "w"}, "outputs": {"output": "y"}}
GRAPH = {"steps": [STEP], "outputs": ["y"]}
METADATA = {"graph": json.dumps(GRAPH), "licence": "MIT"}
TENSORS = {
    "w": ("BF16", [2], struct.pack("<2H", 0x3F80, 0xC000)),  # 1 and -2
    "scalar": ("BF16", [], struct.pack("<H", 0x7FC1)),
    "half": ("F16", [1], struct.pack("<e", 0.5)),
    "odd": ("F8_E4M3", [3, 1], b"abc"),
}
CONTENTS = METADATA, TENSORS


def _pack():
    header, data = {"__metadata__": METADATA}, b""
    for name, (dtype, shape, values) in TENSORS.items():
        offsets = [len(data), len(data := data + values)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


FILE = _pack()


def contents(file):
    """Of any safetensors file, in the form of CONTENTS."""
    end = 8 + struct.unpack_from("<Q", file)[0]
    header = json.loads(file[8:end])
    return header.pop("__metadata__", {}), {
        name: (entry["dtype"], entry["shape"], file[end:][slice(*entry["data_offsets"])])
        for name, entry in header.items()
    }
