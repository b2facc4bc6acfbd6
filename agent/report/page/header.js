// What fired, each session's coverage, and warnings.
import { byId, element, table } from "./dom.js";
import { SECOND, countText, durationText, offsetText, plural } from "./format.js";
import { evidence } from "./incident.js";
import { clockText, data, moments, nameOf, origin, rows, spans, summary, timeOf, whenText, whole } from "./model.js";

/** @type {Record<string, string>} */
const OCCASIONS = {
  fleet: "Asked for by another host",
  manual: "Saved by hand",
  recovered: "Recovered after the agent stopped",
  test: "A test of rule",
};

function describeFiring() {
  const [first] = summary.firings;
  if (!first)
    return [
      `No rule fired: this is a plain trace of ${durationText(whole.to - whole.from)}, from ${clockText(whole.from)}.`,
    ];
  const hasRule = !["fleet", "manual", "recovered"].includes(summary.kind);
  return [
    `${OCCASIONS[summary.kind] ?? "Fired by rule"} `,
    hasRule && element("strong", first.rule),
    ` at ${clockText(0)}.`,
    first.uncertain && element("span.alarming", " Uncertain: its sources lost or delayed events meanwhile."),
  ];
}

/** The last event that the rule cites. */
function describeEvidence() {
  return evidence.slice(-1).map(({ provider, event, pid, fields }) => {
    const values = Object.entries(fields ?? {}).map(([name, value]) => `${name}=${JSON.stringify(value)}`);
    const source = typeof pid === "number" ? ` from ${nameOf(pid)}` : "";
    return element(
      "p",
      "The rule fired on ",
      element("strong", `${provider}/${event}`),
      source,
      " ",
      element("code", values.join(" ")),
    );
  });
}

function laterFirings() {
  const lines = summary.firings
    .slice(1)
    .map(({ time, rule, reason }) => element("p", `${time ? whenText(timeOf(time)) : ""} ${rule}: ${reason}`));
  const title = element("summary", plural(summary.firing_count - 1, "later firing"));
  return lines.length ? [element("details", title, ...lines)] : [];
}

/** @param {string} name */
function sessionRow(name) {
  const session = summary.sessions[name];
  if (!session) return [name, element("span.faint", "not recorded"), "", ""];
  const history = durationText(session.history_seconds * SECOND) + (session.wrapped ? ", wrapped" : "");
  const cell = element("span", history);
  cell.title = `${session.first} to ${session.last}`;
  return [
    name,
    cell,
    countText(session.events),
    element(session.lost ? "span.alarming" : "span", countText(session.lost)),
  ];
}

function describeSummarising() {
  const cuts = [
    rows.length < summary.events && `the table lists ${countText(rows.length)} of ${countText(summary.events)} events`,
    spans.length < data.span_count &&
      `the timeline draws ${countText(spans.length)} of ${countText(data.span_count)} spans`,
    moments.length < data.moment_count &&
      `it marks ${countText(moments.length)} of ${countText(data.moment_count)} exceptions, exits and marks`,
  ].filter(Boolean);
  return cuts.length
    ? `Summarised to keep this page small: ${cuts.join("; ")}. It keeps the rare kinds, the slowest spans, and what is nearest ` +
        `${data.has_firing ? "the firing" : "the end"}. Counts and rates cover everything, and "flightrec dump" lists every event.`
    : "";
}

export function fillHeader() {
  byId("identity").textContent = [summary.host, summary.kind && summary.id].filter(Boolean).join(" · ");
  byId("firing").append(element("span", ...describeFiring()));
  byId("evidence").append(
    ...describeEvidence(),
    ...laterFirings(),
    ...summary.attachments.map(({ name }) => element("p.note", `In the snapshot, and not in this page: ${name}`)),
  );
  byId("sessions").append(table(["Session", "History", "#Events", "#Lost"], ["kernel", "user"].map(sessionRow)));
  if (summary.both_from)
    byId("sessions").append(
      element("p.note", `Both are complete from ${offsetText(timeOf(summary.both_from) - origin, SECOND / 10)} on.`),
    );
  byId("warnings").append(
    ...Object.entries(summary.sessions).flatMap(([name, session]) =>
      session?.lost ? element("p.warning", `The ${name} session lost ${plural(session.lost, "event")}.`) : [],
    ),
    ...summary.problems.map((problem) => element(summary.damaged ? "p.damage" : "p.warning", problem)),
    ...summary.warnings.map((warning) => element("p.warning", warning)),
  );
  byId("summarised").textContent = describeSummarising();
  byId("summarised").hidden = !byId("summarised").textContent;
  byId("footer").textContent = `Made by flightrec ${data.version}. This page holds all its data and loads nothing.`;
}
