"""?gradients= and ?loss=: each op's rule against finite differences, and the request's keys."""

import re

import numpy as np
import pytest
from support import graphs, onnx_file, wire
from support.graphs import BINARY, step

# These have a float result, and no gradient of their own: theirs would be a second one.
WITHOUT_SECOND_GRADIENTS = re.compile("(deform_conv2d|grid_sample|lp_pool.d)_backward")
STATISTICS = ("running_mean", "running_var")
NEED_POSITIVE_VALUES = ("log", "sqrt", "pow")
STEP = 1e-6


def random(seed, **shapes):
    rng = np.random.default_rng(seed)
    return {name: rng.standard_normal(shape) for name, shape in shapes.items()}


def check_slopes(daemon, tensors, steps, outputs, names, seed=0):
    """Along a random direction for each of `names`."""
    rng = np.random.default_rng(seed)
    results = graphs.run(daemon, tensors, steps, outputs)
    floats = [name for name in outputs if results[name].dtype.kind == "f"]
    weights = {f"grad_{name}": rng.standard_normal(results[name].shape) for name in floats}

    def objective(changed):
        results = graphs.run(daemon, tensors | changed, steps, outputs)
        return sum((results[name] * weights[f"grad_{name}"]).sum() for name in floats)

    found = graphs.run(daemon, tensors | weights, steps, outputs, f"?gradients={','.join(names)}")
    assert list(found) == [*outputs, *(f"grad_{name}" for name in names)]
    for name in names:
        at = tensors[name]
        move = STEP * rng.standard_normal(at.shape)
        change = (objective({name: at + move}) - objective({name: at - move})) / 2
        assert found[f"grad_{name}"].shape == at.shape
        slope = (found[f"grad_{name}"] * move).sum()
        assert slope / STEP == pytest.approx(change / STEP, rel=1e-5, abs=1e-6), (steps, name)


def example_of(op, rng):
    """Its values are moved off the whole numbers, where functions have their kinks."""
    ports = {port["name"]: port for port in op["inputs"]}
    tensors = {}
    for name, tensor in op["example"]["inputs"].items():
        dtype = tensor.get("dtype") or ports[name.partition(".")[0]].get("dtype", "float64")
        dtype = "int64" if (op["name"], name) == ("cross_entropy", "target") else dtype
        values = np.array(tensor["data"], dtype).reshape(tensor["shape"])
        if name == "indices" and "unpool" in op["name"]:  # Or one value would overwrite another.
            values = np.arange(values.size).reshape(values.shape)
        is_float = values.dtype.kind == "f"
        tensors[name] = values + rng.uniform(0.1, 0.4, values.shape) if is_float else values
    return tensors


def test_every_float_op_has_a_rule(daemon):
    rng, checked = np.random.default_rng(1), 0
    for op in daemon.get("/v1/ops").json()["ops"]:
        tensors, params = example_of(op, rng), op["example"]["params"]
        if op["name"] in NEED_POSITIVE_VALUES:
            tensors = {name: abs(value) for name, value in tensors.items()}
        alone = daemon.post(f"/v1/ops/{op['name']}", wire.pack(tensors, params), BINARY).tensors()
        has_floats = any(result.dtype.kind == "f" for result in alone.values())
        if not has_floats or WITHOUT_SECOND_GRADIENTS.match(op["name"]):
            continue
        inputs = {name: f"in.{name}" for name in tensors}
        steps = [step(op["name"], inputs, {name: name for name in alone}, **params)]
        floats = [k for k, v in tensors.items() if v.dtype.kind == "f" and k not in STATISTICS]
        named = {inputs[name]: value for name, value in tensors.items()}
        check_slopes(daemon, named, steps, list(alone), [inputs[name] for name in floats])
        checked += 1
    assert checked > 50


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


def test_folded_weights_have_gradients_under_their_own_names(daemon, run_model):
    tensors = network_tensors() | {"x": REQUEST["x"]}
    check_slopes(daemon, tensors, NETWORK, ["y"], ["x", "w", "g", "b", "v", "c"])
    inline = graphs.run(daemon, tensors | REQUEST, NETWORK, ["y"], "?gradients=x,b,c,g,v,w")
    for _ in range(2):
        stored = run_model("gradients=x,*", **REQUEST).tensors()
        assert list(stored) == list(inline)
        assert all(np.array_equal(stored[name], inline[name]) for name in inline)


def test_an_intermediate_value_has_a_gradient_even_where_it_would_be_folded_away(run_model):
    found = run_model("gradients=sums,normed,joined,y", **REQUEST).tensors()
    tensors = network_tensors()
    scale = (tensors["g"] / np.sqrt(tensors["var"] + 1e-5))[:, None, None]
    np.testing.assert_allclose(found["grad_sums"], found["grad_normed"] * scale)
    np.testing.assert_allclose(found["grad_joined"][:, :, 2, 3], REQUEST["grad_y"] / 30)
    np.testing.assert_array_equal(found["grad_y"], REQUEST["grad_y"])


def test_a_loss_is_the_mean_and_comes_back(run_model):
    x, target = REQUEST["x"], REQUEST["grad_y"]
    found = run_model("loss=mse_loss&gradients=*", x=x, target=target).tensors()
    np.testing.assert_allclose(found["loss"], ((found["y"] - target) ** 2).mean())
    by_hand = run_model("gradients=*", x=x, grad_y=(found["y"] - target) / 16).tensors()
    np.testing.assert_allclose(found["grad_w"], by_hand["grad_w"], atol=1e-10)
    assert list(run_model("loss=mse_loss", x=x, target=target).tensors()) == ["y", "loss"]


@pytest.mark.parametrize("names", ["grad_x", "loss", "y,grad_w", "loss,grad_w,grad_x"])
def test_outputs_may_choose_the_loss_and_gradients(run_model, names):
    query, given = "loss=mse_loss&gradients=x,*", {"x": REQUEST["x"], "target": REQUEST["grad_y"]}
    whole = run_model(query, **given).tensors()
    chosen = run_model(f"{query}&outputs={names}&result_dtype=float32", **given).tensors()
    assert list(chosen) == names.split(",")
    for name, values in chosen.items():
        assert values.dtype == np.float32
        np.testing.assert_allclose(values, whole[name], rtol=1e-6)


@pytest.mark.parametrize("dtype", ["int64", "uint8", "float32"])
def test_classes_may_come_in_any_dtype(run_model, dtype):
    x, classes = REQUEST["x"], np.array([3, 15])
    found = run_model("loss=cross_entropy&gradients=y", x=x, target=classes.astype(dtype)).tensors()
    odds = np.exp(found["y"]) / np.exp(found["y"]).sum(1, keepdims=True)
    np.testing.assert_allclose(found["loss"], -np.log(odds[[0, 1], classes]).mean())
    np.testing.assert_allclose(found["grad_y"], (odds - np.eye(16)[classes]) / 2, atol=1e-12)
    soft = run_model("loss=cross_entropy", x=x, target=np.eye(16)[classes]).tensors()
    np.testing.assert_allclose(soft["loss"], found["loss"])
    first = run_model("loss=cross_entropy", x=x[:1], target=np.array(3, dtype)).tensors()
    np.testing.assert_allclose(first["loss"], -np.log(odds[0, 3]))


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
        ("gradients=x&outputs=grad_w", {}, ['"grad_w"', 'gradients lacks "w"']),
        ("gradients=x,", {}, ["must list names"]),
        ("gradients=var", {}, ["step 1 (batch_norm)", '"var"', "running_var"]),
        ("gradients=x", {"grad_y": None}, ["[2,16]", "?loss=", '"grad_y"']),
        ("gradients=x", {"grad_y": np.ones(16)}, ["grad_y", "[2,16]", "[16]"]),
        ("gradients=x", {"grad_h": np.ones(16)}, ['"h" is not an output']),
        ("", {}, ['"grad_y"', "?gradients="]),
        ("gradients=x", {"target": np.ones(2)}, ['"target"', "?loss="]),
        ("gradients=x&loss=relu", {}, ["relu", "cross_entropy", "mse_loss"]),
        ("gradients=x&loss=mse_loss", {}, ['"target"', "missing"]),
        ("gradients=x&loss=mse_loss", {"target": np.ones(3)}, ["mse_loss", "target"]),
        ("gradients=x&loss=cross_entropy", {"target": np.array([1, 16])}, ["target", "16"]),
        ("gradients=x&loss=cross_entropy", {"target": np.array([1, 0.5])}, ["target"]),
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


def test_an_onnx_model_has_gradients_under_the_files_names(daemon):
    node, port = onnx_file.node, onnx_file.port
    nodes = [
        node("Identity", ["x"], "same"),
        node("Unsqueeze", ["w", "axes"], "row"),
        node("Mul", ["same", "row"], "scaled"),
        node("Add", ["scaled", "x"], "sum"),
        node("Clip", ["sum", "least"], "y"),
    ]
    stored = {"w": np.float32([2, 3]), "axes": np.int64([0]), "least": np.float32(-5)}
    tensors = [onnx_file.tensor(*pair) for pair in stored.items()]
    model = onnx_file.model(nodes, [port("x", [1, 2])], [port("y", [1, 2])], tensors)
    assert daemon.request("PUT", "/v1/bundles/named", model).status == 201

    def run(names, **more):
        request = {"inputs": {"x": [[4, 5]], "grad_y": [[1, 10]], **more}}
        return daemon.post(f"/v1/graph/named?gradients={names}", request)

    found = {name: value.tolist() for name, value in run("x,same,*").tensors().items()}
    assert found == {
        "y": [[12, 20]],
        "grad_x": [[3, 40]],
        "grad_same": [[2, 30]],
        "grad_w": [4, 50],
    }
    assert list(run("*", w=[0, 1]).tensors()) == ["y", "grad_w"]
    for reply, said in ((run("least"), '"least"'), (run("x", grad_y=[[1, 2**24 + 1]]), "grad_y")):
        assert reply.status == 422 and said in reply.json()["detail"]
    daemon.request("DELETE", "/v1/bundles/named")


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 0.05), ("bfloat16", 0.2)])
def test_16_bit_gradients_are_near_the_wide_ones(run_model, dtype, tolerance):
    wide = run_model("gradients=x,*", **REQUEST).tensors()
    narrow = run_model(f"gradients=x,*&dtype={dtype}", **REQUEST).tensors()
    for name, expected in wide.items():
        assert np.linalg.norm(narrow[name] - expected) < tolerance * np.linalg.norm(expected), name


def test_an_empty_batch_has_gradients_of_zero(run_model):
    found = run_model(
        "gradients=x,*&outputs=joined", x=np.ones((0, 3, 4, 4)), grad_joined=np.ones((0, 16, 4, 4))
    ).tensors()
    assert found["grad_x"].shape == (0, 3, 4, 4)
    for name in "wgbvc":
        np.testing.assert_array_equal(found[f"grad_{name}"], 0 * network_tensors()[name])


def test_the_plan_has_only_what_the_gradients_need(daemon):
    shapes = {name: value.shape for name, value in network_tensors().items()}
    shapes |= {"x": (8, 3, 64, 64), "grad_y": (8, 16)}
    by_input, by_bias, by_all = (
        graphs.plan(daemon, shapes, NETWORK, ["y"], f"?gradients={names}")
        for names in ("x", "c", "x,w,v")
    )

    def ops(plan):
        return [each["op"] for each in plan["gradient_steps"] if "fused_into" not in each]

    assert ops(by_input) == ["reshape", "adaptive_avg_pool2d_backward", *["conv2d_backward"] * 2]
    assert "conv2d_backward" not in ops(by_bias)
    assert by_bias["flops"] < by_input["flops"] < by_all["flops"]
    assert by_input["outputs"]["grad_x"] == {"dtype": "float32", "shape": [8, 3, 64, 64]}
    assert "relu_backward" in [each["op"] for each in by_input["gradient_steps"]]


def test_a_value_is_kept_only_if_a_gradient_reads_it(daemon):
    depth, image = 20, (8, 16, 128, 128)
    steps = [step("conv2d", {"input": f"v{i}", "weight": "w"}, f"v{i + 1}") for i in range(depth)]
    shapes = {"v0": image, "w": (16, 16, 1, 1), f"grad_v{depth}": image}

    def images_held(names):
        plan = graphs.plan(daemon, shapes, steps, [f"v{depth}"], f"?gradients={names}")
        return plan["memory_bytes"] / (4 * np.prod(image))

    assert images_held("v0") < 7
    assert depth <= images_held("w") < depth + 7


@pytest.mark.parametrize(("size", "stride"), [(1, 1), (1, 2), (3, 1), (3, 2)])
@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_weight_gradient_may_skip_a_relus_zeros(daemon, size, stride, layout, dtype):
    """But not where they meet an infinity. Whole numbers sum exactly."""
    rng = np.random.default_rng(6)

    def image(channels, *sizes):
        return rng.integers(
            -5, 3, (3, *sizes, channels) if layout == "channels_last" else (3, channels, *sizes)
        ).astype(dtype)

    params = {"stride": stride, "padding": size // 2, "layout": layout}
    x, grad = image(37, 19, 11), image(256, 18 // stride + 1, 10 // stride + 1)
    grad.flat[200] = np.inf
    weight = np.ones((256, 37, size, size), dtype)
    steps = [step("relu", "x", "h"), step("conv2d", {"input": "h", "weight": "w"}, "y", **params)]
    found = graphs.run(daemon, {"x": x, "w": weight, "grad_y": grad}, steps, ["y"], "?gradients=w")
    given = {"grad_output": grad, "input": np.maximum(x, 0), "weight": weight}
    expected = daemon.run(
        "conv2d_backward", given, **params, algorithm="reference", outputs=["grad_weight"]
    )
    np.testing.assert_array_equal(found["grad_w"], expected["grad_weight"])


def test_ties_in_a_flat_image_go_to_the_first_value(daemon):
    steps = [
        step("conv2d", {"input": "x", "weight": "w"}, "h", padding=1),
        step("max_pool2d", "h", "y", kernel_size=2),
    ]
    tensors = random(7, w=(64, 64, 3, 3), grad_y=(1, 64, 16, 16), x=(1, 64, 1, 1))
    tensors["x"] = np.tile(tensors["x"], (32, 32))
    found = graphs.run(daemon, tensors, steps, ["y"], "?gradients=x")["grad_x"]
    steps[0]["params"]["algorithm"] = "reference"
    expected = graphs.run(daemon, tensors, steps, ["y"], "?gradients=x")["grad_x"]
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_the_bytes_are_the_same_at_any_thread_count(start_daemon):
    tensors = network_tensors() | random(5, x=(4, 3, 48, 40), grad_y=(4, 16))
    body = graphs.body({k: v.astype("float32") for k, v in tensors.items()}, NETWORK, ["y"])
    replies = [
        start_daemon("--threads", threads).post("/v1/graph?gradients=x,w,g,b,v,c", body, BINARY)
        for threads in (1, 5)
    ]
    assert replies[0].status == 200 and replies[0].body == replies[1].body
