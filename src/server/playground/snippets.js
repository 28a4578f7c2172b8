// A job as text to paste elsewhere. Both forms read the token from CONVD_TOKEN.

import { weightOf } from "./job.js";

/**
 * @param {string} url
 * @param {import("./job.js").Job} job
 * @param {boolean} needsToken
 */
export function asCurl(url, job, needsToken) {
  const parts = Object.entries({ weight: weightOf(job), params: job.params })
    .filter(([, value]) => value)
    .map(([name, value]) => `${name}=${JSON.stringify(value)}`);
  return [
    `curl --fail-with-body -g ${shellWord(`${url}/v1/ops/${job.op}`)}`,
    ...(needsToken ? ['-H "Authorization: Bearer $CONVD_TOKEN"'] : []),
    "-F input=@input.npy",
    ...parts.map((part) => `--form-string ${shellWord(part)}`),
    "-o output.npy",
  ].join(" \\\n  ");
}

/**
 * @param {string} url
 * @param {import("./job.js").Job} job
 */
export function asPython(url, job) {
  const weight = weightOf(job);
  const keywords = Object.entries(job.params)
    .filter(([, value]) => value !== null)
    .map(([name, value]) => `${name}=${pythonValue(value)}`);
  const values = ["image", ...(weight ? ["weight"] : []), ...keywords];
  return [
    "import convd",
    "import numpy as np",
    "",
    `client = convd.Client(${JSON.stringify(url)})`,
    'image = np.load("input.npy")',
    ...(weight ? [`weight = ${pythonValue(weight)}`] : []),
    `output = client.${job.op}(${values.join(", ")})`,
  ].join("\n");
}

/** @param {string} text */
function shellWord(text) {
  return `'${text.replaceAll("'", "'\\''")}'`;
}

/**
 * @param {unknown} value
 * @returns {string}
 */
function pythonValue(value) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  return Array.isArray(value) ? `[${value.map(pythonValue).join(", ")}]` : JSON.stringify(value);
}
