// Browsers, pages, servers and a network between them, all on loopback.

import { execFileSync, spawn } from "node:child_process";
import { createSocket } from "node:dgram";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import http from "node:http";
import https from "node:https";
import net from "node:net";
import path from "node:path";
import { createInterface } from "node:readline";
import puppeteer from "puppeteer-core";

const PACKAGE = path.resolve(import.meta.dirname, "..");
const TARGET = process.env.CARGO_TARGET_DIR ?? path.join(PACKAGE, "../../target");
const TYPES = { ".js": "text/javascript", ".wasm": "application/wasm", ".html": "text/html" };

export const BROWSERS = (process.env.TICKWIRE_BROWSERS ?? "chromium").split(",");

function which(...names) {
  const found = names.flatMap((name) => process.env.PATH.split(path.delimiter).map((folder) => path.join(folder, name))).find(existsSync);
  if (!found) throw new Error(`${names[0]} is not on the PATH`);
  return found;
}

/** Hidden tabs are slowed down as they are for players. Names under .test lead to loopback, and no other resolves. */
export function launch(name, args = []) {
  if (name === "firefox") return puppeteer.launch({ browser: "firefox", executablePath: which("firefox-esr", "firefox"), protocolTimeout: 300_000 });
  return puppeteer.launch({
    executablePath: which("chromium", "google-chrome"),
    protocolTimeout: 300_000,
    ignoreDefaultArgs: ["--disable-background-timer-throttling", "--disable-backgrounding-occluded-windows", "--disable-renderer-backgrounding"],
    args: [
      ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
      "--disable-component-update",
      "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
      ...args,
    ],
  });
}

export async function openPage(browser, url) {
  const page = await browser.newPage();
  page.errors = [];
  // Firefox reports a refused WebSocket as if a script had thrown.
  page.on("pageerror", ({ message }) => /^Firefox can.t establish/.test(message) || page.errors.push(message));
  await page.goto(url);
  return page;
}

/** Serves the package's folder, and an empty page at the root. */
export async function servePages(tls) {
  const served = new Set();
  const server = (tls ? https : http).createServer(tls ?? {}, (request, response) => {
    const file = path.join(PACKAGE, new URL(request.url, "http://here").pathname);
    if (!TYPES[path.extname(file)] || !existsSync(file)) return response.setHeader("content-type", "text/html").end("<!doctype html>");
    served.add(file);
    response.setHeader("content-type", TYPES[path.extname(file)]).end(readFileSync(file));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = tls ? `https://page.test:${server.address().port}/` : `http://127.0.0.1:${server.address().port}/`;
  return { url, served, close: () => server.close().closeAllConnections() };
}

/** Starts a program that `cargo test --workspace` has built. `line` gives the rest of its next line that starts so. */
export function start(test, program, ...args) {
  const child = spawn(path.join(TARGET, "debug", program), args, { stdio: ["ignore", "ignore", "pipe"] });
  test.after(() => child.kill());
  const lines = createInterface(child.stderr)[Symbol.asyncIterator]();
  async function line(prefix) {
    const skipped = [];
    for (let next = await lines.next(); !next.done; next = await lines.next()) {
      if (next.value.startsWith(prefix)) return next.value.slice(prefix.length);
      skipped.push(next.value);
    }
    throw new Error(`${program} has ended without "${prefix}": ${skipped.join("\n")}`);
  }
  return { line, child };
}

export function tickwire(...args) {
  return execFileSync(path.join(TARGET, "debug/tickwire"), args, { encoding: "utf8" });
}

export async function startGame(test, ...args) {
  const { line } = start(test, "examples/browser-test-server", ...args);
  return { address: await line("listening on "), url: await line("web on "), relay: await line("relay on ") };
}

/** Passes TCP and UDP on to a server's URL. Set `blocksUdp`, or call `stallTcp`, at any time. */
export async function startProxy(url, delay = 0) {
  const [port, closers] = [Number(new URL(url).port), []];
  const later = (work) => (delay > 0 ? setTimeout(work, delay) : work());
  const proxy = { blocksUdp: false, bytesDown: 0, held: [], isStalled: false };
  const pass = (work) => later(() => (proxy.isStalled ? proxy.held.push(work) : work()));
  const tcp = net.createServer({ noDelay: true }, (page) => {
    const server = net.connect({ port, host: "127.0.0.1", noDelay: true });
    server.on("data", (data) => (proxy.bytesDown += data.length));
    for (const [from, to] of [[page, server], [server, page]]) {
      from.on("data", (data) => pass(() => to.write(data))).on("close", () => pass(() => to.end())).on("error", () => undefined);
      closers.push(() => from.destroy());
    }
  });
  await once(tcp.listen(0, "127.0.0.1"), "listening");
  const [udp, upstreams] = [createSocket("udp4"), new Map()];
  const send = (socket, data, to) => later(() => proxy.blocksUdp || socket.send(data, to, "127.0.0.1"));
  udp.on("message", (data, page) => {
    if (!upstreams.has(page.port)) {
      const upstream = createSocket("udp4").bind(0, "127.0.0.1");
      upstream.on("message", (data) => {
        proxy.bytesDown += data.length;
        send(udp, data, page.port);
      });
      upstreams.set(page.port, upstream);
    }
    send(upstreams.get(page.port), data, port);
  });
  await once(udp.bind(tcp.address().port, "127.0.0.1"), "listening");
  return Object.assign(proxy, {
    url: `http://127.0.0.1:${tcp.address().port}/`,
    stallTcp(isStalled) {
      proxy.isStalled = isStalled;
      if (!isStalled) proxy.held.splice(0).forEach((work) => work());
    },
    close() {
      proxy.blocksUdp = true;
      [tcp, udp, ...upstreams.values()].forEach((socket) => socket.close());
      closers.forEach((close) => close());
    },
  });
}
