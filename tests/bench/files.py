"""Image files in and out, over HTTP and through convctl, beside OpenCV in-process on the same
threads, as a Markdown table. `make bench` runs it."""

import argparse
import http.client
import io
import json
import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import skimage.data
from bench.contenders import race, timed
from bench.report import milliseconds, print_head, print_row
from PIL import Image
from support.convctl import convctl
from support.daemon import Daemon

TAPS = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]) / 256
BLUR = {"weight": json.dumps(TAPS.tolist()), "padding": "same", "padding_mode": "reflect"}


def photograph(height, width):
    """A mosaic of real photographs at their own resolution, since an enlarged one is too smooth."""
    names = "astronaut", "coffee", "chelsea", "immunohistochemistry", "rocket"
    tiles = [getattr(skimage.data, name)()[:300, :400] for name in names]
    rows = [
        np.hstack([tiles[(row + column) % len(tiles)] for column in range(-(-width // 400))])
        for row in range(-(-height // 300))
    ]
    return np.vstack(rows)[:height, :width]


def saved(pixels, kind, **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def deep_png(pixels):
    noise = np.random.default_rng(0).integers(0, 16, pixels.shape, np.uint16)
    return cv2.imencode(".png", pixels * np.uint16(256) + noise)[1].tobytes()


def sideways_jpeg(pixels):
    exif = Image.Exif()
    exif[0x112] = 6
    return saved(pixels, "JPEG", quality=92, exif=exif)


@dataclass
class Case:
    title: str
    extension: str
    make: object
    size: tuple = (3000, 4000)
    through_convctl: bool = False


def jpeg(pixels, **options):
    return saved(pixels, "JPEG", quality=92, **options)


def png(pixels):
    return saved(pixels, "PNG", compress_level=3)


CASES = [
    Case("JPEG", "jpg", jpeg),
    Case("PNG through convctl", "png", png, through_convctl=True),
    Case("JPEG, sideways", "jpg", sideways_jpeg),
    Case("JPEG, progressive", "jpg", lambda pixels: jpeg(pixels, progressive=True)),
    Case("JPEG, grey", "jpg", lambda pixels: jpeg(pixels[..., 1])),
    Case("JPEG, 320 by 240", "jpg", jpeg, (240, 320)),
    Case("JPEG, 100 megapixels", "jpg", jpeg, (8660, 11548)),
    Case("PNG, RGBA", "png", lambda pixels: png(np.dstack([pixels, pixels[::-1, :, 0]]))),
    Case("PNG, 16 bits", "png", deep_png),
    Case("TIFF, LZW", "tif", lambda pixels: saved(pixels, "TIFF", compression="tiff_lzw")),
]


def opencv(file, extension, blurs):
    is_jpeg = extension == "jpg"
    pixels = cv2.imdecode(
        np.frombuffer(file, np.uint8), cv2.IMREAD_ANYCOLOR if is_jpeg else cv2.IMREAD_UNCHANGED
    )
    pixels = cv2.GaussianBlur(pixels, (5, 5), 0) if blurs else pixels
    # As convd writes it.
    options = [cv2.IMWRITE_TIFF_COMPRESSION, 1] if extension == "tif" else []
    return cv2.imencode(f".{extension}", pixels, options)[1].tobytes()


class OverHttp:
    def __init__(self, daemon, file, blurs):
        self.connection = http.client.HTTPConnection(daemon.host, daemon.port, timeout=120)
        self.file, self.timings = file, []
        blur = "conv2d?weight=blur/taps&padding=same&padding_mode=reflect"
        self.path = "/v1/ops/" + (blur if blurs else "pad?pad=[]")

    def __call__(self):
        self.connection.request("POST", self.path, self.file)
        response = self.connection.getresponse()
        body = response.read()
        assert response.status == 200, body
        self.timings.append(
            dict(re.findall(r"(\w+);dur=([\d.]+)", response.headers["Server-Timing"]))
        )
        return body

    def stages(self):
        least = (min(float(t[s]) for t in self.timings) for s in ("decode", "compute", "encode"))
        return " + ".join(f"{figure:.1f}" for figure in least)


class ThroughConvctl:
    def __init__(self, daemon, source, blurs):
        self.url, self.result = daemon.url, source.with_stem("result")
        job = ["conv2d", *map("=".join, BLUR.items())] if blurs else ["pad", "pad=[]"]
        self.words = "run", *job, f"input={source}", "-o", self.result

    def __call__(self):
        convctl(self.url, *self.words)
        return self.result.read_bytes()

    def stages(self):
        return ""


def colours(file):
    return cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR)


def race_case(daemon, case, folder, rounds):
    file = case.make(photograph(*case.size))
    (source := folder / f"source.{case.extension}").write_bytes(file)
    for blurs in False, True:
        ours = (
            ThroughConvctl(daemon, source, blurs)
            if case.through_convctl
            else OverHttp(daemon, file, blurs)
        )

        def theirs(blurs=blurs):
            return opencv(file, case.extension, blurs)

        results = ours(), theirs()
        assert cv2.absdiff(*map(colours, results)).mean() < 0.5
        best = race({"convd": timed(ours), "peer": timed(theirs)}, rounds)
        print_row(
            case.title,
            "5x5 Gaussian" if blurs else "none",
            milliseconds(best["convd"]),
            ours.stages(),
            milliseconds(best["peer"]),
            f"**{best['peer'] / best['convd']:.2f}x**",
            f"{len(results[0]) / len(results[1]):.2f}",
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the rows' titles")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    cv2.setNumThreads(options.threads)
    columns = "convd, ms", "Decode + compute + encode", "OpenCV, ms", "Ratio", "Size over OpenCV's"
    print_head(f"From file to file, beside OpenCV {cv2.__version__}", "File", "Filter", *columns)
    with Daemon("--threads", options.threads) as daemon, tempfile.TemporaryDirectory() as folder:
        taps = {"inputs": {"taps": TAPS.tolist()}}
        assert daemon.request("PUT", "/v1/bundles/blur", taps).status in (200, 201)
        for case in CASES:
            if re.search(options.only, case.title):
                race_case(daemon, case, Path(folder), options.rounds)


if __name__ == "__main__":
    main()
