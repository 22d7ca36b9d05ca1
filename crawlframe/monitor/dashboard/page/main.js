// Following the crawl's state, and the buttons that steer it.

import { Chart } from "./chart.js";
import { setText } from "./dom.js";
import { duration } from "./format.js";
import { RESULT_CHARTS, TRAFFIC_CHARTS } from "./lines.js";
import { List, caseRow, errorRow, failingRow, itemRow } from "./lists.js";
import { scopeOf, showStatus } from "./status.js";
import { FIELD_COLUMNS, HOST_COLUMNS, Table, WORKER_COLUMNS, hostsNote } from "./tables.js";

const RETRY_MILLISECONDS = 1000;
const SILENT_MILLISECONDS = 5000; // a state is due each second, or every four while Redis is away
const MOST_POINTS = 1500; // then the page takes the crawl's thinned history anew

const byId = (id) => document.getElementById(id);
const headers = { Authorization: `Bearer ${new URLSearchParams(location.search).get("token")}` };
const ownName = Math.random().toString(36).slice(2);

const [results, traffic] = [RESULT_CHARTS, TRAFFIC_CHARTS].map((charts) => charts.map((each) => new Chart(each)));
const fields = new Table(byId("fields"), FIELD_COLUMNS, "name");
const hosts = new Table(byId("hosts"), HOST_COLUMNS, "requests");
const workers = new Table(byId("workers"), WORKER_COLUMNS, "name");
const failures = new List(byId("failures"), caseRow);
const leftOut = new List(byId("left-out"), caseRow);
const failing = new List(byId("failing"), failingRow);
const items = new List(byId("items"), itemRow);
const errors = new List(byId("errors"), errorRow);

let state = null; // the last that the crawl gave
let points = [];
let loss = null; // why that state is out of date: a status, and perhaps the crawl's own words
let refusal = null; // of the last command
let silence;

async function ask(address, options) {
  const response = await fetch(address, { headers, ...options });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function showCharts() {
  const seconds = Number(byId("span").querySelector(":checked").value);
  const shown = points.filter((point) => point.time >= points.at(-1).time - seconds);
  const isLive = !loss && ["running", "paused", "stopping"].includes(state?.status) && !state.problem;
  if (shown.length) for (const chart of [...results, ...traffic]) chart.show(shown, state, isLive);
}

function showHeader() {
  const status = showStatus(state, loss, refusal, points.at(-1)?.time);
  setText(byId("pause"), status === "paused" ? "Resume" : "Pause");
  byId("pause").disabled = byId("stop").disabled = !["running", "paused", "stalled"].includes(status);
}

function show() {
  showHeader();
  showCharts();
  if (!state) return;
  const { summary } = state;
  setText(byId("name"), state.name);
  setText(byId("elapsed"), duration(summary.seconds));
  setText(byId("scope"), scopeOf(state));
  const none = state.status === "ended" ? "None" : "None so far";
  failures.show(summary.failures, none);
  leftOut.show(summary.left_out, none);
  failing.show(state.failing.rows, none, state.failing.count);
  fields.show(summary.fields, "how often each has a value");
  byId("fields").hidden = !summary.fields.length;
  hosts.show(state.hosts.rows, hostsNote(state.hosts));
  workers.show(state.workers, state.worker ? "each since it started" : "in this run");
  byId("workers").hidden = !state.workers.length;
  items.show(state.items, none);
  errors.show(state.errors, none);
}

// A crawl that has ended is not expected to answer.
function lose(status, words) {
  clearTimeout(silence);
  if (state?.status === "ended") return;
  loss = { status, words };
  show();
}

function expectState() {
  clearTimeout(silence);
  silence = setTimeout(() => lose("silent"), SILENT_MILLISECONDS);
}

// The crawl holds each request until it has a newer state than `after`, and at its end waits for each page by name.
// Where its next run will have the same address, the page waits for that.
async function follow() {
  expectState();
  for (let after = ""; ; ) {
    const since = after !== "" && points.length < MOST_POINTS ? (points.at(-1)?.time ?? 0) : 0;
    const next = await ask(`state?page=${ownName}&after=${after}&since=${since}`)
      .then((response) => response.json())
      .catch((error) => (error instanceof TypeError ? lose("lost") : lose("refused", error.message)));
    if (next) {
      if (next.status !== state?.status) refusal = null;
      [state, points, loss] = [next, since ? [...points, ...next.points] : next.points, null];
      setTimeout(show); // after the next request has left, since a forced stop answers only those that have arrived
      expectState();
      if (state.status === "ended" && !state.keeps_address) return;
    }
    after = next && next.status !== "ended" ? next.serial : "";
    if (after === "") await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
  }
}

async function command(name) {
  const refused = (error) => `Cannot ${name} the crawl: ${error.message}`;
  refusal = await ask(name, { method: "POST" }).then(() => null, refused);
  showHeader();
}

function setDark(isDark) {
  byId("theme").ariaPressed = isDark;
  document.documentElement.style.colorScheme = isDark ? "dark" : "light";
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setDark(prefersDark.matches));
byId("theme").addEventListener("click", () => setDark(byId("theme").ariaPressed !== "true"));
byId("span").addEventListener("change", showCharts);
byId("pause").addEventListener("click", () => command(state.status === "paused" ? "resume" : "pause"));
byId("stop").addEventListener("click", () => byId("confirm").showModal());
byId("confirm").addEventListener("submit", (event) => event.submitter.value && command(event.submitter.value));

byId("results").prepend(...results.map((chart) => chart.element));
byId("traffic").append(...traffic.map((chart) => chart.element));
setDark(prefersDark.matches);
follow();
