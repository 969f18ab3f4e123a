// Calls and requests, both ways.

import type { Reader } from "./bytes.js";
import { type Field, encode } from "./codec.js";
import { type Emitter, callEach } from "./emitter.js";
import type { Description } from "./schema.js";
import type { RawClient } from "./wasm/client.js";

/** A request has got no answer. After "timed_out" and "disconnected", the server may still have acted on it. */
export class RequestError extends Error {
  override name = "RequestError";

  constructor(
    readonly reason: "declined" | "timed_out" | "disconnected",
    message: string,
  ) {
    super(message);
  }
}

/** @internal The requests of one connection. */
export class Requests {
  readonly #raw: RawClient;
  readonly #waiting = new Map<number, { reply: Field; resolve: (value: unknown) => void; reject: (error: Error) => void }>();
  #isOpen = true;

  constructor(raw: RawClient) {
    this.#raw = raw;
  }

  send(call: Description, value: unknown, timeout: number): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (!call.reply) throw new TypeError(`${call.name} has no reply, so use \`call\``);
      if (!this.#isOpen) throw new RequestError("disconnected", "the connection has ended");
      this.#waiting.set(this.#raw.request(call.index, encode(call, value), timeout), { reply: call.reply, resolve, reject });
    });
  }

  onReply(input: Reader): void {
    const id = input.number();
    const [request, failure] = [this.#waiting.get(id), input.text()];
    this.#waiting.delete(id);
    if (failure) request?.reject(new RequestError(failure as RequestError["reason"], input.text()));
    else request?.resolve(request.reply.codec.read(input));
  }

  /** Hands a call of the server's to its handlers. `request` is 0 if it wants no reply. Returns false if it is dropped. */
  onCall(call: Description, value: unknown, request: number, handlers: Emitter, flush: () => void): boolean {
    const isTaken = handlers.emitOrHold(`call ${call.name}`, ([first, ...others]) => {
      if (request === 0 || !first) callEach(first ? [first, ...others] : [], [value]);
      else {
        void this.#answer(call, request, () => first(value as never)).then(flush);
        callEach(others, [value]);
      }
    });
    if (!isTaken) this.#raw.decline(request, "the page has no handler for it");
    return isTaken;
  }

  close(): void {
    this.#isOpen = false;
    for (const { reject } of this.#waiting.values()) reject(new RequestError("disconnected", "the connection ended before the reply"));
    this.#waiting.clear();
  }

  async #answer(call: Description, request: number, handle: () => unknown): Promise<void> {
    try {
      const answer = await handle();
      if (this.#isOpen && call.reply) this.#raw.reply(request, call.index, encode(call.reply, answer));
    } catch (error) {
      if (this.#isOpen) this.#raw.decline(request, error instanceof Error ? error.message : String(error));
    }
  }
}
