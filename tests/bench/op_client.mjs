// Runs jobs for op_clients.py, and prints each one's seconds. A line of input is a new job, or null
// for the last one again.

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { Client } from "../../clients/js/convd.js";

const ARRAYS = { float32: Float32Array, bool: Uint8Array, int64: BigInt64Array };

function load({ op, params, inputs, file }) {
  const bytes = readFileSync(file);
  const start = 8 + Number(bytes.readBigUInt64LE());
  const header = JSON.parse(bytes.subarray(8, start));
  const tensors = Object.entries(inputs).map(([name, [dtype, shape]]) => {
    const own = new Uint8Array(bytes.subarray(...header[name].data_offsets.map((n) => start + n)));
    return [name, { dtype, shape, data: new ARRAYS[dtype](own.buffer) }];
  });
  return [op, Object.fromEntries(tensors), params];
}

const client = new Client({ url: process.argv[2] });
let job;
for await (const line of createInterface({ input: process.stdin })) {
  if (line !== "null") job = load(JSON.parse(line));
  const start = performance.now();
  await client.run(...job);
  console.log((performance.now() - start) / 1000);
}
