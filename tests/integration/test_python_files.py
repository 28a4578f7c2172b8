"""The Python client, with files as inputs and results."""

import convd
import numpy as np
import pytest
from support.files import unwav, wav
from support.png import decode, encode

PIXELS = np.random.default_rng(2).integers(0, 256, (5, 7, 4), np.uint8)
PLANES = PIXELS[..., :3].transpose(2, 0, 1)
PNG = encode(PIXELS)


@pytest.fixture
def client(daemon):
    with convd.Client(daemon.url) as connected:
        yield connected


def test_a_file_is_a_path_or_its_bytes(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    (path := tmp_path / "in/photo.PNG").write_bytes(PNG)
    (tmp_path / "taps.csv").write_text("0,0\n0,2\n")
    for file in PNG, path, str(path), "in/photo.PNG":
        assert client.conv2d(file, "taps.csv").tolist() == (2.0 * PLANES[:, 1:, 1:]).tolist()
    assert client.plan("conv2d", {"input": path, "weight": (2, 2)})["files"]["input"]["shape"] == [
        3,
        5,
        7,
    ]
    with pytest.raises(FileNotFoundError):
        client.relu("photo.png")
    with pytest.raises(ValueError, match="line break"):
        client.run("relu", {"a\r\nb": PNG})


def test_a_stored_tensor_may_be_a_file_and_be_named_like_one(client):
    client.put_bundle("py-files", {"photo.png": PNG, "two": [[2]]})
    assert client.relu("py-files/photo.png").tolist() == PLANES.tolist()
    assert client.conv2d(PNG, "py-files/two").tolist() == (2.0 * PLANES).tolist()
    client.delete_bundle("py-files")


def test_numbers_beside_a_file_take_the_jobs_dtype(client, tmp_path):
    np.save(tmp_path / "x.npy", np.float64([1, 3]))
    assert client.mul(tmp_path / "x.npy", 0.1).tolist() == [0.1, 3 * 0.1]
    assert client.conv2d(PNG, [[0.1]]).dtype == np.float32


def test_a_result_may_be_samples_or_a_file(client):
    samples = client.relu(PNG, result_dtype=np.uint8, layout="channels_last", with_alpha=True)
    assert (samples.dtype, samples.tolist()) == (np.uint8, PIXELS.tolist())
    assert client.cat([PNG, PNG], 0, result_dtype="int16").tolist() == [*PLANES.tolist()] * 2
    assert decode(client.run_as_file("relu", {"input": PNG}, "png")).tolist() == PIXELS.tolist()
    graph = convd.Graph()
    graph.output(graph.mul("x", 0.5))
    file = client.run_graph_as_file(graph, {"x": wav([[100, -8]])}, "wav", sample_rate=11025)
    samples, rate = unwav(file)
    assert (samples.tolist(), rate) == ([[50, -4]], 11025)
