"""What ONNX's own cases leave out of its arithmetic: overflow, old opsets and mixed types."""

import numpy as np
import pytest
from support import onnx_jobs
from support.onnx_jobs import check, parsed

INTEGERS = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "uint64", "int64"]


def truncated(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1) if b else 0


# In Python's integers, which never overflow.
OPERATORS = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Div": truncated,
    "Mod": lambda a, b: a % b if b else 0,
    "Mod <fmod=1>": lambda a, b: a - truncated(a, b) * b if b else 0,
    "Min": min,
    "Max": max,
    "Less": lambda a, b: a < b,
    "Equal": lambda a, b: a == b,
}


def extremes(dtype):
    limits = np.iinfo(dtype)
    values = [limits.min, limits.min + 1, -7, -2, -1, 0, 1, 3, 100, limits.max - 1, limits.max]
    return [each for each in values if each >= limits.min]


def wrapped(values, dtype):
    return np.array([each % 2**64 for each in values], "u8").astype(dtype)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_wrap_around(daemon, dtype):
    values = extremes(dtype)
    kinds = ["bool" if name in ("Less", "Equal") else dtype for name in OPERATORS]
    outputs = ", ".join(f"{kind}[n,n] y{i}" for i, kind in enumerate(kinds))
    body = "\n".join(f"y{i} = {name} (a, b)" for i, name in enumerate(OPERATORS))
    onnx_jobs.store(daemon, parsed(f"({dtype}[n,1] a, {dtype}[n] b) => ({outputs})", body))
    array = np.array(values, dtype)
    found = onnx_jobs.run(daemon, {"a": array[:, None], "b": array})
    for i, (name, function) in enumerate(OPERATORS.items()):
        due = wrapped([function(a, b) for a in values for b in values], kinds[i])
        assert found[f"y{i}"].dtype == due.dtype
        np.testing.assert_array_equal(found[f"y{i}"].ravel(), due, name)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers_are_reduced_and_searched_exactly(daemon, dtype):
    values = extremes(dtype)
    body = """sum = ReduceSum (x)  most = ReduceMax (x)  least = ReduceMin (x)
              place = ArgMax (x)  top, places = TopK <largest=0> (x, k)"""
    outputs = f"{dtype}[1] sum, {dtype}[1] most, {dtype}[1] least, int64[1] place, {dtype}[3] top"
    onnx_jobs.store(daemon, parsed(f"({dtype}[n] x) => ({outputs})", body, initializers={"k": [3]}))
    found = onnx_jobs.run(daemon, {"x": np.array(values[::-1], dtype)})
    assert {name: array.tolist() for name, array in found.items()} == {
        "sum": wrapped([sum(values)], dtype).tolist(),
        "most": [max(values)],
        "least": [min(values)],
        "place": [0],
        "top": sorted(values)[:3],
    }


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (7, "Softmax (x)"),
        (11, "LogSoftmax <axis=-2> (x)"),
        (12, "Softmax <axis=0> (x)"),
        (13, "Softmax <axis=1> (x)"),
        (7, "Clip <min=-0.5> (x)"),
        (10, "Clip <min=0.0, max=6.0> (x)"),
        (11, "Clip (x, , half)"),
        (7, "ReduceSum <axes=[0,-1]> (x)"),
        (17, "ReduceL2 <axes=[1]> (x)"),
        (13, "ReduceMean (x)"),
        (7, "PRelu (x, row)"),
        (16, "PRelu (x, column)"),
        (8, "Sum (x, row, half, column)"),
        (15, "Pow (x, three)"),
        (7, "HardSigmoid (x)"),
        (7, "Selu (x)"),
    ],
)
def test_each_opsets_form(daemon, opset, node):
    x = np.random.default_rng(0).standard_normal((2, 4, 4), "f4") * 4
    stored = {"half": np.float32(0.5), "three": np.int32(3), "row": x[0, 0], "column": x[1, :, :1]}
    stored = {name: array for name, array in stored.items() if name in node}
    model = parsed("(float[2,4,4] x) => (float[?,?,?] y)", f"y = {node}", opset, stored)
    check(daemon, model, {"x": x})


def test_topk_before_its_k_was_an_input(daemon):
    signature = "(float[2,5] x) => (float[2,2] y, int64[2,2] i)"
    x = np.float32([[1, 9, 3, 9, 0], [5, 4, 3, 2, 1]])
    check(daemon, parsed(signature, "y, i = TopK <k=2> (x)", 9), {"x": x})


@pytest.mark.parametrize(
    ("opset", "node", "words"),
    [
        (13, "Add (x, n)", "one type"),
        (13, "Where (x, x, x)", "must be bool"),
        (13, "Clip <min=0.0> (x)", "then an input"),
        (13, "Clip (x, x)", "must be a scalar"),
        (13, "ReduceSum (x, n)", "ReduceSum"),
        (13, "Sigmoid (n)", "float type"),
        (7, "Sub <broadcast=1, axis=0> (x, x)", "broadcast"),
    ],
)
def test_what_onnx_forbids_is_refused_at_the_put(daemon, opset, node, words):
    model = parsed("(float[2] x, int64[2] n) => (float[2] y)", f"y = {node}", opset)
    reply = onnx_jobs.put(daemon, model)
    assert reply.status == 422
    assert words in reply.json()["detail"]
