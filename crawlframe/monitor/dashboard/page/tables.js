// The tables of fields, hosts and workers. A click on a column's heading sorts by it.

import { fill, html, setText } from "./dom.js";
import { bytes, count } from "./format.js";

function workerName(name, { trouble, is_gone }) {
  if (trouble) return html("span", {}, name, " ", html("span", { class: "alarm" }, trouble));
  return is_gone ? html("span", { class: "nothing" }, `${name} (gone)`) : name;
}

export function hostsNote({ rows, count: total, uncounted }) {
  const shown = total > rows.length ? `the busiest ${count(rows.length)} of ${count(total)}` : count(total);
  return uncounted > 0 ? `${shown}, without ${count(uncounted)} attempts that were not counted by host` : shown;
}

// Each column is a field of the rows, a heading, and how a value is shown.
export const FIELD_COLUMNS = [
  ["name", "Field", (name, { filled }) => (filled ? name : html("span", { class: "alarm" }, name))],
  ["rate", "Fill rate", (_, { shown }) => shown],
  ["filled", "Filled", count],
  ["items", "Items", count],
];
export const HOST_COLUMNS = [
  ["name", "Host", (name) => name || "(no host)"],
  ["requests", "Attempts", count],
  ["responses", "Responses", count],
  ["error_responses", "Of them 4xx, 5xx", count],
  ["exceptions", "No response", count],
  ["blocked", "Blocked", count],
  ["bytes", "Bytes", bytes],
];
export const WORKER_COLUMNS = [
  ["name", "Worker", workerName],
  ["responses", "Responses", count],
  ["response_bytes", "Bytes", bytes],
  ["items", "Items", count],
  ["logged_errors", "ERROR lines", count],
];

export class Table {
  #rows = [];

  constructor(section, columns, sortedBy) {
    this.columns = columns;
    this.note = section.querySelector("small");
    this.body = html("tbody");
    this.headings = columns.map(([field, title]) => {
      const button = html("button", { type: "button" }, title);
      button.addEventListener("click", () => this.#sortBy(field));
      return html("th", { scope: "col" }, button);
    });
    section.querySelector("table").append(html("thead", {}, html("tr", {}, ...this.headings)), this.body);
    this.#sortBy(sortedBy);
  }

  show(rows, note) {
    this.#rows = rows;
    setText(this.note, note);
    this.#draw();
  }

  #sortBy(field) {
    this.isAscending = field === this.field ? !this.isAscending : field === "name";
    this.field = field;
    this.columns.forEach(([each], at) => {
      this.headings[at].ariaSort = each !== field ? null : this.isAscending ? "ascending" : "descending";
    });
    this.#draw();
  }

  #draw() {
    const compare = ({ [this.field]: a }, { [this.field]: b }) =>
      (this.field === "name" ? a.localeCompare(b, "en", { numeric: true }) : a - b) * (this.isAscending ? 1 : -1);
    const cell = (row, [field, , shown]) =>
      field === "name" ? html("th", { scope: "row" }, shown(row.name, row)) : html("td", {}, shown(row[field], row));
    const line = (row) => html("tr", {}, ...this.columns.map((column) => cell(row, column)));
    fill(this.body, this.#rows.toSorted(compare).map(line));
  }
}
