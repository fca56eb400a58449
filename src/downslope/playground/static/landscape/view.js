// The landscape view: optimizers travelling over a contour map.

import { apart, begin, disc, label, polyline } from "../canvas.js";
import { drawChart, roundTicks } from "../chart.js";
import { INK, RACERS } from "../colours.js";
import { showSegments, typedNumber } from "../controls.js";
import { byId, element, setText } from "../dom.js";
import { counted, short, tick } from "../format.js";
import { showRacers } from "../racers.js";
import { session } from "../session.js";
import { rows } from "../wire.js";
import { reliefImage } from "./relief.js";

const LESSONS = {
  canyon:
    "The walls are a hundred times as curved as the floor. A rate that is safe on the walls makes SGD crawl along " +
    "the floor, and a larger one makes it zigzag. Momentum gathers speed along the floor. RMSProp and Adam scale " +
    "each direction on its own.",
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
  const { landscape, start } = session.settings;
  showSegments(byId("terrains"), "landscape");
  setText(byId("formula"), `f(x, y) = ${session.scene.formula}`);
  setText(byId("terrain-lesson"), LESSONS[landscape]);
  startBoxes.forEach((box, axis) => (box.value = start[axis]));
  showRacers(byId("landscape-racers"), session.scene.usualRates, () => [element("p", { className: "standing" })]);
}

export function draw({ racers, steps }) {
  drawMap(racers);
  const standings = byId("landscape-racers").querySelectorAll(".standing");
  racers.forEach(({ values, diverged }, i) => {
    const text = diverged ? "Diverged: lower the rate" : `Height ${short(values.at(-1))}`;
    if (standings[i]) setText(standings[i], text);
  });
  const series = racers.map(({ values }, i) => ({
    ...RACERS[i],
    width: 2,
    points: Array.from(values, (value, step) => [step, value]),
  }));
  const across = { title: "steps", covers: [0, Math.max(100, steps)] };
  drawChart(byId("heights"), series, across, { isLog: true, covers: [0.01, 1], within: [1e-8, 1e6] });
}

function drawMap(racers) {
  const { context, width, height } = begin(map);
  const { bounds: [left, right, bottom, top], minima, controls, settings } = session.scene;
  const near = (pixels) => Math.min(1e5, Math.max(-1e5, pixels)); // Dashing a line of any length would never end.
  const place = ([x, y]) => [near(((x - left) / (right - left)) * width), near(((top - y) / (top - bottom)) * height)];
  context.drawImage(reliefImage(session.scene, Math.max(1, width), Math.max(1, height)), 0, 0, width, height);
  for (const x of roundTicks(left + 0.1, right - 0.1, 8)) label(context, tick(x), place([x, 0])[0], height - 9);
  for (const y of roundTicks(bottom + 0.2, top - 0.1, 6)) label(context, tick(y), 30, place([0, y])[1], "right");
  for (const [x, y] of minima.map(place)) {
    for (const lean of [-8, 8]) polyline(context, [[x - 8, y - lean], [x + 8, y + lean]], "white", 3);
  }
  const paths = racers.map(({ points }) => rows(points, 2).map(place));
  paths.forEach((path, i) => {
    polyline(context, path, RACERS[i].colour, 1.4, racers[i].diverged ? [] : RACERS[i].dashes);
    for (const point of apart(path.slice(0, 400))) disc(context, ...point, 1.8, RACERS[i].colour);
  });
  paths.forEach((path, i) => {
    disc(context, ...path.at(-1), 8, "white");
    disc(context, ...path.at(-1), 6.5, RACERS[i].colour);
    const name = controls.optimizers.item.labels[settings.optimizers[i]];
    label(context, name, path.at(-1)[0] + 8, path.at(-1)[1] + [-15, 15, -28, 28][i], "left", RACERS[i].colour);
  });
  label(context, "start", paths[0][0][0] - 12, paths[0][0][1], "right", INK);
}

export const counter = ({ steps }) => counted(steps, "step");
