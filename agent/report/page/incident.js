// Which span or exit the report is about, and how to speak of spans and moments.
import { MILLISECOND, SECOND, durationText, numberText } from "./format.js";
import {
  best,
  data,
  framesOf,
  lengthOf,
  moments,
  nameOf,
  rows,
  spans,
  stackAt,
  summary,
  timeOf,
  whenText,
  whole,
} from "./model.js";

/** A span is slow at this many times its kind's median, if it is also long enough to matter. */
const SLOW_FACTOR = 10;
/** What covers less of the subject than this does not explain it. */
export const TELLING_SHARE = 0.2;
const SLOW_LEAST = 10 * MILLISECOND;
/** @type {Record<string, string>} */
const ENDING_VERBS = { crash: "crashed", oom: "was killed for lack of memory", killed: "was killed", error: "failed" };

export const evidence = summary.firings[0]?.evidence ?? [];
const kinds = new Map(summary.spans.map((kind) => [kind.name, kind]));

/** @param {Span} span */
export const kindOf = (span) => kinds.get(span.kind);
/** @param {Span} span */
export const medianOf = (span) => (kindOf(span)?.median_ms ?? 0) * MILLISECOND;
/** @param {Span} span */
export const isSlow = (span) =>
  lengthOf(span) >= Math.max(SLOW_LEAST, SLOW_FACTOR * medianOf(span)) ||
  (span.pid === subjectSpan?.pid && span.kind !== subjectSpan.kind && shareCovered([span]) >= TELLING_SHARE);
/** @param {Span} span */
export const spanName = (span) => (span.kind.startsWith("http.") && span.label) || `${span.kind} ${span.label}`.trim();

/** @type {(span: Span, event: Evidence) => boolean} */
const isNamedBy = (span, event) => {
  const name = `${event.provider}/${event.event}`;
  return (
    span.pid === (event.pid ?? null) &&
    (span.kind === event.event ||
      span.kind === event.provider ||
      name.startsWith(span.kind) ||
      span.kind.startsWith(`${Object(event.fields).SourceName}/`))
  );
};

const evidenceTimes = evidence.map((event) => timeOf(String(event.time)) || 0);

/** A rule fires at a span's stop, or a fixed time after its start; either way its evidence has one of the two times. */
function findSubjectSpan() {
  const times = [0, ...evidenceTimes];
  const named = spans.filter(
    (span) => span.start <= 0 && span.end >= 0 && evidence.some((event) => isNamedBy(span, event)),
  );
  const starts = evidence.map((event) => -MILLISECOND * Number(Object(event).ms ?? Object(event.fields).ms));
  /** @param {Span} span */
  const fits = (span) => [...times, ...starts].some((time) => Math.abs(span.start - time) < 1e3 || span.end === time);
  return best(named.filter(fits), lengthOf) ?? best(named, lengthOf);
}

export const subjectSpan = data.has_firing ? findSubjectSpan() : undefined;
/** The spans of a burst, such as the failed requests that a rule counted. The subject is the last of them. */
export const citedSpans = new Set(
  spans.filter(
    (span) =>
      span.kind === subjectSpan?.kind &&
      evidence.some((event, at) => [span.start, span.end].includes(evidenceTimes[at]) && isNamedBy(span, event)),
  ),
);
const evidenceFrom = Math.min(0, ...evidenceTimes, ...[...citedSpans].map((span) => span.start));
export const subjectExit = moments.find(
  (moment) => moment.kind === "failure" && moment.pid === data.subject && moment.time > -SECOND && !subjectSpan,
);
/** The exception that was thrown last before the firing, if that was recent. */
export const lastException = data.has_firing
  ? moments.findLast(
      (moment) =>
        moment.kind === "exception" &&
        moment.time <= 0 &&
        moment.time >= Math.min(subjectSpan?.start ?? -10 * SECOND, evidenceFrom) &&
        (data.subject === null || moment.pid === data.subject),
    )
  : undefined;

/** One that came long before an exit was survived. */
export const culpritException =
  lastException && lastException.time > -SECOND && !subjectSpan ? lastException : undefined;

/** How much of the subject some spans cover, counting overlaps once. @param {Span[]} some in time order */
export function shareCovered(some) {
  if (!subjectSpan) return 0;
  let [covered, reached] = [0, subjectSpan.start];
  for (const span of some) {
    const end = Math.min(span.end, subjectSpan.end);
    covered += Math.max(0, end - Math.max(span.start, reached));
    reached = Math.max(reached, end);
  }
  return covered / (lengthOf(subjectSpan) || 1);
}

/** On Linux, .NET hands over its events in batches, and a signal ends it before the last. */
export const abruptEnds = moments.filter(
  ({ kind, text, pid }) =>
    kind === "failure" &&
    text.startsWith("signal") &&
    rows.some((row) => row.pid === pid && /^Microsoft-(Windows-DotNET|DotNETCore|Diagnostics)/.test(row.type.name)),
);

/** What the timeline opens on. @returns {TimeRange} */
export function incidentRange() {
  if (!data.has_firing) return whole;
  const earliest = Math.min(evidenceFrom, lastException?.time ?? 0, subjectSpan?.start ?? 0);
  const reach = Math.max(-earliest, subjectSpan ? MILLISECOND : 2 * SECOND);
  const end = subjectSpan ? Math.min(subjectSpan.end, 4 * reach) : 0;
  return { from: Math.max(whole.from, -1.6 * reach), to: Math.min(whole.to, end + reach / 3) };
}

/** @param {Span} span */
export function spanLengthText(span) {
  const length = durationText(lengthOf(span));
  if (span.ending === "stopped") return length;
  return span.ending === "open" ? `${length} and still running` : `${length}, until its process ended`;
}

/** @param {Span} span @returns {Detail} */
export function spanDetail(span) {
  const median = medianOf(span);
  const comparison = median ? `, ${numberText(lengthOf(span) / median)} times the median` : "";
  return {
    from: span.start,
    to: span.end,
    title: `${span.kind} ${span.label}`,
    stack: stackAt(span.pid, span.start),
    lines: [
      spanLengthText(span) + comparison,
      `${nameOf(span.pid)}, thread ${span.tid ?? "unknown"}, from ${whenText(span.start)}`,
    ],
  };
}

/** @param {Moment} moment */
export function momentName(moment) {
  if (moment.kind === "exception") return `${moment.title.split(".").pop()}: ${moment.text}`;
  if (moment.kind === "remark") return moment.text;
  return `${ENDING_VERBS[moment.title] ?? "exited"}${moment.text ? ` with ${moment.text}` : ""}`;
}

/** @param {Moment} moment @returns {Detail} */
export function momentDetail(moment) {
  const isExit = moment.kind === "exit" || moment.kind === "failure";
  return {
    from: moment.time,
    to: moment.time,
    title: isExit ? momentName(moment) : `${moment.title}: ${moment.text}`,
    lines: [`${nameOf(moment.pid)} at ${whenText(moment.time)}`],
    stack: stackAt(moment.pid, moment.time),
  };
}

/** @param {Row} row @returns {Detail} */
export function rowDetail(row) {
  return {
    from: row.time,
    to: row.time,
    title: row.type.name,
    stack: framesOf(row.stack),
    lines: [row.fields, `${nameOf(row.pid)}, thread ${row.tid ?? "unknown"}, at ${whenText(row.time)}`],
  };
}
