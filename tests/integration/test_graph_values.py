"""Whatever a graph fuses, reorders or overwrites, it gives what its steps give as separate jobs."""

from collections import Counter

import numpy as np
import pytest
from support.graphs import BINARY, body, plan, put, run, step

TOLERANCE = {"float64": 1e-11, "float32": 1e-4, "float16": 4e-3}


class RandomGraph:
    """Grows a graph, running each new step as a job of its own."""

    def __init__(self, daemon, seed, dtype):
        self.daemon, self.dtype = daemon, dtype
        self.random = np.random.default_rng(seed)
        self.axes = self.pick([1, 2, 2, 2, 3])
        self.last = self.pick([False, False, False, True])
        self.layout = {"layout": "channels_last" if self.last else "channels_first"}
        self.inputs, self.values, self.steps = {}, {}, []
        batch = self.pick([[2], [2], [1], [1], [], [0]])
        self.images = [self.given(self.image_shape(batch, self.pick([3, 16]), 12 // self.axes))]

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def image_shape(self, batch, channels, size):
        spatial = [size] * self.axes
        return [*batch, *spatial, channels] if self.last else [*batch, channels, *spatial]

    def channels(self, image):
        return self.values[image].shape[-1 if self.last else -1 - self.axes]

    def given(self, shape, scale=1):
        name = f"in{len(self.inputs)}"
        array = (self.random.standard_normal(shape) * scale).astype(self.dtype)
        self.inputs[name] = self.values[name] = array
        return name

    def apply(self, op, inputs, outputs=("output",), **params):
        op = op.replace("N", str(self.axes))
        arrays = {}
        for port, given in inputs.items():
            if isinstance(given, list):
                arrays |= {f"{port}.{i}": self.values[name] for i, name in enumerate(given)}
            else:
                arrays[port] = self.values.get(given, np.array(given)).astype(self.dtype)
        results = self.daemon.run(op, arrays, outputs=list(outputs), **params)
        names = {port: f"s{len(self.steps)}.{port}" for port in outputs}
        self.values.update({name: results[port] for port, name in names.items()})
        self.steps.append(step(op, inputs, names, **params))
        return names[outputs[0]]

    def convolve(self, image):
        channels, kernel = self.channels(image), self.pick([1, 3])
        out = self.pick([channels, channels, 16, 24, 5])
        groups = self.pick([1, 1, channels]) if out == channels else 1
        transposed = self.pick([False, False, False, True])
        shape = [channels, out // groups] if transposed else [out, channels // groups]
        scale = (channels // groups * kernel**self.axes) ** -0.5
        inputs = {"input": image, "weight": self.given(shape + [kernel] * self.axes, scale)}
        if self.pick([True, False]):
            inputs["bias"] = self.given([out])
        params = {"groups": groups, "padding": kernel // 2, **self.layout}
        params["algorithm"] = self.pick(["auto", "auto", "direct", "gemm", "reference"])
        if not transposed:
            params["padding_mode"] = self.pick(["zeros", "zeros", "replicate"])
            params["stride"] = self.pick([1, 1, 1, 1, 2])
        return self.apply("conv_transposeNd" if transposed else "convNd", inputs, **params)

    def filter(self, image):
        inputs = {"input": image, "weight": self.given([3] * self.axes, 0.3)}
        return self.apply("convNd", inputs, padding="same", **self.layout)

    def rectify(self, image):
        return self.apply("relu", {"input": image})

    def squash(self, image):
        return self.apply("sigmoid", {"input": image})

    def like(self, image):
        shape = self.values[image].shape
        return self.pick([name for name in self.images if self.values[name].shape == shape])

    def scale(self, image):
        other = self.pick([0.5, None, self.like(image)])
        other = other or self.given(self.image_shape([], self.channels(image), 1))
        return self.apply("mul", {"input": image, "other": other})

    def normalise(self, image):
        if self.values[image].ndim < self.axes + 2:
            return self.squash(image)
        ports = ["running_mean", "running_var", *self.pick([["weight", "bias"], ["bias"], []])]
        inputs = {port: self.given([self.channels(image)]) for port in ports}
        self.values[inputs["running_var"]][:] **= 2
        return self.apply("batch_norm", {"input": image, **inputs}, eps=0.5, **self.layout)

    def join(self, image):
        channels = -1 if self.last else -1 - self.axes
        dim = self.pick([channels, channels, channels, 0, -1, -2])
        if self.values[image].shape[dim] > 50:
            return self.pool(image)
        others = [self.like(image) for _ in range(self.pick([1, 1, 2]))]
        return self.apply("cat", {"tensors": [*others, image][:: self.pick([1, -1])]}, dim=dim)

    def widen(self, image):
        weight = self.given([16, self.channels(image)] + [1] * self.axes, 0.2)
        return self.apply("convNd", {"input": image, "weight": weight}, **self.layout)

    def dense_block(self, image):
        """As in DenseNet, or with the first value split as in YOLO."""
        dim, parts = -1 if self.last else -1 - self.axes, [self.widen(image)]
        if self.pick([True, False]):
            starts = self.pick([(0, 8), (0, 8), (8, 0), (0, 0)])
            halves = [{"dim": dim, "start": start, "length": 8} for start in starts]
            parts = [self.apply("narrow", {"input": parts[0]}, **half) for half in halves]
        for _ in range(self.pick([1, 2, 3])):
            joined = self.apply("cat", {"tensors": parts[self.pick([0, 0, 0, -1]) :]}, dim=dim)
            read = self.pick([joined, joined, parts[-1]])
            parts = [*parts, self.widen(self.pick([self.rectify, self.shift, str])(read))]
        return self.apply("cat", {"tensors": parts}, dim=dim)

    def add(self, image):
        first, second = self.random.permutation([image, self.like(image)])
        return self.apply("add", {"input": first, "other": second}, alpha=self.pick([1, 1, 1, -2]))

    def shift(self, image):
        per_channel = self.image_shape([], self.channels(image), 1)
        shape = self.pick([per_channel, per_channel, self.values[image].shape[-1:], []])
        return self.apply("add", {"input": image, "other": self.given(shape)})

    def pool(self, image):
        if self.pick([True, False, False]):
            size = self.pick([1, 3])
            params = {"output_size": size, **self.layout}
            return self.apply("adaptive_avg_poolNd", {"input": image}, **params)
        params = {"kernel_size": 3, "stride": self.pick([1, 2]), "padding": 1, **self.layout}
        return self.apply(self.pick(["max_poolNd", "avg_poolNd"]), {"input": image}, **params)

    def reshape(self, image):
        shape = list(self.values[image].shape)
        shape[-1], shape[-2] = shape[-2], shape[-1]
        return self.apply("reshape", {"input": image}, shape=shape)

    def differentiate(self, image):
        weight = self.given([self.channels(image)] * 2 + [1] * self.axes, 0.2)
        inputs = {"grad_output": image, "input": image, "weight": weight}
        outputs = ("grad_input", "grad_weight", "grad_bias")[: self.pick([1, 2, 3])]
        return self.apply("convNd_backward", inputs, outputs, **self.layout)

    def grow(self):
        usual = [self.convolve] * 4 + [self.rectify] * 3 + [self.add] * 3 + [self.shift, self.pool]
        usual += [self.convolve, self.squash, self.scale, self.normalise, self.join] * 2
        action = self.pick([*usual, self.pick([self.filter, self.reshape, self.differentiate])])
        self.images.append(action(self.pick(self.images[-1:] * 4 + self.images[-4:])))


def assert_close(actual, expected, tolerance):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * float(scale))


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_random_graphs_match_separate_jobs(daemon, dtype):
    fused, reordered, in_place = Counter(), 0, 0
    for seed in range(40):
        graph = RandomGraph(daemon, [seed, np.dtype(dtype).itemsize], dtype)
        for _ in range(14):
            graph.grow()
        made = [name for name in graph.values if name not in graph.inputs]
        for outputs in ([made[-1]], list({graph.pick(made): 0 for _ in range(3)}), made):
            results = run(daemon, graph.inputs, graph.steps, outputs)
            for name in outputs:
                assert_close(results[name], graph.values[name], TOLERANCE[dtype])
        shapes = {name: array.shape for name, array in graph.inputs.items()}
        steps = plan(daemon, shapes, graph.steps, made[-1:], f"?dtype={dtype}")["steps"]
        fused.update(each["op"] for each in steps if "fused_into" in each)
        in_place += sum((each["op"], each.get("kernel")) == ("cat", "none") for each in steps)
        reordered += sum("kept_as" in each for each in steps)
    fusable = {"relu"} if dtype == "float16" else {"relu", "add", "mul", "sigmoid", "batch_norm"}
    assert fused.keys() - {"silu"} == fusable
    assert min(fused.total(), reordered, in_place) >= 3


def test_nested_and_split_concatenations_copy_nothing(daemon):
    kernels = Counter()
    for seed in range(40):
        graph = RandomGraph(daemon, seed, "float32")
        last = graph.widen(graph.dense_block(graph.dense_block(graph.images[0])))
        made = [name for name in graph.values if name not in graph.inputs]
        for outputs in ([last], list({graph.pick(made): 0 for _ in range(3)})):
            results = run(daemon, graph.inputs, graph.steps, outputs)
            for name in outputs:
                assert_close(results[name], graph.values[name], TOLERANCE["float32"])
        shapes = {name: array.shape for name, array in graph.inputs.items()}
        steps = plan(daemon, shapes, graph.steps, [last])["steps"]
        kernels.update(each.get("kernel") for each in steps if each["op"] == "cat")
    assert kernels["none"] > 2 * kernels["cat"] > 0


def test_random_models_give_the_bytes_of_inline_graphs(start_daemon):
    """One daemon has room for their constants, and the other for little but the bundle."""
    roomy, tight = start_daemon(), start_daemon("--max-store", "400K")
    for seed in range(25):
        graph = RandomGraph(roomy, seed, "float32")
        for _ in range(12):
            graph.grow()
        outputs, weights = graph.images[-2:], dict(graph.inputs)
        image = {"in0": weights.pop("in0")}
        inline = run(roomy, graph.inputs, graph.steps, outputs)
        for daemon in (roomy, tight):
            if put(daemon, "net", weights, graph.steps, outputs).status == 507:
                continue
            for _ in range(2):
                stored = daemon.post("/v1/graph/net", body(image), BINARY).tensors()
                assert all(stored[name].tobytes() == inline[name].tobytes() for name in outputs)


def test_fusion_spans_slabs(daemon):
    """Each activation is too large for one slab, and the last is streamed."""
    x = np.random.default_rng(0).integers(-9, 9, (4, 1, 500, 600)).astype("f4")
    spread = np.arange(-8, 8, dtype="f4").reshape(16, 1, 1, 1)
    shift_up = np.tile(np.float32([[0], [0], [1]]), (16, 1, 1, 1))
    steps = [
        step("conv2d", {"input": "x", "weight": "spread"}, "h"),
        step("conv2d", {"input": "h", "weight": "up"}, "c", padding="same", groups=16),
        step("add", {"input": "c", "other": "h"}, "sum"),
        step("relu", "sum", "y"),
        step("max_pool2d", "y", "columns", kernel_size=[500, 1]),
    ]
    tensors = {"x": x, "spread": spread, "up": shift_up}
    total = x + np.pad(x[:, :, 1:], [(0, 0), (0, 0), (0, 1), (0, 0)])
    expected = np.maximum(total * spread.reshape(16, 1, 1), 0)
    assert np.array_equal(run(daemon, tensors, steps[:-1], ["y"])["y"], expected)
    columns = run(daemon, tensors, steps, ["columns"])["columns"]
    assert np.array_equal(columns, expected.max(2, keepdims=True))


def test_parts_that_span_slabs_are_written_in_place(daemon):
    """Each part is too large for one slab, and has a chain or a pool that must find its place."""
    x = np.random.default_rng(0).integers(-9, 9, (1, 1, 520, 512)).astype("f4")
    spread = np.arange(-8, 8, dtype="f4").reshape(16, 1, 1, 1)
    steps = [
        step("conv2d", {"input": "x", "weight": "spread"}, "h"),
        step("mul", {"input": "h", "other": "scales"}, "a"),
        step("avg_pool2d", "a", "b", kernel_size=1, divisor_override=-2),
        step("cat", {"tensors": ["a", "b"]}, "joined", dim=1),
        step("conv2d", {"input": "joined", "weight": "mix"}, "y"),
    ]
    mix = np.arange(32, dtype="f4").reshape(1, 32, 1, 1)
    tensors = {"x": x, "spread": spread, "scales": spread[:, 0] + 1, "mix": mix}
    planned = plan(daemon, {name: each.shape for name, each in tensors.items()}, steps, ["y"])
    assert (planned["steps"][1]["fused_into"], planned["steps"][3]["kernel"]) == (0, "none")
    factors = (spread * (spread + 1)).ravel()
    gain = np.concatenate([factors, factors / -2]) @ mix.ravel()
    assert np.array_equal(run(daemon, tensors, steps, ["y"])["y"], x * gain)


@pytest.mark.parametrize(
    ("op", "weight", "params", "folds"),
    [
        ("conv2d", (6, 2, 3, 3), {"groups": 2, "padding": 1}, True),
        ("conv2d", (3, 3, 4, 6), {"weight_layout": "hwio", "flip": True}, True),
        ("conv2d", (3, 3), {"layout": "NCHW"}, False),
        ("conv_transpose2d", (4, 6, 2, 2), {"stride": 2}, True),
        ("conv_transpose2d", (4, 1, 2, 2), {"groups": 4}, True),
        ("conv_transpose2d", (4, 3, 2, 2), {"groups": 2}, False),
        ("gemm", (6, 4), {"trans_b": True}, True),
        ("gemm", (4, 6), {}, True),
        ("gemm", (4, 6), {"alpha": 2}, False),
    ],
)
@pytest.mark.parametrize("with_bias", [False, True])
def test_a_batch_norm_folds_where_it_can(daemon, op, weight, params, folds, with_bias):
    random = np.random.default_rng(0)
    names = ("a", "b", "c") if op == "gemm" else ("input", "weight", "bias")
    shapes = (5, 4) if op == "gemm" else (2, 4, 5, 5), weight
    linear = {name: random.standard_normal(shape) for name, shape in zip(names, shapes)}
    channels = daemon.run(op, linear, **params)["output"].shape[1]
    if with_bias:
        linear[names[2]] = random.standard_normal(1 if "layout" in params else channels)
    sums = daemon.run(op, linear, **params)["output"]
    mean, variance, gain, shift = random.uniform(0.5, 2, (4, channels, *[1] * (sums.ndim - 2)))
    statistics = {"mean": mean, "variance": variance, "gain": gain, "shift": shift}
    tensors = linear | {name: each.ravel() for name, each in statistics.items()}
    ports = dict(zip(["running_mean", "running_var", "weight", "bias"], statistics))
    steps = [
        step(op, {name: name for name in linear}, "h", **params),
        step("batch_norm", {"input": "h", **ports}, "y", eps=0.25),
    ]
    expected = (sums - mean) / np.sqrt(variance + 0.25) * gain + shift
    assert_close(run(daemon, tensors, steps, ["y"])["y"], expected, 1e-12)
    planned = plan(daemon, {name: each.shape for name, each in tensors.items()}, steps, ["y"])
    assert ("fused_into" in planned["steps"][1]) == folds


def test_a_16_bit_graph_rounds_after_each_step(daemon):
    tensors = {"x": np.float16([2048]), "one": np.float16([1]), "w": np.float16([1])}
    steps = [
        step("conv1d", {"input": "x", "weight": "w"}, "a"),
        step("add", {"input": "a", "other": "one"}, "b"),
        step("add", {"input": "b", "other": "one"}, "y"),
    ]
    assert run(daemon, tensors, steps, ["y"])["y"] == 2048


@pytest.mark.parametrize("algorithm", ["auto", "direct", "gemm", "winograd", "reference"])
def test_a_residual_block_keeps_nan_and_the_bytes_of_inline_weights(start_daemon, algorithm):
    daemon, random = start_daemon(), np.random.default_rng(0)
    x = random.standard_normal((2, 32, 20, 20), dtype="f4")
    x[0, 3, 4, 5], x[1, 0, 19, 0] = np.nan, -np.inf
    weights = {"w": random.standard_normal((32, 32, 3, 3), dtype="f4") / 17}
    weights["b"] = random.standard_normal(32, dtype="f4")
    params = {"padding": 1, "algorithm": algorithm}

    def convolve(image):
        return daemon.run("conv2d", {"input": image, "weight": weights["w"], "bias": weights["b"]},
                          padding=1, algorithm="reference")["output"]  # fmt: skip

    hidden = np.maximum(convolve(x), 0)
    with np.errstate(invalid="ignore"):
        expected = convolve(np.maximum(convolve(hidden) + hidden, 0))
    steps = [
        step("conv2d", {"input": "x", "weight": "w", "bias": "b"}, "a", **params),
        step("relu", "a", "h"),
        step("conv2d", {"input": "h", "weight": "w", "bias": "b"}, "c", **params),
        step("add", {"input": "c", "other": "h"}, "sum"),
        step("relu", "sum", "r"),
        step("conv2d", {"input": "r", "weight": "w", "bias": "b"}, "y", **params),
    ]
    inline = run(daemon, {"x": x, **weights}, steps, ["y"])["y"]
    assert 0 < np.isnan(expected).mean() < 0.2
    assert_close(inline, expected, 1e-4)
    put(daemon, "block", weights, steps, ["y"])
    put(daemon, "image", {"x": x})
    for _ in range(2):
        stored = daemon.post("/v1/graph/block?x=image/x&format=safetensors", {}).tensors()["y"]
        assert stored.tobytes() == inline.tobytes()
