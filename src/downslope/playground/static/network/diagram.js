// The network as a diagram: a heat map for each unit, and a line for each weight.

import { begin, label, shadedImage } from "../canvas.js";
import { INK, LINE, css, ofSign } from "../colours.js";
import { byId, setText } from "../dom.js";
import { short } from "../format.js";
import { session } from "../session.js";
import { rows } from "../wire.js";
import { inputNames } from "./data.js";
import { layerPosition } from "./layers.js";
import { isUnitOpen, openUnit } from "./unit.js";

const LARGEST_TILE = 56;
const canvas = byId("diagram");
/** What was last drawn, for the pointer: each layer's tiles, and the lines. */
let tiles = [];
let lines = [];
let pointer = null;

/** The squares of one layer, in as many columns as makes them largest. */
function layOut(nUnits, centre, room, height) {
  const pitchWith = (nColumns) => Math.min(LARGEST_TILE, room / nColumns, height / Math.ceil(nUnits / nColumns));
  let nColumns = 1;
  for (let tried = 2; nUnits > 12 && tried <= 8; tried++) {
    if (pitchWith(tried) > pitchWith(nColumns)) nColumns = tried;
  }
  const [pitch, nRows] = [pitchWith(nColumns), Math.ceil(nUnits / nColumns)];
  const down = nColumns === 1 ? Math.min(height / nRows, 1.5 * pitch) : pitch;
  const size = Math.max(2, Math.floor(pitch - (pitch > 20 ? 4 : 2)));
  return Array.from({ length: nUnits }, (_, unit) => ({
    x: Math.round(centre + ((unit % nColumns) - (nColumns - 1) / 2) * pitch - size / 2),
    y: Math.round(4 + height / 2 + (Math.floor(unit / nColumns) - (nRows - 1) / 2) * down - size / 2),
    size,
  }));
}

export function drawDiagram(frame) {
  const { context, width, height } = begin(canvas);
  const { sizes } = session.scene;
  const room = Math.min(0.6 * width * (layerPosition(1, sizes.length) - layerPosition(0, sizes.length)), 170);
  tiles = sizes.map((nUnits, layer) => layOut(nUnits, width * layerPosition(layer, sizes.length), room, height - 8));
  lines = frame.links.flatMap((links, before) =>
    rows(links, 3).map(([source, unit, weight]) => {
      const [from, to] = [tiles[before][source], tiles[before + 1][unit]];
      const ends = [from.x + from.size, from.y + from.size / 2, to.x, to.y + to.size / 2];
      return { layer: before + 1, unit: unit + 1, input: source + 1, weight, ends };
    }),
  );
  const target = pointer && targetAt(pointer);
  for (const line of lines) drawLine(context, line, line === target, frame.links[line.layer - 1].length > 300);
  const { side, layers } = frame.heatMaps;
  tiles.forEach((layer, number) => {
    const isClasses = number === tiles.length - 1 && session.scene.output === "softmax";
    const classes = isClasses ? layers[number].map((_, i) => i / side ** 2) : null;
    drawTiles(context, layer, { shades: layers[number], side, classes });
  });
  inputNames(1).forEach((name, i) => {
    label(context, name, tiles[0][i].x - 5, tiles[0][i].y + tiles[0][i].size / 2, "right", INK);
  });
  if (isUnitOpen()) outline(context, tiles[frame.chosen.layer][frame.chosen.unit - 1], INK, 2.5);
  canvas.style.cursor = target ? "pointer" : "";
  setText(byId("diagram-hint"), hint(target, sizes));
}

function drawLine(context, { weight, ends: [x0, y0, x1, y1] }, isTarget, isCrowded) {
  const strength = Math.tanh(Math.abs(weight) / 2.5);
  context.beginPath();
  context.moveTo(x0, y0);
  context.lineTo(x1, y1);
  context.strokeStyle = isTarget ? INK : css(ofSign(weight), 0.15 + 0.7 * strength);
  context.lineWidth = isTarget ? 3 : 0.5 + (isCrowded ? 1 : 3) * strength;
  context.stroke();
}

function drawTiles(context, layer, maps) {
  const { side } = maps;
  const strip = shadedImage(maps); // The units' maps, one below the other.
  layer.forEach(({ x, y, size }, unit) => {
    context.drawImage(strip, 0, unit * side + 0.5, side, side - 1, x, y, size, size);
    outline(context, { x, y, size }, size > 16 ? "#8793a1" : LINE, 1);
  });
}

function outline(context, { x, y, size }, colour, width) {
  Object.assign(context, { strokeStyle: colour, lineWidth: width });
  context.strokeRect(x - 0.5, y - 0.5, size + 1, size + 1);
}

function hint(target, sizes) {
  if (target?.input) {
    const from = inputNames(target.layer)[target.input - 1];
    const to = `unit ${target.unit} of layer ${target.layer}`;
    return `The weight from ${from} to ${to} is ${short(target.weight)}. Click to edit it.`;
  }
  if (target) return `Unit ${target.unit} of layer ${target.layer}. Click to see it larger and edit its weights.`;
  const nWeights = sizes.slice(1).reduce((sum, nUnits, before) => sum + nUnits * sizes[before], 0);
  const which = lines.length < nWeights ? "the largest weights" : "weights";
  return `Squares are each unit's output and lines are ${which}: blue is positive, orange negative.`;
}

/** The unit under the pointer, or else the nearest line. */
function targetAt({ offsetX, offsetY }) {
  const isOver = ({ x, y, size }) => offsetX >= x && offsetX <= x + size && offsetY >= y && offsetY <= y + size;
  const layer = tiles.findIndex((units) => units.some(isOver));
  if (layer >= 0) return layer ? { layer, unit: tiles[layer].findIndex(isOver) + 1, input: 0 } : null;
  let [nearest, least] = [null, 4];
  for (const line of lines) {
    const [x0, y0, x1, y1] = line.ends;
    const distance = Math.abs((x1 - x0) * (offsetY - y0) - (y1 - y0) * (offsetX - x0)) / Math.hypot(x1 - x0, y1 - y0);
    if (offsetX > x0 && offsetX < x1 && distance < least) [nearest, least] = [line, distance];
  }
  return nearest;
}

canvas.onpointermove = canvas.onpointerleave = (event) => {
  pointer = event.type === "pointermove" ? { offsetX: event.offsetX, offsetY: event.offsetY } : null;
  session.redraw();
};
canvas.onclick = (event) => {
  const target = targetAt(event);
  if (target) openUnit(target);
};
