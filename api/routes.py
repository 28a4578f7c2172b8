"""Every route of src/server, as OpenAPI operations. A test compares the two lists."""

from schemas import BOOLEAN, COUNT, ERROR_CODES, OBJECT, STRING, Json, list_of, record, ref

HEADERS = {
    name: {"description": about, "schema": STRING}
    for name, about in {
        "X-Request-Id": "The client's own, if it sent a sane one.",
        "Server-Timing": "With `stream=false`: `queue;dur=MS, compute;dur=MS`. "
        "A job with files adds `decode` and `encode`.",
        "Convd-Clipped": "How many samples of an image or a sound were clipped, if any were.",
        "Retry-After": "With 503: the seconds to wait. Nothing ran, so a retry is safe.",
        "ETag": "The bundle's version.",
    }.items()
}
SAFETENSORS = {"application/x-safetensors": {"schema": ref("Safetensors")}}
IMAGES: Json = {"image/jpeg": {}, "image/png": {}, "image/tiff": {}}
FILES: Json = IMAGES | {"audio/wav": {}, "audio/flac": {}, "text/csv": {}, "application/x-npz": {}}
ONNX: Json = {"application/x-onnx": {}}
ANY_JSON = {"application/json": {"schema": OBJECT}}
NO_TOKEN: Json = {"security": []}


def as_json(schema: str, **more: Json) -> Json:
    return {"application/json": {"schema": ref(schema), **more}}


def response(description: str, content: Json | None = None, *headers: str) -> Json:
    return {
        "description": description,
        **({"headers": {name: ref(name, "headers") for name in headers}} if headers else {}),
        **({"content": content} if content else {}),
    }


ERRORS = {
    "Problem": response(
        "An error, as in RFC 9457. The codes of each status: "
        + "; ".join(f"{status} {', '.join(codes)}" for status, codes in ERROR_CODES.items()),
        {"application/problem+json": {"schema": ref("Problem")}},
        "X-Request-Id",
        "Retry-After",
    ),
    "InferenceError": response(
        "An error, in the Open Inference Protocol's form.", as_json("InferenceError"), "Retry-After"
    ),
}


def operation(tag: str, name: str, summary: str, responses: Json, **more: object) -> Json:
    error = ref("InferenceError" if tag == "inference" else "Problem", "responses")
    responses = {**responses, "default": error}
    return {"tags": [tag], "operationId": name, "summary": summary, **more, "responses": responses}


def get(tag: str, name: str, summary: str, content: Json, **more: object) -> Json:
    return {"get": operation(tag, name, summary, {"200": response("OK", content)}, **more)}


def job_body(json_content: Json) -> Json:
    multipart = {"multipart/form-data": {"schema": ref("Multipart")}}
    return {"required": True, "content": json_content | SAFETENSORS | multipart | FILES}


def run(tag: str, name: str, summary: str, body: Json, result: str = "Result") -> Json:
    outputs = response(
        "The outputs, streamed. If the job fails after the status line, the connection is cut.",
        as_json(result) | SAFETENSORS | {"application/x-npy": {}} | FILES,
        "X-Request-Id",
        "Server-Timing",
        "Convd-Clipped",
    )
    of_files = "result_dtype", "normalize", "quality", "sample_rate", "with_alpha"
    keys = "format", "stream", "nested", "top", "profile", "timeout", *of_files, "params"
    of_graphs = ("gradients", "loss") if tag == "graphs" else ()
    query = [ref(key, "parameters") for key in (*of_graphs, *keys)]
    more = {"parameters": query, "requestBody": job_body(body)}
    return {"post": operation(tag, name, summary, {"200": outputs}, **more)}


def plan(tag: str, name: str, summary: str, body: str, answer: str) -> Json:
    responses = {"200": response("What the job would do.", as_json(answer))}
    more = {"parameters": [ref("params", "parameters")], "requestBody": job_body(as_json(body))}
    return {"post": operation(tag, name, summary, responses, **more)}


def op_path(op: Json) -> Json:
    name = op["name"]
    body = as_json(f"{name}_job", example=op["example"])
    return {
        **run("ops", name, op["summary"], body, f"{name}_result"),
        **get("catalog", f"describe_{name}", f"Describes {name}.", as_json("Op")),
    }


def header(name: str, schema: Json, about: str) -> Json:
    return {"name": name, "in": "header", "description": about, "schema": schema}


def model_paths(path: str, suffix: str) -> Json:
    binary: Json = {"application/octet-stream": {}}
    infer = operation(
        "inference",
        f"infer{suffix}",
        "Runs an op or a model.",
        {"200": response("The outputs.", as_json("InferenceResponse") | binary)},
        parameters=[
            header(
                "Inference-Header-Content-Length",
                COUNT,
                "The length of the JSON, when binary tensors follow it.",
            )
        ],
        requestBody={"required": True, "content": as_json("InferenceRequest") | binary},
    )
    return {
        path: get(
            "inference",
            f"model_metadata{suffix}",
            "A model's inputs and outputs.",
            as_json("InferenceModel"),
        ),
        f"{path}/ready": get("inference", f"model_ready{suffix}", "A model can run.", ANY_JSON),
        f"{path}/config": get("inference", f"model_config{suffix}", "As Triton's.", ANY_JSON),
        f"{path}/stats": get("inference", f"model_stats{suffix}", "Its jobs' times.", ANY_JSON),
        f"{path}/infer": {"post": infer},
    }


JOBS = {
    "/v1/ops": get("catalog", "list_ops", "Describes every op.", as_json("Ops")),
    "/v1/ops/{op}": {
        **run("ops", "run_op", "Runs any op. Each has a typed path too.", as_json("Job")),
        **get("catalog", "describe_op", "Describes an op, with an example.", as_json("Op")),
    },
    "/v1/plan/{op}": plan("ops", "plan_op", "Checks a job without running it.", "PlanJob", "Plan"),
    "/v1/graph": run("graphs", "run_graph", "Runs several ops in order.", as_json("GraphJob")),
    "/v1/graph/{bundle}": {
        **run("graphs", "run_model", "Runs a model.", as_json("Job")),
        **get("graphs", "describe_model", "A model's inputs and outputs.", as_json("Model")),
    },
    "/v1/plan/graph": plan("graphs", "plan_graph", "Checks a graph.", "GraphPlanJob", "GraphPlan"),
    "/v1/plan/graph/{bundle}": plan(
        "graphs", "plan_model", "Checks a request for a bundle's graph.", "PlanJob", "GraphPlan"
    ),
}

PRECONDITIONS = [
    header("If-Match", STRING, "Only if the bundle has one of these `ETag`s, or with `*` exists."),
    header("If-None-Match", STRING, "Only if it has none of them, or with `*` does not exist."),
]
BUNDLES = {
    "/v1/bundles": get("bundles", "list_bundles", "Lists the bundles.", as_json("Bundles")),
    "/v1/bundles/{name}": {
        "put": operation(
            "bundles",
            "put_bundle",
            "Stores tensors or a model, atomically. A form may hold a `model` and its `config`.",
            {
                "200": response("Replaced.", as_json("Bundle"), "ETag"),
                "201": response("Created.", as_json("Bundle"), "ETag"),
            },
            parameters=PRECONDITIONS,
            requestBody=job_body(as_json("BundleContents") | ONNX),
        ),
        "get": operation(
            "bundles",
            "get_bundle",
            "Returns a bundle's file, or an ONNX model's tensors if `Accept` names safetensors.",
            {"200": response("OK", SAFETENSORS | ONNX, "ETag"), "304": response("Not changed.")},
            parameters=PRECONDITIONS,
        ),
        "delete": operation(
            "bundles",
            "delete_bundle",
            "Deletes a bundle.",
            {"204": response("Deleted.")},
            parameters=PRECONDITIONS,
        ),
    },
}

INFERENCE = {
    "/v2": get("inference", "server_metadata", "Name and extensions.", as_json("InferenceServer")),
    "/v2/health/live": get("inference", "server_live", "Alive.", ANY_JSON, **NO_TOKEN),
    "/v2/health/ready": get("inference", "server_ready", "Takes jobs.", ANY_JSON, **NO_TOKEN),
    "/v2/repository/index": {
        "post": operation(
            "inference",
            "repository_index",
            "Lists the stored models.",
            {"200": response("OK", {"application/json": {"schema": list_of(OBJECT)}})},
            requestBody={
                "content": {"application/json": {"schema": record({}, {"ready": BOOLEAN})}}
            },
        )
    },
    "/v2/models/stats": get("inference", "all_stats", "Every stored model's stats.", ANY_JSON),
    **model_paths("/v2/models/{model}", ""),
    **model_paths("/v2/models/{model}/versions/{version}", "_by_version"),
}

SERVICE = {
    "/healthz": get("service", "health", "Alive.", as_json("Health"), **NO_TOKEN),
    "/readyz": get(
        "service", "readiness", "Takes jobs; 503 while draining.", as_json("Health"), **NO_TOKEN
    ),
    "/v1/info": get("service", "info", "Version, hardware and limits.", as_json("Info")),
    "/metrics": get("service", "metrics", "Metrics for Prometheus.", {"text/plain": {}}),
    "/openapi.json": get("service", "openapi", "This document.", ANY_JSON, **NO_TOKEN),
    "/client.js": get(
        "service", "client", "The JavaScript client.", {"text/javascript": {}}, **NO_TOKEN
    ),
    "/": get("service", "playground", "The playground.", {"text/html": {}}, **NO_TOKEN),
}

PATHS = JOBS | BUNDLES | INFERENCE | SERVICE
