"""Reductions, searches, masks and losses: long axes, either layout, and what they refuse."""

import itertools

import numpy as np
import pytest
from support import graphs
from support.graphs import step


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("f4")


@pytest.mark.parametrize("shape", [(3_000_001,), (1_000_003, 3), (40_001, 70)])
def test_a_long_sum_keeps_its_digits(daemon, shape):
    """Equal terms are the worst, since they all round the same way."""
    x = np.full(shape, 0.1, "f4")
    np.testing.assert_allclose(daemon.run("mean", {"input": x}, dim=0)["output"], x[0], 1e-6)
    x[0] = 1
    shares = daemon.run("softmax", {"input": x}, dim=0)["output"]
    np.testing.assert_allclose(shares.sum(0, "f8"), 1, 1e-6)


def test_the_bytes_are_the_same_at_any_thread_count(start_daemon):
    one, three = start_daemon("--threads", 1), start_daemon("--threads", 3)
    x = {"input": normal(5, 300, 700)}
    for op, dim in itertools.product(["sum", "norm", "softmax"], [0, 1, 2]):
        first, second = (each.run(op, x, dim=dim)["output"] for each in (one, three))
        assert first.tobytes() == second.tobytes()


@pytest.mark.parametrize("keepdim", [False, True])
def test_every_set_of_axes_in_every_order_of_memory(daemon, keepdim):
    x = np.random.default_rng(0).integers(-99, 99, (3, 37, 1, 18)).astype("f4")
    axes = [list(each) for count in (1, 2, 3) for each in itertools.combinations(range(4), count)]
    for order in itertools.permutations(range(4)):
        steps, due = [step("permute", "x", "seen", dims=list(order))], {}
        for dim, (op, reduce) in itertools.product(axes, [("sum", np.sum), ("amin", np.min)]):
            steps.append(step(op, "seen", f"{op}{dim}", dim=dim, keepdim=keepdim))
            due[f"{op}{dim}"] = reduce(x.transpose(order), tuple(dim), keepdims=keepdim)
        for dim in range(4):
            steps.append(step("argmax", "seen", f"argmax{dim}", dim=dim))
            steps.append(step("softmax", "seen", f"softmax{dim}", dim=dim))
            due[f"argmax{dim}"] = x.transpose(order).argmax(dim)
            powers = np.exp(x.transpose(order).astype("f8"))
            due[f"softmax{dim}"] = powers / powers.sum(dim, keepdims=True)
        for name, found in graphs.run(daemon, {"x": x}, steps, list(due)).items():
            assert found.shape == due[name].shape
            np.testing.assert_allclose(found, due[name], 1e-6, 1e-30, err_msg=f"{order} {name}")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_lines_shorter_than_a_vector(daemon, dtype):
    for length, count in itertools.product(range(1, 19), [1, 5, 37]):
        x = (3 * normal(count, length)).round().astype(dtype)
        x[count // 2, -1], x[-1, 0] = -np.inf, np.nan if count > 1 else 0
        powers = np.exp(x.astype("f8"))
        due = {"sum": x.sum(1), "amax": x.max(1), "amin": x.min(1), "argmax": x.argmax(1)}
        with np.errstate(all="ignore"):
            due["softmax"] = powers / powers.sum(1, keepdims=True)
            due["log_softmax"] = np.log(due["softmax"])
        steps = [step(op, "x", op, dim=1) for op in due]
        for op, found in graphs.run(daemon, {"x": x}, steps, list(due)).items():
            np.testing.assert_allclose(found, due[op], 1e-6, 1e-6, err_msg=f"{op} {x.shape}")


def test_nothing_to_reduce(daemon):
    x = {"input": np.zeros((2, 0), "f4")}
    due = {"sum": 0, "norm": 0, "mean": np.nan, "amax": -np.inf, "amin": np.inf}
    for op, value in due.items():
        np.testing.assert_array_equal(daemon.run(op, x, dim=1)["output"], [value] * 2)
        assert daemon.run(op, x, dim=0)["output"].shape == (0,)
    assert daemon.run("softmax", x, dim=1)["output"].shape == (2, 0)
    batch = {"input": np.zeros((0, 3), "f4"), "target": np.zeros(0, "i8")}
    assert np.isnan(daemon.run("cross_entropy", batch)["output"])


@pytest.mark.parametrize("dim", [0, 1])
def test_argmax_takes_the_first_nan_or_else_the_first_of_equals(daemon, dim):
    x = np.full((4, 50), -np.inf, "f4")
    x[1, [33, 18, 49]], x[2, [40, 21, 3]], x[3, 49] = 7, [np.nan, np.nan, np.inf], -1
    found = daemon.run("argmax", {"input": x if dim else x.T.copy()}, dim=dim)["output"]
    assert found.tolist() == [0, 18, 21, 49]


def test_a_mask_in_a_graph(daemon):
    x = normal(3, 1500)
    steps = [
        step("gt", {"input": "x", "other": 0.5}, "mask"),
        step("logical_not", "mask", "rest"),
        step("mul", {"input": "rest", "other": "x"}, "product"),
        step("where", {"condition": "mask", "input": "x", "other": -1}, "chosen"),
        step("sum", "mask", "count", dim=1),
    ]
    mask = x > 0.5
    due = {"mask": mask, "product": ~mask * x, "chosen": np.where(mask, x, np.float32(-1))}
    due["count"] = mask.sum(1)
    for name, found in graphs.run(daemon, {"x": x}, steps, list(due)).items():
        assert found.dtype == due[name].dtype
        np.testing.assert_array_equal(found, due[name])
    steps.append(step("div", {"input": "count", "other": "count"}, "ratio"))
    reply = daemon.post("/v1/graph", graphs.body({"x": x}, steps, ["ratio"]), graphs.BINARY)
    assert "needs a float type" in reply.json()["detail"]


def test_classes_that_the_jobs_dtype_would_round(daemon):
    logits = np.zeros((1, 3000), "f2")
    logits[0, 2049] = 30
    loss = daemon.run("cross_entropy", {"input": logits, "target": np.int16([2049])})["output"]
    assert (loss.dtype, loss) == (np.float16, 0)
    job = {"inputs": {"input": logits.tolist(), "target": [2049]}}
    assert "int64" in daemon.post("/v1/ops/cross_entropy?dtype=float16", job).json()["detail"]


def test_a_class_that_is_masked_out_costs_nothing(daemon):
    inputs = {"input": np.float32([[0, -np.inf, 0]]), "target": np.int64([2])}
    np.testing.assert_allclose(daemon.run("cross_entropy", inputs)["output"], np.log(2), 1e-6)


ROWS = [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(
    ("call", "inputs", "field", "words"),
    [
        ("sum?dim=2", {}, "params.dim", "from -2 to 1"),
        ("mean?dim=1,-1", {}, "params.dim", "axis 1 twice"),
        ("norm?p=0", {}, "params.p", "positive"),
        ("topk?k=4", {}, "params.k", "has 3 values"),
        ("argmax?dim=1", {"input": {"shape": [2, 0], "data": []}}, "inputs.input", "no values"),
        ("softmax?dim=-3", {}, "params.dim", "from -2 to 1"),
        ("prelu", {"weight": [1, 2]}, "inputs.weight", "each channel"),
        ("where", {"condition": [1], "other": [1, 2]}, "inputs.other", "broadcast"),
        ("mse_loss", {"input": [[1], [2]], "target": [1, 2]}, "inputs.target", "[2,1]"),
        ("cross_entropy", {"target": [0, 3]}, "inputs.target", "target[1] is 3"),
        ("cross_entropy", {"target": [0.5, 1]}, "inputs.target", "whole number"),
        ("cross_entropy", {"target": [[0], [1]]}, "inputs.target", "of shape [2]"),
        ("cross_entropy", {"target": [0, 1], "weight": [1, 1]}, "inputs.weight", "each class"),
        ("cross_entropy?ignore_index=0", {"target": ROWS}, "params.ignore_index", "probabilities"),
        ("cross_entropy?label_smoothing=2", {"target": [0, 1]}, "params.label_smoothing", "0 to 1"),
    ],
)
def test_refusals_say_what_is_wrong(daemon, call, inputs, field, words):
    reply = daemon.post(f"/v1/ops/{call}", {"inputs": {"input": ROWS, **inputs}})
    assert (reply.status, reply.json()["field"]) == (422, field)
    assert words in reply.json()["detail"]
