// CPU samples added up into a tree of calls, for some range of time and for the time before it.
import { data, framesOf, nameOf, samples, summary, timeOf } from "./model.js";

/** Stands for the callers in a stack that has none of the application's frames. */
const ELSEWHERE = { name: "(framework, runtime and system)", isOwn: false };
const NO_FRAMES = { name: "(no stack)", isOwn: false };

export const firstSampleTime = samples.reduce((first, sample) => Math.min(first, sample.from), Infinity);
/** A snapshot's user log goes on for a little longer than the samples do. */
export const samplingEnd = samples.reduce(
  (last, sample) => Math.max(last, sample.to),
  timeOf(summary.sessions.kernel?.last ?? summary.first),
);

/** Samples that were added up count in proportion. @type {(sample: Sample, range: TimeRange) => number} */
const shareWithin = (sample, { from, to }) => {
  if (sample.from >= from && sample.to <= to) return 1;
  return Math.max(0, Math.min(sample.to, to) - Math.max(sample.from, from)) / (sample.to - sample.from || 1);
};

/** Outermost first. In brief: the application's frames, and then what the last of them called. */
const pathOf = (/** @type {number} */ stack, /** @type {boolean} */ isBrief) => {
  const all = framesOf(stack).reverse();
  if (!all.length) return [NO_FRAMES];
  if (!isBrief) return all;
  const last = all.findLastIndex((frame) => frame.isOwn);
  const kept = all.filter((frame, at) => frame.isOwn || (last >= 0 && at === last + 1) || at === all.length - 1);
  // Places in a module that has no symbols are one frame.
  const named = kept.map(({ name, isOwn }) => ({ name: name.replace(/\+0x\w+$/, ""), isOwn }));
  const path = named.filter(({ name }, at) => name === kept[at].name || name !== named[at - 1]?.name);
  return last < 0 ? [ELSEWHERE, ...path] : path;
};

/** @type {(frame: Frame) => CallNode} */
const emptyNode = (frame) => ({ frame, count: 0, cpu: 0, cpuBefore: 0, children: new Map() });

/** @type {(parent: CallNode, frame: Frame) => CallNode} */
const childOf = (parent, frame) => {
  const child = parent.children.get(frame.name) ?? emptyNode(frame);
  parent.children.set(frame.name, child);
  return child;
};

/** @type {(node: CallNode, amounts: CallNode) => void} */
const addAmounts = (node, { count, cpu, cpuBefore }) => {
  node.count += count;
  node.cpu += cpu;
  node.cpuBefore += cpuBefore;
};

/** @param {SampleScope} scope */
function totalsByStack({ from, to, pid, takes }) {
  /** @type {Map<string, CallNode & {pid: Id, stack: number}>} */
  const totals = new Map();
  for (const sample of samples) {
    if (pid !== undefined && sample.pid !== pid) continue;
    const within = !takes || takes(sample) ? shareWithin(sample, { from, to }) : 0;
    const before = shareWithin(sample, { from: -Infinity, to: from - 1 });
    if (!within && !before) continue;
    const key = `${sample.pid} ${sample.stack}`;
    const total = totals.get(key) ?? { ...emptyNode(NO_FRAMES), pid: sample.pid, stack: sample.stack };
    totals.set(key, total);
    total.count += within * sample.count;
    total.cpu += within * sample.cpu;
    total.cpuBefore += before * sample.cpu;
  }
  return totals.values();
}

export const hasOwnSamples = [...new Set(samples.map((sample) => sample.stack))].some((stack) => {
  for (let at = stack; at >= 0; at = data.stacks[at][1]) if (data.frames[data.stacks[at][0]][1]) return true;
  return false;
});

/**
 * `root` has a child for each process. `methods` has one for each innermost method: the application's, if there is one.
 * @param {SampleScope} scope
 * @param {boolean} isBrief
 */
export function makeProfile(scope, isBrief) {
  const [root, methods] = [emptyNode({ name: "All", isOwn: false }), emptyNode(NO_FRAMES)];
  for (const total of totalsByStack(scope)) {
    const path = pathOf(total.stack, isBrief);
    let node = root;
    addAmounts(root, total);
    for (const frame of [{ name: nameOf(total.pid) || "other processes", isOwn: false }, ...path]) {
      node = childOf(node, frame);
      addAmounts(node, total);
    }
    addAmounts(childOf(methods, path.findLast((frame) => frame.isOwn) ?? path[path.length - 1]), total);
  }
  return { root, methods };
}
