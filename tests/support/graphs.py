"""Writes graphs and bundles for tests."""

import json

from support import wire

BINARY = {"Content-Type": wire.SAFETENSORS}


def step(op, inputs, outputs, **params):
    """A lone name stands for the port called input or output."""
    return {
        "op": op,
        "inputs": {"input": inputs} if isinstance(inputs, str) else inputs,
        "params": params,
        "outputs": {"output": outputs} if isinstance(outputs, str) else outputs,
    }


def body(tensors, steps=None, outputs=None):
    graph = {"steps": steps, "outputs": outputs}
    return wire.pack(tensors, metadata=None if steps is None else {"graph": json.dumps(graph)})


def run(daemon, tensors, steps, outputs, query=""):
    return daemon.post(f"/v1/graph{query}", body(tensors, steps, outputs), BINARY).tensors()


def plan(daemon, shapes, steps, outputs, query=""):
    inputs = {name: {"shape": list(shape)} for name, shape in shapes.items()}
    request = {"inputs": inputs, "graph": {"steps": steps, "outputs": outputs}}
    reply = daemon.post(f"/v1/plan/graph{query}", request)
    assert reply.status == 200, reply.body
    return reply.json()


def put(daemon, name, tensors, steps=None, outputs=None):
    return daemon.request("PUT", f"/v1/bundles/{name}", body(tensors, steps, outputs), BINARY)


def refusal(reply):
    return reply.status, reply.json()["code"]
