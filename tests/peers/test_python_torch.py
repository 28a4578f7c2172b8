"""convd.torch, against finite differences and PyTorch's own functions."""

from unittest import mock

import convd.torch
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support.models import export_with_names
from support.onnx_jobs import parsed
from torch import nn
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
    (first,) = torch.autograd.grad(functions.gemm(x, x).sum(), x, create_graph=True)
    with pytest.raises(NotImplementedError, match="no second gradient"):
        (first.sum() + x.sum()).backward()
    with pytest.raises(convd.RequestError, match="running_mean"):
        functions.batch_norm(x, x[0], torch.ones(2)).sum().backward()


@pytest.mark.parametrize(
    "call",
    [
        lambda F, a, b: F.relu(F.gemm(a, b, [1.0, 2, 3], trans_b=True)),
        lambda F, a, b: F.mul(F.cat([a, b, a], 1), 2.5),
        lambda F, a, b: F.layer_norm(a, [4], b[0]),
        lambda F, a, b: F.cross_entropy(a, torch.tensor([3, 0, 1])),
        lambda F, a, b: F.topk(a, 2)[0],
        lambda F, a, b: F.interpolate(a[None], scale_factor=1.5, mode="linear"),
        lambda F, a, b: F.max_pool1d(a, 3, 1, 1, padding_mode="circular"),
        lambda F, a, b: F.conv1d_backward(a[:, :1], a, b[:, None], groups=3)["grad_weight"],
    ],
)
def test_other_ops_take_their_gradients_from_the_daemon(functions, call):
    tensors = [torch.randn(3, 4, dtype=torch.float64, requires_grad=True) for _ in range(2)]
    assert gradcheck(lambda a, b: call(functions, a, b), tensors, fast_mode=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_model_trains_as_the_module_that_it_came_from(client, monkeypatch, dtype):
    torch.manual_seed(0)
    layers = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4), nn.GELU(), nn.Flatten(), nn.Linear(36, 3)
    network, x = nn.Sequential(*layers).eval(), torch.randn(5, 2, 5, 5)
    for tensor in network[1].state_dict().values():
        tensor += torch.rand(tensor.shape).to(tensor.dtype)
    client.put_bundle("module", export_with_names(network, x.numpy()))
    model = convd.torch.Model(client, "module")
    requests = mock.Mock(wraps=client._transport.request)
    monkeypatch.setattr(client._transport, "request", requests)

    def train(module):
        optimiser = torch.optim.SGD(module.to(dtype).parameters(), 0.1)
        leaf = x.to(dtype, copy=True).requires_grad_()
        for _ in range(3):
            optimiser.zero_grad()
            F.cross_entropy(module(leaf), torch.tensor([0, 1, 2, 1, 0])).backward()
            optimiser.step()
        return {k: v for k, v in module.state_dict().items() if v.ndim} | {"x": leaf.grad}

    torch.testing.assert_close(train(model), train(network), rtol=1e-4, atol=1e-5)
    assert requests.call_count == 6
    client.delete_bundle("module")


def test_training_leaves_an_exported_exponent_alone(client):
    stored = {"gain": np.float32(2), "val_14": np.float32(2)}
    source = parsed(
        "(float[1] x) => (float[1] y)", "h = Mul(x, gain) y = Pow(h, val_14)", 18, stored
    )
    client.put_bundle("square", source.SerializeToString())
    model = convd.torch.Model(client, "square")
    model(torch.tensor([-1.0])).backward()
    torch.optim.SGD(model.parameters(), 0.25).step()
    assert (model.gain.item(), model(torch.tensor([-3.0])).item()) == (1, 9)
    client.delete_bundle("square")


def test_a_models_parameters_may_have_any_names(client):
    graph, names = convd.Graph(), ["a", "a.b", "forward", "c..d"]
    graph.output(graph.cat(names), "joined")
    graph.output(graph.mul("x", "a"), "y")
    client.put_bundle("odd", {name: [2.0] for name in names}, graph)
    model = convd.torch.Model(client, "odd")
    joined, y = model(x=torch.tensor([3.0]))
    (joined.sum() + y).backward()
    assert sorted(each.grad.item() for each in model.parameters()) == [1, 1, 1, 4]
    client.delete_bundle("odd")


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
