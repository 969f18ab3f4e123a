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
  readonly #hasObject: (id: number) => boolean;

  constructor(hasObject: (id: number) => boolean) {
    this.#hasObject = hasObject;
  }

  /** Takes what `list_change` in `events.rs` has made. */
  take(list: Uint32Array, schema: Schema, notify?: (change: Change) => void): void {
    const notices: Change[] = [];
    for (let at = 0; at < list.length; at += 3) {
      const kind = KINDS[list[at] ?? 0] ?? "parent";
      const id = list[at + 1] ?? 0;
      const detail = list[at + 2] ?? 0;
      if (kind === "spawned") this.known.add(id);
      if (kind === "despawned") this.known.delete(id);
      if (kind === "despawned") this.forget(id);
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

  /** An entity may have gone. If it never had an object it leaves no trace, so a page that never looks stays small. */
  forget(id: number): void {
    if (this.#hasObject(id) || this.known.has(id)) this.#stale.add(id);
    else this.#stale.delete(id);
  }

  takeStale(): Uint32Array {
    const ids = Uint32Array.from(this.#stale);
    this.#stale.clear();
    return ids;
  }
}
