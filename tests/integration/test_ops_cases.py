"""The worked cases, and the examples with which the ops describe themselves."""

import json

import numpy as np
import pytest
from support import wire
from support.daemon import ROOT
from support.oracle import assert_same

CASES = [
    case
    for path in sorted((ROOT / "tests/cases").glob("*.json"))
    for case in json.loads(path.read_text())
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["about"])
def test_worked_case(daemon, case):
    reply = daemon.post(f"/v1/ops/{case['op']}", case["request"])
    if "error" in case:
        assert reply.status == case["error"]["status"]
        for text in case["error"]["mentions"]:
            assert text in reply.json()["detail"]
        return
    outputs = reply.tensors()
    assert list(outputs) == list(case["outputs"])
    for name, expected in case["outputs"].items():
        assert_same(outputs[name], wire.from_json(expected))


@pytest.fixture(scope="module")
def ops(daemon):
    return daemon.get("/v1/ops").json()["ops"]


def test_every_example_runs_as_planned_and_as_the_reference_does(daemon, ops):
    assert len(ops) >= 48
    for op in ops:
        assert daemon.get(f"/v1/ops/{op['name']}").json() == op
        outputs = daemon.post(f"/v1/ops/{op['name']}", op["example"]).tensors()
        assert list(outputs) == [output["name"] for output in op["outputs"] if output["default"]]
        plan = daemon.post(f"/v1/plan/{op['name']}", op["example"]).json()
        assert plan["outputs"] == {
            name: {"dtype": values.dtype.name, "shape": list(values.shape)}
            for name, values in outputs.items()
        }
        path = f"/v1/ops/{op['name']}?algorithm=reference"
        for name, values in daemon.post(path, op["example"]).tensors().items():
            np.testing.assert_allclose(outputs[name], values, rtol=1e-6, atol=1e-6)


def test_stating_the_defaults_changes_nothing(daemon, ops):
    for op in ops:
        defaults = {param["name"]: param["default"] for param in op["params"]}
        stated = {**op["example"], "params": {**defaults, **op["example"]["params"]}}
        path = f"/v1/ops/{op['name']}"
        assert daemon.post(path, stated).body == daemon.post(path, op["example"]).body


def test_every_op_takes_an_empty_batch(daemon, ops):
    for op in ops:
        if "spatial_axes" not in op and op["name"] not in ("im2col", "col2im"):
            continue
        inputs = {
            name: wire.from_json(tensor)[: None if name in ("weight", "bias") else 0]
            for name, tensor in op["example"]["inputs"].items()
        }
        for name, values in daemon.run(op["name"], inputs, **op["example"]["params"]).items():
            if name in ("grad_weight", "grad_bias"):
                assert values.size > 0
                assert not values.any()
            else:
                assert len(values) == 0
