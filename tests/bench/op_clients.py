"""One job through each client. A client is a context manager that gives a function: from a request
to a contender, which returns one run's seconds. A failed job raises."""

import contextlib
import ctypes
import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import convd
import numpy as np
from bench.contenders import timed
from support import wire
from support.convctl import client_env
from support.daemon import BUILD

C_DTYPES = {"float32": 3, "bool": 5, "int64": 13}
V2_DTYPES = {"float32": "FP32", "bool": "BOOL", "int64": "INT64"}


@dataclass
class Request:
    op: str
    arrays: dict[str, np.ndarray]
    params: dict
    file: Path  # The same job as safetensors.


class CTensor(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("dtype", ctypes.c_int),
        ("rank", ctypes.c_int),
        ("shape", ctypes.c_int64 * 8),
        ("data", ctypes.c_void_p),
    )


def whole_process(*command):
    options = {"stdout": subprocess.DEVNULL, "env": client_env(), "check": True}
    return timed(lambda: subprocess.run(command, **options))


@contextlib.contextmanager
def curl(daemon):
    flags = "--silent", "--fail", "--noproxy", "*", "--data-binary"
    yield lambda job: whole_process("curl", *flags, f"@{job.file}", f"{daemon.url}/v1/ops/{job.op}")


@contextlib.contextmanager
def convctl(daemon):
    flags = "--url", daemon.url, "--format", "safetensors"
    yield lambda job: whole_process(BUILD / "convctl", "run", job.op, job.file, *flags)


@contextlib.contextmanager
def c_library(daemon):
    library = ctypes.CDLL(str(BUILD / "libconvd.so.0"))
    library.convd_client_create.restype = library.convd_job_create.restype = ctypes.c_void_p
    client = ctypes.c_void_p(library.convd_client_create(daemon.url.encode(), b""))

    def contender(request):
        tensors = [
            CTensor(name.encode(), C_DTYPES[x.dtype.name], x.ndim, x.shape, x.ctypes.data)
            for name, x in request.arrays.items()
        ]
        op, params = request.op.encode(), json.dumps(request.params).encode()

        def run():
            job, result = ctypes.c_void_p(library.convd_job_create()), ctypes.c_void_p()
            for tensor in tensors:
                library.convd_job_add(job, ctypes.byref(tensor))
            library.convd_job_set_params(job, params)
            status = library.convd_run(client, op, job, ctypes.byref(result))
            library.convd_result_free(result)
            library.convd_job_free(job)
            assert status == 0, request.op

        return timed(run)

    yield contender
    library.convd_client_free(client)


@contextlib.contextmanager
def python(daemon):
    with convd.Client(daemon.url, token="") as client:
        yield lambda job: timed(lambda: client.run(job.op, job.arrays, **job.params))


@contextlib.contextmanager
def javascript(daemon):
    command = "node", Path(__file__).with_name("op_client.mjs"), daemon.url
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=client_env(), **pipes) as node:

        def ask(message):
            print(json.dumps(message), file=node.stdin, flush=True)
            return float(node.stdout.readline())

        def contender(job):
            inputs = {name: (x.dtype.name, x.shape) for name, x in job.arrays.items()}
            ask({"op": job.op, "params": job.params, "inputs": inputs, "file": str(job.file)})
            return lambda: ask(None)

        yield contender


@contextlib.contextmanager
def inference_protocol(daemon):
    """With the binary extension, and no client library's own cost."""

    def contender(job):
        inputs = [
            {"name": name, "shape": x.shape, "datatype": V2_DTYPES[x.dtype.name]}
            | {"parameters": {"binary_data_size": x.nbytes}}
            for name, x in job.arrays.items()
        ]
        params = {k: json.dumps(v) if isinstance(v, list) else v for k, v in job.params.items()}
        head = json.dumps({"inputs": inputs, "parameters": params | {"binary_data_output": True}})
        body = b"".join([head.encode(), *(x.tobytes() for x in job.arrays.values())])
        headers = {"Inference-Header-Content-Length": len(head)}
        return timed(lambda: post(connection, f"/v2/models/{job.op}/infer", body, headers))

    with contextlib.closing(daemon.connect()) as connection:
        yield contender


def post(connection, path, body, headers=None):
    connection.request("POST", path, body, headers or {"Content-Type": wire.SAFETENSORS})
    response = connection.getresponse()
    content = response.read()
    assert response.status == 200, (path, content[:500])
    return response, content


CLIENTS = {
    "C": c_library,
    "Python": python,
    "JavaScript": javascript,
    "/v2": inference_protocol,
    "curl": curl,
    "convctl": convctl,
}
