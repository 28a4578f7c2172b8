"""Seeded random convolutions on awkward data, each element against its own bound."""

import collections
import contextlib
import os

import pytest
import torch
from peers.sweep import awkward, oracle
from peers.sweep.problems import FAMILIES, Dice
from support import wire

JOBS = 42
ROUND = int(os.environ.get("SWEEP_ROUND", "0"))


def draw_problem(dice, op):
    while True:
        with contextlib.suppress(oracle.Unfit):
            problem = FAMILIES[oracle.family_of(op)](dice, oracle.rank_of(op), True)
            shapes = {name: problem.shapes[name] for name in ("input", "weight")}
            zeros = {name: torch.zeros(shape) for name, shape in shapes.items()}
            output = oracle.forward(op, zeros, problem.params)["output"]
            if output.numel() < 300_000:
                return shapes | {"grad_output": list(output.shape)}, problem.params


@pytest.mark.parametrize("op", [f"conv{t}{n}d" for t in ("", "_transpose") for n in (1, 2, 3)])
def test_every_element_is_within_its_own_bound(daemon, op):
    algorithms = collections.Counter()
    for number in range(ROUND * JOBS, (ROUND + 1) * JOBS):
        dice = Dice(f"awkward {op} {number}")
        random = torch.Generator().manual_seed(number)
        kind = list(awkward.KINDS)[number % len(awkward.KINDS)]
        wanted = dice.choice(["output", "grad_input", "grad_weight"])
        dtype = dice.choice([torch.float32] * 3 + [torch.float64])
        shapes, params = draw_problem(dice, op)
        product, names = awkward.pass_of(op, wanted, shapes, params)
        data, filter_ = (
            change(torch.randn(shapes[name], generator=random).double(), dice).to(dtype).double()
            for name, change in zip(names, awkward.KINDS[kind])
        )
        live = torch.ones_like(filter_)
        if kind == "masked filter":
            live = awkward.spatial_mask(dice, filter_.shape, names[1], oracle.rank_of(op), params)
        filter_ *= live
        allowed = awkward.allowed_error(product, data, filter_, live, dtype)
        expected = product(data, filter_)

        sent = {name: each.to(dtype).numpy() for name, each in zip(names, (data, filter_))}
        name = op if wanted == "output" else f"{op}_backward"
        params = params | {"outputs": [wanted]}
        if wanted != "output":
            params[wanted.removeprefix("grad_") + "_shape"] = shapes[wanted.removeprefix("grad_")]
        for algorithm in ("auto", "winograd", "fft"):
            reply = daemon.post(
                f"/v1/ops/{name}", wire.pack(sent, params | {"algorithm": algorithm})
            )
            if reply.status == 422 and reply.json()["field"] == "params.algorithm":
                continue
            error = (torch.tensor(reply.tensors()[wanted]).double() - expected).abs()
            assert (error <= allowed).all(), (number, kind, algorithm, shapes, params)
            algorithms[algorithm] += 1
    assert min(algorithms[name] for name in ("winograd", "fft")) >= JOBS // 8
