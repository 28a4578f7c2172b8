// Stores models, and runs one on a photograph.

import { Client, ConvdError } from "../../../clients/js/convd.js";
import { outputMap, planesOf, saliencyMap } from "./pictures.js";
import { MEDIA_TYPES, resultName } from "./sources.js";

/**
 * @typedef {Record<string, {shape: number[] | null}>} Ports
 * @typedef {{inputs?: Record<string, object>, outputs?: Record<string, object>}} Config
 * @typedef {{name: string, inputs: Ports, outputs: Ports, config: Config}} Model
 * @typedef {{client: Client, model: Model, source: import("./sources.js").Source, output: string,
 *   signal: AbortSignal}} ModelJob
 * @typedef {import("./pictures.js").Floats} Floats
 */

const TOP = 5;
const LONGEST_NAME = 120;
const IMAGENET = { mean: [0.485, 0.456, 0.406], std: [0.229, 0.224, 0.225] };

/**
 * @param {Client} client
 * @returns {Promise<{name: string, model: boolean}[]>}
 */
export async function storedBundles(client) {
  return (await client.bundles()).bundles;
}

/**
 * Takes a name that is free, so that no bundle is lost, and gives it.
 * @param {Client} client
 * @param {File} file
 * @param {File[]} externalData
 */
export async function storeModel(client, file, externalData) {
  const plain = file.name.replace(/\.onnx$/i, "").replace(/[^\w.-]+/g, "-");
  const stem = plain.replace(/^[_.-]+/, "").slice(0, LONGEST_NAME) || "model";
  const taken = new Set((await storedBundles(client)).map(({ name }) => name));
  let name = stem;
  for (let number = 2; taken.has(name); number++) name = `${stem}-${number}`;
  const data = Object.fromEntries(externalData.map((part) => [part.name, part]));
  await client.putModel(name, file, { data });
  return name;
}

/**
 * @param {Client} client
 * @param {string} name
 * @param {Config} config
 */
export async function storeConfig(client, name, config) {
  await client.putModel(name, await client.downloadBundle(name), { config });
}

/**
 * The daemon refuses to guess for an input whose shape is declared, as an ONNX model's are.
 * @param {Model} model
 */
export function lacksConfig({ inputs, config }) {
  const [[name, { shape }]] = Object.entries(inputs);
  return shape !== null && !Object.hasOwn(config.inputs ?? {}, name);
}

/**
 * From the shapes alone, for the user to check: a classifier in colour is taken for ImageNet's.
 * @param {Model} model
 * @returns {Config}
 */
export function guessConfig({ inputs, outputs, config }) {
  const [[input, { shape }]] = Object.entries(inputs);
  const [[output, scores]] = Object.entries(outputs);
  const sizes = [1, ...(shape ?? [])].slice(-3);
  const last = sizes[2] > 0 && sizes[2] <= 4 && !(sizes[0] > 0 && sizes[0] <= 4);
  const [channels, height, width] = last ? [sizes[2], sizes[0], sizes[1]] : sizes;
  const fixed = height > 0 && width > 0;
  const resize = fixed ? { resize: [height, width] } : {};
  if (!scores.shape || !isRanking(scores.shape)) return { ...config, inputs: { [input]: resize } };
  const side = fixed ? height : 224;
  const cropped = height === width ? { resize: Math.round(side / 0.875), crop: side } : resize;
  const steps = channels === 3 ? { ...cropped, ...IMAGENET } : resize;
  const usual = { [output]: { softmax: true } };
  return { inputs: { [input]: steps }, outputs: config.outputs ?? usual };
}

/**
 * The output, as labels if it has one axis of scores, and otherwise as a picture.
 * @param {ModelJob} job
 * @param {boolean} normalize
 * @returns {Promise<{seen: Floats, values: Floats, call: import("./snippets.js").Call,
 *   labels?: import("./results.js").Label[], picture?: Blob, result?: Blob, note?: string}>}
 */
export async function runModel(job, normalize) {
  const { client, model, source, output, signal } = job;
  const input = inputOf(model);
  const inputs = { [input]: source.file };
  const options = { signal, outputs: [output] };
  const values = await floatsFrom(job, inputs, { outputs: [...new Set([output, input])] });
  const { shape } = values[output];
  const params = Object.keys(model.outputs).length > 1 ? { outputs: [output] } : {};
  const call = { model: model.name, input, file: source.file.name, params };
  const common = { seen: values[input], values: values[output] };
  if (isRanking(shape)) {
    const top = Math.min(TOP, values[output].data.length);
    const [labels] = (await client.top(model.name, inputs, top, options))[output];
    return { ...common, labels, call: { ...call, top } };
  }
  const planes = planesOf(values[output]);
  const isImage = shape.length === 4 && (planes.channels === 1 || planes.channels === 3);
  const format = isImage ? "png" : "npy";
  const tones = isImage && normalize ? { normalize } : {};
  const bytes = await client.runGraphAsFile(model.name, inputs, format, { ...options, ...tones });
  const result = new Blob([bytes], { type: MEDIA_TYPES[format] });
  return {
    ...common,
    result,
    picture: isImage ? result : await outputMap(planes),
    note: isImage || planes.channels === 1 ? "" : "Each pixel has its greatest channel's colour.",
    call: { ...call, params: { ...params, ...tones }, format, result: resultName(source, format) },
  };
}

/**
 * Of one class's score or, without one, of half the output's sum of squares.
 * @param {ModelJob} job
 * @param {{seen: Floats, values: Floats}} forward
 * @param {number} [index]
 */
export async function modelSaliency(job, { seen, values }, index) {
  const input = inputOf(job.model);
  const data = index === undefined ? values.data : values.data.map((_, at) => Number(at === index));
  const inputs = { [input]: job.source.file, [`grad_${job.output}`]: { ...values, data } };
  const results = await floatsFrom(job, inputs, { outputs: [job.output], gradients: [input] });
  return saliencyMap(planesOf(seen), planesOf(results[`grad_${input}`]));
}

/** @param {ModelJob} job */
export function modelSteps({ client, model, source, output, signal }) {
  const inputs = { [inputOf(model)]: source.file };
  return client.profile(model.name, inputs, { signal, outputs: [output] });
}

/** @param {Model} model */
export function inputOf({ inputs }) {
  const names = Object.keys(inputs);
  if (names.length === 1) return names[0];
  throw new ConvdError(`This page runs a model of one input, but this one has ${names.length}.`);
}

/**
 * Whether there is at most one axis of scores. A free batch counts as 1.
 * @param {number[]} shape
 */
function isRanking(shape) {
  return shape.filter((size, axis) => size > 1 || (size < 0 && axis > 0)).length <= 1;
}

/**
 * @param {ModelJob} job
 * @param {Record<string, import("../../../clients/js/convd.js").Input>} inputs
 * @param {import("../../../clients/js/convd.js").GraphOptions} options
 * @returns {Promise<Record<string, Floats>>}
 */
async function floatsFrom({ client, model, signal }, inputs, options) {
  const settings = { ...options, signal, result_dtype: "float32" };
  const results = Object.entries(await client.runGraph(model.name, inputs, settings));
  return Object.fromEntries(
    results.map(([name, { shape, data }]) => {
      const floats = data instanceof Float32Array ? data : Float32Array.from([...data], Number);
      return [name, { shape, data: floats }];
    }),
  );
}
