// The top of the page: how the cluster is, in one word, one sentence and a few figures.

import { byId, html, show } from "./dom.js";
import { between, counted, number, tally } from "./format.js";
import { workerTag } from "./parts.js";

/** Work that has failed is not called well until it has run for so long. */
const PROOF_MILLISECONDS = 30000;
const TONES = {
  good: ["Running", "Succeeded"],
  busy: ["Pending", "Rescaling", "Queued", "Stopping"],
  warn: ["Waiting", "Degraded", "Recovering", "Not ready"],
  bad: ["Failed", "Failing", "Stalled"],
};
const ICON_COLOURS = { good: "#2a9d63", busy: "#4a86cf", warn: "#e09b1b", bad: "#d93a3a", idle: "#8a93a0" };

export const condition = ({ conditions }, type, status = "True") =>
  conditions.find((it) => it.type === type && it.status === status);

/** `local` has two words that status lacks, "Stopping" and "Stopped", so the phase is read from the headline. */
const partsOf = ({ headline, status }) => headline.match(/^(\w+): (.*)$/s)?.slice(1) ?? [status.phase, headline];

export const isOver = (overview) => ["Succeeded", "Failed", "Stopping", "Stopped"].includes(partsOf(overview)[0]);

/** Whether no work is meant to run, so that nothing is missing. */
const isAtRest = (overview) => isOver(overview) || overview.status.phase === "Suspended";

/** The condition that says how and when the work ended. */
export const ending = (status) => condition(status, "Complete") ?? condition(status, "Failed");

/** The phase, unless that would look better than things are: it is Running even while every process crashes. */
function healthOf(overview) {
  const [{ status, time }, [phase]] = [overview, partsOf(overview)];
  if (phase === "Suspended" && condition(status, "Suspended")?.reason === "Queued") return "Queued";
  if (isAtRest(overview)) return phase;
  const ready = condition(status, "Ready");
  const { consecutive = 0, last } = status.failures ?? {};
  const isRecent = (then) => Date.parse(time) - Date.parse(then) < PROOF_MILLISECONDS;
  const isUnproven = consecutive > 0 && (!ready || isRecent(last?.time) || isRecent(ready.lastTransitionTime));
  if (condition(status, "Stalled")) return "Stalled";
  if (status.shards?.failing > 0 || (isUnproven && consecutive > 1)) return "Failing";
  if (condition(status, "Degraded")) return "Degraded";
  if (phase !== "Running") return phase;
  if (!ready) return "Not ready";
  return isUnproven ? "Recovering" : phase;
}

/** The badge, and the tab's title and icon, which are all that shows of a page in the background. */
export function showHealth(overview, isStale) {
  const word = isStale ? "Not live" : healthOf(overview);
  const tone = Object.keys(TONES).find((it) => TONES[it].includes(word)) ?? "idle";
  const [phase, doing] = partsOf(overview);
  const sentence = isStale ? `Last seen as ${healthOf(overview).toLowerCase()}: ${doing}` : doing;
  const badge = html("span", { class: `phase ${tone}`, title: `The phase is ${phase}` }, word);
  show("headline", badge, " ", html("span", {}, sentence));
  document.title = `${word} · ${overview.name} · elastic-cluster`;
  const squares = `<path fill="${ICON_COLOURS[tone]}" d="M0 0h4v4H0zM5 0h4v4H5zM0 5h4v4H0z"/>`;
  const picture = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 9 9">${squares}</svg>`;
  const icon = `data:image/svg+xml,${encodeURIComponent(picture)}`;
  if (byId("icon").href !== icon) byId("icon").href = icon;
}

function showTroubles({ status, time }) {
  const callout = ({ type, reason, message, lastTransitionTime }) =>
    html(
      "div",
      { class: `trouble ${type}` },
      html("b", {}, `${type}: ${reason}`),
      type !== "Failed" && html("span", { class: "quiet" }, ` for ${between(lastTransitionTime, time)}`),
      // The headline has the message of a failure, though not its line breaks.
      (type !== "Failed" || message.includes("\n")) && html("p", { class: "message" }, message),
    );
  // A failed cluster is stalled too, for the same reason.
  const troubles = [condition(status, "Failed") ?? condition(status, "Stalled"), condition(status, "Degraded")];
  show("troubles", troubles.filter(Boolean).map(callout));
}

/** The workers of this epoch that have failed or are leaving. `worldSize` counts them for as long as it lasts. */
export const absentees = ({ workers }) => workers.filter((it) => it.position && it.state !== "Active");

/** How many workers of this epoch are at work. Only the ledger tells. */
export const presentCount = ({ hasLedger, workers, status }) =>
  hasLedger ? workers.filter((it) => it.position && it.state === "Active").length : (status.worldSize ?? 0);

const outOf = (part, whole) => [number(part), html("small", {}, ` of ${number(whole)}`)];

function figure(name, value, detail, isAmiss) {
  const parts = [html("dt", {}, name), html("dd", {}, value), html("dd", {}, detail)];
  return html("div", { class: isAmiss && "amiss", "data-key": name }, parts);
}

function workersFigure(overview) {
  const { status, minWorkers, maxWorkers, wantedWorkers, hasTemplate, hasLedger } = overview;
  const [present, absent, isAtWork] = [presentCount(overview), absentees(overview), !isAtRest(overview)];
  const reason = condition(status, "Ready", "False")?.reason;
  if (!hasLedger && (reason === "AwaitingReplacement" || (reason === "BelowMinimum" && present >= minWorkers))) {
    return figure("Workers", `under ${number(present)}`, "a lost worker's place is held", true);
  }
  const failed = absent.filter((it) => it.state === "Failed").length;
  const detail =
    isAtWork && absent.length > 0
      ? `${tally({ failed, leaving: absent.length - failed })}, ${counted(absent.length, "place")} held`
      : `${number(minWorkers)} to ${number(maxWorkers)} allowed`;
  const hasGoal = hasTemplate && present <= wantedWorkers;
  const isShort = absent.length > 0 || present < (hasGoal ? wantedWorkers : minWorkers);
  return figure("Workers", hasGoal ? outOf(present, wantedWorkers) : number(present), detail, isAtWork && isShort);
}

/** Status has no word for a wait above the minimum, other than its message. */
function admissionFigure({ queue, status, time }) {
  const [suspended, reconciling] = [condition(status, "Suspended"), condition(status, "Reconciling")];
  const where = `in the queue ${queue}`;
  if (suspended?.reason === "Queued") {
    return figure("Admission", "Queued", `${where}, for ${between(suspended.lastTransitionTime, time)}`, true);
  }
  if (condition(status, "Degraded")?.reason === "AdmissionFailed") return figure("Admission", "Failed", where, true);
  const isPartial = /Workload \S+ is not admitted/.test(reconciling?.message);
  return figure("Admission", isPartial ? "More awaited" : "No wait", where, isPartial);
}

function shardsFigure(overview) {
  const { count, active, unowned, paused = 0, succeeded = 0, failed = 0 } = overview.status.shards;
  if (overview.completion === "OnSuccess") {
    const running = count - unowned - paused - succeeded - failed;
    const rest = tally({ running, queued: unowned, paused, failed });
    return figure("Shards succeeded", outOf(succeeded, count), rest || "none is left", failed > 0);
  }
  const idle = count - active - paused;
  const standbys = overview.shards.filter((it) => it.standby).length;
  const rest = tally({ "not running": idle, paused, "with a standby": standbys });
  return figure("Shards", outOf(active, count), rest || "all are running", idle > 0 && !isAtRest(overview));
}

function coordinatorFigure(overview) {
  const { coordinator } = overview.status;
  const absent = absentees(overview).find((it) => it.pod === coordinator?.pod);
  if (!coordinator || (absent && isAtRest(overview))) return figure("Coordinator", "none");
  if (absent?.state === "Failed") return figure("Coordinator", "none", `${absent.name} has failed`, true);
  const role = coordinator.term ? `in pod ${coordinator.pod}` : "the role is being handed over";
  return figure("Coordinator", workerTag(coordinator.worker, { room: 12 }), role);
}

function showFigures(overview) {
  const { epoch = 0, shards, failures, permits, rescales } = overview.status;
  const ago = (then) => `${between(then, overview.time)} ago`;
  const rescale = rescales.at(-1);
  const { total = 0, consecutive = 0, last } = failures ?? {};
  const cause = last ? `${last.reason} on ${last.worker}, ${ago(last.time)}` : "none so far";
  const streak = consecutive > 1 && html("small", {}, ` in all, ${number(consecutive)} in a row`);
  const left = Number.isInteger(permits?.remaining) && `, ${number(permits.remaining)} left`;
  show(
    "figures",
    workersFigure(overview),
    overview.queue && admissionFigure(overview),
    shards && shardsFigure(overview),
    coordinatorFigure(overview),
    figure("Epoch", number(epoch), rescale && `${rescale.type}, ${ago(rescale.time)}`),
    figure("Failures", [number(total), streak], cause, consecutive > 0),
    permits && figure("Start permits", number(permits.used), ["in 24 hours", left], permits.remaining === 0),
  );
}

export function showSummary(overview) {
  const { name, namespace, mode, notes } = overview;
  show("identity", html("span", { class: "quiet" }, `${namespace} / `), html("b", {}, name), html("small", {}, mode));
  showTroubles(overview);
  show("notes", notes.map((note) => html("li", { class: "trouble message" }, note)));
  showFigures(overview);
}
