"""convctl's images, sounds, text matrices and .npz files."""

import itertools
import json
import struct

import numpy as np
import pytest
from support import oracle, wire
from support.convctl import convctl
from support.files import post_form, unwav, wav
from support.graphs import step
from support.png import decode, encode, png


@pytest.fixture
def ctl(daemon, tmp_path):
    return lambda *words, **options: convctl(daemon.url, *words, cwd=tmp_path, **options)


def printed(done, name="output"):
    return wire.from_json(json.loads(done.stdout)["outputs"][name])


RGB = [[[1, 4]], [[2, 5]], [[3, 6]]]


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        (png([[0, 9], [200, 255]], 2, 8, 0, gAMA=struct.pack(">I", 100000)), [[0, 9], [200, 255]]),
        (png([[0b10000000]], 2, 1, 0), [[255, 0]]),
        (png([[1, 2, 255, 255]], 2, 16, 0), [[258, 65535]]),
        (png([[1, 2, 3, 4, 5, 6]], 2, 8, 2), RGB),
        (png([[1, 0]], 2, 8, 3, PLTE=bytes([4, 5, 6, 1, 2, 3])), RGB),
        (png([[1, 2, 3, 255, 4, 5, 6, 255]], 2, 8, 6), RGB),
        (png([[1, 2, 3, 255, 4, 5, 6, 7]], 2, 8, 6), RGB),
    ],
    ids=["gamma", "one bit", "16 bits", "colour", "palette", "opaque", "transparent"],
)
def test_an_image_is_read_as_its_samples_and_written_back(ctl, tmp_path, file, expected):
    (tmp_path / "in.png").write_bytes(file)
    assert printed(ctl("run", "relu", "input=in.png")).tolist() == expected
    ctl("run", "conv2d", "input=in.png", "weight=[[1]]", "-o", "out.png")
    assert printed(ctl("run", "relu", "input=out.png")).tolist() == expected


def test_a_gradient_may_be_written_as_an_image(ctl, tmp_path):
    steps = [step("mul", {"input": "x", "other": 3}, "y")]
    (tmp_path / "triple.json").write_text(json.dumps({"steps": steps, "outputs": ["y"]}))
    job = "graph", "triple.json", "x=[[5,6]]", "grad_y=[[10,20]]", "gradients=x"
    ctl(*job, "-o", "grad_x=out.png")
    assert printed(ctl("run", "relu", "input=out.png")).tolist() == [[30, 60]]
    assert "outputs=" in ctl(*job, "outputs=y", "-o", "grad_x=out.png", status=2).stderr


def test_an_image_follows_the_layout_and_is_clipped_or_stretched(ctl, tmp_path):
    (tmp_path / "in.png").write_bytes(png([[1, 2, 3, 4, 5, 6]], 2, 8, 2))
    job = "run", "conv2d", "input=in.png", "weight=[[60]]", "layout=NHWC"
    assert printed(ctl(*job)).tolist() == [[[60, 120, 180], [240, 300, 360]]]
    assert "clipped.png: 2 samples were clipped" in ctl(*job, "-o", "clipped.png").stderr
    assert ctl(*job, "-o", "stretched.png", "--normalize").stderr == ""
    for name, expected in [
        ("clipped", [60, 240, 120, 255, 180, 255]),
        ("stretched", [0, 153, 51, 204, 102, 255]),
    ]:
        assert printed(ctl("run", "relu", f"input={name}.png")).ravel().tolist() == expected


def picture(channels=4, dtype=np.uint8):
    return np.random.default_rng(3).integers(0, np.iinfo(dtype).max, (9, 12, channels), dtype)


@pytest.fixture
def through(ctl, tmp_path):
    def run(pixels, *words):
        (tmp_path / "in.png").write_bytes(encode(pixels))
        ctl(*words, "-o", "out.png")
        return decode((tmp_path / "out.png").read_bytes())

    return run


SOBEL = [[1, 0, -1], [2, 0, -2], [1, 0, -1]]


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [2, 4])
def test_alpha_is_carried_past_a_filter(through, ctl, channels, dtype, layout):
    pixels = picture(channels, dtype)
    job = "conv2d", "input=in.png", f"weight={SOBEL}", "padding=same", f"layout={layout}"
    planes = np.moveaxis(pixels[..., :-1], -1, 0)[:, None]
    edges = oracle.conv(planes, np.float64([[SOBEL]]), padding=1).clip(0, np.iinfo(dtype).max)
    expected = np.dstack([*edges[:, 0], pixels[..., -1]])
    assert through(pixels, "run", *job).tolist() == expected.tolist()
    stretched = through(pixels, "run", *job, "--normalize")
    assert stretched[..., -1].tolist() == pixels[..., -1].tolist()
    through(pixels, "run", "relu", "input=in.png")
    ctl("compare", "relu", "input=in.png", "-r", "out.png")


@pytest.mark.parametrize(
    ("job", "place"),
    [
        ("conv2d weight=[[1,0,1],[0,1,0],[1,0,1]]", lambda alpha: alpha[1:-1, 1:-1]),
        ("conv2d weight=[[1,1]] padding=same_lower", lambda alpha: alpha),
        ("conv2d weight=[[1,1,1]] padding=0,1 stride=(1,2)", lambda alpha: alpha[:, ::2]),
        ("conv2d weight=[[1,1,1]] padding=[[0,0],[0,1]]", lambda alpha: alpha[:, 1:]),
        ("max_pool2d kernel_size=3", lambda alpha: alpha[1::3, 1::3]),
        ("adaptive_avg_pool2d output_size=3,4", lambda alpha: alpha[1::3, 1::3]),
        ("pad pad=-3,0,0,-2", lambda alpha: alpha[:-2, 3:]),
        ("conv_transpose2d weight=[[[[1,1,1]]]] stride=1,3", lambda alpha: alpha.repeat(3, 1)),
    ],
)
def test_a_result_of_another_size_takes_the_alpha_at_each_windows_centre(through, job, place):
    pixels = picture(2)
    result = through(pixels, "run", *job.split(), "input=in.png")
    assert result[..., 1].tolist() == place(pixels[..., 1]).tolist()


@pytest.mark.parametrize("opaque", [False, True])
def test_the_weight_decides_whether_alpha_is_a_channel(through, ctl, tmp_path, opaque):
    pixels = picture() | np.uint8([0, 0, 0, 255 * opaque])
    step = {"op": "conv2d", "inputs": {"input": "x", "weight": "w"}, "outputs": {"output": "y"}}
    (tmp_path / "graph.json").write_text(json.dumps({"steps": [step], "outputs": ["y"]}))
    for channels, order in (3, [2, 1, 0, 3]), (4, [3, 2, 1, 0]):
        np.save(tmp_path / "w.npy", np.eye(channels)[::-1, :, None, None])
        ctl("bundle", "put", "ctl-swap", "graph.json", "w=w.npy")
        for job in (
            ("run", "conv2d", "input=in.png", "weight=w.npy"),
            ("run", "conv2d", "input=in.png", "weight=ctl-swap/w"),
            ("graph", "ctl-swap", "x=in.png"),
        ):
            assert through(pixels, *job).tolist() == pixels[..., order].tolist()
    ctl("bundle", "delete", "ctl-swap")
    np.save(tmp_path / "w.npy", np.ones((1, 5, 1, 1)))
    assert "[3,9,12]" in ctl("run", "conv2d", "input=in.png", "weight=w.npy", status=1).stderr


def test_with_alpha_makes_it_a_channel(through, ctl):
    pixels = picture() & 0xFE
    job = "run", "conv2d", "input=in.png", "weight=[[0.5]]"
    assert through(pixels, *job, "with_alpha=true").tolist() == (pixels // 2).tolist()
    assert printed(ctl(*job, "with_alpha=false")).shape == (3, 9, 12)
    assert "true or false" in ctl(*job, "with_alpha=4", status=1).stderr


def test_a_result_that_rounding_would_flatten_is_refused(ctl, through, tmp_path):
    job = "run", "relu", "input=[[0,0.2,1]]", "-o", "y.png"
    assert "--normalize" in ctl(*job, status=1).stderr
    assert (
        "--normalize"
        in ctl("run", "add", "input=[[-0.4,1]]", "other=0", "-o", "y.png", status=1).stderr
    )
    assert list(tmp_path.iterdir()) == []
    ctl(*job, "--normalize")
    assert decode((tmp_path / "y.png").read_bytes()).ravel().tolist() == [0, 51, 255]
    ctl("run", "relu", "input=[[0.4,0.6,1.6]]", "-o", "y.png")
    assert decode((tmp_path / "y.png").read_bytes()).ravel().tolist() == [0, 1, 2]
    dark = np.uint8([[[0], [1]]])
    assert through(dark, "run", "relu", "input=in.png").tolist() == dark.tolist()


def test_any_file_in_and_any_file_out(ctl, tmp_path):
    grey = picture(1)[..., 0]
    (tmp_path / "0.png").write_bytes(encode(grey[..., None]))
    names = ["0.png", "1.tif", "2.csv", "3.npz", "4.png"]
    for source, result in itertools.pairwise(names):
        ctl("run", "relu", f"input={source}", "-o", result)
    assert np.loadtxt(tmp_path / "2.csv", delimiter=",").tolist() == grey.tolist()
    assert np.load(tmp_path / "3.npz")["output"].tolist() == grey.tolist()
    assert decode((tmp_path / "4.png").read_bytes())[..., 0].tolist() == grey.tolist()
    ctl("run", "relu", "input=0.png", "quality=100", "-o", "5.jpg")
    assert (tmp_path / "5.jpg").read_bytes().startswith(b"\xff\xd8")
    np.testing.assert_allclose(printed(ctl("run", "relu", "input=5.jpg")), grey, atol=2)


def test_sound_through_a_hall(ctl, tmp_path):
    song = np.arange(-40, 40).reshape(2, -1) * 100
    (tmp_path / "song.wav").write_bytes(wav(song, 22050))
    (tmp_path / "hall.wav").write_bytes(wav([[16384, 0, -8192]], 22050))
    ctl("run", "pad", "pad=[]", "input=song.wav", "-o", "song.flac")
    job = "conv1d", "input=song.flac", "weight=hall.wav", "padding=full", "flip=true"
    ctl("run", *job, "-o", "wet.wav")
    wet, rate = unwav((tmp_path / "wet.wav").read_bytes())
    assert (wet.tolist(), rate) == ([np.convolve(x, [0.5, 0, -0.25]).tolist() for x in song], 22050)
    ctl("compare", *job, "-r", "wet.wav")
    ctl("compare", *job, "-r", "song.wav", status=3)
    assert json.loads(ctl("plan", *job).stdout)["files"]["input"]["shape"] == [2, 40]


def test_text_matrices_and_archives_beside_an_image(ctl, tmp_path):
    (tmp_path / "in.png").write_bytes(encode(pixels := picture(1)))
    (tmp_path / "taps.txt").write_text("a;b\n0,5;0\n0;0\n")
    np.savez(tmp_path / "both.npz", weight=np.float32([[0.5, 0], [0, 0]]), bias=np.float32([0]))
    for weight in "weight=taps.txt", "both.npz", "weight=both.npz", "weight=[[0.5,0],[0,0]]":
        halved = printed(ctl("run", "conv2d", "input=in.png", weight))
        assert (halved.dtype, halved.tolist()) == ("f4", (pixels[:-1, :-1, 0] / 2).tolist())
    rounded = printed(ctl("run", "mul", "input=in.png", "other=2", "result_dtype=uint8"))
    assert rounded.tolist() == (2.0 * pixels[..., 0]).clip(0, 255).tolist()
    assert printed(ctl("run", "relu", "input=-", input="1 2\n3 4\n")).tolist() == [[1, 2], [3, 4]]


def test_an_image_among_several_results_keeps_its_alpha(ctl, tmp_path):
    (tmp_path / "in.png").write_bytes(encode(pixels := picture(4, np.uint16)))
    results = "-o", "output=out.png", "-o", "indices=where.npz"
    ctl("run", "max_pool2d", "input=in.png", "kernel_size=1", *results)
    assert decode((tmp_path / "out.png").read_bytes()).tolist() == pixels.tolist()
    assert np.load(tmp_path / "where.npz")["indices"][0].ravel().tolist() == list(range(9 * 12))


def test_a_bundle_takes_and_gives_images(ctl, tmp_path):
    (tmp_path / "in.png").write_bytes(encode(pixels := picture(3, np.uint16)))
    step = {"op": "mul", "inputs": {"input": "x", "other": "w"}, "outputs": {"output": "y"}}
    (tmp_path / "graph.json").write_text(json.dumps({"steps": [step], "outputs": ["y"]}))
    ctl("bundle", "put", "ctl-image", "graph.json", "x=in.png")
    assert (
        printed(ctl("graph", "ctl-image", "w=1"), "y").tolist()
        == np.moveaxis(pixels, 2, 0).tolist()
    )
    ctl("bundle", "get", "ctl-image", "-o", "x=out.png")
    assert decode((tmp_path / "out.png").read_bytes()).tolist() == pixels.tolist()
    assert "sample_rate" in ctl("bundle", "get", "ctl-image", "-o", "x=x.wav", status=1).stderr
    ctl("bundle", "delete", "ctl-image")


def test_any_ops_inputs_and_params_may_be_text_in_a_form_or_on_the_command_line(daemon, ctl):
    seen = set()
    for op in daemon.get("/v1/ops").json()["ops"]:
        name, names = op["name"], {each["name"] for each in op["inputs"] + op["params"]}
        if names <= seen and name != "select":
            continue
        seen |= names
        example = daemon.get(f"/v1/ops/{name}").json()["example"]
        # An optional input that the example lacks may not fit, but must be read as a tensor.
        optional = {each["name"]: [1] for each in op["inputs"] if each["name"] != "tensors"}
        for inputs in example["inputs"], optional | example["inputs"]:
            job = {"inputs": inputs, "params": example.get("params", {})}
            expected = daemon.post(f"/v1/ops/{name}", job).json()
            texts = {key: json.dumps(value) for key, value in (inputs | job["params"]).items()}
            parts = {key: text.encode() for key, text in texts.items()}
            assert post_form(daemon, f"/v1/ops/{name}?format=json", **parts).json() == expected
            words = [f"{key}={text}" for key, text in texts.items()]
            if "outputs" in expected:
                assert json.loads(ctl("run", name, *words).stdout) == expected
    assert {"footprint", "index", "tensors"} <= seen
