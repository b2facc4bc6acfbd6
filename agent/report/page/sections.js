// The lists beneath the timeline: exceptions, spans, stacks, and the busiest processes and events.
import { button, byId, element, stackList, table } from "./dom.js";
import { MILLISECOND, countText, durationText, percentText, processText } from "./format.js";
import {
  blamedMoments,
  incidentRequest,
  momentCitedBy,
  momentDetail,
  requests,
  spanCitedBy,
  spanDetail,
  spanLengthText,
} from "./incident.js";
import { data, framesOf, groupBy, moments, nameOf, ownMethodOf, samples, summary, timeOf, whenText } from "./model.js";
import { showOnTimeline } from "./timeline.js";

const LISTED = 10;

/** @param {string} id @param {HTMLElement[]} content */
function fillSection(id, content) {
  byId(id).append(...content);
  byId(id)
    .closest("section")
    ?.toggleAttribute("hidden", content.length === 0);
}

/** @type {(label: Child, share: number) => HTMLElement} */
const withMeter = (label, share) => {
  const meter = element("span.meter");
  meter.style.width = `${100 * share}%`;
  return element("div", label, meter);
};

/** Those that a finding cites, and then the incident's request's own. */
const incidentExceptions = [
  ...blamedMoments,
  ...moments.filter(({ request }) => request === incidentRequest?.request),
].filter((moment) => moment.kind === "exception");

/** @param {ExceptionGroup} group @returns {{count?: number, example: Moment, frames: Frame[]}} */
function exampleOf(group) {
  const { type, message, time, pid, tid, count, stack } = group;
  const found = incidentExceptions.find(({ title }) => title === type) ?? momentCitedBy(group);
  if (found?.title === type) return { count, example: found, frames: framesOf(found.stack) };
  const own = new Set(data.frames.filter(([, isOwn]) => isOwn).map(([name]) => name));
  return {
    count,
    example: { time: timeOf(time), kind: "exception", pid, tid, title: type, text: message, request: 0, stack: -1 },
    frames: (stack ?? []).map((name) => ({ name, isOwn: own.has(name) })),
  };
}

/** @param {ReturnType<typeof exampleOf>} group @param {number} place */
function exceptionGroup({ count, example, frames }, place) {
  const request = requests.get(example.request);
  const details = element(
    "details",
    element(
      "summary",
      element("strong", `${count ? `${countText(count)} × ` : ""}${example.title}`),
      ` ${example.text}`,
    ),
    element(
      "p.note",
      `This one is from ${request ? `${request.label} in ` : ""}${nameOf(example.pid)}, at `,
      button("link", whenText(example.time), () => showOnTimeline(momentDetail(example))),
    ),
    frames.length ? stackList(frames) : element("p.note", "No stack was recorded; user.stacks = yes records them."),
  );
  details.toggleAttribute("open", place === 0);
  return details;
}

function exceptionGroups() {
  const listed = summary.exceptions.map(exampleOf);
  const own = [...groupBy(incidentExceptions, ({ title }) => title).values()].map(
    ([example]) => listed.find((group) => group.example === example) ?? { example, frames: framesOf(example.stack) },
  );
  return [...new Set([...own, ...listed])].map(exceptionGroup);
}

/** @param {SlowSpan} slow */
function slowSpanRow({ name, label, pid, tid, process, start, ms, ending }) {
  const span = spanCitedBy({ time: start, pid, tid, seconds: ms / 1e3, kind: name }) ?? {
    ...{ start: timeOf(start), end: timeOf(start) + ms * MILLISECOND, kind: name, pid, tid, ending, label },
    ...{ request: 0, hasFailed: false, workCount: 0 },
  };
  const what = element("span", element("strong", name), ` ${label} `, element("span.faint", processText(process, pid)));
  return [
    withMeter(what, ms / (summary.slowest_spans[0].ms || 1)),
    spanLengthText(span),
    button("link", whenText(span.start), () => showOnTimeline(spanDetail(span))),
  ];
}

function spanTables() {
  const slowest = summary.slowest_spans.slice(0, LISTED).map(slowSpanRow);
  const kinds = summary.spans.map(({ name, count, unfinished, median_ms: median, p99_ms: p99 }) => [
    name,
    countText(count),
    ...[median, p99].map((ms) => `${unfinished ? "≥ " : ""}${durationText(ms * MILLISECOND)}`),
    element(unfinished ? "span.alarming" : "span", countText(unfinished)),
  ]);
  const note = summary.spans.some((kind) => kind.unfinished) && "An unfinished span counts with its length so far.";
  const statistics = table(["Kind", "#Count", "#Median", "#99%", "#Unfinished"], kinds);
  return slowest.length
    ? [table(["Span", "#Took", "#Start"], slowest), element("div", statistics, element("p.note", note))]
    : [];
}

function callSites() {
  return data.call_sites.map(([count, type, pid, stack]) => {
    const title = element(
      "summary",
      element("strong", `${countText(count)} × `),
      element("code", ownMethodOf(framesOf(stack))),
      element("span.faint", ` ${data.types[type].name} in ${nameOf(pid)}`),
    );
    return element("details", title, stackList(framesOf(stack)));
  });
}

function cpuTable() {
  const sum = (/** @type {Sample[]} */ some) => some.reduce((total, sample) => total + sample.count, 0);
  const all = sum(samples);
  const busiest = [...groupBy(samples, ({ pid }) => pid)].map(([pid, own]) => ({ pid, count: sum(own) }));
  const listed = busiest
    .sort((a, b) => b.count - a.count)
    .slice(0, LISTED)
    .map(({ pid, count }) => [
      withMeter(nameOf(pid) || "other processes", count / all),
      countText(count),
      percentText(count / all),
    ]);
  return [table(["Process", "#CPU samples", "#Share"], listed)];
}

/** @type {(title: string, entries: {name: string, pid?: number, events: number}[]) => HTMLElement[]} */
const busiestTable = (title, entries) =>
  entries.length
    ? [
        table(
          [title, "#Events"],
          entries
            .slice(0, LISTED)
            .map(({ name, pid, events }) => [
              withMeter(processText(name, pid ?? null), events / entries[0].events),
              countText(events),
            ]),
        ),
      ]
    : [];

export function fillSections() {
  fillSection("exceptions", exceptionGroups());
  fillSection("spans", spanTables());
  fillSection("stacks", callSites());
  fillSection("busiest", [
    ...(samples.length ? cpuTable() : busiestTable("Process", summary.processes)),
    ...busiestTable("Event", summary.event_types),
  ]);
}
