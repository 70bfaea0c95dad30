// The shard map, and the moves that the page has seen. It is a canvas, as there can be 16,384 cells.

import { byId, chip, clock, colour, counted, html, number, onPick, show, workerTag } from "./dom.js";

/** "Queued" is the page's own: a shard that waits its turn under `completion: OnSuccess`, which is no trouble. */
const STATES = ["Active", "Starting", "Moving", "Unowned", "Queued", "Paused", "Succeeded", "Failed"];
const ALWAYS_COUNTED = ["Active", "Starting", "Moving"];
const SETTLED = ["Active", "Queued", "Succeeded"];
const MARKED_MILLISECONDS = 20000;
const LISTED_MOVES = 6;
const MAP_HEIGHT = 300;
const SMALLEST_CELL = 5;
const MAGNIFIED_CELL = 11;
const MOST_MAGNIFIED = 400;

const map = byId("map");
const search = byId("shard-search");
/** By label: each shard's last known grant, and the move that led to it. It outlasts a spell with no holder. */
let history = new Map();
/** The overview's rows, each with its label and its cell on the map. Under names their numbers have gaps. */
let shards = [];
/** The shards that the search finds. If that is one, it is selected. */
let found = [];
let magnified = [];
let grid, chosenState, hovered;

/** A number passes from a removed name to a new one, so a name is the better identity. */
const labelOf = ({ name, shard }) => name ?? String(shard);

/** Compares grants, not states, so that a move which began and ended between two polls is seen too. */
export function followMoves(overview) {
  const time = Date.parse(overview.time);
  const isResharded = overview.shards.length !== history.size && !overview.shards[0]?.name;
  const follow = (it) => {
    const [label, { worker, pod, token }] = [labelOf(it), it];
    const was = (!isResharded && history.get(label)) || {};
    if (!worker || (pod === was.pod && token === was.token)) return [label, was];
    return [label, { worker, pod, token, move: was.worker && { label, from: was.worker, to: worker, time } }];
  };
  history = new Map(overview.shards.map(follow));
}

/** The widest cells that fit. Only the smallest may make the map higher. */
function layOut(count, width, wantedWidth) {
  for (let columns = Math.min(count, Math.floor(width / wantedWidth)) || 1; ; columns += 1) {
    const cellWidth = Math.min(110, width / columns);
    const cellHeight = Math.min(46, cellWidth);
    const rows = Math.ceil(count / columns);
    const fits = rows * cellHeight <= MAP_HEIGHT;
    if (fits || width / (columns + 1) < SMALLEST_CELL) return { columns, rows, cellWidth, cellHeight };
  }
}

/** Whether the cell shows the card behind it, and not a worker's colour. */
const isHollow = ({ state, worker }) => state === "Starting" || !worker;

/** Each state has a shape: filled, hollow, split between source and target, crossed out, barred or shaded. */
function drawShape(pen, it, [x, y, width, height], theme) {
  const { state, worker, to } = it;
  const trace = (...points) => {
    pen.beginPath();
    for (const [across, down] of points) pen.lineTo(x + across * width, y + down * height);
  };
  const frame = (style) => {
    const line = height > 24 ? 2.5 : 1.5;
    Object.assign(pen, { strokeStyle: style, lineWidth: line });
    pen.strokeRect(x + line / 2, y + line / 2, width - line, height - line);
  };
  pen.fillStyle = isHollow(it) ? theme.card : theme.of(worker);
  pen.fillRect(x, y, width, height);
  if (state === "Unowned") {
    frame(theme.bad);
    pen.lineWidth = 1;
    trace([0, 0], [1, 1], [1, 0], [0, 1]);
    pen.stroke();
  } else if (to || state === "Moving") {
    pen.fillStyle = to ? theme.of(to) : theme.muted;
    trace([1, 0], [1, 1], [0, 1]);
    pen.fill();
    frame(theme.ink);
  } else if (state === "Starting") {
    frame(theme.of(worker));
  } else if (state === "Succeeded" || state === "Failed") {
    pen.fillStyle = state === "Failed" ? theme.bad : theme.shade;
    pen.fillRect(x, y, width, height);
  } else if (state === "Paused" || state === "Queued") {
    frame(theme.shade);
  }
  if (state === "Paused" || state === "Failed") drawSign(pen, it, [x, y, width, height], theme);
}

/** Two bars for a pause, and a cross for a failure, whose red alone could pass for a worker's colour. */
function drawSign(pen, it, [x, y, width, height], theme) {
  const hasLabel = height > 24;
  const side = hasLabel ? 8 : height / 2;
  const [left, top] = hasLabel ? [x + width - side - 7, y + height - side - 7] : [x + width / 4, y + height / 4];
  const strokes = it.state === "Paused" ? [[0.2, 0.2], [0.8, 0.8]] : [[0, 1], [1, 0]];
  Object.assign(pen, { strokeStyle: inkOn(it, theme), lineWidth: side / 3 });
  pen.beginPath();
  for (const [from, to] of strokes) {
    pen.moveTo(left + from * side, top);
    pen.lineTo(left + to * side, top + side);
  }
  pen.stroke();
}

function inkOn(it, theme) {
  if (it.state === "Failed") return theme.card;
  return isHollow(it) ? theme.ink : theme.onColour;
}

function drawDot(pen, it, [x, y, width, height], theme) {
  const radius = height > 24 ? 3.5 : 2;
  const inset = Math.min(height / 2, 2.4 * radius);
  pen.fillStyle = inkOn(it, theme);
  pen.beginPath();
  pen.arc(x + width - inset, y + inset, radius, 0, 2 * Math.PI);
  pen.fill();
}

/** Tenants' names differ at their beginnings and dates at their ends, so the middle goes. */
function shortened(name, room) {
  const head = Math.floor((room - 1) / 2);
  return name.length > room ? `${name.slice(0, head)}…${name.slice(head + 1 - room)}` : name;
}

function drawLabel(pen, it, [x, y, width, height], theme) {
  const { name, shard, worker } = it;
  const room = Math.floor((width - 10) / 6.5);
  pen.fillStyle = inkOn(it, theme);
  pen.font = `600 11px ${theme.font}`;
  if (!name || width >= 56) pen.fillText(name ? shortened(name, room) : shard, x + 5, y + 14, width - 8);
  if (!worker || width < 56 || height < 36) return;
  // Workers' names differ at their ends.
  pen.font = `11px ${theme.font}`;
  pen.fillText(worker.length > room ? `…${worker.slice(1 - room)}` : worker, x + 5, y + height - 7, width - 10);
}

function readTheme() {
  const style = getComputedStyle(map);
  const colours = new Map();
  // A custom property would be read with light-dark() unresolved, so the style sheet lends these three.
  const [ink, card, bad] = [style.color, style.backgroundColor, style.outlineColor];
  const of = (worker) => colours.get(worker) ?? colours.set(worker, colour(worker)).get(worker);
  return { ink, card, bad, of, onColour: "#10151c", muted: "#b8bec7", shade: "#8a93a066", font: style.fontFamily };
}

function boxOf({ cell }) {
  const { columns, cellWidth, cellHeight } = grid;
  const snap = (length) => Math.round(length * devicePixelRatio) / devicePixelRatio;
  const [column, row, gap] = [cell % columns, Math.floor(cell / columns), cellHeight > 24 ? 3 : 1];
  const [x, y] = [snap(column * cellWidth), snap(row * cellHeight)];
  return [x, y, snap((column + 1) * cellWidth) - x - gap, snap((row + 1) * cellHeight) - y - gap];
}

function largeBoxOf(it) {
  const growth = MAGNIFIED_CELL - grid.cellHeight;
  const [x, y] = boxOf(it).map((edge) => Math.round(edge - growth / 2));
  return growth > 0 ? [x, y, MAGNIFIED_CELL, MAGNIFIED_CELL] : boxOf(it);
}

function drawMap(isLit, hasMoved) {
  grid = layOut(shards.length, map.clientWidth, shards[0].name ? 96 : 68);
  const height = Math.round(grid.rows * grid.cellHeight);
  map.style.height = `${height}px`;
  map.width = Math.round(map.clientWidth * devicePixelRatio);
  map.height = Math.round(height * devicePixelRatio);
  const [pen, theme] = [map.getContext("2d"), readTheme()];
  pen.scale(devicePixelRatio, devicePixelRatio);
  const draw = (it, box, opacity) => {
    pen.globalAlpha = isLit(it) ? opacity : 0.14;
    drawShape(pen, it, box, theme);
    if (box[2] >= 26) drawLabel(pen, it, box, theme);
    if (hasMoved(it)) drawDot(pen, it, box, theme);
  };

  // Small cells have no room for a shape. While few need one, those are drawn larger and the others paler.
  const lit = shards.filter(isLit);
  const isUnsettled = (it) => !SETTLED.includes(it.state) || it.to || hasMoved(it);
  const notable = lit.length < shards.length ? lit : lit.filter(isUnsettled);
  magnified = grid.cellHeight < MAGNIFIED_CELL && notable.length <= MOST_MAGNIFIED ? notable : [];
  for (const it of shards) draw(it, boxOf(it), magnified.length ? 0.45 : 1);
  for (const it of magnified) draw(it, largeBoxOf(it), 1);
  if (selectedShard()) {
    Object.assign(pen, { globalAlpha: 1, strokeStyle: theme.ink, lineWidth: 2 });
    pen.strokeRect(...largeBoxOf(selectedShard()));
  }
}

const searchText = () => search.value.trim().toLowerCase();

/** The shard with this name or number, or else those that have the text in their names. */
function find(text) {
  if (!text) return [];
  const exact = shards.find(({ name, shard }) => name === text || String(shard) === text);
  return exact ? [exact] : shards.filter(({ name }) => name?.includes(text));
}

const selectedShard = () => (found.length === 1 ? found[0] : undefined);

function hint() {
  if (!searchText()) return "Point at a shard. A dot marks a recent move.";
  return found.length ? `${number(found.length)} shards match.` : "No shard matches.";
}

function showDetail() {
  const it = shards[hovered] ?? selectedShard();
  if (!it) return show("shard-detail", html("small", {}, hint()));
  const { move } = history.get(it.label);
  const facts = [
    it.name && `number ${it.shard}`,
    it.attempts && counted(it.attempts, "failed attempt"),
    it.pod && `pod ${it.pod}`,
    it.token && `token ${it.token}`,
    it.checkpointBytes && `checkpoint of ${number(it.checkpointBytes)} B`,
    it.copies?.length && `newest state on ${it.copies.join(", ")}`,
    move && `came from ${move.from} at ${clock(move.time)}`,
  ];
  show(
    "shard-detail",
    html("b", {}, `Shard ${it.label}`),
    ` ${["Succeeded", "Failed"].includes(it.state) ? "has" : "is"} ${it.state.toLowerCase()}`,
    it.worker && [" on ", workerTag(it.worker)],
    it.to && [", on its way to ", workerTag(it.to)],
    it.standby && [", with a standby on ", workerTag(it.standby)],
    html("small", {}, facts.filter(Boolean).join(" · ")),
  );
}

function showMoves() {
  const begun = shards.filter((it) => it.to).map(({ label, worker, to }) => ({ label, from: worker, to }));
  const ended = [...history.values()].flatMap((it) => it.move ?? []).sort((one, other) => other.time - one.time);
  const moves = [...begun, ...ended];
  const line = ({ label, from, to, time }) =>
    html(
      "li",
      {},
      html("time", { class: !time && "Moving" }, time ? clock(time) : "under way"),
      html("button", { "data-shard": label }, `shard ${label}`),
      from === to ? [" granted anew to ", workerTag(to)] : [" ", from && workerTag(from), " → ", workerTag(to)],
    );
  const more = html("li", { class: "quiet" }, `and ${number(moves.length - LISTED_MOVES)} more`);
  show("moves", moves.slice(0, LISTED_MOVES).map(line), moves.length > LISTED_MOVES && more);
}

export function showShards(overview, selectedWorker) {
  const unheld = overview.completion === "OnSuccess" ? "Queued" : "Unowned";
  const stateOf = ({ state }) => (state === "Unowned" ? unheld : state);
  shards = overview.shards.map((it, cell) => ({ ...it, cell, label: labelOf(it), state: stateOf(it) }));
  found = find(searchText());
  byId("shards").hidden = shards.length === 0;
  if (shards.length === 0) return;
  const count = (state) => shards.filter((it) => it.state === state).length;
  const offered = STATES.filter((it) => [...ALWAYS_COUNTED, unheld, chosenState].includes(it) || count(it) > 0);
  show("shard-states", offered.map((state) => chip("shard-state", state, count(state), chosenState)));

  const matches = found.length > 1 && new Set(found);
  const isLit = (it) =>
    (!chosenState || it.state === chosenState) &&
    (!selectedWorker || [it.worker, it.to].includes(selectedWorker)) &&
    (!matches || matches.has(it));
  const now = Date.parse(overview.time);
  drawMap(isLit, ({ label }) => now - history.get(label).move?.time < MARKED_MILLISECONDS);
  showDetail();
  showMoves();
}

function shardAt({ offsetX, offsetY }) {
  const [column, row] = [Math.floor(offsetX / grid.cellWidth), Math.floor(offsetY / grid.cellHeight)];
  const covers = ([x, y, side]) => offsetX >= x && offsetX < x + side && offsetY >= y && offsetY < y + side;
  const beneath = column < grid.columns ? shards[row * grid.columns + column] : undefined;
  return magnified.findLast((it) => covers(largeBoxOf(it))) ?? beneath;
}

function select(label) {
  search.value = label === selectedShard()?.label ? "" : (label ?? "");
}

function hover(cell) {
  hovered = cell;
  showDetail();
}

map.addEventListener("pointermove", (event) => hover(shardAt(event)?.cell));
map.addEventListener("pointerleave", () => hover(undefined));
map.addEventListener("click", (event) => select(shardAt(event)?.label));
document.addEventListener("keydown", ({ key }) => key === "Escape" && select(undefined));
search.addEventListener("input", () => hover(undefined));
onPick("shard", select);
onPick("shard-state", (state) => {
  chosenState = state === chosenState ? undefined : state;
});
