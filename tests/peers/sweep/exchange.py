"""Sends a job in one of the forms that the daemon reads, and judges the answer."""

import base64
import json
import shlex
from dataclasses import dataclass
from urllib.parse import urlencode

import safetensors.torch
import torch
from peers.sweep.jobs import job_dtype
from support import wire
from support.daemon import BUILD

LONGEST_PRINTED_BODY = 3000
# The largest error allowed, as a share of the largest exact value.
TOLERANCE = {torch.float64: 1e-12}
FLOAT32_TOLERANCE = 1e-4


@dataclass
class Request:
    path: str
    media_type: str
    body: bytes
    dtype: torch.dtype

    def send(self, daemon):
        return daemon.post(self.path, self.body, {"Content-Type": self.media_type})

    def as_curl(self, name):
        """A command that repeats the request. A long or binary body goes in a file."""
        if self.media_type == wire.SAFETENSORS or len(self.body) > LONGEST_PRINTED_BODY:
            file = BUILD / "mismatches" / name
            file.parent.mkdir(exist_ok=True)
            file.write_bytes(self.body)
            data = f"@{file}"
        else:
            data = self.body.decode()
        url, header = f"localhost:2668{self.path}", f"Content-Type: {self.media_type}"
        return shlex.join(["curl", "-g", url, "-H", header, "--data-binary", data])


def name_of(dtype):
    return str(dtype).removeprefix("torch.")


def json_tensor(dice, tensor, typed):
    shape = list(tensor.shape)
    if not typed:
        nests = tensor.numel() > 0 and tensor.ndim > 0 and dice.chance(0.7)
        return tensor.tolist() if nests else {"shape": shape, "data": tensor.flatten().tolist()}
    described = {"shape": shape, "dtype": name_of(tensor.dtype)}
    if dice.chance(0.5):
        return described | {"data": tensor.flatten().tolist()}
    raw = tensor.flatten().view(torch.uint8).numpy().tobytes() if tensor.numel() else b""
    return described | {"base64": base64.b64encode(raw).decode()}


def query_value(dice, value):
    is_flat_list = isinstance(value, list) and len(value) > 1 and not isinstance(value[0], list)
    if is_flat_list and dice.chance(0.7):
        return ",".join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value)


def request_for(job, dice):
    inputs = {name: tensor.contiguous().clone() for name, tensor in job.inputs.items()}
    in_query = dice.some(dice.choice([0, 0, 0.5]), **job.params)
    params = {name: value for name, value in job.params.items() if name not in in_query}
    query = {name: query_value(dice, value) for name, value in in_query.items()}
    query |= dice.some(0.2, stream="false")
    dtype = job_dtype(tensor for name, tensor in inputs.items() if name != "indices")
    dtype = getattr(torch, job.params["dtype"]) if "dtype" in job.params else dtype
    if job.large or dice.chance(0.4):
        media_type = wire.SAFETENSORS
        body = safetensors.torch.save(inputs, {"params": json.dumps(params)})
    else:
        media_type = "application/json"
        typed = dice.chance(0.4) or (dtype != torch.float32 and "dtype" not in job.params)
        tensors = {name: json_tensor(dice, tensor, typed) for name, tensor in inputs.items()}
        body = json.dumps({"inputs": tensors, "params": params}, separators=(",", ":")).encode()
        query |= dice.some(0.2, nested="true")
    path = f"/v1/ops/{job.op}" + (f"?{urlencode(query)}" if query else "")
    return Request(path, media_type, body, dtype)


def outputs_of(reply):
    if reply.headers.get_content_type() == wire.SAFETENSORS:
        return safetensors.torch.load(reply.body)
    return {
        name: torch.from_numpy(wire.from_json(tensor)).to(getattr(torch, tensor["dtype"]))
        for name, tensor in reply.json()["outputs"].items()
    }


def difference(actual, expected, exact=False):
    """Says how an output falls short of the exact one, if it does."""
    if actual.shape != expected.shape:
        return f"has shape {list(actual.shape)}, not {list(expected.shape)}"
    if not actual.is_floating_point() or exact:
        expected, allowed = expected.to(actual.dtype).double(), 0.0
    else:
        magnitudes = expected.abs().nan_to_num(0, 0, 0)
        largest = magnitudes.max() if magnitudes.numel() else 0.0
        allowed = TOLERANCE.get(actual.dtype, FLOAT32_TOLERANCE) * largest
        if actual.dtype.itemsize == 2:
            limits = torch.finfo(actual.dtype)
            allowed = allowed + (magnitudes + allowed).clamp(min=limits.tiny) * limits.eps / 2
    actual = actual.double()
    agrees = (actual == expected) | (actual.isnan() & expected.isnan())
    wrong = ~(agrees | ((actual - expected).abs() <= allowed))
    if not wrong.any():
        return None
    place = tuple(wrong.nonzero()[0].tolist())
    return (
        f"is wrong in {int(wrong.sum())} of {wrong.numel()} places, first at {list(place)}: "
        f"{actual[place].item()}, not {expected[place].item()}"
    )


def mismatch(job, request, reply):
    if reply.status != 200:
        return f"refused: {reply.body.decode()}"
    outputs = outputs_of(reply)
    if outputs.keys() != job.expected.keys():
        return f"gave {sorted(outputs)}, not {sorted(job.expected)}"
    for name, actual in outputs.items():
        due = job.expected[name]
        dtype = request.dtype if due.is_floating_point() else due.dtype
        if actual.dtype != dtype:
            return f"{name} is {name_of(actual.dtype)}, not {name_of(dtype)}"
        if fault := difference(actual, job.expected[name], job.exact):
            return f"{name} {fault}"
    return None
