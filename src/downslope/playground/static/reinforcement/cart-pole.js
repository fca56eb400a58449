// The cart-pole, and a map of which way the agent would push.

import { begin, disc, label, polyline, shadedImage } from "../canvas.js";
import { FAINT, INK, LINE, css, ofSign } from "../colours.js";
import { byId } from "../dom.js";
import { count } from "../format.js";
import { session } from "../session.js";
import { rows } from "../wire.js";

export const ACTIONS = ["push left", "push right"];
export const LESSON =
  "Each step pays 1 until the pole leans 12° or the cart leaves the track, for 500 steps at most. Expect the agent " +
  "to forget: once it balances well, its memory holds few falls to learn from. So its best policy is kept.";

export const verdict = ({ best }) =>
  best ? `Best so far: a mean return of ${count(Math.round(best.return))}, at step ${count(best.step)}.` : "No test yet.";

export function draw(frame) {
  drawCart(frame);
  drawMap(frame);
}

function drawCart({ state: [x, , theta], q }) {
  const { context, width, height } = begin(byId("stage"));
  const { x_limit: limit, half_length: half } = session.scene.physics;
  const scale = Math.min(width / (2 * limit + 1), height / (2 * half + 0.8));
  const place = (across, up) => [width / 2 + across * scale, height / 2 + (half - 0.1 - up) * scale];
  polyline(context, [place(-limit, -0.2), place(limit, -0.2)], FAINT, 2);
  for (const end of [-limit, limit]) polyline(context, [place(end, -0.2), place(end, -0.05)], FAINT, 2);
  context.fillStyle = "#566170";
  context.beginPath();
  context.roundRect(...place(x - 0.28, 0.06), 0.56 * scale, 0.2 * scale, 4);
  context.fill();
  for (const wheel of [-0.17, 0.17]) disc(context, ...place(x + wheel, -0.14), 0.055 * scale, INK);
  context.lineCap = "round";
  const tip = place(x + 2 * half * Math.sin(theta), 2 * half * Math.cos(theta));
  polyline(context, [place(x, 0), tip], "#009e73", 0.06 * scale);
  disc(context, ...place(x, 0), 0.02 * scale, "white");
  const way = q[1] > q[0] ? 1 : -1;
  const arrow = [[-0.68, 0], [-0.36, 0], [-0.44, 0.06], [-0.36, 0], [-0.44, -0.06]];
  polyline(context, arrow.map(([along, up]) => place(x + way * along, up - 0.04)), css(ofSign(way)), 3.5);
}

function drawMap({ qMap, state }) {
  const { context, width, height } = begin(byId("q-map"));
  const [left, across, down] = [22, width - 24, height - 22];
  const leads = rows(qMap, 2).map(([toLeft, toRight]) => toRight - toLeft);
  const largest = Math.max(1e-9, ...leads.map(Math.abs));
  const shades = Uint8Array.from(leads, (lead) => 127.5 + 127 * Math.sign(lead) * Math.sqrt(Math.abs(lead) / largest));
  context.drawImage(shadedImage({ shades, side: Math.sqrt(leads.length) }, "pale"), left, 0, across, down);
  polyline(context, [[left + across / 2, 0], [left + across / 2, down]], LINE);
  polyline(context, [[left, down / 2], [left + across, down / 2]], LINE);
  const [lean, spin] = [0, 1].map((i) => Math.max(-1, Math.min(1, state[2 + i] / session.scene.reach[i])));
  const dot = [left + (across * (1 + lean)) / 2, (down * (1 - spin)) / 2];
  disc(context, ...dot, 6.5, "white");
  disc(context, ...dot, 5, INK);
  label(context, "← left    the pole leans    right →", left + across / 2, height - 9);
  context.rotate(-Math.PI / 2);
  label(context, down > 170 ? "← left    it turns    right →" : "it turns right →", -down / 2, 9);
}
