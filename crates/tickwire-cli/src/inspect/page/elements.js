// Making elements. All text goes in as text, since names and values are the server's.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} kind
 */
export function find(id, kind) {
  const element = document.getElementById(id);
  if (!(element instanceof kind)) throw new Error(`the page has no #${id}`);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {(string | Node)[]} [children]
 */
export function make(tag, children = [], className = "") {
  const element = document.createElement(tag);
  element.append(...children);
  if (className) element.className = className;
  return element;
}

/**
 * Clears a canvas and fits it to the screen's pixels.
 * @param {HTMLCanvasElement} canvas
 */
export function begin(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  pen.font = "11px system-ui, sans-serif";
  return { pen, width, height };
}

/** @param {number} number */
export function short(number) {
  return String(Number.isInteger(number) ? number : Number(number.toPrecision(6)));
}
