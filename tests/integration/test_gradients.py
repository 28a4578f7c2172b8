"""?gradients= and ?loss=: each op's rule against finite differences, and the request's keys."""

import numpy as np
import pytest
from support import graphs, wire
from support.graphs import BINARY, step

# These have a float result, and no gradient of their own: theirs would be a second one.
WITHOUT_SECOND_GRADIENTS = ("deform_conv2d_backward", "grid_sample_backward")
STATISTICS = ("running_mean", "running_var")
STEP = 1e-6


def random(seed, **shapes):
    rng = np.random.default_rng(seed)
    return {name: rng.standard_normal(shape) for name, shape in shapes.items()}


NETWORK = [
    step("conv2d", {"input": "x", "weight": "w"}, "sums", padding=1),
    step(
        "batch_norm",
        {"input": "sums", "running_mean": "mean", "running_var": "var", "weight": "g", "bias": "b"},
        "normed",
    ),
    step("relu", "normed", "h"),
    step("conv2d", {"input": "h", "weight": "v", "bias": "c"}, "branch", padding=1),
    step("add", {"input": "branch", "other": "h"}, "joined"),
    step("adaptive_avg_pool2d", "joined", "pooled", output_size=1),
    step("reshape", "pooled", "y", shape=[-1, 16]),
]


def network_tensors():
    tensors = random(2, w=(16, 3, 3, 3), mean=16, var=16, g=16, b=16, v=(16, 16, 3, 3), c=16)
    return tensors | {"var": tensors["var"] ** 2 + 0.5}


@pytest.fixture
def run_model(daemon):
    assert graphs.put(daemon, "net", network_tensors(), NETWORK, ["y"]).status == 201
    yield lambda query, **given: daemon.post(f"/v1/graph/net?{query}", wire.pack(given), BINARY)
    daemon.request("DELETE", "/v1/bundles/net")


REQUEST = random(3, x=(2, 3, 6, 5), grad_y=(2, 16))


def test_an_intermediate_value_has_a_gradient_even_where_it_would_be_folded_away(run_model):
    found = run_model("gradients=sums,normed,joined,y", **REQUEST).tensors()
    tensors = network_tensors()
    scale = (tensors["g"] / np.sqrt(tensors["var"] + 1e-5))[:, None, None]
    np.testing.assert_allclose(found["grad_sums"], found["grad_normed"] * scale)
    np.testing.assert_allclose(found["grad_joined"][:, :, 2, 3], REQUEST["grad_y"] / 30)
    np.testing.assert_array_equal(found["grad_y"], REQUEST["grad_y"])


def test_one_number_needs_no_weight_and_the_keys_may_be_params(daemon):
    request = {
        "inputs": {"a,b": [[3]], "k": 5},
        "params": {"gradients": ["a,b", "k", "k"]},
        "graph": {"steps": [step("mul", {"input": "a,b", "other": "k"}, "y")], "outputs": ["y"]},
    }
    outputs = daemon.post("/v1/graph", request).json()["outputs"]
    found = {name: wire.from_json(tensor).tolist() for name, tensor in outputs.items()}
    assert found == {"y": [[15]], "grad_a,b": [[5]], "grad_k": 3}


def test_only_outputs_with_a_weight_count(daemon):
    steps = [
        step("mul", {"input": "a", "other": 2}, "p"),
        step("add", {"input": "b", "other": "p"}, "q"),
    ]
    one = np.ones(2)
    given = {"a": one, "b": one, "grad_p": one}
    found = graphs.run(daemon, given, steps, ["p", "q"], "?gradients=a,b")
    assert (found["grad_a"].tolist(), found["grad_b"].tolist()) == ([2, 2], [0, 0])
    found = graphs.run(daemon, given | {"grad_q": 10 * one}, steps, ["p", "q"], "?gradients=a,b")
    assert (found["grad_a"].tolist(), found["grad_b"].tolist()) == ([22, 22], [10, 10])


def test_references_have_gradients_and_may_weigh_an_output(daemon):
    graphs.put(daemon, "parts", {"k": np.array([2.0, 3]), "n": np.array([1, 4])})
    steps = [
        step("mul", {"input": "x", "other": "parts/k"}, "h"),
        step("mul", {"input": "h", "other": "parts/n"}, "y"),
    ]
    found = graphs.run(daemon, {"x": np.ones(2)}, steps, ["y"], "?gradients=*&grad_y=parts/k")
    assert {name: value.tolist() for name, value in found.items()} == {
        "y": [2, 12],
        "grad_parts/k": [2, 12],
    }
    daemon.request("DELETE", "/v1/bundles/parts")


@pytest.mark.parametrize(
    ("query", "changed", "said"),
    [
        ("gradients=ww", {}, ['"ww"', 'nearest name is "w"']),
        ("gradients=x,", {}, ["must list names"]),
        ("gradients=var", {}, ["step 1 (batch_norm)", '"var"', "running_var"]),
        ("gradients=x", {"grad_y": None}, ["[2,16]", "?loss=", '"grad_y"']),
        ("gradients=x", {"grad_y": np.ones(16)}, ["grad_y", "[2,16]", "[16]"]),
        ("gradients=x", {"grad_h": np.ones(16)}, ['"h" is not an output']),
        ("", {}, ['"grad_y"', "?gradients="]),
        ("gradients=x", {"target": np.ones(2)}, ['"target"', "?loss="]),
    ],
)
def test_refusals_name_their_cause(run_model, query, changed, said):
    given = {name: value for name, value in (REQUEST | changed).items() if value is not None}
    reply = run_model(query, **given)
    assert reply.status == 422
    assert all(words in reply.json()["detail"] for words in said), reply.json()["detail"]


def test_there_is_no_gradient_through_indices(daemon):
    steps = [
        step("max_pool1d", "x", {"indices": "at"}, kernel_size=2),
        step("max_pool1d_backward", {"grad_output": "g", "indices": "at"}, {"grad_input": "y"},
             kernel_size=2, input_shape=[4]),
    ]  # fmt: skip
    body = graphs.body(random(4, x=4, g=2, grad_y=4), steps, ["y"])
    for name, said in (("x", "step 0 (max_pool1d)"), ("at", "int64")):
        reply = daemon.post(f"/v1/graph?gradients={name}", body, BINARY)
        assert reply.status == 422 and said in reply.json()["detail"], reply.body
