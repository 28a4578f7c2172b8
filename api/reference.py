"""The generated part of docs/ops.md: a section for each family of ops."""

import itertools
import json
import re

from schemas import Json

MARKER = "<!-- `make generate` writes the rest of this page from the op table. -->\n"
COMMON_PARAMS = ("dtype", "algorithm", "outputs")
TYPE_NAMES = {
    "per_axis": "per axis",
    "padding": "[padding](#padding)",
    "integers": "list of integers",
    "axes": "integer, or list of them",
    "numbers": "number or list",
}


def family_name(op: Json) -> str:
    return re.sub(r"\dd", "Nd", op["name"]) if "spatial_axes" in op else str(op["name"])


def param_type(param: Json) -> str:
    if param["type"] == "word":
        return ", ".join(f"`{word}`" for word in param["words"])
    least = f", from {param['minimum']}" if param.get("minimum", 0) > 0 else ""
    return TYPE_NAMES.get(param["type"], str(param["type"])) + least


def param_default(param: Json) -> str:
    if param["default"] is None:
        return "required" if param["required"] else ""
    return f"`{json.dumps(param['default'])}`"


def row(entry: Json, role: str, kind: str, default: str) -> str:
    return f"| `{entry['name']}` | {role} | {kind} | {default} | {entry['description']} |"


def tensor_type(port: Json) -> str:
    if port.get("list"):
        return "[list](#lists-of-tensors) of tensors"
    return f"{port['dtype']} tensor" if "dtype" in port else "tensor"


def section(name: str, op: Json) -> str:
    rows = ["| Name | Role | Type | Default | Meaning |", "|---|---|---|---|---|"]
    for port in op["inputs"]:
        rows.append(row(port, "input", tensor_type(port), "required" if port["required"] else ""))
    for param in op["params"]:
        if param["name"] not in COMMON_PARAMS:
            rows.append(row(param, "param", param_type(param), param_default(param)))
    for port in op["outputs"]:
        rows.append(row(port, "output", tensor_type(port), "" if port["default"] else "left out"))
    return "\n".join([f"### {name}", "", op["summary"], "", *rows, ""])


def rewrite(page: str, ops: list[Json]) -> str:
    families = {name: next(members) for name, members in itertools.groupby(ops, family_name)}
    index = ",\n".join(f"[`{name}`](#{name.lower()})" for name in families) + ".\n"
    sections = [section(name, op) for name, op in families.items()]
    return "\n".join([page[: page.index(MARKER)] + MARKER, index, *sections])
