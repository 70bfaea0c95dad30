// Numbers, times and names as people read them.

export const number = new Intl.NumberFormat("en", { maximumFractionDigits: 0 }).format;

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Such as "2 running, 1 paused", without the counts of 0. */
export const tally = (counts) =>
  Object.entries(counts).flatMap(([what, count]) => (count ? `${number(count)}\u00a0${what}` : [])).join(", ");

const TIME_OF_DAY = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });

export const clock = (time) => TIME_OF_DAY.format(new Date(time));

export function duration(milliseconds) {
  const seconds = Math.max(0, milliseconds / 1000);
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)}\u00a0${unit}`;
}

export const between = (earlier, later) => duration(new Date(later) - new Date(earlier));

/** The time of day in the reader's zone, or the date where that alone would mislead. */
export function moment(time, now) {
  const date = new Date(time);
  const isRecent = new Date(now) - date < 20 * 3600 * 1000;
  return isRecent ? clock(date) : date.toLocaleDateString("en-GB", { day: "numeric", month: "short" });
}

/** Tenants' names differ at their beginnings, and those of workers and dates at their ends, so the middle goes. */
export function shortened(name, room) {
  const head = Math.floor((room - 1) / 2);
  return name.length > room ? `${name.slice(0, head)}…${name.slice(head + 1 - room)}` : name;
}
