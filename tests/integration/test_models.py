"""What a stored model offers besides its outputs: a description, a config, other values, a ranking
and a profile."""

import json

import numpy as np
import pytest
from support import wire
from support.daemon import Daemon
from support.graphs import BINARY, body, put, refusal, step

RANDOM = np.random.default_rng(0)
WEIGHT = RANDOM.standard_normal((6, 4)).astype(np.float32)
X = RANDOM.standard_normal((3, 6)).astype(np.float32)
STEPS = [step("gemm", {"a": "x", "b": "w"}, "/fc/out"), step("relu", "/fc/out", "y")]
FILE = body({"w": WEIGHT}, STEPS, ["y"])
LABELS = ["tench", 'a "gold" fish', "grün", "<b>"]
CONFIG = {
    "inputs": {"x": {"resize": 256, "crop": [224, 200], "mean": [0.485, 0.456, 0.406], "std": 2}},
    "outputs": {"y": {"softmax": True, "labels": LABELS}},
}


@pytest.fixture(scope="module")
def served():
    with Daemon() as daemon:
        assert put_form(daemon, "net", model=FILE, config=CONFIG).status == 201
        yield daemon


def put_form(daemon, name, **parts):
    return daemon.request("PUT", f"/v1/bundles/{name}", *wire.form(**parts))


def infer(daemon, query="", name="net", **tensors):
    return daemon.post(f"/v1/graph/{name}{query}", wire.pack(tensors or {"x": X}), BINARY)


def test_a_model_describes_itself(served):
    free = {"dtype": "float32", "shape": None}
    assert served.get("/v1/graph/net").json() == {
        "inputs": {"x": free},
        "outputs": {"y": free},
        "tensors": {"w": {"dtype": "float32", "shape": [6, 4]}},
        "config": CONFIG,
    }
    put(served, "plain", {"w": WEIGHT})
    assert refusal(served.get("/v1/graph/plain")) == (404, "not_found")
    assert refusal(served.get("/v1/graph/absent")) == (404, "not_found")


def test_a_config_comes_in_any_body_and_stays_in_the_file(served):
    graph = {"steps": STEPS, "outputs": ["y"]}
    as_json = {"inputs": {"w": WEIGHT.tolist()}, "graph": graph, "config": CONFIG}
    saved_on_windows = json.dumps(CONFIG, indent=2).replace("\n", "\r\n").encode("utf-16")
    bodies = [
        (as_json, None),
        wire.form(config=CONFIG, w=WEIGHT.tolist(), graph=graph),
        wire.form(model={**as_json, "config": None}, config=CONFIG),
        wire.form(config=saved_on_windows, model=FILE),
        (served.get("/v1/bundles/net").body, None),
    ]
    for content, headers in bodies:
        served.request("DELETE", "/v1/bundles/copy")
        assert served.request("PUT", "/v1/bundles/copy", content, headers).status == 201
        assert served.get("/v1/graph/copy").json()["config"] == CONFIG
        assert infer(served, name="copy").body == infer(served).body

    assert (
        put_form(served, "copy", model=served.get("/v1/bundles/net").body, config={}).status == 200
    )
    assert served.get("/v1/graph/copy").json()["config"] == {}
    assert put_form(served, "copy", model=FILE).status == 200
    assert served.get("/v1/bundles/copy").body == FILE


def test_tensors_may_still_be_called_model_and_config(served):
    stored = put_form(served, "named", model=[1, 2], config={"data": [3], "dtype": "int8"}).json()
    assert stored["tensors"] == {
        "model": {"dtype": "float32", "shape": [2]},
        "config": {"dtype": "int8", "shape": [1]},
    }


@pytest.mark.parametrize(
    ("config", "field", "says"),
    [
        ({"input": {}}, "input", 'nearest is "inputs"'),
        ({"inputs": []}, "inputs", "object"),
        ({"inputs": {"image": {}}}, "inputs.image", 'which are "x"'),
        ({"inputs": {"x": 224}}, "inputs.x", "object"),
        ({"inputs": {"x": {"size": 224}}}, "inputs.x.size", "resize"),
        ({"inputs": {"x": {"resize": 0}}}, "inputs.x.resize", "whole number"),
        ({"inputs": {"x": {"crop": [1, 2, 3]}}}, "inputs.x.crop", "[height, width]"),
        ({"inputs": {"x": {"crop": 2.5}}}, "inputs.x.crop", "whole number"),
        ({"inputs": {"x": {"channels": "cmyk"}}}, "inputs.x.channels", "bgr"),
        ({"inputs": {"x": {"interpolation": "nearest"}}}, "inputs.x.interpolation", "bicubic"),
        ({"inputs": {"x": {"scale": "1/255"}}}, "inputs.x.scale", "number"),
        ({"inputs": {"x": {"mean": []}}}, "inputs.x.mean", "each channel"),
        ({"inputs": {"x": {"std": [1, 0, 1]}}}, "inputs.x.std", "divides"),
        ({"inputs": {"x": {"channels": "grey", "mean": [1, 2, 3]}}}, "inputs.x.mean", "1 channel"),
        ({"inputs": {"x": {"mean": [1, 2, 3], "std": [1, 2]}}}, "inputs.x.std", "3 channels"),
        ({"outputs": {"y": {"softmax": 1}}}, "outputs.y.softmax", "true or false"),
        ({"outputs": {"y": {"labels": {"0": "a"}}}}, "outputs.y.labels", "list of strings"),
    ],
)
def test_a_faulty_config_is_refused_and_changes_nothing(served, config, field, says):
    problem = put_form(served, "net", model=FILE, config=config).json()
    assert (problem["status"], problem["field"]) == (422, f"config.{field}")
    assert says in problem["detail"]
    assert served.get("/v1/graph/net").json()["config"] == CONFIG


def test_parts_that_have_no_use_are_refused(served):
    assert put_form(served, "net", model=FILE, confg=CONFIG).json()["field"] == "confg"
    assert put_form(served, "net", model=body({"w": WEIGHT}), config={}).json()["field"] == "config"


def test_any_value_can_be_asked_for(served):
    outputs = infer(served, "?outputs=y,/fc/out,w").tensors()
    assert list(outputs) == ["y", "/fc/out", "w"]
    np.testing.assert_allclose(outputs["/fc/out"], X @ WEIGHT, atol=1e-5)
    assert (outputs["y"] == np.maximum(outputs["/fc/out"], 0)).all()
    assert (outputs["w"] == WEIGHT).all()
    assert list(infer(served).tensors()) == ["y"]

    inputs = {"x": X.tolist(), "w": WEIGHT.tolist()}
    request = {"inputs": inputs, "graph": {"steps": STEPS, "outputs": ["y"]}}
    listed = served.post("/v1/graph", {**request, "params": {"outputs": ["/fc/out"]}})
    assert list(listed.tensors()) == ["/fc/out"]
    assert list(served.post("/v1/plan/graph?outputs=x", request).json()["outputs"]) == ["x"]
    assert 'nearest is "/fc/out"' in infer(served, "?outputs=fc/out").json()["detail"]
    assert refusal(infer(served, "?outputs=")) == (422, "invalid_param")


def test_a_tensor_takes_a_stored_ones_place_for_one_job(served):
    usual = infer(served).body
    expected = np.maximum(X @ -WEIGHT, 0)
    np.testing.assert_allclose(infer(served, x=X, w=-WEIGHT).tensors()["y"], expected, atol=1e-5)
    put(served, "tuned", {"w": -WEIGHT})
    np.testing.assert_allclose(infer(served, "?w=tuned/w").tensors()["y"], expected, atol=1e-5)
    assert infer(served).body == usual


def test_top_applies_the_configs_softmax_and_labels(served):
    scores = infer(served).tensors()["y"]
    np.testing.assert_allclose(scores, np.maximum(X @ WEIGHT, 0), atol=1e-5)
    chances = np.exp(scores) / np.exp(scores).sum(1, keepdims=True)
    for count in (2, 100):
        top = infer(served, f"?top={count}").json()["top"]["y"]
        assert top == [
            [
                {"index": i, "score": pytest.approx(row[i], rel=1e-5), "label": LABELS[i]}
                for i in np.argsort(-row, kind="stable")[:count]
            ]
            for row in chances
        ]
    assert refusal(infer(served, "?top=0")) == (422, "invalid_param")
    assert refusal(infer(served, "?top=1&format=npy")) == (406, "not_acceptable")
    assert "4 labels" in infer(served, "?top=1", x=X, w=WEIGHT[:, :3].copy()).json()["detail"]


def test_a_class_past_the_labels_has_none(served):
    config = {"outputs": {"y": {"labels": LABELS[:2]}}}
    assert put_form(served, "few", model=FILE, config=config).status == 201
    reply = served.post("/v1/graph/few?top=4", {"inputs": {"x": X.tolist()}})
    for row in reply.json()["top"]["y"]:
        assert {each["index"]: each["label"] for each in row if "label" in each} == dict(
            enumerate(LABELS[:2])
        )
        assert len(row) == 4


@pytest.mark.parametrize("shape", [(), (50,), (3, 50), (2, 9, 1, 5), (0, 4), (2, 0)])
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_top_is_a_stable_sort_of_each_batch_item(served, shape, dtype):
    x = np.array(RANDOM.choice([-np.inf, -2.5, 0, 1, 3, 7, 8, np.inf, np.nan], shape), dtype)
    rows = x.reshape(shape[0], int(np.prod(shape[1:]))) if len(shape) > 1 else x.reshape(1, -1)
    for count in (1, 13, 50):
        top = served.post(f"/v1/graph?top={count}", body({"x": x}, [], ["x"]), BINARY).json()
        assert len(top["top"]["x"]) == len(rows)
        for row, best in zip(rows, top["top"]["x"], strict=True):
            order = np.lexsort((-np.nan_to_num(row.astype(float), posinf=9), ~np.isnan(row)))
            assert [one["index"] for one in best] == order[:count].tolist()
            np.testing.assert_equal([float(one["score"]) for one in best], row[order[:count]])


def test_a_profile_comes_with_the_same_outputs(served):
    steps = [step("conv2d", {"input": "x", "weight": "w"}, "h"), step("relu", "h", "y")]
    put(served, "layer", {"w": WEIGHT.reshape(2, 3, 2, 2)}, steps, ["y"])
    x = RANDOM.standard_normal((1, 3, 5, 5)).astype(np.float32)
    reply = infer(served, "?profile=true", "layer", x=x)
    assert (reply.tensors()["y"] == infer(served, "", "layer", x=x).tensors()["y"]).all()
    header = json.loads(reply.body[8 : 8 + int.from_bytes(reply.body[:8], "little")])
    profile = json.loads(header["__metadata__"]["profile"])
    compute = float(reply.headers["Server-Timing"].split("compute;dur=")[1])
    assert 0 < sum(one.pop("ms") for one in profile) <= compute + 0.001
    planned = served.post("/v1/plan/graph/layer", wire.pack({"x": x}), BINARY).json()["steps"][0]
    assert [one for one in profile if one["op"] != "copy"] == [
        {
            "step": 0,
            "op": "conv2d",
            "fused": ["relu"],
            "name": "h",
            "shape": [1, 2, 4, 4],
            "kernel": planned["kernel"],
            "flops": planned["flops"],
        }
    ]
    assert list(infer(served, "?profile=true&format=json").json()) == ["outputs", "profile"]
    assert list(infer(served, "?profile=true&top=1").json()) == ["top", "profile"]
    assert refusal(infer(served, "?profile=true&format=npy")) == (406, "not_acceptable")


@pytest.mark.parametrize("key", ["top", "profile", "quality", "normalize"])
def test_an_input_may_be_called_as_an_option_is(served, key):
    put(served, "parts", {"one": np.float32([1, 2])})
    request = {
        "graph": {
            "steps": [step("add", {"input": key, "other": "outputs"}, "y")],
            "outputs": ["y"],
        }
    }
    reply = served.post(f"/v1/graph?{key}=parts/one&outputs=parts/one", request)
    assert reply.tensors()["y"].tolist() == [2, 4]
