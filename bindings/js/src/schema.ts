// The server's types, by name and by their place in its schema.

import { Reader, Writer } from "./bytes.js";
import { type Field, type Fields, encode, put, readCodec } from "./codec.js";

export type Role = "component" | "resource" | "input" | "event" | "call";

export interface Description extends Field {
  index: number;
  role: Role;
  reply: Field | undefined;
}

export class Schema {
  readonly all: Description[];
  readonly input: Description | undefined;
  readonly #byName: Map<string, Description>;

  constructor(bytes: Uint8Array) {
    const input = new Reader(bytes);
    let index = 0;
    this.all = input.list(() => {
      const [name, role, codec] = [input.text(), input.text() as Role, readCodec(input)];
      return { index: index++, name, role, codec, reply: input.flag() ? { name: `the reply to ${name}`, codec: readCodec(input) } : undefined };
    });
    this.#byName = new Map(this.all.map((description) => [description.name, description]));
    this.input = this.all.find(({ role }) => role === "input");
  }

  at(index: number): Description {
    return this.all[index] as Description;
  }

  /** Throws if the server has no type of this name with one of these roles. */
  find(name: string, ...roles: Role[]): Description {
    const found = this.#byName.get(name);
    if (found && roles.includes(found.role)) return found;
    if (found) throw new TypeError(`${name} is the server's ${found.role}, and no ${roles.join(" or ")}`);
    const known = this.all.filter(({ role }) => roles.includes(role)).map(({ name }) => name);
    throw new TypeError(`the server has no ${roles.join(" or ")} ${JSON.stringify(name)}; it has ${known.join(", ") || "none"}`);
  }

  /** Reads an entity as `entities.rs` writes it. It fills `old` anew, so that an entity stays the same object. */
  readEntity(input: Reader, old?: Fields): Fields | undefined {
    const [exists, entity] = [input.flag(), old ?? {}];
    const names: string[] = [];
    while (input.flag()) {
      const { name, codec } = this.at(input.count());
      put(entity, name, codec.read(input));
      names.push(name);
    }
    if (!exists) return undefined;
    // What the game has added to the object stays.
    for (const name of old ? Object.keys(old) : []) {
      if (!names.includes(name) && this.#byName.has(name)) Reflect.deleteProperty(entity, name);
    }
    return entity;
  }

  writeEntity(entity: object, out = new Writer()): Uint8Array {
    for (const [name, value] of Object.entries(entity)) {
      const description = this.find(name, "component", "input");
      if (description.role === "component" && value !== undefined) encode(description, value, out.flag(true).count(description.index));
    }
    return out.flag(false).finish();
  }
}
