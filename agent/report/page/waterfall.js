// One request, with its calls, queries, waits and exceptions beneath it in time.
import { button, byId, coloured, element, option, steadily } from "./dom.js";
import { MILLISECOND, countText, durationText, offsetText, plural } from "./format.js";
import {
  blamedMoments,
  blamedSpans,
  incidentRequest,
  momentDetail,
  momentName,
  requests,
  spanDetail,
  spanLengthText,
} from "./incident.js";
import { groupBy, lengthOf, moments, origin, ownMethodOf, samples, spans, stackAt } from "./model.js";
import { changeView, onViewChange, select, view } from "./view.js";

/** With more spans than this, those with one name share a row. */
const SEPARATE_SPANS = 12;
const MOST_WATERFALL_ROWS = 40;
const OFFERED_REQUESTS = 20;
const PARTS_OF_A_CALL = /^(http\.client\.|System\.Net\.Http\/)/;
/** What each kind is called, and the state whose colour it has. @type {Record<string, string[] | undefined>} */
const WORK_KINDS = {
  "http.client": ["Call", "call"],
  "http.client.queue": ["Wait for a connection", "connection"],
  "db.query": ["Query", "query"],
  "dotnet.contention": ["Wait for a lock", "lock"],
  "dotnet.wait": ["Blocked", "wait"],
  "dotnet.gc.pause": ["GC pause", "gc"],
  "disk.io": ["Disk", "file"],
};

const requestBox = /** @type {HTMLSelectElement} */ (byId("requests"));
const longestRequests = [...requests.values()].sort((a, b) => lengthOf(b) - lengthOf(a));
/** @type {Span | undefined} */
let drawnRequest;

/**
 * Why a span or a moment is shown with the request: "" when it is the request's own, undefined when it is not shown.
 * @param {Span} request
 * @param {Span | Moment} item
 * @param {boolean} isBlamed
 */
function tieOf(request, item, isBlamed) {
  if (item.request === request.request) return "";
  const [from, to] = "time" in item ? [item.time, item.time] : [item.start, item.end];
  if (item.pid !== request.pid || from > request.end || to < request.start || item.kind === request.kind)
    return undefined;
  if (item.kind === "dotnet.gc.pause" || item.kind === "failure") return "the whole process";
  return isBlamed && request === incidentRequest ? "not this request's own" : undefined;
}

/** @param {Span} request @param {Detail} detail @param {string} colour */
function waterfallBar(request, detail, colour) {
  const shareAt = (/** @type {number} */ time) =>
    100 * Math.min(Math.max((time - request.start) / (lengthOf(request) || 1), 0), 1);
  const bar = coloured(element(detail.span?.ending === "open" ? "span.open" : "span"), colour);
  bar.style.left = `min(${shareAt(detail.from)}%, 100% - 3px)`;
  bar.style.width = `${shareAt(detail.to) - shareAt(detail.from)}%`;
  return bar;
}

/**
 * @param {Detail} detail
 * @param {string} name
 * @param {Child} note
 * @param {HTMLElement[]} bars
 * @param {string} length
 */
function waterfallRow(detail, name, note, bars, length) {
  const title = button("name", name, () => select({ ...detail, request: view.request?.request }));
  const row = element(
    "div.step",
    element("div", title, note && " ", note && element("span.faint", note)),
    element("div.bars", ...bars),
    element(detail.span?.hasFailed ? "div.number.alarming" : "div.number", length),
  );
  return { time: detail.from, isOwn: detail.request === drawnRequest?.request, row };
}

/** A wait's label is only its lock's address and the like. @param {Span} span */
export const workName = (span) =>
  `${WORK_KINDS[span.kind]?.[0] ?? span.kind} ${span.kind.startsWith("dotnet.") ? "" : span.label}`.trim();

/** @param {Span} span */
const methodOf = (span) => ownMethodOf(stackAt(span.pid, span.tid, span.start));

/** @param {Span} request @param {Span[]} alike in time order */
function workRow(request, alike) {
  const [first] = alike;
  const detail = spanDetail(first);
  const method = methodOf(first);
  const note = [method && `in ${method}`, tieOf(request, first, true)].filter(Boolean).join("; ");
  const bars = alike.map((span) =>
    waterfallBar(
      request,
      { from: span.start, to: span.end, span, title: "", lines: [] },
      span.hasFailed ? "alarm" : `state-${WORK_KINDS[span.kind]?.[1] ?? "unknown"}`,
    ),
  );
  if (alike.length === 1) return waterfallRow(detail, workName(first), note, bars, spanLengthText(first));
  const total = alike.reduce((sum, span) => sum + lengthOf(span), 0);
  const name = `${countText(alike.length)} × ${workName(first)}`;
  return waterfallRow(detail, name, note, bars, `${durationText(total)} in all`);
}

/** @param {Span} request @param {Moment[]} alike */
function momentRow(request, alike) {
  const name = `${alike.length > 1 ? `${countText(alike.length)} × ` : ""}${momentName(alike[0])}`;
  const bars = alike.map(({ time }) => waterfallBar(request, { from: time, to: time, title: "", lines: [] }, "alarm"));
  const when = `at ${durationText(Math.max(alike[0].time - request.start, 0))}`;
  return waterfallRow(momentDetail(alike[0]), name, tieOf(request, alike[0], true), bars, when);
}

/** @param {Span} request */
function runningRows(request) {
  const own = samples.filter((sample) => sample.request === request.request).sort((a, b) => a.from - b.from);
  const bars = own.map(({ from, to, cpu, count }) =>
    waterfallBar(request, { from: from - cpu / count, to, title: "", lines: [] }, "state-running"),
  );
  const cpu = own.reduce((sum, sample) => sum + sample.cpu, 0);
  const row = () =>
    waterfallRow(spanDetail(request), "Running", "by its CPU samples", bars, `${durationText(cpu)} in all`);
  return own.length ? [{ ...row(), time: own[0].from }] : [];
}

/**
 * Leaves out the brief parts of a call, and the blocking that is part of a wait for a lock.
 * @type {(request: Span, tied: Span[]) => Span[]}
 */
const withoutEchoes = (request, tied) => {
  const locks = tied.filter((span) => span.kind === "dotnet.contention");
  return tied.filter(({ kind, tid, start, end }) =>
    kind === "dotnet.wait"
      ? !locks.some((lock) => lock.tid === tid && lock.start <= start && lock.end >= end)
      : !PARTS_OF_A_CALL.test(kind) || end - start > lengthOf(request) / 100,
  );
};

/** @param {Span} request */
function drawWaterfall(request) {
  const tied = spans.filter((span) => span !== request && tieOf(request, span, blamedSpans.has(span)) !== undefined);
  const work = withoutEchoes(request, tied);
  const thrown = moments.filter((moment) => tieOf(request, moment, blamedMoments.has(moment)) !== undefined);
  const groups = [
    ...groupBy(work, (span) =>
      work.length > SEPARATE_SPANS ? `${span.request} ${workName(span)} ${methodOf(span)}` : span,
    ).values(),
  ];
  const weight = (/** @type {Span[]} */ alike) => alike.reduce((sum, span) => sum + lengthOf(span), 0);
  const drawn = groups.sort((a, b) => weight(b) - weight(a)).slice(0, MOST_WATERFALL_ROWS);
  const types = [...groupBy(thrown, ({ request: number, title }) => `${number} ${title}`).values()];
  const beneath = [
    ...drawn.map((alike) => workRow(request, alike)),
    ...runningRows(request),
    ...types.slice(0, MOST_WATERFALL_ROWS).map((alike) => momentRow(request, alike)),
  ].sort((a, b) => Number(b.isOwn) - Number(a.isOwn) || a.time - b.time);
  const detail = spanDetail(request);
  const bar = waterfallBar(request, detail, request.hasFailed ? "alarm" : "kernel");
  const own = waterfallRow(detail, request.label, "", [bar], spanLengthText(request));
  const ownCount = (/** @type {Span[]} */ some) => some.filter((span) => span.request === request.request).length;
  const leftOut = request.workCount - ownCount(tied) + ownCount(groups.slice(MOST_WATERFALL_ROWS).flat());
  byId("waterfall").replaceChildren(
    ...[own, ...beneath].map(({ row }) => row),
    element(
      "p.note",
      leftOut > 0 && `Left out: ${plural(leftOut, "more span")} of this request.`,
      !request.workCount && "No call, query or wait is recorded as this request's own.",
    ),
  );
}

/** @param {Span} request */
function offerRequests(request) {
  const failed = longestRequests.filter((span) => span.hasFailed).slice(0, OFFERED_REQUESTS);
  const offered = new Set([
    incidentRequest ?? request,
    request,
    ...failed,
    ...longestRequests.slice(0, OFFERED_REQUESTS),
  ]);
  requestBox.replaceChildren(
    ...[...offered].map((span) =>
      option(
        String(span.request),
        `${span.label} · ${spanLengthText(span)} · ${offsetText(span.start - origin, MILLISECOND)}`,
      ),
    ),
  );
  requestBox.value = String(request.request);
}

/** The one that the waterfall shows. @returns {Span | undefined} */
export const shownRequest = () => view.request ?? longestRequests[0];

function followRequest() {
  const request = shownRequest();
  byId("request-section").hidden = !request;
  if (!request || request === drawnRequest) return;
  drawnRequest = request;
  offerRequests(request);
  steadily(() => drawWaterfall(request));
}

export function startWaterfall() {
  // Next to the finding, any request would be taken for its subject.
  if (!incidentRequest) byId("timeline").closest("section")?.after(byId("request-section"));
  requestBox.addEventListener("change", () =>
    changeView({ request: requests.get(Number(requestBox.value)), scope: "request" }),
  );
  onViewChange(followRequest);
  followRequest();
}
