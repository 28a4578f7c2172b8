"""An ONNX model in plain Python values, and the graph that it is becoming."""

from dataclasses import dataclass, field
from typing import Any

from .._graph import Graph
from .._safetensors import Array

# The size of an axis that is only known when the model runs.
UNKNOWN = -1


class Inexpressible(Exception):
    """Says what about a node convd can't do."""


@dataclass
class Node:
    name: str
    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]

    def input(self, position: int) -> str:
        """The name of an input, which is empty if an optional one is left out."""
        return self.inputs[position] if position < len(self.inputs) else ""


@dataclass
class Model:
    nodes: list[Node]
    constants: dict[str, Array]
    shapes: dict[str, list[int]]
    outputs: list[str]
    # What the graph calls each ONNX value so far.
    values: dict[str, str]
    graph: Graph = field(default_factory=Graph)
    tensors: dict[str, Array] = field(default_factory=dict)

    def value(self, name: str) -> str:
        """A constant is stored on its first use, so that folded ones are left out."""
        if name not in self.values:
            self.values[name] = self.store(name, self.constant(name))
        return self.values[name]

    def optional_value(self, name: str) -> str | None:
        return self.value(name) if name else None

    def store(self, name: str, array: Array) -> str:
        name = name.replace("/", "_")
        while name in self.tensors or name in self.values.values() or name in self.outputs:
            name += "_"
        self.tensors[name] = array
        return name

    def constant(self, name: str) -> Array:
        if name not in self.constants:
            raise Inexpressible(f"{name} must be a constant")
        return self.constants[name]

    def shape(self, name: str) -> list[int]:
        if name in self.constants:
            return list(self.constants[name].shape)
        if name not in self.shapes:
            raise Inexpressible(f"the rank of {name} is unknown")
        return self.shapes[name]

    def setting(self, node: Node, position: int, attribute: str, default: Any = None) -> Any:
        """What older operator sets give as an attribute, and newer ones as an input."""
        name = node.input(position)
        return self.constant(name).tolist() if name else node.attributes.get(attribute, default)
