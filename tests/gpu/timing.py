"""The benchmark layers on a GPU, beside PyTorch if it has one. Both count the copies to and from
the host, use only deterministic algorithms, and keep float32's precision."""

import re
import time
from statistics import geometric_mean

from support import graphs

ROUNDS, RUNS_IN_A_TURN = 3, 4


def load_torch():
    try:
        import torch
    except ImportError:
        return None
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False
    return torch if torch.cuda.is_available() else None


def convd_contender(daemon, job):
    body = job.body()

    def seconds():
        reply = daemon.post(f"/v1/ops/{job.op}?stream=false", body, graphs.BINARY)
        assert reply.status == 200, reply.body
        return float(re.search(r"compute;dur=([\d.]+)", reply.headers["Server-Timing"])[1]) / 1000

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


def print_table(daemon, device, jobs):
    torch, ratios = load_torch(), {}
    print(f"{torch.cuda.get_device_name(device)}, PyTorch {torch.__version__}" if torch else "")
    columns = ["Layer", "Op", "Device", "Algorithm", "convd, ms"]
    columns += ["PyTorch, ms", "From pinned memory, ms"] if torch else []
    print("|", " | ".join(columns), "|\n" + "|---" * len(columns) + "|")
    for job in jobs:
        plan = daemon.post(f"/v1/plan/{job.op}", job.body(), graphs.BINARY).json()
        peers = [torch_contender(torch, device, job, pinned) for pinned in (False, True) if torch]
        ours, *theirs = times = race([convd_contender(daemon, job), *peers])
        cells = [job.layer["name"], job.op, plan["device"], plan["algorithm"]]
        print("|", " | ".join(cells + [f"{seconds * 1e3:.2f}" for seconds in times]), "|")
        ratios.setdefault(job.layer["class"], []).append([each / ours for each in theirs])
    for kind, rows in ratios.items():
        for memory, column in zip(("ordinary", "pinned"), zip(*rows, strict=True), strict=False):
            print(
                f"Speed on {kind} layers to PyTorch's from {memory} memory: "
                f"{geometric_mean(column):.2f}x, and at worst {min(column):.2f}x."
            )
