// Fits the form to what is chosen: the ops that suit the input, and the fields of an op or a model.

import { ConvdError } from "../../../clients/js/convd.js";
import { byId, control, element } from "./dom.js";
import { OPS, PRESETS, needsStretch } from "./filters.js";
import { guessConfig, lacksConfig } from "./models.js";

/** @typedef {import("./sources.js").Kind} Kind */

export const OWN_FILTER = "Your filter";
// No op's name has a slash.
const MODEL_PREFIX = "graph/";

export function chosenModel() {
  const { value } = control("op");
  return value.startsWith(MODEL_PREFIX) ? value.slice(MODEL_PREFIX.length) : undefined;
}

/**
 * @param {Kind} kind
 * @param {string[]} models
 * @param {string} [model] The one to choose. By default the choice stays, if it can.
 */
export function listOps(kind, models, model) {
  const before = control("op").value;
  const options = {
    Filters: Object.keys(OPS[kind]).map((op) => new Option(op)),
    Models: kind === "image" ? models.map((name) => new Option(name, MODEL_PREFIX + name)) : [],
  };
  const groups = Object.entries(options).filter(([, listed]) => listed.length);
  const shown = groups.map(([label, listed]) => element("optgroup", { label }, ...listed));
  byId("op").replaceChildren(...shown);
  control("op").value = model ? MODEL_PREFIX + model : before;
  if (!control("op").value) control("op").value = options.Filters[0].value;
  if (control("op").value !== before) showFields(kind);
}

/** @param {Kind} kind */
export function showFields(kind) {
  const isModel = chosenModel() !== undefined;
  const fields = isModel ? {} : OPS[kind][control("op").value];
  const presets = [...Object.keys(PRESETS[kind]), OWN_FILTER];
  byId("preset").replaceChildren(...presets.map((name) => new Option(name)));
  for (const field of byId("job").querySelectorAll("[data-field]")) {
    const name = field.getAttribute("data-field") ?? "";
    field.toggleAttribute("hidden", !(name in fields));
    control(name).value = fields[name] ?? "";
  }
  byId("model-fields").hidden = !isModel;
  byId("normalize-field").hidden = isModel;
  byId("gradient-field").hidden = isModel || kind === "sound";
  control("normalize").checked = isModel;
  applyPreset(kind);
}

/** @param {Kind} kind */
export function applyPreset(kind) {
  const text = PRESETS[kind][control("preset").value];
  if (!text) return;
  control("filter").value = text;
  control("normalize").checked = needsStretch(text);
}

/** @param {import("./models.js").Model} model */
export function showModel(model) {
  const names = Object.keys(model.outputs);
  byId("outputs").replaceChildren(...names.map((name) => new Option(name, name)));
  byId("outputs-field").hidden = names.length < 2;
  setConfig(lacksConfig(model) ? guessConfig(model) : model.config);
}

/** @returns {import("./models.js").Config} */
export function typedConfig() {
  try {
    return JSON.parse(control("config").value);
  } catch (error) {
    throw new ConvdError(`This is not JSON: ${Object(error).message}`, { field: "config" });
  }
}

/**
 * A JSON file is a whole config, and a text file has a label on each line.
 * @param {File} file
 */
export async function addToConfig(file) {
  const text = await file.text();
  if (/\.json$/i.test(file.name)) return void (control("config").value = text);
  const config = typedConfig();
  const output = control("outputs").value;
  const entry = { ...config.outputs?.[output], labels: text.trimEnd().split(/\r?\n/) };
  setConfig({ ...config, outputs: { ...config.outputs, [output]: entry } });
}

/** @param {import("./models.js").Config} config */
function setConfig(config) {
  // A list of numbers stays on one line. No string holds a raw line break, so none is changed.
  const oneLine = (/** @type {string} */ list) => list.replace(/\s/g, "").replaceAll(",", ", ");
  control("config").value = JSON.stringify(config, null, 1).replace(/\[\n[-\d\s.,e]+\]/g, oneLine);
}
