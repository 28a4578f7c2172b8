"""What the ops' methods are built on.

`T` is what a call gives: an array from a client, a value's name from a graph.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from numpy.typing import ArrayLike

T = TypeVar("T")

# Values, the name of a stored tensor ("bundle/tensor"), or a file's path or bytes.
Tensor = ArrayLike | str | bytes | os.PathLike[str]
PerAxis = int | Sequence[int]
Padding = int | str | Sequence[int] | Sequence[Sequence[int]]

Inputs = Mapping[str, Tensor | None]
Params = Mapping[str, Any]
# Takes an op, its inputs, its params, and the outputs to compute (None for all).
Apply = Callable[[str, Inputs, Params, Sequence[str] | None], Mapping[str, T]]


class TensorList(tuple[Any, ...]):
    """An input that is several tensors. Any other sequence is the rows of one."""


def tensor_list(tensors: Sequence[Tensor] | None) -> TensorList | None:
    if isinstance(tensors, str):
        raise TypeError(f"expected a list of tensors, but got the one name {tensors!r}")
    return None if tensors is None else TensorList(tensors)


def each_tensor(value: Any) -> Sequence[Any]:
    return value if isinstance(value, TensorList) else [value]


def map_tensors(function: Callable[[Any], Any], value: Any) -> Any:
    return TensorList(map(function, value)) if isinstance(value, TensorList) else function(value)


class Caller(Generic[T]):
    def __init__(self, apply: Apply[T]):
        self._apply = apply

    def _one(self, op: str, inputs: Inputs, params: Params, output: str) -> T:
        return self._apply(op, inputs, params, [output])[output]

    def _several(self, op: str, inputs: Inputs, params: Params, *outputs: str) -> tuple[T, ...]:
        results = self._apply(op, inputs, params, list(outputs))
        return tuple(results[name] for name in outputs)

    def _one_or_two(
        self, op: str, inputs: Inputs, params: Params, first: str, second: str, both: bool
    ) -> T | tuple[T, T]:
        if not both:
            return self._one(op, inputs, params, first)
        results = self._apply(op, inputs, params, [first, second])
        return results[first], results[second]
