"""Graphs: validation, plans, models and limits."""

import json

import numpy as np
import pytest
from support.daemon import SANITIZED
from support.graphs import BINARY, body, plan, put, refusal, run, step
from support.traffic import RawClient, metrics, wait_for_metric

RELU = step("relu", "x", "y")
MIB = 2**20


def conv(source, weight, target, **params):
    return step("conv2d", {"input": source, "weight": weight}, target, **params)


def add(first, second, target, **params):
    return step("add", {"input": first, "other": second}, target, **params)


def chain(count, make):
    return [make(f"h{i}" if i else "x", f"h{i + 1}") for i in range(count)], [f"h{count}"]


def post(daemon, steps, outputs=("y",), path="/v1/graph", **more):
    request = {"inputs": {"x": [[1, -2], [3, 4]]}, "graph": {"steps": steps, "outputs": outputs}}
    return daemon.post(path, {**request, **more})


def test_outputs_come_in_the_graphs_order_and_may_be_inputs(daemon):
    steps = [RELU, add("y", "x", "z", alpha=2), step("reshape", "x", "flat", shape=[-1])]
    outputs = post(daemon, steps, ["z", "x", "flat", "y"]).tensors()
    assert [(name, array.tolist()) for name, array in outputs.items()] == [
        ("z", [[3, -4], [9, 12]]),
        ("x", [[1, -2], [3, 4]]),
        ("flat", [1, -2, 3, 4]),
        ("y", [[1, 0], [3, 4]]),
    ]


def test_indices_pass_through_shape_ops_and_casts(start_daemon):
    daemon = start_daemon()
    x, picks = np.float32([[1, 5, 3], [8, 2, 4]]), np.int64([[2, 0], [1, 1]])
    steps = [
        step("permute", "picks", "turned", dims=[1, 0]),
        step("argmax", "x", "best", dim=1),
        step("unsqueeze", "best", "column", dim=1),
        step("cat", {"tensors": ["turned", "column"]}, "all", dim=1),
        step("gather", {"input": "x", "index": "all"}, "y", dim=1),
        step("cast", "best", "number", to="float32"),
        step("sub", {"input": "number", "other": 1}, "before"),
        step("cast", "before", "index", to="int64"),
        step("index_select", {"input": "x", "index": "index"}, "z", dim=1),
    ]
    assert put(daemon, "picker", {}, steps, ["y", "z", "all"]).status == 201
    described = daemon.get("/v1/graph/picker").json()
    assert described["inputs"]["picks"]["dtype"] == described["outputs"]["all"]["dtype"] == "int64"
    found = daemon.post("/v1/graph/picker", body({"x": x, "picks": picks}), BINARY).tensors()
    assert {name: (array.dtype.name, array.tolist()) for name, array in found.items()} == {
        "y": ("float32", [[3, 5, 5], [8, 2, 8]]),
        "z": ("float32", [[1, 3], [8, 4]]),
        "all": ("int64", [[2, 1, 1], [0, 1, 0]]),
    }


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_graph_without_steps_converts_its_inputs(daemon, dtype):
    output = post(daemon, [], ["x"], f"/v1/graph?dtype={dtype}").tensors()["x"]
    assert (output.dtype, output.tolist()) == (dtype, [[1, -2], [3, 4]])


@pytest.mark.parametrize("path", ["/v1/graph", "/v1/plan/graph"])
def test_a_tensor_that_nothing_reads_is_refused(daemon, path):
    inputs = {"x": [[1]], "w": [[2]], "bias": [3]}
    problem = post(daemon, [conv("x", "w", "y")], path=path, inputs=inputs).json()
    assert (problem["status"], problem["field"]) == (422, "inputs.bias")
    assert post(daemon, [conv("x", "w", "y")], ["y", "bias"], path, inputs=inputs).status == 200
    forgetful = post(daemon, [step("conv2d", "x", "y")], path=path, inputs=inputs).json()
    assert forgetful["field"] == "graph.steps[0].inputs.weight"


def test_any_op_can_be_a_step(daemon):
    ops = daemon.get("/v1/ops").json()["ops"]
    assert len(ops) > 40
    for op in ops:
        example = op["example"]
        alone = daemon.post(f"/v1/ops/{op['name']}", example).json()["outputs"]
        inputs, outputs = {name: name for name in example["inputs"]}, {name: name for name in alone}
        only = step(op["name"], inputs, outputs, **example.get("params", {}))
        reply = post(daemon, [only], list(outputs), inputs=example["inputs"])
        assert reply.json() == {"outputs": alone}, op["name"]


def test_a_graph_in_a_form(daemon):
    parts = {"x": [-1, 2], "graph": {"steps": [RELU], "outputs": ["y"]}}
    form = "".join(
        f'--b\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{json.dumps(value)}\r\n'
        for name, value in parts.items()
    )
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    reply = daemon.post("/v1/graph?format=json", f"{form}--b--\r\n".encode(), headers)
    assert reply.tensors()["y"].tolist() == [0, 2]


POOL = step("max_pool2d", "x", {"indices": "i"}, kernel_size=1)
UNPOOL = step("max_pool2d_backward", {"grad_output": "x", "indices": "x"}, {"grad_input": "y"})


@pytest.mark.parametrize(
    ("steps", "status", "field", "words"),
    [
        ([RELU, step("conv2D_", "y", "z")], 404, "[1].op", "conv2d"),
        ([RELU, 7], 422, "[1].op", "must be an object"),
        ([RELU, step("relu", "yy", "z")], 422, "[1].inputs.input", 'nearest name is "y"'),
        ([RELU, step("relu", "none/w", "z")], 404, "[1].inputs.input", "none"),
        ([RELU, step("relu", {"inptu": "y"}, "z")], 422, "[1].inputs.inptu", "input"),
        ([RELU, step("relu", {"input": [1]}, "z")], 422, "[1].inputs.input", "string"),
        ([RELU, step("add", "y", "z")], 422, "[1].inputs.other", "missing"),
        ([RELU, step("relu", "y", {"out": "z"})], 422, "[1].outputs.out", "output"),
        ([RELU, step("relu", "y", {})], 422, "[1].outputs", "at least one"),
        ([RELU, RELU], 422, "[1].outputs.output", "defined twice"),
        ([step("relu", "y", "z"), RELU], 422, "[1].outputs.output", "step 0 already reads"),
        ([step("relu", "a/b", "x"), RELU], 422, "[0].outputs", "defined twice"),
        ([RELU, {**conv("y", "x", "z"), "stride": 2}], 422, "[1].stride", 'in "params"'),
        ([RELU, {**RELU, "ouputs": {}}], 422, "[1].ouputs", '"outputs"'),
        ([RELU, conv("y", "x", "z", stride=0)], 422, "[1].params.stride", "stride"),
        ([RELU, step("reshape", "y", "z", shape=[3])], 422, "[1].params.shape", "[2,2]"),
        ([RELU, step("relu", "y", "z", dtype="float64")], 422, "[1].params.dtype", "float32"),
        ([RELU, step("cat", {"tensors": "y"}, "z")], 422, "[1].inputs.tensors", "list"),
        ([RELU, step("cat", {"tensors": ["y", "yy"]}, "z")], 422, "[1].inputs.tensors.1", '"y"'),
        ([RELU, step("cat", {"tensors": ["y", 1]}, "z")], 422, "[1].inputs.tensors.1", "size"),
        ([RELU, step("cat", {"tensors": ["y"]}, "z", dim=2)], 422, "[1].params.dim", "-2 to 1"),
        ([RELU, step("cat", {"tensors.1": "y"}, "z")], 422, "[1].inputs.tensors.0", "missing"),
        ([RELU, add("y", 1e39, "z")], 422, "[1].inputs.other", "float32"),
        ([RELU, add("y", 2**53 + 1, "z")], 422, "[1].inputs.other", "rounded"),
        ([POOL, step("relu", "i", "y")], 422, "[1].inputs.input", "holds indices"),
        ([UNPOOL], 422, "[0].inputs.indices", "holds values"),
    ],
)
def test_errors_name_the_step(daemon, steps, status, field, words):
    for path in ("/v1/graph", "/v1/plan/graph"):
        problem = post(daemon, steps, path=path).json()
        assert (problem["status"], problem["field"]) == (status, "graph.steps" + field), problem
        assert problem["detail"].startswith(f"step {field[1]}")
        assert words in problem["detail"]


@pytest.mark.parametrize(
    ("graph", "field"),
    [
        (None, "graph"),
        ({"steps": [RELU]}, "graph.outputs"),
        ({"steps": [RELU], "outputs": []}, "graph.outputs"),
        ({"steps": [RELU], "outputs": ["z"]}, "graph.outputs"),
        ({"steps": [RELU], "outputs": ["y", "y"]}, "graph.outputs"),
        ({"steps": [RELU], "outputs": [0]}, "graph.outputs"),
        ({"steps": RELU, "outputs": ["y"]}, "graph.steps"),
        ({"step": [RELU], "outputs": ["y"]}, "graph.step"),
    ],
)
def test_a_malformed_outline(daemon, graph, field):
    problem = post(daemon, [], graph=graph).json()
    assert (problem["status"], problem["field"]) == (422, field)


def test_a_bad_index_names_its_step(daemon):
    inputs = {"grad_output": "y", "indices": "i"}
    unpool = step(UNPOOL["op"], inputs, {"grad_input": "z"}, kernel_size=1, input_shape=[1, 1])
    problem = post(daemon, [RELU, unpool], ["z"], inputs={"x": [[1]], "i": [[5]]}).json()
    assert (problem["status"], problem["field"]) == (422, "graph.steps[1].inputs.indices")


def test_dtype_is_the_graphs_only_param(daemon):
    assert post(daemon, [RELU], path="/v1/graph?dtype=f64").tensors()["y"].dtype == np.float64
    assert post(daemon, [RELU], params={"dtype": "half"}).tensors()["y"].dtype == np.float16
    assert post(daemon, [RELU], path="/v1/graph?dtype=f64", params={"dtype": "f32"}).status == 422
    assert refusal(post(daemon, [RELU], path="/v1/graph?stride=2")) == (422, "invalid_param")
    assert refusal(post(daemon, [RELU], params={"stride": 2})) == (422, "invalid_param")
    mixed = {"x": np.ones(2, np.float16), "w": np.ones(2)}
    assert run(daemon, mixed, [RELU, add("y", "w", "z")], ["y"])["y"].dtype == np.float64


def test_the_limit_on_steps(daemon):
    one = {"x": np.zeros(1, np.float32), "one": np.ones(1, np.float32)}
    assert run(daemon, one, *chain(4096, lambda a, b: add(a, "one", b)))["h4096"] == 4096
    too_long = body(one, *chain(4097, lambda a, b: add(a, "one", b)))
    assert refusal(daemon.post("/v1/graph", too_long, BINARY)) == (413, "too_large")


def test_a_plan_shows_fusion_and_layouts(daemon):
    steps = [
        conv("x", "w", "a", padding=1),
        add("a", "b", "biased"),
        step("relu", "biased", "h"),
        conv("h", "w", "c", padding=1, algorithm="direct"),
        add("h", "c", "sum"),
        step("relu", "sum", "r"),
        step("adaptive_avg_pool2d", "r", "y", output_size=1),
    ]
    shapes = {"x": (2, 32, 8, 8), "w": (32, 32, 3, 3), "b": (32, 1, 1)}
    planned = plan(daemon, shapes, steps, ["y"])
    assert planned["outputs"] == {"y": {"dtype": "float32", "shape": [2, 32, 1, 1]}}
    assert [each.get("fused_into") for each in planned["steps"]] == [None, 0, 0, None, 3, 3, None]
    assert planned["flops"] == sum(each["flops"] for each in planned["steps"])
    fourth = planned["steps"][3]
    assert fourth["outputs"]["output"] == {"name": "c", "dtype": "float32", "shape": [2, 32, 8, 8]}
    assert (fourth["algorithm"], fourth["kept_as"]) == ("direct", "channels_last")
    wanted = plan(daemon, shapes, steps, ["y", "a", "sum"])["steps"]
    assert [each.get("fused_into") for each in wanted] == [None, None, None, None, 3, None, None]


def test_a_plan_names_kernels_and_what_does_not_run(daemon):
    steps = [
        conv("x", "w", "a", algorithm="gemm"),
        step("sigmoid", "a", "gate"),
        add("gate", "a0", "sum"),
        step("max_pool2d", "sum", "pooled", kernel_size=1, algorithm="reference"),
        step("relu", "x", "forgotten"),
        step("cat", {"tensors": ["sum", "pooled"]}, "joined", dim=1),
        step("cat", {"tensors": ["joined", "x"]}, "again", dim=1),
        conv("again", "last", "y", algorithm="reference"),
    ]
    steps.insert(0, conv("x", "w", "a0", algorithm="gemm"))
    shapes = {"x": (2, 16, 8, 8), "w": (16, 16, 1, 1), "last": (1, 48, 1, 1)}
    planned = plan(daemon, shapes, steps, ["y"])["steps"]
    assert [each.get("fused_into") for each in planned[:4]] == [None, None, 1, 1]
    assert [each["op"] for each in planned if each.get("unused")] == ["relu"]
    kernels = [each.get("kernel") for each in planned]
    assert kernels[:4] + kernels[7:] == ["openblas", "openblas", None, None, "cat", "reference"]


def test_cat_takes_no_memory_for_parts_that_are_written_in_place(daemon):
    steps = [conv("x", "w", "a"), conv("x", "w", "b"), step("relu", "b", "r")]
    steps += [step("cat", {"tensors": ["a", "r"]}, "j", dim=1), conv("j", "last", "y")]
    shapes = {"x": (2, 1, 256, 256), "w": (16, 1, 1, 1), "last": (1, 32, 1, 1)}
    planned = plan(daemon, shapes, steps, ["y"])
    assert planned["steps"][3]["kernel"] == "none"
    assert 16 * MIB <= planned["memory_bytes"] < 22 * MIB


def test_a_step_takes_a_plain_number(daemon):
    half = post(daemon, [step("mul", {"input": "x", "other": 0.5}, "y")]).tensors()["y"]
    assert (half.dtype, half.tolist()) == (np.float32, [[0.5, -1], [1.5, 2]])
    exact = post(daemon, [add(2**24 + 1, "x", "y")]).tensors()["y"]
    assert (exact.dtype, exact[0, 0]) == (np.float64, 2**24 + 2)
    narrow = run(daemon, {"x": np.float16([1])}, [add("x", 0.1, "y")], ["y"])["y"]
    assert narrow == np.float16(1) + np.float16(0.1)


def test_memory_is_reused(daemon):
    def peak(steps, outputs):
        return plan(daemon, {"x": (1, 1, 1024, 1024)}, steps, outputs)["memory_bytes"] / (4 * MIB)

    def pad(source, target):
        return step("pad", source, target, pad=[0, 1])

    # Each count includes the decoded input.
    assert 2 <= peak(*chain(20, lambda a, b: step("relu", a, b))) < 2.9
    assert 3 <= peak(*chain(20, pad)) < 3.9
    steps, _ = chain(20, pad)
    assert 21 <= peak(steps, [f"h{i + 1}" for i in range(20)]) < 25


def test_limits_count_the_whole_graph(start_daemon):
    daemon = start_daemon("--max-memory", "64M", "--max-flops", "1e8", "--threads", "2")
    grow = step("pad", "x", "h0", pad=[0, 2046, 0, 1022])
    steps = [grow, *(step("pad", f"h{i}", f"h{i + 1}", pad=[1, -1]) for i in range(12))]
    shrink = step("adaptive_max_pool2d", "h12", "y", output_size=1)
    assert post(daemon, [*steps, shrink]).tensors()["y"].item() == 4
    assert refusal(post(daemon, steps, [f"h{i}" for i in range(12)])) == (413, "too_large")
    steps, outputs = chain(20, lambda a, b: conv(a, "w", b, padding=1, algorithm="direct"))
    tensors = {"x": np.ones((1, 32, 32, 32), "f4"), "w": np.ones((32, 32, 3, 3), "f4")}
    reply = daemon.post("/v1/graph", body(tensors, steps, outputs), BINARY)
    assert "--max-flops" in reply.json()["detail"]


def endless(*more_steps):
    tensors = {"x": np.ones((1, 64, 96, 96), "f4"), "w": np.zeros((64, 64, 9, 9), "f4")}
    steps, outputs = chain(4000, lambda a, b: conv(a, "w", b, padding=4, algorithm="direct"))
    return body(tensors, [*steps, *more_steps], outputs)


def test_no_step_runs_before_the_last_is_validated(daemon):
    reply = daemon.post("/v1/graph", endless(step("reshape", "x", "z", shape=[7])), BINARY)
    assert reply.json()["field"] == "graph.steps[4000].params.shape"


def test_a_deadline_stops_a_graph(daemon):
    reply = daemon.post("/v1/graph?timeout=0.05", endless(), BINARY)
    assert refusal(reply) == (504, "deadline_exceeded")


def test_small_jobs_pass_a_graph_and_leaving_cancels_it(start_daemon):
    daemon = start_daemon("--threads", "1")
    with RawClient(daemon) as client:
        client.post(endless(), "/v1/graph")
        wait_for_metric(daemon, "queue_depth", 1)
        assert post(daemon, [RELU]).status == 200
        wait_for_metric(daemon, "queue_depth", 1)
    wait_for_metric(daemon, "queue_depth", 0)
    wait_for_metric(daemon, "memory_in_use_bytes", 0)


def test_the_planned_peak_is_reserved_and_is_enough(start_daemon):
    daemon = start_daemon("--threads", "2")
    tensors = {"x": np.ones((1, 1, 256, 256), "f4"), "w": np.ones((32, 1, 1, 1), "f4")}
    shapes = {name: array.shape for name, array in tensors.items()}

    def blocks(count):
        steps = [conv("x", "w", "h0")]
        for i in range(count):
            steps += [conv(f"h{i}", "w", f"c{i}", groups=32), add(f"c{i}", f"h{i}", f"h{i + 1}")]
        return [*steps, step("adaptive_avg_pool2d", f"h{count}", "y", output_size=1)], ["y"]

    peak = plan(daemon, shapes, *blocks(10))["memory_bytes"]
    assert 16 * MIB <= peak < 24 * MIB
    before = daemon.status_kib("VmRSS")
    assert (run(daemon, tensors, *blocks(10))["y"] == 1024).all()
    assert SANITIZED or (daemon.status_kib("VmHWM") - before) * 1024 < peak + 6 * MIB

    with RawClient(daemon) as client:
        client.post(body(tensors, *blocks(2000)), "/v1/graph")
        wait_for_metric(daemon, "queue_depth", 1)
        assert metrics(daemon)["memory_in_use_bytes"] >= peak


def test_a_large_last_step_streams(start_daemon):
    daemon = start_daemon("--max-memory", "64M", "--threads", "2")
    tensors = {"x": np.full((64, 1, 64, 64), -1, "f4"), "w": np.arange(-40, 40, dtype="f4")}
    steps = [
        step("reshape", "w", "filters", shape=[-1, 1, 1, 1]),
        conv("x", "filters", "h"),
        step("relu", "h", "y"),
    ]
    outputs = run(daemon, tensors, steps, ["y", "w"])
    assert (outputs["y"] == np.maximum(-tensors["w"], 0).reshape(-1, 1, 1)).all()
    assert (outputs["w"] == tensors["w"]).all()
    held = daemon.post("/v1/graph?stream=false", body(tensors, steps, ["y"]), BINARY)
    assert refusal(held) == (413, "too_large")


def test_models(start_daemon):
    daemon = start_daemon()
    put(daemon, "common", {"shift": np.float32([10])})
    steps = [conv("x", "layer/w", "h"), add("h", "common/shift", "y")]
    assert put(daemon, "net", {"layer/w": np.float32([[1, -1]])}, steps, ["y"]).json()["model"]

    def infer(path="/v1/graph/net", **inputs):
        return daemon.post(path, {"inputs": inputs})

    assert infer(x=[[5, 1]]).tensors()["y"].tolist() == [[14]]
    assert infer(x={"ref": "net/layer/w"}).tensors()["y"].tolist() == [[12]]
    assert infer("/v1/graph/net?x=net/layer/w").tensors()["y"].tolist() == [[12]]
    planned = infer("/v1/plan/graph/net", x={"shape": [7, 9]}).json()
    assert planned["outputs"]["y"]["shape"] == [7, 8]
    assert infer().json()["field"] == "graph.steps[0].inputs.input"
    assert 'nearest is "x"' in infer(xx=[[5, 1]]).json()["detail"]
    assert infer(x=[[5, 1]], **{"layer/w": [[0, 3]]}).tensors()["y"].tolist() == [[13]]
    assert post(daemon, [RELU], path="/v1/graph/net").json()["field"] == "graph"
    assert refusal(infer("/v1/graph/common")) == (404, "not_found")
    assert refusal(infer("/v1/graph/absent")) == (404, "not_found")

    assert put(daemon, "net", {"y": np.ones(1)}, [RELU], ["y"]).status == 422
    as_json = {"inputs": {}, "graph": {"steps": [RELU], "outputs": ["y"]}}
    assert daemon.request("PUT", "/v1/bundles/net", as_json).status == 200
    assert infer(x=[-1, 2]).tensors()["y"].tolist() == [0, 2]
