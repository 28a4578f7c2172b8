"""The Python client, against the real daemon."""

import concurrent.futures
import pickle
import threading

import convd
import numpy as np
import pytest
from support import checkpoint, wire
from support.commands import make_certificate
from support.faulty_proxy import FaultyProxy
from support.traffic import RawClient

SIGNAL = np.arange(1000, dtype=np.float32)
IMAGE = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)
BOX = np.ones((1, 1, 2, 2), np.float32)


@pytest.fixture
def client(daemon):
    with convd.Client(daemon.url) as connected:
        yield connected


@pytest.fixture
def proxy(daemon):
    with FaultyProxy(daemon) as running:
        yield running


def assert_works(client):
    np.testing.assert_array_equal(client.conv1d(SIGNAL, [-1, 1]), np.ones(999, np.float32))


def test_arguments_go_in_pytorchs_order(client):
    assert client.conv2d(IMAGE, BOX, [1], 2, 0, 1, 1).tolist() == [[[[11, 19], [43, 51]]]]
    spread = client.conv_transpose1d([[1, 2]], [[[1, 1]]], None, 2, 0, 1, 1, 2)
    assert spread.tolist() == [[1, 0, 3, 0, 2, 0]]
    assert client.avg_pool1d([2, 4, 6], 2, 2, 1, False, False).tolist() == [2, 5]
    output, indices = client.max_pool1d([3, 1, 4, 1, 5], 2, 2, 0, 1, True, True)
    assert (output.tolist(), indices.tolist()) == ([3, 4, 5], [0, 2, 4])
    assert client.pad([1], (1, 0), "constant", -np.inf).tolist() == [-np.inf, 1]


def test_every_op_has_a_call_that_runs_its_example(client, daemon):
    ops = [each["name"] for each in client.ops()["ops"]]
    assert len(ops) > 40
    for op in ops:
        example = client.ops(op)["example"]
        expected = daemon.post(f"/v1/ops/{op}", example).tensors()
        # As float32, which is what the daemon makes of the example's JSON.
        inputs = {k: wire.from_json(v).astype(np.float32) for k, v in example["inputs"].items()}
        if "indices" in inputs:
            inputs["indices"] = inputs["indices"].astype(np.int64)
        if "tensors.0" in inputs:
            inputs = {"tensors": list(inputs.values())}
        result = getattr(client, op)(**inputs, **example.get("params", {}))
        results = result.values() if isinstance(result, dict) else result
        results = [result] if isinstance(result, np.ndarray) else results
        for actual, wanted in zip(results, expected.values(), strict=True):
            np.testing.assert_array_equal(actual, wanted, err_msg=op)


@pytest.mark.parametrize(
    "array",
    [
        np.asfortranarray(IMAGE),
        IMAGE[..., ::-1, ::2],
        IMAGE.astype(">f8"),
        IMAGE.astype(np.uint8),
        IMAGE > 5,
        IMAGE[:0],
        np.float16(3),
    ],
)
def test_arrays_of_any_layout_arrive_intact(client, array):
    result = client.relu(array)
    assert result.shape == array.shape and result.flags.writeable
    np.testing.assert_array_equal(result, array)


def test_python_numbers_take_the_jobs_dtype(client):
    assert client.add([1], [2]).dtype == np.float32
    assert client.add(np.float16([1]), [2]).dtype == np.float16
    assert client.add(np.zeros(1), [0.1]).tolist() == [0.1]
    assert client.add([0], [0.1], dtype=np.float64).tolist() == [0.1]
    assert client.add([np.float64([0.1])], np.float32([0])).tolist() == [[0.1]]
    assert client.add([256], [1], dtype="bfloat16").tolist() == [256]


@pytest.mark.parametrize("values", [np.complex64([1]), [1j], np.array(["1"]), [None], [1e39]])
def test_values_that_cannot_be_sent_are_refused(client, values):
    with pytest.raises((TypeError, FloatingPointError)):
        client.relu(values)


def test_no_python_integer_is_rounded(client):
    times = [1700000001, 1700000002, 1700000004]
    for weight in [-1, 1], np.float32([-1, 1]):
        assert client.conv1d(times, weight).tolist() == [1, 2]
    assert client.add([2**24 + 1, 0.5], [0.1]).tolist() == [2**24 + 1.1, 0.6]
    assert client.add(np.float16([0]), [2049]).tolist() == [2049]
    assert client.relu([2**40, 1e9 + 1]).dtype == np.float32
    assert client.relu([2**24 + 1], dtype="float32").tolist() == [2**24]
    assert client.relu([0.5, np.int64(2**24 + 1)]).tolist() == [0.5, 2**24 + 1]
    for values in [2**53 + 1], [0.5, np.int64(2**53 + 1)], [np.float32(0.5), 2**53 + 1]:
        with pytest.raises(ValueError, match="float64 would round"):
            client.relu(values)
    client.put_bundle("python-times", {"times": times, "small": [1]})
    stored = client.get_bundle("python-times")
    assert (stored["times"].tolist(), stored["small"].dtype) == (times, np.float32)
    client.delete_bundle("python-times")


def test_masked_values_are_refused(client):
    class Variable:  # As netCDF4 has them.
        def __array__(self, *_, **__):
            return field

    field = np.ma.masked_greater([1, 1e20, 3], 9)
    for value in field, [field], [[1, np.ma.masked]], Variable():
        with pytest.raises(ValueError, match=r"weight\.filled"):
            client.conv1d([1, 2, 3], value)
        with pytest.raises(ValueError, match="filled"):
            client.put_bundle("python-masked", {"field": value})
    assert client.conv1d(field[::2], [1, 1]).tolist() == [4]


def test_a_plan_needs_only_shapes(client):
    plan = client.plan("conv2d", {"input": (8, 1, 99, 99), "weight": BOX}, stride=np.int64(2))
    assert plan["outputs"]["output"] == {"dtype": "float32", "shape": [8, 1, 49, 49]}


def test_bundles(client, tmp_path):
    (tmp_path / "file").write_bytes(wire.pack({"a b&c": BOX}))
    for source in ({"a b&c": BOX}, tmp_path / "file"):
        client.put_bundle("python", source)
        assert "python" in str(client.bundles())
        np.testing.assert_array_equal(client.get_bundle("python")["a b&c"], BOX)
        assert client.conv2d(IMAGE, "python/a b&c", stride=3).tolist() == [[[[10]]]]
        client.delete_bundle("python")
    with pytest.raises(convd.RequestError, match="404"):
        client.get_bundle("python")
    (tmp_path / "file").write_bytes(b"")
    with pytest.raises(convd.RequestError, match="empty"):
        client.put_bundle("python", tmp_path / "file")


def test_a_fetched_bundle_is_stored_again_whole(client, daemon):
    def stored_again(bundle):
        client.put_bundle("python-copy", bundle)
        return checkpoint.contents(daemon.get("/v1/bundles/python-copy").body)

    daemon.request("PUT", "/v1/bundles/python-copy", checkpoint.FILE)
    bundle = client.get_bundle("python-copy")
    assert bundle.graph == checkpoint.GRAPH and bundle["w"].tolist() == [1, -2]
    for same in bundle, bundle.copy(), pickle.loads(pickle.dumps(bundle)):
        assert stored_again(same) == checkpoint.CONTENTS
    # A value that bfloat16 can't hold is not rounded to fit.
    metadata, tensors = stored_again(bundle | {"w": np.float32([0.1, 1])})
    assert (metadata, tensors["w"][0]) == (checkpoint.METADATA, "F32")
    assert client.run_graph("python-copy", {"x": [10, 0]})["y"].tolist() == [1]
    with pytest.raises(TypeError, match="real numbers"):
        client.relu(bundle["odd"])
    client.delete_bundle("python-copy")


def test_graphs(client):
    graph = convd.Graph()
    summed = graph.conv2d("x", "box", stride=2)
    graph.output(graph.max_pool2d(summed, 2), "top")
    graph.output(
        graph.conv2d_backward(summed, "x", "box", stride=2, outputs=["grad_bias"])["grad_bias"],
        "total",
    )
    client.put_bundle("python-model", {"box": BOX}, graph)
    for which, inputs in ((graph, {"x": IMAGE, "box": BOX}), ("python-model", {"x": IMAGE})):
        results = client.run_graph(which, inputs, dtype=np.float64)
        assert (results["top"].item(), results["total"].item()) == (50, 120)
        assert results["top"].dtype == np.float64
        assert client.plan_graph(which, inputs)["outputs"]["top"]["shape"] == [1, 1, 1, 1]
    client.delete_bundle("python-model")


def test_a_refusal_carries_the_daemons_words(client):
    with pytest.raises(convd.RequestError, match="stride") as caught:
        client.conv2d(IMAGE, BOX, stride=0)
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.status, error.code, error.field) == (422, "invalid_param", "params.stride")
    assert_works(client)


def test_settings_and_early_refusals(start_daemon, tmp_path, monkeypatch):
    (tmp_path / "tokens").write_text("sesame\n")
    daemon = start_daemon("--token-file", tmp_path / "tokens", "--max-body", "1M")
    monkeypatch.setenv("CONVD_URL", daemon.url + "/")
    monkeypatch.setenv("CONVD_TOKEN", "sesame\n")
    assert_works(pickle.loads(pickle.dumps(convd.Client(timeout=100))))
    large = np.zeros(4 << 20, np.float32)
    with pytest.raises(convd.RequestError, match="401"):
        convd.Client(token="wrong").relu(large)
    with pytest.raises(convd.RequestError, match="--max-body"):
        convd.Client().relu(large)
    with pytest.raises(ValueError, match="token"):
        convd.Client(token="a\r\nb: c")
    with pytest.raises(ValueError, match="ftp"):
        convd.Client("ftp://localhost")


def test_a_pickle_reads_the_token_where_it_is_used(start_daemon, tmp_path, monkeypatch):
    (tmp_path / "tokens").write_text("sesame\n")
    url = start_daemon("--token-file", tmp_path / "tokens").url
    monkeypatch.setenv("CONVD_TOKEN", "the senders")
    implicit, explicit = (pickle.dumps(convd.Client(url, token)) for token in (None, "sesame"))
    assert b"the senders" not in implicit
    assert_works(pickle.loads(explicit))
    monkeypatch.setenv("CONVD_TOKEN", "sesame")
    assert_works(pickle.loads(implicit))


def test_a_unix_socket(start_daemon, tmp_path):
    start_daemon(listen=f"unix:{tmp_path}/socket")
    assert_works(convd.Client(f"unix:{tmp_path}/socket"))
    with pytest.raises(convd.TransportError, match="absent"):
        convd.Client(f"unix:{tmp_path}/absent").info()


def test_tls_is_verified(start_daemon, tmp_path, monkeypatch):
    certificate, key = make_certificate(tmp_path)
    daemon = start_daemon("--tls-cert", certificate, "--tls-key", key)
    assert_works(convd.Client(daemon.url, ca_file=certificate))
    with pytest.raises(convd.TransportError, match="CERTIFICATE_VERIFY_FAILED"):
        convd.Client(daemon.url).info()
    monkeypatch.setenv("CONVD_CA_FILE", str(certificate))
    assert_works(convd.Client(daemon.url))


def test_threads_share_a_client(client):
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        sums = pool.map(lambda number: client.add([number], [1]).item(), range(60))
    assert list(sums) == list(range(1, 61))


def test_a_503_is_retried_after_the_wait_that_it_asks_for(proxy):
    proxy.faults = ["busy"]
    assert_works(convd.Client(proxy.url))
    assert proxy.arrivals[1] - proxy.arrivals[0] >= 1
    proxy.faults = ["busy"]
    with pytest.raises(convd.RequestError, match="the queue is full"):
        assert_works(convd.Client(proxy.url, retries=0))


def test_a_full_daemon_is_waited_for(start_daemon):
    daemon = start_daemon("--max-connections", 1)
    holder = RawClient(daemon).begin({"Content-Length": 1, "Expect": "100-continue"})
    assert holder.socket.recv(100).startswith(b"HTTP/1.1 100")
    with pytest.raises(convd.RequestError, match="503 overloaded"):
        convd.Client(daemon.url, retries=0).info()
    threading.Timer(0.2, holder.close).start()
    assert_works(convd.Client(daemon.url))


def test_a_connection_is_kept_and_replaced_when_it_has_closed(proxy):
    proxy.faults = [None, "hang up"]
    with convd.Client(proxy.url) as client:
        for _ in range(4):
            assert_works(client)
    assert len(proxy.peers) == 2


@pytest.mark.parametrize("fault", ["cut", "chunked", "unframed"])
def test_a_cut_stream_is_an_error(proxy, fault):
    proxy.faults = [fault]
    with pytest.raises(convd.TransportError):
        assert_works(convd.Client(proxy.url))


def test_a_proxys_error_page_is_reported(proxy):
    proxy.faults = ["html"]
    with pytest.raises(convd.RequestError, match=r"Bad gateway.*502"):
        assert_works(convd.Client(proxy.url))
