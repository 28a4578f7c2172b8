"""Images and sound as a job's inputs and results: shapes, formats, rounding and limits."""

import json
import struct

import numpy as np
import pytest
from support import oracle, wire
from support.commands import wait_until
from support.files import CURL, IDENTITY, array_of, body_of, post_form, read, refusal, unwav, wav
from support.png import decode, encode, png
from support.traffic import RawClient, npy, wait_for_metric

RANDOM = np.random.default_rng(7)
PIXELS = RANDOM.integers(0, 256, (6, 8, 3), np.uint8)
PLANES = PIXELS.transpose(2, 0, 1)
PNG = encode(PIXELS)
SOUND = RANDOM.integers(-9000, 9000, (2, 50))
WAV = wav(SOUND, 44100)


def put_form(daemon, name, **parts):
    return post_form(daemon, f"/v1/bundles/{name}", method="PUT", **parts)


def step(op, output, params=None, **inputs):
    return {"op": op, "inputs": inputs, "params": params, "outputs": {"output": output}}


def graph(*steps):
    return {"steps": steps, "outputs": [steps[-1]["outputs"]["output"]]}


def test_a_file_has_the_same_shape_whatever_its_type_is_said_to_be(daemon):
    for kind in "application/x-www-form-urlencoded", "image/jpeg", "application/json", "x/y":
        assert read(daemon, PNG, headers={"Content-Type": kind}).tolist() == PLANES.tolist()
    assert read(daemon, PNG, "layout=channels_last").tolist() == PIXELS.tolist()
    assert read(daemon, encode(PIXELS[..., :1]), "layout=NHWC").shape == (6, 8)
    assert read(daemon, WAV).tolist() == (SOUND / 32768).tolist()
    assert read(daemon, WAV, "layout=channels_last").shape == (50, 2)
    assert read(daemon, wav(SOUND[:1])).shape == (1, 50)
    for dtype in "float16", "float64":
        assert read(daemon, PNG, f"dtype={dtype}").tolist() == PLANES.tolist()
    deep = encode(np.uint16([[[65535]]]))
    assert "float16" in refusal(daemon.post(f"{IDENTITY}&dtype=float16", deep), 422)
    plan = daemon.post("/v1/plan/max_pool2d?kernel_size=2&result_dtype=int8", PNG).json()
    assert plan["files"] == {"input": {"dtype": "uint8", "shape": [3, 6, 8]}}
    assert plan["outputs"] == {"output": {"dtype": "int8", "shape": [3, 3, 4]}}


@pytest.mark.parametrize(
    ("query", "accept", "kind"),
    [
        ("", "*/*", "image/png"),
        ("", "image/*", "image/png"),
        ("", "application/octet-stream", "image/png"),
        ("", "image/jpeg, */*", "image/jpeg"),
        ("", "application/json", "application/json"),
        ("format=TIFF", "image/png", "image/tiff"),
        ("format=npz", "", "application/x-npz"),
    ],
)
def test_the_answer_is_in_the_files_format_unless_another_is_named(daemon, query, accept, kind):
    reply = daemon.post(f"/v1/ops/relu?{query}", PNG, {"Accept": accept})
    assert (reply.status, reply.headers["Content-Type"]) == (200, kind)
    assert "decode;dur=" in reply.headers["Server-Timing"]


def test_a_form_is_answered_with_npy_and_may_hold_the_requests_keys(daemon):
    assert array_of(post_form(daemon, IDENTITY, input=PNG)).tolist() == PLANES.tolist()
    reply = post_form(daemon, IDENTITY, input=PNG, format=b"png", result_dtype=b"uint16")
    assert decode(body_of(reply)).dtype.itemsize == 2
    assert "twice" in refusal(post_form(daemon, f"{IDENTITY}&format=csv", format=b"png"), 422)


def test_the_keys_for_files_may_be_among_the_params(daemon):
    job = {"inputs": {"input": [1, 2, 6]}, "params": {"result_dtype": "uint8", "normalize": True}}
    assert daemon.post("/v1/ops/relu", job).json()["outputs"]["output"]["data"] == [0, 51, 255]
    assert "twice" in refusal(daemon.post("/v1/ops/relu?normalize=false", job), 422)
    job["params"] = {"sample_rate": [8000], "quality": None}
    assert "sample_rate must be" in refusal(daemon.post("/v1/ops/relu", job), 422)


def test_a_whole_body_is_the_input_that_nothing_else_supplies(start_daemon):
    daemon = start_daemon()
    assert put_form(daemon, "kept", photo=PNG, twice=b"[[2]]").status == 201
    doubled = np.minimum(2 * PIXELS.astype(int), 255).tolist()
    assert decode(body_of(daemon.post("/v1/ops/conv2d?weight=kept/twice", PNG))).tolist() == doubled
    as_weight = "/v1/ops/conv2d?input=kept/photo&layout=channels_first&format=npy"
    assert array_of(daemon.post(as_weight, encode(np.uint8([[[3]]])))).sum() == 3 * PIXELS.sum()
    assert '"weight"' in refusal(daemon.post("/v1/ops/conv2d", PNG), 422)
    assert "every input" in refusal(daemon.post("/v1/ops/relu?input=kept/photo", PNG), 422)

    steps = graph(step("relu", "input", input="x"), step("conv2d", "y", input="input", weight="w"))
    daemon.request("PUT", "/v1/bundles/own", {"inputs": {"w": [[2]]}, "graph": steps})
    daemon.request("PUT", "/v1/bundles/open", {"inputs": {}, "graph": steps})
    for path in "own", "own?layout=channels_last", "open?w=kept/twice":
        assert decode(body_of(daemon.post(f"/v1/graph/{path}", PNG))).tolist() == doubled
    assert '"x" and "w"' in refusal(daemon.post("/v1/graph/open", PNG), 422)


def test_a_graph_with_a_config_gets_its_image_prepared(start_daemon):
    daemon = start_daemon()
    steps = json.dumps(graph(step("pad", "y", {"pad": []}, input="x")))
    config = json.dumps({"inputs": {"x": {"channels": "bgr", "crop": [4, 5], "mean": [0, 1, 2]}}})
    assert put_form(daemon, "net", graph=steps.encode(), config=config.encode()).status == 201
    expected = PIXELS[None, 1:5, 2:7, ::-1] / 255 - [0, 1, 2]
    for layout, axis in ("channels_first", 1), ("channels_last", 3):
        seen = array_of(daemon.post(f"/v1/graph/net?format=npy&layout={layout}", PNG))
        np.testing.assert_allclose(np.moveaxis(seen, axis, 3), expected, atol=1e-6)


def test_requests_that_differ_only_in_their_files_or_keys_share_no_plan(daemon):
    rgba = encode(np.dstack([PIXELS, PIXELS[..., 0]]))
    for _ in range(2):
        assert read(daemon, rgba).shape == read(daemon, PNG, "with_alpha=true").shape == (3, 6, 8)
        assert read(daemon, rgba, "with_alpha=true").shape == (4, 6, 8)
        assert read(daemon, rgba, "result_dtype=int8").dtype == np.int8
        assert read(daemon, rgba, "normalize=true").max() == 1


def test_an_image_keeps_its_depth_and_its_colour_chunks(daemon):
    gamma = struct.pack(">I", 45455)
    reply = daemon.post("/v1/ops/relu", png([[1, 2, 255, 255]], 2, 16, 0, gAMA=gamma))
    assert decode(body_of(reply)).ravel().tolist() == [258, 65535] and b"gAMA" + gamma in reply.body


def test_samples_are_rounded_and_clipped_or_stretched(daemon):
    job = {"inputs": {"input": [[-3, 0.5, 1.5, 2.51, 255.4, 300, "NaN", "Infinity"]]}}
    reply = daemon.post(f"{IDENTITY}&format=png", job)
    assert decode(body_of(reply)).ravel().tolist() == [0, 0, 2, 3, 255, 255, 0, 255]
    assert reply.headers["Convd-Clipped"] == "4"
    dim = {"inputs": {"input": [[0, 0.2, 1]]}}
    for kind in "png", "jpeg", "tiff&result_dtype=uint8":
        assert "normalize" in refusal(daemon.post(f"{IDENTITY}&format={kind}", dim), 422)
    stretched = body_of(daemon.post(f"{IDENTITY}&format=png&normalize=true", dim))
    assert decode(stretched).ravel().tolist() == [0, 51, 255]
    assert read(daemon, body_of(daemon.post(f"{IDENTITY}&format=tiff", dim)))[0, 1] == np.float32(
        0.2
    )


@pytest.mark.parametrize("job_dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("name", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "?"])
def test_result_dtype_rounds_and_saturates(daemon, name, job_dtype):
    dtype = np.dtype(name)
    low, high = (0, 1) if name == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    values = np.array([-np.inf, -40000, -129, -0.5, 0.5, 1.5, 2.5, 127.5, 6e4, np.inf, np.nan])
    expected = [min(max(v if np.isinf(v) else round(v), low), high) for v in values[:-1].tolist()]
    result = daemon.run("pad", {"input": values.astype(job_dtype)}, f"result_dtype={dtype}", pad=[])
    assert (result["output"].dtype, result["output"].tolist()) == (dtype, [*expected, 0])


def test_result_dtype_takes_floats_and_leaves_indices(daemon):
    x = np.float64([1 + 2**-11 + 2**-40, 1e6, -np.inf])
    result = daemon.run(
        "max_pool1d", {"input": x}, "result_dtype=f16&kernel_size=1&return_indices=1"
    )
    assert result["output"].tolist() == [1 + 2**-10, 65504, -np.inf]
    assert result["indices"].dtype == np.int64
    alone = daemon.run(
        "max_pool1d", {"input": np.arange(300.0)}, "result_dtype=u8&kernel_size=100&outputs=indices"
    )
    assert (alone["indices"].dtype, alone["indices"].tolist()) == (np.uint8, [99, 199, 255])
    stretched = daemon.run("relu", {"input": np.float32([1, 2, 6])}, "result_dtype=u8&normalize=1")
    assert stretched["output"].tolist() == [0, 51, 255]
    large = RANDOM.normal(0, 300, (3, 2400, 2400)).astype(np.float32)
    streamed = daemon.run("pad", {"input": large}, "result_dtype=int16", pad=[])["output"]
    assert (streamed == large.round()).all()


@pytest.mark.parametrize(
    ("query", "shape", "status", "cause"),
    [
        ("format=png", [5, 2, 2], 406, "[5,2,2]"),
        ("format=png", [2, 3, 2, 2], 406, "one image"),
        ("format=png", [4], 406, "[4]"),
        ("format=jpeg", [4, 2, 2], 406, "1 or 3 channels"),
        ("format=jpeg", [1, 70000], 406, "65500"),
        ("format=flac&sample_rate=8000", [9, 2], 406, "8 channels"),
        ("format=wav", [9], 422, "sample_rate"),
        ("format=wav&sample_rate=0", [9], 422, "sample_rate"),
        ("format=jpeg&quality=101", [2, 2], 422, "quality"),
        ("format=png&result_dtype=float32", [2, 2], 422, "uint8 or uint16"),
        ("result_dtype=uint9", [2, 2], 422, "result_dtype"),
        ("format=gif", [2, 2], 422, "jpeg, png"),
    ],
)
def test_what_a_format_cant_hold_is_refused_by_the_plan(daemon, query, shape, status, cause):
    outline = {"inputs": {"input": {"shape": shape}}}
    assert cause in refusal(daemon.post(f"/v1/plan/relu?{query}", outline), status)


def test_sound_keeps_its_rate_and_is_clipped_or_normalised(daemon):
    assert body_of(daemon.post(IDENTITY, WAV, CURL)) == WAV
    assert unwav(body_of(daemon.post(f"{IDENTITY}&sample_rate=22050", WAV)))[1] == 22050
    path, job = f"{IDENTITY}&format=wav&sample_rate=8000", {"inputs": {"input": [0.5, -2, 1]}}
    assert unwav(body_of(daemon.post(path, job)))[0].tolist() == [[16384, -32768, 32767]]
    loudest = unwav(body_of(daemon.post(f"{path}&normalize=true", job)))[0]
    assert loudest.tolist() == [[8192, -32767, 16384]]
    counts = unwav(body_of(post_form(daemon, path, input=npy(np.int16(SOUND)))))[0]
    assert counts.tolist() == SOUND.tolist()


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
@pytest.mark.parametrize(("channels", "filters"), [(1, 1), (2, 1), (2, 2), (1, 2)])
@pytest.mark.parametrize("op", ["conv1d?padding=full&flip=true", "conv_transpose1d?stride=1"])
def test_a_sound_as_weight_is_a_filter_for_each_channel(daemon, op, channels, filters, layout):
    hall = RANDOM.integers(-9000, 9000, (filters, 7))
    pairs = zip(
        *(
            np.broadcast_to(x, (max(channels, filters), x.shape[1]))
            for x in (SOUND[:channels], hall)
        ),
        strict=True,
    )
    expected = [np.convolve(dry, taps) / 32768 for dry, taps in pairs]
    parts = {"input": wav(SOUND[:channels], 44100), "weight": wav(hall, 44100)}
    reply = post_form(daemon, f"/v1/ops/{op}&format=wav&layout={layout}", **parts)
    wet, rate = unwav(body_of(reply))
    assert rate == 44100
    np.testing.assert_allclose(wet, expected, atol=0.51)


def test_a_graph_takes_a_sound_as_weight_and_rates_must_agree(daemon):
    steps = json.dumps(graph(step("conv1d", "y", input="song", weight="hall"))).encode()
    parts = {"graph": steps, "hall": wav([[16384], [-32768]], 44100), "song": WAV}
    assert (
        array_of(post_form(daemon, "/v1/graph", **parts)) == SOUND * [[0.5], [-1]] / 32768
    ).all()
    reply = post_form(daemon, "/v1/ops/conv1d", input=WAV, weight=wav(SOUND, 48000))
    assert "resample_poly?up=147&down=160" in refusal(reply, 422)
    reply = post_form(daemon, "/v1/ops/conv1d", input=wav([[1]] * 4), weight=wav([[1]] * 2))
    assert "channels" in refusal(reply, 422)


def test_a_graph_may_bring_a_sound_to_anothers_rate(daemon):
    def wet(rate, up, down):
        resample = step("resample_poly", "taps", {"up": up, "down": down}, input="hall")
        steps = json.dumps(graph(resample, step("add", "y", input="taps", other="song"))).encode()
        parts = {"graph": steps, "hall": wav(SOUND[:, :25], rate), "song": WAV}
        return post_form(daemon, "/v1/graph?format=wav", **parts)

    assert unwav(body_of(wet(22050, 2, 1)))[1] == 44100
    assert "of 48000 Hz" in refusal(wet(24000, 2, 1), 422)


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
def test_a_transposed_convolution_takes_a_bare_filter(daemon, layout):
    x, taps = RANDOM.normal(size=(2, 3, 5, 6)), RANDOM.normal(size=(3, 2))
    params = {"stride": [2, 1], "padding": [1, 0], "layout": layout}
    x = x if layout == "channels_first" else np.moveaxis(x, 1, -1)
    bare = {"input": x, "weight": taps, "bias": np.ones(1)}
    full = {"input": x, "weight": np.tile(taps, (3, 1, 1, 1)), "bias": np.ones(3)}
    y = daemon.run("conv_transpose2d", bare, **params)["output"]
    np.testing.assert_allclose(
        y, daemon.run("conv_transpose2d", full, groups=3, **params)["output"]
    )
    ours = daemon.run("conv_transpose2d_backward", {**bare, "grad_output": y}, **params)
    each = daemon.run("conv_transpose2d_backward", {**full, "grad_output": y}, groups=3, **params)
    np.testing.assert_allclose(ours["grad_input"], each["grad_input"])
    np.testing.assert_allclose(ours["grad_weight"], each["grad_weight"].sum((0, 1)))
    np.testing.assert_allclose(ours["grad_bias"], [y.sum()])


def test_a_forms_first_part_may_be_a_whole_job(daemon):
    job = wire.pack({"weight": np.float32([[1, 1]])}, {"stride": 2})
    result = array_of(post_form(daemon, "/v1/ops/conv2d", **{"": job, "input": PNG}))
    assert (
        result.tolist()
        == oracle.conv(PLANES[:, None], np.ones((1, 1, 1, 2)), stride=2)[:, 0].tolist()
    )


def test_a_small_file_that_claims_a_huge_image_is_refused_before_it_is_decoded(start_daemon):
    daemon = start_daemon("--max-memory", "64M", "--max-body", "200M")
    for side, limit in (50000, "--max-body"), (9000, "--max-memory"), (2**31 - 1, "fixed limit"):
        claim = png([[0]], side, 8, 0, height=side)
        assert limit in refusal(daemon.post(IDENTITY, claim), 413)
        assert limit in refusal(put_form(daemon, "huge", x=claim), 413)
    assert "lacks some rows" in refusal(daemon.post(IDENTITY, png([[0]], 1, 8, 0, height=9)), 400)


def test_decoding_stops_at_the_deadline_or_when_the_client_leaves(start_daemon):
    """Decoding to the end would find that a row is missing."""
    daemon = start_daemon()
    file = png([bytes(16000)] * 4000, 16000, 8, 0, height=4001)
    assert "deadline" in refusal(daemon.post(f"{IDENTITY}&timeout=0.003", file), 504)
    with RawClient(daemon) as client:
        client.post(file, IDENTITY)
    wait_until(lambda: "the client left" in daemon.log())
    wait_for_metric(daemon, "memory_in_use_bytes", 0)
    assert "lacks some rows" not in daemon.log()


def test_what_curl_d_leaves_of_a_file_names_the_cause(daemon):
    stripped = PNG.translate(None, b"\0\r\n")
    assert "--data-binary" in refusal(daemon.post(IDENTITY, stripped, CURL), 400)


@pytest.mark.parametrize("layout", ["channels_first", "channels_last"])
def test_one_number_resizes_an_images_sides_and_a_sounds_samples(daemon, layout):
    path = f"/v1/ops/interpolate?layout={layout}&"
    doubled = decode(body_of(daemon.post(path + "scale_factor=2", PNG)))
    assert doubled.tolist() == PIXELS.repeat(2, 0).repeat(2, 1).tolist()
    assert decode(body_of(daemon.post(path + "size=2", PNG))).tolist() == PIXELS[::3, ::4].tolist()
    for query in "scale_factor=2", "size=100":
        samples, _ = unwav(body_of(daemon.post(path + query, WAV)))
        assert samples.tolist() == SOUND.repeat(2, 1).tolist()


def test_alpha_is_never_left_behind_by_an_op_that_moves_pixels(daemon):
    pixels = RANDOM.integers(0, 256, (6, 8, 4), np.uint8)
    file = encode(pixels)
    for job, expected in [
        ("flip?dims=-1", pixels[:, ::-1]),
        ("transpose?dim0=1&dim1=2", pixels.swapaxes(0, 1)),
        ("narrow?dim=1&start=1&length=2", pixels[1:3]),
    ]:
        assert "with_alpha" in refusal(daemon.post(f"/v1/ops/{job}", file), 422)
        moved = body_of(daemon.post(f"/v1/ops/{job}&with_alpha=true", file))
        assert decode(moved).tolist() == expected.tolist()
    swapped = decode(body_of(daemon.post("/v1/ops/flip?dims=0", file)))
    assert swapped.tolist() == pixels[..., [2, 1, 0, 3]].tolist()
