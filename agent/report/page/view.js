// What the reader is looking at: the timeline's range, the selection, the waterfall's request and the flame graph's
// scope. Each step is an entry in the browser's history, so Back returns to the one before.
import { incidentRange, incidentRequest, requests } from "./incident.js";
import { whole } from "./model.js";

const NARROWEST = 1e3;
/** Room at each end, so that what lies at the very edge can be seen. */
const margin = Math.max((whole.to - whole.from) / 100, NARROWEST);
/** @type {(() => void)[]} */
const listeners = [];

/** @type {TimeRange} */
export const limits = { from: whole.from - margin, to: whole.to + margin };

/** @type {(range: TimeRange) => TimeRange} */
const fitted = ({ from, to }) => {
  const width = Math.min(Math.max(to - from, NARROWEST), limits.to - limits.from);
  const start = Math.min(Math.max((from + to - width) / 2, limits.from), limits.to - width);
  return { from: start, to: start + width };
};

/** @type {(range: TimeRange, share: number) => TimeRange} */
const widened = ({ from, to }, share) => fitted({ from: from - (to - from) * share, to: to + (to - from) * share });

/** @type {View} */
const opening = {
  ...widened(incidentRange(), 0.02),
  selected: undefined,
  request: incidentRequest,
  scope: "incident",
  flamePath: [],
};
export const view = { ...opening };

/** The history holds places in this list, and tells by `visit` those from before a reload. */
const steps = [opening];
const visit = Math.random();
let stepPlace = 0;
let lastGesture = "";

/** @param {() => void} listener */
export function onViewChange(listener) {
  listeners.push(listener);
}

/** @param {Partial<View>} changes @param {string} [gesture] a run of the same one is a single step */
export function changeView(changes, gesture = "") {
  if (Object.entries(changes).every(([key, value]) => Object(view)[key] === value)) return;
  if (changes.scope && changes.scope !== view.scope) view.flamePath = [];
  Object.assign(view, changes);
  if (!gesture || gesture !== lastGesture) history.pushState({ visit, place: ++stepPlace }, "");
  steps[stepPlace] = { ...view };
  lastGesture = gesture;
  for (const listener of listeners) listener();
}

addEventListener("popstate", ({ state }) => {
  stepPlace = state?.visit === visit ? state.place : 0;
  lastGesture = "";
  Object.assign(view, steps[stepPlace]);
  for (const listener of listeners) listener();
});

/** @param {TimeRange} range @param {string} [gesture] */
export function showRange(range, gesture) {
  changeView({ ...fitted(range), scope: view.scope === "selection" ? view.scope : "range" }, gesture);
}

/** @param {number} factor below 1 zooms in @param {number} [anchor] the time that stays in place */
export function zoomBy(factor, anchor) {
  const aim = view.selected?.from ?? 0;
  const fixed = anchor ?? (aim > view.from && aim < view.to ? aim : (view.from + view.to) / 2);
  showRange({ from: fixed - (fixed - view.from) * factor, to: fixed + (view.to - fixed) * factor }, "move");
}

/** @param {number} distance */
export function moveBy(distance) {
  showRange({ from: view.from + distance, to: view.to + distance }, "move");
}

export function showIncident() {
  changeView(opening);
}

/** The waterfall and the flame graph follow it. @param {Detail | undefined} detail @returns {Partial<View>} */
function selecting(detail) {
  const other = view.scope === "selection" ? "range" : view.scope;
  return {
    selected: detail,
    request: requests.get(detail?.request ?? 0) ?? view.request,
    scope: detail?.span ? "selection" : other,
  };
}

/** @param {Detail | undefined} detail */
export function select(detail) {
  changeView(selecting(detail));
}

/** Selects it and brings it into view. @param {Detail} detail @param {string} [gesture] */
export function reveal(detail, gesture) {
  const half = (view.to - view.from) / 2;
  const range = detail.to > detail.from ? widened(detail, 0.3) : { from: detail.from - half, to: detail.from + half };
  changeView({ ...selecting(detail), ...fitted(range) }, gesture);
}
