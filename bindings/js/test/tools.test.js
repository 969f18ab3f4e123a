// The program's commands that make a page or serve one.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import path from "node:path";
import { after, before, test } from "node:test";
import { launch, openPage, servePages, start, startGame, tickwire } from "./harness.js";

const PACKAGE = path.resolve(import.meta.dirname, "..");
let browser, pages, folder;
before(async () => {
  [browser, pages] = await Promise.all([launch("chromium"), servePages()]);
  // Inside the package, so that "tickwire" resolves to it.
  folder = mkdtempSync(path.join(PACKAGE, "test/scratch-"));
});
after(() => Promise.all([browser.close(), pages.close(), rmSync(folder, { recursive: true })]));

/** An entity that counts for 20 s, with markup in every name and value. */
function writeTrace() {
  const markup = "<img src=x onerror=alert(1)>";
  const fields = [{ name: "pos", type: "array", len: 2, of: { type: "f32" } }, { name: "count", type: "u16" }, { name: markup, type: "string" }];
  const lines = [{ trace: 1, kinds: { "<b>": fields } }, { t: 0, new: { 7: "<b>", 8: "<b>" }, set: { 7: { [markup]: markup } } }];
  for (let count = 1; count <= 200; count++) lines.push({ t: 100 * count, set: { 7: { count, pos: [count, 1] } } });
  writeFileSync(path.join(folder, "trace.jsonl"), lines.map((line) => JSON.stringify(line)).join("\n"));
  return { file: path.join(folder, "trace.jsonl"), markup };
}

test("`play --web` serves a trace to a page that knows nothing of it", async (t) => {
  const { file, markup } = writeTrace();
  const url = await start(t, "tickwire", "play", file, "--listen", "127.0.0.1:0", "--web", "127.0.0.1:0", "--speed", "20").line("web on ");
  const seen = await (await openPage(browser, pages.url)).evaluate(async (url) => {
    const client = await (await import("/dist/tickwire.js")).connect(url);
    const { reason } = await new Promise((resolve) => client.on("disconnected", resolve));
    return [reason, client.world.get(7)];
  }, url);
  assert.deepEqual(seen, ["server_closed", { "<b>": { pos: [200, 1], count: 200, [markup]: markup } }]);
});

test("`inspect` shows names as text, searches, and scrubs back", async (t) => {
  const { file, markup } = writeTrace();
  const address = await start(t, "tickwire", "play", file, "--listen", "127.0.0.1:0").line("listening on ");
  const page = await openPage(browser, await start(t, "tickwire", "inspect", address).line("open "));
  const count = () => page.$eval("#entities", (table) => Number(/count (\d+)/.exec(table.textContent)?.[1]));
  await page.waitForFunction(() => /count [3-9]\d/.test(document.querySelector("#entities").textContent));
  assert.ok((await page.$eval("#entities", (table) => table.textContent)).includes(`<b>.${markup} ${markup}`));
  assert.match(await page.$eval("#bytes", (table) => table.textContent), /<b>\.count/);
  assert.equal(await page.$("img, b"), null);

  await page.type("#search", "ONERROR=alert(1)>=<img");
  assert.equal(await page.$eval("#count", (it) => it.textContent), "1 found in 2");
  await page.click("#pause");
  const paused = await count();
  await page.focus("#scrub");
  for (let step = 0; step < 10; step++) await page.keyboard.press("ArrowLeft");
  assert.ok((await count()) < paused);
  await page.keyboard.press("End");
  assert.equal(await count(), paused);
  assert.deepEqual(page.errors, []);
});

test("`schema --typescript` gives types that catch mistakes", async (t) => {
  writeFileSync(path.join(folder, "game.d.ts"), tickwire("schema", (await startGame(t)).address, "--typescript"));
  writeFileSync(
    path.join(folder, "main.ts"),
    `import { connect } from "tickwire";
    import type { Game, Sample } from "./game.js";
    const client = await connect<Game>("", { step: (tick) => tick.query("Runner", "Controls").forEach(([, it]) => (it.Runner.at[0] += it.Controls.run)) });
    const sample: Sample = await client.request("Echo", { wide: 1n, maybe: [null], plans: ["Rest", { Go: { to: 3 } }, { Wait: 7 }] });
    client.setInput({ run: sample.pair[0] });
    client.onCall("Ask", (number) => number + 1);
    // @ts-expect-error
    client.setInput({ run: true });
    // @ts-expect-error
    client.view.query("Runer");
    // @ts-expect-error
    client.view.query("Runner").map(([, it]) => it.Rocket.toFixed());
    (await connect("")).view.query("Any").map(([, it]) => it.Any.thing);`,
  );
  const compilerOptions = { noEmit: true, strict: true, target: "es2022", module: "nodenext", types: [] };
  writeFileSync(path.join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions }));
  execFileSync(path.join(PACKAGE, "node_modules/.bin/tsc"), ["-p", folder], { stdio: "inherit" });
});
