// The square: the network's prediction everywhere, and the points on top of it.

import { addMarker, begin, label, markerIcon, polyline, shadedImage } from "../canvas.js";
import { roundTicks } from "../chart.js";
import { CLASSES, FAINT, INK, LINE, css, signed } from "../colours.js";
import { byId, element, rebuild } from "../dom.js";
import { plain, tick } from "../format.js";
import { session } from "../session.js";
import { rows } from "../wire.js";

const MARGIN = { near: 32, far: 2 };
const canvas = byId("plane");
/** The points and the axes, which change far less often than the prediction. */
const overlay = { canvas: element("canvas"), scene: null, width: 0 };
/** The place that the arrow keys move. */
export const cursor = { x1: 0, x2: 0 };

const side = () => canvas.clientWidth - MARGIN.near - MARGIN.far;
const placer = (size) => (x1, x2) => [MARGIN.near + ((x1 + 1) / 2) * size, MARGIN.far + ((1 - x2) / 2) * size];

export function coordinatesAt({ offsetX, offsetY }) {
  return [(2 * (offsetX - MARGIN.near)) / side() - 1, 1 - (2 * (offsetY - MARGIN.far)) / side()];
}

export function drawPlane(frame) {
  const { context, width, height } = begin(canvas);
  const place = placer(side());
  if (session.scene.train.length) {
    context.drawImage(shadedImage(frame.racers[frame.racer].surface, "pale"), ...place(-1, 1), side(), side());
  }
  if (overlay.scene !== session.scene || overlay.width !== width) {
    Object.assign(overlay, { scene: session.scene, width });
    const fresh = begin(overlay.canvas, width, height).context;
    drawAxes(fresh, place, height);
    drawPoints(fresh, place);
  }
  context.drawImage(overlay.canvas, 0, 0, width, height);
  if (frame.trace) ring(context, place(...session.scene.train.subarray(3 * frame.trace.row, 3 * frame.trace.row + 2)));
  if (canvas.matches(":focus-visible")) ring(context, place(cursor.x1, cursor.x2));
}

function ring(context, [x, y]) {
  context.beginPath();
  context.arc(x, y, 8, 0, 2 * Math.PI);
  Object.assign(context, { strokeStyle: INK, lineWidth: 2.5 });
  context.stroke();
}

function drawAxes(context, place, height) {
  const { names, ranges } = session.scene;
  const corners = [[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]];
  polyline(context, corners.map((corner) => place(...corner)), LINE);
  for (const axis of [0, 1]) {
    const [low, high] = ranges[axis];
    context.save();
    if (axis === 1) context.transform(0, -1, 1, 0, 0, height); // The same drawing, turned upright.
    const [tickLine, nameLine] = axis === 0 ? [height - 22, height - 8] : [23, 8];
    for (const value of roundTicks(low, high, 4)) {
      const share = (value - low) / (high - low);
      const align = share < 0.04 ? "left" : share > 0.96 ? "right" : "center";
      label(context, tick(value), MARGIN.near + share * side(), tickLine, align);
    }
    label(context, fitted(context, names[axis], side()), MARGIN.near + side() / 2, nameLine, "center", INK);
    context.restore();
  }
}

function fitted(context, name, room) {
  let [text, nKept] = [name, Math.min(name.length, 120)];
  while (nKept > 0 && context.measureText(text).width > room) text = `${name.slice(0, --nKept)}…`;
  return text;
}

function drawPoints(context, place) {
  const { train, test, classes } = session.scene;
  const size = Math.min(3.2, side() / Math.sqrt(train.length + test.length) / 2.6 + 0.3);
  for (const points of [train, test]) {
    for (const [x1, x2, y] of rows(points, 3)) {
      const colour = css(classes.length ? CLASSES[y] : signed(y));
      context.beginPath();
      addMarker(context, classes.length ? y : 0, ...place(x1, x2), size);
      const edge = points === test ? INK : classes.length ? "white" : "#9aa4b0";
      Object.assign(context, { fillStyle: colour, strokeStyle: edge, lineWidth: points === test ? 1 : 0.6 });
      context.fill();
      context.stroke();
    }
  }
}

export function showLegend() {
  const { classes, names, ranges } = session.scene;
  const entry = (icon, text) => element("span", {}, icon, text);
  const height = (end) => entry(markerIcon(0, css(signed(2 * end - 1))), `${names[2]} = ${plain(ranges[2][end])}`);
  rebuild(byId("legend"), [classes, names, ranges], () => [
    ...(classes.length ? classes.map((name, shape) => entry(markerIcon(shape), name)) : [0, 1].map(height)),
    entry(markerIcon(0, "white", FAINT), "test point"),
  ]);
}
