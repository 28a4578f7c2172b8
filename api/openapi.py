"""Assembles the OpenAPI document."""

import re

import op_schemas
import routes
import schemas
from schemas import BOOLEAN, INTEGER, NUMBER, STRING, Json, map_of, one_word, ref

DESCRIPTION = (
    "Convolution and pooling over HTTP, forward and backward. The schemas give each word's usual "
    "spelling, but words are read in any letter case. A param or a stored tensor that a schema "
    "requires may come in the query string instead."
)

PATH_PARAMETERS = {
    "op": ref("OpName"),
    "name": ref("BundleName"),
    "bundle": ref("BundleName"),
    "model": schemas.described(STRING, "An op, or a bundle that holds a graph."),
    "version": one_word(["1"]),
}

QUERY_PARAMETERS = {
    "format": (
        one_word(
            ["json", "safetensors", "npy", "npz", "csv", "jpeg", "png", "tiff", "wav", "flac"]
        ),
        "The response's format. By default that of `Accept`, else that of the request.",
    ),
    "result_dtype": (schemas.DTYPE, "Rounds and saturates the result, or a file's samples, to it."),
    "normalize": (
        {**BOOLEAN, "default": False},
        "Stretches the result to its samples' range, instead of clipping it.",
    ),
    "quality": ({**INTEGER, "minimum": 1, "maximum": 100, "default": 95}, "Of a JPEG result."),
    "sample_rate": (
        {**INTEGER, "minimum": 1},
        "Of a sound result, in hertz. Nothing is resampled.",
    ),
    "with_alpha": ({**BOOLEAN, "default": False}, "Makes an image's alpha one of its channels."),
    "stream": (
        {**BOOLEAN, "default": True},
        "With false the job finishes before the response starts, which has `Server-Timing`.",
    ),
    "nested": ({**BOOLEAN, "default": False}, "Nests JSON data to its shape."),
    "top": (
        {"type": "integer", "minimum": 1},
        "Answers with this many of each output's best classes, as JSON, in place of the tensors.",
    ),
    "profile": (
        {**BOOLEAN, "default": False},
        "Adds each step's kernel and time, as `profile` or as `__metadata__.profile`.",
    ),
    "gradients": (
        STRING,
        "Names with commas between them, each of which adds an output `grad_NAME`. `*` is every "
        "stored weight.",
    ),
    "loss": (STRING, "A loss op, whose mean between the only output and `target` is `loss`."),
    "timeout": ({**NUMBER, "exclusiveMinimum": 0}, "Shortens the job's deadline, in seconds."),
    "params": (
        map_of(STRING),
        "Params as JSON, comma lists or words (`padding=1,2`), and stored tensors as inputs "
        "(`weight=bundle/tensor`). A graph takes `dtype`, and `outputs=a,b` for any of its values.",
    ),
}


def path_item(path: str, operations: Json) -> Json:
    parameters = [
        {"name": name, "in": "path", "required": True, "schema": PATH_PARAMETERS[name]}
        for name in re.findall(r"{(\w+)}", path)
    ]
    return {"parameters": parameters, **operations} if parameters else operations


def components(ops: list[Json]) -> Json:
    named = {
        "OpName": one_word(op["name"] for op in ops),
        "BundleName": {**STRING, "pattern": "^[A-Za-z0-9][A-Za-z0-9._-]{0,127}$"},
        **schemas.COMMON,
    }
    for op in ops:
        named[f"{op['name']}_job"] = op_schemas.job_schema(op)
        named[f"{op['name']}_result"] = op_schemas.result_schema(op)
    return {
        "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        "parameters": {
            name: {"name": name, "in": "query", "description": about, "schema": schema}
            for name, (schema, about) in QUERY_PARAMETERS.items()
        },
        "headers": routes.HEADERS,
        "responses": routes.ERRORS,
        "schemas": named,
    }


def document(ops: list[Json], version: str) -> Json:
    paths = routes.PATHS | {f"/v1/ops/{op['name']}": routes.op_path(op) for op in ops}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "convd",
            "version": version,
            "description": DESCRIPTION,
            "license": {"name": "MIT", "identifier": "MIT"},
        },
        "servers": [{"url": "/"}],
        # A token is needed only by a daemon that was started with --token-file.
        "security": [{}, {"token": []}],
        "paths": {path: path_item(path, operations) for path, operations in paths.items()},
        "components": components(ops),
    }
