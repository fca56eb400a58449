// Drawing points on the square, with the pointer or the keyboard.

import { markerIcon } from "../canvas.js";
import { byId, element, rebuild, setPressed } from "../dom.js";
import { count } from "../format.js";
import { showNotice } from "../notices.js";
import { session } from "../session.js";
import { coordinatesAt, cursor } from "./plane.js";

const SPACING = 7; // hundredths, between the points of a stroke
const MOVES = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const canvas = byId("plane");
let pen = 0;
let isInStroke = false;

const isDrawing = () => session.settings.data === "drawn";

export function showPens() {
  const { classes } = session.scene;
  byId("for-drawn").hidden = !isDrawing();
  canvas.classList.toggle("drawing", isDrawing());
  canvas.tabIndex = isDrawing() ? 0 : -1;
  canvas.setAttribute("role", isDrawing() ? "application" : "img");
  if (!isDrawing()) return;
  pen = Math.min(pen, classes.length - 1);
  const button = (name, shape) =>
    element("button", { "aria-label": `Draw ${name}`, onclick: () => choosePen(shape) }, markerIcon(shape), `${shape}`);
  rebuild(byId("pens"), classes, () => classes.map(button));
  [...byId("pens").children].forEach((choice, shape) => setPressed(choice, shape === pen));
}

function choosePen(shape) {
  pen = shape;
  showPens();
}

function addPoint(coordinates) {
  const [x1, x2] = coordinates.map((value) => Math.round(100 * value));
  const { drawn } = session.settings;
  const limit = session.scene.controls.drawn.most;
  if (!isDrawing() || Math.max(Math.abs(x1), Math.abs(x2)) > 100) return;
  if (isInStroke && Math.hypot(x1 - drawn.at(-3), x2 - drawn.at(-2)) < SPACING) return;
  if (drawn.length >= limit) {
    showNotice(`That is ${count(limit / 3)} points, which is the limit.`, "error");
    return;
  }
  session.set({ drawn: [...drawn, x1, x2, pen] }, isInStroke);
  isInStroke = true;
}

function beginStroke(coordinates) {
  isInStroke = false;
  addPoint(coordinates);
}

canvas.onpointerdown = (event) => beginStroke(coordinatesAt(event));
canvas.onpointermove = (event) => {
  if (event.buttons === 1) addPoint(coordinatesAt(event));
};
canvas.onfocus = canvas.onblur = () => session.redraw();
canvas.onkeydown = (event) => {
  if (event.key === "Enter" || event.key === " ") {
    beginStroke([cursor.x1, cursor.x2]);
  } else if (MOVES[event.key]) {
    const moved = (from, axis) => Math.min(1, Math.max(-1, from + 0.1 * MOVES[event.key][axis]));
    Object.assign(cursor, { x1: moved(cursor.x1, 0), x2: moved(cursor.x2, 1) });
    session.redraw();
  } else {
    return;
  }
  event.preventDefault();
};

byId("clear").onclick = () => session.set({ drawn: [] });
