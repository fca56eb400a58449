// Editing the hidden layers: how many there are, and the width of each.

import { typedNumber } from "../controls.js";
import { byId, element, rebuild } from "../dom.js";
import { counted } from "../format.js";
import { session } from "../session.js";

/** Where a layer stands across the diagram, as a share of its width. The inputs are layer 0. */
export const layerPosition = (layer, nLayers) => 0.11 + (0.81 * layer) / (nLayers - 1);

byId("fewer-layers").onclick = () => session.set({ layers: session.settings.layers.slice(0, -1) });
byId("more-layers").onclick = () => {
  const { layers } = session.settings;
  session.set({ layers: [...layers, layers.at(-1) ?? 4] });
};

export function showLayers() {
  const { layers } = session.settings;
  const about = session.scene.controls.layers;
  byId("depth").textContent = counted(layers.length, "hidden layer");
  byId("fewer-layers").disabled = layers.length === about.least;
  byId("more-layers").disabled = layers.length === about.most;
  rebuild(byId("widths"), layers.length, () => {
    const boxes = layers.map((_, layer) => widthBox(layer, about.item));
    const heads = [element("span", {}, "Inputs"), ...boxes, element("span", {}, "Output")];
    heads.forEach((head, layer) => (head.style.left = `${100 * layerPosition(layer, heads.length)}%`));
    return heads;
  });
  byId("widths").querySelectorAll("input").forEach((input, layer) => (input.value = layers[layer]));
}

function widthBox(layer, { least, most }) {
  const name = `Units in layer ${layer + 1}`;
  const onchange = ({ target }) => session.set({ layers: session.settings.layers.with(layer, typedNumber(target)) });
  return element("input", { type: "number", min: least, max: most, "aria-label": name, title: name, onchange });
}
