// Choosing the data: a built-in set or a CSV file, and the input features.

import { begin, disc } from "../canvas.js";
import { CLASSES, css, signed } from "../colours.js";
import { showMenu } from "../controls.js";
import { byId, element, rebuild, setPressed } from "../dom.js";
import { showNotice } from "../notices.js";
import { session } from "../session.js";
import { rows } from "../wire.js";

const OWN_DATA = { drawn: ["✎", "Draw"], file: ["↥", "CSV"] };

byId("file").onchange = async ({ target }) => {
  const [file] = target.files;
  const limit = session.scene.maxUploadBytes;
  if (file.size > limit) showNotice(`${file.name} is over the limit of ${limit / 1e6} MB.`, "error");
  else session.send({ do: "upload", name: file.name }, await file.arrayBuffer());
  target.value = ""; // The same file can then be chosen again.
};

export function showData() {
  const { controls, previews } = session.scene;
  const { data } = session.settings;
  rebuild(byId("sets"), 0, () => Object.entries(controls.data.labels).map(setButton));
  for (const button of byId("sets").children) setPressed(button, button.value === data);
  byId("size").hidden = byId("noise").hidden = !previews[data];
  byId("classes").hidden = !(previews[data]?.hasClasses || data === "drawn");
  byId("for-file").hidden = data !== "file";
  if (data === "file") showColumns();
  showFeatures();
}

function setButton([value, text]) {
  const onclick = () => (value === "file" ? byId("file").click() : session.set({ data: value }));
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

function showColumns() {
  const { file } = session.scene;
  const row = (text) => element("label", { className: "inline" }, element("span", {}, text), element("select"));
  rebuild(byId("for-file"), file.name, () => [element("p", {}, file.name), ...["Across", "Up", "Predict"].map(row)]);
  byId("for-file").querySelectorAll("select").forEach((select, role) => {
    const choices = (role < 2 ? file.numeric : file.targets).map((column) => [column, file.columns[column]]);
    showMenu(select, choices, session.settings.columns[role], (column) => {
      const { columns } = session.settings; // A column that is already in use changes places.
      session.set({ columns: columns.map((used) => (used === column ? columns[role] : used)).with(role, column) });
    });
  });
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
