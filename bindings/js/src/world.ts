// The entities of the world or of the view, as plain objects.

import { Reader } from "./bytes.js";
import { entityId, whole } from "./checks.js";
import type { Codec, Fields } from "./codec.js";
import type { AnyGame, Entity, Game, Name } from "./game.js";
import type { Schema } from "./schema.js";
import type { RawClient } from "./wasm/client.js";

/** One field of many entities. The numbers of `ids[i]` start at `values[i * size]`. */
export interface Column {
  ids: Uint32Array;
  values: Float64Array;
  size: number;
}

/** @internal */
export interface Source {
  isView: boolean;
  schema(): Schema;
  /** False while a new connection has yet to bring its types. The old ones mean nothing to it. */
  hasSchema(): boolean;
  /** The wasm client, with this world brought up to date. */
  raw(): RawClient;
  /** The entities that may have changed since the last call. */
  takeStale(): Uint32Array;
}

/**
 * An entity stays the same object for as long as it is there, so it can be the key of a `WeakMap`. Its components are
 * replaced when they change. They are copies: writing to them changes nothing.
 */
export class World<G extends Game = AnyGame> {
  readonly #source: Source;
  readonly #entities = new Map<number, Fields>();

  /** @internal */
  constructor(source: Source) {
    this.#source = source;
  }

  /** All of them, by id. Only what has changed since the last look costs time. */
  get entities(): ReadonlyMap<number, Entity<G["components"]>> {
    const source = this.#source;
    const [raw, stale] = [source.raw(), source.takeStale()];
    if (stale.length > 0) {
      const [schema, input] = [source.schema(), new Reader(raw.entities(source.isView, stale, false))];
      for (const id of stale) {
        const entity = schema.readEntity(input, this.#entities.get(id));
        if (entity) this.#entities.set(id, entity);
        else this.#entities.delete(id);
      }
    }
    return this.#entities;
  }

  get(id: number): Entity<G["components"]> | undefined {
    return this.entities.get(id);
  }

  /** The entities that have all these components, each with its id. */
  query<Has extends Name<G["components"]>>(...names: Has[]): [number, Entity<G["components"], Has>][] {
    for (const name of names) this.#source.schema().find(name, "component");
    return select(this.entities, names);
  }

  /** A new copy of a resource. */
  resource<N extends Name<G["resources"]>>(name: N): G["resources"][N] | undefined {
    const { index, codec } = this.#source.schema().find(name, "resource");
    if (!this.#source.hasSchema()) return undefined;
    const bytes = this.#source.raw().resource(this.#source.isView, index);
    return bytes && (codec.read(new Reader(bytes)) as never);
  }

  /** The numbers of a component, or of a field such as `"position"` or `"stats.health"`, without an object for each entity. */
  read(component: Name<G["components"]>, field = ""): Column {
    const description = this.#source.schema().find(component, "component");
    const path: number[] = [];
    let codec: Codec = description.codec;
    for (const step of field ? field.split(".") : []) {
      while (codec.fields?.length === 1 && codec.fields[0]?.name === "0" && step !== "0") {
        path.push(0);
        codec = codec.fields[0].codec;
      }
      const fields = codec.fields ?? [];
      const found = fields.find(({ name }) => name === step);
      if (!found) throw new TypeError(`${component} has no field ${JSON.stringify(field)}; there are ${fields.map(({ name }) => name).join(", ") || "none"}`);
      path.push(fields.indexOf(found));
      codec = found.codec;
    }
    const size = codec.width;
    if (size === undefined) throw new TypeError(`${field || component} is not a fixed count of numbers`);
    const source = this.#source;
    const rows = source.hasSchema() ? source.raw().column(source.isView, description.index, Uint32Array.from(path)) : new Float64Array();
    const end = (rows.length / (size + 1)) * size;
    return { ids: new Uint32Array(rows.subarray(end)), values: rows.subarray(0, end), size };
  }

  /** The ids of the entities that this client owns. */
  mine(): number[] {
    return [...this.#source.raw().mine(this.#source.isView)];
  }

  /** The ids of the entities that get the input of one of the players at this page. */
  controlled(player = 0): number[] {
    return [...this.#source.raw().controlled(this.#source.isView, whole("the player", player, 255))];
  }

  /** What an entity is attached to. */
  parent(id: number): number | undefined {
    return this.#source.raw().parent(this.#source.isView, entityId(id));
  }

  /** Where an entity is in the world, through all that it is attached to. The rotation is x, y, z and w. */
  pose(id: number): { position: number[]; rotation: number[] } | undefined {
    const pose = this.#source.raw().pose(this.#source.isView, entityId(id));
    return pose && { position: [...pose.subarray(0, 3)], rotation: [...pose.subarray(3)] };
  }

  /** @internal */
  drop(id: number): void {
    this.#entities.delete(id);
  }

  /** @internal */
  clear(): void {
    this.#entities.clear();
  }
}

/** @internal */
export function select<E extends object>(entities: ReadonlyMap<number, E>, names: string[]): [number, E][] {
  const found: [number, E][] = [];
  for (const entry of entities) if (names.every((name) => Object.hasOwn(entry[1], name))) found.push(entry);
  return found;
}
