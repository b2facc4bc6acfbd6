// Tracks of single things: spans as bars or dots, and moments and events as marks.
import { clampedX, fillBox, fillShape, hatch, outline, textWidth, writeText } from "./brush.js";
import { durationText } from "./format.js";
import {
  blamedMoments,
  blamedSpans,
  incidentSpans,
  isSlow,
  medianOf,
  momentDetail,
  momentName,
  rowDetail,
  spanDetail,
  spanName,
  standsOut,
  subjectSpan,
} from "./incident.js";
import { best, firstFrom, lengthOf, whole } from "./model.js";
import { view } from "./view.js";

/** Spans that overlap get rows of their own: a few with room for text, then thin ones that show a pile-up. */
const TALL_ROWS = 3;
const MOST_ROWS = 24;
const TALL = 20;
const THIN = 4;
const REACH = 5;
const LEAST_LABEL = 60;
const MOST_LABELLED = 40;

/** @param {number} row */
const rowTop = (row) => 2 + Math.min(row, TALL_ROWS) * TALL + Math.max(row - TALL_ROWS, 0) * THIN;
/** @param {Span} span */
const spanColour = (span) => {
  if (incidentSpans.has(span) || span.hasFailed) return "alarm";
  if (blamedSpans.has(span)) return "blamed";
  return isSlow(span) ? "slow" : "span";
};

/** The subject and what the findings cite get the first rows. @param {Span[]} alike in time order */
function dealRows(alike) {
  const first = alike.filter((span) => span === subjectSpan || blamedSpans.has(span)).slice(0, TALL_ROWS - 1);
  const freeFrom = first.map(() => Infinity);
  return alike.map((span) => {
    if (first.includes(span)) return { span, row: first.indexOf(span) };
    const free = freeFrom.findIndex((time) => time <= span.start);
    const row = free >= 0 ? free : Math.min(freeFrom.length, MOST_ROWS - 1);
    freeFrom[row] = Math.max(freeFrom[row] ?? -Infinity, span.end);
    return { span, row };
  });
}

/** @type {(brush: Brush, span: Span, y: number, height: number) => void} */
const paintBar = (brush, span, y, height) => {
  const [left, right, colour] = [clampedX(brush, span.start), clampedX(brush, span.end), spanColour(span)];
  const tip = span.ending === "open" ? Math.min(10, (right - left) / 2) : 0;
  fillBox(brush, colour, [left, y, Math.max(right - left - (tip || 1), 1.5), height]);
  if (tip)
    fillShape(brush, colour, [
      [right - tip - 0.5, y],
      [right, y + height / 2],
      [right - tip - 0.5, y + height],
    ]);
  if (span === view.selected?.item) outline(brush, [left, y, Math.max(right - left, 1.5), height]);
  if (span.hasFailed && right - left < LEAST_LABEL)
    writeText(brush, "✕", { x: right + 2, y: y + height / 2 + 0.5, room: TALL, colour: "alarm", isBold: true });
  if (height < TALL / 2 || right - left < LEAST_LABEL) return;
  const ink = colour === "alarm" ? "alarm-ink" : "bar-ink";
  const text = `${span.hasFailed ? "✕ " : ""}${durationText(lengthOf(span))} · ${span.label || spanName(span)}${span.ending === "stopped" ? "" : " (unfinished)"}`;
  writeText(brush, text, {
    x: left + 6,
    y: y + height / 2 + 0.5,
    room: right - left - 10 - tip,
    colour: ink,
    isBold: colour !== "span",
  });
};

/** @type {(kind: string, alike: Span[]) => Track} */
export const spanTrack = (kind, alike) => {
  const placed = dealRows(alike);
  return {
    label: kind.replace(/^.*\//, ""),
    session: kind === "disk.io" ? "kernel" : "user",
    height: rowTop(1 + (best(placed, ({ row }) => row)?.row ?? 0)) + 1,
    paint(brush, top) {
      for (const { span, row } of placed) {
        if (span.end >= brush.from && span.start <= brush.to)
          paintBar(brush, span, top + rowTop(row), row < TALL_ROWS ? TALL - 2 : THIN - 1);
      }
    },
    probe(brush, x, y) {
      const under = placed.filter(
        ({ span, row }) =>
          y >= rowTop(row) && y < rowTop(row + 1) && x >= brush.x(span.start) - 2 && x <= brush.x(span.end) + 2,
      );
      const hit = best(under, ({ span }) => lengthOf(span));
      return hit && spanDetail(hit.span);
    },
  };
};

/** Each span as a dot at its start, as high as the logarithm of its length. @type {(alike: Span[]) => Track} */
export const durationTrack = (alike) => {
  const height = 58;
  const logOf = (/** @type {number} */ length) => Math.log(Math.max(length, 1e3));
  const [low, high] = [-1, 1].map((sign) => logOf(lengthOf(best(alike, (span) => sign * lengthOf(span)) ?? alike[0])));
  const heightOf = (/** @type {number} */ length) =>
    height - 6 - ((height - 12) * (logOf(length) - low)) / (high - low || 1);
  return {
    label: "each one's length (log)",
    height,
    session: "user",
    paint(brush, top) {
      const median = medianOf(alike[0]);
      fillBox(brush, "line", [brush.left, top + heightOf(median), brush.right - brush.left, 1]);
      for (const span of alike.filter(({ start }) => start >= brush.from && start <= brush.to)) {
        const size = standsOut(span) ? 7 : 3;
        fillBox(brush, spanColour(span), [
          brush.x(span.start) - size / 2,
          top + heightOf(lengthOf(span)) - size / 2,
          size,
          size,
        ]);
      }
      return `median ${durationText(median)}`;
    },
    probe(brush, x, y) {
      const distance = (/** @type {Span} */ span) => Math.hypot(brush.x(span.start) - x, heightOf(lengthOf(span)) - y);
      const nearest = best(alike, (span) => -distance(span));
      return nearest && distance(nearest) <= 2 * REACH ? spanDetail(nearest) : undefined;
    },
  };
};

/**
 * Labels the marks that have room on either side. Of those in one place, the last speaks.
 * @template {{time: number}} T
 * @param {Brush} brush
 * @param {T[]} marks those in view
 * @param {number} y
 * @param {(mark: T) => {text: string, colour: string, isBold?: boolean}} labelOf
 */
function labelMarks(brush, marks, y, labelOf) {
  let takenTo = brush.left;
  marks.forEach((mark, index) => {
    const x = brush.x(mark.time);
    const next = marks[index + 1] ? brush.x(marks[index + 1].time) : Infinity;
    if (next - x < 2) return;
    const [before, after] = [x - takenTo - 18, Math.min(next, brush.right) - x - 18];
    takenTo = x;
    if (Math.max(before, after) < LEAST_LABEL) return;
    const { text, ...style } = labelOf(mark);
    const toLeft = before > after && textWidth(brush, text) > after;
    const width = writeText(brush, text, {
      x: x + (toLeft ? -9 : 9),
      y,
      room: toLeft ? before : after,
      toLeft,
      ...style,
    });
    if (!toLeft) takenTo += width + 9;
  });
}

/** @template {{time: number}} T @param {T[]} marks @param {number} from @param {number} to */
const marksWithin = (marks, from, to) =>
  marks.slice(...[from, to].map((time) => firstFrom(marks, time, (mark) => mark.time)));

/** @template {{time: number}} T @param {Brush} brush @param {T[]} marks @param {number} x */
const markAt = (brush, marks, x) =>
  best(marksWithin(marks, brush.time(x - REACH), brush.time(x + REACH)), (mark) => -Math.abs(brush.x(mark.time) - x));

/** @param {Moment} moment */
const momentColour = (moment) => {
  if (moment.kind === "failure" || blamedMoments.has(moment)) return "alarm";
  return moment.kind === "exception" ? "caution" : "faint";
};

/** @type {(label: string, alike: Moment[]) => Track} */
export const momentTrack = (label, alike) => ({
  label,
  height: TALL + 2,
  session: "user",
  paint(brush, top) {
    const [shown, y] = [marksWithin(alike, brush.from, brush.to), top + TALL / 2 + 1];
    for (const moment of shown) {
      const x = brush.x(moment.time);
      const corners =
        moment.kind === "exception"
          ? [
              [x, y - 6],
              [x + 6, y + 5],
              [x - 6, y + 5],
            ]
          : [
              [x, y - 7],
              [x + 6, y],
              [x, y + 7],
              [x - 6, y],
            ];
      fillShape(brush, momentColour(moment), corners);
      if (moment === view.selected?.item) outline(brush, [x - 7, y - 8, 14, 16]);
    }
    labelMarks(brush, shown, y, (moment) => ({
      text: momentName(moment),
      colour: momentColour(moment),
      isBold: momentColour(moment) === "alarm",
    }));
  },
  probe(brush, x) {
    const moment = markAt(brush, alike, x);
    return moment && momentDetail(moment);
  },
});

/** The listed events of one type. @type {(alike: Row[], listed: TimeRange) => Track} */
export const eventTrack = (alike, listed) => ({
  label: alike[0].type.name.replace(/^[^/]*\/(?!\d+$)/, ""),
  height: TALL - 2,
  session: alike[0].type.session,
  paint(brush, top) {
    const shown = marksWithin(alike, brush.from, brush.to);
    for (const x of new Set(shown.map((row) => Math.round(brush.x(row.time)))))
      fillBox(brush, alike[0].type.session, [x - 1, top + 4, 2, TALL - 10]);
    const chosen = shown.find((row) => row === view.selected?.item);
    if (chosen) outline(brush, [brush.x(chosen.time) - 3, top + 2, 6, TALL - 6]);
    if (shown.length <= MOST_LABELLED)
      labelMarks(brush, shown, top + TALL / 2 - 1, (row) => ({ text: row.fields, colour: "faint" }));
    for (const [left, right] of [
      [whole.from, listed.from],
      [listed.to, whole.to],
    ].map((ends) => ends.map((time) => clampedX(brush, time)))) {
      if (right > left) hatch(brush, "line", [left, top, right - left, TALL - 2]);
      writeText(brush, "counted, but not listed", {
        x: left + 6,
        y: top + TALL / 2 - 1,
        room: right - left > 150 ? 150 : 0,
        colour: "faint",
      });
    }
  },
  probe(brush, x) {
    const row = markAt(brush, alike, x);
    return row && rowDetail(row);
  },
});
