"""The CUDA driver with no GPU: refusing to start, and running on a mock of NVIDIA's libraries."""

import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from gpu import check, networks
from gpu.comparison import differs
from support import graphs, wire
from support.commands import output_of, wait_until
from support.daemon import BUILD, Daemon
from support.graphs import step

MOCK = BUILD / "mock-cuda/convd"
MIB = 1 << 20
RANDOM = np.random.default_rng(0)


def values(*shape):
    return RANDOM.standard_normal(shape, np.float32)


@pytest.fixture(scope="module")
def gpu():
    with Daemon("--device", "CUDA:1", "--threads", 3, program=MOCK) as running:
        yield running


@pytest.fixture
def start_gpu(start_daemon):
    return lambda *flags, fault="": start_daemon(
        "--device", "cuda", *flags, program=MOCK, env={"MOCK_FAULT": fault}
    )


def refusal_of(program, *flags, fault=""):
    command = [program, "--listen", "127.0.0.1:0", "--device", *flags]
    env = os.environ | {"MOCK_FAULT": fault}
    done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=120)
    assert (done.returncode, done.stdout) == (2, "")
    return done.stderr


@pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this machine has a GPU")
def test_the_real_build_refuses_without_a_driver():
    assert "--device cuda: no NVIDIA driver" in refusal_of(BUILD / "cuda/convd", "cuda")


def test_the_real_build_serves_on_the_cpu(start_daemon):
    assert not list(check.worked_case_faults(start_daemon(program=BUILD / "cuda/convd")))


@pytest.mark.parametrize(
    ("flags", "fault", "cause"),
    [
        (["cuda"], "no-gpu", "no GPU number 0"),
        (["cuda:2"], "", "no GPU number 2"),
        (["cuda:-1"], "", "needs cpu, cuda or cuda:N"),
        (["cuda", "--max-device-memory", "5G"], "", "--max-device-memory"),
        (["cuda"], "imprecise", "the self-check failed on gemm in float32"),
        (["cuda"], "no-engines", "conv2d in float32: cuDNN offers no algorithm"),
    ],
)
def test_it_refuses_to_start(flags, fault, cause):
    assert cause in refusal_of(MOCK, *flags, fault=fault)


def test_worked_cases_and_random_jobs_match_the_reference(gpu):
    assert not list(check.worked_case_faults(gpu))
    done = check.RandomJobs(gpu).run(range(400))
    assert not done.faults
    assert done.places.keys() >= {("cuda", "direct"), ("cuda", "gemm")}
    assert done.places["cpu", "direct"] < 10
    assert "no algorithm" not in gpu.log()


@pytest.mark.parametrize("padding", [1, [[0, 1], [2, 1]]])
def test_padding_is_zeros_that_are_multiplied(gpu, padding):
    x, w = values(2, 3, 5, 5), values(4, 3, 3, 3)
    gradient = gpu.run("conv2d", {"input": x, "weight": w}, padding=padding)["output"].copy()
    w[1, 2, 0, 0] = gradient[1, 3, 0, 0] = np.inf
    for op, more in ("conv2d", {}), ("conv2d_backward", {"grad_output": gradient}):
        inputs = {"input": x, "weight": w, **more}
        expected = gpu.run(op, inputs, padding=padding, algorithm="reference")
        actual = gpu.run(op, inputs, padding=padding)
        assert np.isnan(expected["grad_weight" if more else "output"]).any()
        assert not [name for name in expected if differs(actual[name], expected[name])]


def matches_the_reference(gpu, op, inputs, **params):
    body = wire.pack(inputs, params)
    assert gpu.post(f"/v1/plan/{op}", body, graphs.BINARY).json()["device"] == "cuda:1"
    expected = gpu.run(op, inputs, algorithm="reference", **params)
    actual = gpu.run(op, inputs, **params)
    return not [name for name in expected if differs(actual[name], expected[name])]


def all_passes_match(gpu, image, weight, dtype="f4", **params):
    op = f"conv{len(image) - 2}d"
    inputs = {"input": values(*image).astype(dtype), "weight": values(*weight).astype(dtype)}
    shape = gpu.run(op, inputs, **params)["output"].shape
    gradient = {"grad_output": values(*shape).astype(dtype)}
    return matches_the_reference(gpu, op, inputs, **params) and matches_the_reference(
        gpu, f"{op}_backward", inputs | gradient, **params
    )


@pytest.mark.parametrize("dilation", [5, 6])
@pytest.mark.parametrize("channels", [3, 700])
def test_a_declined_algorithm_gives_way_to_the_next_and_then_the_cpu(gpu, dilation, channels):
    assert all_passes_match(
        gpu, (2, channels, 40), (4, channels, 3), dilation=dilation, padding=[[1, 4]]
    )


def test_the_next_algorithm_spares_the_copies_that_the_cpu_needs(start_gpu):
    inputs, uploads = {"input": values(1, 2, 40), "weight": values(4, 2, 3)}, []
    for dilation in (4, 5, 6):
        daemon = start_gpu()
        daemon.run("conv1d", inputs, dilation=dilation)
        uploads.append(uploaded_by(daemon))
    assert uploads[0] == uploads[1] < uploads[2]


@pytest.mark.parametrize(
    ("image", "weight", "params"),
    [
        ((1, 512, 7, 7), (3, 512, 7, 7), {"padding": 1}),
        ((1, 3, 4, 4), (2001, 3, 3, 3), {"padding": 1, "stride": 2}),
        ((2, 1200, 5), (1200, 600, 3), {"groups": 2}),
        ((3, 2, 61, 70), (2, 1, 3, 3), {"groups": 2, "padding": 2, "flip": True}),
        ((1, 1, 9000), (1, 1, 5001), {"padding": 2000, "padding_mode": "reflect"}),
        ((1, 1, 30000), (1, 1, 20001), {"stride": 900, "dtype": "f8"}),
    ],
)
def test_long_sums_are_cut(gpu, image, weight, params):
    """The mock aborts on a chain that could pass the error bound."""
    assert all_passes_match(gpu, image, weight, **params)


@pytest.mark.parametrize("swapped", [False, True])
def test_long_products_are_cut(gpu, swapped):
    order = -1 if swapped else 1
    factors = {
        "a": values(2, *[3, 25088][::order]),
        "b": values(*[25088, 5][::order]),
        "c": values(5),
    }
    assert matches_the_reference(gpu, "gemm", factors, trans_a=swapped, trans_b=swapped)


@pytest.mark.parametrize("make", networks.ARCHITECTURES)
def test_a_network_stays_on_the_gpu(gpu, make):
    network = networks.Network(make, 2, 32)
    shapes = {name: each.shape for name, each in (network.weights | {"x": network.x}).items()}
    steps = graphs.plan(gpu, shapes, network.steps, [network.output])["steps"]
    assert [each["op"] for each in steps if each.get("device") == "cpu"] == []


def test_the_comparison_notices_an_error():
    exact = np.array([1, np.nan], np.float32)
    assert not differs(exact, exact)
    assert differs(exact + np.float32(3e-4), exact)
    assert differs(np.nan_to_num(exact), exact)


@pytest.mark.parametrize(
    ("op", "shapes", "params", "device"),
    [
        ("conv1d", [[1, 2, 99], [3, 2, 3]], {}, "cuda:1"),
        ("conv1d", [[1, 2, 99], [3, 2, 3]], {"algorithm": "direct"}, "cuda:1"),
        ("conv1d", [[1, 2, 99], [3, 2, 3]], {"algorithm": "gemm"}, "cpu"),
        ("conv1d", [[1, 2, 99], [3, 2, 3]], {"algorithm": "reference"}, "cpu"),
        ("conv1d", [[1, 2, 99], [3, 2, 3]], {"stride": 11}, "cpu"),
        ("conv1d", [[1, 2, 99], [3, 2, 3]], {"stride": 12}, "cpu"),
        ("conv1d", [[1, 2, 99], [3, 2, 3]], {"stride": 13}, "cpu"),
        ("conv1d", [[1, 2, 99], [3, 2, 3]], {"stride": 2**40, "padding": 2**40}, "cpu"),
        ("conv1d", [[0, 2, 99], [3, 2, 3]], {}, "cpu"),
        ("conv1d", [[1, 1, 2**31], [1, 1, 1]], {"stride": 4, "dtype": "float16"}, "cpu"),
        ("im2col", [[1, 2, 99]], {"kernel_size": 3}, "cpu"),
    ],
)
def test_the_plan_says_where_a_job_runs(start_daemon, op, shapes, params, device):
    daemon = start_daemon("--device", "cuda:1", "--max-memory", "64G", program=MOCK)
    inputs = {
        name: {"shape": shape} for name, shape in zip(["input", "weight"], shapes, strict=False)
    }
    plan = daemon.post(f"/v1/plan/{op}", {"inputs": inputs, "params": params}).json()
    assert plan["device"] == device
    assert ("device_memory_bytes" in plan) == (device != "cpu")
    assert daemon.get("/v1/info").json()["device"] == "cuda:1"


NETWORK = [
    step("conv2d", {"input": "x", "weight": "w", "bias": "b"}, "c", padding=1),
    step("add", {"input": "c", "other": "x"}, "s"),
    step("relu", "s", "r"),
    step("max_pool2d", "r", {"output": "p", "indices": "i"}, kernel_size=2),
    step(
        "max_pool2d_backward",
        {"grad_output": "p", "indices": "i", "input": "r"},
        {"grad_input": "g"},
        kernel_size=2,
    ),
    step("reshape", "p", "flat", shape=[2, -1]),
    step("gemm", {"a": "flat", "b": "flat"}, "y", trans_b=True),
]
OUTPUTS = ["y", "i", "g"]


def uploaded_by(daemon):
    daemon.process.terminate()
    daemon.process.wait(60)
    return int(re.search(r"mock: uploaded (\d+)", daemon.log())[1])


def test_a_models_weights_cross_once_and_its_intermediates_never(start_gpu, start_daemon):
    daemon, cpu = start_gpu(), start_daemon(program=MOCK)
    image = {"x": values(2, 16, 8, 8)}
    for _ in range(2):  # The second version must not meet the first one's weights.
        weights = {"w": values(16, 16, 3, 3), "b": values(16)}
        assert graphs.put(daemon, "net", weights, NETWORK, OUTPUTS).status < 300
        expected = graphs.run(cpu, image | weights, NETWORK, OUTPUTS)
        for _ in range(3):
            actual = daemon.post("/v1/graph/net", graphs.body(image), graphs.BINARY).tensors()
            assert not [name for name in OUTPUTS if differs(actual[name], expected[name])]
    weight_bytes = sum(each.nbytes for each in weights.values())
    assert (
        uploaded_by(daemon) - uploaded_by(start_gpu()) == 2 * weight_bytes + 6 * image["x"].nbytes
    )


def test_a_step_that_the_gpu_lacks_runs_on_the_cpu(gpu, start_daemon):
    norm = {"input": "c", "running_mean": "b", "running_var": "v"}
    steps = [
        step("conv2d", {"input": "x", "weight": "w"}, "c", padding=1),
        step("batch_norm", norm, "n"),
        step("sigmoid", "n", "s"),
        step("cat", {"tensors": ["s", "x"]}, "j", dim=1),
        step("mul", {"input": "j", "other": 3}, "m"),
        step("im2col", "m", "columns", kernel_size=2),
        step("gemm", {"a": "columns", "b": "head", "c": "v"}, "p"),
        step("relu", "p", "y"),
    ]
    tensors = {"x": values(2, 16, 5, 5), "w": values(16, 16, 3, 3), "b": values(16)}
    tensors |= {"v": values(16) ** 2, "head": values(16, 16)}
    shapes = {name: array.shape for name, array in tensors.items()}
    planned = graphs.plan(gpu, shapes, steps, ["y", "s"])
    places = [each.get("device", "fused")[:3] for each in planned["steps"]]
    assert places == ["cud", "fus", "cud", "cud", "cud", "cpu", "cud", "fus"]
    assert graphs.plan(gpu, shapes, steps, ["y"], "?dtype=float16")["device"] == "cpu"
    expected = graphs.run(start_daemon(program=MOCK), tensors, steps, ["y", "s"])
    actual = graphs.run(gpu, tensors, steps, ["y", "s"])
    assert not [name for name in expected if differs(actual[name], expected[name])]


def test_an_index_out_of_range_is_refused(gpu):
    inputs = {"grad_output": [1, 2], "indices": [0, 4]}
    job = {"inputs": inputs, "params": {"kernel_size": 2, "input_shape": [4]}}
    reply = gpu.post("/v1/ops/max_pool1d_backward", job)
    assert reply.status == 422
    assert "element 1 of indices is 4" in reply.json()["detail"]


def filled(count):
    return {"inputs": {"input": [7]}, "params": {"pad": [0, count - 1], "mode": "replicate"}}


def test_device_memory_is_budgeted_and_a_result_streams_from_it(start_gpu):
    daemon = start_gpu("--max-device-memory", "100M", "--max-memory", "79M", "--threads", 1)
    path, count = "/v1/ops/pad?format=safetensors", 20 * MIB
    too_large = daemon.post(path, filled(26 * MIB))
    assert too_large.status == 413
    assert "--max-device-memory" in too_large.json()["detail"]

    holder = daemon.connect()
    holder.request("POST", path, json.dumps(filled(count)))
    unread = holder.getresponse()
    refused = daemon.post(path, filled(5 * MIB + 1024))
    assert (refused.status, "Retry-After" in refused.headers) == (503, True)
    assert "--max-device-memory" in refused.json()["detail"]
    assert daemon.post(path, filled(100)).status == 200
    output = wire.unpack(unread.read())["output"]
    assert output.shape == (count,) and (output == 7).all()
    holder.close()
    wait_until(lambda: b"\nconvd_device_memory_in_use_bytes 0\n" in daemon.get("/metrics").body)


def test_jobs_share_the_lanes(gpu):
    images = [values(3 * MIB // 4 + number) for number in range(8)]
    with ThreadPoolExecutor(8) as threads:
        results = threads.map(lambda image: gpu.run("relu", {"input": image})["output"], images)
        assert all(map(np.array_equal, results, (image.clip(0) for image in images)))


def test_copies_overlap_another_jobs_kernel(start_gpu):
    daemon = start_gpu("--threads", 2, fault="slow")
    factors = {"a": np.ones((1, 1001), "f4"), "b": np.ones((1001, 1), "f4")}
    with ThreadPoolExecutor(1) as thread:
        product = thread.submit(daemon.run, "gemm", factors)
        wait_until(lambda: "a kernel is running" in daemon.log())
        assert daemon.run("relu", {"input": np.float32([2])})["output"] == 2
        assert product.result()["output"] == 1001


def test_a_job_fails_if_the_library_withdraws_its_algorithm(start_gpu):
    """So many other shapes push the first out of the daemon's memory, and it asks again."""
    daemon = start_gpu(fault="fickle")
    steps = [step("conv1d", {"input": "h0", "weight": "w"}, "y", stride=7)]
    steps += [step("conv1d", {"input": f"h{i}", "weight": "w"}, f"h{i + 1}") for i in range(3000)]
    body = graphs.body({"h0": values(4000), "w": values(2)}, steps, ["y", "h3000"])
    assert graphs.refusal(daemon.post("/v1/graph", body, graphs.BINARY)) == (500, "internal")
    assert "could not run conv1d" in daemon.log()


@pytest.mark.parametrize(("fault", "status_after"), [("refuse", 200), ("crash", 500)])
def test_only_a_fatal_error_ends_the_daemons_health(start_gpu, fault, status_after):
    daemon = start_gpu(fault=fault)
    failed = daemon.post("/v1/ops/gemm", wire.pack({"a": values(1, 1001), "b": values(1001, 1)}))
    assert graphs.refusal(failed) == (500, "internal")
    assert "cuda:0: could not" in daemon.log()
    for path in ("/healthz", "/readyz", "/v2/health/live", "/v2/health/ready"):
        assert daemon.get(path).status == status_after
    assert daemon.post("/v1/ops/relu", {"inputs": {"input": [1]}}).status == status_after


def test_the_folder_for_a_gpu_machine_is_small_and_runs_elsewhere(tmp_path):
    folder = shutil.copytree(BUILD / "gpu-check", tmp_path / "moved")
    assert sum(path.stat().st_size for path in folder.rglob("*")) < 64 * MIB
    real = shutil.move(folder / "build/convd", tmp_path)
    shutil.copy(MOCK, folder / "build/convd")
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    flags = "--seeds", 20, "--layers", "batch 1", "--batch", 1, "--side", 32
    report = output_of(folder / "run.sh", *flags, env={"PATH": path})
    assert "0 mismatches" in report
    assert "| conv2d_backward | cuda:0 |" in report and "| unet | graph | cuda:0 |" in report
    loaded = output_of("ldd", real, env={"LD_LIBRARY_PATH": str(folder / "lib")})
    assert f"{folder}/lib/libopenblas" in loaded and f"{folder}/lib/libmicrohttpd" in loaded
