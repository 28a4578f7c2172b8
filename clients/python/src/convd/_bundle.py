"""A fetched bundle."""

import json
from collections.abc import Mapping
from typing import Any

from ._safetensors import Array, File


class Bundle(dict[str, Array]):
    """A bundle's arrays by name. It remembers all else that `put_bundle` needs to store the same
    bundle again: the graph, other metadata, and the dtypes that NumPy lacks."""

    def __init__(self, file: File):
        super().__init__(file.arrays)
        self.metadata = dict(file.metadata)
        self._entries = file.entries

    @property
    def graph(self) -> Any:
        """A model's graph, or None."""
        text = self.metadata.get("graph", "")
        return json.loads(text) if text.lstrip().startswith("{") else None

    def copy(self) -> "Bundle":
        return self | {}

    def __or__(self, other: Mapping[str, Array]) -> "Bundle":  # type: ignore[override]
        return Bundle(File({**self, **other}, self.metadata, self._entries))
