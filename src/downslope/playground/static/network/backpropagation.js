// One training point's way forward and back, in the engine's own numbers. Nothing is computed here.

import { css, signed } from "../colours.js";
import { byId, element, rebuild, setText } from "../dom.js";
import { short } from "../format.js";
import { session } from "../session.js";
import { inputNames } from "./data.js";
import { working } from "./working.js";

const [equations, table] = byId("trace").querySelectorAll("dl, table");

export function drawTrace({ trace, chosen }) {
  if (!trace) {
    rebuild(equations, false, () => [element("dt", {}, "There are no training points yet.")]);
    rebuild(table, null, () => []);
    return;
  }
  const pointBox = byId("trace-tools").querySelector("input");
  pointBox.max = session.scene.train.length / 3;
  if (pointBox !== document.activeElement) pointBox.value = trace.row + 1;
  const lines = Object.entries(working(trace, chosen));
  const shape = [session.scene.sizes, inputNames(1), trace.layers.map(({ first }) => first), chosen.layer, chosen.unit];
  rebuild(equations, true, () => lines.flatMap(([name]) => [element("dt", {}, name), element("dd")]));
  rebuild(table, shape, () => trace.layers.map((layer, i) => layerTable(layer, i + 1, chosen)));
  equations.querySelectorAll("dd").forEach((line, i) => setText(line, lines[i][1]));
  table.querySelectorAll("tbody").forEach((body, i) => fill(body, trace.layers[i]));
}

function layerTable({ z, first, gradients }, layer, chosen) {
  const names = inputNames(layer).slice(0, gradients[0].length).map((name) => name.replace("unit ", ""));
  const heads = [`Layer ${layer}`, "z", "a", "δ", ...names];
  const head = element("tr", { className: "layer" }, ...heads.map((text) => element("th", { scope: "col" }, text)));
  const note = element("td", { colSpan: 8, className: "hint" }, "∂J/∂w, by the input that the weight comes from");
  const above = element("tr", {}, element("td", { colSpan: 4, className: "hint" }, "δ is also ∂J/∂b"), note);
  const unitRow = (_, row) => {
    const unit = first + row + 1;
    const choose = element("button", { onclick: () => session.set({ layer, unit }) }, `unit ${unit}`);
    const className = layer === chosen.layer && unit === chosen.unit ? "unit chosen" : "unit";
    const cells = heads.slice(1).map(() => element("td"));
    return element("tr", { className }, element("th", { scope: "row" }, choose), ...cells);
  };
  const body = element("tbody", {}, ...(layer === 1 ? [above] : []), head, ...gradients.map(unitRow));
  if (gradients.length < z.length) {
    const unit = ((first + gradients.length) % z.length) + 1;
    const more = element("button", { onclick: () => session.set({ layer, unit }) }, `more of ${z.length}…`);
    body.append(element("tr", {}, element("th", {}, more)));
  }
  return body;
}

/** Each kind of number is coloured against the largest of its kind in the layer. */
function fill(body, { z, a, delta, first, gradients }) {
  const largest = (values) => Math.max(...Array.from(values, Math.abs));
  const scales = [z, a, delta, gradients.flatMap((row) => [...row])].map(largest);
  body.querySelectorAll("tr.unit").forEach((line, row) => {
    const values = [z[first + row], a[first + row], delta[first + row], ...gradients[row]];
    line.querySelectorAll("td").forEach((cell, column) => {
      setText(cell, short(values[column]));
      cell.style.background = css(signed((0.45 * values[column]) / scales[Math.min(column, 3)]));
    });
  });
}
