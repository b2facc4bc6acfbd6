// Paints the whole timeline: the axis, the tracks, what is missing from them, and the firings.
import { NARROW_CANVAS, clampedX, clipped, fillBox, hatch, makeBrush, textWidth, writeText } from "./brush.js";
import { MILLISECOND, countText, offsetText } from "./format.js";
import { abruptEnds, subjectSpan } from "./incident.js";
import { data, origin, summary, timeOf, whole } from "./model.js";
import { view } from "./view.js";

const AXIS_HEIGHT = 40;
const TICK_SPACING = 90;
const LABEL_HEIGHT = 16;

export const firingTimes = summary.firings.flatMap(({ time }) => (time ? [timeOf(time)] : []));

/**
 * Where a session's log is incomplete.
 * @type {(TimeRange & {session: string, pid?: Id, colour: string, text: string})[]}
 */
export const gaps = [
  ...Object.entries(summary.sessions).flatMap(([session, coverage]) => {
    const text = coverage?.wrapped ? `the ${session} log was overwritten` : `before the ${session} log begins`;
    return coverage ? [{ session, from: whole.from, to: timeOf(coverage.first), colour: "kernel", text }] : [];
  }),
  ...data.losses.map(({ session, from, to, where, count }) => ({
    session,
    from,
    to,
    colour: "alarm",
    text: `${count ? countText(count) : "some"} ${session} events lost (${where})`,
  })),
  ...abruptEnds.map(({ time, pid }) => ({
    session: "user",
    pid,
    from: time - 100 * MILLISECOND,
    to: time,
    colour: "alarm",
    text: "lost with the process",
  })),
].filter((gap) => gap.to > gap.from || gap.colour === "alarm");

/** @param {Track} track */
export const gapsOf = (track) =>
  gaps.filter(({ session, pid }) => session === track.session && (pid ?? track.pid) === track.pid);

/** @type {(brush: Brush, height: number) => void} */
const paintAxis = (brush, height) => {
  const least = brush.time(brush.left + TICK_SPACING) - brush.from;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * ([1, 2, 5].find((factor) => power * factor >= least) ?? 10);
  const first = Math.ceil((brush.from - origin) / step);
  for (let tick = first; tick <= Math.min((brush.to - origin) / step, first + 100); tick++) {
    const [x, text] = [Math.round(brush.x(origin + tick * step)), offsetText(tick * step, step)];
    fillBox(brush, "line", [x, AXIS_HEIGHT - 5, 1, height], 0.7);
    const start = Math.max(0, Math.min(x - textWidth(brush, text) / 2, brush.width - textWidth(brush, text)));
    writeText(brush, text, { x: start, y: AXIS_HEIGHT - 13, room: TICK_SPACING, colour: "faint" });
  }
  const caption = data.has_firing ? "from the firing" : "from the start";
  writeText(brush, caption, { x: 8, y: AXIS_HEIGHT - 13, room: brush.left - 40, colour: "faint" });
};

/** @type {(brush: Brush, track: Track, top: number, captioned: Set<object>) => void} */
const paintGaps = (brush, track, top, captioned) => {
  for (const gap of gapsOf(track).filter(({ from, to }) => to >= brush.from && from <= brush.to)) {
    const left = clampedX(brush, gap.from);
    const width = Math.max(clampedX(brush, gap.to) - left, gap.colour === "alarm" ? 3 : 0);
    hatch(brush, gap.colour, [left, top, width, track.height]);
    if (captioned.has(gap) || width < textWidth(brush, gap.text) + 12) continue;
    captioned.add(gap);
    writeText(brush, gap.text, {
      x: left + 6,
      y: top + 11,
      room: width,
      colour: gap.colour === "alarm" ? "alarm" : "faint",
    });
  }
};

/** @type {(brush: Brush, track: Track, top: number, scale: string) => void} */
const paintLabel = (brush, { label, height, isHeading, paint }, top, scale) => {
  const isAbove = brush.width < NARROW_CANVAS && !!paint;
  const y = isAbove ? top - LABEL_HEIGHT / 2 + 1 : top + Math.min(height, 24) / 2 + 0.5;
  const x = isHeading || isAbove ? 8 : 18;
  if (isHeading && paint) fillBox(brush, "line", [0, isAbove ? top - LABEL_HEIGHT : top, brush.width, 1]);
  else if (isHeading) fillBox(brush, "band", [0, top, brush.width, height]);
  const room = (paint && !isAbove ? brush.left : brush.right) - x - 8;
  const taken = writeText(brush, label, {
    x,
    y,
    room,
    colour: isHeading ? "ink" : "faint",
    isBold: isHeading && !paint,
  });
  const place = isAbove
    ? { x: brush.right, room: room - taken, toLeft: true }
    : { x: brush.right + 8, room: brush.width - brush.right - 8 };
  writeText(brush, scale, { ...place, y, colour: "faint" });
};

/** @type {(brush: Brush, height: number) => void} */
const paintFirings = (brush, height) => {
  const label = summary.kind === "trigger" || summary.kind === "test" ? "Rule fired" : "Saved";
  const width = textWidth(brush, label) + 18;
  for (const time of firingTimes.filter((each) => each >= brush.from && each <= brush.to)) {
    const x = Math.round(brush.x(time));
    fillBox(brush, "alarm", [x - 1, AXIS_HEIGHT - 5, time ? 1 : 2, height], time ? 0.5 : 0.8);
    if (time) continue;
    const left = Math.max(0, Math.min(x - width / 2, brush.width - width));
    fillBox(brush, "alarm", [left, 0, width, 18]);
    writeText(brush, label, { x: left + 6, y: 9.5, room: width, colour: "alarm-ink", isBold: true });
  }
};

/** @type {(brush: Brush, range: TimeRange, colour: string, opacity: number, height: number) => void} */
const paintBand = (brush, { from, to }, colour, opacity, height) => {
  const left = clampedX(brush, from);
  if (to >= brush.from && from <= brush.to)
    fillBox(brush, colour, [left, AXIS_HEIGHT, Math.max(clampedX(brush, to) - left, 2), height], opacity);
};

/**
 * Where each track's plot begins, and then the canvas's height.
 * @param {HTMLCanvasElement} canvas
 * @param {Track[]} tracks
 */
export function trackTops(canvas, tracks) {
  let y = AXIS_HEIGHT;
  const tops = tracks.map(({ height, paint }) => {
    y += height + (paint && canvas.clientWidth < NARROW_CANVAS ? LABEL_HEIGHT : 0);
    return y - height;
  });
  return [...tops, y + 4];
}

/** @param {HTMLCanvasElement} canvas @param {Track[]} tracks */
export function paintScene(canvas, tracks) {
  const tops = trackTops(canvas, tracks);
  const height = tops[tracks.length];
  const brush = makeBrush(canvas, height, view);
  const captioned = new Set();
  paintAxis(brush, height);
  if (subjectSpan) paintBand(brush, { from: subjectSpan.start, to: subjectSpan.end }, "alarm", 0.05, height);
  if (view.selected) paintBand(brush, view.selected, "link", view.selected.to > view.selected.from ? 0.1 : 0.6, height);
  paintFirings(brush, height);
  tracks.forEach((track, place) => {
    const scale = clipped(brush, [brush.left, tops[place], brush.right - brush.left, track.height], () => {
      paintGaps(brush, track, tops[place], captioned);
      return track.paint?.(brush, tops[place]) ?? "";
    });
    paintLabel(brush, track, tops[place], scale);
  });
  Object.assign(brush.context, { strokeStyle: brush.colours.ink, lineWidth: 2 });
  if (brush.selectedBox) brush.context.strokeRect(...brush.selectedBox);
  return brush;
}
