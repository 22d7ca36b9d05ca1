// The lists of causes, failing hosts, items and log records.

import { fill, html, setText, text } from "./dom.js";
import { clock, count } from "./format.js";

const example = (url) => (url ? [html("p", { class: "example" }, url)] : []);

function origin({ time, worker }) {
  const name = worker ? [html("span", { title: worker }, `worker ${worker}`)] : [];
  return html("div", { class: "origin" }, clock(time), ...name);
}

export const caseRow = (row) => html("li", {}, html("p", { class: "cause" }, row.text), ...example(row.example));

export function failingRow(row) {
  const when = html("span", { class: "when" }, row.time ? `last at ${clock(row.time)}` : "earlier");
  const cause = html("p", { class: "cause" }, text("b", row.host || "(no host)"), `: ${row.text}`);
  return html("li", { class: row.is_recent ? "recent" : "" }, cause, when, ...example(row.example));
}

export function itemRow(entry) {
  const field = ([name, value]) => html("div", {}, text("dt", name), text("dd", value));
  const { fields } = entry;
  const content = fields.length ? html("dl", {}, ...fields.map(field)) : html("p", { class: "nothing" }, "No fields");
  return html("li", {}, origin(entry), content);
}

export function errorRow(entry) {
  const { message, cause, traceback, times } = entry;
  const lines = [text("span", message), ...(cause ? [text("span", cause, { class: "alarm" })] : [])];
  if (times > 1) lines.push(html("span", { class: "nothing" }, `The last of ${count(times)} like it`));
  const content = traceback
    ? html("details", {}, html("summary", {}, ...lines), html("pre", {}, traceback))
    : html("p", {}, ...lines);
  return html("li", {}, origin(entry), content);
}

export class List {
  #rows = [];

  constructor(section, rowOf) {
    this.list = section.querySelector("ol");
    this.rest = section.querySelector(".rest");
    this.rowOf = rowOf;
    this.list.addEventListener("focusout", () => setTimeout(() => this.#draw()));
  }

  show(entries, none, total = entries.length) {
    this.#rows = entries.length ? entries.map(this.rowOf) : [html("li", { class: "nothing" }, none)];
    if (this.rest) setText(this.rest, total > entries.length ? `and ${count(total - entries.length)} more` : "");
    this.#draw();
  }

  // The latest items and records stand still while they are being read, so that they can be copied.
  #draw() {
    if (!this.list.matches(".feed :is(:focus-within, :has([open]))")) fill(this.list, this.#rows);
  }
}
