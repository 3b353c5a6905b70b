// Requests to longrein through a gateway, over any number of connections. See src/dashboard/remote/tunnel.rs.

import { handshake, join, utf8 } from "./noise.js";

const PART_BYTES = 60_000;
const PING_MS = 10_000;
const SILENCE_MS = 30_000;
const MAX_RETRY_DELAY_MS = 5000;
/** A POST whose answer was lost is asked about again for this long. */
const RESEND_MS = 60_000;
const LINK_TRIES = 5;
const UNKNOWN_OUTCOME = "The connection was lost, and that may or may not have arrived. Look before you send it again.";

/**
 * @typedef {{ type: string, id: number, status: number, text: string, run: string }} Message
 * @typedef {{ message: { key?: string }, take(message: Message): void, fail(cause: string): void, lostAt?: number }} Open
 * @typedef {{ asking(code: string): Promise<void>, admitted(): void, waiting(): void, ended(cause: "refused" | "unanswered"): void }} Listener
 */

export const fromBase64 = (/** @type {string} */ text) =>
  Uint8Array.from(atob(text.replaceAll("-", "+").replaceAll("_", "/")), (character) => character.charCodeAt(0));

export class Tunnel {
  /** Set while the device is admitted. @type {((message: object) => void) | undefined} */
  #send;
  /** @type {Map<number, Open>} */
  #open = new Map();
  #lastId = 0;
  #run = "";

  /** @param {Pairing} pairing @param {CryptoKeyPair} keys @param {Listener} listener */
  async serve(pairing, keys, listener) {
    for (let failures = 0; !pairing.secret || failures < LINK_TRIES; failures++) {
      const isRefused = await this.#connect(pairing, keys, listener).catch(() => false);
      if (this.#send) failures = 0;
      this.#disconnected();
      if (isRefused) return listener.ended("refused");
      listener.waiting();
      await new Promise((resolve) => setTimeout(resolve, Math.min(200 * 2 ** failures, MAX_RETRY_DELAY_MS)));
    }
    listener.ended("unanswered");
  }

  /** @param {string} path @param {RequestInit} options @returns {Promise<Response>} */
  fetch(path, { body, signal }) {
    if (!this.#send) return Promise.reject(new Error("Not connected. Nothing was sent."));
    const id = ++this.#lastId;
    const key = body && path !== "/api/render" ? crypto.randomUUID() : undefined;
    const message = { type: body ? "post" : "get", id, path, body, key };
    const { promise, resolve, reject } = Promise.withResolvers();
    /** @type {Bytes[]} */
    let parts = [];
    let status = 0;
    /** @type {ReadableStreamDefaultController} */
    let controller;
    const stream = new ReadableStream({ start: (given) => void (controller = given) });
    /** A POST's response is given only once it is whole, since it may come again. @param {Message} part */
    const take = (part) => {
      if (part.type === "status") [status, parts] = [part.status, []];
      if (part.type === "status" && !body) resolve(new Response(stream, { status }));
      if (part.type === "data") void (body ? parts.push(utf8(part.text)) : controller.enqueue(utf8(part.text)));
      if (part.type !== "end") return;
      this.#open.delete(id);
      controller.close();
      if (body) resolve(new Response(status === 204 ? null : join(parts), { status }));
    };
    /** @param {string} cause */
    const fail = (cause) => {
      if (!this.#open.delete(id)) return;
      this.#send?.({ type: "cancel", id });
      reject(new Error(cause));
      controller.error(new Error(cause));
    };
    signal?.addEventListener("abort", () => fail("It was given up."));
    this.#open.set(id, { message, take, fail });
    this.#send(message);
    return promise;
  }

  #disconnected() {
    this.#send = undefined;
    for (const open of this.#open.values()) {
      open.lostAt ??= Date.now();
      if (!open.message.key) open.fail("The connection was lost.");
      else if (Date.now() - open.lostAt > RESEND_MS) open.fail(UNKNOWN_OUTCOME);
    }
  }

  /**
   * Serves one connection. Returns true if the device is refused, and throws if the connection ends in any other way.
   * @param {Pairing} pairing @param {CryptoKeyPair} keys @param {Listener} listener
   */
  async #connect(pairing, keys, listener) {
    const { gateway, room, hostKey, secret } = pairing;
    const socket = new WebSocket(`${gateway.replace(/^http/, "ws")}rooms/${room}/device`);
    const frames = new Frames(socket);
    let pings = 0;
    try {
      const given = { keys, room, hostKey: fromBase64(hostKey), secret: secret ? fromBase64(secret) : undefined };
      await frames.next(SILENCE_MS);
      const { sending, receiving, code } = await handshake(
        given,
        (first) => (socket.send(first), frames.next(SILENCE_MS)),
      );
      let sent = Promise.resolve();
      /** @param {object} message */
      const send = (message) => {
        const bytes = utf8(JSON.stringify(message));
        for (let at = 0; at < bytes.length; at += PART_BYTES) {
          const more = Uint8Array.of(Number(at + PART_BYTES < bytes.length));
          const frame = sending.run("encrypt", join([more, bytes.slice(at, at + PART_BYTES)]));
          sent = sent.then(async () => socket.send(await frame));
        }
      };
      if (secret) await listener.asking(code);
      send({ type: "hello", name: deviceName() });
      await sent;
      delete pairing.secret;
      pings = setInterval(() => this.#send?.({ type: "ping" }), PING_MS);
      for (let parts = []; ;) {
        const plain = await receiving.run(
          "decrypt",
          await frames.next(secret && !this.#send ? 10 * SILENCE_MS : SILENCE_MS),
        );
        parts.push(plain.slice(1));
        if (plain[0]) continue;
        /** @type {Message} */
        const message = JSON.parse(new TextDecoder().decode(join(parts)));
        parts = [];
        if (message.type === "refused") return true;
        if (message.type !== "admitted") this.#open.get(message.id)?.take(message);
        else (this.#admitted(message.run, send), listener.admitted());
      }
    } finally {
      clearInterval(pings);
      socket.close();
    }
  }

  /** @param {string} run @param {(message: object) => void} send */
  #admitted(run, send) {
    for (const open of this.#open.values()) {
      if (run === this.#run && Date.now() - (open.lostAt ?? 0) <= RESEND_MS) send(open.message);
      else open.fail(UNKNOWN_OUTCOME);
    }
    this.#run = run;
    this.#send = send;
  }
}

/** A socket's frames in order, after an empty one when it opens. */
class Frames {
  #reader;

  /** @param {WebSocket} socket */
  constructor(socket) {
    socket.binaryType = "arraybuffer";
    /** @param {ReadableStreamDefaultController<Bytes>} frames */
    const start = (frames) => {
      socket.onopen = () => frames.enqueue(new Uint8Array());
      socket.onmessage = ({ data }) => frames.enqueue(new Uint8Array(data));
      socket.onclose = () => frames.close();
    };
    this.#reader = new ReadableStream({ start }).getReader();
  }

  /** Throws if the socket closes, or is silent for so long. @param {number} ms */
  async next(ms) {
    const { promise: late, resolve } = Promise.withResolvers();
    const timer = setTimeout(resolve, ms);
    const frame = (await Promise.race([this.#reader.read(), late]))?.value;
    clearTimeout(timer);
    if (!frame) throw new Error("The connection was lost.");
    return /** @type {Bytes} */ (frame);
  }
}

function deviceName() {
  const first = (/** @type {string[]} */ names) => names.find((name) => navigator.userAgent.includes(name)) ?? "";
  return `${first(["iPhone", "iPad", "Android", "Mac", "Windows", "Linux"])} ${first(["Firefox", "Chrome", "Safari"])}`;
}
