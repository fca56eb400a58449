// Choosing the data: a built-in set or a file, and the input features.

import { begin, disc } from "../canvas.js";
import { CLASSES, css, signed } from "../colours.js";
import { byId, element, rebuild, setPressed } from "../dom.js";
import { session } from "../session.js";
import { rows } from "../wire.js";
import { chooseFile, showFile } from "./file.js";

const OWN_DATA = { drawn: ["✎", "Draw"], file: ["↥", "CSV"] };

export function showData() {
  const { controls, previews } = session.scene;
  const { data } = session.settings;
  rebuild(byId("sets"), 0, () => Object.entries(controls.data.labels).map(setButton));
  for (const button of byId("sets").children) setPressed(button, button.value === data);
  byId("size").hidden = byId("noise").hidden = !previews[data];
  byId("classes").hidden = !(previews[data]?.hasClasses || data === "drawn");
  showFile();
  showFeatures();
}

function setButton([value, text]) {
  const onclick = () => (value === "file" ? chooseFile() : session.set({ data: value }));
  const [symbol, name] = OWN_DATA[value] ?? [];
  const picture = symbol ? element("span", { className: "symbol" }, symbol) : thumbnail(session.scene.previews[value]);
  picture.setAttribute("aria-hidden", true);
  return element("button", { value, onclick }, picture, name ?? text);
}

function thumbnail({ points, hasClasses }) {
  const canvas = element("canvas");
  const { context } = begin(canvas, 36, 36);
  for (const [x1, x2, y] of rows(points, 3)) {
    disc(context, 18 + 16 * x1, 18 - 16 * x2, hasClasses ? 0.9 : 1.8, css(hasClasses ? CLASSES[y] : signed(y)));
  }
  return canvas;
}

function showFeatures() {
  const { labels } = session.scene.controls.features.item;
  const toggle = (name) => {
    const isOn = (other) => session.settings.features.includes(other) !== (other === name);
    session.set({ features: Object.keys(labels).filter(isOn) });
  };
  rebuild(byId("features"), 0, () =>
    Object.entries(labels).map(([value, text]) => element("button", { value, onclick: () => toggle(value) }, text)),
  );
  const { features } = session.settings;
  for (const button of byId("features").children) {
    setPressed(button, features.includes(button.value));
    button.disabled = features.length === 1 && features[0] === button.value;
  }
}

/** The names of a layer's inputs. Layers count from 1. */
export function inputNames(layer) {
  const { controls, settings, sizes } = session.scene;
  if (layer === 1) return settings.features.map((name) => controls.features.item.labels[name]);
  return Array.from({ length: sizes[layer - 1] }, (_, unit) => `unit ${unit + 1}`);
}
