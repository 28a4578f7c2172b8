"""The daemon keeps what the safetensors library opens, and serves only what it opens."""

import re

import pytest
import safetensors
import safetensors.torch
import torch
from support import wire
from support.daemon import Daemon

PLAIN = '{"a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]},"__metadata__":{"k":"v"}}'
DATA = b"\2\3"


def opened(file):
    """What the library finds in it, or None."""
    try:
        return sorted(safetensors.deserialize(file))
    except safetensors.SafetensorError:
        return None


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundles")
    with Daemon("--data-dir", folder) as daemon:
        daemon.folder = folder
        yield daemon


def test_every_dtype_that_the_library_knows_is_kept(store):
    with pytest.raises(safetensors.SafetensorError) as refusal:
        safetensors.deserialize(wire.frame(PLAIN.replace("U8", "?"), DATA))
    codes = re.findall(r"`(\w+)`", str(refusal.value))
    assert {"F4", "F8_E5M2", "C64", "F32"} <= set(codes)
    for code in codes:
        for size in range(33):
            header = f'{{"a":{{"dtype":"{code}","shape":[4],"data_offsets":[0,{size}]}}}}'
            file = wire.frame(header, bytes(size))
            kept = store.request("PUT", "/v1/bundles/b", file).status < 300
            assert kept == bool(opened(file)), (code, size)


def test_a_checkpoint_with_float8_and_complex_tensors_runs(store):
    tensors = {"w": torch.tensor([1.0, -2.0]), "phase": torch.ones(2, dtype=torch.complex64)}
    file = safetensors.torch.save(tensors | {"q": torch.ones(3).to(torch.float8_e4m3fn)})
    assert store.request("PUT", "/v1/bundles/c", file).status == 201
    assert store.get("/v1/bundles/c").body == file
    assert store.run("relu", {}, "input=c/w")["output"].tolist() == [1, 0]


@pytest.mark.parametrize("extra", ['"x":{"y":[1e300,null]}', '"x":1,"x":"NaN"', '"shapes":[3]'])
def test_extra_keys_are_kept(store, extra):
    file = wire.frame(PLAIN.replace('"dtype"', extra + ',"dtype"'), DATA)
    assert opened(file)
    assert store.request("PUT", "/v1/bundles/b", file).status < 300
    assert store.get("/v1/bundles/b").body == file


@pytest.mark.parametrize(
    ("standard", "loose"),
    [
        ('"U8"', '"uint8"'),
        ('"U8"', '"u8"'),
        ("[2]", "[2.0]"),
        ("[0,2]", "[-0,2]"),
        ("[0,2]", "[0,2e0]"),
        ('"v"', "NaN"),
        ('"dtype"', '"x":[Infinity],"dtype"'),
        ('"dtype"', '"x":1e999,"dtype"'),
    ],
)
def test_a_loose_header_is_served_as_the_library_wants_it(store, standard, loose):
    file = wire.frame(PLAIN.replace(standard, loose), DATA)
    assert not opened(file)
    assert store.request("PUT", "/v1/bundles/put", file).status < 300
    (store.folder / "copied.safetensors").write_bytes(file)
    for name in ["put", "copied"]:
        served = store.get(f"/v1/bundles/{name}").body
        assert opened(served) == opened(wire.frame(PLAIN, DATA))
        assert b'"k":"' in served
    assert (store.folder / "copied.safetensors").read_bytes() == file


def test_an_empty_tensor_whose_size_the_library_cannot_count_is_refused(store):
    huge = {"shape": [2**62, 2**62, 0], "data": []}
    assert store.request("PUT", "/v1/bundles/b", {"inputs": {"a": huge}}).status == 422
