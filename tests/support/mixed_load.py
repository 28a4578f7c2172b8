"""What clients do to a daemon, well and badly. A loaded or stopping daemon may refuse any of it
with a 503, but must never answer wrongly."""

import json
import time

import numpy as np

from support import wire
from support.traffic import (
    CONV,
    MIB,
    TINY,
    TINY_ANSWER,
    RawClient,
    endless_job,
    metrics,
    scaling_job,
    streamed_job,
)

WEIGHTS = (1, 2)


def was_accepted(reply, *statuses):
    if reply.status == 503:
        assert "Retry-After" in reply.headers
        return False
    assert reply.status in (statuses or [200]), reply.body
    return True


def run_tiny(daemon):
    if was_accepted(reply := daemon.post(CONV, TINY)):
        assert reply.json() == TINY_ANSWER


def run_chunked(daemon):
    body, check = scaling_job(2, 2)
    if was_accepted(reply := daemon.post(CONV, iter([body]))):
        check(reply.body)


def replace_weights(daemon):
    for factor in WEIGHTS:
        stored = {"weight": np.full((16, 16, 3, 3), factor, np.float32)}
        was_accepted(daemon.request("PUT", "/v1/bundles/net", wire.pack(stored)), 200, 201)


def run_graph(daemon):
    """Both layers must see the same version of the bundle, whichever that is."""
    steps = [
        {"op": "conv2d", "inputs": {"input": x, "weight": "net/weight"}, "outputs": {"output": y}}
        for x, y in ["xh", "hy"]
    ]
    graph = json.dumps({"steps": steps, "outputs": ["y"]})
    body = wire.pack({"x": np.ones((1, 16, 24, 24), np.float32)}, metadata={"graph": graph})
    reply = daemon.post("/v1/graph", body)
    if reply.status == 404:
        replace_weights(daemon)
    elif was_accepted(reply):
        values = np.unique(reply.tensors()["y"]).tolist()
        assert values in [[(16 * 9 * factor) ** 2] for factor in WEIGHTS]


def send_nonsense(daemon):
    was_accepted(daemon.post(CONV, TINY[:-1]), 400)


def leave_while_uploading(daemon):
    with RawClient(daemon) as client:
        client.post(bytes(8 * MIB), up_to=6 * MIB)


def leave_while_computing(daemon):
    with RawClient(daemon) as client:
        client.post(endless_job())
        run_tiny(daemon)


def read_slowly_and_leave(daemon):
    with RawClient(daemon) as client, client.post(streamed_job()[0]).response() as response:
        for _ in range(4):
            response.read(MIB // 4)
            time.sleep(0.01)


def pass_the_deadline(daemon):
    was_accepted(daemon.post(CONV + "?timeout=0.01", endless_job()), 504)


def look_inside(daemon):
    seen = metrics(daemon)
    assert seen["memory_in_use_bytes"] <= seen["memory_limit_bytes"]


ACTIONS = [
    run_tiny,
    run_chunked,
    replace_weights,
    run_graph,
    send_nonsense,
    leave_while_uploading,
    leave_while_computing,
    read_slowly_and_leave,
    pass_the_deadline,
    look_inside,
]
