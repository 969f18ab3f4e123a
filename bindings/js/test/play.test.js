// A page plays beside a native client, in each browser and over each transport.

import assert from "node:assert/strict";
import { after, before, describe, test } from "node:test";
import { BROWSERS, launch, openPage, servePages, startGame, startProxy } from "./harness.js";

for (const name of BROWSERS) {
  describe(name, () => {
    let browser, pages;
    before(async () => ([browser, pages] = await Promise.all([launch(name), servePages()])));
    after(() => Promise.all([browser.close(), pages.close()]));

    async function inPage(t, script, ...values) {
      const page = await openPage(browser, pages.url);
      t.after(() => page.close());
      const result = await page.evaluate(script, ...values);
      assert.deepEqual(page.errors, []);
      return result;
    }

    for (const transport of ["webtransport", "websocket"]) {
      test(`a page predicts its player and agrees with the server, over ${transport}`, async (t) => {
        const proxy = await startProxy((await startGame(t)).url, 50);
        t.after(proxy.close);
        const seen = await inPage(t, async (url) => {
          const game = await (await import("/test/page/game.js")).Game.join(url);
          const { client } = game;
          const log = [];
          client.onEvent("Honk", (_, { id, isPredicted }) => log.push(["honk", id === game.me, isPredicted]));
          client.on("spawnConfirmed", () => log.push(["confirmed"]));
          await game.play(1500);

          // Well within a round trip, only prediction can have moved it.
          game.controls = { run: 1, honk: true, fire: true };
          await game.until(() => client.world.get(game.me).Runner.at[0] > 0);
          const rockets = client.world.query("Rocket").length;
          await game.until(() => log.length > 1);
          const truth = await game.runAndAgree(1500);
          await game.until(() => client.view.query("Rocket").length + client.world.query("Rocket").length === 0);

          const { ids, values, size } = client.view.read("Runner", "at");
          const objects = client.view.query("Runner").map(([id, { Runner }]) => [id, ...Runner.at]);
          const column = [...ids].map((id, row) => [id, ...values.subarray(row * size, (row + 1) * size)]);
          return { log, rockets, truth, objects, column, stats: client.stats, transport: client.transport };
        }, `${proxy.url}#transport=${transport}`);

        assert.deepEqual([seen.transport, seen.truth.is_reliable], [transport, transport === "websocket"]);
        assert.deepEqual([seen.log, seen.rockets], [[["honk", true, true], ["confirmed"]], 1]);
        // On a busy machine an input may be late, and only that may be corrected.
        assert.ok(seen.stats.corrections === 0 || seen.truth.missed_inputs > 0, JSON.stringify(seen));
        assert.deepEqual(seen.column.sort(), seen.objects.sort());
        assert.ok(seen.objects.length === 2 && seen.objects.every(([, x]) => x > 1));
      });
    }

    test("every kind of value, calls both ways, messages and changes", async (t) => {
      const seen = await inPage(t, async (url) => {
        const { Game, sleep } = await import("/test/page/game.js");
        const game = await Game.join(url, { password: "s\u00e9same", game: "browser-test" });
        const { client } = game;
        const show = (value) => JSON.stringify(value, (_, it) => (typeof it === "bigint" ? `${it}n` : it instanceof Map || it instanceof Uint8Array ? [...it] : it));
        const failure = (promise) => promise.then(show, (error) => `${error.reason ?? error.name}: ${error.message}`);

        // The server has called and written at the join, before anything listened.
        await sleep(300);
        const [log, changes] = [[], []];
        client.onCall("Ask", async (number) => number + 1);
        client.on("message", (message) => log.push(`${message.delivery} ${message.channel} ${message.text()}`));
        client.on("change", (change) => changes.push(change));
        client.send("ping", "unordered", 3);
        await game.until(() => log.length === 3);

        const sample = client.world.resource("Sample");
        const echo = await game.wait(client.request("Echo", sample));
        return {
          log: log.sort(),
          spawned: changes.filter(({ kind }) => kind === "spawned").length,
          values: [show(sample), show(echo), Object.keys(sample).includes("__proto__")],
          failures: [
            await game.wait(failure(client.request("Echo", {}))),
            await failure(client.request("Echo", { pair: [1, 2] })),
            await failure(client.request("Echo", { wid: 1 })),
            await failure(client.request("Eco")),
          ],
          ending: [await game.wait(client.disconnect()).then(() => client.state), await failure(client.request("Truth"))],
        };
      }, (await startGame(t, "--password", "se\u0301same")).url);

      const sample =
        '{"wide":"18446744073709551615n","low":"-5n","text":"\ufeffgr\u00fc\u00dfe","bytes":[1,2],"who":null,"maybe":[null],' +
        '"pair":[1,true],"scores":[["a",[0.5]]],"plans":["Rest",{"Go":{"to":3}},{"Wait":7}],"__proto__":9}';
      assert.deepEqual(seen.values, [sample, sample, true]);
      assert.deepEqual([seen.log, seen.spawned], [["ordered 0 the answer is 42", "ordered 0 welcome", "unordered 3 ping"], 2]);
      assert.deepEqual(seen.failures, [
        "declined: that is not the sample",
        "TypeError: Echo.pair[1] must be true or false, and is 2",
        'TypeError: Echo has no field "wid"',
        'TypeError: the server has no call "Eco"; it has Truth, Echo, Ask',
      ]);
      assert.deepEqual(seen.ending, ["disconnected", "disconnected: the connection has ended"]);
    });

    test("a page that is cut off comes back as the same player, and can be read all the while", async (t) => {
      const proxy = await startProxy((await startGame(t)).url);
      t.after(proxy.close);
      const page = await openPage(browser, pages.url);
      t.after(() => page.close());
      await page.exposeFunction("cutOff", (isCut) => proxy.stallTcp(isCut));
      const log = await page.evaluate(async (url) => {
        const game = await (await import("/test/page/game.js")).Game.join(url, { timeout: 3000 });
        const [{ client, me }, log] = [game, []];
        client.on("reconnecting", () => globalThis.cutOff(false));
        client.on("reconnected", ({ isRejoin }) => log.push(isRejoin));
        await globalThis.cutOff(true);
        await game.until(() => {
          for (const world of [client.view, client.world]) {
            world.read("Runner", "at");
            world.resource("Sample");
          }
          return log.length > 0 && game.me === me;
        });
        await game.runAndAgree();
        return log;
      }, proxy.url.replace("http", "ws"));
      assert.deepEqual([log, page.errors], [[true], []]);
    });

    test("a refusal names its cause", async (t) => {
      const [locked, picky] = await Promise.all([startGame(t, "--password", "x"), startGame(t, "--origin", "https://example.com")]);
      const errors = await inPage(t, async (locked, picky) => {
        const { connect } = await import("/dist/tickwire.js");
        const wrongHash = `${locked}#transport=webtransport&hashes=${"0".repeat(64)}`;
        const tries = [connect(locked), connect(picky, { timeout: 3000 }), connect(wrongHash, { timeout: 3000 }), connect("ftp://x"), connect(locked, { pasword: "x" })];
        return Promise.all(tries.map((joined) => joined.catch((error) => `${error.reason}: ${error.message}`)));
      }, locked.url, picky.url);
      const wanted = [/^wrong_password/, /^no_answer.*does not allow this page's origin/, /^no_answer.*webtransport: /, /is not a URL/, /no option "pasword"/];
      wanted.forEach((cause, index) => assert.match(errors[index], cause));
    });

    test("a page and a native session run one lockstep match, with rollback", async (t) => {
      const seen = await inPage(t, async (url) => {
        const { connect } = await import("/dist/lockstep.js");
        const { frame } = await import("/test/page/game.js");
        const sums = new Int32Array(3);
        const session = await connect(url, {
          game: "browser-test",
          input: { struct: "Keys", fields: { push: { type: "i8", range: [-1, 1] }, tap: { type: "bool", press: true } } },
          state: { save: () => new Uint8Array(sums.slice().buffer), load: (saved) => sums.set(new Int32Array(saved.buffer)) },
          rollback: 4,
          step(turn) {
            for (const { id, input } of turn.players) sums[id] += input.push + (input.tap ? 1000 : 0);
            sums[2] += turn.random(10);
          },
        });
        const desyncs = [];
        session.on("desync", ({ tick }) => desyncs.push(tick));
        const playUntil = async (isDone) => {
          for (; !isDone(); await frame()) {
            session.setInput({ push: 1 });
            session.update();
          }
        };
        await playUntil(() => session.status.confirmedTick > 30);
        session.setInput({ tap: true });
        await playUntil(() => sums[1] > 1150);
        const agreed = { sums: [...sums], desyncs: [...desyncs], players: session.lobby.players.length };
        // A check that can fail: the native session does notice another state.
        await playUntil(() => ++sums[2] && desyncs.length > 0);
        return agreed;
      }, (await startGame(t)).relay);
      assert.deepEqual([seen.desyncs, seen.players], [[], 2]);
      assert.ok(seen.sums[0] < -100 && seen.sums[1] < 2000 && seen.sums[2] > 100, String(seen.sums));
    });
  });
}
