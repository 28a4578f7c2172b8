// A file that the page works on. The daemon gets it as it is, whatever its size.

import { asPng } from "./pictures.js";

/**
 * @typedef {"image" | "sound"} Kind
 * @typedef {object} Source
 * @property {Kind} kind
 * @property {File} file
 * @property {string} format That of its results.
 * @property {string} [note] What was done to it.
 */

export const MEDIA_TYPES = /** @type {Record<string, string>} */ ({
  jpeg: "image/jpeg",
  png: "image/png",
  wav: "audio/wav",
  flac: "audio/flac",
});

/**
 * @param {File} given
 * @returns {Promise<Source>}
 */
export async function sourceOf(given) {
  const { type } = given;
  // A terminal would obey a control character in a snippet that is pasted there.
  const name = given.name.replace(/[\p{Cc}\p{Bidi_Control}]/gu, "_");
  const file = new File([given], name, { type });
  if (type.startsWith("audio/")) {
    return { kind: "sound", file, format: type.endsWith("flac") ? "flac" : "wav" };
  }
  if (/^image\/(jpeg|png|tiff)$/.test(type)) {
    return { kind: "image", file, format: type === "image/jpeg" ? "jpeg" : "png" };
  }
  const png = await asPng(file).catch(() => {
    throw new TypeError(`${name} is not an image, a sound or an ONNX model that can be read.`);
  });
  const converted = new File([png], withExtension(name, "png"), png);
  return { kind: "image", file: converted, format: "png", note: "made a PNG by this browser" };
}

/**
 * It differs from the source's name, so that a snippet never writes over its input.
 * @param {Source} source
 * @param {string} format
 */
export function resultName({ file }, format) {
  return `result-${withExtension(file.name, format === "jpeg" ? "jpg" : format)}`;
}

/**
 * @param {string} name
 * @param {string} extension
 */
function withExtension(name, extension) {
  return `${name.replace(/\.\w+$/, "")}.${extension}`;
}
