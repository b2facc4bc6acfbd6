// Finds words in the events, and in all else that the page shows of them: spans, exceptions, metrics, samples, threads
// and findings.
import { SECOND, metricText, plural } from "./format.js";
import { citationDetail, momentDetail, momentName, spanDetail, spanLengthText } from "./incident.js";
import { data, groupBy, moments, nameOf, rows, samples, spans, summary, timeOf } from "./model.js";
import { doingText, threadsText } from "./threads.js";
import { workName } from "./waterfall.js";

/** @param {Row} row */
export const originText = ({ process, pid, tid }) =>
  pid === null && tid === null ? process : `${process}[${pid ?? ""}${tid === null ? "" : `/${tid}`}]`;

/** @type {(name: string, time: number, fields: string, rest: Partial<Row>) => Row} */
const derivedRow = (name, time, fields, rest) => ({
  type: { name, session: "user", count: 0, is_plain: false },
  time,
  fields,
  pid: null,
  tid: null,
  stack: -1,
  process: nameOf(rest.pid ?? null).replace(/ \(\d+\)$/, ""),
  ...rest,
});

/** @param {Span} span */
const spanRow = (span) =>
  derivedRow(`${span.kind} (span)`, span.start, `${span.label} · ${spanLengthText(span)}`, {
    pid: span.pid,
    tid: span.tid,
    alias: `${workName(span)} (${span.ending === "stopped" ? "" : "unfinished"}) ${span.hasFailed ? "✕" : ""}`,
    detail: () => spanDetail(span),
  });

/** @param {Moment} moment */
const momentSearchRow = (moment) =>
  derivedRow(moment.kind === "failure" ? "exit" : moment.kind, moment.time, momentName(moment), {
    pid: moment.pid,
    tid: moment.tid,
    stack: moment.stack,
    alias: moment.title,
    detail: () => momentDetail(moment),
  });

/** @param {Finding} finding */
function findingRow({ summary: sentence, details, advice, evidence: [cited] }) {
  const text = [sentence, ...details, advice].join(" ");
  return derivedRow(
    "finding",
    cited ? timeOf(cited.time) : 0,
    text,
    cited ? { detail: () => citationDetail(cited) } : {},
  );
}

/** @param {Sample[]} alike */
function sampleRow(alike) {
  const [{ from, pid, stack }] = alike;
  const count = alike.reduce((sum, sample) => sum + sample.count, 0);
  const seconds = (alike.reduce((last, sample) => Math.max(last, sample.to), from) - from) / SECOND;
  return derivedRow("CPU samples", from, `${plural(count, "sample")} in ${seconds.toFixed(1)} s`, {
    pid,
    stack,
    alias: "running",
  });
}

/** @param {Metric} metric */
function metricRow({ name, pid, points }) {
  const [time, value] = points.reduce((peak, point) => (point[1] > peak[1] ? point : peak));
  return derivedRow("metric", time, `${name} peak ${metricText(name, value)}`, { pid });
}

function makeHaystack() {
  const all = [
    ...rows,
    ...spans.map(spanRow),
    ...moments.map(momentSearchRow),
    ...summary.findings.map(findingRow),
    ...[...groupBy(samples, ({ pid, stack }) => `${pid} ${stack}`).values()].map(sampleRow),
    ...data.metrics.filter(({ points }) => points.length).map(metricRow),
    ...data.thread_groups.map((group) =>
      derivedRow("threads", 0, `${threadsText(group)} ${doingText(group)}`, { pid: group.pid, stack: group.stack }),
    ),
  ].sort((a, b) => a.time - b.time);
  const textOf = (/** @type {Row} */ row) =>
    `${row.type.name} ${originText(row)} ${nameOf(row.pid)} ${row.fields} ${row.alias ?? ""}`.toLowerCase();
  return all.map((row) => ({ row, text: textOf(row) }));
}

/** Made at the first search. @type {{row: Row, text: string}[] | undefined} */
let haystack;

/**
 * For each stack, whether a frame of it has the word. Callers come before those that they call.
 * @param {string} word
 */
function stacksWith(word) {
  const named = data.frames.map(([name]) => name.toLowerCase().includes(word));
  const found = new Uint8Array(data.stacks.length);
  data.stacks.forEach(([frame, callers], stack) => {
    found[stack] = Number(named[frame]) || found[callers];
  });
  return found;
}

/**
 * Every word must occur in the row or its stack, but for a count such as "20 ×". With no words, it gives the events.
 * @param {string} query
 */
export function search(query) {
  const words = query
    .toLowerCase()
    .replace(/[\d,]+ × /, "")
    .split(/\s+/)
    .filter(Boolean);
  if (!words.length) return rows;
  const stacks = words.map(stacksWith);
  haystack ??= makeHaystack();
  return haystack
    .filter(({ row, text }) => words.every((word, at) => text.includes(word) || stacks[at][row.stack]))
    .map(({ row }) => row);
}
