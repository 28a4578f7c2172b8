"""An image as a model's input, against torchvision's transforms."""

import io
import json

import numpy as np
import pytest
import torch
from onnx import TensorProto, helper
from peers.test_reading_files import PHOTO, opened, saved, tiff
from PIL import Image
from support.files import array_of, body_of, post_form, refusal
from support.traffic import npy
from torchvision.transforms import InterpolationMode
from torchvision.transforms import functional as transforms

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
PNG = saved(PHOTO, "PNG")
PLANES = PHOTO.transpose(2, 0, 1)


@pytest.fixture(scope="module")
def store(daemon):
    def identity(shape, entry, dtype=TensorProto.FLOAT):
        x, y = (helper.make_tensor_value_info(name, dtype, shape) for name in "xy")
        graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "same", [x], [y])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])
        config = json.dumps({"inputs": {} if entry is None else {"x": entry}}).encode()
        parts = {"model": model.SerializeToString(), "config": config}
        assert post_form(daemon, "/v1/bundles/seen", "PUT", **parts).status in (200, 201)
        return lambda file, query="format=npy": daemon.post(f"/v1/graph/seen?{query}", file)

    yield identity
    daemon.request("DELETE", "/v1/bundles/seen")


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize(
    ("resize", "crop"), [(32, 27), (31, [28, 35]), ([20, 50], 20), (90, 85), (40, [43, 57])]
)
@pytest.mark.parametrize("orientation", [1, 6])
def test_the_steps_are_torchvisions(store, resize, crop, interpolation, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    file = saved(np.where(PHOTO > 120, 255, PHOTO // 9).astype("u1"), "JPEG", exif=exif)
    entry = dict(resize=resize, crop=crop, interpolation=interpolation, mean=MEAN, std=STD)
    x = torch.tensor(opened(file)).permute(2, 0, 1).float()
    x = transforms.resize(x, resize, InterpolationMode(interpolation), antialias=True)
    x = transforms.normalize(transforms.center_crop(x.clamp(0, 255), crop) / 255, MEAN, STD)
    seen = array_of(store(["n", 3, "h", "w"], entry)(file))
    np.testing.assert_allclose(seen, x[None], atol=2e-4)


GREY = PHOTO[..., 0]
LUMA = PHOTO @ [0.299, 0.587, 0.114]
RGBA = saved(np.dstack([PHOTO, GREY]), "PNG")
STACK = tiff(PLANES[:2], photometric="minisblack")


@pytest.mark.parametrize(
    ("shape", "entry", "file", "expected"),
    [
        ([1, 3, 71, 93], {}, saved(GREY, "PNG"), [[GREY / 255] * 3]),
        ([1, 3, 71, 93], {}, RGBA, [PLANES / 255]),
        ([1, 4, 71, 93], {"scale": 1}, RGBA, [[*PLANES, GREY]]),
        ([1, 1, 71, 93], {}, PNG, [[LUMA / 255]]),
        ([1, 1, 71, 93], {}, saved(GREY * np.uint16(257), "PNG"), [[GREY / 255]]),
        (["n", "h", "w", 3], {"channels": "bgr", "scale": 1, "mean": [1, 2, 3]}, PNG,
         [PHOTO[..., ::-1] - [1, 2, 3]]),
        ([3, "h", "w"], {"std": 2}, PNG, PLANES / 510),
        (["h", "w"], {}, PNG, LUMA / 255),
        (["n", 71 * 93], {}, PNG, [LUMA.ravel() / 255]),
        (["n", "c", "h", "w"], {"channels": "grey"}, PNG, [[LUMA / 255]]),
        (["n", 1, "d", "h", "w"], {"crop": [69, 93]}, STACK, [[PLANES[:2, 1:-1] / 255]]),
    ],
    ids=range(11),
)  # fmt: skip
def test_the_image_takes_the_shape_that_the_model_declares(store, shape, entry, file, expected):
    seen = array_of(store(shape, entry)(file))
    assert seen.shape == np.shape(expected)
    np.testing.assert_allclose(seen, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "expected"),
    [(TensorProto.UINT8, PLANES), (TensorProto.FLOAT16, (PLANES / 255).astype("f2"))],
    ids=["uint8", "float16"],
)
def test_the_image_takes_the_type_that_the_model_declares(store, dtype, expected):
    seen = array_of(store([1, 3, 71, 93], {}, dtype)(PNG))
    np.testing.assert_array_equal(seen[0], expected, strict=True)


def test_only_an_image_needs_an_entry_and_only_an_image_gets_it(store, daemon):
    assert '{"inputs": {"x": {"resize"' in refusal(store([1, 3, 71, 93], None)(PNG), 422)
    store([1, 3, 71, 93], {"mean": 9})
    seen = array_of(post_form(daemon, "/v1/graph/seen", x=npy(PLANES[None])))
    assert (seen == PLANES).all()
    six = tiff(np.dstack([PHOTO, PHOTO]), photometric="minisblack", planarconfig="contig")
    assert "3 channels, but this one has 6" in refusal(
        post_form(daemon, "/v1/graph/seen", x=six), 422
    )


def test_a_result_of_scaled_samples_is_no_black_image_and_scores_are_none(store):
    run = store([1, "h", "w", 3], {"mean": 0.5, "std": 0.5})
    assert "normalize" in refusal(run(PNG, ""), 422)
    assert Image.open(io.BytesIO(body_of(run(PNG, "normalize=true")))).size == (93, 71)
    run = store([1, 71 * 93], {"scale": 1})
    assert "top=" in refusal(run(PNG, ""), 406)
    assert run(PNG, "top=1").json()["top"]["y"][0][0]["index"] == LUMA.argmax()
