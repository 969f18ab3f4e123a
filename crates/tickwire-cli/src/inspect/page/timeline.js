// The last minute, as `history.rs` sends it.

/** @typedef {Record<string, string | number | number[]>} Fields */
/** @typedef {{ at: number[] | null, fields: Fields }} Entity */
/** @typedef {{ bytes: Record<string, number>, roundTrip: number, loss: number, down: number, up: number }} Costs */
/** @typedef {{ entities: Record<string, Entity | null>, resources: Record<string, Fields | null> }} Changes */
/** @typedef {Changes & { number: number, secs: number, tick: number, costs: Costs }} Frame */
/** @typedef {{ address: string, game: string, version: number, run: number }} About */
/** @typedef {{ about: About, base: Changes | null, first: number, frames: Frame[], ending: string | null }} News */

export class State {
  /** @param {State} [other] */
  constructor(other) {
    /** @type {Map<string, Entity>} */
    this.entities = new Map(other?.entities);
    /** @type {Map<string, Fields>} */
    this.resources = new Map(other?.resources);
  }

  /** @param {Changes} changes */
  apply({ entities, resources }) {
    for (const [id, entity] of Object.entries(entities)) {
      if (entity) this.entities.set(id, entity);
      else this.entities.delete(id);
    }
    for (const [name, fields] of Object.entries(resources)) {
      if (fields) this.resources.set(name, fields);
      else this.resources.delete(name);
    }
  }
}

export class Timeline {
  /** @param {Timeline} [other] A copy of it stands still while that goes on. */
  constructor(other) {
    /** @type {State} Before the first frame. */
    this.base = new State(other?.base);
    /** @type {State} After the frame at `shown`. */
    this.state = new State(other?.state);
    /** @type {Frame[]} */
    this.frames = [...(other?.frames ?? [])];
    /** @type {number} */
    this.shown = this.frames.length - 1;
  }

  /** @param {News} news */
  add({ base, first, frames }) {
    if (base) {
      [this.base, this.state, this.frames] = [new State(), new State(), []];
      this.base.apply(base);
      this.state.apply(base);
    }
    for (const frame of frames) this.state.apply(frame);
    const all = this.frames.concat(frames);
    for (const frame of all) if (frame.number < first) this.base.apply(frame);
    this.frames = all.filter((frame) => frame.number >= first);
    this.shown = this.frames.length - 1;
  }

  /** @param {number} index */
  seek(index) {
    if (index < this.shown) [this.state, this.shown] = [new State(this.base), -1];
    for (const frame of this.frames.slice(this.shown + 1, index + 1)) this.state.apply(frame);
    this.shown = index;
  }
}
