"""A bad job is refused with the field at fault, what was expected, and the likely cause."""

import itertools

import pytest

IMAGE, WEIGHT = [1, 3, 8, 8], [4, 3, 3, 3]
CONV = {"input": IMAGE, "weight": WEIGHT}
POOL = {"input": IMAGE}
GRAD = {"grad_output": [1, 4, 6, 6]}
SHAPE, PARAM, INPUT = "invalid_shape", "invalid_param", "invalid_input"

# fmt: off
REFUSALS = [
    ("conv2d", {"input": IMAGE}, {}, INPUT, "inputs.weight", "missing"),
    ("conv2d", {**CONV, "biass": [4]}, {}, INPUT, "inputs.biass", 'mean "bias"'),
    ("conv2d", {"input": IMAGE, "kernel": WEIGHT}, {}, INPUT, "inputs.kernel", 'mean "weight"'),
    ("conv2d", {**CONV, "stride": []}, {}, INPUT, "inputs.stride", 'belongs in "params"'),
    ("conv2d", CONV, {"bias": [1]}, PARAM, "params.bias", 'belongs in "inputs"'),
    ("conv2d", CONV, {"stream": False}, PARAM, "params.stream", "query string"),
    ("conv2d", CONV, {"gradients": "input"}, PARAM, "params.gradients", "/v1/graph"),
    ("conv2d", CONV, {"strides": 2}, PARAM, "params.strides", 'mean "stride"'),
    ("conv2d", CONV, {"pads": 2}, PARAM, "params.pads", 'mean "padding"'),
    ("conv2d", CONV, {"kernel_size": 3}, PARAM, "params.kernel_size", 'shape of "weight"'),
    ("maxpool2d", POOL, {}, "not_found", None, 'mean "max_pool2d"'),
    ("unfold", POOL, {}, "not_found", None, 'mean "im2col"'),
    ("MatMul", POOL, {}, "not_found", None, 'mean "matmul"'),
    ("conv2d", CONV, {"stride": 0}, PARAM, "params.stride", "at least 1, but is 0"),
    ("conv2d", CONV, {"stride": 1.5}, PARAM, "params.stride", "but is 1.5"),
    ("conv2d", CONV, {"stride": True}, PARAM, "params.stride", "but is true"),
    ("conv2d", CONV, {"stride": [1, 1, 1, 1]}, PARAM, "params.stride", "leave out the batch"),
    ("conv2d?stride=2", CONV, {"stride": 3}, PARAM, "params.stride", "twice"),
    ("conv2d?stride=2,2,2", CONV, {"stride": 2}, PARAM, "params.stride", "has 3"),
    ("conv2d?stride=", CONV, {}, PARAM, "params.stride", "integer"),
    ("conv2d?stride=%ff[", CONV, {}, PARAM, "params.stride", "integer"),
    ("conv2d?weight=nothing", POOL, {}, INPUT, "inputs.weight", "bundle/tensor"),
    ("conv2d?weight=no/such", POOL, {}, "not_found", "inputs.weight", "no"),
    ("conv2d?weight=no/such", CONV, {}, INPUT, "inputs.weight", "twice"),
    ("conv2d", CONV, {"padding": -1}, PARAM, "params.padding", "at least 0"),
    ("conv2d", CONV, {"padding": [1, 1, 0, 0]}, PARAM, "params.padding", "list of pairs"),
    ("conv2d", CONV, {"padding": "sane"}, PARAM, "params.padding", "same_lower"),
    ("conv2d", CONV, {"padding": 8, "padding_mode": "reflect"}, PARAM, "params.padding", "less"),
    ("conv2d", CONV, {"padding": 9, "padding_mode": "circular"}, PARAM, "params.padding", "8"),
    ("conv2d", CONV, {"dtype": "int32"}, PARAM, "params.dtype", "bfloat16"),
    ("conv2d", CONV, {"outputs": ["out"]}, PARAM, "params.outputs", 'mean "output"'),
    ("conv2d", CONV, {"outputs": []}, PARAM, "params.outputs", "one or more"),
    ("conv2d", CONV, {"weight_layout": "oihh"}, PARAM, "params.weight_layout", "hwio"),
    ("conv2d", CONV, {"weight_layout": "oidhw"}, PARAM, "params.weight_layout", "oihw"),
    ("conv2d", {**CONV, "weight": [4, 1, 3, 3]}, {"groups": 3}, SHAPE, "inputs.weight", "divide"),
    ("conv2d", {**CONV, "weight": [6, 1, 3, 3]}, {}, SHAPE, "inputs.weight", "groups=3"),
    ("conv2d", {**CONV, "input": [1, 8, 8, 3]}, {}, SHAPE, "inputs.weight", '"channels_last"'),
    ("conv2d", CONV, {"layout": "NHWC"}, SHAPE, "inputs.weight", '"channels_first"'),
    ("conv2d", {**CONV, "weight": [5, 5, 3, 4]}, {}, SHAPE, "inputs.weight", '"hwio"'),
    ("conv2d", {**CONV, "weight": [3, 3, 3, 16]}, {}, SHAPE, "inputs.input", '"hwio"'),
    ("conv2d", {**CONV, "weight": [4, 5, 5, 3]}, {}, SHAPE, "inputs.weight", '"ohwi"'),
    ("conv2d", {"input": [1, 8, 8, 3], "weight": [5, 5, 3, 4]}, {}, SHAPE, "inputs.weight",
     '"hwio" and layout "channels_last"'),
    ("conv2d", {**CONV, "input": [1, 3, 8, 8, 8]}, {}, SHAPE, "inputs.input", "conv3d"),
    ("conv2d", {**CONV, "weight": [4, 3, 3]}, {}, SHAPE, "inputs.weight", "conv1d"),
    ("conv2d", {**CONV, "input": [1, 3, 0, 8]}, {}, SHAPE, "inputs.input", "batch axis"),
    ("conv2d", {**CONV, "weight": [0, 3, 3, 3]}, {}, SHAPE, "inputs.weight", "size 0"),
    ("conv2d", {**CONV, "bias": [3]}, {}, SHAPE, "inputs.bias", "[4]"),
    ("conv2d", CONV, {"dilation": 4}, SHAPE, "inputs.input", "spans 9"),
    ("conv2d", {"input": [8, 8, 3], "weight": [3, 3]}, {}, PARAM, "params.layout", "photo"),
    ("conv2d", {"input": [8, 8], "weight": [3, 3]}, {"groups": 1}, PARAM, "params.groups", "one"),
    ("conv2d", {"input": [8, 8], "weight": [3, 3]}, {"groups": 2}, PARAM, "params.groups", "one"),
    ("conv2d", {**CONV, "weight": [4, 3, 1, 1]}, {"algorithm": "winograd", "stride": 3}, PARAM,
     "params.algorithm", "winograd"),
    ("conv1d", {"input": [2, 1, 2], "weight": [1, 1, 2]},
     {"algorithm": "fft", "stride": 2**30, "padding": 2**31}, PARAM, "params.algorithm", "fft"),
    ("conv_transpose2d", CONV, {}, SHAPE, "inputs.weight", '"oihw"'),
    ("conv_transpose1d", {"input": [4], "weight": [1, 3]}, {}, SHAPE, "inputs.weight", "rank 3"),
    ("conv_transpose1d", {"input": [4], "weight": [1, 1, 3]}, {"output_padding": 1}, PARAM,
     "params.output_padding", "less than"),
    ("conv_transpose1d", {"input": [4], "weight": [1, 1, 3]},
     {"output_padding": 1, "stride": 2, "padding": "same"}, PARAM, "params.output_padding", "0"),
    ("conv_transpose1d", {"input": [4], "weight": [1, 1, 3]}, {"padding": "full"}, PARAM,
     "params.padding", "same_lower"),
    ("conv_transpose1d", {"input": [4], "weight": [1, 1, 3]}, {"padding": 3}, SHAPE,
     "params.padding", "no output"),
    ("conv2d_backward", {**CONV, "grad_output": [1, 4, 8, 8]}, {}, SHAPE, "inputs.grad_output",
     "[1,4,6,6]"),
    ("conv2d_backward", {**GRAD, "weight": [5, 3, 3, 3]}, {}, SHAPE, "inputs.grad_output", "[1,5"),
    ("conv2d_backward", {**GRAD, **CONV}, {"input_shape": [1, 3, 9, 9]}, SHAPE,
     "params.input_shape", "[1,3,8,8]"),
    ("conv2d_backward", {**GRAD, "weight": WEIGHT}, {"outputs": "grad_input"}, PARAM,
     "params.input_shape", "neither"),
    ("conv2d_backward", GRAD, {"outputs": "grad_weight"}, INPUT, "inputs.input", "missing"),
    ("max_pool2d", POOL, {}, PARAM, "params.kernel_size", "missing"),
    ("max_pool2d", POOL, {"ksize": 2}, PARAM, "params.ksize", 'mean "kernel_size"'),
    ("max_pool2d", POOL, {"kernel_size": 2, "padding": 2}, PARAM, "params.padding", "less than"),
    ("max_pool2d", POOL, {"kernel_size": 2, "algorithm": "fft"}, PARAM, "params.algorithm", "auto"),
    ("max_pool2d", {"input": [1, 8, 8, 3]}, {"kernel_size": 4}, SHAPE, "inputs.input",
     '"channels_last"'),
    ("max_pool1d_backward", {"grad_output": [2]}, {"kernel_size": 2, "input_shape": [4]}, INPUT,
     "inputs.input", "indices"),
    ("max_pool1d_backward", {"grad_output": [2], "indices": [2]}, {"kernel_size": 2}, PARAM,
     "params.input_shape", "neither"),
    ("max_pool1d_double_backward", {"grad_grad_input": [4], "indices": [3]}, {"kernel_size": 2},
     SHAPE, "inputs.indices", "[2]"),
    ("avg_pool2d", POOL, {"kernel_size": 2, "divisor_override": 0}, PARAM,
     "params.divisor_override", "0"),
    ("adaptive_avg_pool1d_backward", {"grad_output": [2], "input": [5]}, {"output_size": 3}, SHAPE,
     "inputs.grad_output", "[3]"),
    ("pad", POOL, {"pad": [1, 1, 1]}, PARAM, "params.pad", "even"),
    ("pad", {"input": [4]}, {"pad": [1, 1, 1, 1]}, PARAM, "params.pad", "up to 2"),
    ("pad", POOL, {"pad": [-1, 0], "mode": "reflect"}, PARAM, "params.pad", "only constant"),
    ("pad", POOL, {"pad": [-5, -4]}, PARAM, "params.pad", "crops 9"),
    ("pad", {"input": [0]}, {"pad": [1, 0], "mode": "replicate"}, PARAM, "params.pad", "size 0"),
    ("pad", POOL, {"pad": [1, 1], "mode": "reflect", "value": 1}, PARAM, "params.value", "reflect"),
    ("pad", POOL, {"pad": [1, 1], "value": 1e39}, PARAM, "params.value", "float32"),
    ("pad_backward", {"grad_output": [3]}, {"pad": [2, 2]}, SHAPE, "inputs.grad_output", "adds 4"),
    ("col2im", {"input": [1, 4, 5]}, {"kernel_size": 2, "output_size": [3, 3]}, SHAPE,
     "inputs.input", "[1,4,4]"),
    ("col2im", {"input": [1, 5, 4]}, {"kernel_size": 2, "output_size": [3, 3]}, SHAPE,
     "inputs.input", "5 rows"),
    ("col2im", {"input": [1, 4, 4]}, {"kernel_size": 2, "output_size": 3}, PARAM,
     "params.output_size", "list"),
    ("gemm", {"a": [2, 3], "b": [4, 3]}, {}, SHAPE, "inputs.b", "trans_b"),
    ("gemm", {"a": [3], "b": [3, 2]}, {}, SHAPE, "inputs.a", "rank 1"),
    ("gemm", {"a": [2, 1, 1], "b": [3, 1, 1]}, {}, SHAPE, "inputs.b", "broadcast"),
    ("gemm", {"a": [2, 3], "b": [3, 4], "c": [2]}, {}, SHAPE, "inputs.c", "[2,4]"),
    ("add", {"input": [2, 3], "other": [2]}, {}, SHAPE, "inputs.other", "broadcast"),
    ("relu_backward", {"grad_output": [2], "input": [3]}, {}, SHAPE, "inputs.grad_output", "[3]"),
    ("reshape", POOL, {"shape": [5, -1]}, SHAPE, "params.shape", "192"),
    ("reshape", POOL, {"shape": [-1, -1]}, PARAM, "params.shape", "one -1"),
    ("reshape", {"input": [0]}, {"shape": [0, -1]}, PARAM, "params.shape", "any size"),
    ("reshape", {"input": [1]}, {"shape": [1] * 9}, "too_large", "params.shape", "rank is 8"),
]
# fmt: on


def plan(daemon, op, shapes, params):
    inputs = {name: {"shape": shape} for name, shape in shapes.items()}
    return daemon.post(f"/v1/plan/{op}", {"inputs": inputs, "params": params})


@pytest.mark.parametrize(("op", "shapes", "params", "code", "field", "mention"), REFUSALS)
def test_refusal(daemon, op, shapes, params, code, field, mention):
    problem = plan(daemon, op, shapes, params).json()
    assert (problem.get("code"), problem.get("field")) == (code, field), problem
    assert mention in problem["detail"]


def test_a_job_needs_values_and_no_misspelt_null(daemon):
    reply = daemon.post("/v1/ops/relu", {"inputs": {"input": {"shape": [2]}}})
    assert (reply.status, reply.json()["field"]) == (422, "inputs.input")
    inputs = {"input": [1, 2], "weight": [1]}
    assert daemon.post("/v1/ops/conv1d", {"inputs": {**inputs, "bias": None}}).status == 200
    assert daemon.post("/v1/ops/conv1d", {"inputs": {**inputs, "bais": None}}).status == 422


@pytest.mark.parametrize("index", [-2, 4, 2**40, 0.5])
def test_a_bad_index_is_refused(daemon, index):
    body = {"inputs": {"grad_output": [1, 1], "indices": [0, index]}}
    for query in ("max_pool1d_backward?kernel_size=2", "adaptive_max_pool1d_backward?dtype=half"):
        reply = daemon.post(f"/v1/ops/{query}&input_shape=4", body)
        assert (reply.status, reply.json()["field"]) == (422, "inputs.indices")


def test_huge_sizes_are_planned_or_refused_but_never_wrap(daemon):
    def stretch(shape, size):
        return shape[:2] + [size] * (len(shape) - 2) if len(shape) > 2 else [size] * len(shape)

    integer_types = ("integer", "per_axis", "padding")
    for op in daemon.get("/v1/ops").json()["ops"]:
        if op.get("spatial_axes") == 2:
            continue
        shapes = {name: tensor["shape"] for name, tensor in op["example"]["inputs"].items()}
        params = op["example"]["params"]
        names = [param["name"] for param in op["params"] if param["type"] in integer_types]
        for size in (2**15, 2**32 + 1, 2**48):
            trials = [({name: stretch(shape, size) for name, shape in shapes.items()}, params)]
            for chosen in [*itertools.combinations(names, 1), [n for n in names if n != "groups"]]:
                trials.append((shapes, {**params, **dict.fromkeys(chosen, size)}))
            for trial in trials:
                reply = plan(daemon, op["name"], *trial)
                assert reply.status in (200, 413, 422), trial
                if reply.status == 200:
                    outputs = reply.json()["outputs"].values()
                    least = 0 if op["name"] == "slice" else 1
                    assert all(least <= n < 2**33 for output in outputs for n in output["shape"]), (
                        trial
                    )


def test_a_result_past_every_limit_names_the_flag(daemon):
    for padding in (10**5, 10**9, 2**48):
        reply = plan(daemon, "conv2d", CONV, {"padding": padding})
        assert reply.status == 413
        assert "--max-result" in reply.json()["detail"]
