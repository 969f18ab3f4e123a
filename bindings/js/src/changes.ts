// Change notices, and which of the world's objects they have outdated.

import type { Schema } from "./schema.js";

const KINDS = ["spawned", "added", "changed", "removed", "ownership", "authority", "parent", "despawned", "resource"] as const;
const DEPARTURES = ["destroyed", "outOfView", "reset"] as const;

/** One change to `client.world`. An "added" follows a "spawned" for each component. */
export type Change =
  | { kind: "spawned" | "ownership" | "authority" | "parent"; id: number }
  | { kind: "added" | "changed" | "removed"; id: number; name: string }
  | { kind: "despawned"; id: number; departure: (typeof DEPARTURES)[number] }
  | { kind: "resource"; name: string };

/** @internal */
export class Changes {
  /** The entities that the server has sent, and not taken away. */
  readonly known = new Set<number>();
  readonly #stale = new Set<number>();
  #predicted: Uint32Array = new Uint32Array();
  readonly #dropObject: (id: number) => void;

  constructor(dropObject: (id: number) => void) {
    this.#dropObject = dropObject;
  }

  /** Takes what `list_change` in `events.rs` has made. */
  take(list: Uint32Array, schema: Schema, notify?: (change: Change) => void): void {
    const notices: Change[] = [];
    for (let at = 0; at < list.length; at += 3) {
      const kind = KINDS[list[at] ?? 0] ?? "parent";
      const id = list[at + 1] ?? 0;
      const detail = list[at + 2] ?? 0;
      if (kind === "spawned") this.known.add(id);
      if (kind === "despawned") this.#forget(id);
      else if (kind !== "resource") this.#stale.add(id);
      if (!notify) continue;
      if (kind === "resource") notices.push({ kind, name: schema.at(detail).name });
      else if (kind === "despawned") notices.push({ kind, id, departure: DEPARTURES[detail] ?? "reset" });
      else if (kind === "added" || kind === "changed" || kind === "removed") notices.push({ kind, id, name: schema.at(detail).name });
      else notices.push({ kind, id });
    }
    // Only now, so that a listener finds the whole world up to date.
    if (notify) notices.forEach(notify);
  }

  touch(ids: Iterable<number>): void {
    for (const id of ids) this.#stale.add(id);
  }

  /** No notice tells of what the step has done, so all that is or was predicted counts as changed. */
  setPredicted(ids: Uint32Array): void {
    const now = new Set(ids);
    for (const id of this.#predicted) {
      // The id that a spawn had before it was confirmed would still find the entity.
      if (!this.known.has(id) && !now.has(id)) this.#forget(id);
      else this.#stale.add(id);
    }
    this.touch((this.#predicted = ids));
  }

  #forget(id: number): void {
    this.known.delete(id);
    this.#stale.delete(id);
    this.#dropObject(id);
  }

  takeStale(): Uint32Array {
    const ids = Uint32Array.from(this.#stale);
    this.#stale.clear();
    return ids;
  }
}
