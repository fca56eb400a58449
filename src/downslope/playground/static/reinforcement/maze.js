// The maze, with the value of each move from each cell.

import { begin, disc, label, polyline } from "../canvas.js";
import { INK, css, signed } from "../colours.js";
import { byId } from "../dom.js";
import { counted } from "../format.js";
import { session } from "../session.js";
import { rows } from "../wire.js";

export const ACTIONS = ["up", "right", "down", "left"];
export const LESSON =
  "A step toward the goal pays 1, a step away −1, and hitting a wall −5, which ends the episode. A cell's four " +
  "triangles are the values of its moves, from orange for bad to blue for good. The arrow is the best one.";

export function verdict({ way: { cells, end } }) {
  const [steps, shortest] = [cells.length - 1, session.scene.most];
  if (end !== "goal") return `From the start, the arrows lead ${end === "wall" ? "into a wall" : "round in a circle"}.`;
  const rank = steps === shortest ? "That is a shortest path." : `The shortest path has ${shortest}.`;
  return `The arrows reach the goal in ${counted(steps, "step")}. ${rank}`;
}

export function draw({ qMap, state, way }) {
  const { context, width, height } = begin(byId("stage"));
  const { maze } = session.scene;
  const [nRows, nColumns] = [maze.length, maze[0].length];
  const size = Math.floor(Math.min((width - 12) / nColumns, (height - 12) / nRows));
  const origin = [width - size * nColumns, height - size * nRows].map((spare) => Math.round(spare / 2));
  const centre = (cell) =>
    [cell % nColumns, Math.floor(cell / nColumns)].map((i, axis) => origin[axis] + (i + 0.5) * size);
  rows(qMap, 4).forEach((q, cell) => {
    context.save();
    context.translate(...centre(cell));
    drawCell(context, maze.join("")[cell], q, size / 2);
    context.restore();
  });
  Object.assign(context, { strokeStyle: "#3a4452", lineWidth: 3 });
  context.strokeRect(...origin, size * nColumns, size * nRows);
  polyline(context, way.cells.map(centre), way.end === "goal" ? "#00a87899" : "#b8569b66", 0.2 * size);
  disc(context, ...centre(state[0]), 0.32 * size, "white");
  disc(context, ...centre(state[0]), 0.25 * size, "#b8569b");
}

/** About the origin, which is its centre. */
function drawCell(context, mark, q, half) {
  if (mark === "#" || mark === "G") {
    context.fillStyle = mark === "#" ? "#3a4452" : "#007a59";
    context.fillRect(-half, -half, 2 * half, 2 * half);
    if (mark === "G") label(context, "goal", 0, 0, "center", "white");
    return;
  }
  for (const value of q) {
    context.beginPath();
    for (const corner of [[0, 0], [-half, -half], [half, -half]]) context.lineTo(...corner);
    context.fillStyle = css(signed(0.75 * Math.tanh(value / (value < 0 ? 5 : 12))));
    context.fill();
    context.rotate(Math.PI / 2);
  }
  context.rotate((Math.PI / 2) * q.indexOf(Math.max(...q)));
  const arrow = [[0, 0.4], [0, -0.45], [-0.25, -0.15], [0, -0.45], [0.25, -0.15]];
  polyline(context, arrow.map(([x, y]) => [x * half, y * half]), INK, 1.5);
}
