"""The images and sound that the daemon writes, as other programs read them."""

import io

import imagecodecs
import numpy as np
import pytest
import soundfile
import tifffile
from peers.test_reading_files import PHOTO, RANDOM, TONE, opened, saved, sound, tiff
from PIL import Image, ImageCms, ImageOps
from support.files import IDENTITY, body_of, post_form
from support.traffic import npy

LARGE = np.pad(PHOTO, [(0, 1430), (0, 1108), (0, 0)], "symmetric")


def through(daemon, file, query=""):
    return body_of(daemon.post(f"{IDENTITY}&{query}", file))


@pytest.mark.parametrize("picture", [PHOTO, LARGE, LARGE[..., 0]], ids=["small", "bands", "grey"])
@pytest.mark.parametrize("subsampling", [0, 2])
def test_a_jpeg_is_what_one_compressor_would_give(daemon, picture, subsampling):
    file = saved(picture, "JPEG", subsampling=subsampling)
    for query, quality in ("", 95), ("quality=30", 30):
        expected = saved(opened(file), "JPEG", quality=quality, subsampling=subsampling)
        np.testing.assert_array_equal(opened(through(daemon, file, query)), opened(expected))


def test_noise_fits_a_jpeg_and_16_bits_are_scaled_to_8(daemon):
    noise = RANDOM.choice(np.uint16([0, 65535]), (900, 701, 3))
    file = through(daemon, imagecodecs.png_encode(noise), "format=jpeg&quality=100")
    np.testing.assert_allclose(opened(file), noise // 257, atol=5)


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_png_and_tiff_lose_nothing(daemon, channels, dtype, layout):
    pixels = RANDOM.integers(0, np.iinfo(dtype).max, (301, 2503, channels), dtype).squeeze()
    pixels[:150] = pixels[0]
    file = imagecodecs.png_encode(pixels, level=1)
    result = imagecodecs.png_decode(through(daemon, file, f"layout={layout}"))
    np.testing.assert_array_equal(result, pixels, strict=True)
    as_tiff = through(daemon, file, f"layout={layout}&format=tiff")
    with tifffile.TiffFile(io.BytesIO(as_tiff)) as pages:
        np.testing.assert_array_equal(pages.asarray(), pixels, strict=True)
        assert pages.pages[0].extrasamples == (() if channels % 2 else (2,))


@pytest.mark.parametrize("dtype", ["u1", "i2", "u4", "f2", "f4", "f8"])
@pytest.mark.parametrize("shape", [(3, 20, 30), (2, 20, 30, 3)])
def test_a_stack_keeps_its_pages_and_its_type(daemon, shape, dtype):
    stack = (RANDOM.random(shape) * (1 if dtype[0] == "f" else 200)).astype(dtype)
    file = tiff(stack, photometric="rgb" if len(shape) == 4 else "minisblack")
    for path in IDENTITY, "/v1/ops/max_pool3d?kernel_size=1":
        with tifffile.TiffFile(io.BytesIO(body_of(daemon.post(path, file)))) as result:
            assert len(result.pages) == len(stack)
            np.testing.assert_array_equal(result.asarray(), stack, strict=True)


@pytest.mark.parametrize("source", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("kind", ["jpeg", "png", "tiff"])
def test_a_result_keeps_its_profile_while_it_has_those_colours(daemon, source, kind):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile += RANDOM.bytes(150000)
    exif = Image.Exif()
    exif[0x112] = 6
    file = saved(PHOTO, source, icc_profile=profile, exif=exif)
    result = Image.open(io.BytesIO(through(daemon, file, f"format={kind}")))
    assert result.info["icc_profile"] == profile
    assert ImageOps.exif_transpose(result).size == PHOTO.shape[:2]
    mix = npy(np.ones((1, 3, 1, 1), "f4") / 3)
    grey = body_of(post_form(daemon, f"/v1/ops/conv2d?format={kind}", input=file, weight=mix))
    assert "icc_profile" not in Image.open(io.BytesIO(grey)).info


@pytest.mark.parametrize(
    ("source", "subtype", "query", "kept"),
    [
        *(("WAV", s, "", s) for s in ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE"]),
        *(("FLAC", s, "", s) for s in ["PCM_S8", "PCM_16", "PCM_24"]),
        ("WAV", "ULAW", "", "PCM_16"),
        ("WAV", "PCM_24", "format=flac", "PCM_24"),
        ("FLAC", "PCM_24", "format=wav", "PCM_24"),
        ("FLAC", "PCM_16", "format=wav&result_dtype=float32", "FLOAT"),
    ],
)
def test_a_sound_keeps_its_depth_its_rate_and_every_sample(daemon, source, subtype, query, kept):
    file = sound(np.hstack([TONE, RANDOM.uniform(-1, 1, (3, 200000))]), source, subtype, 96000)
    with soundfile.SoundFile(io.BytesIO(through(daemon, file, query))) as result:
        assert (result.subtype, result.samplerate) == (kept, 96000)
        np.testing.assert_array_equal(result.read(), soundfile.read(io.BytesIO(file))[0])


def test_a_file_has_the_same_bytes_on_any_number_of_threads(daemon, start_daemon):
    daemons = daemon, start_daemon("--threads", 1), start_daemon("--threads", 5)
    photo, tone = saved(np.tile(LARGE, (2, 1, 1)), "JPEG"), sound(TONE, "WAV", "FLOAT")
    jobs = [(photo, kind) for kind in ["jpeg", "png", "tiff"]]
    for file, kind in jobs + [(tone, kind) for kind in ["wav", "flac", "csv", "npz"]]:
        assert len({through(each, file, f"format={kind}") for each in daemons}) == 1
