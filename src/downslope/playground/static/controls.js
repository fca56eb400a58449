// Controls for settings, made from the server's description of each: its choices or its limits.

import { element, rebuild, setPressed } from "./dom.js";
import { count, percent } from "./format.js";
import { session } from "./session.js";

const READINGS = {
  speed: (value, stops) => (value === stops.at(-1) ? "full" : `${count(value)}/s`),
  test_share: percent,
  turn: (value) => `${value}°`,
};

/** Give each label with a data-setting under `root` its control, showing the present value. */
export function showControls(root) {
  for (const label of root.querySelectorAll("label[data-setting]")) {
    const name = label.dataset.setting;
    const about = session.scene.controls[name];
    const kind = label.dataset.as === "slider" ? slider : kindFor(about);
    kind(label, about, session.settings[name], (value, continuesDrag) => session.set({ [name]: value }, continuesDrag));
  }
}

function kindFor(about) {
  if (typeof about.default === "boolean") return checkbox;
  return about.labels || about.stops.length ? menu : numberBox;
}

function controlIn(label, tag, properties) {
  return label.querySelector(tag) ?? label.appendChild(element(tag, properties));
}

function menu(label, about, value, onChange) {
  showMenu(controlIn(label, "select"), choicesOf(about, value), value, onChange);
}

/** Pairs of a value and its text. A number from a link gets a place among the usual ones. */
export function choicesOf(about, value) {
  if (about.labels) return Object.entries(about.labels);
  return [...new Set([...about.stops, value])].sort((a, b) => a - b).map((stop) => [stop, String(stop)]);
}

export function showMenu(select, choices, value, onChange) {
  rebuild(select, choices, () => choices.map(([choice, text]) => element("option", { value: choice }, text)));
  select.value = value;
  select.onchange = () => onChange(choices[select.selectedIndex][0]);
}

function slider(label, about, value, onChange) {
  const reading = controlIn(label, "span", { className: "reading", "aria-hidden": true });
  const input = controlIn(label, "input", { type: "range", min: 0 });
  const read = (shown) => {
    reading.textContent = (READINGS[label.dataset.setting] ?? String)(shown, about.stops);
    input.setAttribute("aria-valuetext", reading.textContent);
  };
  input.max = about.stops.length - 1;
  input.value = about.stops.findIndex((stop) => stop >= value);
  input.oninput = () => {
    read(about.stops[input.value]);
    onChange(about.stops[input.value], "dragging" in input.dataset);
    input.dataset.dragging = "";
  };
  input.onchange = input.onpointerup = () => delete input.dataset.dragging;
  read(value);
}

function numberBox(label, about, value, onChange) {
  const input = controlIn(label, "input", { type: "number", min: about.least, max: about.most });
  input.value = value;
  input.onchange = () => onChange(typedNumber(input));
}

/** What is in a number box. An empty one goes to the server as text, which says what it needs. */
export const typedNumber = (input) => (input.value === "" ? "" : input.valueAsNumber);

function checkbox(label, _, value, onChange) {
  const input = controlIn(label, "input", { type: "checkbox" });
  input.checked = value;
  input.onchange = () => onChange(input.checked);
}

/** A row of buttons, one for each choice of a setting. */
export function showSegments(parent, name) {
  const choices = Object.entries(session.scene.controls[name].labels);
  rebuild(parent, choices, () =>
    choices.map(([value, text]) => element("button", { value, onclick: () => session.set({ [name]: value }) }, text)),
  );
  for (const button of parent.children) setPressed(button, button.value === session.settings[name]);
}
