"""The three kinds of body, tensors in JSON, and the fixed limits, as a client sees them."""

import base64
import io
import json
import struct

import numpy as np
import pytest
from support import wire
from support.traffic import CONV, FORM_HEADERS, TINY, TINY_ANSWER, assert_problem, form, npy

SAME = "/v1/ops/reshape?shape=-1"
TENSORS = {name: np.float32(values) for name, values in json.loads(TINY)["inputs"].items()}


def job(tensor):
    return b'{"inputs": {"input": %b}}' % tensor.encode()


def padded_safetensors(header_size, tensors=TENSORS):
    body = wire.pack(tensors)
    (size,) = struct.unpack_from("<Q", body)
    return struct.pack("<Q", header_size) + body[8 : 8 + size].ljust(header_size) + body[8 + size :]


@pytest.mark.parametrize(
    "media_type",
    [
        None,
        "application/octet-stream",
        "Text/Plain; charset=utf-8",
        "application/x-www-form-urlencoded",
    ],
)
def test_the_bytes_decide_the_format(daemon, media_type):
    headers = {"Content-Type": media_type} if media_type else {}
    assert daemon.post(CONV, TINY, headers).json() == TINY_ANSWER
    reply = daemon.post(CONV, padded_safetensors(256 + ord("{")), headers)
    assert reply.headers["Content-Type"] == wire.SAFETENSORS
    assert reply.tensors()["output"].tolist() == [[-4, -4], [-4, -4]]


@pytest.mark.parametrize("count", [3, 20_000, 32_768 - 64])
def test_values_are_found_wherever_the_header_ends(daemon, count):
    """The last count leaves some of these bodies no room to be moved onto a cache line."""
    values = np.arange(count, dtype=np.float32)
    for header_size in range(180, 260, 4):
        reply = daemon.post(SAME, padded_safetensors(header_size, {"input": values}))
        assert np.array_equal(reply.tensors()["output"], values)


def test_a_named_format_is_believed(daemon):
    assert daemon.post(CONV, TINY, {"Content-Type": "Application/JSON"}).json() == TINY_ANSWER
    reply = daemon.post(CONV, TINY, {"Content-Type": wire.SAFETENSORS})
    assert_problem(reply, 400, "malformed_body")
    reply = daemon.post(CONV, TINY, {"Content-Type": "image/png"})
    assert_problem(reply, 415, "unsupported_media_type", "image/png")


def test_params_in_safetensors_metadata(daemon):
    body = wire.pack(TENSORS, {"stride": 2}, {"author": "anyone"})
    assert daemon.post(CONV, body).tensors()["output"].tolist() == [[-4]]
    assert daemon.post(CONV + "?stride=2", body).status == 200
    assert_problem(daemon.post(CONV + "?stride=1", body), 422, "invalid_param", "stride")


def test_a_form_is_answered_with_npy(daemon):
    parts = {"input": npy(TENSORS["input"]), "weight": b"[[1,0],[0,-1]]"}
    for params in [{"stride": b"1,2"}, {"params": b'{"stride": [1, 2]}'}]:
        reply = daemon.post(CONV, form(**parts, **params), FORM_HEADERS)
        assert reply.headers["Content-Type"] == "application/x-npy"
        assert np.load(io.BytesIO(reply.body)).tolist() == [[-4], [-4]]
    reply = daemon.post(CONV + "?dtype=bfloat16", form(**parts), FORM_HEADERS)
    assert_problem(reply, 406, "not_acceptable", "safetensors")


@pytest.mark.parametrize(
    ("tensor", "dtype", "data"),
    [
        ("[[1, 2], [3, 4]]", "float32", "1,2,3,4"),
        ('{"shape": [2, 1], "data": [[0.1], [2]], "dtype": "double"}', "float64", "0.1,2"),
        ('{"shape": [2], "dtype": "uint8", "base64": "AQI="}', "float32", "1,2"),
        ('{"shape": [1], "dtype": "half", "data": [0.1]}', "float16", "0.099975586"),
        ('[NaN, "Infinity", -Infinity]', "float32", '"NaN","Infinity","-Infinity"'),
        # Rounding this to float64 first would give a tie, and then 1.
        ("[1.00000005960464477539062501, 1e-60]", "float32", "1.0000001,0"),
    ],
)
def test_json_tensors_are_read_and_a_result_can_be_sent_back(daemon, tensor, dtype, data):
    reply = daemon.post(SAME, job(tensor))
    output = reply.json()["outputs"]["output"]
    assert output["dtype"] == dtype
    assert f'"data":[{data}]'.encode() in reply.body
    assert daemon.post(SAME, job(json.dumps(output))).body == reply.body


def test_null_means_not_given(daemon):
    body = {"inputs": {**json.loads(TINY)["inputs"], "bias": None}, "params": {"stride": None}}
    assert daemon.post(CONV, body).json() == TINY_ANSWER


@pytest.mark.parametrize(
    ("body", "status", "code", "mention"),
    [
        (job("[1, null]"), 422, "invalid_input", "JSON.stringify"),
        (job("[1e39]"), 422, "invalid_input", "float32"),
        (job("[[1, 2], [3]]"), 422, "invalid_input", "ragged"),
        (job('{"shape": [3], "data": [1, 2]}'), 422, "invalid_input", "3"),
        (job('{"shape": [1], "date": [1]}'), 422, "invalid_input", '"data"'),
        (b'{"inputs": {"input": [1]},\n "inputs": {}}', 400, "malformed_body", "line 2"),
        (b'{"inputs": {"input": [1]}, "stride": 1}', 422, "invalid_param", '"params"'),
        (job("[1, 2]")[:-3], 400, "malformed_body", "column"),
        (wire.pack(TENSORS)[:-1], 400, "malformed_body", "byte"),
        (wire.pack(TENSORS) + b"\0", 400, "malformed_body", "byte"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_body_is_explained(daemon, body, status, code, mention):
    assert_problem(daemon.post(SAME, body), status, code, mention)


def many_tensors(count):
    return {"inputs": {f"t{i}": [] for i in range(count)}}


def nested_param(depth):
    inner = depth - 2
    return b'{"params": {"stride": %b}}' % (b"[" * inner + b"]" * inner)


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda rank: job(json.dumps(np.ones([1] * rank).tolist())), 8),
        (nested_param, 32),
        (padded_safetensors, 16 << 20),
        (many_tensors, 65536),
    ],
    ids=["rank", "nesting", "header", "tensors"],
)
def test_a_fixed_limit_is_exact(daemon, make, limit):
    assert daemon.post(SAME, make(limit)).status in (200, 422)
    assert_problem(daemon.post(SAME, make(limit + 1)), 413, "too_large", str(limit))


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
@pytest.mark.parametrize("count", [1, 2, 3, 3070, 3071, 3072])
def test_base64_of_every_length_and_alphabet(daemon, encode, count):
    values = np.random.default_rng(count).integers(0, 256, count, np.uint8)
    tensor = {"shape": [count], "dtype": "uint8", "base64": encode(values.tobytes()).decode()}
    output = daemon.post("/v1/ops/relu", {"inputs": {"input": tensor}}).tensors()["output"]
    assert np.array_equal(output, values)
