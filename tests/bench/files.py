"""From an image file to a blurred one, over HTTP and through each client, beside OpenCV in-process
on the same threads, as a Markdown table. `make bench` runs it."""

import argparse
import contextlib
import http.client
import io
import json
import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import convd
import cv2
import numpy as np
import skimage.data
from bench.contenders import race, timed
from bench.report import milliseconds, print_head, print_row
from PIL import Image
from support.convctl import convctl
from support.daemon import ROOT, Daemon

OP = "gaussian_filter2d"
# Windows of 5 and 25 pixels.
SIGMAS = 0.5, 3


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


def jpeg(pixels, **options):
    return saved(pixels, "JPEG", quality=92, **options)


def png(pixels):
    return saved(pixels, "PNG", compress_level=3)


def opencv(file, extension, sigma):
    mode = cv2.IMREAD_ANYCOLOR if extension == "jpg" else cv2.IMREAD_UNCHANGED
    pixels = cv2.imdecode(np.frombuffer(file, np.uint8), mode)
    side = 2 * round(4 * sigma) + 1
    pixels = cv2.GaussianBlur(pixels, (side, side), sigma, borderType=cv2.BORDER_REFLECT)
    # As convd writes it.
    options = [cv2.IMWRITE_TIFF_COMPRESSION, 1] if extension == "tif" else []
    return cv2.imencode(f".{extension}", pixels, options)[1].tobytes()


# Each way in gives a function that blurs the source, and returns the file that the result is in or
# its bytes. It may note the daemon's Server-Timing in `timings`.


@contextlib.contextmanager
def over_http(daemon, source, sigma, timings):
    connection = http.client.HTTPConnection(daemon.host, daemon.port, timeout=120)
    file = source.read_bytes()

    def blur():
        connection.request("POST", f"/v1/ops/{OP}?sigma={sigma}&with_alpha=true", file)
        response = connection.getresponse()
        body = response.read()
        assert response.status == 200, body
        timings.append(dict(re.findall(r"(\w+);dur=([\d.]+)", response.headers["Server-Timing"])))
        return body

    with contextlib.closing(connection):
        yield blur


@contextlib.contextmanager
def through_convctl(daemon, source, sigma, _):
    result = source.with_stem("result")

    def blur():
        convctl(daemon.url, "run", OP, f"input={source}", f"sigma={sigma}", "-o", result)
        return result

    yield blur


@contextlib.contextmanager
def through_python(daemon, source, sigma, _):
    with convd.Client(daemon.url) as client:
        yield lambda: client.run_as_file(OP, {"input": source}, source.suffix[1:], sigma=sigma)


NODE_PROGRAM = """
import { writeFile } from "node:fs/promises";
const [module, url, op, input, result, sigma] = JSON.parse(process.argv[1]);
const client = new (await import(module)).Client({ url });
for await (const _ of process.stdin) {
  await writeFile(result, await client.runAsFile(op, { input }, input.split(".").pop(), { sigma }));
  console.log("done");
}
"""


@contextlib.contextmanager
def through_node(daemon, source, sigma, _):
    result, module = source.with_stem("result"), (ROOT / "clients/js/convd.js").as_uri()
    words = json.dumps([module, daemon.url, OP, str(source), str(result), sigma])
    command = "node", "--input-type=module", "--eval", NODE_PROGRAM, words
    with subprocess.Popen(
        command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as node:

        def blur():
            node.stdin.write(b"\n")
            assert node.stdout.readline() == b"done\n"
            return result

        yield blur


@dataclass
class Case:
    title: str
    extension: str
    make: object
    size: tuple = (3000, 4000)
    way_in: object = over_http
    target: str = ""


CASES = [
    Case("JPEG", "jpg", jpeg, target="1.2x"),
    Case("PNG through convctl", "png", png, way_in=through_convctl, target="1.2x"),
    Case("JPEG through convctl", "jpg", jpeg, way_in=through_convctl),
    Case("JPEG through Python", "jpg", jpeg, way_in=through_python),
    Case("JPEG through Node", "jpg", jpeg, way_in=through_node),
    Case("JPEG, sideways", "jpg", sideways_jpeg),
    Case("JPEG, progressive", "jpg", lambda pixels: jpeg(pixels, progressive=True)),
    Case("JPEG, grey", "jpg", lambda pixels: jpeg(pixels[..., 1])),
    Case("JPEG, 320 by 240", "jpg", jpeg, (240, 320)),
    Case("JPEG, 100 megapixels", "jpg", jpeg, (8660, 11548)),
    Case("PNG, RGBA", "png", lambda pixels: png(np.dstack([pixels, pixels[::-1, :, 0]]))),
    Case("PNG, 16 bits", "png", deep_png),
    Case("TIFF, LZW", "tif", lambda pixels: saved(pixels, "TIFF", compression="tiff_lzw")),
]


def colours(file):
    return cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR)


def stages(timings):
    names = ("decode", "compute", "encode") if timings else ()
    return " + ".join(f"{min(float(each[name]) for each in timings):.1f}" for name in names)


def race_case(daemon, case, source, sigma, rounds):
    file, timings = source.read_bytes(), []

    def theirs():
        return opencv(file, case.extension, sigma)

    with case.way_in(daemon, source, sigma, timings) as ours:
        result, expected = ours(), theirs()
        result = result.read_bytes() if isinstance(result, Path) else result
        assert cv2.absdiff(colours(result), colours(expected)).mean() < 1
        best = race({"convd": timed(ours), "peer": timed(theirs)}, rounds)
    print_row(
        case.title,
        sigma,
        milliseconds(best["convd"]),
        stages(timings),
        milliseconds(best["peer"]),
        f"**{best['peer'] / best['convd']:.2f}x**",
        case.target,
        f"{len(result) / len(expected):.2f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the rows' titles")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    cv2.setNumThreads(options.threads)
    print_head(
        f"From file to blurred file, beside OpenCV {cv2.__version__}",
        *("File", "Sigma", "convd, ms", "Decode + compute + encode", "OpenCV, ms"),
        *("Ratio", "Target", "Size over OpenCV's"),
    )
    with Daemon("--threads", options.threads) as daemon, tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            if not re.search(options.only, case.title):
                continue
            if case.way_in is through_node and not shutil.which("node"):
                print_row(case.title, "Node is not installed", *[""] * 6)
                continue
            source = Path(folder, f"source.{case.extension}")
            source.write_bytes(case.make(photograph(*case.size)))
            for sigma in SIGMAS if case.target else SIGMAS[1:]:
                race_case(daemon, case, source, sigma, options.rounds)


if __name__ == "__main__":
    main()
