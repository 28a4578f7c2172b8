// A request as text to paste elsewhere. Every form reads the token from CONVD_TOKEN.

/**
 * @typedef {object} Call
 * @property {string} [op]
 * @property {string} [model]
 * @property {string} input The name of the tensor that the file is.
 * @property {string} file
 * @property {number[] | number[][]} [weight]
 * @property {Record<string, unknown>} params
 * @property {number} [top] How many classes are printed; or else
 * @property {string} [format] the format of the result,
 * @property {string} [result] and its file.
 */

const UNNAMEABLE = "# An argument can't hold this model's names. Python and JavaScript can.";

/** @type {Record<string, (url: string, call: Call, needsToken: boolean) => string>} */
export const SNIPPETS = {
  curl: asCurl,
  convctl: asConvctl,
  Python: asPython,
  JavaScript: asJavaScript,
};

/**
 * @param {string} url
 * @param {Call} call
 * @param {boolean} needsToken
 */
function asCurl(url, { op, model, file, weight, params, top, format, result }, needsToken) {
  if (hasAwkwardOutput(params)) return UNNAMEABLE;
  const settings = { ...asQuery(params), ...(top ? { top } : { format }) };
  const query = Object.entries(settings).map(
    ([name, value]) => `${name}=${encodeURIComponent(paramText(value))}`,
  );
  const address = `${url}/v1/${op ? `ops/${op}` : `graph/${model}`}?${query.join("&")}`;
  // In a form, curl gives a comma or a semicolon a meaning unless the name is in quotes.
  const part = isPlainName(file) ? file : `"${pathOf(file).replace(/["\\]/g, "\\$&")}"`;
  const body = weight
    ? [`-F ${shellWord(`input=@${part}`)}`, `-F ${shellWord(`weight=${literal(weight)}`)}`]
    : [`--data-binary ${shellWord(`@${pathOf(file)}`)}`];
  return [
    `curl --fail-with-body -g ${shellWord(address)}`,
    ...(needsToken ? ['-H "Authorization: Bearer $CONVD_TOKEN"'] : []),
    [...body, ...(result ? [`-o ${shellWord(pathOf(result))}`] : [])].join(" "),
  ].join(" \\\n  ");
}

/**
 * @param {string} url
 * @param {Call} call
 */
function asConvctl(url, { op, model, input, file, weight, params, top, result }) {
  if (/^[-@/.]|[=\p{C}]/u.test(input) || hasAwkwardOutput(params)) return UNNAMEABLE;
  const settings = Object.entries({ weight, ...asQuery(params), top })
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => shellWord(`${name}=${paramText(value)}`));
  const command = `convctl --url ${shellWord(url)} ${op ? `run ${op}` : `graph ${model}`}`;
  return [
    `${command} ${shellWord(`${input}=@${pathOf(file)}`)}`,
    [...settings, ...(result ? [`-o ${shellWord(pathOf(result))}`] : [])].join(" "),
  ].join(" \\\n  ");
}

/**
 * @param {string} url
 * @param {Call} call
 */
function asPython(url, { op, model, input, file, weight, params, top, format, result }) {
  const inputs = [`${literal(input)}: Path(${literal(file)})`];
  if (weight) inputs.push(`"weight": ${pythonValue(weight)}`);
  const keywords = Object.entries(params).map(([name, value]) => `${name}=${pythonValue(value)}`);
  const values = [literal(op ?? model), "inputs", literal(top ?? format), ...keywords].join(", ");
  return [
    "from pathlib import Path",
    "import convd",
    "",
    `client = convd.Client(${literal(url)})`,
    `inputs = {${inputs.join(", ")}}`,
    top
      ? `print(client.top(${values}))`
      : `result = client.${op ? "run_as_file" : "run_graph_as_file"}(${values})\n` +
        `Path(${literal(result)}).write_bytes(result)`,
  ].join("\n");
}

/**
 * @param {string} url
 * @param {Call} call
 */
function asJavaScript(url, { op, model, input, file, weight, params, top, format, result }) {
  // Only as a computed key is __proto__ a name like any other.
  const key = /^[a-z]\w*$/i.test(input) ? input : `[${literal(input)}]`;
  const inputs = [`${key}: { path: ${literal(file)} }`];
  if (weight) {
    const shape = Array.isArray(weight[0]) ? [weight.length, weight[0].length] : [weight.length];
    const data = `Float32Array.from(${literal(weight.flat())})`;
    inputs.push(`weight: { shape: ${literal(shape)}, data: ${data} }`);
  }
  const options = Object.keys(params).length ? [literal(params)] : [];
  const values = [literal(op ?? model), "inputs", literal(top ?? format), ...options].join(", ");
  return [
    ...(top ? [] : ['import { writeFile } from "node:fs/promises";']),
    'import { Client } from "convd";',
    "",
    `const client = new Client({ url: ${literal(url)} });`,
    `const inputs = { ${inputs.join(", ")} };`,
    top
      ? `console.log(JSON.stringify(await client.top(${values})));`
      : `const result = await client.${op ? "runAsFile" : "runGraphAsFile"}(${values});\n` +
        `await writeFile(${literal(result)}, result);`,
  ].join("\n");
}

/** @param {string} name */
function isPlainName(name) {
  return /^\w[\w.-]*$/.test(name);
}

/**
 * With ./ before it, no name is an option, the standard input or an assignment.
 * @param {string} name
 */
function pathOf(name) {
  return isPlainName(name) ? name : `./${name}`;
}

/** @param {string} text */
function shellWord(text) {
  return /^\w[\w@=:/.,-]*$|^@[\w.-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** @param {unknown} value */
function paramText(value) {
  return typeof value === "string" ? value : literal(value);
}

/**
 * In a query or an argument, `outputs` is names with commas between them.
 * @param {Call["params"]} params
 */
function asQuery(params) {
  return params.outputs ? { ...params, outputs: String(params.outputs) } : params;
}

/** @param {Call["params"]} params */
function hasAwkwardOutput({ outputs = [] }) {
  return /[,\p{C}]/u.test(String(outputs));
}

/**
 * JSON, in which what can't be seen is escaped.
 * @param {unknown} value
 */
function literal(value) {
  return JSON.stringify(value).replace(
    /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu,
    (unseen) => `\\u${unseen.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/**
 * @param {unknown} value
 * @returns {string}
 */
function pythonValue(value) {
  if (value === null) return "None";
  if (typeof value === "boolean") return value ? "True" : "False";
  return Array.isArray(value) ? `[${value.map(pythonValue).join(", ")}]` : literal(value);
}
