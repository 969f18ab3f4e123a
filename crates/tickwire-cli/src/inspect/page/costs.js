// Where the bytes go, and the graphs of the link.

import { begin, find, make } from "./elements.js";

/** @import { Timeline } from "./timeline.js" */

const BYTES_SECS = 5;
const GRAPH_SECS = 60;
const MAX_FIELDS = 50;
const GRAPHS = /** @type {const} */ ([
  { key: "down", title: "Received", unit: "B/s", least: 100 },
  { key: "up", title: "Sent", unit: "B/s", least: 100 },
  { key: "roundTrip", title: "Round trip", unit: "ms", least: 10 },
  { key: "loss", title: "Loss", unit: "%", least: 5 },
]).map((graph) => ({ ...graph, caption: make("figcaption"), canvas: make("canvas") }));

find("graphs", HTMLElement).append(...GRAPHS.map(({ caption, canvas }) => make("figure", [caption, canvas])));

/** @param {number} number */
function round(number) {
  return number.toLocaleString("en", { maximumFractionDigits: number < 100 ? 1 : 0 });
}

/** @param {Timeline} timeline */
export function drawBytes({ frames, shown }) {
  const end = frames[shown]?.secs ?? 0;
  const [start, ...recent] = frames.slice(0, shown + 1).filter(({ secs }) => secs >= end - BYTES_SECS);
  /** @type {Map<string, number>} */
  const sums = new Map();
  for (const { costs } of recent) {
    for (const [path, bytes] of Object.entries(costs.bytes)) sums.set(path, (sums.get(path) ?? 0) + bytes);
  }
  const sorted = [...sums].sort((a, b) => b[1] - a[1]).slice(0, MAX_FIELDS);
  const rows = sorted.map(([path, bytes]) => {
    const bar = make("div", [], "bar");
    bar.style.width = `${(100 * bytes) / (sorted[0]?.[1] ?? bytes)}%`;
    return make("tr", [make("td", [path]), make("td", [round(bytes / (end - (start?.secs ?? 0)))]), make("td", [bar])]);
  });
  find("bytes", HTMLElement).replaceChildren(...rows);
}

/** @param {Timeline} timeline */
export function drawGraphs({ frames, shown }) {
  const [last, now] = [frames.at(-1), frames[shown]];
  if (!last || !now) return;
  for (const { key, title, unit, least, caption, canvas } of GRAPHS) {
    const most = Math.max(...frames.map(({ costs }) => costs[key]));
    caption.replaceChildren(`${title} ${round(now.costs[key])} ${unit} `, make("span", [`at most ${round(most)}`], "name"));
    const { pen, width, height } = begin(canvas);
    /** @param {number} secs */
    const x = (secs) => (width - 2) * (1 - (last.secs - secs) / GRAPH_SECS);
    for (const { secs, costs } of frames) pen.lineTo(x(secs), height - 2 - ((height - 6) * costs[key]) / Math.max(most, least));
    pen.strokeStyle = "#58a6ff";
    pen.stroke();
    pen.fillStyle = "#98a4b3";
    pen.fillRect(x(now.secs), 0, 1, height);
  }
}
