"""Checks a daemon's GPU against the worked cases and its own reference algorithm, then times it."""

import argparse
import json
import os
import sys
from collections import Counter

import numpy as np
from gpu import jobs, layers, networks, timing
from gpu.comparison import differs
from support import graphs, wire
from support.daemon import ROOT, Daemon


def worked_case_faults(daemon):
    for path in sorted((ROOT / "tests/cases").glob("*.json")):
        for case in json.loads(path.read_text()):
            reply = daemon.post(f"/v1/ops/{case['op']}", case["request"])
            if reply.status != case.get("error", {"status": 200})["status"]:
                yield f"{case['about']}: {reply.body}"
                continue
            for name, expected in case.get("outputs", {}).items():
                if not np.array_equal(reply.tensors()[name], wire.from_json(expected), True):
                    yield f"{case['about']}: {name} is {reply.tensors()[name]}"


class RandomJobs:
    def __init__(self, daemon):
        self.daemon, self.faults, self.places = daemon, [], Counter()

    def compare(self, seed, op, inputs, params):
        """Gives the reference's results, or None for a job that is not valid."""
        body = wire.pack(inputs, params)
        reference = self.daemon.post(f"/v1/ops/{op}?algorithm=reference", body, graphs.BINARY)
        if reference.status == 422:
            return None
        plan = self.daemon.post(f"/v1/plan/{op}", body, graphs.BINARY).json()
        self.places[plan["device"].split(":")[0], plan["algorithm"]] += 1
        reply, again = (self.daemon.post(f"/v1/ops/{op}", body, graphs.BINARY) for _ in range(2))
        expected = reference.tensors()
        if reply.status != 200 or reply.body != again.body:
            wrong = f"status {reply.status}, or bytes that change from run to run"
        else:
            wrong = [
                name for name, each in reply.tensors().items() if differs(each, expected[name])
            ]
        if wrong:
            shapes = {name: f"{each.dtype}{list(each.shape)}" for name, each in inputs.items()}
            self.faults.append(f"seed {seed}: {op} {shapes} {json.dumps(params)}: {wrong}")
        return expected

    def run(self, seeds):
        for seed in seeds:
            draw = jobs.Draw(seed)
            forward = jobs.forward_job(draw)
            if results := self.compare(seed, *forward):
                for backward in jobs.backward_jobs(draw, *forward, results):
                    assert self.compare(seed, *backward), backward
        return self


def report_faults(daemon, cpu, seeds, layer_jobs, nets):
    random_jobs = RandomJobs(daemon).run(range(seeds))
    faults = [*worked_case_faults(daemon), *random_jobs.faults]
    faults += [fault for job in layer_jobs for fault in layers.broken_promises(daemon, job)]
    faults += [fault for network in nets for fault in network.faults(daemon, cpu)]
    print(*faults, daemon.log(), sep="\n")
    print(f"{len(faults)} mismatches. Random jobs ran as {dict(random_jobs.places)}.")
    return faults


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seeds", type=int, default=2000)
    parser.add_argument("--layers", default="", help="a pattern for the layers to check and time")
    parser.add_argument("--batch", type=int, default=8, help="of the networks' inputs")
    parser.add_argument("--side", type=int, default=224, help="the same; a multiple of 32")
    parser.add_argument("--time-only", action="store_true")
    options = parser.parse_args()
    libraries = {"LD_LIBRARY_PATH": os.environ.get("DAEMON_LIBRARY_PATH", "")}
    nets = [networks.Network(make, options.batch, options.side) for make in networks.ARCHITECTURES]
    with (
        Daemon("--device", options.device, "--log-level", "error", env=libraries) as daemon,
        Daemon(env=libraries) as cpu,
    ):
        layer_jobs = list(layers.layer_jobs(daemon, options.layers))
        faults = (
            [] if options.time_only else report_faults(daemon, cpu, options.seeds, layer_jobs, nets)
        )
        timing.print_table(daemon, options.device, layer_jobs, nets)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
