// The sentences under "What happened". Each states what was recorded; an overlap in time is no proof of a cause.
import { element } from "./dom.js";
import { SECOND, countText, durationText, numberText, plural } from "./format.js";
import {
  TELLING_SHARE,
  abruptEnds,
  citedSpans,
  culpritException,
  shareCovered,
  evidence,
  isSlow,
  kindOf,
  lastException,
  medianOf,
  momentDetail,
  momentName,
  spanDetail,
  spanLengthText,
  spanName,
  subjectExit,
  subjectSpan,
} from "./incident.js";
import {
  amountIn,
  best,
  data,
  groupBy,
  lanes,
  lengthOf,
  moments,
  nameOf,
  spans,
  stackAt,
  summary,
  tellingFrame,
  whole,
} from "./model.js";

/** Many short spans of these kinds add up to a delay. @type {Record<string, string>} */
const STALLS = { "dotnet.gc.pause": "GC pause", "dotnet.contention": "lock wait", "disk.io": "disk request" };
const LONGEST_QUOTE = 300;

/** @param {string} text */
const strong = (text) => element("strong", text);
/** @param {string} text */
const quote = (text) => element("code", text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE)}…` : text);
/** @param {number} share */
const percent = (share) => `${Math.round(100 * share)}%`;

/** An EventSource's own Start method is passed over. @type {(pid: Id, time: number) => Child[]} */
const placeInCode = (pid, time) => {
  const frame = tellingFrame(stackAt(pid, time).filter((name) => !name.endsWith("Start")));
  return frame ? [" in ", quote(frame)] : [];
};

/** @param {Span} span @param {Child[]} opening @returns {Finding} */
function describeSpan(span, ...opening) {
  const [kind, median] = [kindOf(span), medianOf(span)];
  const usual =
    kind &&
    median > 0 &&
    kind.count > 2 &&
    `; the median of ${countText(kind.count)} ${kind.name} spans is ${durationText(median)}`;
  return {
    tone: span === subjectSpan ? "alarm" : "slow",
    target: spanDetail(span),
    parts: [
      ...opening,
      strong(spanName(span)),
      ` in ${nameOf(span.pid)} ${span.ending === "stopped" ? "took" : "ran for"} `,
      strong(spanLengthText(span)),
      usual,
      ".",
    ],
  };
}

/** Who held a lock, and what that thread was doing. @param {Span} wait @returns {Child[]} */
function describeOwner(wait) {
  const owner = wait.kind === "dotnet.contention" && Number(/owner=(\d+)/.exec(wait.label)?.[1]);
  if (!owner) return [];
  const work = spans.findLast((span) => span.tid === owner && span.start <= wait.start && span.end > wait.start);
  return [
    ` Thread ${owner} held the lock`,
    work && " during ",
    work && strong(work.kind.startsWith("http.") ? spanName(work) : work.kind),
    ".",
  ];
}

/** @param {Span} wait @returns {Finding[]} */
function explainWait(wait) {
  const place = wait.kind === "dotnet.contention" ? placeInCode(wait.pid, wait.start) : [];
  const parts = [...(place.length ? [`Thread ${wait.tid} waited`, ...place, "."] : []), ...describeOwner(wait)];
  return parts.length ? [{ tone: "slow", parts }] : [];
}

/** @param {Span[]} burst in time order @returns {Finding} */
function describeBurst(burst) {
  const [name, alike] = best([...groupBy(burst, spanName)], ([, each]) => each.length) ?? ["", []];
  const length = durationText(-burst[0].start);
  return {
    tone: "alarm",
    target: spanDetail(burst[0]),
    parts: [
      "The rule fired on ",
      strong(plural(burst.length, `${burst[0].kind} span`)),
      ` of the last ${length}`,
      ...(alike.length > 1 ? [`, ${countText(alike.length)} of them `, strong(name)] : []),
      ".",
    ],
  };
}

/** @param {Span[]} alike those of one kind that overlap the subject @param {Span} subject */
function describeOverlap(alike, subject) {
  const fit = (/** @type {Span} */ span) => shareCovered([span]) * (span.tid === subject.tid ? 1.1 : 1);
  const longest = best(alike, fit) ?? alike[0];
  const [one, all] = [shareCovered([longest]), shareCovered(alike)];
  const stall = STALLS[longest.kind];
  const isSum = Boolean(stall) && all > 1.5 * one;
  const article = stall ? "a " : longest.kind === "http.client" && "the outgoing call ";
  const what = isSum
    ? [strong(plural(alike.length, stall)), `, the longest ${durationText(lengthOf(longest))}`]
    : [article, strong(stall ?? spanName(longest)), ` of ${spanLengthText(longest)}`];
  const share = isSum ? all : one;
  const parts = [
    strong(percent(share)),
    " of that time overlaps ",
    ...what,
    ...placeInCode(longest.pid, longest.start),
    ".",
    ...describeOwner(longest),
  ];
  return { share, tone: "slow", parts, target: spanDetail(longest) };
}

/** @param {Span} subject @returns {Finding[]} */
function explainSpan(subject) {
  const during = spans.filter(
    (span) =>
      span !== subject &&
      span.start < subject.end &&
      span.end > subject.start &&
      (span.pid === subject.pid || span.kind === "disk.io") &&
      (span.kind in STALLS || lengthOf(span) < 3 * lengthOf(subject)),
  );
  const byKind = groupBy(during, (span) => span.kind);
  const fellows = (byKind.get(subject.kind) ?? []).filter(isSlow);
  byKind.delete(subject.kind);
  /** @type {Finding[]} */
  const found = [...byKind.values()]
    .map((alike) => describeOverlap(alike, subject))
    .filter(({ share }) => share >= TELLING_SHARE)
    .sort((a, b) => b.share - a.share)
    .slice(0, 3);
  if (fellows.length)
    found.push({
      tone: "slow",
      parts: [strong(plural(fellows.length, `other ${subject.kind} span`)), " ran slow meanwhile."],
    });
  const cpu = lanes.find((lane) => lane.pid === subject.pid)?.cpu;
  if (cpu) {
    const share = (1e3 * amountIn(cpu, subject.start, subject.end)) / lengthOf(subject);
    found.push({ tone: "plain", parts: ["Meanwhile the process used ", strong(`${percent(share)} of one CPU`), "."] });
  }
  return found;
}

/** @param {Moment} exit @returns {Finding} */
function describeExit(exit) {
  const cut = spans.filter((span) => span.ending === "exited" && span.pid === exit.pid);
  const last = cut.at(-1);
  const running = last
    ? [`, leaving ${plural(cut.length, "span")} unfinished, the latest `, quote(spanName(last))]
    : [];
  return {
    tone: "alarm",
    target: momentDetail(exit),
    parts: [strong(`${nameOf(exit.pid)} ${momentName(exit)}`), ...running, "."],
  };
}

/** @param {Moment} exit @returns {Finding[]} */
function adviseOnAbort(exit) {
  if (culpritException || !abruptEnds.includes(exit) || !exit.text.includes("SIGABRT")) return [];
  const advice =
    ". None was recorded in the last second, but the last 100 ms died with the process; its standard error will name it.";
  return [{ tone: "slow", parts: [".NET ends this way on ", strong("an unhandled exception"), advice] }];
}

/** @param {Moment} thrown @returns {Finding} */
function describeException(thrown) {
  const count = summary.exceptions.find((group) => group.type === thrown.title)?.count ?? 1;
  const when = thrown.time < 0 ? `${durationText(-thrown.time)} before the firing, ` : "";
  return {
    tone: thrown === culpritException ? "alarm" : "plain",
    target: momentDetail(thrown),
    parts: [
      `${when}${nameOf(thrown.pid)} threw `,
      strong(thrown.title),
      " ",
      quote(thrown.text),
      ...placeInCode(thrown.pid, thrown.time),
      count > 1 ? `; ${countText(count)} of that type were recorded.` : "; no other of that type was recorded.",
    ],
  };
}

/** @returns {Finding[]} */
function describeEvidence() {
  const event = evidence.at(-1);
  if (!event) return [];
  const fields = Object.entries(event.fields ?? {})
    .map(([name, value]) => `${name}=${JSON.stringify(value)}`)
    .join(" ");
  const source = typeof event.pid === "number" && ` from ${nameOf(event.pid)}`;
  return [
    {
      tone: "alarm",
      parts: [
        "The rule fired on ",
        strong(`${event.provider}/${event.event}`),
        source,
        fields && " with ",
        fields && quote(fields),
        ".",
      ],
    },
  ];
}

/** @param {Span[]} candidates @param {string} opening @returns {Finding[]} */
function describeSlowest(candidates, opening) {
  const slowest = best(
    candidates.filter((span) => span.ending === "stopped" || kindOf(span)?.median_ms !== null),
    lengthOf,
  );
  return slowest ? [describeSpan(slowest, opening)] : [];
}

/** @param {TimeRange} range @returns {Finding[]} */
function describeCpu({ from, to }) {
  const measure = lanes.some((lane) => lane.cpu) ? "cpu" : "samples";
  const amountOf = (/** @type {Lane} */ lane) => (lane[measure] ? amountIn(lane[measure], from, to) : 0);
  const total = lanes.reduce((sum, lane) => sum + amountOf(lane), 0);
  const busiest = best(
    lanes.filter((lane) => lane.pid !== null),
    amountOf,
  );
  if (!busiest || !amountOf(busiest)) return [];
  const unit =
    measure === "cpu"
      ? `the recorded CPU time, ${numberText((1e3 * amountOf(busiest)) / SECOND)} s`
      : "the busy CPU samples";
  return [
    {
      tone: "plain",
      parts: [strong(nameOf(busiest.pid)), " has ", strong(percent(amountOf(busiest) / total)), ` of ${unit}.`],
    },
  ];
}

/** @returns {Finding[]} */
function describeTalker() {
  const talker = summary.processes.find(({ pid }) => pid !== 0);
  if (!talker) return [];
  const share = strong(percent(talker.events / summary.events));
  return [
    {
      tone: "plain",
      parts: [strong(nameOf(talker.pid)), " has ", share, ` of the ${plural(summary.events, "event")}.`],
    },
  ];
}

/** With no evidence to start from. @returns {Finding[]} */
function describeWhole() {
  const [group] = summary.exceptions;
  const stalls = summary.spans
    .filter((kind) => kind.name in STALLS)
    .map((kind) => ({
      tone: "plain",
      parts: [
        strong(plural(kind.count, STALLS[kind.name])),
        ` took ${durationText(kind.total_ms * 1e6)} in all, `,
        `the longest ${durationText(kind.max_ms * 1e6)}.`,
      ],
    }));
  const thrown = group
    ? [
        {
          tone: "plain",
          parts: [
            strong(plural(summary.exception_count, "exception")),
            `; ${countText(group.count)} of type `,
            strong(group.type),
            " ",
            quote(group.message),
          ],
        },
      ]
    : [];
  const exits = moments
    .filter((moment) => moment.kind === "failure" && moment.title !== "error")
    .slice(-2)
    .map(describeExit);
  return [
    ...exits,
    ...[...describeCpu(whole), ...describeTalker()].slice(0, 1),
    ...describeSlowest(spans, "The slowest span: "),
    ...thrown,
    ...stalls,
  ];
}

/** @returns {Finding[]} */
export function makeFindings() {
  const thrown = lastException ? [describeException(lastException)] : [];
  if (subjectSpan) {
    const about = [...explainWait(subjectSpan), ...explainSpan(subjectSpan)];
    if (citedSpans.size < 2) return [describeSpan(subjectSpan), ...about, ...thrown];
    const last = isSlow(subjectSpan) ? [describeSpan(subjectSpan, "The last: "), ...about] : [];
    return [describeBurst([...citedSpans]), ...last, ...thrown];
  }
  if (subjectExit) return [describeExit(subjectExit), ...adviseOnAbort(subjectExit), ...thrown];
  if (!evidence.length) return describeWhole();
  const recent = spans.filter(
    (span) => span.start <= 0 && span.end > -SECOND && span.pid === data.subject && isSlow(span),
  );
  return [
    ...(lastException?.time === 0 ? [] : describeEvidence()),
    ...thrown,
    ...describeSlowest(recent, "Just before, "),
  ];
}
