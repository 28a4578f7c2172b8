"""Seeded random graphs, against autograd in float64. SWEEP_ROUND picks another set of them."""

import json
import os

import numpy as np
import pytest
import torch
from peers.sweep.problems import Dice
from peers.sweep.programs import random_program
from support import graphs, wire

ROUND = int(os.environ.get("SWEEP_ROUND", "0"))
GROUPS, GRAPHS_IN_GROUP = 4, 100


def check_program(daemons, dice):
    program = random_program(dice)
    outputs = {each.name: each.tensor for each in (program.made[-1], dice.choice(program.images))}
    weights = {f"grad_{name}": program.random(tensor.shape) for name, tensor in outputs.items()}
    named = json.dumps([program.steps, list(outputs)])
    leaves = {name: tensor for name, tensor in program.leaves.items() if f'"{name}"' in named}
    values = leaves | {each.name: each.tensor for each in program.made if dice.chance(0.1)}
    tracked = [name for name, tensor in values.items() if tensor.requires_grad]
    asked = dice.sample(tracked, dice.choice([len(tracked), dice.randint(1, len(tracked))]))
    gradients = torch.autograd.grad(
        list(outputs.values()),
        [values[name] for name in asked],
        list(weights.values()),
        materialize_grads=True,
    )
    expected = outputs | {f"grad_{name}": each for name, each in zip(asked, gradients, strict=True)}

    arrays = {name: tensor.detach().numpy() for name, tensor in (leaves | weights).items()}
    stored = {name: arrays.pop(name) for name in leaves if dice.chance(0.6)}
    replies = []
    for daemon in daemons:
        assert graphs.put(daemon, "random", stored, program.steps, list(outputs)).status < 300
        path = f"/v1/graph/random?gradients={','.join(asked)}"
        replies.append(daemon.post(path, wire.pack(arrays), graphs.BINARY))
    assert replies[0].status == 200, f"{replies[0].body} {named}"
    assert replies[0].body == replies[1].body
    found = replies[0].tensors()
    scale = max(1, *(tensor.abs().max().item() for tensor in expected.values()))
    for name, tensor in expected.items():
        assert found[name].shape == tensor.shape
        error = np.abs(found[name] - tensor.detach().numpy()).max()
        assert error <= 1e-9 * scale, f"{name} {named}"


@pytest.mark.parametrize("group", range(GROUPS))
def test_random_graphs_have_autograds_gradients(start_daemon, group):
    daemons = [start_daemon("--threads", count, "--data-dir", "none") for count in (1, 3)]
    for number in range(GRAPHS_IN_GROUP):
        check_program(daemons, Dice(f"gradients {ROUND} {group} {number}"))
