// The reinforcement view: an agent in its world, its Q-values, and its returns.

import { begin, label, lineIcon } from "../canvas.js";
import { drawChart } from "../chart.js";
import { INK, RACERS } from "../colours.js";
import { showSegments } from "../controls.js";
import { byId, element, rebuild, setText } from "../dom.js";
import { count, counted, short } from "../format.js";
import { session } from "../session.js";
import { rows } from "../wire.js";
import * as cartPole from "./cart-pole.js";
import * as maze from "./maze.js";

const NAMES = { memory: "memory", target_every: "copy every", epsilon: "ε", gamma: "γ", rate: "rate", seed: "seed" };

/** Each has ACTIONS, LESSON and draw(frame). */
const world = () => (session.scene.maze ? maze : cartPole);

export function showSettings() {
  const { replay, target } = session.settings;
  showSegments(byId("worlds"), "world");
  byId("memory").querySelector("select").disabled = !replay;
  byId("target-every").querySelector("select").disabled = !target;
  byId("q-map-box").hidden = world() === maze;
  setText(byId("world-lesson"), world().LESSON);
  const runs = [session.scene.settings, ...session.scene.earlier.map(({ settings }) => settings)];
  const texts = runs.map((settings, i) => `${i ? "earlier" : "now"}: ${describe(settings, runs)}`);
  rebuild(byId("runs"), texts, () => texts.map((text, i) => element("span", {}, lineIcon(RACERS[i]), " ", text)));
}

/** The two switches, and whatever else differs among the runs. */
function describe(settings, runs) {
  const differing = Object.keys(NAMES).filter((name) => runs.some((run) => run[name] !== settings[name]));
  const switches = [`${settings.replay ? "" : "no "}replay`, `${settings.target ? "" : "no "}target`];
  return [...switches, ...differing.map((name) => `${NAMES[name]} ${settings[name]}`)].join(", ");
}

export function draw(frame) {
  world().draw(frame);
  drawBars(frame.q);
  drawReturns(frame, "training", [{ points: rows(frame.dots, 2), colour: "#0072b255", isDots: true }]);
  drawReturns(frame, "tests", []);
  const { rehearsal } = frame;
  const last = rehearsal?.last === null ? "" : `; last time ${count(rehearsal?.last ?? 0)}`;
  const caption = rehearsal
    ? `The policy so far, played in real time while training runs ahead. Return ${count(rehearsal.total)}${last}.`
    : "Training as it happens, random actions included.";
  setText(byId("stage-caption"), caption);
}

function drawBars(q) {
  const { context, width, height } = begin(byId("q-bars"));
  const [low, high] = [Math.min(0, ...q), Math.max(1e-6, ...q)];
  const place = (value) => 76 + ((value - low) / (high - low)) * (width - 136);
  const pitch = Math.min(30, height / q.length);
  world().ACTIONS.forEach((name, action) => {
    const [y, isBest] = [height / 2 + (action - (q.length - 1) / 2) * pitch, q[action] === Math.max(...q)];
    context.fillStyle = isBest ? INK : "#b4bdc8";
    context.fillRect(place(0), y - 0.35 * pitch, place(q[action]) - place(0), 0.7 * pitch);
    label(context, name, 68, y, "right", INK);
    label(context, short(q[action]), width - 4, y, "right", INK);
  });
}

/** `kind` is "training" or "tests". Earlier runs are shown as far as this one has come. */
function drawReturns(frame, kind, background) {
  const reach = Math.max(10_000, frame.steps);
  const lines = [frame, ...session.scene.earlier].map((run, i) => ({
    ...RACERS[i],
    width: 1.8,
    points: rows(run[kind], 2).filter(([step]) => step <= reach),
  }));
  const across = { title: "steps", covers: [0, reach] };
  drawChart(byId(`${kind}-returns`), [...background, ...lines.reverse()], across, { covers: [0, session.scene.best] });
}

export const counter = (frame) => `${counted(frame.steps, "step")}\n${counted(frame.episodes, "episode")}`;
