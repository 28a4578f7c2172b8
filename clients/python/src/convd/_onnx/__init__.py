"""Stores an ONNX model in the daemon. Only a call needs the onnx package."""

import os
from typing import TYPE_CHECKING

from .._client import Client

if TYPE_CHECKING:
    import onnx


def from_onnx(client: Client, name: str, model: "onnx.ModelProto | str | os.PathLike[str]") -> None:
    """Stores a CNN as the model `name`, for `client.run_graph(name, inputs)`.

    Inputs and outputs keep their ONNX names, with "_" for any "/". Batch norms are folded into
    the weights before them. Raises ValueError, naming each node that convd can't express.
    """
    import onnx

    from .reader import convert

    graph, tensors = convert(model if isinstance(model, onnx.ModelProto) else onnx.load(model))
    client.put_bundle(name, tensors, graph)
