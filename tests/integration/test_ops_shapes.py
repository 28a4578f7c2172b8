"""The ops that rearrange values, and matmul, against NumPy."""

import numpy as np
import pytest
from support import graphs, wire
from support.graphs import step


def random_step(rng, x):
    """An op that suits `x`, its params, and NumPy's result."""
    axis = int(rng.integers(-x.ndim, x.ndim))
    size = x.shape[axis]
    start = int(rng.integers(size))
    order = rng.permutation(x.ndim).tolist()
    stride = int(rng.integers(1, 4))
    length = int(rng.integers(1, size - start + 1))
    copies = rng.integers(1, 3, rng.integers(x.ndim + 1)).tolist()
    grown = [3 if each == 1 else each for each in x.shape]
    factor = next((each for each in (2, 3) if size % each == 0), 1)
    split = [*x.shape[: axis % x.ndim], factor, size // factor, *x.shape[axis % x.ndim + 1 :]]
    choices = [
        ("permute", {"dims": order}, x.transpose(order)),
        ("transpose", {"dim0": 0, "dim1": axis}, x.swapaxes(0, axis)),
        ("flip", {"dims": [axis]}, np.flip(x, axis)),
        ("flatten", {"start_dim": axis}, x.reshape(*x.shape[:axis], -1)),
        ("reshape", {"shape": split}, x.reshape(split)),
        ("reshape", {"shape": list(x.shape[::-1])}, x.reshape(x.shape[::-1])),
        ("squeeze", {}, x.squeeze()),
        ("unsqueeze", {"dim": axis}, np.expand_dims(x, axis)),
        ("select", {"dim": axis, "index": start - size}, x.take(start, axis)),
        ("expand", {"size": grown}, np.broadcast_to(x, grown)),
        ("tile", {"dims": copies}, np.tile(x, copies)),
        ("relu", {}, np.maximum(x, 0)),
        (
            "pad",
            {"pad": [0, 0] * (x.ndim - 1 - axis % x.ndim) + [2, 1], "mode": "replicate"},
            x.take(np.arange(-2, size + 1), axis, mode="clip"),
        ),
        (
            "slice",
            {"dim": axis, "start": start - size, "step": stride},
            x.take(range(start, size, stride), axis),
        ),
        (
            "narrow",
            {"dim": axis, "start": start, "length": length},
            x.take(range(start, start + length), axis),
        ),
    ]
    choices = [each for each in choices if 0 < each[2].ndim <= 6 and each[2].size < 50_000]
    return choices[rng.integers(len(choices))]


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
def test_chains_of_views_after_a_convolution(daemon, dtype):
    """The convolution writes channels last, and its epilogue takes in the relu."""
    rng = np.random.default_rng(0)
    for _ in range(80):
        x = rng.integers(-4, 5, (2, 3, 4, 6)).astype(dtype)
        w = rng.integers(-4, 5, (16, 3, 1, 1)).astype(dtype)
        expected = np.maximum(np.einsum("nchw,oc->nohw", x, w[..., 0, 0]), 0)
        steps = [step("conv2d", {"input": "x", "weight": "w"}, "sums"), step("relu", "sums", "0")]
        for number in range(rng.integers(1, 7)):
            op, params, expected = random_step(rng, expected)
            steps.append(step(op, str(number), str(number + 1), **params))
        (actual,) = graphs.run(daemon, {"x": x, "w": w}, steps, [str(number + 1)]).values()
        assert actual.dtype == dtype
        np.testing.assert_array_equal(actual, expected, str(steps))


def test_a_transpose_to_the_layout_in_memory_costs_nothing(daemon):
    """As in ConvNeXt. A copy would need a third tensor of that size."""
    shapes = {"x": (1, 64, 64, 64), "w": (64, 64, 1, 1), "m": (64, 64)}
    first = step("conv2d", {"input": "x", "weight": "w"}, "a")
    last = step("conv2d", {"input": "d", "weight": "w"}, "y")
    transposed = [
        step("permute", "a", "b", dims=[0, 2, 3, 1]),
        step("matmul", {"input": "b", "other": "m"}, "c"),
        step("relu", "c", "r"),
        step("permute", "r", "d", dims=[0, 3, 1, 2]),
    ]
    steps = graphs.plan(daemon, shapes, [first, *transposed, last], ["y"])["steps"]
    assert [each.get("kept_as") for each in steps[:2]] == ["channels_last", None]
    assert steps[3]["fused_into"] == 2
    assert (steps[1]["kernel"], steps[4]["kernel"]) == ("none", "none")
    assert steps[4]["kept_as"] == "channels_last"


@pytest.mark.parametrize("dim", [0, 1, -1])
def test_indices_pick_and_their_gradients_add_up(daemon, dim):
    rng = np.random.default_rng(1)
    x = rng.integers(-9, 9, (3, 4, 5)).astype(np.float32)
    vector = rng.integers(-3, 3, 7)
    places = np.arange(x.size).reshape(x.shape)
    each = rng.integers(0, 3, places.take(vector, dim).shape)
    for op, index, picked in [
        ("index_select", vector, places.take(vector, dim)),
        ("gather", each, np.take_along_axis(places, each, dim)),
    ]:
        weights = rng.integers(-9, 9, picked.shape).astype(np.float32)
        steps = [step(op, {"input": "x", "index": "i"}, "y", dim=dim)]
        tensors = {"x": x, "i": index, "grad_y": weights}
        outputs = graphs.run(daemon, tensors, steps, ["y"], "?gradients=x")
        np.testing.assert_array_equal(outputs["y"], x.flat[picked])
        sums = np.bincount(picked.ravel(), weights.ravel(), x.size)
        np.testing.assert_array_equal(outputs["grad_x"].ravel(), sums)


def test_the_gradient_of_a_chain_counts_each_element(daemon):
    rng = np.random.default_rng(2)
    for _ in range(80):
        places = np.arange(1.0, 49).reshape(2, 1, 4, 6)
        tensors, steps = {"0": places}, []
        for number in range(rng.integers(1, 5)):
            op, params, places = random_step(rng, places)
            steps.append(step(op, str(number), str(number + 1), **params))
        weights = tensors[f"grad_{len(steps)}"] = rng.integers(-9, 9, places.shape).astype(float)
        outputs = graphs.run(daemon, tensors, steps, [str(len(steps))], "?gradients=0")
        sums = np.bincount(places.astype(int).ravel() - 1, weights.ravel(), 48)
        np.testing.assert_array_equal(outputs["grad_0"].ravel(), sums, str(steps))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 7)),
        ((2, 3, 5), (5,)),
        ((2, 9, 5), (5, 17)),
        ((2, 1, 3, 5), (4, 5, 6)),
        ((3, 0), (0, 2)),
    ],
)
def test_matmul_and_its_gradients(daemon, left, right):
    """The product is linear in each factor, so a gradient's own product with it is the loss."""
    rng = np.random.default_rng(3)
    a, b = (rng.integers(-5, 6, size).astype(np.float32) for size in (left, right))
    weights = rng.integers(-5, 6, np.shape(a @ b)).astype(np.float32)
    steps = [step("matmul", {"input": "a", "other": "b"}, "y")]
    outputs = graphs.run(
        daemon, {"a": a, "b": b, "grad_y": weights}, steps, ["y"], "?gradients=a,b"
    )
    assert outputs["y"].shape == np.shape(a @ b)
    np.testing.assert_array_equal(outputs["y"], a @ b)
    other_a, other_b = (rng.integers(-5, 6, size) for size in (left, right))
    assert (outputs["grad_a"] * other_a).sum() == (other_a @ b * weights).sum()
    assert (outputs["grad_b"] * other_b).sum() == (a @ other_b * weights).sum()


@pytest.mark.parametrize(
    ("to", "expected"),
    [
        ("bool", [1, 1, 0, 1, 1]),
        ("int32", [-1, 0, 0, 300, 70000]),
        ("uint8", [255, 0, 0, 44, 112]),
        ("float16", [-1.75, 0.5, 0, 300, np.inf]),
    ],
)
def test_cast(daemon, to, expected):
    values = np.array([-1.75, 0.5, 0, 300, 70000], np.float32)
    actual = daemon.run("cast", {"input": values}, to=to)["output"]
    assert (actual.dtype, actual.tolist()) == (to, expected)


def test_a_cast_of_a_value_does_not_depend_on_its_neighbours(daemon):
    values = np.linspace(-70000, 70000, 2000, dtype="f4")
    values[[3, 700, 1300, 1900]] = 2**31, -(2**31), np.nan, 2**40
    for to in ("uint8", "int16", "int32", "uint32", "int64"):
        expected = np.nan_to_num(values).astype("i8").astype(to)
        np.testing.assert_array_equal(
            daemon.run("cast", {"input": values}, to=to)["output"], expected
        )


@pytest.mark.parametrize(
    ("op", "params", "index", "words"),
    [
        ("permute", {"dims": [0]}, None, "all 2 axes"),
        ("permute", {"dims": [1, -1]}, None, "axis 1 twice"),
        ("narrow", {"dim": 1, "start": 2, "length": 2}, None, "2 positions don't fit"),
        ("select", {"dim": 0, "index": -3}, None, "doesn't fit in axis 0"),
        ("expand", {"size": [4, 3]}, None, "can't expand"),
        ("index_select", {"dim": 1}, [0, 3], "index has 3 at offset 1"),
        ("gather", {"dim": 1}, [0], "must have the rank"),
    ],
)
def test_refusals(daemon, op, params, index, words):
    inputs = {"input": np.zeros((2, 3))} | ({"index": np.array(index)} if index else {})
    reply = daemon.post(f"/v1/ops/{op}", wire.pack(inputs, params), graphs.BINARY)
    assert reply.status == 422
    assert words in reply.json()["detail"]
