"""Files as people really save them: each gives a clean job's result, or says what is wrong."""

import gzip
import io
import json
import pickle
import struct
import zlib

import numpy as np
import pytest
from support import wire
from support.arrays import assert_same
from support.commands import output_of
from support.convctl import convctl

X = np.arange(24).reshape(2, 3, 4) % 5
W = np.float32([[[1, 2], [0, -1], [3, 1]]])
Y = np.einsum("ncwk,ock->now", X.reshape(2, 3, 2, 2), W)
JOB = {"inputs": {"input": X.tolist(), "weight": W.tolist()}, "params": {"stride": 2}}
TEXT = json.dumps(JOB, indent=1)
SAFETENSORS = wire.pack({"input": X.astype("u1")[:1, :, :3], "weight": W}, {"stride": 2})
FORM = {"Content-Type": 'Multipart/Form-Data; Boundary="a b"; charset=UTF-8'}


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def post_form(daemon, file):
    parts = {"stride": b"2", "input": file, "weight": npy(W)}
    body = b"".join(
        b"--a b\r\nContent-Disposition: form-data; name=%s\r\n\r\n%s\r\n" % (name.encode(), content)
        for name, content in parts.items()
    )
    return daemon.post("/v1/ops/conv1d", body + b"--a b--\r\n", FORM)


def loaded(reply):
    assert reply.headers["Content-Type"] == "application/x-npy", reply.body
    return np.load(io.BytesIO(reply.body))


def test_curl_sends_npy_files_and_gets_one(daemon, tmp_path):
    np.save(tmp_path / "x.npy", X.astype(np.float32))
    np.save(tmp_path / "w.npy", W)
    form = "-F", "input=@x.npy", "-F", "weight=@w.npy", "-F", "stride=2"
    output_of("curl", "-fsS", f"{daemon.url}/v1/ops/conv1d", *form, "-o", "y.npy", cwd=tmp_path)
    assert_same(np.load(tmp_path / "y.npy"), Y.astype(np.float32))


def test_curl_d_on_a_binary_file_names_the_cure(daemon, tmp_path):
    (tmp_path / "job").write_bytes(SAFETENSORS)
    answer = output_of("curl", "-sS", f"{daemon.url}/v1/ops/conv1d", "-d", "@job", cwd=tmp_path)
    assert "--data-binary" in json.loads(answer)["detail"]


@pytest.mark.parametrize("code", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_every_npy_type_in_every_order(daemon, code):
    for byte_order, order, version in zip("<><>", "CCFF", (1, 2, 3, 1), strict=True):
        file = npy(X.astype(byte_order + code, order=order), (version, 0))
        assert loaded(post_form(daemon, file)).tolist() == Y.tolist()


def test_an_npy_mask(daemon):
    expected = np.einsum("ncwk,ock->now", X.reshape(2, 3, 2, 2) > 2, W)
    assert loaded(post_form(daemon, npy(X > 2))).tolist() == expected.tolist()


def npz():
    file = io.BytesIO()
    np.savez(file, X)
    return file.getvalue()


@pytest.mark.parametrize(
    ("file", "cause"),
    [
        (npy(X.astype(object)), "pickled"),
        (npy(X.astype([("a", "f4")])), "structured"),
        (npy(X.astype(complex)), "complex"),
        (npy(X.astype(str)), "strings"),
        (npy(X)[:-5], "needs 192 bytes"),
        (npy(X)[:40], "cut short"),
        (SAFETENSORS, "safetensors"),
    ],
    ids=lambda value: value if isinstance(value, str) else "file",
)
def test_another_kind_of_file_is_refused_by_name(daemon, file, cause):
    problem = post_form(daemon, file).json()
    assert problem["field"] == "inputs.input"
    assert cause in problem["detail"]


FOREIGN_FILES = {
    "pickle": pickle.dumps(X),
    "gzip": gzip.compress(npy(X)),
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(40),
    "ONNX": b"\x08\x08\x12\x07pytorch" + bytes(40),
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12\n",
    "JPEG": b"\xff\xd8\xff\xe0\x00\x10JFIF" + bytes(40),
    "TIFF": b"II*\x00\x08" + bytes(40),
    "WAV": b"RIFF\x24\x08\x00\x00WAVEfmt " + bytes(40),
}


@pytest.mark.parametrize("cause", FOREIGN_FILES)
def test_a_foreign_file_is_named_wherever_it_is_given(daemon, tmp_path, cause):
    file = FOREIGN_FILES[cause]
    (tmp_path / "file").write_bytes(file)
    url = f"{daemon.url}/v1/ops/relu"
    assert cause in output_of("curl", "-sS", url, "-F", "input=@file", cwd=tmp_path)
    assert cause in daemon.request("PUT", "/v1/bundles/foreign", file).json()["detail"]
    assert cause in convctl(daemon.url, "run", "relu", "input=file", cwd=tmp_path, status=1).stderr


def raw_deflate(data):
    return zlib.compress(data)[2:-4]


JSON_FORMS = {
    "BOM": (TEXT.encode("utf-8-sig"), {}),
    "CRLF and tabs": (TEXT.replace("\n ", "\r\n\t").encode() + b"\r\n", {}),
    "PowerShell": (TEXT.replace("\n", "\r\n").encode("utf-16"), {}),
    "big-endian UTF-16": (b"\xfe\xff" + TEXT.encode("utf-16-be"), {}),
    "params first": (json.dumps(dict(reversed(JOB.items()))).encode(), {}),
    "a float for an integer": (TEXT.replace('"stride": 2', '"stride": [2.0]').encode(), {}),
    "upper case": (
        TEXT.replace('"stride"', '"padding": "VALID", "layout": "ncw", "dtype": "Fp32", "stride"'),
        {"Content-Type": "Application/JSON; Charset=UTF-8", "Accept": "APPLICATION/JSON"},
    ),
    "data before its shape": (
        json.dumps(
            JOB
            | {
                "inputs": {
                    "weight": W.tolist(),
                    "input": {"data": X.ravel().tolist(), "shape": [2.0, 3, 4]},
                }
            }
        ),
        {"Content-Type": "text/plain"},
    ),
    "gzip": (gzip.compress(TEXT.encode()), {"Content-Encoding": "GZIP"}),
    "two gzip members": (
        gzip.compress(TEXT[:99].encode()) + gzip.compress(TEXT[99:].encode()),
        {"Content-Encoding": "gzip"},
    ),
    "deflate": (zlib.compress(TEXT.encode()), {"Content-Encoding": "deflate"}),
    "deflate with no header": (raw_deflate(TEXT.encode()), {"Content-Encoding": "deflate"}),
}


@pytest.mark.parametrize("form", JSON_FORMS)
def test_json_in_any_form(daemon, form):
    reply = daemon.post("/v1/ops/conv1d", *JSON_FORMS[form])
    assert reply.tensors()["output"].tolist() == Y.tolist()


@pytest.mark.parametrize(
    ("body", "headers", "status", "cause"),
    [
        (str(JOB), {}, 400, "double quotes"),
        (TEXT.replace('"stride": 2', '"stride": 2,'), {}, 400, "line"),
        (gzip.compress(TEXT.encode()), {}, 400, "Content-Encoding: gzip"),
        (gzip.compress(TEXT.encode())[:-9], {"Content-Encoding": "gzip"}, 400, "cut short"),
        (TEXT.encode("utf-16-le"), {}, 400, "byte order mark"),
        (TEXT.encode("utf-16-be"), {}, 400, "byte order mark"),
        (TEXT.encode("utf-32"), {}, 400, "must be UTF-8"),
        (TEXT.encode("utf-16")[:-1], {}, 400, "--data-binary"),
        ("{\ud800}".encode("utf-16", "surrogatepass"), {}, 400, "surrogate pair at byte 4"),
        (TEXT, {"Content-Encoding": "br"}, 415, "gzip"),
        (npy(X), {}, 415, "multipart"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_a_body_that_cannot_be_read_says_why(daemon, body, headers, status, cause):
    problem = daemon.post("/v1/ops/conv1d", body, headers).json()
    assert problem["status"] == status
    assert cause in problem["detail"]


@pytest.mark.parametrize("shift", range(3))
def test_utf16_keeps_a_character_that_straddles_two_strides(daemon, shift):
    name = "\N{GRINNING FACE}\N{EURO SIGN}" * 20
    text = " " * ((64 << 10) - 40 + shift) + json.dumps({"inputs": {name: [1]}}, ensure_ascii=False)
    assert daemon.request("PUT", "/v1/bundles/straddle", text.encode("utf-16")).status < 300
    assert list(daemon.get("/v1/bundles/straddle").tensors()) == [name]
    daemon.request("DELETE", "/v1/bundles/straddle")


@pytest.mark.parametrize("length", [*range(360, 368), 256 + ord("{")])
def test_safetensors_with_unaligned_data(daemon, length):
    """The last of these starts with a brace."""
    (padded,) = struct.unpack_from("<Q", SAFETENSORS)
    header, data = SAFETENSORS[8 : 8 + padded], SAFETENSORS[8 + padded :]
    reply = daemon.post("/v1/ops/conv1d", struct.pack("<Q", length) + header.ljust(length) + data)
    assert reply.tensors()["output"].tolist() == Y[:1, :, :1].tolist()


def test_max_body_counts_the_decoded_bytes(start_daemon):
    daemon = start_daemon("--max-body", "64K")
    for size, status in (64 << 10, 200), ((64 << 10) + 1, 413):
        body = gzip.compress(TEXT.ljust(size).encode())
        assert daemon.post("/v1/ops/conv1d", body, {"Content-Encoding": "gzip"}).status == status
