// Between tickwire's values and plain JavaScript ones. `values.rs` is the other side.

import { type Reader, Writer } from "./bytes.js";

export interface Codec {
  read(input: Reader): unknown;
  /** What is left out is written as zero, false or empty. */
  write(value: unknown, out: Writer): void;
  /** How many numbers it has, if it is nothing else. */
  width?: number;
  fields?: Field[];
}

export interface Field {
  name: string;
  codec: Codec;
}

export type Fields = Record<string, unknown>;

/** A value that does not fit its type. Its path grows as the error passes outward. */
class Misfit extends Error {
  path = "";
}

function expect(isRight: boolean, wanted: string, value: unknown): asserts isRight {
  if (isRight) return;
  const found = typeof value === "string" ? JSON.stringify(value) : typeof value === "object" && value !== null ? "an object" : String(value);
  throw new Misfit(`must be ${wanted}, and is ${Array.isArray(value) ? `an array of ${value.length}` : found}`);
}

function writeWithin(step: string | number, codec: Codec, value: unknown, out: Writer): void {
  try {
    codec.write(value, out);
  } catch (error) {
    if (error instanceof Misfit) error.path = (typeof step === "number" ? `[${step}]` : `.${step}`) + error.path;
    throw error;
  }
}

/** Throws a `TypeError` that names the field if the value does not fit. */
export function encode({ name, codec }: Field, value: unknown, out = new Writer()): Uint8Array {
  try {
    codec.write(value, out);
  } catch (error) {
    throw error instanceof Misfit ? new TypeError(`${name}${error.path} ${error.message}`) : error;
  }
  return out.finish();
}

/** Names are the server's, and assigning to `__proto__` would make no field. */
export function put(object: Fields, name: string, value: unknown): void {
  if (name === "__proto__") Object.defineProperty(object, name, { value, enumerable: true, writable: true, configurable: true });
  else object[name] = value;
}

function isObject(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function items(value: unknown, length?: number): ArrayLike<unknown> {
  if (value === undefined) return { length: length ?? 0 };
  const isList = Array.isArray(value) || ArrayBuffer.isView(value);
  const list = value as ArrayLike<unknown>;
  expect(isList && list.length === (length ?? list.length), length === undefined ? "an array" : `an array of ${length}`, value);
  return list;
}

const SCALARS: Record<string, Codec> = {
  bool: {
    width: 1,
    read: (input) => input.flag(),
    write(value = false, out) {
      expect(typeof value === "boolean", "true or false", value);
      out.flag(value);
    },
  },
  int: {
    width: 1,
    read: (input) => input.number(),
    write(value = 0, out) {
      expect(Number.isSafeInteger(value), "a whole number", value);
      out.number(value as number);
    },
  },
  float: {
    width: 1,
    read: (input) => input.number(),
    write(value = 0, out) {
      expect(typeof value === "number", "a number", value);
      out.number(value);
    },
  },
  string: {
    read: (input) => input.text(),
    write(value = "", out) {
      expect(typeof value === "string", "a string", value);
      out.bytes(value);
    },
  },
  bytes: {
    read: (input) => input.bytes(),
    write(value = new Uint8Array(), out) {
      expect(value instanceof Uint8Array, "a Uint8Array", value);
      out.bytes(value);
    },
  },
  entity: {
    read: (input) => input.id(),
    write(value = null, out) {
      expect(value === null || (typeof value === "number" && value >>> 0 === value), "an entity's id or null", value);
      out.number(value ?? -1);
    },
  },
};

function bigint(isSigned: boolean): Codec {
  const wrap = (int: bigint): bigint => (isSigned ? BigInt.asIntN(128, int) : BigInt.asUintN(128, int));
  return {
    read: (input) => wrap(input.bigint()),
    write(value = 0, out) {
      const int = Number.isSafeInteger(value) ? BigInt(value as number) : value;
      expect(typeof int === "bigint" && wrap(int) === int, "a whole number in its range", value);
      out.bigint(int);
    },
  };
}

/** In an option of an option, the inner one is in an array, so that the two kinds of none differ. */
function option(inner: Codec, isNested: boolean): Codec {
  const item = isNested ? array(inner, 1) : inner;
  return {
    read: (input) => (input.flag() ? item.read(input) : null),
    write(value = null, out) {
      out.flag(value !== null);
      if (value !== null) item.write(value, out);
    },
  };
}

function array(item: Codec, length?: number): Codec {
  return {
    width: item.width === undefined || length === undefined ? undefined : item.width * length,
    read: (input) => input.list(() => item.read(input), length),
    write(value, out) {
      const list = items(value, length);
      if (length === undefined) out.count(list.length);
      for (let index = 0; index < list.length; index++) writeWithin(index, item, list[index], out);
    },
  };
}

function map(key: Codec, item: Codec): Codec {
  return {
    read: (input) => new Map(input.list(() => [key.read(input), item.read(input)])),
    write(value = new Map(), out) {
      expect(value instanceof Map, "a Map", value);
      out.count(value.size);
      for (const [name, entry] of value) {
        writeWithin("key", key, name, out);
        writeWithin("value", item, entry, out);
      }
    },
  };
}

/** Named fields make an object, and numbered ones an array. A single numbered one stands for the whole. */
function struct(fields: Field[]): Codec {
  const sum = fields.reduce((sum, { codec }) => sum + (codec.width ?? NaN), 0);
  const width = Number.isNaN(sum) ? undefined : sum;
  const [first] = fields;
  if (first && fields.every(({ name }, index) => name === String(index))) {
    if (fields.length === 1) return { ...first.codec, fields };
    return {
      width,
      fields,
      read: (input) => fields.map(({ codec }) => codec.read(input)),
      write(value, out) {
        const list = items(value, fields.length);
        for (const [index, { codec }] of fields.entries()) writeWithin(index, codec, list[index], out);
      },
    };
  }
  const names = new Set(fields.map(({ name }) => name));
  return {
    width,
    fields,
    read(input) {
      const object: Fields = {};
      for (const { name, codec } of fields) put(object, name, codec.read(input));
      return object;
    },
    write(value = {}, out) {
      expect(isObject(value), "an object", value);
      const unknown = Object.keys(value).find((name) => !names.has(name));
      if (unknown !== undefined) throw new Misfit(`has no field ${JSON.stringify(unknown)}`);
      for (const { name, codec } of fields) writeWithin(name, codec, Object.hasOwn(value, name) ? value[name] : undefined, out);
    },
  };
}

/** A variant with no fields is its name, and any other an object with that one key. */
function enumeration(variants: Field[]): Codec {
  const wanted = `one of ${variants.map(({ name }) => name).join(", ")}`;
  return {
    read(input) {
      const { name, codec } = variants[input.count()] as Field;
      return codec.fields?.length ? { [name]: codec.read(input) } : name;
    },
    write(value = variants[0]?.name, out) {
      const entries = isObject(value) ? Object.entries(value) : [[value]];
      const [name, fields] = (entries.length === 1 && entries[0]) || [];
      const index = variants.findIndex((variant) => variant.name === name);
      const variant = variants[index];
      expect(variant !== undefined, wanted, name ?? value);
      writeWithin(variant.name, variant.codec, fields, out.count(index));
    },
  };
}

/** Reads a type as `types.rs` writes it. */
export function readCodec(input: Reader, kind = input.text()): Codec {
  const readStruct = (): Codec => struct(input.list(() => ({ name: input.text(), codec: readCodec(input) })));
  switch (kind) {
    case "bigint":
      return bigint(input.flag());
    case "option": {
      const inner = input.text();
      return option(readCodec(input, inner), inner === "option");
    }
    case "array": {
      const length = input.count();
      return array(readCodec(input), length);
    }
    case "list":
      return array(readCodec(input));
    case "map":
      return map(readCodec(input), readCodec(input));
    case "struct":
      return readStruct();
    case "enum":
      return enumeration(input.list(() => ({ name: input.text(), codec: readStruct() })));
    default:
      return SCALARS[kind] as Codec;
  }
}
