// The page's half of `crates/tickwire-web/tests/browser/server.rs`.

import { connect } from "../../dist/tickwire.js";

export const frame = () => new Promise(requestAnimationFrame);
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

export function check(isSo, what) {
  if (!isSo) throw new Error(what);
}

export class Game {
  controls = {};
  stepCount = 0;

  static async join(url, options = {}) {
    const game = new Game();
    const countedStep = (tick) => {
      game.stepCount++;
      step(tick);
    };
    game.client = await connect(url, { step: countedStep, ...options });
    await game.until(() => game.me !== undefined);
    return game;
  }

  get me() {
    return this.client.view.controlled()[0];
  }

  async until(isDone, patience = 60_000) {
    const start = performance.now();
    while (!isDone()) {
      check(performance.now() - start < patience, `never came true, while ${this.client.state}: ${isDone}`);
      await frame();
      this.client.setInput(this.controls);
      this.controls = { run: this.controls.run };
      this.client.update();
    }
  }

  async play(ms) {
    const end = performance.now() + ms;
    await this.until(() => performance.now() > end);
  }

  /** Plays until a promise has settled. */
  async wait(promise) {
    let isDone = false;
    promise.finally(() => (isDone = true)).catch(() => undefined);
    await this.until(() => isDone);
    return promise;
  }

  /** Runs for a while, stops, and checks that the page, the server and the native player have the runner in one place. */
  async runAndAgree(ms = 700) {
    const start = this.client.world.get(this.me).Runner.at[0];
    this.controls = { run: 1 };
    await this.play(ms);
    await this.until(() => this.client.world.get(this.me).Runner.at[0] > start + 1);
    this.controls = {};
    for (let tries = 0; ; tries++) {
      await this.play(300);
      const truth = await this.wait(this.client.request("Truth"));
      const places = [truth.native, this.client.world.get(this.me).Runner.at[0], this.client.view.get(this.me).Runner.at[0]];
      if (places.every((place) => Math.abs(place - truth.server) < 0.011)) return truth;
      check(tries < 30, `the server has ${truth.server}, and the others ${places}`);
    }
  }
}

function step(tick) {
  for (const [id, { Runner, Controls }] of tick.query("Runner", "Controls")) {
    Runner.at[0] += Controls.run * 5 * tick.dt;
    if (Controls.honk) tick.emit(id, "Honk");
    if (Controls.fire) tick.spawnFor(id, { Rocket: 60 });
  }
  for (const [id, entity] of tick.query("Rocket")) {
    if (--entity.Rocket === 0) tick.despawn(id);
  }
}
