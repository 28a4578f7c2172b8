"""convd.dask, against the unsplit result."""

import re
import time

import cloudpickle
import convd.dask
import dask
import dask.array as da
import distributed
import numpy as np
import pytest
import torch
from peers.sweep import exchange, jobs
from support.commands import wait_until

OPS = [
    f"{family}{rank}d{suffix}"
    for family in ("conv", "conv_transpose", "max_pool", "avg_pool")
    for rank in (1, 2, 3)
    for suffix in ("", "_backward")
]
ACTIVATIONS = ("input", "grad_output")


def chunked(dice, array):
    """Cut at random, often more finely than a window is wide."""
    chunks = []
    for size in array.shape:
        cuts = (
            sorted(dice.sample(range(1, size), min(dice.randint(0, 2), size - 1))) if size else []
        )
        chunks.append(tuple(np.diff([0, *cuts, size]).tolist()))
    return da.from_array(array, chunks=tuple(chunks))


@pytest.mark.parametrize("op", OPS)
def test_random_jobs_cut_at_random(client, op):
    functions, checked = convd.dask.Functions([client]), 0
    for number in range(1, 1000):
        job, dice = jobs.draw(op, number)
        if job.large or "indices" in job.inputs:
            continue
        arrays = {name: tensor.double().numpy() for name, tensor in job.inputs.items()}
        inputs = {n: chunked(dice, a) if n in ACTIVATIONS else a for n, a in arrays.items()}
        params = {n: v for n, v in job.params.items() if n not in ("dtype", "algorithm", "outputs")}
        lazy = functions._run(op, inputs, params, list(job.expected))
        (results,) = dask.compute(lazy, scheduler="synchronous")
        for name, expected in job.expected.items():
            fault = exchange.difference(torch.from_numpy(results[name].copy()), expected)
            assert fault is None, f"#{number}: {name} {fault}, with {params} on {inputs}"
        if (checked := checked + 1) == 12:
            return
    pytest.fail("too few jobs were drawn")


@pytest.mark.parametrize(
    ("op", "params"),
    [
        ("conv2d", {"stride": (4, 1), "padding": 1}),
        ("conv2d", {"stride": (4, 1), "padding": 1, "padding_mode": "reflect"}),
        ("conv_transpose2d", {"stride": (3, 1), "padding": (1, 0)}),
        ("max_pool2d", {"kernel_size": 1, "stride": (3, 1), "padding": "preserve"}),
        ("avg_pool2d", {"kernel_size": 1, "stride": (3, 1), "padding": "preserve"}),
    ],
)
def test_a_stride_that_steps_over_all_the_data(client, op, params):
    random, functions = np.random.default_rng(0), convd.dask.Functions([client])
    operands = {"input": random.random((3, 2, 6, 2), np.float32)}
    extras = {"return_indices": True} if op == "max_pool2d" else {}
    if op.startswith("conv"):
        operands["weight"] = random.random((2, 2, 1, 2), np.float32)
        extras = {"bias": np.float32([1, 2])}
    params = params | {"layout": "channels_last"}

    def check(name, **given):
        lazy = given | {"input": da.from_array(given["input"], chunks=2)}
        expected = getattr(client, name)(**given, **params)
        (actual,) = dask.compute(getattr(functions, name)(**lazy, **params), scheduler="sync")
        torch.testing.assert_close(actual, expected)
        return expected[0] if isinstance(expected, tuple) else expected

    check(f"{op}_backward", **operands, grad_output=np.ones_like(check(op, **operands, **extras)))


def jobs_served(daemon):
    text = daemon.get("/metrics").body.decode()
    return sum(map(float, re.findall(r'^\w+_total\{[^}]*op="conv2d[^}]*\} (\S+)', text, re.M)))


def test_a_cluster_outlives_one_of_its_daemons(start_daemon, client, tmp_path):
    doomed, survivor = start_daemon("--threads", 1), start_daemon("--threads", 1)
    random = np.random.default_rng(0)
    x, weight = random.standard_normal((4, 3, 90, 70)), random.standard_normal((5, 3, 3, 5))
    params = {"stride": 2, "dilation": (2, 1), "padding": "same"}
    gate = tmp_path / "killed"

    def held_back(block, block_id=None):
        """The second half of the batch waits, so that the kill always falls midway."""
        if block_id[0] >= 2 and not gate.exists():
            distributed.secede()
            while not gate.exists():
                time.sleep(0.05)
            distributed.rejoin()
        return block

    source = da.from_array(x, chunks=(1, 3, 32, 24)).map_blocks(held_back, meta=x)
    functions = convd.dask.Functions([doomed.url, survivor.url])
    output = functions.conv2d(source, weight, **params)
    gradients = functions.conv2d_backward(output, source, weight, **params)

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", local_directory=tmp_path, **options) as cluster,
        distributed.Client(cluster, timeout=120) as scheduler,
    ):
        before = max(jobs_served(doomed), jobs_served(survivor))
        futures = scheduler.compute([output, *gradients.values()])
        try:
            wait_until(lambda: min(jobs_served(doomed), jobs_served(survivor)) >= before + 3, 120)
            doomed.kill()
            assert not any(future.done() for future in futures)
        finally:
            gate.touch()
        actual = scheduler.gather(futures)

    whole = client.conv2d(x, weight, **params)
    whole_gradients = client.conv2d_backward(whole, x, weight, **params)
    for result, expected in zip(actual, [whole, *(whole_gradients[name] for name in gradients)]):
        assert exchange.difference(torch.from_numpy(result), torch.from_numpy(expected)) is None


def test_no_request_holds_more_than_a_block(start_daemon, client):
    small = start_daemon("--max-body", "64K", "--max-result", "64K")
    functions = convd.dask.Functions(small.url)
    image = np.random.default_rng(0).integers(0, 256, (400, 300, 3), np.uint8)
    convd.Client(small.url).put_bundle("filters", {"box": np.ones((5, 5), np.float32)})
    params = {"layout": "channels_last", "padding": "same", "padding_mode": "circular"}
    actual = functions.conv2d(da.from_array(image, chunks=(64, 64, 3)), "filters/box", **params)
    assert actual.dtype == np.float32
    np.testing.assert_array_equal(
        actual.compute(), client.conv2d(image, np.ones((5, 5)), algorithm="direct", **params)
    )


def test_an_array_far_past_every_limit_is_accepted(start_daemon):
    functions = convd.dask.Functions(start_daemon("--max-result", "1G", "--max-memory", "1G").url)
    x, weight = (
        da.ones((1, 1, 60_000, 60_000), dtype="f4", chunks=5000),
        np.ones((1, 1, 9, 9), "f4"),
    )
    y = functions.conv2d(x, weight, padding="same")
    assert functions.conv2d_backward(y, x, weight, padding="same")["grad_input"].shape == x.shape
    assert functions.max_pool2d_backward(y, x, kernel_size=1).shape == x.shape


def test_mistakes_show_before_anything_is_computed(client):
    functions, x = convd.dask.Functions([client]), da.ones((2, 3, 8, 8), chunks=4)
    with pytest.raises(convd.RequestError, match="channels"):
        functions.conv2d(x, np.ones((4, 2, 3, 3)))
    with pytest.raises(convd.RequestError, match="stride"):
        functions.conv2d(x, np.ones((4, 3, 3, 3)), strides=2)
    with pytest.raises(convd.RequestError, match="padding must be less"):
        functions.max_pool2d(x, 2, padding=[[0, 0], [0, 3]])
    with pytest.raises(convd.RequestError, match="output_padding must be less"):
        functions.conv_transpose2d(x, np.ones((3, 1, 3, 3)), output_padding=1)
    with pytest.raises(ValueError, match="batch of 3, not 2"):
        functions.conv2d_backward(da.ones((3, 4, 6, 6)), x, np.ones((4, 3, 3, 3)))
    with pytest.raises(convd.RequestError, match="grad_output"):
        functions.conv2d_backward(da.ones((2, 4, 8, 8)), x, np.ones((4, 3, 3, 3)))
    with pytest.raises(ValueError, match="needs a layout"):
        functions.conv2d(x, np.ones((3, 3)))
    with pytest.raises(NotImplementedError, match="gemm"):
        functions.gemm(x, x)


def test_a_computation_fails_when_no_daemon_is_left(start_daemon):
    only = start_daemon()
    pooled = convd.dask.Functions(only.url).max_pool1d(da.ones((1, 1, 8), chunks=4), 2)
    only.kill()
    with pytest.raises(convd.TransportError):
        pooled.compute()


def test_a_graph_holds_no_token_from_the_environment(start_daemon, tmp_path, monkeypatch):
    (tmp_path / "tokens").write_text("sesame\n")
    url = start_daemon("--token-file", tmp_path / "tokens").url
    monkeypatch.setenv("CONVD_TOKEN", "sesame")
    lazy = convd.dask.Functions(url).conv1d(da.ones(6, chunks=3), [1.0, 1.0])
    sent = cloudpickle.dumps(lazy)
    assert url.encode() in sent and b"sesame" not in sent
    assert cloudpickle.loads(sent).compute().tolist() == [2] * 5


def test_masked_values_are_refused(client):
    functions, field = convd.dask.Functions([client]), np.ma.masked_greater([1, 2, 1e20, 4], 9)
    for value in field, da.from_array(field, 2), da.ma.masked_greater(da.arange(4.0, chunks=2), 2):
        with pytest.raises(ValueError, match="filled"):
            functions.conv1d(value, [1.0, 1.0]).compute()
    assert functions.conv1d(da.from_array(field[:2], 1), [1.0, 1.0]).compute().tolist() == [3]


def test_no_integer_is_rounded_in_any_block(client):
    times = da.from_array(np.array([[1, 2, 1700000001, 1700000002]]), (1, 2))
    lazy = convd.dask.Functions([client]).conv_transpose1d(times, np.float32([[[1, -1]]]))
    assert lazy.compute().tolist() == [[1, 1, 1699999999, 1, -1700000002]]


@pytest.mark.parametrize(
    ("values", "weight", "bias"),
    [
        (np.int32([1, 2, 2**24 + 1, 3]), np.float32([1, -1]), None),
        (np.int16([1, 2, 2049, 3]), np.float16([1, -1]), None),
        (np.float32([1, 2, 1, 3]), np.int32([2**24 + 1, 1]), None),
        (np.float32([1, 2, 1, 3]), np.float32([1, 1]), np.int32([2**24 + 1])),
        (np.float32([1, 2, 1, 3]), np.float32([1, 1 + 2**-23]), np.float64([0])),
        (np.uint8([1, 2, 255, 3]), np.int32([1, -1]).astype("f4"), np.int32([7])),
    ],
)
@pytest.mark.parametrize("op", ["conv1d", "conv_transpose1d"])
def test_all_blocks_run_in_the_dtype_of_the_whole_job(client, op, values, weight, bias):
    x, weight = values.reshape(1, 1, -1), weight.reshape(1, 1, -1)
    lazy = getattr(convd.dask.Functions([client]), op)(da.from_array(x, 2), weight, bias)
    expected = getattr(client, op)(x, weight, bias)
    assert {block.compute().dtype for block in lazy.blocks.ravel()} == {lazy.dtype, expected.dtype}
    assert lazy.dtype == expected.dtype and lazy.compute().tolist() == expected.tolist()


def test_an_integer_that_float64_would_round_needs_a_dtype(client):
    functions, x = convd.dask.Functions([client]), da.from_array(np.int64([2**60, 2**53 + 1]), 1)
    assert functions.max_pool1d(x[:1], 1).compute().tolist() == [2**60]
    with pytest.raises(ValueError, match="float64 would round"):
        functions.max_pool1d(x, 1).compute()
    assert functions.max_pool1d(x, 1, dtype="float64").compute().tolist() == [2**60, 2**53]


def test_one_item_serves_every_axis(client):
    x = np.arange(36.0).reshape(6, 6)
    lazy = convd.dask.Functions([client]).max_pool2d(da.from_array(x, 3), [3], (2,), [1])
    assert lazy.compute().tolist() == client.max_pool2d(x, 3, 2, 1).tolist()
