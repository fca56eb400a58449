// Line charts, and the ticks of an axis.

import { begin, cross, disc, label, polyline } from "./canvas.js";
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

/**
 * It spans the values and `covers`. One that is `within` bounds is logarithmic, in whole decades.
 * One with a `knee` starts at 0, and turns from linear to logarithmic about there.
 */
function axis(values, { covers, within, knee }, start, end) {
  let warp = (value) => value;
  if (within) warp = (value) => Math.log10(Math.min(Math.max(value, within[0]), within[1]));
  if (knee) warp = (value) => Math.log10(value + knee);
  let [low, high] = covers.map(warp);
  for (const value of values) [low, high] = [Math.min(low, warp(value)), Math.max(high, warp(value))];
  if (within) [low, high] = [Math.floor(low), Math.ceil(high)];
  const powers = () => roundTicks(low, high, Math.min(6, high - low + 1e-9)).map((power) => 10 ** power);
  return {
    ticks: knee ? [0, ...powers().filter((value) => warp(value) <= high)] : within ? powers() : roundTicks(low, high),
    place: (value) => start + ((warp(value) - low) / (high - low)) * (end - start),
  };
}

/** Points that crowd into `grain` pixels give way to their mean, as more would be a scribble. */
function smoothed(places, grain, keepsEnd) {
  const columns = Map.groupBy(places.slice(1, keepsEnd ? -1 : undefined), ([x]) => Math.floor(x / grain));
  const mean = (group) => [0, 1].map((i) => group.reduce((sum, place) => sum + place[i], 0) / group.length);
  return [...places.slice(0, 1), ...Array.from(columns.values(), mean), ...(keepsEnd ? places.slice(-1) : [])];
}

/** Each series has `points`, a `colour`, and a `width` and `dashes` or else `isDots`. One that failed `isCrossed`. */
export function drawChart(canvas, series, across, up) {
  const { context, width, height } = begin(canvas);
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  const isShown = up.within ? (value) => !Number.isNaN(value) : Number.isFinite;
  const shown = series.map(({ points }) => points.filter((point) => isShown(point[1])));
  const x = axis(shown.flat().map((point) => point[0]), across, left, right);
  const y = axis(shown.flat().map((point) => point[1]), up, bottom, top);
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
  series.forEach(({ colour, width: lineWidth, dashes, isDots, isCrossed }, i) => {
    const places = shown[i].map((point) => [x.place(point[0]), y.place(point[1])]);
    if (isDots) for (const place of places) disc(context, ...place, 1.5, colour);
    else polyline(context, across.grain ? smoothed(places, across.grain, isCrossed) : places, colour, lineWidth, dashes);
    if (isCrossed && places.length) cross(context, ...places.at(-1), 4, colour, 2);
  });
}
