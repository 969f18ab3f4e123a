// The map: a dot for each entity that has a position, coloured by its components.

import { begin, find, make } from "./elements.js";

/** @import { Entity, State } from "./timeline.js" */

const COLOURS = ["#58a6ff", "#f0883e", "#56d364", "#db61a2", "#e3b341", "#39c5cf", "#bc8cff", "#ff7b72"];
const MARGIN = 22;
const SLACK_KEPT = 0.99;
/** For an entity with no field that is marked as its position. */
const POSITION = /(^|[._])(pos|position|origin|translation)$/i;

const canvas = find("map", HTMLCanvasElement);
const [source, axes] = [find("source", HTMLSelectElement), find("axes", HTMLSelectElement)];
/** @type {Map<string, string>} */
const colours = new Map();
/** @type {{ id: string, x: number, y: number }[]} */
let dots = [];
/** It grows at once and shrinks slowly, so that the map is calm and yet recovers from a stray rocket. */
let bounds = { key: "", low: [0, 0], high: [0, 0] };
let hasChosenAxes = false;

/** @param {{ redraw: () => void, choose: (id: string | undefined) => void }} page */
export function watchMap({ redraw, choose }) {
  source.onchange = axes.onchange = redraw;
  canvas.onclick = ({ offsetX, offsetY }) => {
    const near = dots.map(({ id, x, y }) => ({ id, distance: Math.hypot(x - offsetX, y - offsetY) })).filter((dot) => dot.distance < 14);
    choose(near.sort((a, b) => a.distance - b.distance)[0]?.id);
  };
}

/**
 * Any vector can stand for the position.
 * @param {State} state
 */
function offerSources(state) {
  const offered = new Set([...source.options].map((option) => option.value));
  for (const { fields } of state.entities.values()) {
    for (const name in fields) {
      if (!Array.isArray(fields[name]) || offered.has(name)) continue;
      offered.add(name);
      source.append(new Option(name, name));
    }
  }
}

/** @param {Entity} entity */
function placeOf({ at, fields }) {
  if (source.value) return fields[source.value];
  return at ?? Object.entries(fields).find(([path, value]) => POSITION.test(path) && Array.isArray(value))?.[1];
}

/** @param {Entity} entity */
function kindOf({ fields }) {
  return [...new Set(Object.keys(fields).map((path) => path.split(".", 1)[0]))].join(" + ");
}

/**
 * @param {number[][]} places
 * @param {number} axis
 */
function extent(places, axis) {
  const parts = places.map((place) => place[axis] ?? 0);
  return { low: parts.reduce((a, b) => Math.min(a, b), Infinity), high: parts.reduce((a, b) => Math.max(a, b), -Infinity) };
}

/**
 * @param {State} state
 * @param {string | undefined} chosen
 */
export function drawMap(state, chosen) {
  offerSources(state);
  const { pen, width, height } = begin(canvas);
  const placed = [...state.entities].flatMap(([id, entity]) => {
    const place = placeOf(entity);
    return Array.isArray(place) ? [{ id, place, kind: kindOf(entity) }] : [];
  });
  const places = placed.map(({ place }) => place);
  pen.fillStyle = "#98a4b3";
  if (placed.length === 0) pen.fillText("No entity has a position. Choose a vector above.", MARGIN, MARGIN);
  if (!hasChosenAxes && placed.length > 1) {
    // Up is the axis along which things are spread the least.
    const [y, z] = [extent(places, 1), extent(places, 2)];
    axes.value = z.high - z.low > y.high - y.low ? "02" : "01";
    hasChosenAxes = true;
  }

  const [across = 0, up = 1] = [...axes.value].map(Number);
  const key = `${axes.value} ${source.value}`;
  if (bounds.key !== key) bounds = { key, low: [Infinity, Infinity], high: [-Infinity, -Infinity] };
  for (const [index, axis] of [across, up].entries()) {
    const { low, high } = extent(places, axis);
    if (placed.length === 0) break;
    bounds.low[index] = low - SLACK_KEPT * Math.max(low - (bounds.low[index] ?? low), 0);
    bounds.high[index] = high + SLACK_KEPT * Math.max((bounds.high[index] ?? high) - high, 0);
  }
  const [[left = 0, bottom = 0], [right = 0, top = 0]] = [bounds.low, bounds.high];
  const scale = Math.min((width - 2 * MARGIN) / (right - left || 1), (height - 2 * MARGIN) / (top - bottom || 1));
  if (placed.length > 0) pen.fillText(`${left.toFixed(1)}, ${bottom.toFixed(1)} to ${right.toFixed(1)}, ${top.toFixed(1)}`, 6, height - 6);

  /** @type {Set<string>} */
  const kinds = new Set();
  const size = placed.length > 500 ? 3 : 7;
  dots = placed.map(({ id, place, kind }) => {
    const x = width / 2 + ((place[across] ?? 0) - (left + right) / 2) * scale;
    const y = height / 2 - ((place[up] ?? 0) - (bottom + top) / 2) * scale;
    if (!colours.has(kind)) colours.set(kind, COLOURS[colours.size % COLOURS.length] ?? "");
    kinds.add(kind);
    pen.fillStyle = colours.get(kind) ?? "";
    pen.fillRect(x - size / 2, y - size / 2, size, size);
    if (id === chosen) {
      pen.strokeStyle = "#fff";
      pen.strokeRect(x - 8, y - 8, 16, 16);
    }
    return { id, x, y };
  });
  const legend = [...kinds].slice(0, COLOURS.length).map((kind) => {
    const entry = make("span", [`■ ${kind}`]);
    entry.style.color = colours.get(kind) ?? "";
    return entry;
  });
  find("legend", HTMLElement).replaceChildren(...legend);
}
