// Which charts there are, and the lines that each makes from the history's points.
//
// A point has a time and, for each series, its values by label. Counts are running totals.

import { bytes, count, short } from "./format.js";

const SMOOTHING_SECONDS = 4.5; // or a polite crawl would be a row of spikes
const MOST_STEPS = 150; // over a long span, a rate is the mean of such a part of it
const MOST_LINES = 5;
const PALETTE = ["red", "amber", "violet", "pink", "teal"];
const STATUS_COLOURS = { 2: ["green", "teal"], 3: ["blue", "violet"], 4: ["amber", "orange"], 5: ["red", "pink"] };
const LEVEL_COLOURS = { DEBUG: "grey", INFO: "blue", WARNING: "amber", ERROR: "red", CRITICAL: "pink" };

const valueOf = (point, series, label) => (Object.hasOwn(point[series], label) ? point[series][label] : 0);
const sum = (values) => values.reduce((total, value) => total + value, 0);

function source(points, series, name, colour, label = "") {
  return { name, colour, totals: points.map((point) => valueOf(point, series, label)) };
}

function byLabel(points, series) {
  const labels = Object.keys(points.at(-1)[series]).sort();
  return labels.map((label) => source(points, series, label, "", label));
}

// The largest lines keep their order, and the rest become one.
function largest(lines) {
  if (lines.length <= MOST_LINES + 1) return lines;
  const rest = lines.toSorted((a, b) => b.totals.at(-1) - a.totals.at(-1)).slice(MOST_LINES);
  const totals = rest[0].totals.map((_, at) => sum(rest.map((line) => line.totals[at])));
  return [...lines.filter((line) => !rest.includes(line)), { name: `${rest.length} others`, colour: "grey", totals }];
}

function statuses(points) {
  const lines = byLabel(points, "responses_by_status");
  for (const line of lines) {
    const colours = STATUS_COLOURS[line.name[0]] ?? ["grey"];
    line.colour = colours[lines.filter((each) => each.name[0] === line.name[0]).indexOf(line) % colours.length];
  }
  return largest(lines);
}

function errors(points) {
  const lines = largest(byLabel(points, "errors"));
  return lines.map((line, at) => ({ ...line, colour: line.colour || PALETTE[at] || "blue" }));
}

function levels(points) {
  const order = Object.keys(LEVEL_COLOURS);
  const lines = byLabel(points, "log_messages").sort((a, b) => order.indexOf(a.name) - order.indexOf(b.name));
  return largest(lines.map((line) => ({ ...line, colour: order.includes(line.name) ? LEVEL_COLOURS[line.name] : "violet" })));
}

const plain = (...sources) => (points) => sources.map((each) => source(points, ...each));

function queue(points) {
  const lines = plain(["queue", "requests waiting", "orange"], ["unread", "still to be read from --urls", "grey"])(points);
  return lines.filter((line, at) => !at || line.totals.some(Boolean));
}

function retries(state, point) {
  const times = valueOf(point, "retries", "");
  return times ? `${count(times)} ${times === 1 ? "retry" : "retries"}` : "";
}

const moreToCome = (state, point) =>
  state.is_reading_start && state.status !== "ended" && !valueOf(point, "unread", "") ? "start() has more" : "";

const described = (chart) => ({ exact: count, rough: short, note: () => "", ...chart });

// The lines of a stacked chart are parts of one whole. In any other, the first line is what the chart is about.
// These three have the figures of the summary.
export const RESULT_CHARTS = [
  { title: "Pages", lines: plain(["pages", "pages", "blue"]) },
  { title: "Items", lines: plain(["items", "items", "green"], ["items_dropped", "dropped", "amber"]) },
  { title: "Errors", lines: errors, isStacked: true },
].map(described);

export const TRAFFIC_CHARTS = [
  { title: "Responses by status", lines: statuses, isStacked: true, note: retries },
  {
    title: "Bytes",
    lines: plain(["response_bytes", "received", "teal"], ["request_bytes", "sent", "violet"]),
    exact: bytes,
    rough: bytes,
  },
  { title: "Queue size", lines: queue, isGauge: true, isStacked: true, note: moreToCome },
  { title: "Files", lines: plain(["files", "stored", "violet"], ["file_errors", "failed", "red"]) },
  { title: "Depth", lines: plain(["depth", "greatest so far", "pink"]), isGauge: true },
  { title: "Log lines by level", lines: levels, isStacked: true },
].map(described);

function rates(times, totals) {
  const smoothing = Math.max(SMOOTHING_SECONDS, (times.at(-1) - times[0]) / MOST_STEPS);
  let from = 0;
  const found = times.map((time, at) => {
    while (from + 1 < at && time - times[from + 1] >= smoothing) from++;
    return Math.max(totals[at] - totals[from], 0) / (time - times[from]) || 0;
  });
  return [found[1] ?? 0, ...found.slice(1)]; // the first point has none before it
}

// Give each line its `values` to draw, and the chart its headline figures.
export function measure(chart, points) {
  const times = points.map((point) => point.time);
  const lines = chart.lines(points);
  for (const line of lines) line.values = chart.isGauge ? line.totals : rates(times, line.totals);
  const counted = chart.isStacked ? lines : lines.slice(0, 1);
  const latest = (field) => sum(counted.map((line) => line[field].at(-1)));
  return { times, lines, total: latest("totals"), rate: latest("values") };
}
