// The strip above the timeline: the whole recording, with the range in view marked.
import { clampedX, fillBox, hatch, makeBrush, writeText } from "./brush.js";
import { byId } from "./dom.js";
import { durationText } from "./format.js";
import { lanes, sumOf, whole } from "./model.js";
import { firingTimes, gaps } from "./scene.js";
import { paintRates } from "./series_tracks.js";
import { limits, moveBy, showRange, view } from "./view.js";

const STRIP_HEIGHT = 32;
const strip = /** @type {HTMLCanvasElement} */ (byId("overview"));
const allEvents = sumOf(lanes.flatMap((lane) => [lane.kernel, lane.user, lane.samples]));

export function paintOverview() {
  const brush = makeBrush(strip, STRIP_HEIGHT + 6, limits);
  fillBox(brush, "band", [brush.left, 0, brush.right - brush.left, STRIP_HEIGHT]);
  writeText(brush, `all ${durationText(whole.to - whole.from)}`, {
    x: 8,
    y: STRIP_HEIGHT / 2,
    room: brush.left - 16,
    colour: "faint",
  });
  if (allEvents) paintRates(brush, allEvents, { colour: "kernel", top: 4, height: STRIP_HEIGHT - 4 });
  for (const { from, to, colour } of gaps) {
    hatch(brush, colour, [
      clampedX(brush, from),
      0,
      Math.max(clampedX(brush, to) - clampedX(brush, from), 2),
      STRIP_HEIGHT,
    ]);
  }
  for (const time of firingTimes) fillBox(brush, "alarm", [brush.x(time) - 1, 0, 2, STRIP_HEIGHT]);
  const [left, width] = [brush.x(view.from), Math.max(brush.x(view.to) - brush.x(view.from), 2)];
  fillBox(brush, "link", [left, 0, width, STRIP_HEIGHT], 0.12);
  brush.context.strokeStyle = brush.colours.link;
  brush.context.strokeRect(left, 0.5, width, STRIP_HEIGHT - 1);
  return brush;
}

/** A drag chooses a range, and a click moves the view there. */
export function listenToOverview() {
  /** @type {{x: number, brush: Brush} | undefined} */
  let grip;
  strip.addEventListener("pointerdown", (event) => {
    grip = { x: event.offsetX, brush: paintOverview() };
    strip.setPointerCapture(event.pointerId);
    moveBy(grip.brush.time(grip.x) - (view.from + view.to) / 2);
  });
  strip.addEventListener("pointermove", ({ offsetX }) => {
    if (!grip || Math.abs(offsetX - grip.x) < 4) return;
    showRange(
      { from: grip.brush.time(Math.min(grip.x, offsetX)), to: grip.brush.time(Math.max(grip.x, offsetX)) },
      "move",
    );
  });
  strip.addEventListener("lostpointercapture", () => {
    grip = undefined;
  });
}
