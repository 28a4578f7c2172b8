// The images and filters that the page offers.

export const SAMPLE_SIDE = 256;

/** @type {Record<string, string>} */
export const FILTERS = {
  "Edges (Sobel)": "-1  0  1\n-2  0  2\n-1  0  1",
  "Outline (Laplace)": "-1 -1 -1\n-1  8 -1\n-1 -1 -1",
  Sharpen: " 0 -1  0\n-1  5 -1\n 0 -1  0",
  Emboss: "-2 -1  0\n-1  1  1\n 0  1  2",
  Blur: "1/16 2/16 1/16\n2/16 4/16 2/16\n1/16 2/16 1/16",
  "Motion blur": Array(9).fill("1/9").join(" "),
  Identity: "1",
};

/** @type {Record<string, (context: CanvasRenderingContext2D) => void>} */
export const SAMPLES = { Landscape: paintLandscape, Rings: paintRings, Checks: paintChecks };

/** @param {CanvasRenderingContext2D} context */
function paintLandscape(context) {
  const sky = context.createLinearGradient(0, 0, 0, 180);
  sky.addColorStop(0, "#27348b");
  sky.addColorStop(0.6, "#e8638b");
  sky.addColorStop(1, "#ffc371");
  context.fillStyle = sky;
  context.fillRect(0, 0, SAMPLE_SIDE, SAMPLE_SIDE);
  context.fillStyle = "#fff3c4";
  context.arc(172, 96, 34, 0, 2 * Math.PI);
  context.fill();
  ["#7a3f8f", "#2f6f8f", "#12343f"].forEach((colour, ridge) => {
    context.beginPath();
    context.moveTo(0, SAMPLE_SIDE);
    for (let x = 0; x <= SAMPLE_SIDE; x += 32) {
      context.lineTo(x, 140 + 36 * ridge + (30 - 9 * ridge) * Math.sin(x * 0.075 + 2 * ridge));
    }
    context.lineTo(SAMPLE_SIDE, SAMPLE_SIDE);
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
  for (let ring = 140; ring > 0; ring--) {
    context.beginPath();
    context.arc(SAMPLE_SIDE / 2, SAMPLE_SIDE / 2, 16 * Math.sqrt(ring), 0, 2 * Math.PI);
    context.fillStyle = ring % 2 ? "#fff" : "#000";
    context.fill();
  }
}

/** @param {CanvasRenderingContext2D} context */
function paintChecks(context) {
  const side = SAMPLE_SIDE / 8;
  for (let row = 0; row < 8; row++) {
    for (let column = 0; column < 8; column++) {
      context.fillStyle = (row + column) % 2 ? "#111" : `hsl(${24 * (row + column)} 80% 60%)`;
      context.fillRect(column * side, row * side, side, side);
    }
  }
}
