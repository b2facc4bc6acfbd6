// Tracks of amounts over time: event rates, CPU use and metrics.
import { fillBox } from "./brush.js";
import { SECOND, metricText, numberText } from "./format.js";
import { amountIn, best, nameOf, whenText } from "./model.js";

const COLUMN = 3;

/** The amount for each second, in the column at x. @type {(brush: Brush, series: Series, x: number) => number} */
const rateAt = (brush, series, x) => {
  const [from, to] = [brush.time(x), brush.time(x + COLUMN)];
  return (amountIn(series, from, to) * SECOND) / (to - from);
};

/**
 * Paints a column for every few pixels, and returns the highest rate.
 * With no least scale, heights go by the square root, so that one burst does not flatten the rest.
 * @param {Brush} brush
 * @param {Series} series
 * @param {{colour: string, top: number, height: number, leastScale?: number}} place
 */
export function paintRates(brush, series, { colour, top, height, leastScale = 0 }) {
  const rates = Array.from({ length: Math.floor((brush.right - brush.left) / COLUMN) }, (_, column) =>
    rateAt(brush, series, brush.left + column * COLUMN),
  );
  const peak = Math.max(...rates);
  rates.forEach((rate, column) => {
    const share = leastScale ? rate / Math.max(peak, leastScale) : Math.sqrt(rate / peak);
    const size = rate > 1e-9 ? Math.max(1, height * share) : 0;
    fillBox(brush, colour, [brush.left + column * COLUMN, top + height - size, COLUMN - 0.5, size], 0.85);
  });
  return peak;
}

/** @type {Record<string, {label: string, colour: string, session: string, leastScale?: number, text: (rate: number) => string}>} */
const MEASURES = {
  user: { label: "application events", colour: "user", session: "user", text: (rate) => `${numberText(rate)}/s` },
  kernel: { label: "kernel events", colour: "kernel", session: "kernel", text: (rate) => `${numberText(rate)}/s` },
  cpu: {
    label: "on a CPU",
    colour: "cpu",
    session: "kernel",
    leastScale: 1e6,
    text: (rate) => `${numberText(rate / 1e4)}%`,
  },
  samples: {
    label: "CPU samples",
    colour: "cpu",
    session: "kernel",
    leastScale: 50,
    text: (rate) => `${numberText(rate)}/s`,
  },
};

/** @param {string} measure @param {Series} series @param {string} [label] @returns {Track} */
export function rateTrack(measure, series, label = MEASURES[measure].label) {
  const { colour, session, leastScale, text } = MEASURES[measure];
  const height = colour === "cpu" ? 30 : 22;
  return {
    label,
    height,
    session,
    paint(brush, top) {
      const peak = paintRates(brush, series, { colour, top: top + 3, height: height - 4, leastScale });
      return peak > 1e-9 ? `peak ${text(peak)}` : "";
    },
    probe(brush, x) {
      const time = brush.time(x);
      return {
        from: time,
        to: time,
        title: `${label}: ${text(rateAt(brush, series, x - COLUMN / 2))}`,
        lines: [`at ${whenText(time)}`],
      };
    },
  };
}

/** @param {Metric} metric @returns {Track} */
export function metricTrack({ name, pid, points }) {
  const height = 40;
  const values = points.map(([, value]) => value);
  const [low, high] = [Math.min(0, ...values), Math.max(...values)];
  return {
    label: name.replace(/^counter\/[^/]*\//, ""),
    height,
    session: "user",
    paint(brush, top) {
      const { context } = brush;
      const corners = points.map(([time, value]) => [
        brush.x(time),
        top + height - 3 - ((height - 10) * (value - low)) / (high - low || 1),
      ]);
      context.beginPath();
      for (const [x, y] of corners) context.lineTo(x, y);
      Object.assign(context, { strokeStyle: brush.colours.metric, fillStyle: brush.colours.metric, lineWidth: 1.5 });
      context.stroke();
      context.lineTo(corners[corners.length - 1][0], top + height - 2);
      context.lineTo(corners[0][0], top + height - 2);
      context.globalAlpha = 0.14;
      context.fill();
      if (corners.length < 100) for (const [x, y] of corners) fillBox(brush, "metric", [x - 1.5, y - 1.5, 3, 3]);
      return `peak ${metricText(name, high)}`;
    },
    probe(brush, x) {
      const [time, value] = best(points, ([each]) => -Math.abs(brush.x(each) - x)) ?? points[0];
      return {
        from: time,
        to: time,
        title: `${name}: ${metricText(name, value)}`,
        lines: [`${nameOf(pid)} at ${whenText(time)}`],
      };
    },
  };
}
