// A Bevy game in a page. `.ci/browsers` builds it.

import assert from "node:assert/strict";
import { test } from "node:test";
import { BROWSERS, launch, openPage, servePages, startGame } from "./harness.js";

for (const name of BROWSERS) {
  test(`${name}: Bevy plays, and stays connected through 20 s without a frame`, async (t) => {
    const [browser, pages, { url }] = await Promise.all([launch(name), servePages(), startGame(t)]);
    t.after(() => Promise.all([browser.close(), pages.close()]));
    const page = await openPage(browser, pages.url);
    const games = await page.evaluate(async (url) => {
      const [program, { frame, sleep }] = await Promise.all([import("/test/page/built/bevy-page.js"), import("/test/page/game.js")]);
      await program.default();
      const play = async (transport) => {
        const game = new program.Page(`${url}#transport=${transport}`);
        const runTo = async (place) => {
          for (let frames = 0; frames < 3000 && !(game.frame() > place); frames++) await frame();
          return { place: game.frame(), tick: game.latest_tick() };
        };
        const before = await runTo(5);
        await sleep(20_000);
        return [before, await runTo(before.place + 10)];
      };
      return Promise.all(["webtransport", "websocket"].map(play));
    }, url);
    for (const [before, after] of games) {
      assert.ok(after.place > 15 && after.place < 30 && after.tick > before.tick + 1200, JSON.stringify([before, after]));
    }
    assert.deepEqual(page.errors, []);
  });
}
