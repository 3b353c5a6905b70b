// The device's end of Noise_IK_25519_AESGCM_SHA256 and of its psk1 form, on WebCrypto.
// src/dashboard/remote/noise.rs is the other end, and describes the frames.

const { subtle } = crypto;
const NOTHING = new Uint8Array();
const KEY_BYTES = 32;
/** Each wrapping key encrypts once. */
const WRAPPING = { name: "AES-GCM", iv: new Uint8Array(12) };

export const utf8 = (/** @type {string} */ text) => new TextEncoder().encode(text);

/** @param {Bytes[]} parts */
export function join(parts) {
  const whole = new Uint8Array(parts.reduce((length, part) => length + part.length, 0));
  parts.reduce((at, part) => (whole.set(part, at), at + part.length), 0);
  return whole;
}

/** By default its private half cannot be read, not even by this page. */
export const generateKeys = async (isExtractable = false) =>
  /** @type {CryptoKeyPair} */ (await subtle.generateKey("X25519", isExtractable, ["deriveBits"]));

const publicBytes = async (/** @type {CryptoKeyPair} */ keys) =>
  new Uint8Array(await subtle.exportKey("raw", keys.publicKey));

/** A new key pair in a form that every browser can store: encrypted with a key that cannot be read. */
export async function generateWrappedKeys() {
  const keys = await generateKeys(true);
  const wrapper = await subtle.generateKey({ name: "AES-GCM", length: 256 }, false, ["wrapKey", "unwrapKey"]);
  return {
    wrapper,
    wrapped: await subtle.wrapKey("pkcs8", keys.privateKey, wrapper, WRAPPING),
    bytes: await publicBytes(keys),
  };
}

/** @param {Awaited<ReturnType<typeof generateWrappedKeys>>} stored @returns {Promise<CryptoKeyPair>} */
export const unwrapKeys = async ({ wrapper, wrapped, bytes }) => ({
  privateKey: await subtle.unwrapKey("pkcs8", wrapped, wrapper, WRAPPING, "X25519", false, ["deriveBits"]),
  publicKey: await subtle.importKey("raw", bytes, "X25519", true, []),
});

/** @param {CryptoKeyPair} own @param {Bytes} theirs */
async function agree(own, theirs) {
  const other = await subtle.importKey("raw", theirs, "X25519", true, []);
  return new Uint8Array(await subtle.deriveBits({ name: "X25519", public: other }, own.privateKey, 8 * KEY_BYTES));
}

/** @param {Bytes} key @param {Bytes} data */
async function hmac(key, data) {
  const imported = await subtle.importKey("raw", key, { name: "HMAC", hash: "SHA-256" }, false, ["sign"]);
  return new Uint8Array(await subtle.sign("HMAC", imported, data));
}

/** Its first three outputs. @param {Bytes} chainingKey @param {Bytes} material */
async function hkdf(chainingKey, material) {
  const key = await hmac(chainingKey, material);
  /** @type {Bytes[]} */
  const outputs = [];
  for (const number of [1, 2, 3])
    outputs.push(await hmac(key, join([outputs.at(-1) ?? NOTHING, Uint8Array.of(number)])));
  return outputs;
}

export class Cipher {
  #key;
  #nonce = 0n;

  /** @param {Bytes} key */
  constructor(key) {
    this.#key = subtle.importKey("raw", key, "AES-GCM", false, ["encrypt", "decrypt"]);
  }

  /** Decrypting throws unless this is the next frame, unchanged. @param {"encrypt" | "decrypt"} way @param {Bytes} data */
  async run(way, data, additionalData = NOTHING) {
    const iv = new Uint8Array(12);
    new DataView(iv.buffer).setBigUint64(4, this.#nonce++);
    return new Uint8Array(await subtle[way]({ name: "AES-GCM", iv, additionalData }, await this.#key, data));
  }
}

/**
 * @param {{ keys: CryptoKeyPair, hostKey: Bytes, room: string, secret?: Bytes }} given
 * @param {(frame: Bytes) => Promise<Bytes>} exchange Sends the first frame, and gives the answer.
 */
export async function handshake({ keys, hostKey, room, secret }, exchange) {
  let hash = new Uint8Array(KEY_BYTES);
  hash.set(utf8(`Noise_IK${secret ? "psk1" : ""}_25519_AESGCM_SHA256`));
  let chainingKey = hash;
  /** @type {Cipher} */
  let cipher;

  /** @param {Bytes} data */
  const mixHash = async (data) => void (hash = new Uint8Array(await subtle.digest("SHA-256", join([hash, data]))));
  /** @param {Bytes} material */
  async function mixKey(material) {
    const [next, key] = await hkdf(chainingKey, material);
    [chainingKey, cipher] = [next, new Cipher(key)];
  }
  /** @param {Bytes} key */
  async function mixEphemeral(key) {
    await mixHash(key);
    if (secret) await mixKey(key);
  }
  /** @param {Bytes} plain */
  async function encrypt(plain) {
    const sealed = await cipher.run("encrypt", plain, hash);
    await mixHash(sealed);
    return sealed;
  }
  /** @param {Bytes} sealed */
  async function verify(sealed) {
    await cipher.run("decrypt", sealed, hash);
    await mixHash(sealed);
  }

  await mixHash(utf8(`longrein 1 ${room}`));
  await mixHash(hostKey);

  // -> e, es, s, ss, psk
  const ephemeral = await generateKeys();
  const first = [Uint8Array.of(secret ? 1 : 0), await publicBytes(ephemeral)];
  await mixEphemeral(first[1]);
  await mixKey(await agree(ephemeral, hostKey));
  first.push(await encrypt(await publicBytes(keys)));
  await mixKey(await agree(keys, hostKey));
  if (secret) {
    const [next, mixed, key] = await hkdf(chainingKey, secret);
    [chainingKey, cipher] = [next, new Cipher(key)];
    await mixHash(mixed);
  }
  first.push(await encrypt(NOTHING));

  // <- e, ee, se
  const answer = await exchange(join(first));
  const theirs = answer.slice(0, KEY_BYTES);
  await mixEphemeral(theirs);
  await mixKey(await agree(ephemeral, theirs));
  await mixKey(await agree(keys, theirs));
  await verify(answer.slice(KEY_BYTES));

  const [sending, receiving] = (await hkdf(chainingKey, NOTHING)).map((key) => new Cipher(key));
  return { sending, receiving, code: String(new DataView(hash.buffer).getUint32(0) % 10_000).padStart(4, "0") };
}
