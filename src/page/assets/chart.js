// The frame that the charts share: time from left to right, and one quantity upwards.

import { svg } from "./dom.js";
import { moment, number } from "./format.js";

const MARGIN = { top: 10, right: 8, bottom: 30 };

/** `draw` is given the scales and the edges, and returns the marks. */
export function chart({ description, width, height, start, end, bottom = 0, top }, draw) {
  const [left, right, floor] = [12 + 7 * number(top).length, width - MARGIN.right, height - MARGIN.bottom];
  const x = (time) => left + (right - left) * Math.max(0, Math.min(1, (new Date(time) - start) / (end - start)));
  const y = (value) => floor - ((floor - MARGIN.top) * (value - bottom)) / (top - bottom);
  const label = (text, across, down, anchor) => svg("text", { x: across, y: down, "text-anchor": anchor }, text);
  const rule = (value, kind) => svg("path", { class: kind, d: `M${left},${y(value)}H${right}` });
  const title = (time, text) => svg("title", {}, `${moment(time, end)} ${text}`);
  const ticks = new Set([bottom, Math.round((bottom + top) / 2), top]);
  return svg(
    "svg",
    { width, height, role: "img", "aria-label": description },
    [...ticks].map((value) => [rule(value, "rule"), label(number(value), left - 6, y(value) + 4, "end")]),
    label(moment(start, end), left, height - 3, "start"),
    label(moment(end, end), right, height - 3, "end"),
    draw({ x, y, left, right, floor, ceiling: MARGIN.top, rule, title }),
  );
}
