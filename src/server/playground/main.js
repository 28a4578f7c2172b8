// Ties the page's controls to the daemon.

import { Client, ConvdError } from "../../../clients/js/convd.js";
import { byId, clearErrors, control, showError } from "./dom.js";
import { OWN_FILTER, addToConfig, applyPreset, chosenModel, listOps } from "./form.js";
import { showFields, showModel, typedConfig } from "./form.js";
import { filterResults, modelResults } from "./jobs.js";
import { inputOf, lacksConfig, storeConfig, storeModel, storedBundles } from "./models.js";
import { copySnippet, placeDivider, showResults, showSnippet } from "./results.js";
import { sampleFiles } from "./samples.js";
import { sourceOf } from "./sources.js";

const DAEMON_URL = new URL(".", location.href).href.replace(/\/$/, "");
const TYPING_PAUSE_MS = 150;
const NO_CONFIG =
  "This model doesn't say how a photograph becomes its input. " +
  "Here is a guess from its shapes: check it, and store it.";

/** @type {import("./sources.js").Source[]} In the order of the menu. */
const sources = [];
/** @type {string[] | undefined} */
let modelNames;
/** @type {import("./models.js").Model | undefined} */
let shownModel;
/** @type {import("./snippets.js").Call | undefined} */
let shownCall;
let token = "";
let running = new AbortController();
let pendingRun = 0;

const connect = () => new Client({ url: DAEMON_URL, token });
const chosenSource = () => sources[Number(control("source").value)];

function holdResults() {
  running.abort();
  clearTimeout(pendingRun);
  byId("results").setAttribute("aria-busy", "true");
}

/** @param {number} [picked] A class whose saliency is wanted. */
function scheduleRun(delay = 0, picked) {
  holdResults();
  pendingRun = setTimeout(() => refresh(picked), delay);
}

/** @param {number} [picked] */
async function refresh(picked) {
  const { signal } = (running = new AbortController());
  try {
    if (!modelNames) await listModels();
    const results = await runChosen(signal, picked);
    if (signal.aborted) return;
    clearErrors();
    closeSignIn();
    showResults(results);
    showSnippet(DAEMON_URL, (shownCall = results.call), token !== "");
    document.body.classList.remove("stale");
    byId("results").setAttribute("aria-busy", "false");
  } catch (error) {
    if (!signal.aborted) showFailure(error);
  }
}

/**
 * @param {AbortSignal} signal
 * @param {number} [picked]
 */
async function runChosen(signal, picked) {
  const [client, source] = [connect(), chosenSource()];
  const model = await loadModel();
  if (!model) return filterResults(client, source, control("op").value, signal);
  if (lacksConfig(model)) throw new ConvdError(NO_CONFIG, { field: "config" });
  return modelResults({ client, model, source, output: control("outputs").value, signal }, picked);
}

/** @param {string} [choice] */
async function listModels(choice) {
  const bundles = await storedBundles(connect());
  modelNames = bundles.filter(({ model }) => model).map(({ name }) => name);
  listOps(chosenSource().kind, modelNames, choice);
}

/** A model may have been stored or deleted from another window. */
async function relistModels() {
  const before = control("op").value;
  // If the daemon can't be reached, the next job says so.
  await listModels().catch(() => {});
  if (control("op").value !== before) scheduleRun();
}

async function loadModel() {
  const name = chosenModel();
  if (!name) return undefined;
  if (shownModel?.name === name) return shownModel;
  /** @type {import("./models.js").Model} */
  const model = { ...(await connect().describeModel(name)), name };
  inputOf(model);
  if (chosenModel() === name) showModel((shownModel = model));
  return model;
}

/**
 * @param {unknown} error
 * @param {string} [place] Where it stands, unless it names a field.
 */
function showFailure(error, place = "job") {
  clearErrors();
  document.body.classList.add("stale");
  byId("results").setAttribute("aria-busy", "false");
  if (!(error instanceof ConvdError)) return showError(place, Object(error).message);
  if (error.status === 401) return openSignIn(error.detail);
  closeSignIn();
  const [, group, name] = error.field?.match(/^(\w+)\.?(\w*)/) ?? [];
  const input = name === "weight" && !chosenModel() ? "filter" : "source";
  const field = group === "inputs" ? input : group === "params" ? name : group;
  const isShown = byId(`${field}-error`) && !byId(field).closest("[hidden]");
  showError(isShown && place === "job" ? field : place, error.detail);
}

/** @param {string} detail */
function openSignIn(detail) {
  if (token) showError("token", detail);
  if (!byId("sign-in").hidden) return;
  byId("sign-in").hidden = false;
  byId("token").focus();
}

function closeSignIn() {
  if (byId("sign-in").contains(document.activeElement)) byId("source").focus();
  byId("sign-in").hidden = true;
}

/**
 * Makes a change that takes a while, and then runs the job again.
 * @param {string} place Where a failure is told.
 * @param {() => Promise<void>} change
 */
async function afterChange(place, change) {
  holdResults();
  try {
    await change();
    scheduleRun();
  } catch (error) {
    showFailure(error, place);
  }
}

/** @param {File} file */
async function addSource(file) {
  const source = await sourceOf(file);
  byId("source").append(new Option(source.file.name, String(sources.push(source) - 1)));
}

/** @param {number} number */
function chooseSource(number) {
  control("source").value = String(number);
  listOps(chosenSource().kind, modelNames ?? []);
}

/** @param {File[]} files */
async function openFiles(files) {
  const named = (/** @type {RegExp} */ ending) => files.filter(({ name }) => ending.test(name));
  const [models, settings] = [named(/\.onnx$/i), [...named(/\.json$/i), ...named(/\.txt$/i)]];
  const others = files.filter((file) => !models.includes(file) && !settings.includes(file));
  const data = others.filter(({ type }) => models.length && !/^(image|audio)\//.test(type));
  for (const file of others.filter((each) => !data.includes(each))) {
    await addSource(file);
    chooseSource(sources.length - 1);
  }
  for (const file of models) {
    const name = await storeModel(connect(), file, data);
    if (chosenSource().kind !== "image") chooseSource(0);
    await listModels(name);
    byId("stored").textContent = `${file.name} is stored as ${name}.`;
  }
  if (settings.length === 0) return;
  if (!(await loadModel())) throw new TypeError(`Pick the model that ${settings[0].name} is for.`);
  for (const file of settings) await addToConfig(file);
  // Only a config that came with its model is stored unasked.
  if (models.length && named(/\.json$/i).length) await saveConfig();
  else byId("stored").textContent = "Store the config, to use what was added to it.";
}

async function saveConfig() {
  const name = chosenModel() ?? "";
  await storeConfig(connect(), name, typedConfig());
  shownModel = undefined;
  byId("stored").textContent = `${name} is stored with this config.`;
}

/** @param {Event} event */
function onEdit({ target }) {
  const { id, value, type } = /** @type {HTMLInputElement} */ (target);
  if (id === "file" || id === "config") return;
  if (id === "source") chooseSource(Number(value));
  if (id === "op") showFields(chosenSource().kind);
  if (id === "op") byId("stored").textContent = "";
  if (id === "preset") applyPreset(chosenSource().kind);
  if (id === "filter") control("preset").value = OWN_FILTER;
  scheduleRun(type.startsWith("text") ? TYPING_PAUSE_MS : 0);
}

function listenForFiles() {
  const open = (/** @type {FileList | null | undefined} */ given) => {
    const files = [...(given ?? [])];
    if (files.length) afterChange("source", () => openFiles(files));
  };
  byId("open").onclick = () => byId("file").click();
  byId("file").onchange = () => {
    open(control("file").files);
    control("file").value = "";
  };
  document.onpaste = (event) => open(event.clipboardData?.files);
  document.ondragleave = () => document.body.classList.remove("dropping");
  document.ondragover = document.ondrop = (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", event.type === "dragover");
    if (event.type === "drop") open(event.dataTransfer.files);
  };
}

async function start() {
  for (const file of await sampleFiles()) await addSource(file);
  chooseSource(0);
  byId("job").oninput = onEdit;
  byId("job").onsubmit = (event) => event.preventDefault();
  byId("store").onclick = () => afterChange("config", saveConfig);
  byId("sign-in").onsubmit = (event) => {
    event.preventDefault();
    token = control("token").value.trim();
    scheduleRun();
  };
  byId("labels").onclick = ({ target }) => {
    const button = /** @type {HTMLElement} */ (target).closest("button");
    if (button) scheduleRun(0, Number(button.value));
  };
  byId("comparison").oninput = byId("frame").onscroll = placeDivider;
  byId("language").onchange = () => shownCall && showSnippet(DAEMON_URL, shownCall, token !== "");
  byId("copy").onclick = copySnippet;
  window.onfocus = relistModels;
  listenForFiles();
  scheduleRun();
}

start();
