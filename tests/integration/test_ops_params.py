"""Params from the query string, and the rule for a job's dtype."""

import numpy as np
import pytest
from support.oracle import assert_same, integers
from support.traffic import FORM_HEADERS, form

X = integers(1, 2, 5, 6)
CONV = {"input": X, "weight": integers(3, 2, 2, 2)}
BACKWARD = {"grad_output": integers(1, 3, 4, 5), **CONV}


@pytest.mark.parametrize(
    ("op", "inputs", "query", "params"),
    [
        ("conv2d", CONV, "stride=2&padding=1,2", {"stride": 2, "padding": [1, 2]}),
        ("conv2d", CONV, "stride=[2,%201]&flip=True", {"stride": [2, 1], "flip": True}),
        ("conv2d", CONV, "padding=[[0,1],[2,0]]", {"padding": [[0, 1], [2, 0]]}),
        ("conv2d", CONV, "padding=[0,1],2", {"padding": [[0, 1], [2, 2]]}),
        ("conv2d", CONV, "padding=SAME&dtype=FP64", {"padding": "same", "dtype": "float64"}),
        ("conv2d", CONV, "padding=%22full%22&stride=null", {"padding": "full"}),
        ("conv2d", CONV, "stride=2&stride=2.0,+2", {"stride": 2}),
        ("conv2d", CONV, "stride=(1,%202)&dilation=(2,)", {"stride": [1, 2], "dilation": 2}),
        ("conv2d", CONV, "padding=((0,1),(2,0),)", {"padding": [[0, 1], [2, 0]]}),
        ("conv2d", CONV, "stride=2,2&padding=1,1", {"stride": [2], "padding": [1]}),
        ("conv2d", CONV, "padding=[0,1],[0,1]", {"padding": [[0, 1]]}),
        ("avg_pool2d", {"input": X}, "kernel_size=2,2", {"kernel_size": [2]}),
        ("max_pool2d", {"input": X}, "kernel_size=2&stride=()", {"kernel_size": 2, "stride": 2}),
        ("avg_pool2d", {"input": X}, "kernel_size=3&stride=3", {"kernel_size": 3, "stride": []}),
        ("reshape", {"input": X}, "shape=(60,)", {"shape": [60]}),
        ("conv2d_backward", BACKWARD, "outputs=grad_input", {"outputs": ["grad_input"]}),
        (
            "conv2d_backward",
            BACKWARD,
            "outputs=grad_bias,grad_weight",
            {"outputs": ["grad_weight", "grad_bias"]},
        ),
        ("pad", {"input": X}, "pad=1,-2&value=1e+3", {"pad": [1, -2], "value": 1000}),
        ("pad", {"input": X}, "pad=1,0&value=-Infinity", {"pad": [1, 0], "value": -np.inf}),
        ("pad", {"input": X}, "pad=1,0&value=nan", {"pad": [1, 0], "value": "NaN"}),
        ("reshape", {"input": X}, "shape=-1", {"shape": [-1]}),
        (
            "max_pool2d",
            {"input": X},
            "kernel_size=4&ceil_mode=1",
            {"kernel_size": 4, "ceil_mode": True},
        ),
        ("adaptive_avg_pool2d", {"input": X}, "output_size=null,2", {"output_size": [5, 2]}),
    ],
)
def test_a_query_says_what_the_body_does_and_may_repeat_it(daemon, op, inputs, query, params):
    expected, got = daemon.run(op, inputs, **params), daemon.run(op, inputs, query)
    assert list(got) == list(expected)
    for name, values in expected.items():
        assert got[name].dtype == values.dtype
        assert_same(got[name], values)
    if "null" not in query:
        assert list(daemon.run(op, inputs, query, **params)) == list(expected)


def test_a_form_takes_a_tuple(daemon):
    body = form(input=b"[[1,3],[5,9]]", kernel_size=b"(1, 2)")
    reply = daemon.post("/v1/ops/avg_pool2d?format=json", body, FORM_HEADERS)
    assert reply.tensors()["output"].tolist() == [[2], [7]]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (None, None, "float32"),
        ("float16", None, "float16"),
        ("bfloat16", "bfloat16", "bfloat16"),
        ("float16", "bfloat16", "float32"),
        ("float16", "float32", "float32"),
        ("float64", "bfloat16", "float64"),
        ("uint8", "int16", "float32"),
        ("uint8", "int32", "float64"),
        ("int64", None, "float64"),
        ("int64", "float16", "float16"),
    ],
)
def test_the_dtype_follows_from_the_typed_inputs(daemon, first, second, expected):
    def tensor(value, dtype):
        return {"shape": [1], "data": [value], "dtype": dtype} if dtype else [value]

    reply = daemon.post(
        "/v1/ops/add", {"inputs": {"input": tensor(2, first), "other": tensor(3, second)}}
    )
    assert reply.json()["outputs"]["output"] == {"dtype": expected, "shape": [1], "data": [5]}


def test_a_16_bit_job_rounds_its_inputs_and_then_only_its_result(daemon):
    x, w = np.float32([[[2049, *[1] * 7]]]), np.ones((1, 1, 8), np.float32)
    assert daemon.run("conv1d", {"input": x, "weight": w}, dtype="float16")["output"] == 2056
    x[0, 0] = 257, *[1] * 4, 0, 0, 0
    assert daemon.run("conv1d", {"input": x, "weight": w}, dtype="bfloat16")["output"] == 260
    big = {"input": np.float16([60000]), "other": np.float16([60000])}
    assert daemon.run("add", big)["output"] == np.inf


def test_an_index_never_passes_through_a_float(daemon):
    index = 2**24 + 1
    inputs = {"grad_grad_input": np.zeros(index + 1, np.uint8), "indices": np.int64([index])}
    inputs["grad_grad_input"][index] = 9
    got = daemon.run("max_pool1d_double_backward", inputs, kernel_size=index + 1)
    assert_same(got["grad_grad_output"], np.float32([9]))
