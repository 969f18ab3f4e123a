// What crosses to wasm and back is written in one buffer, since each call costs. `bytes.rs` is the other side.

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { ignoreBOM: true });

export function toBytes(data: string | Uint8Array): Uint8Array {
  if (typeof data === "string") return encoder.encode(data);
  if (data instanceof Uint8Array) return data;
  throw new TypeError("expected a string or a Uint8Array");
}

export function toText(bytes: Uint8Array): string {
  return decoder.decode(bytes);
}

export class Reader {
  readonly #bytes: Uint8Array;
  readonly #view: DataView;
  #at = 0;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
    this.#view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  }

  flag(): boolean {
    return this.#bytes[this.#at++] !== 0;
  }

  count(): number {
    return this.#view.getUint32((this.#at += 4) - 4, true);
  }

  number(): number {
    return this.#view.getFloat64((this.#at += 8) - 8, true);
  }

  /** The number of an entity or a player, if there is one. */
  id(): number | null {
    const id = this.number();
    return id < 0 ? null : id;
  }

  bigint(): bigint {
    const at = (this.#at += 16) - 16;
    return this.#view.getBigUint64(at, true) | (this.#view.getBigUint64(at + 8, true) << 64n);
  }

  bytes(): Uint8Array {
    const length = this.count();
    return this.#bytes.slice(this.#at, (this.#at += length));
  }

  text(): string {
    return toText(this.bytes());
  }

  list<T>(item: () => T, length = this.count()): T[] {
    const items: T[] = [];
    while (items.length < length) items.push(item());
    return items;
  }
}

export class Writer {
  hasNaN = false;
  #bytes = new Uint8Array(64);
  #view = new DataView(this.#bytes.buffer);
  #length = 0;

  /** Makes room, and returns where that starts. */
  #take(length: number): number {
    const at = this.#length;
    this.#length += length;
    if (this.#length > this.#bytes.length) {
      const larger = new Uint8Array(2 * this.#length);
      larger.set(this.#bytes);
      this.#bytes = larger;
      this.#view = new DataView(larger.buffer);
    }
    return at;
  }

  byte(byte: number): this {
    const at = this.#take(1);
    this.#bytes[at] = byte;
    return this;
  }

  flag(isSet: boolean): this {
    return this.byte(Number(isSet));
  }

  count(count: number): this {
    const at = this.#take(4);
    this.#view.setUint32(at, count, true);
    return this;
  }

  number(number: number): this {
    const at = this.#take(8);
    this.hasNaN ||= Number.isNaN(number);
    this.#view.setFloat64(at, number, true);
    return this;
  }

  bigint(int: bigint): this {
    const at = this.#take(16);
    this.#view.setBigUint64(at, int, true);
    this.#view.setBigUint64(at + 8, int >> 64n, true);
    return this;
  }

  bytes(data: string | Uint8Array): this {
    const bytes = toBytes(data);
    const at = this.count(bytes.length).#take(bytes.length);
    this.#bytes.set(bytes, at);
    return this;
  }

  finish(): Uint8Array {
    return this.#bytes.subarray(0, this.#length);
  }
}
