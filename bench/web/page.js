// Plays the herd that `web.rs` serves, and prints the figures. Bytes are counted outside the browser.

import { readFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import { launch, openPage, servePages, startProxy } from "../../bindings/js/test/harness.js";

const [url, transport, ...spans] = process.argv.slice(2);
const [skipped, measured, withObjects] = spans.map(Number);
const [browser, pages, proxy] = await Promise.all([launch("chromium"), servePages(), startProxy(url)]);
try {
  const page = await openPage(browser, pages.url);
  await page.evaluate(async (url) => {
    const client = await (await import("/dist/tickwire.js")).connect(url);
    const reads = {
      arrays: () => client.view.read("Pose", "position").values.reduce((sum, part) => sum + part, 0),
      objects: () => client.view.query("Pose").reduce((sum, [, { Pose }]) => sum + Pose.position[0] + Pose.position[1] + Pose.position[2], 0),
    };
    /** @type {(ticks: number, read: keyof reads) => Promise<{ ticks: number, mean: number, p99: number }>} */
    const play = async (ticks, read) => {
      const [times, first] = [[], client.status.latestTick];
      while (client.status.latestTick < first + ticks) {
        await new Promise(requestAnimationFrame);
        const start = performance.now();
        client.update();
        globalThis.sum = reads[read]();
        times.push(performance.now() - start);
      }
      times.sort((a, b) => a - b);
      const mean = times.reduce((sum, time) => sum + time) / times.length;
      return { ticks: client.status.latestTick - first, mean, p99: times[Math.floor(times.length * 0.99)] };
    };
    while (client.status.latestTick === 0) await new Promise(requestAnimationFrame);
    Object.assign(globalThis, { client, play });
  }, `${proxy.url}#transport=${transport}`);
  const play = (/** @type {number} */ ticks, /** @type {string} */ read) => page.evaluate((...all) => globalThis.play(...all), ticks, read);

  await play(skipped, "arrays");
  const before = proxy.bytesDown;
  const arrays = await play(measured, "arrays");
  const bytes = (proxy.bytesDown - before) / arrays.ticks;
  const objects = await play(withObjects - 15, "objects");
  await play(60, "objects");
  const herd = await page.evaluate(() => {
    const beasts = globalThis.client.view.query("Pose").sort(([a], [b]) => a - b);
    return beasts.map(([, { Pose, Health, Kind }]) => [Pose.position, Pose.yaw, Health, Kind]);
  });
  const gzipped = [...pages.served].reduce((sum, file) => sum + gzipSync(readFileSync(file), { level: 9 }).length, 0);
  const times = { frame_ms: arrays.mean, frame_ms_p99: arrays.p99, objects_frame_ms: objects.mean, objects_frame_ms_p99: objects.p99 };
  console.log(JSON.stringify({ bytes, ...times, gzip_kb: gzipped / 1000, herd }));
} finally {
  await browser.close();
  pages.close();
  proxy.close();
}
