// Drawing on canvases, in CSS pixels whatever the screen's density.

import { CLASSES, FAINT, css, signed, tint } from "./colours.js";

/** A cleared context, and the canvas's size. */
export function begin(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  const [columns, lines] = [width, height].map((size) => Math.max(1, Math.round(size * devicePixelRatio)));
  if (canvas.width !== columns || canvas.height !== lines) Object.assign(canvas, { width: columns, height: lines });
  const context = canvas.getContext("2d");
  context.reset();
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font: `11px ${FONT}`, textBaseline: "middle", lineJoin: "round" });
  return { context, width, height };
}

const FONT = getComputedStyle(document.body).fontFamily;

export function label(context, text, x, y, align = "center", colour = FAINT) {
  Object.assign(context, { textAlign: align, fillStyle: colour });
  context.fillText(text, x, y);
}

/** The points without those that lie within a pixel of the one before, which would only cost time. */
export function apart(points) {
  let last = null;
  return points.filter((point, i) => {
    const isNew = !last || i === points.length - 1 || Math.hypot(point[0] - last[0], point[1] - last[1]) >= 1;
    if (isNew) last = point;
    return isNew;
  });
}

export function polyline(context, points, colour, width = 1, dashes = []) {
  context.beginPath();
  for (const [x, y] of apart(points)) context.lineTo(x, y);
  Object.assign(context, { strokeStyle: colour, lineWidth: width });
  context.setLineDash(dashes);
  context.stroke();
  context.setLineDash([]);
}

export function disc(context, x, y, radius, colour) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fillStyle = colour;
  context.fill();
}

export function cross(context, x, y, reach, colour, width) {
  for (const lean of [-reach, reach]) polyline(context, [[x - reach, y - lean], [x + reach, y + lean]], colour, width);
}

/** The corners and the turn of each class's marker. The first is a circle. */
const SHAPES = [[16, 0], [4, 0.125], [3, 0.75], [4, 0], [3, 0.25], [5, 0.75]];

export function addMarker(context, shape, x, y, size) {
  const [corners, turn] = SHAPES[shape];
  const radius = size * (1 + 3.2 / corners ** 2);
  for (let corner = 0; corner <= corners; corner++) {
    const angle = 2 * Math.PI * (turn + corner / corners);
    context[corner ? "lineTo" : "moveTo"](x + radius * Math.cos(angle), y + radius * Math.sin(angle));
  }
}

/** A small canvas with one marker, for a legend or a button. */
export function markerIcon(shape, fill = css(CLASSES[shape]), edge = fill) {
  const canvas = Object.assign(document.createElement("canvas"), { className: "mark" });
  const { context } = begin(canvas, 14, 14);
  addMarker(context, shape, 7, 7, 4);
  Object.assign(context, { fillStyle: fill, strokeStyle: edge, lineWidth: 1.3 });
  context.fill();
  context.stroke();
  return canvas;
}

/** A small canvas with a piece of a curve. */
export function lineIcon({ colour, dashes }) {
  const canvas = Object.assign(document.createElement("canvas"), { className: "line" });
  canvas.setAttribute("aria-hidden", true);
  polyline(begin(canvas, 24, 12).context, [[0, 6], [24, 6]], colour, 3, dashes);
  return canvas;
}

const pixel = ([red, green, blue]) => new Uint32Array(Uint8Array.of(red, green, blue, 255).buffer)[0];
const palette = (colourOf) => Uint32Array.from({ length: 256 }, (_, byte) => pixel(colourOf((byte - 127.5) / 127.5)));
const palettes = (strength) => ({
  signed: palette((value) => signed(strength * value)),
  classes: CLASSES.map((colour) => palette((value) => tint(colour, strength * Math.abs(value)))),
});
const PALETTES = { full: palettes(1), pale: palettes(0.5) };

/** An image of shades, which are bytes for −1 to 1. With `classes`, each is the strength of that class's colour. */
export function shadedImage({ shades, classes, side }, strength = "full") {
  const image = new ImageData(side, shades.length / side);
  const pixels = new Uint32Array(image.data.buffer);
  const colours = PALETTES[strength];
  for (let i = 0; i < shades.length; i++) {
    pixels[i] = (classes ? colours.classes[classes[i]] : colours.signed)[shades[i]];
  }
  return toCanvas(image);
}

/** `drawImage` scales a canvas, but not raw pixels. */
export function toCanvas(image) {
  const canvas = new OffscreenCanvas(image.width, image.height);
  canvas.getContext("2d", { willReadFrequently: true }).putImageData(image, 0, 0);
  return canvas;
}
