"""Whole networks, with a free batch and free sizes, against ONNX Runtime."""

import pytest
from support import onnx_jobs
from support.models import MODELS

# The first is the network's own size, unless that is slow.
SIZES = {
    "Text detector": [(224, 320), (96, 160)],
    "U-Net": [(96, 96), (48, 80)],
    "Detector": [(320, 320), (96, 160)],
    "Super-resolution": [(48, 48), (23, 37)],
    "Vocoder": [(32,), (11,)],
    "R(2+1)D-18": [(4, 56, 56), (3, 40, 33)],
}


@pytest.mark.parametrize("name", MODELS)
def test_a_network_gives_what_onnx_runtime_does(daemon, name, record_property):
    model = MODELS[name]
    large, small = SIZES.get(name, [(224, 224), (96, 131)])
    requests = [{"x": model.input(batch, size)} for batch, size in [(1, large), (3, small)]]
    error = onnx_jobs.check(daemon, model.onnx(), *requests, tolerance=1e-3)
    record_property(f"{name}'s error, over its largest output", f"{error:.1e}")
