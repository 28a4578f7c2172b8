"""The JSON Schemas that don't depend on an op, and the words to build schemas with."""

from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]

STRING: Json = {"type": "string"}
BOOLEAN: Json = {"type": "boolean"}
INTEGER: Json = {"type": "integer"}
NUMBER: Json = {"type": "number"}
COUNT: Json = {"type": "integer", "minimum": 0}
OBJECT: Json = {"type": "object"}

FLOAT_DTYPES = ["float32", "float64", "float16", "bfloat16"]
ERROR_CODES = {
    400: ["malformed_body"],
    401: ["unauthorized"],
    403: ["forbidden", "read_only"],
    404: ["not_found"],
    405: ["method_not_allowed"],
    406: ["not_acceptable"],
    408: ["request_timeout"],
    412: ["precondition_failed"],
    413: ["too_large"],
    415: ["unsupported_media_type"],
    422: ["invalid_shape", "invalid_param", "invalid_input"],
    500: ["internal"],
    503: ["overloaded", "draining"],
    504: ["deadline_exceeded"],
    507: ["store_full"],
}


def ref(name: str, section: str = "schemas") -> Json:
    return {"$ref": f"#/components/{section}/{name}"}


def described(schema: Json, description: str) -> Json:
    return {**schema, "description": description}


def any_of(*schemas: Json) -> Json:
    return {"anyOf": list(schemas)}


def nullable(schema: Json) -> Json:
    return any_of(*schema.get("anyOf", [schema]), {"type": "null"})


def one_word(words: Iterable[str]) -> Json:
    return {"type": "string", "enum": list(words)}


def list_of(item: Json, length: int | None = None) -> Json:
    bounds = {} if length is None else {"minItems": length, "maxItems": length}
    return {"type": "array", "items": item, **bounds}


def map_of(value: Json) -> Json:
    return {"type": "object", "additionalProperties": value}


def record(required: Json, optional: Json | None = None) -> Json:
    """An object with these keys and no others."""
    return {
        "type": "object",
        "properties": {**required, **(optional or {})},
        **({"required": list(required)} if required else {}),
        "additionalProperties": False,
    }


DTYPE = described(STRING, "NumPy's name, such as `float32` or `uint8`. `f32` and `FP32` work too.")
SHAPED = {"dtype": STRING, "shape": ref("Shape")}
TENSORS = {
    "Shape": {**list_of(COUNT), "maxItems": 8},
    "Number": any_of(NUMBER, one_word(["NaN", "Infinity", "-Infinity"])),
    "Values": described(
        any_of(ref("Number"), BOOLEAN, list_of(ref("Values"))), "Row-major values, flat or nested."
    ),
    "Tensor": any_of(
        ref("Values"),
        record({"data": ref("Values")}, {"shape": ref("Shape"), "dtype": DTYPE}),
        record(
            {
                "shape": ref("Shape"),
                "dtype": DTYPE,
                "base64": described(STRING, "Little-endian, row-major bytes."),
            }
        ),
        record({"ref": described(STRING, "A stored tensor, as `bundle/tensor`.")}),
    ),
    "PlanTensor": any_of(ref("Tensor"), record({"shape": ref("Shape")}, {"dtype": DTYPE})),
    "Output": record({**SHAPED, "data": ref("Values")}),
    "Safetensors": {
        "contentMediaType": "application/x-safetensors",
        "description": "Tensors by name. `__metadata__` may hold `params` or `graph` as JSON text.",
    },
    "Multipart": described(
        OBJECT,
        "A `.npy`, JSON, image, sound or CSV part for each tensor, `.npz` files, a JSON `params` "
        "or `graph`, or plain fields.",
    ),
}

STEP_PLAN = {
    "outputs": map_of(record(SHAPED, {"name": described(STRING, "Its name in a graph.")})),
    "padding": described(list_of(list_of(INTEGER, 2)), "[before, after] for each padded axis."),
    "algorithm": STRING,
    "flops": described(NUMBER, "Textbook operations, two for a multiply-add."),
}
PLACE = {"memory_bytes": NUMBER, "device": described(STRING, "Where it runs: cpu or cuda:N.")}
KERNEL = {"kernel": described(STRING, "The code that runs it. The names may change.")}
IF_ANY = {
    "device_memory_bytes": NUMBER,
    "files": described(map_of(record(SHAPED)), "The tensors that its images and sounds become."),
}
JOBS = {
    "Job": record({"inputs": map_of(nullable(ref("Tensor")))}, {"params": OBJECT}),
    "PlanJob": record({"inputs": map_of(nullable(ref("PlanTensor")))}, {"params": OBJECT}),
    "Profile": list_of(
        record(
            {"op": STRING, "shape": ref("Shape"), **KERNEL, "flops": NUMBER, "ms": NUMBER},
            {"step": COUNT, "name": STRING, "fused": list_of(STRING)},
        )
    ),
    "Top": map_of(
        list_of(list_of(record({"index": COUNT, "score": ref("Number")}, {"label": STRING})))
    ),
    "Result": any_of(
        record({"outputs": map_of(ref("Output"))}, {"profile": ref("Profile")}),
        record({"top": ref("Top")}, {"profile": ref("Profile")}),
    ),
    "Plan": record({**STEP_PLAN, **KERNEL, **PLACE}, IF_ANY),
}

STEP = record(
    {
        "op": ref("OpName"),
        "inputs": described(
            map_of(nullable(any_of(STRING, NUMBER, list_of(any_of(STRING, NUMBER))))),
            "Each is a request's tensor, an earlier step's output, `bundle/tensor` or a number; "
            "or a list of those, where the op takes several.",
        ),
        "outputs": described(map_of(nullable(STRING)), "The names that the results get."),
    },
    {"params": OBJECT},
)
GRAPH_PARAMS = record(
    {},
    {
        "dtype": one_word(FLOAT_DTYPES),
        "outputs": list_of(STRING),
        "gradients": described(
            any_of(list_of(STRING), STRING),
            "Each adds an output `grad_NAME`. `*` is every stored weight.",
        ),
        "loss": described(STRING, "A loss op, taken between the only output and `target`."),
    },
)
PLANNED_STEP = record(
    {"op": STRING, **STEP_PLAN},
    {
        **KERNEL,
        "device": PLACE["device"],
        "unused": described(BOOLEAN, "No output depends on it, so it doesn't run."),
        "fused_into": described(COUNT, "The step that does this one's work."),
        "kept_as": described(STRING, "The layout in which the result passes to later steps."),
        "step": described(COUNT, "Of a gradient step: the forward step that it belongs to."),
    },
)
GRAPHS = {
    "Graph": record({"steps": list_of(STEP), "outputs": list_of(STRING)}),
    "GraphJob": record(
        {"graph": ref("Graph")}, {"inputs": map_of(ref("Tensor")), "params": GRAPH_PARAMS}
    ),
    "GraphPlanJob": record(
        {"graph": ref("Graph")}, {"inputs": map_of(ref("PlanTensor")), "params": GRAPH_PARAMS}
    ),
    "GraphPlan": record(
        {
            "outputs": map_of(record(SHAPED)),
            "steps": list_of(PLANNED_STEP),
            "flops": NUMBER,
            **PLACE,
        },
        {"gradient_steps": list_of(PLANNED_STEP), **IF_ANY},
    ),
}

BUNDLE_STATES = [
    "ready",
    "loading",
    "being_written",
    "damaged",
    "unreadable",
    "no_room",
    "bad_name",
]
SIDES = any_of(COUNT, list_of(COUNT, 2))
PER_CHANNEL = any_of(NUMBER, list_of(NUMBER))
INPUT_CONFIG = {
    "channels": one_word(["rgb", "bgr", "grey", "gray"]),
    "resize": described(SIDES, "The shorter side, or [height, width]."),
    "interpolation": one_word(["bilinear", "bicubic"]),
    "crop": SIDES,
    "scale": described(NUMBER, "Multiplies the samples. By default they come to 0..1."),
    "mean": PER_CHANNEL,
    "std": PER_CHANNEL,
}
OUTPUT_CONFIG = {"softmax": BOOLEAN, "labels": list_of(STRING)}
PORT_SHAPE = described(nullable(list_of(INTEGER)), "-1 is a free size, and null any shape.")
PORTS = map_of(record({"dtype": STRING, "shape": PORT_SHAPE}))
BUNDLES = {
    "Config": record(
        {},
        {"inputs": map_of(record({}, INPUT_CONFIG)), "outputs": map_of(record({}, OUTPUT_CONFIG))},
    ),
    "Model": record(
        {
            "inputs": PORTS,
            "outputs": PORTS,
            "tensors": map_of(record(SHAPED)),
            "config": ref("Config"),
        }
    ),
    "BundleContents": record(
        {},
        {
            "inputs": map_of(ref("Tensor")),
            "params": OBJECT,
            "graph": ref("Graph"),
            "config": ref("Config"),
        },
    ),
    "Bundle": record(
        {
            "name": STRING,
            "bytes": COUNT,
            "etag": described(STRING, "Empty if no version is loaded."),
            "model": described(BOOLEAN, "Whether it holds a graph."),
            "state": described(one_word(BUNDLE_STATES), "Of its file."),
            "tensors": map_of(record(SHAPED)),
        },
        {"detail": described(STRING, "Why its file is not loaded.")},
    ),
    "Bundles": record({"bundles": list_of(ref("Bundle"))}),
}

NAMED = {"name": STRING, "description": STRING}
PARAM = record(
    {**NAMED, "type": STRING, "required": BOOLEAN, "default": {}},
    {"words": list_of(STRING), "minimum": INTEGER, "null_items": BOOLEAN, "may_be_empty": BOOLEAN},
)
SERVICE = {
    "Op": record(
        {
            "name": ref("OpName"),
            "summary": STRING,
            "inputs": list_of(
                record({**NAMED, "required": BOOLEAN}, {"dtype": STRING, "list": BOOLEAN})
            ),
            "params": list_of(PARAM),
            "outputs": list_of(record({**NAMED, "default": BOOLEAN}, {"dtype": STRING})),
            "example": ref("Job"),
        },
        {"spatial_axes": COUNT},
    ),
    "Ops": record({"ops": list_of(ref("Op"))}),
    "Health": record({"status": {"const": "ok"}}),
    "Info": {
        **record(
            {
                **dict.fromkeys(["version", "isa", "openblas_core", "device"], STRING),
                "threads": COUNT,
                "limits": map_of(NUMBER),
            }
        ),
        "additionalProperties": True,
    },
    "Problem": record(
        {
            "status": {"type": "integer", "enum": list(ERROR_CODES)},
            "title": STRING,
            "code": one_word(code for codes in ERROR_CODES.values() for code in codes),
            "detail": described(STRING, "What was expected and what came."),
        },
        {"field": described(STRING, "The part at fault, such as `inputs.weight`.")},
    ),
}

V2_PORT = {"name": STRING, "datatype": STRING, "shape": list_of(INTEGER)}
V2_PORTS = list_of(record(V2_PORT, {"optional": BOOLEAN}))
V2_TENSORS = list_of(
    record(V2_PORT, {"data": any_of(ref("Values"), list_of(STRING)), "parameters": OBJECT})
)
INFERENCE = {
    "InferenceServer": record({"name": STRING, "version": STRING, "extensions": list_of(STRING)}),
    "InferenceModel": record(
        {
            "name": STRING,
            "versions": list_of(STRING),
            "platform": STRING,
            "inputs": V2_PORTS,
            "outputs": V2_PORTS,
        }
    ),
    "InferenceRequest": record(
        {"inputs": V2_TENSORS},
        {
            "id": STRING,
            "parameters": described(OBJECT, "The op's params. A list is a string, as in a query."),
            "outputs": list_of(record({"name": STRING}, {"parameters": OBJECT})),
        },
    ),
    "InferenceResponse": record(
        {"model_name": STRING, "model_version": STRING, "outputs": V2_TENSORS}, {"id": STRING}
    ),
    "InferenceError": record({"error": STRING}),
}

COMMON = {**TENSORS, **JOBS, **GRAPHS, **BUNDLES, **SERVICE, **INFERENCE}
