// Listeners by name.

/** What came before its first listener is kept up to this many times. */
const MAX_HELD = 4096;

type Listener = (...values: never[]) => unknown;

export class Emitter {
  readonly #listeners = new Map<string, Set<Listener>>();
  #held: { name: string; deliver: (listeners: Listener[]) => void }[] = [];

  /** Returns a function that removes the listener again. */
  on(name: string, listener: Listener): () => void {
    if (typeof listener !== "function") throw new TypeError("a listener must be a function");
    const listeners = this.#listeners.get(name) ?? new Set();
    this.#listeners.set(name, listeners.add(listener));
    // Not at once, so that what was held for several listeners comes in its order.
    if (this.#held.length > 0) {
      queueMicrotask(() => {
        this.release();
      });
    }
    return () => listeners.delete(listener);
  }

  has(name: string): boolean {
    return Boolean(this.#listeners.get(name)?.size);
  }

  emit(name: string, ...values: unknown[]): void {
    callEach([...(this.#listeners.get(name) ?? [])], values);
  }

  /** For what must not be lost because the page has yet to listen. Returns false if there is no more room. */
  emitOrHold(name: string, deliver: (listeners: Listener[]) => void): boolean {
    if (this.has(name)) deliver([...(this.#listeners.get(name) ?? [])]);
    else if (this.#held.length < MAX_HELD) this.#held.push({ name, deliver });
    else return false;
    return true;
  }

  /** Delivers what was held and has a listener by now. */
  release(): void {
    if (!this.#held.some(({ name }) => this.has(name))) return;
    const held = this.#held;
    this.#held = [];
    for (const { name, deliver } of held) this.emitOrHold(name, deliver);
  }
}

/** As with the DOM's events, a listener that throws is reported, and the others still run. */
export function callEach(listeners: Listener[], values: unknown[]): void {
  for (const listener of listeners) {
    try {
      listener(...(values as never[]));
    } catch (error) {
      reportError(error);
    }
  }
}
