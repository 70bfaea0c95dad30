// The section on shards: the map, the filters and the search, and one shard in words.

import { byId, html, onPick, show } from "./dom.js";
import { between, counted, moment, number } from "./format.js";
import { columnCount, drawMap, shardAt } from "./map.js";
import { labelOf, moveOf, showMoves } from "./moves.js";
import { chip, Pager, shardTag, workerTag } from "./parts.js";

/** "Queued" is the page's own: a shard that waits its turn under `completion: OnSuccess`, which is no trouble. */
const STATES = ["Active", "Starting", "Moving", "Unowned", "Queued", "Paused", "Succeeded", "Failed"];
const ALWAYS_COUNTED = ["Active", "Starting", "Moving"];
const MARKED_MILLISECONDS = 20000;

const map = byId("map");
const search = byId("shard-search");
const pager = new Pager("shard-pages", byId("shard-list"), "shard");
/** The overview's rows, each with its label and its cell on the map. Under names their numbers have gaps. */
let shards = [];
/** The shards that the search finds. */
let found = [];
/** The label of the shard that was picked from the list, which leaves the search and so the list as they are. */
let picked;
let chosenState, chosenWorker, hovered, now;

const searchText = () => search.value.trim().toLowerCase();

/** The shard with this name or number, or else those that have the text in their names. */
function find(text) {
  if (!text) return [];
  const wanted = /^\d[\d,]*$/.test(text) && Number(text.replaceAll(",", ""));
  const exact = shards.find(({ name }) => name === text) ?? shards.find(({ shard }) => shard === wanted);
  return exact ? [exact] : shards.filter(({ name }) => name?.includes(text));
}

const selectedShard = () => (found.length === 1 ? found[0] : shards.find((it) => it.label === picked));

function hint() {
  if (found.length > 0) return `${number(found.length)} shards match.`;
  if (searchText()) return `No shard matches.${shards[0].name ? "" : ` The numbers are 0 to ${shards.length - 1}.`}`;
  if (chosenWorker) return `The shards of ${chosenWorker} stand out. They are listed under the workers.`;
  return "Point at a shard, or find it. A dot marks a recent move.";
}

function showDetail() {
  // What was typed wins over a pointer that happens to rest on the map.
  const it = selectedShard() ?? (found.length > 0 || !searchText() ? shards[hovered] : undefined);
  if (!it) return show("shard-detail", html("small", { role: "status" }, hint()));
  const { lastFailure, checkpointBytes, checkpointTime } = it;
  const move = it.lastMove ? { ...it.lastMove, from: `pod ${it.lastMove.from}` } : moveOf(it);
  const size = checkpointBytes !== undefined && ` of ${number(checkpointBytes)} B`;
  const age = checkpointTime && `, ${between(checkpointTime, now)} old`;
  const facts = [
    it.name && `number ${it.shard}`,
    it.attempts && counted(it.attempts, "failed attempt"),
    it.restarts && counted(it.restarts, "restart"),
    it.pod && `pod ${it.pod}`,
    it.token && `token ${it.token}`,
    (size || age) && `checkpoint${size || ""}${age || ""}`,
    it.copies?.length && `newest state on ${it.copies.join(", ")}`,
    move && `came from ${move.from} at ${moment(move.time, now)}`,
  ];
  const failure = lastFailure && `Last failure, ${between(lastFailure.time, now)} ago: ${lastFailure.message}`;
  show(
    "shard-detail",
    html("b", {}, `Shard ${it.label}`),
    ` ${["Succeeded", "Failed"].includes(it.state) ? "has" : "is"} ${it.state.toLowerCase()}`,
    it.worker && [" on ", workerTag(it.worker)],
    it.to && [", on its way to ", workerTag(it.to)],
    it.standby && [", with a standby on ", workerTag(it.standby)],
    html("small", {}, facts.filter(Boolean).join(" · ")),
    failure && html("small", { class: "message" }, failure),
  );
}

export function showShards(overview, selectedWorker) {
  const unheld = overview.completion === "OnSuccess" ? "Queued" : "Unowned";
  const stateOf = ({ state }) => (state === "Unowned" ? unheld : state);
  shards = overview.shards.map((it, cell) => ({ ...it, cell, label: labelOf(it), state: stateOf(it) }));
  [found, chosenWorker, now] = [find(searchText()), selectedWorker, Date.parse(overview.time)];
  byId("shards").hidden = shards.length === 0;
  if (shards.length === 0) return;
  const count = (state) => shards.filter((it) => it.state === state).length;
  const offered = STATES.filter((it) => [...ALWAYS_COUNTED, unheld, chosenState].includes(it) || count(it) > 0);
  show("shard-states", offered.map((state) => chip("shard-state", state, count(state), chosenState)));

  const matches = found.length > 1 && new Set(found);
  const isMatch = (it) => (!chosenState || it.state === chosenState) && (!matches || matches.has(it));
  const isLit = (it) => isMatch(it) && (!selectedWorker || [it.worker, it.to].includes(selectedWorker));
  const selected = selectedShard();
  drawMap(shards, { isLit, selected, hasMoved: (it) => now - moveOf(it)?.time < MARKED_MILLISECONDS });
  showDetail();
  const item = (it) => html("li", { class: it === selected && "selected", "data-key": it.label }, shardTag(it.label));
  show("shard-list", pager.cut(chosenState || matches ? shards.filter(isLit) : []).map(item));
  showMoves(shards.filter(isMatch), selectedWorker);
}

function select(label) {
  const wanted = label === selectedShard()?.label ? undefined : label;
  if (found.length > 1 && found.some((it) => it.label === label)) picked = wanted;
  else [search.value, picked] = [wanted ?? "", undefined];
}

export function clearShardFilters() {
  [search.value, picked, chosenState] = ["", undefined, undefined];
}

function hover(cell) {
  hovered = cell;
  showDetail();
}

function moveSelection(event) {
  const [at, row] = [selectedShard()?.cell, columnCount()];
  const stride = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -row, ArrowDown: row }[event.key];
  const cell = stride ? (at === undefined ? 0 : at + stride) : { Home: 0, End: shards.length - 1 }[event.key];
  if (cell === undefined || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  if (!shards[cell]) return;
  search.value = shards[cell].label;
  search.dispatchEvent(new Event("input", { bubbles: true }));
}

map.addEventListener("pointermove", (event) => hover(shardAt(event)?.cell));
map.addEventListener("pointerleave", () => hover(undefined));
map.addEventListener("click", (event) => select(shardAt(event)?.label));
map.addEventListener("keydown", moveSelection);
search.addEventListener("input", () => {
  [hovered, picked] = [undefined, undefined];
  pager.turnTo(0);
});
onPick("shard", select);
onPick("shard-state", (state) => {
  chosenState = state === chosenState ? undefined : state;
  pager.turnTo(0);
});
