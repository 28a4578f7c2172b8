"""Brings activations and weights into one form, whatever their layout."""

from typing import Any

import dask.array as da

_FIRST = ("channels_first", "ncw", "ncl", "nchw", "ncdhw")
_LAST = ("channels_last", "nwc", "nlc", "nhwc", "ndhwc")


class Form:
    """How an activation differs from (batch, channels, *spatial)."""

    def __init__(self, axes: int, rank: int, layout: str):
        if not rank <= axes <= rank + 2:
            raise ValueError(f"a {rank}-D op takes {rank} to {rank + 2} axes, but got {axes}")
        if layout.lower() not in _FIRST + _LAST:
            raise ValueError(f"layout must be channels_first or channels_last, not {layout!r}")
        self._missing = rank + 2 - axes
        self._last = layout.lower() in _LAST and axes > rank

    def to_standard(self, array: da.Array) -> da.Array:
        full: da.Array = array[(None,) * self._missing] if self._missing else array
        return da.moveaxis(full, -1, 1) if self._last else full

    def from_standard(self, array: da.Array) -> da.Array:
        full: da.Array = da.moveaxis(array, 1, -1) if self._last else array
        return full[(0,) * self._missing] if self._missing else full

    def standard_shape(self, shape: list[int]) -> list[int]:
        batch, *rest = [1] * self._missing + shape
        return [batch, rest[-1], *rest[:-1]] if self._last else [batch, *rest]


def filter_sizes(shape: list[int], rank: int, order: Any, transposed: bool) -> dict[str, int]:
    """A weight's size along each of its lettered axes. A bare filter has no "o" or "i"."""
    spatial = "dhw"[-rank:]
    usual = spatial if len(shape) == rank else ("io" if transposed else "oi") + spatial
    letters = str(order or usual).lower()
    if sorted(letters) != sorted(usual) or len(shape) != len(letters):
        raise ValueError(f"a weight of shape {shape} doesn't have the axes {letters}")
    return dict(zip(letters, shape))
