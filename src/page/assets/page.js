// Polls the overview, has each section show it, and says when what is shown is no longer live.

import { byId, html, onPick, show } from "./dom.js";
import { clock, duration } from "./format.js";
import { followMoves } from "./moves.js";
import { clearShardFilters, showShards } from "./shards.js";
import { followSteps, showSteps } from "./steps.js";
import { showHealth, showSummary } from "./summary.js";
import { followSize, showEvents, showTimeline } from "./timeline.js";
import { clearWorkerFilters, showAvoidedNodes, showSuccession, showWorkers } from "./workers.js";

const POLL_MILLISECONDS = 1000;
const OVERDUE_MILLISECONDS = 4000;
const GIVE_UP_MILLISECONDS = 20000;

let overview, problem, selectedWorker, answeredAt;
/** When the poll that is under way began. The last answer's age would mislead where a browser slows its timers. */
let askedAt;
let hasEnded = false;

function showFreshness() {
  const isOverdue = performance.now() - askedAt > OVERDUE_MILLISECONDS;
  const why = !hasEnded && (problem ?? (isOverdue && "The answer is overdue."));
  const what = overview ? `Not live: this is how it was at ${clock(overview.time)}. ` : "Nothing to show yet. ";
  byId("stale").hidden = !why;
  document.body.classList.toggle("stale", Boolean(why));
  show("stale", why && [html("b", {}, what), why]);
  if (!overview) return;
  const when = `${hasEnded ? "The run ended at" : "Live,"} ${clock(overview.time)}`;
  show("clock", why ? `${duration(performance.now() - answeredAt)} old` : when);
  showHealth(overview, Boolean(why));
}

function showAll() {
  showFreshness();
  if (!overview) return;
  if (!overview.workers.some((it) => it.name === selectedWorker)) selectedWorker = undefined;
  document.querySelector("main").hidden = false;
  showSummary(overview);
  showSteps(overview);
  showShards(overview, selectedWorker);
  showWorkers(overview, selectedWorker);
  showAvoidedNodes(overview);
  showSuccession(overview, selectedWorker);
  showTimeline(overview);
  showEvents(overview);
}

/** Empty lists are left out of an answer, and a new cluster has no status. */
function take({ status, ...rest }) {
  const lists = { workers: [], shards: [], events: [], notes: [] };
  overview = { ...lists, ...rest, status: { phase: "Pending", conditions: [], rescales: [], ...status } };
  [answeredAt, problem] = [performance.now(), undefined];
  for (const follow of [followMoves, followSize, followSteps]) follow(overview);
  showAll();
}

async function fetchOverview() {
  const signal = AbortSignal.timeout(GIVE_UP_MILLISECONDS);
  const response = await fetch("overview.json", { cache: "no-store", signal }).catch(() => {
    throw new Error("The command that serves this page does not answer. If it was started again, its address is new.");
  });
  if (!response.ok) {
    const refusal = await response.json().catch(() => ({}));
    throw new Error(refusal.detail ?? `The answer was ${response.status}.`);
  }
  return response.json();
}

async function poll() {
  if (hasEnded) return;
  askedAt = performance.now();
  try {
    const answer = await fetchOverview().finally(() => (askedAt = undefined));
    if (!hasEnded) take(answer);
  } catch (error) {
    problem = error.message;
    showFreshness();
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

/** `local` answers this as it exits, with how the run ended. If the request fails, the polls say so. */
async function awaitEnd() {
  const read = (response) => response.status === 200 && response.json();
  const last = await fetch("last.json", { cache: "no-store" }).then(read).catch(() => undefined);
  if (!last) return;
  hasEnded = true;
  take(last);
}

onPick("worker", (name) => {
  selectedWorker = name === selectedWorker ? undefined : name;
});
document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  selectedWorker = undefined;
  clearShardFilters();
  clearWorkerFilters();
  showAll();
});
// Each part notes what the reader chose. These reach the window afterwards, and show the outcome.
for (const event of ["click", "input", "resize"]) window.addEventListener(event, showAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", showAll);
setInterval(showFreshness, POLL_MILLISECONDS);
awaitEnd();
poll();
