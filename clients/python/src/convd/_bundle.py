"""A fetched bundle."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ._safetensors import Array, File, encode


def fingerprint(file: File) -> bytes:
    digest = hashlib.sha256()
    for piece in encode(File(dict(sorted(file.arrays.items())), {}, file.entries)):
        digest.update(piece)
    return digest.digest()


@dataclass(frozen=True)
class OnnxSource:
    """The file that a bundle's arrays came from, and their fingerprint as they came."""

    content: bytes
    fingerprint: bytes


class Bundle(dict[str, Array]):
    """A bundle's arrays by name. It remembers all else that `put_bundle` needs to store the same
    bundle again: the graph or ONNX file, other metadata, and the dtypes that NumPy lacks."""

    def __init__(self, file: File, onnx: OnnxSource | None = None):
        super().__init__(file.arrays)
        self._onnx = onnx
        self.metadata = dict(file.metadata)
        self._entries = file.entries

    @property
    def graph(self) -> Any:
        """A model's graph, or None if it has none in JSON."""
        text = self.metadata.get("graph", "")
        return json.loads(text) if text.lstrip().startswith("{") else None

    def copy(self) -> "Bundle":
        return self | {}

    def __or__(self, other: Mapping[str, Array]) -> "Bundle":  # type: ignore[override]
        return Bundle(File({**self, **other}, self.metadata, self._entries), self._onnx)
