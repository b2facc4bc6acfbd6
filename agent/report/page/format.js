// Numbers and names as people read them.

export const MILLISECOND = 1e6;
export const SECOND = 1e9;

/** @type {[number, string][]} */
const TIME_UNITS = [
  [86400e9, "d"],
  [3600e9, "h"],
  [60e9, "min"],
  [SECOND, "s"],
  [MILLISECOND, "ms"],
  [1e3, "µs"],
];

/** @param {number} count */
export function countText(count) {
  return Math.round(count).toLocaleString("en-US");
}

/** @param {number} value */
export function numberText(value) {
  return Math.abs(value) >= 100 ? countText(value) : String(Number(value.toPrecision(3)));
}

/** @type {(count: number, noun: string, ending?: string) => string} */
export const plural = (count, noun, ending = "s") => `${countText(count)} ${noun}${count === 1 ? "" : ending}`;

/** @param {number} nanoseconds */
export function durationText(nanoseconds) {
  const [size, unit] = TIME_UNITS.find(([each]) => nanoseconds >= each) ?? [1, "ns"];
  return `${numberText(nanoseconds / size)} ${unit}`;
}

/**
 * A signed time, with the decimals needed to tell apart two that are `step` apart.
 * @param {number} nanoseconds
 * @param {number} step
 */
export function offsetText(nanoseconds, step) {
  const size = Math.max(Math.abs(nanoseconds), step);
  const [scale, unit] = size < SECOND / 10 && step > 1e3 ? [MILLISECOND, "ms"] : [SECOND, "s"];
  const decimals = Math.min(9, Math.max(0, Math.ceil(Math.log10(scale / step) - 1e-9)));
  const digits = (Math.abs(nanoseconds) / scale).toFixed(decimals);
  return Number(digits) === 0 ? "0" : `${nanoseconds < 0 ? "−" : "+"}${digits} ${unit}`;
}

/** @param {number} bytes */
function sizeText(bytes) {
  const power = Math.min(4, Math.max(0, Math.floor(Math.log2(Math.abs(bytes) || 1) / 10)));
  return `${numberText(bytes / 1024 ** power)} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}

/** @type {(name: string, value: number) => string} */
export const metricText = (name, value) => {
  if (/^(process|host)\.(memory|disk_free)$/.test(name)) return sizeText(value);
  return numberText(value) + (name.endsWith(".cpu") ? "%" : "");
};

/** @type {(name: string, pid: Id) => string} */
export const processText = (name, pid) => (pid === null ? name : `${name || "process"} (${pid})`);

/** @param {number} share */
export const percentText = (share) => `${share > 0 && share < 0.005 ? "<1" : countText(100 * share)}%`;
