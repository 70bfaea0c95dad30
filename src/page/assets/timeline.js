// The past: the cluster's size with its rescales and failures, and its events.

import { chart } from "./chart.js";
import { byId, html, show, svg } from "./dom.js";
import { counted, number } from "./format.js";
import { entry } from "./parts.js";
import { absentees, ending, presentCount } from "./summary.js";

const SHORTEST_SPAN_MILLISECONDS = 20000;

/** The sizes that the page has seen within epochs, as neither a held place nor the end is a rescale. */
let dips = [];

export function followSize(overview) {
  const { epoch, rescales, failures } = overview.status;
  dips = dips.filter((it) => it.uid === overview.uid && it.epoch >= rescales[0]?.epoch);
  const [to, earlier] = [presentCount(overview), dips.findLast((it) => it.epoch === epoch)];
  const [absent, end] = [absentees(overview), ending(overview.status)];
  if ((absent.length === 0 && !end) || earlier?.to === to) return;
  const lost = failures?.last;
  const isCause = absent.some((it) => it.name === lost?.worker && it.state === "Failed");
  const isNew = isCause && Date.parse(lost.time) > Date.parse((earlier ?? rescales.at(-1))?.time);
  dips.push({ uid: overview.uid, epoch, to, time: isNew ? lost.time : (end?.lastTransitionTime ?? overview.time) });
}

/** Events expire, and not every reader may list them. Status always has the last failure. */
function failuresOf({ events, status }) {
  const failures = events.filter((it) => it.reason === "WorkerFailed");
  const last = status.failures?.last;
  const isListed = (it) => Math.abs(Date.parse(it.time) - Date.parse(last.time)) < 2000;
  const unlisted = last && !failures.some(isListed);
  return unlisted ? [...failures, { time: last.time, message: `${last.worker}: ${last.reason}` }] : failures;
}

const describe = ({ from, to, reason }) => `${number(from)} → ${number(to)}: ${reason}`;

function sizeChart(overview, width) {
  const { rescales } = overview.status;
  const end = Date.parse(overview.time);
  const span = Number(byId("span").value) * 1000;
  const kept = Math.max(SHORTEST_SPAN_MILLISECONDS, end - Date.parse(rescales[0].time)) * 1.04;
  const start = end - (Number.isFinite(span) ? span : kept);
  const isShown = ({ time }) => Date.parse(time) >= start;

  // The sort is stable, so an epoch's dips follow its beginning.
  const changes = [...rescales, ...dips].sort((one, other) => one.epoch - other.epoch);
  const shown = changes.filter(isShown);
  const first = changes.findLast((it) => !isShown(it))?.to ?? rescales[0].from;
  const top = Math.max(1, first, overview.minWorkers, ...shown.map((it) => it.to));
  const description = `Workers over time: ${[first, ...shown.map((it) => it.to)].join(", ")}`;
  return chart({ description, width, height: 128, start, end, top }, ({ x, y, left, right, floor, rule, title }) => {
    const steps = `M${left},${y(first)}${shown.map((it) => `H${x(it.time)}V${y(it.to)}`).join("")}H${right}`;
    const rescale = (it) =>
      svg("circle", { class: "rescale", cx: x(it.time), cy: y(it.to), r: 3.5 }, title(it.time, describe(it)));
    const failure = (it) =>
      svg("path", { class: "failure", d: `M${x(it.time)},${floor + 4}l5,9h-10z` }, title(it.time, it.message));
    return [
      svg("path", { class: "area", d: `${steps}V${floor}H${left}z` }),
      rule(overview.minWorkers, "minimum"),
      svg("path", { class: "line", d: steps }),
      rescales.filter(isShown).map(rescale),
      failuresOf(overview).filter(isShown).map(failure),
    ];
  });
}

export function showTimeline(overview) {
  const { rescales } = overview.status;
  if (rescales.length === 0) return show("timeline", html("p", { class: "empty" }, "No epoch has begun."));
  const line = (it) => entry({ time: it.time, reason: it.type, message: describe(it) }, overview.time);
  const list = html("ol", { class: "scroll log" }, rescales.toReversed().map(line));
  const summary = html("summary", {}, counted(rescales.length, "recent rescale"));
  const key = (sign, tone, meaning) => html("span", {}, html("span", { class: `state ${tone}` }, sign), ` ${meaning}`);
  const legend = [key("●", "busy", "rescale"), key("▲", "bad", "failure"), key("┄", "idle", "minimum")];
  show(
    "timeline",
    sizeChart(overview, byId("timeline").clientWidth),
    html("p", { class: "legend quiet" }, legend),
    html("details", {}, summary, list),
  );
}

export function showEvents({ events, time }) {
  const onlyWarnings = byId("warnings").checked;
  const wanted = events.filter((it) => !onlyWarnings || it.type === "Warning").reverse();
  const nothing = html("li", { class: "empty" }, onlyWarnings ? "No warnings." : "No events.");
  show("events", wanted.length ? wanted.map((it) => entry(it, time)) : nothing);
}
