"""Each value of each elementwise op against PyTorch's: its error, its extremes and its gradient."""

import numpy as np
import pytest
import torch
from peers.sweep import arithmetic
from peers.sweep.problems import Dice
from support import graphs, wire
from support.graphs import step

EXTREMES = [0, 1e-44, 1e-38, 1e-20, 0.5, 1, 2, 3, 6, 20, 87, 89, 104, 700, 1e10, 3e38, np.inf]
SPECIAL = np.array([*EXTREMES, *(-each for each in EXTREMES), np.nan])
# These are a product with x of a factor whose error is a share of 1.
GATED = {"gelu", "silu", "hardswish", "hardsigmoid"}
NOT_FLOATS = {"eq", "lt", "gt", "logical_not", "argmax"}


def cases(table):
    for op, choices in table.items():
        yield op, {"max": 6} if op == "clamp" else {}
        yield from ((op, {name: values[-1]}) for name, values in choices.items())


def run(daemon, op, inputs, params):
    reply = daemon.post(f"/v1/ops/{op}", wire.pack(inputs, params), graphs.BINARY)
    return reply.tensors()["output"]


def exact(op, inputs, params):
    """In float64, which PyTorch's vector code for float32 only approaches."""
    tensors = {name: torch.from_numpy(array).double() for name, array in inputs.items()}
    return arithmetic.results(op, tensors, params)["output"].numpy()


def check(actual, due, dtype, scale):
    with np.errstate(all="ignore"):
        rounded = due.astype(actual.dtype)
        allowed = 4 * np.finfo(dtype).eps * scale + np.finfo(dtype).tiny
        close = np.abs(actual.astype(float) - due) <= np.nan_to_num(allowed, posinf=0)
    wrong = ~(close | (actual == rounded) | (np.isnan(actual) & np.isnan(due)))
    assert not wrong.any(), (np.argwhere(wrong)[:5].tolist(), actual[wrong][:5], due[wrong][:5])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("op", "params"), list(cases(arithmetic.UNARY)), ids=str)
def test_each_value_is_within_four_units_of_rounding(daemon, op, params, dtype):
    sizes = np.geomspace(1e-9, 80, 4001)
    x = np.concatenate([SPECIAL, sizes, -sizes, np.linspace(-8, 8, 8001)]).astype(dtype)
    if op in ("mish", "sigmoid", "softplus"):
        x = x[~((np.abs(x) > 29) & (np.abs(x) < 1000))]  # exp(-x) overflows before these underflow.
    if op == "hardswish":
        x = x[np.abs(x) != dtype(3e38)]
    due = exact(op, {"input": x}, params)
    scale = np.abs(due.astype(float))
    if op in GATED or params.get("beta") == -1:
        scale = np.maximum(scale, np.minimum(np.abs(x), 8))
    check(run(daemon, op, {"input": x}, params), due, dtype, scale)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("op", "params"), list(cases(arithmetic.BINARY)), ids=str)
def test_every_pair_of_extremes(daemon, op, params, dtype):
    values = SPECIAL[~((np.abs(SPECIAL) > 0) & (np.abs(SPECIAL) < 1e-30))].astype(dtype)
    values = values[np.abs(values) != dtype(3e38)]
    inputs = {"input": values[:, None], "exponent" if op == "pow" else "other": values}
    due = exact(op, inputs, params)
    check(run(daemon, op, inputs, params), due, dtype, np.abs(due.astype(float)))


@pytest.mark.parametrize("op", [op for op in arithmetic.DRAWS if op not in NOT_FLOATS])
def test_gradients_on_ties_and_edges(daemon, op):
    """Whole numbers fall on the kinks of the activations, and make maxima that are shared."""
    for number in range(12):
        dice = Dice(f"{op} gradient {number}")
        generator = torch.Generator().manual_seed(number)

        def draw(shape, spoil=False, generator=generator):
            least = (
                1 if op in ("log", "sqrt", "reciprocal", "div", "pow", "remainder", "fmod") else -2
            )
            return torch.randint(least, 3, shape, generator=generator).double()

        inputs, params = arithmetic.DRAWS[op](op, dice, draw, False)
        if op == "clamp":  # PyTorch's releases disagree about its edges.
            inputs["input"] += 0.125
        names = [name for name, tensor in inputs.items() if tensor.is_floating_point()]
        names = [name for name in names if op == "prelu" or "weight" not in name]
        leaves = [inputs[name].requires_grad_() for name in names]
        port, result = next(iter(arithmetic.results(op, inputs, params).items()))
        weights = torch.randn(result.shape, generator=generator, dtype=torch.float64)
        due = torch.autograd.grad(result, leaves, weights)
        arrays = {name: tensor.detach().numpy() for name, tensor in inputs.items()}
        steps = [step(op, {name: name for name in inputs}, {port: "y"}, **params)]
        query = f"?gradients={','.join(names)}"
        found = graphs.run(daemon, arrays | {"grad_y": weights.numpy()}, steps, ["y"], query)
        for name, gradient in zip(names, due, strict=True):
            np.testing.assert_allclose(
                found[f"grad_{name}"], gradient, 1e-7, 1e-12, err_msg=str(steps)
            )


def test_only_clamp_has_a_gradient_on_its_edges(daemon):
    tensors = {"x": np.float32([-1, 0, 3, 6, 7]), "grad_y": np.ones(5, "f4")}
    for one, due in [
        (step("clamp", "x", "y", min=0, max=6), [0, 1, 1, 1, 0]),
        (step("relu6", "x", "y"), [0, 0, 1, 0, 0]),
    ]:
        assert graphs.run(daemon, tensors, [one], ["y"], "?gradients=x")["grad_x"].tolist() == due
