// The network view: puts its parts together.

import { byId, setPressed, setText } from "../dom.js";
import { counted } from "../format.js";
import { session } from "../session.js";
import { drawTrace } from "./backpropagation.js";
import { showData } from "./data.js";
import { drawDiagram } from "./diagram.js";
import { showPens } from "./drawing.js";
import { showLayers } from "./layers.js";
import { drawPlane, showLegend } from "./plane.js";
import { drawRace, showRace } from "./race.js";
import { drawUnit } from "./unit.js";

for (const button of byId("panels").children) button.onclick = () => session.set({ panel: button.dataset.panel });

export function showSettings() {
  const { panel } = session.settings;
  for (const button of byId("panels").children) setPressed(button, button.dataset.panel === panel);
  byId("diagram-panel").hidden = byId("diagram-tools").hidden = panel !== "diagram";
  byId("trace").hidden = byId("trace-tools").hidden = panel === "diagram";
  const loss = byId("loss").querySelector("select");
  Object.assign(loss, { value: session.scene.loss, disabled: !session.scene.classes.length });
  showData();
  showPens();
  showLayers();
  showLegend();
  showRace();
}

export function draw(frame) {
  drawPlane(frame);
  drawRace(frame);
  setText(byId("open-unit"), frame.nEdits ? `Edit weights (${frame.nEdits})` : "Edit weights");
  if (frame.heatMaps) {
    drawDiagram(frame);
    drawUnit(frame);
  } else {
    drawTrace(frame);
  }
}

export const counter = (frame) => `${counted(frame.steps, "update")}\n${counted(frame.epochs, "epoch")}`;
