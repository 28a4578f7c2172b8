"""Brings activations and weights into one form, whatever their layout."""

import functools
from typing import Any

import dask.array as da
import numpy as np

from .._arrays import unmasked
from .._safetensors import Array

_FIRST = ("channels_first", "ncw", "ncl", "nchw", "ncdhw")
_LAST = ("channels_last", "nwc", "nlc", "nhwc", "ndhwc")


def lazy(name: str, value: Any, exact: bool) -> da.Array:
    """Each chunk is checked as it is read, since cutting and joining blocks would drop a mask.
    With `exact`, it may hold no integer that float64 would round."""
    if isinstance(value, list | tuple | np.ndarray):
        value = unmasked(name, value)
    array = da.asanyarray(value)
    meta = np.empty((0,) * array.ndim, array.dtype)
    checked: da.Array = array.map_blocks(functools.partial(_checked, name, exact), meta=meta)
    return checked


def _checked(name: str, exact: bool, chunk: Any) -> Array:
    values = unmasked(name, chunk)
    if exact and largest_integer(values) > 2**53:
        with np.errstate(invalid="ignore"):
            if (values.astype(np.float64).astype(values.dtype) != values).any():
                raise ValueError(
                    f"{name} has an integer that float64 would round; a dtype allows that"
                )
    return values


def largest_integer(value: Any) -> int:
    """A bound on an integer operand's magnitudes: by its values if they are at hand. Else 0."""
    array = (
        np.asarray(value) if isinstance(value, list | tuple | np.ndarray) else da.asanyarray(value)
    )
    if array.dtype.kind not in "iu":
        return 0
    if isinstance(array, np.ndarray):
        return max(int(array.max(initial=0)), -int(array.min(initial=0)))
    return int(np.iinfo(array.dtype).max)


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
