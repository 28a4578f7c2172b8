// The images and the sound that the page makes for itself.

import { painted } from "./pictures.js";

// Of a drawing, whose unit is several pixels.
const WIDTH = 384;
const HEIGHT = 256;
const PIXELS_IN_UNIT = 2.5;
const SAMPLE_RATE = 22050;

export async function sampleFiles() {
  const painters = { landscape: paintLandscape, rings: paintRings, checks: paintChecks };
  const images = Object.entries(painters).map(async ([name, paint]) => {
    const png = await painted(WIDTH * PIXELS_IN_UNIT, HEIGHT * PIXELS_IN_UNIT, (context) => {
      context.scale(PIXELS_IN_UNIT, PIXELS_IN_UNIT);
      paint(context);
    });
    return new File([png], `${name}.png`, png);
  });
  return [...(await Promise.all(images)), wavFile("crackle.wav", cracklingNotes())];
}

/** Four plucked notes, with clicks for a median to remove. */
function cracklingNotes() {
  const pitches = [262, 330, 392, 523];
  return Int16Array.from({ length: 2 * SAMPLE_RATE }, (_, at) => {
    const time = (at / SAMPLE_RATE) % 0.5;
    const phase = 2 * Math.PI * pitches[Math.floor((2 * at) / SAMPLE_RATE)] * time;
    const note = 14000 * Math.exp(-7 * time) * (Math.sin(phase) + Math.sin(2 * phase) / 3);
    return (at * at) % 1499 === 4 ? 26000 * (-1) ** at : note;
  });
}

/**
 * @param {string} name
 * @param {Int16Array} samples
 */
function wavFile(name, samples) {
  const { byteLength } = samples;
  // The pairs are PCM in one channel, and frames of 2 bytes with 16 bits.
  const rates = Uint32Array.of(SAMPLE_RATE, 2 * SAMPLE_RATE);
  const format = ["fmt ", Uint32Array.of(16), Uint16Array.of(1, 1), rates, Uint16Array.of(2, 16)];
  const data = ["data", Uint32Array.of(byteLength), samples];
  const parts = ["RIFF", Uint32Array.of(36 + byteLength), "WAVE", ...format, ...data];
  return new File(parts, name, { type: "audio/wav" });
}

/** @param {CanvasRenderingContext2D} context */
function paintLandscape(context) {
  const sky = context.createLinearGradient(0, 0, 0, 180);
  sky.addColorStop(0, "#27348b");
  sky.addColorStop(0.6, "#e8638b");
  sky.addColorStop(1, "#ffc371");
  context.fillStyle = sky;
  context.fillRect(0, 0, WIDTH, HEIGHT);
  context.fillStyle = "#fff3c4";
  context.arc(250, 96, 34, 0, 2 * Math.PI);
  context.fill();
  ["#7a3f8f", "#2f6f8f", "#12343f"].forEach((colour, ridge) => {
    context.beginPath();
    context.moveTo(0, HEIGHT);
    for (let x = 0; x <= WIDTH; x += 32) {
      context.lineTo(x, 140 + 36 * ridge + (30 - 9 * ridge) * Math.sin(x * 0.075 + 2 * ridge));
    }
    context.lineTo(WIDTH, HEIGHT);
    context.fillStyle = colour;
    context.fill();
  });
  context.fillStyle = "#fff";
  context.font = "bold 36px sans-serif";
  context.fillText("convd", 16, 50);
}

/**
 * Rings that narrow outwards show which frequencies a filter passes, and what a stride aliases.
 * @param {CanvasRenderingContext2D} context
 */
function paintRings(context) {
  for (let ring = 220; ring > 0; ring--) {
    context.beginPath();
    context.arc(WIDTH / 2, HEIGHT / 2, 16 * Math.sqrt(ring), 0, 2 * Math.PI);
    context.fillStyle = ring % 2 ? "#fff" : "#000";
    context.fill();
  }
}

/** @param {CanvasRenderingContext2D} context */
function paintChecks(context) {
  const side = HEIGHT / 8;
  for (let row = 0; row < 8; row++) {
    for (let column = 0; column < WIDTH / side; column++) {
      context.fillStyle = (row + column) % 2 ? "#111" : `hsl(${24 * (row + column)} 80% 60%)`;
      context.fillRect(column * side, row * side, side, side);
    }
  }
}
