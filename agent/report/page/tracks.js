// Which tracks the timeline has, and in what order.
import { plural } from "./format.js";
import { blamedSpans, evidence, isIdle, subjectSpan, symptom } from "./incident.js";
import { data, groupBy, lanes, lengthOf, moments, nameOf, rows, spans, sumOf, unpack, whole } from "./model.js";
import { metricTrack, rateTrack } from "./series_tracks.js";
import { durationTrack, eventTrack, momentTrack, spanTrack } from "./span_tracks.js";

const EVENT_TRACKS = 6;
const LEAST_DOTS = 10;
const UNFOLDED_LANES = 3;
const MEASURE_NAMES = /** @type {const} */ (["cpu", "samples", "user", "kernel"]);
/** The runtime's and the agent's own chatter is in the table, and explains little by itself. */
const CHATTER =
  /^(Microsoft-Windows-DotNETRuntime|Microsoft-(Diagnostics|DotNET|Extensions)|System\.(Threading|Net)|(flightrec|kernel)\/)/;
const DEATH_THROES = /^kernel\/(signal|oom):/;
/** @type {Record<string, string>} */
const MOMENT_LABELS = { exception: "exceptions", failure: "exit", exit: "exit", remark: "marks and log lines" };

/** @param {string} label @returns {Track} */
const heading = (label) => ({ label, height: 24, isHeading: true });

/** Marks and log lines belong to no process. @param {Moment} moment */
const isGeneral = (moment) => moment.kind === "remark" && moment.pid === null;

/** @param {Span[]} own */
function spanTracks(own) {
  /** @param {Span[]} alike */
  const weight = (alike) => {
    if (subjectSpan && alike.includes(subjectSpan)) return Infinity;
    const longest = alike.reduce((most, span) => Math.max(most, isIdle(span) ? 0 : lengthOf(span)), 0);
    return longest + (alike.some((span) => blamedSpans.has(span)) ? whole.to - whole.from : 0);
  };
  const kinds = [...groupBy(own, (span) => span.kind)].sort(([, a], [, b]) => weight(b) - weight(a));
  const dots = kinds.filter(([, alike]) => weight(alike) === Infinity && alike.length >= LEAST_DOTS);
  return kinds.flatMap((kind) => [spanTrack(...kind), ...(dots.includes(kind) ? [durationTrack(kind[1])] : [])]);
}

/**
 * The types in the evidence come first, then those seen last before the firing, or else the commonest.
 * @param {Id} pid
 */
function eventTracks(pid) {
  const listed = groupBy(rows, (row) => row.type);
  const own = [
    ...groupBy(
      rows.filter((row) => row.pid === pid && row.type.is_plain),
      (row) => row.type,
    ).values(),
  ];
  const named = evidence.map((event) => `${event.provider}/${event.event}`);
  const telling = own.filter(
    ([{ type }]) =>
      !CHATTER.test(type.name) ||
      named.includes(type.name) ||
      (symptom?.type === "crash" && DEATH_THROES.test(type.name)),
  );
  /** @param {Row[]} alike */
  const weight = (alike) => {
    if (!data.has_firing) return alike.length;
    return named.includes(alike[0].type.name) ? 1 : (alike.findLast((row) => row.time <= 0)?.time ?? whole.from);
  };
  return (telling.length || data.has_firing ? telling : own)
    .sort((a, b) => weight(b) - weight(a))
    .slice(0, EVENT_TRACKS)
    .map((alike) => {
      const all = listed.get(alike[0].type) ?? alike;
      return eventTrack(
        alike,
        all.length < alike[0].type.count ? { from: all[0].time, to: all[all.length - 1].time } : whole,
      );
    });
}

/** @param {Lane} lane */
function rateTracks(lane) {
  return MEASURE_NAMES.flatMap((measure) => (lane[measure] ? [rateTrack(measure, lane[measure])] : []));
}

/** @param {Lane} lane @param {number} place @param {Lane[]} shown the last is for all the others @returns {Track[]} */
function laneTracks(lane, place, shown) {
  const pids = new Set(shown.map(({ pid }) => pid));
  /** @param {{pid: Id}} item */
  const isOwn = ({ pid }) => (pids.has(pid) ? pid : null) === lane.pid;
  const others = data.process_count - (shown.length - 1);
  const name = lane.pid !== null ? nameOf(lane.pid) : others > 0 ? plural(others, "other process", "es") : "No process";
  const ownMoments = moments.filter(
    (moment) => isOwn(moment) && !isGeneral(moment) && (place === 0 || moment.kind !== "exit"),
  );
  const details = [
    ...spanTracks(spans.filter(isOwn)),
    ...[...groupBy(ownMoments, (moment) => MOMENT_LABELS[moment.kind])].map((group) => momentTrack(...group)),
    ...(place === 0 ? eventTracks(lane.pid) : []),
  ];
  const rates = rateTracks(lane);
  if (place > 0 && details.length === 0)
    return rates.slice(0, 1).map((track) => ({ ...track, label: name, isHeading: true }));
  const all = [...details, ...rates.slice(0, place === 0 ? undefined : 1)].map((track) => ({
    ...track,
    pid: lane.pid,
  }));
  return all.length ? [heading(name), ...all] : [];
}

/** The lanes that matter most, and one for the rest. @returns {Lane[]} */
function foldedLanes() {
  const rest = lanes.slice(UNFOLDED_LANES);
  const [cpu, samples, user, kernel] = MEASURE_NAMES.map((measure) => sumOf(rest.map((lane) => lane[measure])));
  return [...lanes.slice(0, UNFOLDED_LANES), { pid: null, name: "", kernel, user, cpu, samples }];
}

export const canFoldLanes = lanes.length > 2 * UNFOLDED_LANES;

/** @param {boolean} hasEveryLane @returns {Track[]} */
export function makeTracks(hasEveryLane) {
  const kernel = data.subsystems.flatMap(({ name, counts }) => {
    const series = unpack(counts);
    return series ? [rateTrack("kernel", series, name)] : [];
  });
  const metrics = [
    ...groupBy(
      data.metrics.filter((metric) => metric.points.length),
      (metric) => metric.pid,
    ),
  ];
  const general = moments.filter(isGeneral);
  return [
    ...(general.length ? [momentTrack(MOMENT_LABELS.remark, general)] : []),
    ...(hasEveryLane || !canFoldLanes ? lanes : foldedLanes()).flatMap(laneTracks),
    ...(kernel.length ? [heading("Kernel activity"), ...kernel] : []),
    ...metrics.flatMap(([pid, own]) => [
      heading(`Metrics of ${pid === null ? "the machine" : nameOf(pid)}`),
      ...own.map(metricTrack),
    ]),
  ];
}
