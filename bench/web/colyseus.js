// The herd through @colyseus/schema. It reads what `web.rs` writes, and prints the bytes of a tick.

import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { Decoder, Encoder, schema, t } from "@colyseus/schema";

// A centimetre in 4,096 m takes 19 bits, and a 1,024th of a turn 10.
const Beast = schema({ x: t.uint32(), y: t.uint32(), z: t.uint32(), yaw: t.uint16(), health: t.uint8(), kind: t.uint8() }, "Beast");
const Herd = schema({ beasts: t.array(Beast) }, "Herd");

Encoder.BUFFER_SIZE = 1 << 20;
const [sent, received] = [new Herd(), new Herd()];
const [encoder, decoder] = [new Encoder(sent), new Decoder(received)];
const ticks = (await text(process.stdin)).trim().split("\n");
const sizes = ticks.map((line) => {
  for (const [index, position, yaw, health, kind] of JSON.parse(line)) {
    const [x, y, z] = position.map((/** @type {number} */ metres) => Math.round(metres * 100));
    const fields = { x, y, z, yaw: Math.round((yaw / (2 * Math.PI)) * 1024) & 1023, health, kind };
    if (index < sent.beasts.length) Object.assign(sent.beasts[index], fields);
    else sent.beasts.push(new Beast(fields));
  }
  const patch = encoder.encode();
  decoder.decode(patch);
  encoder.discardChanges();
  return patch.length;
});
assert.deepEqual(received.toJSON(), sent.toJSON());
console.log(sizes.slice(1).reduce((sum, size) => sum + size) / (sizes.length - 1));
