"""The JavaScript client, in Node, against the real daemon."""

import json

import numpy as np
from support import checkpoint, onnx_file
from support.commands import output_of
from support.daemon import ROOT
from support.faulty_proxy import FaultyProxy
from support.png import png

PRELUDE = f"""
import assert from "node:assert/strict";
import {{ Client, ConvdError }} from {json.dumps((ROOT / "clients/js/convd.js").as_uri())};
const client = new Client();
const vector = (...values) => ({{ shape: [values.length], data: new Float32Array(values) }});
const long = {{ shape: [1000], data: new Float32Array(1000).fill(2) }};
"""


def node(url, program, token=""):
    command = ["node", "--input-type=module", "--eval", PRELUDE + program]
    output_of(*command, env={"CONVD_URL": url, "CONVD_TOKEN": token}, timeout=120)


def test_jobs_and_plans(daemon):
    program = """
    const input = { shape: [3], data: new Uint8ClampedArray([9, 1, 2, 4]).subarray(1) };
    const weight = { shape: [2], data: new Float64Array([1, -1]) };
    let times;
    const onTiming = (given) => (times = given);
    assert.deepEqual(await client.run("conv1d", { input, weight, bias: null }, {}, { onTiming }),
      { output: { dtype: "float64", shape: [2], data: new Float64Array([-1, -2]) } });
    assert.deepEqual(Object.keys(times), ["queue", "compute"]);

    const pooled = await client.run("max_pool1d", { input: vector(1, NaN, 5, 2) },
      { kernel_size: 2, return_indices: true }, { timeout: 60 });
    assert.deepEqual([...pooled.output.data, ...pooled.indices.data], [NaN, 5, 1n, 2n]);
    const padded = await client.run("pad", { input: vector(1) }, { pad: [1, 0], value: -Infinity });
    assert.deepEqual([...padded.output.data], [-Infinity, 1]);

    const pad = new BigInt64Array([0n, 1n]);
    const typed = await client.run("pad", { input: vector(1) }, { pad }, { timeout: null });
    assert.deepEqual([...typed.output.data], [1, 0]);

    const { output: half } = await client.run("relu", { input: vector(1) }, { dtype: "float16" });
    assert.deepEqual(half.data, new Uint16Array([0x3c00]));
    const sum = await client.run("add", { input: half, other: vector(2) });
    assert.deepEqual([...sum.output.data], [3]);

    const plan = await client.plan("conv1d", { input: { shape: [99] }, weight }, { stride: 2 });
    assert.deepEqual(plan.outputs.output, { dtype: "float64", shape: [49] });
    assert.ok((await client.info()).version);
    assert.deepEqual((await client.ops()).ops[0], await client.ops("conv1d"));
    """
    node(daemon.url, program)


def test_models(start_daemon, tmp_path):
    weight = np.float32([1, 3, 2]).reshape(3, 1, 1, 1)
    stored = onnx_file.tensor("w", weight, location="w.bin")
    (tmp_path / "net.onnx").write_bytes(onnx_file.classifier(weight, (1, 1, 1, 1), stored))
    program = """
    const config = { outputs: { y: { labels: ["a", "b", "c"] } } };
    const w = new Float32Array([1, 3, 2]);
    await client.putModel("net", path, { config, data: { "w.bin": w.buffer } });
    await client.putModel("copy", await client.downloadBundle("net"));
    assert.deepEqual((await client.describeModel("copy")).config, config);
    assert.deepEqual((await client.getBundle("copy")).w.data, w);
    await assert.rejects(client.putBundle("copy", await client.getBundle("copy")), /its graph/);

    const x = { ...vector(2), shape: [1, 1, 1, 1] };
    const { y } = await client.top("copy", { x }, 1);
    assert.deepEqual(y, [[{ index: 1, score: 6, label: "b" }]]);
    const { features } = await client.runGraph("copy", { x }, { outputs: ["features"] });
    assert.deepEqual([...features.data], [2, 6, 4]);
    const steps = await client.profile("copy", { x });
    assert.ok(steps.some(({ op, ms }) => op === "conv2d" && ms > 0));
    """
    node(start_daemon().url, f"const path = {json.dumps(str(tmp_path / 'net.onnx'))};" + program)


def test_files(daemon, tmp_path):
    (tmp_path / "in.png").write_bytes(png([[1, 2], [3, 200]], 2, 8, 0))
    program = """
    const { readFile } = await import("node:fs/promises");
    const bytes = await readFile(path);
    const weight = new Blob(["0;0\\n0;0,5\\n"]);
    for (const input of [path, { path }, bytes, new Uint8Array(bytes).buffer, new Blob([bytes])]) {
      assert.deepEqual(await client.run("conv2d", { input, weight }, { result_dtype: "uint8" }),
        { output: { dtype: "uint8", shape: [1, 1], data: new Uint8Array([100]) } });
    }
    const plan = await client.plan("conv2d", { input: path, weight: { shape: [1, 2] } });
    assert.deepEqual(plan.outputs.output.shape, [2, 1]);

    const twice = await client.runAsFile("add", { input: path, other: vector(0, 100) }, "png");
    const step = { op: "relu", inputs: { input: "x" }, outputs: { output: "y" } };
    const text = await client.runGraphAsFile({ steps: [step], outputs: ["y"] }, { x: twice }, "csv",
      { result_dtype: "int8" });
    assert.equal(new TextDecoder().decode(text), "1,102\\n3,127\\n");
    await assert.rejects(client.run("relu", { input: "absent.png" }), { code: "ENOENT" });
    await assert.rejects(client.run("relu", { input: "absent/x.png" }), { status: 404 });
    """
    node(daemon.url, f"const path = {json.dumps(str(tmp_path / 'in.png'))};" + program)


def test_bundles_and_graphs(daemon):
    program = """
    const inputs = { input: "x", weight: "a b&é" };
    const step = { op: "conv1d", inputs, outputs: { output: "y" } };
    const graph = { steps: [step], outputs: ["y"] };
    const [x, weights] = [vector(1, 2, 4), { "a b&é": vector(1, 1) }];
    await client.putBundle("js", weights, graph);
    assert.match(JSON.stringify(await client.bundles()), /"js"/);
    assert.deepEqual([...(await client.getBundle("js"))["a b&é"].data], [1, 1]);
    const results = [
      (await client.run("conv1d", { input: x, weight: "js/a b&é" })).output,
      (await client.runGraph("js", { x })).y,
      (await client.runGraph(graph, { x, ...weights }, { dtype: "float64" })).y,
    ];
    assert.deepEqual(results.map(({ data }) => [...data]), Array(3).fill([3, 6]));
    assert.equal(results[2].dtype, "float64");
    const shapes = { x: { shape: [9] } };
    for (const [which, given] of [["js", shapes], [graph, { ...shapes, ...weights }]]) {
      const { outputs } = await client.planGraph(which, given, { dtype: "float64" });
      assert.deepEqual(outputs.y, { dtype: "float64", shape: [8] });
    }
    await client.deleteBundle("js");
    await assert.rejects(client.getBundle("js"), { status: 404, code: "not_found" });
    """
    node(daemon.url, program)


def test_a_fetched_bundle_is_stored_again_whole(daemon):
    daemon.request("PUT", "/v1/bundles/js-a", checkpoint.FILE)
    program = """
    const fetched = await client.getBundle("js-a");
    assert.deepEqual(Object.keys(fetched).sort(), ["half", "odd", "scalar", "w"]);
    await client.putBundle("js-b", { ...fetched });
    """
    node(daemon.url, program)
    assert checkpoint.contents(daemon.get("/v1/bundles/js-b").body) == checkpoint.CONTENTS
    for name in "js-a", "js-b":
        daemon.request("DELETE", f"/v1/bundles/{name}")


def test_refusals_and_tokens(start_daemon, tmp_path):
    (tmp_path / "tokens").write_text("sesame\n")
    program = """
    await assert.rejects(client.run("max_pool1d", { input: long }, { kernel_size: 0 }),
      { status: 422, code: "invalid_param", field: "params.kernel_size", message: /kernel_size/ });
    await assert.rejects(new Client({ token: "wrong" }).info(), { status: 401 });
    assert.ok(await new Client({ url: client.url.replace("http://", "") }).info());
    assert.throws(() => new Client({ url: "unix:convd.sock" }), /expected an http/);
    // The daemon hangs up on one TLS greeting in ten, by its random bytes. This always answers.
    const plain = (await import("node:http")).createServer().unref();
    await new Promise((listening) => plain.listen(0, "127.0.0.1", listening));
    await assert.rejects(new Client({ url: `https://127.0.0.1:${plain.address().port}` }).info(),
      { status: 0, message: /no answer from .*SSL/ });
    await assert.rejects(client.run("relu", { input: [1, 2] }), /input must be {shape, data}/);
    await assert.rejects(client.run("relu", { input: { ...long, shape: [3] } }), /needs 3 values/);
    await assert.rejects(client.run("relu", { input: long }, {}, { signal: AbortSignal.abort() }),
      { name: "AbortError" });
    """
    node(start_daemon("--token-file", tmp_path / "tokens").url, program, token="sesame")


def test_retries_and_cut_streams(daemon):
    program = """
    const job = (client) => client.run("relu", { input: long });
    assert.deepEqual((await job(client)).output.data, long.data);
    await assert.rejects(job(new Client({ retries: 0 })), { message: "the queue is full" });
    await assert.rejects(job(client), { status: 502, message: /Bad gateway/ });
    for (let count = 0; count < 3; count++) await assert.rejects(job(client), ConvdError);
    """
    with FaultyProxy(daemon) as proxy:
        proxy.faults = ["busy", None, "busy", "html", "cut", "chunked", "unframed"]
        node(proxy.url, program)
        assert not proxy.faults
        assert proxy.arrivals[1] - proxy.arrivals[0] >= 0.99
