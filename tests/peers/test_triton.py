"""The Open Inference Protocol, through Triton's own client, against PyTorch."""

import json
import time

import numpy as np
import pytest
import torch
import tritonclient.http as triton
from support import onnx_file, wire
from support.arrays import assert_same
from torch.nn import functional
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

RNG = np.random.default_rng(9)
X = RNG.integers(-4, 5, (2, 3, 8, 9)).astype(np.float32)
W = RNG.integers(-4, 5, (4, 3, 3, 3)).astype(np.float32)
GRAPH = {
    "steps": [
        {"op": "conv2d", "inputs": {"input": "x", "weight": "w"}, "outputs": {"output": "h"}},
        {
            "op": "max_pool2d",
            "inputs": {"input": "h"},
            "params": {"kernel_size": 2},
            "outputs": {"output": "y", "indices": "where"},
        },
    ],
    "outputs": ["y", "where"],
}


def connect(daemon):
    return triton.InferenceServerClient(f"{daemon.host}:{daemon.port}")


@pytest.fixture
def server(daemon):
    with connect(daemon) as connected:
        yield connected


@pytest.fixture
def store(daemon):
    names = []

    def put(name, **metadata):
        names.append(name)
        body = wire.pack({"w": W}, metadata={k: json.dumps(v) for k, v in metadata.items()})
        assert daemon.request("PUT", f"/v1/bundles/{name}", body).status == 201

    yield put
    for name in names:
        daemon.request("DELETE", f"/v1/bundles/{name}")


def inputs(binary=True, **arrays):
    return [
        triton.InferInput(name, list(a.shape), np_to_triton_dtype(a.dtype)).set_data_from_numpy(
            a, binary_data=binary
        )
        for name, a in arrays.items()
    ]


def conv(**params):
    return functional.conv2d(torch.from_numpy(X), torch.from_numpy(W), **params)


def test_health_and_metadata(server):
    assert server.is_server_live()
    assert server.is_server_ready()
    assert "binary_tensor_data" in server.get_server_metadata()["extensions"]
    assert server.is_model_ready("conv2d")
    assert server.is_model_ready("conv2d", "1")
    assert not server.is_model_ready("conv2d", "2")
    assert not server.is_model_ready("conv4d")
    model = server.get_model_metadata("conv2d")
    assert [(port["name"], port.get("optional")) for port in model["inputs"]] == [
        ("input", None),
        ("weight", None),
        ("bias", True),
    ]
    outputs = server.get_model_metadata("max_pool2d", "1")["outputs"]
    assert [port["datatype"] for port in outputs] == ["FP32", "INT64"]


@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
@pytest.mark.parametrize("binary_out", [None, False, True])
@pytest.mark.parametrize("binary_in", [False, True])
def test_a_convolution(server, binary_in, binary_out, compression):
    result = server.infer(
        "conv2d",
        inputs(binary_in, input=X, weight=W),
        outputs=None if binary_out is None else [triton.InferRequestedOutput("output", binary_out)],
        parameters={"stride": "1,2", "padding": 1, "flip": False},
        request_id='a "quoted" id',
        priority=1,
        timeout=60_000_000,
        request_compression_algorithm=compression,
        response_compression_algorithm=compression,
    )
    assert_same(result.as_numpy("output"), conv(stride=(1, 2), padding=1))
    assert ("data" in result.get_output("output")) == (binary_out is False)
    assert result.get_response()["id"] == 'a "quoted" id'


@pytest.mark.parametrize("dtype", ["float16", "float64"])
def test_other_float_types(server, dtype):
    result = server.infer("conv2d", inputs(input=X.astype(dtype), weight=W.astype(dtype)))
    assert_same(result.as_numpy("output"), conv().numpy().astype(dtype))


@pytest.mark.parametrize("binary", [(True, True), (True, False), (False, True), (False, False)])
def test_outputs_come_as_they_were_asked_for(server, binary):
    image = RNG.permutation(90_000).astype(np.float32).reshape(1, 300, 300)
    wanted = list(map(triton.InferRequestedOutput, ["indices", "output"], binary))
    result = server.infer(
        "max_pool2d", inputs(input=image), outputs=wanted, parameters={"kernel_size": 2}
    )
    output, indices = functional.max_pool2d(torch.from_numpy(image), 2, return_indices=True)
    assert [entry["name"] for entry in result.get_response()["outputs"]] == ["indices", "output"]
    assert_same(result.as_numpy("output"), output)
    assert_same(result.as_numpy("indices"), indices)


@pytest.mark.parametrize("outputs", [None, [triton.InferRequestedOutput("output")]])
def test_a_result_of_many_slabs(server, outputs):
    result = server.infer(
        "pad", inputs(input=X), outputs=outputs, parameters={"pad": "0,1000,0,1000", "value": 1}
    )
    expected = functional.pad(torch.from_numpy(X), (0, 1000, 0, 1000), value=1)
    assert_same(result.as_numpy("output"), expected)


def test_a_stored_model(server, store):
    store("triton-net", graph=GRAPH)
    assert server.is_model_ready("triton-net")
    model = server.get_model_metadata("triton-net")
    ports = [(port["name"], port["datatype"]) for port in model["inputs"] + model["outputs"]]
    assert ports == [("x", "FP32"), ("y", "FP32"), ("where", "INT64")]
    y, where = functional.max_pool2d(conv(), 2, return_indices=True)
    assert_same(server.infer("triton-net", inputs(x=X)).as_numpy("y"), y)
    only = server.infer("triton-net", inputs(x=X), outputs=[triton.InferRequestedOutput("where")])
    assert_same(only.as_numpy("where"), where)
    assert only.as_numpy("y") is None


LABELS = ["a: b", 'c "d"', "é", ""]


@pytest.fixture
def classifiers(start_daemon, tmp_path):
    """One with a free batch, and one without, beside a plain bundle and a damaged file."""
    (tmp_path / "broken.onnx").write_bytes(b"no model")
    daemon = start_daemon("--data-dir", tmp_path)
    for name, batch in ("free", "batch"), ("fixed", 1):
        form = wire.form(
            model=onnx_file.classifier(W, (batch, 3, 3, 3)),
            config={"outputs": {"y": {"labels": LABELS, "softmax": True}}},
        )
        assert daemon.request("PUT", f"/v1/bundles/{name}", *form).status == 201
    daemon.request("PUT", "/v1/bundles/plain", wire.pack({"w": W}))
    with connect(daemon) as server:
        yield server


def test_an_onnx_model_has_true_shapes(classifiers):
    metadata = classifiers.get_model_metadata("free")
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, 3, 3, 3]}]
    assert metadata["outputs"] == [{"name": "y", "datatype": "FP32", "shape": [-1, 4]}]
    free, fixed = classifiers.get_model_config("free"), classifiers.get_model_config("fixed", "1")
    assert (free["max_batch_size"] > 0, fixed["max_batch_size"]) == (True, 0)
    assert [(port["data_type"], port["dims"]) for port in free["input"] + fixed["output"]] == [
        ("TYPE_FP32", [3, 3, 3]),
        ("TYPE_FP32", [1, 4]),
    ]
    index = classifiers.get_model_repository_index()
    assert [(one["name"], one["state"]) for one in index] == [
        ("broken", "UNAVAILABLE"),
        ("fixed", "READY"),
        ("free", "READY"),
    ]
    assert "ONNX" in index[0]["reason"]


@pytest.mark.parametrize("binary", [True, False])
def test_classification(classifiers, binary):
    x = X[..., :3, :3].copy()
    scores = conv()[..., 0, 0].numpy()
    expected = [
        [f"{row[i]:g}:{i}:{LABELS[i]}" for i in np.argsort(-row, kind="stable")[:3]]
        for row in scores
    ]

    def infer(model, x):
        wanted = [
            triton.InferRequestedOutput("features", not binary),
            triton.InferRequestedOutput("y", binary, class_count=3),
        ]
        result = classifiers.infer(model, inputs(x=x), outputs=wanted)
        assert_same(result.as_numpy("features")[..., 0, 0], scores[: len(x)])
        classes = result.as_numpy("y")
        return (np.vectorize(bytes.decode)(classes) if binary else classes).tolist()

    assert infer("free", x) == expected
    assert infer("free", x[:1]) == expected[:1]
    assert infer("fixed", x[:1]) == expected[0]


def test_statistics(classifiers):
    for _ in range(3):
        classifiers.infer("free", inputs(x=X[..., :3, :3].copy()))
    with pytest.raises(InferenceServerException):
        classifiers.infer("free", inputs(x=X))
    classifiers.infer("relu", inputs(input=X))
    (stats,) = classifiers.get_inference_statistics("free")["model_stats"]
    times = stats["inference_stats"]
    assert (stats["inference_count"], stats["execution_count"]) == (6, 3)
    assert (times["success"]["count"], times["fail"]["count"]) == (3, 1)
    assert 0 < times["compute_infer"]["ns"] + times["queue"]["ns"] < times["success"]["ns"]
    assert abs(stats["last_inference"] / 1000 - time.time()) < 600
    every = classifiers.get_inference_statistics()["model_stats"]
    assert {one["name"]: one["execution_count"] for one in every} == {"fixed": 0, "free": 3}
    assert classifiers.get_inference_statistics("relu")["model_stats"][0]["execution_count"] == 1


def test_only_a_bundle_with_a_graph_shadows_an_op(server, store):
    store("relu", graph=GRAPH)
    store("conv2d")
    assert server.infer("relu", inputs(x=X)).as_numpy("y").shape == (2, 4, 3, 3)
    for place in "parameters", "query_params":
        result = server.infer("conv2d", inputs(input=X), **{place: {"weight": "conv2d/w"}})
        assert_same(result.as_numpy("output"), conv())


@pytest.mark.parametrize(
    ("model", "options", "status", "said"),
    [
        ("conv2", {}, "404", "conv2d"),
        ("conv2d", {"model_version": "7"}, "404", "only the version 1"),
        ("conv2d", {"parameters": {"strides": 2}}, "422", "stride"),
        ("conv2d", {"parameters": {"groups": 2}}, "422", "groups"),
        ("conv2d", {"outputs": [triton.InferRequestedOutput("outptu")]}, "422", "output"),
        ("conv2d", {"timeout": 1}, "504", "deadline"),
    ],
)
def test_an_error_reaches_the_caller(server, model, options, status, said):
    with pytest.raises(InferenceServerException) as raised:
        server.infer(model, inputs(input=X, weight=W), **options)
    assert raised.value.status() == status
    assert said in raised.value.message()


def test_only_health_is_open_without_a_token(start_daemon, tmp_path):
    (tmp_path / "tokens").write_text("secret\n")
    with connect(start_daemon("--token-file", tmp_path / "tokens")) as server:
        assert server.is_server_live()
        assert server.is_server_ready()
        with pytest.raises(InferenceServerException, match="401"):
            server.infer("relu", inputs(input=X))
        result = server.infer("relu", inputs(input=X), headers={"Authorization": "Bearer secret"})
        assert_same(result.as_numpy("output"), np.maximum(X, 0))
