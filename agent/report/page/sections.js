// The lists beneath the timeline: exceptions, spans, stacks, and the busiest processes and events.
import { button, byId, element, stackList, table } from "./dom.js";
import { MILLISECOND, countText, durationText, processText } from "./format.js";
import { momentDetail, spanDetail, spanLengthText } from "./incident.js";
import { framesOf, groupBy, nameOf, rows, summary, tellingFrame, timeOf, whenText } from "./model.js";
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

/** @param {ExceptionGroup} group @param {number} place */
function exceptionGroup({ type, message, time, pid, process, count, stack }, place) {
  const example = { time: timeOf(time), kind: "exception", pid, title: type, text: message };
  const details = element(
    "details",
    element("summary", element("strong", `${countText(count)} × ${type}`), ` ${message}`),
    element(
      "p.note",
      `This one is from ${processText(process, pid)}, at `,
      button("link", whenText(example.time), () => showOnTimeline(momentDetail(example))),
    ),
    stack?.length ? stackList(stack) : element("p.note", "No stack was recorded; user.stacks = yes records them."),
  );
  details.toggleAttribute("open", place === 0);
  return details;
}

function spanTables() {
  const longest = summary.slowest_spans[0]?.ms || 1;
  const slowest = summary.slowest_spans
    .slice(0, LISTED)
    .map(({ name, label, pid, tid, process, start, ms, ending }) => {
      const span = { start: timeOf(start), end: timeOf(start) + ms * MILLISECOND, kind: name, pid, tid, ending, label };
      const what = element(
        "span",
        element("strong", name),
        ` ${label} `,
        element("span.faint", processText(process, pid)),
      );
      return [
        spanLengthText(span),
        withMeter(what, ms / longest),
        button("link", whenText(span.start), () => showOnTimeline(spanDetail(span))),
      ];
    });
  /** @param {Id} milliseconds */
  const lengthText = (milliseconds) => (milliseconds === null ? "–" : durationText(milliseconds * MILLISECOND));
  const kinds = summary.spans.map((kind) => [
    kind.name,
    countText(kind.count),
    lengthText(kind.median_ms),
    lengthText(kind.p99_ms),
    countText(kind.unfinished),
  ]);
  return slowest.length
    ? [table(["#Took", "Span", "#Start"], slowest), table(["Kind", "#Count", "#Median", "#99%", "#Unfinished"], kinds)]
    : [];
}

function commonStacks() {
  const named = new Map(
    [...groupBy(rows, (row) => row.stack).keys()].map((stack) => [stack, tellingFrame(framesOf(stack))]),
  );
  const groups = groupBy(
    rows.filter((row) => named.get(row.stack)),
    (row) => `${row.type.name} ${row.pid} ${row.stack}`,
  );
  return [...groups.values()]
    .sort((a, b) => b.length - a.length)
    .slice(0, LISTED)
    .map((alike) => {
      const { type, pid, stack } = alike[0];
      const title = element(
        "summary",
        element("strong", `${countText(alike.length)} × `),
        element("code", named.get(stack)),
        element("span.faint", ` ${type.name} in ${nameOf(pid)}`),
      );
      return element("details", title, stackList(framesOf(stack)));
    });
}

/** @type {(title: string, entries: {name: string, pid?: number, events: number}[]) => HTMLElement[]} */
const busiestTable = (title, entries) =>
  entries.length
    ? [
        table(
          ["#Events", title],
          entries
            .slice(0, LISTED)
            .map(({ name, pid, events }) => [
              countText(events),
              withMeter(processText(name, pid ?? null), events / entries[0].events),
            ]),
        ),
      ]
    : [];

export function fillSections() {
  fillSection("exceptions", summary.exceptions.map(exceptionGroup));
  fillSection("spans", spanTables());
  fillSection("stacks", commonStacks());
  fillSection("busiest", [
    ...busiestTable("Process", summary.processes),
    ...busiestTable("Event", summary.event_types),
  ]);
}
