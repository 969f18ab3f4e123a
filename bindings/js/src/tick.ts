// One tick of prediction, as the game's step sees it.

import { Reader, Writer } from "./bytes.js";
import { entityId } from "./checks.js";
import { type Fields, encode } from "./codec.js";
import type { AnyGame, Entity, Game, Name, Sent } from "./game.js";
import type { Schema } from "./schema.js";
import type { RawClient } from "./wasm/client.js";
import { type World, select } from "./world.js";

/** A predicted entity has its input too, under the name of the input's type. */
type Simulated<G extends Game> = G["components"] & G["input"];

/**
 * The step does for the predicted entities what the server's does. What it changes in their objects, and in a predicted
 * resource, is stored when it returns. Keep no object beyond that.
 */
export class Tick<G extends Game = AnyGame> {
  readonly number: number;
  /** Its length in seconds. */
  readonly dt: number;
  /** It runs again after a correction. Play no sound in it. */
  readonly isReplay: boolean;
  readonly #raw: RawClient;
  readonly #schema: Schema;
  readonly #world: World<G>;
  readonly #predicted = new Map<number, Fields>();
  readonly #resources = new Map<string, unknown>();

  /** @internal */
  constructor([number = 0, dt = 0, isReplay]: Float64Array, raw: RawClient, schema: Schema, world: World<G>) {
    [this.number, this.dt, this.isReplay] = [number, dt, Boolean(isReplay)];
    [this.#raw, this.#schema, this.#world] = [raw, schema, world];
    this.#load(raw.predicted().sort());
  }

  /** The predicted entities that have all these components, each with its id. */
  query<Has extends Name<Simulated<G>>>(...names: Has[]): [number, Entity<Simulated<G>, Has>][] {
    for (const name of names) this.#schema.find(name, "component", "input");
    return select(this.#predicted, names) as [number, never][];
  }

  /** The same for the entities that are not predicted, as of their newest snapshot. They are only for reading. */
  others<Has extends Name<G["components"]>>(...names: Has[]): [number, Entity<G["components"], Has>][] {
    return this.#world.query(...names).filter(([id]) => !this.#predicted.has(id));
  }

  get(id: number): Entity<Simulated<G>> | undefined {
    return (this.#predicted.get(id) ?? this.#world.get(id));
  }

  resource<N extends Name<G["resources"]>>(name: N): G["resources"][N] | undefined {
    if (!this.#resources.has(name)) this.#resources.set(name, this.#world.resource(name));
    return this.#resources.get(name) as G["resources"][N] | undefined;
  }

  /** Shows an event at once, and once, however often the tick runs. The server's copy of it is left out. */
  emit<N extends Name<G["events"]>>(id: number, name: N, value?: Sent<G["events"][N]>): void {
    const description = this.#schema.find(name, "event");
    this.#raw.emit(entityId(id), description.index, encode(description, value));
  }

  /** Spawns what the server's step spawns with `spawn_for`, such as a rocket, and returns its id for now. */
  spawnFor(parent: number, components: { [N in keyof G["components"]]?: Sent<G["components"][N]> }): number {
    const bytes = this.#schema.writeEntity(components);
    const id = this.#raw.spawn_for(entityId(parent));
    this.#raw.store(id, bytes);
    this.#load(Uint32Array.of(id));
    return id;
  }

  despawn(id: number): void {
    if (this.#raw.despawn(entityId(id))) this.#predicted.delete(id);
  }

  /** Says that an entity has jumped, so that it does not slide there. */
  teleport(id: number): void {
    this.#raw.teleport(entityId(id));
  }

  /** @internal */
  store(onNaN: (id: number) => void): void {
    for (const [id, entity] of this.#predicted) {
      const out = new Writer();
      this.#raw.store(id, this.#schema.writeEntity(entity, out));
      if (out.hasNaN) onNaN(id);
    }
    for (const [name, value] of this.#resources) {
      const description = this.#schema.find(name, "resource");
      if (value !== undefined) this.#raw.store_resource(description.index, encode(description, value));
    }
  }

  #load(ids: Uint32Array): void {
    const input = new Reader(this.#raw.entities(false, ids, true));
    for (const id of ids) {
      const entity = this.#schema.readEntity(input);
      if (entity) this.#predicted.set(id, entity);
    }
  }
}
