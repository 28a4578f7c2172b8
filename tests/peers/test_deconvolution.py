"""The Richardson-Lucy example, against the same steps in SciPy."""

import sys

import numpy as np
import skimage.data
from PIL import Image
from scipy import ndimage
from support.commands import output_of
from support.daemon import ROOT


def test_the_example_sharpens_a_photograph(daemon, tmp_path):
    photo = skimage.data.astronaut()[300:400, 330:450].astype(float)
    psf = np.triu(np.ones((5, 7))) * np.arange(1, 8)
    taps = psf[..., None] / psf.sum()
    blurred = ndimage.convolve(photo, taps).round()
    Image.fromarray(blurred.astype(np.uint8)).save(tmp_path / "blurred.png")
    np.savetxt(tmp_path / "psf.txt", psf)
    expected = blurred
    for _ in range(20):
        ratio = blurred / (ndimage.convolve(expected, taps) + 1e-6)
        expected = expected * ndimage.correlate(ratio, taps)

    example = ROOT / "clients/python/examples/richardson_lucy.py"
    words = "blurred.png", "psf.txt", "sharp.png", "--iterations", "20"
    env = {"CONVD_URL": daemon.url, "PYTHONPATH": str(ROOT / "clients/python/src")}
    output_of(sys.executable, example, *words, cwd=tmp_path, env=env)
    sharp = np.asarray(Image.open(tmp_path / "sharp.png"))
    np.testing.assert_allclose(sharp, expected.clip(0, 255), atol=0.6)
    inner = np.s_[15:-15, 15:-15]
    assert abs(sharp - photo)[inner].mean() < 0.6 * abs(blurred - photo)[inner].mean()
