"""conv2d as a FastAPI and PyTorch server that takes convd's bodies, made as fast as is usual: it
validates nothing, skips FastAPI's encoder and thread pool, and keeps no access log."""

import json
import os
import struct

import safetensors.torch
import torch
from fastapi import FastAPI, Request, Response
from support.wire import SAFETENSORS

app = FastAPI()
torch.set_num_threads(int(os.environ["PEER_THREADS"]))


@torch.inference_mode()
def convolve(tensors, params):
    return torch.nn.functional.conv2d(tensors["input"], tensors["weight"], **params)


def answer_safetensors(body):
    header = json.loads(body[8 : 8 + struct.unpack_from("<Q", body)[0]])
    output = convolve(safetensors.torch.load(body), json.loads(header["__metadata__"]["params"]))
    return Response(safetensors.torch.save({"output": output}), media_type=SAFETENSORS)


def answer_json(body):
    job = json.loads(body)
    tensors = {
        name: torch.tensor(given["data"], dtype=torch.float32).reshape(given["shape"])
        for name, given in job["inputs"].items()
    }
    output = convolve(tensors, job["params"])
    result = {"dtype": "float32", "shape": output.shape, "data": output.flatten().tolist()}
    return Response(json.dumps({"outputs": {"output": result}}), media_type="application/json")


@app.post("/v1/ops/conv2d")
async def conv2d(request: Request):
    binary = request.headers.get("Content-Type") == SAFETENSORS
    return (answer_safetensors if binary else answer_json)(await request.body())
