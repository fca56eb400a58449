// One training point's way forward and back, in the engine's own numbers. Nothing is computed here.

import { css, signed } from "../colours.js";
import { byId, element, rebuild, setText } from "../dom.js";
import { short } from "../format.js";
import { session } from "../session.js";
import { inputNames } from "./data.js";

const MOST_TERMS = 3;
const parent = byId("trace");

export function drawTrace({ trace, chosen }) {
  if (!trace) {
    rebuild(parent, null, () => [element("p", {}, "There are no training points yet.")]);
    return;
  }
  const pointBox = byId("trace-tools").querySelector("input");
  pointBox.max = session.scene.train.length / 3;
  if (pointBox !== document.activeElement) pointBox.value = trace.row + 1;
  const lines = Object.entries(working(trace, chosen));
  const shape = [session.scene.sizes, inputNames(1), trace.layers.map(({ first }) => first), chosen.layer, chosen.unit];
  rebuild(parent, shape, () => [
    element("dl", { className: "working" }, ...lines.flatMap(([name]) => [element("dt", {}, name), element("dd")])),
    element("table", {}, ...trace.layers.map((layer, i) => layerTable(layer, i + 1, chosen))),
  ]);
  parent.querySelectorAll("dd").forEach((line, i) => setText(line, lines[i][1]));
  parent.querySelectorAll("tbody").forEach((body, i) => fill(body, trace.layers[i]));
}

const factor = (value) => (value < 0 ? `(${short(value)})` : short(value));

/** Σ u v written out. Of a long sum, the terms that matter most. */
function sum(us, vs) {
  const terms = Array.from(us, (u, i) => [u, vs[i]]);
  const isLong = terms.length > MOST_TERMS;
  if (isLong) terms.sort((a, b) => Math.abs(b[0] * b[1]) - Math.abs(a[0] * a[1])).splice(MOST_TERMS - 1);
  return terms.map((term) => term.map(factor).join(" × ")).join(" + ") + (isLong ? " + …" : "");
}

/** The equations for the chosen unit, with its numbers. */
function working(trace, { layer, unit, weights, bias }) {
  const { output, controls, settings } = session.scene;
  const { z, a, delta, first, gradients } = trace.layers[layer - 1];
  const [i, inputs, next] = [unit - 1, trace.layers[layer - 2]?.a ?? trace.x, trace.layers[layer]];
  const activation = next ? controls.activation.labels[settings.activation] : output;
  const from = Math.max(0, inputs.subarray(0, gradients[0].length).findIndex((value) => value !== 0));
  const back = next
    ? `(Σ w δ) σ′(z) = (${sum(trace.outgoing, next.delta)}) × ${factor(trace.slope)}`
    : outputError(trace, i, a[i]);
  const x = Array.from(trace.x, short).join(", ");
  const y = Number.isInteger(trace.y) ? trace.y : short(trace.y);
  return {
    "The point": `x = (${x}) and y = ${y}. Its loss is J = ${short(trace.loss)}.`,
    Forward:
      `z = Σ w a + b = ${sum(weights, inputs)} + ${factor(bias)} = ${short(z[i])}; ` +
      `a = ${activation}(z) = ${short(a[i])}`,
    Backward: `δ = ${back} = ${short(delta[i])}`,
    Gradient:
      `∂J/∂w = δ a = ${factor(delta[i])} × ${factor(inputs[from])} = ${short(gradients[i - first][from])} ` +
      `for the weight from ${inputNames(layer)[from]}. An update averages it over a batch.`,
  };
}

function outputError(trace, unit, a) {
  const { output, loss } = session.scene;
  const y = output === "softmax" ? Number(trace.y === unit) : trace.y;
  const difference = `${short(a)} − ${output === "identity" ? factor(y) : y}`;
  if (loss === "cross_entropy" || output === "identity") return `a − y = ${difference}`;
  return output === "sigmoid" ? `(a − y) σ′(z) = (${difference}) × ${short(trace.slope)}` : "Σ (a − y) ∂a/∂z";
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
