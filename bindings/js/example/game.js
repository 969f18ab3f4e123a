// Run for the coins. The server is `crates/tickwire-web/examples/coins.rs`.

import { connect } from "tickwire";

const [WIDTH, HEIGHT, SPEED] = [800, 500, 240];
const pen = /** @type {CanvasRenderingContext2D} */ (document.querySelector("canvas")?.getContext("2d"));
const say = (/** @type {string} */ text) => document.querySelector("p")?.replaceChildren(text);

/**
 * The same as the server's, so that the player's own moves show at once.
 * @param {import("tickwire").Tick} tick
 */
function step(tick) {
  for (const [, { Player, Controls }] of tick.query("Player", "Controls")) {
    Player.at[0] = Math.min(Math.max(Player.at[0] + Controls.x * SPEED * tick.dt, 0), WIDTH);
    Player.at[1] = Math.min(Math.max(Player.at[1] + Controls.y * SPEED * tick.dt, 0), HEIGHT);
  }
}

/** @type {Set<string>} */
const keys = new Set();
addEventListener("keydown", ({ code }) => keys.add(code));
addEventListener("keyup", ({ code }) => keys.delete(code));
addEventListener("blur", () => keys.clear());
const axis = (/** @type {string} */ plus, /** @type {string} */ minus) => Number(keys.has(plus)) - Number(keys.has(minus));

/** @type {(at: number[], radius: number, colour: string) => void} */
function disc([x = 0, y = 0], radius, colour) {
  pen.fillStyle = colour;
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fill();
}

const client = await connect(location.href, { step }).catch((/** @type {Error} */ error) => {
  say(error.message);
  throw error;
});
client.on("disconnected", (error) => say(error.message));

/** @type {{ at: number[], since: number }[]} */
let sparkles = [];
client.onEvent("Collected", (at) => sparkles.push({ at, since: performance.now() }));

while (client.state !== "disconnected") {
  say(`Arrows run. ${client.transport ?? client.state}, ${client.stats.roundTrip.toFixed(0)} ms`);
  const now = await new Promise(requestAnimationFrame);
  client.setInput({ x: axis("ArrowRight", "ArrowLeft"), y: axis("ArrowDown", "ArrowUp") });
  client.update();

  pen.fillStyle = "#1b222c";
  pen.fillRect(0, 0, WIDTH, HEIGHT);
  sparkles = sparkles.filter(({ since }) => now - since < 300);
  for (const { at, since } of sparkles) disc(at, 10 + Math.abs(now - since) / 10, "#e3b34140");
  for (const [, { Coin }] of client.view.query("Coin")) disc(Coin, 8, "#e3b341");
  const mine = client.view.mine();
  for (const [id, { Player, Score }] of client.view.query("Player", "Score")) {
    disc(Player.at, 16, mine.includes(id) ? "#58a6ff" : "#f0883e");
    Object.assign(pen, { fillStyle: "#10141a", font: "bold 15px sans-serif", textAlign: "center" });
    pen.fillText(String(Score), Player.at[0], Player.at[1] + 5);
  }
}
