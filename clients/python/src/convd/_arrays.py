"""From what a caller passes to arrays, with no value changed unseen."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ._calls import Tensor
from ._safetensors import Array

# Every float type holds the integers up to this one.
_ALWAYS_EXACT = 256


def unmasked(name: str, value: Any) -> Array:
    """np.asarray alone would expose the values under a mask."""
    if type(value) is np.ndarray:
        return value
    if not isinstance(value, list | tuple):
        value = np.asanyarray(value)
    if _masks_anything(value):
        raise ValueError(
            f"{name} has masked values, which no op can leave out; say what they count as, "
            f"as in {name}.filled(0) or {name}.filled(np.nan)"
        )
    return np.asarray(value)


def _masks_anything(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return not set(map(type, value)) <= {int, float} and any(map(_masks_anything, value))
    return bool(np.ma.is_masked(value))


def is_typed(value: object) -> bool:
    """A list of arrays has their dtype, and a list of Python numbers has none."""
    if isinstance(value, list | tuple | range):
        return any(map(is_typed, value[:1]))
    return type(value) not in (int, float, bool)


def for_job(values: Mapping[str, Tensor], asked: Any) -> dict[str, Array]:
    """Python numbers have no dtype of their own. They take the job's, and widen it only if it
    would round an integer. `asked` is the job's param `dtype`."""
    arrays = {name: unmasked(name, value) for name, value in values.items()}
    if all(isinstance(value, np.ndarray) for value in values.values()):
        return arrays
    numbers = [name for name in values if not is_typed(values[name]) and name != "indices"]
    dtype: Any = np.float64
    if asked is None:
        for name in arrays.keys() - numbers:
            _check_mixed_list(name, values[name], arrays[name])
        dtype = _implied([a for name, a in arrays.items() if name not in (*numbers, "indices")])
        for name in numbers:
            dtype = _holding_integers(name, values[name], arrays[name], dtype)
        # An ONNX model would narrow float64 to its own type, but widens for such integers.
        numbers = [name for name in numbers if not _is_past_float32(arrays[name])]
    return arrays | {name: _rounded(name, arrays[name], dtype) for name in numbers}


def standalone(name: str, value: Any) -> Array:
    """Python numbers become float32, or float64 if that would round an integer."""
    array = unmasked(name, value)
    if is_typed(value) or name == "indices":
        _check_mixed_list(name, value, array)
        return array
    return _rounded(name, array, _holding_integers(name, value, array, np.float32))


def _is_past_float32(array: Array) -> bool:
    return array.dtype.kind == "i" and bool((array.astype(np.float32) != array).any())


def _implied(typed: list[Array]) -> Any:
    if floats := [each.dtype for each in typed if "float" in each.dtype.name]:
        return max(floats, key=lambda each: each.itemsize)
    return np.float64 if any(each.itemsize >= 4 for each in typed) else np.float32


def _holding_integers(name: str, value: Any, array: Array, dtype: Any) -> Any:
    """`dtype`, or float64 if that would round one of the integers in `value`."""
    if array.dtype.kind not in "iuf" or not (large := abs(array) > _ALWAYS_EXACT).any():
        return dtype
    items = np.asarray(value, object)[large]
    integers = [int(each) for each in items if isinstance(each, int | np.integer)]
    wide = np.array(integers, np.float64)
    if wide.tolist() != integers:
        raise ValueError(f"{name} has an integer that float64 would round; a dtype allows that")
    with np.errstate(over="ignore"):
        return dtype if (wide.astype(dtype) == wide).all() else np.float64


def _check_mixed_list(name: str, value: Any, array: Array) -> None:
    """NumPy makes float64 of a list of floats and integers, even if that rounds one."""
    if (
        isinstance(value, list | tuple)
        and array.dtype == np.float64
        and (abs(array) >= 2**53).any()
    ):
        _holding_integers(name, value, array, np.float64)


def _rounded(name: str, array: Array, dtype: Any) -> Array:
    with np.errstate(over="ignore"):
        result = array.astype(dtype, casting="same_kind")
    if (np.isinf(result) != np.isinf(array)).any():
        raise FloatingPointError(f"{name} has a value that is too large for {result.dtype}")
    return result
