// The table of workers, the one that is selected, the line of succession, and the nodes that are avoided.

import { byId, html, onPick, show } from "./dom.js";
import { between, counted, number, shortened } from "./format.js";
import { labelOf } from "./moves.js";
import { chip, LISTED, Pager, workerTag } from "./parts.js";
import { absentees } from "./summary.js";

const SUCCESSORS = 8;
/** The most troubling first. "Overloaded" is the page's own: an active worker above the CPU threshold. */
const STATES = ["Failed", "Overloaded", "Leaving", "Joining", "Active", "Spare"];

const pager = new Pager("pages", byId("worker-list"), "worker");
let chosenState;

const figure = (value, unit = "") => (Number.isFinite(value) ? `${number(value)}${unit}` : "");

function load({ cpuPercent }, { cpuThresholdPercent = 100 }) {
  if (!Number.isFinite(cpuPercent)) return "";
  const style = `--part: ${Math.min(100, cpuPercent)}%; --mark: ${Math.min(100, cpuThresholdPercent)}%`;
  return [html("span", { class: "meter", style }), html("span", { class: "percent" }, figure(cpuPercent, "%"))];
}

const age = ({ joinedAt }, { time }) => joinedAt && between(joinedAt, time);

const latency = (worker) => figure(worker.latencyMilliseconds, " ms");

const attributes = (worker) => Object.entries(worker.attributes ?? {}).map(([name, value]) => `${name}=${value}`);

const pairs = (worker) => attributes(worker).map((pair) => html("code", {}, pair));

const pod = (it) => [html("span", { title: it.pod }, shortened(it.pod, 22)), " ", html("small", {}, it.address)];

/** A column with a `field` is shown only if some worker has it, and a `wide` one not on a phone. */
const COLUMNS = [
  { title: "#", kind: "figure quiet wide", cell: (it) => figure(it.position) },
  { title: "Worker", cell: (it) => workerTag(it.name, { ...LISTED, "aria-pressed": String(it.isSelected) }) },
  { title: "State", cell: (it) => html("span", { class: `state ${it.shown}` }, it.shown) },
  { title: "Rank", kind: "figure", field: "rank", cell: (it) => figure(it.rank) },
  { title: "Shards", kind: "figure", field: "shards", cell: (it) => figure(it.shards) },
  { title: "Standbys", kind: "figure wide", field: "standbys", cell: (it) => figure(it.standbys) },
  { title: "CPU", kind: "figure", field: "cpuPercent", cell: load },
  { title: "Latency", kind: "figure wide", field: "latencyMilliseconds", cell: latency },
  { title: "Step", kind: "figure", field: "step", cell: (it) => figure(it.step) },
  { title: "Age", kind: "figure quiet wide", field: "joinedAt", cell: age },
  { title: "Pod", kind: "quiet wide", cell: pod },
  { title: "Attributes", kind: "attributes wide", cell: pairs },
];

function columnsFor({ workers, shards }) {
  return COLUMNS.filter(({ field, title }) => {
    if (field === "shards") return shards.length > 0;
    if (field === "standbys") return shards.some((it) => it.standby);
    if (title === "Attributes") return workers.some((it) => attributes(it).length > 0);
    return !field || workers.some((it) => it[field] !== undefined);
  });
}

/** The sort is stable, and the overview is in line of succession. */
function inOrder(workers, order) {
  if (order === "position") return workers;
  const weight = (it) => (order === "trouble" ? -STATES.indexOf(it.shown) : (it[order] ?? -1));
  return workers.toSorted((one, other) => weight(other) - weight(one));
}

function matching(workers) {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  return workers.filter((it) => {
    const text = [it.name, it.pod, it.address, it.shown, ...attributes(it)].join(" ").toLowerCase();
    return (!chosenState || it.shown === chosenState) && words.every((word) => text.includes(word));
  });
}

function table(workers, overview) {
  const columns = columnsFor(overview);
  const row = (worker) =>
    html(
      "tr",
      { class: `${worker.shown} ${worker.isSelected ? "selected" : ""}`, "data-key": worker.pod },
      columns.map(({ kind, cell }) => html("td", { class: kind }, cell(worker, overview))),
    );
  const titles = columns.map(({ kind, title }) => html("th", { class: kind }, title));
  return html("table", {}, html("thead", {}, html("tr", {}, titles)), html("tbody", {}, workers.map(row)));
}

/** Such as "0–3, 7, 9". */
function listOf(shards) {
  const runs = [];
  for (const it of shards) {
    if (!it.name && runs.at(-1)?.last.shard === it.shard - 1) runs.at(-1).last = it;
    else runs.push({ first: it, last: it });
  }
  return runs.map(({ first, last }) => (first === last ? labelOf(first) : `${first.shard}–${last.shard}`)).join(", ");
}

/** In words, since a cell of a large map has no room for a label, nor a phone for every column. */
function describe(name, overview) {
  const pods = overview.workers.filter((it) => it.name === name);
  const facts = (it) => [`pod ${it.pod}`, it.address, it.joinedAt && `joined ${age(it, overview)} ago`, latency(it)];
  const line = (it) => html("p", { class: "quiet" }, facts(it).filter(Boolean).join(" · "), " ", pairs(it));
  const duty = (verb, field) => {
    const shards = overview.shards.filter((it) => it[field] === name);
    const isTelling = field === "worker" && overview.shards.length > 0;
    if (shards.length === 0) return isTelling && html("p", {}, "Holds no shard.");
    return html("p", { class: "message" }, `${verb} ${counted(shards.length, "shard")}: ${listOf(shards)}`);
  };
  return [
    html("div", { class: "bar" }, html("h3", {}, name), html("button", { "data-worker": name }, "Deselect")),
    pods.map(line),
    duty("Holds", "worker"),
    duty("Is about to take", "to"),
    duty("Stands by for", "standby"),
  ];
}

export function showWorkers(overview, selected) {
  const isOverloaded = (it) => it.state === "Active" && it.cpuPercent > overview.cpuThresholdPercent;
  const standbys = Map.groupBy(overview.shards, (it) => it.standby);
  const workers = overview.workers.map((it) => ({
    ...it,
    shown: isOverloaded(it) ? "Overloaded" : it.state,
    standbys: standbys.get(it.name)?.length ?? 0,
    isSelected: it.name === selected,
  }));
  const counts = STATES.map((state) => [state, workers.filter((it) => it.shown === state).length]);
  const offered = counts.filter(([state, count]) => count > 0 || state === chosenState);
  show("worker-states", offered.map(([state, count]) => chip("worker-state", state, count, chosenState)));

  const onPage = pager.cut(inOrder(matching(workers), byId("order").value));
  // A worker that was selected elsewhere on the page is shown even if it is on another page or filtered out.
  const rows = [...workers.filter((it) => it.isSelected && !onPage.includes(it)), ...onPage];
  const nothing = html("p", { class: "empty" }, workers.length ? "No worker matches." : "No workers.");
  show("worker-list", rows.length ? table(rows, overview) : nothing);
  show("worker-detail", selected && describe(selected, overview));
}

/** From status, which a reader who may not see the ledger has too. */
export function showSuccession(overview, selected) {
  const { succession = [], worldSize } = overview.status;
  const absent = new Map(absentees(overview).map((it) => [it.pod, it.state]));
  const place = ({ position, worker, pod }) =>
    html(
      "li",
      { class: worker === selected && "selected", "data-key": worker },
      html("small", {}, position === 1 && absent.get(pod) !== "Failed" ? "coordinator" : position),
      workerTag(worker, LISTED),
      absent.has(pod) && html("small", { class: `state ${absent.get(pod)}` }, absent.get(pod).toLowerCase()),
    );
  const more = worldSize > SUCCESSORS && html("li", { class: "quiet" }, `${number(worldSize - SUCCESSORS)} more`);
  const nobody = html("li", { class: "empty" }, "Nobody is in line.");
  show("succession", succession.length ? [succession.slice(0, SUCCESSORS).map(place), more] : nobody);
}

export function showAvoidedNodes({ status: { avoidedNodes = [] }, time }) {
  const line = ({ name, reason, until }) => {
    const left = html("small", {}, ` for ${between(time, until)} more`);
    return html("li", {}, html("div", {}, html("b", {}, name), left, html("p", { class: "message" }, reason)));
  };
  byId("avoided").hidden = avoidedNodes.length === 0;
  show("avoided-nodes", avoidedNodes.map(line));
}

export function clearWorkerFilters() {
  [chosenState, byId("filter").value] = [undefined, ""];
}

onPick("worker-state", (state) => {
  chosenState = state === chosenState ? undefined : state;
  pager.turnTo(0);
});
for (const id of ["filter", "order"]) byId(id).addEventListener("input", () => pager.turnTo(0));
