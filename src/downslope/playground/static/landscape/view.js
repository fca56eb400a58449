// The landscape view: optimizers travelling over a contour map.

import { apart, begin, cross, disc, label, polyline } from "../canvas.js";
import { drawChart, roundTicks } from "../chart.js";
import { INK, RACERS } from "../colours.js";
import { showSegments, typedNumber } from "../controls.js";
import { byId, element, setText } from "../dom.js";
import { counted, short, tick } from "../format.js";
import { showLeader, showRacers } from "../racers.js";
import { session } from "../session.js";
import { rows } from "../wire.js";
import { reliefImage } from "./relief.js";

const LESSONS = {
  canyon:
    "The walls are a hundred times as curved as the floor. A rate that is safe on the walls makes SGD crawl along " +
    "the floor, and a larger one makes it zigzag. Momentum gathers speed along the floor. RMSProp and Adam scale " +
    "each axis on its own. Turn the canyon to see what that is worth.",
  saddle:
    "At the pass in the middle the ground is flat, though it is no minimum. SGD slides down to the pass and lingers. " +
    "RMSProp and Adam divide by the size of the gradient, so even a faint slope gives them a full step. Start at " +
    "x = 0 exactly, and none of them finds the way off.",
  rosenbrock:
    "The valley is easy to find and hard to follow, because it is narrow and it bends. Scaling each axis on its own " +
    "helps less here, since the valley does not run along one.",
};
const map = byId("map");
const startBoxes = [byId("start-x"), byId("start-y")];

map.onclick = ({ offsetX, offsetY }) => {
  const [left, right, bottom, top] = session.scene.bounds;
  const x = left + (offsetX / map.clientWidth) * (right - left);
  const y = top - (offsetY / map.clientHeight) * (top - bottom);
  session.set({ start: [x, y].map((value) => Number(value.toFixed(2))) });
  session.send({ do: "play" });
};
for (const box of startBoxes) box.onchange = () => session.set({ start: startBoxes.map(typedNumber) });

export function showSettings() {
  const { landscape, start, turn } = session.settings;
  showSegments(byId("terrains"), "landscape");
  setText(byId("formula"), `f(x, y) = ${session.scene.formula}`);
  setText(byId("terrain-lesson"), LESSONS[landscape]);
  byId("turn-lesson").hidden = !turn;
  startBoxes.forEach((box, axis) => (box.value = start[axis]));
  showRacers(byId("landscape-racers"), session.scene.usualRates, () => [element("p", { className: "standing" })]);
}

export function draw({ racers, steps, leader }) {
  drawMap(racers);
  showLeader(byId("landscape-racers"), leader);
  const standings = byId("landscape-racers").querySelectorAll(".standing");
  racers.forEach(({ values, diverged }, i) => {
    const text = diverged ? "Diverged" : `Height ${short(values.at(-1))}`;
    if (standings[i]) setText(standings[i], text);
  });
  const series = racers.map(({ values, diverged }, i) => ({
    ...RACERS[i],
    width: 2,
    isCrossed: diverged,
    points: Array.from(values, (value, step) => [step, value]),
  }));
  const across = { title: "steps", covers: [0, Math.max(100, steps)] };
  drawChart(byId("heights"), series, across, { covers: [0.01, 1], within: [1e-8, 1e6] });
}

function drawMap(racers) {
  const { context, width, height } = begin(map);
  const { bounds: [left, right, bottom, top], minima, controls, settings } = session.scene;
  const near = (pixels) => Math.min(1e5, Math.max(-1e5, pixels)); // Dashing a line of any length would never end.
  const place = ([x, y]) => [near(((x - left) / (right - left)) * width), near(((top - y) / (top - bottom)) * height)];
  context.drawImage(reliefImage(session.scene, Math.max(1, width), Math.max(1, height)), 0, 0, width, height);
  for (const x of roundTicks(left + 0.1, right - 0.1, 8)) label(context, tick(x), place([x, 0])[0], height - 9);
  for (const y of roundTicks(bottom + 0.2, top - 0.1, 6)) label(context, tick(y), 30, place([0, y])[1], "right");
  for (const minimum of minima) cross(context, ...place(minimum), 8, "white", 3);
  const paths = racers.map(({ points }) => rows(points, 2).map(place));
  paths.forEach((path, i) => {
    polyline(context, path, RACERS[i].colour, 1.4, racers[i].diverged ? [] : RACERS[i].dashes);
    for (const point of apart(path.slice(0, 400))) disc(context, ...point, 1.8, RACERS[i].colour);
  });
  const heads = paths.map((path) => path.at(-1));
  heads.forEach((head, i) => {
    disc(context, ...head, 8, "white");
    disc(context, ...head, 6.5, RACERS[i].colour);
  });
  namePlaces(heads).forEach(([x, y], i) => {
    label(context, controls.optimizers.item.labels[settings.optimizers[i]], x, y, "left", RACERS[i].colour);
  });
  label(context, "start", paths[0][0][0], paths[0][0][1] - 11, "center", INK);
}

/** Beside each head, and further down where that would run into an earlier name. */
function namePlaces(heads) {
  const places = [];
  for (let [x, y] of heads) {
    [x, y] = [x + 9, y + 14];
    while (places.some((other) => Math.abs(other[0] - x) < 64 && Math.abs(other[1] - y) < 12)) y += 3;
    places.push([x, y]);
  }
  return places;
}

export const counter = ({ steps }) => counted(steps, "step");
