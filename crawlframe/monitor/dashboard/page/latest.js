// The lists of the latest items and errors. One that has the focus stands still, so that it can be read and copied.

import { html } from "./dom.js";
import { clock } from "./format.js";

export function itemContent({ fields }) {
  const field = ([name, value]) => html("div", {}, html("dt", {}, name), html("dd", {}, value));
  return fields.length ? html("dl", {}, ...fields.map(field)) : html("p", { class: "nothing" }, "No fields");
}

export function errorContent({ message, traceback }) {
  if (!traceback) return html("p", {}, message);
  const cause = html("span", { class: "alarm" }, traceback.trimEnd().split("\n").at(-1));
  return html("details", {}, html("summary", {}, message, cause), html("pre", {}, traceback));
}

export class LatestList {
  #entries = [];
  #drawn = null;

  constructor(section, contentOf) {
    this.list = section.querySelector("ol");
    this.contentOf = contentOf;
    this.list.addEventListener("focusout", (event) => this.list.contains(event.relatedTarget) || this.#draw());
  }

  show(entries) {
    this.#entries = entries;
    if (!this.list.matches(":focus-within")) this.#draw();
  }

  #draw() {
    const wanted = JSON.stringify(this.#entries);
    if (wanted === this.#drawn) return;
    this.#drawn = wanted;
    const rows = this.#entries.map((entry) => {
      const worker = entry.worker ? [html("span", { title: entry.worker }, `worker ${entry.worker}`)] : [];
      return html("li", {}, html("div", { class: "origin" }, clock(entry.time), ...worker), this.contentOf(entry));
    });
    this.list.replaceChildren(...(rows.length ? rows : [html("li", { class: "nothing" }, "None so far")]));
  }
}
