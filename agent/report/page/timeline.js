// The timeline's controls: mouse, touch and keyboard, the tooltip and the selection.
import { byId, element, stackList } from "./dom.js";
import { durationText, offsetText } from "./format.js";
import { isSlow, momentDetail, spanDetail, subjectSpan } from "./incident.js";
import { moments, origin, spans } from "./model.js";
import { listenToOverview, paintOverview } from "./overview.js";
import { AXIS_HEIGHT, gapsOf, paintScene } from "./scene.js";
import { canFoldLanes, makeTracks } from "./tracks.js";
import { limits, moveBy, onViewChange, reveal, select, showIncident, showRange, view, zoomBy } from "./view.js";

const TOOLTIP_FRAMES = 5;
const LEGEND = [
  ["alarm", "the incident"],
  ["slow", "unusually slow, or overlaps it"],
  ["span", "span"],
  ["cpu", "CPU"],
  ["user", "application"],
  ["kernel", "kernel"],
];

const plot = /** @type {HTMLCanvasElement} */ (byId("timeline"));
const everyLaneBox = /** @type {HTMLInputElement} */ (byId("every-lane"));
/** @type {Track[]} */
let tracks = [];
/** The one that painted last. @type {Brush} */
let plotBrush;
let isPaintDue = false;

export function paintTimeline() {
  isPaintDue = false;
  plotBrush = paintScene(plot, tracks);
  paintOverview();
}

/** @type {(detail: Detail, frames: number) => HTMLElement[]} */
const describeDetail = ({ title, lines, stack }, frames) => [
  element("strong", title),
  ...lines.map((line) => element("p.faint", line)),
  ...(stack?.length ? [stackList(stack.slice(0, frames))] : []),
];

function followView() {
  const width = view.to - view.from;
  byId("range").textContent =
    `${durationText(width)}, from ${[view.from, view.to].map((time) => offsetText(time - origin, width / 100)).join(" to ")}`;
  const described = view.selected ? element("div", ...describeDetail(view.selected, Infinity)) : element("div");
  if (described.textContent !== byId("selection").textContent) byId("selection").replaceChildren(...described.children);
  if (!isPaintDue) requestAnimationFrame(paintTimeline);
  isPaintDue = true;
}

/** @param {MouseEvent} event @returns {Detail | undefined} */
function detailAt({ offsetX: x, offsetY }) {
  let y = offsetY - AXIS_HEIGHT;
  const track = y >= 0 ? tracks.find(({ height }) => (y -= height) < 0) : undefined;
  if (!track) return undefined;
  if (x < plotBrush.left) return { from: NaN, to: NaN, title: track.label, lines: [] };
  const gap = gapsOf(track).find(({ from, to }) => x >= plotBrush.x(from) && x <= plotBrush.x(to) + 3);
  const detail = track.probe?.(plotBrush, x, y + track.height);
  if (!gap) return detail;
  return detail ? { ...detail, lines: [...detail.lines, gap.text] } : { ...gap, title: gap.text, lines: [] };
}

/** @param {MouseEvent} event */
function showTooltip(event) {
  const [tooltip, detail] = [byId("tooltip"), detailAt(event)];
  tooltip.hidden = !detail;
  if (!detail) return;
  tooltip.replaceChildren(...describeDetail(detail, TOOLTIP_FRAMES));
  tooltip.style.left = "0";
  const isLow = event.clientY + tooltip.offsetHeight + 24 > innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 24))}px`;
  tooltip.style.top = `${isLow ? event.clientY - tooltip.offsetHeight - 10 : event.clientY + 16}px`;
}

/** Until the timeline has been clicked, a plain wheel scrolls the page. @param {WheelEvent} event */
function turnWheel(event) {
  const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
  const isZoom = event.ctrlKey || event.metaKey || (document.activeElement === plot && event.offsetX >= plotBrush.left);
  if (isSideways) moveBy((event.deltaX * (view.to - view.from)) / plot.clientWidth);
  else if (isZoom) zoomBy(2 ** Math.max(-1, Math.min(1, event.deltaY / 200)), plotBrush.time(event.offsetX));
  if (isSideways || isZoom) event.preventDefault();
}

function listenToPointer() {
  /** @type {{x: number, hasMoved: boolean} | undefined} */
  let grip;
  plot.addEventListener("pointerdown", (event) => {
    grip = { x: event.clientX, hasMoved: false };
    plot.setPointerCapture(event.pointerId);
  });
  plot.addEventListener("pointermove", (event) => {
    if (!grip) return showTooltip(event);
    if (!grip.hasMoved && Math.abs(event.clientX - grip.x) < 4) return undefined;
    moveBy(((grip.x - event.clientX) * (view.to - view.from)) / (plotBrush.right - plotBrush.left));
    grip = { x: event.clientX, hasMoved: true };
    return byId("tooltip").toggleAttribute("hidden", true);
  });
  plot.addEventListener("pointerup", (event) => {
    if (grip && !grip.hasMoved) select(event.offsetX >= plotBrush.left ? detailAt(event) : undefined);
  });
  plot.addEventListener("lostpointercapture", () => {
    grip = undefined;
  });
  plot.addEventListener("pointerleave", () => {
    byId("tooltip").hidden = true;
  });
  plot.addEventListener("dblclick", (event) => {
    if (view.selected && view.selected.to > view.selected.from) reveal(view.selected);
    else zoomBy(1 / 4, plotBrush.time(event.offsetX));
  });
  plot.addEventListener("wheel", turnWheel, { passive: false });
}

/** Selects the next slow span or moment. @param {number} direction 1 or -1 */
function stepThrough(direction) {
  const stops = [
    ...spans
      .filter((span) => span === subjectSpan || isSlow(span))
      .map((span) => ({ time: span.start, detail: () => spanDetail(span) })),
    ...moments.map((moment) => ({ time: moment.time, detail: () => momentDetail(moment) })),
  ].sort((a, b) => direction * (a.time - b.time));
  const current = view.selected?.from ?? (direction > 0 ? view.from : view.to);
  const next = stops.find(({ time }) => direction * (time - current) > 0);
  if (next) reveal(next.detail());
}

/** @type {Record<string, () => void>} */
const KEY_ACTIONS = {
  "+": () => zoomBy(1 / 2),
  "=": () => zoomBy(1 / 2),
  "-": () => zoomBy(2),
  arrowleft: () => moveBy((view.from - view.to) / 5),
  arrowright: () => moveBy((view.to - view.from) / 5),
  n: () => stepThrough(1),
  p: () => stepThrough(-1),
  f: showIncident,
  0: () => showRange(limits),
  escape: () => select(undefined),
};

/** @param {KeyboardEvent} event */
function pressKey(event) {
  const action = KEY_ACTIONS[event.key.toLowerCase()];
  const isForTimeline = event.target === plot || (!event.key.startsWith("Arrow") && event.target !== byId("search"));
  if (!action || !isForTimeline || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

/** Scrolls to the timeline too. @param {Detail} detail */
export function showOnTimeline(detail) {
  reveal(detail);
  plot.focus({ preventScroll: true });
  byId("timeline-title").scrollIntoView();
}

/** The canvas lists its tracks for screen readers. */
function layOutTracks() {
  tracks = makeTracks(everyLaneBox.checked);
  plot.replaceChildren(element("ul", ...tracks.map((track) => element("li", track.label))));
  paintTimeline();
}

export function startTimeline() {
  for (const [id, key] of [
    ["zoom-in", "+"],
    ["zoom-out", "-"],
    ["zoom-incident", "f"],
    ["zoom-all", "0"],
  ]) {
    byId(id).addEventListener("click", KEY_ACTIONS[key]);
  }
  for (const [colour, meaning] of [...LEGEND, ["line", "hatched: not recorded, or lost if red"]]) {
    byId("legend").appendChild(element("span.key", meaning)).style.setProperty("--swatch", `var(--${colour})`);
    byId("legend").append(" ");
  }
  everyLaneBox.parentElement?.toggleAttribute("hidden", !canFoldLanes);
  everyLaneBox.addEventListener("change", layOutTracks);
  layOutTracks();
  document.addEventListener("keydown", pressKey);
  addEventListener("resize", followView);
  listenToPointer();
  listenToOverview();
  onViewChange(followView);
  showIncident();
}
