"""Filters beside OpenCV on the same threads, and resampling beside SciPy, as Markdown tables.
`make bench` runs it."""

import argparse
import os
import re
import statistics
from dataclasses import dataclass, field
from functools import cache, partial

import convd
import cv2
import numpy as np
from bench.contenders import race, timed
from bench.files import photograph
from bench.report import describe_machine, milliseconds, print_head, print_row
from scipy import signal
from support import files, wire
from support.daemon import Daemon

SAME = {"stride": 1, "padding": "same"}
REFLECT = {"padding_mode": "reflect"}


@dataclass
class Filter:
    op: str
    params: dict
    peer: object
    inputs: dict = field(default_factory=dict)


def usual_sigma(size):
    """OpenCV's for this size."""
    return 0.15 * size + 0.35


def gaussian(size):
    sigma = usual_sigma(size)
    peer = partial(cv2.GaussianBlur, ksize=(size, size), sigmaX=sigma)
    return Filter(
        "gaussian_filter2d", {"sigma": sigma, "truncate": size // 2 / sigma, **REFLECT}, peer
    )


def convolution(weight, peer):
    return Filter("conv2d", SAME | REFLECT, peer, {"weight": weight.astype("float32")})


def gaussian_weight(size):
    bell = cv2.getGaussianKernel(size, usual_sigma(size))
    return convolution(bell * bell.T, gaussian(size).peer)


def any_weight(size):
    weight = np.random.default_rng(0).random((size, size), "float32") * 2 / size**2
    return convolution(weight, partial(cv2.filter2D, ddepth=-1, kernel=weight))


def box(size):
    peer = partial(cv2.blur, ksize=(size, size))
    return Filter("avg_pool2d", {"kernel_size": size, **SAME, **REFLECT}, peer)


def morphology(op, peer, size):
    kernel = np.ones((size, size), "uint8")
    return Filter(op, {"kernel_size": size, **SAME}, partial(peer, kernel=kernel))


def dilation_by_disk(size):
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (size, size))
    return Filter("max_pool2d", SAME, partial(cv2.dilate, kernel=disk), {"footprint": disk})


def median(size):
    params = {"kernel_size": size, "padding_mode": "replicate", **SAME}
    return Filter("median_pool2d", params, partial(cv2.medianBlur, ksize=size))


FILTERS = {
    "Gaussian, 5": gaussian(5),
    "Gaussian, 25": gaussian(25),
    "Any 5x5": any_weight(5),
    "Box, 31": box(31),
    "Box, 101": box(101),
    "Dilation, 15": morphology("max_pool2d", cv2.dilate, 15),
    "Erosion, 51": morphology("min_pool2d", cv2.erode, 51),
    "Median, 5": median(5),
}
FURTHER_FILTERS = {
    "Gaussian as a weight, 5": gaussian_weight(5),
    "Gaussian as a weight, 25": gaussian_weight(25),
    "Any 3x3": any_weight(3),
    "Any 21x21": any_weight(21),
    "Dilation by a disk, 31": dilation_by_disk(31),
    "Median, 3": median(3),
    "Median, 15": median(15),
    "Median, 101": median(101),
}


@cache
def rgb():
    return photograph(3000, 4000)


PHOTOGRAPH = "12 megapixels"
FURTHER_IMAGES = {
    "320 by 240": lambda: photograph(240, 320),
    "100 megapixels": lambda: photograph(8660, 11548),
    "Grey": lambda: rgb()[..., 1],
    "RGBA": lambda: np.dstack([rgb(), rgb()[::-1, :, 0]]),
    "16 bits": lambda: rgb() * np.uint16(257),
    "float32": lambda: rgb().astype("float32"),
}
IMAGES = {PHOTOGRAPH: rgb, **FURTHER_IMAGES}
HEADLINE = [(PHOTOGRAPH, name) for name in FILTERS] + [("float32", "Gaussian, 25")]
FURTHER = [(PHOTOGRAPH, name) for name in FURTHER_FILTERS] + [
    (image, name)
    for image in FURTHER_IMAGES
    for name in ("Gaussian, 5", "Any 5x5", "Box, 31", "Dilation, 15", "Median, 5")
]


def race_filter(daemon, pixels, case, rounds):
    body = wire.pack({"input": pixels, **case.inputs}, {"layout": "channels_last", **case.params})
    path = f"/v1/ops/{case.op}?result_dtype={pixels.dtype}&stream=false"
    send = partial(daemon.post, path, body, {"Content-Type": wire.SAFETENSORS})

    def compute():
        return float(re.search(r"compute;dur=([\d.]+)", send().headers["Server-Timing"])[1]) / 1000

    theirs = case.peer(pixels)
    assert cv2.absdiff(send().tensors()["output"], theirs).max() <= 2
    return race({"convd": compute, "peer": timed(partial(case.peer, pixels, dst=theirs))}, rounds)


def print_race(*titles, best):
    ratio = best["peer"] / best["convd"]
    print_row(*titles, milliseconds(best["convd"]), milliseconds(best["peer"]), f"**{ratio:.2f}x**")
    return ratio


def print_filters(daemon, title, rows, options):
    print_head(title, "Image", "Filter", "`compute`, ms", f"OpenCV {cv2.__version__}, ms", "Ratio")
    ratios = []
    for image, name in rows:
        if re.search(options.only, f"{image} {name}"):
            pixels, case = np.ascontiguousarray(IMAGES[image]()), (FILTERS | FURTHER_FILTERS)[name]
            best = race_filter(daemon, pixels, case, options.rounds)
            ratios.append(print_race(image, name, best=best))
    if ratios:
        print_row("Geometric mean", "", "", "", f"**{statistics.geometric_mean(ratios):.2f}x**")


def print_resampling(daemon, rounds):
    print_head(
        "3 minutes of stereo from 48 to 44.1 kHz", "Samples", "Over HTTP, ms", "SciPy, ms", "Ratio"
    )
    sound = np.random.default_rng(0).standard_normal((2, 180 * 48000), "float32") * 3000
    whole, path = sound.astype("int16"), "/v1/ops/resample_poly?up=147&down=160"
    file = files.wav(whole, 48000)
    with convd.Client(daemon.url, token="") as client:
        resample = partial(client.resample_poly, up=147, down=160)
        cases = {
            "float32": (sound, partial(resample, sound)),
            "int16": (whole, partial(resample, whole, result_dtype="int16")),
            "16-bit WAV": (whole, partial(daemon.post, path, file)),
        }
        for title, (samples, ours) in cases.items():
            theirs = partial(signal.resample_poly, samples, 147, 160, axis=-1)
            result = files.unwav(ours().body)[0] if "WAV" in title else ours()
            assert np.abs(result - theirs()).max() < 0.6
            print_race(title, best=race({"convd": timed(ours), "peer": timed(theirs)}, rounds))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the rows' titles")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    cv2.setNumThreads(options.threads)
    with Daemon("--threads", options.threads) as daemon:
        print(describe_machine(daemon))
        print_filters(daemon, "Filters on a photograph", HEADLINE, options)
        print_filters(daemon, "Further filters and images", FURTHER, options)
        if re.search(options.only, "stereo"):
            print_resampling(daemon, options.rounds)


if __name__ == "__main__":
    main()
