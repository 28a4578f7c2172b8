"""Cached executables: each serves only requests like its own, and they share their constants."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.graphs import BINARY, body, put, run, step
from support.traffic import metrics

KIB = 2**10
RANDOM = np.random.default_rng(0)
LAST = {"layout": "channels_last"}  # Whose kernel packs its weights on every instruction set.
STEPS = [
    step("conv2d", {"input": "x", "weight": "w"}, "h", algorithm="direct", **LAST),
    step("batch_norm", {"input": "h", "running_mean": "mean", "running_var": "var"}, "n", **LAST),
    step("adaptive_avg_pool2d", "n", "y", output_size=1, **LAST),
]


def weights(dtype="f4"):
    """The weight takes 1 MiB in float32."""
    shapes = {"w": (512, 512, 1, 1), "mean": 512, "var": 512}
    return {name: RANDOM.uniform(0.5, 1, shape).astype(dtype) for name, shape in shapes.items()}


def image(side):
    return {"x": RANDOM.standard_normal((1, side, side, 512), np.float32)}


def infer(daemon, tensors, model="net"):
    return daemon.post(f"/v1/graph/{model}", body(tensors), BINARY).tensors()["y"]


def in_store(daemon):
    return metrics(daemon)["store_in_use_bytes"]


def test_requests_that_differ_in_anything_but_values_get_their_own(daemon):
    def ask(inputs, query="", **params):
        reply = daemon.post(f"/v1/ops/add{query}", {"inputs": inputs, "params": params})
        output = reply.tensors()["output"] if reply.status == 200 else None
        return reply.status if output is None else (output.dtype.name, output.tolist())

    for _ in range(2):
        assert ask({"input": [1], "other": [2]}) == ("float32", [3])
        assert ask({"input": [1], "other": [2**24 + 1]}) == ("float64", [2**24 + 2])
        assert ask({"input": [1], "other": [2**53 + 1]}) == 422
        assert ask({"input": [4], "other": [2]}) == ("float32", [6])
        assert ask({"input": [1], "other": [2]}, alpha=2) == ("float32", [5])
        assert ask({"other": [1], "input": [2]}, alpha=2) == ("float32", [4])
        assert ask({"input": [1], "other": [2]}, alpha=2.5) == ("float32", [6])
        assert ask({"input": [1], "other": [2]}, "?alpha=3") == ("float32", [7])
        assert ask({"input": [1], "other": [[2]]}) == ("float32", [[3]])
        assert ask({"input": [1], "other": {"shape": [1]}}) == 422
        assert ask({"input": [1], "other": [2], "oops": None}) == 422


def test_a_new_version_of_any_bundle_that_it_reads_is_seen(start_daemon):
    daemon = start_daemon()
    put(daemon, "net", {}, [step("mul", {"input": "x", "other": "common/k"}, "y")], ["y"])
    for factor in (2, 3):
        put(daemon, "common", {"k": np.float16([factor])})
        assert [infer(daemon, {"x": np.float32([1])}) for _ in range(2)] == [factor] * 2
    daemon.request("DELETE", "/v1/bundles/common")
    assert daemon.post("/v1/graph/net", body({"x": np.float32([1])}), BINARY).status == 404


@pytest.mark.parametrize("dtype", ["f4", "f2"])
def test_shapes_share_one_copy_of_the_constants(start_daemon, dtype):
    daemon, stored = start_daemon(), weights(dtype)
    put(daemon, "net", stored, STEPS, ["y"])
    bare = in_store(daemon)
    infer(daemon, image(7))
    first = in_store(daemon)
    assert 2048 * KIB <= first - bare < 2400 * KIB  # Folded, and packed.
    for side in range(8, 16):
        infer(daemon, image(side))
    assert first < in_store(daemon) < first + 2048 * KIB
    daemon.request("DELETE", "/v1/bundles/net")
    assert in_store(daemon) == 0


def test_a_warm_job_needs_no_memory_for_constants(start_daemon):
    daemon, x = start_daemon(), image(2)
    put(daemon, "net", weights(), STEPS, ["y"])
    cold = daemon.post("/v1/plan/graph/net", body(x), BINARY).json()["memory_bytes"]
    infer(daemon, x)
    warm = daemon.post("/v1/plan/graph/net", body(x), BINARY).json()["memory_bytes"]
    assert warm < cold - 512 * KIB


def test_constants_make_way_for_a_bundle_and_jobs_do_without(start_daemon):
    daemon, stored, x = start_daemon("--max-store", "4M"), weights(), image(3)
    expected = run(daemon, x | stored, STEPS, ["y"])["y"].tobytes()
    put(daemon, "net", stored, STEPS, ["y"])
    assert infer(daemon, x).tobytes() == expected and in_store(daemon) > 3072 * KIB
    assert put(daemon, "big", {"t": np.zeros(2800 * KIB, np.uint8)}).status == 201
    for _ in range(2):
        assert in_store(daemon) <= 4096 * KIB
        assert infer(daemon, x).tobytes() == expected
    daemon.request("DELETE", "/v1/bundles/big")
    assert infer(daemon, x).tobytes() == expected and in_store(daemon) > 3072 * KIB


def test_a_model_in_use_gets_the_room_of_an_idle_one(start_daemon):
    daemon, x = start_daemon("--max-store", "4500K"), image(1)
    for name in ("idle", "net"):
        put(daemon, name, weights(), STEPS, ["y"])
        infer(daemon, x, name)

    def memory(name):
        return daemon.post(f"/v1/plan/graph/{name}", body(x), BINARY).json()["memory_bytes"]

    assert memory("idle") < memory("net")
    for _ in range(1024):
        daemon.post("/v1/ops/relu", {"inputs": {"input": [1]}})
    infer(daemon, x)
    assert memory("net") < memory("idle")


def test_clients_shapes_fill_only_so_much_and_leave_a_models_constants(start_daemon):
    daemon = start_daemon()
    put(daemon, "net", weights(), STEPS, ["y"])
    infer(daemon, image(2))
    sizes = []
    for count in range(600):
        daemon.post("/v1/ops/pad", {"inputs": {"input": [1]}, "params": {"pad": [0, count]}})
        sizes += [in_store(daemon)] * (count % 299 == 0)
    assert sizes[0] < sizes[1] == sizes[2]


def test_first_jobs_that_arrive_together_agree(start_daemon):
    daemon, x = start_daemon("--threads", 4), image(4)
    with ThreadPoolExecutor(6) as clients:
        for _ in range(4):
            stored = weights("f2")
            expected = run(daemon, x | stored, STEPS, ["y"])["y"].tobytes()
            put(daemon, "net", stored, STEPS, ["y"])
            answers = clients.map(lambda _: infer(daemon, x).tobytes(), range(12))
            assert set(answers) == {expected}


def test_a_stored_value_that_the_dtype_cannot_hold_is_refused_each_time(start_daemon):
    daemon = start_daemon()
    put(daemon, "net", {"w": np.float32([1, 1e6])})
    for _ in range(2):
        reply = daemon.post("/v1/ops/add?other=net/w&dtype=float16", {"inputs": {"input": 1}})
        assert (reply.status, "1000000" in reply.json()["detail"]) == (422, True)
