// Drawing one chart. The pointer, or the arrow keys, move a cursor whose values stand in the legend.

import { html, svg } from "./dom.js";
import { clock } from "./format.js";
import { measure } from "./lines.js";

const HEIGHT = 124;
const MARGIN = { left: 60, right: 4, top: 8, bottom: 20 };
const STEPS = { ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity };

// Give a round number that is no less than `value`, and whose half is round too.
function ceiling(value, least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, least)));
  const factors = power === 1 && least > 1 ? [2, 4, 6, 8, 10] : [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10];
  return factors.map((factor) => factor * power).find((each) => each >= Math.max(value, least));
}

export class Chart {
  #cursorTime = null;

  constructor(description) {
    this.description = description;
    this.total = html("strong");
    this.rate = html("span", { class: "rate" });
    this.plot = svg("svg", { height: HEIGHT, tabindex: 0, role: "slider", "aria-label": `${description.title} over time` });
    this.legend = html("ul", { class: "legend" });
    const head = html("div", { class: "head" }, html("h2", {}, description.title), this.rate, this.total);
    this.element = html("section", { class: "card chart", "aria-label": description.title }, head, this.plot, this.legend);

    this.plot.addEventListener("pointermove", (event) => this.#point(event));
    this.plot.addEventListener("keydown", (event) => this.#press(event));
    for (const name of ["pointerleave", "blur"]) this.plot.addEventListener(name, () => this.#moveCursor(null));
    new ResizeObserver(() => this.data && this.#draw()).observe(this.plot);
  }

  show(points, state, isLive) {
    const { exact, rough, isGauge, note } = this.description;
    this.note = note(state, points.at(-1));
    this.data = measure(this.description, points);
    this.total.textContent = exact(this.data.total);
    this.rate.textContent = isGauge || !isLive ? "" : `${rough(this.data.rate)}/s`;
    this.#draw();
  }

  #x(time) {
    const { times } = this.data;
    return MARGIN.left + ((time - times[0]) / (times.at(-1) - times[0] || 1)) * (this.width - MARGIN.left - MARGIN.right);
  }

  #nearest(distance) {
    const { times } = this.data;
    return times.reduce((best, time, at) => (distance(time) < distance(times[best]) ? at : best), 0);
  }

  get #cursor() {
    return this.#cursorTime === null ? null : this.#nearest((time) => Math.abs(time - this.#cursorTime));
  }

  #point(event) {
    const x = event.clientX - this.plot.getBoundingClientRect().left;
    if (this.data) this.#moveCursor(this.#nearest((time) => Math.abs(this.#x(time) - x)));
  }

  #press(event) {
    if (event.key === "Escape") this.#moveCursor(null);
    if (!this.data || !Object.hasOwn(STEPS, event.key)) return;
    event.preventDefault();
    const last = this.data.times.length - 1;
    this.#moveCursor(Math.min(Math.max((this.#cursor ?? last) + STEPS[event.key], 0), last));
  }

  #moveCursor(at) {
    if (!this.data) return;
    this.#cursorTime = at === null ? null : this.data.times[at];
    this.#draw();
  }

  #draw() {
    const { isStacked, isGauge } = this.description;
    const { times, lines } = this.data;
    this.width = this.plot.getBoundingClientRect().width;
    let floor = times.map(() => 0);
    const bands = lines.map((line) => {
      const band = { colour: line.colour, floor, top: line.values.map((value, at) => floor[at] + value) };
      if (isStacked) floor = band.top;
      return band;
    });
    const highest = Math.max(0, ...bands.flatMap((band) => band.top));
    const most = ceiling(highest, isGauge ? 2 : highest || 1);
    const y = (value) => MARGIN.top + (1 - value / most) * (HEIGHT - MARGIN.top - MARGIN.bottom);
    const trace = (values) => values.map((value, at) => `${this.#x(times[at]).toFixed(1)},${y(value).toFixed(1)}`);
    const isFilled = isStacked && !isGauge;
    const shapes = bands.toReversed().map(({ colour, floor, top }) => {
      const area = svg("polygon", { points: [...trace(top), ...trace(floor).reverse()].join(" ") });
      const edge = isFilled ? [] : [svg("polyline", { points: trace(top).join(" ") })];
      return svg("g", { class: `${colour} ${isFilled ? "stacked" : ""}` }, area, ...edge);
    });
    this.plot.replaceChildren(...this.#axes(most, y), ...shapes, ...this.#cursorMarks(bands, y));
    this.#describe();
  }

  #axes(most, y) {
    const { rough, isGauge } = this.description;
    const { times } = this.data;
    const level = (value) => (value ? rough(value) + (isGauge ? "" : "/s") : "0");
    const [first, last] = [times[0], times.at(-1)];
    const levels = [0, most / 2, most].flatMap((value) => [
      svg("line", { class: "grid", x1: MARGIN.left, x2: this.width - MARGIN.right, y1: y(value), y2: y(value) }),
      svg("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, level(value)),
    ]);
    const label = (time, anchor) =>
      svg("text", { x: this.#x(time), y: HEIGHT - 4, "text-anchor": anchor }, clock(time, last - first));
    const later = last > first ? [label((first + last) / 2, "middle"), label(last, "end")] : [];
    return [...levels, label(first, "start"), ...later];
  }

  #cursorMarks(bands, y) {
    const at = this.#cursor;
    if (at === null) return [];
    const x = this.#x(this.data.times[at]);
    const dots = bands.map((band) => svg("circle", { class: band.colour, cx: x, cy: y(band.top[at]), r: 3 }));
    return [svg("line", { class: "cursor", x1: x, x2: x, y1: MARGIN.top, y2: HEIGHT - MARGIN.bottom }), ...dots];
  }

  // The legend has the totals, or the values at the cursor. A screen reader gets the same as the slider's value.
  #describe() {
    const { exact, rough, isGauge } = this.description;
    const { times, lines } = this.data;
    const at = this.#cursor;
    const figure = (line) => {
      if (at === null) return exact(line.totals.at(-1));
      return isGauge ? exact(line.values[at]) : `${rough(line.values[at])}/s`;
    };
    const entry = (line) =>
      html("li", { class: line.colour }, html("bdi", {}, line.name), html("b", {}, figure(line)));
    const remark = at === null ? (lines.length ? this.note : "None") : clock(times[at]);
    this.legend.replaceChildren(...lines.map(entry), ...(remark ? [html("li", { class: "when" }, remark)] : []));

    const values = lines.map((line) => `${line.name} ${figure(line)}`).join(", ") || "none";
    this.plot.setAttribute("aria-valuemax", times.length - 1);
    this.plot.setAttribute("aria-valuenow", at ?? times.length - 1);
    this.plot.setAttribute("aria-valuetext", `${at === null ? "Now" : clock(times[at])}: ${values}`);
  }
}
