// Line charts, and the ticks of an axis.

import { begin, disc, label, polyline } from "./canvas.js";
import { LINE } from "./colours.js";
import { tick } from "./format.js";

const MARGIN = { left: 40, right: 12, top: 8, bottom: 32 };

/** About `most` round numbers from low to high. */
export function roundTicks(low, high, most = 5) {
  const power = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = power * [1, 2, 5, 10].find((factor) => (high - low) / (power * factor) <= most);
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, i) => (first + i) * step);
}

/** It spans the values and `covers`. A logarithmic axis stays `within` bounds, in whole decades unless `isTight`. */
function axis(values, { isLog = false, isTight = false, covers, within = [1e-30, 1e30] }, start, end) {
  const clamp = (value) => Math.min(Math.max(value, within[0]), within[1]);
  const warp = isLog ? (value) => Math.log10(clamp(value)) : (value) => value;
  let [low, high] = covers.map(warp);
  for (const value of values) [low, high] = [Math.min(low, warp(value)), Math.max(high, warp(value))];
  if (isLog && !isTight) [low, high] = [Math.floor(low), Math.ceil(high)];
  const ticks = roundTicks(low, high, isLog ? Math.min(6, high - low + 1e-9) : 5);
  return {
    ticks: isLog ? ticks.map((power) => 10 ** power) : ticks,
    place: (value) => start + ((warp(value) - low) / (high - low)) * (end - start),
  };
}

/** Each series has `points`, a `colour`, and a `width` and `dashes` or else `isDots`. */
export function drawChart(canvas, series, across, up) {
  const { context, width, height } = begin(canvas);
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  const finite = series.map(({ points }) => points.filter((point) => Number.isFinite(point[1])));
  const x = axis(finite.flat().map((point) => point[0]), across, left, right);
  const y = axis(finite.flat().map((point) => point[1]), up, bottom, top);
  context.fillStyle = "white";
  context.fillRect(left, top, right - left, bottom - top);
  for (const value of x.ticks) {
    polyline(context, [[x.place(value), top], [x.place(value), bottom]], LINE, 0.6);
    label(context, tick(value), x.place(value), bottom + 10);
  }
  for (const value of y.ticks) {
    polyline(context, [[left, y.place(value)], [right, y.place(value)]], LINE, 0.6);
    label(context, tick(value), left - 5, y.place(value), "right");
  }
  label(context, across.title, (left + right) / 2, height - 7);
  series.forEach(({ colour, width: lineWidth, dashes, isDots }, i) => {
    const places = finite[i].map((point) => [x.place(point[0]), y.place(point[1])]);
    if (isDots) for (const place of places) disc(context, ...place, 1.5, colour);
    else polyline(context, places, colour, lineWidth, dashes);
  });
}
