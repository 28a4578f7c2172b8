"""Images and sound as other programs save them, against what those programs read back."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
import skimage.data
import soundfile
import tifffile
from PIL import Image, ImageOps
from support.files import CURL, IDENTITY, read, refusal
from support.png import interlaced

PHOTO = skimage.data.chelsea()[100:171, 200:293]
RANDOM = np.random.default_rng(5)
LAST = "layout=channels_last&with_alpha=true"


def saved(image, kind, **options):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        file, kind, **options
    )
    return file.getvalue()


def opened(file, mode=None):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
    return np.asarray(image.convert(mode) if mode else image)


def tiff(array, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, array, **options)
    return file.getvalue()


def sound(samples, kind, subtype, rate=44100, **options):
    file = io.BytesIO()
    soundfile.write(file, samples.T, rate, subtype, format=kind, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("L", {}),
        ("RGB", {"subsampling": 0}),
        ("RGB", {"subsampling": 1, "restart_marker_rows": 1}),
        ("RGB", {"progressive": True}),
        ("RGB", {"keep_rgb": True}),
        ("CMYK", {}),
    ],
)
def test_jpeg(daemon, mode, options):
    file = saved(Image.fromarray(PHOTO).convert(mode), "JPEG", **options)
    expected = opened(file, "L" if mode == "L" else "RGB")
    np.testing.assert_allclose(read(daemon, file, LAST), expected, atol=mode == "CMYK")


def test_a_jpeg_may_have_padding_and_a_trailer(daemon):
    file = saved(PHOTO, "JPEG")
    padded = file[:-2] + bytes(99) + file[-2:] + b"a phone's video"
    np.testing.assert_array_equal(read(daemon, padded, LAST), opened(file))


@pytest.mark.parametrize("size", [(2001, 1777), (161, 21000), (20011, 163)])
@pytest.mark.parametrize("subsampling", [0, 1, 2])
def test_a_jpeg_that_two_cores_share(daemon, size, subsampling):
    height, width = size
    picture = np.pad(PHOTO, [(0, height - 71), (0, width - 93), (0, 0)], "symmetric")
    file = saved(picture, "JPEG", subsampling=subsampling, restart_marker_blocks=7 * (width % 2))
    np.testing.assert_array_equal(read(daemon, file, LAST), opened(file))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_is_upright(daemon, kind, orientation):
    exif = Image.Exif()
    exif[0x112] = orientation
    picture = PHOTO if kind == "JPEG" else np.dstack([PHOTO, PHOTO[::-1, :, 0]])
    file = saved(picture, kind, exif=exif)
    expected = opened(saved(picture, "PNG" if kind == "TIFF" else kind, exif=exif))
    np.testing.assert_array_equal(read(daemon, file, LAST), expected)
    np.testing.assert_array_equal(read(daemon, file), expected[..., :3].transpose(2, 0, 1))


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"])
def test_each_of_pillows_modes(daemon, kind, mode):
    grey = PHOTO[..., 0]
    image = Image.fromarray(grey * np.uint16(251) if mode == "I;16" else np.dstack([PHOTO, grey]))
    image = image.convert("RGB").quantize(13) if mode == "P" else image.convert(mode)
    expected = np.asarray(image.convert({"1": "L", "P": "RGB"}.get(mode, mode)))
    np.testing.assert_array_equal(read(daemon, saved(image, kind), LAST), expected)


def test_a_palettes_transparency_is_alpha(daemon):
    file = saved(Image.fromarray(PHOTO).quantize(4), "PNG", transparency=bytes([0, 90]))
    np.testing.assert_array_equal(read(daemon, file, LAST), opened(file, "RGBA"))


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 9, 4), (9, 2, 2), (301, 707, 3)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_an_interlaced_png(daemon, shape, dtype):
    pixels = RANDOM.integers(0, np.iinfo(dtype).max, shape, dtype)
    file = interlaced(pixels)
    np.testing.assert_array_equal(imagecodecs.png_decode(file), pixels)
    np.testing.assert_array_equal(read(daemon, file, LAST), pixels)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"byteorder": ">", "bigtiff": True},
        {"tile": (16, 32), "compression": "zlib", "predictor": True, "byteorder": ">"},
        {"compression": "lzw", "rowsperstrip": 5},
        {"compression": "zstd"},
        {"compression": "packbits"},
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["u1", "u2", "i2", "i4", "f4", "f8"])
def test_a_tiff_stack(daemon, options, dtype):
    stack = (RANDOM.random((3, 21, 37, 3)) * 250 - 99 * (dtype[0] != "u")).astype(dtype)
    grey = tiff(stack[..., 0], photometric="minisblack", **options)
    np.testing.assert_array_equal(read(daemon, grey), stack[..., 0])
    colour = tiff(stack, photometric="rgb", **options)
    np.testing.assert_array_equal(read(daemon, colour), np.moveaxis(stack, -1, 0))
    planes = tiff(np.moveaxis(stack, -1, 1), photometric="rgb", planarconfig="separate", **options)
    np.testing.assert_array_equal(read(daemon, planes, LAST), stack)


LARGE = RANDOM.integers(0, 4096, (900, 701), np.uint16)
HALF_SEEN = np.uint8([[[50, 25, 0, 51], [9, 8, 7, 255]]])


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        (tiff(LARGE, compression="lzw", predictor=True, rowsperstrip=900), LARGE),
        (tiff(LARGE, bitspersample=12), LARGE),
        (tiff(LARGE[:9].astype("f2")), LARGE[:9].astype("f2")),
        (tiff(LARGE[:9].astype("i8")), LARGE[:9]),
        (tiff(PHOTO[..., 0], photometric="miniswhite"), 255 - PHOTO[..., 0]),
        (saved(PHOTO[..., 0] > 99, "TIFF", compression="group4"), 255 * (PHOTO[..., 0] > 99)),
        (saved(Image.fromarray(PHOTO).convert("CMYK"), "TIFF"), PHOTO),
        (tiff(HALF_SEEN, extrasamples=["assocalpha"]), [[[250, 125, 0, 51], [9, 8, 7, 255]]]),
        (
            tiff(np.dstack([PHOTO, PHOTO]), photometric="minisblack", planarconfig="contig"),
            np.dstack([PHOTO, PHOTO]),
        ),
    ],
    ids=["one strip", "12 bits", "half", "int64", "inverted", "fax", "CMYK", "premultiplied", "6"],
)
def test_other_tiffs(daemon, file, expected):
    np.testing.assert_array_equal(read(daemon, file, LAST), expected)


@pytest.mark.parametrize("tile", [None, (32, 48)])
def test_tiffs_of_other_colours(daemon, tile):
    file = tiff(PHOTO, compression="jpeg", tile=tile)
    np.testing.assert_array_equal(read(daemon, file, LAST), tifffile.imread(io.BytesIO(file)))
    colours = RANDOM.integers(0, 256, (3, 256), np.uint16)
    file = tiff(PHOTO[..., 0], colormap=colours * 257, tile=tile, rowsperstrip=8)
    np.testing.assert_array_equal(read(daemon, file), colours[:, PHOTO[..., 0]])


def test_a_thumbnail_is_no_page_and_pages_must_be_alike(daemon):
    def two_pages(**options):
        file = io.BytesIO()
        with tifffile.TiffWriter(file) as pages:
            pages.write(PHOTO)
            pages.write(PHOTO[::4, ::4], **options)
        return file.getvalue()

    np.testing.assert_array_equal(read(daemon, two_pages(subfiletype=1), LAST), PHOTO)
    assert "page 2 is [18,24,3]" in refusal(daemon.post(IDENTITY, two_pages(), CURL), 422)


TONE = np.sin(np.arange(3 * 30001).reshape(3, -1) / 7) * 0.9


@pytest.mark.parametrize("channels", [1, 2, 3])
@pytest.mark.parametrize(
    ("kind", "subtype"),
    [
        *(("WAV", s) for s in ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW"]),
        ("WAVEX", "PCM_24"),
        ("RF64", "PCM_16"),
        ("FLAC", "PCM_16"),
        ("FLAC", "PCM_24"),
    ],
)
def test_sound(daemon, kind, subtype, channels):
    file = sound(TONE[:channels], kind, subtype)
    expected = soundfile.read(io.BytesIO(file), always_2d=True)[0].T
    np.testing.assert_array_equal(read(daemon, file), expected)


def test_sound_from_a_pipe_or_a_tagger(daemon):
    long = np.tile(TONE[:2], 40)
    wav, flac = sound(long, "WAV", "PCM_16"), sound(long, "FLAC", "PCM_16")
    unknown = b"\xff" * 4
    for file, plain in [
        (wav[:4] + unknown + wav[8:40] + unknown + wav[44:], wav),
        (wav + b"LIST" + struct.pack("<I", 4) + b"INFO", wav),
        (flac[:22] + bytes(4) + flac[26:], flac),
        (b"ID3\4\0\0\0\0\1\0" + bytes(128) + flac + b"TAG" + bytes(125), flac),
    ]:
        np.testing.assert_array_equal(read(daemon, file), soundfile.read(io.BytesIO(plain))[0].T)


def npz(save):
    file = io.BytesIO()
    save(file, input=PHOTO)
    return file.getvalue()


WHOLE = {
    "JPEG": saved(PHOTO, "JPEG"),
    "progressive": saved(PHOTO, "JPEG", progressive=True),
    "PNG": saved(PHOTO, "PNG"),
    "TIFF": tiff(PHOTO),
    "TIFF stack": tiff(PHOTO.T, photometric="minisblack", compression="zlib"),
    "LZW": saved(PHOTO, "TIFF", compression="tiff_lzw"),
    "WAV": sound(TONE, "WAV", "PCM_24"),
    "RF64": sound(TONE, "RF64", "PCM_16"),
    "ADPCM": sound(TONE[:2], "WAV", "IMA_ADPCM"),
    "FLAC": sound(TONE, "FLAC", "PCM_16"),
    "npz": npz(np.savez),
    "compressed npz": npz(np.savez_compressed),
}


@pytest.mark.parametrize("name", WHOLE)
def test_a_cut_file_is_refused(daemon, name):
    file = WHOLE[name]
    whole = read(daemon, file)
    for size in [12, 40, *range(100, len(file), len(file) // 37), len(file) - 9, len(file) - 3]:
        reply = daemon.post(f"{IDENTITY}&format=npy", file[:size], CURL)
        # A TIFF ends in tags that the samples don't need.
        if reply.status == 200 and file.startswith(b"II"):
            np.testing.assert_array_equal(read(daemon, file[:size]), whole)
        else:
            assert "damaged or cut short" in refusal(reply, 400), size


@pytest.mark.parametrize("name", ["JPEG", "PNG", "TIFF stack", "FLAC", "npz", "compressed npz"])
def test_a_damaged_file_is_refused(daemon, name):
    file = WHOLE[name]
    middle = len(file) // 2
    damaged = file[:middle] + bytes(300) + file[middle + 300 :]
    assert "damaged" in refusal(daemon.post(IDENTITY, damaged, CURL), 400)


FRAMES = [Image.fromarray(PHOTO), Image.fromarray(PHOTO[::-1])]


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("animation", saved(FRAMES[0], "PNG", save_all=True, append_images=FRAMES[1:])),
        *((kind, saved(PHOTO, kind.upper())) for kind in ["GIF", "WebP", "BMP", "PPM"]),
        *((kind, saved(PHOTO, kind)) for kind in ["ICO", "QOI", "PDF"]),
        ("JPEG 2000", saved(PHOTO, "JPEG2000")),
        ("AVIF", imagecodecs.avif_encode(PHOTO)),
        ("JPEG XL", imagecodecs.jpegxl_encode(PHOTO)),
        ("12 bits", imagecodecs.jpeg8_encode(LARGE[:16], bitspersample=12)),
        ("complex", tiff(np.ones((4, 4), "c8"))),
        ("first page", tiff(np.ones((5, 6, 7), "u2"), imagej=True, truncate=True)),
        ("first page", tiff(np.ones((5, 6, 7), "f4"), truncate=True)),
        ("SVG", b'<?xml version="1.0"?><svg/>'),
        ("HEIC", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"),
        ("MP3", sound(TONE[:1], "MP3", "MPEG_LAYER_III")),
        ("Ogg", sound(TONE[:1], "OGG", "VORBIS")),
        ("AIFF", sound(TONE[:1], "AIFF", "PCM_16")),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("headers", [CURL, {"Content-Type": "image/png"}, {"Content-Type": "a/b"}])
def test_what_cant_be_read_is_refused_by_name(daemon, name, file, headers):
    assert name in refusal(daemon.post(IDENTITY, file, headers), 415)
