// Drawing on a canvas in CSS pixels, with time along x.

const COLOUR_NAMES = [
  "card",
  "band",
  "line",
  "ink",
  "faint",
  "link",
  "alarm",
  "caution",
  "span",
  "slow",
  "bar-ink",
  "alarm-ink",
  "user",
  "kernel",
  "cpu",
  "metric",
  "blamed",
];
/** For the tracks' names on the left, and their scales on the right. */
const GUTTERS = [210, 116];
const HATCH_SPACING = 7;
/** On a canvas narrower than this, a track's name and scale stand above it. */
export const NARROW_CANVAS = 700;

/** Sizes and clears the canvas. @type {(canvas: HTMLCanvasElement, height: number, range: TimeRange) => Brush} */
export const makeBrush = (canvas, height, { from, to }) => {
  canvas.style.height = `${height}px`;
  const width = canvas.clientWidth;
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const style = getComputedStyle(canvas);
  context.scale(devicePixelRatio, devicePixelRatio);
  context.font = `12px ${style.fontFamily}`;
  context.textBaseline = "middle";
  const [left, right] = width < NARROW_CANVAS ? [2, width - 2] : [GUTTERS[0], width - GUTTERS[1]];
  const scale = (right - left) / (to - from);
  return {
    context,
    width,
    left,
    right,
    from,
    to,
    colours: Object.fromEntries(COLOUR_NAMES.map((name) => [name, style.getPropertyValue(`--${name}`)])),
    x: (time) => left + (time - from) * scale,
    time: (x) => from + (x - left) / scale,
  };
};

/** @type {(brush: Brush, time: number) => number} */
export const clampedX = (brush, time) => Math.min(Math.max(brush.x(time), brush.left), brush.right);

/** @type {(brush: Brush, colour: string, box: number[], opacity?: number) => void} */
export const fillBox = ({ context, colours }, colour, [x, y, width, height], opacity = 1) => {
  context.globalAlpha = opacity;
  context.fillStyle = colours[colour];
  context.fillRect(x, y, width, height);
  context.globalAlpha = 1;
};

/** Marks what is selected. @type {(brush: Brush, box: number[]) => void} */
export const outline = (brush, [x, y, width, height]) => {
  brush.selectedBox = [x - 1, y - 1, width + 2, height + 2];
};

/** @type {(brush: Brush, colour: string, corners: number[][]) => void} */
export const fillShape = ({ context, colours }, colour, corners) => {
  context.fillStyle = colours[colour];
  context.beginPath();
  for (const [x, y] of corners) context.lineTo(x, y);
  context.fill();
};

/** @type {(brush: Brush, box: number[], paint: () => string) => string} */
export const clipped = ({ context }, [x, y, width, height], paint) => {
  context.save();
  context.beginPath();
  context.rect(x, y, width, height);
  context.clip();
  const result = paint();
  context.restore();
  return result;
};

/** @type {(brush: Brush, colour: string, box: number[]) => void} */
export const hatch = (brush, colour, box) => {
  clipped(brush, box, () => {
    const [{ context }, [x, y, width, height]] = [brush, box];
    fillBox(brush, colour, box, 0.08);
    context.globalAlpha = 0.35;
    context.strokeStyle = brush.colours[colour];
    context.beginPath();
    for (let at = x - height - ((x + y) % HATCH_SPACING); at < x + width; at += HATCH_SPACING) {
      context.moveTo(at, y + height);
      context.lineTo(at + height, y);
    }
    context.stroke();
    return "";
  });
};

/** @type {(brush: Brush, text: string) => number} */
export const textWidth = ({ context }, text) => context.measureText(text).width;

/**
 * Writes as much of the text as fits, and returns its width.
 * @param {Brush} brush
 * @param {string} text
 * @param {{x: number, y: number, room: number, colour: string, isBold?: boolean, toLeft?: boolean}} place
 */
export function writeText(brush, text, { x, y, room, colour, isBold, toLeft }) {
  const { context } = brush;
  const font = context.font;
  if (isBold) context.font = `600 ${font}`;
  let shown = text.slice(0, 200);
  while (shown.length > 3 && textWidth(brush, shown) > room) {
    shown = `${shown.slice(0, Math.max(1, Math.min(shown.length - 2, Math.floor((shown.length * room) / textWidth(brush, shown)))))}…`;
  }
  const width = textWidth(brush, shown) <= room ? textWidth(brush, shown) : 0;
  context.fillStyle = brush.colours[colour];
  if (width) context.fillText(shown, toLeft ? x - width : x, y);
  context.font = font;
  return width;
}
