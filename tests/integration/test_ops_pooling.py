"""Pooling in every rank, forward and backward, against NumPy loops."""

import numpy as np
import pytest
from support import oracle, wire
from support.oracle import assert_same, channels_last, integers

pytestmark = pytest.mark.parametrize("axes", [1, 2, 3])
LAYOUTS = {"channels_first": np.asarray, "channels_last": channels_last}


def windows(axes):
    """Each stands for a kind of edge: (input size, params)."""
    size = [3, 4, 7][-axes:]
    yield size, {"kernel_size": 2}
    yield size, {"kernel_size": [1, 2, 3][-axes:], "stride": 1, "padding": [0, 1, [2, 1]][-axes:]}
    yield size, {"kernel_size": 2, "padding": 1, "ceil_mode": True}
    yield size, {"kernel_size": 3, "stride": 2, "padding": 1, "ceil_mode": True}
    yield size, {"kernel_size": 2, "stride": 3, "dilation": 2, "padding": 2, "ceil_mode": True}
    yield [2] * axes, {"kernel_size": 3, "stride": 2, "ceil_mode": True}
    yield [2] * axes, {"kernel_size": 2, "stride": 1, "padding": 1, "dilation": 3}
    for word in ("same", "same_lower", "preserve", "full", "causal"):
        yield [2, 3, 6][-axes:], {"kernel_size": 3, "stride": 2, "padding": word, "ceil_mode": True}
    yield size, {"output_size": 1}
    yield size, {"output_size": [None, 6, 3][-axes:]}


def op_name(kind, axes, params):
    return f"{'adaptive_' * ('output_size' in params)}{kind}_pool{axes}d"


def test_max_pooling_and_both_its_gradients(daemon, axes):
    for size, params in windows(axes):
        op, x = op_name("max", axes, params), integers(2, 3, *size)
        x[0, 0][x[0, 0] > 1], x[0, 1], x[1, 1].flat[0] = np.nan, -np.inf, np.inf
        output, indices = oracle.max_pool(x, **params)
        grad, second = integers(*output.shape), integers(*x.shape, seed=1)
        for layout, image in LAYOUTS.items():
            sent = {**params, "layout": layout, "return_indices": True}
            got = daemon.run(op, {"input": image(x)}, **sent)
            assert_same(got["output"], image(output))
            assert_same(got["indices"], image(indices))
            for source in ({"input": image(x)}, {"indices": image(indices)}):
                inputs = {"grad_output": image(grad), **source}
                got = daemon.run(f"{op}_backward", inputs, input_shape=image(x).shape, **sent)
                assert_same(
                    got["grad_input"], image(oracle.max_pool_backward(grad, indices, x.shape))
                )
                if "kernel_size" in params:
                    inputs = {"grad_grad_input": image(second), **source}
                    got = daemon.run(f"{op}_double_backward", inputs, **sent)
                    assert_same(
                        got["grad_grad_output"], image(oracle.max_pool_gather(second, indices))
                    )


def test_average_pooling_and_its_gradient(daemon, axes):
    divisors = [{}, {"count_include_pad": False}, {"divisor_override": -3}]
    for size, geometry in windows(axes):
        op, x = op_name("avg", axes, geometry), integers(2, 3, *size, dtype=np.float64)
        for divisor in divisors if "kernel_size" in geometry else [{}]:
            params = {**geometry, **divisor}
            out, matrix = oracle.average_matrix(size, **params)
            grad = integers(2, 3, *out, dtype=np.float64)
            output = (oracle.planes(x) @ matrix).reshape(grad.shape)
            grad_input = (oracle.planes(grad) @ matrix.T).reshape(x.shape)
            for layout, image in LAYOUTS.items():
                got = daemon.run(op, {"input": image(x)}, layout=layout, **params)
                np.testing.assert_allclose(got["output"], image(output), atol=1e-12)
                sent = {"input_shape": image(x).shape, "layout": layout, **params}
                got = daemon.run(f"{op}_backward", {"grad_output": image(grad)}, **sent)
                np.testing.assert_allclose(got["grad_input"], image(grad_input), atol=1e-12)


@pytest.mark.parametrize(
    ("items", "channels", "pixels"), [(3, 5, 1600), (1, 70, 4800), (1, 300, 640)]
)
def test_a_large_max_gradient_follows_indices_in_any_order(daemon, axes, items, channels, pixels):
    shape = (items, channels, *[2] * (axes - 1), pixels // 2 ** (axes - 1))
    x, op = integers(*shape), f"max_pool{axes}d_backward"
    in_order = oracle.max_pool(x, kernel_size=2)[1]
    grad = integers(*in_order.shape)
    for indices in (in_order, in_order[..., ::-1], in_order // 7):
        expected = oracle.max_pool_backward(grad, indices, shape)
        for layout, image in LAYOUTS.items():
            inputs = {"grad_output": image(grad), "indices": image(indices)}
            got = daemon.run(op, inputs, kernel_size=2, input_shape=image(x).shape, layout=layout)
            assert_same(got["grad_input"], image(expected))


@pytest.mark.parametrize(("kernel", "padding"), [(2, 0), (3, 1)])
def test_a_max_gradient_too_large_for_the_cache_is_right_and_checked(daemon, axes, kernel, padding):
    x = integers(2, 21, *[[39999], [199, 201], [33, 35, 35]][axes - 1])
    op, params = f"max_pool{axes}d", {"kernel_size": kernel, "stride": 2, "padding": padding}
    indices = daemon.run(op, {"input": x}, outputs=["indices"], **params)["indices"]
    grad = integers(*indices.shape)
    expected = oracle.max_pool_backward(grad, indices, x.shape)
    strayed = indices.copy()
    strayed.flat[-7] += 1 << 32
    for layout, image in LAYOUTS.items():
        params |= {"input_shape": image(x).shape, "layout": layout}
        inputs = {"grad_output": image(grad), "indices": image(indices)}
        got = daemon.run(f"{op}_backward", inputs, **params)
        assert_same(got["grad_input"], image(expected))
        body = wire.pack(inputs | {"indices": image(strayed)}, params)
        assert daemon.post(f"/v1/ops/{op}_backward", body).status == 422


def test_an_average_gradient_too_large_for_the_cache_is_right(daemon, axes):
    grad = integers(2, 32, *[[13000], [110, 60], [15, 15, 15]][axes - 1])
    expected = grad / 2**axes
    for axis in range(2, 2 + axes):
        expected = expected.repeat(2, axis)
    for layout, image in LAYOUTS.items():
        params = {"kernel_size": 2, "input_shape": image(expected).shape, "layout": layout}
        got = daemon.run(f"avg_pool{axes}d_backward", {"grad_output": image(grad)}, **params)
        assert_same(got["grad_input"], image(expected))


def test_a_tall_window_with_many_outputs_plans_little_scratch(daemon, axes):
    shape, size = [1, 16, *[2, 300, 8][-axes:]], [1, 1, 6000][-axes:]
    job = {"inputs": {"input": {"shape": shape}}, "params": {"output_size": size}}
    plan = daemon.post(f"/v1/plan/adaptive_max_pool{axes}d", job).json()
    assert plan["memory_bytes"] < 16 << 20


def test_indices_are_returned_only_on_request_and_followed_first(daemon, axes):
    op, x = f"max_pool{axes}d", integers(*[4] * axes)
    indices = oracle.max_pool(x[None, None], kernel_size=2)[1][0, 0]
    assert list(daemon.run(op, {"input": x}, kernel_size=2)) == ["output"]
    alone = daemon.run(op, {"input": x}, kernel_size=2, outputs=["indices"])
    assert list(alone) == ["indices"]
    assert_same(alone["indices"], indices)

    grad = np.ones(indices.shape, np.float16)
    inputs = {
        "grad_output": grad,
        "input": x.astype(np.float16),
        "indices": np.full_like(indices, 3),
    }
    got = daemon.run(f"{op}_backward", inputs, kernel_size=2)["grad_input"]
    assert got.dtype == np.float16
    assert got.flat[3] == got.sum() == grad.size


def test_a_huge_window_costs_only_what_it_covers(daemon, axes):
    x, reach = integers(1, 1, *[2] * axes), 2**40
    params = {"kernel_size": 2, "dilation": reach, "padding": [[reach, 0]] * axes, "stride": 1}
    assert_same(daemon.run(f"max_pool{axes}d", {"input": x}, **params)["output"], x)
    wide = [1] * (axes - 1) + [reach]
    params = {"kernel_size": wide, "ceil_mode": True}
    assert_same(
        daemon.run(f"max_pool{axes}d", {"input": x}, **params)["output"], x.max(-1, keepdims=True)
    )
    assert_same(
        daemon.run(f"avg_pool{axes}d", {"input": x}, **params)["output"], x.mean(-1, keepdims=True)
    )
