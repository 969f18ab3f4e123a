// Tabs, certificates and networks as players have them. These take minutes, and some go by the real clock.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { describe, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { BROWSERS, launch, openPage, servePages, startGame, startProxy } from "./harness.js";

async function setUp(t, name, { args, tls } = {}) {
  const [browser, pages] = await Promise.all([launch(name, args), servePages(tls)]);
  t.after(() => Promise.all([browser.close(), pages.close()]));
  return { browser, page: await openPage(browser, pages.url) };
}

/** Returns how many ms it took to be playing. */
function join(page, url) {
  return page.evaluate(async (url) => {
    const [{ Game }, start] = [await import("/test/page/game.js"), performance.now()];
    globalThis.game = await Game.join(url);
    globalThis.log = [];
    for (const name of ["reconnected", "disconnected"]) globalThis.game.client.on(name, (about) => globalThis.log.push([name, about.isRejoin]));
    return performance.now() - start;
  }, url);
}

const agree = (page) => page.evaluate(async () => ({ ...(await globalThis.game.runAndAgree()), me: globalThis.game.me, log: globalThis.log }));
const waitFor = (page, transport) => page.evaluate((it) => globalThis.game.until(() => globalThis.game.client.transport === it), transport);

for (const name of BROWSERS) {
  test(`${name}: with UDP blocked it plays over WebSocket within 3 s, and a stall leaves no backlog`, async (t) => {
    const [{ page }, proxy] = [await setUp(t, name), await startProxy((await startGame(t)).url, 40)];
    t.after(proxy.close);
    proxy.blocksUdp = true;
    const took = await join(page, proxy.url);
    t.diagnostic(`playing after ${Math.round(took)} ms`);
    assert.ok(took < 3000 && (await agree(page)).is_reliable);

    const playing = page.evaluate(() => globalThis.game.play(6000));
    const bytesIn = async (ms) => -proxy.bytesDown + (await sleep(ms).then(() => proxy.bytesDown));
    const usual = await bytesIn(1000);
    proxy.stallTcp(true);
    await sleep(1000);
    const late = await bytesIn(2000);
    proxy.stallTcp(false);
    await playing;
    t.diagnostic(`${usual} bytes in a usual second, and ${late} in the stall's last two`);
    assert.ok(late < usual / 2);
    assert.deepEqual((await agree(page)).log, []);
  });

  test(`${name}: when UDP dies in mid-match and comes back, the connection follows and loses nothing`, async (t) => {
    const [{ page }, proxy] = [await setUp(t, name), await startProxy((await startGame(t)).url, 20)];
    t.after(proxy.close);
    await join(page, proxy.url);
    await waitFor(page, "webtransport");
    await page.evaluate(() => {
      const { client } = globalThis.game;
      Object.assign(globalThis, { sent: 0, echoed: [] });
      client.on("message", (message) => /^\d+$/.test(message.text()) && globalThis.echoed.push(Number(message.text())));
      setInterval(() => client.send(String(globalThis.sent++)), 50);
    });
    for (const isBlocked of [true, false]) {
      await agree(page);
      proxy.blocksUdp = isBlocked;
      await waitFor(page, isBlocked ? "websocket" : "webtransport");
      const { is_reliable, log } = await agree(page);
      assert.deepEqual([is_reliable, log], [isBlocked, []]);
    }
    const [sent, echoed] = await page.evaluate(() => [globalThis.sent, globalThis.echoed]);
    assert.ok(echoed.length > sent - 20 && echoed.every((number, index) => number === index));
  });

  test(`${name}: it joins a server that has run for a month on its own certificates`, async (t) => {
    const { page } = await setUp(t, name);
    for (const days of [5, 6, 17, 31]) {
      await join(page, `${(await startGame(t, "--age-days", String(days))).url}#transport=webtransport`);
      assert.equal((await agree(page)).is_reliable, false);
    }
  });
}

test("a page from https joins by hashes, or by a real certificate, and is told when it has neither", async (t) => {
  const folder = mkdtempSync(path.join(tmpdir(), "tickwire-"));
  t.after(() => rmSync(folder, { recursive: true }));
  const [key, cert] = ["key.pem", "cert.pem"].map((file) => path.join(folder, file));
  const request = "req -x509 -newkey rsa:2048 -nodes -days 30 -subj /CN=page.test -addext subjectAltName=DNS:page.test,DNS:game.test";
  execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" });
  const spki = execFileSync("sh", ["-c", 'openssl pkey -in "$0" -pubout -outform der | openssl dgst -sha256 -binary | base64', key], { encoding: "utf8" });
  const [own, real] = await Promise.all([startGame(t), startGame(t, "--certificate", cert, key)]);
  const afar = (url) => url.replace("127.0.0.1", "game.test");
  // So that Chromium takes this certificate as a real one.
  const args = [`--ignore-certificate-errors-spki-list=${spki.trim()}`, "--webtransport-developer-mode"];
  const { page } = await setUp(t, "chromium", { args, tls: { key: readFileSync(key), cert: readFileSync(cert) } });

  await assert.rejects(join(page, afar(own.url)), /a page from https needs/);
  const { hashes } = await (await fetch(`${own.url}tickwire.json`)).json();
  const urls = [`${afar(own.url)}#hashes=${hashes}`, `${afar(real.url)}#transport=webtransport`, `${afar(real.url)}#transport=websocket`];
  for (const url of urls) {
    await join(page, url);
    assert.equal((await agree(page)).is_reliable, url.endsWith("websocket"));
  }
});

describe("two minutes away", { concurrency: true }, () => {
  for (const [name, transport, isFrozen] of [...BROWSERS.flatMap((name) => [[name, "webtransport"], [name, "websocket"]]), ["chromium", "webtransport", true]]) {
    test(`${name}, ${transport}: a ${isFrozen ? "frozen tab comes back as the same player" : "hidden tab stays connected"}`, async (t) => {
      const { browser, page } = await setUp(t, name);
      await join(page, `${(await startGame(t)).url}#transport=${transport}`);
      const before = await agree(page);
      await (await browser.newPage()).bringToFront();
      await page.waitForFunction(() => document.hidden, { polling: 100 });
      const control = isFrozen ? await page.createCDPSession() : undefined;
      await control?.send("Page.setWebLifecycleState", { state: "frozen" });
      await sleep(120_000);
      await control?.send("Page.setWebLifecycleState", { state: "active" });
      await control?.send("Emulation.setFocusEmulationEnabled", { enabled: true });
      await page.bringToFront();

      const ticks = await page.evaluate(async (isFrozen) => {
        const { game, log } = globalThis;
        const first = game.stepCount;
        await game.until(() => game.me !== undefined && (!isFrozen || log.length > 0));
        await game.play(1000);
        return game.stepCount - first;
      }, isFrozen ?? false);
      const { me, log, server } = await agree(page);
      assert.deepEqual([me, log], [before.me, isFrozen ? [["reconnected", true]] : []]);
      assert.ok(ticks < 1200 && server > before.server, `${ticks} ticks were run`);
    });
  }
});
