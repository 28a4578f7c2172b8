// Ties the page's controls to the daemon. What users and the daemon say is only ever set as text.

import { Client, ConvdError } from "../../../clients/js/convd.js";
import { jobFrom, runBothWays } from "./job.js";
import { draw, npyFile, painted, pixelsOf, tonesOf } from "./pictures.js";
import { FILTERS, SAMPLES, SAMPLE_SIDE } from "./samples.js";
import { asCurl, asPython } from "./snippets.js";

const DAEMON_URL = new URL(".", location.href).href.replace(/\/$/, "");
const TYPING_PAUSE_MS = 150;
const OWN_IMAGE = "Your image";
const OWN_FILTER = "Your filter";

const byId = (/** @type {string} */ id) => /** @type {HTMLElement} */ (document.getElementById(id));
const control = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (byId(id));
const canvasOf = (/** @type {string} */ name) =>
  /** @type {HTMLCanvasElement} */ (byId(`${name}-picture`));

/** @type {Map<string, import("./pictures.js").Pixels>} */
const images = new Map();
let token = "";
let running = new AbortController();
let pendingRun = 0;
/** @type {import("./job.js").Job | undefined} */
let shownJob;

function currentImage() {
  return /** @type {import("./pictures.js").Pixels} */ (images.get(control("image").value));
}

function scheduleRun(delay = 0) {
  running.abort();
  clearTimeout(pendingRun);
  byId("results").setAttribute("aria-busy", "true");
  pendingRun = setTimeout(refresh, delay);
}

async function refresh() {
  const { signal } = (running = new AbortController());
  try {
    const job = jobFrom((field) => control(field).value.trim());
    const client = new Client({ url: DAEMON_URL, token });
    const { output, gradient } = await runBothWays(client, job, currentImage(), signal);
    if (signal.aborted) return;
    clearErrors();
    showPass("output", output, "");
    showPass("gradient", gradient, "\nloss = ½ Σ output²");
    shownJob = job;
    showSnippet();
    closeSignIn();
  } catch (error) {
    if (signal.aborted) return;
    clearErrors();
    showFailure(error);
  }
  byId("results").setAttribute("aria-busy", "false");
}

/**
 * @param {string} name
 * @param {import("./job.js").Pass} pass
 * @param {string} note
 */
function showPass(name, { shape, data, algorithm, milliseconds }, note) {
  const tones = tonesOf(data);
  const [black, white] = tones.map((tone) => Number(tone.toPrecision(3)));
  draw(canvasOf(name), shape, data, tones);
  byId(`${name}-shape`).textContent = shape.join("×");
  byId(`${name}-facts`).textContent =
    `${algorithm} · ${milliseconds.toFixed(2)} ms\nblack ${black}, white ${white}${note}`;
}

function showInput() {
  const pixels = currentImage();
  draw(canvasOf("input"), pixels.shape, pixels.data, [0, 255]);
  byId("input-shape").textContent = pixels.shape.join("×");
  byId("input-facts").textContent = "uint8 · channels last\nblack 0, white 255";
  const link = /** @type {HTMLAnchorElement} */ (byId("download"));
  URL.revokeObjectURL(link.href);
  link.href = URL.createObjectURL(npyFile(pixels));
}

function showSnippet() {
  if (!shownJob) return;
  byId("copied").textContent = "";
  byId("snippet").textContent = control("as-curl").checked
    ? asCurl(DAEMON_URL, shownJob, token !== "")
    : asPython(DAEMON_URL, shownJob);
}

/** @param {unknown} error */
function showFailure(error) {
  document.body.classList.add("stale");
  if (!(error instanceof ConvdError)) return showError("job", String(error));
  if (error.status === 401) return openSignIn(error.detail);
  closeSignIn();
  const name = error.field?.match(/^(?:params|inputs)\.(\w+)/)?.[1] ?? "job";
  const field = { weight: "filter", input: "image" }[name] ?? name;
  showError(document.getElementById(`${field}-error`) ? field : "job", error.detail);
}

/**
 * @param {string} field
 * @param {string} message
 */
function showError(field, message) {
  byId(`${field}-error`).textContent = message;
  byId(field).setAttribute("aria-invalid", "true");
}

function clearErrors() {
  document.body.classList.remove("stale");
  document.querySelectorAll(".error").forEach((error) => (error.textContent = ""));
  document.querySelectorAll("[aria-invalid]").forEach((e) => e.removeAttribute("aria-invalid"));
}

/** @param {string} detail */
function openSignIn(detail) {
  if (token) showError("token", detail);
  if (!byId("sign-in").hidden) return;
  byId("sign-in").hidden = false;
  byId("token").focus();
}

function closeSignIn() {
  if (byId("sign-in").contains(document.activeElement)) byId("image").focus();
  byId("sign-in").hidden = true;
}

/** @param {File | undefined} file */
async function openImage(file) {
  if (!file) return;
  try {
    const pixels = await pixelsOf(file);
    if (!images.has(OWN_IMAGE)) byId("image").append(new Option(OWN_IMAGE));
    images.set(OWN_IMAGE, pixels);
  } catch {
    return showError("image", `${file.name} is not an image that this browser can read.`);
  }
  control("image").value = OWN_IMAGE;
  showInput();
  scheduleRun();
}

async function copySnippet() {
  getSelection()?.selectAllChildren(byId("snippet"));
  let copied = true;
  try {
    await navigator.clipboard.writeText(byId("snippet").textContent ?? "");
  } catch {
    // A page from another host over plain HTTP has no clipboard API.
    copied = document.execCommand("copy");
  }
  byId("copied").textContent = copied ? "Copied" : "Selected: now copy it";
}

/** @param {Event} event */
function onEdit({ target }) {
  const { id, value, tagName } = /** @type {HTMLInputElement} */ (target);
  if (id === "file") return;
  if (id === "image") showInput();
  if (id === "filter") control("preset").value = OWN_FILTER;
  if (id === "preset" && value in FILTERS) control("filter").value = FILTERS[value];
  if (id === "op") {
    byId("filter-field").hidden = value.includes("pool");
    byId("window-field").hidden = !value.includes("pool");
  }
  scheduleRun(tagName === "SELECT" ? 0 : TYPING_PAUSE_MS);
}

function listenForFiles() {
  byId("open").onclick = () => byId("file").click();
  byId("file").onchange = () => {
    openImage(control("file").files?.[0]);
    control("file").value = "";
  };
  document.onpaste = (event) => openImage(event.clipboardData?.files[0]);
  document.ondragleave = () => document.body.classList.remove("dropping");
  document.ondragover = document.ondrop = (event) => {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dropping", event.type === "dragover");
    if (event.type === "drop") openImage(event.dataTransfer.files[0]);
  };
}

function start() {
  for (const [name, paint] of Object.entries(SAMPLES)) {
    images.set(name, painted(SAMPLE_SIDE, SAMPLE_SIDE, paint));
    byId("image").append(new Option(name));
  }
  byId("preset").append(...[...Object.keys(FILTERS), OWN_FILTER].map((name) => new Option(name)));
  control("filter").value = FILTERS[control("preset").value];
  byId("job").oninput = onEdit;
  byId("job").onsubmit = (event) => event.preventDefault();
  byId("sign-in").onsubmit = (event) => {
    event.preventDefault();
    token = control("token").value.trim();
    scheduleRun();
  };
  byId("language").onchange = showSnippet;
  byId("copy").onclick = copySnippet;
  listenForFiles();
  showInput();
  scheduleRun();
}

start();
