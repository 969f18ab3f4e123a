// The table of resources and entities, and its search.

import { find, make, short } from "./elements.js";

/** @import { Fields, State } from "./timeline.js" */

const MAX_ROWS = 100;

const [body, search] = [find("entities", HTMLTableSectionElement), find("search", HTMLInputElement)];
/** @type {WeakMap<Fields, string>} */
const texts = new WeakMap();
/** @type {WeakMap<Fields, HTMLTableRowElement>} A row that has not changed is kept, so that its text can be selected. */
const rows = new WeakMap();

/** @param {{ redraw: () => void, choose: (id: string | undefined) => void }} page */
export function watchTable({ redraw, choose }) {
  search.oninput = redraw;
  // A row may be replaced between the press and the release of a click.
  body.onpointerdown = ({ target }) => {
    if (target instanceof Element) choose(target.closest("tr")?.dataset.id);
  };
}

/** @param {Fields[string]} value */
function show(value) {
  return typeof value === "string" ? value : [value].flat().map(short).join(", ");
}

/** @param {Fields} fields */
function textOf(fields) {
  const text = texts.get(fields) ?? Object.entries(fields).map(([path, value]) => `${path}=${show(value)}`).join("\n").toLowerCase();
  texts.set(fields, text);
  return text;
}

/**
 * @param {string} id
 * @param {Fields} fields
 */
function rowOf(id, fields) {
  const cells = () => Object.entries(fields).map(([path, value]) => make("span", [make("span", [`${path} `], "name"), show(value)], "field"));
  const row = rows.get(fields) ?? make("tr", [make("td", [id]), make("td", cells())]);
  row.dataset.id = id;
  rows.set(fields, row);
  return row;
}

/**
 * @param {State} state
 * @param {string | undefined} chosen
 */
export function drawTable(state, chosen) {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  /** @param {{ id: string, fields: Fields }} row */
  const matches = ({ id, fields }) => words.every((word) => word === id || textOf(fields).includes(word));
  const resources = [...state.resources.values()].map((fields) => ({ id: "resource", fields })).filter(matches);
  const entities = [...state.entities].map(([id, { fields }]) => ({ id, fields })).filter(matches);
  entities.sort((a, b) => Number(a.id) - Number(b.id));
  const shown = [...resources, ...entities.slice(0, MAX_ROWS)];
  const pinned = state.entities.get(chosen ?? "");
  if (chosen && pinned && !shown.some(({ id }) => id === chosen)) shown.unshift({ id: chosen, fields: pinned.fields });

  const wanted = shown.map(({ id, fields }) => rowOf(id, fields));
  for (const row of wanted) row.classList.toggle("chosen", row.dataset.id === chosen);
  if (wanted.length !== body.rows.length || wanted.some((row, index) => body.rows[index] !== row)) body.replaceChildren(...wanted);
  const first = entities.length > MAX_ROWS ? `the first ${MAX_ROWS} of ` : "";
  find("count", HTMLElement).textContent = first + (words.length > 0 ? `${entities.length} found in ` : "") + String(state.entities.size);
}

export function revealChosen() {
  body.querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
}
