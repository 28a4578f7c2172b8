"""convctl compare passes PyTorch's kernels and the daemon's, on data that strains its bounds."""

import pytest
import safetensors.torch
import torch
from support.convctl import convctl

RANDOM = torch.Generator().manual_seed(0)
KINDS = {
    "normal": lambda x: x,
    "whole": lambda x: (x * 40).round(),
    "non-negative": lambda x: x.abs() ** 8,
    "sparse": lambda x: x * (x.abs() > 2.5),
    "spiked": lambda x: x.where(x < 3.5, 1e15),
    "many decades": lambda x: x * 1e4**x,
    "subnormal in places": lambda x: x.where(x < 0, x * 1e-39),
}
LAYERS = [
    ("conv1d", (2, 4, 900), (4, 1, 129), {"groups": 4}),
    ("conv2d", (2, 32, 14, 14), (32, 32, 3, 3), {"padding": 1}),
    ("conv2d", (1, 64, 20, 20), (64, 64, 3, 3), {"padding": 1}),
    ("conv1d", (1, 2, 20000), (2, 1, 513), {"groups": 2}),
    ("conv_transpose3d", (2, 8, 4, 5, 6), (8, 4, 3, 3, 3), {"stride": 2, "groups": 2}),
]


def compare(daemon, folder, op, inputs, results, params):
    for name, tensors in ("job", inputs), ("mine", results):
        dense = {key: tensor.detach().contiguous() for key, tensor in tensors.items()}
        safetensors.torch.save_file(dense, folder / f"{name}.safetensors")
    words = [f"{key}={value}" for key, value in params.items()]
    job = op, "job.safetensors", *words, "-r", "mine.safetensors"
    convctl(daemon.url, "compare", *job, cwd=folder)


@pytest.mark.parametrize(("op", "x_shape", "w_shape", "params"), LAYERS)
@pytest.mark.parametrize(
    ("kind", "dtype"),
    [(kind, dtype) for kind in KINDS for dtype in (torch.float32, torch.float64)],
)
def test_all_three_passes(daemon, client, tmp_path, kind, dtype, op, x_shape, w_shape, params):
    def draw(shape):
        return KINDS[kind](torch.randn(shape, generator=RANDOM)).to(dtype).requires_grad_()

    inputs = {"input": draw(x_shape), "weight": draw(w_shape), "bias": draw(x_shape[1])}
    output = getattr(torch.nn.functional, op)(**inputs, **params)
    compare(daemon, tmp_path, op, inputs, {"output": output}, params)
    grad = draw(output.shape)
    gradients = torch.autograd.grad(output, list(inputs.values()), grad)
    results = {f"grad_{name}": gradient for name, gradient in zip(inputs, gradients)}
    compare(daemon, tmp_path, f"{op}_backward", {**inputs, "grad_output": grad}, results, params)

    for name, given in (op, inputs), (f"{op}_backward", {**inputs, "grad_output": grad}):
        own = client.run(name, {key: each.detach() for key, each in given.items()}, **params)
        results = {key: torch.from_numpy(each) for key, each in own.items()}
        compare(daemon, tmp_path, name, given, results, params)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_float32_sum_that_is_rounded_once(daemon, tmp_path, dtype):
    x, w = (torch.randn(shape, generator=RANDOM).to(dtype) for shape in LAYERS[1][1:3])
    output = torch.nn.functional.conv2d(x.float(), w.float()).to(dtype)
    for params in {}, {"dtype": str(dtype).removeprefix("torch.")}:
        compare(daemon, tmp_path, "conv2d", {"input": x, "weight": w}, {"output": output}, params)
