// The description of a lockstep input, since a relay has no schema to send. `described.rs` is the other side.

import type { Writer } from "./bytes.js";
import { whole } from "./checks.js";

/** A type. To play with Rust or C, give it the names, the order and the attributes that it has there. */
export type Described =
  | "bool"
  | "f32"
  | "f64"
  | "string"
  | `${"u" | "i"}${8 | 16 | 32 | 64}`
  | { struct: string; fields: DescribedFields }
  | { enum: string; variants: Record<string, DescribedFields> }
  | { array: Described; length: number }
  | { list: Described }
  | { option: Described };

export type DescribedFields = Record<string, Described | { type: Described; press?: boolean; step?: number; range?: [number, number] }>;

/** @internal */
export function writeType(type: Described, out: Writer): Writer {
  if (typeof type === "string") {
    if (["bool", "f32", "f64", "string"].includes(type)) return out.bytes(type);
    if (/^[ui](8|16|32|64)$/.test(type)) return out.bytes(type.slice(0, 1)).count(Number(type.slice(1)));
  } else if (Object(type) === type) {
    if ("struct" in type) return writeFields(type.fields, out.bytes("struct").bytes(type.struct));
    if ("array" in type) return writeType(type.array, out.bytes("array")).count(whole("an array's length", type.length));
    if ("list" in type) return writeType(type.list, out.bytes("list"));
    if ("option" in type) return writeType(type.option, out.bytes("option"));
    if ("enum" in type) {
      out.bytes("enum").bytes(type.enum).count(Object.keys(type.variants).length);
      for (const [name, fields] of Object.entries(type.variants)) writeFields(fields, out.bytes(name));
      return out;
    }
  }
  throw new TypeError(`${JSON.stringify(type)} describes no type`);
}

function writeFields(fields: DescribedFields, out: Writer): Writer {
  out.count(Object.keys(fields).length);
  for (const [name, field] of Object.entries(fields)) {
    const { type, press = false, step, range } = typeof field === "object" && "type" in field ? field : { type: field };
    out.bytes(name);
    if (range) out.bytes("range");
    if (step !== undefined) out.bytes("step");
    writeType(type, out);
    if (step !== undefined) out.number(step);
    if (range) out.number(range[0]).number(range[1]);
    out.flag(press);
  }
  return out;
}
