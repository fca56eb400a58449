// A card for each optimizer in a race, with its learning rate. The view fills in how it is doing.

import { lineIcon } from "./canvas.js";
import { RACERS } from "./colours.js";
import { choicesOf, showMenu } from "./controls.js";
import { element, rebuild } from "./dom.js";
import { session } from "./session.js";

/** `usualRates` has the rate with which each optimizer joins, and `makeBody` makes the rest of a card. */
export function showRacers(parent, usualRates, makeBody) {
  const { controls } = session.scene;
  const { optimizers, rates } = session.settings;
  rebuild(parent, [optimizers.length, usualRates], () => [
    ...optimizers.map((_, racer) => card(racer, optimizers.length > 1, makeBody(racer))),
    ...(optimizers.length < controls.optimizers.most ? [addButton(usualRates)] : []),
  ]);
  optimizers.forEach((name, racer) => {
    const [kind, rate] = parent.children[racer].querySelectorAll("select");
    const changed = (list, value) => session.settings[list].with(racer, value);
    showMenu(kind, choicesOf(controls.optimizers.item), name, (value) =>
      session.set({ optimizers: changed("optimizers", value), rates: changed("rates", usualRates[value]) }),
    );
    showMenu(rate, choicesOf(controls.rates.item, rates[racer]), rates[racer], (value) =>
      session.set({ rates: changed("rates", value) }),
    );
  });
}

function card(racer, isRemovable, body) {
  const number = racer + 1;
  const without = (list) => session.settings[list].toSpliced(racer, 1);
  const remove = () => session.set({ optimizers: without("optimizers"), rates: without("rates") });
  const head = element(
    "div",
    { className: "racer-head" },
    lineIcon(RACERS[racer]),
    element("select", { "aria-label": `Optimizer ${number}` }),
    element("button", { "aria-label": `Remove optimizer ${number}`, hidden: !isRemovable, onclick: remove }, "×"),
  );
  const rate = element("select", { "aria-label": `Learning rate ${number}` });
  const rateLabel = element("label", { className: "inline" }, "Learning rate", rate);
  const lead = element("span", { className: "lead", hidden: true }, "Leads");
  return element("div", { className: "card racer" }, lead, head, rateLabel, ...body);
}

export function showLeader(parent, leader) {
  parent.querySelectorAll(".lead").forEach((badge, racer) => (badge.hidden = racer !== leader));
}

function addButton(usualRates) {
  const add = () => {
    const { optimizers, rates } = session.settings;
    const name = ["sgd", "momentum", "rmsprop", "adam"].find((choice) => !optimizers.includes(choice)) ?? "sgd";
    session.set({ optimizers: [...optimizers, name], rates: [...rates, usualRates[name]] });
  };
  return element("button", { className: "add-racer", onclick: add }, "+ Race another optimizer");
}
