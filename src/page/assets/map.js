// Draws the shard map. It is a canvas, as there can be 16,384 cells.

import { byId } from "./dom.js";
import { shortened } from "./format.js";
import { colour } from "./parts.js";

const SETTLED = ["Active", "Queued", "Succeeded"];
const MAP_HEIGHT = 300;
const SMALLEST_CELL = 5;
const MAGNIFIED_CELL = 11;
const MOST_MAGNIFIED = 400;

const map = byId("map");
let shards = [];
let magnified = [];
let grid;

export const columnCount = () => grid.columns;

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

function drawLabel(pen, it, [x, y, width, height], theme) {
  const { name, shard, worker } = it;
  const room = Math.floor((width - 10) / 6.5);
  pen.fillStyle = inkOn(it, theme);
  pen.font = `600 11px ${theme.font}`;
  if (!name || width >= 56) pen.fillText(name ? shortened(name, room) : shard, x + 5, y + 14, width - 8);
  if (!worker || width < 56 || height < 36) return;
  // Workers' names differ at their ends.
  pen.font = `11px ${theme.font}`;
  const end = worker.match(/-[^-]*$/)?.[0] ?? worker;
  pen.fillText(worker.length > room ? `…${end.slice(1 - room)}` : worker, x + 5, y + height - 7, width - 10);
}

function readTheme() {
  const style = getComputedStyle(map);
  const colours = new Map();
  // A custom property would be read with light-dark() unresolved, so the style sheet lends these three.
  const [ink, card, bad] = [style.color, style.backgroundColor, style.caretColor];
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

/** Each of `all` has its place in the list as `cell`. */
export function drawMap(all, { isLit, hasMoved, selected }) {
  shards = all;
  grid = layOut(shards.length, map.clientWidth, shards[0].name ? 96 : 78);
  const height = Math.round(grid.rows * grid.cellHeight);
  map.style.height = `${height}px`;
  map.width = Math.round(map.clientWidth * devicePixelRatio);
  map.height = Math.round(height * devicePixelRatio);
  const [pen, theme] = [map.getContext("2d"), readTheme()];
  pen.scale(devicePixelRatio, devicePixelRatio);
  const draw = (it, box, opacity) => {
    pen.globalAlpha = isLit(it) || it === selected ? opacity : 0.14;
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
  if (selected) {
    // Dashed, since a whole frame means a move.
    for (const [strokeStyle, dashes] of [[theme.card, []], [theme.ink, [4, 3]]]) {
      Object.assign(pen, { globalAlpha: 1, strokeStyle, lineWidth: 3 });
      pen.setLineDash(dashes);
      pen.strokeRect(...largeBoxOf(selected));
    }
  }
}

export function shardAt({ offsetX, offsetY }) {
  const [column, row] = [Math.floor(offsetX / grid.cellWidth), Math.floor(offsetY / grid.cellHeight)];
  const covers = ([x, y, side]) => offsetX >= x && offsetX < x + side && offsetY >= y && offsetY < y + side;
  const beneath = column < grid.columns ? shards[row * grid.columns + column] : undefined;
  return magnified.findLast((it) => covers(largeBoxOf(it))) ?? beneath;
}
