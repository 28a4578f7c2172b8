"""convctl cases and check: golden cases against plain NumPy, and kernels with known bugs."""

import json
import os
import shutil
import signal
import subprocess
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pytest
from support import oracle
from support.commands import output_of, wait_until
from support.convctl import convctl
from support.daemon import BUILD, ROOT

NO_DAEMON = "unix:no-daemon"


@pytest.fixture
def cases(daemon, tmp_path):
    """Writes tmp_path/cases, and gives the index's entries."""

    def write(op, *words, count=20):
        convctl(daemon.url, "cases", op, *words, "--count", count, "-o", "cases", cwd=tmp_path)
        return json.loads((tmp_path / "cases/index.json").read_text())["cases"]

    return write


@pytest.fixture
def check(tmp_path):
    def run(*command, options=("--json",), status=3):
        words = "check", "cases", *options, "--", *command
        done = convctl(NO_DAEMON, *words, cwd=tmp_path, status=status, env={"TMPDIR": tmp_path})
        assert not list(tmp_path.glob("convctl-*"))
        return json.loads(done.stdout) if "--json" in options else done.stdout

    return run


def load(tmp_path, case, kind, key="file"):
    folder = tmp_path / "cases" / case["name"]
    return {name: np.load(folder / entry[key]) for name, entry in case[kind].items()}


def with_bias(y, bias):
    return {"output": y if bias is None else y + bias.reshape(-1, *[1] * (y.ndim - 2))}


def max_pool(input, return_indices, **params):
    return dict(zip(["output", "indices"][: 1 + return_indices], oracle.max_pool(input, **params)))


def avg_pool(input, **params):
    out, matrix = oracle.average_matrix(input.shape[2:], **params)
    return {"output": (oracle.planes(input) @ matrix).reshape(*input.shape[:2], *out)}


def conv_backward(input, weight, grad_output, outputs, **params):
    gradients = oracle.conv_backward(grad_output, input, weight, **params)
    return dict(zip(outputs, gradients))


def gemm(a, b, trans_a, trans_b, alpha, beta, c=0):
    return {"output": alpha * (a.T if trans_a else a) @ (b.T if trans_b else b) + beta * c}


def conv(input, weight, bias=None, **params):
    return with_bias(oracle.conv(input, weight, **params), bias)


def conv_transpose(input, weight, bias=None, **params):
    return with_bias(oracle.conv_transpose(input, weight, **params), bias)


def conv_nhwc(input, weight, layout, weight_layout, **rest):
    y = conv(np.moveaxis(input, -1, 1), weight.transpose(3, 2, 0, 1), **rest)["output"]
    return {"output": oracle.channels_last(y)}


@pytest.mark.parametrize(
    ("op", "limits", "plain"),
    [
        ("conv1d", ["padding_mode=zeros,reflect"], conv),
        ("conv3d", ["kernel_size=1..3", "channels=1..4"], conv),
        ("conv2d", ["layout=NHWC", "weight_layout=hwio"], conv_nhwc),
        ("conv2d_backward", ["outputs=grad_input,grad_weight"], conv_backward),
        ("conv_transpose1d", [], conv_transpose),
        ("max_pool2d", ["size=1..9", "data=ties,nonfinite"], max_pool),
        ("adaptive_max_pool1d", [], max_pool),
        ("avg_pool1d", [], avg_pool),
        ("gemm", [], gemm),
        ("im2col", [], lambda input, **params: {"output": oracle.im2col(input, **params)}),
        ("mul", [], lambda input, other: {"output": input * other}),
    ],
)
def test_the_results_are_those_of_plain_loops(cases, tmp_path, op, limits, plain):
    for case in cases(op, *limits, count=12):
        inputs, golden = load(tmp_path, case, "inputs"), load(tmp_path, case, "outputs")
        assert {array.dtype.name for array in inputs.values()} == {"float32"}
        expected = plain(**{k: v.astype("f8") for k, v in inputs.items()}, **case["params"])
        assert golden.keys() == expected.keys()
        for name, array in golden.items():
            assert array.dtype == ("int64" if name == "indices" else "float64")
            assert array.shape == expected[name].shape
            np.testing.assert_allclose(array, expected[name], 1e-11, 1e-11)


def test_every_op_has_cases_that_the_daemons_float32_kernels_pass(cases, daemon, tmp_path):
    for op in (each["name"] for each in daemon.get("/v1/ops").json()["ops"]):
        if "1d" in op or "3d" in op:
            continue
        for case in cases(op, count=int(os.environ.get("CASES_PER_OP", 2))):
            mine = daemon.run(op, load(tmp_path, case, "inputs"), **case["params"])
            for name, exact in load(tmp_path, case, "outputs").items():
                file = case["outputs"][name].get("bound_file")
                bound = np.load(tmp_path / "cases" / case["name"] / file) if file else 0
                with np.errstate(invalid="ignore"):
                    error = abs(mine[name].astype("f8") - exact)
                assert ((mine[name] == exact) | (error <= bound)).all(), case


def test_a_pools_edges_are_there_and_rightly_named(cases, tmp_path):
    seen = set()
    for case in cases("max_pool1d", "return_indices=true", count=40):
        params, x = case["params"], load(tmp_path, case, "inputs")["input"]
        indices = load(tmp_path, case, "outputs")["indices"]
        (before, after), (step,) = params["padding"][0], params["stride"]
        room = x.shape[2] + before + after - (params["kernel_size"][0] - 1) * params["dilation"][0]
        is_cut, has_more = (room - 1) % step > 0, indices.shape[2] > (room - 1) // step + 1
        edges = {
            "empty window": (indices == -1).any(),
            "uneven padding": before != after,
            "odd size": x.shape[2] % 2 == 1,
            "partial last window": has_more,
            "last window that ceil_mode drops": params["ceil_mode"] and is_cut and not has_more,
            "data=ties": (x == x.round()).all() and x.any(),
        }
        present = {name for name, holds in edges.items() if holds}
        assert present == edges.keys() & case["traits"] or not x.any()
        seen |= present
    assert seen == edges.keys()


def test_limits_hold_and_are_used_up(cases):
    limits = "size=5..9:2 batch=1 channels=8,16 out_channels=4 groups=1,2 kernel_size=1,3 stride=2"
    rest = "dilation=1 padding=0..1 uneven_padding=false square=true bias=false dtype=float16"
    made = cases("conv2d", *limits.split(), *rest.split(), count=30)

    def values(kind, name, part):
        return {tuple(case[kind][name]["shape"][part]) for case in made}

    assert values("inputs", "input", slice(2)) == {(1, 8), (1, 16)}
    assert set().union(*values("inputs", "input", slice(2, 4))) == {5, 7, 9}
    assert values("inputs", "weight", slice(2, 4)) == {(1, 1), (3, 3)}
    assert values("outputs", "output", slice(2)) == {(1, 4)}
    assert {(case["dtype"], *case["inputs"]) for case in made} == {("float16", "input", "weight")}
    assert {json.dumps(case["params"], sort_keys=True) for case in made} == {
        json.dumps({"dilation": [1, 1], "groups": g, "padding": [[p, p]] * 2, "stride": [2, 2]})
        for g in (1, 2)
        for p in (0, 1)
    }


@pytest.mark.parametrize("op", ["conv1d", "conv_transpose1d"])
def test_same_padding_and_a_long_depthwise_filter(cases, op):
    for case in cases(op, "padding=same", "kernel_size=101", "groups=depthwise", count=6):
        (_, channels, size), (step,) = case["inputs"]["input"]["shape"], case["params"]["stride"]
        wanted = -(-size // step) if op == "conv1d" else size * step
        assert case["outputs"]["output"]["shape"][2] == wanted
        assert case["params"]["groups"] == channels


def test_a_seed_repeats_and_new_cases_replace_only_the_old(cases, tmp_path):
    def files():
        return {path: path.read_bytes() for path in tmp_path.glob("cases/*/*")}

    first = cases("conv2d", "--seed", 7, count=8), files()
    (tmp_path / "cases/notes.txt").write_text("mine")
    assert cases("conv2d", "--seed", 8, count=12)[:8] != first[0]
    assert (cases("conv2d", "--seed", 7, count=8), files()) == first
    assert (tmp_path / "cases/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("conv2d strides=1", 'no limit "strides"'),
        ("conv2d stride=0", "stride can't be 0"),
        ("conv2d stride=3..1", "a range is"),
        ("conv2d size=1..99999999999999999999", "a range is"),
        ("conv2d bias=maybe", "bias can't be maybe"),
        ("conv2d size=2 kernel_size=3 padding=0", "no case of conv2d fits"),
        ("conv3d size=16000000 kernel_size=16000000 dilation=16000000", "no case of conv3d fits"),
        ("max_pool1d ceil_mode=often", "ceil_mode"),
        ("conv2d dtype=float32,bfloat16", "--format raw"),
        ("conv2d --format png", "npy or raw"),
    ],
)
def test_bad_limits_are_named_and_keep_the_old_cases(cases, daemon, tmp_path, words, said):
    cases("relu", count=1)
    before = sorted(tmp_path.rglob("*"))
    done = convctl(daemon.url, "cases", *words.split(), "-o", "cases", cwd=tmp_path, status=2)
    assert said in done.stderr
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("flag", ["-UFIXED", "-DFIXED"])
def test_the_examples_bug_is_found(cases, check, tmp_path, flag):
    output_of("cc", flag, "-o", tmp_path / "kernel", ROOT / "clients/c/example_kernel.c")
    made = cases("conv2d", "--format", "raw", count=40)
    if flag == "-DFIXED":
        assert check("./kernel", options=(), status=0) == "ok: all 40 cases of conv2d pass\n"
        return
    report = check("./kernel", options=("--json", "--junit", "report.xml"))
    failed = [case for case, result in zip(made, report["cases"]) if not result["ok"]]
    assert all(len(set(case["params"]["padding"][1])) == 2 for case in failed)
    assert [(p["with"], p["failed"]) for p in report["patterns"]] == [
        (["uneven padding"], len(failed))
    ]

    def elements(case):
        return sum(np.prod(t["shape"]) for t in (case["inputs"] | case["outputs"]).values())

    assert report["smallest"] == min(failed, key=elements)
    suite = ET.parse(tmp_path / "report.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("40", str(len(failed)))
    assert [t.get("name") for t in suite.findall("*[failure]")] == [c["name"] for c in failed]


def answer_with(tmp_path, made, change):
    """A command whose results are the golden ones, after `change`."""
    for case in made:
        mine = np.float32(load(tmp_path, case, "outputs")["output"])
        change(case, mine)
        np.save(tmp_path / "cases" / case["name"] / "mine.npy", mine)
    return "sh", "-c", 'cp "$1/mine.npy" "$2/output.npy"', "sh"


def test_two_bugs_are_told_apart_and_their_place_is_found(cases, check, tmp_path):
    def spoil(case, mine):
        traits = set(case["traits"])
        mine[..., -1] += 9 * ({"bias", "dilation > 1"} <= traits or "data=negative" in traits)

    command = answer_with(tmp_path, cases("conv1d", count=80), spoil)
    report = check(*command)
    found = {(frozenset(p["with"]), p["passed"]) for p in report["patterns"]}
    assert found == {(frozenset({"bias", "dilation > 1"}), 0), (frozenset({"data=negative"}), 0)}
    assert report["places"] == [{"output": "output", "axis": 2, "index": "last"}]


def test_each_element_has_its_stored_bound(cases, check, tmp_path):
    made = cases("conv2d", "data=uniform", "bias=false", "padding=0", count=4)
    for share, status in (0.9, 0), (1.1, 3):

        def nudge(case, mine, share=share):
            inputs = {k: abs(v) for k, v in load(tmp_path, case, "inputs").items()}
            bound = load(tmp_path, case, "outputs", "bound_file")["output"]
            assert (bound >= 0.99e-4 * conv(**inputs, **case["params"])["output"]).all()
            assert (bound <= 1.01e-4 * inputs["weight"].sum((1, 2, 3))[:, None, None]).all()
            mine.flat[-1] += share * bound.flat[-1]

        command = answer_with(tmp_path, made, nudge)
        assert check(*command, status=status)["failed"] == (4 if status else 0)
    check(*command, options=("--tolerance", "0.5"), status=0)


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("printf '<\\033[2J&\\377\\0\\357\\277\\277]]>'; exit 4", "exited with status 4"),
        ("kill -KILL $$", "killed by signal 9"),
        ("sleep 60", "stopped after 0.2 s"),
        ("true", "output.npy: it is missing"),
        ('echo 1 >"$2/output.npy"', "not in NumPy's format"),
        ('head -c -1 "$1/expected_output.npy" >"$2/output.npy"', "output.npy: "),
        ('cp "$1/weight.npy" "$2/output.npy"', "but should be"),
    ],
)
def test_a_program_that_goes_wrong_fails_its_case(cases, check, tmp_path, script, said):
    cases("conv1d", "size=9", "kernel_size=2", "padding=0", "stride=1", count=1)
    options = "--junit", "report.xml", "--timeout", 0.2 if "sleep" in script else 60
    report = check("sh", "-c", script, "sh", options=options)
    assert said in report and "\033" not in report
    assert said in ET.parse(tmp_path / "report.xml").find(".//failure").get("message")


def test_a_result_is_never_an_earlier_cases(cases, check):
    cases("relu", "size=3", "data=negative", count=2)
    once = '[ "$1" != cases/0000 ] || cp "$1/expected_output.npy" "$2/output.npy"'
    assert [case["ok"] for case in check("sh", "-c", once, "sh")["cases"]] == [True, False]


def test_an_interrupt_stops_the_program_too(cases, tmp_path):
    cases("relu", count=1)
    command = BUILD / "convctl", "check", "cases", "--", "sh", "-c", "sleep 60 & echo $! >pid; wait"
    pid, env = tmp_path / "pid", {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, cwd=tmp_path, env=env) as running:
        wait_until(lambda: pid.exists() and pid.read_text())
        running.terminate()
    assert running.returncode == -signal.SIGTERM and not list(tmp_path.glob("convctl-*"))
    wait_until(lambda: not Path(f"/proc/{pid.read_text().strip()}/cwd").exists(), 20)


def test_a_broken_folder_or_command_is_an_error_and_no_verdict(cases, daemon, tmp_path):
    def refusal(*words):
        return convctl(daemon.url, *words, cwd=tmp_path, status=1).stderr

    assert "'convctl cases' writes it" in refusal("check", "cases", "true")
    (made,) = cases("relu", count=1)
    assert "./absent: No such file" in refusal("check", "cases", "./absent")
    shutil.move(tmp_path / "cases/0000/expected_output.npy", tmp_path / "y.npy")
    copy = "--", "sh", "-c", 'cp y.npy "$2/output.npy"', "sh"
    assert "expected_output.npy: it is missing" in refusal("check", "cases", *copy)
    made["inputs"]["input"]["file"] = "../../y.npy"
    (tmp_path / "cases/index.json").write_text(json.dumps({"cases": [made]}))
    assert "case 0 is not as" in refusal("cases", "relu", "-o", "cases")
    assert (tmp_path / "y.npy").exists()
