"""The filters against SciPy and OpenCV, on images large enough to have many tiles."""

import cv2
import numpy as np
import pytest
import skimage.data
from scipy import ndimage, signal
from support import files

SCIPY_MODES = {
    "symmetric": "reflect",
    "reflect": "mirror",
    "replicate": "nearest",
    "circular": "wrap",
    "zeros": "constant",
}
SAME = {"stride": 1, "padding": "same_lower"}
PHOTO = np.hstack([skimage.data.chelsea(), skimage.data.coffee()[:300]])


def disk(radius):
    return np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius


def on_photo(daemon, op, pixels=PHOTO, inputs=None, **params):
    inputs = {"input": pixels, **(inputs or {})}
    query = f"result_dtype={pixels.dtype}"
    return daemon.run(op, inputs, query, layout="channels_last", **params)["output"]


@pytest.mark.parametrize("mode", SCIPY_MODES)
@pytest.mark.parametrize(
    ("shape", "sigma", "truncate"),
    [
        ((30000,), 90, 4),
        ((300, 1100), [3, 0.7], 2.5),
        ((5, 3), 150, 4),
        ((70, 80, 600), [2, 1, 1], 4),
    ],
)
def test_gaussian(daemon, shape, sigma, truncate, mode):
    x = np.random.default_rng(0).random(shape, "float32")
    expected = ndimage.gaussian_filter(x, sigma, truncate=truncate, mode=SCIPY_MODES[mode])
    params = {"sigma": sigma, "truncate": truncate, "padding_mode": mode}
    got = daemon.run(f"gaussian_filter{x.ndim}d", {"input": x}, **params)["output"]
    np.testing.assert_allclose(got, expected, 5e-6)


@pytest.mark.parametrize("mode", SCIPY_MODES)
@pytest.mark.parametrize(
    ("shape", "size"), [((40000,), 1501), ((600, 1300), [9, 40]), ((120, 90, 70), [13, 6, 3])]
)
def test_boxes(daemon, shape, size, mode):
    x = np.random.default_rng(1).random(shape, "float32")
    peers = {
        "avg": ndimage.uniform_filter,
        "min": ndimage.minimum_filter,
        "max": ndimage.maximum_filter,
    }
    for kind, peer in peers.items():
        params = {"kernel_size": size, "padding_mode": mode, **SAME}
        got = daemon.run(f"{kind}_pool{x.ndim}d", {"input": x}, **params)["output"]
        np.testing.assert_allclose(
            got, peer(x, size, mode=SCIPY_MODES[mode]), 2e-6 * (kind == "avg")
        )


@pytest.mark.parametrize("dtype", ["uint16", "float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "footprint"),
    [
        ((9000,), np.ones(601)),
        ((90, 130), np.ones((11, 17))),
        ((90, 130), disk(6)),
        ((40, 2500), disk(2)),
        ((25, 30, 40), np.ones((5, 3, 7))),
        ((200, 7, 9), np.ones((61, 1, 1))),
    ],
)
def test_medians(daemon, shape, footprint, dtype):
    x = (np.random.default_rng(2).random(shape) * 60000).astype(dtype)
    inputs = {"input": x, "footprint": footprint}
    got = daemon.run(
        f"median_pool{x.ndim}d", inputs, f"result_dtype={dtype}", padding_mode="symmetric", **SAME
    )
    np.testing.assert_array_equal(got["output"], ndimage.median_filter(x, footprint=footprint))


@pytest.mark.parametrize("size", [3, 5, 7, 15, 101])
def test_a_photographs_median_and_box(daemon, size):
    got = on_photo(daemon, "median_pool2d", kernel_size=size, padding_mode="replicate", **SAME)
    np.testing.assert_array_equal(got, cv2.medianBlur(PHOTO, size))
    got = on_photo(daemon, "avg_pool2d", kernel_size=size, padding_mode="reflect", **SAME)
    assert cv2.absdiff(got, cv2.blur(PHOTO, (size, size))).max() <= 1


@pytest.mark.parametrize(
    "pixels", [PHOTO, np.tile(PHOTO, (2, 3, 1)) * np.uint16(257)], ids=["8", "16"]
)
@pytest.mark.parametrize("mask", [np.ones((15, 15)), np.ones((51, 8)), disk(12)], ids=np.shape)
def test_dilation_and_erosion(daemon, pixels, mask):
    window = {"kernel_size": mask.shape} if mask.all() else {"inputs": {"footprint": mask}}
    for op, peer in {"max_pool2d": cv2.dilate, "min_pool2d": cv2.erode}.items():
        got = on_photo(daemon, op, pixels, **window, **SAME)
        np.testing.assert_array_equal(got, peer(pixels, mask.astype("uint8")))


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
@pytest.mark.parametrize(
    "pixels", [PHOTO, PHOTO[..., 0], PHOTO * np.uint16(200)], ids=["rgb", "grey", "16"]
)
def test_a_sharpened_file_says_how_much_it_clipped(daemon, pixels, layout):
    weight = np.array([[0, -1, 0], [-1, 5, -1], [0, -2, 1]], "float32")
    path = f"/v1/ops/conv2d?padding=same&padding_mode=reflect&format=png&layout={layout}"
    file = cv2.imencode(".png", pixels)[1].tobytes()
    reply = files.post_form(daemon, path, input=file, weight=str(weight.tolist()).encode())
    got = cv2.imdecode(np.frombuffer(files.body_of(reply), "uint8"), cv2.IMREAD_UNCHANGED)
    np.testing.assert_array_equal(got, cv2.filter2D(pixels, -1, weight))
    assert (
        int(reply.headers["Convd-Clipped"])
        == (got != cv2.filter2D(pixels, cv2.CV_32F, weight)).sum()
    )


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("up", "down", "length"),
    [
        (147, 160, 30011),
        (160, 147, 9000),
        (1, 3, 20000),
        (8, 1, 1),
        (4, 4, 9),
        (1, 900, 50000),
        (4801, 4410, 700),
    ],
)
def test_resample_poly(daemon, up, down, length, dtype):
    x = np.random.default_rng(3).standard_normal((2, length)).astype(dtype)
    for window in None, signal.firwin(64, 0.2).astype(dtype):
        given = {} if window is None else {"window": window.astype(float)}
        expected = signal.resample_poly(x.astype(float), up, down, -1, **given)
        inputs = {"input": x} | ({} if window is None else {"weight": window})
        got = daemon.run("resample_poly", inputs, up=up, down=down)["output"]
        assert got.shape == expected.shape
        slack = np.abs(expected).max() * (2e-6 if dtype == "float32" else 1e-13)
        np.testing.assert_allclose(got, expected, 0, slack)


@pytest.mark.parametrize(("up", "down", "length"), [(160, 147, 4_000_003), (1, 30011, 200_000)])
def test_resampling_across_slabs_and_with_a_huge_filter(daemon, up, down, length):
    x = np.random.default_rng(4).standard_normal(length, "float32")
    expected = signal.resample_poly(x.astype(float), up, down)
    got = daemon.run("resample_poly", {"input": x}, up=up, down=down)["output"]
    np.testing.assert_allclose(got, expected, 0, 2e-6 * np.abs(expected).max())


@pytest.mark.parametrize("kind", ["png", "tiff"])
def test_an_eroded_file_keeps_its_alpha(daemon, kind):
    alpha = PHOTO[::-1, :, 0]
    file = cv2.imencode(".png", np.dstack([PHOTO, alpha]))[1].tobytes()
    path = f"/v1/ops/min_pool2d?kernel_size=9&stride=1&padding=same&format={kind}"
    got = files.read(daemon, files.body_of(daemon.post(path, file)), "layout=NHWC&with_alpha=true")
    eroded = cv2.erode(PHOTO, np.ones((9, 9), "uint8"))
    np.testing.assert_array_equal(got, np.dstack([eroded[..., ::-1], alpha]))
