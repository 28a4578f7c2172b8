"""Random jobs for the filters, which PyTorch lacks, with SciPy's or NumPy's results."""

import numpy as np
import scipy.ndimage
import scipy.signal
from numpy.lib.stride_tricks import sliding_window_view

KINDS = ("gaussian_filter", "min_pool", "median_pool")
FORWARD_OPS = [f"{kind}{rank}d" for kind in KINDS for rank in (1, 2, 3)] + ["resample_poly"]
OPS = {op + suffix for op in FORWARD_OPS for suffix in ("", "_backward")}


def rank_pool(x, op, kernel, stride):
    axes = tuple(range(2, x.ndim))
    steps = tuple(slice(None, None, each) for each in [1, 1, *stride])
    windows = sliding_window_view(x, kernel, axes)[steps]
    ranked = np.sort(windows.reshape(*windows.shape[: x.ndim], -1))
    return ranked[..., 0 if op.startswith("min") else (ranked.shape[-1] - 1) // 2]


def draw(op, random):
    """An input, params and the output."""
    if op == "resample_poly":
        x = random.standard_normal((2, random.integers(1, 300)))
        up, down = random.integers(1, 12, 2).tolist()
        return x, {"up": up, "down": down}, scipy.signal.resample_poly(x, up, down, axis=-1)
    rank = int(op[-2])
    x = random.standard_normal([*random.integers(1, 4, 2), *random.integers(5, 48 // rank, rank)])
    if op.startswith("gaussian"):
        sigma = random.uniform(0.2, 3, rank).tolist()
        return x, {"sigma": sigma}, scipy.ndimage.gaussian_filter(x, [0, 0, *sigma])
    kernel, stride = random.integers(1, 6, rank).tolist(), random.integers(1, 4, rank).tolist()
    return x, {"kernel_size": kernel, "stride": stride}, rank_pool(x, op, kernel, stride)
