"""convctl's commands, against the real daemon."""

import json
import re

import numpy as np
import pytest
from support import checkpoint, wire
from support.arrays import assert_same
from support.convctl import convctl
from support.daemon import ROOT
from support.png import png

RNG = np.random.default_rng(7)
X = RNG.integers(-4, 5, (2, 3, 6, 7)).astype(np.float32)
W = RNG.integers(-4, 5, (4, 3, 3, 3)).astype(np.float32)
Y = np.einsum("nchwij,ocij->nohw", np.lib.stride_tricks.sliding_window_view(X, (3, 3), (2, 3)), W)
JOB = "conv2d", "input=x.npy", "weight=w.npy"
GRAPH = {
    "steps": [
        {"op": "conv2d", "inputs": {"input": "x", "weight": "w"}, "outputs": {"output": "h"}},
        {"op": "relu", "inputs": {"input": "h"}, "outputs": {"output": "y"}},
    ],
    "outputs": ["y"],
}


@pytest.fixture
def ctl(daemon, tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "w.npy", W)
    return lambda *words, **options: convctl(daemon.url, *words, cwd=tmp_path, **options)


def printed(done, name="output"):
    return wire.from_json(json.loads(done.stdout)["outputs"][name])


def test_run_writes_each_format(ctl, tmp_path):
    assert_same(printed(ctl("run", *JOB)), Y)
    readers = {
        "npy": np.load,
        "safetensors": lambda path: wire.unpack(path.read_bytes())["output"],
        "JSON": lambda path: wire.from_json(json.loads(path.read_text())["outputs"]["output"]),
    }
    for extension, read in readers.items():
        ctl("run", *JOB, "stride=1,2", "-o", f"all.{extension}")
        ctl("run", *JOB, "stride=1,2", "-o", f"output=one.{extension}")
        for name in "all", "one":
            assert_same(read(tmp_path / f"{name}.{extension}"), Y[..., ::2])


def test_a_folders_name_may_hold_an_equals_sign(ctl, tmp_path):
    (tmp_path / "runs/lr=0.1").mkdir(parents=True)
    ctl("run", *JOB, "-o", "runs/lr=0.1/y.npy", "-o", "output=runs/lr=0.1/z.npy")
    for result in "runs/lr=0.1/y.npy", "output=runs/lr=0.1/z.npy":
        ctl("compare", *JOB, "--result", result)


def test_run_reads_each_format(ctl, tmp_path):
    np.save(tmp_path / "fortran.npy", np.asfortranarray(X.astype(">f4")))
    (tmp_path / "w.txt").write_text(json.dumps(W.tolist()), encoding="utf-16")
    (tmp_path / "net.safetensors").write_bytes(wire.pack({"a:b": W, "input": X}))
    (tmp_path / "job.safetensors").write_bytes(wire.pack({"input": X, "weight": W}, {"stride": 2}))
    job = {"inputs": {"input": X.tolist(), "weight": W.tolist()}, "params": {"stride": 2}}
    (tmp_path / "job.json").write_text(json.dumps(job))
    for words, expected in [
        (["input=@fortran.npy", "weight=w.txt"], Y),
        (["input=net.safetensors", "weight=net.safetensors:a:b"], Y),
        (["input=x.npy", f"weight={W.tolist()}"], Y),
        (["job.safetensors"], Y[..., ::2, ::2]),
        (["job.json"], Y[..., ::2, ::2]),
        (["stride=1", "job.json"], Y),
        (["job.safetensors", "stride=1"], Y),
    ]:
        assert_same(printed(ctl("run", "conv2d", *words)), expected)


def test_a_number_is_a_tensor_with_no_axes(ctl):
    assert printed(ctl("run", "add", "input=[1,2]", "other=3")).tolist() == [4, 5]


def test_one_run_pipes_into_the_next(ctl):
    for format in "json", "npy", "safetensors":
        first = ctl("run", *JOB, "--format", format, text=False)
        second = ctl("run", "relu", "input=-", input=first.stdout, text=False)
        assert_same(printed(second), np.maximum(Y, 0))


def test_json_without_a_dtype_takes_that_of_a_stored_tensor(ctl):
    ctl("bundle", "put", "ctl-wide", 'one={"dtype":"float64","shape":[1],"data":[1]}')
    assert_same(
        printed(ctl("run", "conv1d", "input=[0.1]", "weight=ctl-wide/one")), np.array([0.1])
    )
    ctl("bundle", "delete", "ctl-wide")


def test_named_outputs_are_asked_for_and_split(ctl, tmp_path):
    pool = "run", "max_pool1d", "input=[1,5,7,2]", "kernel_size=2"
    ctl(*pool, "-o", "indices=i.npy", "-o", "output=y.npy")
    assert_same(np.load(tmp_path / "i.npy"), np.array([1, 2]))
    assert_same(np.load(tmp_path / "y.npy"), np.float32([5, 7]))
    assert "-o NAME=FILE" in ctl(*pool, "return_indices=true", "-o", "y.npy", status=1).stderr


def test_plan_takes_files_or_shapes(ctl):
    plan = json.loads(
        ctl("plan", "conv2d", "input=80x3x9x9", "weight=w.npy", "bias=4x", "stride=2").stdout
    )
    assert plan["outputs"] == {"output": {"dtype": "float32", "shape": [80, 4, 4, 4]}}
    assert plan["flops"] == 2 * 80 * 4 * 16 * 27


def test_ops_lists_and_describes(ctl, daemon):
    catalog = daemon.get("/v1/ops").json()
    assert json.loads(ctl("ops", "--json").stdout) == catalog
    listed = [line.split()[0] for line in ctl("ops").stdout.splitlines()]
    assert listed == [op["name"] for op in catalog["ops"]]
    assert re.search(r"^  groups .* Default: 1\.$", ctl("ops", "conv2d").stdout, re.MULTILINE)


def test_a_checkpoint_is_stored_and_fetched_as_it_is(ctl, tmp_path):
    file = wire.pack({"odd": np.uint8([1, 2, 3]), "w": W}, metadata={"params": "11M"})
    (tmp_path / "net.safetensors").write_bytes(file)
    ctl("bundle", "put", "ctl-net", "net.safetensors")
    assert f"ctl-net tensors 2 {len(file)}" in " ".join(ctl("bundle", "list").stdout.split())
    assert_same(printed(ctl("run", "conv2d", "input=x.npy", "weight=ctl-net/w")), Y)
    assert ctl("bundle", "get", "ctl-net", text=False).stdout == file
    ctl("bundle", "get", "ctl-net", "-o", "w=back.npy")
    assert_same(np.load(tmp_path / "back.npy"), W)
    ctl("bundle", "delete", "ctl-net")
    assert "404 not_found" in ctl("bundle", "delete", "ctl-net", status=1).stderr


def test_a_graph_runs_from_its_file_and_as_a_model(ctl, tmp_path):
    (tmp_path / "graph.json").write_text(json.dumps(GRAPH))
    assert_same(printed(ctl("graph", "graph.json", "x=x.npy", "w=w.npy"), "y"), np.maximum(Y, 0))
    ctl("bundle", "put", "ctl-model", "graph.json", "w=w.npy")
    assert_same(printed(ctl("graph", "ctl-model", f"x={X.tolist()}"), "y"), np.maximum(Y, 0))
    plan = json.loads(ctl("plan", "graph", "ctl-model", "x=9x3x5x5").stdout)
    assert plan["outputs"]["y"]["shape"] == [9, 4, 3, 3]
    ctl("bundle", "delete", "ctl-model")


def stored_file(daemon, name):
    file = daemon.get(f"/v1/bundles/{name}").body
    header = json.loads(file[8 : 8 + int.from_bytes(file[:8], "little")])
    metadata = {key: json.loads(text) for key, text in header.pop("__metadata__").items()}
    tensors = wire.unpack(file)
    return metadata, {name: (header[name]["dtype"], tensors[name].tolist()) for name in header}


def test_a_fetched_model_can_be_stored_again_from_any_format(ctl, daemon, tmp_path):
    tensors = {
        "w": {"dtype": "bfloat16", "shape": [1, 2], "data": [1.5, -3e38]},
        "steps": {"dtype": "uint64", "shape": [], "data": [2**64 - 1]},
    }
    job = {"inputs": tensors, "graph": GRAPH, "params": {"stride": 2}}
    daemon.request("PUT", "/v1/bundles/ctl-a", job)
    original = stored_file(daemon, "ctl-a")
    assert original[0]["graph"] == GRAPH and original[1]["w"][0] == "BF16"
    ctl("bundle", "get", "ctl-a", "-o", "a.json", "-o", "a.safetensors")
    for file in "a.json", "a.safetensors":
        ctl("bundle", "put", "ctl-b", file)
        assert stored_file(daemon, "ctl-b") == original
    daemon.request("PUT", "/v1/bundles/ctl-b", (tmp_path / "a.json").read_bytes())
    assert stored_file(daemon, "ctl-b") == original
    for name in "ctl-a", "ctl-b":
        ctl("bundle", "delete", name)


def test_metadata_that_json_cannot_hold_is_not_dropped(ctl, daemon, tmp_path):
    daemon.request("PUT", "/v1/bundles/ctl-c", wire.pack({"w": W}, metadata={"licence": "MIT"}))
    assert '"licence"' in ctl("bundle", "get", "ctl-c", "-o", "c.json", status=1).stderr
    assert not (tmp_path / "c.json").exists()
    assert_same(printed(ctl("bundle", "get", "ctl-c", "-o", "w=-", "--format", "json"), "w"), W)
    ctl("bundle", "delete", "ctl-c")


def test_an_unused_float8_tensor_blocks_nothing(ctl, tmp_path):
    (tmp_path / "net.safetensors").write_bytes(checkpoint.FILE)
    ctl("bundle", "put", "ctl-d", "net.safetensors")
    assert ctl("bundle", "get", "ctl-d", text=False).stdout == checkpoint.FILE
    assert printed(ctl("run", "relu", "input=net.safetensors:w")).tolist() == [1, 0]
    for command in "run", "plan":
        assert "float8" in ctl(command, "relu", "input=net.safetensors:odd", status=1).stderr
    assert "odd has the dtype F8" in ctl("bundle", "get", "ctl-d", "-o", "d.json", status=1).stderr
    ctl("bundle", "delete", "ctl-d")


def test_no_integer_in_json_is_rounded(ctl, tmp_path):
    times = [1700000001, 1700000002, 1700000004]
    np.save(tmp_path / "t.npy", times)
    np.save(tmp_path / "d.npy", np.float32([-1, 1]))
    ctl("bundle", "put", "ctl-e", f"t={times}", "d=[-1,1]")
    for data in times, "t.npy", "ctl-e/t":
        for weight in "[-1,1]", "d.npy", "ctl-e/d":
            done = ctl("run", "conv1d", f"input={data}", f"weight={weight}")
            assert printed(done).tolist() == [1, 2]
    assert printed(ctl("run", "relu", "input=ctl-e/d")).dtype == np.float32
    ctl("bundle", "delete", "ctl-e")
    assert printed(ctl("run", "add", f"input={2**24 + 1}", "other=0.1")) == 2**24 + 1.1
    assert printed(ctl("run", "relu", f"input={2**24 + 1}", "dtype=float32")) == 2**24
    assert "rounded" in ctl("run", "relu", f"input={2**53 + 1}", status=1).stderr


def test_a_param_may_be_written_as_a_tuple(ctl):
    pooled = ctl("run", "max_pool2d", "input=[[1,2,4,3]]", "kernel_size=(1,2)", "stride=(1, 2)")
    assert printed(pooled).tolist() == [[2, 4]]


def test_bench_times_a_job_of_shapes(ctl):
    job = "bench", "conv2d", "input=1x8x16x16", "weight=8x8x3x3", "-n", 3
    report = json.loads(ctl(*job, "--json").stdout)
    assert (report["runs"], report["flops"]) == (3, 2 * 8 * 14 * 14 * 72)
    compute, total = report["compute_ms"], report["end_to_end_ms"]
    assert 0 < compute["best"] <= compute["median"] <= compute["worst"] <= total["worst"]
    assert "GFLOP/s" in ctl(*job).stdout


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        ("rnu conv2d", 2, 'the nearest is "run"'),
        ("run input=x.npy", 2, "name the op first"),
        ("run relu x.npy", 2, "such as input=x.npy"),
        ("run relu input=x.npy input=w.npy", 2, "input is given twice"),
        ("run relu input=2x2", 2, "only plan and bench"),
        ("run relu input=x.npy -o y.gif", 2, "--format"),
        ("run relu input=x.npy --retries many", 2, "--retries must be a number"),
        ("plan relu input=x.npy -o y.npy", 2, "plan takes no --output"),
        ("health --frobnicate", 2, "unknown option --frobnicate"),
        ("run relu input=missing.npy", 1, "missing.npy: No such file"),
        ("run relu input=missing.jpg", 1, "missing.jpg: No such file"),
        ("graph net x=missing", 1, "missing: No such file"),
        ("run relu input=cut.npy", 1, "needs 1008 bytes"),
        ("run relu input=cut.png", 1, "cut.png: the PNG file is damaged or cut short"),
        ("run relu input=arrays.npz:x", 1, 'no tensor "x"'),
        ("run relu input=[[1,2],[3]]", 1, "convctl: input: the array is ragged"),
        ("run relu input=x.npy -o y.png", 1, "output is [2,3,6,7]"),
        ("run relu input=x.npy -o /dev/full", 1, "No space left"),
        ("run conv2 input=x.npy", 1, "conv2d"),
        ("run conv2d input=x.npy weight=w.npy strid=a&b#c", 1, "at params.strid"),
        ("run conv2d input=x.npy weight=w.npy groups=3", 1, "422 invalid_"),
        ("bundle put a/../b w=w.npy", 1, "422 invalid_param"),
        ("bundle put ctl-none w=w.npy v=other/w", 1, '"v" is neither'),
    ],
)
def test_a_mistake_is_named_and_leaves_no_file(ctl, tmp_path, words, status, said):
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-1])
    (tmp_path / "cut.png").write_bytes(png([[1, 2]], 2, 8, 0)[:45])
    np.savez(tmp_path / "arrays.npz", X)
    before = set(tmp_path.iterdir())
    assert said in ctl(*words.split(), status=status).stderr
    assert set(tmp_path.iterdir()) == before


def test_the_manual_has_every_command_and_option(ctl):
    manual = (ROOT / "clients/c/convctl.1").read_text().replace("\\-", "-").replace('"', "")
    commands, options = ctl("--help").stdout.split("Options:")
    names = re.findall(r"^  ([a-z]+(?: [a-z]+)?) ", commands.split("A JOB")[0], re.MULTILINE)
    assert len(names) > 10
    for name in names:
        assert re.search(rf"^\.B[IR]? {name}\b", manual, re.MULTILINE), name
    for option in re.findall(r"--[a-z-]+", options):
        assert option in manual


def test_the_listing_says_which_files_are_not_loaded(start_daemon, tmp_path):
    (tmp_path / "broken.safetensors").write_text("junk")
    url = start_daemon("--data-dir", tmp_path).url
    convctl(url, "bundle", "put", "good", "w=[1]")
    _, broken, good = convctl(url, "bundle", "list").stdout.splitlines()
    assert "damaged: it is not a file with a safetensors header" in broken
    assert good.startswith("good") and good.endswith("ready")
