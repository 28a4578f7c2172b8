// Trains a small CNN to tell four kinds of line apart, with one request for each step.
//
//     node train.js        (CONVD_URL names the daemon)

import { Client } from "../convd.js";

const SIZE = 12;
const DIRECTIONS = [[0, 1], [1, 0], [1, 1], [1, -1]];
const LEARNING_RATE = 0.1;

const step = (op, inputs, output, params) => ({ op, inputs, params, outputs: { output } });
const graph = {
  steps: [
    step("conv2d", { input: "images", weight: "w1", bias: "b1" }, "edges"),
    step("relu", { input: "edges" }, "active"),
    step("conv2d", { input: "active", weight: "w2", bias: "b2" }, "shapes"),
    step("adaptive_max_pool2d", { input: "shapes" }, "strongest", { output_size: 1 }),
    step("reshape", { input: "strongest" }, "logits", { shape: [-1, DIRECTIONS.length] }),
  ],
  outputs: ["logits"],
};

let seed = 1;
const random = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
const below = (limit) => Math.floor(random() * limit);

function noise(shape, scale) {
  const length = shape.reduce((product, size) => product * size);
  return { shape, data: Float32Array.from({ length }, () => scale * (2 * random() - 1)) };
}

/** Noisy images, each with a line in one of the directions. */
function batch(count) {
  const images = noise([count, 1, SIZE, SIZE], 0.2);
  const classes = Int32Array.from({ length: count }, () => below(DIRECTIONS.length));
  classes.forEach((kind, item) => {
    const [down, across] = DIRECTIONS[kind];
    const centre = (item * SIZE + 3 + below(SIZE - 6)) * SIZE + 3 + below(SIZE - 6);
    for (let i = -3; i <= 3; i++) images.data[centre + i * (down * SIZE + across)] += 1;
  });
  return { images, target: { shape: [count], data: classes } };
}

const client = new Client();
const weights = {
  w1: noise([8, 1, 3, 3], 0.5),
  b1: noise([8], 0),
  w2: noise([DIRECTIONS.length, 8, 3, 3], 0.2),
  b2: noise([DIRECTIONS.length], 0),
};

const options = { loss: "cross_entropy", gradients: Object.keys(weights) };
for (let turn = 0; turn <= 100; turn++) {
  const result = await client.runGraph(graph, { ...batch(32), ...weights }, options);
  for (const [name, { data }] of Object.entries(weights)) {
    result[`grad_${name}`].data.forEach((slope, i) => (data[i] -= LEARNING_RATE * slope));
  }
  if (turn % 20 === 0) console.log(`step ${turn}: loss ${result.loss.data[0].toFixed(3)}`);
}

await client.putBundle("lines", weights, graph);
const { images, target } = batch(500);
const { logits } = await client.runGraph("lines", { images });
const right = target.data.filter((kind, item) => {
  const scores = logits.data.subarray(item * DIRECTIONS.length, (item + 1) * DIRECTIONS.length);
  return scores[kind] === Math.max(...scores);
});
console.log(`The model "lines" gets ${right.length / 5}% right on new images.`);
