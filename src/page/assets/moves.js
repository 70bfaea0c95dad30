// The moves of shards: those under way, and each shard's last one that the page has seen.

import { byId, html, show } from "./dom.js";
import { clock, counted, tally } from "./format.js";
import { LISTED, Pager, shardTag, workerTag } from "./parts.js";

/** More moves than this are summed up by their source and target as well. */
const FEW_MOVES = 14;
const LISTED_ROUTES = 6;

const pager = new Pager("move-pages", byId("moves"), "move");
/** By label: each shard's last known grant, and the move that led to it. It outlasts a spell with no holder. */
let history = new Map();

/** A number passes from a removed name to a new one, so a name is the better identity. */
export const labelOf = ({ name, shard }) => name ?? String(shard);

export const moveOf = ({ label }) => history.get(label).move;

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

function route({ from, to }) {
  const [source, target] = [from && workerTag(from, LISTED), workerTag(to, LISTED)];
  return html("span", { class: "route" }, from === to ? ["granted anew to ", target] : [source, " → ", target]);
}

function showRoutes(moves) {
  const routes = [...Map.groupBy(moves, ({ from, to }) => `${from} ${to}`)];
  routes.sort(([, one], [, other]) => other.length - one.length);
  const line = ([key, all]) => html("li", { "data-key": key }, counted(all.length, "shard"), " ", route(all[0]));
  const rest = routes.length - LISTED_ROUTES;
  const more = rest > 0 && html("li", { class: "quiet" }, `and ${counted(rest, "other pair")} of workers`);
  show("routes", moves.length > FEW_MOVES && [routes.slice(0, LISTED_ROUTES).map(line), more]);
}

/** Of these shards, and to or from the selected worker if there is one. */
export function showMoves(shards, selectedWorker) {
  const isWanted = ({ from, to }) => !selectedWorker || [from, to].includes(selectedWorker);
  const begun = shards.filter((it) => it.to).map(({ label, worker, to }) => ({ label, from: worker, to }));
  const ended = shards.flatMap((it) => moveOf(it) ?? []).sort((one, other) => other.time - one.time);
  const moves = [...begun, ...ended].filter(isWanted);
  const done = moves.filter((it) => it.time).length;
  const line = (move) =>
    html(
      "li",
      { "data-key": move.label },
      html("time", { class: !move.time && "Moving" }, move.time ? clock(move.time) : "under way"),
      shardTag(move.label, `shard ${move.label}`),
      " ",
      route(move),
    );
  byId("movement").hidden = moves.length === 0;
  show("move-counts", tally({ "under way": moves.length - done, done }));
  showRoutes(moves);
  show("moves", pager.cut(moves).map(line));
}
