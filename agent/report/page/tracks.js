// Which tracks the timeline has, and in what order.
import { countText } from "./format.js";
import { evidence, subjectSpan } from "./incident.js";
import { best, data, groupBy, lanes, lengthOf, moments, nameOf, rows, spans, unpack, whole } from "./model.js";
import { metricTrack, rateTrack } from "./series_tracks.js";
import { durationTrack, eventTrack, momentTrack, spanTrack } from "./span_tracks.js";

const EVENT_TRACKS = 6;
const SPAN_TRACKS = 8;
const LEAST_DOTS = 10;
/** The runtime's and the agent's own chatter is in the table, and explains little by itself. */
const CHATTER = /^(Microsoft-Windows-DotNETRuntime|Microsoft-Diagnostics|System\.Threading|flightrec\/|kernel\/(?!signal|oom))/;
/** @type {Record<string, string>} */
const MOMENT_LABELS = { exception: "exceptions", failure: "exit", exit: "exit", remark: "marks and log lines" };

const lanePids = new Set(lanes.map((lane) => lane.pid));
/** @template {{pid: Id}} T @param {T[]} items */
const byLane = (items) => groupBy(items, ({ pid }) => (lanePids.has(pid) ? pid : null));
const [spansByLane, momentsByLane] = [byLane(spans), byLane(moments)];

/** @param {string} label @returns {Track} */
const heading = (label) => ({ label, height: 24, isHeading: true });

/** @param {Span[]} own */
function spanTracks(own) {
  /** @param {Span[]} alike */
  const weight = (alike) => (subjectSpan && alike.includes(subjectSpan) ? Infinity : lengthOf(best(alike, lengthOf) ?? alike[0]));
  const kinds = [...groupBy(own, (span) => span.kind)].sort(([, a], [, b]) => weight(b) - weight(a)).slice(0, SPAN_TRACKS);
  const dots = kinds.filter(([, alike]) => weight(alike) === Infinity && alike.length >= LEAST_DOTS);
  return kinds.flatMap((kind) => [spanTrack(...kind), ...(dots.includes(kind) ? [durationTrack(kind[1])] : [])]);
}

/** The types in the evidence come first, then those seen last before the firing. @param {Id} pid */
function eventTracks(pid) {
  const listed = groupBy(rows, (row) => row.type);
  const own = groupBy(rows.filter((row) => row.pid === pid && row.type.is_plain && !CHATTER.test(row.type.name)), (row) => row.type);
  const named = evidence.map((event) => `${event.provider}/${event.event}`);
  /** @param {Row[]} alike */
  const weight = (alike) => (named.includes(alike[0].type.name) ? 1 : alike.findLast((row) => row.time <= 0)?.time ?? whole.from);
  return [...own.values()].sort((a, b) => weight(b) - weight(a)).slice(0, EVENT_TRACKS).map((alike) => {
    const all = listed.get(alike[0].type) ?? alike;
    return eventTrack(alike, all.length < alike[0].type.count ? { from: all[0].time, to: all[all.length - 1].time } : whole);
  });
}

/** @param {Lane} lane */
function rateTracks(lane) {
  const measures = /** @type {const} */ (["cpu", "samples", "user", "kernel"]);
  return measures.flatMap((measure) => (lane[measure] ? [rateTrack(measure, lane[measure])] : []));
}

/** A process with nothing but counts gets one line. @param {Lane} lane @param {number} place @returns {Track[]} */
function laneTracks(lane, place) {
  const hidden = data.process_count - (lanes.length - 1);
  const name = lane.pid !== null ? nameOf(lane.pid) : hidden > 1 ? `${countText(hidden)} other processes` : "No process";
  const details = [
    ...spanTracks(spansByLane.get(lane.pid) ?? []),
    ...[...groupBy(momentsByLane.get(lane.pid) ?? [], (moment) => MOMENT_LABELS[moment.kind])].map((group) => momentTrack(...group)),
    ...(place === 0 ? eventTracks(lane.pid) : []),
  ];
  const rates = rateTracks(lane);
  if (place > 0 && details.length === 0) return rates.slice(0, 1).map((track) => ({ ...track, label: name, isHeading: true }));
  return details.length + rates.length ? [heading(name), ...details, ...rates.slice(0, place === 0 ? undefined : 1)] : [];
}

/** @returns {Track[]} */
export function makeTracks() {
  const kernel = data.subsystems.flatMap(({ name, counts }) => {
    const series = unpack(counts);
    return series ? [rateTrack("kernel", series, name)] : [];
  });
  const metrics = [...groupBy(data.metrics.filter((metric) => metric.points.length), (metric) => metric.pid)];
  return [
    ...lanes.flatMap(laneTracks),
    ...(kernel.length ? [heading("Kernel activity"), ...kernel] : []),
    ...metrics.flatMap(([pid, own]) => [heading(`Metrics of ${pid === null ? "the machine" : nameOf(pid)}`), ...own.map(metricTrack)]),
  ];
}
