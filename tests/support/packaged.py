"""What every package must do: write a JPEG, and run an ONNX model on it."""

import contextlib
import json
import subprocess

import numpy as np

from support import onnx_file
from support.commands import output_of
from support.daemon import BANNER
from support.onnx_file import node, port, tensor

COLOUR = np.array([200, 120, 40])
WEIGHT = np.float32([[1, 0, -1], [0.5, 0.5, 0]])


def model():
    """y is the mean, over an image, of a pointwise convolution."""
    nodes = [node("Conv", ["x", "w"], "h"), node("GlobalAveragePool", ["h"], "y")]
    ports = [port("x", (1, 3, 16, 16))], [port("y", (1, 2, 1, 1))]
    return onnx_file.model(nodes, *ports, [tensor("w", WEIGHT[..., None, None])])


def run_a_model_on_a_jpeg(convctl, url, folder, *curl_options):
    """`convctl` is the start of a command that runs the package's own, with the daemon's token."""
    pixels = json.dumps(np.broadcast_to(COLOUR[:, None, None], (3, 16, 16)).tolist())
    job = "--url", url, "run", "relu", f"input={pixels}", "--format", "jpeg"
    jpeg = subprocess.run([*convctl, *job], stdout=subprocess.PIPE, check=True).stdout
    assert jpeg.startswith(b"\xff\xd8")
    (folder / "photo.jpg").write_bytes(jpeg)
    (folder / "net.onnx").write_bytes(model())
    (folder / "config.json").write_text('{"inputs": {"x": {"crop": 16}}}')

    def curl(*words):
        return output_of("curl", "-sS", "--fail-with-body", *curl_options, *words, cwd=folder)

    curl("-XPUT", f"{url}/v1/bundles/net", "-Fmodel=@net.onnx", "-Fconfig=@config.json")
    answer = curl(f"{url}/v1/graph/net?format=json", "--data-binary", "@photo.jpg")
    result = json.loads(answer)["outputs"]["y"]["data"]
    np.testing.assert_allclose(result, WEIGHT @ COLOUR / 255, atol=0.02)


@contextlib.contextmanager
def serving(*convd):
    """Gives the URL of a daemon, which must then stop cleanly."""
    with subprocess.Popen([*convd, "--listen", "127.0.0.1:0"], stdout=subprocess.PIPE) as daemon:
        try:
            yield daemon.stdout.readline().decode().removeprefix(BANNER).strip()
        finally:
            daemon.terminate()
    assert daemon.returncode == 0
