"""Client for convd, the convolution compute service.

>>> import convd
>>> client = convd.Client()  # CONVD_URL and CONVD_TOKEN, or the local daemon
>>> client.conv1d([1, 2, 3, 4], [1, -1])
array([-1., -1., -1.], dtype=float32)
"""

from ._bundle import Bundle
from ._client import Client
from ._errors import ConvdError, RequestError, TransportError
from ._graph import Graph
from ._onnx import from_onnx
from ._serve import serve
from ._version import __version__

__all__ = [
    "Bundle",
    "Client",
    "ConvdError",
    "Graph",
    "RequestError",
    "TransportError",
    "__version__",
    "from_onnx",
    "serve",
]
