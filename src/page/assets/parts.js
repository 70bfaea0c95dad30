// The small parts that several sections use.

import { html, onPick, show } from "./dom.js";
import { counted, moment, number, shortened } from "./format.js";

const PAGE_SIZE = 50;

/** For a button in a list of the class `arrows`. */
export const LISTED = { tabindex: -1 };

/** Depends on the name alone. Steps of the golden angle keep the workers of a template far apart in hue. */
export function colour(worker) {
  const hash = () => [...worker].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 9973, 0);
  const index = Number(worker.match(/-(\d{1,4})$/)?.[1] ?? hash());
  return `oklch(${[0.74, 0.8, 0.68][index % 3]} 0.105 ${(250 + index * 137.508) % 360})`;
}

/** A worker's name with its colour. A click selects the worker everywhere on the page. */
export function workerTag(worker, { room = 18, ...attributes } = {}) {
  const whole = worker.length > room && { title: worker, "aria-label": worker };
  const own = { class: "worker", "data-worker": worker, "data-key": worker, style: `--colour: ${colour(worker)}` };
  return html("button", { ...own, ...whole, ...attributes }, shortened(worker, room));
}

export const shardTag = (label, text = label) =>
  html("button", { "data-shard": label, "data-key": label, ...LISTED }, text);

/** A count that is also a filter. */
export function chip(kind, state, count, chosen) {
  const pick = { [`data-${kind}`]: state, "data-key": state, "aria-pressed": String(state === chosen) };
  const text = [html("b", {}, number(count)), ` ${state.toLowerCase()}`];
  return html("button", { class: count ? state : "none", ...pick }, text);
}

/** A line of a log. */
export function entry({ time, type, reason, message }, now) {
  const when = html("time", { title: new Date(time).toString() }, moment(time, now));
  return html("li", { class: type }, when, html("p", { class: "message" }, html("b", {}, reason), " ", message));
}

/** Shows a long list a page at a time. Its buttons go into the element `id`. */
export class Pager {
  #page = 0;

  constructor(id, list, noun) {
    Object.assign(this, { id, list, noun });
    onPick(id, (page) => this.turnTo(Number(page)));
  }

  turnTo(page) {
    this.#page = page;
    this.list.scrollTop = 0;
  }

  /** Returns the items of the current page. */
  cut(items) {
    const lastPage = Math.max(0, Math.ceil(items.length / PAGE_SIZE) - 1);
    const page = (this.#page = Math.max(0, Math.min(this.#page, lastPage)));
    const [from, to] = [page * PAGE_SIZE, Math.min(items.length, (page + 1) * PAGE_SIZE)];
    // A button that was truly disabled would lose the focus.
    const turn = (label, wanted) =>
      html("button", { [`data-${this.id}`]: wanted, "aria-disabled": String(wanted < 0 || wanted > lastPage) }, label);
    const range = `${number(from + 1)} to ${number(to)} of ${counted(items.length, this.noun)}`;
    const controls = [html("p", { class: "quiet" }, range), turn("Previous", page - 1), turn("Next", page + 1)];
    show(this.id, lastPage > 0 && controls);
    return items.slice(from, to);
  }
}
