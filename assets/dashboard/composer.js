// The box for a prompt, with its pictures, and with suggestions for commands and files.

import { suggestions } from "./commands.js";
import { attempt, button, fill, h, toast } from "./dom.js";
import { recall, remember } from "./drafts.js";
import { sum } from "./format.js";

const MAX_SUGGESTIONS = 6;
const MAX_PICTURES = 20;
/** A larger picture is scaled here, so that it fits into a request. */
const MAX_PICTURE_BYTES = 700 << 10;
/** In base64. A request holds 8 MiB. */
const MAX_ALL_PICTURES_BYTES = 7 << 20;
const SCALED_PIXELS = 2000;

export class Composer {
  #text = h("textarea", {
    rows: 2,
    placeholder: "Write a prompt, a /command or a !shell line",
    "aria-label": "Prompt",
  });
  #suggestions = h("div", "suggestions");
  #previews = h("div", "previews");
  #file = h("input", { type: "file", accept: "image/*", multiple: true, hidden: true, "aria-label": "Pictures" });
  /** @type {Api.Image[]} */
  #pictures = [];
  #session = "";
  /** @type {Ask | undefined} */
  #ask;
  /** @type {{ "/"?: Promise<string[][]>, "@"?: Promise<string[][]> }} */
  #choices = {};
  #send;
  above = [this.#suggestions, this.#previews];
  box = [this.#text, this.#file, button("Picture", () => this.#file.click())];

  /** @param {(text: string, pictures: Api.Image[], when: Api.When) => Promise<unknown>} send */
  constructor(send) {
    this.#send = send;
    this.#text.addEventListener("input", () => (this.#save(), this.#suggest()));
    this.#text.addEventListener("paste", ({ clipboardData }) =>
      attempt(() => this.#attach([...(clipboardData?.files ?? [])])),
    );
    this.#file.addEventListener("change", () => attempt(() => this.#attach([...(this.#file.files ?? [])])));
    this.#text.addEventListener("keydown", (event) => {
      const first = this.#suggestions.querySelector("button");
      if (event.key === "Tab" && first) return (event.preventDefault(), first.click());
      // A phone's keyboard has no other way to start a line.
      if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(hover: none)").matches) return;
      event.preventDefault();
      attempt(() => this.submit("steer"));
    });
  }

  /** What is in the box stays there. @param {string} session @param {Ask} ask */
  open(session, ask) {
    [this.#session, this.#ask, this.#choices] = [session, ask, {}];
    const pictures = this.#pictures.length ? this.#pictures : recall(`pictures ${session}`, []);
    this.#set(this.#text.value || recall(`prompt ${session}`, ""), pictures);
  }

  /** @param {string} text */
  prepend(text) {
    this.#set([text, this.#text.value].filter(Boolean).join("\n"), this.#pictures);
  }

  /** The stored draft stays until the prompt has arrived. @param {Api.When} when */
  async submit(when) {
    const [text, pictures] = [this.#text.value, this.#pictures];
    if (!text.trim() && !pictures.length) return this.#text.focus();
    this.#show("", []);
    try {
      await this.#send(text, pictures, when);
    } catch (error) {
      this.#show([text, this.#text.value].filter(Boolean).join("\n"), [...pictures, ...this.#pictures]);
      throw error;
    } finally {
      this.#save();
    }
  }

  /** @param {string} text @param {Api.Image[]} pictures */
  #set(text, pictures) {
    this.#show(text, pictures);
    this.#save();
  }

  /** @param {string} text @param {Api.Image[]} pictures */
  #show(text, pictures) {
    this.#text.value = text;
    this.#pictures = pictures;
    /** @param {Api.Image} picture */
    const preview = (picture) => {
      const remove = () =>
        this.#set(
          this.#text.value,
          pictures.filter((each) => each !== picture),
        );
      const image = h("img", {
        src: `data:${picture.media_type};base64,${picture.base64}`,
        alt: "Remove this picture",
      });
      return h("button", { type: "button", click: remove }, image);
    };
    fill(this.#previews, pictures.map(preview));
    fill(this.#suggestions);
  }

  #save() {
    remember(`prompt ${this.#session}`, this.#text.value);
    const key = `pictures ${this.#session}`;
    if (
      recall(key, this.#pictures.slice()) !== this.#pictures &&
      !remember(key, this.#pictures) &&
      this.#pictures.length
    ) {
      toast("The browser has no room to keep these pictures. Send them before you reload.", "warning");
    }
  }

  /** @param {File[]} files */
  async #attach(files) {
    this.#file.value = "";
    if (this.#pictures.length + files.length > MAX_PICTURES)
      throw new Error(`A prompt takes ${MAX_PICTURES} pictures.`);
    for (const file of files) {
      const base64 = (await dataAddress(file)).split(",")[1];
      const checked = await this.#ask?.({ picture: { base64 } });
      const all = [...this.#pictures, checked];
      if (sum(all.map((picture) => picture.base64.length)) > MAX_ALL_PICTURES_BYTES) {
        throw new Error(`${file.name} does not fit into this prompt. Send it with the next.`);
      }
      this.#set(this.#text.value, all);
    }
  }

  async #suggest() {
    const { value, selectionStart } = this.#text;
    const word = value.slice(0, selectionStart).match(/^\/\S*$|(?<=^|\s)@\S*$/)?.[0];
    const ask = this.#ask;
    if (!word || !ask) return void fill(this.#suggestions);
    /** @param {string} path */
    const mention = (path) => [/\s/.test(path) ? `@"${path}"` : `@${path}`, ""];
    const choices = word.startsWith("/")
      ? (this.#choices["/"] ??= suggestions(ask))
      : (this.#choices["@"] ??= ask("files").then((paths) => paths.map(mention)));
    /** @type {string[][]} */
    const all = await choices.catch(() => ((this.#choices = {}), []));
    if (this.#text.value !== value) return;
    const found = all.filter(
      ([choice]) => choice !== word && choice.toLowerCase().includes(word.slice(1).toLowerCase()),
    );
    /** @param {string[]} choice */
    const offer = ([choice, note]) => {
      const take = () => {
        this.#text.setRangeText(`${choice} `, selectionStart - word.length, selectionStart, "end");
        this.#text.dispatchEvent(new Event("input"));
        this.#text.focus();
      };
      return h("button", { type: "button", click: take }, choice, " ", h("small", {}, note));
    };
    found.sort(([a], [b]) => Number(b.startsWith(word)) - Number(a.startsWith(word)));
    fill(this.#suggestions, found.slice(0, MAX_SUGGESTIONS).map(offer));
  }
}

/** @param {File} file @returns {Promise<string>} */
async function dataAddress(file) {
  if (file.size <= MAX_PICTURE_BYTES) {
    const reader = new FileReader();
    reader.readAsDataURL(file);
    await new Promise((resolve) => (reader.onloadend = resolve));
    return String(reader.result);
  }
  const picture = await createImageBitmap(file);
  const scale = Math.min(1, SCALED_PIXELS / Math.max(picture.width, picture.height));
  const canvas = h("canvas", { width: Math.ceil(picture.width * scale), height: Math.ceil(picture.height * scale) });
  canvas.getContext("2d")?.drawImage(picture, 0, 0, canvas.width, canvas.height);
  return canvas.toDataURL("image/jpeg", 0.9);
}
