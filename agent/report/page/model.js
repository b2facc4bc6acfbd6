// The page's data, unpacked, and the ways to look things up in it.
import { byId } from "./dom.js";
import { MILLISECOND, offsetText, processText } from "./format.js";

/** @type {PageData} */
export const data = JSON.parse(byId("data").textContent ?? "");
export const summary = data.summary;

/** @param {string} stamp */
const splitStamp = (stamp) => [Date.parse(`${stamp.slice(0, 19)}Z`), Number(stamp.slice(20, -1).padEnd(9, "0"))];
const [focusMilliseconds, focusFraction] = splitStamp(data.focus);

/** Nanoseconds from the focus. @param {string} stamp */
export function timeOf(stamp) {
  const [milliseconds, fraction] = splitStamp(stamp);
  return (milliseconds - focusMilliseconds) * MILLISECOND + fraction - focusFraction;
}

/** @param {number} time */
export function clockText(time) {
  const date = new Date(focusMilliseconds + Math.floor((focusFraction + time) / MILLISECOND));
  return `${date.toISOString().replace("T", " ").slice(0, -1)} UTC`;
}

/** @type {TimeRange} */
export const whole = { from: timeOf(summary.first), to: timeOf(summary.end) };
/** Times are shown from the firing, or else from the start. */
export const origin = data.has_firing ? 0 : whole.from;
/** @param {number} time */
export const whenText = (time) => offsetText(time - origin, 1e3);

/** @param {PackedCounts} packed */
export function unpack(packed) {
  if (!packed) return undefined;
  const totals = new Float64Array(data.edges.length);
  let bin = 0;
  for (const count of packed) {
    if (count > 0) totals[++bin] = count;
    else bin -= count;
  }
  for (let edge = 1; edge < totals.length; edge++) totals[edge] += totals[edge - 1];
  return totals;
}

/**
 * The index of the first item whose time is not before `time`.
 * @template T
 * @param {T[]} items in time order
 * @param {number} time
 * @param {(item: T) => number} timeOfItem
 */
export function firstFrom(items, time, timeOfItem) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (timeOfItem(items[middle]) < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** @type {(series: Series, time: number) => number} */
const totalAt = (series, time) => {
  const edge = firstFrom(data.edges, time, (each) => each);
  if (edge === 0 || edge === series.length) return edge ? series[edge - 1] : 0;
  const share = (time - data.edges[edge - 1]) / (data.edges[edge] - data.edges[edge - 1]);
  return series[edge - 1] + share * (series[edge] - series[edge - 1]);
};

/** @param {(Series | undefined)[]} several */
export function sumOf(several) {
  const present = several.filter((series) => series !== undefined);
  return present[0]?.map((_, edge) => present.reduce((sum, series) => sum + series[edge], 0));
}

/** A bin that the range cuts counts in proportion. @type {(series: Series, from: number, to: number) => number} */
export const amountIn = (series, from, to) => totalAt(series, to) - totalAt(series, from);

/** @type {Lane[]} */
export const lanes = data.lanes.map(({ pid, name, kernel, user, cpu_us, samples }) => ({
  pid,
  name,
  kernel: unpack(kernel),
  user: unpack(user),
  cpu: unpack(cpu_us),
  samples: unpack(samples),
}));

/** @type {Span[]} */
export const spans = data.spans.map(
  ([start, duration, kind, pid, tid, ending, label, request, hasFailed, workCount]) => ({
    request,
    hasFailed: !!hasFailed,
    workCount,
    start,
    end: start + duration,
    kind: data.span_kinds[kind],
    pid,
    tid,
    ending: ["stopped", "open", "exited"][ending],
    label,
  }),
);

/** @type {Moment[]} */
export const moments = data.moments.map(([time, kind, pid, tid, title, text, request, stack]) => ({
  time,
  kind,
  pid,
  tid,
  title,
  text,
  request,
  stack,
}));

/** @type {Sample[]} */
export const samples = data.samples.map(([from, length, count, microseconds, stack, pid, tid, request]) => ({
  from,
  to: from + length,
  count,
  cpu: 1e3 * microseconds,
  stack,
  pid,
  tid,
  request,
}));

/** @type {Row[]} */
export const rows = data.rows.map(([time, type, pid, tid, process, fields, stack]) => ({
  time,
  type: data.types[type],
  pid: pid < 0 ? null : pid,
  tid: tid < 0 ? null : tid,
  process: data.names[process] ?? "",
  fields,
  stack,
}));

/** @type {Map<Id, string>} */
const processNames = new Map([
  ...rows.filter((row) => row.process).map((row) => /** @type {[Id, string]} */ ([row.pid, row.process])),
  ...lanes.map((lane) => /** @type {[Id, string]} */ ([lane.pid, lane.name])),
]);

/** @param {Id} pid */
export const nameOf = (pid) => processText(processNames.get(pid) ?? "", pid);

const allFrames = data.frames.map(([name, isOwn]) => ({ name, isOwn: !!isOwn }));

/** Innermost first. @param {number} stack @returns {Frame[]} */
export function framesOf(stack) {
  const frames = [];
  for (let at = stack; at >= 0; at = data.stacks[at][1]) frames.push(allFrames[data.stacks[at][0]]);
  return frames;
}

/** @param {Span} span */
export const lengthOf = (span) => span.end - span.start;

/** The stack of the event that a thread wrote at just this time. @type {(pid: Id, tid: Id, time: number) => Frame[]} */
export const stackAt = (pid, tid, time) => {
  for (let index = firstFrom(rows, time, (row) => row.time); rows[index]?.time === time; index++) {
    const row = rows[index];
    if (row.pid === pid && row.tid === tid && row.stack >= 0) return framesOf(row.stack);
  }
  return [];
};

/** The application's innermost. @param {Frame[]} frames */
export const ownMethodOf = (frames) => frames.find((frame) => frame.isOwn)?.name;

/**
 * @template T, K
 * @param {T[]} items
 * @param {(item: T) => K} keyOf
 */
export function groupBy(items, keyOf) {
  /** @type {Map<K, T[]>} */
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.get(key)?.push(item)) groups.set(key, [item]);
  }
  return groups;
}

/**
 * @template T
 * @param {T[]} items
 * @param {(item: T) => number} score
 * @returns {T | undefined}
 */
export function best(items, score) {
  return items.length ? items.reduce((winner, item) => (score(item) > score(winner) ? item : winner)) : undefined;
}
