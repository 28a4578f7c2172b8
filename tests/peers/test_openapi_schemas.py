"""Standard validators accept the OpenAPI document, and real exchanges fit its schemas."""

import re

import jsonschema
import openapi_spec_validator
import pytest

GRAPH = {
    "steps": [
        {"op": "conv1d", "inputs": {"input": "x", "weight": "w"}, "outputs": {"output": "h"}},
        {"op": "relu", "inputs": {"input": "h"}, "outputs": {"output": "y"}},
    ],
    "outputs": ["y"],
}
X, W = [[[1, "NaN", 3]]], {"shape": [1, 1, 1], "dtype": "float32", "base64": "AACAPw=="}


@pytest.fixture(scope="module")
def document(daemon):
    return daemon.get("/openapi.json").json()


def operation_for(document, method, url):
    """A literal path wins over a template."""
    for template in sorted(document["paths"], key=lambda path: path.count("{")):
        if re.fullmatch(re.sub(r"{\w+}", "[^/]+", template), url.partition("?")[0]):
            return document["paths"][template][method.lower()]
    raise AssertionError(f"{url} is not in the document")


def misfit(document, schema, value):
    validator = jsonschema.Draft202012Validator({**schema, "components": document["components"]})
    return jsonschema.exceptions.best_match(validator.iter_errors(value))


def request_misfit(document, method, url, body):
    content = operation_for(document, method, url)["requestBody"]["content"]
    return misfit(document, content["application/json"]["schema"], body)


@pytest.fixture
def exchange(daemon, document):
    """Sends a request, and checks both it and its response against the document."""

    def send(method, url, body=None, status=200):
        if body is not None:
            assert request_misfit(document, method, url, body) is None
        reply = daemon.request(method, url, body)
        assert reply.status == status, reply.body
        responses = operation_for(document, method, url)["responses"]
        if status < 400:
            response = responses[str(status)]
        else:
            name = responses["default"]["$ref"].rpartition("/")[2]
            response = document["components"]["responses"][name]
        if reply.body:
            media_type = reply.headers.get_content_type()
            media = response["content"][media_type]
            if media_type.endswith("json"):
                assert misfit(document, media["schema"], reply.json()) is None
        return reply

    return send


def test_the_document_is_valid(document):
    openapi_spec_validator.validate(document, cls=openapi_spec_validator.OpenAPIV31SpecValidator)


def test_every_op(exchange, document):
    for op in exchange("GET", "/v1/ops").json()["ops"]:
        path = f"/v1/ops/{op['name']}"
        content = document["paths"][path]["post"]["requestBody"]["content"]
        example = content["application/json"]["example"]
        defaults = {param["name"]: param["default"] for param in op["params"]}
        exchange("POST", path, example)
        exchange("POST", f"{path}?nested=true", example | {"params": defaults | example["params"]})
        exchange("POST", f"/v1/plan/{op['name']}", example)


@pytest.mark.parametrize(
    ("params", "valid"),
    [
        ({"padding": [[0, 1], 2], "stride": [1, 2], "outputs": ["output"]}, True),
        ({"padding": "causal", "padding_mode": "replicate", "dtype": "bfloat16"}, True),
        ({"stride": 0}, False),
        ({"stride": 1.5}, False),
        ({"strides": 1}, False),
        ({"dilation": [1, 1, 1]}, False),
        ({"padding": [[1, 1, 1], 1]}, False),
        ({"padding": "sane"}, False),
        ({"outputs": ["indices"]}, False),
        ({"dtype": "int8"}, False),
    ],
)
def test_the_schema_and_the_daemon_judge_params_alike(daemon, document, params, valid):
    body = {"inputs": {"input": [[1, 2], [3, 4]], "weight": [[1]]}, "params": params}
    assert (request_misfit(document, "POST", "/v1/ops/conv2d", body) is None) == valid
    assert daemon.post("/v1/ops/conv2d", body).status == (200 if valid else 422)


def test_bundles_and_graphs(exchange):
    bundle = "/v1/bundles/described"
    for status in (201, 200):
        exchange("PUT", bundle, {"inputs": {"w": W}, "graph": GRAPH}, status)
    exchange("GET", "/v1/bundles")
    exchange("GET", bundle)
    for prefix, x in (("/v1", X), ("/v1/plan", {"shape": [1, 1, 3]})):
        inputs = {"x": x, "w": {"ref": "described/w"}}
        exchange("POST", f"{prefix}/graph", {"inputs": inputs, "graph": GRAPH})
        exchange("POST", f"{prefix}/graph/described", {"inputs": {"x": x}})
    exchange("DELETE", bundle, status=204)
    exchange("GET", bundle, status=404)


def test_other_formats_and_errors(exchange):
    for name in ("safetensors", "npy"):
        exchange("POST", f"/v1/ops/relu?format={name}", {"inputs": {"input": X}})
    exchange("POST", "/v1/ops/add", {"inputs": {"input": [1, 2], "other": [1, 2, 3]}}, 422)
    exchange("POST", "/v1/ops/nothing", {"inputs": {}}, 404)


def test_the_service_routes(exchange):
    for path in (
        "/healthz",
        "/readyz",
        "/v1/info",
        "/v1/ops/pad",
        "/metrics",
        "/openapi.json",
        "/",
    ):
        exchange("GET", path)


def test_the_inference_protocol(exchange):
    for path in ("/v2", "/v2/health/live", "/v2/health/ready"):
        exchange("GET", path)
    request = {
        "id": "one",
        "inputs": [{"name": "input", "datatype": "FP32", "shape": [4], "data": [1, 3, 2, 4]}],
        "parameters": {"kernel_size": "2"},
        "outputs": [{"name": "indices"}],
    }
    for model in ("/v2/models/max_pool1d", "/v2/models/max_pool1d/versions/1"):
        exchange("GET", model)
        exchange("GET", f"{model}/ready")
        exchange("POST", f"{model}/infer", request)
    exchange("GET", "/v2/models/conv2d")
    exchange("POST", "/v2/models/nothing/infer", request, 404)
