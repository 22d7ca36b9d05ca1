// Following the crawl's state, and the buttons that steer it.

import { Chart } from "./chart.js";
import { setText } from "./dom.js";
import { duration } from "./format.js";
import { LatestList, errorContent, itemContent } from "./latest.js";
import { CHARTS } from "./lines.js";
import { HOST_COLUMNS, Table, WORKER_COLUMNS } from "./tables.js";

const RETRY_MILLISECONDS = 1000;
const STATUSES = { running: "Running", paused: "Paused", stopping: "Stopping", ended: "Ended", lost: "No connection" };

const byId = (id) => document.getElementById(id);
const headers = { Authorization: `Bearer ${new URLSearchParams(location.search).get("token")}` };

const charts = CHARTS.map((description) => new Chart(description));
const hosts = new Table(byId("hosts"), HOST_COLUMNS, "requests");
const workers = new Table(byId("workers"), WORKER_COLUMNS, "name");
const items = new LatestList(byId("items"), itemContent);
const errors = new LatestList(byId("errors"), errorContent);

let status = "lost";
let waiting = new AbortController();

async function ask(address, options) {
  const response = await fetch(address, { headers, ...options });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function notify(text) {
  setText(byId("notice"), text ?? "");
  byId("notice").hidden = !text;
}

function showStatus(now, reason) {
  status = now;
  byId("status").dataset.status = status;
  setText(byId("status"), STATUSES[status] + (status === "ended" && reason ? `: ${reason}` : ""));
  setText(byId("pause"), status === "paused" ? "Resume" : "Pause");
  byId("pause").disabled = byId("stop").disabled = status !== "running" && status !== "paused";
  byId("span").disabled = status === "ended";
}

function show(state) {
  showStatus(state.status, state.reason);
  document.title = `${state.name}: ${STATUSES[status].toLowerCase()} · crawlframe`;
  setText(byId("name"), state.name);
  setText(byId("elapsed"), duration(state.seconds));
  const hasLeft = status === "ended" && state.worker && state.reason !== "finished";
  notify(hasLeft ? `The worker ${state.worker}, which served this page, has left the crawl.` : state.problem);
  if (state.points.length) for (const chart of charts) chart.show(state.points, status !== "ended");
  hosts.show(state.hosts, state.host_count);
  workers.show(state.workers);
  byId("workers").hidden = !state.workers.length;
  items.show(state.items);
  errors.show(state.errors);
}

// A crawl that has ended is not expected to answer.
function showFailure(error) {
  if (status === "ended") return;
  showStatus("lost");
  notify(error instanceof TypeError ? "The crawl does not answer. These are its last figures." : error.message);
}

// The crawl holds each request until it has a newer state than `after`, and answers it last of all when it ends.
// Where its next run will have the same address, the page waits for that.
async function follow() {
  for (let after = ""; ; ) {
    waiting = new AbortController();
    const span = byId("span").querySelector(":checked").value;
    try {
      const state = await (await ask(`state?span=${span}&after=${after}`, { signal: waiting.signal })).json();
      show(state);
      if (status === "ended" && !state.keeps_address) return;
      after = status === "ended" ? "" : state.serial;
    } catch (error) {
      after = "";
      if (error.name === "AbortError") continue;
      showFailure(error);
    }
    if (after === "") await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
  }
}

function command(name) {
  ask(name, { method: "POST" }).catch((error) => notify(`Cannot ${name} the crawl: ${error.message}`));
}

function setDark(isDark) {
  byId("theme").ariaPressed = isDark;
  document.documentElement.style.colorScheme = isDark ? "dark" : "light";
}

const prefersDark = matchMedia("(prefers-color-scheme: dark)");
prefersDark.addEventListener("change", () => setDark(prefersDark.matches));
byId("theme").addEventListener("click", () => setDark(byId("theme").ariaPressed !== "true"));
byId("span").addEventListener("change", () => waiting.abort());
byId("pause").addEventListener("click", () => command(status === "paused" ? "resume" : "pause"));
byId("stop").addEventListener("click", () => byId("confirm").showModal());
byId("confirm").addEventListener("submit", (event) => event.submitter.value && command(event.submitter.value));

byId("charts").append(...charts.map((chart) => chart.element));
setDark(prefersDark.matches);
follow();
