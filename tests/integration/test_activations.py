"""Activations that are spelled in several steps, and what joins an epilogue."""

import math

import numpy as np
import pytest
from support import graphs
from support.graphs import step

ROOT = math.sqrt(2 / math.pi)
PORTS = {"pow": "input exponent", "prelu": "input weight", "where": "condition input other"}


def steps_of(tree, steps):
    """A tree is a name, a number, or an op followed by its inputs and perhaps its params."""
    if not isinstance(tree, tuple):
        return tree
    op, *inputs = tree
    params = inputs.pop() if isinstance(inputs[-1], dict) else {}
    names = [steps_of(each, steps) for each in inputs]
    ports = dict(zip(PORTS.get(op, "input other").split(), names))
    steps.append(step(op, ports, f"s{len(steps)}", **params))
    return f"s{len(steps) - 1}"


def after_convolution(tree):
    steps = [step("conv2d", {"input": "image", "weight": "w"}, "x")]
    steps_of(tree, steps)
    return steps


def random_tensors(dtype="f4", **shapes):
    rng = np.random.default_rng(0)
    return {name: rng.standard_normal(shape).astype(dtype) for name, shape in shapes.items()}


def plan_and_check(daemon, tensors, steps, tolerance=2e-6):
    """Naming every value as an output keeps the steps apart. A last layer keeps channels last."""
    last = steps[-1]["outputs"]["output"]
    every = [each["outputs"]["output"] for each in steps]
    channels = len(tensors["w"])
    tensors = tensors | {"same": np.eye(channels, dtype=tensors["w"].dtype)[..., None, None]}
    steps = [*steps, step("conv2d", {"input": last, "weight": "same"}, "y")]
    together = graphs.run(daemon, tensors, steps, ["y"])["y"]
    apart = graphs.run(daemon, tensors, steps, every)[last]
    np.testing.assert_allclose(together, apart, 0, tolerance * np.abs(apart).max())
    shapes = {name: array.shape for name, array in tensors.items()}
    return graphs.plan(daemon, shapes, steps, ["y"], f"?dtype={apart.dtype}")["steps"][:-1]


ERF_GATE = ("add", ("erf", ("div", "x", 1.4142135381698608)), 1)
CUBIC = ("add", "x", ("mul", 0.044715, ("mul", "x", ("mul", "x", "x"))))
POWER = ("add", ("mul", ("pow", "x", 3), 0.044715), "x")
RELU6_GATE = ("clamp", ("add", "x", 3), {"min": 0, "max": 6})
SPELLINGS = [
    ("silu", ("mul", "x", ("sigmoid", "x"))),
    ("silu", ("mul", ("sigmoid", ("mul", "x", 1.702)), "x")),
    ("gelu", ("mul", ("mul", "x", ERF_GATE), 0.5)),
    ("gelu", ("mul", ("mul", 0.5, "x"), ERF_GATE)),
    ("gelu", ("mul", "x", ("add", 0.5, ("mul", 0.5, ("erf", ("mul", "x", 0.70710678)))))),
    ("gelu", ("mul", 0.5, ("mul", "x", ("add", 1, ("tanh", ("mul", ROOT, CUBIC)))))),
    ("gelu", ("mul", ("div", "x", 2), ("add", ("tanh", ("mul", POWER, ROOT)), 1))),
    ("hardswish", ("mul", "x", ("hardsigmoid", "x", {"alpha": 0.1666666716337204}))),
    ("hardswish", ("div", ("mul", "x", RELU6_GATE), 6)),
    ("hardswish", ("mul", ("mul", ("relu6", ("add", 3, "x")), 0.16666667), "x")),
    ("mish", ("mul", "x", ("tanh", ("softplus", "x")))),
    ("softplus", ("where", ("gt", "x", 2), "x", ("softplus", "x"))),
    ("clamp", ("minimum", ("maximum", "x", -1), 2)),
    ("clamp", ("maximum", 0, ("minimum", 6, "x"))),
    ("clamp", ("minimum", ("relu", "x"), 6)),
]
LOOKALIKES = [
    ("mul", "x", ("sigmoid", ("add", "x", 1))),
    ("mul", "x", ("sigmoid", ("mul", "x", "x"))),
    ("mul", "x", ("sigmoid", ("neg", "x"))),
    ("mul", ("mul", "x", "x"), ("sigmoid", "x")),
    ("mul", ("mul", "x", ERF_GATE), 0.4999),
    ("mul", ("mul", "x", ("add", ("erf", "x"), 1)), 0.5),
    ("mul", 0.5, ("mul", "x", ("add", 1, ("tanh", ("mul", ROOT, "x"))))),
    ("mul", "x", ("hardsigmoid", "x", {"alpha": 0.2})),
    ("div", ("mul", "x", ("clamp", ("add", "x", 3), {"min": 0, "max": 5})), 6),
    ("div", ("mul", "x", RELU6_GATE), 6, {"rounding_mode": "floor"}),
    ("mul", "x", ("tanh", ("softplus", "x", {"beta": 2}))),
    ("minimum", ("maximum", "x", 2), -1),
    ("where", ("lt", "x", 2), "x", ("softplus", "x")),
]


@pytest.mark.parametrize(("op", "tree"), SPELLINGS)
def test_a_spelled_out_activation_joins_the_convolution(daemon, op, tree):
    tensors = random_tensors(image=(2, 8, 5, 7), w=(24, 8, 1, 1))
    planned = plan_and_check(daemon, tensors, after_convolution(tree))
    assert (planned[-1]["op"], planned[-1]["fused_into"]) == (op, 0)
    assert all("fused_into" in each for each in planned[1:])


@pytest.mark.parametrize("tree", LOOKALIKES)
def test_a_lookalike_keeps_its_own_values(daemon, tree):
    tensors = random_tensors(image=(2, 8, 5, 7), w=(24, 8, 1, 1))
    assert plan_and_check(daemon, tensors, after_convolution(tree))[-1]["op"] == tree[0]


def test_float64_keeps_the_constants_of_float32(daemon):
    tensors = random_tensors("f8", image=(2, 8, 5, 7), w=(24, 8, 1, 1))
    steps = after_convolution(("mul", ("mul", "x", ERF_GATE), 0.5))
    assert plan_and_check(daemon, tensors, steps, 1e-14)[-1]["op"] == "mul"


def test_a_stored_constant_keeps_its_gradient(daemon):
    steps = []
    output = steps_of(("mul", "x", ("sigmoid", ("mul", "x", "beta"))), steps)
    assert graphs.put(daemon, "swish", {"beta": np.array(1.0)}, steps, [output]).status < 300
    x = np.linspace(-3, 4, 9)
    body = graphs.body({"x": x, f"grad_{output}": np.ones(9)})
    found = daemon.post("/v1/graph/swish?gradients=*", body, graphs.BINARY).tensors()
    gate = 1 / (1 + np.exp(-x))
    np.testing.assert_allclose(found["grad_beta"], (x * x * gate * (1 - gate)).sum())


@pytest.mark.parametrize("slopes", [(16,), (16, 1, 1), (1,)])
def test_prelu_and_a_residual_join_the_convolution(daemon, slopes):
    """The image is as wide as it has channels, so that slopes along the wrong axis would fit."""
    tensors = random_tensors(image=(2, 16, 3, 16), w=(16, 16, 1, 1), slopes=slopes)
    steps = [
        step("conv2d", {"input": "image", "weight": "w"}, "skip"),
        step("conv2d", {"input": "skip", "weight": "w"}, "x"),
    ]
    steps_of(("add", ("prelu", "x", "slopes"), "skip"), steps)
    planned = plan_and_check(daemon, tensors, steps)
    assert [each.get("fused_into") for each in planned] == [None, None, 1, 1]


@pytest.mark.parametrize(("scale", "fuses"), [((16, 1, 1), True), ((16,), False)])
def test_a_scale_and_a_residual_join_a_product_through_a_permutation(daemon, scale, fuses):
    tensors = random_tensors(image=(2, 8, 3, 16), w=(16, 8, 1, 1), b=(16, 16), scale=scale)
    steps = [
        step("conv2d", {"input": "image", "weight": "w"}, "skip"),
        step("permute", "skip", "pixels", dims=[0, 2, 3, 1]),
        step("gemm", {"a": "pixels", "b": "b"}, "product"),
        step("permute", "product", "x", dims=[0, 3, 1, 2]),
    ]
    steps_of(("add", ("mul", "x", "scale"), "skip"), steps)
    planned = plan_and_check(daemon, tensors, steps)
    assert [each.get("fused_into") for each in planned[-2:]] == [2 if fuses else None] * 2
