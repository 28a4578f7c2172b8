"""The ops as plain NumPy loops, in float64, on batched channels-first arrays."""

import itertools
import math

import numpy as np

NUMPY_MODES = {
    "reflect": "reflect",
    "replicate": "edge",
    "circular": "wrap",
    "symmetric": "symmetric",
}
SIZE_KEEPING = ("same", "same_upper", "same_lower", "preserve")


def per_axis(value, axes):
    return list(value) if isinstance(value, list) else [value] * axes


def padding_pair(padding, size, span, stride):
    if not isinstance(padding, str):
        return per_axis(padding, 2)
    if padding in SIZE_KEEPING:
        windows = size if padding == "preserve" else -(-size // stride)
        total = max((windows - 1) * stride + span - size, 0)
        before = total // 2 if padding in ("same", "same_upper") else -(-total // 2)
        return [before, total - before]
    return {"valid": [0, 0], "full": [span - 1] * 2, "causal": [span - 1, 0]}[padding]


class Window:
    def __init__(self, size, kernel, stride=1, padding=0, dilation=1, ceil_mode=False):
        axes = len(size)
        self.size, self.kernel = list(size), per_axis(kernel, axes)
        self.stride, self.dilation = per_axis(stride, axes), per_axis(dilation, axes)
        spans = [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilation)]
        self.padding = list(map(padding_pair, per_axis(padding, axes), size, spans, self.stride))
        self.out = []
        for n, span, step, (before, after) in zip(size, spans, self.stride, self.padding):
            room = n + before + after - span
            if ceil_mode and padding not in SIZE_KEEPING:
                last = -(-room // step)
                self.out.append(last + (last * step < n + before))
            else:
                self.out.append(room // step + 1)

    def taps(self):
        """Each tap, and the slice of the padded input that it meets."""
        for tap in np.ndindex(*self.kernel):
            along = zip(tap, self.dilation, self.stride, self.out)
            yield tap, (..., *(slice(t * d, t * d + (o - 1) * s + 1, s) for t, d, s, o in along))

    def windows(self):
        """For each axis and output: the input positions, and their count with the padding's."""
        along = zip(self.size, self.kernel, self.stride, self.dilation, self.padding, self.out)
        for n, kernel, stride, dilation, (before, after), count in along:
            spots = [
                [o * stride + k * dilation - before for k in range(kernel)] for o in range(count)
            ]
            yield [([p for p in s if 0 <= p < n], sum(p < n + after for p in s)) for s in spots]


def pad(x, pairs, mode="constant", value=0):
    """`pairs` are for the trailing axes, in order."""
    pairs = [[0, 0]] * (x.ndim - len(pairs)) + pairs
    x = x[tuple(slice(max(-a, 0), n - max(-b, 0)) for n, (a, b) in zip(x.shape, pairs))]
    if mode in NUMPY_MODES:
        return np.pad(x, pairs, NUMPY_MODES[mode])
    return np.pad(x, np.maximum(pairs, 0), constant_values=value)


def pad_backward(grad, shape, pairs, mode="constant"):
    count = math.prod(shape)
    origins = pad(np.arange(count).reshape(shape), pairs, mode, count)
    return np.bincount(origins.ravel(), grad.ravel(), count + 1)[:count].reshape(shape)


def split(array, axis, groups):
    shape = array.shape
    return array.reshape(*shape[:axis], groups, shape[axis] // groups, *shape[axis + 1 :])


def conv(x, w, groups=1, padding_mode="zeros", **geometry):
    window = Window(x.shape[2:], list(w.shape[2:]), **geometry)
    padded, filters = split(pad(x, window.padding, padding_mode), 1, groups), split(w, 0, groups)
    total = sum(
        np.einsum("ngi...,goi->ngo...", padded[met], filters[(..., *tap)], dtype=np.float64)
        for tap, met in window.taps()
    )
    return total.reshape(len(x), len(w), *window.out)


def conv_backward(grad, x, w, groups=1, padding_mode="zeros", **geometry):
    """The gradients of the input and the weight."""
    window = Window(x.shape[2:], list(w.shape[2:]), **geometry)
    padded, filters = split(pad(x, window.padding, padding_mode), 1, groups), split(w, 0, groups)
    grad = split(grad, 1, groups)
    grad_padded, grad_filters = np.zeros(padded.shape), np.zeros(filters.shape)
    space = "dhw"[: x.ndim - 2]
    for tap, met in window.taps():
        grad_padded[met] += np.einsum("ngo...,goi->ngi...", grad, filters[(..., *tap)])
        grad_filters[(..., *tap)] = np.einsum(f"ngo{space},ngi{space}->goi", grad, padded[met])
    grad_input = pad_backward(grad_padded, x.shape, window.padding, padding_mode)
    return grad_input, grad_filters.reshape(w.shape)


def conv_transpose(x, w, groups=1, stride=1, padding=0, dilation=1, output_padding=0):
    axes = x.ndim - 2
    along = [per_axis(v, axes) for v in (stride, padding, dilation, output_padding)]
    size = [
        n * s
        if p in SIZE_KEEPING
        else (n - 1) * s + (k - 1) * d + 1 + extra - sum(padding_pair(p, n, 1, s))
        for n, k, s, p, d, extra in zip(x.shape[2:], w.shape[2:], *along)
    ]
    result = np.zeros((len(x), w.shape[1] * groups, *size))
    geometry = {"stride": stride, "padding": padding, "dilation": dilation}
    # With a dilation, output_padding can make room for more windows than there are inputs.
    windows = Window(size, list(w.shape[2:]), **geometry).out
    x = pad(x, [[0, more - n] for more, n in zip(windows, x.shape[2:])])
    return conv_backward(x, result, w, groups, **geometry)[0]


def pool_windows(size, kernel_size=None, output_size=None, **geometry):
    """The output's size, and each window's offsets in a channel and count with padding."""
    if kernel_size is None:
        counts = [count or n for count, n in zip(per_axis(output_size, len(size)), size)]
        spans = [
            [range(o * n // count, -(-(o + 1) * n // count)) for o in range(count)]
            for count, n in zip(counts, size)
        ]
        axes = [[(list(span), len(span)) for span in axis] for axis in spans]
    else:
        axes = list(Window(size, kernel_size, **{"stride": kernel_size, **geometry}).windows())
    offsets = np.arange(math.prod(size)).reshape(size)
    windows = [
        (offsets[np.ix_(*(spots for spots, _ in parts))].ravel(), math.prod(n for _, n in parts))
        for parts in itertools.product(*axes)
    ]
    return [len(axis) for axis in axes], windows


def planes(x):
    return x.reshape(x.shape[0] * x.shape[1], math.prod(x.shape[2:]))


def max_pool(x, **params):
    out, windows = pool_windows(x.shape[2:], **params)
    values = np.full((len(planes(x)), len(windows)), -np.inf)
    indices = np.full(values.shape, -1, np.int64)
    for column, (offsets, _) in enumerate(windows):
        for offset in offsets:
            value = planes(x)[:, offset]
            wins = (indices[:, column] < 0) | (value > values[:, column]) | np.isnan(value)
            values[wins, column], indices[wins, column] = value[wins], offset
    return values.reshape(*x.shape[:2], *out), indices.reshape(*x.shape[:2], *out)


def max_pool_backward(grad, indices, shape):
    sums = np.zeros((len(planes(grad)), math.prod(shape[2:]) + 1))
    np.add.at(sums, (np.arange(len(sums))[:, None], planes(indices)), planes(grad))
    return sums[:, :-1].reshape(shape)


def max_pool_gather(x, indices):
    return np.take_along_axis(pad(planes(x), [[0, 1]]), planes(indices), 1).reshape(indices.shape)


def average_matrix(size, count_include_pad=True, divisor_override=None, **params):
    """The output's size, and the matrix that takes a flat channel to its averages."""
    out, windows = pool_windows(size, **params)
    matrix = np.zeros((math.prod(size), len(windows)))
    for column, (offsets, padded_count) in enumerate(windows):
        if len(offsets):
            count = padded_count if count_include_pad else len(offsets)
            matrix[offsets, column] = 1 / (divisor_override or count)
    return out, matrix


def im2col(x, kernel_size, **geometry):
    window = Window(x.shape[2:], kernel_size, **geometry)
    padded = pad(x, window.padding)
    columns = np.stack([padded[met] for _, met in window.taps()], 2)
    return columns.reshape(len(x), math.prod(columns.shape[1:3]), math.prod(window.out))


def col2im(columns, shape, **params):
    count = math.prod(shape)
    origins = im2col(np.arange(1, count + 1).reshape(shape), **params)
    return np.bincount(origins.ravel(), columns.ravel(), count + 1)[1:].reshape(shape)


def integers(*shape, seed=0, dtype=np.float32):
    """Small whole numbers, on which every sum is exact."""
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape, np.int8).astype(dtype)


def channels_last(array):
    return np.moveaxis(array, 1, -1)


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def assert_same(actual, expected):
    """Equal in shape too, which NumPy's assertion lets broadcast."""
    assert actual.shape == np.shape(expected)
    np.testing.assert_array_equal(actual, expected)
