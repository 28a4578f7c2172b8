"""Seeded random jobs for every op, against PyTorch. SWEEP_ROUND picks another set of them."""

import collections
import json
import os

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from peers.sweep import arithmetic, exchange, filters, jobs, oracle, resampling, shapes

POOLS = ["max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool"]
PASSES = [f"{rank}d{suffix}" for rank in (1, 2, 3) for suffix in ("", "_backward")]
JOB_COUNTS = {
    **{f"conv{each}": 240 for each in PASSES},
    **{f"conv_transpose{each}": 120 for each in PASSES},
    **{f"{pool}{each}": 30 if "adaptive" in pool else 70 for pool in POOLS for each in PASSES},
    **{f"max_pool{rank}d_double_backward": 30 for rank in (1, 2, 3)},
    **dict.fromkeys(["pad", "pad_backward", "im2col", "col2im", "gemm"], 80),
    **dict.fromkeys(["relu", "relu_backward", "reshape"], 30),
    **{op: 12 if op in arithmetic.UNARY else 30 for op in arithmetic.DRAWS},
    "cat": 60,
    **dict.fromkeys(shapes.FUNCTIONS, 20),
    **dict.fromkeys(resampling.FORWARD_OPS + resampling.BACKWARD_OPS, 40),
    **dict.fromkeys(["interpolate", "interpolate_backward"], 150),
}
ROUND = int(os.environ.get("SWEEP_ROUND", "0"))
MOST_REPORTED = 5


def declined_transform(job, reply):
    return (
        job.params.get("algorithm") in jobs.TRANSFORMS
        and reply.status == 422
        and "algorithm" in reply.json().get("field", "")
    )


def report(job, number, request, fault):
    sizes = {name: list(tensor.shape) for name, tensor in job.inputs.items()}
    summary = f"{exchange.name_of(request.dtype)} {json.dumps(sizes)} {json.dumps(job.params)}"
    return f"{job.op} #{number}: {fault}\n  {summary}\n  {request.as_curl(f'{job.op}-{number}')}"


@pytest.mark.parametrize("op", JOB_COUNTS)
def test_random_jobs_match_pytorch(daemon, op, record_property):
    count = JOB_COUNTS[op]
    failures, algorithms = [], collections.Counter()
    for number in range(ROUND * count, (ROUND + 1) * count):
        source = resampling if oracle.family_of(op) in resampling.FAMILIES else jobs
        source = arithmetic if op in arithmetic.DRAWS else source
        source = shapes if op in shapes.FUNCTIONS else source
        job, dice = jobs.draw(op, number, source.attempt)
        request = exchange.request_for(job, dice)
        try:
            reply = request.send(daemon)
            if declined_transform(job, reply):
                job.params["algorithm"] = "auto"
                request = exchange.request_for(job, dice)
                reply = request.send(daemon)
        except Exception as error:
            pytest.fail(report(job, number, request, repr(error)), pytrace=False)
        algorithms[job.params.get("algorithm", "auto")] += 1
        if fault := exchange.mismatch(job, request, reply):
            failures.append(report(job, number, request, fault))
    if failures:
        summary = f"{len(failures)} of {count} jobs differ"
        pytest.fail("\n".join([summary, *failures[:MOST_REPORTED]]), pytrace=False)
    if op in ("conv1d", "conv2d"):
        assert algorithms.keys() >= {"auto", "direct", "gemm", "reference", *jobs.TRANSFORMS}
        record_property(f"{op} jobs by algorithm", dict(algorithms))


@pytest.mark.parametrize("op", filters.FORWARD_OPS)
def test_random_filters_match_scipy(daemon, op):
    """Near its input each is linear, so a gradient is checked along a small random step."""
    takes_input = "input" in [
        port["name"] for port in daemon.get(f"/v1/ops/{op}_backward").json()["inputs"]
    ]
    for number in range(ROUND * 20, (ROUND + 1) * 20):
        random = np.random.default_rng(number)
        x, params, expected = filters.draw(op, random)
        output = daemon.run(op, {"input": x}, **params)["output"]
        np.testing.assert_allclose(output, expected, atol=1e-12, err_msg=f"{number}: {params}")
        weights, step = random.standard_normal(output.shape), random.normal(0, 1e-9, x.shape)
        inputs = {"grad_output": weights} | ({"input": x} if takes_input else {})
        gradient = daemon.run(f"{op}_backward", inputs, **params)["grad_input"]
        change = daemon.run(op, {"input": x + step}, **params)["output"] - output
        assert (gradient * step).sum() == pytest.approx((weights * change).sum(), abs=1e-12)


def test_the_sweep_covers_every_op(daemon, record_property):
    names = {op["name"] for op in daemon.get("/v1/ops").json()["ops"]}
    assert names == JOB_COUNTS.keys() | filters.OPS
    record_property("random jobs in a sweep", sum(JOB_COUNTS.values()))


@pytest.mark.parametrize("ceil_mode", [False, True])
@pytest.mark.parametrize("size", range(3, 9))
def test_the_oracles_pooling_is_pytorchs_where_that_applies(size, ceil_mode):
    x = torch.randn(2, 2, size, size + 1, dtype=torch.float64)
    params = {"kernel_size": [3, 2], "stride": [2, 3], "padding": 1, "ceil_mode": ceil_mode}
    actual = oracle.forward("max_pool2d", {"input": x}, params)
    torch.testing.assert_close(
        (actual["output"], actual["indices"]), F.max_pool2d(x, return_indices=True, **params)
    )
    for counted in (False, True):
        params["count_include_pad"] = counted
        actual = oracle.forward("avg_pool2d", {"input": x}, params)
        torch.testing.assert_close(actual["output"], F.avg_pool2d(x, **params))


@pytest.mark.parametrize(
    ("dtype", "error"), [(torch.float64, 3e-12), (torch.float32, 3e-4), (torch.float16, 2e-3)]
)
def test_the_comparison_notices_a_small_error(dtype, error):
    exact = torch.tensor([1 / 3, 1, torch.inf, torch.nan], dtype=torch.float64)
    assert exchange.difference(exact.to(dtype), exact) is None
    assert exchange.difference((exact + error).to(dtype), exact)
    assert exchange.difference(exact.to(dtype).nan_to_num(0), exact)
