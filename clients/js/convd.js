// Client for convd, the convolution compute service. For Node 18 or later, and browsers.

/**
 * @typedef {Float32Array | Float64Array | BigInt64Array | BigUint64Array | Int32Array |
 *   Uint32Array | Int16Array | Uint16Array | Int8Array | Uint8Array | Uint8ClampedArray} Values
 *
 * @typedef {object} Tensor
 * @property {number[]} shape
 * @property {Values} data Row-major. For float16 and bfloat16, the bits, in a Uint16Array.
 * @property {string} [dtype] NumPy's name. By default, that of `data`.
 *
 * @typedef {Blob | ArrayBuffer | Uint8Array | {path: string | URL}} FileInput An image, a sound, a
 *   text matrix or .npy, for the daemon to decode. Only Node can read a path.
 * @typedef {Tensor | FileInput | string | null | undefined} Input A string is a stored
 *   "bundle/tensor", or a path with a file's extension.
 * @typedef {Input | {shape: number[], dtype?: string}} Outline What a plan needs of a tensor.
 * @typedef {Record<string, unknown>} Params
 * @typedef {{op: string, inputs: Record<string, string>, params?: Params,
 *   outputs: Record<string, string>}} Step
 * @typedef {{steps: Step[], outputs: string[]}} Graph
 * @typedef {{outputs: Record<string, {dtype: string, shape: number[]}>, padding?: number[][],
 *   algorithm: string, flops: number, memory_bytes: number}} Plan
 *
 * @typedef {{result_dtype?: string, normalize?: boolean, quality?: number, sample_rate?: number,
 *   with_alpha?: boolean, layout?: string}} FileOptions
 *
 * @typedef {object} GradientOptions
 * @property {string[] | string} [gradients] Names whose gradients come back too, as grad_NAME. "*"
 *   is every stored weight.
 * @property {string} [loss] Such as "cross_entropy": the mean between the only output and the input
 *   `target`.
 *
 * @typedef {object} CallOptions
 * @property {AbortSignal} [signal] Aborting cancels the job.
 * @property {number} [timeout] The job's deadline, in seconds.
 * @property {(milliseconds: Record<string, number>) => void} [onTiming] Is told the daemon's
 *   `queue` and `compute` times. The result is then sent whole, not streamed.
 *
 * @typedef {CallOptions & FileOptions & GradientOptions &
 *   {dtype?: string, outputs?: string[]}} GraphOptions
 */

const SAFETENSORS = "application/x-safetensors";
const FILE_EXTENSION = /\.(jpe?g|png|tiff?|wav|flac|csv|tsv|txt|npy|npz)$/i;
const LENGTH_BYTES = 8;
/** Where a fetched bundle keeps its graph. A spread copies a symbol, and a loop skips it. */
const METADATA = Symbol("metadata");
/** Marks the tensors of an ONNX model, which are only a part of it. */
const FROM_ONNX = Symbol("from ONNX");
/** The float8, smaller and complex types of safetensors, which a bundle holds and no job takes. */
const OPAQUE_DTYPE = /^(F[468](_|$)|C64$)/;

/** @type {[dtype: string, code: string, type: new (buffer: ArrayBuffer) => Values][]} */
const DTYPES = [
  ["float32", "F32", Float32Array],
  ["float64", "F64", Float64Array],
  ["int64", "I64", BigInt64Array],
  ["int32", "I32", Int32Array],
  ["int16", "I16", Int16Array],
  ["int8", "I8", Int8Array],
  ["uint64", "U64", BigUint64Array],
  ["uint32", "U32", Uint32Array],
  ["uint16", "U16", Uint16Array],
  ["uint8", "U8", Uint8Array],
  ["uint8", "U8", Uint8ClampedArray],
  ["bool", "BOOL", Uint8Array],
  ["float16", "F16", Uint16Array],
  ["bfloat16", "BF16", Uint16Array],
];

/** A refusal by the daemon or, with status 0, a connection that failed or was cut. */
export class ConvdError extends Error {
  /**
   * @param {string} detail
   * @param {{status?: number, code?: string, field?: string, cause?: unknown}} [about]
   */
  constructor(detail, about = {}) {
    const { status = 0, code, field, cause } = about;
    super(detail, cause === undefined ? undefined : { cause });
    this.name = "ConvdError";
    this.status = status;
    this.code = code;
    this.field = field;
    this.detail = detail;
  }
}

export class Client {
  #token;
  #retries;

  /**
   * @param {{url?: string, token?: string, retries?: number}} [options] In Node, the first two
   *   default to CONVD_URL and CONVD_TOKEN. `retries` counts the further tries after a 503.
   */
  constructor(options = {}) {
    const { url, token, retries = 5 } = options;
    /** @type {Record<string, string | undefined>} */
    const environment = Reflect.get(globalThis, "process")?.env ?? {};
    const address = (url || environment.CONVD_URL || "127.0.0.1:2668").replace(/\/+$/, "");
    this.url = /:\/\/|^unix:/.test(address) ? address : `http://${address}`;
    this.#token = (token ?? environment.CONVD_TOKEN ?? "").trim();
    this.#retries = retries;
    if (!/^https?:\/\//i.test(this.url)) {
      throw new TypeError(`expected an http:// or https:// URL, but got ${this.url}`);
    }
    if (!/^[ -~]*$/.test(this.#token)) {
      throw new TypeError("the token must be one line of printable ASCII");
    }
  }

  /**
   * Runs an op, and gives its outputs by name.
   * @param {string} op
   * @param {Record<string, Input>} inputs
   * @param {Params} [params]
   * @param {CallOptions} [options]
   */
  async run(op, inputs, params = {}, options = {}) {
    return decode(await this.#compute(route("ops", op), inputs, { params }, {}, options));
  }

  /**
   * The same, as the bytes of a file.
   * @param {string} op
   * @param {Record<string, Input>} inputs
   * @param {string} format Such as "jpeg", "png", "tiff", "wav", "flac" or "csv".
   * @param {Params} [params]
   * @param {CallOptions} [options]
   */
  async runAsFile(op, inputs, format, params = {}, options = {}) {
    const path = route("ops", op);
    return new Uint8Array(await this.#compute(path, inputs, { params }, { format }, options));
  }

  /**
   * What `run` would do. A tensor needs only its shape.
   * @param {string} op
   * @param {Record<string, Outline>} inputs
   * @param {Params} [params]
   * @param {{signal?: AbortSignal}} [options]
   * @returns {Promise<Plan>}
   */
  plan(op, inputs, params = {}, options = {}) {
    return this.#plan(route("plan", op), inputs, { params }, options.signal);
  }

  /**
   * Runs a graph, or the one stored in the bundle of that name.
   * @param {Graph | string} graph
   * @param {Record<string, Input>} inputs
   * @param {GraphOptions} [options]
   */
  async runGraph(graph, inputs, options = {}) {
    return decode(await this.#computeGraph(graph, inputs, {}, options));
  }

  /**
   * The same, as `runAsFile` gives it.
   * @param {Graph | string} graph
   * @param {Record<string, Input>} inputs
   * @param {string} format
   * @param {GraphOptions} [options]
   */
  async runGraphAsFile(graph, inputs, format, options = {}) {
    return new Uint8Array(await this.#computeGraph(graph, inputs, { format }, options));
  }

  /**
   * What `runGraph` would do.
   * @param {Graph | string} graph
   * @param {Record<string, Outline>} inputs
   * @param {GradientOptions & {signal?: AbortSignal, dtype?: string}} [options]
   */
  planGraph(graph, inputs, options = {}) {
    const stored = typeof graph === "string";
    const path = route("plan", "graph", ...(stored ? [graph] : []));
    const params = { gradients: options.gradients, loss: options.loss };
    const job = { params, graph: stored ? undefined : graph };
    return this.#plan(path + search({ dtype: options.dtype }), inputs, job, options.signal);
  }

  /**
   * Each output's `k` best classes, for each batch item.
   * @param {Graph | string} model
   * @param {Record<string, Input>} inputs
   * @param {number} [k]
   * @param {GraphOptions} [options]
   * @returns {Promise<Record<string, {index: number, score: number, label?: string}[][]>>}
   */
  async top(model, inputs, k = 5, options = {}) {
    return parse(await this.#computeGraph(model, inputs, { top: k }, options)).top;
  }

  /**
   * Runs a graph or a model, and gives each step's kernel and time.
   * @param {Graph | string} graph
   * @param {Record<string, Input>} inputs
   * @param {GraphOptions} [options]
   * @returns {Promise<{op: string, kernel: string, ms: number}[]>}
   */
  async profile(graph, inputs, options = {}) {
    const result = decode(await this.#computeGraph(graph, inputs, { profile: true }, options));
    return JSON.parse(Reflect.get(result, METADATA).profile);
  }

  /**
   * A stored model's inputs, outputs, tensors and config.
   * @param {string} name
   */
  describeModel(name) {
    return this.#json(route("graph", name));
  }

  /**
   * Stores an ONNX file, or a safetensors file that has a graph.
   * @param {string} name
   * @param {FileInput | string} model A string is a path.
   * @param {{config?: object, data?: Record<string, FileInput | string>}} [options] `data` is
   *   ONNX's external data, by file name.
   */
  async putModel(name, model, options = {}) {
    const { config, data } = options;
    const body = new FormData();
    for (const [part, file] of Object.entries({ ...data, model })) {
      const contents = await fileContents(typeof file === "string" ? { path: file } : file);
      if (!contents) throw new TypeError(`${part} must be a file's bytes or its path`);
      body.append(part, new Blob([contents]), part);
    }
    if (config) body.append("config", toJson(config));
    await this.#request(route("bundles", name), { method: "PUT", body });
  }

  /**
   * Stores tensors in the daemon. With a graph, the bundle is a model. What `getBundle` gave keeps
   * its own graph, unless another is passed.
   * @param {string} name
   * @param {Record<string, Tensor>} tensors
   * @param {Graph} [graph]
   */
  async putBundle(name, tensors, graph) {
    if (FROM_ONNX in tensors && !graph)
      throw new TypeError(
        "these are an ONNX model's tensors, without its graph: copy the model with downloadBundle " +
          "and putModel, or store only the tensors with Object.fromEntries(Object.entries(...))",
      );
    const kept = Reflect.get(tensors, METADATA);
    const body = encode(Object.entries(tensors), graph ? { graph } : {}, kept);
    const headers = { "Content-Type": SAFETENSORS };
    await this.#request(route("bundles", name), { method: "PUT", headers, body });
  }

  /**
   * Of an ONNX model, only the tensors: `downloadBundle` gives all of it.
   * @param {string} name
   */
  async getBundle(name) {
    const path = route("bundles", name);
    const { response, content } = await this.#request(path);
    if (response.headers.get("Content-Type") === SAFETENSORS) return decode(content);
    const tensors = await this.#request(path, { headers: { Accept: SAFETENSORS } });
    return Object.assign(decode(tensors.content), { [FROM_ONNX]: true });
  }

  /**
   * The bundle's safetensors or ONNX file.
   * @param {string} name
   */
  async downloadBundle(name) {
    return new Uint8Array((await this.#request(route("bundles", name))).content);
  }

  /** @param {string} name */
  async deleteBundle(name) {
    await this.#request(route("bundles", name), { method: "DELETE" });
  }

  /** The stored bundles, with their tensors and sizes. */
  bundles() {
    return this.#json(route("bundles"));
  }

  /**
   * The inputs, params, outputs and an example of one op, or of all.
   * @param {string} [op]
   */
  ops(op) {
    return this.#json(op ? route("ops", op) : route("ops"));
  }

  /** The daemon's version, instruction set, threads and limits. */
  info() {
    return this.#json(route("info"));
  }

  /**
   * @param {Graph | string} graph
   * @param {Record<string, Input>} inputs
   * @param {Record<string, unknown>} query
   * @param {GraphOptions} options
   */
  #computeGraph(graph, inputs, query, options) {
    const { dtype, result_dtype, normalize, quality, sample_rate, with_alpha, layout } = options;
    const ofFiles = { result_dtype, normalize, quality, sample_rate, with_alpha, layout };
    const { outputs, gradients, loss } = options;
    const params = { dtype, outputs, gradients, loss, ...ofFiles };
    return typeof graph === "string"
      ? this.#compute(route("graph", graph), inputs, { params }, query, options)
      : this.#compute(route("graph"), inputs, { graph, params }, query, options);
  }

  /**
   * @param {string} path
   * @param {Record<string, Input>} inputs
   * @param {Record<string, unknown>} metadata
   * @param {Record<string, unknown>} settings
   * @param {CallOptions} options
   */
  async #compute(path, inputs, metadata, settings, { signal, timeout, onTiming }) {
    /** @type {Record<string, unknown>} */
    const query = { ...settings, timeout, stream: onTiming && false };
    /** @type {[string, Tensor][]} */
    const tensors = [];
    const { files, others } = await takeFiles(inputs);
    for (const [name, input] of others) {
      if (typeof input === "string") query[name] = input;
      else tensors.push([name, input]);
    }
    const { body, headers } = withFiles(encode(tensors, metadata), SAFETENSORS, files);
    const { response, content } = await this.#request(path + search(query), {
      method: "POST",
      headers: { ...headers, Accept: SAFETENSORS },
      body,
      signal,
    });
    const times = (response.headers.get("Server-Timing") ?? "").matchAll(/(\w+);dur=([\d.]+)/g);
    onTiming?.(Object.fromEntries([...times].map(([, name, time]) => [name, Number(time)])));
    return content;
  }

  /**
   * @param {string} path
   * @param {Record<string, Outline>} inputs
   * @param {object} job
   * @param {AbortSignal} [signal]
   */
  async #plan(path, inputs, job, signal) {
    const { files, others } = await takeFiles(inputs);
    const text = toJson({ ...job, inputs: outlines(others) });
    return this.#json(path, { method: "POST", ...withFiles(text, "application/json", files), signal });
  }

  /**
   * @param {string} path
   * @param {RequestInit} [init]
   */
  async #json(path, init) {
    return parse((await this.#request(path, init)).content);
  }

  /**
   * @param {string} path
   * @param {RequestInit} [init]
   */
  async #request(path, init = {}) {
    const headers = new Headers(init.headers);
    if (this.#token) headers.set("Authorization", `Bearer ${this.#token}`);
    for (let retries = this.#retries; ; retries--) {
      let response, content;
      try {
        response = await fetch(this.url + path, { ...init, headers });
        content = await response.arrayBuffer();
      } catch (cause) {
        if (init.signal?.aborted) throw cause;
        const fault = response ? "the response was cut short by" : "no answer from";
        throw new ConvdError(`${fault} ${this.url}: ${rootCause(cause)}`, { cause });
      }
      if (response.ok) return { response, content };
      if (response.status !== 503 || retries <= 0) throw refusal(response, content);
      // The jitter keeps clients that were refused together from returning together.
      await sleep(retryDelay(response) * (1 + Math.random() / 4), init.signal);
    }
  }
}

/** @param {ArrayBuffer} content */
function parse(content) {
  return JSON.parse(new TextDecoder().decode(content));
}

/** @param {string[]} segments */
function route(...segments) {
  return `/v1/${segments.map(encodeURIComponent).join("/")}`;
}

/** @param {Record<string, unknown>} query */
function search(query) {
  const pairs = Object.entries(query)
    .filter(([, value]) => value != null)
    .map((pair) => pair.map((part) => encodeURIComponent(String(part))).join("="));
  return pairs.length ? `?${pairs.join("&")}` : "";
}

/**
 * A string with one slash could name a stored tensor too, and does so unless the file exists.
 * @param {unknown} input
 * @returns {Promise<BlobPart | undefined>} Its bytes, if it is a file.
 */
async function fileContents(input) {
  if (input instanceof Blob || input instanceof ArrayBuffer) return input;
  if (input instanceof Uint8Array) return /** @type {BlobPart} */ (input);
  const isString = typeof input === "string";
  const path = isString ? FILE_EXTENSION.test(input) && input : Reflect.get(Object(input), "path");
  if (!path) return undefined;
  try {
    // Bundlers for browsers leave a computed name alone.
    const { readFile } = await import(["node:fs", "promises"].join("/"));
    return await readFile(path);
  } catch (error) {
    if (isString && input.split("/").length === 2) return undefined;
    throw error;
  }
}

/**
 * @template {Outline} T
 * @param {Record<string, T>} inputs
 */
async function takeFiles(inputs) {
  /** @type {[string, BlobPart][]} */
  const files = [];
  /** @type {[string, Exclude<T, FileInput | null | undefined>][]} */
  const others = [];
  for (const [name, input] of Object.entries(inputs)) {
    const contents = await fileContents(input);
    if (contents) files.push([name, contents]);
    else if (input != null) others.push([name, /** @type {any} */ (input)]);
  }
  return { files, others };
}

/**
 * If there are files, the body is a form whose first part is the job.
 * @param {BlobPart} job
 * @param {string} type
 * @param {[string, BlobPart][]} files
 * @returns {{body: BodyInit, headers: Record<string, string>}}
 */
function withFiles(job, type, files) {
  if (files.length === 0) return { body: job, headers: { "Content-Type": type } };
  const body = new FormData();
  body.append("", new Blob([job]));
  // As a .txt, a file that is of no other kind is read as a text matrix.
  for (const [name, contents] of files) body.append(name, new Blob([contents]), "file.txt");
  return { body, headers: {} };
}

/** @param {[string, Tensor | string | {shape: number[], dtype?: string}][]} inputs */
function outlines(inputs) {
  const entries = inputs.map(([name, input]) => {
    if (typeof input === "string") return [name, { ref: input }];
    const dtype = "data" in input ? dtypeOf(name, input)[0] : input.dtype;
    return [name, { shape: input.shape, dtype }];
  });
  return Object.fromEntries(entries);
}

/**
 * JSON.stringify alone makes null of NaN and an object of a typed array, and refuses a BigInt.
 * @param {unknown} value
 */
function toJson(value) {
  return JSON.stringify(value, (_, item) => {
    if (ArrayBuffer.isView(item)) return Object.values(item);
    if (typeof item === "bigint") return Number(item);
    return typeof item === "number" && !Number.isFinite(item) ? String(item) : item;
  });
}

/**
 * @param {string} name
 * @param {Tensor} tensor
 * @returns {[dtype: string, code: string]}
 */
function dtypeOf(name, { shape, data, dtype }) {
  if (dtype && OPAQUE_DTYPE.test(dtype)) return [dtype, dtype];
  const row = DTYPES.find(([each, , type]) => data instanceof type && (dtype ?? each) === each);
  if (!row || !Array.isArray(shape)) {
    throw new TypeError(`${name} must be {shape, data}, with a typed array that suits its dtype`);
  }
  const count = shape.reduce((product, size) => product * size, 1);
  if (count !== data.length) {
    throw new RangeError(`${name} of shape [${shape}] needs ${count} values, not ${data.length}`);
  }
  return [row[0], row[1]];
}

/**
 * @param {[string, Tensor][]} tensors
 * @param {Record<string, unknown>} metadata
 * @param {Record<string, string>} [kept] Metadata that is already text.
 */
function encode(tensors, metadata, kept) {
  const strings = Object.entries(metadata).map(([key, value]) => [key, toJson(value)]);
  /** @type {[string, unknown][]} */
  const entries = [["__metadata__", { ...kept, ...Object.fromEntries(strings) }]];
  // Widest first, so that every tensor is aligned and the daemon can use it where it lies.
  const sorted = tensors
    .map(([name, tensor]) => ({ ...tensor, name, dtype: dtypeOf(name, tensor)[1] }))
    .sort((a, b) => b.data.BYTES_PER_ELEMENT - a.data.BYTES_PER_ELEMENT);
  let size = 0;
  for (const { name, dtype, shape, data } of sorted) {
    entries.push([name, { dtype, shape, data_offsets: [size, (size += data.byteLength)] }]);
  }
  const header = new TextEncoder().encode(JSON.stringify(Object.fromEntries(entries)));
  let offset = LENGTH_BYTES + Math.ceil(header.length / 8) * 8;
  const body = new Uint8Array(offset + size).fill(" ".charCodeAt(0), LENGTH_BYTES, offset);
  new DataView(body.buffer).setBigUint64(0, BigInt(offset - LENGTH_BYTES), true);
  body.set(header, LENGTH_BYTES);
  for (const { data } of sorted) {
    body.set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength), offset);
    offset += data.byteLength;
  }
  return body;
}

/**
 * @param {ArrayBuffer} content
 * @returns {Record<string, Required<Tensor>>}
 */
function decode(content) {
  try {
    const size = Number(new DataView(content).getBigUint64(0, true));
    const text = new TextDecoder().decode(new Uint8Array(content, LENGTH_BYTES, size));
    const { __metadata__, ...header } = JSON.parse(text);
    const start = LENGTH_BYTES + size;
    const tensors = Object.entries(header).map(([name, { dtype: code, shape, data_offsets }]) => {
      const row = DTYPES.find(([, each]) => each === code);
      if (!row && !OPAQUE_DTYPE.test(code)) {
        throw new TypeError(`${name} has the unknown dtype ${code}`);
      }
      const [dtype, , type] = row ?? [code, code, Uint8Array];
      // A copy is always aligned, and can be transferred to a worker on its own.
      const data = new type(content.slice(start + data_offsets[0], start + data_offsets[1]));
      dtypeOf(name, { shape, data, dtype });
      return [name, { dtype, shape, data }];
    });
    const named = Object.fromEntries(tensors);
    return Object.keys(__metadata__ ?? {}).length ? { ...named, [METADATA]: __metadata__ } : named;
  } catch (cause) {
    throw new ConvdError("the response is not a whole safetensors file", { cause });
  }
}

/**
 * @param {Response} response
 * @param {ArrayBuffer} content
 */
function refusal({ status, statusText }, content) {
  const text = new TextDecoder().decode(content);
  try {
    const { detail, code, field } = JSON.parse(text);
    if (detail) return new ConvdError(detail, { status, code, field });
  } catch {
    // A proxy's error page, most likely.
  }
  return new ConvdError(text.slice(0, 200).trim() || statusText, { status });
}

/**
 * Node's fetch says only that it failed, and keeps the reason further down.
 * @param {unknown} error
 * @returns {string}
 */
function rootCause(error) {
  if (!(error instanceof Error)) return String(error);
  return (error.cause ? rootCause(error.cause) : "") || error.message.trim();
}

/**
 * @param {Response} response
 * @returns {number} milliseconds
 */
function retryDelay(response) {
  const value = response.headers.get("Retry-After") ?? "";
  const delay = /^\d+$/.test(value) ? 1000 * Number(value) : Date.parse(value) - Date.now();
  return Number.isNaN(delay) ? 1000 : Math.max(delay, 0);
}

/**
 * @param {number} milliseconds
 * @param {AbortSignal | null} [signal] Ends the wait early.
 * @returns {Promise<void>}
 */
function sleep(milliseconds, signal) {
  return new Promise((resolve) => {
    const wake = () => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, signal?.aborted ? 0 : milliseconds);
    signal?.addEventListener("abort", wake);
  });
}
