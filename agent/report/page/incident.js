// The spans and moments that the analysers and the firing cite, and how to speak of spans and moments.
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
const SLOW_LEAST = 10 * MILLISECOND;
/** The analysers' times have been through floating point. */
const SAME_TIME = 1e3;
/** @type {Record<string, string>} */
const ENDING_VERBS = { crash: "crashed", oom: "was killed for lack of memory", killed: "was killed", error: "failed" };

export const symptom = summary.symptom;
export const evidence = summary.firings[0]?.evidence ?? [];
const kinds = new Map(summary.spans.map((kind) => [kind.name, kind]));

/** @param {{time: string, pid: Id, tid: Id, seconds: Id, kind?: string}} cited */
export function spanCitedBy({ time, pid, tid, seconds, kind }) {
  const start = timeOf(time);
  const alike = spans.filter(
    (span) => span.pid === pid && Math.abs(span.start - start) < SAME_TIME && (kind ?? span.kind) === span.kind,
  );
  const misfit = (/** @type {Span} */ span) => Math.abs(lengthOf(span) - (seconds ?? 0) * SECOND);
  return seconds === null ? undefined : best(alike, (span) => Number(span.tid === tid) - misfit(span) / SAME_TIME);
}

/** @param {{time: string, pid: Id, tid: Id}} cited */
export function momentCitedBy({ time, pid, tid }) {
  const at = timeOf(time);
  const alike = moments.filter((moment) => moment.pid === pid && Math.abs(moment.time - at) < SAME_TIME);
  return best(alike, (moment) => Number(moment.tid === tid) - Math.abs(moment.time - at) / SAME_TIME);
}

/** By their numbers. */
export const requests = new Map(spans.filter((span) => span.kind === "http.request").map((s) => [s.request, s]));
export const subjectSpan = symptom && ["slow", "failure"].includes(symptom.type) ? spanCitedBy(symptom) : undefined;
export const incidentRequest = requests.get(subjectSpan?.request || data.incident.request);

const citations = summary.findings.flatMap((finding) => finding.evidence);
/** What the findings rest on. */
export const blamedSpans = new Set(citations.flatMap((cited) => spanCitedBy(cited) ?? []));
export const blamedMoments = new Set(citations.flatMap((cited) => momentCitedBy(cited) ?? []));

const evidenceTimes = evidence.map((event) => timeOf(String(event.time)) || 0);
/** Those that the rule fired on, such as a burst of failed requests. */
const countedSpans = spans.filter((span) =>
  evidence.some(
    (event, at) =>
      (span.start === evidenceTimes[at] || span.end === evidenceTimes[at]) &&
      span.pid === event.pid &&
      span.kind === event.event,
  ),
);
export const incidentSpans = new Set([subjectSpan, incidentRequest, ...countedSpans].filter((span) => !!span));

/** @param {Span} span */
export const medianOf = (span) => (kinds.get(span.kind)?.median_ms ?? 0) * MILLISECOND;
/** A thread that waits outside any request most likely has no work. @param {Span} span */
export const isIdle = (span) => span.kind === "dotnet.wait" && !span.request;
/** @param {Span} span */
export const isSlow = (span) => !isIdle(span) && lengthOf(span) >= Math.max(SLOW_LEAST, SLOW_FACTOR * medianOf(span));
/** @param {Span} span */
export const standsOut = (span) => incidentSpans.has(span) || blamedSpans.has(span) || span.hasFailed || isSlow(span);
/** @param {Span} span */
export const spanName = (span) => (span.kind.startsWith("http.") && span.label) || `${span.kind} ${span.label}`.trim();

/** On Linux, .NET hands over its events in batches, and a signal ends it before the last. */
export const abruptEnds = moments.filter(
  ({ kind, text, pid }) =>
    kind === "failure" &&
    text.startsWith("signal") &&
    rows.some((row) => row.pid === pid && /^Microsoft-(Windows-DotNET|DotNETCore|Diagnostics)/.test(row.type.name)),
);

/** What the timeline opens on. @returns {TimeRange} */
export function incidentRange() {
  if (!data.has_firing && !symptom) return whole;
  const firing = data.has_firing ? [0] : [];
  const from = Math.min(data.incident.from, ...firing, ...evidenceTimes, ...countedSpans.map((span) => span.start));
  const to = Math.max(data.incident.to, ...firing);
  const length = Math.max(to - from, MILLISECOND);
  return { from: Math.max(whole.from, from - length / 2), to: Math.min(whole.to, to + length / 4) };
}

/** @param {Span} span */
export function spanLengthText(span) {
  const length = durationText(lengthOf(span));
  if (span.ending === "stopped") return span.hasFailed ? `${length}, failed` : length;
  return span.ending === "open" ? `${length}, unfinished` : `${length}, until its process ended`;
}

/** @param {Span} span @returns {Detail} */
export function spanDetail(span) {
  const median = medianOf(span);
  const comparison = median ? `, ${numberText(lengthOf(span) / median)} times the median` : "";
  return {
    from: span.start,
    to: span.end,
    item: span,
    span,
    request: span.request,
    title: `${span.kind} ${span.label}`,
    stack: stackAt(span.pid, span.tid, span.start),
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
  const request = requests.get(moment.request);
  return {
    from: moment.time,
    to: moment.time,
    item: moment,
    request: moment.request,
    title: isExit ? momentName(moment) : `${moment.title}: ${moment.text}`,
    lines: [`${nameOf(moment.pid)} at ${whenText(moment.time)}${request ? `, in ${request.label}` : ""}`],
    stack: framesOf(moment.stack),
  };
}

/** @param {Row} row @returns {Detail} */
export function rowDetail(row) {
  return {
    from: row.time,
    to: row.time,
    item: row,
    title: row.type.name,
    stack: framesOf(row.stack),
    lines: [row.fields, `${nameOf(row.pid)}, thread ${row.tid ?? "unknown"}, at ${whenText(row.time)}`],
  };
}

/** @param {Citation} cited @returns {Detail} */
export function citationDetail(cited) {
  const [span, moment, from] = [spanCitedBy(cited), momentCitedBy(cited), timeOf(cited.time)];
  if (span) return spanDetail(span);
  if (moment) return momentDetail(moment);
  return {
    from,
    to: from + (cited.seconds ?? 0) * SECOND,
    title: `${cited.kind} ${cited.name ?? ""}`,
    lines: [`${nameOf(cited.pid)}, thread ${cited.tid ?? "unknown"}, at ${whenText(from)}`],
    stack: cited.stack ? [{ name: cited.stack, isOwn: true }] : stackAt(cited.pid, cited.tid, from),
  };
}
