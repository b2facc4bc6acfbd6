// The timeline's controls: mouse, touch and keyboard, the tooltip and the selection.
import { button, byId, coloured, element, stackList } from "./dom.js";
import { durationText, offsetText } from "./format.js";
import { momentDetail, spanDetail, standsOut } from "./incident.js";
import { moments, origin, ownMethodOf, spans } from "./model.js";
import { listenToOverview, paintOverview } from "./overview.js";
import { gapsOf, paintScene, trackTops } from "./scene.js";
import { canFoldLanes, makeTracks } from "./tracks.js";
import { limits, moveBy, onViewChange, reveal, select, showIncident, showRange, view, zoomBy } from "./view.js";

const SCROLL_MARGIN = 24;
const LEGEND = [
  ["alarm", "the incident, or failed (✕)"],
  ["blamed", "cited by a finding"],
  ["slow", "unusually slow"],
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
/** From a click on the timeline until the pointer leaves it. Otherwise a plain wheel scrolls the page. */
let wheelZooms = false;
/** @type {Detail | undefined} */
let describedSelection;

export function paintTimeline() {
  isPaintDue = false;
  plotBrush = paintScene(plot, tracks);
  paintOverview();
}

/** @param {Detail} detail */
const describeDetail = ({ title, lines }) => [
  element("strong", title),
  ...lines.map((line) => element("p.faint", line)),
];

/** The panel is fixed to the window's foot, wherever the reader is. */
function describeSelection() {
  const [panel, detail] = [byId("selection"), view.selected];
  if (detail === describedSelection) return;
  describedSelection = detail;
  panel.replaceChildren(
    ...(detail
      ? [button("close", "Close", () => select(undefined)), ...describeDetail(detail), stackList(detail.stack ?? [])]
      : []),
  );
  document.body.style.marginBottom = document.documentElement.style.scrollPaddingBottom = `${panel.offsetHeight}px`;
}

/** Scrolls no further than is needed to see the selected thing above the panel. */
function scrollToSelected() {
  paintTimeline();
  const [, y, , height] = plotBrush.selectedBox ?? [0, 0, 0, SCROLL_MARGIN];
  const top = plot.getBoundingClientRect().top + y;
  const floor = innerHeight - byId("selection").offsetHeight;
  scrollBy(0, Math.min(top - SCROLL_MARGIN, Math.max(0, top + height + SCROLL_MARGIN - floor)));
}

function followView() {
  const width = view.to - view.from;
  byId("range").textContent =
    `${durationText(width)}, from ${[view.from, view.to].map((time) => offsetText(time - origin, width / 100)).join(" to ")}`;
  describeSelection();
  if (!isPaintDue) requestAnimationFrame(paintTimeline);
  isPaintDue = true;
}

/** @param {MouseEvent} event @returns {Detail | undefined} */
function detailAt({ offsetX: x, offsetY: y }) {
  const tops = trackTops(plot, tracks);
  const place = tracks.findIndex(({ height }, at) => y >= tops[at] && y < tops[at] + height);
  const track = tracks[place];
  if (!track) return undefined;
  if (x < plotBrush.left) return { from: NaN, to: NaN, title: track.label, lines: [] };
  const gap = gapsOf(track).find(({ from, to }) => x >= plotBrush.x(from) && x <= plotBrush.x(to) + 3);
  const detail = track.probe?.(plotBrush, x, y - tops[place]);
  if (!gap) return detail;
  return detail ? { ...detail, lines: [...detail.lines, gap.text] } : { ...gap, title: gap.text, lines: [] };
}

/** @param {MouseEvent} event */
function showTooltip(event) {
  const [tooltip, detail] = [byId("tooltip"), detailAt(event)];
  tooltip.hidden = !detail;
  if (!detail) return;
  const method = ownMethodOf(detail.stack ?? []);
  tooltip.replaceChildren(...describeDetail(detail), method ? element("code", method) : "");
  tooltip.style.left = "0";
  const isLow = event.clientY + tooltip.offsetHeight + 24 > innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tooltip.offsetWidth - 24))}px`;
  tooltip.style.top = `${isLow ? event.clientY - tooltip.offsetHeight - 10 : event.clientY + 16}px`;
}

/** @param {WheelEvent} event */
function turnWheel(event) {
  const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
  const isZoom = event.ctrlKey || event.metaKey || (wheelZooms && event.offsetX >= plotBrush.left);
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
    wheelZooms = true;
    if (!grip || grip.hasMoved) return;
    select(event.offsetX >= plotBrush.left ? detailAt(event) : undefined);
    if (view.selected?.item) scrollToSelected();
  });
  plot.addEventListener("lostpointercapture", () => {
    grip = undefined;
  });
  plot.addEventListener("pointerleave", () => {
    byId("tooltip").hidden = true;
    wheelZooms = false;
  });
  plot.addEventListener("dblclick", (event) => {
    if (view.selected && view.selected.to > view.selected.from) reveal(view.selected);
    else zoomBy(1 / 4, plotBrush.time(event.offsetX));
  });
  plot.addEventListener("wheel", turnWheel, { passive: false });
}

/** What stands out, in time order. */
const stops = [
  ...spans.filter(standsOut).map((span) => ({ time: span.start, item: span, detail: () => spanDetail(span) })),
  ...moments.map((moment) => ({ time: moment.time, item: moment, detail: () => momentDetail(moment) })),
].sort((a, b) => a.time - b.time);

/** @param {number} direction 1 or -1 */
function stepThrough(direction) {
  const place = stops.findIndex(({ item }) => item === view.selected?.item);
  const current = view.selected?.from ?? (direction > 0 ? view.from : view.to);
  const nearest =
    direction > 0 ? stops.find(({ time }) => time >= current) : stops.findLast(({ time }) => time <= current);
  const next = place < 0 ? nearest : stops[place + direction];
  if (!next) return;
  reveal(next.detail(), "step");
  scrollToSelected();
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
  const isTyping = event.target instanceof HTMLSelectElement || event.target === byId("search");
  if (!action || isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
}

/** Scrolls to the timeline too. @param {Detail} detail */
export function showOnTimeline(detail) {
  reveal(detail);
  wheelZooms = false;
  plot.focus({ preventScroll: true });
  plot.closest("section")?.scrollIntoView();
  scrollToSelected();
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
    byId("legend").append(coloured(element("span.key", meaning), colour));
  }
  everyLaneBox.parentElement?.toggleAttribute("hidden", !canFoldLanes);
  everyLaneBox.addEventListener("change", layOutTracks);
  layOutTracks();
  document.addEventListener("keydown", pressKey);
  addEventListener("resize", followView);
  listenToPointer();
  listenToOverview();
  onViewChange(followView);
  followView();
}
