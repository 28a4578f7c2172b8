"""No integer is rounded unless a dtype was asked for."""

import base64
import json

import numpy as np
import pytest
from support import graphs, wire
from support.traffic import FORM_HEADERS, assert_problem, form, npy

TIMES = [1700000001, 1700000002, 1700000004]
STEP = np.float32([-1, 1])
CONV1D = "/v1/ops/conv1d"


def typed(values, dtype):
    return {"data": values, "dtype": dtype}


def encoded(array):
    text = base64.b64encode(array.tobytes()).decode()
    return {"shape": array.shape, "dtype": array.dtype.name, "base64": text}


def gist(reply, name="output"):
    array = reply.tensors()[name]
    return array.dtype.name, array.tolist()


@pytest.mark.parametrize(
    "times",
    [
        TIMES,
        {"shape": [3], "data": TIMES},
        typed(TIMES, "uint32"),
        typed([float(each) for each in TIMES], "int64"),
        encoded(np.int32(TIMES)),
        encoded(np.uint64(TIMES)),
    ],
)
@pytest.mark.parametrize("weight", [[-1, 1], typed([-1, 1], "float32"), typed([-1, 1], "float16")])
def test_timestamps_keep_their_differences(daemon, times, weight):
    job = {"inputs": {"input": times, "weight": weight}}
    assert gist(daemon.post(CONV1D, job)) == ("float64", [1, 2])
    assert daemon.post("/v1/plan/conv1d", job).json()["outputs"]["output"]["dtype"] == "float64"


def test_every_way_into_a_job(start_daemon):
    daemon = start_daemon()
    steps = [graphs.step("conv1d", {"input": "x", "weight": "w"}, "output")]
    graphs.put(daemon, "model", {"w": STEP}, steps, ["output"])
    graphs.put(daemon, "times", {"x": np.int64(TIMES)})
    x = {"name": "x", "datatype": "INT64", "shape": [3], "data": TIMES}
    parts = form(input=npy(np.array(TIMES, ">i8")), weight=npy(STEP))
    graph = {"steps": steps, "outputs": ["output"]}
    for reply in [
        daemon.post(CONV1D, wire.pack({"input": np.int64(TIMES), "weight": STEP})),
        daemon.post(CONV1D + "?format=json", parts, FORM_HEADERS),
        daemon.post(CONV1D + "?weight=model/w", {"inputs": {"input": TIMES}}),
        daemon.post(CONV1D + "?weight=model/w&input=times/x", {}),
        daemon.post("/v1/graph", {"inputs": {"x": TIMES, "w": [-1, 1]}, "graph": graph}),
        daemon.post("/v1/graph/model", wire.pack({"x": np.int32(TIMES)})),
    ]:
        assert gist(reply) == ("float64", [1, 2])
    (output,) = daemon.post("/v2/models/model/infer", {"inputs": [x]}).json()["outputs"]
    assert (output["datatype"], output["data"]) == ("FP64", [1, 2])


def answer_to(daemon, values, beside, query=""):
    job = {"inputs": {"input": values, "other": typed([0], beside)}}
    return daemon.post("/v1/ops/add" + query, job)


@pytest.mark.parametrize(
    ("beside", "held", "rounded"),
    [
        ("bfloat16", [256, -255, 258, 2**62], [257, -257, 999]),
        ("float16", [2048, -2047, 2050, 65504], [2049, -2049, 65536]),
        ("float32", [2**24, 1 - 2**24, 2**24 + 2, -(2**63)], [2**24 + 1, -(2**24) - 1, 2**53 - 1]),
    ],
)
@pytest.mark.parametrize("form_of", [list, lambda values: encoded(np.int64(values))])
def test_only_a_value_that_would_be_rounded_widens_the_job(daemon, beside, held, rounded, form_of):
    assert answer_to(daemon, form_of(held), beside).json()["outputs"]["output"]["dtype"] == beside
    for value in rounded:
        for values in [[value, *held], [0] * 2000 + held + [value]]:
            assert gist(answer_to(daemon, form_of(values), beside)) == ("float64", values)


@pytest.mark.parametrize("dtype", ["int16", "uint16", "int32", "uint32", "int64", "uint64"])
def test_each_integer_type(daemon, dtype):
    for value, expected in [(2048, "float16"), (2049, "float64")]:
        values = [1, value if dtype.startswith("u") else -value]
        assert gist(answer_to(daemon, typed(values, dtype), "float16")) == (expected, values)


def test_numbers_that_are_written_as_floats_do_not_count(daemon):
    text = b'{"inputs": {"input": [16777217.0, 16777217e0, 1e20, 0.16777217, 1e-16777217, "NaN"]}}'
    assert gist(daemon.post("/v1/ops/relu", text))[0] == "float32"
    assert gist(answer_to(daemon, typed(TIMES, "float32"), "float32"))[0] == "float32"
    mixed = [[0.1, "-Infinity"], [1.5e30, TIMES[0]]]
    assert gist(answer_to(daemon, mixed, "float32")) == ("float64", np.float64(mixed).tolist())


def test_integers_beyond_64_bits(daemon):
    assert gist(answer_to(daemon, [2**100], "float32")) == ("float32", [2**100])
    for value in [2**100 + 2**60, -(2**1023)]:
        assert gist(answer_to(daemon, [value], "float32")) == ("float64", [value])
    for value in [2**100 + 1, 10**23, 10**400]:
        assert_problem(answer_to(daemon, [value], "float32"), 422, "invalid_input", "rounded")


@pytest.mark.parametrize("beside", ["float32", "float64"])
@pytest.mark.parametrize("dtype", [None, "int64", "uint64"])
def test_what_float64_would_round_is_refused_unless_a_dtype_is_asked_for(daemon, dtype, beside):
    values = typed([[1, TIMES[0]], [2**53 + 1, 2**60]], dtype)
    reply = answer_to(daemon, values, beside)
    assert_problem(reply, 422, "invalid_input", f"{2**53 + 1} at [1,0]", "dtype")
    assert reply.json()["field"] == "inputs.input"
    assert gist(answer_to(daemon, values, beside, f"?dtype={beside}"))[0] == beside


def test_json_is_stored_in_a_type_that_holds_its_integers(start_daemon):
    daemon = start_daemon()
    inputs = {"times": TIMES, "small": [1, 2**24]}
    assert daemon.request("PUT", "/v1/bundles/b", {"inputs": inputs}).status == 201
    refused = daemon.request("PUT", "/v1/bundles/b", json.dumps({"inputs": {"x": [2**53 + 1]}}))
    assert_problem(refused, 422, "invalid_input", "rounded")
    stored = daemon.get("/v1/bundles/b")
    assert gist(stored, "times") == ("float64", TIMES)
    assert gist(stored, "small") == ("float32", [1, 2**24])


@pytest.mark.parametrize(
    ("op", "params", "others", "expected"),
    [
        ("add", {"alpha": 16777217}, {"other": [1]}, [16777217]),
        ("pad", {"pad": [0, 1], "value": -16777217}, {}, [0, -16777217]),
        ("clamp", {"min": 2**52 + 1}, {}, [2**52 + 1]),
    ],
)
def test_integer_params_count_too(daemon, op, params, others, expected):
    inputs = {"input": [0], **others}
    query = "&".join(
        f"{name}={json.dumps(value).replace(' ', '')}" for name, value in params.items()
    )
    steps = [graphs.step(op, {name: name for name in inputs}, "output", **params)]
    for reply in [
        daemon.post(f"/v1/ops/{op}", {"inputs": inputs, "params": params}),
        daemon.post(f"/v1/ops/{op}?{query}", {"inputs": inputs}),
        daemon.post(
            "/v1/graph", {"inputs": inputs, "graph": {"steps": steps, "outputs": ["output"]}}
        ),
    ]:
        assert gist(reply) == ("float64", expected)


def test_a_param_is_rounded_only_on_request(daemon):
    job = {"inputs": {"input": [0], "other": [1]}}
    for query in ("alpha=16777217.0", "alpha=16777217&dtype=float32", "alpha=16777216"):
        assert gist(daemon.post(f"/v1/ops/add?{query}", job)) == ("float32", [16777216])
    reply = daemon.post(f"/v1/ops/add?alpha={2**53 + 1}", job)
    assert (reply.status, reply.json()["field"]) == (422, "params.alpha")
