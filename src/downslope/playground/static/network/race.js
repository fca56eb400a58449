// How each optimizer is doing: its card, and its loss curves.

import { begin, shadedImage } from "../canvas.js";
import { drawChart } from "../chart.js";
import { RACERS } from "../colours.js";
import { byId, element, setPressed, setText } from "../dom.js";
import { percent, short } from "../format.js";
import { showLeader, showRacers } from "../racers.js";
import { session } from "../session.js";
import { rows } from "../wire.js";

const parent = byId("network-racers");

export function showRace() {
  showRacers(parent, session.scene.usualRates, (racer) => {
    const title = `Show the network of optimizer ${racer + 1}`;
    const properties = { className: "preview", title, "aria-label": title, onclick: () => session.set({ racer }) };
    const row = (...cells) => element("tr", {}, ...cells);
    const head = (text) => element("th", {}, text);
    const table = element(
      "table",
      {},
      row(head(""), head("loss"), head("acc.")),
      ...["train", "test"].map((part) => row(head(part), element("td"), element("td"))),
    );
    const standing = element("div", { className: "standing" }, table, element("p", { className: "failure" }));
    return [element("button", properties, element("canvas")), standing];
  });
}

export function drawRace(frame) {
  const cards = parent.querySelectorAll(".racer");
  frame.racers.forEach((racer, i) => cards[i] && fillCard(cards[i], racer, i === frame.racer, cards.length > 1));
  showLeader(parent, frame.leader);
  const series = frame.racers.flatMap(({ curve, failure }, i) =>
    [2, 1].map((column) => ({
      ...RACERS[i],
      ...(column === 1 ? { width: 2.2 } : { width: 0.9, dashes: [] }),
      isCrossed: Boolean(failure),
      points: rows(curve, 3).map((point) => [point[0], point[column]]),
    })),
  );
  const across = { title: "updates", covers: [0, 100], knee: Math.max(1, frame.steps / 100), grain: 7 };
  drawChart(byId("losses"), series, across, { covers: [0.1, 1], within: [1e-6, 100] });
}

function fillCard(card, { surface, losses, accuracies, failure }, isShown, hasRivals) {
  const { context, width, height } = begin(card.querySelector(".preview canvas"));
  context.drawImage(shadedImage(surface), 0, 0, width, height);
  card.classList.toggle("shown", isShown && hasRivals);
  setPressed(card.querySelector(".preview"), isShown);
  card.querySelector("table").hidden = Boolean(failure);
  setText(card.querySelector(".failure"), failure ?? "");
  const texts = [0, 1].flatMap((part) => [short(losses[part]), percent(accuracies[part])]);
  card.querySelectorAll("td").forEach((cell, i) => setText(cell, texts[i]));
}
