// Draws what the daemon can't give as a file: saliency, maps of classes, and waveforms.

/**
 * @typedef {{shape: number[], data: Float32Array}} Floats
 * @typedef {{channels: number, height: number, width: number,
 *   at: (channel: number, pixel: number) => number}} Planes
 */

const MOST_COLOURS = 4;
// The share of a saliency map that is at full brightness.
const BRIGHTEST = 0.01;
const WAVEFORM = { width: 900, height: 240, rate: 44100 };

/**
 * @param {number} width
 * @param {number} height
 * @param {(context: CanvasRenderingContext2D) => void} paint
 * @returns {Promise<Blob>} A PNG.
 */
export function painted(width, height, paint) {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  paint(/** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d")));
  return new Promise((resolve, reject) => {
    const tooLarge = new RangeError(`This browser can't draw ${width} × ${height} pixels.`);
    canvas.toBlob((file) => (file ? resolve(file) : reject(tooLarge)));
  });
}

/**
 * Any image that the browser reads, at its own size.
 * @param {Blob} file
 */
export async function asPng(file) {
  const image = new Image();
  image.src = URL.createObjectURL(file);
  await image.decode().finally(() => URL.revokeObjectURL(image.src));
  return painted(image.width, image.height, (context) => context.drawImage(image, 0, 0));
}

/**
 * The channels are last only if there is room for them there, and not before the rows.
 * @param {Floats} tensor
 * @returns {Planes}
 */
export function planesOf({ shape, data }) {
  const [first, second, third] = [1, 1, 1, ...shape].slice(-3);
  const last = first > MOST_COLOURS && third <= MOST_COLOURS;
  const [height, width] = last ? [first, second] : [second, third];
  const channels = data.length / (height * width);
  const [channelStep, pixelStep] = last ? [1, third] : [height * width, 1];
  return { channels, height, width, at: (c, pixel) => data[c * channelStep + pixel * pixelStep] };
}

/**
 * Each pixel's largest gradient, as heat over a dim copy of what the model saw.
 * @param {Planes} seen
 * @param {Planes} gradient
 */
export function saliencyMap(seen, gradient) {
  const heat = greatest(gradient, Math.abs);
  const sorted = heat.filter(Number.isFinite).sort();
  const full = sorted[Math.floor(sorted.length * (1 - BRIGHTEST))] || sorted.at(-1) || 1;
  const shade = stretched(greatest(seen));
  return picture(seen, (pixel) => {
    const glow = heat[pixel] / full;
    return [2 * glow, 1.6 * glow - 0.6, 2.5 * glow - 2].map(
      (light) => 70 * shade[pixel] + 255 * Math.max(Math.min(light, 1), 0),
    );
  });
}

/**
 * One plane is drawn in grey. Of several, the greatest gives each pixel its colour.
 * @param {Planes} planes
 */
export function outputMap(planes) {
  const most = greatest(planes);
  const shade = stretched(most);
  return picture(planes, (pixel) => {
    if (planes.channels === 1) return Array(3).fill(255 * shade[pixel]);
    let best = 0;
    while (best < planes.channels && planes.at(best, pixel) !== most[pixel]) best++;
    // Steps of the golden angle keep neighbouring classes apart.
    return [0, 2, 4].map((phase) => 140 + 100 * Math.cos(2.4 * best + phase + 2));
  });
}

/** @param {Blob} sound */
export async function waveform(sound) {
  const { width, height, rate } = WAVEFORM;
  const decoder = new OfflineAudioContext(1, 1, rate);
  const samples = (await decoder.decodeAudioData(await sound.arrayBuffer())).getChannelData(0);
  const step = samples.length / width;
  return painted(width, height, (context) => {
    context.fillStyle = "#94a2ff";
    for (let x = 0; x < width; x++) {
      const [low, high] = extremes(samples.subarray(x * step, (x + 1) * step + 1));
      context.fillRect(x, ((1 - high) * height) / 2, 1, ((high - low) * height) / 2 + 1);
    }
  });
}

/**
 * @param {Planes} planes
 * @param {(value: number) => number} [measure]
 */
function greatest({ channels, height, width, at }, measure = (value) => value) {
  const most = new Float32Array(height * width).fill(-Infinity);
  for (let channel = 0; channel < channels; channel++) {
    for (let pixel = 0; pixel < most.length; pixel++) {
      most[pixel] = Math.max(most[pixel], measure(at(channel, pixel)));
    }
  }
  return most;
}

/** @param {Float32Array} values */
function extremes(values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (!Number.isFinite(value)) continue;
    low = Math.min(low, value);
    high = Math.max(high, value);
  }
  return [low, high];
}

/** @param {Float32Array} values */
function stretched(values) {
  const [low, high] = extremes(values);
  return values.map((value) => (value - low) / (high - low || 1));
}

/**
 * @param {Planes} size
 * @param {(pixel: number) => number[]} colourOf
 */
function picture({ width, height }, colourOf) {
  const image = new ImageData(width, height);
  image.data.fill(255);
  for (let pixel = 0; pixel < width * height; pixel++) image.data.set(colourOf(pixel), 4 * pixel);
  return painted(width, height, (context) => context.putImageData(image, 0, 0));
}
