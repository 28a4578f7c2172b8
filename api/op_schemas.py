"""An op's request and result schemas, from its entry in GET /v1/ops."""

from schemas import (
    BOOLEAN,
    FLOAT_DTYPES,
    INTEGER,
    STRING,
    Json,
    any_of,
    described,
    list_of,
    nullable,
    one_word,
    record,
    ref,
)


def value_schema(op: Json, param: Json) -> Json:
    integer = {**INTEGER, "minimum": param["minimum"]} if "minimum" in param else INTEGER
    item = nullable(integer) if param.get("null_items") else integer
    axes, words = op.get("spatial_axes"), one_word(param.get("words", []))
    side = any_of(integer, list_of(integer, 2))
    lengths = sorted({0, 1, axes} if param.get("may_be_empty") else {1, axes}) if axes else [None]
    return {
        "boolean": BOOLEAN,
        "integer": integer,
        "number": ref("Number"),
        "word": words,
        "letters": STRING,
        "dtype": one_word(FLOAT_DTYPES),
        "per_axis": any_of(integer, *(list_of(item, length) for length in lengths)),
        "padding": any_of(integer, *(list_of(side, length) for length in lengths), words),
        "integers": list_of(item),
        "axes": any_of(integer, list_of(item)),
        "numbers": any_of({"type": "number"}, list_of({"type": "number"})),
        "outputs": {**list_of(one_word(port["name"] for port in op["outputs"])), "minItems": 1},
    }[param["type"]]


def param_schema(op: Json, param: Json) -> Json:
    default = {} if param["default"] is None else {"default": param["default"]}
    return {**value_schema(op, param), **default}


def members(entries: list[Json], schemas: list[Json]) -> Json:
    """An object with a key for each entry. Null leaves an optional one out."""
    required, optional = {}, {}
    for entry, schema in zip(entries, schemas):
        if entry["required"]:
            required[entry["name"]] = described(schema, entry["description"])
        else:
            default = {"default": schema.pop("default")} if "default" in schema else {}
            optional[entry["name"]] = described(nullable(schema) | default, entry["description"])
    return record(required, optional)


def input_schema(op: Json) -> Json:
    """The items of a list are named NAME.0, NAME.1 and so on."""
    lists = [port["name"] for port in op["inputs"] if port.get("list")]
    ports = [p | {"name": p["name"] + ".0"} if p["name"] in lists else p for p in op["inputs"]]
    items = {rf"^{name}\.[1-9][0-9]*$": ref("Tensor") for name in lists}
    schema = members(ports, [ref("Tensor") for _ in ports])
    return schema | ({"patternProperties": items} if items else {})


def job_schema(op: Json) -> Json:
    inputs = input_schema(op)
    params = members(op["params"], [param_schema(op, param) for param in op["params"]])
    if "required" in params:
        return record({"inputs": inputs, "params": params})
    return record({"inputs": inputs}, {"params": params})


def result_schema(op: Json) -> Json:
    ports = {port["name"]: described(ref("Output"), port["description"]) for port in op["outputs"]}
    return record({"outputs": record({}, ports)})
