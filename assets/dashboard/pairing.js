// What a device shows until it is admitted, and where it keeps its key.

import { button, card, field, fill, h } from "./dom.js";
import { generateKeys, generateWrappedKeys, unwrapKeys } from "./noise.js";
import { Tunnel, fromBase64 } from "./tunnel.js";

const ENDINGS = {
  refused: "This device is not paired: it was refused or revoked.",
  unanswered: "Nothing answers this link. It has been used or has expired, or its session is offline.",
};

export const tunnel = new Tunnel();

/** Resolves once the device is admitted. If it is refused later, that replaces the page. @param {HTMLElement} main */
export async function connect(main) {
  if (top !== self) throw new Error("This page does not work inside another.");
  if (!isSecureContext) throw new Error("This page must come over https, or the browser does not encrypt.");
  const linked = pairingIn(location.hash);
  if (linked) history.replaceState(null, "", location.pathname);
  /** @type {Pairing | undefined} */
  const known = await stored((store) => store.get("pairing"));
  // A page that was reloaded while the terminal asked may have been admitted since.
  const pairing = linked
    ? linked.room === known?.room
      ? known
      : linked
    : ((await stored((store) => store.get("pending"))) ?? known);
  await stored((store) => store.delete("pending"));
  const { promise, resolve } = Promise.withResolvers();
  if (!pairing) return (askForLink(main, "This device is not paired."), promise);
  const keys = await deviceKeys();

  let isAdmitted = false;
  const say = (/** @type {Child} */ text) => void (isAdmitted || fill(main, card("Pairing", h("p", {}, text))));
  say("Connecting…");
  tunnel.serve(pairing, keys, {
    async asking(code) {
      await stored((store) => store.put({ ...pairing, secret: undefined }, "pending"));
      say(["Say yes in the terminal if it shows ", h("strong", {}, code), "."]);
    },
    async admitted() {
      if (!isAdmitted)
        await stored((store) => (store.delete("pending"), store.put({ ...pairing, secret: undefined }, "pairing")));
      resolve((isAdmitted = true));
    },
    waiting: () => say("The session does not answer. It may have ended, or this device was revoked. Trying again…"),
    async ended(cause) {
      // Another tab may have paired anew.
      for (const key of cause === "refused" ? ["pairing", "pending"] : []) {
        if ((await stored((store) => store.get(key)))?.room === pairing.room)
          await stored((store) => store.delete(key));
      }
      askForLink(main, ENDINGS[cause]);
    },
  });
  return promise;
}

/** WebKit takes an X25519 key, and then reads it back as null. There it is stored wrapped. @returns {Promise<CryptoKeyPair>} */
async function deviceKeys() {
  let keys = await stored((store) => store.get("keys"));
  for (const generate of [generateKeys, generateWrappedKeys]) {
    if (keys) break;
    const made = await generate();
    await stored((store) => store.put(made, "keys"));
    keys = await stored((store) => store.get("keys"));
  }
  if (!keys) throw new Error("This browser does not let the page keep its key.");
  return "wrapper" in keys ? unwrapKeys(keys) : keys;
}

/** @param {string} link @returns {Pairing | undefined} */
export function pairingIn(link) {
  const [, room, hostKey, secret, gateway] =
    link.trim().match(/#pair=([\w-]+)\.([\w-]+)\.([\w-]+)(?:\.([\w-]+))?$/) ?? [];
  if (!room) return undefined;
  const address = gateway ? new TextDecoder().decode(fromBase64(gateway)) : new URL(".", location.href).href;
  return { gateway: address, room, hostKey, secret };
}

/** An app on a home screen cannot be handed a link by the camera. @param {HTMLElement} main @param {string} cause */
function askForLink(main, cause) {
  const link = field("Or paste the link here");
  const pair = () => {
    if (!pairingIn(link.value)) throw new Error("That is not a whole link from /remote.");
    location.hash = link.value.trim().split("#")[1];
  };
  const how = h("p", {}, "Type /remote in a session, and scan its code.");
  fill(main, card("Pairing", h("p", {}, cause), how, h("div", "tools", link, button("Pair", pair, "primary"))));
}

/** @param {(store: IDBObjectStore) => IDBRequest} use @returns {Promise<any>} */
function stored(use) {
  return new Promise((resolve, reject) => {
    const fail = () => reject(new Error("This browser does not let the page keep its key."));
    const opening = indexedDB.open("longrein");
    opening.onerror = fail;
    opening.onupgradeneeded = () => opening.result.createObjectStore("device");
    opening.onsuccess = () => {
      const transaction = opening.result.transaction("device", "readwrite");
      const request = use(transaction.objectStore("device"));
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = fail;
    };
  });
}
