"""A real photograph, whose smooth regions and large mean are unlike random data."""

import numpy as np
import pytest
import skimage.data
import torch
import torch.nn.functional as F
from peers.sweep.exchange import difference

PHOTO = skimage.data.astronaut()
PLANES = torch.from_numpy(PHOTO).double().permute(2, 0, 1)


def gaussian(size):
    line = np.exp(-0.5 * np.linspace(-3, 3, size) ** 2)
    return np.outer(line, line) / line.sum() ** 2


FILTERS = {
    "sobel": np.outer([1, 2, 1], [-1, 0, 1]),
    "blur": gaussian(9),
    "wide blur": gaussian(41),
}


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_on_each_colour(client, name):
    taps = FILTERS[name].astype(np.float32)
    params = {"layout": "channels_last", "padding": "same", "padding_mode": "reflect"}
    plan = client.plan("conv2d", {"input": PHOTO, "weight": taps}, **params)
    assert plan["algorithm"] in ("direct", "winograd", "fft")

    actual = client.conv2d(PHOTO, taps, **params)

    # The last band stands for the picture: float64 is slow on a wide filter.
    rows = 512 if len(taps) < 10 else 24
    source = F.pad(PLANES, [len(taps) // 2] * 4, "reflect")[:, None, -(rows + len(taps) - 1) :]
    expected = F.conv2d(source, torch.from_numpy(taps).double()[None, None])[:, 0].permute(1, 2, 0)
    assert difference(torch.from_numpy(actual[-rows:]), expected) is None


def test_two_layers_of_a_network_and_their_gradients(client):
    generator = torch.Generator().manual_seed(0)
    first, second = (torch.randn(48, n, 3, 3, generator=generator) / n for n in (3, 48))
    crop = PLANES[None, :, 60:188, 160:288].float() / 255
    hidden = client.relu(client.conv2d(crop, first, padding=1))
    assert difference(torch.from_numpy(hidden), F.conv2d(crop, first, padding=1).relu()) is None

    plan = client.plan("conv2d", {"input": hidden, "weight": second}, padding=1)
    assert plan["algorithm"] == "winograd"
    output = client.conv2d(hidden, second, padding=1)
    gradients = client.conv2d_backward(output, hidden, second, padding=1)

    x, w = (torch.as_tensor(each).double().requires_grad_() for each in (hidden, second))
    expected = F.conv2d(x, w, padding=1)
    expected.backward(torch.from_numpy(output).double())
    assert difference(torch.from_numpy(output), expected.detach()) is None
    assert difference(torch.from_numpy(gradients["grad_input"]), x.grad) is None
    assert difference(torch.from_numpy(gradients["grad_weight"]), w.grad) is None
