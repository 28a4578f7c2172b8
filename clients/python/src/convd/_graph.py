"""Builds graphs: several ops that run in one request."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from ._calls import Inputs, Tensor, each_tensor, map_tensors
from ._functional import Functional
from ._json import plain


class Graph(Functional[str]):
    """Has a client's calls, but they take and give names, and record a step.

    >>> graph = Graph()
    >>> graph.output(graph.relu(graph.conv2d("x", "net/w", padding=1)), "y")

    A name is a tensor of the request, the result of an earlier call, or "bundle/tensor".
    """

    def __init__(self) -> None:
        super().__init__(self._record)
        self._steps: list[dict[str, Any]] = []
        self._outputs: list[str] = []
        self._renamed: dict[str, str] = {}

    def output(self, value: str, name: str | None = None) -> None:
        """Puts the result of a call in the response, under `name` if given."""
        if value in self._outputs:
            raise ValueError(f"{value} is already an output")
        self._outputs.append(value)
        if name is not None:
            self._renamed[value] = name

    def to_dict(self) -> dict[str, Any]:
        """The graph as the daemon reads it."""

        def renamed(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(renamed, value))
            return self._renamed.get(value, value)

        def named(values: Mapping[str, Any]) -> dict[str, Any]:
            return {key: renamed(value) for key, value in values.items()}

        steps = [
            {**step, "inputs": named(step["inputs"]), "outputs": named(step["outputs"])}
            for step in self._steps
        ]
        return {"steps": steps, "outputs": renamed(self._outputs)}

    def _record(
        self, op: str, inputs: Inputs, params: Mapping[str, Any], outputs: Sequence[str] | None
    ) -> dict[str, str]:
        for key, value in inputs.items():
            for item in each_tensor(value):
                if not isinstance(item, str | Real | None):
                    kind = type(item).__name__
                    raise TypeError(f"in a graph, {key} is a name or a number, not {kind}")
        if outputs is None:
            raise TypeError(f"in a graph, {op} needs its outputs named: outputs=[...]")
        values = {output: f"{op}_{len(self._steps)}.{output}" for output in outputs}
        self._steps.append(plain({"op": op, "inputs": inputs, "params": params, "outputs": values}))
        return values


def one_step(
    op: str, inputs: Inputs, params: Mapping[str, Any], outputs: Sequence[str]
) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """A call as a graph, and the tensors that the graph names. It leaves out the `dtype`."""
    tensors: dict[str, Tensor] = {}

    def name_of(value: Tensor) -> str:
        name = f"tensor_{len(tensors)}"
        tensors[name] = value
        return name

    names = {k: map_tensors(name_of, v) for k, v in inputs.items() if v is not None}
    step = {"op": op, "inputs": names, "params": {**params, "dtype": None}}
    return {"steps": [step | {"outputs": {n: n for n in outputs}}], "outputs": outputs}, tensors
