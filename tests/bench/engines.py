"""An ONNX model in each peer, at its best: fixed shapes, float32, and no needless copy."""

import copy

import onnx
import onnxruntime
import openvino
import torch
from torch.fx.experimental.optimization import fuse

VERSIONS = (
    f"ONNX Runtime {onnxruntime.__version__}, OpenVINO {openvino.__version__.partition('-')[0]}, "
    f"PyTorch {torch.__version__}."
)


def with_fixed_input(model, shape):
    proto = onnx.load_from_string(model)
    for dim, size in zip(proto.graph.input[0].type.tensor_type.shape.dim, shape, strict=True):
        dim.dim_value = size
    return proto.SerializeToString()


def onnx_runtime_runner(model, x, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, options)
    feed = {session.get_inputs()[0].name: x}
    return lambda: session.run(None, feed)[0]


def openvino_compile(model, threads, hint):
    """Left to itself, it would pick bfloat16 where the processor has it."""
    core = openvino.Core()
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": hint,
    }
    return core.compile_model(core.read_model(model), "CPU", settings)


def openvino_runner(model, x, threads):
    request = openvino_compile(model, threads, "LATENCY").create_infer_request()
    request.set_input_tensor(openvino.Tensor(x, shared_memory=True))
    return lambda: request.infer(share_outputs=True)[0]


def fold_batch_norms(network):
    """Only a network that FX can trace."""
    try:
        return fuse(network).eval()
    except (torch.fx.proxy.TraceError, TypeError):
        return network


def torch_runners(network, x):
    """The input is already in the network's memory format when the clock starts."""
    last = {4: [torch.channels_last], 5: [torch.channels_last_3d]}.get(x.ndim, [])
    folded, runners = fold_batch_norms(network), {}
    for layout in (torch.contiguous_format, *last):
        own = copy.deepcopy(folded).to(memory_format=layout)
        batch = torch.from_numpy(x).contiguous(memory_format=layout)
        runners[layout] = torch.inference_mode()(lambda own=own, batch=batch: own(batch).numpy())
    return runners
