"""The routes of the daemon."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode

import numpy as np

from . import _arrays, _files, _safetensors
from ._bundle import Bundle, OnnxSource, fingerprint
from ._calls import Inputs, Params, Tensor, TensorList
from ._errors import TransportError
from ._functional import Functional
from ._graph import Graph, one_step
from ._json import plain
from ._safetensors import Array, File
from ._transport import Transport

DEFAULT_URL = "http://127.0.0.1:2668"

GraphLike = Graph | Mapping[str, Any]
# In a plan, a tuple is a tensor's shape.
Shapes = Mapping[str, tuple[int, ...] | Tensor | None]


class Client(Functional[Array]):
    """A daemon. Threads can share one, and it can be pickled.

    url      http://HOST:PORT, https://HOST:PORT or unix:PATH; else CONVD_URL, else the local daemon
    token    a bearer token; else CONVD_TOKEN, which an unpickled client reads anew
    timeout  each job's deadline, in seconds; else the daemon's
    retries  how many times a 503 is tried again, after the wait that it asks for
    ca_file  certificates to trust; else CONVD_CA_FILE, else the system's
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        timeout: float | None = None,
        retries: int = 5,
        ca_file: str | os.PathLike[str] | None = None,
    ):
        super().__init__(self._run)
        self.url = url or os.environ.get("CONVD_URL") or DEFAULT_URL
        trusted = os.fspath(ca_file or os.environ.get("CONVD_CA_FILE", "")) or None
        self._settings: dict[str, Any] = dict(
            url=self.url, token=token, timeout=timeout, retries=retries, ca_file=trusted
        )
        self._timeout = timeout
        self._token = (os.environ.get("CONVD_TOKEN", "") if token is None else token).strip()
        self._transport = Transport(self.url, self._token, timeout, retries, trusted)

    def __repr__(self) -> str:
        return f"convd.Client({self.url!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self._settings,)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes the connections that were kept for reuse."""
        self._transport.close()

    def run(self, op: str, inputs: Inputs, **params: Any) -> dict[str, Array]:
        """Runs any op, and gives its outputs by name."""
        return _safetensors.decode(self._post(_route("ops", op), inputs, params)).arrays

    def run_as_file(self, op: str, inputs: Inputs, format: str, **params: Any) -> bytes:
        """The same, as a file of a `format` such as "jpeg", "png", "wav" or "csv"."""
        return bytes(self._post(_route("ops", op), inputs, params, query={"format": format}))

    def plan(self, op: str, inputs: Shapes, **params: Any) -> Any:
        """What `run` would do: outputs, padding, algorithm, flops and memory_bytes."""
        body = {"inputs": _outlines(inputs), "params": params}
        return self._ask("POST", _route("plan", op), body, _files.files_among(inputs))

    def run_graph(
        self,
        graph: GraphLike | str,
        inputs: Inputs,
        *,
        dtype: Any = None,
        gradients: str | Sequence[str] | None = None,
        loss: str | None = None,
        **params: Any,
    ) -> dict[str, Array]:
        """Runs a graph, or the one stored in the bundle of that name.

        gradients  names whose gradients come back too, as grad_NAME; "*" is every stored weight
        loss       such as "cross_entropy": the mean between the only output and the input "target"

        Further keywords, such as `result_dtype`, go to the daemon as they are.
        """
        params |= {"dtype": dtype, "gradients": gradients, "loss": loss}
        return _safetensors.decode(self._post_graph(graph, inputs, params)).arrays

    def run_graph_as_file(
        self, graph: GraphLike | str, inputs: Inputs, format: str, **params: Any
    ) -> bytes:
        """The same, as `run_as_file` gives it."""
        return bytes(self._post_graph(graph, inputs, params, {"format": format}))

    def plan_graph(
        self, graph: GraphLike | str, inputs: Shapes, *, dtype: Any = None, **params: Any
    ) -> Any:
        """What `run_graph` would do."""
        body = {"inputs": _outlines(inputs), "params": params}
        if isinstance(graph, str):
            route = _route("plan", "graph", graph)
        else:
            route, body["graph"] = _route("plan", "graph"), _graph_dict(graph)
        return self._ask("POST", route + _query({"dtype": dtype}), body, _files.files_among(inputs))

    def top(self, model: GraphLike | str, inputs: Inputs, k: int = 5, **params: Any) -> Any:
        """Each output's `k` best classes: for each batch item, a list of their index, score and
        label."""
        return self._parse(self._post_graph(model, inputs, params, {"top": k}))["top"]

    def profile(self, graph: GraphLike | str, inputs: Inputs, **params: Any) -> Any:
        """Runs a graph or a model, and gives each step's op, kernel and time in ms."""
        result = _safetensors.decode(self._post_graph(graph, inputs, params, {"profile": "true"}))
        return json.loads(result.metadata["profile"])

    def describe_model(self, name: str) -> Any:
        """A stored model's inputs, outputs, tensors and config."""
        return self._ask("GET", _route("graph", name))

    def put_bundle(
        self,
        name: str,
        tensors: Mapping[str, Tensor] | str | bytes | os.PathLike[str],
        graph: GraphLike | None = None,
        *,
        config: Mapping[str, Any] | None = None,
    ) -> None:
        """Stores arrays, or a safetensors or ONNX file. The latter is a model, as arrays are with
        a graph. What `get_bundle` gave keeps its own graph and config, unless others are passed."""
        kind = _safetensors.MEDIA_TYPE
        text = None if config is None else json.dumps(plain(config))
        if isinstance(tensors, Bundle) and tensors._onnx and graph is None:
            tensors = _unchanged_file(tensors, tensors._onnx)
        if isinstance(tensors, Mapping):
            job = _safetensors.encode(_bundle_file(tensors, graph, text))
            body, kind = _files.with_files(job, kind, _files.files_among(tensors))
        elif graph is not None:
            raise ValueError("a file is stored as it is; to add a graph, pass its tensors")
        elif text is None:
            body, kind = [_files.contents(tensors)], "application/octet-stream"
        else:
            parts = {"model": _files.contents(tensors), "config": text.encode()}
            body, kind = _files.with_files([], kind, parts)
        self._transport.request("PUT", _route("bundles", name), body, {"Content-Type": kind})

    def get_bundle(self, name: str) -> Bundle:
        """Its arrays, which for an ONNX model are the initializers."""
        content = self._transport.request("GET", _route("bundles", name))
        if _safetensors.recognise(content):
            return Bundle(_safetensors.decode(content))
        file = self._stored_tensors(name)
        return Bundle(file, OnnxSource(bytes(content), fingerprint(file)))

    def _stored_tensors(self, name: str) -> File:
        headers = {"Accept": _safetensors.MEDIA_TYPE}
        content = self._transport.request("GET", _route("bundles", name), headers=headers)
        return _safetensors.decode(content)

    def download_bundle(self, name: str) -> bytes:
        """The bundle's safetensors or ONNX file, which `put_bundle` takes."""
        return bytes(self._transport.request("GET", _route("bundles", name)))

    def delete_bundle(self, name: str) -> None:
        self._transport.request("DELETE", _route("bundles", name))

    def bundles(self) -> Any:
        """The stored bundles, with their tensors and sizes."""
        return self._ask("GET", _route("bundles"))

    def ops(self, op: str | None = None) -> Any:
        """The inputs, params, outputs and an example of one op, or of all."""
        return self._ask("GET", _route("ops", op) if op else _route("ops"))

    def info(self) -> Any:
        """The daemon's version, instruction set, threads and limits."""
        return self._ask("GET", _route("info"))

    def _without_retries(self) -> "Client":
        client = _restore(self._settings | {"retries": 0, "token": self._token})
        client._settings["token"] = self._settings["token"]
        return client

    def _run(
        self, op: str, inputs: Inputs, params: Mapping[str, Any], outputs: Sequence[str] | None
    ) -> dict[str, Array]:
        if outputs and any(isinstance(value, TensorList) for value in inputs.values()):
            return self._run_as_graph(op, inputs, params, outputs)
        return self.run(op, inputs, **params, outputs=outputs)

    def _run_as_graph(
        self, op: str, inputs: Inputs, params: Mapping[str, Any], outputs: Sequence[str]
    ) -> dict[str, Array]:
        """A step of a graph can name several tensors as one input."""
        keys = {key: params[key] for key in ("dtype", *_files.KEYS) if key in params}
        own = {key: value for key, value in params.items() if key not in keys}
        graph, tensors = one_step(op, inputs, own, outputs)
        return self.run_graph(graph, tensors, **keys)

    def _post_graph(
        self, graph: GraphLike | str, inputs: Inputs, params: Params, query: Params | None = None
    ) -> memoryview:
        if isinstance(graph, str):
            return self._post(_route("graph", graph), inputs, params, query=query)
        return self._post(_route("graph"), inputs, params, _graph_metadata(graph), query)

    def _post(
        self,
        route: str,
        inputs: Inputs,
        params: Params,
        metadata: Mapping[str, str] | None = None,
        query: Params | None = None,
    ) -> memoryview:
        given = {name: value for name, value in inputs.items() if value is not None}
        if files := _files.files_among(given):
            files |= _files.numbers_among(given)
        references = {k: v for k, v in given.items() if isinstance(v, str) and k not in files}
        values = {k: v for k, v in given.items() if k not in files and k not in references}
        metadata = dict(metadata or {})
        if any(value is not None for value in params.values()):
            metadata["params"] = json.dumps(plain(params))
        job = _safetensors.encode(File(_arrays.for_job(values, params.get("dtype")), metadata))
        body, kind = _files.with_files(job, _safetensors.MEDIA_TYPE, files)
        route += _query({**(query or {}), **references, "timeout": self._timeout})
        headers = {"Content-Type": kind, "Accept": _safetensors.MEDIA_TYPE}
        return self._transport.request("POST", route, body, headers)

    def _ask(
        self,
        method: str,
        route: str,
        body: object = None,
        files: Mapping[str, _files.Piece] | None = None,
    ) -> Any:
        pieces: list[_files.Piece] = [] if body is None else [json.dumps(plain(body)).encode()]
        pieces, kind = _files.with_files(pieces, "application/json", files or {})
        headers = {"Content-Type": kind} if pieces else None
        return self._parse(self._transport.request(method, route, pieces, headers))

    def _parse(self, content: memoryview) -> Any:
        try:
            return json.loads(bytes(content))
        except ValueError as error:
            raise TransportError(f"the response from {self.url} is not JSON: {error}") from error


def _restore(settings: Mapping[str, Any]) -> Client:
    return Client(**settings)


def _route(*segments: str) -> str:
    return "/v1/" + "/".join(quote(segment, safe="") for segment in segments)


def _query(values: Mapping[str, Any]) -> str:
    given = {key: value for key, value in values.items() if value is not None}
    return f"?{urlencode(plain(given), quote_via=quote)}" if given else ""


def _graph_dict(graph: GraphLike) -> Any:
    return graph.to_dict() if isinstance(graph, Graph) else plain(graph)


def _graph_metadata(graph: GraphLike) -> dict[str, str]:
    return {"graph": json.dumps(_graph_dict(graph))}


def _bundle_file(
    tensors: Mapping[str, Tensor], graph: GraphLike | None, config: str | None
) -> File:
    arrays = {
        name: _arrays.standalone(name, value)
        for name, value in tensors.items()
        if not _files.is_file(value)
    }
    metadata = {} if graph is None else _graph_metadata(graph)
    if config is not None:
        metadata["convd_config"] = config
    if isinstance(tensors, Bundle):
        return File(arrays, tensors.metadata | metadata, tensors._entries)
    return File(arrays, metadata)


def _unchanged_file(bundle: Bundle, source: OnnxSource) -> bytes:
    if fingerprint(_bundle_file(bundle, None, None)) != source.fingerprint:
        raise ValueError(
            "these are an ONNX model's arrays, changed, and stored alone they would be no model; "
            "store a new ONNX file, or dict(bundle) for just the arrays"
        )
    return source.content


def _outlines(inputs: Shapes) -> dict[str, Any]:
    def outline(value: Any) -> dict[str, Any]:
        if isinstance(value, str):
            return {"ref": value}
        if isinstance(value, tuple):
            return {"shape": value}
        array = np.asarray(value)
        return {"shape": array.shape, "dtype": array.dtype if _arrays.is_typed(value) else None}

    return {
        name: outline(value)
        for name, value in inputs.items()
        if value is not None and not _files.is_file(value)
    }
