// Shows a job's results. The "view" of the page says which of its parts are to be seen.

import { attach, byId, control, element } from "./dom.js";
import { SNIPPETS } from "./snippets.js";

/**
 * @typedef {object} Card
 * @property {Blob} [picture]
 * @property {Blob} [sound]
 * @property {number[]} [shape]
 * @property {string} facts
 *
 * @typedef {{index: number, score: number, label?: string}} Label
 * @typedef {{op: string, kernel: string, ms: number, fused?: string[], name?: string,
 *   shape?: number[]}} TimedStep
 *
 * @typedef {object} Results
 * @property {"image" | "sound" | "model"} view
 * @property {Card} input
 * @property {Card} output
 * @property {Card & {title: string}} [gradient]
 * @property {Label[]} [labels]
 * @property {number} [chosen] The class whose saliency is shown.
 * @property {TimedStep[]} [steps]
 * @property {Blob} [result]
 * @property {File} file
 * @property {import("./snippets.js").Call} call
 */

/** @param {Results} results */
export function showResults({ view, input, output, gradient, result, file, call, ...model }) {
  document.body.dataset.view = view;
  showCard("input", input);
  showCard("output", output);
  showCard("gradient", gradient);
  byId("gradient-title").textContent = gradient?.title ?? "";
  if (view === "image") control("before").src = control("input-picture").src;
  showLabels(model.labels ?? [], model.chosen);
  showSteps(model.steps ?? []);
  byId("normalize-field").hidden = view === "model" && call.format !== "png";
  offer("save", result, call.result);
  offer("save-input", file, file.name);
}

/**
 * @param {string} url
 * @param {import("./snippets.js").Call} call
 * @param {boolean} needsToken
 */
export function showSnippet(url, call, needsToken) {
  const chosen = /** @type {HTMLInputElement} */ (byId("language").querySelector(":checked"));
  byId("copied").textContent = "";
  byId("snippet").textContent = SNIPPETS[chosen.value](url, call, needsToken);
}

export async function copySnippet() {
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

/** At actual size, the divider stays in view while the pictures scroll. */
export function placeDivider() {
  const [frame, percent] = [byId("frame"), Number(control("wipe").value)];
  const scrolls = frame.classList.toggle("actual-size", control("actual-size").checked);
  const width = Math.min(frame.clientWidth, byId("layers").clientWidth);
  const place = scrolls ? `${frame.scrollLeft + (width * percent) / 100}px` : `${percent}%`;
  frame.style.setProperty("--wipe", place);
}

/** @param {Label} label */
export function labelText({ index, label }) {
  return label ?? `class ${index}`;
}

/**
 * @param {string} name
 * @param {Card} [card]
 */
function showCard(name, card) {
  byId(`${name}-card`).hidden = !card;
  for (const part of /** @type {const} */ (["picture", "sound"])) {
    const [shown, file] = [byId(`${name}-${part}`), card?.[part]];
    if (shown instanceof HTMLAudioElement) shown.pause();
    if (shown) shown.hidden = !file;
    if (file) attach(shown.id, "src", file);
  }
  byId(`${name}-shape`).textContent = card?.shape?.join("×") ?? "";
  byId(`${name}-facts`).textContent = card?.facts ?? "";
}

/**
 * @param {string} id
 * @param {Blob} [file]
 * @param {string} [name]
 */
function offer(id, file, name = "") {
  byId(id).hidden = !file;
  byId(id).setAttribute("download", name);
  if (file) attach(id, "href", file);
}

/**
 * @param {Label[]} labels
 * @param {number} [chosen]
 */
function showLabels(labels, chosen) {
  const hadFocus = byId("labels").contains(document.activeElement);
  const items = labels.map((label) => {
    const score = Number(label.score);
    const parts = [labelText(label), score.toPrecision(3)].map((text) => element("span", {}, text));
    const properties = { value: label.index, ariaPressed: String(label.index === chosen) };
    const button = element("button", properties, ...parts);
    return element("li", {}, withBar(button, score / Math.max(labels[0].score, 1)));
  });
  byId("labels").replaceChildren(...items);
  byId("labels").hidden = items.length === 0;
  const pressed = /** @type {HTMLElement} */ (byId("labels").querySelector("[aria-pressed=true]"));
  if (hadFocus) pressed?.focus();
}

/** @param {TimedStep[]} steps */
function showSteps(steps) {
  const total = steps.reduce((sum, { ms }) => sum + ms, 0);
  const longest = Math.max(...steps.map(({ ms }) => ms));
  const rows = steps.map(({ op, fused = [], kernel, shape = [], name = "", ms }) => {
    const texts = [[op, ...fused].join(" + "), kernel, shape.join("×"), name];
    const time = withBar(element("td", {}, ms.toFixed(3)), ms / longest);
    return element("tr", {}, time, ...texts.map((text) => element("td", { title: text }, text)));
  });
  byId("step-rows").replaceChildren(...rows);
  byId("steps-total").textContent = `${steps.length} steps in ${total.toFixed(2)} ms`;
}

/**
 * @param {HTMLElement} shown
 * @param {number} share
 */
function withBar(shown, share) {
  shown.classList.add("bar");
  shown.style.setProperty("--share", `${100 * Math.max(share || 0, 0)}%`);
  return shown;
}
