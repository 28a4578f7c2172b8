"""convd.torch, against finite differences and PyTorch's own functions."""

import convd.torch
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad, gradcheck, gradgradcheck
from torch.fx.experimental.proxy_tensor import make_fx

CASES = [
    ("conv1d", [(2, 4, 7), (2, 2, 3), (2,)], dict(stride=2, padding="causal", groups=2)),
    ("conv2d", [(1, 2, 4, 5), (3, 2, 2, 3), (3,)], dict(padding=1, padding_mode="reflect")),
    ("conv2d", [(4, 4, 2), (2, 3), (1,)], dict(layout="NHWC", flip=True, padding="same")),
    ("conv3d", [(2, 3, 3, 4), (1, 2, 2, 2, 2)], dict(dilation=(1, 1, 2))),
    ("conv_transpose2d", [(1, 2, 3, 2), (2, 2, 3, 2), (2,)], dict(stride=2, output_padding=1)),
    ("max_pool2d", [(1, 2, 5, 4)], dict(kernel_size=3, stride=2, padding=1, ceil_mode=True)),
    ("avg_pool1d", [(2, 2, 7)], dict(kernel_size=3, padding=1, count_include_pad=False)),
    ("adaptive_avg_pool2d", [(2, 5, 4)], dict(output_size=3)),
    ("adaptive_max_pool3d", [(1, 1, 3, 4, 3)], dict(output_size=2)),
    ("pad", [(2, 3, 4)], dict(pad=(2, -1, 0, 1), value=3.0)),
    ("pad", [(2, 3, 4)], dict(pad=(2, 3), mode="symmetric")),
    ("im2col", [(1, 2, 4, 3)], dict(kernel_size=2, padding=1, stride=2)),
    ("col2im", [(1, 4, 6)], dict(output_size=(3, 4), kernel_size=2)),
]


@pytest.fixture
def functions(client):
    torch.manual_seed(0)
    return convd.torch.Functions(client)


@pytest.mark.parametrize(("op", "shapes", "params"), CASES, ids=[case[0] for case in CASES])
def test_gradients_match_finite_differences(functions, op, shapes, params):
    tensors = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]

    def call(*operands):
        return getattr(functions, op)(*operands, **params)

    assert gradcheck(call, tensors)
    if op.startswith("adaptive_max"):
        with pytest.raises(NotImplementedError, match="no second gradient"):
            gradgradcheck(call, tensors, fast_mode=True)
    else:
        assert gradgradcheck(call, tensors, fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_training_step_matches_pytorch(functions, dtype):
    x, weight = torch.randint(-2, 3, (2, 3, 6, 6)), torch.randint(-2, 3, (4, 3, 3, 3))

    def step(library, dtype):
        leaf = weight.to(dtype).requires_grad_()
        pooled, indices = library.max_pool2d(
            library.conv2d(x.to(dtype), leaf, None, 1, 1), 2, return_indices=True
        )
        pooled.sum().backward()
        return pooled, indices, leaf.grad

    pooled, indices, gradient = step(F, torch.float64)
    torch.testing.assert_close(
        step(functions, dtype), (pooled.to(dtype), indices, gradient.to(dtype))
    )


def test_a_stored_weight_is_a_constant(functions, client):
    weight = torch.randn(2, 2, 3, dtype=torch.float64)
    client.put_bundle("frozen", {"weight": weight})
    x = torch.randn(1, 2, 5, dtype=torch.float64, requires_grad=True)
    assert gradcheck(lambda x: functions.conv1d(x, "frozen/weight"), [x])
    assert gradgradcheck(lambda x: functions.conv1d(x, "frozen/weight"), [x])
    client.delete_bundle("frozen")


def test_a_gradient_is_never_dropped_silently(functions):
    x = torch.ones(2, 2, requires_grad=True)
    with pytest.raises(NotImplementedError, match="gemm has no gradient"):
        functions.gemm(x, x)
    with torch.no_grad():
        torch.testing.assert_close(functions.gemm(x, x), x @ x)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_result_is_never_taken_for_a_constant(functions, requires_grad):
    weight, x = torch.ones(1, 1, 2, requires_grad=requires_grad), torch.ones(1, 1, 4)

    def model(input):
        return functions.conv1d(input, weight) + 1

    with pytest.raises(RuntimeError, match="can't be traced"):
        torch.jit.trace(model, x, check_trace=False)
    with pytest.raises(RuntimeError, match="can't be traced"):
        make_fx(model)(x)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        model(forward_ad.make_dual(x, x))


def test_a_masked_input_is_refused_beside_a_tracked_weight(functions):
    with pytest.raises(ValueError, match="filled"):
        functions.conv1d(np.ma.masked_equal([1.0, 9], 9), torch.ones(1, requires_grad=True))
