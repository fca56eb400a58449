// The equations of backpropagation for one unit, with its numbers. A raised number in brackets is a layer.

import { short, shortTerms } from "../format.js";
import { session } from "../session.js";
import { inputNames } from "./data.js";

const MOST_TERMS = 3;

/** σ(z) and σ′(z). */
const FORMULAS = {
  identity: ["z", "1"],
  relu: ["max(0, z)", "1 if z > 0, else 0"],
  leaky_relu: ["max(0.01 z, z)", "1 if z > 0, else 0.01"],
  sigmoid: ["1 / (1 + e⁻ᶻ)", "σ(z) (1 − σ(z))"],
  tanh: ["tanh z", "1 − σ(z)²"],
  selu: ["1.051 z if z > 0, else 1.758 (eᶻ − 1)", "1.051 if z > 0, else 1.758 eᶻ"],
  gelu: ["z Φ(z), with the normal distribution Φ", "Φ(z) + z Φ′(z)"],
  silu: ["z s, with s = 1 / (1 + e⁻ᶻ)", "s + z s (1 − s)"],
  softplus: ["ln(1 + eᶻ)", "1 / (1 + e⁻ᶻ)"],
  sine: ["sin z", "cos z"],
  softmax: ["eᶻ / Σ eᶻ, over the layer's units", null],
};

const of = (symbol, layer) => `${symbol}⁽${"⁰¹²³⁴⁵⁶⁷"[layer]}⁾`;
const factor = (value, format = short) => (value < 0 ? `(${format(value)})` : format(value));

/** Σ u v + `rest`, written out. Of a long sum, the terms that matter most. */
function sum(us, vs, ...rest) {
  const pairs = Array.from(us, (u, i) => [u, vs[i]]);
  const values = [...pairs.map(([u, v]) => u * v), ...rest];
  const isLong = pairs.length > MOST_TERMS;
  const format = isLong ? short : shortTerms(values, values.reduce((total, value) => total + value));
  if (isLong) pairs.sort((a, b) => Math.abs(b[0] * b[1]) - Math.abs(a[0] * a[1])).splice(MOST_TERMS - 1);
  const written = (term) => term.map((value) => factor(value, format)).join(" × ");
  return [...pairs.map(written), ...(isLong ? ["…"] : []), ...rest.map((value) => written([value]))].join(" + ");
}

/** The lines, by their headings. */
export function working(trace, { layer, unit, weights, bias }) {
  const { output, settings } = session.scene;
  const { z, a, delta, first, gradients } = trace.layers[layer - 1];
  const [i, inputs, next] = [unit - 1, trace.layers[layer - 2]?.a ?? trace.x, trace.layers[layer]];
  const [sigma, slope] = FORMULAS[next ? settings.activation : output];
  const input = layer === 1 ? "x" : of("a", layer - 1);
  const from = Math.max(0, inputs.subarray(0, gradients[0].length).findIndex((value) => value !== 0));
  const back = next
    ? `(Σ w ${of("δ", layer + 1)}) σ′(z) = (${sum(trace.outgoing, next.delta)}) × ${factor(trace.slope)}`
    : outputError(trace, i, a[i], delta[i]);
  const x = Array.from(trace.x, short).join(", ");
  return {
    "The point": `x = (${x}) and y = ${target(trace)}. Its loss is J = ${lossFormula(trace)} = ${short(trace.loss)}.`,
    Activation: `σ(z) = ${sigma}${slope ? `, and σ′(z) = ${slope}` : ""}.`,
    Forward:
      `z = Σ w ${input} + b = ${sum(weights, inputs, bias)} = ${short(z[i])}; ` +
      `${of("a", layer)} = σ(z) = ${short(a[i])}`,
    Backward: `${of("δ", layer)} = ∂J/∂z = ${back} = ${short(delta[i])}`,
    Gradient:
      `∂J/∂w = ${of("δ", layer)} ${input} = ${factor(delta[i])} × ${factor(inputs[from])} = ` +
      `${short(gradients[i - first][from])} for the weight from ${inputNames(layer)[from]}. ` +
      "An update averages it over a batch.",
  };
}

/** Among several classes, y has a number for each output. */
function target({ layers, y }) {
  if (session.scene.output === "softmax") return `(${Array.from(layers.at(-1).a, (_, i) => Number(i === y)).join(", ")})`;
  return Number.isInteger(y) ? y : short(y);
}

function lossFormula({ layers, y }) {
  const { output, loss } = session.scene;
  const a = of("a", layers.length);
  if (loss === "squared_error") return `½ ${output === "softmax" ? "Σ " : ""}(${a} − y)²`;
  if (output === "softmax") return `−ln ${a} of unit ${y + 1}`;
  return y ? `−ln ${a}` : `−ln(1 − ${a})`;
}

function outputError(trace, unit, value, delta) {
  const { output, loss } = session.scene;
  const a = of("a", trace.layers.length);
  const y = output === "softmax" ? Number(trace.y === unit) : trace.y;
  const isPlain = loss === "cross_entropy" || output === "identity";
  const error = isPlain ? delta : value - y; // δ holds digits that a has lost, where it is nearly y.
  const format = shortTerms([y + error, y], error);
  const difference = `${format(y + error)} − ${output === "identity" ? factor(y, format) : y}`;
  if (isPlain) return `${a} − y = ${difference}`;
  return output === "sigmoid" ? `(${a} − y) σ′(z) = (${difference}) × ${short(trace.slope)}` : `Σ (${a} − y) ∂${a}/∂z`;
}
