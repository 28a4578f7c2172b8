"""The filter ops, padding modes and footprints, and integer samples, against NumPy."""

import itertools

import numpy as np
import pytest
from support import files, graphs, oracle, wire
from support.graphs import BINARY, step

MODES = ["zeros", *oracle.NUMPY_MODES]
SAMPLES = ["uint8", "uint16", "int16"]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def noise(rng, shape, dtype):
    if dtype not in SAMPLES:
        return rng.standard_normal(shape).astype(dtype)
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def rounded(values, dtype):
    limits = np.iinfo(dtype)
    return np.clip(np.rint(np.where(np.isnan(values), 0, values)), limits.min, limits.max)


def run_in_layout(daemon, op, inputs, last, query="", **params):
    """Takes and gives batches with channels first."""
    images = ("input", "grad_output")
    sent = {k: oracle.channels_last(v) if last and k in images else v for k, v in inputs.items()}
    got = daemon.run(
        op, sent, query, layout="channels_last" if last else "channels_first", **params
    )
    return {name: np.moveaxis(value, -1, 1) if last else value for name, value in got.items()}


def window_taps(x, footprint, padding_mode=None, **geometry):
    """Along a new first axis: each tap's value, its index, and whether it is in the window."""
    window = oracle.Window(x.shape[2:], list(footprint.shape), **geometry)
    offsets = np.arange(x[0, 0].size).reshape(x.shape[2:])
    origins = oracle.pad(offsets, window.padding, padding_mode, -1 if padding_mode else -2)
    origins = oracle.pad(origins, [[0, stride] for stride in window.stride], value=-2)
    indices = np.stack([origins[met] for tap, met in window.taps() if footprint[tap]])
    values = np.moveaxis(x.reshape(*x.shape[:2], -1)[:, :, np.maximum(indices, 0)], 2, 0)
    indices = np.broadcast_to(indices[:, None, None], values.shape)
    return np.where(indices < 0, 0.0, values), indices, indices > -2


def pooled(kind, values, indices, present):
    """The result, and the index of the first tap that holds it."""
    count = present.sum(0)
    if kind == "avg":
        with np.errstate(invalid="ignore"):
            return values.sum(0, float) / np.maximum(count, 1), None
    place = {"min": 0 * count, "median": (count - 1) // 2, "max": count - 1}[kind]
    ordered = np.sort(np.where(present, values, np.inf), 0)
    result = np.take_along_axis(ordered, np.maximum(place, 0)[None], 0)[0]
    result[count == 0] = {"min": np.inf, "median": np.nan, "max": -np.inf}[kind]
    result[np.isnan(values).any(0)] = np.nan
    first = np.take_along_axis(indices, (present & (values == result)).argmax(0)[None], 0)[0]
    return result, np.where(count > 0, first, -1)


def random_pool(rng, kind, dtype):
    axes = pick(rng, [1, 2, 2, 3])
    kernel = [pick(rng, [1, 2, 3, 3, 5, 7, 12, 30, 61][: [9, 7, 5][axes - 1]]) for _ in range(axes)]
    params = {
        "stride": [pick(rng, [1, 1, 1, 2, 5]) for _ in kernel],
        "dilation": [pick(rng, [1, 1, 1, 2]) for _ in kernel],
        "padding": pick(rng, ["same", "same_lower", "full", "causal", [k // 2 for k in kernel]]),
        "ceil_mode": pick(rng, [False, True]),
    }
    if kind == "avg" or rng.random() < 0.6:
        params["padding_mode"] = pick(rng, MODES)
    least = [1 if isinstance(params["padding"], str) else 2 * k for k in kernel]
    size = [n + int(rng.integers([600, 45, 9][axes - 1] // pick(rng, [1, 1, 8]))) for n in least]
    x = noise(rng, (pick(rng, [1, 2]), pick(rng, [1, 3, 4, 9]), *size), dtype)
    footprint = np.ones(kernel, bool)
    if kind == "avg" or rng.random() < 0.6:
        return {"input": x}, {"kernel_size": kernel, **params}, window_taps(x, footprint, **params)
    footprint.flat[1:] = rng.random(footprint.size - 1) < pick(rng, [0.3, 0.9])
    return {"input": x, "footprint": footprint}, params, window_taps(x, footprint, **params)


@pytest.mark.parametrize("kind", ["max", "min", "median", "avg"])
def test_pools_of_every_type_with_modes_and_footprints(daemon, kind):
    for seed in range(60):
        rng = np.random.default_rng([seed, len(kind), ord(kind[1])])
        dtype = pick(rng, [*SAMPLES, "float32", "float64"])
        inputs, params, taps = random_pool(rng, kind, dtype)
        op, last = f"{kind}_pool{inputs['input'].ndim - 2}d", pick(rng, [False, True])
        expected = pooled(kind, *taps)[0]
        slack = 1e-6 * np.abs(taps[0]).max() if kind == "avg" else 0
        for algorithm in ("auto", "reference"):
            got = run_in_layout(daemon, op, inputs, last, algorithm=algorithm, **params)["output"]
            np.testing.assert_allclose(got, expected, 0, slack, err_msg=f"{seed} {params}")
        result = dtype if dtype in SAMPLES and seed % 4 else pick(rng, SAMPLES)
        narrow = run_in_layout(daemon, op, inputs, last, f"result_dtype={result}", **params)
        assert narrow["output"].dtype == result
        np.testing.assert_allclose(narrow["output"], rounded(expected, result), 0, slack and 1)


@pytest.mark.parametrize("kind", ["max", "min", "median", "avg"])
def test_a_pools_gradient_goes_to_the_inputs_that_its_padding_copies(daemon, kind):
    for seed in range(25):
        rng = np.random.default_rng([seed, len(kind), ord(kind[1]), 1])
        inputs, params, (values, indices, present) = random_pool(rng, kind, "uint8")
        op, x = f"{kind}_pool{inputs['input'].ndim - 2}d", inputs["input"]
        output, chosen = pooled(kind, values, indices, present)
        grad = rng.integers(-3, 4, output.shape).astype("float32")
        shares = grad / np.maximum(present.sum(0), 1) if kind == "avg" else grad
        targets = indices if kind == "avg" else chosen
        planes = np.arange(x.size, step=x[0, 0].size).reshape(*x.shape[:2], *[1] * (x.ndim - 2))
        weights = np.where(targets >= 0, shares, 0).ravel()
        expected = np.bincount((planes + np.maximum(targets, 0)).ravel(), weights, x.size)
        last = seed % 2 == 1
        got = run_in_layout(
            daemon, f"{op}_backward", {"grad_output": grad, **inputs}, last, **params
        )
        np.testing.assert_allclose(got["grad_input"].ravel(), expected, 0, 1e-5, err_msg=str(seed))
        if kind == "max":
            got = run_in_layout(daemon, op, inputs, last, return_indices=True, **params)
            np.testing.assert_array_equal(got["indices"], chosen)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("size", [3, 9])
def test_a_nan_or_a_spike_reaches_only_the_windows_that_hold_it(daemon, size, dtype):
    x = noise(np.random.default_rng(0), (1, 2, 50, 70), dtype)
    x[0, 0, 20, 30], x[0, 0, 0, 69], x[0, 0, 40, 5] = np.nan, -np.nan, 1e30
    x[0, 1, 9, 9], x[0, 1, 30, 50] = np.inf, -np.inf
    for kind, mode in itertools.product(["max", "min", "median", "avg"], [None, "reflect"]):
        params = {"stride": 1, "padding": "same", "padding_mode": mode}
        taps = window_taps(x, np.ones((size, size)), **params)
        counted = {"count_include_pad": False} if kind == "avg" else {}
        got = daemon.run(f"{kind}_pool2d", {"input": x}, kernel_size=size, **params, **counted)
        np.testing.assert_allclose(got["output"], pooled(kind, *taps)[0], 1e-6, 1e-6)


def test_lp_pooling_takes_a_padding_mode(daemon):
    x, pairs = np.random.default_rng(0).random((1, 2, 5, 6)), [[1, 1]] * 2
    padded, grad = oracle.pad(x, pairs, "reflect"), oracle.noise(1, 2, 3, 3)
    params = {"norm_type": 3, "kernel_size": 3, "stride": 2}
    mode = {"padding": 1, "padding_mode": "reflect"}
    got = daemon.run("lp_pool2d", {"input": x}, **params, **mode)["output"]
    np.testing.assert_allclose(got, daemon.run("lp_pool2d", {"input": padded}, **params)["output"])
    got = daemon.run("lp_pool2d_backward", {"grad_output": grad, "input": x}, **params, **mode)
    unfolded = daemon.run("lp_pool2d_backward", {"grad_output": grad, "input": padded}, **params)
    expected = oracle.pad_backward(unfolded["grad_input"], x.shape, pairs, "reflect")
    np.testing.assert_allclose(got["grad_input"], expected)


def test_a_window_far_larger_than_the_input_takes_no_more_memory_than_it(daemon):
    x = np.array([[4, 1, 3], [2, 9, 5]], "uint8")
    for kind, expected in {"min": 1, "median": 3, "max": 9}.items():
        got = daemon.run(
            f"{kind}_pool2d", {"input": x}, kernel_size=10**5, stride=1, padding="same"
        )
        np.testing.assert_array_equal(got["output"], np.full(x.shape, expected))


@pytest.mark.parametrize("dtype", ["int16", "float32"])
def test_a_window_of_a_million_takes_constant_time_for_each_output(daemon, dtype):
    """Reading each window would take 10^12 steps."""
    x, size = noise(np.random.default_rng(0), 2**21, "int16"), 2**20 - 3
    sums = np.cumsum([0, *x.tolist()])
    params = {"kernel_size": size, "stride": 1}
    got = daemon.run("avg_pool1d", {"input": x.astype(dtype)}, "timeout=30", **params)["output"]
    np.testing.assert_allclose(got, (sums[size:] - sums[:-size]) / size, 1e-6)


def bell(sigma, truncate=4):
    radius = int(truncate * sigma + 0.5)
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / (sigma or 1)) ** 2)
    return taps / taps.sum()


def outer(*factors):
    return np.prod(np.meshgrid(*factors, indexing="ij"), 0)


def blur_matrix(size, sigma, mode):
    taps = bell(sigma)
    padded = oracle.pad(np.eye(size), [[len(taps) // 2] * 2], mode)
    return sum(tap * padded[:, at : at + size] for at, tap in enumerate(taps))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("sigmas", [[70], [1.5, 0.6], [0, 9], [1, 0, 2], [0.5, 2, 1]])
def test_a_gaussian_and_its_gradient(daemon, sigmas, mode):
    rng = np.random.default_rng(len(sigmas))
    x = noise(rng, (2, 3, *[6, 37, 21][-len(sigmas) :]), "int16")
    forward = backward = x
    for axis, sigma in enumerate(sigmas, 2):
        matrix = blur_matrix(x.shape[axis], sigma, mode)
        forward = np.moveaxis(np.tensordot(forward, matrix, (axis, 0)), -1, axis)
        backward = np.moveaxis(np.tensordot(backward, matrix, (axis, 1)), -1, axis)
    op = f"gaussian_filter{len(sigmas)}d"
    for last, algorithm in itertools.product([False, True], ["auto", "reference"]):
        params = {"sigma": sigmas, "padding_mode": mode, "algorithm": algorithm}
        got = run_in_layout(daemon, op, {"input": x}, last, **params)
        np.testing.assert_allclose(got["output"], forward, 0, 0.02)
        got = run_in_layout(daemon, f"{op}_backward", {"grad_output": x}, last, **params)
        np.testing.assert_allclose(got["grad_input"], backward, 0, 0.05)


def filter_planes(x, weight, **params):
    planes = x.reshape(-1, 1, *x.shape[2:])
    result = oracle.conv(planes, weight[None, None], **params)
    return result.reshape(*x.shape[:2], *result.shape[2:])


WHOLE_FILTERS = {
    "rank 1": outer([3, 0, -6, 9, 3, 1, 2], [2, 14, 0, -6, 10]),
    "almost rank 1": outer([1, 2, 1, 5, 4], [1000, 2000, 300, 7, 1]) + np.eye(5, k=4, dtype=int),
    "dense": np.arange(-12, 13).reshape(5, 5),
    "large": np.random.default_rng(0).integers(-2, 3, (13, 14)),
    "rank 1 in 3-D": outer([3, 6, -9], [5, 0, 10], [7, 14, 21, 7]),
}


@pytest.mark.parametrize("name", WHOLE_FILTERS)
def test_whole_filters_on_samples_are_exact(daemon, name):
    weight, rng = WHOLE_FILTERS[name], np.random.default_rng(1)
    x = noise(rng, (1, 3, *([150, 700] if weight.ndim == 2 else [20, 40, 130])), "uint8")
    cases = [
        {"padding": "same", "padding_mode": "reflect"},
        {"padding": "full"},
        {"padding": 1, "stride": [2, 1, 1][-weight.ndim :], "dilation": 2},
    ]
    for params, last in zip(cases, itertools.cycle([True, False])):
        expected = filter_planes(x, weight, **params) + 2
        inputs = {"input": x, "weight": np.flip(weight).astype("float32"), "bias": np.float32([2])}
        for query, result in {
            "": expected,
            "result_dtype=int16": rounded(expected, "int16"),
        }.items():
            got = run_in_layout(
                daemon, f"conv{weight.ndim}d", inputs, last, query, flip=True, **params
            )
            np.testing.assert_array_equal(got["output"], result)


def test_samples_go_through_convolutions_that_mix_or_part_the_channels(daemon):
    rng = np.random.default_rng(2)
    x = noise(rng, (2, 3, 120, 300), "int16") // 256
    same = np.tile(outer([1, 2, 1, 3, 1], [1, 0, -1, 2, 2]), (3, 1, 1, 1))
    for weight, groups in (
        (same, 3),
        (same * [[[[1]]], [[[1]]], [[[2]]]], 3),
        (same.reshape(1, 3, 5, 5), 1),
    ):
        for last in False, True:
            inputs, params = (
                {"input": x, "weight": weight.astype("float32")},
                {"padding": 3, "groups": groups},
            )
            got = run_in_layout(daemon, "conv2d", inputs, last, "result_dtype=uint8", **params)
            expected = rounded(oracle.conv(x, weight, **params), "uint8")
            np.testing.assert_array_equal(got["output"], expected)


def test_a_filter_of_rank_1_keeps_errors_local(daemon):
    x = np.random.default_rng(3).random((1, 1, 300, 400), "float32")
    x[..., 100:, 200:] = 0
    x[..., 20:50, 20:50], x[..., 200, 100] = np.finfo("float32").min, np.nan
    weight = outer([0, 1e-3, 0, 0, 0, 0, 0, 2e-3, 0], [3, 9, 20, 30, 40, 30, 20, 9, 0]).astype(
        "float32"
    )
    got = daemon.run("conv2d", {"input": x, "weight": weight[None, None]})["output"]
    np.testing.assert_allclose(got, filter_planes(x, weight), 1e-5)


@pytest.mark.parametrize(
    ("op", "params"),
    [
        ("gaussian_filter2d", {"sigma": 3}),
        ("conv2d", {"padding": "same", "padding_mode": "symmetric"}),
        *(
            (f"{kind}_pool2d", {"kernel_size": 31, "stride": 1})
            for kind in ("max", "median", "avg")
        ),
    ],
)
def test_a_photograph_is_never_held_as_floats(daemon, op, params):
    inputs = {"input": {"dtype": "uint8", "shape": [9000, 12000, 3]}}
    inputs |= {"weight": {"dtype": "float32", "shape": [31, 31]}} if op == "conv2d" else {}
    request = {"inputs": inputs, "params": {"layout": "channels_last", **params}}
    plan = daemon.post(f"/v1/plan/{op}?result_dtype=uint8&stream=false", request).json()
    assert plan["memory_bytes"] < 3 * 9000 * 12000 * 3


def test_a_long_stride_takes_no_memory(daemon):
    request = {"inputs": {"input": {"dtype": "float32", "shape": [10**8]}}}
    plans = [
        daemon.post(f"/v1/plan/{kind}_pool1d?kernel_size=2&stride=1000000", request).json()
        for kind in ("max", "min", "median")
    ]
    assert max(plan["memory_bytes"] for plan in plans) < 1.2 * plans[0]["memory_bytes"]


def resampled(x, up, down, weight):
    """By its definition, on the last axis."""
    outputs, inputs = np.arange(-(-x.shape[-1] * up // down)), np.arange(x.shape[-1])[:, None]
    taps = outputs * down + (len(weight) - 1) // 2 - inputs * up
    inside = (taps >= 0) & (taps < len(weight))
    return x @ np.where(inside, up * weight[np.where(inside, taps, 0)], 0)


@pytest.mark.parametrize(
    ("up", "down", "taps"), [(3, 2, 8), (1, 7, 150), (147, 160, 3201), (5, 1, 3)]
)
def test_resampling_with_a_given_filter(daemon, up, down, taps):
    rng = np.random.default_rng(taps)
    x, weight = noise(rng, (2, 3, 301), "int16") // 512, rng.integers(-3, 4, taps).astype("float32")
    expected = resampled(x, up, down, weight)
    for last, algorithm in itertools.product([False, True], ["auto", "reference"]):
        params = {"up": 2 * up, "down": 2 * down, "algorithm": algorithm}
        inputs = {"input": x, "weight": weight}
        got = run_in_layout(daemon, "resample_poly", inputs, last, "result_dtype=int16", **params)
        np.testing.assert_array_equal(got["output"], rounded(expected, "int16"))
    spoiled = np.where(np.arange(301) == 150, np.nan, x).astype("float32")
    got = daemon.run("resample_poly", {"input": spoiled, "weight": weight}, up=up, down=down)
    reached = resampled(np.isnan(spoiled), up, down, np.ones(taps)) > 0
    np.testing.assert_array_equal(got["output"], np.where(reached, np.nan, expected))

    grad = rng.integers(-2, 3, expected.shape).astype("float32")
    got = daemon.run("resample_poly_backward", {"grad_output": grad, **inputs}, up=up, down=down)
    np.testing.assert_array_equal(
        got["grad_input"], grad @ resampled(np.eye(301), up, down, weight).T
    )
    probe = rng.integers(-2, 3, taps)
    assert got["grad_weight"] @ probe == (grad * resampled(x, up, down, probe)).sum()


def test_a_graph_of_filters_on_samples_and_its_gradient(daemon):
    rng = np.random.default_rng(4)
    x, cross = noise(rng, (2, 20, 31), "uint8"), np.array([[0, 1, 0], [1, 1, 1], [0, 1, 0]], bool)
    same = {"stride": 1, "padding": "same", "padding_mode": "circular"}
    chain = [
        ("median_pool2d", {"footprint": cross}, same),
        ("gaussian_filter2d", {}, {"sigma": 1, "padding_mode": "replicate"}),
        ("max_pool2d", {"footprint": cross}, same),
        ("resample_poly", {"weight": np.float32([1, 2, -1, 3])}, {"up": 2, "down": 3}),
        ("avg_pool2d", {}, {"kernel_size": 3, **same}),
    ]
    values, steps, tensors = [x], [], {"v0": x}
    for at, (op, others, params) in enumerate(chain):
        values.append(daemon.run(op, {"input": values[-1], **others}, **params)["output"])
        names = {"input": f"v{at}", **{name: name for name in others}}
        steps.append(step(op, names, f"v{at + 1}", **params))
        tensors |= others
    grad = tensors["grad_v5"] = noise(rng, values[-1].shape, "float32")
    for (op, others, params), value in zip(chain[::-1], values[-2::-1]):
        inputs = {"grad_output": grad, **others} | ({} if "sigma" in params else {"input": value})
        grad = daemon.run(f"{op}_backward", inputs, **params)["grad_input"]
    got = graphs.run(daemon, tensors, steps, ["v5"], "?gradients=v0")
    np.testing.assert_array_equal(got["v5"], values[-1])
    np.testing.assert_allclose(got["grad_v0"], grad, 0, 1e-6)


def test_a_resampled_sound_has_its_new_rate_and_its_old_pitch(daemon):
    def tone(rate):
        return 9000 * np.sin(2 * np.pi * np.outer([440, 1000], np.arange(rate // 10)) / rate)

    file = files.wav(np.rint(tone(48000)), 48000)
    steps = [step("resample_poly", "x", "h", up=147, down=160), step("relu", "h", "y")]
    assert graphs.put(daemon, "resampled", {}, steps, ["y"]).status == 201
    paths = {
        "ops/resample_poly?up=44100&down=48000": tone(44100),
        "ops/resample_poly?up=147&down=160&layout=channels_last": tone(44100),
        "graph/resampled": np.maximum(tone(44100), 0),
    }
    for path, expected in paths.items():
        samples, rate = files.unwav(files.body_of(daemon.post(f"/v1/{path}", file, files.CURL)))
        assert rate == 44100
        np.testing.assert_allclose(samples[:, 20:-20], expected[:, 20:-20], 0, 20)
    daemon.request("DELETE", "/v1/bundles/resampled")


@pytest.mark.parametrize(
    ("op", "inputs", "params", "field"),
    [
        ("min_pool2d", {}, {}, "params.kernel_size"),
        ("min_pool2d", {"footprint": np.ones(3)}, {}, "inputs.footprint"),
        ("max_pool2d", {"footprint": np.zeros((2, 2))}, {}, "inputs.footprint"),
        ("median_pool2d", {"footprint": np.ones((2, 2))}, {"kernel_size": 3}, "params.kernel_size"),
        ("gaussian_filter2d", {}, {"sigma": -1}, "params.sigma"),
        ("gaussian_filter2d", {}, {"sigma": [1, 2, 3]}, "params.sigma"),
        ("gaussian_filter2d", {}, {"sigma": 1e300}, "params.sigma"),
        ("gaussian_filter2d", {}, {"sigma": 1, "truncate": "NaN"}, "params.truncate"),
        ("resample_poly", {}, {"up": 2**31 - 1, "down": 2}, "params.up"),
        ("resample_poly", {"weight": np.ones((1, 3))}, {"up": 3, "down": 2}, "inputs.weight"),
    ],
)
def test_refusals_name_their_cause(daemon, op, inputs, params, field):
    body = wire.pack({"input": np.ones((4, 4), "float32"), **inputs}, params)
    reply = daemon.post(f"/v1/ops/{op}", body, BINARY)
    assert (reply.status, reply.json()["field"]) == (422, field)
