"""Sharpens a photograph whose blur is known, by Richardson-Lucy deconvolution in one graph.

    python richardson_lucy.py blurred.png psf.csv sharp.png --iterations 30

The blur is a point spread function with odd sides, in any file that the daemon reads as a matrix.
"""

import argparse
from pathlib import Path

import convd


def richardson_lucy(iterations: int) -> convd.Graph:
    """Takes "image" and "psf", which sums to 1."""
    graph = convd.Graph()

    def blur(value: str, *, flip: bool) -> str:
        return graph.conv2d(value, "psf", padding="same", padding_mode="symmetric", flip=flip)

    estimate = "image"
    for _ in range(iterations):
        # The small number keeps black from becoming 0 / 0.
        ratio = graph.div("image", graph.add(blur(estimate, flip=True), 1e-6))
        estimate = graph.mul(estimate, blur(ratio, flip=False))
    graph.output(estimate, "sharp")
    return graph


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name in "image", "psf", "result":
        parser.add_argument(name, type=Path)
    parser.add_argument("--iterations", type=int, default=30)
    options = parser.parse_args()
    with convd.Client() as client:
        psf = client.pad(options.psf, [])
        inputs = {"image": options.image, "psf": psf / psf.sum()}
        graph = richardson_lucy(options.iterations)
        sharp = client.run_graph_as_file(graph, inputs, options.result.suffix[1:])
    options.result.write_bytes(sharp)


if __name__ == "__main__":
    main()
