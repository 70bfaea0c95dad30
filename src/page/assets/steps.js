// A job's steps over time, and its pauses. Nothing stores those, so they are what this page has seen.

import { chart } from "./chart.js";
import { byId, html, show, svg } from "./dom.js";
import { counted, duration, number } from "./format.js";
import { entry, workerTag } from "./parts.js";
import { condition, ending, isOver } from "./summary.js";

const MOST_POINTS = 1000;
const MOST_PAUSES = 100;
const SHORTEST_SPAN_MILLISECONDS = 20000;
/** A step arrives with a heartbeat and is seen by a poll, so a shorter standstill may be none. */
const SHORTEST_STANDSTILL_MILLISECONDS = 5000;
/** How many times the usual wait for a new step is a standstill. */
const STANDSTILL_FACTOR = 3;
const RECENT_WAITS = 9;
const STORAGE_KEY = `steps ${location.pathname}`;

/** `points` are the polls at which the step had changed, and `waits` the last few times between those. */
const blank = (uid) => ({ uid, points: [], pauses: [], waits: [], hasVitals: false });

let seen = restored() ?? blank();

/** A reload keeps the chart, unless the browser refuses storage. */
function restored() {
  try {
    const storage = sessionStorage;
    addEventListener("pagehide", () => storage.setItem(STORAGE_KEY, JSON.stringify(seen)));
    return JSON.parse(storage.getItem(STORAGE_KEY));
  } catch {
    return undefined;
  }
}

/** Status lags by up to a minute, so going back to it while the ranks restart would look like lost steps. */
function stepOf({ workers, status }) {
  const steps = workers.filter((it) => it.state === "Active").flatMap((it) => it.step ?? []);
  seen.hasVitals ||= steps.length > 0;
  if (steps.length > 0) return Math.max(...steps);
  return seen.hasVitals && !ending(status) ? undefined : status.progress?.step;
}

function isStandstill(milliseconds) {
  const usual = seen.waits.toSorted((one, other) => one - other)[Math.floor(seen.waits.length / 2)];
  return milliseconds > Math.max(SHORTEST_STANDSTILL_MILLISECONDS, STANDSTILL_FACTOR * usual);
}

/** Why the job has paused since the point `last`, if it has. */
function causeOf({ status, time }, last, hasChanged) {
  const rescale = status.rescales.findLast((it) => it.epoch > last.epoch);
  if (rescale) return { reason: rescale.type, message: rescale.reason };
  if (hasChanged) return undefined;
  const idle = condition(status, "Suspended") ?? condition(status, "Ready", "False");
  if (idle) return { reason: idle.reason, message: idle.message };
  return isStandstill(Date.parse(time) - last.time) && { reason: "No new step", message: `after ${number(last.step)}` };
}

export function followSteps(overview) {
  if (overview.mode !== "PerRank") return;
  if (seen.uid !== overview.uid) seen = blank(overview.uid);
  const [{ status }, time, last] = [overview, Date.parse(overview.time), seen.points.at(-1)];
  const step = stepOf(overview) ?? last?.step;
  if (step === undefined) return;
  const hasChanged = step !== last?.step;
  let pause = seen.pauses.find((it) => !it.end);
  if (last) {
    const cause = !isOver(overview) && causeOf(overview, last, hasChanged);
    if (cause && !pause) seen.pauses.push((pause = { start: last.time, from: last.step }));
    if (cause) Object.assign(pause, cause);
    if (pause && (hasChanged || isOver(overview))) Object.assign(pause, { end: time, to: step });
    // Standstills count too, so that a job whose steps have become slow is not paused for ever.
    if (hasChanged) seen.waits = [...seen.waits, time - last.time].slice(-RECENT_WAITS);
  }
  if (hasChanged) seen.points.push({ time, step, epoch: status.epoch });
  seen.pauses = seen.pauses.slice(-MOST_PAUSES);
  if (seen.points.length > MOST_POINTS) thinOut();
}

/** Keeps one point in each stretch of time, and both ends of each pause. */
function thinOut() {
  const { points, pauses } = seen;
  const stretch = (points.at(-1).time - points[0].time) / (MOST_POINTS / 2);
  const ends = new Set([points[0].time, ...pauses.flatMap((it) => [it.start, it.end])]);
  const stretchOf = (point) => point && Math.floor(point.time / stretch);
  seen.points = points.filter((it, index) => ends.has(it.time) || stretchOf(it) !== stretchOf(points[index + 1]));
}

function describe({ start, end, from, to, message }, now) {
  const length = end ? `for about ${duration(end - start)}` : `for ${duration(now - start)} so far`;
  return `${message}, ${length}${to < from ? `; back from step ${number(from)} to ${number(to)}` : ""}`;
}

function stepChart(now, width) {
  const { points, pauses } = seen;
  const start = Math.min(points[0].time, now - SHORTEST_SPAN_MILLISECONDS);
  const steps = points.map((it) => it.step);
  const bottom = Math.min(...steps);
  const top = Math.max(bottom + 1, ...steps);
  const description = `Steps from ${steps[0]} to ${steps.at(-1)}, with ${counted(pauses.length, "pause")}`;
  const frame = { description, width, height: 170, start, end: now, bottom, top };
  return chart(frame, ({ x, y, right, floor, ceiling, title }) => {
    const resumptions = new Set(pauses.map((it) => it.end));
    const to = ({ time, step }) => (resumptions.has(time) ? `H${x(time)}V${y(step)}` : `L${x(time)},${y(step)}`);
    const band = (it) => {
      const box = { x: x(it.start), width: Math.max(2, x(it.end ?? now) - x(it.start)) };
      const text = title(it.start, `${it.reason}: ${describe(it, now)}`);
      return svg("rect", { class: "pause", ...box, y: ceiling, height: floor - ceiling }, text);
    };
    const line = `M${x(points[0].time)},${y(steps[0])}${points.map(to).join("")}H${right}`;
    return [pauses.map(band), svg("path", { class: "line", d: line })];
  });
}

export function showSteps({ mode, status, time }) {
  byId("steps").hidden = mode !== "PerRank";
  if (mode !== "PerRank") return;
  const [last, { pauses }] = [seen.points.at(-1), seen];
  // The chart of a job that has ended stands still.
  const now = Math.max(Date.parse(ending(status)?.lastTransitionTime ?? time), last?.time ?? 0);
  const { goodputPercent, slowest, coldStart } = status.progress ?? {};
  const goodput = goodputPercent !== undefined && `, with ${goodputPercent}% of the time in new steps`;
  show("step", last && [html("b", {}, `Step ${number(last.step)}`), goodput]);
  show(
    "step-notes",
    slowest && html("li", {}, `Rank ${slowest.rank} on `, workerTag(slowest.worker), " is slower than the rest."),
    coldStart && html("li", { class: "message" }, `The ranks last started cold: ${coldStart}`),
  );
  const legend = html("p", { class: "quiet" }, "Since this page was opened. Pauses are shaded.");
  const nothing = html("p", { class: "empty" }, "The ranks have reported no step.");
  show("step-chart", last ? [stepChart(now, byId("step-chart").clientWidth), legend] : nothing);
  const line = (it) => entry({ time: it.start, reason: it.reason, message: describe(it, now) }, now);
  show("pauses", pauses.toReversed().map(line));
}
