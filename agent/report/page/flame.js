// The flame graph, and the table of methods beside it.
import { button, byId, element, steadily, table } from "./dom.js";
import { countText, durationText, offsetText, percentText, plural } from "./format.js";
import { spanName, symptom } from "./incident.js";
import { data, origin, samples, summary, whole } from "./model.js";
import { firstSampleTime, hasOwnSamples, makeProfile, samplingEnd } from "./profile.js";
import { changeView, onViewChange, view } from "./view.js";
import { shownRequest } from "./waterfall.js";

/** A frame with less of the graph's width than this is not drawn until the reader zooms in. */
const THINNEST_SHARE = 0.003;
const LISTED_METHODS = 6;
/** With fewer samples, a frame's rise may be chance. */
const LEAST_FOR_A_RISE = 5;
const RISE_FACTOR = 2;
/** The time before must be this long to compare with. */
const LEAST_BEFORE = 2e8;

const scopeBox = /** @type {HTMLSelectElement} */ (byId("scope"));
const compareBox = /** @type {HTMLInputElement} */ (byId("compare"));
const everyFrameBox = /** @type {HTMLInputElement} */ (byId("every-frame"));
let isFlameDue = false;

/** @param {Span} span @returns {SampleScope} */
function scopeOfSpan(span) {
  const scope = { from: span.start, to: span.end, pid: span.pid };
  const isRequest = span.kind === "http.request";
  if (isRequest && data.has_turns && (data.has_every_thread || span.request === data.incident.request))
    return { ...scope, words: `of ${spanName(span)}`, takes: (sample) => sample.request === span.request };
  if (!isRequest && span.tid !== null && data.has_every_thread && span.kind !== "dotnet.gc.pause")
    return { ...scope, words: `of thread ${span.tid} during ${spanName(span)}`, takes: ({ tid }) => tid === span.tid };
  return { ...scope, words: `of the whole process during ${spanName(span)}` };
}

/** @returns {SampleScope} */
function currentScope() {
  const span = { selection: view.selected?.span, request: shownRequest() }[view.scope];
  if (span) return scopeOfSpan(span);
  const { from, to } = view.scope === "incident" ? data.incident : view;
  const range = { from: Math.max(from, whole.from), to: Math.min(to, whole.to) };
  const ends = [range.from, range.to].map((time) => offsetText(time - origin, (to - from || 1) / 100));
  return { ...range, words: `from ${ends.join(" to ")}` };
}

/** Of one core. @type {(node: CallNode, times: ProfileTimes) => number[]} */
const loadsOf = (node, { length, before }) => [node.cpu / length, before ? node.cpuBefore / before : NaN];

/** @type {(node: CallNode, times: ProfileTimes) => boolean} */
const hasRisen = (node, times) => {
  const [now, before] = loadsOf(node, times);
  return node.count >= LEAST_FOR_A_RISE && now >= RISE_FACTOR * before;
};

/** @param {CallNode} node @param {string[]} path @param {ProfileTimes} times */
function flameFrame(node, path, times) {
  const [now, before] = loadsOf(node, times);
  const frame = button("frame", node.frame.name, () => changeView({ flamePath: path }));
  frame.classList.toggle("own", node.frame.isOwn);
  frame.classList.toggle("risen", hasRisen(node, times));
  frame.title =
    `${node.frame.name}\n${plural(Math.round(node.count), "sample")}, ${percentText(now)} of a core` +
    (times.before ? `; ${percentText(before)} before` : "");
  return frame;
}

/** @type {(node: CallNode, path: string[], least: number, times: ProfileTimes) => HTMLElement} */
const flameBranch = (node, path, least, times) => {
  const called = [...node.children.values()].filter((child) => child.cpu > least).sort((a, b) => b.cpu - a.cpu);
  const branches = called.map((child) => {
    const branch = flameBranch(child, [...path, child.frame.name], least, times);
    branch.style.width = `${(100 * child.cpu) / node.cpu}%`;
    return branch;
  });
  return element("div", flameFrame(node, path, times), branches.length > 0 && element("div.called", ...branches));
};

/**
 * The frames above the one that is zoomed into have the whole width.
 * @type {(root: CallNode, times: ProfileTimes) => void}
 */
const drawGraph = (root, times) => {
  const above = [];
  let node = root;
  for (const name of view.flamePath) {
    const child = node.children.get(name);
    if (!child?.cpu) break;
    above.push(flameFrame(node, view.flamePath.slice(0, above.length), times));
    node = child;
  }
  const path = view.flamePath.slice(0, above.length);
  const hadFocus = byId("flame").contains(document.activeElement);
  byId("flame").replaceChildren(...above, flameBranch(node, path, THINNEST_SHARE * node.cpu, times));
  if (hadFocus) byId("flame").querySelectorAll("button")[above.length].focus({ preventScroll: true });
};

/** @type {(methods: CallNode, times: ProfileTimes) => HTMLElement} */
const methodTable = (methods, times) => {
  const busiest = [...methods.children.values()].filter((node) => node.cpu).sort((a, b) => b.cpu - a.cpu);
  return table(
    ["Innermost method", "#Samples", "#Of a core", ...(times.before ? ["#Before"] : [])],
    busiest.slice(0, LISTED_METHODS).map((node) => [
      element(hasRisen(node, times) ? "span.alarming" : node.frame.isOwn ? "span" : "span.faint", node.frame.name),
      countText(node.count),
      ...loadsOf(node, times)
        .slice(0, times.before ? 2 : 1)
        .map(percentText),
    ]),
  );
};

function drawFlame() {
  isFlameDue = false;
  const [scope, isBrief] = [currentScope(), hasOwnSamples && !everyFrameBox.checked];
  const { root, methods } = makeProfile(scope, isBrief);
  const before = scope.from - firstSampleTime;
  compareBox.disabled = before < LEAST_BEFORE;
  const times = {
    length: Math.max(Math.min(scope.to, samplingEnd) - scope.from, 1),
    before: compareBox.checked && !compareBox.disabled ? before : 0,
  };
  scopeBox.value = view.scope;
  scopeBox.options[2].disabled = !shownRequest();
  scopeBox.options[3].disabled = !view.selected?.span;
  byId("flame-scope").textContent = `${plural(Math.round(root.count), "sample")} ${scope.words}`;
  byId("flame-note").textContent = root.cpu
    ? "Callers are above, and width is CPU time. A click zooms in. " +
      (isBrief ? "Most frames of the framework are hidden. " : "") +
      (times.before ? `Red is at least twice as busy as in the ${durationText(before)} before.` : "")
    : "Nothing was seen running.";
  byId("methods").replaceChildren(root.cpu ? methodTable(methods, times) : "");
  if (root.cpu) drawGraph(root, times);
  else byId("flame").replaceChildren();
}

export function startFlame() {
  byId("flame-section").hidden = !samples.length;
  if (!samples.length) return;
  if (symptom?.type === "cpu" || summary.findings[0]?.kind === "cpu") byId("verdict").after(byId("flame-section"));
  everyFrameBox.parentElement?.toggleAttribute("hidden", !hasOwnSamples);
  scopeBox.addEventListener("change", () => changeView({ scope: scopeBox.value }));
  compareBox.addEventListener("change", drawFlame);
  everyFrameBox.addEventListener("change", () => {
    changeView({ flamePath: [] }, "frames");
    drawFlame();
  });
  onViewChange(() => {
    if (!isFlameDue) requestAnimationFrame(() => steadily(drawFlame));
    isFlameDue = true;
  });
  drawFlame();
}
