"""Each allocation of a request fails in turn: the answer is right or a 503, and nothing leaks."""

import gzip
import http.client
import itertools
import json
import re
import socket
import zlib

import numpy as np
import pytest
from support import onnx_file, wire
from support.daemon import Daemon
from support.files import wav
from support.png import png
from support.traffic import (
    CONV,
    FORM_HEADERS,
    TINY,
    RawClient,
    assert_serves,
    form,
    metrics,
    npy,
    ramp,
    wait_for_metric,
)

COUNTDOWN, BLOCKS = range(2)  # The fields of fault_state, in tests/faults/allocator.c.

TENSORS = {"input": ramp(1, 8, 48, 48), "weight": ramp(8, 8, 3, 3)}
STEPS = [
    {
        "op": "conv2d",
        "inputs": {"input": "x", "weight": "net/weight"},
        "params": {"padding": [1, 1]},
        "outputs": {"output": "h"},
    },
    {
        "op": "batch_norm",
        "inputs": {"input": "h", "running_mean": "net/half", "running_var": "net/half"},
        "outputs": {"output": "n"},
    },
    {"op": "mul", "inputs": {"input": "n", "other": 2}, "outputs": {"output": "m"}},
    {"op": "cat", "inputs": {"tensors": ["m", "x"]}, "outputs": {"output": "y"}},
]
GRAPH = {"steps": STEPS, "outputs": ["y"]}
SMALL = {"x": ramp(1, 8, 4, 4)}


def as_json(**fields):
    return json.dumps(fields).encode()


FORM = form(input=npy(ramp(4, 4)), weight=b"[[1,2]]", stride=b"2", params=b'{"padding":"same"}')
GRAPH_BODY = as_json(inputs={"x": SMALL["x"].tolist()}, graph=GRAPH)
MODEL = wire.pack({"weight": TENSORS["weight"]}, metadata={"graph": json.dumps(GRAPH)})
ONNX = onnx_file.reshaper(TENSORS["weight"].astype(np.float32))
NET = wire.pack({**TENSORS, "half": np.ones(8, np.float16)})
COPY = as_json(inputs={"a": [1], "b": {"ref": "net/weight"}}, graph=GRAPH)
STREAMED = as_json(inputs={"input": [1]}, params={"pad": [0, 33 << 18]})
IMAGE = png([[1, 2, 3, 4]], 2, 8, 4, iCCP=b"name\0\0" + zlib.compress(bytes(200)))
SOUNDS = form(input=wav([[1, 2, 3]]), weight=wav([[4], [5]]), params=b'{"quality":9}')
INFERENCE = as_json(
    inputs=[{"name": "input", "datatype": "FP32", "shape": [2], "data": [1, 2]}],
    outputs=[{"name": "indices", "parameters": {"binary_data": True}}, {"name": "output"}],
    parameters={"kernel_size": "2"},
)

CLASSES = as_json(
    inputs=[{"name": "input", "datatype": "FP32", "shape": [2], "data": [1, 2]}],
    outputs=[{"name": "output", "parameters": {"classification": 2}}],
)
FILTERS = np.ones((2, 8, 1, 1), np.float32)
EXTERNAL = onnx_file.classifier(FILTERS, (1, 8, 1, 1), onnx_file.tensor("w", FILTERS, location="w"))
CONFIG = {"inputs": {"x": {}}, "outputs": {"y": {"labels": ["a", "b"]}}}
ONNX_FORM = wire.form(model=EXTERNAL, w=FILTERS.tobytes(), config=CONFIG)

# Each is a method, a path, a body and headers.
REQUESTS = {
    "json": ("POST", CONV + "?nested=true&stride=1,2&padding=[[0,1],[1,0]]", TINY),
    "gzip": ("POST", CONV, gzip.compress(TINY), {"Content-Encoding": "gzip"}),
    "safetensors": ("POST", CONV, wire.pack(TENSORS, {"padding": 1, "dtype": "float16"})),
    "multipart": ("POST", CONV, FORM, FORM_HEADERS),
    "streamed": ("POST", "/v1/ops/pad?format=npy", STREAMED),
    "refused": ("POST", CONV + "?strid=1", TINY),
    "plan": ("POST", "/v1/plan/conv2d", TINY),
    "reference": ("POST", CONV + "?weight=net/weight", wire.pack({"input": TENSORS["input"]})),
    "graph": ("POST", "/v1/graph", GRAPH_BODY),
    "graph plan": ("POST", "/v1/plan/graph", GRAPH_BODY),
    "model": ("POST", "/v1/graph/model", wire.pack(SMALL)),
    "gradients": (
        "POST",
        "/v1/graph/model?gradients=x,*&loss=mse_loss",
        wire.pack(SMALL | {"target": ramp(1)}),
    ),
    "gradients plan": (
        "POST",
        "/v1/plan/graph/onnx?gradients=*&loss=mse_loss",
        wire.pack(SMALL | {"target": ramp(1)}),
    ),
    "put model": ("PUT", "/v1/bundles/model", MODEL),
    "put onnx": ("PUT", "/v1/bundles/onnx", ONNX),
    "onnx": ("POST", "/v1/graph/onnx", wire.pack(SMALL)),
    "onnx plan": ("POST", "/v1/plan/graph/onnx", wire.pack(SMALL)),
    "put onnx form": ("PUT", "/v1/bundles/onnx", *ONNX_FORM),
    "put model form": ("PUT", "/v1/bundles/model", *wire.form(model=MODEL, config=CONFIG)),
    "get onnx tensors": ("GET", "/v1/bundles/onnx", b"", {"Accept": wire.SAFETENSORS}),
    "describe model": ("GET", "/v1/graph/onnx"),
    "top": ("POST", "/v1/graph/model?top=2&outputs=h,y", wire.pack(SMALL)),
    "profile": ("POST", "/v1/graph/model?profile=true&format=json", wire.pack(SMALL)),
    "classes": ("POST", "/v2/models/relu/infer", CLASSES),
    "model config": ("GET", "/v2/models/onnx/config"),
    "stats": ("GET", "/v2/models/stats"),
    "repository": ("POST", "/v2/repository/index", b'{"ready": true}'),
    "put json": ("PUT", "/v1/bundles/copy", COPY),
    "put if": ("PUT", "/v1/bundles/model", MODEL, {"If-Match": "*"}),
    "put loose header": ("PUT", "/v1/bundles/model", MODEL.replace(b'"F32"', b'"f32"')),
    "accept": ("POST", CONV, TINY, {"Accept": "text/html", "accept": "application/x-npy"}),
    "image": ("POST", "/v1/ops/relu?format=jpeg", IMAGE),
    "image plan": ("POST", "/v1/plan/relu", IMAGE),
    "put image": ("PUT", "/v1/bundles/image", IMAGE),
    "sound": ("POST", "/v1/ops/conv1d?format=flac", SOUNDS, FORM_HEADERS),
    "csv": ("POST", "/v1/ops/relu?format=npz", b"a;b\n1,5;2\n", {"Content-Type": "text/csv"}),
    "get bundle": ("GET", "/v1/bundles/net"),
    "list bundles": ("GET", "/v1/bundles"),
    "op": ("GET", "/v1/ops/relu"),
    "info": ("GET", "/v1/info"),
    "inference": ("POST", "/v2/models/max_pool1d/infer", INFERENCE),
    "model metadata": ("GET", "/v2/models/model"),
}


@pytest.fixture
def fallible(tmp_path):
    state = np.memmap(tmp_path / "state", np.int64, "w+", shape=2)
    flags = "--data-dir", tmp_path / "bundles", "--threads", 2
    environment = {"FAULT_FILE": tmp_path / "state"}
    with Daemon(*flags, env=environment, program="tests/convd-fallible") as daemon:
        for name, body in [("net", NET), ("model", MODEL), ("onnx", ONNX)]:
            assert daemon.request("PUT", f"/v1/bundles/{name}", body).status == 201
        yield daemon, state
    assert state[BLOCKS] == 0, "the daemon exited without freeing all that it allocated"


class Client:
    """Sends one request again and again, on one connection for as long as the daemon keeps it."""

    def __init__(self, daemon, state, method, path, body=b"", headers=None):
        self.daemon, self.state, self.link = daemon, state, None
        self.head = {"Content-Length": len(body), **(headers or {})}, path, method
        self.body = body

    def ask(self, failing=0):
        """Gives the reply, and whether the request made as many as `failing` allocations."""
        if not self.link:
            self.link = RawClient(self.daemon)
            self.link.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
            self.link.begin({}, "/healthz", "GET").reply()
        self.state[COUNTDOWN] = failing
        reply = self.link.begin(*self.head).send(self.body).reply()
        reached, self.state[COUNTDOWN] = self.state[COUNTDOWN] <= 0, 0
        if reply.headers["Connection"] == "close":
            self.close()
        return reply, reached

    def close(self):
        self.link.close()
        self.link = None


def gist(reply):
    """A refusal may lose its detail, and times vary, as a bundle's ETag does."""
    if reply.status != 200:
        return reply.status, reply.json()["code"]
    body = reply.body.replace(reply.headers.get("ETag", "").strip('"').encode(), b"")
    return re.sub(rb'"ms":[^,}]*', b"", body)


@pytest.mark.parametrize(
    ("name", "compiles"),
    [*((name, False) for name in REQUESTS), ("reference", True), ("graph", True), ("model", True)],
)
def test_each_allocation_of_a_request(fallible, name, compiles):
    """A new version of the bundle has a request compile again, and make its constants."""
    daemon, state = fallible
    client = Client(daemon, state, *REQUESTS[name])
    client.ask()
    right, _ = client.ask()
    assert right.status == (422 if name == "refused" else 200), right.body
    refusals = 0
    for failing in itertools.count(1):
        if compiles:
            assert daemon.request("PUT", "/v1/bundles/net", NET).status == 200
        reply, reached = client.ask(failing)
        if reply.status == 503:
            assert reply.headers["Retry-After"] == "1"
            assert "error" in reply.json() or reply.json()["code"] == "overloaded"
            refusals += 1
        else:
            assert gist(reply) == gist(right), failing
        if not reached:
            break
    client.close()
    assert refusals > 0
    wait_for_metric(daemon, "memory_in_use_bytes", 0)
    assert metrics(daemon)["queue_depth"] == 0


def test_a_warm_request_allocates_only_its_own_few_records(fallible):
    """However many layers the model has."""
    daemon, state = fallible
    counts = []
    for layers in 1, 30:
        nodes = [onnx_file.node("Conv", [f"h{i}", "w"], f"h{i + 1}") for i in range(layers)]
        ports = [[onnx_file.port(f"h{i}", [1, 16, 32, 32])] for i in (0, layers)]
        weight = onnx_file.tensor("w", np.zeros((16, 16, 1, 1), np.float32))
        daemon.request("PUT", "/v1/bundles/deep", onnx_file.model(nodes, *ports, [weight]))
        body = wire.pack({"h0": np.ones((1, 16, 32, 32), np.float32)})
        client = Client(daemon, state, "POST", "/v1/graph/deep", body)
        assert client.ask()[0].status == 200
        counts.append(next(n for n in itertools.count(1) if not client.ask(n)[1]) - 1)
        client.close()
    assert counts[0] == counts[1] < 32


def test_a_connection_that_gets_no_memory_is_closed(fallible):
    daemon, state = fallible
    state[COUNTDOWN] = 1
    with pytest.raises((ConnectionError, http.client.HTTPException)):
        daemon.post(CONV, TINY)
    assert_serves(daemon)
