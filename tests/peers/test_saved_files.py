"""Files that other libraries write, and read back."""

import numpy as np
import safetensors.torch
import torch
from PIL import Image
from scipy import ndimage
from support.convctl import convctl
from torch.nn import functional


def test_safetensors_as_its_own_library_writes_and_reads_it(daemon):
    generator = torch.Generator().manual_seed(3)
    image = torch.randint(0, 9, (2, 3, 5, 7), generator=generator).to(torch.uint8)
    weight = torch.randint(-2, 3, (1, 3, 3, 3), generator=generator).to(torch.bfloat16)
    metadata = {"format": "pt", "params": '{"padding": 1}'}
    body = safetensors.torch.save({"input": image, "weight": weight}, metadata)
    output = safetensors.torch.load(daemon.post("/v1/ops/conv2d", body).body)["output"]
    expected = functional.conv2d(image.float(), weight.float(), padding=1).bfloat16()
    torch.testing.assert_close(output, expected, rtol=0, atol=0)


def test_convctl_filters_an_image_as_scipy_does(daemon, tmp_path):
    pixels = np.random.default_rng(3).integers(0, 256, (37, 53, 3), np.uint8)
    Image.fromarray(pixels).save(tmp_path / "in.png")
    sharpen = [[0, -1, 0], [-1, 5, -1], [0, -1, 0]]
    job = "conv2d", "input=in.png", f"weight={sharpen}", "padding=same", "padding_mode=replicate"
    convctl(daemon.url, "run", *job, "-o", "out.png", cwd=tmp_path)
    expected = ndimage.correlate(pixels.astype(int), np.array(sharpen)[..., None], mode="nearest")
    with Image.open(tmp_path / "out.png") as written:
        np.testing.assert_array_equal(written, expected.clip(0, 255))
