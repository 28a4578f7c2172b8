"""Stores and runs ONNX models, and compares them with ONNX Runtime."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime

from support import graphs, wire


def parsed(signature, body, opset=19, initializers=None):
    model = onnx.parser.parse_model(
        f'<ir_version: 9, opset_import: ["": {opset}]> g {signature} {{{body}}}'
    )
    for name, values in (initializers or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(values), name))
    return model


def as_bytes(model):
    return model if isinstance(model, bytes) else model.SerializeToString()


def put(daemon, model, name="onnx"):
    return daemon.request("PUT", f"/v1/bundles/{name}", as_bytes(model))


def store(daemon, model, name="onnx"):
    reply = put(daemon, model, name)
    assert reply.status in (200, 201), reply.body


def run(daemon, inputs, name="onnx", query=""):
    return daemon.post(f"/v1/graph/{name}{query}", wire.pack(inputs), graphs.BINARY).tensors()


def runtime(model):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(as_bytes(model), options)


def compare(daemon, session, inputs, tolerance=1e-5, name="onnx"):
    """Gives the worst error, as a share of its output's largest magnitude."""
    actual, worst = run(daemon, inputs, name), 0.0
    for output, expected in zip(session.get_outputs(), session.run(None, inputs)):
        found = actual[output.name]
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), output.name
        scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=1e-30)
        np.testing.assert_allclose(found, expected, 0, tolerance * scale, err_msg=output.name)
        errors = np.abs(found[np.isfinite(found)].astype(float) - expected[np.isfinite(found)])
        worst = max(worst, errors.max(initial=0) / scale)
    return worst


def check(daemon, model, *requests, tolerance=1e-5):
    store(daemon, model)
    session = runtime(model)
    return max(compare(daemon, session, inputs, tolerance) for inputs in requests)
