// From what the user typed to a job, and from that to its results.

import { Client, ConvdError } from "../../../clients/js/convd.js";

/**
 * @typedef {{op: string, filter?: number[][], params: Record<string, unknown>}} Job
 * @typedef {{shape: number[], data: Float32Array, algorithm: string, milliseconds: number}} Pass
 */

const COLOURS = 3;
const MOST_PIXELS = 4e6;

/**
 * Only the filter is checked here. The daemon judges the params, and says best what is wrong.
 * @param {(field: string) => string} text
 * @returns {Job}
 */
export function jobFrom(text) {
  const op = text("op");
  const pooling = op.includes("pool");
  const names = [...(pooling ? ["kernel_size"] : []), "stride", "padding", "dilation"];
  const given = names.filter((name) => text(name)).map((name) => [name, paramFrom(text(name))]);
  const params = { layout: "channels_last", ...Object.fromEntries(given) };
  if (op === "conv_transpose2d") params.groups = COLOURS;
  return { op, params, filter: pooling ? undefined : filterFrom(text("filter")) };
}

/**
 * A convolution applies a bare filter to each colour. A transposed one needs a copy for each.
 * @param {Job} job
 * @returns {unknown[] | undefined}
 */
export function weightOf({ filter, params }) {
  return filter && params.groups ? Array(COLOURS).fill([filter]) : filter;
}

/**
 * The output, and the gradient of half its sum of squares, for which it is its own grad_output.
 * @param {Client} client
 * @param {Job} job
 * @param {import("./pictures.js").Pixels} input
 * @param {AbortSignal} signal
 */
export async function runBothWays(client, job, input, signal) {
  const inputs = { input, weight: tensorOf(weightOf(job)) };
  const output = await runPass(client, job.op, inputs, job.params, signal);
  const gradient = await runPass(
    client,
    `${job.op}_backward`,
    { ...inputs, grad_output: output },
    { ...job.params, outputs: ["grad_input"] },
    signal,
  );
  return { output, gradient };
}

/**
 * @param {Client} client
 * @param {string} op
 * @param {Record<string, import("../../../clients/js/convd.js").Input>} inputs
 * @param {Record<string, unknown>} params
 * @param {AbortSignal} signal
 * @returns {Promise<Pass>}
 */
async function runPass(client, op, inputs, params, signal) {
  const { algorithm, outputs } = await client.plan(op, inputs, params, { signal });
  const [[name, { shape }]] = Object.entries(outputs);
  if (shape[0] * shape[1] > MOST_PIXELS) {
    throw new ConvdError(`The result would be ${shape[0]} × ${shape[1]}: too large to show here.`);
  }
  let milliseconds = 0;
  const results = await client.run(op, inputs, params, {
    signal,
    onTiming: ({ compute }) => (milliseconds = compute),
  });
  return { shape, data: /** @type {Float32Array} */ (results[name].data), algorithm, milliseconds };
}

/** @param {unknown[] | undefined} nested */
function tensorOf(nested) {
  if (!nested) return undefined;
  const shape = [];
  for (let level = /** @type {unknown} */ (nested); Array.isArray(level); level = level[0]) {
    shape.push(level.length);
  }
  return { shape, data: Float32Array.from(nested.flat(shape.length), Number) };
}

/** @param {string} text A number, a list with or without brackets, or a word. */
function paramFrom(text) {
  try {
    const items = JSON.parse(`[${text}]`);
    return items.length === 1 ? items[0] : items;
  } catch {
    return text;
  }
}

/** @param {string} text Rows of numbers or fractions. Brackets and commas are ignored. */
function filterFrom(text) {
  const rows = text
    .split(/[\n;\]]/)
    .map((line) => line.match(/[^\s,[]+/g)?.map(tapFrom) ?? [])
    .filter((row) => row.length);
  if (!rows.length) throw filterError("Give at least one number.");
  const odd = rows.findIndex((row) => row.length !== rows[0].length);
  if (odd >= 0) {
    throw filterError(`Row ${odd + 1} has ${rows[odd].length} values, not ${rows[0].length}.`);
  }
  return rows;
}

/** @param {string} text */
function tapFrom(text) {
  const [top, bottom = "1", ...rest] = text.replace("−", "-").split("/");
  const value = Number(top) / Number(bottom);
  if (!top || rest.length || !Number.isFinite(Math.fround(value))) {
    throw filterError(`“${text}” is not a number or a fraction.`);
  }
  // The job runs in float32, and further digits would only lengthen the snippets.
  return Number(value.toPrecision(8));
}

/** @param {string} detail */
function filterError(detail) {
  return new ConvdError(detail, { field: "inputs.weight" });
}
