// Fetches the news, and draws the present or the moment that the user has scrubbed to.

import { drawBytes, drawGraphs } from "./costs.js";
import { find } from "./elements.js";
import { drawMap, watchMap } from "./map.js";
import { drawTable, revealChosen, watchTable } from "./table.js";
import { Timeline } from "./timeline.js";

/** @import { News } from "./timeline.js" */

const POLL_MS = 100;

const [pause, scrub] = [find("pause", HTMLButtonElement), find("scrub", HTMLInputElement)];
let live = new Timeline();
/** @type {Timeline | undefined} */
let paused;
/** @type {string | undefined} */
let chosen;
/** @type {number | undefined} */
let run;

function redraw() {
  const timeline = paused ?? live;
  const [last, frame] = [timeline.frames.at(-1), timeline.frames[timeline.shown]];
  pause.textContent = paused ? "Resume" : "Pause";
  scrub.max = String(timeline.frames.length - 1);
  scrub.value = String(timeline.shown);
  const when = paused && last && frame ? `${(last.secs - frame.secs).toFixed(1)} s back` : "live";
  find("time", HTMLElement).textContent = frame ? `tick ${frame.tick}, ${when}` : "";
  drawMap(timeline.state, chosen);
  drawTable(timeline.state, chosen);
  drawBytes(timeline);
  drawGraphs(timeline);
}

/** @param {string | undefined} id */
function choose(id) {
  chosen = id;
  redraw();
  revealChosen();
}

async function poll() {
  const last = live.frames.at(-1);
  const news = /** @type {News} */ (await (await fetch(last ? `news?${last.number + 1}` : "news")).json());
  const { about, ending } = news;
  const isOtherRun = about.run !== run && !news.base;
  run = about.run;
  if (isOtherRun) live = new Timeline();
  else live.add(news);
  find("game", HTMLElement).textContent = about.game;
  document.title = `${about.game}: tickwire inspect`;
  if (!paused && news.frames.length > 0) redraw();
  return `version ${about.version} at ${about.address}${ending ? `; ended: ${ending}` : ""}`;
}

pause.onclick = () => {
  paused = paused ? undefined : new Timeline(live);
  redraw();
};
scrub.oninput = () => {
  (paused ??= new Timeline(live)).seek(Math.min(scrub.valueAsNumber, paused.frames.length - 1));
  redraw();
};
addEventListener("resize", redraw);
watchMap({ redraw, choose });
watchTable({ redraw, choose });
for (const status = find("status", HTMLElement); ; ) {
  const text = await poll().catch(() => "the inspector does not answer");
  if (status.textContent !== text) status.textContent = text;
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
