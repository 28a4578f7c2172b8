// The filters that the page offers, and how one is run.

import { Client, ConvdError } from "../../../clients/js/convd.js";
import { MEDIA_TYPES, resultName } from "./sources.js";

/**
 * @typedef {import("./sources.js").Source} Source
 * @typedef {import("./snippets.js").Call & {op: string, format: string}} FilterCall
 */

const MOST_PIXELS = 2e8;
const WINDOW = { stride: "1", padding: "same", dilation: "1" };
const POOL = { kernel_size: "5", ...WINDOW, padding_mode: "" };

/**
 * Each op's fields, with the values that they start from.
 * @type {Record<import("./sources.js").Kind, Record<string, Record<string, string>>>}
 */
export const OPS = {
  image: {
    conv2d: { preset: "Edges (Sobel)", ...WINDOW, padding_mode: "replicate" },
    gaussian_filter2d: { sigma: "4", padding_mode: "symmetric" },
    median_pool2d: POOL,
    min_pool2d: POOL,
    max_pool2d: POOL,
    avg_pool2d: POOL,
    conv_transpose2d: { preset: "Bilinear, for stride 2", ...WINDOW, stride: "2" },
    interpolate: { scale_factor: "2", mode: "bicubic" },
  },
  sound: {
    median_pool1d: POOL,
    gaussian_filter1d: { sigma: "8", padding_mode: "symmetric" },
    conv1d: { preset: "Echo", ...WINDOW, padding: "full", dilation: "4000", padding_mode: "zeros" },
    resample_poly: { up: "1", down: "4" },
  },
};

/** @type {Record<import("./sources.js").Kind, Record<string, string>>} */
export const PRESETS = {
  image: {
    "Edges (Sobel)": "-1  0  1\n-2  0  2\n-1  0  1",
    "Outline (Laplace)": "-1 -1 -1\n-1  8 -1\n-1 -1 -1",
    Sharpen: " 0 -1  0\n-1  5 -1\n 0 -1  0",
    Emboss: "-2 -1  0\n-1  1  1\n 0  1  2",
    Blur: "1/16 2/16 1/16\n2/16 4/16 2/16\n1/16 2/16 1/16",
    "Motion blur": Array(9).fill("1/9").join(" "),
    "Bilinear, for stride 2": "1/4 1/2 1/4\n1/2  1  1/2\n1/4 1/2 1/4",
    Identity: "1",
  },
  sound: { Echo: "0.1 0.2 0.35 0.6", Average: "1/4 1/4 1/4 1/4", Difference: "-1 1" },
};

/**
 * Only the filter is checked here. The daemon judges the params, and says best what is wrong.
 * @param {Source} source
 * @param {string} op
 * @param {(field: string) => string} text
 * @param {boolean} normalize
 * @returns {FilterCall}
 */
export function filterCall(source, op, text, normalize) {
  const { preset, ...fields } = OPS[source.kind][op];
  const given = Object.keys(fields).filter(text);
  const params = Object.fromEntries(given.map((name) => [name, paramFrom(text(name))]));
  const rows = preset ? filterFrom(text("filter")) : undefined;
  return {
    op,
    input: "input",
    file: source.file.name,
    weight: source.kind === "sound" ? rows?.flat() : rows,
    params: normalize ? { ...params, normalize } : params,
    format: source.format,
    result: resultName(source, source.format),
  };
}

/**
 * @param {Client} client
 * @param {Source} source
 * @param {FilterCall} call
 * @param {AbortSignal} signal
 */
export async function runFilter(client, source, { op, weight, params, format }, signal) {
  const inputs = { input: source.file, weight: weight && tensorOf(weight) };
  const plan = await client.plan(op, inputs, params, { signal });
  const { shape } = plan.outputs.output;
  if (shape.slice(-2).reduce((pixels, size) => pixels * size) > MOST_PIXELS) {
    throw new ConvdError(`The result would be ${shape.join(" × ")}: too large to show here.`);
  }
  let times = /** @type {Record<string, number>} */ ({});
  const options = { signal, onTiming: (/** @type {typeof times} */ told) => (times = told) };
  const bytes = await client.runAsFile(op, inputs, format, params, options);
  const result = new Blob([bytes], { type: MEDIA_TYPES[format] });
  return { result, shape, algorithm: plan.algorithm, times };
}

/**
 * The gradient of half the output's sum of squares, for which the output is its own grad_output.
 * @param {Client} client
 * @param {Source} source
 * @param {FilterCall} call
 * @param {AbortSignal} signal
 */
export async function filterGradient(client, source, { op, weight, params }, signal) {
  const { normalize, ...own } = params;
  const inputs = { input: source.file, weight: weight && tensorOf(weight) };
  const names = { input: "input", ...(weight && { weight: "weight" }) };
  const saved = op.startsWith("gaussian") ? {} : names;
  const steps = /** @type {import("../../../clients/js/convd.js").Step[]} */ ([
    { op, inputs: names, params: own, outputs: { output: "y" } },
    {
      op: `${op}_backward`,
      inputs: { ...saved, grad_output: "y" },
      params: own,
      outputs: { grad_input: "gradient" },
    },
  ]);
  const graph = { steps, outputs: ["gradient"] };
  const bytes = await client.runGraphAsFile(graph, inputs, "png", { normalize: true, signal });
  return new Blob([bytes], { type: MEDIA_TYPES.png });
}

/**
 * A filter that sums to 0 gives values on both sides of black.
 * @param {string} text
 */
export function needsStretch(text) {
  return filterFrom(text).flat().reduce((sum, tap) => sum + tap) === 0;
}

/** @param {number[] | number[][]} taps */
function tensorOf(taps) {
  const shape = Array.isArray(taps[0]) ? [taps.length, taps[0].length] : [taps.length];
  return { shape, data: Float32Array.from(taps.flat()) };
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
