// One unit up close: its heat map, and a box for each of its weights and its bias.

import { begin, shadedImage } from "../canvas.js";
import { typedNumber } from "../controls.js";
import { byId, element, rebuild } from "../dom.js";
import { session } from "../session.js";
import { inputNames } from "./data.js";

const form = byId("unit");
/** The box that is to get the focus once the unit is on show. 0 is the bias. */
let wanted = null;

export const isUnitOpen = () => !form.hidden;

export function openUnit({ layer, unit, input }) {
  wanted = input;
  setOpen(true);
  session.set({ layer, unit });
}

function setOpen(isOpen) {
  form.hidden = !isOpen;
  byId("open-unit").setAttribute("aria-expanded", isOpen);
  session.redraw();
}

function close() {
  setOpen(false);
  byId("open-unit").focus();
}

byId("open-unit").onclick = () => (isUnitOpen() ? close() : openUnit({ ...session.frame.chosen, input: 1 }));
byId("close-unit").onclick = close;
form.onkeydown = (event) => {
  if (event.key === "Escape") close();
};
form.onsubmit = (event) => event.preventDefault();

export function drawUnit(frame) {
  if (!isUnitOpen()) return;
  const { layer, unit, weights, bias } = frame.chosen;
  const { sizes } = session.scene;
  const { side, layers } = frame.heatMaps;
  const { context, width, height } = begin(byId("unit-map"));
  const shades = layers[layer].subarray((unit - 1) * side * side, unit * side * side);
  context.drawImage(shadedImage({ shades, side }), 0, 0, width, height);
  form.classList.toggle("at-left", layer > (sizes.length - 1) / 2);
  const names = ["bias", ...inputNames(layer).map((name) => `from ${name}`)];
  rebuild(byId("unit-weights"), [layer, unit, names], () => names.map((name, input) => box(name, layer, unit, input)));
  if (!session.isCurrent(frame)) return;
  const [layerBox, unitBox, ...boxes] = form.querySelectorAll("input");
  for (const [input, value, max] of [[layerBox, layer, sizes.length - 1], [unitBox, unit, sizes[layer]]]) {
    input.max = max;
    if (input !== document.activeElement) input.value = value;
  }
  [bias, ...weights].forEach((value, input) => {
    const isInUse = boxes[input] === document.activeElement && (frame.isPlaying || boxes[input].dataset.typing);
    if (!isInUse) boxes[input].value = Number(value?.toFixed(4));
  });
  boxes[wanted]?.select();
  boxes[wanted]?.focus();
  wanted = null;
}

function box(name, layer, unit, input) {
  const field = element("input", { type: "number", step: "any" });
  field.oninput = () => (field.dataset.typing = true);
  field.onchange = () => {
    delete field.dataset.typing;
    session.send({ do: "edit", layer, unit, input, value: typedNumber(field) });
  };
  return element("label", { className: "inline" }, name.replace("from unit", "from"), field);
}
