// Between canvases and tensors of shape [height, width, 3].

/** @typedef {{shape: number[], data: Uint8Array}} Pixels */

const LONGEST_SIDE = 512;
// The share of values that may be darker than black, or brighter than white.
const CLIPPED = 0.005;

/**
 * @param {number} width
 * @param {number} height
 * @param {(context: CanvasRenderingContext2D) => void} paint
 * @returns {Pixels}
 */
export function painted(width, height, paint) {
  const context = contextOf(document.createElement("canvas"), width, height);
  context.fillStyle = "#fff";
  context.fillRect(0, 0, width, height);
  paint(context);
  const rgba = context.getImageData(0, 0, width, height).data;
  return { shape: [height, width, 3], data: new Uint8Array(rgba.filter((_, at) => at % 4 < 3)) };
}

/**
 * A large image is scaled down.
 * @param {Blob} file
 */
export async function pixelsOf(file) {
  const image = new Image();
  image.src = URL.createObjectURL(file);
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  const scale = Math.min(LONGEST_SIDE / Math.max(image.width, image.height), 1);
  const [width, height] = [image.width, image.height].map((n) => Math.ceil(n * scale - 1e-6));
  return painted(width, height, (context) => context.drawImage(image, 0, 0, width, height));
}

/**
 * The values to show as black and as white. A result that is still a picture keeps its tones.
 * @param {Float32Array} data
 */
export function tonesOf(data) {
  const step = 3 * Math.floor(data.length / 50000) + 1;
  const sorted = data.filter((value, at) => at % step === 0 && Number.isFinite(value)).sort();
  const margin = Math.floor(sorted.length * CLIPPED);
  const low = sorted[margin] ?? 0;
  const high = sorted[sorted.length - 1 - margin] ?? 0;
  const reach = Math.max(-low, high) || 1;
  if (-low > high / 2) return [-reach, reach];
  return [0, high > 128 && high < 512 ? 255 : reach];
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number[]} shape
 * @param {ArrayLike<number>} data
 * @param {number[]} tones
 */
export function draw(canvas, [height, width], data, [black, white]) {
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let at = 0; at < data.length; at++) {
    image.data[at + Math.floor(at / 3)] = (255 * (data[at] - black)) / (white - black);
  }
  contextOf(canvas, width, height).putImageData(image, 0, 0);
  canvas.classList.toggle("enlarged", 2 * Math.max(width, height) < canvas.clientWidth);
}

/** @param {Pixels} pixels */
export function npyFile({ shape, data }) {
  const header = `{'descr': '|u1', 'fortran_order': False, 'shape': (${shape}), }`.padEnd(117);
  const version = new Uint8Array([1, 0, header.length + 1, 0]);
  return new Blob([new Uint8Array([0x93]), "NUMPY", version, header, "\n", data]);
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
function contextOf(canvas, width, height) {
  Object.assign(canvas, { width, height });
  return /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
}
