"""Layers and networks on a GPU, beside PyTorch if it has one. Both count the copies to and from
the host. PyTorch runs under convd's rules (determinism, and no TF32), and under its defaults."""

import re
import time
from statistics import geometric_mean

from support import graphs

ROUNDS, RUNS_IN_A_TURN = 3, 4
# Whether it keeps convd's rules, and whether its memory is pinned.
PEERS = {
    "PyTorch under convd's rules": (True, False),
    "the same from pinned memory": (True, True),
    "PyTorch's defaults": (False, False),
}


def load_torch():
    try:
        import torch
    except ImportError:
        return None
    return torch if torch.cuda.is_available() else None


def convd_contender(daemon, path, body):
    def seconds():
        reply = daemon.post(f"{path}?stream=false", body, graphs.BINARY)
        assert reply.status == 200, reply.body
        return float(re.search(r"compute;dur=([\d.]+)", reply.headers["Server-Timing"])[1]) / 1000

    return seconds


def under_rules(torch, strict, contender):
    def seconds():
        torch.backends.cudnn.deterministic, torch.backends.cudnn.allow_tf32 = strict, not strict
        return contender()

    return seconds


def torch_network(torch, device, network, pinned):
    """Its weights stay on the GPU, as a stored model's do."""
    weights = {name: torch.from_numpy(each).to(device) for name, each in network.weights.items()}
    host = torch.from_numpy(network.x).pin_memory() if pinned else torch.from_numpy(network.x)

    def seconds():
        start = time.perf_counter()
        with torch.inference_mode():
            network.in_torch(torch, weights | {"x": host.to(device, non_blocking=True)}).cpu()
        return time.perf_counter() - start

    return seconds


def torch_contender(torch, device, job, pinned):
    """Its host buffers are made beforehand. For gradients, the forward pass that autograd needs is
    left out of the time."""
    place = torch.Tensor.pin_memory if pinned else torch.Tensor.cpu
    host = {name: place(torch.from_numpy(values)) for name, values in job.tensors.items()}
    function, targets = getattr(torch.nn.functional, job.layer["op"]), []

    def now():
        torch.cuda.synchronize(device)
        return time.perf_counter()

    def seconds():
        start = now()
        given = {name: values.to(device, non_blocking=True) for name, values in host.items()}
        gradient = given.pop("grad_output", None)
        if gradient is None:
            results = [function(*given.values(), **job.layer["params"])]
        else:
            start -= now()
            arguments = [each.requires_grad_() for each in given.values()]
            output = function(*arguments, **job.layer["params"])
            start += now()
            results = torch.autograd.grad(output, arguments, gradient)
        if not targets:
            targets.extend(place(result.cpu()) for result in results)
        for target, result in zip(targets, results, strict=True):
            target.copy_(result, non_blocking=True)
        return now() - start

    return seconds


def race(contenders):
    turns = [
        [min(contender() for _ in range(RUNS_IN_A_TURN)) for contender in contenders]
        for _ in range(ROUNDS)
    ]
    return [min(times) for times in zip(*turns, strict=True)]


def rows_of(daemon, jobs, networks):
    """Each with its class, its plan, convd's contender, and what makes PyTorch's."""
    for job in jobs:
        plan = daemon.post(f"/v1/plan/{job.op}", job.body(), graphs.BINARY).json()
        ours = convd_contender(daemon, f"/v1/ops/{job.op}", job.body())
        kind = f"{job.layer['class']} layers"
        yield [job.layer["name"], job.op, plan["device"]], kind, ours, torch_contender, job
    for network in networks:
        network.store(daemon)
        body = graphs.body({"x": network.x})
        plan = daemon.post("/v1/plan/graph/network", body, graphs.BINARY).json()
        ours = convd_contender(daemon, "/v1/graph/network", body)
        yield [network.name, "graph", plan["device"]], "networks", ours, torch_network, network


def print_table(daemon, device, jobs, networks):
    torch, ratios = load_torch(), {}
    print(f"{torch.cuda.get_device_name(device)}, PyTorch {torch.__version__}" if torch else "")
    columns = ["Job", "Op", "Device", "convd, ms", *(PEERS if torch else ())]
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for cells, kind, contender, make_peer, job in rows_of(daemon, jobs, networks):
        peers = [
            under_rules(torch, strict, make_peer(torch, device, job, pinned))
            for strict, pinned in (PEERS.values() if torch else ())
        ]
        ours, *theirs = times = race([contender, *peers])
        print("|", " | ".join(cells + [f"{seconds * 1e3:.2f}" for seconds in times]), "|")
        ratios.setdefault(kind, []).append([each / ours for each in theirs])
    for kind, rows in ratios.items():
        for peer, column in zip(PEERS, zip(*rows, strict=True), strict=False):
            mean = geometric_mean(column)
            print(f"Speed on {kind} to {peer}: {mean:.2f}x, and at worst {min(column):.2f}x.")
