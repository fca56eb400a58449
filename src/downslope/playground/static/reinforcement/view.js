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

/** Each has ACTIONS, LESSON, draw(frame) and verdict(frame). */
const world = () => (session.scene.maze ? maze : cartPole);

export function showSettings() {
  const { replay, target } = session.settings;
  showSegments(byId("worlds"), "world");
  showSegments(byId("policies"), "watch");
  byId("memory").querySelector("select").disabled = !replay;
  byId("target-every").querySelector("select").disabled = !target;
  byId("q-map-box").hidden = world() === maze;
  setText(byId("world-lesson"), world().LESSON);
  const runs = [session.scene.settings, ...session.scene.earlier.map(({ settings }) => settings)];
  const texts = runs.map((settings, i) => `${i ? "earlier" : "now"}: ${describe(settings, runs)}`);
  const entry = (text, i) => element("span", {}, lineIcon(RACERS[i]), " ", text, ...(i ? [forgetButton(i)] : []));
  rebuild(byId("runs"), texts, () => texts.map(entry));
}

function forgetButton(number) {
  const onclick = () => session.send({ do: "forget", run: number - 1 });
  return element("button", { "aria-label": `Remove earlier run ${number}`, onclick }, "×");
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
  drawReturns(frame, "training", frame.dots);
  drawReturns(frame, "tests", frame.tests);
  setText(byId("stage-verdict"), world().verdict(frame));
  setText(byId("stage-caption"), caption(frame));
  byId("policies").querySelector("[value=best]")?.toggleAttribute("disabled", !frame.best);
}

function caption({ rehearsal, best }) {
  if (!rehearsal) return "Training as it happens, random actions included.";
  const what = best?.isOnShow
    ? `The policy of step ${count(best.step)}, which Play and Step now move while training rests.`
    : "The policy so far, played in real time while training runs ahead.";
  return `${what} Return ${count(rehearsal.total)}${rehearsal.last === null ? "" : `; last time ${count(rehearsal.last)}`}.`;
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

/** `kind` is "training" or "tests". The axis is logarithmic, so that a young run shows beside a long one. */
function drawReturns(frame, kind, dots) {
  const background = { points: rows(dots, 2), colour: "#0072b255", isDots: true };
  const runs = [frame, ...session.scene.earlier];
  const lines = runs.map((run, i) => ({ ...RACERS[i], width: 1.8, points: rows(run[kind], 2) }));
  const across = { title: "steps", covers: [0, 10_000], knee: 1000, grain: 18 };
  drawChart(byId(`${kind}-returns`), [background, ...lines.reverse()], across, { covers: [0, session.scene.most] });
}

export const counter = (frame) => `${counted(frame.steps, "step")}\n${counted(frame.episodes, "episode")}`;
