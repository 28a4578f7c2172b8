"""Stores an ONNX model in the daemon."""

import os
import re
from http import HTTPStatus
from typing import TYPE_CHECKING

from . import _files
from ._client import Client
from ._errors import RequestError

if TYPE_CHECKING:
    import onnx

# How a tensor says that its values are in another file.
_EXTERNAL = re.compile(b"\n\x08location\x12")


def from_onnx(client: Client, name: str, model: "onnx.ModelProto | str | os.PathLike[str]") -> None:
    """Stores the model as `name`, for `client.run_graph(name, inputs)`.

    A file's external data goes with it, which needs the onnx package. Raises ValueError, with the
    daemon's reasons, if the model can't run.
    """
    if isinstance(model, str | os.PathLike) and _EXTERNAL.search(_files.contents(model)):
        import onnx

        model = onnx.load(model)
    file = model if isinstance(model, str | os.PathLike) else model.SerializeToString()
    try:
        client.put_bundle(name, file)
    except RequestError as refusal:
        is_faulty = refusal.status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNPROCESSABLE_ENTITY)
        if not is_faulty or refusal.field == "name":
            raise
        raise ValueError(refusal.detail) from refusal
