"""Bundles: the routes, references, the budget and packed weights."""

import io
import json
import struct
from concurrent.futures import ThreadPoolExecutor
from select import select

import numpy as np
import pytest
from support import wire
from support.commands import wait_until
from support.graphs import BINARY, put, refusal, step
from support.traffic import RawClient, assert_problem, metrics

RANDOM = np.random.default_rng(6)


def normal(*shape):
    return RANDOM.standard_normal(shape, dtype=np.float32)


def filled(kib, value=1):
    return {"w": np.full(kib * 256, value, np.float32)}


def names(daemon):
    return [entry["name"] for entry in daemon.get("/v1/bundles").json()["bundles"]]


def store_bytes(daemon):
    return metrics(daemon)["store_in_use_bytes"]


@pytest.fixture(params=["in memory", "in the default folder"])
def fresh(start_daemon, request):
    return start_daemon("--data-dir", "none") if request.param == "in memory" else start_daemon()


def test_create_replace_list_and_delete(fresh):
    assert names(fresh) == []
    assert put(fresh, "net", filled(1)).status == 201
    first = fresh.get("/v1/bundles/net")
    replaced = put(fresh, "net", filled(1, 2))
    second = fresh.get("/v1/bundles/net")
    assert replaced.status == 200
    assert second.tensors()["w"][0] == 2
    assert first.headers["ETag"] != second.headers["ETag"] == replaced.headers["ETag"]
    assert fresh.get("/v1/bundles").json()["bundles"] == [
        {
            "name": "net",
            "bytes": len(second.body),
            "etag": second.headers["ETag"],
            "model": False,
            "state": "ready",
            "tensors": {"w": {"dtype": "float32", "shape": [256]}},
        }
    ]
    assert fresh.get("/v1/bundles/net", {"If-None-Match": second.headers["ETag"]}).status == 304
    assert fresh.get("/v1/bundles/net", {"If-None-Match": first.headers["ETag"]}).status == 200
    assert fresh.request("DELETE", "/v1/bundles/net").status == 204
    assert refusal(fresh.request("DELETE", "/v1/bundles/net")) == (404, "not_found")
    assert refusal(fresh.get("/v1/bundles/net")) == (404, "not_found")
    assert store_bytes(fresh) == 0


def test_a_checkpoint_comes_back_byte_for_byte(fresh):
    tensors = {
        "mask": np.array([True, False, True]),
        "misaligned/w": normal(2, 2),
        "bn.num_batches_tracked": np.array(2**60 + 1),
        "empty": normal(0, 3),
        "half": np.array([np.nan, -0.0, 1], np.float16),
    }
    metadata = {"format": "pt", "params": "11.7M", "graph": '{"nodes": []}'}
    checkpoint = wire.pack(tensors, metadata=metadata)
    assert fresh.request("PUT", "/v1/bundles/c", checkpoint).status == 201
    assert fresh.get("/v1/bundles/c").body == checkpoint
    doubled = fresh.run("add", {}, query="input=c/misaligned/w&other=c/misaligned/w")
    np.testing.assert_array_equal(doubled["output"], 2 * tensors["misaligned/w"])
    assert refusal(fresh.post("/v1/graph/c", {"inputs": {}})) == (404, "not_found")


@pytest.mark.parametrize(
    ("code", "name", "size"),
    [("F8_E4M3", "float8_e4m3fn", 4), ("F6_E2M3", "float6_e2m3fn", 3), ("C64", "complex64", 32)],
)
def test_only_a_job_that_reads_an_odd_dtype_is_refused(fresh, code, name, size):
    header = {
        "w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4], "strides": [1], "x": None},
        "odd": {"dtype": code, "shape": [2, 2], "data_offsets": [4, 4 + size]},
    }
    checkpoint = wire.frame(json.dumps(header), np.float32(3).tobytes(), bytes(range(size)))
    described = fresh.request("PUT", "/v1/bundles/c", checkpoint).json()
    assert described["tensors"]["odd"] == {"dtype": name, "shape": [2, 2]}
    assert fresh.get("/v1/bundles/c").body == checkpoint
    assert fresh.run("relu", {}, "input=c/w")["output"] == 3
    graph = {"steps": [step("relu", "c/odd", "y")], "outputs": ["y"]}
    for reply in [
        fresh.post("/v1/ops/relu?input=c/odd", {}),
        fresh.post("/v1/plan/graph", {"graph": graph}),
        fresh.post("/v1/ops/add", checkpoint),
        fresh.request("PUT", "/v1/bundles/d", {"inputs": {"x": {"ref": "c/odd"}}}),
    ]:
        assert_problem(reply, 422, "invalid_input", name)


def test_preconditions(fresh):
    def ask(method, value=9, **headers):
        named = {name.replace("_", "-"): text for name, text in headers.items()}
        body = wire.pack(filled(1, value)) if method == "PUT" else None
        return fresh.request(method, "/v1/bundles/net", body, named)

    for tags in ["*", '"1"']:
        assert_problem(ask("PUT", If_Match=tags), 412, "precondition_failed", "does not exist")
    assert ask("DELETE", If_Match="*").status == 404
    old = ask("PUT", 1, If_None_Match="*").headers["ETag"]
    new = ask("PUT", 2, If_Match=f'"a,b" , {old}', If_None_Match='"x"').headers["ETag"]
    for method in ["PUT", "DELETE"]:
        for tags in [old, f"W/{new}", new.strip('"'), ""]:
            assert_problem(ask(method, If_Match=tags), 412, "precondition_failed", new)
        for tags in ["*", new, f"{old}, W/{new}"]:
            assert ask(method, If_Match=new, If_None_Match=tags).status == 412
        assert ask(method, If_None_Match=old, if_none_match=new).status == 412
    assert ask("GET", If_Match=old).status == 412
    assert ask("GET", If_None_Match=f"W/{new}").status == 304
    assert ask("GET", If_Match=new).tensors()["w"][0] == 2
    assert ask("DELETE", If_Match=old, if_match=new).status == 204


def test_a_precondition_is_checked_before_the_upload_and_again_after(fresh):
    body = wire.pack(filled(1, 2))
    head = {"Content-Length": len(body), "If-None-Match": "*", "Expect": "100-continue"}
    with RawClient(fresh) as slow, RawClient(fresh) as late:
        assert (
            slow.begin(head, "/v1/bundles/net", "PUT").socket.recv(100).startswith(b"HTTP/1.1 100")
        )
        put(fresh, "net", filled(1))
        assert late.begin(head, "/v1/bundles/net", "PUT").reply().status == 412
        assert slow.send(body).reply().status == 412
    assert fresh.get("/v1/bundles/net").tensors()["w"][0] == 1


def test_json_and_multipart_bodies_are_stored(fresh):
    put(fresh, "other", {"w": np.arange(3.0)})
    inputs = {
        "plain": [[1, 2], [3, 0.1]],
        "bytes": {"shape": [3], "dtype": "uint8", "data": [1, 2, 255]},
        "nothing": {"shape": [0], "data": []},
        "copy": {"ref": "other/w"},
    }
    request = {"inputs": inputs, "params": {"stride": 2}}
    assert fresh.request("PUT", "/v1/bundles/j", request).status == 201
    fresh.request("DELETE", "/v1/bundles/other")
    reply = fresh.get("/v1/bundles/j")
    assert {
        name: (array.dtype.name, array.tolist()) for name, array in reply.tensors().items()
    } == {
        "plain": ("float32", [[1, 2], [3, np.float32(0.1)]]),
        "bytes": ("uint8", [1, 2, 255]),
        "nothing": ("float32", []),
        "copy": ("float64", [0, 1, 2]),
    }
    header = json.loads(reply.body[8 : 8 + struct.unpack_from("<Q", reply.body)[0]])
    assert json.loads(header["__metadata__"]["params"]) == {"stride": 2}

    array, npy = np.asfortranarray(normal(3, 4)).astype(">f4"), io.BytesIO()
    np.save(npy, array)
    form = b'--b\r\nContent-Disposition: form-data; name="w"; filename="w.npy"\r\n\r\n'
    form += npy.getvalue() + b'\r\n--b\r\nContent-Disposition: form-data; name="v"\r\n\r\n[1,2]'
    form += b"\r\n--b--\r\n"
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    assert fresh.request("PUT", "/v1/bundles/m", form, headers).status == 201
    np.testing.assert_array_equal(fresh.get("/v1/bundles/m").tensors()["w"], array)
    assert fresh.get("/v1/bundles/m").tensors()["v"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("request_body", "expected"),
    [
        ({"inputs": {"w": {"shape": [2]}}}, (422, "invalid_input")),
        ({"inputs": {"w": [1e39]}}, (422, "invalid_input")),
        ({"inputs": {"__metadata__": [1]}}, (422, "invalid_input")),
        ({"inputs": {"w": {"ref": "absent/w"}}}, (404, "not_found")),
        ({"inputs": {"w": [1]}, "graph": {"steps": []}}, (422, "invalid_input")),
        (wire.pack(filled(1))[:-1], (400, "malformed_body")),
        (wire.pack(filled(1), metadata={"convd_format": "2"}), (422, "invalid_input")),
    ],
    ids=range(7),
)
def test_a_refused_body_leaves_the_old_bundle(daemon, request_body, expected):
    put(daemon, "kept", filled(1, 7))
    before = store_bytes(daemon)
    assert refusal(daemon.request("PUT", "/v1/bundles/kept", request_body)) == expected
    assert daemon.get("/v1/bundles/kept").tensors()["w"][0] == 7
    assert store_bytes(daemon) <= before
    daemon.request("DELETE", "/v1/bundles/kept")


def test_a_put_refuses_a_query_that_it_would_ignore(daemon):
    reply = daemon.request("PUT", "/v1/bundles/half?dtype=float16", wire.pack(filled(1)))
    assert refusal(reply) == (422, "invalid_param")
    assert "half" not in names(daemon)


def test_unknown_references_are_not_found(fresh):
    put(fresh, "net", {"conv1.weight": normal(2)})
    for ref, hint in [("nett/w", "nett"), ("net/conv1.wieght", '"conv1.weight"')]:
        reply = fresh.post("/v1/ops/relu", {"inputs": {"input": {"ref": ref}}})
        assert refusal(reply) == (404, "not_found")
        assert hint in reply.json()["detail"]


def test_the_budget_refuses_and_never_evicts(start_daemon):
    daemon = start_daemon("--max-store", "1M")
    assert put(daemon, "a", filled(600)).status == 201
    full = put(daemon, "b", filled(600))
    assert refusal(full) == (507, "store_full")
    assert "--max-store" in full.json()["detail"]
    assert put(daemon, "a", filled(700, 2)).status == 200
    assert put(daemon, "a", filled(1100, 3)).status == 507
    assert names(daemon) == ["a"]
    assert daemon.get("/v1/bundles/a").tensors()["w"][0] == 2
    daemon.request("DELETE", "/v1/bundles/a")
    assert put(daemon, "b", filled(1000)).status == 201


def test_stored_weights_give_the_bytes_of_inline_ones(fresh):
    """One tensor serves under every variation, so a cache that confused two would show."""
    variations = [
        ("conv2d", {}),
        ("conv2d", {"flip": True}),
        ("conv2d", {"stride": 2}),
        ("conv2d", {"padding": 1, "algorithm": "direct"}),
        ("conv2d", {"weight_layout": "iowh"}),
        ("conv2d", {"dtype": "float16"}),
        ("conv2d", {"dtype": "bfloat16"}),
        ("conv2d", {"dtype": "float64"}),
        ("conv_transpose2d", {"stride": 2}),
        ("conv_transpose2d", {"stride": 2, "padding": 1}),
    ]
    for _ in range(2):
        weight = normal(32, 32, 3, 3)
        put(fresh, "net", {"w": weight})
        for image in (normal(2, 32, 22, 22), normal(1, 32, 5, 9)):
            for op, params in variations:
                inline = fresh.run(op, {"input": image, "weight": weight}, **params)["output"]
                for _ in range(2):
                    stored = fresh.run(op, {"input": image}, "weight=net/w", **params)["output"]
                    assert stored.tobytes() == inline.tobytes(), (op, params)


@pytest.mark.parametrize("algorithm", ["direct", "winograd"])
def test_packed_weights_serve_any_image(fresh, algorithm):
    """Images of another size or layout may share a packed form only if their tiles allow it."""
    random, weight = np.random.default_rng(0), normal(40, 40, 3, 3)
    put(fresh, "net", {"w": weight})
    for _ in range(40):
        batch, height, width = random.integers(1, 4), *random.integers(3, 40, 2)
        params = {"algorithm": algorithm, "padding": 1}
        params["layout"] = layout = str(random.choice(["NCHW", "NHWC"]))
        image = normal(batch, 40, height, width)
        image = image if layout == "NCHW" else np.moveaxis(image, 1, -1)
        backward = {"input_shape": image.shape, "outputs": ["grad_input"]}
        for op, port, more in ("conv2d", "input", {}), ("conv2d_backward", "grad_output", backward):
            (inline,) = fresh.run(op, {port: image, "weight": weight}, **params, **more).values()
            (stored,) = fresh.run(op, {port: image}, "weight=net/w", **params, **more).values()
            assert stored.tobytes() == inline.tobytes(), (op, image.shape, layout)


def test_packed_weights_count_and_make_way(start_daemon):
    daemon = start_daemon("--max-store", "1M")
    image, weight = normal(1, 64, 28, 28), normal(64, 64, 3, 3)
    expected = daemon.run("conv2d", {"input": image, "weight": weight})["output"]

    def convolve():
        output = daemon.run("conv2d", {"input": image}, "weight=net/w")["output"]
        assert output.tobytes() == expected.tobytes()
        return store_bytes(daemon)

    put(daemon, "net", {"w": weight})
    assert store_bytes(daemon) + weight.nbytes <= convolve() <= 2**20
    assert put(daemon, "big", filled(850)).status == 201
    assert convolve() <= 2**20


def test_jobs_see_one_whole_version_while_it_is_replaced(fresh):
    image = np.ones((1, 32, 24, 24), np.float32)

    def store(value):
        weights = {"w": np.full((32, 32, 3, 3), value), "b": np.full(32, -288.0 * value)}
        assert put(fresh, "net", weights).status in (200, 201)

    def convolve(_):
        path = "/v1/ops/conv2d?weight=net/w&bias=net/b&algorithm=direct&dtype=float32"
        reply = fresh.post(path, wire.pack({"input": image}), BINARY)
        assert reply.status == 404 or not reply.tensors()["output"].any()
        return reply.status

    store(0.0)
    with ThreadPoolExecutor(3) as threads:
        statuses = threads.map(convolve, range(150))
        for version in range(1, 60):
            if version % 10 == 0:
                fresh.request("DELETE", "/v1/bundles/net")
            store(float(version))
        assert 200 in list(statuses)


def test_a_streaming_job_outlives_its_bundle(fresh):
    put(fresh, "net", {"w": np.full((64, 1, 1, 1), 3, np.float32)})
    connection = fresh.connect()
    request = wire.pack({"input": np.ones((1, 1, 512, 512), np.float32)})
    connection.request("POST", "/v1/ops/conv2d?weight=net/w", request, BINARY)
    response = connection.getresponse()
    put(fresh, "net", {"w": np.zeros((64, 1, 1, 1), np.float32)})
    assert fresh.request("DELETE", "/v1/bundles/net").status == 204
    assert (wire.unpack(response.read())["output"] == 3).all()
    connection.close()


def test_a_running_model_keeps_its_version(start_daemon):
    daemon = start_daemon("--threads", "1")
    steps = [step("conv2d", {"input": f"h{i}", "weight": "w"}, f"h{i + 1}") for i in range(9)]
    identity = np.eye(64, dtype=np.float32).reshape(64, 64, 1, 1)
    put(daemon, "net", {"w": 2 * identity}, steps, ["h9"])
    request = wire.pack({"h0": np.ones((1, 64, 64, 64), np.float32)})
    with RawClient(daemon) as client:
        client.post(request, "/v1/graph/net")
        wait_until(lambda: metrics(daemon)["queue_depth"] or select([client.socket], [], [], 0)[0])
        put(daemon, "net", {"w": identity}, steps, ["h9"])
        assert (daemon.post("/v1/graph/net", request).tensors()["h9"] == 1).all()
        daemon.request("DELETE", "/v1/bundles/net")
        assert (client.reply().tensors()["h9"] == 2**9).all()
    wait_until(lambda: store_bytes(daemon) == 0)
