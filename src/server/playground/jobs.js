// Runs what the form asks for, and gathers all that the page then shows.

import { Client, ConvdError } from "../../../clients/js/convd.js";
import { control } from "./dom.js";
import { filterCall, filterGradient, runFilter } from "./filters.js";
import { modelSaliency, modelSteps, runModel } from "./models.js";
import { waveform } from "./pictures.js";
import { labelText } from "./results.js";

/**
 * @typedef {import("./results.js").Results} Results
 * @typedef {import("./results.js").Card} Card
 * @typedef {import("./sources.js").Source} Source
 */

const SQUARES = "Of ½ Σ output²";
// With no bounds, this op changes nothing.
const IDENTITY = "clamp";

/** @type {WeakMap<Source, Card>} */
const inputCards = new WeakMap();

/**
 * @param {Client} client
 * @param {Source} source
 * @param {string} op
 * @param {AbortSignal} signal
 * @returns {Promise<Results>}
 */
export async function filterResults(client, source, op, signal) {
  const text = (/** @type {string} */ field) => control(field).value.trim();
  const call = filterCall(source, op, text, control("normalize").checked);
  const input = await inputCard(client, source, signal);
  const { result, shape, algorithm, times } = await runFilter(client, source, call, signal);
  const stages = ["decode", "compute", "encode"].filter((stage) => stage in times);
  const facts = [algorithm, ...stages.map((stage) => `${stage} ${times[stage].toFixed(2)} ms`)];
  const output = { ...(await mediaOf(source, result)), shape, facts: facts.join(" · ") };
  const results = { view: source.kind, input, output, result, file: source.file, call };
  if (source.kind === "sound" || !control("with-gradient").checked) return results;
  const gradient = await orRefusal(filterGradient(client, source, call, signal), SQUARES);
  return { ...results, gradient: { ...gradient, title: "Input gradient", shape: input.shape } };
}

/**
 * @param {import("./models.js").ModelJob} job
 * @param {number} [picked] A class, in place of the best.
 * @returns {Promise<Results>}
 */
export async function modelResults(job, picked) {
  const input = await inputCard(job.client, job.source, job.signal);
  const forward = await runModel(job, control("normalize").checked);
  const { labels, picture, result, note } = forward;
  const chosen = labels?.find(({ index }) => index === picked) ?? labels?.[0];
  const about = chosen ? `Of “${labelText(chosen)}”` : SQUARES;
  const saliency = await orRefusal(modelSaliency(job, forward, chosen?.index), about);
  const facts = [job.output, labels ? "Pick a label to see its saliency." : note];
  return {
    view: "model",
    input,
    output: { picture, shape: forward.values.shape, facts: facts.filter(Boolean).join("\n") },
    gradient: { ...saliency, title: "Saliency", shape: forward.seen.shape },
    labels,
    chosen: chosen?.index,
    steps: await modelSteps(job),
    result,
    file: job.source.file,
    call: forward.call,
  };
}

/**
 * @param {Client} client
 * @param {Source} source
 * @param {AbortSignal} signal
 * @returns {Promise<Card>}
 */
async function inputCard(client, source, signal) {
  const known = inputCards.get(source);
  if (known) return known;
  const inputs = { input: source.file };
  const { shape } = (await client.plan(IDENTITY, inputs, {}, { signal })).outputs.output;
  // Few browsers show a TIFF.
  const shown =
    source.file.type === "image/tiff"
      ? new Blob([await client.runAsFile(IDENTITY, inputs, "png", {}, { signal })])
      : source.file;
  const facts = [source.file.name, source.note].filter(Boolean).join(", ");
  const card = { ...(await mediaOf(source, shown)), shape, facts };
  inputCards.set(source, card);
  return card;
}

/**
 * @param {Source} source
 * @param {Blob} file
 */
async function mediaOf({ kind }, file) {
  if (kind === "image") return { picture: file };
  // A sound that the browser can't decode can still be saved.
  return { sound: file, picture: await waveform(file).catch(() => undefined) };
}

/**
 * A job that has no gradient still shows its output.
 * @param {Promise<Blob>} picture
 * @param {string} facts
 * @returns {Promise<Card>}
 */
async function orRefusal(picture, facts) {
  try {
    return { picture: await picture, facts };
  } catch (error) {
    if (error instanceof ConvdError) return { facts: error.detail };
    throw error;
  }
}
