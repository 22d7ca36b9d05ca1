// How the crawl is doing: the status, the tab's title, the notices, and at the end the verdict.

import { fill, html, setText, text } from "./dom.js";
import { clock, count, duration } from "./format.js";

const MOST_TROUBLES = 3;

// Each status has a name and a colour.
const STATUSES = {
  running: ["Running", "green"],
  paused: ["Paused", "amber"],
  stopping: ["Stopping", "amber"],
  cut_off: ["Waiting for Redis", "red"],
  stalled: ["Workers not responding", "red"],
  silent: ["Not responding", "red"],
  lost: ["No connection", "red"],
  refused: ["No connection", "red"],
};
const LOSSES = {
  silent: "The crawl has stopped answering. A callback may be blocking it, or its process is suspended",
  lost: "The crawl is gone, and gave no verdict. Its process was killed, or the way to it is closed",
};

const byId = (id) => document.getElementById(id);
const capitalised = (words) => words[0].toUpperCase() + words.slice(1);
const dated = (words, time) => (time ? `${words}. The figures are from ${clock(time)}.` : words);
const colourOf = (summary) => (summary.is_bad ? "red" : summary.exit_status ? "amber" : "green");

function noticesOf(state, loss, time) {
  if (loss) return [dated(loss.words?.trim() ?? LOSSES[loss.status], time)];
  const troubled = state.workers.filter((worker) => worker.trouble);
  const more = troubled.length - MOST_TROUBLES;
  const hasLeft = state.status === "ended" && state.worker && state.summary.outcome !== "finished";
  return [
    state.problem && dated(state.problem, state.status !== "ended" && time),
    ...troubled.slice(0, MOST_TROUBLES).map((worker) => `Worker ${worker.name} ${worker.trouble}.`),
    more > 0 && `The table of workers has ${count(more)} more.`,
    hasLeft && `The worker ${state.worker}, which served this page, has left the crawl. Others may go on.`,
    ...state.summary.warnings.map((warning) => `Warning: ${warning}`),
  ];
}

function showVerdict(summary) {
  const verdict = byId("verdict");
  verdict.hidden = !summary;
  if (!summary) return;
  verdict.className = `card ${colourOf(summary)}`;
  const status = html("span", { class: "exit" }, `exit status ${summary.exit_status}`);
  const problem = summary.problem ? [text("p", summary.problem, { class: "problem" })] : [];
  const outputs = summary.outputs.map((output) => text("li", output));
  fill(verdict, [html("h2", {}, text("bdi", capitalised(summary.headline)), " ", status), ...problem, html("ul", {}, ...outputs)]);
}

// Return the status that is now shown. `time` is that of the latest figures.
export function showStatus(state, loss, refusal, time) {
  const status = loss?.status ?? state.status;
  const verdict = status === "ended" ? state.summary : null;
  const [name, colour] = verdict ? [capitalised(verdict.headline), colourOf(verdict)] : STATUSES[status];
  setText(byId("status"), name);
  byId("status").className = colour;
  document.title = `${name} · ${state?.name ?? "crawlframe"}`;
  document.body.classList.toggle("stale", Boolean(loss) || status === "cut_off");
  const notices = [refusal, ...noticesOf(state, loss, time)].filter(Boolean);
  fill(byId("notices"), notices.map((notice) => text("p", notice, { class: "notice" })));
  showVerdict(verdict);
  return status;
}

// Say what the totals and the clock cover, where that is more than this process has done.
export function scopeOf({ worker, is_resumed, run_seconds }) {
  if (worker) return `The totals are of all workers and runs. The clock and the charts began with the worker ${worker}.`;
  if (!is_resumed) return "";
  return `The totals and the clock are of all runs of the job. The charts show this run: ${duration(run_seconds)}.`;
}
