// The page's elements. What users and the daemon say is only ever set as text.

export const byId = (/** @type {string} */ id) =>
  /** @type {HTMLElement} */ (document.getElementById(id));
export const control = (/** @type {string} */ id) => /** @type {HTMLInputElement} */ (byId(id));

/**
 * @param {string} tag
 * @param {object} properties
 * @param {(Node | string)[]} children A string becomes a text node.
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/**
 * Points an element at a file, and frees the one that it had.
 * @param {string} id
 * @param {"src" | "href"} attribute
 * @param {Blob} file
 */
export function attach(id, attribute, file) {
  URL.revokeObjectURL(byId(id).getAttribute(attribute) ?? "");
  byId(id).setAttribute(attribute, URL.createObjectURL(file));
}

/**
 * @param {string} field
 * @param {string} message
 */
export function showError(field, message) {
  byId(`${field}-error`).textContent = message;
  byId(field).setAttribute("aria-invalid", "true");
}

export function clearErrors() {
  document.querySelectorAll(".error").forEach((error) => (error.textContent = ""));
  document.querySelectorAll("[aria-invalid]").forEach((e) => e.removeAttribute("aria-invalid"));
}
