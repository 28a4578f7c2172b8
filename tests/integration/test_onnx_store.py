"""ONNX files in the store, and requests for them."""

import concurrent.futures
import json
import os
import stat

import convd
import numpy as np
import pytest
from support import onnx_file, wire
from support.convctl import convctl
from support.daemon import ROOT, Daemon
from support.graphs import BINARY, body, put, refusal
from support.onnx_file import classifier, node, port, tensor

WEIGHT = np.arange(12, dtype=np.float32).reshape(4, 3, 1, 1) - 4
X = np.float32([[1, 2, 3], [2, 0, -1]]).reshape(2, 3, 1, 1)
FEATURES = X[..., 0, 0] @ WEIGHT[..., 0, 0].T
MODEL = classifier(WEIGHT)
CONFIG = {"outputs": {"y": {"labels": ["a", "b", "c", "d"]}}}
EXTERNAL = classifier(WEIGHT, stored=tensor("w", WEIGHT, location="net.onnx.data", offset=5))
DATA = b"\r\n--\0" + WEIGHT.tobytes()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def served(folder):
    with Daemon("--data-dir", folder) as daemon:
        assert store(daemon, "net", MODEL).status == 201
        yield daemon


def store(daemon, name, content=None, headers=None, **parts):
    sent = wire.form(**parts) if parts else (content, headers)
    return daemon.request("PUT", f"/v1/bundles/{name}", *sent)


def infer(daemon, name="net", query="", **tensors):
    return daemon.post(f"/v1/graph/{name}{query}", wire.pack(tensors or {"x": X}), BINARY)


def y(daemon, name="net", query="", **tensors):
    return infer(daemon, name, query, **tensors).tensors()["y"]


def files(folder, name):
    return sorted(path.name for path in folder.glob(f"{name}.*"))


def test_a_lone_file_is_kept_byte_for_byte(served, folder):
    assert (y(served) == FEATURES).all()
    reply = served.get("/v1/bundles/net", {"Accept": "*/*"})
    assert reply.body == (folder / "net.onnx").read_bytes() == MODEL
    assert reply.headers["Content-Type"] == "application/x-onnx"
    assert served.get("/v1/graph/net").json() == {
        "inputs": {"x": {"dtype": "float32", "shape": [-1, 3, 1, 1]}},
        "outputs": {"y": {"dtype": "float32", "shape": [-1, 4]}},
        "tensors": {"w": {"dtype": "float32", "shape": [4, 3, 1, 1]}},
        "config": {},
    }
    typed = store(served, "typed", MODEL, {"Content-Type": "application/x-protobuf"}).json()
    assert (typed["model"], typed["bytes"], typed["etag"]) == (
        True,
        len(MODEL),
        reply.headers["ETag"],
    )


def test_its_tensors_come_as_safetensors_and_by_reference(served):
    arrays = {"odd": np.uint8([1, 2, 3]), "none": np.float32([]), "wide": np.int64([2**40])}
    stored = [tensor(name, array) for name, array in arrays.items()]
    identity = [node("Identity", ["x"], "y")], [port("x", [1])], [port("y", [1])]
    store(served, "mixed", onnx_file.model(*identity, stored))
    reply = served.get("/v1/bundles/mixed", {"Accept": wire.SAFETENSORS})
    np.testing.assert_equal(reply.tensors(), arrays)
    assert list(reply.tensors()) == ["wide", "none", "odd"]
    unchanged = {"Accept": wire.SAFETENSORS, "If-None-Match": reply.headers["ETag"]}
    assert served.get("/v1/bundles/mixed", unchanged).status == 304
    assert (
        served.run("conv2d", {"input": X}, "weight=net/w")["output"][..., 0, 0] == FEATURES
    ).all()


@pytest.mark.parametrize(
    "part", [{"net.onnx.data": ("x.bin", DATA)}, {"data": ("net.onnx.data", DATA)}]
)
def test_external_data_and_a_config_go_into_the_one_file(served, folder, start_daemon, part):
    assert store(served, "whole", config=CONFIG, **part, model=EXTERNAL).status in (200, 201)
    assert files(folder, "whole") == ["whole.onnx"]
    assert store(served, "copy", served.get("/v1/bundles/whole").body).status in (200, 201)
    for daemon, name in (
        (served, "whole"),
        (served, "copy"),
        (start_daemon("--data-dir", folder), "whole"),
    ):
        assert (y(daemon, name) == FEATURES).all()
        assert infer(daemon, name, "?top=1").json()["top"]["y"][0][0]["label"] == "d"


def test_a_new_config_replaces_the_one_in_the_file(served):
    configured = classifier(WEIGHT, convd_config='{"inputs": {"x": {}}}', author="kept")
    store(served, "again", configured)
    assert served.get("/v1/graph/again").json()["config"] == {"inputs": {"x": {}}}
    store(served, "again", model=configured, config=CONFIG)
    assert served.get("/v1/graph/again").json()["config"] == CONFIG
    stored = served.get("/v1/bundles/again").body
    assert (stored.count(b"convd_config"), stored.count(b"kept")) == (1, 1)


@pytest.mark.parametrize(
    ("parts", "status", "says"),
    [
        ({"model": EXTERNAL}, 422, "net.onnx.data"),
        ({"model": EXTERNAL, "net.onnx.data": DATA[:-1]}, 422, "has only"),
        ({"model": MODEL, "confg": CONFIG}, 422, "no use"),
        ({"model": MODEL[:-20]}, 400, "cut short"),
        ({"model": MODEL, "config": b"{"}, 400, "config"),
        ({"model": MODEL, "config": {"outputs": {"y": {"labels": [*"abcde"]}}}}, 422, "4 scores"),
        ({"model": MODEL, "config": {"inputs": {"x": {"crop": 224}}}}, 422, "224 by 224"),
        ({"model": classifier(WEIGHT, convd_format="2")}, 422, "format"),
        ({"model": MODEL.replace(b"Conv", b"LSTM")}, 422, "LSTM"),
        ({"model": ("net.onnx", b"version https://git-lfs")}, 400, "not a whole ONNX file"),
        ({"net": MODEL}, 400, "-F model=@"),
    ],
)
def test_a_refused_put_leaves_the_old_version(served, folder, parts, status, says):
    problem = store(served, "net", **parts).json()
    assert problem["status"] == status
    assert says in problem["detail"]
    assert (folder / "net.onnx").read_bytes() == MODEL


def test_a_name_has_one_file(served, folder):
    put(served, "either", {"w": WEIGHT})
    (folder / "either.safetensors").chmod(0o600)
    assert store(served, "either", MODEL, {"If-None-Match": "*"}).status == 412
    etag = served.get("/v1/bundles/either").headers["ETag"]
    assert store(served, "either", MODEL, {"If-Match": etag}).status == 200
    assert files(folder, "either") == ["either.onnx"]
    assert stat.S_IMODE((folder / "either.onnx").stat().st_mode) == 0o600
    assert put(served, "either", {"w": WEIGHT}).status == 200
    assert files(folder, "either") == ["either.safetensors"]


def test_the_newer_of_two_files_is_served(served, folder):
    contents = {"two.onnx": MODEL, "two.safetensors": body({"w": WEIGHT})}
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    for turn, name in enumerate([*contents, *contents]):
        os.utime(folder / name, (4e9 + turn, 4e9 + turn))
        assert served.get("/v1/bundles/two").body == contents[name]
    assert [one["name"] for one in served.get("/v1/bundles").json()["bundles"]].count("two") == 1
    assert served.request("DELETE", "/v1/bundles/two").status == 204
    assert files(folder, "two") == []


def test_a_replica_always_finds_a_name_that_changes_its_kind(served, folder, start_daemon):
    replica, contents = start_daemon("--data-dir", folder), [MODEL, body({"w": WEIGHT})]
    store(served, "flips", MODEL)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        writing = pool.submit(lambda: [store(served, "flips", one).status for one in contents * 10])
        while not writing.done():
            assert replica.get("/v1/bundles/flips").body in contents
    assert set(writing.result()) == {200}


def test_a_file_that_cannot_run_hides_no_good_version(served, folder):
    (folder / "dropped.onnx").write_bytes(MODEL)
    assert (y(served, "dropped") == FEATURES).all()
    (folder / "net.onnx.data").write_bytes(DATA)
    for content, says in (EXTERNAL, "net.onnx.data"), (b"", "not a whole ONNX file"):
        (folder / "dropped.onnx").write_bytes(content)
        assert (y(served, "dropped") == FEATURES).all()
        listed = {one["name"]: one for one in served.get("/v1/bundles").json()["bundles"]}
        assert listed["dropped"]["state"] == "damaged"
        assert says in listed["dropped"]["detail"]


def test_the_stored_form_still_opens(served):
    store(served, "first", (ROOT / "tests/cases/format-1.onnx").read_bytes())
    assert infer(served, "first", "?top=1").json()["top"]["y"][1] == [
        {"index": 3, "score": FEATURES[1, 3], "label": "d"}
    ]


def store_bytes(daemon):
    lines = daemon.get("/metrics").body.decode().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("convd_store_in_use"))


@pytest.mark.parametrize(("side", "config"), [(16, {}), ("side", {"inputs": {"x": {"crop": 16}}})])
def test_a_put_leaves_the_first_job_nothing_to_compile_or_pack(start_daemon, side, config):
    daemon, weight = start_daemon(), np.ones((64, 16, 3, 3), np.float32)
    ports = [port("x", ["batch", 16, side, side])], [port("y", ["batch", 64, "h", "w"])]
    layer = onnx_file.model([node("Conv", ["x", "w"], "y")], *ports, [tensor("w", weight)])
    assert store(daemon, "layer", model=layer, config=config).status == 201
    prepared = store_bytes(daemon)
    assert (y(daemon, "layer", x=np.ones((1, 16, 16, 16), np.float32)) == 144).all()
    assert store_bytes(daemon) == prepared
    daemon.request("DELETE", "/v1/bundles/layer")
    assert store_bytes(daemon) == 0


def test_a_model_that_does_not_fit_the_store_is_refused(start_daemon):
    daemon = start_daemon("--max-store", "1M")
    assert (
        refusal(store(daemon, "big", classifier(np.ones((50000, 3, 1, 1), np.float32))))[0] == 507
    )
    assert store_bytes(daemon) == 0


def test_values_and_stand_ins(served):
    outputs = infer(served, query="?outputs=features,y").tensors()
    assert (outputs["features"][..., 0, 0] == outputs["y"]).all()
    assert (y(served, x=X, w=-WEIGHT) == -FEATURES).all()
    put(served, "tuned", {"w": 2 * WEIGHT, "x": X})
    assert (
        served.post("/v1/graph/net?w=tuned/w&x=tuned/x", {}).tensors()["y"] == 2 * FEATURES
    ).all()
    assert (y(served) == FEATURES).all()
    assert 'nearest is "x"' in infer(served, xx=X).json()["detail"]
    assert "defined twice" in infer(served, query="?x=tuned/x").json()["detail"]
    assert refusal(infer(served, x=X[0])) == (422, "invalid_shape")
    assert served.post("/v1/graph/net", {}).json()["field"] == "inputs.x"
    gradient = infer(served, query="?gradients=*", x=X, grad_y=np.ones((2, 4))).tensors()["grad_w"]
    assert (gradient == X.sum(0)).all()


def test_tensors_take_the_declared_types(served):
    assert (
        y(served, x=X.astype(np.float64)).dtype == y(served, x=X.astype(np.int8)).dtype == "float32"
    )
    large = np.int32([2**24 + 1, 0, 0]).reshape(1, 3, 1, 1)
    for x, dtype in 2 * [(large // 2, "float32"), (large, "float64")]:
        untyped = served.post("/v1/graph/net", {"inputs": {"x": x.tolist()}}).tensors()["y"]
        for result in y(served, x=x), untyped:
            assert (result.dtype, result[0, 0]) == (dtype, -4 * x.item(0))
    assert y(served, query="?dtype=float32", x=large)[0, 0] == -4 * 2**24
    assert refusal(infer(served, x=large.astype(np.int64) + 2**53)) == (422, "invalid_input")

    ports = [port("x", ["n"], "uint8")], [port("y", ["n"], "uint8")]
    store(served, "bytes", onnx_file.model([node("Identity", ["x"], "y")], *ports))
    untyped = served.post("/v1/graph/bytes", {"inputs": {"x": [0, 255]}}).tensors()["y"]
    assert (untyped.dtype, untyped.tolist()) == ("uint8", [0, 255])
    assert served.post("/v1/graph/bytes", {"inputs": {"x": [256]}}).status == 422
    assert "as uint8" in infer(served, "bytes", x=np.float32([0.5])).json()["detail"]


def test_convctl(served, tmp_path):
    def run(*words, **options):
        return convctl(served.url, *words, cwd=tmp_path, **options)

    for name, content in ("net.onnx", EXTERNAL), ("net.onnx.data", DATA), ("lone.onnx", MODEL):
        (tmp_path / name).write_bytes(content)
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    np.save(tmp_path / "x.npy", X)
    run("bundle", "put", "cli", "lone.onnx")
    run("bundle", "get", "cli", "-o", "back.onnx")
    assert (tmp_path / "back.onnx").read_bytes() == MODEL
    for words in ["net.onnx", "config=config.json"], ["config.json", "net.onnx", "net.onnx.data"]:
        run("bundle", "put", "cli", *words)
        assert json.loads(run("bundle", "describe", "cli").stdout)["config"] == CONFIG
    run("bundle", "get", "cli", "-o", "tensors.safetensors")
    assert (wire.unpack((tmp_path / "tensors.safetensors").read_bytes())["w"] == WEIGHT).all()

    top = json.loads(run("graph", "cli", "x=x.npy", "top=1").stdout)["top"]
    assert [best[0]["label"] for best in top["y"]] == ["d", "d"]
    run("graph", "cli", "x=x.npy", "top=1", "-o", "y.npy", status=2)
    table = run("graph", "cli", "x=x.npy", "outputs=features", "--profile", "-o", "y.npy").stdout
    assert (np.load(tmp_path / "y.npy")[..., 0, 0] == FEATURES).all()
    steps = json.loads(
        run("graph", "cli", "x=2x3x1x1", "outputs=features", "profile=true", "--json").stdout
    )
    kernel = next(one["kernel"] for one in steps if one["op"] == "conv2d")
    assert ["conv2d", kernel, "[2,4,1,1]", "features"] in [
        row.split()[3:] for row in table.splitlines()
    ]

    (tmp_path / "steps.json").write_text(json.dumps({"steps": [], "outputs": ["y"]}))
    run("bundle", "put", "cli", "steps.json", "y=[1,2,3,4]", "config=config.json")
    assert served.get("/v1/graph/cli").json()["config"] == CONFIG
    assert "not an ONNX model" in run("bundle", "get", "cli", "-o", "back.onnx", status=1).stderr
    assert (tmp_path / "back.onnx").read_bytes() == MODEL


def test_the_python_client(served, tmp_path):
    client, path = convd.Client(served.url), tmp_path / "net.onnx"
    path.write_bytes(MODEL)
    convd.from_onnx(client, "py", path)
    assert client.download_bundle("py") == MODEL
    assert (client.get_bundle("py")["w"] == WEIGHT).all()
    assert list(client.run_graph("py", {"x": X}, outputs=["features"])) == ["features"]
    assert [one["op"] for one in client.profile("py", {"x": X})].count("conv2d") == 1
    client.put_bundle("py", path, config=CONFIG)
    assert client.top("py", {"x": X}, 1)["y"][0] == [{"index": 3, "score": 38, "label": "d"}]

    bundle = client.get_bundle("py")
    client.put_bundle("py-again", bundle.copy())
    assert client.download_bundle("py-again") == client.download_bundle("py")
    large = client.run_graph("py-again", {"x": [[[[2**24 + 1]], [[0]], [[0]]]]})["y"]
    assert large[0, 0].item() == -4 * (2**24 + 1)
    bundle["w"] += 1
    with pytest.raises(ValueError, match="no model"):
        client.put_bundle("py", bundle)
    client.put_bundle("py", dict(bundle))
    assert client.get_bundle("py")["w"].tolist() == (WEIGHT + 1).tolist()

    client.put_bundle("py", {"y": [1, 2, 3, 4]}, {"steps": [], "outputs": ["y"]}, config=CONFIG)
    client.put_bundle("py", client.get_bundle("py"))
    assert client.describe_model("py")["config"] == CONFIG
    path.write_bytes(MODEL[:-20])
    with pytest.raises(ValueError, match="cut short"):
        convd.from_onnx(client, "py", path)
