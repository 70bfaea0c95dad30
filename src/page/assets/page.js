// Polls the overview, shows its summary, and says when what is shown is no longer live.

import { byId, clock, duration, html, number, onPick, show, workerTag } from "./dom.js";
import { followMoves, showShards } from "./shards.js";
import { showEvents, showTimeline } from "./timeline.js";
import { showSuccession, showWorkers } from "./workers.js";

const POLL_MILLISECONDS = 1000;
const STALE_MILLISECONDS = 5000;
const GIVE_UP_MILLISECONDS = 20000;

let overview, problem, selectedWorker;
let answeredAt = performance.now();

function showHeader({ name, namespace, mode, headline, status }) {
  document.title = `${name}: ${status.phase} · elastic-cluster`;
  show("identity", html("span", { class: "quiet" }, `${namespace} / `), html("b", {}, name), html("small", {}, mode));
  const [, phase, doing] = headline.match(/^(\w+): (.*)$/s) ?? [null, status.phase, headline];
  show("headline", html("span", { class: `phase ${phase}` }, phase), " ", html("span", {}, doing));
}

function showTroubles({ status, time }) {
  const holds = ({ type, status }) => ["Stalled", "Degraded"].includes(type) && status === "True";
  const callout = ({ type, reason, message, lastTransitionTime }) =>
    html(
      "div",
      { class: `trouble ${type}` },
      html("b", {}, `${type}: ${reason}`),
      html("span", { class: "quiet" }, ` for ${duration(new Date(time) - new Date(lastTransitionTime))}`),
      html("p", { class: "message" }, message),
    );
  show("troubles", status.conditions.filter(holds).map(callout));
}

const outOf = (part, whole) => [number(part), html("small", {}, ` of ${number(whole)}`)];

const figure = (name, value, detail, isAmiss) =>
  html("div", { class: isAmiss && "amiss" }, html("dt", {}, name), html("dd", {}, value), html("dd", {}, detail));

/** Such as "2 running, 1 paused", without the counts of 0. */
const tally = (counts) =>
  Object.entries(counts).flatMap(([what, count]) => (count ? `${number(count)}\u00a0${what}` : [])).join(", ");

function shardsFigure({ count, active, unowned, paused = 0, succeeded = 0, failed = 0 }, completion) {
  if (completion === "OnSuccess") {
    const running = count - unowned - paused - succeeded - failed;
    const rest = tally({ running, queued: unowned, paused, failed });
    return figure("Shards succeeded", outOf(succeeded, count), rest || "none is left", failed > 0);
  }
  const idle = count - active - paused;
  return figure("Shards", outOf(active, count), tally({ "not running": idle, paused }) || "all are running", idle > 0);
}

function showFigures({ status, time, minWorkers, maxWorkers, wantedWorkers, hasTemplate, completion }) {
  const { worldSize = 0, epoch = 0, shards, coordinator, failures, permits, rescales } = status;
  const ago = (then) => `${duration(new Date(time) - new Date(then))} ago`;

  const range = `${number(minWorkers)} to ${number(maxWorkers)} allowed`;
  const rescale = rescales.at(-1);
  const role = coordinator?.term ? `in pod ${coordinator.pod}` : "the role is being handed over";
  const { total = 0, consecutive = 0, last } = failures ?? {};
  const cause = last ? `${last.reason} on ${last.worker}, ${ago(last.time)}` : "none so far";
  const streak = consecutive > 1 && html("small", {}, ` in all, ${number(consecutive)} in a row`);
  const left = Number.isInteger(permits?.remaining) && `, ${number(permits.remaining)} left`;
  show(
    "figures",
    hasTemplate && worldSize <= wantedWorkers
      ? figure("Workers", outOf(worldSize, wantedWorkers), range, worldSize < wantedWorkers)
      : figure("Workers", worldSize.toLocaleString(), range, worldSize < minWorkers),
    shards && shardsFigure(shards, completion),
    figure("Coordinator", coordinator ? workerTag(coordinator.worker) : "none", coordinator && role),
    figure("Epoch", number(epoch), rescale && `${rescale.type}, ${ago(rescale.time)}`),
    figure("Failures", [number(total), streak], cause, consecutive > 0),
    permits && figure("Start permits", number(permits.used), ["in 24 hours", left], permits.remaining === 0),
  );
}

function showFreshness() {
  const age = performance.now() - answeredAt;
  const why = problem ?? (age > STALE_MILLISECONDS ? "The answer is overdue." : undefined);
  const what = overview ? `Not live: this is how it was at ${clock(overview.time)}. ` : "Nothing to show yet. ";
  byId("stale").hidden = !why;
  document.body.classList.toggle("stale", Boolean(why));
  show("stale", html("b", {}, what), why);
  show("clock", overview && (why ? `${duration(age)} old` : `Live, ${clock(overview.time)}`));
}

function showAll() {
  if (!overview) return;
  document.querySelector("main").hidden = false;
  showHeader(overview);
  showTroubles(overview);
  showFigures(overview);
  show("notes", overview.notes.map((note) => html("li", {}, note)));
  showShards(overview, selectedWorker);
  showWorkers(overview, selectedWorker);
  showSuccession(overview, selectedWorker);
  showTimeline(overview);
  showEvents(overview);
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
  // Empty lists are left out, and a new cluster has no status.
  const { status, ...rest } = await response.json();
  const lists = { workers: [], shards: [], events: [], notes: [] };
  return { ...lists, ...rest, status: { phase: "Pending", conditions: [], rescales: [], ...status } };
}

async function poll() {
  try {
    overview = await fetchOverview();
    answeredAt = performance.now();
    problem = undefined;
    followMoves(overview);
    showAll();
  } catch (error) {
    problem = error.message;
  }
  showFreshness();
  setTimeout(poll, POLL_MILLISECONDS);
}

onPick("worker", (name) => {
  selectedWorker = name === selectedWorker ? undefined : name;
});
document.addEventListener("keydown", ({ key }) => {
  if (key !== "Escape") return;
  selectedWorker = undefined;
  showAll();
});
// Each part notes what the reader chose. These reach the window afterwards, and show the outcome.
for (const event of ["click", "input", "resize"]) window.addEventListener(event, showAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", showAll);
setInterval(showFreshness, POLL_MILLISECONDS);
poll();
