"""Convolves and pools Dask arrays, block by block, on several daemons.

>>> F = convd.dask.Functions(["http://a:2668", "http://b:2668"])
>>> F.conv2d(images, weight, padding="same").to_zarr("filtered.zarr")
"""

from collections.abc import Mapping, Sequence
from typing import Any

import dask.array as da

from .._calls import Inputs
from .._client import Client
from .._functional import Functional
from ._job import Job
from ._replicas import Replicas

__all__ = ["Functions"]


class Functions(Functional[da.Array]):
    """Has a client's calls for convolutions, transposed convolutions, max and average pooling,
    and their backward ops. They are lazy, and cut the work where the arrays' chunks are cut.

    `replicas` holds URLs or clients. A block whose daemon fails or is busy goes to the next.
    """

    def __init__(self, replicas: Sequence[str | Client] | str | None = None):
        super().__init__(self._run)
        listed = [replicas] if isinstance(replicas, str | None) else replicas
        self._replicas = Replicas([r if isinstance(r, Client) else Client(r) for r in listed])

    def _run(
        self, op: str, inputs: Inputs, params: Mapping[str, Any], outputs: Sequence[str] | None
    ) -> dict[str, da.Array]:
        return Job(self._replicas, op, inputs, params, outputs).results()
