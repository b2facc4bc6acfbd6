// The range of time that the timeline shows, and the thing selected on it.
import { incidentRange } from "./incident.js";
import { whole } from "./model.js";

const NARROWEST = 1e3;
/** Room at each end, so that what lies at the very edge can be seen. */
const margin = Math.max((whole.to - whole.from) / 100, NARROWEST);
/** @type {(() => void)[]} */
const listeners = [];

/** @type {TimeRange} */
export const limits = { from: whole.from - margin, to: whole.to + margin };
/** @type {TimeRange & {selected?: Detail}} */
export const view = { ...limits };

/** @param {() => void} listener */
export function onViewChange(listener) {
  listeners.push(listener);
}

/** @param {TimeRange} range */
export function showRange({ from, to }) {
  const width = Math.min(Math.max(to - from, NARROWEST), limits.to - limits.from);
  view.from = Math.min(Math.max((from + to - width) / 2, limits.from), limits.to - width);
  view.to = view.from + width;
  for (const listener of listeners) listener();
}

/** @param {number} factor below 1 zooms in @param {number} [anchor] the time that stays in place */
export function zoomBy(factor, anchor) {
  const aim = view.selected?.from ?? 0;
  const fixed = anchor ?? (aim > view.from && aim < view.to ? aim : (view.from + view.to) / 2);
  showRange({ from: fixed - (fixed - view.from) * factor, to: fixed + (view.to - fixed) * factor });
}

/** @param {number} distance */
export function moveBy(distance) {
  showRange({ from: view.from + distance, to: view.to + distance });
}

/** @type {(range: TimeRange, share: number) => TimeRange} */
const widened = ({ from, to }, share) => ({ from: from - (to - from) * share, to: to + (to - from) * share });

export function showIncident() {
  showRange(widened(incidentRange(), 0.02));
}

/** @param {Detail | undefined} detail */
export function select(detail) {
  view.selected = detail;
  showRange(view);
}

/** Selects it and brings it into view. @param {Detail} detail */
export function reveal(detail) {
  view.selected = detail;
  const half = (view.to - view.from) / 2;
  showRange(detail.to > detail.from ? widened(detail, 0.3) : { from: detail.from - half, to: detail.from + half });
}
