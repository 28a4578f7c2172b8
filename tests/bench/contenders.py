"""One layer as each contender runs it. A contender is a function that returns one run's seconds."""

import json
import math
import re
import time
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
import scipy.fft
import scipy.signal
import torch
from bench import engines
from support import wire

# How long a peer's threads may go on spinning after its turn; bench.mk sets it for OpenMP.
SETTLE_SECONDS = 0.012
# A turn ends after this much measured time, or this much time on the clock.
TURN_SECONDS, LONGEST_TURN_SECONDS = 0.02, 0.1


@dataclass
class Layer:
    name: str
    kind: str
    op: str
    input: list
    params: dict
    weight: list | None = None
    tensors: dict = field(default_factory=dict)

    @property
    def rank(self):
        return len(self.input) - 2

    def per_axis(self, name, default):
        value = self.params.get(name, default)
        return value if isinstance(value, list) else [value] * self.rank

    def fill(self, dtype=np.float32):
        random = np.random.default_rng(0)
        self.tensors = {"input": random.standard_normal(self.input, dtype)}
        if self.weight:
            self.tensors["weight"] = random.standard_normal(self.weight, dtype)
        output = torch_forward(self)()
        self.tensors["grad_output"] = random.standard_normal(output.shape, dtype)
        if self.op.startswith("max"):
            self.tensors["indices"] = torch_forward(self, return_indices=True)()[1].numpy()
        return self


def load_layers(file_name):
    rows = json.loads((Path(__file__).parent / file_name).read_text())
    return [Layer(kind=row.pop("class"), **row) for row in rows]


def timed(function):
    def run():
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    return run


def torch_forward(layer, **extra):
    names = ("input", "weight") if layer.weight else ("input",)
    arguments = [torch.from_numpy(layer.tensors[name]) for name in names]
    function = getattr(torch.nn.functional, layer.op)
    return lambda: function(*arguments, **layer.params, **extra)


def torch_backward(layer):
    """The operator that autograd would call, without autograd's own cost."""
    given = {name: torch.from_numpy(array) for name, array in layer.tensors.items()}
    gradient, image = given["grad_output"], given["input"]
    padding, dilation = layer.per_axis("padding", 0), layer.per_axis("dilation", 1)
    if layer.weight:
        window = layer.per_axis("stride", 1), padding, dilation
        roles = "transpose" in layer.op, layer.per_axis("output_padding", 0)
        rest = *window, *roles, layer.params.get("groups", 1), [True, True, False]
        return lambda: torch.ops.aten.convolution_backward(
            gradient, image, given["weight"], None, *rest
        )[:2]
    kernel = layer.per_axis("kernel_size", None)
    window = kernel, layer.per_axis("stride", kernel), padding
    if "indices" in given:
        operator = getattr(torch.ops.aten, f"{layer.op}_with_indices_backward")
        return lambda: [operator(gradient, image, *window, dilation, False, given["indices"])]
    operator = getattr(torch.ops.aten, f"{layer.op}_backward")
    return lambda: [operator(gradient, image, *window, False, True, None)]


def onnx_node(layer):
    attributes = {"pads": layer.per_axis("padding", 0) * 2}
    if not layer.weight:
        kernel = layer.per_axis("kernel_size", None)
        attributes |= {"kernel_shape": kernel, "strides": layer.per_axis("stride", kernel)}
        if layer.op.startswith("max"):
            return onnx.helper.make_node("MaxPool", ["x"], ["y"], **attributes)
        return onnx.helper.make_node("AveragePool", ["x"], ["y"], count_include_pad=1, **attributes)
    attributes |= {
        "strides": layer.per_axis("stride", 1),
        "dilations": layer.per_axis("dilation", 1),
        "group": layer.params.get("groups", 1),
    }
    if "transpose" not in layer.op:
        return onnx.helper.make_node("Conv", ["x", "w"], ["y"], **attributes)
    attributes["output_padding"] = layer.per_axis("output_padding", 0)
    return onnx.helper.make_node("ConvTranspose", ["x", "w"], ["y"], **attributes)


def onnx_model(layer):
    """The weights are constants of the model, so an engine packs them before it is timed."""
    describe = onnx.helper.make_tensor_value_info
    weights = [onnx.numpy_helper.from_array(layer.tensors["weight"], "w")] if layer.weight else []
    graph = onnx.helper.make_graph(
        [onnx_node(layer)],
        "layer",
        [describe("x", onnx.TensorProto.FLOAT, layer.input)],
        [describe("y", onnx.TensorProto.FLOAT, None)],
        weights,
    )
    opsets = [onnx.helper.make_opsetid("", 17)]
    return onnx.helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()


def scipy_passes(layer, convolve, threads):
    """Forward and backward for a filter on each channel, which is all that SciPy's FFT does."""
    axes = tuple(range(2, len(layer.input)))
    image, gradient = layer.tensors["input"], layer.tensors["grad_output"]
    weight = layer.tensors["weight"].swapaxes(0, 1)
    padding = [(0, 0), (0, 0), *((side, side) for side in layer.per_axis("padding", 0))]

    def forward():
        with scipy.fft.set_workers(threads):
            return convolve(np.pad(image, padding), np.flip(weight, axes), "valid", axes)

    def backward():
        with scipy.fft.set_workers(threads):
            taps = convolve(np.pad(image, padding), np.flip(gradient, axes), "valid", axes)
            return convolve(gradient, weight, "full", axes), taps.sum(0)

    return {"forward": forward, "backward": backward}


def peers(layer, direction, threads):
    found = {"PyTorch": (torch_forward if direction == "forward" else torch_backward)(layer)}
    if direction == "forward":
        given = onnx_model(layer), layer.tensors["input"], threads
        found["ONNX Runtime"] = engines.onnx_runtime_runner(*given)
        found["OpenVINO"] = engines.openvino_runner(*given)
    per_channel = layer.weight and layer.weight[:2] == [layer.input[1], 1]
    if per_channel and not {"stride", "dilation"} & layer.params.keys():
        for convolve in (scipy.signal.fftconvolve, scipy.signal.oaconvolve):
            found[f"SciPy {convolve.__name__}"] = scipy_passes(layer, convolve, threads)[direction]
    return {name: timed(function) for name, function in found.items()}


class ConvdJob:
    """A contender whose time is the daemon's own `compute` figure."""

    def __init__(self, daemon, layer, direction, channels_last=False):
        self.daemon, self.op, params = daemon, layer.op, dict(layer.params)
        tensors = {k: v for k, v in layer.tensors.items() if k in ("input", "weight")}
        if direction == "backward":
            self.op += "_backward"
            tensors = dict(layer.tensors)
            params["outputs"] = ["grad_input", "grad_weight"] if layer.weight else ["grad_input"]
        if channels_last:
            params["layout"] = "channels_last"
            tensors = {k: v if k == "weight" else np.moveaxis(v, 1, -1) for k, v in tensors.items()}
        if direction == "backward" and not layer.weight:
            params["input_shape"] = list(tensors.pop("input").shape)
        self.body = wire.pack(dict(sorted(tensors.items(), key=lambda t: -t[1].itemsize)), params)
        self.plan = self.post("plan").json()
        self.reply = self.post("ops")
        self.bytes_moved = len(self.body) + len(self.reply.body)

    def post(self, route):
        path = f"/v1/{route}/{self.op}?stream=false"
        reply = self.daemon.post(path, self.body, {"Content-Type": wire.SAFETENSORS})
        assert reply.status == 200, reply.body
        return reply

    def __call__(self):
        timing = self.post("ops").headers["Server-Timing"]
        return float(re.search(r"compute;dur=([\d.]+)", timing)[1]) / 1000


def check_against_torch(job, layer, direction):
    expected = [torch_forward(layer)()] if direction == "forward" else torch_backward(layer)()
    for actual, wanted in zip(job.reply.tensors().values(), expected, strict=True):
        error = np.abs(actual - wanted.numpy()).max() / wanted.abs().max().item()
        assert error < 2e-4, f"{layer.name}, {direction}: off by {error}"


def take_turn(contender, least_runs):
    times, end = [], time.perf_counter() + LONGEST_TURN_SECONDS
    while len(times) < least_runs or (sum(times) < TURN_SECONDS and time.perf_counter() < end):
        times.append(contender())
    return times


def race(contenders, rounds):
    """Each one's best time over interleaved turns, which are short so that all meet the machine's
    quiet moments. A turn counts measured time, so that sending tensors doesn't cost convd its
    runs. One that is far behind stops taking turns."""
    best = dict.fromkeys(contenders, math.inf)
    for lap in range(rounds):
        for name, contender in contenders.items():
            others = [best[other] for other in contenders if other not in (name, "convd")]
            if lap > 0 and best[name] > max(5 * min(others, default=math.inf), 0.2):
                continue
            time.sleep(SETTLE_SECONDS)
            least_runs = 1 if 0.2 < best[name] < math.inf else 2
            best[name] = min(best[name], *take_turn(contender, least_runs))
    return best
