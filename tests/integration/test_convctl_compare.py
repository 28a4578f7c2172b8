"""convctl compare, against bounds that are worked out here in NumPy."""

import json
import re

import numpy as np
import pytest
from support import oracle, wire
from support.convctl import convctl
from support.oracle import integers, noise


@pytest.fixture
def compare(daemon, tmp_path):
    def run(op, inputs, results, *words, status=0, **params):
        (tmp_path / "job.safetensors").write_bytes(wire.pack(inputs, params))
        (tmp_path / "mine.safetensors").write_bytes(wire.pack(results))
        job = op, "job.safetensors", "-r", "mine.safetensors", *words
        return convctl(daemon.url, "compare", *job, cwd=tmp_path, status=status).stdout

    return run


def failures(report):
    return int(re.search(r"(\d+) of \d+ elements fail", report)[1])


def bits(report):
    return float(re.search(r"good to ([\d.]+) bits", report)[1])


X, W = integers(2, 3, 6, 7), integers(4, 3, 3, 3)
LAYER = {"input": X, "weight": W}


@pytest.mark.parametrize(
    ("dtype", "change", "flags", "status", "said"),
    [
        ("float32", 0, [], 0, "every value is the same"),
        ("float32", 2**-10, [], 0, "ok: the largest error is 0.000977 at [1,2,0,3]"),
        ("float64", 2**-10, [], 3, "DIFFERENT: the largest error is 0.000977 at [1,2,0,3]"),
        ("float32", 0.5, [], 3, "1 of 160 elements fail; the worst is at [1,2,0,3]"),
        ("float32", 0.5, ["--tolerance", "0.1"], 0, "the tolerance is 0.1"),
        ("float32", 2**-10, ["--tolerance", "0"], 3, "1 of 160 elements fail"),
        ("float32", np.nan, ["--tolerance", "9"], 3, "at [1,2,0,3], where nan should be"),
        ("int32", 1, [], 3, "1 of 160 elements fail"),
    ],
)
def test_the_largest_error_is_found(compare, dtype, change, flags, status, said):
    mine = oracle.conv(X, W).astype(dtype)
    mine[1, 2, 0, 3] += change
    assert said in compare("conv2d", LAYER, {"output": mine}, *flags, status=status)


def test_shapes_and_every_named_output_are_checked(compare):
    assert "should be [2,4,4,5]" in compare("conv2d", LAYER, {"output": X}, status=3)
    mine = {"output": np.float32([5, np.nan]), "indices": np.int64([1, 2])}
    pool = {"input": np.float32([1, 5, 7, np.nan])}
    report = compare("max_pool1d", pool, mine, status=3, kernel_size=2)
    assert report.startswith("output: ok")
    assert "\nindices: DIFFERENT: the largest error is 1 at [1], where 2 should be 3\n" in report


@pytest.mark.parametrize(
    ("op", "inputs", "params"),
    [
        ("conv1d", {"input": [20000, 1], "weight": [1]}, {}),
        ("conv1d", {"input": [0, 20000, 20001], "weight": [-1, 1]}, {}),
        ("conv1d", {"input": [0, 2**20, 0.5], "weight": [2**-21, 20000 / 2**20]}, {}),
        ("conv1d", {"input": [19999.5, 0.5], "weight": [1], "bias": [0.5]}, {}),
        ("relu", {"input": [20000, 1]}, {}),
        ("gaussian_filter1d", {"input": [20000, 1]}, {"sigma": 0.1}),
        ("flip", {"input": [1, 20000]}, {"dims": [0]}),
        ("maximum", {"input": [20000, 0], "other": [1]}, {}),
        ("max_pool1d", {"input": [20000, 0, 0, 1]}, {"kernel_size": 2}),
        ("avg_pool1d", {"input": [40000, 0, 0, 2]}, {"kernel_size": 2}),
        ("add", {"input": [20001, 2], "other": [1]}, {"alpha": -1}),
        ("gemm", {"a": [[1]], "b": [[20000, 1]]}, {}),
    ],
)
def test_a_loud_element_hides_no_error_in_a_quiet_one(compare, op, inputs, params):
    inputs = {name: np.float32(values) for name, values in inputs.items()}
    mine = {"output": np.float32([[20000, 0]] if op == "gemm" else [20000, 0])}
    assert failures(compare(op, inputs, mine, status=3, **params)) == 1
    assert failures(compare(op, inputs, mine, "--tolerance", "1e-4", **params)) == 0


LEVELS = np.float32([1.3e-20, 0.37, 3.3e4, 1.1e20])


def spiky(shape):
    random = np.random.default_rng(shape)
    sizes = random.choice([0, *LEVELS], shape, p=[0.7, 0.2, 0.07, 0.02, 0.01])
    return np.float32(sizes * random.choice([-1, 1], shape))


def linear_map(transposed, output, shapes, **params):
    """One pass of a layer, as a function of its data and its filter."""
    x, w = (np.zeros(shapes[name]) for name in ("input", "weight"))
    if not transposed:
        return {
            "output": lambda a, b: oracle.conv(a, b, **params),
            "grad_input": lambda a, b: oracle.conv_backward(a, x, b, **params)[0],
            "grad_weight": lambda a, b: oracle.conv_backward(b, a, w, **params)[1],
        }[output]
    return {
        "output": lambda a, b: oracle.conv_transpose(a, b, **params),
        "grad_input": lambda a, b: oracle.conv(a, b, **params),
        "grad_weight": lambda a, b: oracle.conv_backward(a, b, w, **params)[1],
    }[output]


def filter_sums(transposed, output, taps, shape, groups):
    """W, in a shape that broadcasts to the result's."""
    spatial = [1] * (taps.ndim - 2)
    pairs = np.abs(taps, dtype="f8").reshape(*taps.shape[:2], -1).sum(2)
    if output == "grad_weight" and not transposed:
        return pairs.sum(0).reshape(-1, 1, *spatial)
    if output == "grad_weight":
        by_group = pairs.sum(0).reshape(groups, -1, *spatial)
        return by_group.repeat(shape[0] // groups, 0)
    if (output == "output") != transposed:
        return pairs.sum(1).reshape(-1, *spatial)
    return oracle.split(pairs, 0, groups).sum(1).reshape(-1, *spatial)


def assert_bound(compare, op, inputs, output, exact, allowed, **params):
    """Errors a little inside the bound pass, and just those a little outside it fail."""
    outside = np.random.default_rng(0).random(exact.shape) < 0.5
    mine = exact + np.where(outside, 1.3 * allowed + 1e-30, -0.95 * allowed)
    report = compare(op, inputs, {output: np.float32(mine)}, status=3, **params)
    assert failures(report) == outside.sum()


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("output", ["output", "grad_input", "grad_weight"])
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_each_element_has_its_own_window_and_filter(
    compare, rank, transposed, output, channels_last
):
    params = {"groups": 2, "stride": [1, 1, 2][-rank:], "padding": 1}
    shapes = {"input": (2, 4, *[3, 4, 9][-rank:]), "weight": (4, 3) if transposed else (6, 2)}
    shapes["weight"] += (3, 3, 3)[-rank:]
    forward = linear_map(transposed, "output", shapes, **params)
    shapes["grad_output"] = forward(*map(np.zeros, shapes.values())).shape
    names = {"output": ("input", "weight"), "grad_input": ("grad_output", "weight")}
    data_name, filter_name = names.get(output, ("input", "grad_output"))
    data, taps = spiky(shapes[data_name]), noise(*shapes[filter_name])
    taps *= np.float32(
        10.0 ** np.random.default_rng(1).integers(-4, 4, taps.shape[:2] + (1,) * rank)
    )
    taps[..., 1] = 0
    taps[0, 0, ..., 0] = 0

    of = linear_map(transposed, output, shapes, **params)
    live = (taps != 0).any(1 if output == "grad_weight" else (0, 1), keepdims=True) + 0.0 * taps
    largest = np.max([level * (of(1.0 * (abs(data) == level), live) > 0) for level in LEVELS], 0)
    exact = of(data.astype("f8"), taps.astype("f8"))
    allowed = 1e-4 * largest * filter_sums(transposed, output, taps, exact.shape, 2)

    def laid_out(name, array):
        if not channels_last:
            return array
        return (
            np.moveaxis(array, (0, 1), (-1, -2)) if "weight" in name else np.moveaxis(array, 1, -1)
        )

    if channels_last:
        params |= {"layout": "channels_last"}
        params |= {"weight_layout": "dhw"[-rank:] + ("OI" if transposed else "io")}
    exact, allowed = laid_out(output, exact), laid_out(output, allowed)
    if output != "output":
        params[output.removeprefix("grad_") + "_shape"] = exact.shape
    op = f"conv{'_transpose' * transposed}{rank}d{'_backward' * (output != 'output')}"
    inputs = {data_name: laid_out(data_name, data), filter_name: laid_out(filter_name, taps)}
    assert_bound(compare, op, inputs, output, exact, allowed, **params)


def test_a_stored_bare_filter_is_flipped_over_reflected_padding(compare, daemon):
    data, taps = spiky((3, 40)), np.float32([0, 0, 0.3, -2])
    daemon.request("PUT", "/v1/bundles/compared", wire.pack({"taps": taps}))
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(data, [(0, 0), (2, 2)], "reflect"), 4, 1
    )
    exact = windows.astype("f8") @ taps[::-1]
    allowed = 1e-4 * abs(windows[..., :2]).max(-1) * 2.3
    params = {"padding": 2, "padding_mode": "reflect", "flip": True, "layout": "NCW"}

    def with_stored(*job, **options):
        return compare(*job, "weight=compared/taps", **options)

    assert_bound(with_stored, "conv1d", {"input": data}, "output", exact, allowed, **params)
    daemon.request("DELETE", "/v1/bundles/compared")


def test_without_negative_values_each_element_must_be_near_its_own_value(compare):
    data, taps = np.float32([0, 0, 3.7, 0, 0]), np.float32([1e-9, 1, 1e-6])
    exact = np.correlate(data.astype("f8"), taps)
    allowed = np.minimum(1e-3 * exact, 1e-4 * 3.7)
    for share, status in (0.9, 0), (1.1, 3):
        mine = {"output": np.float32(exact + share * allowed)}
        report = compare("conv1d", {"input": data, "weight": taps}, mine, status=status)
        assert failures(report) == status


def test_a_faint_channel_counts_and_a_large_bias_hides_little(compare):
    x, w = noise(1, 3, 6, 7), noise(4, 3, 3, 3)
    w[2] *= 1e-6
    bias = np.float32([0, 0, 0.1, 0])
    mine = np.float32(oracle.conv(x, w) + bias[:, None, None])
    compare("conv2d", {"input": x, "weight": w, "bias": bias}, {"output": mine})
    mine[0, 2] = bias[2]
    report = compare("conv2d", {"input": x, "weight": w, "bias": bias}, {"output": mine}, status=3)
    assert failures(report) > mine[0, 2].size * 0.8


def test_subnormal_factors_may_count_as_zero(compare):
    inputs = {"input": np.float32([1e-40, 2e3]), "weight": np.float32([[[1e30]], [[1e-40]]])}
    compare("conv1d", inputs, {"output": np.float32([[0, 2e33], [0, 0]])})
    compare("conv1d", inputs, {"output": np.float32([[1e-9, 2e33], [0, 0]])}, status=3)


def test_the_bits_tell_narrow_operands_from_float32(compare):
    def narrow(array, kept):
        fractions, exponents = np.frexp(array.astype("f8"))
        return np.ldexp(np.round(fractions * 2**kept), exponents - kept)

    x, w = noise(1, 8, 12, 12), noise(8, 8, 3, 3)
    for kept in 13, 18:
        mine = np.float32(oracle.conv(narrow(x, kept), narrow(w, kept)))
        worst = (abs(mine - oracle.conv(x, w)) / oracle.conv(abs(x), abs(w))).max()
        report = compare("conv2d", {"input": x, "weight": w}, {"output": mine})
        assert bits(report) == pytest.approx(-np.log2(worst), abs=0.06)
        assert kept < bits(report) < kept + 3


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_the_daemons_own_results_pass_for_every_op(compare, daemon, dtype):
    """Each op's example, with values that cancel and span several decades."""
    for op in daemon.get("/v1/ops").json()["ops"]:
        if re.search("[13]d", op["name"]):
            continue
        example = daemon.get(f"/v1/ops/{op['name']}").json()["example"]
        inputs = {name: wire.from_json(value) for name, value in example["inputs"].items()}
        indices = {port["name"] for port in op["inputs"] if "dtype" in port}
        for name, array in inputs.items():
            values = noise(*array.shape) * 10 ** noise(*array.shape, 1)[..., 0].clip(-2, 1) / 3
            inputs[name] = array.astype("i8") if name in indices else np.array(values, dtype)
        params = example.get("params", {})
        compare(op["name"], inputs, daemon.run(op["name"], inputs, **params), **params)


@pytest.mark.parametrize(
    ("op", "inputs", "params"),
    [
        ("avg_pool1d", {"input": [1e4, 1e-3, -1e4]}, {"kernel_size": 3, "divisor_override": -1}),
        ("add", {"input": [1e4 / 3], "other": [1e4 / 3 + 1e-3]}, {"alpha": -1}),
        ("gemm", {"a": [[1e4 / 3]], "b": [[1]], "c": [1e4 / 3 + 1e-3]}, {"beta": -1}),
        ("col2im", {"input": [[0, 1e4], [1e-3 - 1e4, 0]]}, {"output_size": [3], "kernel_size": 2}),
    ],
)
def test_terms_that_cancel_still_count(compare, daemon, op, inputs, params):
    inputs = {name: np.float32(values) for name, values in inputs.items()}
    exact = daemon.run(op, inputs, **params)["output"]
    cancelled = (abs(exact) > 0) & (abs(exact) < 1) if op == "col2im" else 1
    compare(op, inputs, {"output": np.float32(exact + 0.1 * cancelled)}, **params)
    compare(op, inputs, {"output": np.float32(exact + 3 * cancelled)}, status=3, **params)


def test_json_without_a_dtype_is_judged_as_float32(daemon, tmp_path):
    for last, status in (0.30001, 0), (0.301, 3):
        (tmp_path / "y.json").write_text(json.dumps([3000, last]))
        job = "conv1d", "input=[1000,0.1]", "weight=[3]", "-r", "y.json"
        convctl(daemon.url, "compare", *job, cwd=tmp_path, status=status)


def test_a_kernel_that_rounds_its_integers_fails(compare):
    job = {"input": np.int64([1700000001, 1700000002, 1700000004]), "weight": np.float32([-1, 1])}
    compare("conv1d", job, {"output": np.float32([1, 2])})
    assert failures(compare("conv1d", job, {"output": np.float32([0, 0])}, status=3)) == 2
    compare("conv1d", job, {"output": np.float32([0, 0])}, dtype="float32")


def test_json_has_what_the_text_says(compare):
    exact = oracle.conv(X, W)
    mine = np.float32(exact)
    mine[1, 2, 0, 3] = np.nan
    report = json.loads(compare("conv2d", LAYER, {"output": mine}, "--json", status=3))
    found = report["outputs"]["output"]
    assert (report["ok"], found["failures"], found["elements"]) == (False, 1, 160)
    assert (found["worst"]["index"], found["worst"]["value"]) == ([1, 2, 0, 3], "NaN")
    assert found["worst"]["expected"] == exact[1, 2, 0, 3]
    report = json.loads(compare("conv2d", LAYER, {"output": X}, "--json", status=3))
    assert report["outputs"]["output"]["expected_shape"] == [2, 4, 4, 5]
    report = json.loads(compare("conv2d", LAYER, {"output": exact}, "--json"))
    assert report["ok"] and report["outputs"]["output"]["bits"] == 53


@pytest.mark.parametrize("stored", [False, True])
def test_a_graph_is_judged_by_its_largest_magnitude(start_daemon, tmp_path, stored):
    daemon, x, w = start_daemon(), noise(1, 3, 6, 7), noise(4, 3, 3, 3)
    steps = [
        {"op": "conv2d", "inputs": {"input": "x", "weight": "w"}, "outputs": {"output": "h"}},
        {"op": "relu", "inputs": {"input": "h"}, "outputs": {"output": "y"}},
    ]
    (tmp_path / "net.json").write_text(json.dumps({"steps": steps, "outputs": ["y"]}))
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "w.npy", w)
    graph = ["net.json", "w=w.npy"]
    if stored:
        convctl(daemon.url, "bundle", "put", "net", *graph, cwd=tmp_path)
    exact = oracle.conv(x, w).clip(0)
    for dtype, share, status in ("f4", 9e-5, 0), ("f4", 11e-5, 3), ("f8", 0, 0), ("f8", 1e-11, 3):
        np.save(tmp_path / "y.npy", (exact + share * exact.max()).astype(dtype))
        job = "graph", *(["net"] if stored else graph), "x=x.npy", "-r", "y.npy"
        convctl(daemon.url, "compare", *job, cwd=tmp_path, status=status)
    np.save(tmp_path / "h.npy", np.float32(oracle.conv(x, w)))
    both = *job[:-1], "h=h.npy", "-r", "y=h.npy", "--json"
    found = json.loads(convctl(daemon.url, "compare", *both, cwd=tmp_path, status=3).stdout)
    assert [found["outputs"][name]["ok"] for name in "hy"] == [True, False]
